"""Extraction of the one data table of a file, with named columns and numbered rows."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.sheets import HeaderScorer, Sheet, read_encoded_sheets
from clicklr.readers.tabular.workbooks.worksheet import format_column_letters
from clicklr.schemas.cells import decode_columns
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import describe_invalid_cell, is_spreadsheet_error, quote_value

_MAX_FOOTNOTE_COUNT = 20
_NUMBER_LIKE_PATTERN = r"(?i)[-+−]?(?:[0-9.,]+(?:e[-+]?[0-9]+)?|inf|infinity|∞)"


@dataclass(frozen=True, kw_only=True)
class HeaderSpec:
    """How to recognize the header of one kind of table. The callables take a row's canonical names."""

    score: HeaderScorer
    """Ranks the candidate header rows and separators."""
    is_complete: Callable[[Sequence[str]], bool]
    """Whether a header has the required columns."""
    numeric_column_pattern: str
    """Matches the columns in which a number identifies a data row."""
    description: str
    """The required columns, for messages."""
    advice: str = ""
    """Appended to the error for a missing header."""
    column_mapping: Mapping[str, str] = field(default_factory=dict)
    resembles_data: Callable[[Sheet], bool] = lambda sheet: False
    """Whether a sheet with an incomplete header may hold data, so that it must not be skipped silently."""


@dataclass(frozen=True)
class RawTable:
    """A table of text cells, indexed by the row numbers of its source file. Columns may be categorical."""

    file: str
    cells: pd.DataFrame
    headers: Mapping[str, str]
    """The original header of each column."""
    warnings: tuple[Problem, ...]
    sheet_name: str = ""
    has_other_sheets: bool = False

    def locate_problem(self, problem: Problem) -> Problem:
        """Set the file of `problem`, and replace its column name with the original header."""
        return problem._replace(file=self.file, column=self.headers.get(problem.column or "", problem.column))

    def raise_problems(self, problems: Sequence[Problem]) -> None:
        """Raise InputError unless `problems` is empty."""
        if problems:
            raise InputError([self.locate_problem(problem) for problem in problems])


def _create_missing_header_error(source: SourceFile, sheets: Sequence[Sheet], spec: HeaderSpec) -> InputError:
    if not sheets:
        return source.create_error("is empty", code="empty_file")
    sheet = next((sheet for sheet in sheets if sheet.header_row), sheets[0])
    row = sheet.header_row or int((sheet.cells != "").head(20).sum(axis=1).idxmax())
    actual_headers = ", ".join([quote_value(cell) for cell in sheet.cells.loc[row] if cell][:12])
    message = f"has no header with {spec.description}. This row has {actual_headers}"
    if spec.advice:
        message += f". {spec.advice}"
    return source.create_error(message, row, code="missing_header")


def _filter_sheets(source: SourceFile, sheets: Sequence[Sheet], sheet_name: str | None) -> Sequence[Sheet]:
    if sheet_name is None or not any(sheet.name for sheet in sheets):
        return sheets
    matches = [sheet for sheet in sheets if sheet.name.casefold() == sheet_name.casefold()]
    if not matches:
        names = ", ".join(quote_value(sheet.name) for sheet in sheets)
        raise source.create_error(
            f"has no sheet {quote_value(sheet_name)}, only {names}", code="unknown_sheet"
        )
    return matches


def _find_data_sheet(source: SourceFile, sheets: Sequence[Sheet], spec: HeaderSpec) -> Sheet:
    data_sheets = [sheet for sheet in sheets if sheet.header_row and spec.is_complete(sheet.column_names)]
    if not data_sheets:
        raise _create_missing_header_error(source, sheets, spec)
    candidates = [sheet for sheet in sheets if sheet in data_sheets or spec.resembles_data(sheet)]
    if len(candidates) > 1:
        names = ", ".join(quote_value(sheet.name) for sheet in candidates)
        message = f"has data on several sheets: {names}. Select one with `sheet=`, or save each separately"
        raise source.create_error(message, code="ambiguous_sheet")
    return data_sheets[0]


def _check_header(source: SourceFile, sheet: Sheet, spec: HeaderSpec) -> None:
    """Reject invalid column names, and data above the header, which results from sorting all rows."""
    # To take one row of categorical columns, pandas would compare the categories of all of them.
    top_rows = decode_columns(sheet.cells.loc[: sheet.header_row])
    if header := next(filter(is_spreadsheet_error, top_rows.iloc[-1]), None):
        raise source.create_error(
            describe_invalid_cell("error", header), sheet.header_row, code="invalid_cell"
        )
    for name, count in Counter(filter(None, sheet.column_names)).items():
        if count > 1:
            message = f"has {count} columns named {quote_value(name)}"
            raise source.create_error(message, sheet.header_row, code="duplicate_column")
    numeric_columns = [
        index
        for index, name in enumerate(sheet.column_names)
        if re.fullmatch(spec.numeric_column_pattern, name)
    ]
    if not numeric_columns:
        return
    for row, cells in top_rows.iloc[:-1].iterrows():
        if (cells != "").sum() > 2 and cells[numeric_columns[0]].isdigit():
            message = f"looks like data, but is above the header in row {sheet.header_row}"
            raise source.create_error(message, int(row), code="data_above_header")


def _get_data_rows(sheet: Sheet) -> pd.DataFrame:
    """Return the rows below the header of `sheet`, without the repeated headers of concatenated files."""
    cells = sheet.cells.loc[sheet.header_row :]
    header, rows = decode_columns(cells.head(1)).iloc[0], cells.iloc[1:]
    repeated_headers = rows
    for column, name in header[header != ""].items():
        repeated_headers = repeated_headers[repeated_headers[column] == name]
        if repeated_headers.empty:
            return rows
    return rows.drop(repeated_headers.index)


def _drop_footnotes(
    source: SourceFile, sheet: Sheet, rows: pd.DataFrame, spec: HeaderSpec
) -> tuple[pd.DataFrame, list[Problem]]:
    """Drop the last `rows` if an empty row precedes them and they are text that cannot be data."""
    last_numbers = rows.index[-_MAX_FOOTNOTE_COUNT - 1 :]
    if rows.empty or last_numbers[-1] - last_numbers[0] < len(last_numbers):  # No empty row is among them.
        return rows, []
    has_numeric_column = any(re.fullmatch(spec.numeric_column_pattern, name) for name in sheet.column_names)
    first_name = next(filter(None, sheet.column_names))
    last_rows = decode_columns(rows.tail(_MAX_FOOTNOTE_COUNT + 1))
    first_note_index = None
    for index in range(-1, -len(last_rows), -1):
        cells = last_rows.iloc[index]
        cells = cells[cells != ""]
        is_lone_cell = cells.index[-1] <= sheet.column_names.index(first_name) and first_name != "text"
        is_prose = has_numeric_column and "text" not in sheet.column_names and " " in cells.iloc[0]
        if not (is_lone_cell or is_prose) or any(re.fullmatch(_NUMBER_LIKE_PATTERN, cell) for cell in cells):
            break
        if rows.index[index] > rows.index[index - 1] + 1:
            first_note_index = index
    if first_note_index is None:
        return rows, []
    warnings = [
        Problem(
            f"the note {quote_value(' '.join(filter(None, cells)))} was skipped",
            source.name,
            int(row),
            code="skipped_note",
        )
        for row, cells in last_rows.iloc[first_note_index:].iterrows()
    ]
    return rows.iloc[:first_note_index], warnings


def _check_unnamed_columns(source: SourceFile, sheet: Sheet, rows: pd.DataFrame) -> list[Problem]:
    """Reject values in an unnamed column, which indicate a shifted row. Row numbers give only a warning."""
    warnings = []
    for index, name in enumerate(sheet.column_names):
        if name:
            continue
        values = rows[index][rows[index] != ""]
        if values.empty:
            continue
        if index == 0 and len(values) == len(rows) and values.is_unique and values.str.isdigit().all():
            message = "the unnamed first column was skipped as row numbers"
            warnings.append(Problem(message, source.name, code="skipped_column"))
            continue
        message = f"{quote_value(values.iloc[0])} is under no column name. Name the column, or clear the cell"
        column = f"column {format_column_letters(index)}"
        raise InputError([Problem(message, source.name, int(values.index[0]), column, "unnamed_column")])
    return warnings


def read_raw_table(source: SourceFile, spec: HeaderSpec, sheet_name: str | None = None) -> RawTable:
    """Read the one sheet of `source` whose header satisfies `spec`, or the sheet `sheet_name`."""
    all_sheets = read_encoded_sheets(source, spec.column_mapping, spec.score)
    sheets = _filter_sheets(source, all_sheets, sheet_name)
    sheet = _find_data_sheet(source, sheets, spec)
    _check_header(source, sheet, spec)
    rows, warnings = _drop_footnotes(source, sheet, _get_data_rows(sheet), spec)
    if rows.empty:
        raise source.create_error("is empty: it has a header and no rows", code="empty_file")
    warnings += _check_unnamed_columns(source, sheet, rows)
    for other in sheets:
        if other is not sheet:
            message = (
                f"the sheet {quote_value(other.name)} was skipped: it has no header with {spec.description}"
            )
            warnings.append(Problem(message, source.name, code="skipped_sheet"))
    index_by_name = {name: index for index, name in enumerate(sheet.column_names) if name}
    return RawTable(
        file=source.name,
        cells=pd.DataFrame({name: rows[index] for name, index in index_by_name.items()}, copy=False),
        headers={name: sheet.cells.at[sheet.header_row, index] for name, index in index_by_name.items()},
        warnings=tuple(warnings),
        sheet_name=sheet.name,
        has_other_sheets=len(all_sheets) > 1,
    )
