"""Transcript formats. The expected utterances are read from each test's own file."""

import io
import json
import random
from contextlib import suppress

import docx
import pytest

from clicklr import InputError
from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.formats import read_transcript
from clicklr.readers.transcripts.speaker_labels import is_generic_label


def format_srt(*texts):
    return "\n".join(
        f"{index + 1}\n00:00:{index:02},000 --> 00:00:{index:02},900\n{text}\n"
        for index, text in enumerate(texts)
    )


def create_word_document(paragraphs, rows=()):
    document, buffer = docx.Document(), io.BytesIO()
    for text in paragraphs:
        document.add_paragraph(text)
    table = document.add_table(len(rows), 2)
    for row, texts in zip(table.rows, rows, strict=True):
        row.cells[0].text, row.cells[1].text = texts
    document.save(buffer)
    return buffer.getvalue()


def read_turns(name, content):
    source = SourceFile(name, content if isinstance(content, bytes) else content.encode())
    return [f"{utterance.label}|{utterance.text}" for utterance in read_transcript(source).utterances]


WHISPERX_WORDS = [
    {"word": "Ready?", "start": 1, "end": 2, "speaker": "SPEAKER_00"},
    {"word": "Take", "start": 3, "end": 4, "speaker": "SPEAKER_01"},
    {"word": "2."},
]
EXAMPLES = {
    "voices.vtt": (
        "WEBVTT\n\nNOTE skip\n\n00:09.000 --> 00:10.000\nWho?\n \n7\n"
        "00:01.000 --> 00:02.000\n<v Ana B>fish &amp;\n<i>chips</i></v>\n<v.loud Bo>No</v>\n",
        ["Ana B|fish & chips", "Bo|No", "unknown|Who?"],
    ),
    "rolling.vtt": (
        "WEBVTT\n\n00:01.000 --> 00:02.000\nso<00:00:01.500><c> then</c>\n\n"
        "00:02.000 --> 00:02.010\nso then\n\n"
        "00:02.010 --> 00:03.000\nso then\nwe<00:00:02.500><c> left</c>\n",
        ["unknown|so then", "unknown|we left"],
    ),
    "changes.srt": (
        format_srt("Ana: One", "here is the thing: two", "three\nBo: Four at 10:30", "five"),
        ["Ana|One", "Ana|here is the thing: two", "Ana|three", "Bo|Four at 10:30", "Bo|five"],
    ),
    "every_cue.srt": (
        format_srt("ana b: One", "ana b: Two", "ana b: Three", "Four"),
        ["ana b|One", "ana b|Two", "ana b|Three", "unknown|Four"],
    ),
    "unlabelled.srt": (
        format_srt("One", "Remember: two", "three", "four"),
        ["unknown|One", "unknown|Remember: two", "unknown|three", "unknown|four"],
    ),
    "whisperx.srt": (
        format_srt("[SPEAKER_00]: One", "[SPEAKER_01]: Two"),
        ["SPEAKER_00|One", "SPEAKER_01|Two"],
    ),
    "whisper.json": (
        json.dumps(
            {"text": "x", "segments": [{"start": 2, "end": 1, "text": " 你好", "words": [{"text": "你"}]}]}
        ),
        ["unknown|你好"],
    ),
    "whisperx.json": (
        json.dumps(
            {
                "segments": [
                    {"start": 1, "end": 5, "text": "Ready? Take 2.", "speaker": "X", "words": WHISPERX_WORDS}
                ]
            }
        ),
        ["SPEAKER_00|Ready?", "SPEAKER_01|Take 2."],
    ),
    "whisper_cpp.json": (
        json.dumps({"transcription": [{"offsets": {"from": 0, "to": 900}, "text": " One"}]}),
        ["unknown|One"],
    ),
    "talk.cha": (
        "@UTF8\n@Begin\n*ANA:\t&-um <I want> [/] I want &+g go (.) h↑igh &=laughs\n"
        "\txxx &*BO:mhm gonna [: going to] +...\n"
        "%com:\tnot speech\n*BO:  0 .\n@End\n",
        ["ANA|um I want I want g- go high [laughs] [unintelligible] gonna", "BO|mhm"],
    ),
    "aligned.TextGrid": (
        '"ooTextFile" "TextGrid" 0 9 <exists> 2 "IntervalTier" "Ana - words" 0 9 4 '
        '0 1 "so" 1 2 "then" 2 8 "sil" '
        '8 9 "no" "IntervalTier" "Ana - phones" 0 9 1 0 9 "S"',
        ["Ana|so then", "Ana|no"],
    ),
    "table.txt": (
        "Title\n\nLine\tSpkr\tStTime\tContent\tEnTime\n"
        '1\tA_1\t0.5\t"so [then] <ts> /RD-NAME-2/\t2\n2\tA_1\t2\t(pause 0.5)\t2.5\n',
        ['A_1|"so then [ts] [redacted]'],
    ),
    "turns.txt": (
        "Interview 4\nDate: 3 May\n\n[00:00:01] DC Ode: Where (if anywhere)\nwere you? (laughs)\n"
        "राम\tमैं घर पर था\n李明：在家\n",
        ["DC Ode|Where (if anywhere) were you? [laughs]", "राम|मैं घर पर था", "李明|在家"],
    ),
    "numbered.txt": ("1\tA:\tso (0.5) then\n2\tB:\t((coughs)) no\n", ["A|so then", "B|[coughs] no"]),
    "lower_case.txt": ("ana: one\nbo: two\nana: three\n", ["ana|one", "bo|two", "ana|three"]),
    "aside.txt": ("**Ana:** I said\nListen: no\n\u200fسارة: أهلا\n", ["Ana|I said Listen: no", "سارة|أهلا"]),
    "examination.txt": ("Q. Where?\nA. At home.\n", ["Q|Where?", "A|At home."]),
    "word.txt": (
        "00:00:01 Speaker 1\nI left at 10:30\n[Bo] 10:02:09\nNo\n",
        ["Speaker 1|I left at 10:30", "Bo|No"],
    ),
    "overlap.txt": (
        "A: so I was [going] yeah [laughs]\nB: [yeah I] was going [so]\n",
        ["A|so I was going yeah [laughs]", "B|yeah I was going so"],
    ),
    "events.txt": ("A: a [door] b [phone rings] c [name]\n", ["A|a [door] b [phone rings] c [name]"]),
    "empty_cue.srt": (format_srt("Ana: One", "", "Bo: Two"), ["Ana|One", "Bo|Two"]),
    "audacity.txt": ("0.5\t1\tAna: One\n1\t2\tBo\tTwo\n2\t3\tthree\n", ["Ana|One", "Bo|Two", "Bo|three"]),
    "api.json": ('{"text": "One"}', ["unknown|One"]),
    "unaligned.json": ('{"segments": [{"start": NaN, "end": 1, "text": "One"}]}', ["unknown|One"]),
    "prose.txt": ("I left at 10:30.\nIt was <i>late.</i>\n", ["unknown|I left at 10:30. It was late."]),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_format_gives_expected_turns(name):
    content, expected = EXAMPLES[name]
    assert read_turns(name, content) == expected
    assert read_turns(name, content.replace("\n", "\r\n").encode("utf-16")) == expected


@pytest.mark.parametrize(
    ("paragraphs", "rows"),
    [
        (["0:0:0.0 --> 0:0:1.250\nAna B\nOne.", "0:0:2.90 --> 0:0:4.480\nBo\nTwo: three"], ()),
        (["Meeting", "Bo started transcription", "Ana B   0:03\nOne.", "Bo   1:02:09\nTwo: three"], ()),
        (["Ana B: One.", "Bo:\tTwo: three"], ()),
        ([], [("Ana B", "One."), ("Bo:", "Two: three")]),
    ],
)
def test_word_layouts_give_same_turns(paragraphs, rows):
    assert read_turns("a.docx", create_word_document(paragraphs, rows)) == ["Ana B|One.", "Bo|Two: three"]


def test_turn_within_segment_has_times_of_its_words():
    utterances = read_transcript(SourceFile("a.json", EXAMPLES["whisperx.json"][0].encode())).utterances
    assert [(utterance.start, utterance.end) for utterance in utterances] == [(1, 2), (3, 4)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pdf", b"%PDF-1.7"),
        ("a.txt", b"RIFF\0\0\0\0WAVE"),
        ("a.json", b'{"results": []}'),
        ("a.txt", b"<html><p>A: so</p></html>"),
        ("a.csv", b"speaker,minute,clicks\na,1,2\n"),
    ],
)
def test_unknown_format_lists_known_formats(name, content):
    with pytest.raises(InputError, match=r"not in a known format.*WebVTT, SRT"):
        read_turns(name, content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nOne\n\n00:03.000 -> 00:04.000\nTwo\n"),
        ("a.srt", format_srt("One", "Two").replace("00:00:01,900", "later")),
        ("a.srt", format_srt("One").replace("00:00:00,000", "00:00:05,000")),
        ("a.json", EXAMPLES["whisperx.json"][0][:-20]),
        ("a.cha", EXAMPLES["talk.cha"][0].removesuffix("@End\n")),
        ("a.vtt", "WEBVTT\n"),
    ],
)
def test_damaged_file_is_rejected(name, content):
    with pytest.raises(InputError):
        read_turns(name, content)


@pytest.mark.parametrize("name", EXAMPLES)
def test_mutated_file_raises_only_input_error(name):
    rng, content = random.Random(0), EXAMPLES[name][0]
    for _ in range(40):
        start = rng.randrange(len(content))
        replacement = rng.choice(["", "\n", "\t", ":", "<", "[", '"', "-", "9" * 30, "é"])
        with suppress(InputError):
            read_turns(name, content[:start] + replacement + content[start + rng.choice([0, 1, 9]) :])


def test_generic_labels_are_distinguished_from_ids():
    assert all(map(is_generic_label, ["unknown", "SPEAKER_00", "Speaker A", "S1", "B", "Interviewer", "CHI"]))
    assert not any(map(is_generic_label, ["Ana", "SPK002", "PS007", "007", "Mel", "Spa"]))
