"""95% confidence intervals of the metrics.

The sampling unit is the speaker, because pairs that share a speaker are dependent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from lr_core.arrays import Bools, Floats, Ints
from lr_core.metrics.performance import (
    METRIC_NAMES,
    PerformanceMetrics,
    compute_different_source_cost,
)
from lr_core.metrics.tally import ScoreBins
from lr_core.metrics.weighted import compute_weighted_metrics

RESAMPLE_COUNT = 200
MAX_RESAMPLED_PAIRS = 50_000
"""Pairs per class in the bootstrap. Callers with more pairs pass a seeded random sample."""
MIN_BOOTSTRAP_SPEAKERS = 40
"""Speakers with a same-speaker pair that a cross-validation needs for intervals other than that of Cllr."""
_EDGES_PER_CLASS = 250
_CHUNK_PAIRS = 256
_METRIC_MAXIMA = PerformanceMetrics(
    cllr=np.inf,
    cllr_min=1,
    cllr_cal=np.inf,
    eer=0.5,
    dev_pav=np.inf,
    misleading_same=1,
    misleading_different=1,
)


@dataclass(frozen=True)
class SpeakerCosts:
    """Per-speaker sufficient statistics of Cllr and its standard error.

    A different-speaker pair counts for both of its speakers.

    Attributes
    ----------
    same_pair_count, different_pair_count : ndarray of shape (n_speakers,)
        Number of pairs of each class that include the speaker.
    same_cost, different_cost : ndarray of shape (n_speakers,)
        Total log-LR cost of those pairs, in bits.
    """

    same_pair_count: Floats
    same_cost: Floats
    different_pair_count: Floats
    different_cost: Floats

    @classmethod
    def from_pairs(
        cls, control_speaker: Ints, recovered_speaker: Ints, log10_lr: Floats, speaker_count: int = 0
    ) -> Self:
        """Sum the cost of each `log10_lr` by speaker index, into at least `speaker_count` elements."""
        max_index = max(control_speaker.max(initial=0), recovered_speaker.max(initial=0))
        size = max(speaker_count, int(max_index) + 1)
        is_same = control_speaker == recovered_speaker
        cost = compute_different_source_cost(np.where(is_same, -log10_lr, log10_lr))
        different_speakers = np.concatenate([control_speaker[~is_same], recovered_speaker[~is_same]])
        return cls(
            np.bincount(control_speaker[is_same], minlength=size).astype(float),
            np.bincount(control_speaker[is_same], cost[is_same], size).astype(float),
            np.bincount(different_speakers, minlength=size).astype(float),
            np.bincount(different_speakers, np.tile(cost[~is_same], 2), size).astype(float),
        )

    def subtract(self, other: Self) -> SpeakerCosts:
        """Subtract the costs of the same pairs in `other`. The result has the paired standard error."""
        return SpeakerCosts(
            self.same_pair_count,
            self.same_cost - other.same_cost,
            self.different_pair_count,
            self.different_cost - other.different_cost,
        )

    @property
    def speaker_count(self) -> int:
        """Number of speakers with at least one pair."""
        return int(np.count_nonzero(self.same_pair_count + self.different_pair_count))

    @property
    def _class_means(self) -> tuple[float, float]:
        return (
            self.same_cost.sum() / self.same_pair_count.sum(),
            self.different_cost.sum() / self.different_pair_count.sum(),
        )

    @property
    def cllr(self) -> float:
        return float(np.mean(self._class_means))

    @property
    def standard_error(self) -> float:
        """Standard error of `cllr`, from the influence function of each speaker."""
        same_mean, different_mean = self._class_means
        same_residuals = self.same_cost - same_mean * self.same_pair_count
        different_residuals = self.different_cost - different_mean * self.different_pair_count
        influence = same_residuals / (2 * self.same_pair_count.sum())
        influence += different_residuals / self.different_pair_count.sum()
        return float(np.sqrt(influence @ influence * self.speaker_count / (self.speaker_count - 1)))

    @property
    def margin(self) -> float:
        """Half-width of the 95% interval of `cllr`. The second term corrects for small-sample skewness."""
        return _compute_t_quantile(self.speaker_count) * self.standard_error + 0.5 / self.speaker_count


def _compute_t_quantile(speaker_count: int) -> float:
    return float(stdtrit(speaker_count - 1, 0.975))


def _compute_quantiles(values: Floats, levels: Floats) -> Floats:
    """Invert the empirical CDF of `values`. For many `levels`, a sort is faster than `np.quantile`."""
    indices = np.ceil(levels * len(values) - 1).astype(np.int64).clip(min=0)
    return np.sort(values)[indices]


def bootstrap_metric_deviations(
    control_speaker: Ints, recovered_speaker: Ints, log10_lr: Floats, seed: int
) -> Floats:
    """Resample speakers with replacement, and compute the change in each metric.

    A speaker drawn m times gives weight m to their same-speaker pairs. Two copies of one speaker never form
    a different-speaker pair.

    Parameters
    ----------
    control_speaker, recovered_speaker : ndarray of shape (n_pairs,)
        Speaker index on each side of each pair.
    log10_lr : ndarray of shape (n_pairs,)
        Log10 LR of each pair.
    seed : int
        Seed of the random generator.

    Returns
    -------
    ndarray of shape (RESAMPLE_COUNT, n_metrics)
        Each resample's metrics minus those of all pairs. A resample that lacks a class gives a row of NaN.
    """
    speakers, (control, recovered) = np.unique([control_speaker, recovered_speaker], return_inverse=True)
    speaker_count = len(speakers)
    is_same: Bools = control == recovered
    levels = np.linspace(0, 1, _EDGES_PER_CLASS)
    edges = [_compute_quantiles(log10_lr[mask], levels) for mask in (is_same, ~is_same)]
    bins = ScoreBins(np.union1d(edges, [0]))
    all_bins_index = bins.find_bins(log10_lr)
    # NumPy's stable sort is a radix sort for 16-bit integers.
    bin_index = (np.cumsum(np.bincount(all_bins_index) > 0, dtype=np.int16) - 1)[all_bins_index]
    bin_means = np.bincount(bin_index, log10_lr) / np.bincount(bin_index)
    rng = np.random.default_rng(seed)
    draw_counts = np.ones((speaker_count, RESAMPLE_COUNT + 1), dtype=np.float32)  # The last is all speakers.
    for resample in range(RESAMPLE_COUNT):
        draw_counts[:, resample] = np.bincount(
            rng.integers(speaker_count, size=speaker_count), minlength=speaker_count
        )

    def sum_pair_weights(is_selected: Bools, sides: Sequence[Ints]) -> Floats:
        """Return each resample's bin weights. A pair weighs the product of the draw counts of `sides`."""
        pairs = np.flatnonzero(is_selected)
        pairs = pairs[np.argsort(bin_index[pairs], kind="stable")]
        speakers_by_side, subscripts = [side[pairs] for side in sides], ",".join(["pr"] * len(sides)) + "->r"
        # A chunk lies in one bin, and is short enough that its sums are exact in float32.
        is_start = np.diff(bin_index[pairs], prepend=-1) > 0
        is_start[::_CHUNK_PAIRS] = True
        weights = np.zeros((len(bin_means), RESAMPLE_COUNT + 1))
        for start, end in pairwise([*np.flatnonzero(is_start).tolist(), len(pairs)]):
            factors = [draw_counts.take(side[start:end], axis=0) for side in speakers_by_side]
            weights[bin_index[pairs[start]]] += np.einsum(subscripts, *factors)
        return weights.T.copy()

    same, different = sum_pair_weights(is_same, [control]), sum_pair_weights(~is_same, [control, recovered])
    has_both_classes = same.any(axis=1) & different.any(axis=1)
    resampled = np.full((RESAMPLE_COUNT + 1, len(METRIC_NAMES)), np.nan)
    with np.errstate(invalid="ignore"):  # The deviation of an infinite Cllr is inf − inf = NaN.
        resampled[has_both_classes] = compute_weighted_metrics(
            bin_means, same[has_both_classes], different[has_both_classes]
        )
        return resampled[:-1] - resampled[-1]


def compute_intervals(
    estimate: PerformanceMetrics, costs: SpeakerCosts, deviations: Floats, *, is_cross_validated: bool = False
) -> tuple[PerformanceMetrics, PerformanceMetrics]:
    """Compute the 95% confidence interval of each metric.

    PAV is fitted on the evaluated labels, so it biases Cllr_min and EER downwards and Cllr_cal upwards. The
    bootstrap reproduces about half of that bias, which a percentile interval would add to it. The bootstrap
    interval is therefore centred on the estimate, and then extended in the direction opposite to the bias.

    Parameters
    ----------
    estimate : PerformanceMetrics
        Point estimates.
    costs : SpeakerCosts
        Gives the interval of Cllr, and the speaker counts.
    deviations : ndarray of shape (RESAMPLE_COUNT, n_metrics)
        Output of `bootstrap_metric_deviations`. Gives the other intervals.
    is_cross_validated : bool, default False
        Whether the LRs are from models fitted on the same speakers. The bootstrap omits the variation of
        those fits, which dominates in a small or uninformative population. Only Cllr then has an interval.
        devPAV never has one, because it mostly measures the error of those fits.

    Returns
    -------
    low, high : PerformanceMetrics
        Interval limits. NaN for a metric that is not finite in at least half of the resamples.
    """
    offsets = np.full((2, len(estimate)), np.nan)
    for column, metric_deviations in enumerate(deviations.T):
        finite_deviations = metric_deviations[np.isfinite(metric_deviations)]
        if len(finite_deviations) > RESAMPLE_COUNT / 2:
            low, bias, high = np.quantile(finite_deviations, [0.025, 0.5, 0.975])
            t_quantile = _compute_t_quantile(costs.speaker_count)
            centred = np.array([low - bias, high - bias]) * t_quantile / ndtri(0.975)
            offsets[:, column] = centred - 2 * np.array([max(bias, 0), min(bias, 0)])
    offsets[:, 0] = np.array([-1, 1]) * costs.margin if np.isfinite(estimate.cllr) else np.nan
    lows, highs = np.clip(estimate + offsets, 0, _METRIC_MAXIMA)

    # The bootstrap cannot produce an error that was never observed, so each upper limit of an error rate is
    # at least the Clopper-Pearson limit for zero errors among that many speakers.
    speaker_counts = np.array([np.count_nonzero(costs.same_pair_count), costs.speaker_count])
    same_limit, different_limit = (1 - 0.025 ** (1 / speaker_counts)).tolist()
    zero_error_limits = PerformanceMetrics(
        cllr=0,
        cllr_min=0,
        cllr_cal=0,
        eer=min(same_limit / 2, 0.5),
        dev_pav=0,
        misleading_same=same_limit,
        misleading_different=different_limit,
    )
    highs = np.maximum(highs, zero_error_limits)
    if is_cross_validated:
        is_reliable = speaker_counts[0] >= MIN_BOOTSTRAP_SPEAKERS and highs[0] < 1
        omitted = METRIC_NAMES.index("dev_pav") if is_reliable else slice(1, None)
        lows[omitted] = highs[omitted] = np.nan
    return PerformanceMetrics(*lows.tolist()), PerformanceMetrics(*highs.tolist())
