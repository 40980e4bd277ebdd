"""Gaussian approximation of the likelihood of a recording's log rate, given its counts.

A minute's count is Poisson, at the recording's rate times a gamma factor with mean 1. The total is then
negative binomial, and is sufficient for the rate. That likelihood is replaced by the normal one with the
same posterior mean and variance, which unlike the log of the count is defined at 0.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, gammaln

from lr_core.arrays import Floats, Ints
from lr_core.models.minute_dependence import (
    compute_expected_scatter,
    compute_scatter,
    compute_sum_variance,
    fit_autocorrelation,
)
from lr_core.samples import Samples

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
_MOMENT_WEIGHTS = _WEIGHTS * np.exp(_NODES**2 / 2) * _NODES ** np.arange(3)[:, None]
_DISPERSION_RANGE = (1e-6, 20.0)
_LAG_RANGE = (0.0, 0.6)
"""A higher autocorrelation is not identifiable apart from the recording's level."""
_VARIANCE_RANGE = (0.02, 16.0)
_MIN_PRECISION = 1e-4
_MODE_TOLERANCE = 1e-12


def _compute_log1p(x: Floats) -> Floats:
    """Compute `np.log1p` of finite `x` in half the time, by correcting for the rounding of 1 + `x`."""
    total = 1 + x
    return np.log(total) + (x - (total - 1)) / total


class Overdispersion(NamedTuple):
    """The variance and lag-1 autocorrelation of each minute's gamma factor, for one feature or several."""

    variance: Floats | float
    lag_1: Floats | float

    @classmethod
    def fit(cls, samples: Samples, autocorrelation: bool) -> Self:
        """Fit one-feature `samples` by the moments of their residuals in excess of Poisson noise.

        `lag_1` is 0 unless `autocorrelation` is true.
        """
        minutes = samples.segment_counts
        mean, squares, lag_products = (column[:, 0] for column in compute_scatter(samples))
        squares = squares - (minutes - 1) * mean
        lag_products = lag_products + (minutes - 1) * mean / minutes
        squared_rate = mean * (mean - 1 / minutes)
        variance = lag_1 = 0.0
        for _ in range(4):
            weight = (squared_rate > 0) / (1 + variance * mean) ** 2
            scale = weight * squared_rate / (1 + variance * compute_sum_variance(minutes, lag_1) / minutes**2)
            if autocorrelation:
                lag = fit_autocorrelation(minutes, weight * squares, weight * lag_products, scale, _LAG_RANGE)
                lag_1 = lag.lag_1 * lag.shrinkage_factor
            # One Poisson pseudo-recording regularizes the estimate where events are few.
            expected = scale @ compute_expected_scatter(minutes, lag_1)[0] + 1
            variance = float(np.clip(weight @ squares / expected, *_DISPERSION_RANGE))
        return cls(variance, lag_1)

    def compute_gamma_shape(self, minutes: Floats) -> Floats:
        """Return the shape of the gamma distribution that matches the mean factor over `minutes`."""
        return minutes**2 / (self.variance * compute_sum_variance(minutes, self.lag_1))


class CountLikelihood(NamedTuple):
    """Negative binomial likelihoods of recordings' log rates. The three arrays have equal shapes."""

    events: Floats
    minutes: Floats
    gamma_shape: Floats

    def compute_posterior(
        self, prior_mean: Floats | float, prior_variance: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return the posterior mean and variance under N(`prior_mean`, `prior_variance`).

        Newton's method finds the mode, and Gauss-Hermite quadrature about it gives the moments.
        """
        events, minutes, shape = self
        offset = np.log(minutes / shape)
        precision = 1 / (1 / (events + 0.5) + 1 / shape)
        mode = precision * np.log((events + 0.5) / minutes) + prior_mean / prior_variance
        mode = mode / (precision + 1 / prior_variance)
        for _ in range(12):
            probability = expit(mode + offset)
            precision = (events + shape) * probability * (1 - probability) + 1 / prior_variance
            gradient = events - (events + shape) * probability - (mode - prior_mean) / prior_variance
            step = gradient / precision
            mode = mode + step.clip(-1, 1)
            if not (np.abs(step) > _MODE_TOLERANCE).any():
                break
        sd = precision**-0.5
        nodes = np.multiply.outer(_NODES, sd)
        terms = nodes * (events - (mode - prior_mean) / prior_variance - nodes / (2 * prior_variance))
        terms -= (events + shape) * _compute_log1p(np.exp(mode + offset + nodes))
        terms -= terms.max(axis=0)
        total, first_moment, second_moment = np.tensordot(_MOMENT_WEIGHTS, np.exp(terms), axes=1)
        mean = first_moment / total
        return mode + sd * mean, (second_moment / total - mean**2) / precision

    def to_gaussian(
        self, prior_mean: Floats | float, prior_variance: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return the value and variance of the Gaussian observation that gives the same posterior."""
        mean, variance = self.compute_posterior(prior_mean, prior_variance)
        precision = np.maximum(1 / variance - 1 / prior_variance, _MIN_PRECISION / prior_variance)
        return mean + (mean - prior_mean) / (prior_variance * precision), 1 / precision


def find_unique_likelihoods(
    events: Floats, minutes: Floats, overdispersion: Overdispersion
) -> tuple[CountLikelihood, Ints, Ints]:
    """Deduplicate the likelihoods of `events`, of shape (n_recordings, n_features), in `minutes`.

    Returns the unique likelihoods, the column of each, and the index among them of each element of `events`.
    """
    unique_minutes, minutes_index = np.unique(minutes, return_inverse=True)
    unique_events, events_index = np.unique(events, return_inverse=True)
    shape = len(unique_minutes), len(unique_events), events.shape[1]
    keys = np.ravel_multi_index((minutes_index[:, None], events_index, np.arange(shape[2])), shape)
    unique_keys, inverse = np.unique(keys, return_inverse=True)
    minutes_index, events_index, column = np.unravel_index(unique_keys, shape)
    gamma_shape = overdispersion.compute_gamma_shape(unique_minutes[:, None])[minutes_index, column]
    return (
        CountLikelihood(unique_events[events_index], unique_minutes[minutes_index], gamma_shape),
        column,
        inverse,
    )


def fit_log_rates(events: Floats, minutes: Floats, overdispersion: Overdispersion) -> tuple[Floats, Floats]:
    """Return the maximum-likelihood mean and variance of the log rates of each column of `events`."""
    likelihood, column, inverse = find_unique_likelihoods(events, minutes, overdispersion)
    weight = np.bincount(inverse.ravel()) / len(events)
    initial_mean = np.log((events.sum(axis=0) + 0.5) / minutes.sum())
    mean, variance = initial_mean, np.ones(events.shape[1])
    for _ in range(10):  # Fisher scoring converges much faster than EM where counts are rare.
        posterior_mean, posterior_variance = likelihood.compute_posterior(mean[column], variance[column])
        explained = (1 - np.bincount(column, weight * posterior_variance) / variance).clip(min=_MIN_PRECISION)
        center = np.bincount(column, weight * posterior_mean)
        mean = mean + ((center - mean) / explained).clip(-1, 1)
        spread = np.bincount(column, weight * (posterior_mean - center[column]) ** 2)
        variance = (spread / explained).clip(*_VARIANCE_RANGE)
    has_events = events.any(axis=0)
    return np.where(has_events, mean, initial_mean), np.where(has_events, variance, _VARIANCE_RANGE[0])


def compute_zero_surprisal(
    minutes: Floats, overdispersion: Overdispersion, log_rate_mean: Floats, log_rate_variance: Floats
) -> Floats:
    """Return −ln P(no events in `minutes`), where the log rate is normal. All arrays have one shape."""
    shape = overdispersion.compute_gamma_shape(minutes)
    expected = minutes * np.exp(log_rate_mean + np.multiply.outer(_NODES, np.sqrt(log_rate_variance)))
    probability = _WEIGHTS @ np.exp(-shape * np.log1p(expected / shape)) / _WEIGHTS.sum()
    return -np.log(probability.clip(min=1e-300))


def compute_count_pmf(
    counts: Ints, dispersion: float, components: Iterable[tuple[float, float, float]]
) -> Floats:
    """Return the probability of each of `counts` in one minute.

    The log rate is a Gaussian mixture with `components` (weight, mean, variance), and the minute's gamma
    factor has variance `dispersion`.
    """
    shape, events = 1 / dispersion, counts[:, None]
    ln_coefficient = gammaln(events + shape) - gammaln(shape) - gammaln(events + 1)
    nodes = np.linspace(-7, 7, 2801)
    density = np.exp(-(nodes**2) / 2)
    probabilities = np.zeros(len(counts))
    for weight, mean, variance in components:
        ln_odds = mean + np.sqrt(variance) * nodes - np.log(shape)
        pmf = np.exp(ln_coefficient + events * ln_odds - (events + shape) * np.logaddexp(0, ln_odds))
        probabilities += weight * pmf @ density / density.sum()
    return probabilities
