import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clicklr
from clicklr import InputError
from clicklr.storage.lab import Lab

DATA_DIRECTORY = Path(__file__).parents[3] / "data"
LONG_HEADER = "speaker,minute,clicks\n"
RECORDING_COLUMNS = "speaker,recording"


def test_validate_totals_match_pandas(cli):
    table = pd.read_csv(DATA_DIRECTORY / "synthetic_long.csv")
    result = cli("validate", DATA_DIRECTORY / "synthetic_long.csv", "--features", "clicks,uh", "--json").json
    assert (result["speakers"], result["recordings"], result["minutes"]) == (80, 160, len(table))
    assert result["totals"] == table[["clicks", "uh"]].sum().to_dict()
    assert result["columns"].items() >= {"uh": "feature", "origin": "attribute"}.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "feature", "expected_size"),
    [("santa_barbara", "clicks", (158, 162, 1085)), ("ami", "uh", (190, 672, 5702))],
)
def test_corpus_has_documented_size_and_no_warnings(builder, shared_directory, name, feature, expected_size):
    result = clicklr.ingest(builder.lab, shared_directory / "data" / f"{name}.csv", features=[feature])
    assert (result.speakers, result.recordings, result.minutes) == expected_size
    assert result.warnings == []


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("b,1,-1", "is negative"),
        ("b,1,2.5", "is not a whole number"),
        ("b,1,x", "is not a number"),
        (",1,0", "speaker: is blank"),
        ("b,1,0\nb,1,1", "is repeated"),
        (None, "is empty"),
    ],
)
def test_invalid_file_rejects_whole_batch(cli, builder, rows, expected_message):
    valid_file, invalid_file = (
        builder.write_file(LONG_HEADER + "a,1,0"),
        builder.write_file(LONG_HEADER + rows if rows else ""),
    )
    validation = cli("validate", valid_file, invalid_file, "--json")
    assert (validation.status, [error["file"] for error in validation.json["errors"]]) == (
        2,
        [str(invalid_file)],
    )
    outcome = cli("ingest", builder.lab, valid_file, invalid_file)
    assert outcome.status == 2
    assert expected_message in outcome.err
    assert not builder.lab.exists()


def test_version_records_sources_and_audit_fields(builder):
    file = builder.write_wide("a,1,2")
    clicklr.ingest(builder.lab, file, reason="Pilot")
    version_directory = builder.lab / "population" / "000001"
    manifest = json.loads((version_directory / "manifest.json").read_text())
    (source,) = manifest["sources"]
    assert (version_directory / source["copy"]).read_bytes() == file.read_bytes()
    assert (source["name"], source["sha256"]) == (file.name, hashlib.sha256(file.read_bytes()).hexdigest())
    assert all(manifest[key] for key in ("who", "when", "reason"))


def test_later_batch_does_not_modify_earlier_versions(builder):
    builder.ingest("a,1,2")
    original_files = builder.read_files()
    builder.ingest("b,3")
    del original_files[builder.lab / "ledger.jsonl"]
    assert builder.read_files().items() >= original_files.items()
    assert pd.read_parquet(builder.lab / "population/000002/minutes.parquet")["speaker"].tolist() == ["b"]
    assert builder.read_counts(version=1) == {("a", "1"): [1, 2]}
    assert builder.read_counts() == {("a", "1"): [1, 2], ("b", "1"): [3]}


def test_same_data_in_other_layout_and_format_creates_no_version(builder):
    builder.ingest("007,1,2", "NA,0")
    original_files = builder.read_files()
    table = pd.DataFrame({"Speaker": ["NA", "007", "007"], "minute": [1, 2, 1], "clicks": [0.0, 2.0, 1.0]})
    table.to_parquet(path := builder.directory / "long.parquet")
    result = clicklr.ingest(builder.lab, [path, builder.write_wide("NA,0")])
    assert (result.version, result.changed) == (1, False)
    assert builder.read_files() == original_files


def test_digest_is_independent_of_batching(builder):
    builder.ingest("b,3")
    builder.ingest("a,1,2")
    clicklr.ingest(other_lab := builder.directory / "other", builder.write_wide("a,1,2", "b,3"))
    assert (
        clicklr.history(builder.lab).versions[-1]["digest"]
        == clicklr.history(other_lab).versions[-1]["digest"]
    )


def test_conflict_requires_replace_and_reason(builder):
    builder.ingest("a,r,1,2,3", columns=RECORDING_COLUMNS)
    with pytest.raises(InputError, match='"5" here conflicts with "2" in the population'):
        builder.ingest("a,r,1,5,3", "b,r,1", columns=RECORDING_COLUMNS)
    with pytest.raises(InputError, match="needs `reason=`"):
        builder.ingest("a,r,1,5,3", columns=RECORDING_COLUMNS, replace=True)
    builder.ingest("a,r,1,5,3", columns=RECORDING_COLUMNS, replace=True, reason="Recounted")
    assert builder.read_counts() == {("a", "r"): [1, 5, 3]}
    change_log = pd.read_parquet(builder.lab / "population/000002/changes.parquet").drop(columns="coder")
    assert change_log.to_numpy().tolist() == [["a", "r", 2, "clicks", "2", "5"]]


def test_replace_drops_minutes_only_with_shorten(builder):
    builder.ingest("a,r,1,2,3", columns=RECORDING_COLUMNS)
    correction = {"columns": RECORDING_COLUMNS, "replace": True, "reason": "Recounted"}
    with pytest.raises(InputError, match="`shorten=True`"):
        builder.ingest("a,r,1,2", **correction)
    builder.ingest("a,r,1,2", shorten=True, **correction)
    assert builder.read_counts() == {("a", "r"): [1, 2]}
    builder.ingest("a,r,1,2,7,8", **correction)
    assert builder.read_counts() == {("a", "r"): [1, 2, 7, 8]}


def test_conflict_between_files_of_one_batch_is_rejected(builder):
    with pytest.raises(InputError, match=r"conflicts with \"2\" in .*batch-1"):
        clicklr.ingest(builder.lab, [builder.write_wide("a,1,2"), builder.write_wide("a,1,3")])


def test_second_recording_requires_name(builder):
    builder.ingest("a,1,2")
    for options in ({}, {"replace": True, "reason": "Second interview"}):
        with pytest.raises(InputError, match="names no recording"):
            builder.ingest("a,3,4", **options)
    builder.ingest("a,3,4", recording="2")
    assert builder.read_counts() == {("a", "1"): [1, 2], ("a", "2"): [3, 4]}


def test_default_value_may_not_contradict_column(builder):
    with pytest.raises(InputError, match='"r" contradicts `recording=2`'):
        builder.ingest("a,r,1", columns=RECORDING_COLUMNS, recording="2")


def test_second_coding_adds_no_recording_and_is_not_default(builder):
    builder.ingest("a,r,1,2", columns=RECORDING_COLUMNS, coder="Z")
    result = builder.ingest("a,r,0,1", columns=RECORDING_COLUMNS, coder="B")
    assert (result.version, result.recordings, result.minutes) == (2, 1, 2)
    assert builder.read_counts() == {("a", "r"): [1, 2]}
    assert builder.read_counts(coders=["B"]) == {("a", "r"): [0, 1]}
    assert not builder.ingest("a,r,0,1", columns=RECORDING_COLUMNS).changed


def test_first_listed_coder_in_file_is_default(builder):
    builder.ingest("a,r,Z,1,2", "a,r,B,0,1", columns=RECORDING_COLUMNS + ",coder")
    assert builder.read_counts() == {("a", "r"): [1, 2]}
    builder.ingest(
        "a,r,B,0,2", "a,r,Z,1,3", columns=RECORDING_COLUMNS + ",coder", replace=True, reason="Both recounted"
    )
    assert builder.read_counts() == {("a", "r"): [1, 3]}


def test_coder_of_first_file_is_default(builder):
    second, first = (
        builder.write_wide(row, columns=RECORDING_COLUMNS + ",coder") for row in ("a,r,B,0,1", "a,r,Z,1,2")
    )
    clicklr.ingest(builder.lab, [first, second])
    assert builder.read_counts() == {("a", "r"): [1, 2]}


def test_session_can_be_added_but_not_changed(builder):
    builder.ingest("a,r,1", "a,s,2", columns=RECORDING_COLUMNS)
    builder.ingest("a,r,1", columns=RECORDING_COLUMNS, session="Monday")
    assert builder.load_population().recordings["session"].fillna("").tolist() == ["monday", ""]
    with pytest.raises(InputError, match="conflicts"):
        builder.ingest("a,r,1", columns=RECORDING_COLUMNS, session="Friday")
    with pytest.raises(InputError, match="one session, whoever coded it"):
        builder.ingest("a,r,0", columns=RECORDING_COLUMNS, session="Friday", coder="B")


def test_time_base_is_stored_per_recording(builder):
    builder.ingest("a,1")
    builder.ingest("b,1", time_base="Clock")
    builder.ingest("b,1,0", columns=RECORDING_COLUMNS, coder="B")
    assert builder.load_population(coders=["B"]).recordings["time_base"].tolist() == ["net", "clock"]
    with pytest.raises(InputError, match='"clock" here conflicts with "net"'):
        builder.ingest("a,1", time_base="clock")


def test_feature_added_later_is_null_for_older_recordings(builder):
    builder.ingest("a,r,1,2", "b,r,3", columns=RECORDING_COLUMNS)
    result = builder.ingest("a,r,7,0", columns=RECORDING_COLUMNS, features=["uh"])
    assert result.changes["extended"] == 1
    assert "No system uses uh" in result.warnings[0]
    np.testing.assert_array_equal(
        builder.load_population(["clicks", "uh"]).minutes, [[1, 7], [2, 0], [3, np.nan]]
    )
    with pytest.raises(InputError, match='also has "uh"'):
        builder.ingest("a,r,1,2,3", columns=RECORDING_COLUMNS, replace=True, reason="One more minute")


def test_unused_column_is_validated_on_first_use(builder):
    clicklr.ingest(builder.lab, builder.write_file("speaker,minute,clicks,uh\na,1,0,2\na,2,0,2.5\n"))
    with pytest.raises(InputError, match=r'minute 2 of speaker "a".*"2.5" is not a whole number'):
        builder.load_population(["uh"])


def test_attributes_come_from_constant_columns_and_speaker_table(builder):
    speaker_table = builder.write_file("Speaker;Sex;Age\na;female;30\nb;male;\nc;male;50\n")
    result = builder.ingest("a,phone,1", "b,studio,2", columns="speaker,channel", speakers=speaker_table)
    assert result.warnings == [f'{speaker_table}, row 4: speaker "c" has attributes, but no recording yet']
    attributes = builder.load_population().recordings[["channel", "sex", "age"]].fillna("")
    assert attributes.to_numpy().tolist() == [["phone", "female", "30"], ["studio", "male", ""]]
    correction = builder.write_file("speaker,age\na,31\n")
    with pytest.raises(InputError, match='"31" here conflicts with "30"'):
        clicklr.ingest(builder.lab, [], speakers=correction)
    clicklr.ingest(builder.lab, [], speakers=correction, replace=True, reason="Typo")
    assert builder.load_population().recordings["age"][0] == "31"


@pytest.mark.parametrize("similar_id", ["ann lee", "AnnLee", "7"])
def test_similar_id_is_rejected_until_declared_distinct(builder, similar_id):
    builder.ingest("Ann Lee,1", "007,2")
    stored_id = "007" if similar_id == "7" else "Ann Lee"
    with pytest.raises(InputError, match=f'row 2, speaker: the ids "{similar_id}" and "{stored_id}"'):
        builder.ingest(f"{similar_id},3")
    with pytest.raises(InputError, match="needs `reason=`"):
        builder.ingest(f"{similar_id},3", distinct=[[similar_id, stored_id]])
    assert builder.ingest(f"{similar_id},3", distinct=[[similar_id, stored_id]], reason="Twins").speakers == 3
    assert builder.ingest(f"{similar_id},4", recording="2").recordings == 4


def test_repeated_count_sequence_warns(builder):
    builder.ingest("a,3,0,7,1,4,0,2,9,1,5,2,2", "b,0,0,0,0,0,0")
    (warning,) = builder.ingest("c,1,3,0,7,1,4,0,2,9,1,5", "d,0,0,0,0,0,0").warnings
    assert warning.startswith('speaker "c", recording "1" matches 10 minutes of speaker "a"')


def test_first_ingest_writes_settings(builder):
    file = builder.write_file("speaker,minute,uh,f0\na,1,2,120.5\n")
    with pytest.raises(InputError, match='Unknown model "poison"'):
        clicklr.ingest(builder.lab, file, features=["uh"], models=["poison"])
    clicklr.ingest(builder.lab, file, features=["uh"], measurements=["f0"], models=["two-level"])
    settings = Lab.open(builder.lab).read_settings()
    assert (settings.features, settings.measurements, settings.models) == (("uh",), ("f0",), ("two-level",))


def test_ingest_uses_column_mapping_of_existing_settings(builder):
    builder.lab.mkdir()
    (builder.lab / "clicklr.toml").write_text('[columns]\nspeaker = "Participant"\n')
    assert builder.ingest("a,1", columns="participant").speakers == 1
    (builder.lab / "clicklr.toml").write_text("sead = 1\n")
    with pytest.raises(InputError, match="sead: there is no such setting"):
        builder.ingest("b,1")


def test_partial_read_of_large_population_applies_the_same_rules(builder, monkeypatch):
    builder.ingest(*(f"{name},field,1,2" for name in ("ann", "bob", "cy", "dan")), columns="speaker,origin")
    clicklr.rename(builder.lab, "dan", "don", reason="Typo")
    monkeypatch.setattr("clicklr.services.population.ingest.MAX_FULLY_READ_ROWS", 0)
    monkeypatch.setattr("clicklr.storage.population.speakers._REPRESENTATIVE_SPEAKERS", 1)
    for row, expected_message in (
        ("CY,field,1", "differ only by"),
        ("dan,field,5", "was renamed"),
        ("eve,synthetic,1", "would join real ones"),
    ):
        with pytest.raises(InputError, match=expected_message):
            builder.ingest(row, columns="speaker,origin")
    rows = ("cy,1,field,3,4,5", "eve,1,field,6")
    result = builder.ingest(*rows, columns="speaker,recording,origin", replace=True, reason="Recounted")
    assert (result.speakers, result.recordings, result.minutes) == (
        5,
        5,
        len(clicklr.read_population(builder.lab)),
    )
    assert len({version["digest"] for version in clicklr.history(builder.lab).versions}) == 3
