"""The linear map from n-gram counts to vectors in which speakers differ and topics do not."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev
lazy from scipy import linalg, sparse

from lr_core.arrays import Bools, Floats, Ints
from lr_core.errors import DomainError
from lr_core.models.ngram.storage import (
    decode_basis,
    decode_vector,
    encode_basis,
    encode_vector,
    quantize_basis,
)
from lr_core.models.ngram.structured_matrix import Matrix, SparsePlusLowRank
from lr_core.text.ngrams import NgramCounts, make_group_matrix

MAX_NGRAM_COUNT = 4000
MIN_NGRAM_SPEAKERS = 5
"""An n-gram that fewer speakers used could identify one of them, and never enters a model."""
MAX_SESSION_WEIGHT = 12
"""No speaker weighs more than this many sessions."""
CORRELATION_PRIOR_WEIGHT = 120
"""Weight, in sessions, of the trend in log rate towards which each n-gram's correlation is shrunk."""
WEIGHT_EXPONENT = 0.65
MAX_NUISANCE_RANK = 30
MAX_SPEAKER_RANK = 10
OBSERVATIONS_PER_DIRECTION = 10
"""A basis has one direction per this many samples or speakers, so it reproduces none of them."""
_MIN_NGRAM_COUNT = 10
_MIN_RESIDUAL_SD = 0.01
_NODE_COUNT = 32
"""Chebyshev nodes in log rate. They interpolate the residual of a zero count to about 1e-9."""
_CHUNK_ENTRY_COUNT = 32_768
"""Counts per pass of the elementwise arithmetic, to suit the CPU cache."""
_VECTOR_KEYS = ("speaker_counts", "rates", "means", "scales", "correlations")
_BASIS_KEYS = ("topic_basis", "session_basis", "speaker_basis")


def _compute_residual_scales(expected: Matrix) -> Matrix:
    variance_term: Matrix = expected * (0.4 + 0.1 * expected)
    squared_scales: Matrix = (2 * expected + 1) / variance_term**0.5
    return np.sqrt(squared_scales)


def _make_interpolation(rates: Floats) -> tuple[Floats, Floats]:
    """Return node rates, and the matrix that maps a function's values there to its values at `rates`."""
    log_rates: Floats = np.log(rates)
    centre = float(log_rates.max() + log_rates.min()) / 2
    radius = max(float(log_rates.max()) - centre, 1)
    nodes: Floats = chebyshev.chebpts1(_NODE_COUNT)
    at_nodes: Floats = chebyshev.chebvander(nodes, _NODE_COUNT - 1)
    at_rates: Floats = chebyshev.chebvander((log_rates - centre) / radius, _NODE_COUNT - 1)
    at_nodes /= np.square(at_nodes).sum(axis=0)
    return np.exp(centre + radius * nodes), at_nodes @ at_rates.T


def compute_residuals(counts: sparse.csr_array, lengths: Ints, rates: Matrix) -> SparsePlusLowRank:
    """Map `counts` c to 1 − exp(−c / (2e + 1)), centred and partly scaled, for e = `lengths` × `rates`.

    The transform is bounded, so no single n-gram dominates a sample. Its mean and variance are rational
    approximations for a negative binomial count of mean e and shape 3, within 0.01 standard deviations and
    4%. Without the centring, all short samples would share an offset.

    The residual of a zero count is smooth in log rate, so interpolating it gives the low-rank part. The
    result has the dtype of `rates`.
    """
    lengths, dtype = lengths.clip(min=1), rates.dtype
    node_rates, interpolation = _make_interpolation(rates.astype(float))
    node_expected: Floats = np.outer(lengths, node_rates)
    node_means: Floats = 0.371 * node_expected / (node_expected + 0.57)
    node_residuals: Matrix = -node_means * _compute_residual_scales(node_expected)

    entries: Matrix = np.repeat(lengths.astype(dtype), np.diff(counts.indptr))
    for start in range(0, len(entries), _CHUNK_ENTRY_COUNT):
        chunk = slice(start, start + _CHUNK_ENTRY_COUNT)
        expected: Matrix = entries[chunk] * rates.take(counts.indices[chunk])
        exponents: Matrix = counts.data[chunk] / (-2 * expected - 1)
        entries[chunk] = (1 - np.exp(exponents)) * _compute_residual_scales(expected)
    increments = sparse.csr_array((entries, counts.indices, counts.indptr), shape=counts.shape)
    return SparsePlusLowRank(increments, node_residuals.astype(dtype), interpolation.astype(dtype))


class SampleGroups(NamedTuple):
    """Consecutive speaker and session indices of training samples."""

    speaker: Ints
    session: Ints
    """Sessions of different speakers have different indices."""
    speaker_of_session: Ints

    @classmethod
    def from_labels(cls, speaker: Ints, session: Ints) -> Self:
        speaker = np.unique(speaker, return_inverse=True)[1]
        sessions, session = np.unique(np.column_stack([speaker, session]), axis=0, return_inverse=True)
        return cls(speaker, session, sessions[:, 0])

    @property
    def session_counts(self) -> Ints:
        """Number of sessions of each speaker."""
        return np.bincount(self.speaker_of_session)

    @property
    def sample_weights(self) -> Matrix:
        """Weights that sum to 1: equal per session, up to `MAX_SESSION_WEIGHT` sessions per speaker."""
        weights = (MAX_SESSION_WEIGHT / self.session_counts).clip(max=1)[self.speaker]
        weights /= np.bincount(self.session)[self.session]
        return (weights / weights.sum()).astype(np.float32)


def _make_averaging_matrix(group: Ints) -> sparse.csr_array:
    weights = (1 / np.bincount(group)).astype(np.float32)
    return sparse.csr_array((weights[group], (group, np.arange(len(group)))))


def _find_principal_directions(
    rows: SparsePlusLowRank | Matrix, mixing: sparse.csr_array, rank: int
) -> tuple[Matrix, Matrix]:
    """Find up to `rank` leading right singular vectors of `mixing @ rows`, and their squared values.

    Uses a seeded randomized range finder (Halko et al., 2011). The square `mixing` is applied to its small
    subspace, so the product is never formed.
    """
    rng = np.random.default_rng(0)
    subspace = rng.standard_normal((len(rows), min(rank + 20, len(rows))), dtype=np.float32)
    for _ in range(2):
        product = rows @ ((mixing.T @ subspace).T @ rows).T
        subspace = linalg.qr(mixing @ product, mode="economic", check_finite=False)[0]
    projected = (mixing.T @ subspace).T @ rows
    values, vectors = np.linalg.eigh(projected @ projected.T)
    selected = np.flatnonzero(values > 1e-5 * values.max(initial=1e-5))[::-1][:rank]
    return projected.T @ vectors[:, selected] / np.sqrt(values[selected]), values[selected]


def _fit_nuisance_basis(rows: SparsePlusLowRank, groups: SampleGroups, exponent: float) -> Matrix:
    """Fit V such that I − VVᵀ scales each leading within-speaker direction by (λ_last / λ) ** `exponent`."""
    row_scales = sparse.diags_array(np.sqrt(len(rows) * groups.sample_weights))
    averaging = make_group_matrix(groups.speaker).T @ _make_averaging_matrix(groups.speaker)
    centring = sparse.csr_array(row_scales - row_scales @ averaging)
    rank = min(MAX_NUISANCE_RANK, len(rows) // OBSERVATIONS_PER_DIRECTION)
    directions, values = _find_principal_directions(rows, centring, rank + 1)
    ratios: Matrix = values[-1:] / values[:-1]
    scales: Matrix = np.sqrt(1 - ratios**exponent)
    return directions[:, :-1] * scales


def _estimate_correlations(rows: SparsePlusLowRank, groups: SampleGroups, rates: Floats) -> Floats:
    """Estimate each standardized column's correlation between two sessions of one speaker."""
    has_shared_sessions = len(groups.speaker_of_session) < len(rows)
    averaging = _make_averaging_matrix(groups.session)
    speaker_sums = rows.combine_rows(make_group_matrix(groups.speaker_of_session) @ averaging)
    session_means, speaker = (
        (rows.combine_rows(averaging), groups.speaker_of_session)
        if has_shared_sessions
        else (rows, groups.speaker)
    )
    session_counts = groups.session_counts
    speaker_weights = np.minimum(session_counts - 1, MAX_SESSION_WEIGHT)
    pair_counts: Ints = session_counts * (session_counts - 1)
    pair_weights: Matrix = (speaker_weights / pair_counts.clip(min=1)).astype(np.float32)
    products = speaker_sums.sum_squared_rows(pair_weights)
    products -= session_means.sum_squared_rows(pair_weights[speaker])
    total_weight = float(speaker_weights.sum())
    design = np.vander(np.log(rates), 3)
    trend = design @ np.linalg.lstsq(design, products / max(total_weight, 1))[0]
    shrunk = (products + CORRELATION_PRIOR_WEIGHT * trend) / (total_weight + CORRELATION_PRIOR_WEIGHT)
    return np.asarray(shrunk.clip(1e-4, 0.9))


def _compute_weights(correlations: Floats) -> Floats:
    return np.asarray((correlations / (1 - correlations**2)) ** WEIGHT_EXPONENT)


@dataclass(frozen=True)
class Embedding:
    """Population moments of the most frequent n-grams. Each array has one row per n-gram.

    Attributes
    ----------
    ngrams : tuple of str
        In descending order of rate.
    speaker_counts : ndarray
        Number of training speakers who used the n-gram.
    rates : ndarray
        Occurrences per token.
    means, scales : ndarray
        Mean and standard deviation of the residuals from `compute_residuals`.
    correlations : ndarray
        Correlation of the residuals between two sessions of one speaker.
    topic_basis : ndarray
        Within-speaker directions of the standardized residuals.
    session_basis : ndarray
        Within-speaker directions that remain after weighting.
    speaker_basis : ndarray
        Leading between-speaker directions of the final vectors.
    """

    ngrams: tuple[str, ...]
    speaker_counts: Floats
    rates: Floats
    means: Floats
    scales: Floats
    correlations: Floats
    topic_basis: Floats
    session_basis: Floats
    speaker_basis: Floats

    @classmethod
    def fit(cls, counts: NgramCounts, groups: SampleGroups, speaker_rank: int) -> Self:
        """Fit on `counts`, whose speakers and sessions are `groups`, with `speaker_rank` directions."""
        weights = groups.sample_weights
        speaker_totals = make_group_matrix(groups.speaker) @ counts.matrix
        speaker_counts = np.bincount(speaker_totals.indices, minlength=len(counts.ngrams))
        rates = (weights.astype(float) @ counts.matrix / (weights @ counts.lengths)).astype(np.float32)
        eligible = np.flatnonzero(speaker_counts >= MIN_NGRAM_SPEAKERS)
        if len(eligible) < _MIN_NGRAM_COUNT:
            raise DomainError(
                f"Fewer than {_MIN_NGRAM_COUNT} n-grams were used by {MIN_NGRAM_SPEAKERS} speakers."
            )
        columns = eligible[np.argsort(-rates[eligible], kind="stable")[:MAX_NGRAM_COUNT]]
        rates = rates[columns]

        rows = compute_residuals(counts.matrix[:, columns], counts.lengths, rates)
        means = (weights[None] @ rows)[0]
        variances: Matrix = rows.sum_squared_rows(weights) - means**2
        scales = np.sqrt(variances.clip(min=_MIN_RESIDUAL_SD**2))
        rows = rows.standardize_columns(means, scales)
        correlations = _estimate_correlations(rows, groups, rates)
        topic_basis = _fit_nuisance_basis(rows, groups, exponent=1)
        rows = rows.shrink_directions(topic_basis)
        rows = rows.scale_columns(_compute_weights(correlations).astype(np.float32))
        session_basis = _fit_nuisance_basis(rows, groups, exponent=0.5)
        vectors = rows.shrink_directions(session_basis).to_unit_rows()

        speaker_means = _make_averaging_matrix(groups.speaker) @ vectors
        reliability = np.sqrt(groups.session_counts / (groups.session_counts + 3), dtype=np.float32)
        speaker_basis, _ = _find_principal_directions(
            speaker_means, sparse.diags_array(reliability, format="csr"), speaker_rank
        )
        return cls(
            ngrams=tuple(counts.ngrams[column] for column in columns),
            speaker_counts=speaker_counts[columns].astype(float),
            rates=rates.astype(float),
            means=means.astype(float),
            scales=scales.astype(float),
            correlations=correlations.astype(np.float32).astype(float),
            topic_basis=quantize_basis(topic_basis.astype(float)),
            session_basis=quantize_basis(session_basis.astype(float)),
            speaker_basis=quantize_basis(speaker_basis.astype(float)),
        )

    @cached_property
    def weights(self) -> Floats:
        """Scale of each standardized n-gram in the vectors, with unit norm."""
        weights = _compute_weights(self.correlations)
        return np.asarray(weights / np.linalg.norm(weights))

    @cached_property
    def is_bigram(self) -> Bools:
        return np.array([" " in ngram for ngram in self.ngrams], bool)

    def compute_vectors(self, counts: NgramCounts, dtype: type[np.floating] = np.float64) -> Matrix:
        """Map each sample of `counts`, which has the columns `ngrams`, to a unit vector of `dtype`."""
        rows = compute_residuals(counts.matrix, counts.lengths, self.rates.astype(dtype))
        rows = rows.standardize_columns(self.means.astype(dtype), self.scales.astype(dtype))
        rows = rows.shrink_directions(self.topic_basis.astype(dtype))
        rows = rows.scale_columns(self.weights.astype(dtype))
        return rows.shrink_directions(self.session_basis.astype(dtype)).to_unit_rows()

    def to_dict(self) -> dict[str, Any]:
        """Serialize to JSON types."""
        return {
            "ngrams": list(self.ngrams),
            **{key: encode_vector(getattr(self, key)) for key in _VECTOR_KEYS},
            **{key: encode_basis(getattr(self, key)) for key in _BASIS_KEYS},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Deserialize `stored`, the output of `to_dict`."""
        return cls(
            tuple(stored["ngrams"]),
            *(decode_vector(stored[key]) for key in _VECTOR_KEYS),
            *(decode_basis(stored[key], len(stored["ngrams"])) for key in _BASIS_KEYS),
        )
