"""Reading a file of any supported format as sheets of text cells, and locating their headers."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.delimited import MAX_HEADER_ROW, read_delimited_cells
from clicklr.readers.tabular.workbooks import read_workbook
from clicklr.readers.tabular.workbooks.worksheet import MergedRange, Worksheet
from clicklr.schemas.cells import decode_columns, map_text, map_unique, to_text
from clicklr.tables.columns import KEY_COLUMNS, map_column_names, score_sample_header
lazy from clicklr.readers.tabular.parquet import read_parquet_cells

type HeaderScorer = Callable[[Sequence[str]], int]
"""Scores a row's canonical column names: 0 for no header, 1 for a possible one, more for a likely one."""

_ROW_VALUE_PATTERN = r"minute|min\.[0-9]+|seconds|text|start|end|lr|log10_lr"


@dataclass(frozen=True, eq=False)
class Sheet:
    """A worksheet, or a whole text or Parquet file."""

    name: str
    cells: pd.DataFrame
    """Normalized text, "" where blank, without empty rows. The index is the 1-based row number."""
    header_row: int | None
    """The row number of the header, or None if no row qualifies."""
    column_names: list[str]
    """The canonical name of each column. Empty if `header_row` is None."""


def _normalize_unicode(text: pd.Series) -> pd.Series:
    # Visually identical spaces and accents must not split one speaker into two.
    text = text.str.normalize("NFC").str.replace("[\u200b\u2060\ufeff]", "", regex=True)
    text = text.str.replace("[\u00a0\u202f]", " ", regex=True).str.strip()
    # Exports prefix an apostrophe to text that a spreadsheet would evaluate as a formula.
    return text.str.replace(r"^'([=+@-])", r"\1", regex=True)


def normalize_text(text: pd.Series) -> pd.Series:
    """Remove invisible differences and formula escapes from `text`, and replace nulls with ""."""
    text = (text.fillna("") if text.hasnans else text).str.strip()
    cells = pa.array(text, pa.large_string())
    is_normalized = pc.and_not(pc.string_is_ascii(cells), pc.starts_with(cells, "'"))
    return text if pc.all(is_normalized, min_count=0).as_py() else map_unique(text, _normalize_unicode)


def _is_id_column(name: str) -> bool:
    return name in KEY_COLUMNS or name.endswith("_speaker")


def _apply_number_formats(cells: pd.DataFrame, worksheet: Worksheet, column_names: Sequence[str]) -> None:
    """Replace each numeric id in `cells` with the text that its cell displays, such as 007."""
    for column, text_by_row in worksheet.displayed_numbers.items():
        if text_by_row and _is_id_column(column_names[column]):
            cells[column] = pd.Series(text_by_row, dtype="str").reindex(cells.index).fillna(cells[column])


def _fill_merged_cells(
    cells: pd.DataFrame, merged_ranges: Sequence[MergedRange], column_names: Sequence[str]
) -> None:
    """Copy each merged id in `cells` to all rows of its range, and each attribute to each recording there.

    An attribute goes only to a recording's first row, so a merged count leaves blanks, which are rejected.
    """
    ranges_by_column = defaultdict(list)
    for column, first_row, last_row in merged_ranges:
        if first_row in cells.index and column in cells:
            ranges_by_column[column].append((first_row, last_row))

    def fill_column(column: int, is_target: np.ndarray) -> None:
        source_index = np.arange(len(cells))
        for first_row, last_row in ranges_by_column[column]:
            rows = cells.index.slice_indexer(first_row, last_row)
            source_index[rows] = np.where(is_target[rows], rows.start, source_index[rows])
        cells[column] = cells[column].array.take(source_index)

    id_columns = [column for column, name in enumerate(column_names) if _is_id_column(name)]
    for column in ranges_by_column.keys() & id_columns:
        fill_column(column, np.ones(len(cells), dtype=bool))
    is_first_row = (cells[id_columns] != cells[id_columns].shift()).any(axis=1).to_numpy()
    for column in ranges_by_column.keys() - id_columns:
        if not re.fullmatch(_ROW_VALUE_PATTERN, column_names[column]):
            fill_column(column, is_first_row)


def _drop_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    is_filled = np.zeros(len(cells), dtype=bool)
    for index in cells:
        is_filled |= cells[index].array != ""
        if is_filled.all():
            return cells
    return cells[is_filled]


def _build_sheet(
    worksheet: Worksheet, column_mapping: Mapping[str, str], score_header: HeaderScorer
) -> Sheet:
    cells = pd.DataFrame(
        {index: map_text(column, normalize_text) for index, column in worksheet.cells.items()}, copy=False
    )
    cells = _drop_empty_rows(cells)
    top_rows = decode_columns(cells.head(MAX_HEADER_ROW))
    candidates = {
        row: map_column_names(headers, column_mapping)
        for row, headers in zip(top_rows.index, top_rows.to_numpy().tolist(), strict=True)
    }
    header_row = max(candidates, key=lambda row: score_header(candidates[row]), default=None)
    if header_row is None or not score_header(candidates[header_row]):
        return Sheet(worksheet.name, cells, None, [])
    column_names = candidates[header_row]
    _apply_number_formats(cells, worksheet, column_names)
    if merged_ranges := [merged for merged in worksheet.merged_ranges if merged.first_row > header_row]:
        _fill_merged_cells(cells, merged_ranges, column_names)
    return Sheet(worksheet.name, cells, header_row, column_names)


def read_encoded_sheets(
    source: SourceFile, column_mapping: Mapping[str, str], score_header: HeaderScorer
) -> list[Sheet]:
    """Read the non-empty sheets of `source`, whose columns may be categorical."""
    # The content determines the format, since suffixes are often wrong.
    if source.is_workbook:
        worksheets = read_workbook(source)
    else:
        if source.is_parquet:
            cells = read_parquet_cells(source)
        else:
            cells = read_delimited_cells(
                source, lambda row: score_header(map_column_names(row, column_mapping))
            )
        worksheets = [Worksheet("", cells.set_axis(pd.RangeIndex(1, len(cells) + 1)))]
    sheets = [_build_sheet(worksheet, column_mapping, score_header) for worksheet in worksheets]
    return [sheet for sheet in sheets if len(sheet.cells)]


def read_sheets(source: SourceFile, column_mapping: Mapping[str, str]) -> list[Sheet]:
    """Read the non-empty sheets of the sample or speaker file `source`, with columns of type str."""
    sheets = read_encoded_sheets(source, column_mapping, score_sample_header)
    return [replace(sheet, cells=sheet.cells.apply(to_text)) for sheet in sheets]
