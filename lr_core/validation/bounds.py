"""Bounds on the LRs that the validation data support."""

from typing import NamedTuple, Self

import numpy as np

from lr_core.arrays import Floats
from lr_core.metrics.tally import Tally

_CHUNK_SIZE = 2048


class Bounds(NamedTuple):
    """Limits on a log10 LR, with `low <= 0 <= high`."""

    low: float
    high: float

    def intersect(self, other: Self) -> Bounds:
        return Bounds(max(self.low, other.low), min(self.high, other.high))


def compute_elub(tally: Tally) -> Bounds:
    """Compute the empirical lower and upper bounds (ELUB) of Vergeer et al. (2016).

    One misleading LR is added to each class. The bounds are then the ends of the contiguous range of
    thresholds T around 1 in which the LRs give better decisions than a constant LR of 1::

        miss_rate + T * false_alarm_rate <= min(1, T)

    Parameters
    ----------
    tally : Tally
        The LRs. Weights are counts of independent pairs.

    Returns
    -------
    Bounds
        Log10 bounds, or (0, 0) if the condition fails at T = 1.
    """
    positive_start = int(np.searchsorted(tally.log10_lr, 0.0, side="right"))
    same_total, different_total = tally.same.sum() + 1, tally.different.sum() + 1
    miss_count = tally.same[:positive_start].sum() + 1
    false_alarm_count = tally.different[positive_start:].sum() + 1
    if miss_count * different_total + false_alarm_count * same_total > same_total * different_total:
        return Bounds(0.0, 0.0)
    columns = tally.log10_lr, tally.same, tally.different
    log10_lr, same, different = (column[positive_start:] for column in columns)
    high = _find_bound_magnitude(log10_lr, same, different, different_total / same_total)
    log10_lr, same, different = (column[:positive_start][::-1] for column in columns)
    low = 0.0 - _find_bound_magnitude(log10_lr, different, same, same_total / different_total)  # Never −0.0.
    return Bounds(low, high)


def _compute_tail_sums(weights: Floats) -> Floats:
    """Return `weights[i:].sum()` for each i from 0 to `len(weights)` inclusive."""
    return np.cumulative_sum(weights[::-1], include_initial=True)[::-1]


def _find_bound_magnitude(log10_lr: Floats, correct: Floats, misleading: Floats, class_ratio: float) -> float:
    """Find the largest |log10 T| up to which the ELUB condition holds on one side of LR = 1.

    `log10_lr` is ordered by increasing magnitude, with class weights `correct` and `misleading`. Summing the
    weights beyond T, the condition is `|log10 T| <= log10(class_ratio * correct / (misleading + 1))`.
    """

    def compute_limit(correct_tail: Floats, misleading_tail: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log10(class_ratio * correct_tail / (misleading_tail + 1))

    starts = np.arange(0, len(log10_lr), _CHUNK_SIZE)
    ends = np.minimum(starts + _CHUNK_SIZE, len(log10_lr))
    correct_tails = _compute_tail_sums(np.add.reduceat(correct, starts))
    misleading_tails = _compute_tail_sums(np.add.reduceat(misleading, starts))
    # Skip each chunk that satisfies the condition even with the least favourable tail sums of its two ends.
    may_violate = compute_limit(correct_tails[1:], misleading_tails[:-1]) < np.abs(log10_lr[ends - 1])
    for chunk_index in np.flatnonzero(may_violate):
        chunk = slice(starts[chunk_index], ends[chunk_index])
        limits = compute_limit(
            _compute_tail_sums(correct[chunk]) + correct_tails[chunk_index + 1],
            _compute_tail_sums(misleading[chunk]) + misleading_tails[chunk_index + 1],
        )
        violations = np.flatnonzero(limits[:-1] < np.abs(log10_lr[chunk]))
        if len(violations):
            violation_index = chunk.start + violations[0]
            previous_magnitude = abs(log10_lr[violation_index - 1]) if violation_index else 0.0
            return float(max(limits[violations[0]], previous_magnitude))
    return float(abs(log10_lr[-1])) if len(log10_lr) else 0.0


def compute_speaker_bounds(speaker_count: int, paired_speaker_count: int) -> Bounds:
    """Bound the LR to [1 / `paired_speaker_count`, `speaker_count`].

    ELUB treats pairs as independent, and so is too wide where many pairs come from few speakers.
    """
    return Bounds(-float(np.log10(paired_speaker_count)), float(np.log10(speaker_count)))
