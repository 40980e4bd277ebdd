"""Nested training: the regression and the guard of a fit use only speakers that an inner fit did not see."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy import sparse

from lr_core.arrays import Bools, Floats, Ints, find_equal_pairs
from lr_core.errors import DomainError
from lr_core.models.ngram.comparison import EmbeddedSamples, PairStatistics
from lr_core.models.ngram.conventions import FREQUENT_NGRAM_COUNT, Conventions
from lr_core.models.ngram.embedding import (
    MAX_SPEAKER_RANK,
    MIN_NGRAM_SPEAKERS,
    OBSERVATIONS_PER_DIRECTION,
    Embedding,
    SampleGroups,
)
from lr_core.models.ngram.guard import Guard
from lr_core.models.ngram.regression import ScoreRegression, balance_classes
from lr_core.text.ngrams import NgramCounts, count_ngrams, find_frequent_ngrams
from lr_core.text.transcripts import Transcripts

type Folds = tuple[int, ...]
type JobMapper = Callable[[Callable[[Any], Any], Iterable[Any], int], Iterable[Any]]

MIN_WORD_COUNT = 150
"""The shortest sample, in tokens, that the calibration covers."""
_MIN_EXCERPT_LENGTH = 120
_MAX_CANDIDATE_COUNT = 40_000
"""Each fit selects its n-grams from this many, which are counted once for all fits."""
_MAX_VARIANT_SAMPLE_COUNT = 200
"""Per fold. About this many samples, of randomly selected speakers, also give an excerpt and a pool."""
_WHOLE, _EXCERPT, _POOLED = range(3)
_VARIANT_WEIGHTS = {
    (_WHOLE, _WHOLE): 3.0,
    (_WHOLE, _EXCERPT): 1.0,
    (_EXCERPT, _EXCERPT): 2.0,
    (_POOLED, _WHOLE): 1.0,
    (_POOLED, _EXCERPT): 0.5,
    (_POOLED, _POOLED): 1.0,
}
"""Weight in the calibration of each combination of sample variants."""


def _map_jobs(function: Callable[[Any], Any], jobs: Sequence[Any], mapper: JobMapper | None) -> list[Any]:
    return list(mapper(function, jobs, len(jobs)) if mapper else map(function, jobs))


def _count_variants(
    transcripts: Transcripts, varied: Ints, half: Ints, ngrams: tuple[str, ...], rng: np.random.Generator
) -> NgramCounts:
    """Count `ngrams` in each sample, then in a random excerpt and a random pool of each of `varied`.

    A sample's pool has that sample and some others with the same value of `half`.
    """
    lengths = transcripts.lengths[varied]
    log_limits = np.log(np.sort([np.minimum(_MIN_EXCERPT_LENGTH, lengths), 0.8 * lengths], axis=0))
    excerpt_lengths = np.exp(rng.uniform(*log_limits)).astype(np.int64).clip(min=1)
    offsets = rng.integers(0, lengths - excerpt_lengths, endpoint=True)
    unpooled = Transcripts.concatenate([transcripts, transcripts.take(varied, excerpt_lengths, offsets)])

    pool, member = find_equal_pairs(half[varied], half)
    is_member = (varied[pool] == member) | (rng.random(len(pool)) < rng.uniform(0.3, 1, len(varied))[pool])
    rows = np.append(np.arange(len(unpooled)), len(unpooled) + pool[is_member])
    columns = np.append(np.arange(len(unpooled)), member[is_member])
    membership = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)))
    return count_ngrams(unpooled, ngrams).sum_samples(membership)


@dataclass(frozen=True)
class CalibrationFold:
    """The pairs within one fold, also as random excerpts and as pooled recordings.

    Attributes
    ----------
    counts : NgramCounts
        Every sample whole, then the excerpts, then the pools.
    control, recovered : ndarray of shape (n_pairs,)
        Rows of `counts`. The pairs of whole samples come first, complete and in their given order.
    is_same, weights : ndarray of shape (n_pairs,)
        Class and weight of each pair.
    paired_speaker_count : int
        Number of speakers with a same-speaker pair.
    """

    counts: NgramCounts
    control: Ints
    recovered: Ints
    is_same: Bools
    weights: Floats
    paired_speaker_count: int

    @classmethod
    def from_pairs(
        cls,
        transcripts: Transcripts,
        groups: SampleGroups,
        pairs: tuple[Ints, Ints],
        ngrams: tuple[str, ...],
        rng: np.random.Generator,
    ) -> Self:
        """Count `ngrams` in variants of `transcripts`, and form each of `pairs` from these variants."""
        sample_count, speaker_count = len(transcripts), len(groups.session_counts)
        is_varied = (
            rng.permutation(speaker_count) < _MAX_VARIANT_SAMPLE_COUNT / sample_count * speaker_count
        )[groups.speaker]
        varied = np.flatnonzero(is_varied)
        # A pool draws on one half of a speaker's sessions, so pools from opposite halves share no session.
        session_order = np.lexsort((rng.random(len(groups.speaker_of_session)), groups.speaker_of_session))
        half = 2 * groups.speaker + np.argsort(session_order)[groups.session] % 2
        counts = _count_variants(transcripts, varied, half, ngrams, rng)
        row_by_variant = np.tile(np.arange(sample_count), (3, 1))
        row_by_variant[_EXCERPT:, varied] = np.arange(sample_count, len(counts)).reshape(2, -1)

        i, j = np.where(rng.random(len(pairs[0])) < 0.5, pairs, pairs[::-1])
        is_same, has_variants = groups.speaker[i] == groups.speaker[j], is_varied[i] & is_varied[j]
        parts = []
        for variants, weight in _VARIANT_WEIGHTS.items():
            is_used = has_variants | (variants == (_WHOLE, _WHOLE))
            used = np.flatnonzero(is_used & ((half[i] != half[j]) | (_POOLED not in variants)))
            classes = is_same[used].astype(np.int64)
            weights = weight * (np.bincount(is_same)[classes] / np.bincount(classes)[classes])
            rows = row_by_variant[variants[0], i[used]], row_by_variant[variants[1], j[used]]
            parts.append((*rows, is_same[used], weights))
        control, recovered, pair_is_same, weights = map(np.concatenate, zip(*parts, strict=True))
        return cls(
            counts, control, recovered, pair_is_same, weights, len(np.unique(groups.speaker[i[is_same]]))
        )


class FrontEnd(NamedTuple):
    """The parts of a fit that are estimated directly from its training speakers."""

    embedding: Embedding
    conventions: Conventions


class NestedFit(NamedTuple):
    """One fit, with the held-out LRs of its training pairs."""

    front_end: FrontEnd
    regression: ScoreRegression
    guard: Guard
    pairs: Ints
    """Of shape (2, n_pairs): the training samples' pairs within folds."""
    log10_lr: Floats
    """Of each of `pairs`, from the inner fit without its fold."""


@dataclass(frozen=True)
class TrainingData:
    """Counts and labels of all training samples, and the calibration pairs of each fold."""

    counts: NgramCounts
    speaker: Ints
    session: Ints
    fold: Ints
    fold_pairs: Mapping[int, Ints]
    calibration_folds: Mapping[int, CalibrationFold]

    @classmethod
    def from_transcripts(
        cls,
        transcripts: Transcripts,
        speaker: Ints,
        session: Ints,
        fold: Ints,
        pairs: tuple[Ints, Ints],
        seed: int,
        mapper: JobMapper | None = None,
    ) -> Self:
        """Count the n-grams of `transcripts`. Each of `pairs` has both of its samples in one `fold`."""
        ngrams = find_frequent_ngrams(transcripts, MIN_NGRAM_SPEAKERS, _MAX_CANDIDATE_COUNT)
        pair_fold: Ints = fold[pairs[0]]
        fold_pairs: dict[int, Ints] = {}
        jobs = []
        for fold_index in np.unique(pair_fold).tolist():
            fold_pairs[fold_index] = np.compress(pair_fold == fold_index, pairs, axis=1)
            index, (i, j) = np.unique(fold_pairs[fold_index], return_inverse=True)
            groups = SampleGroups.from_labels(speaker[index], session[index])
            rng = np.random.default_rng([seed, fold_index])
            jobs.append(
                partial(CalibrationFold.from_pairs, transcripts.take(index), groups, (i, j), ngrams, rng)
            )
        calibration_folds = dict(zip(fold_pairs, _map_jobs(call, jobs, mapper), strict=True))
        return cls(count_ngrams(transcripts, ngrams), speaker, session, fold, fold_pairs, calibration_folds)


def _fit_front_end(data: TrainingData, excluded: Folds) -> tuple[FrontEnd | None, dict[int, PairStatistics]]:
    """Fit without the folds `excluded`, and compute the statistics of their calibration pairs."""
    index = np.flatnonzero(~np.isin(data.fold, excluded))
    if len(np.unique(data.speaker[index])) < MIN_NGRAM_SPEAKERS:
        return None, {}
    counts, groups = (
        data.counts.take(index),
        SampleGroups.from_labels(data.speaker[index], data.session[index]),
    )
    # All fits of a population have one rank, so that an inner fit's regression suits the outer fit.
    speaker_rank = min(MAX_SPEAKER_RANK, len(np.unique(data.speaker)) // OBSERVATIONS_PER_DIRECTION)
    try:
        embedding = Embedding.fit(counts, groups, speaker_rank)
    except DomainError:
        return None, {}
    frequent_counts = data.counts.select_ngrams(embedding.ngrams[:FREQUENT_NGRAM_COUNT])
    conventions = Conventions.fit(embedding, frequent_counts.take(index), groups.sample_weights)
    statistics = {}
    for fold_index, fold in data.calibration_folds.items():
        if fold_index in excluded:
            samples = EmbeddedSamples.from_counts(fold.counts, embedding, conventions, np.inf, np.float32)
            statistics[fold_index] = samples.compare_pairs(fold.control, fold.recovered)
    return FrontEnd(embedding, conventions), statistics


class _HeldOutPairs(NamedTuple):
    """The calibration pairs of one fold, with their statistics from a fit without that fold."""

    statistics: PairStatistics
    is_same: Bools
    weights: Floats
    paired_speaker_count: int


def _fit_back_end(folds: Sequence[_HeldOutPairs]) -> tuple[ScoreRegression, Guard] | None:
    """Fit on the pairs of `folds`. Return None unless both classes have pairs."""
    if not folds:
        return None
    statistics = PairStatistics(*map(np.concatenate, zip(*(fold.statistics for fold in folds), strict=True)))
    is_same = np.concatenate([fold.is_same for fold in folds])
    weights = balance_classes(statistics, is_same, np.concatenate([fold.weights for fold in folds]))
    if not weights.any():
        return None
    shorter_lengths = np.minimum(statistics.control_lengths, statistics.recovered_lengths)
    max_length = float(np.quantile(shorter_lengths, 0.99, weights=weights, method="inverted_cdf"))
    speaker_count = sum(fold.paired_speaker_count for fold in folds)
    regression = ScoreRegression.fit(statistics, is_same, weights, max_length, speaker_count)
    return regression, Guard.fit(statistics, weights, max_length)


def fit_nested(
    data: TrainingData, exclusions: Sequence[Folds], mapper: JobMapper | None = None
) -> dict[Folds, NestedFit]:
    """Make one fit without each set of folds, sharing the inner fits between them.

    Parameters
    ----------
    data : TrainingData
        Samples of all folds.
    exclusions : sequence of tuple of int
        The folds to exclude from each fit.
    mapper : callable, optional
        Maps a function over jobs, given their number, in order. By default the jobs run serially.

    Returns
    -------
    dict
        The fit for each of `exclusions`. One with too few speakers or pairs is missing.
    """

    def combine_folds(*folds: int) -> Folds:
        return tuple(sorted(set(folds)))

    jobs = sorted(
        {combine_folds(*excluded) for excluded in exclusions}
        | {combine_folds(*excluded, fold) for excluded in exclusions for fold in data.calibration_folds}
    )
    results = dict(zip(jobs, _map_jobs(partial(_fit_front_end, data), jobs, mapper), strict=True))
    held_out = [
        {
            index: _HeldOutPairs(statistics[index], fold.is_same, fold.weights, fold.paired_speaker_count)
            for index, fold in sorted(data.calibration_folds.items())
            if index not in excluded and (statistics := results[combine_folds(*excluded, index)][1])
        }
        for excluded in exclusions
    ]
    back_ends = _map_jobs(_fit_back_end, [list(folds.values()) for folds in held_out], mapper)
    fits = {}
    for excluded, folds, back_end in zip(exclusions, held_out, back_ends, strict=True):
        front_end, _ = results[combine_folds(*excluded)]
        if front_end is None or back_end is None:
            continue
        regression, guard = back_end
        pairs = [data.fold_pairs[fold] for fold in folds]
        log10_lr = [
            regression.compute_log10_lr(fold.statistics)[: fold_pairs.shape[1]]
            for fold, fold_pairs in zip(folds.values(), pairs, strict=True)
        ]
        fits[excluded] = NestedFit(front_end, regression, guard, np.hstack(pairs), np.concatenate(log10_lr))
    return fits
