"""`clicklr serve` with a local server."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import clicklr
from clicklr.flows import TELEMETRY_OPT_OUT

pytestmark = pytest.mark.slow

# Prints the environment and exits when Prefect's import begins, so Prefect never runs with that environment.
PRINT_ENVIRONMENT_AT_PREFECT_IMPORT = """
import importlib, json, os, sys

def print_environment(event, args):
    if event == "exec" and f"{os.sep}prefect{os.sep}" in args[0].co_filename:
        print(json.dumps(dict(os.environ)), flush=True)
        os._exit(0)

sys.addaudithook(print_environment)
importlib.import_module(sys.argv[1])
"""


@pytest.fixture
def env(tmp_path):
    """An environment with no Prefect configuration except its home and the telemetry opt-out."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return inherited | {"PREFECT_HOME": str(tmp_path / "home")} | TELEMETRY_OPT_OUT


def test_serve_requires_password_promotes_run_and_stops_all_processes(
    lab, submit_file, simulate_speakers, start_process, env, tmp_path, wait_until, wait_for_exit
):
    submit_file("valid.csv", simulate_speakers(10, seed=2))
    with socket.create_server(("127.0.0.1", 0)) as unrelated_listener:
        port = unrelated_listener.getsockname()[1]
        (tmp_path / "home").mkdir()
        (tmp_path / "home" / "profiles.toml").write_text(
            f'active = "other"\n[profiles.other]\nPREFECT_API_URL = "http://127.0.0.1:{port}/api"\n'
            f'PREFECT_SERVER_DATABASE_CONNECTION_URL = "postgresql+asyncpg://u@127.0.0.1:{port}/other"\n'
        )
        env |= {"http_proxy": f"http://127.0.0.1:{port}", "no_proxy": "", "NO_PROXY": ""}
        serve_process = start_process(
            "clicklr", "serve", lab, "--cron", "0 0 1 1 *", "--settle", 0, "--port", port, "--json", env=env
        )
        read_log = serve_process.log_path.read_text
        info = json.loads(wait_until(lambda: re.search(r"(?ms)^{.*^}", read_log()))[0])
        auth = tuple(Path(info["login_file"]).read_text().split(":"))
        flow_runs_url = f"{info['ui']}/api/flow_runs/filter"
        assert httpx.post(flow_runs_url, timeout=60).status_code == 401
        wait_until(lambda: "Finished in state Promoted" in read_log())
        flow_runs = httpx.post(flow_runs_url, auth=auth, timeout=60).json()
        assert "Promoted" in [flow_run["state_name"] for flow_run in flow_runs]
        assert clicklr.status(lab).speakers == 50

        children = serve_process.children(recursive=True)
        (server,) = (
            child for child in serve_process.children() if "clicklr.flows.local_server" in child.cmdline()
        )
        listeners = [connection for connection in server.net_connections() if connection.status == "LISTEN"]
        assert {listener.laddr.ip for listener in listeners} == {"127.0.0.1"}
        serve_process.terminate()
        assert serve_process.wait(120) == 0
        assert not server.is_running()
        wait_for_exit(children)
        assert "Traceback" not in read_log()

        unrelated_listener.setblocking(False)
        with pytest.raises(BlockingIOError):  # Neither the profile nor the proxy was used.
            unrelated_listener.accept()


@pytest.mark.parametrize(("flag", "value"), [("--cron", "nightly"), ("--timezone", "Mars/Olympus")])
def test_serve_rejects_invalid_schedule(cli, lab, flag, value):
    output = cli("serve", lab, flag, value)
    assert output.status == 2
    assert output.err.startswith(f"{flag} must be")
    assert f'got "{value}"' in output.err


@pytest.mark.parametrize("module", ["tick", "ingest", "recalibrate", "serve"])
def test_telemetry_is_disabled_before_prefect_is_imported(env, module):
    command = [sys.executable, "-c", PRINT_ENVIRONMENT_AT_PREFECT_IMPORT, f"clicklr.flows.{module}"]
    env_without_opt_out = {name: value for name, value in env.items() if name not in TELEMETRY_OPT_OUT}
    actual_env = json.loads(subprocess.check_output(command, env=env_without_opt_out))
    assert {name: actual_env.get(name) for name in TELEMETRY_OPT_OUT} == TELEMETRY_OPT_OUT
