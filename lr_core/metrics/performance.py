"""Performance metrics and curves of a tally of LRs."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from lr_core.arrays import LN_2, LN_10, Floats, Ints
from lr_core.metrics.tally import Tally, make_chunk_slices

METRIC_NAMES = ("cllr", "cllr_min", "cllr_cal", "eer", "dev_pav", "misleading_same", "misleading_different")
"""Stored column name of each field of `PerformanceMetrics`, in field order."""


class PerformanceMetrics(NamedTuple):
    """Performance of a set of LRs. Lower is better for every metric.

    Attributes
    ----------
    cllr : float
        Log-likelihood-ratio cost in bits.
    cllr_min : float
        Cllr after the optimal monotone recalibration (discrimination loss).
    cllr_cal : float
        `cllr - cllr_min` (calibration loss).
    eer : float
        Equal error rate on the ROC convex hull.
    dev_pav : float
        Mean absolute deviation of the PAV transform from the identity, in log10 units. NaN if the classes
        do not overlap.
    misleading_same : float
        Proportion of same-source LRs below 1.
    misleading_different : float
        Proportion of different-source LRs above 1.
    """

    cllr: float
    cllr_min: float
    cllr_cal: float
    eer: float
    dev_pav: float
    misleading_same: float
    misleading_different: float

    def to_dict(self) -> dict[str, float]:
        return dict(zip(METRIC_NAMES, self, strict=True))


class PavBlocks(NamedTuple):
    """The constant blocks of an isotonic regression: start index in the tally, and fraction of each class."""

    starts: Ints
    same: Floats
    different: Floats

    @property
    def log10_lr(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log10(self.same) - np.log10(self.different)


def compute_different_source_cost(log10_lr: Floats) -> Floats:
    """Compute log2(1 + LR) without overflow. Negate `log10_lr` for the cost of a same-source pair."""
    ln_lr = log10_lr * LN_10
    return (np.maximum(ln_lr, 0) + np.log1p(np.exp(-np.abs(ln_lr)))) / LN_2


def _find_finite_range(tally: Tally) -> tuple[int, int]:
    """Return the start and end index of the finite values in `tally`."""
    return int(tally.log10_lr.searchsorted(-np.inf, "right")), int(tally.log10_lr.searchsorted(np.inf))


def _sum_products(weights: Floats, values: Floats) -> float:
    """Compute `weights @ values` without BLAS, whose rounding depends on its thread count."""
    return np.einsum("i,i", weights, values)


def compute_ece(tally: Tally, prior: float) -> float:
    """Compute the empirical cross-entropy.

    Parameters
    ----------
    tally : Tally
        The LRs.
    prior : float
        Prior probability of the same-source hypothesis, strictly between 0 and 1.

    Returns
    -------
    float
        Cross-entropy in bits. Infinite if a same-source LR is 0 or a different-source LR is infinite.
    """
    start, end = _find_finite_range(tally)
    if tally.same[:start].any() or tally.different[end:].any():
        return np.inf
    log10_lr, same, different = tally.log10_lr[start:end], tally.same[start:end], tally.different[start:end]
    same_nats = different_nats = 0.0
    for chunk in make_chunk_slices(len(log10_lr)):
        ln_odds = log10_lr[chunk] * LN_10 + np.log(prior / (1 - prior))
        # Both classes incur `base_loss`. The class that the posterior odds oppose also incurs |ln_odds|.
        base_loss = np.log1p(np.exp(-np.abs(ln_odds)))
        zero_index = ln_odds.searchsorted(0.0)
        same_excess = -_sum_products(same[chunk][:zero_index], ln_odds[:zero_index])
        different_excess = _sum_products(different[chunk][zero_index:], ln_odds[zero_index:])
        same_nats += _sum_products(same[chunk], base_loss) + same_excess
        different_nats += _sum_products(different[chunk], base_loss) + different_excess
    nats = prior * same_nats / tally.same.sum() + (1 - prior) * different_nats / tally.different.sum()
    return float(nats) / LN_2


def compute_cllr(tally: Tally) -> float:
    """Compute the log-LR cost of `tally` in bits: 0 for a perfect system, 1 for a constant LR of 1."""
    return compute_ece(tally, 0.5)


def _pool_violators(starts: Ints, same: Floats, different: Floats) -> tuple[Ints, Floats, Floats]:
    """Merge adjacent blocks until the proportion `same / (same + different)` is increasing."""
    weight = same + different
    first_indices = isotonic_regression(same / weight, weights=weight).blocks[:-1]
    return (
        starts[first_indices],
        np.add.reduceat(same, first_indices),
        np.add.reduceat(different, first_indices),
    )


def _pool_chunk(tally: Tally, chunk: slice) -> tuple[Ints, Floats, Floats]:
    """Pool adjacent violators within `chunk` of `tally`."""
    same, different = tally.same[chunk], tally.different[chunk]
    # A block can start only where same-source weight follows different-source weight.
    starts = np.flatnonzero(np.concatenate([[True], (same[1:] > 0) & (different[:-1] > 0)]))
    return _pool_violators(
        chunk.start + starts, np.add.reduceat(same, starts), np.add.reduceat(different, starts)
    )


def fit_pav(tally: Tally) -> PavBlocks:
    """Fit the optimal monotone recalibration with the pool-adjacent-violators (PAV) algorithm.

    Parameters
    ----------
    tally : Tally
        The LRs.

    Returns
    -------
    PavBlocks
        The blocks, which are also the segments of the ROC convex hull.
    """
    # The result does not depend on the order of pooling, so each chunk is pooled separately first.
    chunk_blocks = [_pool_chunk(tally, chunk) for chunk in make_chunk_slices(len(tally.log10_lr))]
    if len(chunk_blocks) == 1:
        starts, same, different = chunk_blocks[0]
    else:
        starts, same, different = _pool_violators(*map(np.concatenate, zip(*chunk_blocks, strict=True)))
    return PavBlocks(starts, same / same.sum(), different / different.sum())


def _compute_cllr_min(blocks: PavBlocks) -> float:
    total = blocks.same + blocks.different
    nats = xlogy(blocks.same, blocks.same / total) + xlogy(blocks.different, blocks.different / total)
    return min(abs(float(nats.sum())) / (2 * LN_2), 1.0)


def _compute_eer(blocks: PavBlocks) -> float:
    miss_rate = np.cumulative_sum(blocks.same, include_initial=True)
    false_alarm_rate = 1 - np.cumulative_sum(blocks.different, include_initial=True)
    return float(np.interp(0, miss_rate - false_alarm_rate, miss_rate))


def compute_pav_line(tally: Tally, blocks: PavBlocks) -> tuple[Floats, Floats]:
    """Return the finite vertices (x, y) of the step function from the log10 LRs of `tally` to `blocks`."""
    last_indices = np.append(blocks.starts[1:], len(tally.log10_lr)) - 1
    start, end = _find_finite_range(tally)
    is_finite = np.isfinite(blocks.log10_lr) & (last_indices >= start) & (blocks.starts < end) & (start < end)
    vertices = np.column_stack([blocks.starts, last_indices])[is_finite].ravel().clip(start, end - 1)
    return tally.log10_lr[vertices], np.repeat(blocks.log10_lr[is_finite], 2)


def compute_mean_deviations(start: Floats, end: Floats) -> Floats:
    """Return the mean absolute value along each line segment from `start` to `end`."""
    means = (np.abs(start) + np.abs(end)) / 2
    # A segment that crosses zero encloses two triangles instead of a trapezoid.
    is_crossing = start * end < 0
    means[is_crossing] = (start**2 + end**2)[is_crossing] / (4 * means[is_crossing])
    return means


def _compute_dev_pav(tally: Tally, blocks: PavBlocks) -> float:
    """Compute the mean absolute deviation of the PAV line from the identity."""
    is_finite_block, is_infinite_lr = np.isfinite(blocks.log10_lr[[0, -1]]), np.isinf(tally.log10_lr[[0, -1]])
    if (is_finite_block & is_infinite_lr).any():  # The line has a horizontal segment of infinite length.
        return np.inf
    x, y = compute_pav_line(tally, blocks)
    if not len(x):
        return np.nan
    deviation = y - x
    if x[0] == x[-1]:
        return float(abs(deviation[0]))
    return float(np.average(compute_mean_deviations(deviation[:-1], deviation[1:]), weights=np.diff(x)))


def compute_metrics(tally: Tally) -> PerformanceMetrics:
    """Compute all scalar performance metrics.

    Parameters
    ----------
    tally : Tally
        The LRs.

    Returns
    -------
    PerformanceMetrics
    """
    blocks = fit_pav(tally)
    cllr, cllr_min = compute_cllr(tally), _compute_cllr_min(blocks)
    negative_end = tally.log10_lr.searchsorted(0.0, "left")
    positive_start = tally.log10_lr.searchsorted(0.0, "right")
    return PerformanceMetrics(
        cllr=cllr,
        cllr_min=cllr_min,
        cllr_cal=max(cllr - cllr_min, 0.0),
        eer=_compute_eer(blocks),
        dev_pav=_compute_dev_pav(tally, blocks),
        misleading_same=float(tally.same[:negative_end].sum() / tally.same.sum()),
        misleading_different=float(tally.different[positive_start:].sum() / tally.different.sum()),
    )


def compute_error_rates(tally: Tally, log10_thresholds: Floats) -> tuple[Floats, Floats]:
    """Compute the error rates of deciding "same source" for LRs above a threshold.

    Parameters
    ----------
    tally : Tally
        The LRs.
    log10_thresholds : ndarray of shape (n_thresholds,)
        Decision thresholds.

    Returns
    -------
    miss_rate : ndarray of shape (n_thresholds,)
        Proportion of same-source LRs at or below each threshold.
    false_alarm_rate : ndarray of shape (n_thresholds,)
        Proportion of different-source LRs above each threshold.
    """
    index = np.searchsorted(tally.log10_lr, log10_thresholds, side="right")
    same = np.cumulative_sum(tally.same, include_initial=True)
    different = np.cumulative_sum(tally.different, include_initial=True)
    return same[index] / same[-1], (different[-1] - different[index]) / different[-1]


def compute_tippett_curves(tally: Tally) -> dict[str, tuple[Floats, Floats]]:
    """Compute the steps of the two curves of a Tippett plot.

    Parameters
    ----------
    tally : Tally
        The LRs.

    Returns
    -------
    dict of str to (ndarray, ndarray)
        For "same", each same-source log10 LR and the proportion at or below it. For "different", each
        different-source log10 LR and the proportion at or above it.
    """
    has_same, has_different = tally.same > 0, tally.different > 0
    at_or_below = np.cumsum(tally.same[has_same])
    at_or_above = np.cumsum(tally.different[has_different][::-1])[::-1]
    return {
        "same": (tally.log10_lr[has_same], at_or_below / at_or_below[-1]),
        "different": (tally.log10_lr[has_different], at_or_above / at_or_above[0]),
    }
