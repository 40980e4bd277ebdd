"""Protection against a transcription convention or a setting that the population does not have.

Two samples that share such a condition resemble each other whoever spoke them, and two that differ in it do
not. Each mismatch statistic is standardized by its median and 95th percentile among held-out pairs of similar
length. Its excess over a threshold adds to a reduction r, and the log LR is multiplied by (1 − r)². A
pair with r >= 1, for either sign of the log LR, is refused.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lr_core.arrays import Floats
from lr_core.models.ngram.comparison import PairStatistics
from lr_core.models.ngram.regression import compute_pair_reliability


class _Rule(NamedTuple):
    threshold: float
    """Standardized value from which the statistic reduces the log LR."""
    slope: float
    """Reduction for each further unit."""
    min_spread: float
    """Floor on the difference between the two percentiles, which can be 0 among short samples."""
    signs: tuple[int, ...]
    """The signs of the log LRs that the mismatch can exaggerate."""


RULES = {
    "shared_absence": _Rule(0.3, 0.32, 0.5, (1,)),
    "shared_excess": _Rule(0.4, 0.33, 0.2, (1,)),
    "novelty": _Rule(0.5, 0.25, 0.2, (1, -1)),
    "unequal_absence": _Rule(0.75, 0.3, 0.5, (-1,)),
}
_RETENTION_EXPONENT = 2
_KNOT_COUNT = 4


def _compute_log_reliability(statistics: PairStatistics, max_length: float) -> Floats:
    control, recovered = compute_pair_reliability(statistics, max_length)
    return np.asarray(np.log(control) + np.log(recovered))


@dataclass(frozen=True)
class Guard:
    """Percentiles of the mismatch statistics among held-out pairs, as piecewise linear functions of length.

    Attributes
    ----------
    knots : ndarray of shape (n_knots,)
        Ascending values of the log of the product of the samples' reliabilities.
    medians, spreads : ndarray of shape (n_rules, n_knots)
        The median, and the 95th percentile minus the median.
    """

    knots: Floats
    medians: Floats
    spreads: Floats

    @classmethod
    def fit(cls, statistics: PairStatistics, weights: Floats, max_length: float) -> Self:
        """Fit on held-out pairs, whose `weights` are equal for the two classes."""
        position = _compute_log_reliability(statistics, max_length)
        levels = np.arange(1, _KNOT_COUNT) / _KNOT_COUNT
        bins = np.searchsorted(
            np.quantile(position, levels, weights=weights, method="inverted_cdf"), position
        )
        masks = [bins == index for index in np.unique(bins[weights > 0])]
        knots = np.array([np.average(position[mask], weights=weights[mask]) for mask in masks])
        percentiles = np.array(
            [
                [
                    np.quantile(values[mask], [0.5, 0.95], weights=weights[mask], method="inverted_cdf")
                    for mask in masks
                ]
                for values in (getattr(statistics, name) for name in RULES)
            ]
        )
        min_spreads = np.array([[rule.min_spread] for rule in RULES.values()])
        return cls(knots, percentiles[..., 0], np.maximum(np.diff(percentiles)[..., 0], min_spreads))

    def standardize_statistics(self, statistics: PairStatistics, max_length: float) -> list[Floats]:
        """Scale each statistic of `RULES` so that its median is 0 and its 95th percentile is 1."""
        position = _compute_log_reliability(statistics, max_length)
        return [
            (getattr(statistics, name) - np.interp(position, self.knots, medians))
            / np.interp(position, self.knots, spreads)
            for name, medians, spreads in zip(RULES, self.medians, self.spreads, strict=True)
        ]

    def compute_reductions(self, statistics: PairStatistics, max_length: float) -> Floats:
        """Return the reduction by each of `RULES`, along the first axis."""
        standardized = self.standardize_statistics(statistics, max_length)
        return np.array(
            [
                rule.slope * (values - rule.threshold).clip(min=0)
                for rule, values in zip(RULES.values(), standardized, strict=True)
            ]
        )

    def compute_retention(self, statistics: PairStatistics, max_length: float) -> Floats:
        """Return the retained fraction of a positive and of a negative log LR, along the first axis."""
        reductions = self.compute_reductions(statistics, max_length)
        positive, negative = (
            1 - reductions[[sign in rule.signs for rule in RULES.values()]].sum(axis=0) for sign in (1, -1)
        )
        is_refused = np.minimum(positive, negative) <= 0
        return np.where(is_refused, 0, [positive, negative]) ** _RETENTION_EXPONENT
