"""Detection of transcripts that share passages of text."""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from lr_core.arrays import Floats, Ints
from lr_core.text.transcripts import Transcripts

SHINGLE_LENGTH = 6
MIN_SHARED_SHINGLES = 10
MIN_SHARED_FRACTION = 0.04
"""Of the shorter transcript's shingles. Formulaic phrases and quotations stay below this."""
DUPLICATE_FRACTION = 0.8
"""From this fraction, a transcript is a copy or an excerpt, and does not merely reuse passages."""
_MAX_REPEATED_TOKENS = 1
"""Runs of backchannels or repetitions recur by chance, so a shingle with more repeats is ignored."""
_MAX_GROUP_SIZE = 30
"""A shingle in more transcripts links each only to the first, which keeps the pair count linear."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class TextCopies(NamedTuple):
    """Pairs of transcripts that share text.

    Attributes
    ----------
    first, second : ndarray of shape (n_pairs,)
        Sample indices, with `first < second`.
    shared_fraction : ndarray of shape (n_pairs,)
        Fraction of the shorter transcript's shingles that the other one has.
    """

    first: Ints
    second: Ints
    shared_fraction: Floats


def _hash_shingles(transcripts: Transcripts) -> tuple[Ints, Ints]:
    """Return the sample index and the 64-bit hash of each shingle with few repeated tokens."""
    shingle_count = max(len(transcripts.token_ids) - SHINGLE_LENGTH + 1, 0)
    columns = [transcripts.token_ids[shift : shift + shingle_count] for shift in range(SHINGLE_LENGTH)]
    hashes = np.zeros(shingle_count, np.uint64)
    repeat_counts = np.zeros(shingle_count, np.int8)
    for position, column in enumerate(columns):
        hashes = ((hashes ^ (hashes >> 29)) + column.astype(np.uint64) + 1) * _HASH_MULTIPLIER
        repeat_counts += np.any([column == earlier for earlier in columns[:position]], axis=0)
    rows = np.repeat(np.arange(len(transcripts)), transcripts.lengths)
    is_valid = (rows[:shingle_count] == rows[SHINGLE_LENGTH - 1 :]) & (repeat_counts <= _MAX_REPEATED_TOKENS)
    return rows[:shingle_count][is_valid], hashes[is_valid].view(np.int64)


def count_shared_shingles(transcripts: Transcripts) -> tuple[sparse.coo_array, Ints]:
    """Count the distinct shingles that each pair shares (upper triangle), and each sample's shingles."""
    chunks = [(len(chunk), *_hash_shingles(chunk)) for chunk in transcripts.iterate_chunks()]
    sorted_hashes = np.concatenate([hashes for _, _, hashes in chunks])
    sorted_hashes.sort()
    recurring = np.append(np.unique(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]), 2**63 - 1)
    del sorted_hashes
    blocks = []
    for sample_count, rows, hashes in chunks:
        columns = np.searchsorted(recurring, hashes)
        is_recurring = recurring[columns] == hashes
        entries = np.ones(is_recurring.sum(), bool), (rows[is_recurring], columns[is_recurring])
        blocks.append(sparse.csr_array(entries, shape=(sample_count, len(recurring))))
    incidence = sparse.vstack(blocks, format="csc").astype(np.int32)
    is_common = np.diff(incidence.indptr) > _MAX_GROUP_SIZE
    rare, common = incidence[:, ~is_common], incidence[:, is_common]
    column_count = common.shape[1]
    first_rows = np.minimum.reduceat(common.indices, common.indptr[:-1])
    first_entries = np.ones(column_count, np.int32), (first_rows, np.arange(column_count))
    shared = rare @ rare.T + sparse.csr_array(first_entries, shape=common.shape) @ common.T
    shingle_counts = [np.bincount(rows, minlength=sample_count) for sample_count, rows, _ in chunks]
    return sparse.triu(shared, k=1, format="coo"), np.concatenate(shingle_counts)


def find_text_copies(transcripts: Transcripts) -> TextCopies:
    """Find transcripts that are copies, excerpts or second transcriptions of one another, or that overlap.

    A shingle is a run of `SHINGLE_LENGTH` tokens. A pair is reported if it shares `MIN_SHARED_SHINGLES`
    distinct shingles, at any offsets, and these are `MIN_SHARED_FRACTION` of the shorter transcript.

    Parameters
    ----------
    transcripts : Transcripts
        A population, the samples of a case, or both (see `Transcripts.concatenate`).

    Returns
    -------
    TextCopies
        Sorted pairs. Where over 30 transcripts share a passage, each is paired only with the first.
    """
    shared, shingle_counts = count_shared_shingles(transcripts)
    first, second = shared.row.astype(np.int64), shared.col.astype(np.int64)
    fraction = shared.data / np.minimum(shingle_counts[first], shingle_counts[second])
    copies = np.flatnonzero((shared.data >= MIN_SHARED_SHINGLES) & (fraction >= MIN_SHARED_FRACTION))
    copies = copies[np.lexsort((second[copies], first[copies]))]
    return TextCopies(first[copies], second[copies], fraction[copies])
