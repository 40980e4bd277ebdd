"""Agreement between two coders who coded the same recordings."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, stdtrit

from lr_core.arrays import Floats, Ints


class Estimate(NamedTuple):
    """A statistic with its 95% confidence interval. NaN where the data do not identify it."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def compute_icc(first: Floats, second: Floats) -> Estimate:
    """Compute the intraclass correlation for absolute agreement of single ratings, ICC(2,1) or ICC(A,1).

    Unlike Pearson's correlation, it is low if one coder's values are systematically lower. The interval is
    the F approximation with Satterthwaite's degrees of freedom, which treats recordings as independent.

    Parameters
    ----------
    first, second : ndarray of shape (n_recordings,)
        The value of each recording according to each coder.

    Returns
    -------
    Estimate
        NaN if there are fewer than two recordings, or all values are equal.
    """
    n = len(first)
    if n < 2:
        return Estimate()
    recording_mean_square = (first + second).var(ddof=1) / 2
    coder_mean_square = n * (first - second).mean() ** 2 / 2
    error_mean_square = (first - second).var(ddof=1) / 2
    total = recording_mean_square + error_mean_square + 2 * (coder_mean_square - error_mean_square) / n
    if not total > 0:
        return Estimate()
    icc = float((recording_mean_square - error_mean_square) / total)
    if icc >= 1:
        return Estimate(1.0, 1.0, 1.0)

    coder_term = 2 * icc / (n * (1 - icc)) * coder_mean_square
    error_term = (1 + 2 * icc * (n - 1) / (n * (1 - icc))) * error_mean_square
    disagreement = 2 * coder_mean_square + (n - 2) * error_mean_square
    with np.errstate(divide="ignore", invalid="ignore"):
        degrees_of_freedom = (coder_term + error_term) ** 2 / (coder_term**2 + error_term**2 / (n - 1))
        scaled = recording_mean_square / fdtri(n - 1, degrees_of_freedom, np.array([0.975, 0.025]))
        low, high = n * (scaled - error_mean_square) / (disagreement + n * scaled)
    return Estimate(icc, float(np.maximum(low, -1)), float(high))


def compute_rate_ratio(first: Floats, second: Floats, speaker: Ints) -> Estimate:
    """Compute the ratio of the second coder's event total to the first coder's.

    Parameters
    ----------
    first, second : ndarray of shape (n_recordings,)
        Events in the same speech according to each coder.
    speaker : ndarray of shape (n_recordings,)
        Speaker index of each recording. The interval uses the delta method with speakers as clusters.

    Returns
    -------
    Estimate
        NaN if the first coder found no event. The interval needs two speakers and an event by each coder.
    """
    if not first.sum() > 0:
        return Estimate()
    ratio = float(second.sum() / first.sum())
    speakers, index = np.unique(speaker, return_inverse=True)
    if len(speakers) < 2 or not ratio:
        return Estimate(ratio)
    influence = np.bincount(index, second / second.sum() - first / first.sum())
    standard_error = np.sqrt(influence @ influence * len(speakers) / (len(speakers) - 1))
    factor = float(np.exp(stdtrit(len(speakers) - 1, 0.975) * standard_error))
    return Estimate(ratio, ratio / factor, ratio * factor)
