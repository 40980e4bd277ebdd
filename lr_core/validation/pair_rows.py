"""Extraction of individual pairs from scored blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lr_core.arrays import Bools, Floats, Ints
from lr_core.validation.blocks import Block, BlockSide
from lr_core.validation.calibrated_model import STAGES
from lr_core.validation.pairing import Pairing

PAIR_BATCH_SIZE = 1_000_000


class PairRows(NamedTuple):
    """A batch of pairs. `control` and `recovered` are positions in the two sides of the block."""

    control: NDArray[np.int32]
    recovered: NDArray[np.int32]
    same_speaker: Bools
    stages: list[Floats]


def iter_pair_rows(block: Block, stages: Floats, pairing: Pairing) -> Iterator[PairRows]:
    """Yield each pair of `block` once with its `stages`, in batches of about `PAIR_BATCH_SIZE`."""
    control, recovered = block.control, block.recovered
    row_count, column_count = len(control.sample_indices), len(recovered.sample_indices)
    same_rows, same_columns = block.find_same_speaker_pairs()
    is_valid_same_pair = pairing.is_same_pair(
        control.sample_indices[same_rows], recovered.sample_indices[same_columns]
    )
    rows_per_batch = max(1, PAIR_BATCH_SIZE // column_count)
    for first_row in range(0, row_count, rows_per_batch):
        rows = np.arange(first_row, min(first_row + rows_per_batch, row_count), dtype=np.int32)
        first_column = first_row if block.is_mirrored else 0
        columns = np.arange(first_column, column_count, dtype=np.int32)
        is_same = np.zeros((len(rows), len(columns)), dtype=bool)
        is_included = block.are_strata_paired(rows[:, None], columns) if pairing.strata else ~is_same
        is_in_batch = (same_rows >= first_row) & (same_rows <= rows[-1]) & (same_columns >= first_column)
        same_positions = same_rows[is_in_batch] - first_row, same_columns[is_in_batch] - first_column
        is_same[same_positions] = True
        is_included[same_positions] = is_valid_same_pair[is_in_batch]
        if block.is_mirrored:
            is_included &= columns > rows[:, None]
        if not is_included.any():
            continue
        selection = slice(None) if is_included.all() else is_included.ravel()  # A slice avoids a copy.
        row_groups, column_groups = control.profile_group_index[rows], recovered.profile_group_index[columns]
        yield PairRows(
            np.repeat(rows, len(columns))[selection],
            np.tile(columns, len(rows))[selection],
            is_same.ravel()[selection],
            [log10_lr[row_groups].take(column_groups, axis=1).ravel()[selection] for log10_lr in stages],
        )


class PairLookup:
    """Collects the log10 LRs of given pairs from the blocks that contain them.

    Parameters
    ----------
    pairing : Pairing
        The samples.
    control, recovered : ndarray of shape (n_pairs,)
        Sample indices of the pairs.

    Attributes
    ----------
    stages : ndarray of shape (n_stages, n_pairs)
        NaN for a pair whose block has not been added.
    """

    def __init__(self, pairing: Pairing, control: Ints, recovered: Ints) -> None:
        self._sample_count = len(pairing)
        self._orientations = [(control, recovered)]
        if pairing.is_symmetric:
            self._orientations.append((recovered, control))
        self.stages = np.full((len(STAGES), len(control)), np.nan)

    def _locate_samples(self, side: BlockSide) -> Ints:
        """Return each sample's profile group in `side`, or -1."""
        group_index = np.full(self._sample_count, -1)
        group_index[side.sample_indices] = side.profile_group_index
        return group_index

    def add_block(self, block: Block, stages: Floats) -> None:
        """Copy the `stages` of the pairs that `block` contains."""
        row_index, column_index = self._locate_samples(block.control), self._locate_samples(block.recovered)
        for control, recovered in self._orientations:
            rows, columns = row_index[control], column_index[recovered]
            pairs = np.flatnonzero((rows >= 0) & (columns >= 0))
            self.stages[:, pairs] = stages[:, rows[pairs], columns[pairs]]
