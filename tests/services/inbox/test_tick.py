"""The scheduled job, without Prefect."""

import subprocess
import sys
from pathlib import Path

import pytest

import clicklr

pytestmark = pytest.mark.usefixtures("skip_report")


@pytest.fixture
def run_tick(cli, lab):
    return lambda: cli("tick", lab, "--settle", 0, "--json")


def read_log(output):
    return Path(output.json["log"]).read_text()


@pytest.mark.slow
def test_tick_promotes_after_ingest_and_is_then_unchanged(
    lab, run_tick, submit_file, simulate_speakers, invalid_csv
):
    submit_file("valid.csv", simulate_speakers(10, seed=2))
    submit_file("invalid.csv", invalid_csv)
    first, second, third = run_tick(), run_tick(), run_tick()
    assert (first.status, first.json["status"]) == (2, "promoted")
    assert (second.status, second.json["status"]) == (0, "unchanged")
    assert "Rejected: invalid.csv. See inbox/rejected/" in read_log(first)
    assert first.json["log"] != second.json["log"] == third.json["log"]
    assert clicklr.status(lab).speakers == 50

    clicklr.withdraw(lab, "synthetic-2-0001", reason="consent", erase=True)
    assert run_tick().json["systems"][0]["is_new"]


@pytest.mark.slow
def test_log_reports_failed_system_and_held_system(lab, run_tick):
    settings_path = lab / "clicklr.toml"
    with settings_path.open("a") as file:
        file.write("min_minutes = 50\n[systems.strict]\nmax_cllr = 0.1\n")
    output = run_tick()
    assert (output.status, output.json["status"]) == (1, "failed")
    assert "System default was not recalibrated." in read_log(output)
    (reason,) = output.json["systems"][0]["reasons"]
    assert "0.1" in reason
    assert f"Held because: {reason}" in read_log(output)

    settings_path.write_text(settings_path.read_text().replace("[systems.default]\nmin_minutes = 50", ""))
    output = run_tick()
    assert (output.status, output.json["status"]) == (3, "held")
    assert not output.json["systems"][0]["is_new"]


def test_invalid_settings_leave_files_in_inbox(lab, run_tick, submit_file, simulate_speakers):
    path = submit_file("valid.csv", simulate_speakers(2, seed=2))
    (lab / "clicklr.toml").write_text("max_clr = 1\n")
    assert "clicklr.toml, max_clr: " in read_log(run_tick())
    assert path.exists()


@pytest.mark.slow
def test_erasure_purges_receipts_and_log(lab, run_tick, submit_file, simulate_speakers):
    with (lab / "clicklr.toml").open("a") as file:
        file.write("min_minutes = 50\n")
    conflicting_rows = simulate_speakers(40, seed=1).query("speaker == 'synthetic-1-0007'").assign(uh=99)
    submit_file("synthetic-1-0007.csv", conflicting_rows)
    assert "synthetic-1-0007" in read_log(run_tick())
    clicklr.withdraw(lab, "synthetic-1-0007", reason="consent", erase=True)
    paths = [path for path in lab.rglob("*") if path.is_file()]
    assert not [path for path in paths if b"synthetic-1-0007" in bytes(path) + path.read_bytes()]
    assert run_tick().json["rejected"] == []


def test_tick_rejects_directory_that_is_not_a_lab(cli, tmp_path):
    assert cli("tick", tmp_path).status == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_tick_does_not_import_prefect():
    code = "import sys, clicklr.cli, clicklr.services.inbox.tick; sys.exit('prefect' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
