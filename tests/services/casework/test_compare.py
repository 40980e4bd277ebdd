"""Tests of the LRs that `compare` gives."""

import math

import numpy as np
import pandas as pd
import pytest

import clicklr
from clicklr.reporting.verbal import format_statement
from clicklr.services.tools.simulate import simulate_table
from lr_core.diagnostics.sensitivity import add_missed_events
from lr_core.samples import Samples

pytestmark = pytest.mark.slow

STAGES = ["raw_log10_lr", "calibrated_log10_lr", "log10_lr"]


def get_stages(result):
    return [getattr(result, stage) for stage in STAGES]


def cut_to_seconds(recording, seconds):
    rows = recording.head(math.ceil(seconds / 60))
    return rows.assign(seconds=[60] * (len(rows) - 1) + [seconds - 60 * (len(rows) - 1)])


def format_textgrid(recording):
    """Return a short-format TextGrid with continuous speech and a point for each event of `recording`."""
    duration = recording["seconds"].sum()
    points = [
        f'{60 * minute + (index + 1) / 10} "{label}"'
        for minute, row in enumerate(recording.itertuples())
        for index, label in enumerate(["uh"] * row.uh + ["um"] * row.um)
    ]
    lines = [
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0 {duration} <exists> 2',
        f'"IntervalTier" "speech" 0 {duration} 1 0 {duration} "speech"',
        f'"TextTier" "events" 0 {duration} {len(points)}',
    ]
    return "\n".join([*lines, *points, ""])


def test_population_pair_gets_its_validation_lr(shared_lab, population):
    [path] = shared_lab.glob("runs/*/pairs/model=poisson-gamma")
    pairs = pd.read_parquet(path).query("log10_lr != 0")
    recordings = population.groupby(["speaker", "recording"])
    for _, pair in pairs.groupby("same_speaker").sample(1, random_state=0).iterrows():
        control = recordings.get_group((pair["control_speaker"], pair["control_recording"]))
        recovered = recordings.get_group((pair["recovered_speaker"], pair["recovered_recording"]))
        result = clicklr.compare(shared_lab, control, recovered)
        assert result.folds_left_out
        assert get_stages(result) == pytest.approx(pair[STAGES].tolist(), abs=2e-9)

        unlabelled = control.drop(columns="speaker"), recovered.assign(speaker="the caller")
        speakers = [pair["control_speaker"].upper(), pair["recovered_speaker"].upper()]
        assert clicklr.compare(shared_lab, *unlabelled, exclude_speakers=speakers).log10_lr == result.log10_lr


def test_reference_speaker_is_found_by_any_spelling_or_by_copy(shared_lab, population, get_recording):
    speaker = "synthetic-0-0007"
    # The recording with the most events is the least likely to be matched by chance.
    name = population[population["speaker"] == speaker].groupby("recording")["uh"].sum().idxmax()
    copy = population[(population["speaker"] == speaker) & (population["recording"] == name)]
    recovered = get_recording("3")
    expected = clicklr.compare(shared_lab, copy, recovered).folds_left_out
    assert len(expected) == 1
    assert clicklr.compare(shared_lab, copy.drop(columns="speaker"), recovered).folds_left_out == expected
    respelled = get_recording("1").assign(speaker="SYNTHETIC-0-7")
    assert clicklr.compare(shared_lab, respelled, recovered).folds_left_out == expected
    assert clicklr.compare(shared_lab, get_recording("1"), recovered).folds_left_out == ()


def test_duplicate_control_recording_does_not_change_lr(shared_lab, get_recording):
    control, recovered = get_recording("1"), get_recording("2")
    duplicated = pd.concat([control, control.assign(recording="copy", session="another")])
    expected = clicklr.compare(shared_lab, control, recovered)
    assert get_stages(clicklr.compare(shared_lab, duplicated, recovered)) == get_stages(expected)


def test_control_recordings_of_one_session_are_concatenated(shared_lab, get_recording):
    control = get_recording("1", "3")
    concatenated = control.assign(recording="1", session="day 1", minute=range(1, len(control) + 1))
    results = [
        clicklr.compare(shared_lab, table, get_recording("2"))
        for table in (control.assign(session="day 1"), concatenated, control)
    ]
    assert get_stages(results[0]) == get_stages(results[1])
    assert [len(result.control.minutes) for result in results] == [1, 1, 2]


def test_short_further_control_recording_is_used(shared_lab, get_recording):
    control, recovered = get_recording("1"), get_recording("2")
    result = clicklr.compare(shared_lab, [control, get_recording("3").head(2)], recovered)
    assert result.control.minutes == (len(control), 2)
    assert result.raw_log10_lr != clicklr.compare(shared_lab, control, recovered).raw_log10_lr


def test_each_recovered_recording_gets_the_lr_that_it_gets_alone(cli, shared_lab, get_recording, write_csv):
    control = get_recording("1")
    calls = [
        cut_to_seconds(get_recording(name), seconds) for name, seconds in (("2", 90), ("3", 170), ("4", 238))
    ]
    result = cli("compare", shared_lab, write_csv(control), *map(write_csv, calls), "--json").json
    assert (result["log10_lr"], result["verbal"], result["pooled"]) == (None, None, False)
    assert [row["recording"] for row in result["recordings"]] == ["2", "3", "4"]
    assert [row["minutes"] * 60 for row in result["recordings"]] == pytest.approx([90, 170, 238], abs=0.01)
    alone = [clicklr.compare(shared_lab, control, call) for call in calls]
    assert [row["log10_lr"] for row in result["recordings"]] == [item.log10_lr for item in alone]
    assert [tuple(row["bounds"]) for row in result["recordings"]] == [item.bounds for item in alone]


def test_pooled_lr_is_that_of_joined_recordings(shared_lab, get_recording):
    control, calls = get_recording("1"), get_recording("2", "4")
    result = clicklr.compare(shared_lab, control, calls, pool=True)
    joined = calls.assign(recording="all", session="any", minute=range(1, len(calls) + 1))
    assert result.pooled
    assert f"Joint LR: {result.verbal}" in result._repr_html_()
    assert get_stages(result) == get_stages(clicklr.compare(shared_lab, control, joined))
    with_copy = [calls, get_recording("2").assign(recording="copy")]
    assert clicklr.compare(shared_lab, control, with_copy, pool=True).log10_lr == result.log10_lr


def test_annotation_files_are_counted_by_rules_of_run(
    make_lab, population, get_recording, tmp_path, skip_report
):
    rules = '[annotations]\nspeech_tier = "speech"\n[annotations.labels]\nuh = ["uh"]\num = ["um"]\n'
    lab = make_lab(population.drop(columns="channel"), rules)
    clicklr.recalibrate(lab)
    calls = [cut_to_seconds(get_recording(name), seconds) for name, seconds in (("2", 170), ("4", 238))]
    paths = [tmp_path / f"call{number}.TextGrid" for number in (1, 2)]
    for call, path in zip(calls, paths, strict=True):
        path.write_text(format_textgrid(call))
    actual, expected = (
        clicklr.compare(lab, get_recording("1"), files, pool=True) for files in (paths, calls)
    )
    assert [get_stages(item) for item in (actual, *actual.recordings)] == [
        get_stages(item) for item in (expected, *expected.recordings)
    ]


def test_part_minute_does_not_inflate_measurement(make_lab, skip_report):
    population, case = (
        simulate_table(count, 2, count, ["uh"], ["f0"]).eval("f0 = f0 + 50") for count in (60, 1)
    )
    lab = make_lab(population, features=["uh"], measurements=["f0"], models=["poisson-gamma+two-level"])
    clicklr.recalibrate(lab)
    control, recovered = (rows for _, rows in case.groupby("recording"))
    result = clicklr.compare(lab, control, cut_to_seconds(recovered, 185))
    assert result.recovered.means["f0"] == pytest.approx(
        np.average(recovered["f0"].head(4), weights=[60, 60, 60, 5])
    )
    assert "The two-level model reads whole minutes, and ignores part minutes." in result.differences


def test_attribute_flags_replace_columns(cli, shared_lab, get_recording, write_csv):
    control, recovered = get_recording("1"), get_recording("2")
    paths = [write_csv(table.drop(columns="channel")) for table in (control, recovered)]
    assert "--control-attribute channel=VALUE" in cli("compare", shared_lab, *paths).err
    flags = ["--control-attribute", "channel=studio", "--recovered-attribute", "channel=Telephone", "--json"]
    expected = clicklr.compare(shared_lab, control, recovered)
    assert cli("compare", shared_lab, *paths, *flags).json["log10_lr"] == expected.log10_lr
    assert cli("compare", shared_lab, *paths, "--attribute", "channel").status == 2


def test_reader_warnings_are_returned(cli, shared_lab, get_recording, write_csv):
    control, copy, recovered = (write_csv(get_recording(name)) for name in "112")
    assert "is a copy of" in cli("compare", shared_lab, control, recovered, "--control", copy).err
    assert len(clicklr.compare(shared_lab, [control, copy], recovered).warnings) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"exclude_speakers": ["synthetic-0-9999"]},
        {"report": "report.txt"},
        *({"case": case} for case in ("../elsewhere", "a/b", "c:d", "nul", "", ".hidden")),
    ],
)
def test_invalid_argument_is_input_error(shared_lab, get_recording, options):
    with pytest.raises(clicklr.InputError):
        clicklr.compare(shared_lab, get_recording("1"), get_recording("2"), **options)


def test_invalid_sample_is_input_error(shared_lab, get_recording, new_speakers):
    with pytest.raises(clicklr.InputError, match="8 speakers"):
        clicklr.compare(shared_lab, get_recording("1"), new_speakers)
    with pytest.raises(clicklr.InputError, match="uh"):
        clicklr.compare(shared_lab, get_recording("1"), get_recording("2").assign(uh=-1))


def test_report_cannot_overwrite_stored_file(shared_lab, get_recording):
    [stored_report] = shared_lab.glob("runs/*/report.html")
    with pytest.raises(clicklr.InputError):
        clicklr.compare(shared_lab, get_recording("1"), get_recording("2"), report=stored_report)


def test_statement_describes_observations_and_rounds_towards_one():
    assert format_statement(math.log10(1 / 29.9)) == (
        "The observations are about 29 times as probable if the samples come from different speakers "
        "as if they come from the same speaker."
    )


def test_missed_events_are_added_to_count_features_only():
    sample = Samples.from_single_sample(np.array([[10.0, 0, 1.5]] * 4), ("uh", "clicks", "pitch"))
    assert add_missed_events(sample, ["uh", "clicks"], 0.6).totals.tolist() == [[101, 1, 6]]
