"""Sessions, copies and conditions: which recordings form pairs. Counts follow from each table's design."""

import numpy as np
import pandas as pd
import pytest

from clicklr.readers.samples.sample_set import read_sample_set
from clicklr.schemas.errors import InputError
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.settings import SystemSettings
from clicklr.services.runs.selection.samples import select_samples
from clicklr.services.tools.simulate import simulate_table
from clicklr.tables.named_samples import NamedSamples

FEATURES = ["clicks", "uh", "um"]
COUNTS = simulate_table(30, 2, seed=0, features=FEATURES).drop(columns="channel")
SPEAKER_INDEX = pd.Series(COUNTS["speaker"].factorize()[0])
IS_SECOND = COUNTS["recording"] == "2"


def select(table, distinct_recordings=(), **settings):
    data = read_sample_set(table, FEATURES).data
    population = RecordingSet(data.recordings.assign(version=1), data.minutes, data.seconds)
    system = SystemSettings(features=FEATURES, models=["poisson-gamma"], **settings)
    return select_samples(population, system, lambda ids: np.arange(len(ids)) % 5, 0, distinct_recordings)


def count_same_pairs(selection):
    return len(selection.pairing.same_pairs[0])


def test_recordings_without_sessions_are_paired_but_not_known_to_be_separate():
    selection = select(COUNTS.drop(columns="session"))
    assert (selection.pairing_kind, count_same_pairs(selection)) == ("recordings", 30)
    assert not selection.has_known_sessions


def test_per_recording_setting_declares_each_recording_a_session():
    selection = select(COUNTS.drop(columns="session"), sessions="per-recording")
    assert (selection.has_known_sessions, count_same_pairs(selection)) == (True, 30)


@pytest.mark.parametrize(
    "second_session", ["2026-03-04 16:30", "4 March 2026", None], ids=["later time", "spelling", "null"]
)
def test_one_day_or_null_is_no_evidence_of_separation(second_session):
    selection = select(COUNTS.assign(session=np.where(IS_SECOND, second_session, "2026-03-04 10:00")))
    assert (selection.pairing_kind, selection.has_known_sessions) == ("halves", False)


@pytest.mark.parametrize(("declared_count", "expected_pair_count"), [(19, 30), (20, 20)])
def test_twenty_speakers_with_declared_sessions_replace_undeclared_pairs(declared_count, expected_pair_count):
    selection = select(COUNTS.assign(session=COUNTS["session"].where(declared_count > SPEAKER_INDEX)))
    assert count_same_pairs(selection) == expected_pair_count
    assert selection.has_known_sessions == (declared_count == 20)


def test_excerpts_are_excluded_unless_declared_distinct():
    excerpts = (
        COUNTS[~IS_SECOND & COUNTS["minute"].between(2, 5)]
        .groupby("speaker")
        .filter(lambda rows: len(rows) == 4)
    )
    excerpts = excerpts.assign(recording="excerpt", session="later", minute=excerpts["minute"] - 1)
    table, speakers = pd.concat([COUNTS, excerpts]), sorted(set(excerpts["speaker"]))
    selection = select(table)
    assert selection.exclusions.to_numpy().tolist() == [
        [speaker, "excerpt", "repeats another recording"] for speaker in speakers
    ]
    assert count_same_pairs(selection) == 30
    declared = select(table, [{(speakers[0], "1"), (speakers[0], "excerpt")}])
    assert declared.exclusions["speaker"].tolist() == speakers[1:]


def test_condition_of_one_speaker_is_excluded_and_condition_of_one_recording_is_not():
    channel = np.select([SPEAKER_INDEX == 0, (SPEAKER_INDEX == 1) & IS_SECOND], ["radio", "video"], "Studio")
    selection = select(COUNTS.assign(channel=channel))
    assert (
        selection.exclusions["reason"].tolist()
        == ["no other speaker has its channel, which is in match_on"] * 2
    )
    (condition,) = selection.conditions.list_validated_conditions(selection.pairing)
    assert (condition.label, condition.speakers) == ("channel studio against channel studio", 28)


def test_channel_per_speaker_is_input_error_unless_removed_from_match_on():
    table = COUNTS.assign(channel="device " + SPEAKER_INDEX.astype("str"))
    with pytest.raises(InputError, match="no other speaker has its channel"):
        select(table)
    assert count_same_pairs(select(table, match_on=["coder"])) == 30


def test_mixed_condition_is_validated_in_both_orders():
    selection = select(COUNTS.assign(task=np.where(IS_SECOND, "reading", "interview")))
    conditions = selection.conditions.list_validated_conditions(selection.pairing)
    assert [(condition.control["task"], condition.recovered["task"]) for condition in conditions] == [
        ("interview", "reading"),
        ("reading", "interview"),
    ]
    assert selection.pairing.different_pair_count == 30 * 29


def test_attribute_that_holds_speaker_ids_is_not_reportable():
    table = COUNTS.assign(partner="with " + COUNTS["speaker"].iloc[0].upper(), group=SPEAKER_INDEX % 2)
    attributes = select(table).reportable_attributes
    assert "group" in attributes
    assert "partner" not in attributes


def test_tables_restore_strata_and_part_minutes():
    is_last_minute = COUNTS["minute"] == COUNTS.groupby(["speaker", "recording"])["minute"].transform("max")
    table = COUNTS.assign(coder=SPEAKER_INDEX % 3, seconds=np.where(is_last_minute, 30, 60))
    named_samples = select(table, min_minutes=2).named_samples
    original, restored = named_samples.pairing, NamedSamples.from_tables(named_samples.to_tables()).pairing
    assert restored.different_pair_count == original.different_pair_count == 3 * 20 * 18 // 2
    np.testing.assert_array_equal(restored.samples.exposure, original.samples.exposure)
