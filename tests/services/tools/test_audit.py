import shlex

import numpy as np
import pytest

import clicklr
from clicklr.services.tools.simulate import simulate_table
from lr_core.diagnostics.audit import LabelAudit
from lr_core.diagnostics.duplicate_speakers import find_duplicate_speakers

FEATURES = tuple("abcdefghij")


def simulate_lr_matrix(true_speaker):
    """Draw calibrated log10 LRs, with ln LR ~ N(±4, 8)."""
    noise = np.triu(np.random.default_rng(0).normal(0, np.sqrt(8), (len(true_speaker),) * 2), 1)
    return (np.where(true_speaker[:, None] == true_speaker, 4, -4) + noise + noise.T) / np.log(10)


def test_swapped_sides_of_conversation_are_found_together():
    speaker = np.tile(np.arange(30), 3)
    true_speaker = speaker.copy()
    true_speaker[[0, 1]] = 1, 0
    suspects = LabelAudit(
        simulate_lr_matrix(true_speaker), speaker, np.arange(90) // 2
    ).find_mislabelled_recordings()
    assert {(item.recording, item.best_speaker, item.swapped_with) for item in suspects[:2]} == {
        (0, 1, 1),
        (1, 0, 0),
    }
    assert len(suspects) <= 3


def test_speakers_of_one_conversation_are_not_duplicates():
    speaker = np.tile(np.arange(30), 4)
    log10_lr = simulate_lr_matrix(speaker.clip(min=1))
    [pair] = find_duplicate_speakers(log10_lr, speaker, np.arange(120))
    assert (pair.first, pair.second) == (0, 1)
    assert not find_duplicate_speakers(log10_lr, speaker, np.arange(120) // 2)


def test_speakers_with_rare_rates_are_not_duplicates():
    """With one normal feature, two extreme speakers give high LRs, but nothing identifies a duplicate."""
    rng, speaker = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    x = rng.standard_t(3, 300)[speaker] + rng.normal(0, 0.5, 900)
    log10_lr = ((x[:, None] + x) ** 2 / 11.25 - (x[:, None] - x) ** 2 / 1.25 + 0.5) / np.log(10)
    assert find_duplicate_speakers(log10_lr, speaker, np.arange(900)) == []


@pytest.mark.slow
def test_planted_errors_are_listed_with_commands_that_correct_them(cli, make_lab):
    table = simulate_table(31, 6, 1, FEATURES, minutes=(15, 15), day_sd=0.1)
    number, recording = table["speaker"].str[-2:].astype(int), table["recording"].astype(int)
    table.loc[(number == 5) & (recording > 3), "speaker"] = "other name"
    table.loc[(number == 31) & (recording == 1), ["speaker", "recording"]] = "synthetic-1-0002", "7"
    lab = make_lab(table[table["speaker"] != "synthetic-1-0031"], features=FEATURES)
    paths = sorted(lab.rglob("[!.]*"))

    suspects = clicklr.audit(lab).suspects
    assert sorted(lab.rglob("[!.]*")) == paths
    mislabelled, duplicate = sorted(suspects, key=lambda suspect: suspect.kind)
    assert (mislabelled.speaker, mislabelled.recording) == ("synthetic-1-0002", "7")
    assert {duplicate.speaker, duplicate.other_speaker} == {"synthetic-1-0005", "other name"}
    for suspect in suspects:
        assert cli(*shlex.split(suspect.command)[1:]).status == 0
    assert cli("audit", lab).out.startswith("0 suspects among 180 recordings of 30 speakers")


@pytest.mark.slow
def test_large_population_is_audited_in_groups(lab, monkeypatch):
    monkeypatch.setattr("clicklr.services.tools.audit.MAX_GROUP_RECORDINGS", 30)
    result = clicklr.audit(lab)
    assert result.recordings == 80
    assert "within 3 random groups" in result.notes[-1]
