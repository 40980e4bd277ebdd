"""Within-recording variation of minutes, under a first-order autoregressive (AR(1)) model."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.samples import Samples

PER_MINUTE_MODELS = frozenset({"bernoulli", "empirical", "two-level"})
"""The models that read whole minutes only. The others use a part minute, with its exposure."""

_MIN_Z_SCORE = 3


class Scatter(NamedTuple):
    """Within-sample moments, each of shape (n_samples, n_features).

    Attributes
    ----------
    mean : ndarray
        Mean per minute.
    sum_of_squares : ndarray
        Sum of squared residuals about `mean`.
    lag_products : ndarray
        Sum of the products of adjacent residuals.
    """

    mean: Floats
    sum_of_squares: Floats
    lag_products: Floats


def select_whole_minutes(samples: Samples) -> Samples:
    """Drop the part minutes of `samples`. A sample without a whole minute keeps its first row."""
    if samples.seconds is None:
        return samples
    is_kept = samples.row_exposure >= 1
    is_kept[samples.start_rows[samples.sum_rows(is_kept) == 0]] = True
    segment_counts = samples.sum_rows(is_kept).astype(np.int64)
    return Samples(samples.values[is_kept], segment_counts, samples.speaker, samples.features)


def compute_residuals(samples: Samples) -> Floats:
    """Subtract each sample's mean from its minutes."""
    return samples.values - samples.rates[samples.row_sample_index]


def compute_scatter(samples: Samples) -> Scatter:
    residuals = compute_residuals(samples)
    previous = np.roll(residuals, 1, axis=0) * (samples.row_position > 0)[:, None]
    mean = samples.rates
    return Scatter(mean, samples.sum_rows(residuals**2), samples.sum_rows(residuals * previous))


def compute_sum_variance(minutes: Floats | Ints, lag_1: Floats | float) -> Floats:
    """Return the variance of the sum of `minutes` unit-variance values with autocorrelation `lag_1`."""
    return (minutes * (1 - lag_1**2) - 2 * lag_1 * (1 - np.power(lag_1, minutes))) / (1 - lag_1) ** 2


def compute_expected_scatter(minutes: Floats | Ints, lag_1: Floats | float) -> tuple[Floats, Floats]:
    """Return the expected `sum_of_squares` and `lag_products` of `minutes` unit-variance values.

    Residuals about a short recording's mean are negatively correlated even where `lag_1` is 0.
    """
    sum_variance = compute_sum_variance(minutes, lag_1)
    first_sum_covariance = (1 - np.power(lag_1, minutes)) / (1 - lag_1)
    lag_products = (minutes - 1) * (lag_1 + sum_variance / minutes**2)
    lag_products = lag_products - 2 * (sum_variance - first_sum_covariance) / minutes
    return minutes - sum_variance / minutes, lag_products


@lru_cache(maxsize=8)  # Every feature of a fit has the same `lengths`.
def _tabulate_expected_scatter(
    lengths: tuple[int, ...], bounds: tuple[float, float]
) -> tuple[Floats, Floats, Floats]:
    """Return a grid of lags, and the expected denominator and numerator of `make_lag_solver` on it."""
    minutes, grid = np.array(lengths), np.linspace(*bounds, 200)
    squares, lag_products = compute_expected_scatter(minutes, grid[:, None])
    return grid, squares, lag_products + squares / minutes


def make_lag_solver(minutes: Ints, weight: Floats, bounds: tuple[float, float]) -> Callable[[Floats], Floats]:
    """Return a function from Σ(lag_products + sum_of_squares / minutes) / Σ sum_of_squares to lag 1.

    Each sample's scatter is proportional to its `weight`. The autocorrelation is clipped to `bounds`.
    """
    lengths, inverse = np.unique(minutes, return_inverse=True)
    weight = np.bincount(inverse, weight).astype(float)
    grid, squares, excess = _tabulate_expected_scatter(tuple(lengths.tolist()), bounds)
    ratios = excess @ weight / (squares @ weight).clip(min=np.finfo(float).tiny)
    return lambda ratio: np.interp(ratio, ratios, grid)


class Autocorrelation(NamedTuple):
    """An estimated lag-1 autocorrelation, and its z-score against independence."""

    lag_1: float
    z_score: float

    @property
    def shrinkage_factor(self) -> float:
        """0 while |`z_score`| is at most `_MIN_Z_SCORE`, then increasing towards 1."""
        return 1 - (_MIN_Z_SCORE / max(abs(self.z_score), _MIN_Z_SCORE)) ** 2


def fit_autocorrelation(
    minutes: Ints, sum_of_squares: Floats, lag_products: Floats, weight: Floats, bounds: tuple[float, float]
) -> Autocorrelation:
    """Estimate the lag-1 autocorrelation within `bounds` by moments, from samples of over two `minutes`."""
    is_usable = minutes > 2
    excess = (lag_products + sum_of_squares / minutes)[is_usable]  # Its expectation is 0 under independence.
    if not excess.any() or (total := sum_of_squares[is_usable].sum()) <= 0:
        return Autocorrelation(0.0, 0.0)
    lag_1 = make_lag_solver(minutes[is_usable], weight[is_usable], bounds)(np.array(excess.sum() / total))
    return Autocorrelation(float(lag_1), float(excess.sum() / np.linalg.norm(excess)))


def estimate_correlation(residuals: Floats, degrees_of_freedom: float) -> Floats:
    """Return the correlation matrix of the columns of `residuals`.

    One pseudo-minute per column shrinks it towards the identity, so that it is invertible.
    """
    norms = np.linalg.norm(residuals, axis=0)
    normalized = np.divide(residuals, norms, out=np.zeros_like(residuals), where=norms > 0)
    correlation = normalized.T @ normalized * degrees_of_freedom / (degrees_of_freedom + residuals.shape[1])
    np.fill_diagonal(correlation, 1)
    return correlation
