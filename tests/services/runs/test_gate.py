"""Promotion, holding and drift reporting of runs after a batch is ingested."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import clicklr
from clicklr.schemas.run_manifest import RunChange
from clicklr.services.tools.simulate import simulate_table

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_report")]

FEATURES = ["uh", "um"]
POPULATION = simulate_table(100, 3, seed=0)
BATCH = simulate_table(50, 3, seed=1)


@pytest.fixture(scope="module")
def template_lab(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gate")
    population_path, lab = directory / "population.csv", directory / "lab"
    POPULATION.to_csv(population_path, index=False)
    clicklr.ingest(lab, population_path, features=FEATURES, models=["poisson-gamma"])
    assert clicklr.recalibrate(lab).status == "promoted"
    return lab


@pytest.fixture
def lab(template_lab, tmp_path):
    return shutil.copytree(template_lab, tmp_path / "lab")


@pytest.fixture
def add_batch(lab, write_csv):
    def ingest_and_recalibrate(table):
        clicklr.ingest(lab, write_csv(table))
        return clicklr.recalibrate(lab)

    return ingest_and_recalibrate


def read_current_json(lab):
    return json.loads((lab / "current.json").read_text())


def list_failed_checks(result):
    gate = json.loads((result.run / "manifest.json").read_text())["gate"]
    return [check["code"] for check in gate if check["passed"] is False]


def shuffle_speakers(table):
    recording_index = table.groupby(["speaker", "recording"]).ngroup()
    speakers = table.groupby(recording_index)["speaker"].first().to_numpy()
    shuffled = np.random.default_rng(0).permutation(speakers)
    relabelled = table.assign(speaker=shuffled[recording_index], recording=recording_index)
    return relabelled.drop(columns="region")


def thin_counts(table, retention_rate):
    rng = np.random.default_rng(0)
    return table.assign(**{name: rng.binomial(table[name], retention_rate) for name in FEATURES})


def test_valid_batch_is_promoted_and_rollback_persists(add_batch, lab):
    first_run = read_current_json(lab)["systems"]["default"]["run"]
    result = add_batch(BATCH)
    assert (result.status, result.drift) == ("promoted", ())
    assert pd.read_parquet(result.run / "history.parquet")["speakers"].tolist() == [100, 150]

    difference = clicklr.diff(lab, first_run, result.run)
    assert RunChange(what="speakers", before="100", after="150") in difference.changes
    assert (len(difference.speakers_added), difference.speakers_removed) == (50, [])

    clicklr.promote(lab, first_run, reason="The batch is under review.")
    promotion = read_current_json(lab)["log"][-1]
    assert promotion["reason"] == "The batch is under review."
    assert promotion["who"]
    repeated = clicklr.recalibrate(lab)
    assert (repeated.status, repeated.run.name) == ("unchanged", first_run)


def test_shuffled_labels_are_held_until_promoted_manually(add_batch, lab, cli):
    current_before = read_current_json(lab)
    result = add_batch(shuffle_speakers(BATCH))
    assert "new_pair_cost" in list_failed_checks(result)
    assert result.flagged[0].speaker.startswith("synthetic-1-")
    repeated = cli("recalibrate", lab, "--json")
    assert (repeated.status, repeated.json["status"], repeated.json["is_new"]) == (3, "held", False)
    assert add_batch(simulate_table(5, 3, seed=2)).status == "held"  # The held batch still counts as new.
    assert read_current_json(lab) == current_before

    assert cli("promote", lab, result.run, "--reason", " ").status == 2
    assert cli("promote", lab, result.run, "--reason", "Checked.", "--json").json["overridden"]
    assert read_current_json(lab)["systems"]["default"]["run"] == result.run.name


def test_batch_in_wrong_unit_is_held_and_reported_as_drift(add_batch):
    batch = BATCH[BATCH["speaker"] <= "synthetic-1-0008"]
    result = add_batch(batch.assign(uh=10 * batch["uh"], um=10 * batch["um"]))
    assert result.status == "held"
    assert result.drift[0].startswith("The batch of version 2: rate of uh")
    assert "feature_range" in list_failed_checks(
        add_batch(simulate_table(90, 3, seed=2))
    )  # Dilutes it to 8%.


def test_second_coding_ingested_as_new_recordings_is_held(add_batch):
    recoded = thin_counts(POPULATION[POPULATION["recording"] == "1"], 0.85)
    result = add_batch(recoded.assign(recording="1b").drop(columns="session"))
    assert "duplicate_recordings" in list_failed_checks(result)
    assert "--coder" in " ".join(result.reasons)


def test_drift_identifies_coder_who_misses_half_of_events(add_batch):
    batch = simulate_table(80, 2, seed=1)
    is_coder_b = batch["speaker"] > "synthetic-1-0040"
    codings = [batch[~is_coder_b].assign(coder="A"), thin_counts(batch[is_coder_b], 0.5).assign(coder="B")]
    result = add_batch(pd.concat(codings))
    assert any("coder B" in sentence for sentence in result.drift)
    assert not any("coder A" in sentence for sentence in result.drift)


def test_manual_promotion_holds_every_run(lab):
    with (lab / "clicklr.toml").open("a") as settings_file:
        settings_file.write('promotion = "manual"\n')
    result = clicklr.recalibrate(lab)
    assert list_failed_checks(result) == ["manual_review"]
    changes = json.loads((result.run / "manifest.json").read_text())["changes"]
    assert [(change["what"], change["setting"]) for change in changes] == [("setting promotion", "promotion")]


def test_outlier_is_held_and_named_outside_the_manifest(add_batch, lab, cli):
    recording = BATCH[(BATCH["speaker"] == "synthetic-1-0001") & (BATCH["recording"] == "1")]
    result = add_batch(recording.assign(uh=recording["uh"].mask(recording["minute"] == 2, 999)))
    assert list_failed_checks(result) == ["outliers"]
    assert [(row.speaker, row.recording) for row in result.flagged] == [("synthetic-1-0001", "1")]
    assert "synthetic-1-0001/1: uh has mean" in cli("recalibrate", lab).out
    assert "synthetic-1-0001" not in (result.run / "manifest.json").read_text()


def test_copy_is_held_even_after_manual_promotion_until_declared_distinct(add_batch, lab):
    totals = POPULATION.groupby(["speaker", "recording"])["uh"].sum()
    speaker, recording = totals.sort_values().index[-10]  # Chance can explain the agreement of sparse counts.
    original = POPULATION[(POPULATION["speaker"] == speaker) & (POPULATION["recording"] == recording)]
    result = add_batch(original.assign(recording="copy", session="another day"))
    assert [(row.recording, row.other_recording) for row in result.flagged] == [("copy", recording)]
    assert not clicklr.promote(lab, result.run, reason="Urgent.").supports_casework
    assert list_failed_checks(clicklr.recalibrate(lab, force=True)) == ["duplicate_recordings"]
    clicklr.ingest(lab, distinct=[f"{speaker}/{recording}", f"{speaker}/copy"], reason="Listened to both.")
    assert clicklr.recalibrate(lab).status == "promoted"


def test_damaged_current_run_is_replaced_but_not_used_as_baseline(add_batch, lab):
    first_run = clicklr.recalibrate(lab).run
    (first_run / "system.json").write_text("{")
    replacement = clicklr.recalibrate(lab)
    assert (replacement.status, replacement.is_new) == ("promoted", True)
    (replacement.run / "system.json").unlink()
    assert "The current run is damaged" in add_batch(BATCH.head(100)).reasons[0]


def test_correction_back_to_original_values_creates_new_run(lab):
    corrected = POPULATION.assign(uh=POPULATION["uh"].mask(POPULATION.index == 0, 11))
    clicklr.ingest(lab, corrected, replace=True, reason="Recounted.")
    clicklr.ingest(lab, POPULATION, replace=True, reason="The first count was right.")
    assert clicklr.recalibrate(lab).status == "promoted"


def test_fallback_to_halves_is_held(make_lab):
    counts = simulate_table(90, 2, seed=0)
    lab = make_lab(counts[(counts["speaker"] <= "synthetic-0-0020") | (counts["recording"] == "1")])
    clicklr.promote(lab, clicklr.recalibrate(lab).run, reason="The first run.")
    clicklr.withdraw(lab, ["synthetic-0-0001"], reason="Asked to leave.")
    assert list_failed_checks(clicklr.recalibrate(lab)) == ["manual_review"]


def test_duplicate_check_passes_on_ami(shared_directory, make_lab):
    features = ["uh", "um", "laughs", "coughs", "other_vocal"]
    lab = make_lab(pd.read_csv(shared_directory / "data" / "ami.csv"), features=features)
    assert clicklr.recalibrate(lab, pairs="none").status == "promoted"
