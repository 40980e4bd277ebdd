"""Aitken's bivariate Bernoulli model: whether each of two adjacent minutes has any event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import betaln, digamma, polygamma
lazy from scipy.optimize import minimize

from lr_core.arrays import LN_10, Floats, find_unique_rows
from lr_core.errors import DomainError
from lr_core.models.base import FitOptions, Model, Parameter
from lr_core.models.conjugate import compute_standard_errors, sum_by_speaker
from lr_core.models.minute_dependence import select_whole_minutes
from lr_core.samples import Samples

_THETA_NAMES = ("0", "00", "10")
_PRIOR_RANGE = (0.01, 1e5)
"""The lower limit keeps LRs finite where every training speaker has only zeros or only ones."""


def _fit_by_moments(outcomes: Floats) -> Floats | None:
    """Estimate (α, β) from `outcomes`, each speaker's (zeros, ones). None means no overdispersion."""
    trials = outcomes.sum(axis=1)
    zero_rate = outcomes[:, 0].sum() / trials.sum()
    denominator = (trials * (1 - trials / trials.sum())).sum() - (len(trials) - 1)
    if not 0 < zero_rate < 1 or denominator < 1e-9:
        return None
    chi_squared = trials @ (outcomes[:, 0] / trials - zero_rate) ** 2 / (zero_rate * (1 - zero_rate))
    correlation = (chi_squared - (len(trials) - 1)) / denominator
    if correlation <= 0:
        return None
    return np.clip(np.array([zero_rate, 1 - zero_rate]) * (1 / correlation - 1), *_PRIOR_RANGE)


def _fit_by_likelihood(outcomes: Floats) -> tuple[Floats, list[float | None]] | None:
    """Estimate (α, β) and their standard errors from `outcomes` by maximum marginal likelihood."""
    trials = outcomes.sum(axis=1)
    rates = outcomes.sum(axis=0) / trials.sum()
    # Tarone's score test for extra-binomial variance: without any, the maximum is at α + β → ∞.
    if (
        not rates.all()
        or ((outcomes[:, 0] - trials * rates[0]) ** 2).sum() / rates.prod() <= trials.sum() + 1e-9
    ):
        return None
    outcomes, inverse = find_unique_rows(outcomes)
    weight, trials = np.bincount(inverse), outcomes.sum(axis=1)

    def compute_loss(ln_prior: Floats) -> tuple[float, Floats]:
        prior = np.exp(ln_prior)
        gradient = digamma(prior + outcomes) - digamma(prior)
        gradient -= (digamma(prior.sum() + trials) - digamma(prior.sum()))[:, None]
        return -float(weight @ _compute_ln_marginal(outcomes, prior)), -(weight @ gradient) * prior

    initial, bounds = np.log(2 * rates), [tuple(np.log(_PRIOR_RANGE))] * 2
    prior = np.exp(minimize(compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x)
    information = np.diag(weight @ (polygamma(1, prior) - polygamma(1, prior + outcomes)))
    information -= weight @ (polygamma(1, prior.sum()) - polygamma(1, prior.sum() + trials))
    return prior, compute_standard_errors(information)


def _compute_ln_marginal(outcomes: Floats, prior: Floats) -> Floats:
    return betaln(prior[0] + outcomes[..., 0], prior[1] + outcomes[..., 1]) - betaln(*prior)


@dataclass(frozen=True)
class Bernoulli(Model):
    """A product of three beta-binomial LRs, over non-overlapping pairs of minutes.

    θ0 = P(first is 0), θ00 = P(second is 0 | first is 0) and θ10 = P(second is 0 | first is 1).

    Attributes
    ----------
    prior : ndarray of shape (3, 2)
        (α, β) of each θ, where α counts zeros. (0, 0) marks a θ on which speakers do not differ.
    standard_errors : ndarray of shape (3, 2)
        Standard errors of `prior`, or 0 where undefined.
    """

    name = "bernoulli"
    stored_fields: ClassVar = {"prior": "prior", "errors": "standard_errors"}

    prior: Floats
    standard_errors: Floats

    @classmethod
    def from_prior(cls, prior: Sequence[float]) -> Self:
        if len(prior) != 6 or not all(0 < value <= 1e9 for value in prior):
            raise DomainError(
                "A Bernoulli prior must be six numbers above 0 and at most 1e9 "
                f"(alpha0, beta0, alpha00, beta00, alpha10, beta10); got {list(prior)}."
            )
        return cls(np.array(prior, dtype=float).reshape(3, 2), np.zeros((3, 2)))

    @staticmethod
    def compute_profiles(samples: Samples) -> Floats:
        """Count the zeros and the ones of each θ in the whole minutes of `samples`."""
        samples = select_whole_minutes(samples)
        has_event = samples.values[:, 0] > 0
        second = np.flatnonzero(samples.row_position % 2)
        pattern = 4 * samples.row_sample_index[second] + 2 * has_event[second - 1] + has_event[second]
        pattern_counts = np.bincount(pattern, minlength=4 * len(samples)).reshape(-1, 4)
        return np.column_stack([pattern_counts[:, ::2] + pattern_counts[:, 1::2], pattern_counts]).astype(
            float
        )

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        if fixed_prior := options.priors.get((cls.name, samples.features[0])):
            return cls.from_prior(fixed_prior)
        prior, standard_errors = np.zeros((2, 3, 2))
        speaker_profiles = sum_by_speaker(samples.speaker, cls.compute_profiles(samples))
        for theta, outcomes in enumerate(np.hsplit(speaker_profiles, 3)):
            outcomes = outcomes[outcomes.any(axis=1)]
            if not len(outcomes):
                continue
            if options.prior_fit == "moments":
                prior[theta] = 0 if (estimate := _fit_by_moments(outcomes)) is None else estimate
            elif result := _fit_by_likelihood(outcomes):
                prior[theta], standard_errors[theta] = result[0], [error or 0 for error in result[1]]
        return cls(prior, standard_errors)

    def score_blocks(self, control: Floats, recovered: Floats) -> Floats:
        ln_lr = np.zeros((*control.shape[:2], recovered.shape[1]))
        ln_control, ln_recovered = (
            np.zeros_like(control[..., :1], float),
            np.zeros_like(recovered[..., :1].mT, float),
        )
        for prior, *sides in zip(self.prior, np.dsplit(control, 3), np.dsplit(recovered, 3), strict=True):
            if prior.all():
                # The outcomes are small integers, so a table of ln Γ is much faster than `betaln`.
                x, y = (
                    np.moveaxis(np.dstack([side, side.sum(axis=2)]), 2, 0).astype(np.intp) for side in sides
                )
                steps = np.arange(x.max(initial=0) + y.max(initial=0) + 1)
                terms = zip((*prior, prior.sum()), (1, 1, -1), x[..., None], y[:, :, None], strict=True)
                for parameter, sign, x_count, y_count in terms:
                    table = sign * np.cumulative_sum(np.log(parameter + steps), include_initial=True)
                    ln_lr += table.take(x_count + y_count)
                    ln_control += table.take(x_count)
                    ln_recovered += table.take(y_count)
        return (ln_lr - (ln_control + ln_recovered)) / LN_10

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        names = [letter + theta for theta in _THETA_NAMES for letter in ("alpha", "beta")]
        rows = zip(names, self.prior.ravel().tolist(), self.standard_errors.ravel().tolist(), strict=True)
        return [Parameter(features[0], name, value, error or None) for name, value, error in rows if value]

    @property
    def is_null(self) -> bool:
        return not self.prior.any()
