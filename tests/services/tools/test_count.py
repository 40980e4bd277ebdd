import json
from pathlib import Path

import pytest
from praatio import textgrid

import clicklr
from clicklr import InputError
from clicklr.storage.lab import Lab
from clicklr.storage.population import load_latest_version, load_population

TEXTGRID_PATH = Path(__file__).parents[3] / "data" / "SYN201_interview.TextGrid"


def test_counts_match_reference_for_real_files(shared_directory):
    directory = shared_directory / "annotations"
    expected = {
        (name, tier, label): label_count
        for name, file in json.loads((directory / "expected_counts.json").read_bytes()).items()
        for tier, tier_summary in file["tiers"].items()
        for label, label_count in tier_summary["labels"].items()
    }
    actual = {key: clicklr.count(directory / key[0], key[2], tier=key[1]).events for key in expected}
    assert actual == expected


def test_clock_minutes_cover_whole_recording():
    result = clicklr.count(TEXTGRID_PATH, "click")
    assert (result.time_base, result.files[0].counts) == ("clock", [2, 2, 0, 1, 3])


def test_net_minutes_skip_pauses_and_account_for_every_event():
    """Speech is 2-71.5, 95-188 and 204.5-297 s. The clicks fall at 0, 38.2, 69.5, 168.8, 209.1, 220.4 and
    249 s of it, and the one at 83 s is in the middle of a pause."""
    result = clicklr.count(TEXTGRID_PATH, "click", speech_tier="speech")
    (file,) = result.files
    assert (result.time_base, result.events, file.counts) == ("net", 8, [2, 1, 1, 2])
    assert (file.partial_minute_seconds, file.partial_minute_events, file.outside_events) == (15, 1, 1)
    assert file.near_matches == {"Click": 1}
    assert len(result.warnings) == 2
    assert [(row["clicks"], row["seconds"]) for row in result.rows[-2:]] == [(2, 60), (1, 15)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_short_textgrid_from_praatio_gives_same_counts(tmp_path, encoding):
    textgrid.openTextgrid(TEXTGRID_PATH, True).save(
        path := tmp_path / "short.TextGrid", "short_textgrid", True
    )
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert clicklr.count(path, ["click", "Click"], speech_tier="speech").files[0].counts == [2, 1, 2, 2]


def test_truncated_textgrid_is_rejected(tmp_path):
    (path := tmp_path / "cut.TextGrid").write_text(TEXTGRID_PATH.read_text().partition("points [5]")[0])
    with pytest.raises(InputError, match="ends in the middle"):
        clicklr.count(path, "click")


def test_audacity_duration_defaults_to_last_label(tmp_path):
    file = tmp_path / "labels.txt"
    file.write_text("1,5\t1,5\tclick\n\\\t100\t200\n60\t60\tclick \n130\t131\tclik\n")
    result = clicklr.count(file, "click")
    assert (result.files[0].counts, result.files[0].near_matches) == ([1, 1], {"clik": 1})
    assert "`duration=`" in result.warnings[-1]
    assert clicklr.count(file, "click", duration=240).files[0].counts == [1, 1, 0, 0]


def test_label_on_two_tiers_requires_tier(tmp_path):
    file = tmp_path / "two.TextGrid"
    file.write_text(TEXTGRID_PATH.read_text().replace('text = "synthetic"', 'text = "click"'))
    with pytest.raises(InputError, match=r'"events", "origin"\. Select one with `tier=`'):
        clicklr.count(file, "click")
    with pytest.raises(InputError, match=r'no tiers named "Events"\. Its tiers are "speech"'):
        clicklr.count(file, "click", tier="Events")
    assert clicklr.count(file, "click", tier="events").events == 8


def test_printed_table_equals_saved_table_and_is_ingested(cli, tmp_path):
    command = ("count", TEXTGRID_PATH, "--label", "click", "--speaker-pattern", "^[^_]+")
    result = cli(*command, "--out", output_path := tmp_path / "counts.csv", "--json").json
    assert (result["events"], result["minutes"]) == (8, 5)
    assert cli(*command).out == output_path.read_text()
    clicklr.ingest(tmp_path / "lab", output_path)
    lab = Lab.open(tmp_path / "lab")
    population = load_population(lab, load_latest_version(lab), ["clicks"], (), ())
    recordings = population.recordings[["speaker", "recording", "time_base"]]
    assert recordings.to_numpy().tolist() == [["SYN201", "SYN201_interview", "clock"]]
    assert population.minutes["clicks"].tolist() == [2, 2, 0, 1, 3]


CAPTIONS = """WEBVTT

00:00.000 --> 00:50.000
<v Ana>Um, you know, I umpire. You</v>

00:50.000 --> 01:20.000
<v Ana>know (laughs) erm</v>

01:20.000 --> 01:30.000
<v Speaker 2>Um, you.</v>
"""


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_text


def test_absent_label_with_near_match_is_rejected(write_file):
    typo, true_zero = (
        write_file("a.txt", "1\t61\tclcik \n2\t62\tclik\n"),
        write_file("b.txt", "1\t61\tcough\n"),
    )
    with pytest.raises(InputError, match=r'has no clicks, but has .*"clik" \(1\)'):
        clicklr.count([typo, true_zero], "click")
    assert clicklr.count(typo, "click", ignore=["clik", "clcik"]).files[0].counts == [0]
    assert clicklr.count(true_zero, "click").files[0].counts == [0]


def test_file_with_only_a_case_variant_is_rejected_in_a_batch(write_file):
    files = [write_file("a.txt", "1\t61\tclick\n"), write_file("b.txt", "1\t61\tCLICK\n")]
    with pytest.raises(InputError, match=r"b\.txt: has no clicks"):
        clicklr.count(files, "click")
    assert clicklr.count(files, ["click", "CLICK"]).totals == {"clicks": 2}


def test_feature_names_are_paired_with_labels(cli, write_file):
    command = (
        "count",
        write_file("a.txt", "1\t2\tuh\n3\t4\tum\n5\t60\tum\n"),
        "--label",
        "uh",
        "--label",
        "um",
    )
    assert cli(*command, "--feature", "uh", "--feature", "um", "--json").json["totals"] == {"uh": 1, "um": 2}
    assert cli(*command, "--feature", "fillers", "--json").json["totals"] == {"fillers": 3}
    assert cli(*command, "--label", "er", "--feature", "uh", "--feature", "um").status == 2


def test_words_and_phrases_are_counted_per_speaker_in_net_time(write_file):
    features = ["um=um,erm", "you=you know,you", "know=you know", "laughs=[laughs]"]
    result = clicklr.count(write_file("call.vtt", CAPTIONS), feature=features)
    columns = ("speaker", "seconds", "um", "you", "know", "laughs")
    assert [[row[name] for name in columns] for row in result.rows] == [
        ["Ana", 60, 1, 2, 2, 0],
        ["Ana", 20, 1, 0, 0, 1],
        ["call Speaker 2", 10, 1, 1, 0, 0],
    ]


def test_transcript_speaker_is_selected_by_tier_or_map(write_file):
    file = write_file("call.vtt", CAPTIONS)
    with pytest.raises(InputError, match="Select those of S1 with `tier=`"):
        clicklr.count(file, feature="um=um", speaker="S1")
    assert clicklr.count(file, feature={"um": ["um", "erm"]}, speaker="S1", tier="Ana").totals == {"um": 2}
    speaker_map = write_file("map.csv", "file,label,speaker,session\ncall.vtt,Speaker 2,S2,2026-03-01\n")
    [row] = clicklr.count(file, feature="um=um", map=speaker_map).rows
    assert (row["speaker"], row["session"], row["um"]) == ("S2", "2026-03-01", 1)


def test_event_name_without_brackets_is_rejected(write_file):
    with pytest.raises(InputError, match=r'has no laughs, but has "\[laughs\]"'):
        clicklr.count(write_file("call.vtt", CAPTIONS), feature="laughs=laughs")


def test_untimed_transcript_is_rejected(write_file):
    with pytest.raises(InputError, match="have no start and end"):
        clicklr.count(write_file("call.txt", "A: um\nB: so\n"), feature="um=um")


def test_list_shows_tiers_and_labels(cli):
    [file] = cli("count", TEXTGRID_PATH, "--list", "--json").json["files"]
    assert (file["tiers"]["events"]["click"], file["tiers"]["events"]["Click"]) == (8, 1)
    assert '"click" (8)' in cli("count", TEXTGRID_PATH, "--list").out
