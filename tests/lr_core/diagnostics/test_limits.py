"""Range limits ignore outliers, and outliers are marked."""

from dataclasses import replace

import numpy as np
import pytest

from lr_core.diagnostics.limits import compute_limits, compute_means, mark_out_of_range, mark_outliers
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples

RATES = {"clicks": 0.1, "uh": 4}


@pytest.mark.parametrize("is_count", [True, False])
def test_missing_value_codes_do_not_widen_limits(is_count):
    values = np.random.default_rng(0).gamma(3, 1, 100)
    assert compute_limits(np.append(values, [250, 999]), is_count) == compute_limits(values, is_count)


@pytest.mark.parametrize("minute_count", [4, 200])
def test_missing_value_code_in_one_minute_is_marked(minute_count):
    samples = simulate_samples(RATES, speaker_count=30, recording_count=2, minute_range=(minute_count,) * 2)
    values = samples.values.copy()
    values[samples.start_rows[7] + 1, 1] = 999
    assert np.argwhere(mark_outliers(replace(samples, values=values), RATES)).tolist() == [[7, 1]]


def test_outlying_measurement_is_marked():
    samples = simulate_samples({}, ["f0"], speaker_count=30, recording_count=2)
    values = samples.values.copy()
    values[samples.start_rows[7]] = -999
    assert np.argwhere(mark_outliers(replace(samples, values=values), ())).tolist() == [[7, 0]]


@pytest.mark.parametrize("speaker_count", [20, 200, 20_000])
def test_long_tail_has_no_outliers(speaker_count):
    for seed in range(5):
        samples = simulate_samples(RATES, ["f0"], speaker_count=speaker_count, recording_count=2, seed=seed)
        assert not mark_outliers(samples, RATES).any()


def test_part_minute_shortens_the_exposure_of_counts_only():
    samples = Samples.from_single_sample(np.array([[12.0, 150], [1, 150]]), ("uh", "f0"))
    samples = replace(samples, seconds=np.array([60.0, 5]))
    assert compute_means(samples, ["uh"]) == pytest.approx(np.array([[12, 150]]))
    assert not mark_out_of_range(samples, {"f0": (100, 200)}, ["uh"]).any()
