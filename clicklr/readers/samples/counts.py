"""Validation of a count table, in the long or wide layout, and its conversion to a long table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.summary_rows import check_summary_labels, check_summary_values
from clicklr.readers.tabular.raw_table import RawTable
from clicklr.schemas.cells import (
    infer_column_type,
    is_missing_value,
    map_unique,
    replace_blanks_with_null,
    to_numbers,
)
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import LONG_INPUT_SCHEMA, WIDE_INPUT_SCHEMA, find_invalid_cells, quote_value
from clicklr.tables import codings
from clicklr.tables.codings import ROW
from clicklr.tables.columns import KEY_COLUMNS, list_wide_columns, parse_wide_minute
from clicklr.tables.recording_checks import (
    BLANK_MINUTE_PROBLEM,
    check_recordings,
    describe_rows,
    find_late_starts,
)

_SUMMARY_COLUMN_PATTERN = (
    r"(?:.*[ _])?(?:sub)?totals?(?:[ _].*)?:?|(?:sum|summe|gesamt|totaal|mean|average|median):?"
)


def _get_wide_feature(table: RawTable, options: ReadOptions) -> str:
    if not options.wide_features:
        table.raise_problems([_describe_missing_features(table, options)])
    if len(options.wide_features) > 1:
        advice = "Use the long layout" if options.is_case else "Select one with `features=`"
        message = f"is wide, so it holds only one of {', '.join(options.wide_features)}. {advice}"
        table.raise_problems([Problem(message, code="ambiguous_feature")])
    return options.wide_features[0]


def convert_types(
    cells: pd.DataFrame, numeric_columns: Sequence[str], text_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Convert the validated `cells` and add their ROW. The type of an unlisted data column is inferred."""

    def convert_column(name: str) -> pd.Series:
        if name == "minute":
            return map_unique(cells[name], lambda text: to_numbers(text).astype("int64"))
        if name in KEY_COLUMNS or name in text_columns:
            return replace_blanks_with_null(cells[name])
        return to_numbers(cells[name]) if name in numeric_columns else infer_column_type(cells[name])

    columns = {name: convert_column(name).array for name in cells}
    return pd.DataFrame({**columns, ROW: cells.index}, copy=False)


def _check_wide_gaps(cells: pd.DataFrame, wide_columns: Sequence[str], feature: str) -> list[Problem]:
    """Report missing `wide_columns`, empty rows, and blank cells that precede a filled cell."""
    minutes = [parse_wide_minute(name) for name in wide_columns]
    if missing_minutes := set(range(min(1, minutes[0]), minutes[-1])) - set(minutes):
        message = f"has no column Min.{min(missing_minutes)}, though it has later ones"
        return [Problem(message, code="missing_minute")]
    is_blank = np.column_stack([is_missing_value(cells[name]) for name in wide_columns])
    is_trailing_blank = np.logical_and.accumulate(is_blank[:, ::-1], axis=1)[:, ::-1]
    is_gap = is_blank & ~is_trailing_blank
    rows = pd.DataFrame({ROW: cells.index, "is_empty": is_blank.all(axis=1), "gap": is_gap.argmax(axis=1)})

    def describe_row(row: pd.Series) -> Problem:
        if row["is_empty"]:
            return Problem(f"has no {feature} in any minute", code="blank_recording")
        return BLANK_MINUTE_PROBLEM._replace(column=wide_columns[row["gap"]])

    return describe_rows(rows[is_gap.any(axis=1) | rows["is_empty"]], describe_row)


def _melt_wide_table(rows: pd.DataFrame, wide_columns: Sequence[str], feature: str) -> pd.DataFrame:
    values = rows[wide_columns].to_numpy()
    row_index, column_index = np.nonzero(~np.isnan(values))
    minutes = column_index + parse_wide_minute(wide_columns[0])
    long_table = rows.drop(columns=wide_columns).take(row_index).assign(minute=minutes)
    long_table[feature] = values[row_index, column_index]
    return long_table


def _describe_missing_features(table: RawTable, options: ReadOptions) -> Problem:
    if not options.value_columns:
        message = 'has no column "text". If it is a table of counts, name the count columns with `features=`'
        return Problem(message, code="missing_feature")
    message = f"has no column {' or '.join(map(quote_value, options.value_columns))}. "
    if other_columns := codings.list_data_columns(table.cells):
        message += f"Its other columns are {', '.join(other_columns[:12])}. "
    message += "Name the count columns with `features=`, or map them under [columns] in clicklr.toml"
    return Problem(message, code="missing_feature")


def _check_notes(cells: pd.DataFrame) -> list[Problem]:
    """Report the last rows of the long table `cells` that have text in one cell and nothing else."""
    last_rows = cells.tail(20)
    if not (is_blank := last_rows["minute"] == "").any():
        return []
    problems = []
    for row, row_cells in last_rows[is_blank].iterrows():
        texts = [cell for name, cell in row_cells.items() if cell and not (cells[name] == cell).all()]
        if len(texts) == 1 and " " in texts[0]:
            message = f"{quote_value(texts[0])} looks like a note. Delete it, or leave an empty row above it"
            problems.append(Problem(message, row=int(row), code="note_row"))
    return problems


def _parse_long_table(table: RawTable, options: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """Validate and convert the cells of `table`. Return its rows and its value columns."""
    cells = table.cells
    count_columns = [name for name in options.features if name in cells]
    measurement_columns = [name for name in options.measurements if name in cells]
    value_columns = [*count_columns, *measurement_columns]
    if not value_columns and not options.is_case:
        table.raise_problems([_describe_missing_features(table, options)])
    table.raise_problems(check_summary_labels(cells, count_columns) or _check_notes(cells))
    data_columns = codings.list_data_columns(cells)
    table.raise_problems(
        find_invalid_cells(LONG_INPUT_SCHEMA, cells, count_columns, measurement_columns, data_columns)
    )
    return convert_types(cells, [*value_columns, "seconds"]), value_columns


def _parse_wide_table(table: RawTable, feature: str, *, is_count: bool) -> tuple[pd.DataFrame, list[Problem]]:
    """Validate the cells of `table`, which holds `feature`. Return its long table and warnings."""
    if "seconds" in table.cells:
        message = "is the length of a row in the long layout. Use that layout, or rename the column"
        table.raise_problems([Problem(message, column="seconds", code="reserved_column")])
    totals = [name for name in table.cells if name == feature or re.fullmatch(_SUMMARY_COLUMN_PATTERN, name)]
    warnings = [
        Problem("was skipped as a column of totals", column=name, code="skipped_column") for name in totals
    ]
    cells = table.cells.drop(columns=totals)
    wide_columns = list_wide_columns(cells)
    count_columns, measurement_columns = (wide_columns, []) if is_count else ([], wide_columns)
    table.raise_problems(check_summary_labels(cells, count_columns))
    data_columns = codings.list_data_columns(cells)
    table.raise_problems(
        find_invalid_cells(WIDE_INPUT_SCHEMA, cells, count_columns, measurement_columns, data_columns)
    )
    table.raise_problems(_check_wide_gaps(cells, wide_columns, feature))
    return _melt_wide_table(convert_types(cells, wide_columns), wide_columns, feature), warnings


def parse_count_table(table: RawTable, options: ReadOptions) -> tuple[pd.DataFrame, list[Problem]]:
    """Validate `table`, in either layout. Return its sorted long table and warnings."""
    is_wide = "minute" not in table.cells
    if is_wide:
        value_columns = [_get_wide_feature(table, options)]
        rows, warnings = _parse_wide_table(
            table, value_columns[0], is_count=value_columns[0] in options.features
        )
    else:
        (rows, value_columns), warnings = _parse_long_table(table, options), []
    rows = codings.sort_table(rows)
    table.raise_problems(check_summary_values(rows, value_columns))
    table.raise_problems(
        check_recordings(rows, value_columns, is_wide=is_wide, require_values=not options.is_case)
    )
    return rows, warnings + find_late_starts(rows)
