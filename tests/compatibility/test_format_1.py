"""A lab that clicklr 0.1.0 (commit 538674d) wrote stays readable in every later release.

`format_1.zip` holds a synthetic lab with two ingests, a run, a recorded case and a later erasure, and
the CSV files that these tests add to it. Never regenerate it. The expected values are those that 0.1.0
printed for this lab.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import clicklr

RUN_NAME = "00001-default-20270107"
CASE_ID = "2027-001"
ERASED_SPEAKER = "synthetic-11-0003"


@pytest.fixture
def lab(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    return tmp_path / "lab"


def test_verify_passes(lab):
    result = clicklr.verify(lab)
    assert (result.ok, result.versions, result.runs, result.cases) == (True, 3, 1, 1)


def test_status_reports_population_and_current_run(cli, lab):
    status = cli("status", lab, "--json").json
    assert [status[key] for key in ("version", "speakers", "recordings", "minutes")] == [3, 30, 60, 310]
    assert status["current"] == str(lab / "runs" / RUN_NAME)
    system = status["systems"]["default"]
    assert (system["version"], system["withdrawn_since"]) == (2, 1)
    assert system["headline"]["cllr"] == 0.5590553045616191


def test_history_lists_every_event(cli, lab):
    history = cli("history", lab, "--json").json
    assert [(item["action"], item["speakers"], item["sources"]) for item in history["versions"]] == [
        ("ingest", 26, ["first.csv"]),
        ("ingest", 31, ["second.csv"]),
        ("erase", 30, []),
    ]
    assert [(run["name"], run["status"], run["cases"]) for run in history["runs"]] == [
        (RUN_NAME, "promoted", [CASE_ID])
    ]
    assert [promotion["run"] for promotion in history["promotions"]] == [RUN_NAME]
    assert [(case["case"], case["log10_lr"]) for case in history["cases"]] == [(CASE_ID, 0.217460636)]


@pytest.mark.parametrize("model", ["three-level+two-level", "poisson-gamma", "bernoulli", "empirical"])
def test_export_reproduces_stored_pairs(lab, tmp_path, model):
    output_path = clicklr.export(lab, tmp_path / "pairs.parquet", model=model).out
    exported, stored = (
        pairs.sort_values(list(pairs.columns[:4]), ignore_index=True)
        for pairs in map(pd.read_parquet, (output_path, lab / "runs" / RUN_NAME / "pairs" / f"model={model}"))
    )
    assert len(exported) == 1770
    pd.testing.assert_frame_equal(exported[stored.columns], stored, rtol=0, atol=1e-8)


def test_case_replays_to_recorded_lr_without_lab(lab, tmp_path):
    case_directory = shutil.move(lab / "cases" / CASE_ID, tmp_path / "case")
    shutil.rmtree(lab)
    result = clicklr.replay(case_directory)
    assert (result.raw_log10_lr, result.calibrated_log10_lr, result.log10_lr) == pytest.approx(
        (0.219064461, 0.217460636, 0.217460636), abs=1e-8
    )


def test_ingest_adds_version(lab, tmp_path):
    result = clicklr.ingest(lab, tmp_path / "further.csv")
    assert (result.version, result.speakers, result.recordings) == (4, 32, 64)
    assert clicklr.verify(lab).ok
    assert clicklr.replay(lab / "cases" / CASE_ID).log10_lr == pytest.approx(0.217460636, abs=1e-8)


def test_erased_speaker_is_not_ingested_again(lab, tmp_path):
    result = clicklr.ingest(lab, tmp_path / "erased_speaker.csv")
    assert (result.changed, result.speakers) == (False, 30)
    stored_files = [path for path in lab.rglob("*") if path.is_file()]
    assert not [path for path in stored_files if ERASED_SPEAKER.encode() in path.read_bytes()]


def test_recalibrate_builds_on_stored_run(lab):
    result = clicklr.recalibrate(lab)
    assert result.run.name.startswith("00002-default-")
    assert clicklr.diff(lab, RUN_NAME, result.run).speakers_removed == []
    assert clicklr.verify(lab).ok
