import sys

import pandas as pd
import pytest

import clicklr
from clicklr import InputError
from clicklr.storage.lab import Lab
from clicklr.storage.population import list_corrections_since, read_distinct_pairs

COLUMNS = "speaker,recording"


def list_corrections(builder, version_number):
    return [version.number for version in list_corrections_since(Lab.open(builder.lab), version_number)]


def test_revert_keeps_later_versions_and_frees_names(builder):
    builder.ingest("ann,1")
    builder.ingest("bob,20", "cy,30")
    builder.ingest("dan,4")
    result = clicklr.revert(builder.lab, 2, reason="Wrong unit")
    assert (result.version, result.speakers, result.changes["removed"]) == (4, 2, 2)
    assert not clicklr.revert(builder.lab, 2, reason="Again").changed
    builder.ingest("bob,2")
    assert builder.read_counts() == {("ann", "1"): [1], ("bob", "1"): [2], ("dan", "1"): [4]}
    assert (list_corrections(builder, 1), list_corrections(builder, 2)) == ([], [4])


def test_revert_names_the_conflicting_version_and_restores_replaced_values(builder):
    builder.ingest("ann,r,1,2", columns=COLUMNS)
    builder.ingest("ann,r,5,6,7", columns=COLUMNS, replace=True, reason="Recounted")
    assert list_corrections(builder, 1) == [2]
    with pytest.raises(InputError, match='Version 2 changed speaker "ann", recording "r"'):
        clicklr.revert(builder.lab, 1, reason="Test")
    with pytest.raises(InputError, match="from 1 to 2; got 3"):
        clicklr.revert(builder.lab, 3, reason="Test")
    clicklr.revert(builder.lab, 2, reason="The first count was right")
    assert builder.read_counts() == {("ann", "r"): [1, 2]}
    assert list_corrections(builder, 1) == []
    versions = clicklr.history(builder.lab).versions
    assert versions[2]["digest"] == versions[0]["digest"]


def test_rename_keeps_attributes_and_default_coding(builder):
    builder.ingest("anm,1", coder="Z", speakers=builder.write_file("speaker,sex\nanm,female\n"))
    builder.ingest("anm,1,2", columns=COLUMNS, coder="B")
    clicklr.rename(builder.lab, "anm", "ann", reason="Typo")
    assert (builder.read_counts(), builder.read_counts(coders=["B"])) == (
        {("ann", "1"): [1]},
        {("ann", "1"): [2]},
    )
    assert builder.load_population().recordings["sex"].tolist() == ["female"]
    assert list_corrections(builder, 2) == [3]


def test_former_id_adds_no_second_speaker(builder):
    builder.ingest("anm,1")
    clicklr.rename(builder.lab, "anm", "ann", reason="Typo")
    assert builder.ingest("anm,1", "bob,2").speakers == 2
    with pytest.raises(InputError, match='"anm" was renamed to "ann" in version 2'):
        builder.ingest("anm,9", recording="2")
    assert builder.ingest("anm,9", distinct=[["anm", "ann"]], reason="Another person").speakers == 3


def test_merge_keeps_clashing_recordings_and_can_be_reverted(builder):
    builder.ingest("ann,r,1", "ann,s,2", "lee,r,3", "lee,s,2", columns=COLUMNS)
    original_counts = builder.read_counts()
    with pytest.raises(InputError, match="`merge=True`"):
        clicklr.rename(builder.lab, "lee", "ann", reason="One person")
    with pytest.raises(InputError, match='"ANN" and "ann" differ only by'):
        clicklr.rename(builder.lab, "lee", "ANN", reason="One person")
    assert len(clicklr.rename(builder.lab, "lee", "ann", merge=True, reason="One person").warnings) == 2
    assert builder.read_counts() == {("ann", "r"): [1], ("ann", "r (2)"): [3], ("ann", "s"): [2]}
    clicklr.revert(builder.lab, 2, reason="Two people")
    assert builder.read_counts() == original_counts


def test_withdrawn_recording_loses_all_codings_and_can_be_ingested_again(builder):
    builder.ingest("ann,r,A,1", "ann,r,B,2", "ann,s,A,3", columns=COLUMNS + ",coder")
    with pytest.raises(InputError, match=r'no recording "x"\. They have: "r", "s"'):
        clicklr.withdraw(builder.lab, "ann", recording="x", reason="Noisy")
    assert clicklr.withdraw(builder.lab, "ann", recording="r", reason="Noisy").recordings == 1
    builder.ingest("ann,r,B,5", columns=COLUMNS + ",coder")
    assert builder.read_counts() == {("ann", "r"): [5], ("ann", "s"): [3]}


def test_reinstate_undoes_withdrawal_but_not_erasure(builder):
    builder.ingest("ann,1", "bob,2", "cy,3")
    clicklr.withdraw(builder.lab, ["ann", "bob"], reason="Dialect")
    assert clicklr.reinstate(builder.lab, "ann", reason="Checked").speakers == 2
    clicklr.withdraw(builder.lab, "bob", reason="Consent", erase=True)
    with pytest.raises(InputError, match="was erased"):
        clicklr.reinstate(builder.lab, "bob", reason="Test")
    with pytest.raises(InputError, match="cannot be reverted"):
        clicklr.revert(builder.lab, 4, reason="Test")
    with pytest.raises(InputError, match="erased speaker's ID"):
        clicklr.rename(builder.lab, "cy", "BOB", reason="Test")
    assert not clicklr.revert(builder.lab, 2, reason="Test").changed
    assert builder.read_counts() == {("ann", "1"): [1], ("cy", "1"): [3]}


def test_dry_run_describes_each_change_and_writes_nothing(cli, builder):
    assert builder.ingest("ann,1", dry_run=True).speakers == 1
    assert not builder.lab.exists()
    builder.ingest("ann,1", "bob,2")
    clicklr.withdraw(builder.lab, "bob", reason="Test")
    original_files = builder.read_files()
    for command, *arguments, expected_text in (
        ("ingest", builder.write_wide("cy,3"), "1 recording added"),
        ("revert", 1, "2 recordings removed"),
        ("rename", "ann", "amy", "renamed"),
        ("reinstate", "bob", "reinstated"),
        ("withdraw", "ann", "--erase", "1 speaker erased"),
    ):
        output = cli(command, builder.lab, *arguments, "--reason", "Test", "--dry-run")
        assert (output.status, expected_text in output.out) == (0, True)
    assert builder.read_files() == original_files


def test_erasure_asks_for_confirmation_on_terminal(cli, builder, monkeypatch):
    builder.ingest("ann,1", "bob,2")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    command = ("withdraw", builder.lab, "ann", "--erase", "--reason", "Consent", "--json")
    assert cli(*command).status == 2
    assert cli(*command, "--yes").json["version"] == 2


def test_distinct_recordings_need_no_file_and_follow_rename(cli, builder):
    builder.ingest('"Lee, A",r,1', "bob,a/b,1", columns=COLUMNS)
    arguments = ("ingest", builder.lab, "--reason", "Checked the audio", "--distinct")
    assert "neither a speaker nor a recording" in cli(*arguments, "bob/x,bob/a/b").err
    assert cli(*arguments, '"Lee, A/r",bob/a/b', "--json").json["changes"]["distinct"] == 1
    assert len({version["digest"] for version in clicklr.history(builder.lab).versions}) == 2
    clicklr.rename(builder.lab, "bob", "rob", reason="Typo")
    assert read_distinct_pairs(Lab.open(builder.lab)).has_recordings(("rob", "a/b"), ("Lee, A", "r"))


def test_utterances_are_versioned_corrected_and_read_back(builder):
    table = pd.DataFrame({"speaker": ["ann", "ann", "bob"], "recording": "r", "text": ["so um", "yes", "no"]})
    result = clicklr.ingest(builder.lab, table)
    assert (result.speakers, result.minutes, result.utterances, result.columns["text"]) == (2, 0, 3, "text")
    settings = Lab.open(builder.lab).read_settings()
    assert (settings.features, settings.models) == ((), ("ngram",))
    corrected = table.assign(text=["so uh", "yes", "no"])
    with pytest.raises(InputError, match=r'"so uh" here conflicts with "so um".*utterance 1'):
        clicklr.ingest(builder.lab, corrected)
    clicklr.ingest(builder.lab, corrected, replace=True, reason="Listened again")
    clicklr.rename(builder.lab, "ann", "cy", reason="Typo")
    assert builder.ingest("cy,r,4", columns=COLUMNS, features=["uh"]).recordings == 2
    exported = clicklr.read_population(builder.lab, kind="utterances")
    assert exported["text"].tolist() == ["no", "so uh", "yes"]
    assert not clicklr.ingest(builder.lab, exported).changed
    assert clicklr.read_population(builder.lab, 1)["text"].tolist() == table["text"].tolist()


def test_synthetic_speakers_cannot_join_real_speakers(builder):
    builder.ingest("ann,field,1", columns="speaker,origin")
    with pytest.raises(InputError, match='such as "bob", would join real ones'):
        builder.ingest("bob,synthetic,1", columns="speaker,origin")


def test_synthetic_lab_accepts_unmarked_speakers(builder):
    builder.ingest("ann,synthetic,1", columns="speaker,origin")
    assert builder.ingest("bob,1").speakers == 2


@pytest.mark.parametrize("column", ["uhh", "er"])
def test_unknown_column_in_place_of_feature_is_rejected(builder, column):
    clicklr.ingest(
        builder.lab, builder.write_file("speaker,minute,uh,um\nann,1,1,2\n"), features=["uh", "um"]
    )
    file = builder.write_file(f"speaker,minute,{column},um,age\nbob,1,1,2,30\nbob,2,3,0,30\n")
    with pytest.raises(InputError, match=f'unknown column "{column}", and no "uh"'):
        clicklr.ingest(builder.lab, file)
    assert clicklr.ingest(builder.lab, file, features=[column]).speakers == 2


def test_population_with_speaker_attributes_reads_back_unchanged(builder):
    builder.ingest("ann,1,2", "bob,3", speakers=pd.DataFrame({"speaker": ["ann"], "age": [30], "sex": ["f"]}))
    table = clicklr.read_population(builder.lab)
    assert table["age"].fillna("").tolist() == ["30", "30", ""]
    assert not clicklr.ingest(builder.lab, table).changed
    with pytest.raises(InputError, match='has age "31" with its counts, and "30"'):
        clicklr.ingest(builder.lab, table.assign(age=31))
