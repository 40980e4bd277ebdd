"""Calibration and fusion of scores by penalized logistic regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
lazy from scipy.optimize import nnls

from lr_core.arrays import LN_10, Floats

PENALTY = 0.05
"""L2 penalty. Without it, the regression overfits small populations and diverges on separable classes."""
_MIN_SCORE_SD = 0.25
"""Floor on a score's scale, in log10 LR. Standardization must not amplify an uninformative score."""
_AIC_PENALTY = 2.0
"""Akaike's penalty for fitting a weight and an intercept, in units of the loss."""
_MAX_ITERATIONS = 100
_MAX_EXPONENT = 500.0
_WARM_START_PAIRS = 1000
"""Per class. Newton's method runs on about this many pairs first, if that is a small part of all."""


@dataclass(frozen=True)
class Calibration:
    """A linear map from component scores to a log10 LR: `intercept + weights @ scores`.

    Attributes
    ----------
    intercept : float
        Offset in log10 LR.
    weights : tuple of float
        Non-negative weight of each component.
    """

    intercept: float
    weights: tuple[float, ...]

    @classmethod
    def fit(cls, same: Floats, different: Floats, different_weight: Floats, speaker_count: float) -> Self:
        """Fit a logistic regression with equal class weights.

        Minimizes `speaker_count * mean_log_loss + PENALTY * sum(coefficients**2)` on standardized scores,
        with the intercept among the coefficients.

        In-sample scores are optimistic. A solution that would increase the magnitude of the raw LRs is
        therefore averaged with the identity calibration, using Akaike weights.

        Parameters
        ----------
        same : ndarray of shape (n_components, n_same)
            Scores of the same-speaker pairs.
        different : ndarray of shape (n_components, n_different)
            Scores of the different-speaker pairs.
        different_weight : ndarray of shape (n_different,)
            Number of pairs that each column of `different` represents.
        speaker_count : float
            Effective sample size.

        Returns
        -------
        Calibration
        """
        scores = np.hstack([same, different])
        same_count = same.shape[1]
        class_weights = [np.full(same_count, 1 / same_count), different_weight / different_weight.sum()]
        pair_weight = np.concatenate(class_weights) / 2
        mean = scores @ pair_weight
        scores -= mean[:, None]
        scale = np.sqrt(scores**2 @ pair_weight).clip(min=_MIN_SCORE_SD)
        design = np.vstack([scores / scale[:, None], np.ones(len(pair_weight))])
        design[:, :same_count] *= -1  # The loss of every pair is now softplus(coefficients @ design).
        initial = _fit_subsample(design, speaker_count * pair_weight, same_count)
        coefficients = _minimize_log_loss(design, speaker_count * pair_weight, initial)

        identity = LN_10 * np.append(scale, mean.sum())
        fitted_variance = (coefficients[:-1] @ design[:-1]) ** 2 @ pair_weight
        identity_variance = (identity[:-1] @ design[:-1]) ** 2 @ pair_weight
        if fitted_variance > identity_variance:
            pair_gains = _compute_softplus(identity @ design) - _compute_softplus(coefficients @ design)
            gain = speaker_count * pair_weight @ pair_gains
            coefficients += (identity - coefficients) * expit(_AIC_PENALTY - gain)
        weights = coefficients[:-1] / LN_10 / scale
        return cls(float(coefficients[-1] / LN_10 - weights @ mean), tuple(weights.tolist()))

    def apply(self, scores: Floats) -> Floats:
        """Convert `scores` of shape (n_components, ...) to calibrated log10 LRs."""
        terms = (weight * score for weight, score in zip(self.weights, scores, strict=True))
        return np.asarray(sum(terms, start=self.intercept))


def _compute_softplus(x: Floats) -> Floats:
    """Compute ln(1 + exp(`x`)), several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _fit_subsample(design: Floats, pair_weight: Floats, same_count: int) -> Floats:
    """Return initial coefficients from evenly spaced columns of `design`, or zeros if it has few."""
    zeros = np.zeros(len(design))
    if len(pair_weight) < 8 * _WARM_START_PAIRS:
        return zeros
    classes = np.split(np.flatnonzero(pair_weight), [same_count])
    columns = [indices[:: max(1, len(indices) // _WARM_START_PAIRS)] for indices in classes]
    weights = np.concatenate([pair_weight[indices] / pair_weight[indices].sum() for indices in columns])
    subsample = design.take(np.concatenate(columns), axis=1)
    return _minimize_log_loss(subsample, weights * pair_weight.sum() / 2, zeros, tolerance=1e-3)


def _minimize_log_loss(
    design: Floats, pair_weight: Floats, coefficients: Floats, tolerance: float = 1e-9
) -> Floats:
    """Run Newton's method with backtracking from `coefficients`. All but the last must stay >= 0."""

    def compute_loss(coefficients: Floats) -> tuple[float, Floats]:
        """Return the loss and each pair's error probability, which share one exponential."""
        ln_odds = coefficients @ design
        limited = np.minimum(ln_odds, _MAX_EXPONENT)
        odds = np.exp(limited)
        total = 1 + odds
        log_loss = pair_weight @ (np.log(total) + (ln_odds - limited))
        return float(log_loss + PENALTY * coefficients @ coefficients), odds / total

    loss, error_probability = compute_loss(coefficients)
    for _ in range(_MAX_ITERATIONS):
        weighted_error = pair_weight * error_probability
        gradient = design @ weighted_error + 2 * PENALTY * coefficients
        curvature = weighted_error * (1 - error_probability)
        hessian = (design * curvature) @ design.T + 2 * PENALTY * np.eye(len(coefficients))
        step = _solve_quadratic_program(hessian, hessian @ coefficients - gradient) - coefficients
        if -gradient @ step < tolerance * pair_weight.sum():
            return coefficients + step
        while (evaluation := compute_loss(coefficients + step))[0] > loss:
            step /= 2
        coefficients, (loss, error_probability) = coefficients + step, evaluation
    return coefficients


def _solve_quadratic_program(hessian: Floats, linear_term: Floats) -> Floats:
    """Minimize `x @ hessian @ x / 2 - linear_term @ x` subject to `x[:-1] >= 0`.

    NNLS constrains every variable, so the free intercept is the difference of two non-negative variables.
    """
    factor = np.linalg.cholesky(hessian)
    solution, _ = nnls(np.column_stack([factor.T, -factor[-1]]), np.linalg.solve(factor, linear_term))
    return np.append(solution[:-2], solution[-2] - solution[-1])
