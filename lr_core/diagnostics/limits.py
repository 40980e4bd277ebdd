"""The range of per-minute means to which a validation applies, and values far outside it."""

from collections.abc import Collection, Mapping

import numpy as np

from lr_core.arrays import Bools, Floats
from lr_core.samples import Samples

_MARGIN_SDS = 1.5
_FENCE_SPREADS = 3
_MIN_COUNT_SPREAD = 1
"""On the square-root scale, on which Poisson noise has a standard deviation of 0.5."""
_MIN_OUTLIER_RATIO = 2.5
"""An outlying count is at least this many times the next lower one. A long tail has no such gap."""
_MEASUREMENT_OUTLIER_SPREADS = 20
"""Real measurements can have far heavier tails than counts, as trace elements in glass do."""


def compute_means(samples: Samples, count_features: Collection[str]) -> Floats:
    """Return each sample's events per minute for `count_features`, and its mean of each measurement.

    A measurement is a level, so a part minute weighs less instead of shortening the divisor alone.
    """
    if samples.seconds is None:
        return samples.rates
    is_count = np.array([feature in count_features for feature in samples.features], dtype=bool)
    weights = np.where(is_count, 1, samples.row_exposure[:, None])
    return samples.sum_rows(samples.values * weights) / samples.exposure[:, None]


def _compute_fences(values: Floats, is_count: bool, spread_count: float) -> tuple[float, float]:
    """Extend the range between the first and the last decile of `values` by `spread_count` times itself."""
    low, high = np.quantile(np.sqrt(values) if is_count else values, [0.1, 0.9])
    if is_count:
        return 0.0, (high + spread_count * max(high - low, _MIN_COUNT_SPREAD)) ** 2
    margin = spread_count * (high - low) or np.inf
    return low - margin, high + margin


def _mark_outlying_values(values: Floats, is_count: bool) -> Bools:
    if not is_count:
        low, high = _compute_fences(values, is_count, _MEASUREMENT_OUTLIER_SPREADS)
        return (values < low) | (values > high)
    ordered, (_, high) = np.sort(values), _compute_fences(values, is_count, _FENCE_SPREADS)
    follows_gap = (ordered[1:] > high) & (ordered[1:] >= _MIN_OUTLIER_RATIO * ordered[:-1])
    return values >= ordered[1:][follows_gap].min(initial=np.inf)


def mark_outliers(samples: Samples, count_features: Collection[str]) -> Bools:
    """Mark the values that are too far from all others to be speech, such as a code for a missing value.

    Parameters
    ----------
    samples : Samples
        The recordings of a population.
    count_features : collection of str
        The features that are counts. The others are measurements.

    Returns
    -------
    ndarray of bool of shape (n_samples, n_features)
        Whether the recording's mean, or its highest count in one minute, is an outlier.
    """
    is_outlier, rates = np.zeros(samples.totals.shape, dtype=bool), compute_means(samples, count_features)
    for column, feature in enumerate(samples.features):
        is_outlier[:, column] = _mark_outlying_values(rates[:, column], feature in count_features)
        if feature in count_features:
            maxima = np.maximum.reduceat(samples.values[:, column], samples.start_rows)
            is_outlier[:, column] |= _mark_outlying_values(maxima, is_count=True)
    return is_outlier


def compute_limits(values: Floats, is_count: bool) -> tuple[float, float]:
    """Extend the range of `values` by a margin, on the square-root scale if `is_count`.

    Values far beyond the deciles are ignored, so that a few errors cannot widen the limits. The limits are
    rounded outwards, so that they do not disclose the value of any population sample.
    """
    low, high = _compute_fences(values, is_count, _FENCE_SPREADS)
    values = values[(values >= low) & (values <= high)]
    if is_count:
        roots = np.sqrt(values)
        margin = max(_MARGIN_SDS * roots.std(), 1)
        low, high = max(roots.min() - margin, 0) ** 2, (roots.max() + margin) ** 2
    else:
        margin = _MARGIN_SDS * values.std() or 1
        low, high = values.min() - margin, values.max() + margin
    step = 10 ** np.floor(np.log10((high - low) / 4))
    return float(f"{np.floor(low / step) * step:.12g}"), float(f"{np.ceil(high / step) * step:.12g}")


def mark_out_of_range(
    samples: Samples, limits: Mapping[str, tuple[float, float]], count_features: Collection[str] | None = None
) -> Bools:
    """Mark the elements of `compute_means` outside `limits`. A feature without limits is never marked.

    By default every feature is one of `count_features`.
    """
    low, high = np.array([limits.get(feature, (-np.inf, np.inf)) for feature in samples.features]).T
    means = compute_means(samples, samples.features if count_features is None else count_features)
    return (means < low) | (means > high)
