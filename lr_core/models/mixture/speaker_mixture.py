"""The distribution of speakers as a Gaussian mixture, and its LRs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lr_core.arrays import LN_10, Floats, Ints
from lr_core.models.mixture.batched_linalg import (
    compute_outer_products,
    integrate_gaussian,
    invert_matrices,
    logsumexp,
    matvec,
    pack_gaussian,
    sweep_gaussian,
)

_MAX_EXPONENT = 500.0
_CHUNK_ELEMENTS = 250_000
"""Pairs are scored in chunks of about this many array elements, which fit the CPU cache."""


class GaussianObservations(NamedTuple):
    """Noisy estimates of recordings' levels.

    Attributes
    ----------
    values : ndarray of shape (n_features, n_recordings)
        The estimates.
    noise : ndarray of shape (n_features, n_features, n_recordings)
        The error covariance of each estimate.
    """

    values: Floats
    noise: Floats

    @classmethod
    def from_variances(cls, values: Floats, variances: Floats, correlation: Floats) -> Self:
        return cls(values, correlation[:, :, None] * compute_outer_products(np.sqrt(variances)))


@dataclass(frozen=True)
class SpeakerMixture:
    """The distribution of speakers' levels, and of a recording's level given its speaker.

    A speaker's level is N(mean, between) with probability `pooled_weight`, and
    N(kernel_centers[:, k], kernel_covariance) with probability `kernel_weights[k]`. A recording's level is
    N(its speaker's level, within).

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
        Mean of the pooled normal.
    between, within : ndarray of shape (n_features, n_features)
        Between-speaker and within-speaker covariance.
    atypical_rate : float
        Probability that a same-speaker pair is distributed as a different-speaker pair. It is the lower
        limit of the LR.
    pooled_weight : float
        Mixture weight of the pooled normal.
    kernel_weights : ndarray of shape (n_kernels,)
        Mixture weight of each kernel.
    kernel_centers : ndarray of shape (n_features, n_kernels)
        Mean of each kernel.
    kernel_covariance : ndarray of shape (n_features, n_features)
        Covariance that all kernels share.
    """

    mean: Floats
    between: Floats
    within: Floats
    atypical_rate: float
    pooled_weight: float
    kernel_weights: Floats
    kernel_centers: Floats
    kernel_covariance: Floats

    @classmethod
    def from_normal(cls, mean: Floats, between: Floats, within: Floats, atypical_rate: float = 0.0) -> Self:
        return cls(mean, between, within, atypical_rate, 1.0, np.zeros(0), np.zeros((len(mean), 0)), between)

    @classmethod
    def create_null_model(cls) -> Self:
        """Create a one-feature mixture whose LR is always 1."""
        return cls.from_normal(np.zeros(1), np.eye(1), np.eye(1), atypical_rate=1.0)

    def select_features(self, columns: Sequence[int] | Ints) -> Self:
        """Return the marginal distribution of the features at `columns`."""
        submatrix = np.ix_(columns, columns)
        return replace(
            self,
            mean=self.mean[columns],
            between=self.between[submatrix],
            within=self.within[submatrix],
            kernel_centers=self.kernel_centers[columns],
            kernel_covariance=self.kernel_covariance[submatrix],
        )

    def get_recording_components(self) -> list[tuple[float, float, float]]:
        """Return (weight, mean, variance) of each component of the first feature's recording levels."""
        pooled_variance = self.between[0, 0] + self.within[0, 0]
        kernel_variance = self.kernel_covariance[0, 0] + self.within[0, 0]
        kernels = zip(self.kernel_weights, self.kernel_centers[0], strict=True)
        return [
            (self.pooled_weight, self.mean[0], pooled_variance),
            *((weight, center, kernel_variance) for weight, center in kernels),
        ]

    def compute_likelihoods(self, observations: GaussianObservations) -> Floats:
        """Pack the likelihood of (speaker level − `mean`) given each of `observations`."""
        precision, ln_determinant = invert_matrices(self.within[:, :, None] + observations.noise)
        offset = observations.values - self.mean[:, None]
        shift = matvec(precision, offset)
        return pack_gaussian(precision, shift, -((offset * shift).sum(axis=0) + ln_determinant) / 2)

    def normalize_likelihoods(self, likelihoods: Floats) -> Floats:
        """Scale `likelihoods` to evidence 1, one per row, so that the evidence of a product is its LR."""
        normalized = likelihoods.copy()
        for start in range(0, normalized.shape[1], self._chunk_size):
            chunk = slice(start, start + self._chunk_size)
            normalized[-1, chunk] += 2 * self.compute_ln_evidence(normalized[:, chunk].copy())
        return normalized.T

    def score_blocks(self, control: Floats, recovered: Floats) -> Floats:
        """Return log10 LRs (b, n, m) of normalized likelihoods `control` (b, n, q), `recovered` (b, m, q)."""
        (n_blocks, n_control, packed_size), n_recovered = control.shape, recovered.shape[1]
        scores = np.zeros((n_blocks, n_control, n_recovered))
        if self.atypical_rate == 1:
            return scores
        rows_per_chunk = max(1, self._chunk_size // max(1, n_recovered))
        blocks_per_chunk = max(1, rows_per_chunk // max(1, n_control))
        for first_block in range(0, n_blocks, blocks_per_chunk):
            blocks = slice(first_block, first_block + blocks_per_chunk)
            left, right = (np.moveaxis(side[blocks], -1, 0).copy() for side in (control, recovered))
            for first_row in range(0, n_control, rows_per_chunk):
                rows = slice(first_row, first_row + rows_per_chunk)
                joint = left[:, :, rows, None] + right[:, :, None]
                ln_lr = self.mix_with_atypical(self.compute_ln_evidence(joint.reshape(packed_size, -1)))
                scores[blocks, rows] = ln_lr.reshape(joint.shape[1:]) / LN_10
        return scores

    def compute_ln_evidence(self, likelihoods: Floats) -> Floats:
        """Integrate each packed likelihood over the speaker density. Overwrites `likelihoods`."""
        terms = [self._compute_kernel_ln_evidence(likelihoods)] if len(self.kernel_weights) else []
        if self.pooled_weight:
            likelihoods += self._packed_pooled_prior
            terms.append(integrate_gaussian(likelihoods, len(self.mean)))
        return terms[0] if len(terms) == 1 else logsumexp(np.array(terms))

    def mix_with_atypical(self, ln_lr: Floats) -> Floats:
        """Convert `ln_lr`, which assumes a typical pair, to the ln LR."""
        rate = self.atypical_rate
        if not rate:
            return ln_lr
        # Above the limit the atypical term is lost in rounding, and the exponential could overflow.
        limited = np.minimum(ln_lr, _MAX_EXPONENT)
        return np.log((1 - rate) * np.exp(limited) + rate) + (ln_lr - limited)

    def _compute_kernel_ln_evidence(self, likelihoods: Floats) -> Floats:
        # The kernels share one covariance, so one sweep and one matrix product serve them all.
        shared_prior, coefficients, constants = self._kernel_terms
        swept = likelihoods + shared_prior
        ln_determinant = sweep_gaussian(swept, len(self.mean))
        terms = coefficients @ swept
        terms += constants
        return logsumexp(terms) - ln_determinant / 2

    @cached_property
    def _packed_pooled_prior(self) -> Floats:
        precision, ln_determinant = invert_matrices(self.between[:, :, None])
        constant = np.log(self.pooled_weight) - ln_determinant / 2
        return pack_gaussian(precision, np.zeros_like(precision[0]), constant)

    @cached_property
    def _kernel_terms(self) -> tuple[Floats, Floats, Floats]:
        """The packed prior that kernels share, and each ln integral as a linear function of the sweep."""
        precision, ln_determinant = invert_matrices(self.kernel_covariance[:, :, None])
        centers = self.kernel_centers - self.mean[:, None]
        shift = precision[..., 0] @ centers
        # Each off-diagonal entry of the upper triangle also counts for its mirror entry.
        squares = -compute_outer_products(shift) * (1 - np.eye(len(shift)) / 2)[:, :, None]
        coefficients = pack_gaussian(squares, shift, np.full(shift.shape[1], 0.25)).T
        constants = np.log(self.kernel_weights) - (centers * shift).sum(axis=0) / 2
        shared_prior = pack_gaussian(precision, np.zeros_like(precision[0]), -ln_determinant / 2)
        return shared_prior, coefficients, constants[:, None]

    @property
    def _chunk_size(self) -> int:
        return max(1, _CHUNK_ELEMENTS // (len(self.mean) ** 2 + len(self.kernel_weights) + 8))
