"""Maximum a posteriori fit of one normal distribution of speakers and the within-speaker covariance."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
lazy from scipy.optimize import minimize
lazy from scipy.sparse import csr_array

from lr_core.arrays import Floats, Ints, find_equal_pairs
from lr_core.models.mixture.batched_linalg import compute_outer_products, invert_matrices, matmul, matvec
from lr_core.models.mixture.speaker_mixture import GaussianObservations, SpeakerMixture

type _SparseArray = csr_array
"""A named tuple evaluates its annotations, which without this alias would import scipy.sparse eagerly."""

_MAX_PAIR_DISTANCE = 3
"""A recording is paired with its speaker's recordings up to this cyclic index distance."""
_MAX_SPEAKER_WEIGHT = 4
"""In recordings."""
_CORRELATION_PRIOR = (4, 0.25)
"""The degrees of freedom and scale of a Student t prior on each correlation."""
_ATYPICAL_PRIOR = (2.0, 50.0)
"""Pseudo-counts of atypical and typical pairs."""
_PARAMETER_BOUNDS = (-12.0, 3.0)
"""Of every unconstrained parameter, on the standardized scale."""
_JITTER = 1e-12
_MIN_BETWEEN_VARIANCE = 1e-6
"""In any direction, on the standardized scale. With few speakers the estimate can be singular."""
_MIN_TOTAL_LOG10_LR = 0.01
"""If the log10 LRs of the same-speaker pairs sum to less than this, the fit is the null model."""


def _list_training_pairs(speaker: Ints) -> tuple[Ints, Ints, Floats]:
    """Return the two indices and the weight of same-speaker pairs. `speaker` is sorted, and counts from 0."""
    sizes = np.bincount(speaker)
    i, j = find_equal_pairs(speaker, speaker)
    is_pair = (i < j) & (np.minimum(j - i, sizes[speaker[i]] - (j - i)) <= _MAX_PAIR_DISTANCE)
    i, j = i[is_pair], j[is_pair]
    speaker_weight = np.minimum(sizes[speaker[i]], _MAX_SPEAKER_WEIGHT)
    return i, j, speaker_weight / 2 / np.bincount(speaker[i])[speaker[i]]


class _TrainingGroups(NamedTuple):
    """The terms of the composite likelihood: each recording alone, then each same-speaker pair."""

    first: Ints
    second: Ints
    pair_weight: Floats
    unpaired_weight: Floats
    """1 for a recording that is in no pair, otherwise 0."""
    membership: _SparseArray
    """Indicator matrix of shape (n_groups, n_recordings)."""

    @classmethod
    def from_speakers(cls, speaker: Ints) -> Self:
        i, j, pair_weight = _list_training_pairs(speaker)
        singles, pairs = np.arange(len(speaker)), len(speaker) + np.arange(len(i))
        coordinates = np.concatenate([singles, pairs, pairs]), np.concatenate([singles, i, j])
        membership = csr_array((np.ones(len(coordinates[0])), coordinates))
        return cls(i, j, pair_weight, (np.bincount(speaker)[speaker] == 1) * 1.0, membership)


class _Covariance(NamedTuple):
    """F·F′, where F = diag(sd)·(I + R/2) and R, symmetric with a zero diagonal, approximates correlations.

    Its unconstrained parameters are a square matrix with ln sd on the diagonal and R as its symmetric part.
    """

    sd: Floats
    correlations: Floats

    @classmethod
    def from_parameters(cls, parameters: Floats) -> Self:
        ln_sd = parameters.diagonal()
        return cls(np.exp(ln_sd), (parameters + parameters.T) / 2 - np.diag(ln_sd))

    @property
    def factor(self) -> Floats:
        return self.sd[:, None] * (np.eye(len(self.sd)) + self.correlations / 2)

    @property
    def matrix(self) -> Floats:
        return self.factor @ self.factor.T + _JITTER * np.eye(len(self.sd))

    @property
    def ln_prior(self) -> float:
        df, scale = _CORRELATION_PRIOR
        return -(df + 1) / 4 * np.log1p(self.correlations**2 / (df * scale**2)).sum()

    def compute_gradient(self, matrix_gradient: Floats) -> Floats:
        """Return the ln posterior's gradient in the unconstrained parameters.

        `matrix_gradient` is twice the ln likelihood's gradient in `matrix`.
        """
        df, scale = _CORRELATION_PRIOR
        factor_gradient = matrix_gradient @ self.factor
        correlation_gradient = self.sd[:, None] * factor_gradient / 2
        correlation_gradient -= (df + 1) / 2 * self.correlations / (df * scale**2 + self.correlations**2)
        gradient = (correlation_gradient + correlation_gradient.T) / 2
        np.fill_diagonal(gradient, (factor_gradient * self.factor).sum(axis=1))
        return gradient


@dataclass(frozen=True)
class _PairLikelihood:
    """The composite likelihood of same-speaker pairs, each of which may be atypical.

    The parameter vector holds the mean, the unconstrained between-speaker and within-speaker covariances,
    and the logit of the atypical rate.
    """

    observations: GaussianObservations
    groups: _TrainingGroups

    def unpack_parameters(self, parameters: Floats) -> tuple[Floats, _Covariance, _Covariance, float]:
        n_features = len(self.observations.values)
        matrices = parameters[n_features:-1].reshape(2, n_features, n_features)
        between, within = map(_Covariance.from_parameters, matrices)
        return parameters[:n_features], between, within, float(expit(parameters[-1]))

    def compute_loss(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the negative ln posterior at `parameters`, and its gradient."""
        mean, between, within, atypical_rate = self.unpack_parameters(parameters)
        i, j, pair_weight, unpaired_weight, membership = self.groups
        n_recordings = len(unpaired_weight)

        precision, ln_determinant = invert_matrices(within.matrix[:, :, None] + self.observations.noise)
        offset = self.observations.values - mean[:, None]
        shift = matvec(precision, offset)
        constant = -((offset * shift).sum(axis=0) + ln_determinant) / 2
        prior_precision, ln_prior_determinant = invert_matrices(between.matrix)

        def add_pair_sums(terms: Floats) -> Floats:
            return np.concatenate([terms, terms.take(i, axis=-1) + terms.take(j, axis=-1)], axis=-1)

        covariance, ln_determinant = invert_matrices(prior_precision[:, :, None] + add_pair_sums(precision))
        group_shift = add_pair_sums(shift)
        level = matvec(covariance, group_shift)
        ln_evidence = (level * group_shift).sum(axis=0) - ln_determinant - ln_prior_determinant
        ln_single, ln_joint = np.split(add_pair_sums(constant) + ln_evidence / 2, [n_recordings])
        ln_typical = ln_joint + np.log1p(-atypical_rate)
        ln_pair = np.logaddexp(ln_typical, ln_single[i] + ln_single[j] + np.log(atypical_rate))
        typical_weight = pair_weight * np.exp(ln_typical - ln_pair)
        atypical_weight = pair_weight - typical_weight

        # The gradient is that of the groups' likelihoods, each weighted by its posterior probability.
        single_weight = np.bincount(i, atypical_weight, n_recordings)
        single_weight = single_weight + np.bincount(j, atypical_weight, n_recordings)
        weight = np.concatenate([unpaired_weight + single_weight, typical_weight])
        first_moment, second_moment = weight * level, weight * (covariance + compute_outer_products(level))
        excess_scatter = second_moment.sum(axis=-1) - weight.sum() * between.matrix
        between_gradient = prior_precision @ excess_scatter @ prior_precision
        recording_weight, recording_first = weight @ membership, first_moment @ membership
        recording_second = (second_moment.reshape(-1, len(weight)) @ membership).reshape(precision.shape)
        cross_terms = offset[:, None] * (recording_weight * offset / 2 - recording_first)
        squares = matmul(precision, recording_second + cross_terms + cross_terms.swapaxes(0, 1))
        within_gradient = (squares.swapaxes(0, 1) @ precision.mT).sum(axis=0) - precision @ recording_weight

        alpha, beta = _ATYPICAL_PRIOR
        ln_posterior = (
            pair_weight @ ln_pair + unpaired_weight @ ln_single + between.ln_prior + within.ln_prior
        )
        ln_posterior += (
            np.log(within.sd).sum() + alpha * np.log(atypical_rate) + beta * np.log1p(-atypical_rate)
        )
        gradient = [
            prior_precision @ first_moment.sum(axis=-1),
            between.compute_gradient(between_gradient).ravel(),
            (within.compute_gradient(within_gradient) + np.eye(len(mean))).ravel(),
            [alpha + atypical_weight.sum() - atypical_rate * (pair_weight.sum() + alpha + beta)],
        ]
        return -ln_posterior, -np.concatenate(gradient)


def fit_normal(observations: GaussianObservations, speaker: Ints, correlation: Floats) -> SpeakerMixture:
    """Fit a normal speaker distribution by maximizing the posterior.

    The prior density of each within-speaker sd is proportional to that sd. This keeps the estimate about one
    standard error above 0, because an underestimate would overstate every LR.

    Parameters
    ----------
    observations : GaussianObservations
        One observation per recording.
    speaker : ndarray of shape (n_recordings,)
        Sorted speaker numbers, from 0.
    correlation : ndarray of shape (n_features, n_features)
        Center of the prior on both correlation matrices.

    Returns
    -------
    SpeakerMixture
        A mixture without kernels. Its `atypical_rate` is 1 if speakers do not differ.
    """
    n_features = len(observations.values)
    center, sd = _estimate_location_and_scale(observations)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    basis = sd[:, None] * (eigenvectors * np.sqrt(eigenvalues) @ eigenvectors.T)
    whitening = (eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T) / sd
    whitened = GaussianObservations(
        whitening @ (observations.values - center[:, None]),
        np.einsum("ia,abr,jb->ijr", whitening, observations.noise, whitening, optimize=True).copy(),
    )
    groups = _TrainingGroups.from_speakers(speaker)
    likelihood = _PairLikelihood(whitened, groups)

    diagonal = np.eye(n_features).ravel()
    alpha, beta = _ATYPICAL_PRIOR
    initial = np.concatenate(
        [np.zeros(n_features), -0.4 * diagonal, -1.0 * diagonal, [logit(alpha / (alpha + beta))]]
    )
    scale = _estimate_curvature(n_features, groups.pair_weight.sum() + groups.unpaired_weight.sum()) ** -0.5

    def compute_scaled_loss(scaled_parameters: Floats) -> tuple[float, Floats]:
        loss, gradient = likelihood.compute_loss(scale * scaled_parameters)
        return loss, scale * gradient

    optimum = minimize(
        compute_scaled_loss,
        initial / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=np.outer(1 / scale, _PARAMETER_BOUNDS),
        options={"ftol": 1e-7, "maxiter": 200, "maxcor": 30},
    )
    mean, between, within, atypical_rate = likelihood.unpack_parameters(scale * optimum.x)
    mixture = SpeakerMixture.from_normal(
        center + basis @ mean,
        basis @ (between.matrix + _MIN_BETWEEN_VARIANCE * np.eye(n_features)) @ basis.T,
        basis @ within.matrix @ basis.T,
        atypical_rate,
    )
    rows = mixture.normalize_likelihoods(mixture.compute_likelihoods(observations))[:, None]
    total_log10_lr = (
        mixture.score_blocks(rows[groups.first], rows[groups.second]).ravel() @ groups.pair_weight
    )
    return mixture if total_log10_lr >= _MIN_TOTAL_LOG10_LR else replace(mixture, atypical_rate=1.0)


def _estimate_curvature(n_features: int, total_weight: float) -> Floats:
    """Return the typical diagonal of the loss's Hessian, as measured on AMI and on synthetic counts.

    It preconditions L-BFGS, which then needs a third of the evaluations. It does not affect the optimum.
    """
    is_sd = np.eye(n_features, dtype=bool).ravel()
    mean = np.full(n_features, 1.3 * total_weight)
    between = np.where(is_sd, total_weight, 0.25 * total_weight + 10)
    within = np.where(is_sd, 0.3 * total_weight, 0.07 * total_weight + 10)
    return np.concatenate([mean, between, within, [3.0]])


def _estimate_location_and_scale(observations: GaussianObservations) -> tuple[Floats, Floats]:
    """Return each feature's weighted mean and sd, with noisy `observations` weighted down."""
    values, variances = observations.values, observations.noise.diagonal().T
    regularizer = np.median(variances, axis=1, keepdims=True) + values.var(axis=1, keepdims=True) / 10
    weight = 1 / (variances + regularizer)
    center = np.average(values, axis=1, weights=weight)
    mean_square = np.average((values - center[:, None]) ** 2, axis=1, weights=weight)
    return center, np.sqrt(np.maximum(mean_square, variances.min(axis=1)))
