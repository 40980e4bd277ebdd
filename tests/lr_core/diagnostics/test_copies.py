"""Copies of recordings are found, and agreement that chance or habit explains is not."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from lr_core.diagnostics.copies import find_copies, find_overlaps, find_sources
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples

RATES = {"clicks": 1, "uh": 4, "um": 3}
POPULATION = simulate_samples(RATES, speaker_count=60, recording_count=2, minute_range=(8, 12))


def list_pairs(copies):
    return list(zip(copies.first.tolist(), copies.second.tolist(), strict=True))


def take_excerpt(index, length, offset, samples=POPULATION):
    return samples.take(np.array([index]), np.array([length]), offset)


def recode(samples, detection_rate):
    counts = np.random.default_rng(0).binomial(samples.values.astype(int), detection_rate)
    return replace(samples, values=counts.astype(float))


@pytest.mark.parametrize(("length", "offset"), [(8, 0), (5, 0), (5, 3), (6, 1)])
def test_excerpt_is_found_at_its_offset(length, offset):
    copies = find_copies(Samples.concatenate([POPULATION, take_excerpt(6, length, offset)]), RATES)
    assert list_pairs(copies) == [(6, 120)]
    assert (copies.first_start.item(), copies.second_start.item(), copies.length.item()) == (
        offset,
        0,
        length,
    )


def test_copy_under_another_speaker_is_found():
    copy = replace(take_excerpt(6, 8, 0), speaker=np.array([99]))
    assert list_pairs(find_copies(Samples.concatenate([POPULATION, copy]), RATES)) == [(6, 120)]


def test_spliced_recording_is_matched_to_both_sources():
    long = simulate_samples(RATES, speaker_count=5, recording_count=2, minute_range=(60, 60))
    values = np.vstack([take_excerpt(2, 20, 7, long).values, take_excerpt(5, 20, 31, long).values])
    spliced = Samples.from_single_sample(values, long.features)
    assert list_pairs(find_copies(Samples.concatenate([long, spliced]), RATES)) == [(2, 10), (5, 10)]


def test_excerpt_that_ends_in_a_part_minute_is_found():
    excerpt = take_excerpt(6, 6, 1)
    excerpt = replace(excerpt, seconds=np.array([60.0] * 5 + [10]))
    excerpt.values[-1] = 0
    assert list_pairs(find_copies(Samples.concatenate([POPULATION, excerpt]), RATES)) == [(6, 120)]


def test_second_coders_counts_are_found():
    originals = np.arange(0, 60, 2)
    copies = find_copies(Samples.concatenate([POPULATION, recode(POPULATION.take(originals), 0.85)]), RATES)
    assert len(copies) >= 27
    assert set(list_pairs(copies)) <= set(zip(originals, range(120, 150), strict=True))


def test_many_copies_of_one_rare_count_are_found_together():
    clicks = simulate_samples({"clicks": 1}, speaker_count=60, recording_count=1)
    excerpts = clicks.take(np.arange(60), np.full(60, 4))
    assert len(find_copies(Samples.concatenate([clicks, excerpts]), ["clicks"])) >= 30


def test_remeasured_recordings_are_found():
    originals = simulate_samples({}, ["f1", "f2", "f3"], speaker_count=30, recording_count=1)
    noisy = replace(
        originals, values=originals.values + np.random.default_rng(0).normal(0, 0.1, originals.values.shape)
    )
    assert len(find_copies(Samples.concatenate([originals, noisy]), ())) >= 28


def test_declared_distinct_pair_is_not_listed():
    samples = Samples.concatenate([POPULATION, take_excerpt(6, 8, 0)])
    assert not len(find_copies(samples, RATES, distinct_pairs=[(120, 6)]))


@pytest.mark.parametrize("kind", ["poisson", "rare", "regular", "shared time course", "zeros"])
def test_independent_recordings_are_no_copies(kind):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rates = np.repeat(rng.lognormal(1, 0.8, (100, 3)), 10, axis=0)
        values = {
            "poisson": rng.poisson(rates),
            "rare": rng.poisson(rates / 30),
            "regular": np.rint(12 + rates + rng.normal(0, 0.6, rates.shape)),
            "shared time course": rng.poisson(rates * np.tile([5, 1, 1, 1, 1], 200)[:, None]),
            "zeros": 0 * rates,
        }[kind]
        samples = Samples(values.astype(float), np.full(200, 5), np.arange(200) // 2, tuple(RATES))
        assert not len(find_copies(samples, RATES))


def test_overlap_verdict_is_independent_of_other_pairs():
    samples = Samples.concatenate([POPULATION, take_excerpt(6, 5, 2)])
    among_all = find_overlaps(samples, np.arange(120), np.full(120, 120), RATES)
    alone = find_overlaps(samples.take(np.array([6, 120])), np.array([0]), np.array([1]), RATES)
    assert list_pairs(among_all) == [(6, 120)]
    assert among_all.ln_evidence == pytest.approx(alone.ln_evidence)


def test_source_of_unlabelled_sample_is_found():
    fresh = simulate_samples(RATES, speaker_count=20, recording_count=1, seed=1)
    queries = Samples.concatenate([fresh, take_excerpt(6, 6, 2)])
    assert list_pairs(find_sources(queries, POPULATION, RATES)) == [(6, 20)]


@pytest.mark.slow
def test_memory_is_linear_in_minutes():
    samples = simulate_samples(RATES, speaker_count=50, recording_count=2, minute_range=(600, 600))
    tracemalloc.start()
    try:
        assert not len(find_copies(samples, RATES))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100e6
