"""Sparse counts of words, bigrams and repetitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
lazy from scipy import sparse

from lr_core.arrays import Ints
from lr_core.text.transcripts import Transcripts

REPEATED_WORD = "<repeated_word>"
REPEATED_BIGRAM = "<repeated_bigram>"
_REPETITION_KEYS = {REPEATED_WORD: -1, REPEATED_BIGRAM: -2}
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SLOTS_PER_KEY = 16
_CHUNK_TOKEN_COUNT = 40_000
"""Tokens per pass of `count_ngrams`, to suit the CPU cache."""


@dataclass(frozen=True)
class NgramCounts:
    """Counts with one row per sample.

    Attributes
    ----------
    matrix : sparse array of shape (n_samples, n_ngrams)
        Counts of `ngrams`.
    ngrams : tuple of str
        Words, bigrams whose words are separated by a space, `REPEATED_WORD` and `REPEATED_BIGRAM`.
    word_matrix : sparse array of shape (n_samples, n_words)
        Counts of all words, whether or not they are among `ngrams`.
    vocabulary : tuple of str
        The word of each column of `word_matrix`, sorted.
    lengths : ndarray of shape (n_samples,)
        Token count of each sample.
    word_columns : ndarray of shape (n_ngrams,)
        Column of `word_matrix` of each of `ngrams`, or −1 unless it is a word of `vocabulary`.
    """

    matrix: sparse.csr_array
    ngrams: tuple[str, ...]
    word_matrix: sparse.csr_array
    vocabulary: tuple[str, ...]
    lengths: Ints
    word_columns: Ints

    @cached_property
    def _column_by_ngram(self) -> dict[str, int]:
        return dict(zip(self.ngrams, range(len(self.ngrams)), strict=True))

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, index: Ints) -> Self:
        """Select the samples at `index`."""
        return replace(
            self, matrix=self.matrix[index], word_matrix=self.word_matrix[index], lengths=self.lengths[index]
        )

    def sum_samples(self, membership: sparse.csr_array) -> Self:
        """Pool samples: row k of the result sums the samples at the ones in row k of `membership`."""
        return replace(
            self,
            matrix=membership @ self.matrix,
            word_matrix=membership @ self.word_matrix,
            lengths=(membership @ self.lengths).astype(np.int64),
        )

    def select_ngrams(self, ngrams: tuple[str, ...]) -> Self:
        """Select the columns of `ngrams`, which must all have been counted."""
        if ngrams == self.ngrams:
            return self
        columns = np.fromiter(map(self._column_by_ngram.__getitem__, ngrams), np.int64)
        return replace(
            self, matrix=self.matrix[:, columns], ngrams=ngrams, word_columns=self.word_columns[columns]
        )


def make_group_matrix(group_index: Ints) -> sparse.csr_array:
    """Build the indicator matrix whose product with an array sums the rows of each `group_index`."""
    return sparse.csr_array(
        (np.ones(len(group_index), np.float32), (group_index, np.arange(len(group_index))))
    )


def _list_occurrences(transcripts: Transcripts) -> tuple[Ints, Ints]:
    """Return the sample index and the key of each n-gram occurrence, with the words first.

    With V words in the vocabulary, word a has key a, and bigram (a, b) has key V (a + 1) + b.
    """
    ids = transcripts.token_ids.astype(np.int64)
    rows = np.repeat(np.arange(len(transcripts)), transcripts.lengths)
    is_bigram = rows[1:] == rows[:-1]
    is_repeated_bigram = (rows[3:] == rows[:-3]) & (ids[3:] == ids[1:-2]) & (ids[2:-1] == ids[:-3])
    word_repetition_rows = rows[1:][is_bigram & (ids[1:] == ids[:-1])]
    bigram_repetition_rows = rows[3:][is_repeated_bigram]
    keys = [
        ids,
        (len(transcripts.vocabulary) * (ids[:-1] + 1) + ids[1:])[is_bigram],
        np.full(len(word_repetition_rows), _REPETITION_KEYS[REPEATED_WORD]),
        np.full(len(bigram_repetition_rows), _REPETITION_KEYS[REPEATED_BIGRAM]),
    ]
    all_rows = [rows, rows[1:][is_bigram], word_repetition_rows, bigram_repetition_rows]
    return np.concatenate(all_rows), np.concatenate(keys)


@lru_cache(maxsize=16)  # A validation counts the n-grams of each of its 16 fits many times.
def _encode_ngrams(ngrams: tuple[str, ...], vocabulary: tuple[str, ...]) -> Ints:
    """Return the key of each of `ngrams`. A word's key is its index in `vocabulary`.

    An n-gram with a word that `vocabulary` lacks gets a distinct negative key, which no occurrence has.
    """
    id_by_word = dict(zip(vocabulary, range(len(vocabulary)), strict=True)) | _REPETITION_KEYS
    keys = -len(_REPETITION_KEYS) - 1 - np.arange(len(ngrams))
    for column, ngram in enumerate(ngrams):
        first, _, second = ngram.partition(" ")
        if first in id_by_word and not second:
            keys[column] = id_by_word[first]
        elif first in id_by_word and second in id_by_word:
            keys[column] = len(vocabulary) * (id_by_word[first] + 1) + id_by_word[second]
    return keys


def _decode_key(key: int, vocabulary: Sequence[str]) -> str:
    if key < 0:
        return REPEATED_WORD if key == _REPETITION_KEYS[REPEATED_WORD] else REPEATED_BIGRAM
    first, second = divmod(key, len(vocabulary))
    return f"{vocabulary[first - 1]} {vocabulary[second]}" if first else vocabulary[second]


def find_frequent_ngrams(transcripts: Transcripts, min_count: int, max_ngram_count: int) -> tuple[str, ...]:
    """List up to `max_ngram_count` most frequent n-grams of `transcripts` with `min_count` occurrences.

    The result is in the order of the keys, so it does not reveal the frequencies.
    """
    chunks = [
        np.unique(_list_occurrences(chunk)[1], return_counts=True) for chunk in transcripts.iterate_chunks()
    ]
    keys, key_index = np.unique(np.concatenate([keys for keys, _ in chunks]), return_inverse=True)
    totals = np.bincount(key_index, np.concatenate([counts for _, counts in chunks]))
    frequent = np.flatnonzero(totals >= min_count)
    selected = np.sort(frequent[np.argsort(-totals[frequent], kind="stable")[:max_ngram_count]])
    return tuple(_decode_key(key, transcripts.vocabulary) for key in keys[selected].tolist())


class _KeyIndex:
    """A hash table from each of the distinct `keys` to its index. A collision falls back to binary search."""

    def __init__(self, keys: Ints) -> None:
        self.keys = np.append(keys, np.iinfo(np.int64).max)
        self.order = np.argsort(self.keys)
        self.bit_count = (_SLOTS_PER_KEY * len(self.keys)).bit_length()
        slots = self._hash_keys(keys)
        self.table = np.full(2**self.bit_count, len(keys), np.int32)
        self.table[slots] = np.where(np.bincount(slots)[slots] > 1, -1, np.arange(len(keys)))

    def _hash_keys(self, keys: Ints) -> Ints:
        hashes = keys.view(np.uint64) * _HASH_MULTIPLIER
        hashes >>= np.uint64(64 - self.bit_count)
        return hashes.view(np.int64)

    def find_keys(self, keys: Ints) -> tuple[Ints, Ints]:
        """Return the positions of those of `keys` that the table has, and their indices."""
        indices = self.table.take(self._hash_keys(keys)).astype(np.int64)
        collisions = np.flatnonzero(indices < 0)
        indices[collisions] = self.order[np.searchsorted(self.keys, keys[collisions], sorter=self.order)]
        positions = np.flatnonzero(self.keys.take(indices) == keys)
        return positions, indices.take(positions)


def _count_entries(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Build the matrix of the number of occurrences of each combination of `rows` and `columns`."""
    bit_count = shape[1].bit_length()
    # int32 sorts twice as fast.
    dtype: type[np.signedinteger] = np.int32 if shape[0] << bit_count < 2**31 else np.int64
    entries = rows.astype(dtype) << bit_count
    entries |= columns.astype(dtype)
    entries.sort()
    is_boundary = np.ones(len(entries) + 1, bool)
    is_boundary[1:-1] = entries[1:] != entries[:-1]
    boundaries = np.flatnonzero(is_boundary)
    distinct = entries.take(boundaries[:-1])
    row_starts = np.searchsorted(distinct, np.arange(shape[0] + 1, dtype=dtype) << bit_count)
    distinct &= 2**bit_count - 1
    counts = np.diff(boundaries).astype(np.float32)
    return sparse.csr_array((counts, distinct.astype(np.int32), row_starts.astype(np.int32)), shape=shape)


def count_ngrams(transcripts: Transcripts, ngrams: tuple[str, ...]) -> NgramCounts:
    """Count `ngrams`, and all words, in each sample.

    Parameters
    ----------
    transcripts : Transcripts
        Samples with any vocabulary.
    ngrams : tuple of str
        Distinct n-grams, as in `NgramCounts`.

    Returns
    -------
    NgramCounts
        Columns in the order of `ngrams`.
    """
    column_keys = _encode_ngrams(ngrams, transcripts.vocabulary)
    key_index, word_count = _KeyIndex(column_keys), len(transcripts.vocabulary)
    blocks, word_blocks = [], []
    for chunk in transcripts.iterate_chunks(_CHUNK_TOKEN_COUNT):
        rows, keys = _list_occurrences(chunk)
        positions, columns = key_index.find_keys(keys)
        blocks.append(_count_entries(rows.take(positions), columns, (len(chunk), len(ngrams))))
        words = slice(len(chunk.token_ids))
        word_blocks.append(_count_entries(rows[words], keys[words], (len(chunk), word_count)))
    matrix, word_matrix = sparse.vstack(blocks, format="csr"), sparse.vstack(word_blocks, format="csr")
    word_columns = np.where((column_keys >= 0) & (column_keys < word_count), column_keys, -1)
    return NgramCounts(matrix, ngrams, word_matrix, transcripts.vocabulary, transcripts.lengths, word_columns)
