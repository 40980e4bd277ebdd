"""Partition of all pairs into blocks that fit in memory.

Samples with equal profiles form a profile group, which is scored once and weighted by its size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise, product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lr_core.arrays import Bools, Floats, Ints, find_equal_pairs
from lr_core.validation.calibrated_model import CalibratedModel
from lr_core.validation.pairing import FoldPair, Pairing, sample_indices
from lr_core.validation.profiles import Profiles
from lr_core.validation.strata import Strata

MAX_SIDE_LENGTH = 1024
"""Maximum number of profile groups on each side of a block."""


@dataclass(frozen=True)
class BlockSide:
    """The samples on one axis of a block's score matrix.

    Attributes
    ----------
    sample_indices : ndarray of shape (n_samples,)
        Index of each sample in the `Pairing`.
    speaker : ndarray of shape (n_samples,)
        Speaker index of each sample.
    profile_group_index : ndarray of shape (n_samples,)
        Row or column of each sample in the score matrix.
    representative_indices : ndarray of shape (n_groups,)
        Index in the `Pairing` of one sample of each profile group.
    strata : Strata or None
        The strata of the `Pairing`, for these samples.
    """

    sample_indices: Ints
    speaker: Ints
    profile_group_index: Ints
    representative_indices: Ints
    strata: Strata | None = None

    @classmethod
    def from_samples(cls, indices: Ints, pairing: Pairing, profiles: Profiles) -> Self:
        """Group the samples of `pairing` at `indices` by their `profiles`."""
        _, first_indices, group_index = np.unique(
            profiles.profile_group_index[indices], return_index=True, return_inverse=True
        )
        strata = pairing.strata.take(indices) if pairing.strata else None
        return cls(indices, pairing.speaker[indices], group_index, indices[first_indices], strata)

    def count_by_stratum(self, stratum_index: Ints, stratum_count: int) -> Floats:
        """Count the samples of each profile group by `stratum_index`, of shape (n_groups, n_strata)."""
        cells = self.profile_group_index * stratum_count + stratum_index
        counts = np.bincount(cells, minlength=len(self.representative_indices) * stratum_count)
        return counts.reshape(-1, stratum_count).astype(float)


class _BlockStrata(NamedTuple):
    """The strata that occur in one block, renumbered on each side."""

    row_stratum: Ints
    column_stratum: Ints
    matrix: Bools


@dataclass(frozen=True)
class Block:
    """All combinations of `control` and `recovered` samples, scored by the model that excludes `folds`."""

    folds: FoldPair
    control: BlockSide
    recovered: BlockSide

    @property
    def is_mirrored(self) -> bool:
        """Whether both sides are the same samples, so that the block contains each pair twice."""
        return self.control is self.recovered

    @property
    def score_count(self) -> int:
        """Size of the score matrix."""
        return len(self.control.representative_indices) * len(self.recovered.representative_indices)

    def find_same_speaker_pairs(self) -> tuple[Ints, Ints]:
        """Return the positions in `control` and `recovered` of all combinations with equal speakers."""
        return find_equal_pairs(self.control.speaker, self.recovered.speaker)

    @cached_property
    def _strata(self) -> _BlockStrata:
        control, recovered = self.control, self.recovered
        if control.strata is None or recovered.strata is None:
            row_stratum, column_stratum = np.zeros_like(control.speaker), np.zeros_like(recovered.speaker)
            return _BlockStrata(row_stratum, column_stratum, np.ones((1, 1), dtype=bool))
        row_strata, row_stratum = np.unique(control.strata.index, return_inverse=True)
        column_strata, column_stratum = np.unique(recovered.strata.index, return_inverse=True)
        matrix = control.strata.matrix[np.ix_(row_strata, column_strata)]
        return _BlockStrata(row_stratum, column_stratum, matrix)

    def are_strata_paired(self, rows: NDArray[np.integer], columns: NDArray[np.integer]) -> Bools:
        """Test whether the strata are paired at the broadcast positions `rows` and `columns` of the sides."""
        strata = self._strata
        return strata.matrix[strata.row_stratum[rows], strata.column_stratum[columns]]

    @cached_property
    def _stratum_counts(self) -> tuple[Floats, Floats]:
        row_stratum, column_stratum, matrix = self._strata
        return (
            self.control.count_by_stratum(row_stratum, matrix.shape[0]),
            self.recovered.count_by_stratum(column_stratum, matrix.shape[1]),
        )

    @cached_property
    def _same_speaker_positions(self) -> tuple[Ints, Ints]:
        """The same-speaker combinations of paired strata, which a sum over strata must subtract."""
        rows, columns = self.find_same_speaker_pairs()
        is_paired = self.are_strata_paired(rows, columns)
        return rows[is_paired], columns[is_paired]

    def compute_different_weights(self) -> Floats:
        """Count the ordered different-speaker pairs that each element of the score matrix represents."""
        row_counts, column_counts = self._stratum_counts
        weights = row_counts @ self._strata.matrix @ column_counts.T
        control_positions, recovered_positions = self._same_speaker_positions
        rows = self.control.profile_group_index[control_positions]
        columns = self.recovered.profile_group_index[recovered_positions]
        np.subtract.at(weights, (rows, columns), 1)
        return weights

    def sum_different_pairs(self, values: Floats) -> Floats:
        """Sum the score matrix `values` over the pairs of each control, then each recovered, sample."""
        row_stratum, column_stratum, matrix = self._strata
        row_counts, column_counts = self._stratum_counts
        row_groups, column_groups = self.control.profile_group_index, self.recovered.profile_group_index
        same_rows, same_columns = self._same_speaker_positions
        same_values = values[row_groups[same_rows], column_groups[same_columns]]
        row_sums = (values @ column_counts @ matrix.T)[row_groups, row_stratum]
        row_sums -= np.bincount(same_rows, same_values, len(row_groups))
        column_sums = (matrix.T @ (row_counts.T @ values))[column_stratum, column_groups]
        column_sums -= np.bincount(same_columns, same_values, len(column_groups))
        return np.concatenate([row_sums, column_sums])


class BlockJob(NamedTuple):
    """A block with the model and profiles that a worker thread or process needs to score it."""

    block: Block
    model: CalibratedModel
    profiles: Profiles

    @classmethod
    def from_block(cls, block: Block, model: CalibratedModel, profiles: Profiles) -> Self:
        """Create a job that holds only the `profiles` that `block` uses."""
        indices = [block.control.representative_indices, block.recovered.representative_indices]
        return cls(block, model, profiles.take(np.concatenate(indices)))

    def compute_stages(self) -> Floats:
        """Return the log10 LRs, of shape (n_stages, n_control_groups, n_recovered_groups)."""
        control_count = len(self.block.control.representative_indices)
        control, recovered = np.split(np.arange(self.profiles.sample_count), [control_count])
        return self.model.score_block(self.profiles, control, recovered)


def _iter_fold_samples(pairing: Pairing) -> Iterator[tuple[FoldPair, Ints, Ints]]:
    """Yield each fold pair of `pairing` with the indices of its control and recovered samples."""
    for folds in pairing.fold_pairs:
        orientations = [folds] if pairing.is_symmetric else sorted({folds, folds[::-1]})
        for control_fold, recovered_fold in orientations:
            control = np.flatnonzero(pairing.is_control & (pairing.fold == control_fold))
            recovered = np.flatnonzero(pairing.is_recovered & (pairing.fold == recovered_fold))
            if len(control) and len(recovered):
                yield folds, control, recovered


def _split_into_sides(indices: Ints, pairing: Pairing, profiles: Profiles) -> list[BlockSide]:
    """Split the samples at `indices` into sides of at most `MAX_SIDE_LENGTH` whole profile groups."""
    indices = indices[np.argsort(profiles.profile_group_index[indices], kind="stable")]
    _, group_starts = np.unique(profiles.profile_group_index[indices], return_index=True)
    side_count = -(-len(group_starts) // MAX_SIDE_LENGTH)
    side_starts = [starts[0] for starts in np.array_split(group_starts, side_count)]
    return [
        BlockSide.from_samples(indices[start:end], pairing, profiles)
        for start, end in pairwise([*side_starts, len(indices)])
    ]


def make_all_blocks(pairing: Pairing, profiles: Profiles) -> list[Block]:
    """Partition all pairs of `pairing` into blocks, grouping samples by their `profiles`."""
    blocks = []
    for folds, control, recovered in _iter_fold_samples(pairing):
        control_sides = _split_into_sides(control, pairing, profiles)
        if pairing.is_symmetric and folds[0] == folds[1]:
            blocks += [Block(folds, *sides) for sides in combinations_with_replacement(control_sides, 2)]
        else:
            recovered_sides = _split_into_sides(recovered, pairing, profiles)
            blocks += [Block(folds, *sides) for sides in product(control_sides, recovered_sides)]
    return blocks


def sample_blocks(pairing: Pairing, profiles: Profiles, fraction: float, seed: int) -> list[Block]:
    """Sample `fraction` of the pairs, as random groups of rows with independently sampled columns."""
    rng = np.random.default_rng(seed)
    blocks = []
    for folds, control, recovered in _iter_fold_samples(pairing):
        control = rng.permutation(control)
        for row_start in range(0, len(control), MAX_SIDE_LENGTH):
            row_end = row_start + MAX_SIDE_LENGTH
            control_side = BlockSide.from_samples(control[row_start:row_end], pairing, profiles)
            if pairing.is_symmetric and folds[0] == folds[1]:
                recovered = control[row_end:]  # Upper triangle only, so that no pair is sampled twice.
            columns = recovered[sample_indices(rng, len(recovered), round(fraction * len(recovered)))]
            for column_start in range(0, len(columns), MAX_SIDE_LENGTH):
                indices = columns[column_start : column_start + MAX_SIDE_LENGTH]
                blocks.append(Block(folds, control_side, BlockSide.from_samples(indices, pairing, profiles)))
    return blocks
