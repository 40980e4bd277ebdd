import shutil
from pathlib import Path

import pandas as pd
import pytest

import clicklr
from clicklr import DamageError, InputError

DATA_DIRECTORY = Path(__file__).parents[3] / "data"
RECORDING_COLUMNS = "speaker,recording"


def erase_speakers(lab, *speakers):
    return clicklr.withdraw(lab, speakers, reason=f"{speakers[0]} withdrew consent", erase=True)


def test_withdrawn_speaker_stays_in_old_versions_and_is_skipped_by_ingest(cli, builder):
    builder.ingest("ann,1,2", "bob,3")
    result = cli("withdraw", builder.lab, "ann", "--reason", "Wrong dialect", "--json").json
    assert (result["version"], result["speakers"]) == (2, 1)
    assert not clicklr.withdraw(builder.lab, "ann", reason="Again").changed
    assert not builder.ingest("ann,1,2", "bob,3").changed
    ingested = builder.ingest("ann,1,2", "cy,4")
    assert "row 2: this speaker was withdrawn" in ingested.warnings[0]
    assert ingested.withdrawn_row_count == 2
    assert builder.read_counts() == {("bob", "1"): [3], ("cy", "1"): [4]}
    assert builder.read_counts(version=1)["ann", "1"] == [1, 2]
    with pytest.raises(InputError, match='"ANN" and "ann" differ only by'):
        builder.ingest("ANN,1,2")


def test_unknown_speaker_or_blank_reason_withdraws_nobody(builder):
    builder.ingest("ann,1", "bob,3")
    with pytest.raises(InputError, match=r'no speaker "Bob"\. Did you mean "bob"'):
        erase_speakers(builder.lab, "ann", "Bob")
    with pytest.raises(InputError, match="`reason=`"):
        clicklr.withdraw(builder.lab, "ann", reason=" ")
    assert len(builder.read_counts()) == 2


@pytest.mark.slow
def test_erasure_purges_every_format_and_keeps_other_speakers(builder):
    def create_table(recording, other_speaker):
        return pd.DataFrame(
            {"speaker": ["Zoe9", other_speaker], "recording": recording, "minute": 1, "clicks": [77, 2]}
        )

    create_table("a", "ann").to_excel(xlsx := builder.directory / "zoe9 and ann.xlsx", index=False)
    create_table("b", "bob").to_csv(
        utf16 := builder.directory / "b.tsv", sep="\t", encoding="utf-16", index=False
    )
    create_table("c", "cy").astype({"speaker": "category"})[1:].to_parquet(
        parquet := builder.directory / "c.parquet"
    )
    speaker_table = builder.write_file("speaker,note\nZoe9,left-handed\nann,sister of Zoe9\n")
    clicklr.ingest(
        builder.lab,
        [xlsx, utf16, parquet, unaffected_file := builder.write_wide("dan,5")],
        speakers=speaker_table,
    )
    builder.ingest("Zoe9,a,78", "ann,a,3", columns=RECORDING_COLUMNS, replace=True, reason="Zoe9 recounted")
    original_counts = builder.read_counts()

    erase_speakers(builder.lab, "Zoe9")
    assert builder.search_lab("Zoe9") == builder.search_lab("left-handed") == []
    assert clicklr.verify(builder.lab).ok
    assert builder.read_counts() == {
        key: counts for key, counts in original_counts.items() if key[0] != "Zoe9"
    }
    assert builder.read_counts(version=1)["ann", "a"] == [2]
    sources = builder.lab / "population/000001/sources"
    assert (sources / "1.csv").read_text() == "speaker,recording,minute,clicks\nann,a,1,2\n"
    assert (sources / "4.csv").read_bytes() == unaffected_file.read_bytes()
    assert pd.read_parquet(builder.lab / "population/000002/changes.parquet")["speaker"].tolist() == ["ann"]
    assert [version["purged_by"] for version in clicklr.history(builder.lab).versions] == [[3], [3], []]


@pytest.mark.slow
def test_id_in_other_recording_name_is_redacted_and_reingest_adds_no_duplicate(builder):
    rows = ["bob,with_Zoe,1", "bob,with_Amy,2", "Zoe,with_bob,3", "Amy,with_bob,4", "Zoe Lee,Zoe Lee 1,5"]
    builder.ingest(*rows, columns=RECORDING_COLUMNS)
    erase_speakers(builder.lab, "Zoe", "Amy")
    counts = builder.read_counts()
    assert sorted(counts.values()) == [[1], [2], [5]]
    assert counts["Zoe Lee", "Zoe Lee 1"] == [5]
    assert builder.ingest(*rows[:2], "cy,r,6", columns=RECORDING_COLUMNS).changes["added"] == 1
    assert builder.ingest(*rows, "dan,r,7", columns=RECORDING_COLUMNS).changes["added"] == 1
    assert builder.search_lab("Amy") == builder.search_lab("with_Zoe") == []
    with pytest.raises(InputError, match="a speaker who was erased"):
        builder.ingest("AMY,with_bob,4", columns=RECORDING_COLUMNS)


def test_numeric_id_is_not_confused_with_counts(builder):
    builder.ingest("1,2,2", "2,1,1", "12,1,2")
    clicklr.withdraw(builder.lab, "1", reason="Asked")
    erase_speakers(builder.lab, "1")
    assert (
        builder.read_counts() == builder.read_counts(version=1) == {("12", "1"): [1, 2], ("2", "1"): [1, 1]}
    )
    copy = pd.read_csv(builder.lab / "population/000001/sources/1.csv").dropna(axis="columns")
    assert copy.to_numpy().tolist() == [[2, 1, 1], [12, 1, 2]]
    assert not erase_speakers(builder.lab, "1").changed


def test_erasure_purges_inbox(builder):
    builder.ingest("Zoe9,1", "bob,2")
    inbox_files = {
        "coder=B/new.csv": "speaker,Min.1\nZoe9,4\ncy,5\n",
        "rejected/20270105-020000-1_bad.csv": 'speaker,Min.1\nZoe9,"4\ncy,5\n',
        "rejected/20270105-020000-1_bad.csv.txt": 'Rejected.\nrow 2: speaker "Zoe9" is repeated\n',
        "rejected/20270105-020000-2_Zoe9.csv": "minute,clicks\n1,4\n",
        "accepted/20270105-020000-3_Zoe9 and bob.csv.txt": "Accepted.\n",
    }
    for name, text in inbox_files.items():
        (builder.lab / "inbox" / name).parent.mkdir(exist_ok=True)
        (builder.lab / "inbox" / name).write_text(text)
    erase_speakers(builder.lab, "Zoe9")
    assert builder.search_lab("Zoe9") == []
    remaining_texts = sorted(path.read_text() for path in (builder.lab / "inbox").rglob("*.*"))
    assert remaining_texts == ["Accepted.\n", "Rejected.\n", "speaker,Min.1\ncy,5\n", "speaker,Min.1\ncy,5\n"]


def test_uneditable_inbox_file_leaves_erasure_unfinished(builder):
    builder.ingest("Zoe9,1", "bob,2")
    (corrupt_workbook := builder.lab / "inbox" / "corrupt.xlsx").write_bytes(b"PK\x03\x04 Zoe9 bob")
    with pytest.raises(InputError, match=r"corrupt\.xlsx: cannot be inspected"):
        erase_speakers(builder.lab, "Zoe9")
    assert "has not finished" in clicklr.verify(builder.lab).errors[0].message
    with pytest.raises(DamageError, match="has not finished"):
        builder.ingest("cy,1")
    export = corrupt_workbook.rename(builder.lab / "export.bin")
    with pytest.raises(InputError, match=r"export\.bin: cannot be inspected"):
        erase_speakers(builder.lab, "Zoe9")
    export.unlink()
    erase_speakers(builder.lab, "Zoe9")
    assert clicklr.verify(builder.lab).ok


def test_erasure_does_not_conceal_damage(builder):
    builder.ingest("Zoe9,1", "bob,2")
    (builder.lab / "population/000001/sources/1.csv").write_text("speaker,Min.1\nZoe9,1\nbob,9\n")
    with pytest.raises(DamageError, match=r"1\.csv"):
        erase_speakers(builder.lab, "Zoe9")
    assert not clicklr.verify(builder.lab).ok


@pytest.mark.slow
def test_erasure_purges_runs_and_cases_and_keeps_other_content(builder, write_csv):
    lab, table = builder.lab, pd.read_csv(DATA_DIRECTORY / "synthetic_long.csv")
    table["recording"] += "_" + table["speaker"]

    case_speaker_rows = table[table["speaker"] == "SYN080"]
    clicklr.ingest(
        lab,
        write_csv(table.drop(case_speaker_rows.index)),
        features=["clicks", "uh"],
        models=["poisson-gamma"],
    )
    run = clicklr.recalibrate(lab).run
    control, recovered = (rows for _, rows in case_speaker_rows.groupby("recording"))
    sample_files = write_csv(control), write_csv(recovered.drop(columns=["speaker", "recording"]))
    case = clicklr.compare(lab, *sample_files, case="SYN080-2027")
    clicklr.ingest(lab, write_csv(case_speaker_rows))
    with (lab / "clicklr.toml").open("a") as settings:
        settings.write("# SYN007 mumbles\n")
    shutil.copytree(run, lab / "runs" / ".staged-killed")
    pairs, metrics = pd.read_parquet(run / "pairs"), (run / "metrics.parquet").read_bytes()
    assert {"population", "runs", "cases"} <= {
        name.partition("/")[0] for speaker in ("SYN007", "SYN080") for name in builder.search_lab(speaker)
    }

    result = erase_speakers(lab, "SYN007", "SYN080")
    assert builder.search_lab("SYN007") == builder.search_lab("SYN080") == []
    assert clicklr.verify(lab).ok
    expected_pairs = pairs[(pairs[["control_speaker", "recovered_speaker"]] != "SYN007").all(axis=1)]
    pd.testing.assert_frame_equal(pd.read_parquet(run / "pairs"), expected_pairs.reset_index(drop=True))
    assert (run / "metrics.parquet").read_bytes() == metrics
    (case_directory,) = (lab / "cases").iterdir()
    assert {path.name for path in case_directory.glob("*.csv")} == {"recovered.csv"}
    assert clicklr.history(lab).cases[0]["log10_lr"] == case.log10_lr
    with pytest.raises(DamageError, match="was deleted when a speaker was erased"):
        clicklr.replay(case_directory)
    assert len(result.warnings) == 2
    assert clicklr.status(lab).systems["default"].withdrawn_since == 1
    assert clicklr.recalibrate(lab).is_new
