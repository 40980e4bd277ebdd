"""The uncalibrated statistics of pairs of transcripts."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy import sparse

from lr_core.arrays import Floats, Ints
from lr_core.models.ngram.conventions import Conventions, Departures
from lr_core.models.ngram.embedding import Embedding
from lr_core.models.ngram.structured_matrix import Matrix
from lr_core.text.ngrams import NgramCounts

HALF_RELIABILITY_LENGTH = 2000
"""The token count at which sampling noise is taken to equal the speaker's signal."""
_MAX_TABLE_FACTOR = 12
"""A matrix product is faster than gathering rows while it computes at most this many times the pairs."""
_MIN_LOOP_COLUMN_COUNT = 200
"""With fewer columns, the loop over control rows costs more than its arithmetic."""
_MAX_TABLE_SIZE = 4_000_000
_CHUNK_PAIR_COUNT = 4096


def compute_reliability(lengths: Floats | Ints | float) -> Floats:
    """Compute √(n / (n + 2000)) for `lengths` n, to which a vector's speaker component is proportional."""
    token_counts: Floats = np.asarray(lengths, float)
    fraction: Floats = token_counts / (token_counts + HALF_RELIABILITY_LENGTH)
    return np.sqrt(fraction)


class PairStatistics(NamedTuple):
    """Statistics of pairs. The arrays broadcast to one shape, and are symmetric in the two samples.

    Attributes
    ----------
    control_lengths, recovered_lengths : ndarray
        Token counts.
    similarity : ndarray
        Cosine of the two vectors.
    distance, magnitude : ndarray
        Within the speaker subspace, the squared distance and the sum of the squared norms. These three
        statistics are in units of the cosine's standard deviation for independent n-grams, which makes
        fits of different sizes comparable.
    shared_absence, shared_excess : ndarray
        Square root of the inner product of the samples' `Departures`.
    novelty : ndarray
        Sum of the samples' novelty.
    unequal_absence : ndarray
        Difference between the norms of the samples' absence.
    """

    control_lengths: Floats
    recovered_lengths: Floats
    similarity: Floats
    distance: Floats
    magnitude: Floats
    shared_absence: Floats
    shared_excess: Floats
    novelty: Floats
    unequal_absence: Floats


def _take_rows[T: (Matrix, sparse.csr_array)](rows: T, index: Ints) -> T:
    """Select the ascending `index` of `rows`, as a view if it is a range."""
    is_range = len(index) and index[-1] - index[0] + 1 == len(index)
    return rows[index[0] : index[-1] + 1] if is_range else rows[index]


class _PairChunk(NamedTuple):
    """Pairs sorted by control row. Those of `control_rows[k]` are `boundaries[k]` to `boundaries[k + 1]`."""

    positions: Ints
    control_rows: list[int]
    boundaries: Ints
    recovered: Ints

    def multiply_dense(self, rows: Matrix) -> Matrix:
        ranges = pairwise(self.boundaries.tolist())
        return np.concatenate(
            [
                rows.take(self.recovered[start:end], axis=0) @ rows[row]
                for row, (start, end) in zip(self.control_rows, ranges, strict=True)
            ]
        )

    def multiply_sparse(self, rows: sparse.csr_array) -> Matrix:
        products = rows[self.recovered]
        dense_row = np.zeros(rows.shape[1], rows.dtype)
        ranges = pairwise(products.indptr[self.boundaries].tolist())
        for row, (start, end) in zip(self.control_rows, ranges, strict=True):
            entries = slice(rows.indptr[row], rows.indptr[row + 1])
            columns = rows.indices[entries].astype(np.intp)
            dense_row[columns] = rows.data[entries]
            products.data[start:end] *= dense_row.take(products.indices[start:end])
            dense_row[columns] = 0
        return np.asarray(products.sum(axis=1))


class _PairIndex:
    """Computes the inner products of rows `control` and `recovered`, which broadcast against each other."""

    def __init__(self, control: Ints, recovered: Ints) -> None:
        self.control_rows, self.control_position = np.unique(control, return_inverse=True)
        self.recovered_rows, self.recovered_position = np.unique(recovered, return_inverse=True)
        self.control, self.recovered = np.broadcast_arrays(control, recovered)

    @cached_property
    def _chunks(self) -> list[_PairChunk]:
        control, recovered = self.control.ravel(), self.recovered.ravel()
        order = np.argsort(control, kind="stable")
        chunks = []
        for start in range(0, len(order), _CHUNK_PAIR_COUNT):
            positions = order[start : start + _CHUNK_PAIR_COUNT]
            rows, starts = np.unique(control[positions], return_index=True)
            boundaries = np.append(starts, len(positions))
            chunks.append(_PairChunk(positions, rows.tolist(), boundaries, recovered[positions]))
        return chunks

    def multiply_rows(self, rows: Matrix | sparse.csr_array) -> Floats:
        table_size, pair_count = len(self.control_rows) * len(self.recovered_rows), self.control.size
        factor = _MAX_TABLE_FACTOR * max(1, _MIN_LOOP_COLUMN_COUNT // max(rows.shape[1], 1))
        if table_size <= max(pair_count, min(factor * pair_count, _MAX_TABLE_SIZE)):
            table = _take_rows(rows, self.control_rows) @ _take_rows(rows, self.recovered_rows).T
            if sparse.issparse(table):
                table = table.toarray()
            return np.asarray(
                table.take(len(self.recovered_rows) * self.control_position + self.recovered_position)
            )
        products = np.empty(pair_count, rows.dtype)
        for chunk in self._chunks:
            products[chunk.positions] = (
                chunk.multiply_dense(rows) if isinstance(rows, np.ndarray) else chunk.multiply_sparse(rows)
            )
        return products.reshape(self.control.shape)


@dataclass(frozen=True)
class EmbeddedSamples:
    """Everything that one fit computes from single samples, with one row per sample.

    Indexing selects from `rows` and copies no other array.
    """

    lengths: Floats
    vectors: Matrix
    speaker_coordinates: Floats
    departures: Departures
    null_sd: float
    rows: Ints

    @classmethod
    def from_counts(
        cls,
        counts: NgramCounts,
        embedding: Embedding,
        conventions: Conventions,
        max_length: float,
        dtype: type[np.floating] = np.float64,
    ) -> Self:
        """Apply `embedding` and `conventions` to `counts`, which must include their n-grams.

        Training uses a `dtype` of float32. With float64, an LR does not depend on how pairs are batched.
        """
        counts = counts.select_ngrams(embedding.ngrams)
        vectors = embedding.compute_vectors(counts, dtype)
        departures = conventions.measure_departures(embedding, counts, max_length)
        null_sd = float(np.linalg.norm(embedding.weights**2)) or 1.0
        lengths = counts.lengths.clip(min=1).astype(float)
        return cls(
            lengths,
            vectors,
            (vectors @ embedding.speaker_basis.astype(dtype)).astype(float),
            departures,
            null_sd,
            np.arange(len(counts)),
        )

    def __getitem__(self, key: Any) -> Self:
        return replace(self, rows=self.rows[key])

    def compare_pairs(self, control: Ints, recovered: Ints) -> PairStatistics:
        """Compare the samples at `control` and `recovered`, which broadcast against each other."""
        pairs = _PairIndex(control, recovered)
        squared_norms = (self.speaker_coordinates**2).sum(axis=1) / self.null_sd
        magnitude = squared_norms[control] + squared_norms[recovered]
        absence, excess, novelty = self.departures
        absence_norms = np.linalg.norm(absence, axis=1)
        return PairStatistics(
            control_lengths=self.lengths[control],
            recovered_lengths=self.lengths[recovered],
            similarity=pairs.multiply_rows(self.vectors) / self.null_sd,
            distance=magnitude - 2 / self.null_sd * pairs.multiply_rows(self.speaker_coordinates),
            magnitude=magnitude,
            shared_absence=np.sqrt(pairs.multiply_rows(absence)),
            shared_excess=np.sqrt(pairs.multiply_rows(excess)),
            novelty=novelty[control] + novelty[recovered],
            unequal_absence=np.abs(absence_norms[control] - absence_norms[recovered]),
        )
