"""Inspection of a file that a user put in the lab, whose format and layout may be unknown."""

import html
import re
from collections.abc import Mapping
from pathlib import Path

from clicklr.readers.sources import SourceFile, read_source
from clicklr.readers.tabular.sheets import Sheet, read_sheets
from clicklr.schemas.errors import InputError, Problem
from clicklr.services.population.erasure.redaction import (
    drop_speaker_lines,
    has_possible_id,
    has_speaker_column,
    redact_sheets,
)
from clicklr.tables.columns import map_column_names
from clicklr.tables.id_redaction import IdRedactor

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_DIRECTORY_LISTINGS = (".DS_Store",)
"""Binary files that hold only file names, uncompressed."""


def _create_error(path: Path, reason: str) -> InputError:
    return InputError(
        [Problem(f"{reason}. Delete it or move it out of the lab", str(path), code="unpurged_file")]
    )


def _read_tables(path: Path, source: SourceFile, column_mapping: Mapping[str, str]) -> list[Sheet]:
    """Read the sheets of `source`, or none if it is text but not a table."""
    try:
        return read_sheets(source, column_mapping)
    except InputError:
        if source.is_workbook or source.is_parquet:
            raise _create_error(
                path, "cannot be inspected, so it may hold an erased speaker's data"
            ) from None
        return []


def _decode_text(path: Path, source: SourceFile) -> str:
    if path.name in _DIRECTORY_LISTINGS:
        return source.data.replace(b"\0", b"").decode(errors="ignore")
    try:
        text = source.decode_text()
    except InputError:
        text = "\0"
    if _CONTROL_CHARACTER_PATTERN.search(text) or text.startswith("%PDF"):
        raise _create_error(path, "cannot be inspected, so it may hold an erased speaker's data")
    return text


def _unescape_text(text: str) -> str:
    """Resolve the character escapes of XML and JSON."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), html.unescape(text))


def _has_speaker_on_each_line(text: str, column_mapping: Mapping[str, str]) -> bool:
    """Return True if `text` is a table, however malformed, each of whose lines starts with its speaker."""
    first_cells = [re.split(r"[,;\t]", line)[0].strip('" ') for line in text.splitlines() if line.strip()]
    return map_column_names(first_cells[:1], column_mapping) == ["speaker"] and all(first_cells)


def compute_purged_content(
    path: Path, name: str, column_mapping: Mapping[str, str], redactor: IdRedactor
) -> dict[str, bytes] | None:
    """Return the files that replace `path`, by suffix: none to delete it, or None to keep it.

    `name` is the path under which the user submitted it. Raise InputError if it may hold the speakers' data
    and cannot be edited with certainty.
    """
    if path.stat().st_size < 1024 and not path.read_bytes().strip():
        return None
    source = read_source(path)
    is_named_after_speaker = redactor.is_erased_speaker(Path(name).name.lstrip(".").partition(".")[0])
    try:
        sheets = _read_tables(path, source, column_mapping)
        if any(map(has_speaker_column, sheets)):
            return redact_sheets(source, sheets, redactor)
        if source.is_workbook or source.is_parquet:
            has_id = any(has_possible_id(sheet, redactor) for sheet in sheets)
        elif _has_speaker_on_each_line(text := _decode_text(path, source), column_mapping):
            redacted = drop_speaker_lines(text, redactor)
            return None if redacted == text else {path.suffix: redacted.encode()}
        else:
            has_id = redactor.has_possible_id(_unescape_text(text))
    except InputError:
        if not is_named_after_speaker:
            raise
    if is_named_after_speaker and not (source.is_archive and path.suffix.lower() == ".zip"):
        return {}
    if is_named_after_speaker or has_id or redactor.has_possible_id(name):
        raise _create_error(
            path, "may name an erased speaker, and has no speaker column that says which rows are theirs"
        )
    return None
