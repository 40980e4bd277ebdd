"""The flows, run against one real Prefect server."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import httpx
import pytest
lazy from distributed import LocalCluster
lazy from prefect.settings import temporary_settings
lazy from prefect_dask import PrefectDaskClient

import clicklr
from clicklr.execution.cluster import connect_to_cluster
from clicklr.execution.steps import run_step
from clicklr.flows import TELEMETRY_OPT_OUT
lazy from clicklr.flows.connection import flush_logs_and_events
lazy from clicklr.flows.ingest import ingest as ingest_flow
lazy from clicklr.flows.local_server import start_local_server
lazy from clicklr.flows.runner import run_as_flow
lazy from clicklr.flows.tick import tick as tick_flow

pytestmark = pytest.mark.slow

PRIVATE_VALUES = (b"SecretName", b"-7654321", b"synthetic-")


@pytest.fixture(scope="module")
def prefect_home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="module")
def query_api(prefect_home, wait_until):
    """Start a server, configure it in the environment, and return a function that posts to its API."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(prefect_home))
        with start_local_server(persistent=True) as server:
            api_url = f"{server.url}/api"
            patch.setenv("PREFECT_API_URL", api_url)
            patch.setenv("PREFECT_API_AUTH_STRING", server.auth_string)
            settings = {"api.url": api_url, "api.auth_string": server.auth_string, "api.key": None}
            auth = tuple(server.auth_string.split(":", 1))
            with (
                temporary_settings(settings),
                httpx.Client(base_url=api_url, auth=auth, timeout=60) as client,
            ):

                def post_json(path, **body):
                    def try_request():
                        # The server responds with 503 while its SQLite database is locked.
                        response = client.post(path, json=body)
                        return None if response.status_code == 503 else response

                    return wait_until(try_request).raise_for_status().json()

                yield post_json
                flush_logs_and_events()


def read_server_files(prefect_home):
    return b"".join(path.read_bytes() for path in prefect_home.iterdir() if path.is_file())


@pytest.fixture(autouse=True)
def assert_server_has_no_private_data(query_api, prefect_home):
    """After every test, check that the server stored no speaker id, count or result."""
    yield
    flush_logs_and_events()
    stored_bytes = read_server_files(prefect_home)
    assert [value for value in PRIVATE_VALUES if value in stored_bytes] == []
    assert not (prefect_home / "storage").exists()


@pytest.fixture
def short_retry_delays(monkeypatch):
    monkeypatch.setattr("clicklr.flows.tasks.RETRY_DELAY_SECONDS", [0.01, 0.01])


def get_latest_flow_run(query_api):
    finished = {"end_time": {"is_null_": False}}
    return query_api("/flow_runs/filter", sort="END_TIME_DESC", flow_runs=finished)[0]


def list_related(query_api, resource, flow_run):
    return query_api(f"/{resource}/filter", flow_runs={"id": {"any_": [flow_run["id"]]}})


def get_state(flow_run):
    return flow_run["state_type"], flow_run["state_name"]


def test_flow_writes_same_tables_and_publishes_tasks_and_metrics(
    cli, query_api, lab, write_csv, simulate_speakers, tmp_path, assert_run_tables_equal, wait_until
):
    flow_lab = tmp_path / "flow-lab"
    options = ("--features", "uh,um", "--models", "poisson-gamma", "--prefect", "--json")
    assert cli("ingest", flow_lab, write_csv(simulate_speakers(40, seed=1)), *options).json["speakers"] == 40
    assert clicklr.history(flow_lab).versions[0]["digest"] == clicklr.history(lab).versions[0]["digest"]
    # A run's tables include the time of each ingest, so both runs start from the same version.
    expected = clicklr.recalibrate(flow_lab.copy(tmp_path / "direct-lab"))
    actual = cli("recalibrate", flow_lab, "--prefect", "--json").json
    assert_run_tables_equal(Path(actual["run"]), expected.run)

    flow_run = get_latest_flow_run(query_api)
    assert (get_state(flow_run), flow_run["parameters"]) == (("COMPLETED", "Promoted"), {})
    (artifact,) = list_related(query_api, "artifacts", flow_run)
    assert json.loads(artifact["data"])[0] == {"metric": "Cllr", "value": round(expected.headline.cllr, 4)}

    def get_task_names():
        return {task["name"].rpartition("-")[0] for task in list_related(query_api, "task_runs", flow_run)}

    expected_names = {"plan_run", "fit_model", "validate_model", "write_report", "finalize_run"}
    wait_until(lambda: expected_names <= get_task_names())


def test_flow_raises_same_error_as_direct_call(query_api, lab, submit_file, invalid_csv):
    path = submit_file("SecretName.csv", invalid_csv)
    with pytest.raises(clicklr.InputError) as direct_error:
        clicklr.ingest(lab, [path])
    with pytest.raises(clicklr.InputError) as flow_error:
        run_as_flow(clicklr.ingest, lab, [path])
    assert flow_error.value.problems == direct_error.value.problems
    assert get_state(get_latest_flow_run(query_api)) == ("FAILED", "Failed")


def test_held_run_emits_one_held_event(query_api, lab, wait_until):
    with (lab / "clicklr.toml").open("a") as file:
        file.write("max_cllr = 0.1\n")
    assert run_as_flow(clicklr.recalibrate, lab).status == "held"
    first_run = get_latest_flow_run(query_api)
    assert get_state(first_run) == ("FAILED", "Held")
    assert "Failed checks: Cllr limit" in first_run["state"]["message"]

    assert tick_flow(lab).status == "held"
    second_run = get_latest_flow_run(query_api)
    assert get_state(second_run) == ("COMPLETED", "StillHeld")
    assert list_related(query_api, "artifacts", second_run) == []
    event_filter = {"event": {"name": ["prefect.flow-run.Held"]}}
    assert wait_until(lambda: query_api("/events/filter", filter=event_filter)["total"]) == 1


@pytest.mark.usefixtures("short_retry_delays")
@pytest.mark.parametrize(
    ("error", "expected_call_count"),
    [
        (OSError(errno.ESTALE, "Stale file handle", "SecretName.csv"), 3),
        (clicklr.InputError("SecretName", code="transient_io_error"), 3),
        (OSError(errno.ENOSPC, "No space left on device", "SecretName.csv"), 1),
        (clicklr.InputError("SecretName"), 1),
        (KeyError("SecretName"), 1),
    ],
)
def test_task_retries_only_transient_errors(error, expected_call_count):
    calls = []

    def raise_error(speaker):
        calls.append(speaker)
        raise error

    with pytest.raises(type(error)) as raised:
        run_as_flow(run_step, raise_error, "SecretName")
    assert (raised.value, len(calls)) == (error, expected_call_count)


@pytest.mark.usefixtures("short_retry_delays")
def test_task_succeeds_after_transient_os_error():
    errors = [OSError(errno.EIO, "Input/output error")]

    def read_speaker():
        if errors:
            raise errors.pop()
        return "SecretName"

    assert run_as_flow(run_step, read_speaker) == "SecretName"


def test_entry_point_writes_error_to_lab_log(lab, tmp_path, invalid_csv):
    path = tmp_path / "invalid.csv"
    path.write_text(invalid_csv)
    state = ingest_flow(lab, [path], return_state=True)
    (log_entry,) = (lab / "inbox" / "log").iterdir()
    assert state.is_failed()
    assert log_entry.name in state.message
    assert '"-7654321"' in log_entry.read_text()


def test_flow_connects_to_cluster_through_prefect_dask():
    def map_on_cluster(address):
        with connect_to_cluster(address) as cluster:
            return type(cluster.client), run_step(list, cluster.map(abs, [-1, -2]))

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **options) as local_cluster:
        assert run_as_flow(map_on_cluster, local_cluster.scheduler_address) == (PrefectDaskClient, [1, 2])


def test_wrong_password_reports_authentication_error(cli, lab):
    with temporary_settings({"api.auth_string": "clicklr:wrong"}):
        output = cli("recalibrate", lab, "--prefect")
    assert output.status == 1
    assert "rejected the credentials" in output.err


def test_worker_runs_deployment_from_prefect_yaml(
    query_api, lab, submit_file, simulate_speakers, invalid_csv, start_process, tmp_path, wait_until
):
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", tmp_path)
    # The working directory has modules with the same names as the repository's top-level directories.
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows" / "__init__.py").touch()
    (tmp_path / "schemas.py").touch()
    submit_file("valid.csv", simulate_speakers(10, seed=2))
    submit_file("SecretName.csv", invalid_csv)
    env = os.environ | {"CLICKLR_LAB": str(lab), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    pool_options = ("--pool", "clicklr", "--type", "process", "--install-policy", "never")
    worker = start_process("prefect", "worker", "start", *pool_options, env=env)
    wait_until(lambda: query_api("/work_pools/filter"))
    assert start_process("prefect", "--no-prompt", "deploy", "--all", env=env).wait() == 0

    deployments = {
        deployment["entrypoint"]: deployment
        for deployment in query_api("/deployments/filter")
        if deployment["work_pool_name"] == "clicklr"
    }
    assert sorted(deployments) == [
        f"clicklr.flows.{name}.{name}" for name in ("ingest", "recalibrate", "tick")
    ]
    assert all(deployment["job_variables"]["env"] == TELEMETRY_OPT_OUT for deployment in deployments.values())

    deployment_id = deployments["clicklr.flows.tick.tick"]["id"]
    query_api(f"/deployments/{deployment_id}/create_flow_run", parameters={"settle": 0})
    rejected = {"deployment_id": {"any_": [deployment_id]}, "state": {"name": {"any_": ["Rejected"]}}}
    (flow_run,) = wait_until(lambda: query_api("/flow_runs/filter", flow_runs=rejected))
    assert "System default: promoted." in flow_run["state"]["message"]
    assert clicklr.status(lab).speakers == 50
    assert "SecretName" not in worker.log_path.read_text()


def test_serve_uses_configured_server_and_cancels_run_on_sigint(
    query_api, lab, submit_file, start_process, wait_until, wait_for_exit
):
    submit_file("truncated.csv", "speaker,minute,uh,um\nA,1,")
    serve_process = start_process("clicklr", "serve", lab, "--settle", 600)
    wait_until(lambda: "Beginning flow run" in serve_process.log_path.read_text())
    running_runs = query_api("/flow_runs/filter", flow_runs={"state": {"type": {"any_": ["RUNNING"]}}})
    (flow_run,) = (run for run in running_runs if run["parameters"].get("settle") == 600)
    children = serve_process.children(recursive=True)
    assert not any("clicklr.flows.local_server" in child.cmdline() for child in children)

    os.killpg(serve_process.pid, signal.SIGINT)
    assert serve_process.wait(120) == 0
    wait_for_exit(children)
    assert list_related(query_api, "flow_runs", flow_run)[0]["state_type"] == "CANCELLED"
    assert "Traceback" not in serve_process.log_path.read_text()


def test_server_stores_error_type_but_no_speaker_id_or_count(
    query_api, prefect_home, lab, submit_file, simulate_speakers, invalid_csv, wait_until
):
    submit_file("valid.csv", simulate_speakers(10, seed=2))
    submit_file("SecretName.csv", invalid_csv)
    assert tick_flow(lab, settle=0).status == "promoted"
    with pytest.raises(ValueError, match="SecretName"):
        run_as_flow(run_step, int, "SecretName -7654321")

    # The server writes task runs and logs asynchronously.
    flow_run = get_latest_flow_run(query_api)
    wait_until(
        lambda: any(task["state_type"] == "FAILED" for task in list_related(query_api, "task_runs", flow_run))
    )
    wait_until(lambda: query_api("/logs/filter", logs={"flow_run_id": {"any_": [flow_run["id"]]}}))
    stored_bytes = read_server_files(prefect_home)
    assert b"ValueError" in stored_bytes
    assert [value for value in PRIVATE_VALUES if value in stored_bytes] == []
