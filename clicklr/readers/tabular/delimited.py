"""Reading delimited text as text cells."""

import csv
import io
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.arrow_columns import ENCODED_TEXT_TYPE, convert_column
from clicklr.schemas.cells import is_in
from clicklr.schemas.errors import InputError

MAX_HEADER_ROW = 100
"""The number of rows that are searched for a header."""
_SEPARATORS = ",;\t|"
_MAX_HEADER_LENGTH = 50_000
_MAX_UNIFORM_COLUMN_COUNT = 300
_BLOCK_BYTES = 1 << 20


def _detect_separator(lines: Sequence[str], score_row: Callable[[Sequence[str]], int]) -> str:
    """Return the separator that maximizes `score_row` over `lines`, and then occurs most often."""

    def score_separator(separator: str) -> int:
        return max(
            score_row(
                next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True))
            )
            for line in lines
        )

    scores = {
        separator: (score_separator(separator), sum(line.count(separator) for line in lines))
        for separator in _SEPARATORS
    }
    best = max(scores, key=scores.__getitem__)
    # Titles contain spaces, so a space is the separator only if no other separator gives a header.
    return " " if scores[best][0] == 0 and score_separator(" ") > 1 else best


def _measure_shape(text: str, separator: str) -> tuple[int, int]:
    """Return the line count of `text` and the maximum cell count of a row."""
    unquoted = pa.array([text], pa.large_string())
    if '"' in text:
        # The pattern consumes an unquoted cell whole, since a quotation mark inside one is literal.
        cell_pattern = rf' *"(?:[^"]|"")*"[^\n{separator}]*|[^\n{separator}]+'
        unquoted = pc.replace_substring_regex(unquoted, cell_pattern, "")
    rows = pc.split_pattern(unquoted, "\n").flatten()
    return text.count("\n") + 1, 1 + pc.max(pc.count_substring(rows, separator)).as_py()


def _check_stray_quotes(source: SourceFile, cells: pd.DataFrame, separator: str) -> None:
    """Reject a cell that contains data rows, which results from two stray quotation marks."""
    # In prose, a space follows a comma or a semicolon. In a row of data, a value does.
    escaped = re.escape(separator)
    embedded_row_pattern = rf"\n(?:[^\n]*{escaped}[^ \n]){{2}}|\n[^\n]*{escaped}[^ \n]*{escaped}"
    for column in cells:
        multiline_cells = cells[column][cells[column].str.contains("\n", regex=False)]
        if multiline_cells.empty:
            continue
        first_fields = multiline_cells.str.extractall(rf"\n([^\n{escaped}]+){escaped}")[0]
        rows = {
            *multiline_cells.index[multiline_cells.str.contains(embedded_row_pattern)],
            *first_fields.index[is_in(first_fields, cells[0])].get_level_values(0),
            *first_fields.index[~first_fields.str.contains(" ") & (separator in "\t|")].get_level_values(0),
        }
        if rows:
            message = 'has a quotation mark (") that merges the following rows into one cell'
            raise source.create_error(message, int(min(rows)) + 1, code="stray_quote")


def _parse_text(source: SourceFile, text: str, separator: str) -> pd.DataFrame:
    """Parse `text`, whose rows may differ in length."""
    line_count, column_count = _measure_shape(text, separator)
    source.check_size(line_count, column_count)
    # pandas infers the width from the first line, but a title line may be shorter than the data.
    padding_line = separator * (column_count - 1) + "\n"
    try:
        cells = pd.read_csv(
            io.BytesIO((padding_line + text).encode()),
            sep=separator,
            names=range(column_count),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        match = re.search(r"row (\d+)", str(error))
        row = int(match[1]) if match else None
        message = 'has a quotation mark (") that is not closed'
        raise source.create_error(message, row, code="stray_quote") from None
    cells = cells.iloc[1:].reset_index(drop=True)
    has_multiline_cells = len(cells) < line_count - text.endswith("\n")
    if has_multiline_cells and separator != " ":
        _check_stray_quotes(source, cells, separator)
    return cells


def _count_lines(data: bytes) -> int:
    values = np.frombuffer(data, np.uint8)
    blocks = (values[start : start + _BLOCK_BYTES] for start in range(0, len(values), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks) + (not data.endswith(b"\n"))


def _parse_uniform_rows(
    source: SourceFile, data: bytes, separator: str, *, has_quoting: bool
) -> pd.DataFrame | None:
    """Parse `data` with Arrow, which is faster, if it is UTF-8 with equally many cells on each line."""
    line_count = _count_lines(data)
    names = [str(index) for index in range(data.count(separator.encode(), 0, data.find(b"\n")) + 1)]
    if len(names) > _MAX_UNIFORM_COLUMN_COUNT:
        return None
    source.check_size(line_count, len(names))
    try:
        table = pa_csv.read_csv(
            pa.BufferReader(data),
            pa_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            pa_csv.ParseOptions(
                delimiter=separator, quote_char=has_quoting and '"', ignore_empty_lines=False
            ),
            pa_csv.ConvertOptions(column_types=dict.fromkeys(names, ENCODED_TEXT_TYPE)),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != line_count:
        return None
    columns = table.columns
    del table  # Each Arrow column is released as soon as it is converted.
    return pd.DataFrame({index: convert_column(columns.pop(0)) for index in range(len(names))}, copy=False)


def _read_regular_file(source: SourceFile, score_row: Callable[[Sequence[str]], int]) -> pd.DataFrame | None:
    """Read `source` without decoding it, or return None if it has anything that Arrow treats differently."""
    data = source.data
    lines = data[:_BLOCK_BYTES].decode("utf-8-sig", errors="replace").splitlines()[:MAX_HEADER_ROW]
    if b"\0" in data or not lines:
        return None
    separator = _detect_separator(lines, score_row)
    last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
    has_irregular_quotes = b'"' in data and (b' "' in data or last_line.count(b'"') % 2)
    if separator == " " or has_irregular_quotes:
        return None
    return _parse_uniform_rows(source, data, separator, has_quoting=True)


def read_delimited_cells(source: SourceFile, score_row: Callable[[Sequence[str]], int]) -> pd.DataFrame:
    """Read all rows of `source`, with the separator that gives the best header according to `score_row`."""
    if (cells := _read_regular_file(source, score_row)) is not None:
        return cells
    text = source.decode_text()
    source.check_size(row_count=text.count("\n"))
    separator = _detect_separator(text.split("\n", MAX_HEADER_ROW)[:MAX_HEADER_ROW], score_row)
    if separator * 100 in text:  # Excel pads rows to the last column that was ever formatted.
        text = "\n".join(line.rstrip(separator) for line in text.split("\n"))
    try:
        return _parse_text(source, text, separator)
    except InputError:
        # Tab-separated text is often written without quoting, so that its quotation marks are literal.
        is_unquoted = separator == "\t" and '"' not in text.partition("\n")[0]
        cells = (
            _parse_uniform_rows(source, text.encode(), separator, has_quoting=False) if is_unquoted else None
        )
        if cells is None:
            raise
        return cells
