"""The length-dependent map from the statistics of a pair to its LR."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from lr_core.arrays import LN_10, Bools, Floats
from lr_core.models.ngram.comparison import PairStatistics, compute_reliability

_PENALTIES = np.array([0.01, 0.01, 0.01, 0.05, 0.05, 0.2, 0.2, 0.2, 0.2, 0.01])
"""L2 penalty of each standardized term and of the intercept, against a loss of one unit per speaker."""
_MAX_ITERATIONS = 50


def compute_pair_reliability(statistics: PairStatistics, max_length: float) -> tuple[Floats, Floats]:
    """Return the reliability of the control and the recovered samples, as if at most `max_length` long."""
    return (
        compute_reliability(statistics.control_lengths.clip(max=max_length)),
        compute_reliability(statistics.recovered_lengths.clip(max=max_length)),
    )


def _compute_terms(statistics: PairStatistics, max_length: float, reference: float) -> list[Floats]:
    control, recovered = compute_pair_reliability(statistics, max_length)
    log_ratio = np.log(control / reference) + np.log(recovered / reference)
    # Beyond `max_length` the scores are scaled down, so a longer sample gains nothing by extrapolation.
    scale = (control**2 / compute_reliability(statistics.control_lengths)) * (
        recovered**2 / compute_reliability(statistics.recovered_lengths)
    )
    terms = [log_ratio, log_ratio**2, (control - recovered) ** 2]
    for score in (statistics.similarity, statistics.distance, statistics.magnitude):
        scaled_score = score * scale
        terms += [scaled_score, scaled_score * log_ratio]
    return terms


def balance_classes(statistics: PairStatistics, is_same: Bools, weights: Floats) -> Floats:
    """Rescale `weights` so that the classes weigh the same at each pair of lengths, and sum to 1.

    The LR is conditional on the lengths. Without this, two samples of similar length would be evidence.
    """
    weights = weights / np.where(is_same, weights @ is_same, weights @ ~is_same)
    octaves = np.log2([statistics.control_lengths, statistics.recovered_lengths]).astype(np.int64)
    bins = 64 * octaves.min(axis=0) + octaves.max(axis=0)
    same, different = np.bincount(bins, weights * is_same)[bins], np.bincount(bins, weights * ~is_same)[bins]
    weights *= np.sqrt(same * different) / np.where(is_same, same, different)
    return np.asarray(weights / max(weights.sum(), 1e-300))


def _fit_logistic_regression(design: Floats, is_same: Bools, weights: Floats) -> Floats:
    """Minimize the penalized log loss by Newton's method with backtracking."""
    design = design * np.where(is_same, -1, 1)

    def compute_loss(coefficients: Floats) -> float:
        return float(weights @ np.logaddexp(0, coefficients @ design) + _PENALTIES @ coefficients**2)

    coefficients = np.zeros(len(design))
    loss = compute_loss(coefficients)
    for _ in range(_MAX_ITERATIONS):
        error = expit(coefficients @ design)
        gradient = design @ (weights * error) + 2 * _PENALTIES * coefficients
        hessian = (design * (weights * error * (1 - error))) @ design.T + np.diag(2 * _PENALTIES)
        step = -np.linalg.solve(hessian, gradient)
        if -gradient @ step <= 1e-8 * weights.sum():
            return coefficients + step
        while (new_loss := compute_loss(coefficients + step)) > loss:
            step /= 2
        coefficients, loss = coefficients + step, new_loss
    return coefficients


@dataclass(frozen=True)
class ScoreRegression:
    """A logistic regression on three scores, each with a slope that depends on the two lengths.

    Attributes
    ----------
    max_length : float
        The longest sample length, in tokens, that the calibration pairs represent.
    reference_reliability : float
        The reliability at which the length terms are zero.
    coefficients : ndarray of shape (10,)
        In log10 LR: three length terms; the slope and its length term for the similarity, the distance and
        the magnitude; the intercept.
    """

    max_length: float
    reference_reliability: float
    coefficients: Floats

    @classmethod
    def fit(
        cls,
        statistics: PairStatistics,
        is_same: Bools,
        weights: Floats,
        max_length: float,
        speaker_count: int,
    ) -> Self:
        """Fit on held-out pairs from `speaker_count` speakers, with `weights` from `balance_classes`."""
        reference = float(
            np.exp(weights @ np.log(compute_pair_reliability(statistics, max_length)).mean(axis=0))
        )
        terms = np.array(_compute_terms(statistics, max_length, reference))
        means = terms @ weights
        terms -= means[:, None]
        scales = np.sqrt(terms**2 @ weights).clip(min=1e-3)
        design = np.vstack([terms / scales[:, None], np.ones(len(weights))])
        fitted = _fit_logistic_regression(design, is_same, speaker_count * weights)
        slopes = fitted[:-1] / scales
        return cls(max_length, reference, np.append(slopes, fitted[-1] - slopes @ means) / LN_10)

    def compute_log10_lr(self, statistics: PairStatistics) -> Floats:
        """Convert `statistics` to log10 LRs."""
        terms = _compute_terms(statistics, self.max_length, self.reference_reliability)
        *slopes, intercept = self.coefficients
        return np.asarray(sum((slope * term for slope, term in zip(slopes, terms, strict=True)), intercept))
