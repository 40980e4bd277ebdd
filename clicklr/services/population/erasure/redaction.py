"""Removal of speakers from a user's file. The result is CSV: other formats can retain deleted content."""

import html
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.sheets import Sheet, read_sheets
from clicklr.storage.outputs.safe_csv import format_csv
from clicklr.tables.id_redaction import IdRedactor

_LINE_LABEL_PATTERN = re.compile(r'"([^"]+)"|^([^,;\t]+)[,;\t]|(?<![\w.-])([\w-]+)\.[a-z]')
"""Matches the places in a receipt or a table where even an ID such as "7" is a speaker's: in quotes, as
a row's first cell, or as a file's stem."""


def has_speaker_column(sheet: Sheet) -> bool:
    return "speaker" in sheet.column_names


def has_possible_id(sheet: Sheet, redactor: IdRedactor) -> bool:
    """Return True if any cell of `sheet`, whose layout is unknown, may name an erased speaker."""
    texts = pd.unique(sheet.cells.to_numpy().ravel())
    return any(redactor.has_possible_id(text) or redactor.is_erased_speaker(text) for text in texts)


def _redact_sheet(sheet: Sheet, redactor: IdRedactor) -> pd.DataFrame:
    """Return the cells of `sheet` without the speakers' rows, and with their IDs redacted elsewhere."""
    cells = sheet.cells
    if not redactor.row_ids:
        return cells
    redacted = cells.apply(redactor.redact_cells)
    speaker_column = sheet.column_names.index("speaker")
    speakers, is_data_row = cells[speaker_column], cells.index > sheet.header_row
    # A row with a blank speaker cell belongs to the last speaker above it.
    is_erased = redactor.mark_erased_speakers(speakers.mask(speakers == "").ffill()) & is_data_row
    # A note above or below the table may say more about the speaker than the ID.
    is_note = (cells.index < sheet.header_row) | ((cells != "").sum(axis=1) == 1).to_numpy()
    notes = map(" ".join, cells[is_note].to_numpy())
    is_erased[is_note] |= np.fromiter(map(redactor.has_possible_id, notes), dtype=bool)
    is_other_speaker = speakers.isin(redactor.other_ids) & is_data_row
    redacted[speaker_column] = speakers.where(is_other_speaker, redacted[speaker_column])
    return redacted[~is_erased]


def _format_tables(tables: Sequence[pd.DataFrame]) -> dict[str, bytes]:
    return {
        f"-sheet{number}.csv" if number > 1 else ".csv": format_csv(cells.to_numpy().tolist()).encode()
        for number, cells in enumerate(tables, 1)
    }


def format_sheets(sheets: Sequence[Sheet], redactor: IdRedactor) -> dict[str, bytes]:
    """Return one redacted CSV file per sheet, by suffix: ".csv", "-sheet2.csv", "-sheet3.csv" and so on."""
    return _format_tables([_redact_sheet(sheet, redactor) for sheet in sheets])


def _iter_text_outside_cells(source: SourceFile) -> Iterator[str]:
    """Yield a workbook's comments, sheet names and deleted text, or Parquet metadata and dictionaries."""
    if source.is_archive:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
            for name in archive.namelist():
                yield html.unescape(archive.read(name).decode(errors="ignore"))
    elif source.is_workbook:
        yield source.data.replace(b"\0", b"").decode(errors="ignore")
    elif source.is_parquet:
        table = pq.read_table(pa.BufferReader(source.data))
        yield from (value.decode(errors="ignore") for value in (table.schema.metadata or {}).values())
        for column in table.columns:
            if pa.types.is_dictionary(column.type):
                yield from (str(value) for chunk in column.chunks for value in chunk.dictionary.to_pylist())


def redact_sheets(
    source: SourceFile, sheets: Sequence[Sheet], redactor: IdRedactor
) -> dict[str, bytes] | None:
    """Return the files that replace `source`, as `format_sheets` does, or None if it has no trace of the IDs.

    Those of its `sheets` that have no speaker column are dropped, because their rows cannot be attributed.
    """
    tables = [sheet for sheet in sheets if has_speaker_column(sheet)]
    redacted = [_redact_sheet(sheet, redactor) for sheet in tables]
    if (
        all(cells.equals(sheet.cells) for cells, sheet in zip(redacted, tables, strict=True))
        and not any(has_possible_id(sheet, redactor) for sheet in sheets if not has_speaker_column(sheet))
        and not any(map(redactor.has_id, _iter_text_outside_cells(source)))
    ):
        return None
    return _format_tables(redacted)


def redact_source(
    source: SourceFile, column_mapping: Mapping[str, str], redactor: IdRedactor
) -> dict[str, bytes] | None:
    """Read the sheets of `source` and apply `redact_sheets`."""
    return redact_sheets(source, read_sheets(source, column_mapping), redactor)


def drop_speaker_lines(text: str, redactor: IdRedactor) -> str:
    """Remove the lines that refer to the speakers from `text`, a receipt or a malformed table."""

    def is_about_speaker(line: str) -> bool:
        labels = ("".join(groups).strip() for groups in _LINE_LABEL_PATTERN.findall(line))
        return redactor.has_id(line) or any(map(redactor.is_erased_speaker, labels))

    return "".join(line for line in text.splitlines(keepends=True) if not is_about_speaker(line))
