"""Schema and cell parsers of a text table of LRs from any system."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.errors import SchemaErrors

from clicklr.schemas.cells import map_unique, to_numbers
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import (
    MAX_PROBLEMS_PER_CHECK,
    MORE_CELLS_MESSAGE,
    describe_invalid_cell,
    is_error_free,
    is_spreadsheet_error,
    quote_value,
    validate_table,
)

MAX_LOG10_LR = 1e9
_MAX_FAILURE_CASES = MAX_PROBLEMS_PER_CHECK + 1

# Spreadsheets export booleans in the user's language.
_SAME_SOURCE_LABELS = ("true", "t", "yes", "y", "same", "wahr", "vrai", "waar", "verdadero", "vero")
_DIFFERENT_SOURCE_LABELS = ("false", "f", "no", "n", "different", "falsch", "faux", "onwaar", "falso")


def parse_same_source(text: pd.Series) -> pd.Series:
    """Convert `text` to 1 (same source), 0 (different sources) or NaN (invalid)."""
    value_by_label = dict.fromkeys(_SAME_SOURCE_LABELS, 1.0) | dict.fromkeys(_DIFFERENT_SOURCE_LABELS, 0.0)
    values = map_unique(text, lambda cells: cells.str.lower().map(value_by_label).fillna(to_numbers(cells)))
    return values.where(values.isin([0, 1]))


def is_speaker_id(text: pd.Series) -> pd.Series:
    return (text != "") & is_error_free(text)


def _parse_extended_reals(text: pd.Series) -> pd.Series:
    text = text.str.replace("−", "-")
    is_infinite = text.str.fullmatch(r"[+-]?(?:inf|infinity|∞)", case=False)
    return to_numbers(text).mask(is_infinite, np.where(text.str.startswith("-"), -np.inf, np.inf))


def _compute_exact_log10(cell: str) -> float:
    lr = Decimal(cell.replace("−", "-"))
    return float(lr.log10()) if lr >= 0 else np.nan


def parse_log10_lr(text: pd.Series) -> pd.Series:
    """Convert `text`, a column named "lr" or "log10_lr", to log10 LRs. Invalid cells become NaN."""
    numbers = _parse_extended_reals(text)
    if text.name == "log10_lr":
        return numbers.where(np.isinf(numbers) | (numbers.abs() <= MAX_LOG10_LR))
    with np.errstate(divide="ignore", invalid="ignore"):
        log10_lr = np.log10(numbers)
    # An LR such as 1e400 overflows float64, but its logarithm is finite.
    extreme_cells = text[log10_lr.abs() > 300].str.replace(",", ".")
    extreme_cells = extreme_cells[extreme_cells.str.contains("[0-9]")]
    log10_lr.loc[extreme_cells.index] = np.array(list(map(_compute_exact_log10, extreme_cells)), dtype=float)
    return log10_lr


class LrTableSchema(pa.DataFrameModel):
    """One row per comparison, with either `log10_lr` or `lr`. Intervals require the speaker columns."""

    log10_lr: str | None
    lr: str | None
    same_source: str
    control_speaker: str | None
    recovered_speaker: str | None

    @pa.check("^(log10_)?lr$", regex=True, error="lr", n_failure_cases=_MAX_FAILURE_CASES)
    def is_lr(cls, text: pd.Series) -> pd.Series:  # noqa: N805
        return parse_log10_lr(text).notna()

    @pa.check("same_source", error="class", n_failure_cases=_MAX_FAILURE_CASES)
    def is_class_label(cls, text: pd.Series) -> pd.Series:  # noqa: N805
        return parse_same_source(text).notna()

    @pa.check(".*_speaker$", regex=True, error="blank", n_failure_cases=_MAX_FAILURE_CASES)
    def is_filled(cls, text: pd.Series) -> pd.Series:  # noqa: N805
        return is_speaker_id(text)


def _describe_invalid_lr_cell(column: str, cell: str) -> str:
    number = _parse_extended_reals(pd.Series([cell], dtype="str")).iloc[0]
    if cell and column == "same_source" and not is_spreadsheet_error(cell):
        return f"{quote_value(cell)} means neither same source (1 or TRUE) nor different source (0 or FALSE)"
    # A number that is valid in isolation is invalid only if the column has the other decimal mark.
    is_valid_alone = number >= 0 if column == "lr" else abs(number) <= MAX_LOG10_LR
    if np.isnan(number) or is_valid_alone:
        return describe_invalid_cell("measurement", cell)
    if column == "lr":
        return f'{quote_value(cell)} is negative. If the values are log10 LRs, name the column "log10_lr"'
    return (
        f"{quote_value(cell)} is outside ±{MAX_LOG10_LR:,.0f}. "
        'If the values are not logarithms, name the column "lr"'
    )


def find_invalid_lr_cells(cells: pd.DataFrame) -> list[Problem]:
    """Report the first invalid cells of `cells`, a text table indexed by row number."""
    try:
        validate_table(LrTableSchema.to_schema(), cells)
    except SchemaErrors as errors:
        failures = errors.failure_cases
        locations = sorted(zip(map(int, failures["index"]), failures["column"], strict=True))
        problems = [
            Problem(
                _describe_invalid_lr_cell(column, cells.at[row, column]), None, row, column, "invalid_cell"
            )
            for row, column in locations[:_MAX_FAILURE_CASES]
        ]
        if len(problems) > MAX_PROBLEMS_PER_CHECK:
            problems[-1] = problems[-1]._replace(message=MORE_CELLS_MESSAGE)
        return problems
    return []
