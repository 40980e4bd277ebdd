from dataclasses import replace

import numpy as np
import pytest

from lr_core.diagnostics.feature_value import compute_feature_contributions
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.simulation import simulate_samples
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.pairing import FOLD_COUNT, Pairing


def compute_contributions(model_name, samples):
    pairing = Pairing.from_recordings(samples, samples.speaker % FOLD_COUNT)
    components = build_components(model_name, samples.features, ())
    return compute_feature_contributions(CrossValidatedModel.fit(components, pairing, FitOptions()), seed=0)


@pytest.mark.parametrize("model_name", ["three-level", "poisson-gamma"])
@pytest.mark.slow
def test_ablation_separates_informative_feature_from_noise(model_name):
    samples = simulate_samples({"uh": 6, "noise": 1}, speaker_count=60, recording_count=3)
    noise_counts = np.random.default_rng(0).poisson(2, len(samples.values))
    samples = replace(samples, values=np.column_stack([samples.values[:, 0], noise_counts]))
    informative, noise = compute_contributions(model_name, samples)
    assert informative.alone == noise.without == pytest.approx(informative.with_all, abs=0.015)
    assert informative.alone < 0.8
    assert noise.alone == informative.without > 0.95


def test_single_feature_gives_no_contributions():
    samples = simulate_samples({"uh": 6}, speaker_count=20, recording_count=2)
    assert compute_contributions("poisson-gamma", samples) == []
