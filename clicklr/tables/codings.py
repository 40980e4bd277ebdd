"""Operations on the long table, which has one row per minute, or per utterance, of each coding.

A coding is one coder's counts or transcript of one recording. Its rows are adjacent and ordered by the
position column, `minute` or `utterance`. Columns are floats or text, and null where blank. Input column names
are lower case, so the upper-case internal columns cannot collide with them.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from clicklr.schemas.cells import is_categorical, repeat_text, to_text
from clicklr.tables.columns import KEY_COLUMNS
from lr_core.arrays import Bools, Ints, concatenate_ranges

RECORDING_KEY = ["speaker", "recording"]
CODING_KEY = ["speaker", "recording", "coder"]

FILE = "FILE"
"""The source file of a row that is being added."""
ROW = "ROW"
"""The row number in that file."""
VERSION = "VERSION"
"""The population version in which a stored coding last changed."""
FIRST_VERSION = "SINCE"
"""The population version in which a stored coding first appeared."""
RANK = "RANK"
"""The input order of the codings of a recording that were ingested in one batch."""

_INTERNAL_COLUMNS = (FILE, ROW, VERSION, FIRST_VERSION, RANK)


def create_empty_table(position_column: str = "minute") -> pd.DataFrame:
    return _build_empty_table(position_column).copy(deep=False)


@cache
def _build_empty_table(position_column: str) -> pd.DataFrame:
    integer_columns = (position_column, VERSION, FIRST_VERSION, RANK)
    dtypes = dict.fromkeys(KEY_COLUMNS, "str") | dict.fromkeys(integer_columns, "int64")
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})


def get_position_column(table: pd.DataFrame) -> str:
    return "utterance" if "utterance" in table and "minute" not in table else "minute"


def list_data_columns(table: pd.DataFrame) -> list[str]:
    """Return the features, measurements and attributes of `table`."""
    excluded = (*KEY_COLUMNS, get_position_column(table), *_INTERNAL_COLUMNS)
    return [name for name in table if name not in excluded]


def is_text(cells: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(cells)


def concat_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`. A column that is text in any of them is text in the result."""
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(tables) == 1:
        return tables[0].reset_index(drop=True)
    text_columns = {name for table in tables for name, dtype in table.dtypes.items() if dtype == "str"}

    def convert_text_columns(table: pd.DataFrame) -> pd.DataFrame:
        names = [name for name in text_columns if name in table and not is_text(table[name])]
        return table.assign(**{name: to_text(table[name]) for name in names})

    concatenated = pd.concat(map(convert_text_columns, tables), ignore_index=True)
    dtypes = concatenated.dtypes
    return concatenated.assign(
        **{name: concatenated[name].astype("str") for name in text_columns if dtypes[name] != "str"}
    )


def _rank_cells(cells: pd.Series) -> np.ndarray:
    """Rank `cells`, with -1 for null. A categorical has the order of its categories."""
    return cells.array.codes if is_categorical(cells) else cells.factorize(sort=True)[0]


def _sort_keys(keys: Sequence[np.ndarray]) -> Ints:
    """Compute `np.lexsort(keys)`, as one merge sort if the keys fit in an integer. Input is often in runs."""
    sizes = [int(key.max()) + 2 if key.dtype.kind == "i" and key.min() >= -1 else 2**63 for key in keys]
    if math.prod(sizes) >= 2**63:
        return np.lexsort(keys)
    combined = np.zeros(len(keys[0]), np.int64)
    for key, size in zip(keys[::-1], sizes[::-1], strict=True):
        combined *= size
        combined += key
    return combined.argsort(kind="stable")


def sort_table(table: pd.DataFrame, by: Sequence[str] | None = None) -> pd.DataFrame:
    """Stably sort `table` by the columns `by` (default: coding and position), nulls first."""
    if len(table) < 2:
        return table.reset_index(drop=True)
    position = get_position_column(table)
    names = (*CODING_KEY, position) if by is None else by
    keys = [
        table[name].to_numpy() if name == position else _rank_cells(table[name]) for name in reversed(names)
    ]
    is_in_order = np.ones(max(len(table) - 1, 0), dtype=bool)
    for key in keys:
        is_in_order = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & is_in_order)
    if is_in_order.all():
        return table.reset_index(drop=True)
    return table.take(_sort_keys(keys)).reset_index(drop=True)


def _mark_changes(cells: pd.Series) -> Bools:
    """Mark each of `cells` after the first that differs from the previous one. Two nulls are equal."""
    values = cells.array
    if is_categorical(cells):
        return values.codes[1:] != values.codes[:-1]
    is_null = np.asarray(values.isna())
    if is_null.all():
        return ~is_null[1:]
    return np.asarray(values[1:] != values[:-1]) & ~(is_null[1:] & is_null[:-1])


def mark_group_starts(table: pd.DataFrame, by: Iterable[str] = CODING_KEY) -> Bools:
    """Mark each row of `table` that differs from the previous row in a column of `by`."""
    is_start = np.zeros(len(table), dtype=bool)
    is_start[:1] = True
    for name in by if len(table) > 1 else ():
        is_start[1:] |= _mark_changes(table[name])
    return is_start


def compute_group_index(table: pd.DataFrame, by: Iterable[str] = CODING_KEY) -> Ints:
    """Compute a 0-based index of the groups of adjacent rows of `table` that are equal in `by`."""
    group_index = np.cumsum(mark_group_starts(table, by))
    group_index -= 1
    return group_index


def summarize_codings(table: pd.DataFrame, by: Iterable[str] = CODING_KEY) -> pd.DataFrame:
    """Return each coding's first row in `table`, with its position as `START` and row count as `minutes`."""
    starts = np.flatnonzero(mark_group_starts(table, by))
    row_counts = np.diff(starts, append=len(table))
    summary = table.take(starts).reset_index(drop=True)
    summary["START"], summary["minutes"] = starts, row_counts
    return summary


def get_row_indices(summary: pd.DataFrame) -> Ints:
    """Return the positions of all rows of the codings in `summary`, a result of `summarize_codings`."""
    return concatenate_ranges(summary["START"].to_numpy(np.int64), summary["minutes"].to_numpy(np.int64))


def take_codings(table: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that belong to the codings in `summary`, sorted."""
    return table.take(get_row_indices(sort_table(summary, CODING_KEY))).reset_index(drop=True)


def get_group_values(cells: pd.Series, group_index: Ints) -> tuple[pd.Series, Bools]:
    """Return each group's first non-null value of `cells`, and whether the group has a second value."""
    first_codes = np.full(group_index[-1] + 1 if len(group_index) else 0, -1)
    if cells.isna().all():  # Fast path: most files have no coder, session or time base.
        return pd.Series(cells.array.take(first_codes, allow_fill=True)), first_codes >= 0
    if len(cells) > len(first_codes):
        # Most columns are constant within groups, so only the first row of each run is examined.
        is_run_start = np.append(True, _mark_changes(cells) | (group_index[1:] != group_index[:-1]))
        cells, group_index = pd.Series(cells.array[is_run_start], copy=False), group_index[is_run_start]
    if len(cells) == len(first_codes):  # Each group is one run.
        return cells.reset_index(drop=True), first_codes >= 0
    codes, unique_values = cells.factorize()
    # Assigned in reverse order, so that the first row of a group is written last.
    filled_rows = np.flatnonzero(codes >= 0)[::-1]
    first_codes[group_index[filled_rows]] = codes[filled_rows]
    is_different = (codes >= 0) & (codes != first_codes[group_index])
    is_varying = np.bincount(group_index, is_different, len(first_codes)) > 0
    return pd.Series(unique_values.array.take(first_codes, allow_fill=True)), is_varying


def mark_partial_nulls(cells: pd.Series, group_index: Ints) -> Bools:
    """Mark the null `cells` of groups that also have a non-null cell."""
    is_null = cells.isna().to_numpy()
    if not is_null.any() or is_null.all():
        return np.zeros(len(cells), dtype=bool)
    return is_null & (np.bincount(group_index, ~is_null) > 0)[group_index]


def infer_attribute(cells: pd.Series, group_index: Ints) -> pd.Series | None:
    """Return each group's value of `cells` as text, or None if the column varies by minute.

    Text that varies in at most half of the groups is treated as a typing error: those groups get null.
    """
    values, is_varying = get_group_values(cells, group_index)
    max_varying_count = values.notna().sum() / 2 if is_text(cells) else 0
    if values.isna().all() or is_varying.sum() > max_varying_count:
        return None
    return to_text(values.mask(is_varying))


def fill_column(cells: pd.Series, value: str) -> pd.Series:
    """Return a column of `value` with the index of `cells`. It is categorical only if `cells` is."""
    return repeat_text(value, cells.index) if is_categorical(cells) else pd.Series(value, cells.index, "str")


def fill_recording_metadata(table: pd.DataFrame) -> pd.DataFrame:
    """Copy each coding's session and time base to all its rows in `table`. The default time base is net."""
    columns = {}
    for name, default in (("session", None), ("time_base", "net")):
        is_null = table[name].isna()
        if is_null.all() and default:
            columns[name] = fill_column(table[name], default)
        elif is_null.any() and not is_null.all():
            coding_index = compute_group_index(table)
            values, _ = get_group_values(table[name], coding_index)
            columns[name] = (to_text(values).fillna(default) if default else values).array.take(coding_index)
    return table.assign(**columns)


def select_codings(summary: pd.DataFrame, coders: Sequence[str] = ()) -> pd.DataFrame:
    """Select one coding per recording of `summary`: by the order of `coders`, then by order of ingestion."""
    recording_index = compute_group_index(summary, RECORDING_KEY)
    if summary.empty or recording_index[-1] + 1 == len(summary):  # Each recording has one coding.
        return summary.reset_index(drop=True)
    preference = np.full(len(summary), len(coders))
    for rank, coder in reversed(list(enumerate(coders))):
        preference[summary["coder"] == coder] = rank
    order = np.lexsort((summary[RANK], summary.get(FIRST_VERSION, preference), preference, recording_index))
    return summary.take(order[np.diff(recording_index, prepend=-1) > 0]).reset_index(drop=True)
