"""The add-one smoothed frequency table of per-minute counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lr_core.arrays import Floats, Ints


@dataclass(frozen=True)
class FrequencyTable:
    """Frequencies of per-minute counts. Smoothing adds one to observed counts only.

    Attributes
    ----------
    counts : ndarray of shape (n_unique,)
        The distinct counts, in ascending order.
    observed : ndarray of shape (n_unique,)
        The number of minutes with each count.
    """

    counts: Ints
    observed: Ints

    @classmethod
    def from_counts(cls, minute_counts: Floats) -> Self:
        counts, observed = np.unique(minute_counts, return_counts=True)
        return cls(counts.astype(np.int64), observed)

    @property
    def smoothed(self) -> Ints:
        return self.observed + 1

    @property
    def probability(self) -> Floats:
        return self.smoothed / self.smoothed.sum()


PUBLISHED_CLICKS = FrequencyTable(
    counts=np.array([0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 15, 17]),
    observed=np.array([241, 99, 36, 15, 14, 6, 1, 2, 1, 1, 1, 1]),
)
"""Clicks in 418 minutes of 100 speakers, from Aitken's "Evidence evaluation for discrete data"."""
