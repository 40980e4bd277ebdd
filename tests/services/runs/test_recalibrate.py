"""`recalibrate` and `export`, from a table of counts to the files of a run."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr

import clicklr
from clicklr.schemas.errors import DamageError
from clicklr.services.runs import plan
from clicklr.services.tools.simulate import simulate_table
from clicklr.storage.runs.run import Run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_report")]

ID_COLUMNS = ["control_speaker", "control_recording", "recovered_speaker", "recovered_recording"]


def read_table(run_directory, name):
    return pd.read_parquet(run_directory / f"{name}.parquet")


def read_manifest(run_directory):
    return json.loads((run_directory / "manifest.json").read_text())


def read_pairs(run_directory, model="poisson-gamma"):
    pairs = pd.read_parquet(run_directory / "pairs" / f"model={model}")
    return pairs.sort_values(ID_COLUMNS, ignore_index=True)


def test_metrics_match_llreval_on_written_pairs(demo_run):
    stage_columns = {"raw": "raw_log10_lr", "calibrated": "calibrated_log10_lr", "reported": "log10_lr"}
    # 120 speakers have two studio recordings and one call. Two calls are never a pair.
    expected_counts = 360, 360 * 357 // 2 - 120 * 119 // 2
    for model, rows in read_table(demo_run, "metrics").groupby("model"):
        pairs = read_pairs(demo_run, model)
        is_same = pairs["same_speaker"]
        assert (is_same == (pairs["control_speaker"] == pairs["recovered_speaker"])).all()
        assert not pairs.duplicated(ID_COLUMNS).any()
        for row in rows.itertuples():
            assert (row.n_same, row.n_different) == (is_same.sum(), (~is_same).sum()) == expected_counts
            ln_lr = pairs[stage_columns[row.stage]].to_numpy() * np.log(10)
            with np.errstate(all="ignore"):
                expected = tarnon_2_eer_cllr_mincllr(ln_lr[is_same], ln_lr[~is_same])
            assert (row.eer, row.cllr, row.cllr_min) == pytest.approx(expected, abs=1e-6)
            assert row.cllr_low < row.cllr < row.cllr_high


def test_run_has_expected_files_and_no_speaker_id_in_json(demo_run):
    files = read_manifest(demo_run)["files"]
    expected_tables = ["frequencies", "priors", "metrics", "error_rates", "tippett"]
    assert {"system.json", "report.html", *(f"{name}.parquet" for name in expected_tables)} <= set(files)
    assert any(name.startswith("plots/") and "tippett" in name for name in files)
    for name in ("manifest.json", "system.json"):
        assert "synthetic-0-" not in (demo_run / name).read_text()
    assert "synthetic" in read_manifest(demo_run)["notes"][0]


def test_edited_manifest_fails_its_checksum(demo_lab, demo_run):
    run_directory = demo_lab / "runs" / demo_run.name
    manifest = read_manifest(run_directory)
    manifest["headline"]["bounds"] = [-6, 6]
    (run_directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DamageError, match="checksum"):
        _ = Run(run_directory).manifest
    with pytest.raises(DamageError, match="checksum"):
        clicklr.recalibrate(demo_lab)


def test_santa_barbara_is_validated_on_halves(shared_directory, tmp_path):
    clicklr.ingest(tmp_path, shared_directory / "data" / "santa_barbara.csv", models=["poisson-gamma"])
    run = clicklr.recalibrate(tmp_path).run
    calibrated = read_table(run, "metrics").set_index("stage").loc["calibrated"]
    assert (calibrated["n_same"], calibrated["n_different"]) == (111, 22_680)
    assert 0.85 <= calibrated["cllr"] <= 0.89
    assert read_manifest(run)["pairing"] == "halves"
    assert read_pairs(run)["control_recording"].str.contains("#[12]$").all()


def test_ami_is_validated_on_recordings_and_shuffled_labels_give_cllr_one(shared_directory, make_lab):
    ami = pd.read_csv(shared_directory / "data" / "ami.csv")
    run = clicklr.recalibrate(make_lab(ami, features=["uh"])).run
    assert read_pairs(run)["same_speaker"].value_counts().to_dict() == {True: 652, False: 146_501}

    recording_index = ami.groupby(["speaker", "recording"]).ngroup()
    speakers = ami.groupby(recording_index)["speaker"].first().to_numpy()
    shuffled = np.random.default_rng(0).permutation(speakers)
    relabelled = ami.assign(speaker=shuffled[recording_index], recording=recording_index)
    result = clicklr.recalibrate(make_lab(relabelled, features=["uh"], models=["three-level"]))
    assert 0.98 <= result.headline.cllr <= 1.03
    assert result.status == "held"


def test_results_are_independent_of_row_order_and_core_count(make_lab, write_csv, monkeypatch):
    counts = simulate_table(30, 2, seed=3)
    shuffled = counts.sample(frac=1, random_state=0)
    is_north = shuffled["region"] == "north"
    two_batch_lab = make_lab(shuffled[~is_north])
    clicklr.ingest(two_batch_lab, write_csv(shuffled[is_north]))
    expected_run = clicklr.recalibrate(make_lab(counts)).run
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.setattr(plan, "_PROCESS_RECORDING_COUNTS", range(1000))
    actual_run = clicklr.recalibrate(two_batch_lab).run
    pd.testing.assert_frame_equal(read_pairs(actual_run), read_pairs(expected_run))
    pd.testing.assert_frame_equal(read_table(actual_run, "metrics"), read_table(expected_run, "metrics"))


def test_unchanged_status_imports_no_heavy_library(demo_lab, demo_run):
    script = (
        "import sys, clicklr; result = clicklr.recalibrate(sys.argv[1]);"
        "print(result.status, result.run.name, {'pandas', 'numpy', 'prefect'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, demo_lab], text=True)
    assert output.split() == ["unchanged", demo_run.name, "set()"]


def test_study_does_not_replace_current_run(cli, demo_lab, demo_run):
    outcome = cli("recalibrate", demo_lab, "--models", "bernoulli", "--where", "region=North", "--json")
    assert (outcome.status, outcome.json["status"]) == (0, "study")
    assert read_manifest(demo_lab / "runs" / outcome.json["run"])["population"]["speakers"] == 60
    assert cli("recalibrate", demo_lab, "--seed", "0", "--json").json["run"].endswith(demo_run.name)


def test_each_system_has_separate_run_and_conditions(make_lab):
    systems = """
        [systems.phone]
        control = { channel = "studio" }
        recovered = { channel = "telephone" }
        recovered_minutes = 3
        where = { region = ["north"] }
    """
    first_result = clicklr.recalibrate(make_lab(simulate_table(80, 3, seed=1), systems))
    runs = {result.system: result.run for result in (first_result, *first_result.other_systems)}
    assert set(runs) == {"default", "phone"}
    pairs = read_pairs(runs["phone"])
    assert (len(pairs), pairs["same_speaker"].sum()) == (80 * 40, 80)
    assert set(pairs["recovered_recording"]) == {"2"}
    assert read_manifest(runs["phone"])["recovered_minutes"] == [3, 3]


def test_excluded_recordings_are_counted_by_reason(make_lab):
    counts = simulate_table(40, 3, seed=2)
    speaker_number = counts["speaker"].str[-2:].astype(int)
    counts = counts.assign(
        age=(speaker_number + 20).mask(speaker_number <= 3),
        session="day " + counts["recording"].replace("2", "1"),
    )
    lab = make_lab(counts[(speaker_number != 10) | (counts["minute"] <= 3)])
    result = clicklr.recalibrate(lab, where=["age=20..55"])
    assert read_manifest(result.run)["left_out"] == {
        "has no age": 9,
        "outside the filter: age is 20..55": 15,
        "shorter than 4 minutes": 3,
    }
    assert any(note.startswith("3 speakers lack the attribute age") for note in result.notes)
    assert read_pairs(result.run)["same_speaker"].sum() == 31 * 2  # Recordings 1 and 2 share a session.


def test_fusion_of_counts_and_measurements_lowers_cllr(make_lab):
    counts = simulate_table(60, 2, seed=4, features=["uh"], measurements=["pitch", "tempo"])
    models = ["three-level+two-level", "three-level", "two-level"]
    lab = make_lab(counts, features=["uh"], measurements=["pitch", "tempo"], models=models)
    metrics = read_table(clicklr.recalibrate(lab).run, "metrics")
    cllr = metrics.query("stage == 'calibrated'").set_index("model")["cllr"]
    assert cllr["three-level+two-level"] < min(cllr["three-level"], cllr["two-level"])


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--where region=west", "Too few speakers: 0"),
        ("--where accent=any", '"accent" is not an attribute'),
        ("--where region", "COLUMN=VALUE"),
        ("--models poisson", '"poisson"'),
        ("--models two-level", "--measurements"),
        ("--features sighs", "sighs"),
        ("--seed -1", "--seed"),
        ("--system other", 'no system "other"'),
    ],
)
def test_invalid_argument_is_reported_and_creates_no_run(cli, demo_lab, flags, expected_message):
    outcome = cli("recalibrate", demo_lab, *flags.split())
    assert outcome.status == 2
    assert expected_message in outcome.err
    assert len(list((demo_lab / "runs").iterdir())) == 1


@pytest.mark.parametrize("count", [0, 3])
def test_constant_counts_give_lr_one_with_note(make_lab, count):
    counts = simulate_table(24, 2, seed=0).assign(uh=count, um=count)
    result = clicklr.recalibrate(make_lab(counts, models=["three-level", "poisson-gamma"]))
    assert (result.status, result.headline.cllr, result.headline.bounds) == ("held", 1, (0, 0))
    assert sum("where that LR is 1" in note for note in result.notes) == 3


def test_configured_prior_is_used_and_unused_prior_is_noted(make_lab):
    priors = "priors = { poisson-gamma = { uh = { mean = 3, variance = 6 }, er = [3, 1] } }"
    result = clicklr.recalibrate(make_lab(simulate_table(24, 2, seed=0), priors))
    values = read_table(result.run, "priors").set_index(["feature", "parameter"])["value"]
    assert (values["uh", "alpha"], values["uh", "beta"]) == (1.5, 0.5)
    assert any("given for er is unused" in note for note in result.notes)


def test_fewer_than_20_speakers_is_input_error(cli, make_lab):
    outcome = cli("recalibrate", make_lab(simulate_table(19, 2, seed=0)), "--json")
    assert outcome.status == 2
    assert "19 are usable, and validation needs at least 20" in outcome.json["errors"][0]["message"]


SIGNAL_AT_STEP_SCRIPT = """
import os, signal, sys, clicklr
from clicklr.execution.steps import step_runner

lab, step_name, signal_number = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.

def run_or_signal(function, *args, **kwargs):
    if function.__name__ == step_name:
        os.kill(os.getpid(), int(signal_number))
    return function(*args, **kwargs)

with step_runner.set(run_or_signal):
    clicklr.recalibrate(lab)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")
def test_killed_recalibration_leaves_current_run_intact_and_retry_completes(make_lab, write_csv):
    lab = make_lab(simulate_table(60, 2, seed=0))
    first_run = clicklr.recalibrate(lab).run
    clicklr.ingest(lab, write_csv(simulate_table(10, 2, seed=1)))
    signals = {"build_tables": signal.SIGINT, "write_report": signal.SIGKILL, "finalize_run": signal.SIGKILL}
    for step_name, signal_number in signals.items():
        command = [sys.executable, "-c", SIGNAL_AT_STEP_SCRIPT, lab, step_name, str(signal_number.value)]
        assert subprocess.run(command, capture_output=True).returncode == -signal_number
        assert json.loads((lab / "current.json").read_text())["systems"]["default"]["run"] == first_run.name
        assert clicklr.verify(lab).ok
    result = clicklr.recalibrate(lab)
    assert result.status == "promoted"
    assert sorted((lab / "runs").iterdir()) == [first_run, result.run]


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_export_reproduces_written_pairs(demo_run, tmp_path, suffix):
    output_path = clicklr.export(demo_run.parents[1], tmp_path / f"pairs{suffix}").out
    if suffix == ".parquet":
        exported = pd.read_parquet(output_path)
    else:
        exported = pd.read_csv(output_path, dtype=dict.fromkeys(ID_COLUMNS, "str"))
    exported = exported.sort_values(ID_COLUMNS, ignore_index=True)
    pd.testing.assert_frame_equal(exported, read_pairs(demo_run, "three-level"))


def test_large_run_stores_compact_form_and_exports_subset(make_lab, monkeypatch, tmp_path):
    lab = make_lab(simulate_table(30, 2, seed=0).replace({"synthetic-0-0001": "=1+1"}))
    pairs = read_pairs(clicklr.recalibrate(shutil.copytree(lab, tmp_path / "copy")).run)
    monkeypatch.setattr(plan, "MAX_PAIR_ROWS", 100)
    result = clicklr.recalibrate(lab)
    assert not (result.run / "pairs").exists()
    assert any("compact" in note for note in result.notes)

    speakers = ["=1+1", "synthetic-0-0007", "synthetic-0-0019"]
    output_path = clicklr.export(lab, tmp_path / "matrix.csv", matrix=True, speakers=speakers).out
    matrix = pd.read_csv(output_path, index_col=[0, 1])
    assert matrix.index[0] == ("'=1+1", 1)
    assert matrix.columns[0] == "'=1+1 / 1"
    assert np.array_equal(matrix, matrix.T, equal_nan=True)
    assert np.isnan(np.diag(matrix)).all()
    expected = pairs[pairs["control_speaker"].isin(speakers) & pairs["recovered_speaker"].isin(speakers)]
    log10_lr = matrix.to_numpy()[np.triu_indices(6, 1)]
    assert np.isnan(log10_lr).sum() == 6  # Two recordings of one channel are no pair.
    assert np.sort(log10_lr[~np.isnan(log10_lr)]) == pytest.approx(np.sort(expected["log10_lr"]))


def test_demo_rejects_existing_lab_unless_it_is_a_demo(cli, make_lab, demo_lab):
    assert cli("demo", make_lab(simulate_table(3, 1, seed=0))).status == 2
    assert cli("demo", demo_lab, "--json").json["status"] == "unchanged"
