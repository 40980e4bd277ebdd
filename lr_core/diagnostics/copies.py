"""Detection of recordings that share speech: copies, excerpts and a second coder's counts.

- `find_copies` searches a population. The pairs that it lists must never be same-speaker pairs.
- `find_overlaps` tests given pairs, each as a case of its own.
- `find_sources` finds the reference recording from which each case sample was copied.

Callers should pass every feature that both sides have, because each one adds evidence. Offsets are whole
minutes, and memory is linear in the number of minutes.
"""

from collections.abc import Collection

import numpy as np

from lr_core.arrays import Bools, Floats, Ints, concatenate_ranges
from lr_core.diagnostics.copy_evidence import Copies, SampleMoments, mark_group_starts
from lr_core.diagnostics.copy_search import match_anchors, scan_pairs
from lr_core.samples import Samples

MIN_POPULATION_EVIDENCE = np.log(100)
"""ln e-value of a whole population at which its copies are reported."""
MIN_CASE_EVIDENCE = np.log(30)
"""ln e-value at which the two samples of a case are taken to overlap."""

_MAX_SCANNED_MINUTES = 5_000_000
"""Budget of the same-speaker scan, in minutes summed over pairs. The exact search has no such limit."""


def find_copies(
    samples: Samples,
    count_features: Collection[str],
    *,
    is_new: Bools | None = None,
    distinct_pairs: Collection[tuple[int, int]] = (),
) -> Copies:
    """Find the recordings of a population that share speech.

    One speaker's recordings are scanned for exact and approximate copies. Recordings of different speakers
    are found if they share a run of identical minutes. Many matches that chance could each explain are
    reported if it cannot explain their number.

    Parameters
    ----------
    samples : Samples
        Whole recordings.
    count_features : collection of str
        The features that are counts.
    is_new : ndarray of bool, optional
        The recordings of the latest batch. Their pairs are also tested as a set of their own, so that a large
        population cannot dilute them.
    distinct_pairs : collection of (int, int), optional
        Pairs of sample indices, in either order, that the user declared distinct.

    Returns
    -------
    Copies
        With `first < second`. Without copies, it is non-empty with probability at most about 3%.
    """
    data = SampleMoments.from_samples(samples, count_features)
    declared = [min(pair) * len(samples) + max(pair) for pair in distinct_pairs]

    def drop_declared(copies: Copies) -> Copies:
        return copies.take(~np.isin(copies.first * len(samples) + copies.second, declared))

    scanned = drop_declared(scan_pairs(data, *_list_same_speaker_pairs(samples)))
    is_copy = _select_copies(scanned.ln_evidence)
    if is_new is not None:
        subset = np.flatnonzero(is_new[scanned.first] | is_new[scanned.second])
        is_copy[subset] |= _select_copies(scanned.ln_evidence[subset])

    anchored = drop_declared(match_anchors(data, len(samples), within_population=True))
    ln_pair_count = np.log(max(len(samples) * (len(samples) - 1) / 2, 1))
    is_significant = anchored.ln_evidence >= MIN_POPULATION_EVIDENCE + ln_pair_count
    return Copies.merge([scanned.take(is_copy), anchored.take(is_significant)])


def find_overlaps(samples: Samples, first: Ints, second: Ints, count_features: Collection[str]) -> Copies:
    """Return those of the pairs (`first`, `second`) of `samples` that share speech, testing each alone."""
    scanned = scan_pairs(SampleMoments.from_samples(samples, count_features), first, second)
    return scanned.take(scanned.ln_evidence >= MIN_CASE_EVIDENCE)


def find_sources(queries: Samples, population: Samples, count_features: Collection[str]) -> Copies:
    """Find the recording of `population` (`first`) from which each of `queries` (`second`) was copied.

    The threshold is even odds, because a false match only excludes a fold needlessly.
    """
    both = Samples.concatenate([population, queries.select_features(population.features)])
    data = SampleMoments.from_samples(both, count_features)
    matches = match_anchors(data, len(population), within_population=False)
    matches = matches.take(matches.ln_evidence >= np.log(len(population)))
    matches = matches.take(np.lexsort([-matches.ln_evidence, matches.second]))
    best = matches.take(mark_group_starts(matches.second))
    query = best.second - len(population)
    return Copies(best.first, query, best.first_start, best.second_start, best.length, best.ln_evidence)


def _select_copies(ln_evidence: Floats) -> Bools:
    """Test for a non-zero share of copies among pairs, and mark the pairs that are then probably copies."""
    if not len(ln_evidence):
        return np.zeros(0, dtype=bool)
    shares = np.geomspace(0.9 / len(ln_evidence), 0.9, 12)
    ln_ratios = np.array([np.logaddexp(np.log1p(-s), np.log(s) + ln_evidence).sum() for s in shares])
    if np.logaddexp.reduce(ln_ratios) - np.log(len(shares)) < MIN_POPULATION_EVIDENCE:
        return np.zeros(len(ln_evidence), dtype=bool)
    share = shares[ln_ratios.argmax()]
    return ln_evidence >= max(np.log((1 - share) / share), 0)


def _list_same_speaker_pairs(samples: Samples) -> tuple[Ints, Ints]:
    """Pair each recording with its speaker's others or, past the budget, with those nearest in length."""
    order = np.lexsort([samples.totals.sum(axis=1), samples.segment_counts, samples.speaker])
    speaker = samples.speaker[order]
    later_count = np.searchsorted(speaker, speaker, side="right") - np.arange(len(order)) - 1
    minutes_by_distance = np.cumsum(np.bincount(later_count, 2 * samples.segment_counts[order])[:0:-1])[::-1]
    max_distance = max(2, int(np.searchsorted(np.cumsum(minutes_by_distance), _MAX_SCANNED_MINUTES)))
    partner_count = later_count.clip(max=max_distance)
    left, right = (
        np.repeat(order, partner_count),
        order[concatenate_ranges(np.arange(1, len(order) + 1), partner_count)],
    )
    return np.minimum(left, right), np.maximum(left, right)
