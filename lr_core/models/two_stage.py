"""The two-stage approach that LRs replace: a match test, then the match's rarity. For comparison only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import bdtr, chdtri

from lr_core.arrays import Bools, Floats, find_unique_rows
from lr_core.models.base import FitOptions, Model, Parameter
from lr_core.models.poisson_gamma import PoissonGamma
from lr_core.samples import Samples

_MIN_CHI_SQUARED_EXPECTED_COUNT = 5


def match_rates(x: Floats, y: Floats, significance: float) -> Bools:
    """Return where a test at level `significance` does not reject equal rates in `x` and `y`.

    The last axis of both holds (events, minutes). The test is chi-squared, or the exact equal-tailed
    binomial test where an expected count is small.
    """
    x_events, x_minutes, y_events, y_minutes = np.broadcast_arrays(x[..., 0], x[..., 1], y[..., 0], y[..., 1])
    events, minutes = x_events + y_events, x_minutes + y_minutes
    difference = x_events * y_minutes - y_events * x_minutes
    is_match = difference**2 <= chdtri(1, significance) * events * (x_minutes * y_minutes)
    is_small = events * np.minimum(x_minutes, y_minutes) < _MIN_CHI_SQUARED_EXPECTED_COUNT * minutes
    trials = events[is_small].astype(np.int64)
    tails = [
        bdtr(side_events[is_small], trials, side_minutes[is_small] / minutes[is_small])
        for side_events, side_minutes in ((x_events, x_minutes), (y_events, y_minutes))
    ]
    is_match[is_small] = 2 * np.minimum(*tails) >= significance
    return is_match


@dataclass(frozen=True)
class TwoStage(Model):
    """A match scores the reciprocal of the add-one smoothed fraction of training samples that also match.

    The larger of the two samples' fractions is used, which is symmetric and conservative. An exclusion
    scores `significance`, the probability of excluding the true speaker.

    Attributes
    ----------
    significance : float
        Significance level of the match test.
    training_profiles : ndarray of shape (n_unique, 2)
        The distinct (events, minutes) of the training samples.
    profile_counts : ndarray of shape (n_unique,)
        The number of training samples with each profile.
    """

    name = "two-stage"
    stored_fields: ClassVar = {
        "significance": "significance",
        "training": "training_profiles",
        "copies": "profile_counts",
    }

    significance: float
    training_profiles: Floats
    profile_counts: Floats

    compute_profiles = staticmethod(PoissonGamma.compute_profiles)

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        unique_profiles, inverse = find_unique_rows(cls.compute_profiles(samples))
        return cls(options.significance, unique_profiles, np.bincount(inverse).astype(float))

    def prepare_profiles(self, profiles: Floats) -> Floats:
        match_count = (
            match_rates(profiles[:, None], self.training_profiles, self.significance) @ self.profile_counts
        )
        return np.column_stack([profiles, np.log10((self.profile_counts.sum() + 1) / (match_count + 1))])

    def score_blocks(self, control: Floats, recovered: Floats) -> Floats:
        x, y = control[:, :, None], recovered[:, None]
        log10_rarity = np.minimum(x[..., 2], y[..., 2])
        return np.where(match_rates(x, y, self.significance), log10_rarity, np.log10(self.significance))

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        return [Parameter(features[0], "significance", self.significance)]

    @property
    def discloses_speakers(self) -> bool:
        return True
