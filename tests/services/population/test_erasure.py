"""After an erasure, no file in the lab holds a spelling of the ID or a row of the speaker."""

import pandas as pd
import pytest

import clicklr
from clicklr import DamageError, InputError
from clicklr.services.tools.simulate import simulate_utterance_table
from clicklr.tables.id_redaction import IdRedactor


def erase_speakers(lab, *speakers):
    return clicklr.withdraw(lab, speakers, reason=f"{speakers[0]} withdrew consent", erase=True)


def write_inbox_file(builder, name, data):
    (path := builder.lab / "inbox" / name).parent.mkdir(exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize(
    ("text", "is_redacted"),
    [
        *((text, True) for text in ("spk 55", "SPK055interview", "callspk055", "Spk-0055.wav", "withZoeLee")),
        *((text, False) for text in ("SPK0551", "SPK055b", "Zoella", "zoe-ann", "7", "0" * 32 + "a")),
    ],
)
def test_redactor_matches_spellings_but_not_other_speakers(text, is_redacted):
    redactor = IdRedactor("salt", ["SPK055", "Zoe", "007"], other_ids=["SPK055b", "Zoe Ann"])
    assert (redactor.redact_text(text) != text) == is_redacted


def test_unread_sheet_is_never_stored(builder):
    with pd.ExcelWriter(workbook := builder.directory / "SPK055interview.xlsx") as writer:
        pd.DataFrame({"speaker": ["102", "SPK055"], "Min.1": [1, 2]}).to_excel(
            writer, sheet_name="a", index=False
        )
        pd.DataFrame({"Name": ["John Doe"], "Code": [102]}).to_excel(writer, sheet_name="b", index=False)
    clicklr.ingest(builder.lab, workbook)
    assert builder.search_lab("John Doe") == []
    erase_speakers(builder.lab, "SPK055")
    assert builder.search_lab("SPK055") == []
    clicklr.ingest(
        builder.lab, builder.write_file("speaker,Min.1,note\ncy,3,sister of spk55\n", "spk055notes.csv")
    )
    assert builder.search_lab("spk0*55") == []


def test_other_spelling_in_population_must_be_named_or_declared(builder):
    builder.ingest(
        "SPK002,1", "spk002,2", "SPK2,3", distinct=[["SPK002", "spk002", "SPK2"]], reason="Three people"
    )
    erase_speakers(builder.lab, "SPK2")
    assert builder.read_counts() == {("SPK002", "1"): [1], ("spk002", "1"): [2]}
    builder.ingest("bob,4")
    clicklr.revert(builder.lab, 1, reason="Unchecked")
    with pytest.raises(InputError, match=r'"spk002" differs only by .* from "SPK002"'):
        erase_speakers(builder.lab, "SPK002")
    erase_speakers(builder.lab, "SPK002", "spk002")
    assert builder.search_lab("spk0*2") == []


@pytest.mark.parametrize("named_id", ["Zoe9", "Typo4"])
def test_erasure_follows_renames_and_retires_former_id(builder, named_id):
    builder.ingest("Typo4,7771", "Other5,7772", "bob,3")
    clicklr.rename(builder.lab, "Typo4", "Zoe9", reason="Typo4 is Zoe9")
    clicklr.rename(builder.lab, "Other5", "Zoe9", merge=True, reason="One person")
    blocking_file = write_inbox_file(builder, "notes.txt", "Other5 has a cold")
    for _ in range(2):  # A retry still knows the former IDs.
        with pytest.raises(InputError, match=r"notes\.txt"):
            erase_speakers(builder.lab, named_id)
    blocking_file.unlink()
    erase_speakers(builder.lab, named_id)
    assert builder.search_lab(r"Zoe9|Typo4|Other5|\b777[12]\b") == []
    assert not builder.ingest("Typo4,7771", "Other5,7772").changed
    assert clicklr.verify(builder.lab).ok


def test_erasure_spares_the_other_owner_of_a_swapped_id(builder):
    builder.ingest("ann,7771", "bob,7772")
    for old, new in (("ann", "temporary"), ("bob", "ann"), ("temporary", "bob")):
        clicklr.rename(builder.lab, old, new, reason="Swapped")
    erase_speakers(builder.lab, "bob")
    assert builder.search_lab(r"\b7771\b") == []
    assert (builder.read_counts(version=1), builder.read_counts()) == (
        {("bob", "1"): [7772]},
        {("ann", "1"): [7772]},
    )


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("batch.zip", b"PK\x05\x06" + bytes(18)),
        ("other_header.csv", "Candidate,minute,clicks\n007,1,2\n008,1,3\n"),
        ("speaker 7/counts.csv", "minute,clicks\n1,2\n"),
        ("../population/000001/sources/.1.csv.sync-tmp", "speaker,Min.1\n7,1\n"),
        ("../export.pdf", "%PDF-1.7"),
    ],
)
def test_file_that_cannot_be_purged_is_named_and_keeps_erasure_open(builder, name, data):
    builder.ingest("007,1", "bob,2")
    path = write_inbox_file(builder, name, data).resolve()
    with pytest.raises(InputError) as error:
        erase_speakers(builder.lab, "007")
    assert error.value.problems[0].file == str(path)
    with pytest.raises(DamageError, match="has not finished"):
        builder.ingest("cy,1")
    path.unlink()
    erase_speakers(builder.lab, "007")
    assert clicklr.verify(builder.lab).ok


def test_name_is_redacted_from_other_transcripts_unless_it_is_a_common_word(builder):
    speakers = ["Will", "Zoe", *"abcde"]
    table = pd.DataFrame(
        {"speaker": speakers, "text": ["secret one", "secret two", "hi zoe", *["i will"] * 4]}
    )
    table.loc[2, "text"] += " you will"
    clicklr.ingest(builder.lab, table)
    erase_speakers(builder.lab, "Will", "Zoe")
    assert builder.search_lab("secret|zoe") == []
    assert clicklr.read_population(builder.lab)["text"].str.endswith(" will").all()
    assert not clicklr.ingest(builder.lab, table).changed


@pytest.mark.slow
def test_erasure_purges_transcript_run_and_works_around_damaged_run(builder):
    utterances = simulate_utterance_table(speakers=30, recordings=2, seed=0)
    speaker = utterances["speaker"].iloc[0]
    utterances.loc[0, "text"] += " xylophonist"
    clicklr.ingest(builder.lab, utterances)
    run = clicklr.recalibrate(builder.lab).run
    damaged_run = clicklr.recalibrate(builder.lab, force=True).run
    (damaged_run / "system.json").write_text("{")
    erase_speakers(builder.lab, speaker)
    assert builder.search_lab(f"{speaker}|xylophonist") == []
    assert (run / "report.html").exists()
    assert [problem.file for problem in clicklr.verify(builder.lab).errors] == [
        str(damaged_run / "system.json")
    ]


@pytest.mark.parametrize(("erased", "remaining"), [("ann", "bob"), ("bob", "ann")])
def test_erasure_after_reverted_merge_spares_the_other_speaker(builder, erased, remaining):
    counts = {"ann": 7771, "bob": 7772}
    builder.ingest(*(f"{speaker},{count}" for speaker, count in counts.items()))
    clicklr.rename(builder.lab, "ann", "bob", merge=True, reason="One person")
    clicklr.revert(builder.lab, 2, reason="Two people")
    erase_speakers(builder.lab, erased)
    assert builder.search_lab(rf"\b({erased}|{counts[erased]})\b") == []
    assert builder.read_counts() == {(remaining, "1"): [counts[remaining]]}
    with pytest.raises(InputError, match="have been erased"):
        clicklr.revert(builder.lab, 3, reason="One person after all")
