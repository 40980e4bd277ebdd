"""Parser of transcripts that are delimited tables with a header, such as CORAAL's and Whisper's TSV."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from clicklr.readers.annotations.tiers import parse_seconds
from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.utterances import (
    CLOCK_TIME,
    UNKNOWN_LABEL,
    Transcript,
    Utterance,
    create_transcript_error,
    parse_clock_time,
)

_HEADER_PATTERNS = {
    "label": r"speaker(id|name|label)?|spkr?|participant|name|who",
    "text": r"text|content|utterance|transcript(ion)?|speech|dialogue",
    "start": r"(start|st|begin)(time)?|onset|from|tmin",
    "end": r"(end|en|stop)(time)?|offset|to|tmax",
}
_MAX_HEADER_LINE = 20
_CORAAL_COLUMNS = {"Spkr", "StTime", "Content"}
_WHISPER_HEADER = ["start", "end", "text"]


class TableHeader(NamedTuple):
    line_index: int
    separator: str


def _find_columns(header: Sequence[str]) -> dict[str, int]:
    keys = [re.sub(r"[\W_]", "", name).lower() for name in header]
    return {
        column: index
        for column, pattern in _HEADER_PATTERNS.items()
        for index, key in reversed(list(enumerate(keys)))
        if re.fullmatch(pattern, key)
    }


def find_table_header(text: str) -> TableHeader | None:
    """Find the first line of `text` that names a text column and a speaker or time column."""
    for line_index, line in enumerate(text.split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE]):
        for separator in "\t,;":
            columns = _find_columns(line[:1000].split(separator))
            if "text" in columns and len(columns) > 1:
                return TableHeader(line_index, separator)
    return None


def _convert_coraal_markup(text: str) -> str:
    """Convert CORAAL's conventions: square brackets enclose overlapped speech, and slashes redactions."""
    text = re.sub(r"[\[\]]", "", text)
    text = re.sub(r"/RD-[^/]*/", "[redacted]", text)
    return re.sub(r"/(?:unintelligible|inaudible|\?+)/", "[unintelligible]", text)


def _parse_time(source: SourceFile, cell: str, row_number: int) -> float | None:
    if not cell:
        return None
    seconds = parse_clock_time(cell) if re.fullmatch(CLOCK_TIME, cell) else parse_seconds(cell)
    if math.isnan(seconds):
        message = f'"{cell[:40]}" is not a time in seconds or as h:mm:ss'
        raise create_transcript_error(source, message, row_number)
    return seconds


def parse_text_table(source: SourceFile, text: str, table_header: TableHeader) -> Transcript:
    """Parse `text` into one utterance per row. A blank speaker continues the speaker of the row above."""
    line_index, separator = table_header
    table_text = text.split("\n", line_index)[-1]
    # Tab-separated transcripts do not escape the quotation marks of reported speech.
    quoting: Literal[0, 3] = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(table_text), delimiter=separator, quoting=quoting, strict=True)
    try:
        header, *rows = ([cell.strip() for cell in row] for row in reader)
    except csv.Error as error:
        raise create_transcript_error(
            source, f"is not a valid table: {error}", line_index + reader.line_num
        ) from None
    columns = _find_columns(header)
    utterances, label = [], UNKNOWN_LABEL
    for row_number, row in enumerate(rows, line_index + 2):
        if not any(row) or row == header:
            continue
        if any(row[len(header) :]):
            message = f"has {len(row)} cells, but the header has {len(header)}"
            raise create_transcript_error(source, message, row_number)
        cells = {column: row[index] for column, index in columns.items() if index < len(row)}
        label = cells.get("label", "").strip('":') or label
        start, end = (
            _parse_time(source, cells.get(key, "").strip('"'), row_number) for key in ("start", "end")
        )
        if header == _WHISPER_HEADER and separator == "\t" and "".join(row[:2]).isdecimal():
            start, end = start and start / 1000, end and end / 1000  # Whisper writes whole milliseconds.
        speech = cells.get("text", "")
        speech = _convert_coraal_markup(speech) if _CORAAL_COLUMNS.issubset(header) else speech
        utterances.append(Utterance(label, speech, start, end))
    return Transcript(utterances)
