"""Schemas of the input tables, whose cells are text, and of the tables of a population version."""

import re
from collections.abc import Callable, Iterable
from functools import partial

import pandas as pd
import pandera.pandas as pa
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrors

from clicklr.schemas.cells import is_missing_value, list_unique_values, map_unique, match_pattern, to_numbers
from clicklr.schemas.errors import Problem
from clicklr.schemas.limits import MAX_COUNT, MAX_ID_LENGTH, MAX_MEASUREMENT, MAX_MINUTE

type CellCheck = Callable[[pd.Series], pd.Series]

TIME_BASES = ("net", "clock")
MAX_PROBLEMS_PER_CHECK = 20
MORE_CELLS_MESSAGE = "and more invalid cells from this row on"

_WIDE_MINUTE_PATTERN = r"^min\.[0-9]+$"
_UNCALCULATED_PATTERN = r"#UNCALCULATED_([A-Z]+[0-9]+)!"
_SPREADSHEET_ERROR_PATTERN = rf"#(?:[A-Z/0_]+[!?]|N/A|NV|ERROR)|Err:[0-9]{{3}}|{_UNCALCULATED_PATTERN}"
_CONTROL_CHARACTER_PATTERN = r"[\x00-\x1f\x7f-\x9f]"
_GROUPED_DIGITS_PATTERN = r"[+-]?[0-9]{1,3}([., ][0-9]{3})+([.,][0-9]+)?"
_MAX_VALUE_BY_CHECK = {
    "count": MAX_COUNT,
    "minute": MAX_MINUTE,
    "measurement": MAX_MEASUREMENT,
    "time": 60 * MAX_MINUTE,
}
_MAX_QUOTED_LENGTH = 60


def _is_integer_up_to(cells: pd.Series, max_value: int) -> pd.Series:
    numbers = to_numbers(cells).to_numpy()
    return pd.Series((numbers >= 0) & (numbers <= max_value) & (numbers == numbers.round()), cells.index)


def is_count(cells: pd.Series) -> pd.Series:
    return _is_integer_up_to(cells, MAX_COUNT) | is_missing_value(cells)


def is_measurement(cells: pd.Series) -> pd.Series:
    return to_numbers(cells).abs().le(MAX_MEASUREMENT) | is_missing_value(cells)


def _is_row_length(cells: pd.Series) -> pd.Series:
    return to_numbers(cells).between(0, 60, inclusive="right") | is_missing_value(cells)


def _is_time(cells: pd.Series) -> pd.Series:
    return to_numbers(cells).between(0, 60 * MAX_MINUTE) | is_missing_value(cells)


def is_spreadsheet_error(cell: str) -> bool:
    return bool(re.fullmatch(_SPREADSHEET_ERROR_PATTERN, cell))


def is_error_free(text: pd.Series) -> pd.Series:
    return ~match_pattern(text, _SPREADSHEET_ERROR_PATTERN)


def _is_valid_id(text: pd.Series) -> pd.Series:
    is_invalid = match_pattern(text, rf"(?s:.*{_CONTROL_CHARACTER_PATTERN}.*)|{_SPREADSHEET_ERROR_PATTERN}")
    return (text.str.len() <= MAX_ID_LENGTH) & ~is_invalid


def _apply_check(cells: pd.Series, check: CellCheck) -> pd.Series | bool:
    """Return True if all `cells` pass `check`, for which pandera does the least work, or else their mask."""
    return bool(check(list_unique_values(cells)).all()) or map_unique(cells, check)


def _make_text_column(*, required: bool = True, **checks: CellCheck) -> pa.Column:
    """Create a column of text, which may be categorical. Each key of `checks` is a `check_name`."""
    named_checks = [
        pa.Check(
            partial(_apply_check, check=check),
            error=name,
            ignore_na=False,
            n_failure_cases=MAX_PROBLEMS_PER_CHECK + 1,
        )
        for name, check in checks.items()
    ]
    return pa.Column(checks=named_checks, required=required)


def _make_id_column(*, required: bool = False, **checks: CellCheck) -> pa.Column:
    return _make_text_column(required=required, id=_is_valid_id, **checks)


# These are not DataFrameModels, because building one imports Dask if it is installed, which takes a second.

SPEAKER_INPUT_SCHEMA = pa.DataFrameSchema(
    {"speaker": _make_id_column(required=True, blank=lambda text: text != "")}
)
"""One row per speaker. Every other column is an attribute."""

_RECORDING_INPUT_SCHEMA = SPEAKER_INPUT_SCHEMA.add_columns(
    {
        "recording": _make_id_column(),
        "coder": _make_id_column(),
        "session": _make_id_column(),
        "time_base": _make_text_column(required=False, time_base=lambda text: text.isin(("", *TIME_BASES))),
    }
)

LONG_INPUT_SCHEMA = _RECORDING_INPUT_SCHEMA.add_columns(
    {
        "minute": _make_text_column(minute=lambda text: _is_integer_up_to(text, MAX_MINUTE)),
        "seconds": _make_text_column(required=False, seconds=_is_row_length),
    }
)
"""One row per minute, and one column per feature or measurement. `seconds` is the row's length."""

UTTERANCE_INPUT_SCHEMA = _RECORDING_INPUT_SCHEMA.add_columns(
    {
        "text": _make_text_column(error=is_error_free),
        "start": _make_text_column(required=False, time=_is_time),
        "end": _make_text_column(required=False, time=_is_time),
    }
)
"""One row per utterance, in spoken order. `start` and `end` are in seconds."""

WIDE_INPUT_SCHEMA = _RECORDING_INPUT_SCHEMA.add_columns({_WIDE_MINUTE_PATTERN: pa.Column(regex=True)})
"""One row per recording, and one column per minute of a single feature."""

STORED_MINUTES_SCHEMA = pa.DataFrameSchema(
    {
        "speaker": pa.Column(str),
        "recording": pa.Column(str),
        "coder": pa.Column(str, nullable=True),
        "session": pa.Column(str, nullable=True),
        "time_base": pa.Column(str, pa.Check.isin(TIME_BASES)),
        "minute": pa.Column(int, pa.Check.between(0, MAX_MINUTE)),
        "RANK": pa.Column(int, pa.Check.ge(0)),
    }
)
"""One row per minute of each coding. The other columns of the source files follow these.

`RANK` orders the codings of a recording that were ingested in one batch."""

STORED_UTTERANCES_SCHEMA = STORED_MINUTES_SCHEMA.remove_columns(["minute"]).add_columns(
    {"utterance": pa.Column(int, pa.Check.ge(1)), "text": pa.Column(str)}
)
"""One row per utterance of each transcript. The other columns of the source files follow these."""

STORED_ATTRIBUTES_SCHEMA = pa.DataFrameSchema(
    {"speaker": pa.Column(str), "attribute": pa.Column(str), "value": pa.Column(str)}
)
"""One row per speaker and attribute, from the speaker tables."""

STORED_CHANGES_SCHEMA = pa.DataFrameSchema(
    {
        "speaker": pa.Column(str),
        "recording": pa.Column(str, nullable=True),
        "coder": pa.Column(str, nullable=True),
        "minute": pa.Column("Int64", nullable=True),
        "column": pa.Column(str),
        "old": pa.Column(str, nullable=True),
        "new": pa.Column(str, nullable=True),
    }
)
"""One row per cell that a replacement changed. `old` is null for an added minute, `new` for a removed one."""


def quote_value(value: object) -> str:
    """Quote `value` for a message, truncating long text and escaping control characters."""
    text = re.sub(_CONTROL_CHARACTER_PATTERN, lambda match: repr(match[0])[1:-1], str(value))
    return f'"{text[:_MAX_QUOTED_LENGTH]}…"' if len(text) > _MAX_QUOTED_LENGTH else f'"{text}"'


def _describe_invalid_number(check_name: str, cell: str) -> str:
    number = to_numbers(pd.Series([cell], dtype="str")).iloc[0]
    max_value = _MAX_VALUE_BY_CHECK[check_name]
    if re.fullmatch(_GROUPED_DIGITS_PATTERN, cell) and (
        pd.isna(number) or check_name in ("measurement", "time")
    ):
        return "is ambiguous. Write it with a decimal point and no thousands separator"
    if pd.isna(number):
        return "is not a number of seconds" if check_name == "time" else "is not a number"
    if abs(number) > max_value:
        return f"exceeds the limit of {max_value:,.0f}"
    return "is negative" if number < 0 else "is not a whole number"


def describe_invalid_cell(check_name: str, cell: str) -> str:
    """Explain why `cell` failed the check `check_name`."""
    if not cell:
        return "is blank. Every row needs a value"
    if match := re.fullmatch(_UNCALCULATED_PATTERN, cell):
        return (
            f"cell {match[1]} has a formula that was never calculated. "
            "Open the workbook in a spreadsheet program, recalculate it and save it as xlsx"
        )
    if is_spreadsheet_error(cell):
        reason = "is a spreadsheet error"
    elif check_name == "id" and len(cell) > MAX_ID_LENGTH:
        reason = f"is longer than the limit of {MAX_ID_LENGTH} characters"
    elif check_name == "id":
        reason = "contains a line break, a tab or another control character"
    elif check_name == "seconds":
        reason = "is not the length of a row, which is above 0 and at most 60 seconds"
    elif check_name == "time_base":
        reason = 'is neither "net" nor "clock"'
    else:
        reason = _describe_invalid_number(check_name, cell)
    return f"{quote_value(cell)} {reason}"


def find_invalid_cells(
    layout_schema: pa.DataFrameSchema,
    table: pd.DataFrame,
    count_columns: Iterable[str] = (),
    measurement_columns: Iterable[str] = (),
    other_columns: Iterable[str] = (),
) -> list[Problem]:
    """Report the first invalid cells of each column of `table`, a text table indexed by row number."""
    schema = layout_schema.add_columns(
        {
            name: _make_text_column(error=is_error_free)
            for name in other_columns
            if name not in layout_schema.columns
        }
        | {name: _make_text_column(measurement=is_measurement) for name in measurement_columns}
        | {name: _make_text_column(count=is_count) for name in count_columns}
    )
    try:
        validate_table(schema, table)
    except SchemaErrors as errors:
        problems = []
        for (column, check_name), failures in errors.failure_cases.groupby(["column", "check"]):
            rows = sorted(map(int, failures["index"]))
            for row in rows:
                message = describe_invalid_cell(check_name, table.at[row, column])
                problems.append(Problem(message, row=row, column=column, code="invalid_cell"))
            if len(rows) > MAX_PROBLEMS_PER_CHECK:
                problems[-1] = problems[-1]._replace(message=MORE_CELLS_MESSAGE)
        return sorted(problems, key=lambda problem: problem.row or 0)
    return []


def validate_table(schema: pa.DataFrameSchema, table: pd.DataFrame) -> None:
    """Validate `table` against `schema`, even if PANDERA_VALIDATION_ENABLED disables pandera."""
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        schema.validate(table, lazy=True, inplace=True)
