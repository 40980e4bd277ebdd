"""The effect on an LR of an unknown condition, such as a coder or a channel, that offsets samples' levels.

Everything here is Gaussian, in coordinates in which a recording of typical length has covariance I and the
speakers have the diagonal covariance `between`. With the offsets on a grid, each pair quantity is an inner
product of two per-sample vectors, so a block of pairs needs only matrix products.

Recorded cases replay through this module. To change one of its constants, first move it to `OffsetPrior`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lr_core.arrays import LN_10, Floats

_SHARED_SIZES = np.arange(1.0, 7)
"""Sizes of a shared offset, in standard deviations of a recording."""
_SHARED_SIZE_WEIGHTS = (1 + _SHARED_SIZES**2 / 12) ** -2
"""A Student t density with 3 degrees of freedom and scale 2."""
_ONE_SIDED_SIZES = np.arange(1.0, 5)
_MAX_PAIR_CORRELATION = 0.9
"""Keeps the same-speaker density of the one-sided term wider than the spacing of its grid."""
_MAX_SQUARED_DISTANCE = 500.0
"""Samples are scaled back to this Mahalanobis distance, so that no exponential overflows."""
_MAX_EXPONENT = 200.0


class OffsetPrior(NamedTuple):
    """Prior probabilities of the offsets, and the limits of the correction. The field names are stored keys.

    Attributes
    ----------
    shared_loss, shared_gain : float
        That both samples have lower, or higher, rates of all counts.
    shared_single : float
        That both samples have an offset in one feature.
    shared_general, general_variance : float
        That both samples have an offset in any direction, and its variance along each coordinate.
    one_sided_loss, one_sided_single : float
        That a given sample alone has lower rates of all counts, or an offset in one feature.
    curvature : float
        A correction of g in log10 LR becomes g - curvature * g**2. Far from the population the Gaussian
        approximation understates how alike different speakers are.
    max_zero_lr : float
        The largest factor that features without events in both samples may contribute.
    min_corrected_lr : float
        A shared offset never lowers an LR below this, since it is no evidence for different speakers.
    """

    shared_loss: float = 0.09
    shared_gain: float = 0.03
    shared_single: float = 0.2
    shared_general: float = 0.12
    general_variance: float = 1.2
    one_sided_loss: float = 0.015
    one_sided_single: float = 0.01
    curvature: float = 0.06
    max_zero_lr: float = 1.25
    min_corrected_lr: float = 0.5


class Coordinates(NamedTuple):
    """Samples in the coordinates of an `OffsetModel`. Each array has shape (n_samples, n_features).

    Attributes
    ----------
    level, noise : ndarray
        The estimate of the speaker's level, and its variance.
    is_zero : ndarray
        1 for each original feature that is a count without events, otherwise 0.
    zero_evidence : ndarray
        Where `is_zero`, the ln LR that the feature gives to two such samples, otherwise 0.
    """

    level: Floats
    noise: Floats
    is_zero: Floats
    zero_evidence: Floats


class _OffsetGrid(NamedTuple):
    """Offsets as rows, with their prior probabilities."""

    offsets: Floats
    weights: Floats


class PairTerms[T](NamedTuple):
    """Each pair quantity, or one of its factors. Densities are relative to those without an offset."""

    same_grid: T
    """Density of the pair under the same-speaker proposition, summed over the grid of shared offsets."""
    different_grid: T
    ln_same_general: T
    """The same for the general offset, as a logarithm."""
    ln_different_general: T
    zero_evidence: T
    ln_typical_lr: T
    """The ln LR if both samples had the typical noise."""
    same_one_sided: T
    different_one_sided: T


@dataclass(frozen=True)
class OffsetModel:
    """A prior on offsets, in the coordinates of one fitted population.

    Attributes
    ----------
    between : ndarray of shape (n_features,)
        Between-speaker variance of each coordinate, below 1.
    feature_directions : ndarray of shape (n_features, n_features)
        Each row is the change in the coordinates for a unit change in one feature's level.
    is_count : ndarray of shape (n_features,)
        1 for a count and 0 for a measurement.
    prior : OffsetPrior
        The probabilities of the offsets.
    """

    between: Floats
    feature_directions: Floats
    is_count: Floats
    prior: OffsetPrior

    def _make_grid(
        self, sizes: Floats, weights: Floats, loss: float, gain: float, single: float
    ) -> _OffsetGrid:
        """Place `sizes` along each direction. `loss`, `gain` and `single` are their probabilities."""
        feature_count = len(self.between)
        directions = [self.feature_directions, -self.feature_directions]
        probabilities = [np.full(2 * feature_count, single / (2 * feature_count))]
        if self.is_count.any():
            directions.append(np.outer([-1, 1], self.is_count @ self.feature_directions))
            probabilities.append(np.array([loss, gain]))
        stacked = np.vstack(directions)
        unit_directions = stacked / np.linalg.norm(stacked, axis=1, keepdims=True)
        offsets = (unit_directions[:, None] * sizes[:, None]).reshape(-1, feature_count)
        offset_weights = np.outer(np.concatenate(probabilities), weights / weights.sum()).ravel()
        return _OffsetGrid(offsets[offset_weights > 0], offset_weights[offset_weights > 0])

    @cached_property
    def _general_weight(self) -> float:
        """With one count, the grid already covers every direction. Measurements have no common direction."""
        prior = self.prior
        if not self.is_count.any():
            return prior.shared_general + prior.shared_loss + prior.shared_gain
        return prior.shared_general if len(self.between) > 1 else 0.0

    @cached_property
    def _shared_grid(self) -> _OffsetGrid:
        """The first offset is 0."""
        prior = self.prior
        offsets, weights = self._make_grid(
            _SHARED_SIZES, _SHARED_SIZE_WEIGHTS, prior.shared_loss, prior.shared_gain, prior.shared_single
        )
        null_weight = 1 - weights.sum() - self._general_weight
        return _OffsetGrid(np.vstack([0 * self.between, offsets]), np.append(null_weight, weights))

    @cached_property
    def _one_sided_grid(self) -> _OffsetGrid:
        loss, single = self.prior.one_sided_loss, self.prior.one_sided_single
        return self._make_grid(_ONE_SIDED_SIZES, np.ones(len(_ONE_SIDED_SIZES)), loss, 0.0, single)

    def compute_squared_distances(self, samples: Coordinates) -> Floats:
        """Return the squared Mahalanobis distance of each of `samples` from the population's mean."""
        return (samples.level**2 / (self.between + samples.noise)).sum(axis=1)

    def compute_factors(self, samples: Coordinates) -> tuple[PairTerms[Floats], PairTerms[Floats]]:
        """Return the control's and the recovered sample's factor of each term, with a row per sample.

        The terms are exact for two samples with equal noise. Otherwise the same-speaker density is the
        geometric mean of those of each sample paired with itself.
        """
        distances = self.compute_squared_distances(samples).clip(min=_MAX_SQUARED_DISTANCE)
        level = samples.level * np.sqrt(_MAX_SQUARED_DISTANCE / distances)[:, None]
        variance = self.between + samples.noise
        # Two samples of one speaker observe the offset through their mean, so each has half its precision.
        same_grid, same_general = self._compute_shared_factors(level, 1 / (2 * self.between + samples.noise))
        different_grid, different_general = self._compute_shared_factors(level, 1 / variance)
        zeros = samples.zero_evidence / 2, samples.is_zero
        factors = PairTerms(
            (same_grid, same_grid),
            (different_grid, different_grid),
            same_general,
            different_general,
            (np.hstack(zeros), np.hstack(zeros[::-1])),
            *self._compute_one_sided_factors(level / variance.clip(min=1)),
        )
        control, recovered = zip(*factors, strict=True)
        return PairTerms(*control), PairTerms(*recovered)

    def _compute_shared_factors(
        self, level: Floats, precision: Floats
    ) -> tuple[Floats, tuple[Floats, Floats]]:
        offsets, weights = self._shared_grid
        score = level * precision
        grid = np.exp(score @ offsets.T - precision @ (offsets**2 / 2).T) * np.sqrt(weights)
        variance = self.prior.general_variance
        inflation = 1 + 2 * variance * precision
        scaled = score * np.sqrt(variance / inflation)
        constant = (scaled**2 / 2 - np.log(inflation) / 4).sum(axis=1)
        return grid, _append_constants(scaled, scaled, constant)

    def _compute_one_sided_factors(self, level: Floats) -> list[tuple[Floats, Floats]]:
        offsets, weights = self._one_sided_grid
        correlation = _MAX_PAIR_CORRELATION * self.between
        precision = 1 / (1 - correlation**2)
        cross_precision = correlation * precision
        constant = (np.log(precision) / 4 - (precision - 1) * level**2 / 2).sum(axis=1)
        as_offset, as_other = (
            np.exp(exponent.clip(max=_MAX_EXPONENT)) * np.sqrt(weights)
            for exponent in (
                (level * precision) @ offsets.T - offsets**2 @ precision / 2,
                -(level * cross_precision) @ offsets.T,
            )
        )
        alone = np.exp(level @ offsets.T - (offsets**2).sum(axis=1) / 2) @ weights
        return [
            _append_constants(level * cross_precision, level, constant),
            (np.hstack([as_offset, as_other]), np.hstack([as_other, as_offset])),
            _append_constants(level[:, :0], level[:, :0], alone),
        ]

    def correct(self, log10_lr: Floats, terms: PairTerms[Floats], reference: Floats) -> Floats:
        """Move each calibrated `log10_lr` towards 0 as far as offsets can explain it.

        `reference` is the hierarchical model's raw log10 LR. Another model, or a calibration, may value
        rarity less, so `log10_lr` is not lowered below the corrected `reference`.
        """
        prior, ln_lr = self.prior, LN_10 * log10_lr
        same, different = terms.same_grid, terms.different_grid
        if self._general_weight:
            same = same + self._general_weight * np.exp(terms.ln_same_general)
            different = different + self._general_weight * np.exp(terms.ln_different_general)
        change = np.minimum(np.log(same / different), 0)
        change -= prior.curvature / LN_10 * change**2
        np.minimum(change, np.log(prior.max_zero_lr) - terms.zero_evidence, out=change)
        floor = np.maximum(LN_10 * reference + change, np.log(prior.min_corrected_lr))
        ln_lr = np.maximum(ln_lr + change, np.minimum(ln_lr, floor))

        # An offset in one sample only weakens evidence for different speakers, and never reverses it.
        one_sided = np.exp(terms.ln_typical_lr.clip(-2 * _MAX_EXPONENT, _MAX_EXPONENT)) * terms.same_one_sided
        capped_lr = np.exp(ln_lr.clip(-_MAX_EXPONENT, 0))
        mixed_lr = (capped_lr * different + one_sided) / (different + terms.different_one_sided)
        return np.maximum(ln_lr, np.log(mixed_lr.clip(1e-300, 1))) / LN_10


def _append_constants(left: Floats, right: Floats, constant: Floats) -> tuple[Floats, Floats]:
    """Extend the factors `left` and `right`, so that their inner product adds both samples' `constant`."""
    ones = np.ones(len(constant))
    return np.column_stack([left, constant, ones]), np.column_stack([right, ones, constant])
