"""Parser of plain text and Word transcripts, with speaker labels and optional time stamps."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

lazy import docx
lazy from docx.oxml.ns import qn
lazy from docx.oxml.xmlchemy import BaseOxmlElement

from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.speaker_labels import is_name, split_labels
from clicklr.readers.transcripts.utterances import (
    CLOCK_TIME,
    UNKNOWN_LABEL,
    Transcript,
    Utterance,
    create_transcript_error,
    parse_clock_time,
)

_MAX_PREAMBLE_WORDS = 60
_TIME_RANGE = re.compile(
    rf"[\[(]?(?P<start>{CLOCK_TIME}) *(?:-->|-|–) *(?P<end>{CLOCK_TIME})[\])]?\s*"
    r"|(?P<start_seconds>[0-9]+\.[0-9]+)[ \t]+(?P<end_seconds>[0-9]+\.[0-9]+) *\t\s*"
)
_LEADING_STAMP = re.compile(
    rf"(?:\[{CLOCK_TIME}\]|\({CLOCK_TIME}\)|{CLOCK_TIME}(?=\t|$| +\S[^:]{{0,40}}:)|[0-9]+\.?(?=\t.*[\t:]))\s*"
)
# Rev writes "Name (00:03):" before the text.
_STAMPED_LABEL = re.compile(rf"(?P<name>[^\W_][^:\t]{{0,59}}?) ?[\[(]{CLOCK_TIME}[\])]:")
# A line of its own: "Name   0:03" (Teams, Otter), "[Name] 10:02:03" (Zoom) or "00:00:03 Name" (Word).
_NAME_LINE = re.compile(
    rf"\[?(?P<before>[^\W_][^:\t\]]{{0,59}}?)(?P<separator>\]? {{1,20}}|\t)[\[(]?{CLOCK_TIME}[\])]?"
    rf"|{CLOCK_TIME} (?P<after>[^\W_][^:\t.?!]{{0,59}})"
)
_STATUS_LINE = re.compile(r"[^:\t]{1,60} (?:(?:started|stopped) transcription|(?:joined|left) the meeting)")
_METADATA_KEYS = {
    *("date", "time", "title", "location", "duration", "participants", "present", "speakers", "language"),
    *("file", "recording", "transcriber", "transcribed by", "transcript", "topic", "note", "notes"),
}


class _Line(NamedTuple):
    text: str
    span: tuple[float, float] | None = None
    is_speaker_name: bool = False


def is_word_document(source: SourceFile) -> bool:
    return source.is_archive and b"word/document.xml" in source.data


def _iter_word_lines(data: bytes) -> Iterator[str]:
    """Yield each paragraph of the document `data`, and each table row with tabs between its cells."""
    body = docx.Document(io.BytesIO(data)).element.body

    def join_runs(element: BaseOxmlElement) -> str:
        # Unlike `Paragraph.text`, this includes the runs of tracked insertions and content controls.
        return "".join(run.text for run in element.xpath(".//w:r[not(ancestor::w:del|ancestor::w:moveFrom)]"))

    for element in body.xpath(".//w:p[not(ancestor::w:tr|ancestor::w:p)] | .//w:tr[not(ancestor::w:tr)]"):
        if element.tag == qn("w:p"):
            yield join_runs(element)
        else:
            cells = (" ".join(map(join_runs, cell.iter(qn("w:p")))) for cell in element.iter(qn("w:tc")))
            yield "\t".join(cell.replace("\n", " ") for cell in cells)


def extract_word_text(source: SourceFile) -> str:
    """Return the body text of the Word document `source`, with tracked changes accepted."""
    try:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
            source.check_size(unpacked_bytes=sum(member.file_size for member in archive.infolist()))
        return "\n".join(_iter_word_lines(source.data))
    # lxml's parse error is a SyntaxError. zipfile raises RuntimeError for an encrypted member.
    except (
        zipfile.BadZipFile,
        zlib.error,
        AttributeError,
        EOFError,
        KeyError,
        RuntimeError,
        SyntaxError,
        ValueError,
    ) as error:
        raise create_transcript_error(source, f"is not a readable Word document ({error})") from None


def _parse_line(text: str) -> _Line:
    """Separate the time range, time stamp or line number from `text`."""
    if match := _TIME_RANGE.match(text):
        start, end = (parse_clock_time(time) for time in match.groups() if time)
        return _Line(text[match.end() :], (start, end))
    if match := _NAME_LINE.fullmatch(text):
        name = (match["before"] or match["after"]).strip()
        if is_name(name) or match["separator"] not in (None, " "):
            return _Line(name, is_speaker_name=True)
    if match := _LEADING_STAMP.match(text):
        text = text[match.end() :]
    if match := _STAMPED_LABEL.match(text):
        return _Line(f"{match['name']}: {text[match.end() :]}")
    return _Line(text)


def _mark_speaker_names(lines: Sequence[_Line]) -> list[_Line]:
    """Mark the names in Teams' layout, in which every block is a time range, a name and then text."""
    starts = [index for index, line in enumerate(lines) if line.span and not line.text]
    name_indices = {
        index + 1
        for index in starts
        if index + 2 < len(lines) and not lines[index + 1].span and not lines[index + 2].span
        if len(lines[index + 1].text.split()) <= 6 and not re.search(r"[:?!]|\w{3}\.$", lines[index + 1].text)
    }
    if 2 * len(name_indices) <= len(starts):
        return list(lines)
    return [line._replace(is_speaker_name=index in name_indices) for index, line in enumerate(lines)]


def _separate_preamble(utterances: Sequence[Utterance]) -> Transcript:
    """Remove the title and the metadata fields that precede the first turn of a labelled transcript."""
    label_counts = Counter(utterance.label for utterance in utterances)

    def is_preamble(utterance: Utterance) -> bool:
        is_field = utterance.label.lower() in _METADATA_KEYS and label_counts[utterance.label] == 1
        return utterance.start is None and (is_field or utterance.label == UNKNOWN_LABEL)

    first_turn = next((index for index, item in enumerate(utterances) if not is_preamble(item)), 0)
    word_count = sum(len(utterance.text.split()) for utterance in utterances[:first_turn])
    if not 0 < word_count <= _MAX_PREAMBLE_WORDS:
        return Transcript(list(utterances))
    warning = f"the {word_count} words before the first speaker label were skipped as a heading"
    return Transcript(list(utterances[first_turn:]), (warning,))


def parse_plain_text(text: str) -> Transcript:
    """Parse `text` into one utterance per turn. A line without a label continues the current turn."""
    stripped_lines = filter(None, map(str.strip, text.split("\n")))
    lines = _mark_speaker_names(
        [_parse_line(line) for line in stripped_lines if not _STATUS_LINE.fullmatch(line)]
    )
    prefixed_lines = split_labels([line.text for line in lines if line.text and not line.is_speaker_name])
    # Where names have lines of their own, a colon in the text is speech.
    prefix_count = sum(label is not None for label, _ in prefixed_lines)
    has_name_lines = sum(line.is_speaker_name for line in lines) >= max(prefix_count, 1)
    prefixes = iter(prefixed_lines)
    turns: list[tuple[str, tuple[float, float] | None, list[str]]] = [(UNKNOWN_LABEL, None, [])]
    for line in lines:
        label: str | None
        if line.is_speaker_name:
            label, speech = line.text, ""
        elif has_name_lines or not line.text:
            label, speech = None, line.text
        else:
            label, speech = next(prefixes)
        current_label, current_span, current_speech = turns[-1]
        if line.span:
            turns.append((label or (UNKNOWN_LABEL if has_name_lines else current_label), line.span, []))
        elif label:
            # A time range on a line of its own applies to the label on the next line.
            turns.append((label, None if any(current_speech) else current_span, []))
        turns[-1][2].append(speech)
    utterances = [
        Utterance(label, " ".join(speech), *(span or (None, None)))
        for label, span, speech in turns
        if any(speech)
    ]
    return _separate_preamble(utterances)
