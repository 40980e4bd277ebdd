"""Tests for distribution shift between new recordings and the existing population."""

from typing import NamedTuple

import numpy as np

from lr_core.arrays import Bools, Floats
from lr_core.diagnostics.significance import (
    compute_paired_p_value,
    compute_speaker_means,
    compute_welch_p_value,
)
from lr_core.models.minute_dependence import select_whole_minutes
from lr_core.samples import Samples

MIN_SPEAKERS = 3
_FLAG_THRESHOLDS = {
    "rate": ((0.05, 1.5), (0.001, 1.2)),
    "share of zeros": ((0.001, 1.2),),
    "dispersion": ((0.001, 1.2),),
}
"""Alternative (maximum p-value, minimum ratio) criteria. Rates shift LRs, so they have a second one."""


class DriftStatistic(NamedTuple):
    """One statistic of one feature in the baseline and the new recordings.

    Attributes
    ----------
    feature : str
        Feature name.
    statistic : {"rate", "share of zeros", "dispersion"}
        The per-recording statistic.
    before, new : float
        Mean of the speaker means in each group. NaN if either has fewer than `MIN_SPEAKERS` speakers.
    p_value : float
        Two-sided p-value of the difference.
    flagged : bool
        Whether the difference is both significant and large.
    """

    feature: str
    statistic: str
    before: float
    new: float
    p_value: float
    flagged: bool


class DriftTest:
    """Compares groups of recordings by the rate, zero fraction and dispersion of each count feature."""

    def __init__(self, counts: Samples) -> None:
        counts = select_whole_minutes(counts)
        lengths, rates = counts.segment_counts[:, None], counts.rates
        sum_of_squares = (counts.sum_rows(counts.values**2) - lengths * rates**2).clip(min=0)
        dispersion = np.full(rates.shape, np.nan)
        np.divide(sum_of_squares, (lengths - 1) * rates, out=dispersion, where=rates > 0)
        self._counts = counts
        self._statistics = {
            "rate": rates,
            "share of zeros": counts.sum_rows(counts.values == 0) / lengths,
            "dispersion": dispersion,
        }

    def compare_groups(self, is_new: Bools, is_baseline: Bools) -> list[DriftStatistic]:
        """Test every statistic of every feature between the recordings in `is_new` and `is_baseline`."""
        return [
            self._compare_statistic(feature, statistic, values[:, column], is_new, is_baseline)
            for column, feature in enumerate(self._counts.features)
            for statistic, values in self._statistics.items()
        ]

    def _compare_statistic(
        self, feature: str, statistic: str, values: Floats, is_new: Bools, is_baseline: Bools
    ) -> DriftStatistic:
        (new_speakers, new), (baseline_speakers, baseline) = (
            compute_speaker_means(self._counts.speaker[mask], values[mask])
            for mask in (is_new & ~np.isnan(values), is_baseline & ~np.isnan(values))
        )
        if min(len(new), len(baseline)) < MIN_SPEAKERS:
            return DriftStatistic(feature, statistic, np.nan, np.nan, np.nan, False)
        # The square root reduces skewness. Speakers in both groups allow a more powerful paired test.
        p_values = [compute_welch_p_value(np.sqrt(new), np.sqrt(baseline))]
        _, new_indices, baseline_indices = np.intersect1d(
            new_speakers, baseline_speakers, return_indices=True
        )
        if len(new_indices) >= MIN_SPEAKERS:
            differences = np.sqrt(new[new_indices]) - np.sqrt(baseline[baseline_indices])
            p_values.append(compute_paired_p_value(differences))
        # Bonferroni correction for both directions of each one-sided test.
        p_value = min(1, 2 * len(p_values) * min(min(p, 1 - p) for p in p_values))
        low, high = sorted([baseline.mean(), new.mean()])
        is_flagged = any(
            p_value < max_p_value and high > min_ratio * low
            for max_p_value, min_ratio in _FLAG_THRESHOLDS[statistic]
        )
        return DriftStatistic(
            feature, statistic, float(baseline.mean()), float(new.mean()), p_value, is_flagged
        )
