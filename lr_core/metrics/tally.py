"""Weighted histograms of log LRs, the input of every metric."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lr_core.arrays import Bools, Floats, Ints
from lr_core.errors import DomainError

DECIMALS = 9
"""Precision of log10 LRs. Without rounding, floating-point error would rank scores that are equal."""
MAX_LOG10_LR = 1e9
"""Largest finite magnitude in `Tally.from_labels`, which scales values by 10**DECIMALS to 64-bit integers."""
_CHUNK_SIZE = 1 << 15
_MISSING_CLASS_MESSAGE = "Both same-source and different-source LRs are required; got only one class or none."
_NAN_MESSAGE = "A log10 LR is not a number (NaN)."


def round_log10_lr(log10_lr: Floats) -> Floats:
    """Round `log10_lr` to `DECIMALS` decimals."""
    rounded = np.round(log10_lr, DECIMALS)
    rounded += 0.0  # Converts −0.0 to 0.0.
    return rounded


def make_chunk_slices(length: int, chunk_size: int = _CHUNK_SIZE) -> list[slice]:
    """Split `range(length)` into slices of `chunk_size`.

    The default size fits the CPU cache, where NumPy is several times faster than on arrays of 1e7 values.
    """
    return [slice(start, start + chunk_size) for start in range(0, length, chunk_size)]


def _encode_sorted_keys(log10_lr: Floats, same_source: Bools) -> Ints:
    """Encode `log10_lr` as sorted integers with `same_source` in the lowest bit, which avoids an argsort."""
    keys = np.empty(len(log10_lr), dtype=np.int64)
    for chunk in make_chunk_slices(len(keys)):
        values = log10_lr[chunk]
        if not np.abs(values).max() <= MAX_LOG10_LR:
            if np.isnan(values).any():
                raise DomainError(_NAN_MESSAGE)
            if (np.abs(values[np.isfinite(values)]) > MAX_LOG10_LR).any():
                raise DomainError(f"A finite log10 LR is outside the range ±{MAX_LOG10_LR:,.0f}.")
            values = values.clip(-2 * MAX_LOG10_LR, 2 * MAX_LOG10_LR)  # Sentinels for ±inf.
        keys[chunk] = 2 * np.rint(values * 10.0**DECIMALS).astype(np.int64) + same_source[chunk]
    keys.sort()
    return keys


@dataclass(frozen=True)
class Tally:
    """Unique log10 LRs with the weight of each class.

    Attributes
    ----------
    log10_lr : ndarray of shape (n_values,)
        Unique values in ascending order.
    same : ndarray of shape (n_values,)
        Weight of the same-source pairs with each value.
    different : ndarray of shape (n_values,)
        Weight of the different-source pairs with each value.
    """

    log10_lr: Floats
    same: Floats
    different: Floats

    @classmethod
    def from_weights(cls, log10_lr: Floats, same: Floats, different: Floats) -> Self:
        """Tally weighted log10 LRs, merging equal values and dropping those with zero weight.

        Parameters
        ----------
        log10_lr : ndarray of shape (n_pairs,)
            Values in any order.
        same, different : ndarray of shape (n_pairs,)
            Non-negative weight of each value in each class.

        Returns
        -------
        Tally

        Raises
        ------
        DomainError
            If `log10_lr` contains NaN, or a class has no weight.
        """
        if np.isnan(log10_lr).any():
            raise DomainError(_NAN_MESSAGE)
        if not (same.sum() > 0 and different.sum() > 0):
            raise DomainError(_MISSING_CLASS_MESSAGE)
        has_weight = same + different > 0
        values, inverse = np.unique(round_log10_lr(log10_lr[has_weight]), return_inverse=True)
        return cls(
            values, np.bincount(inverse, same[has_weight]), np.bincount(inverse, different[has_weight])
        )

    @classmethod
    def from_classes(cls, same_log10_lr: Floats, different_log10_lr: Floats) -> Self:
        """Tally `same_log10_lr` and `different_log10_lr` with unit weights."""
        same = np.repeat([1.0, 0.0], [len(same_log10_lr), len(different_log10_lr)])
        return cls.from_weights(np.concatenate([same_log10_lr, different_log10_lr]), same, 1 - same)

    @classmethod
    def from_labels(cls, log10_lr: Floats, same_source: Bools) -> Self:
        """Tally labelled log10 LRs. Equivalent to `from_classes`, and faster on millions of values.

        Parameters
        ----------
        log10_lr : ndarray of shape (n_pairs,)
            Values in any order. Not modified.
        same_source : ndarray of bool of shape (n_pairs,)
            True for a same-source pair.

        Returns
        -------
        Tally

        Raises
        ------
        DomainError
            If a class is empty, or `log10_lr` contains NaN or a finite magnitude above `MAX_LOG10_LR`.
        """
        if same_source.all() or not same_source.any():
            raise DomainError(_MISSING_CLASS_MESSAGE)
        keys = _encode_sorted_keys(log10_lr, same_source)
        columns = np.empty((3, len(keys)))
        start = unique_count = 0
        while start < len(keys):
            # Extend the chunk to the last key with the same value, so that no run of equal values is split.
            last_key = keys[min(start + _CHUNK_SIZE, len(keys)) - 1]
            end = int(np.searchsorted(keys, last_key | 1, side="right"))
            values = keys[start:end] >> 1
            run_ends = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
            same = np.diff(np.cumsum(keys[start:end] & 1)[run_ends], prepend=0)
            output = columns[:, unique_count : unique_count + len(run_ends)]
            output[0] = values[run_ends] / 10.0**DECIMALS
            output[1] = same
            output[2] = np.diff(run_ends, prepend=-1) - same
            start, unique_count = end, unique_count + len(run_ends)
        extremes = columns[0, [0, unique_count - 1]]
        is_infinite = np.abs(extremes) > MAX_LOG10_LR
        columns[0, [0, unique_count - 1]] = np.where(is_infinite, np.copysign(np.inf, extremes), extremes)
        return cls(*columns[:, :unique_count])


class SortedScores(NamedTuple):
    """Scores in ascending order. `weight` is None if every weight is 1."""

    log10_lr: Floats
    weight: Floats | None


def sort_scores(log10_lr: Floats, weight: Floats) -> list[SortedScores]:
    """Sort the elements of `log10_lr` that have a positive integer `weight`, in up to two groups.

    Scores of weight 1 form a separate group because a sort takes a third of the time of an argsort.
    """
    is_repeated = weight > 1
    repeated_scores = log10_lr[is_repeated]
    order = np.argsort(repeated_scores)
    single_scores = log10_lr[weight == 1]
    single_scores.sort()
    groups = (
        SortedScores(single_scores, None),
        SortedScores(repeated_scores[order], weight[is_repeated][order]),
    )
    return [group for group in groups if len(group.log10_lr)]


class BinCounts(NamedTuple):
    """A sparse histogram: the total weight and the weighted sum of the scores in each non-empty bin."""

    bin_index: Ints
    weight: Floats
    score_sum: Floats


@dataclass(frozen=True)
class ScoreBins:
    """Histogram bins for more scores than fit in memory: one for each edge, and one for each open interval.

    If every same-source score is an edge, no interval contains both classes, so Cllr_min and EER are exact.
    """

    edges: Floats

    @classmethod
    def from_same_scores(cls, same_log10_lr: Floats) -> Self:
        """Put edges at `same_log10_lr`, every 0.001 within ±10, and in steps of 1% out to ±1e6."""
        inner_edges = np.arange(-10_000, 10_001) / 1000
        outer_edges = round_log10_lr(np.geomspace(10, 1e6, 1200))
        return cls(np.unique(np.concatenate([same_log10_lr, inner_edges, outer_edges, -outer_edges])))

    def __len__(self) -> int:
        return 2 * len(self.edges) + 1

    @cached_property
    def _boundaries(self) -> Floats:
        return np.column_stack([self.edges, np.nextafter(self.edges, np.inf)]).ravel()

    def find_bins(self, log10_lr: Floats) -> Ints:
        """Return the bin index of each element of `log10_lr`."""
        return np.searchsorted(self._boundaries, log10_lr, side="right")

    def count_scores(self, scores: SortedScores) -> BinCounts:
        """Compute the histogram of `scores`."""
        log10_lr, weight = scores
        first_bin, last_bin = self.find_bins(log10_lr[[0, -1]])
        inner_starts = np.searchsorted(log10_lr, self._boundaries[first_bin:last_bin])
        starts = np.concatenate([[0], inner_starts, [len(log10_lr)]])
        sizes = np.diff(starts)
        occupied = np.flatnonzero(sizes)
        if weight is None:
            bin_weights = sizes[occupied].astype(float)
            score_sums = np.add.reduceat(log10_lr, starts[occupied])
        else:
            bin_weights = np.add.reduceat(weight, starts[occupied])
            score_sums = np.add.reduceat(weight * log10_lr, starts[occupied])
        return BinCounts(first_bin + occupied, bin_weights, score_sums)


class TallyAccumulator:
    """Builds a tally from all same-source scores and a stream of different-source histograms."""

    def __init__(self, same_log10_lr: Floats) -> None:
        self.bins = ScoreBins.from_same_scores(same_log10_lr)
        same_counts = np.bincount(self.bins.find_bins(same_log10_lr), minlength=len(self.bins))
        self._same_weight = same_counts.astype(float)
        self._different_weight, self._different_sum = np.zeros((2, len(self.bins)))

    def add(self, counts: BinCounts, scale: float = 1) -> None:
        """Add the different-source histogram `counts`, with its weights multiplied by `scale`."""
        self._different_weight[counts.bin_index] += scale * counts.weight
        self._different_sum[counts.bin_index] += scale * counts.score_sum

    def to_tally(self) -> Tally:
        """Return the tally, in which each interval bin is represented by the mean of its scores."""
        weight = self._different_weight
        log10_lr = np.divide(self._different_sum, weight, out=np.zeros(len(self.bins)), where=weight > 0)
        log10_lr[1::2] = self.bins.edges
        return Tally.from_weights(log10_lr, self._same_weight, weight)
