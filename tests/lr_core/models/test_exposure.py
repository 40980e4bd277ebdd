"""Part minutes: the models that use their exposure, and those that drop them."""

from dataclasses import replace

import numpy as np
import pytest

from lr_core.models.base import FitOptions
from lr_core.models.catalog import MODELS
from lr_core.models.minute_dependence import PER_MINUTE_MODELS
from lr_core.simulation import simulate_samples

WHOLE = simulate_samples({"uh": 2}, speaker_count=150, recording_count=2)


def shorten_last_minutes(samples, seconds):
    last_rows = samples.start_rows + samples.segment_counts - 1
    values, row_seconds = samples.values.copy(), np.full(len(samples.values), 60.0)
    values[last_rows] = np.random.default_rng(0).binomial(values[last_rows].astype(int), seconds / 60)
    row_seconds[last_rows] = seconds
    return replace(samples, values=values, seconds=row_seconds)


@pytest.mark.parametrize("name", sorted(PER_MINUTE_MODELS))
def test_per_minute_model_drops_part_minute(name):
    partial = shorten_last_minutes(WHOLE, 10)
    scores = [
        MODELS[name]
        .fit(samples, FitOptions(density="normal"))
        .compare_samples(samples.take(np.array([0, 1])), samples.take(np.array([2])))
        for samples in (partial, partial.drop_partial_minutes())
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("name", ["three-level", "poisson-gamma"])
def test_rate_model_is_unbiased_by_part_minutes(name):
    whole, partial = (
        MODELS[name].fit(samples, FitOptions(density="normal"))
        for samples in (WHOLE, shorten_last_minutes(WHOLE, 10))
    )
    if name == "poisson-gamma":
        assert partial.mean == pytest.approx(whole.mean, rel=0.04)
    else:
        assert partial.mixture.mean == pytest.approx(whole.mixture.mean, abs=0.04)
        assert partial.dispersion == pytest.approx(whole.dispersion, abs=0.04)


@pytest.mark.parametrize("name", ["three-level", "poisson-gamma"])
def test_lr_is_continuous_in_exposure(name):
    model = MODELS[name].fit(WHOLE, FitOptions(density="normal"))
    control, longer = WHOLE.take(np.array([0])), WHOLE.take(np.array([1]), np.array([3]))
    expected = model.compare_samples(control, WHOLE.take(np.array([1]), np.array([2])))
    assert model.compare_samples(control, shorten_last_minutes(longer, 0.01)) == pytest.approx(
        expected, abs=1e-3
    )
