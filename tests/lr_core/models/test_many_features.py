"""Hierarchical models with more features than speakers, or than one joint fit takes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lr_core.errors import DomainError
from lr_core.models.base import FitOptions
from lr_core.models.mixture.feature_groups import MAX_GROUP_SIZE, group_features
from lr_core.models.three_level import ThreeLevel
from lr_core.models.two_level import TwoLevel
from lr_core.simulation import simulate_samples


def simulate_counts(feature_count, speaker_count=60):
    rates = {f"word_{index}": 1 + index % 3 for index in range(feature_count)}
    return simulate_samples(rates, speaker_count=speaker_count, recording_count=2)


def score_all_pairs(model, samples):
    rows = model.prepare_profiles(model.compute_profiles(samples))[None]
    return model.score_blocks(rows, rows)[0]


def test_correlated_features_share_a_group():
    rng = np.random.default_rng(0)
    values = np.tile(rng.normal(size=(200, 3)), MAX_GROUP_SIZE) + rng.normal(size=(200, 3 * MAX_GROUP_SIZE))
    assert group_features(values, np.ones(values.shape)).tolist() == [0, 1, 2] * MAX_GROUP_SIZE


def test_grouped_scores_equal_joint_scores_of_block_diagonal_model():
    samples = simulate_counts(14)
    model = ThreeLevel.from_dict(json.loads(json.dumps(ThreeLevel.fit(samples, FitOptions()).to_dict())))
    joint, subset = replace(model, groups=None), samples.take(np.arange(12))
    assert np.bincount(model.groups).max() <= MAX_GROUP_SIZE
    assert score_all_pairs(model, subset) == pytest.approx(score_all_pairs(joint, subset), abs=1e-9)
    sides = samples.take(np.array([0, 1])), samples.take(np.array([2]))
    assert model.compare_samples(*sides) == pytest.approx(joint.compare_samples(*sides), abs=1e-9)


def test_too_many_features_are_refused():
    with pytest.raises(DomainError, match=r"at most 200 features that are counts; got 201"):
        ThreeLevel.fit(simulate_counts(201, speaker_count=5), FitOptions())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_scores_are_finite_with_more_measurements_than_speakers(seed):
    names = [f"f{index}" for index in range(20)]
    samples = simulate_samples({}, names, speaker_count=12, recording_count=2, speaker_sd=0.3, seed=seed)
    model = TwoLevel.fit(samples, FitOptions())
    assert np.linalg.eigvalsh(model.mixture.between).min() > 1e-8
    assert np.isfinite(score_all_pairs(model, samples)).all()


def test_outlying_measurement_cannot_give_an_extreme_raw_lr():
    samples = simulate_samples({}, ["f1", "f2"], speaker_count=60, recording_count=2)
    model, control = TwoLevel.fit(samples, FitOptions(density="normal")), samples.take(np.array([0]))
    outlier = replace(control, values=control.values + np.array([50, -50]))
    assert model.compare_samples(control, outlier) == pytest.approx(np.log10(model.mixture.atypical_rate))
