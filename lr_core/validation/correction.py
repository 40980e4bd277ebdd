"""The correction of reported LRs for conditions that validation did not cover, and its refusals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import fdtri
lazy from scipy.linalg import block_diag

from lr_core.arrays import Bools, Floats, Ints
from lr_core.metrics.tally import make_chunk_slices
from lr_core.models.base import Model
from lr_core.models.catalog import MODELS
from lr_core.models.hierarchical import HierarchicalModel
from lr_core.samples import Samples
from lr_core.validation.diagonal_basis import DiagonalBasis, pool_coordinates
from lr_core.validation.offsets import Coordinates, OffsetModel, OffsetPrior, PairTerms
from lr_core.validation.profiles import Profiles
from lr_core.validation.references import Reference, ReferenceLevels

_ATYPICAL_PROBABILITY = 1e-4
_MAX_ATYPICAL_FRACTION = 0.01
"""Of the training samples. It raises the limit for a population with heavier tails than a Gaussian's."""
_MAX_TRAINING_SAMPLES = 1000
_RARE_ZERO_PROBABILITY = 0.03
_SHRINKAGE_SPEAKERS = 4
"""A log LR above 0 is multiplied by n / (n + this), because the population is estimated from n speakers."""
_REFERENCE_MARGIN = 0.15
"""In log10 LR. The minimum of two models' LRs is exceeded by chance more often than either."""
_CHUNK_PAIRS = 16_384
_CHUNK_ROWS = 128
_CHUNK_ELEMENTS = 500_000


class SampleTerms(NamedTuple):
    """What the correction needs of each sample. Each array has a row per sample."""

    coordinates: Coordinates
    is_atypical: Bools
    has_rare_zero: Bools
    """A column per feature in `ConditionCorrection.features`, and a last one for all counts together."""


def _iter_chunks(
    block_count: int, row_count: int, column_count: int, width: int
) -> Iterator[tuple[slice, slice, list[slice]]]:
    """Yield the blocks, the rows and each range of columns of chunks that fit the CPU cache.

    A sample's factors have `width`. Square chunks make the matrix products three times as fast as flat ones.
    """
    columns_per_chunk = min(column_count, _CHUNK_PAIRS // min(row_count, _CHUNK_ROWS))
    rows_per_chunk = _CHUNK_PAIRS // columns_per_chunk
    blocks_per_chunk = min(
        rows_per_chunk // row_count, _CHUNK_ELEMENTS // (width * (row_count + column_count))
    )
    for blocks in make_chunk_slices(block_count, max(1, blocks_per_chunk)):
        for rows in make_chunk_slices(row_count, rows_per_chunk):
            yield blocks, rows, make_chunk_slices(column_count, columns_per_chunk)


@dataclass(frozen=True)
class ConditionCorrection:
    """Reduces LRs as far as an unknown condition could explain them, whichever model gave them.

    Attributes
    ----------
    references : tuple of Reference
        The Gaussian description of the population: one model for counts and one for measurements.
    basis : DiagonalBasis
        Coordinates for the features of all references.
    prior : OffsetPrior
        The probabilities of conditions.
    max_squared_distance : float
        A sample at a larger squared Mahalanobis distance from the population is refused.
    shrinkage : float
        Factor on log LRs above 0.
    """

    references: tuple[Reference, ...]
    basis: DiagonalBasis
    prior: OffsetPrior
    max_squared_distance: float
    shrinkage: float

    @classmethod
    def fit(cls, references: Sequence[Reference], profiles: Profiles, speaker_count: int) -> Self | None:
        """Fit to the training `profiles` of `speaker_count` speakers.

        Return None if no feature varies.
        """
        references = tuple(reference for reference in references if len(reference.model.columns))
        if not references:
            return None
        # Sorting by profile makes the subsample independent of the order of the samples.
        order = np.argsort(profiles.profile_group_index)
        indices = order[:: -(-len(order) // _MAX_TRAINING_SAMPLES)]
        levels = ReferenceLevels.from_indices(references, profiles, indices)
        matrices = (
            (model.mixture.between, model.mixture.within, model.minute_correlation)
            for model, *_ in references
        )
        between, within, correlation = (block_diag(*blocks) for blocks in zip(*matrices, strict=True))
        basis = DiagonalBasis.fit(between, within, correlation, np.median(levels.variance, axis=0))
        correction = cls(references, basis, OffsetPrior(), np.inf, 1.0)

        distances = correction._offsets.compute_squared_distances(correction._describe(levels).coordinates)
        # Hotelling's prediction limit, which allows for the estimation of the mean and covariance.
        feature_count = len(between)
        df = max(profiles.sample_count - feature_count, feature_count, 10)
        limit = feature_count * (1 + feature_count / df) * fdtri(feature_count, df, 1 - _ATYPICAL_PROBABILITY)
        observed_limit = np.quantile(distances, 1 - _MAX_ATYPICAL_FRACTION, method="lower")
        return replace(
            correction,
            max_squared_distance=float(np.ceil(max(limit, observed_limit))),
            shrinkage=speaker_count / (speaker_count + _SHRINKAGE_SPEAKERS),
        )

    @cached_property
    def _offsets(self) -> OffsetModel:
        is_count = [model.input_kind == "counts" for model, *_ in self.references for _ in model.columns]
        return OffsetModel(self.basis.between, self.basis.matrix, np.array(is_count, dtype=float), self.prior)

    @property
    def features(self) -> list[str]:
        """The features that vary in the population."""
        return [names[column] for model, names, _ in self.references for column in model.columns]

    def describe_samples(self, profiles: Profiles, indices: Ints) -> SampleTerms:
        """Compute the terms of the samples of `profiles` at `indices`."""
        return self._describe(ReferenceLevels.from_indices(self.references, profiles, indices))

    def describe_case(self, control: Samples, recovered: Samples) -> SampleTerms:
        """Compute a row of terms for `control` and one for `recovered`, pooling each side's recordings."""
        first, second = (
            self._describe(ReferenceLevels.from_samples(self.references, side), is_pooled=True)
            for side in (control, recovered)
        )
        return SampleTerms(
            Coordinates(*map(np.vstack, zip(first.coordinates, second.coordinates, strict=True))),
            np.concatenate([first.is_atypical, second.is_atypical]),
            np.vstack([first.has_rare_zero, second.has_rare_zero]),
        )

    def _describe(self, levels: ReferenceLevels, *, is_pooled: bool = False) -> SampleTerms:
        level, zero_surprisal = levels.level, levels.zero_surprisal
        mixtures = [model.mixture for model, *_ in self.references]
        between = np.concatenate([mixture.between.diagonal() for mixture in mixtures])
        noise = np.concatenate([mixture.within.diagonal() for mixture in mixtures]) + levels.variance
        transformed = self.basis.transform(level, levels.variance)
        if is_pooled:
            transformed, (level, noise) = pool_coordinates(*transformed), pool_coordinates(level, noise)
            zero_surprisal = zero_surprisal.max(axis=0, keepdims=True)

        # The ln LR of a sample against itself, from each feature alone.
        total, pair_total = between + noise, 2 * between + noise
        self_ln_lr = np.log(total**2 / (noise * pair_total)) / 2 + level**2 * (1 / total - 1 / pair_total)
        is_zero = 1.0 * ~np.isnan(zero_surprisal)
        coordinates = Coordinates(*transformed, is_zero, is_zero * self_ln_lr)
        all_counts_surprisal = zero_surprisal[:, self._offsets.is_count > 0].sum(axis=1)
        return SampleTerms(
            coordinates,
            self._offsets.compute_squared_distances(coordinates) > self.max_squared_distance,
            np.column_stack([zero_surprisal, all_counts_surprisal]) > -np.log(_RARE_ZERO_PROBABILITY),
        )

    def find_most_atypical_feature(self, terms: SampleTerms, index: int) -> int:
        """Return the position in `features` that adds most to the distance of the sample at `index`."""
        level, noise, *_ = terms.coordinates
        precision, matrix = 1 / (self.basis.between + noise[index]), self.basis.matrix
        return int(np.argmax((matrix @ (precision * level[index])) ** 2 / (matrix**2 @ precision)))

    def apply(
        self, log10_lr: Floats, reference: Floats, terms: SampleTerms, control: Ints, recovered: Ints
    ) -> Floats:
        """Correct a stack of blocks of calibrated LRs. A pair that casework refuses gets LR = 1.

        Parameters
        ----------
        log10_lr : ndarray of shape (n_blocks, n_control, n_recovered)
            Calibrated log10 LRs.
        reference : ndarray of the same shape
            The references' raw log10 LRs.
        terms : SampleTerms
            The samples.
        control, recovered : ndarray of shape (n_blocks, n_control) and (n_blocks, n_recovered)
            Rows of `terms`.

        Returns
        -------
        ndarray of shape (n_blocks, n_control, n_recovered)
        """
        left_factors, right_factors = self._offsets.compute_factors(terms.coordinates)
        width = sum(factor.shape[1] for factor in left_factors)
        corrected, current_blocks = np.empty_like(log10_lr), None
        for blocks, rows, column_slices in _iter_chunks(
            len(control), control.shape[1], recovered.shape[1], width
        ):
            if blocks != current_blocks:
                current_blocks = blocks
                right = [factor.take(recovered[blocks], axis=0).mT for factor in right_factors]
            left = [factor.take(control[blocks, rows], axis=0) for factor in left_factors]
            for columns in column_slices:
                products = PairTerms(*(x @ y[..., columns] for x, y in zip(left, right, strict=True)))
                index = blocks, rows, columns
                floor = reference[index] - _REFERENCE_MARGIN
                chunk = self._offsets.correct(log10_lr[index], products, floor)
                np.minimum(chunk, self.shrinkage * chunk, out=corrected[index])

        may_be_refused = terms.is_atypical | terms.has_rare_zero.any(axis=1)
        for indices, is_control in ((control, True), (recovered, False)):
            block, position = np.nonzero(may_be_refused[indices])
            sample, others = indices[block, position, None], (recovered if is_control else control)[block]
            is_refused = terms.is_atypical[sample] | mark_shared_rare_zeros(terms, sample, others).any(
                axis=-1
            )
            (corrected if is_control else corrected.mT)[block, position] *= ~is_refused
        return corrected

    def to_dict(self, component_count: int) -> dict[str, Any]:
        """Serialize to JSON types, without repeating the first `component_count` components."""
        return {
            "references": [
                {
                    "model": model.name,
                    "features": list(features),
                    "part": index,
                    "parameters": None if index < component_count else model.to_dict(),
                }
                for model, features, index in self.references
            ],
            "basis": self.basis.to_dict(),
            "prior": self.prior._asdict(),
            "max_squared_distance": self.max_squared_distance,
            "shrinkage": self.shrinkage,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], models: Sequence[Model]) -> Self:
        """Deserialize `data`, the output of `to_dict`, beside the components `models`."""
        references = []
        for stored in data["references"]:
            index, parameters = stored["part"], stored["parameters"]
            model = models[index] if parameters is None else MODELS[stored["model"]].from_dict(parameters)
            if not isinstance(model, HierarchicalModel):
                raise TypeError(f"A reference model must be hierarchical; got {model.name}.")
            references.append(Reference(model, tuple(stored["features"]), index))
        return cls(
            tuple(references),
            DiagonalBasis.from_dict(data["basis"]),
            OffsetPrior(*(data["prior"][key] for key in OffsetPrior._fields)),
            data["max_squared_distance"],
            data["shrinkage"],
        )


def mark_shared_rare_zeros(terms: SampleTerms, control: Ints, recovered: Ints) -> Bools:
    """Mark, on a last axis like that of `terms.has_rare_zero`, the rare zeros that both samples have."""
    return terms.has_rare_zero[control] & terms.has_rare_zero[recovered]
