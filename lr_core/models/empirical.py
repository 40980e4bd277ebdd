"""Aitken's empirical statistic, which is large where two samples have similar and rare per-minute counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lr_core.arrays import LN_10, Floats, Ints
from lr_core.models.base import FitOptions, Model, Parameter
from lr_core.models.frequencies import FrequencyTable
from lr_core.models.minute_dependence import select_whole_minutes
from lr_core.samples import Samples

MAX_MINUTES = 600
"""Profiles are padded to the longest sample, so this limits their width."""


@dataclass(frozen=True)
class Empirical(Model):
    """exp(−Σ(xk − yk)²) / (Π p(xk) Π p(yk)), over the minutes that both samples have.

    This is a score, not an LR, and needs calibration. If N is the smoothed total and the pair has u counts
    that are absent from the table, each of those has probability 1/(N + u), and the others are renormalized.

    Attributes
    ----------
    counts, observed : ndarray of shape (n_unique,)
        The `FrequencyTable` of the training minutes.
    """

    name = "empirical"
    stored_fields: ClassVar = {"counts": "counts", "observed": "observed"}

    counts: Ints
    observed: Ints

    @staticmethod
    def compute_profiles(samples: Samples) -> Floats:
        """Return the counts in the whole minutes of `samples`, padded with −1."""
        samples = select_whole_minutes(samples)
        is_used = samples.row_position < MAX_MINUTES
        profiles = np.full((len(samples), min(int(samples.segment_counts.max()), MAX_MINUTES)), -1.0)
        profiles[samples.row_sample_index[is_used], samples.row_position[is_used]] = samples.values[
            is_used, 0
        ]
        return profiles

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        table = FrequencyTable.from_counts(select_whole_minutes(samples).values)
        return cls(table.counts, table.observed)

    @property
    def _smoothed(self) -> Ints:
        return FrequencyTable(self.counts, self.observed).smoothed

    def prepare_profiles(self, profiles: Floats) -> Floats:
        """Expand each minute of `profiles` to (mask, count, one-sample term, first unseen occurrence)."""
        sample, minute = np.nonzero(profiles >= 0)
        counts = profiles[sample, minute]
        index = np.searchsorted(self.counts, counts).clip(max=len(self.counts) - 1)
        is_seen = self.counts[index] == counts
        terms = -(counts**2) - np.log(self._smoothed)[index] * is_seen
        prepared = np.zeros((*profiles.shape, 4))
        for position, values in enumerate((np.ones(len(counts)), counts, terms)):
            prepared[sample, minute, position] = values
        if not is_seen.all():
            sample, minute = sample[~is_seen], minute[~is_seen]
            _, first = np.unique([sample, counts[~is_seen]], axis=1, return_index=True)
            prepared[sample[first], minute[first], 3] = 1
        return prepared.reshape(len(profiles), -1)

    def pool_samples(self, samples: Samples) -> Floats:
        """Concatenate `samples` into one prepared row."""
        joined = Samples.from_single_sample(select_whole_minutes(samples).values, samples.features)
        return self.prepare_profiles(self.compute_profiles(joined))

    def score_blocks(self, control: Floats, recovered: Floats) -> Floats:
        width = min(control.shape[2], recovered.shape[2])
        x_mask, x, x_terms, x_unseen = (np.ascontiguousarray(control[..., k:width:4]) for k in range(4))
        y_mask, y, y_terms, y_unseen = (np.ascontiguousarray(recovered[..., k:width:4]) for k in range(4))
        common_minutes = x_mask @ y_mask.mT
        total = self._smoothed.sum()
        if x_unseen.any() or y_unseen.any():
            total = total + x_unseen @ y_mask.mT + x_mask @ y_unseen.mT
        # An unseen count that both samples have is added to the total once.
        for count in np.intersect1d(x[x_unseen > 0], y[y_unseen > 0]):
            total -= ((x_unseen * (x == count)) @ y_mask.mT) * (x_mask @ (y_unseen * (y == count)).mT)
        return (
            2 * (x @ y.mT) + (x_terms @ y_mask.mT + x_mask @ y_terms.mT) + 2 * common_minutes * np.log(total)
        ) / LN_10

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        return [Parameter(features[0], "smoothed total", float(self._smoothed.sum()))]
