"""Per-sample measures of how a transcript departs from the population's conventions and setting."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import gammaln
lazy from scipy import sparse

from lr_core.arrays import Floats
from lr_core.models.ngram.embedding import Embedding
from lr_core.models.ngram.storage import decode_vector, encode_vector
from lr_core.models.ngram.structured_matrix import Matrix
from lr_core.text.ngrams import NgramCounts

FREQUENT_NGRAM_COUNT = 400
"""The absence of only this many most frequent n-grams is measured."""
_COMMON_BIGRAM_COUNT = 1500
_CANDIDATE_SHAPES = np.geomspace(0.1, 50, 10)
_MAX_SHAPE_SAMPLE_COUNT = 1000
_COVERAGE_VARIANCE = 1 / 500
"""Variation of bigram coverage between long samples, in units of the sampling variance of one token."""
_MIN_WORD_LOG_RATIO = 0.5
_MIN_BIGRAM_LOG_RATIO = 1.0


class Departures(NamedTuple):
    """Departures from the population, with one row per sample.

    Attributes
    ----------
    absence : ndarray of shape (n_samples, n_frequent_ngrams)
        For each frequent n-gram that the sample lacks, −ln P(count = 0) − 1, if that is positive.
    excess : sparse array of shape (n_samples, n_words + n_ngrams)
        For each word, known or not, and each known bigram, ln(count / (expected + 1/2)) above a threshold.
    novelty : ndarray of shape (n_samples,)
        Standardized deficit in the fraction of the sample's bigrams that are common in the population.
    """

    absence: Floats
    excess: sparse.csr_array
    novelty: Floats


def _fit_shapes(counts: Matrix, expected: Matrix, weights: Matrix) -> Floats:
    """Select each column's negative binomial shape by weighted maximum likelihood on a grid."""
    integer_counts = counts.T.astype(np.int32).ravel()
    count_range = np.arange(integer_counts.max(initial=0) + 1)
    column_count = counts.shape[1]
    # Entries with equal indices add, so each row is the weighted histogram of one column of `counts`.
    histograms = sparse.csr_array(
        (
            np.tile(weights.astype(float), column_count),
            integer_counts,
            len(counts) * np.arange(column_count + 1),
        ),
        shape=(column_count, len(count_range)),
    )
    log_likelihoods = [
        histograms @ (gammaln(count_range + shape) - gammaln(shape) - count_range * np.log(shape))
        - weights @ ((counts + shape) * np.log(1 + expected / shape))
        for shape in _CANDIDATE_SHAPES.tolist()
    ]
    return np.asarray(_CANDIDATE_SHAPES[np.argmax(log_likelihoods, axis=0)].astype(np.float32), float)


def _compute_excess(
    counts: sparse.csr_array, rates: Floats, lengths: Floats, scale: Floats, threshold: float
) -> sparse.csr_array:
    """Compute ln(`scale` × `counts` / (`lengths` × `rates` + 1/2)) − `threshold`, where that is positive."""
    entry_counts = np.diff(counts.indptr)
    limits = np.repeat(lengths.astype(float), entry_counts)
    limits *= rates.take(counts.indices)
    limits += 0.5
    limits *= np.repeat(np.exp(threshold) / scale, entry_counts)
    selected = np.flatnonzero(counts.data > limits)
    values = np.log(counts.data[selected] / limits[selected])
    row_starts = np.searchsorted(selected, counts.indptr).astype(counts.indptr.dtype)
    return sparse.csr_array((values, counts.indices[selected], row_starts), shape=counts.shape)


@dataclass(frozen=True)
class Conventions:
    """What a transcript from the population is expected to contain.

    Attributes
    ----------
    shapes : ndarray of shape (n_frequent_ngrams,)
        Negative binomial shape of each frequent n-gram's count.
    common_speaker_count : float
        A bigram that this many training speakers used is common.
    coverage : float
        Expected fraction of a new speaker's bigrams that are common.
    """

    shapes: Floats
    common_speaker_count: float
    coverage: float

    @classmethod
    def fit(cls, embedding: Embedding, counts: NgramCounts, weights: Matrix) -> Self:
        """Fit on the training `counts` of `embedding`, with sample `weights`."""
        frequent = slice(FREQUENT_NGRAM_COUNT)
        rows = slice(None, None, -(-len(counts) // _MAX_SHAPE_SAMPLE_COUNT))
        expected = np.outer(counts.lengths[rows], embedding.rates[frequent]).astype(np.float32)
        frequent_counts = counts.select_ngrams(embedding.ngrams[frequent]).matrix.toarray()
        shapes = _fit_shapes(frequent_counts[rows], expected, weights[rows])
        speaker_counts = embedding.speaker_counts[embedding.is_bigram]
        threshold = np.sort(speaker_counts)[-_COMMON_BIGRAM_COUNT:].min(initial=len(counts))
        # The strict inequality leaves out each bigram's own speaker, so coverage is unbiased in a small fit.
        coverage = embedding.rates[embedding.is_bigram][speaker_counts > threshold].sum()
        return cls(shapes, float(threshold), float(coverage))

    def measure_departures(self, embedding: Embedding, counts: NgramCounts, max_length: float) -> Departures:
        """Measure each sample of `counts`. One longer than `max_length` is scaled down to that length."""
        lengths = counts.lengths.clip(1, max_length)
        scale = lengths / counts.lengths.clip(min=1)
        frequent = slice(len(self.shapes))
        is_absent = counts.matrix[:, frequent].toarray() == 0
        surprisal = self.shapes * np.log(1 + np.outer(lengths, embedding.rates[frequent] / self.shapes))
        absence = (surprisal - 1).clip(min=0) * is_absent

        word_rates = np.zeros(len(counts.vocabulary))
        is_word = counts.word_columns >= 0
        word_rates[counts.word_columns[is_word]] = embedding.rates[is_word]
        # Bigrams count only in large excess, because a speaker's habits repeat them more than single words.
        bigram_rates = np.where(embedding.is_bigram, embedding.rates, np.inf)
        parts = (
            _compute_excess(counts.word_matrix, word_rates, lengths, scale, _MIN_WORD_LOG_RATIO),
            _compute_excess(counts.matrix, bigram_rates, lengths, scale, _MIN_BIGRAM_LOG_RATIO),
        )
        excess = sparse.hstack(parts, format="csr")

        is_common = embedding.is_bigram & (embedding.speaker_counts >= self.common_speaker_count)
        coverage = counts.matrix @ is_common.astype(float) / counts.lengths.clip(min=1)
        variance = max(self.coverage * (1 - self.coverage), 0.01) * (1 / lengths + _COVERAGE_VARIANCE)
        return Departures(absence, excess, (self.coverage - coverage) / np.sqrt(variance))

    def to_dict(self) -> dict[str, Any]:
        """Serialize to JSON types."""
        return {
            "shapes": encode_vector(self.shapes),
            "common_speaker_count": self.common_speaker_count,
            "coverage": self.coverage,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Deserialize `stored`, the output of `to_dict`."""
        return cls(decode_vector(stored["shapes"]), stored["common_speaker_count"], stored["coverage"])
