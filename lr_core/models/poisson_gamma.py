"""Aitken's Poisson-gamma model: each speaker has one rate, and rates are Gamma(shape α, rate β)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import digamma, gammaln, polygamma, xlogy
lazy from scipy.optimize import brentq

from lr_core.arrays import LN_10, Floats, Ints, find_unique_rows
from lr_core.errors import DomainError
from lr_core.models.base import FitOptions, Model, Parameter
from lr_core.models.conjugate import compute_standard_errors, sum_by_speaker
from lr_core.samples import Samples

_ALPHA_RANGE = (1e-6, 1e5)


def _compute_ln_marginal(totals: Floats, minutes: Floats, alpha: float, beta: float) -> Floats:
    """Return ln P(`totals` events in `minutes`), without the factorials that cancel in an LR."""
    return (
        gammaln(alpha + totals)
        - gammaln(alpha)
        - alpha * np.log1p(minutes / beta)
        - totals * np.log(beta + minutes)
    )


def _fit_by_likelihood(totals: Floats, minutes: Floats, weight: Floats) -> tuple[float, float] | None:
    """Solve the two score equations for (α, β). None means that the maximum is at α → ∞."""
    max_rate = (totals / minutes).max()

    def solve_beta(alpha: float) -> float:
        def compute_mean_gradient(mean: float) -> float:
            return float(weight @ ((totals - mean * minutes) / (alpha + mean * minutes)))

        return alpha / brentq(compute_mean_gradient, 0, 2 * max_rate, xtol=1e-300)

    def compute_alpha_gradient(ln_alpha: float) -> float:
        alpha = np.exp(ln_alpha)
        return weight @ (digamma(alpha + totals) - digamma(alpha) - np.log1p(minutes / solve_beta(alpha)))

    low, high = np.log(_ALPHA_RANGE)
    if compute_alpha_gradient(high) >= 0:
        return None
    alpha = float(
        np.exp(brentq(compute_alpha_gradient, low, high) if compute_alpha_gradient(low) > 0 else low)
    )
    return alpha, solve_beta(alpha)


def _fit_by_moments(totals: Floats, minutes: Floats) -> tuple[float, float] | None:
    """Estimate (α, β) from the variance of `totals` / `minutes` in excess of Poisson noise, if any."""
    rates = totals / minutes
    variance = rates.var(ddof=1) - rates.mean() * np.mean(1 / minutes)
    return convert_moments_to_gamma(rates.mean(), variance) if variance > 0 else None


def _compute_information(
    totals: Floats, minutes: Floats, weight: Floats, alpha: float, beta: float
) -> Floats:
    """Return the observed information matrix at (`alpha`, `beta`)."""
    alpha_term = weight @ (polygamma(1, alpha) - polygamma(1, alpha + totals))
    beta_term = weight @ (alpha / beta**2 - (alpha + totals) / (beta + minutes) ** 2)
    cross_term = weight @ (1 / (beta + minutes) - 1 / beta)
    return np.array([[alpha_term, cross_term], [cross_term, beta_term]])


def convert_moments_to_gamma(mean: float, variance: float) -> tuple[float, float]:
    """Return (α, β) of the gamma distribution with this `mean` and `variance`."""
    return float(mean**2 / variance), float(mean / variance)


@dataclass(frozen=True)
class PoissonGamma(Model):
    """ln LR = m(tx + ty, kx + ky) − m(tx, kx) − m(ty, ky), for t events in k minutes.

    m(t, k) = lnΓ(α + t) − lnΓ(α) + α ln β − (α + t) ln(β + k).

    Attributes
    ----------
    mean : float
        Mean rate α/β, in events per minute.
    alpha : float or None
        Shape α. None is the limit α → ∞, where speakers do not differ and every LR is 1.
    alpha_error, beta_error : float or None
        Standard errors, where the likelihood fit defines them.
    """

    name = "poisson-gamma"
    stored_fields: ClassVar = {
        "mean": "mean",
        "alpha": "alpha",
        "alpha_error": "alpha_error",
        "beta_error": "beta_error",
    }

    mean: float
    alpha: float | None = None
    alpha_error: float | None = None
    beta_error: float | None = None

    @classmethod
    def from_prior(cls, prior: Sequence[float]) -> Self:
        if len(prior) != 2 or not all(0 < value <= 1e9 for value in prior):
            raise DomainError(
                "A Poisson-gamma prior must be two numbers above 0 and at most 1e9 (alpha, beta); "
                f"got {list(prior)}."
            )
        return cls(prior[0] / prior[1], prior[0])

    @staticmethod
    def compute_profiles(samples: Samples) -> Floats:
        """Return (events, minutes) for each of `samples`."""
        return np.column_stack([samples.totals, samples.exposure])

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        if prior := options.priors.get((cls.name, samples.features[0])):
            return cls.from_prior(prior)
        speaker_profiles = sum_by_speaker(samples.speaker, cls.compute_profiles(samples))
        null_model = cls(float(speaker_profiles[:, 0].sum() / speaker_profiles[:, 1].sum()))
        if null_model.mean == 0:
            return null_model
        if options.prior_fit == "moments":
            prior = _fit_by_moments(*speaker_profiles.T)
            return cls.from_prior(prior) if prior and prior[0] < _ALPHA_RANGE[1] else null_model
        unique_profiles, inverse = find_unique_rows(speaker_profiles)
        totals, minutes = unique_profiles.T
        weight = np.bincount(inverse).astype(float)
        if (prior := _fit_by_likelihood(totals, minutes, weight)) is None:
            return null_model
        information = _compute_information(totals, minutes, weight, *prior)
        return cls(prior[0] / prior[1], prior[0], *compute_standard_errors(information))

    def score_blocks(self, control: Floats, recovered: Floats) -> Floats:
        if self.alpha is None:
            return np.zeros((*control.shape[:2], recovered.shape[1]))
        x, y = np.moveaxis(control, 2, 0)[..., None], np.moveaxis(recovered, 2, 0)[:, :, None]
        beta = self.alpha / self.mean
        ln_joint, ln_control, ln_recovered = (
            _compute_ln_marginal(totals, minutes, self.alpha, beta)
            for totals, minutes in ((x[0] + y[0], x[1] + y[1]), x, y)
        )
        return (ln_joint - (ln_control + ln_recovered)) / LN_10

    def predict_count_probabilities(self, column: int, counts: Ints) -> Floats:
        """Return the probability of each of `counts` in one minute. `column` is always 0 for this model."""
        if self.alpha is None:
            ln_marginal = xlogy(counts, self.mean) - self.mean
        else:
            beta = self.alpha / self.mean
            ln_marginal = _compute_ln_marginal(counts.astype(float), np.ones(1), self.alpha, beta)
        return np.exp(ln_marginal - gammaln(counts + 1))

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        [feature] = features
        mean = Parameter(feature, "mean", self.mean)
        if self.alpha is None:
            return [mean, Parameter(feature, "variance", 0.0)]
        return [
            Parameter(feature, "alpha", self.alpha, self.alpha_error),
            Parameter(feature, "beta", self.alpha / self.mean, self.beta_error),
            mean,
            Parameter(feature, "variance", self.mean**2 / self.alpha),
        ]

    @property
    def is_null(self) -> bool:
        return self.alpha is None
