"""The fast paths of the ngram model, against direct evaluation of their definitions."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from lr_core.models.ngram.comparison import EmbeddedSamples
from lr_core.models.ngram.conventions import Conventions
from lr_core.models.ngram.embedding import Embedding, SampleGroups, compute_residuals
from lr_core.text.ngrams import count_ngrams, find_frequent_ngrams
from lr_core.text.transcripts import Transcripts

SAMPLE_COUNT = 300


@pytest.fixture(scope="module")
def transcripts():
    rng = np.random.default_rng(0)
    lengths = np.append(0, rng.integers(50, 600, SAMPLE_COUNT - 1))
    return Transcripts.from_tokens([f"w{rank}" for rank in rng.zipf(1.3, length) % 500] for length in lengths)


@pytest.fixture(scope="module")
def fitted(transcripts):
    counts = count_ngrams(transcripts, find_frequent_ngrams(transcripts, 5, 1000))
    groups = SampleGroups.from_labels(np.arange(SAMPLE_COUNT) // 3, np.arange(SAMPLE_COUNT))
    embedding = Embedding.fit(counts, groups, 5)
    conventions = Conventions.fit(embedding, counts, groups.sample_weights)
    return counts.select_ngrams(embedding.ngrams), embedding, conventions


def compute_direct_residuals(counts, lengths, rates):
    expected = np.outer(lengths.clip(min=1), rates)
    centred = -np.expm1(-counts / (2 * expected + 1)) - 0.371 * expected / (expected + 0.57)
    return centred * np.sqrt((2 * expected + 1) / np.sqrt(expected * (0.4 + 0.1 * expected)))


def test_counts_equal_those_of_counter(transcripts):
    ngrams = find_frequent_ngrams(transcripts, 3, 3000)
    ngrams = ("unseen", "w1 unseen", *(ngram for ngram in ngrams if not ngram.startswith("<")))
    counts = count_ngrams(transcripts, ngrams)
    token_lists = [text.split() for text in transcripts.to_texts()]
    counters = [Counter([*tokens, *map(" ".join, pairwise(tokens))]) for tokens in token_lists]
    for matrix, columns in (counts.matrix, ngrams), (counts.word_matrix, transcripts.vocabulary):
        expected = [[counter[column] for column in columns] for counter in counters]
        np.testing.assert_array_equal(matrix.toarray(), expected)


@pytest.mark.parametrize("rates", [np.geomspace(0.1, 1e-6, 200), np.full(3, 0.01)])
def test_interpolated_residuals_of_zero_counts_equal_formula(rates):
    lengths = np.geomspace(1, 1e6, 30).astype(np.int64)
    rows = compute_residuals(sparse.csr_array((len(lengths), len(rates))), lengths, rates)
    residuals = rows.left @ rows.right
    np.testing.assert_allclose(residuals, compute_direct_residuals(0, lengths, rates), rtol=0, atol=1e-7)


def test_products_and_squares_equal_dense_ones(fitted):
    counts, embedding, _ = fitted
    rows = compute_residuals(counts.matrix, counts.lengths, embedding.rates)
    dense = compute_direct_residuals(counts.matrix.toarray(), counts.lengths, embedding.rates)
    weights = np.random.default_rng(0).random((3, SAMPLE_COUNT))
    np.testing.assert_allclose(weights @ rows, weights @ dense, rtol=0, atol=1e-6)
    combined = rows.combine_rows(sparse.csr_array(weights))
    np.testing.assert_allclose(
        combined.sum_squared_rows(np.ones(3)), ((weights @ dense) ** 2).sum(axis=0), atol=1e-5
    )


def test_vectors_equal_dense_steps(fitted):
    counts, embedding, _ = fitted
    expected = compute_direct_residuals(counts.matrix.toarray(), counts.lengths, embedding.rates)
    expected = (expected - embedding.means) / embedding.scales
    expected -= expected @ embedding.topic_basis @ embedding.topic_basis.T
    expected *= embedding.weights
    expected -= expected @ embedding.session_basis @ embedding.session_basis.T
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(embedding.compute_vectors(counts), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("pair_count", [0, 1, 5000])
def test_pair_list_equals_block(fitted, pair_count):
    samples, rows = EmbeddedSamples.from_counts(*fitted, 500), np.arange(SAMPLE_COUNT)
    control, recovered = np.random.default_rng(0).integers(SAMPLE_COUNT, size=(2, pair_count))
    block = np.broadcast_arrays(*samples.compare_pairs(rows[:, None], rows[None]))
    for actual, expected in zip(samples.compare_pairs(control, recovered), block, strict=True):
        np.testing.assert_allclose(actual, expected[control, recovered], rtol=0, atol=1e-10)
