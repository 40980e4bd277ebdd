"""Notifications, received by an HTTP server on loopback."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import clicklr

pytestmark = pytest.mark.usefixtures("skip_report")


class RecordingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status_code == 200:
            self.server.payloads.append(payload)
        self.send_response(self.server.status_code)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def server(lab, monkeypatch):
    """A webhook that the `notify` setting of `lab` names."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as http_server:
        http_server.payloads, http_server.status_code = [], 200
        prepend_settings(lab, f'notify = ["json://user:SecretPassword@127.0.0.1:{http_server.server_port}"]')
        thread = threading.Thread(target=http_server.serve_forever, args=[0.01])
        thread.start()
        yield http_server
        http_server.shutdown()
        thread.join()


def prepend_settings(lab, line):
    path = lab / "clicklr.toml"
    path.write_text(f"{line}\n{path.read_text()}")


@pytest.mark.slow
def test_tick_sends_one_message_for_hold_and_rejection_without_speaker_id(
    lab, server, submit_file, invalid_csv
):
    prepend_settings(lab, "max_cllr = 0.1")
    submit_file("SecretName.csv", invalid_csv)
    results = [clicklr.tick(lab, settle=0) for _ in range(2)]
    (payload,) = server.payloads
    assert payload["title"].endswith("held run, rejected file")
    assert f"run {results[0].systems[0].run.name} is held" in payload["message"]
    assert [text for text in ("SecretName", "7654321", "synthetic-") if text in json.dumps(payload)] == []
    stored_files = [path for path in lab.rglob("*") if path.is_file() and path.name != "clicklr.toml"]
    assert not [path for path in stored_files if b"SecretPassword" in path.read_bytes()]


@pytest.mark.slow
def test_failed_delivery_does_not_fail_tick_and_is_retried(lab, server, submit_file, invalid_csv, caplog):
    prepend_settings(lab, "seed = 1")
    server.status_code = 500
    submit_file("invalid.csv", invalid_csv)
    assert clicklr.tick(lab, settle=0).status == "promoted"
    assert "was not delivered" in caplog.text
    (log_entry,) = lab.glob("inbox/log/*-notify.txt")
    assert "SecretPassword" not in log_entry.read_text()
    server.status_code = 200
    assert clicklr.tick(lab, settle=0).status == "unchanged"
    assert [payload["title"].rpartition(": ")[2] for payload in server.payloads] == ["rejected file"]


@pytest.mark.parametrize("cause", ["max_clr = 1", "this is not TOML", "lost version"])
def test_persistent_failure_is_notified_once(lab, server, cause):
    if cause == "lost version":
        shutil.rmtree(lab / "population" / "000001")
    else:
        prepend_settings(lab, cause)
    results = [clicklr.tick(lab, settle=0) for _ in range(2)]
    (payload,) = server.payloads
    assert payload["type"] == "failure"
    assert results[0].log.name in payload["message"]


def test_invalid_url_does_not_fail_command(cli, lab):
    prepend_settings(lab, 'notify = ["no-such-scheme://127.0.0.1"]\nmax_clr = 1')
    assert cli("tick", lab, "--settle", 0, "--json").json["status"] == "failed"
    assert list(lab.glob("inbox/log/*-notify.txt"))
