"""Array type aliases, and index arithmetic for ragged data."""

import math

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]

LN_2 = math.log(2)
LN_10 = math.log(10)


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `arange(start, start + length)` for each element of `starts` and `lengths`."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths)


def find_equal_pairs(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Return the index arrays (i, j) of all combinations with `left[i] == right[j]`."""
    order = np.argsort(right, kind="stable")
    starts = np.searchsorted(right[order], left, side="left")
    lengths = np.searchsorted(right[order], left, side="right") - starts
    return np.repeat(np.arange(len(left)), lengths), order[concatenate_ranges(starts, lengths)]


def find_unique_rows(rows: Floats) -> tuple[Floats, Ints]:
    """Return the sorted unique `rows`, and the index of each input row among them.

    Equivalent to `np.unique(rows, axis=0, return_inverse=True)`, which sorts rows as opaque records and is
    several times slower.
    """
    order = np.lexsort(rows.T[::-1])
    sorted_rows = rows[order]
    is_first = np.ones(len(rows), dtype=bool)
    is_first[1:] = (sorted_rows[1:] != sorted_rows[:-1]).any(axis=1)
    inverse = np.empty(len(rows), dtype=np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return sorted_rows[is_first], inverse


def sum_by_group(group_index: Ints, rows: Floats, group_count: int = 0) -> Floats:
    """Sum `rows` by `group_index`, into at least `group_count` output rows."""
    column_sums = [np.bincount(group_index, column, group_count) for column in rows.T]
    return np.stack(column_sums, axis=1).astype(float)
