"""Reported LRs under conditions that validation did not cover, and the refusals that go with them."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from lr_core.metrics.performance import compute_cllr
from lr_core.metrics.tally import Tally
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples
from lr_core.validation.calibrated_model import CALIBRATED, REPORTED, CalibratedModel
from lr_core.validation.casework import check_case, score_cases
from lr_core.validation.pairing import Pairing
from lr_core.validation.profiles import Profiles
from lr_core.validation.training import list_profile_components, train_model

RATES = {"clicks": 1, "uh": 4, "um": 3}
TRAINING, HELD_OUT = (
    simulate_samples(RATES, ["f0"], speaker_count=120, recording_count=2, seed=seed) for seed in (0, 1)
)
FIRST, SECOND = np.triu_indices(len(HELD_OUT), 1)
IS_SAME = HELD_OUT.speaker[FIRST] == HELD_OUT.speaker[SECOND]
MODEL_NAMES = ["three-level", "poisson-gamma", "three-level+two-level"]


@cache
def train_primary(name):
    components = build_components(name, tuple(RATES), ["f0"])
    profiles = Profiles.from_samples(TRAINING, list_profile_components(components))
    pairing = Pairing.from_recordings(TRAINING, 0 * TRAINING.speaker)
    return train_model(components, pairing, profiles, FitOptions(density="normal"), is_primary=True)


def scale_counts(samples, factors):
    """Thin the counts whose factor is below 1, and multiply the others."""
    counts, factors = samples.values[:, :3].astype(int), np.broadcast_to(factors, 3)
    scaled = np.random.default_rng(0).binomial(counts, factors.clip(max=1)) * factors.clip(min=1)
    return replace(samples, values=np.column_stack([scaled, samples.values[:, 3:]]))


def take_sample(samples, *indices):
    return samples.take(np.array(indices))


def make_sample(*counts, minute_count=10):
    return Samples.from_single_sample(np.tile([*counts, 0.0], (minute_count, 1)), TRAINING.features)


@pytest.mark.parametrize("model_name", MODEL_NAMES)
@pytest.mark.parametrize("factors", [0.8, 0.5, 0.3, (1, 2, 1), (3, 1, 1), (0, 1, 1), (1, 0, 1), (1, 0, 0), 0])
def test_shared_condition_is_no_evidence(model_name, factors):
    stages, _ = score_cases(train_primary(model_name), scale_counts(HELD_OUT, factors), FIRST, SECOND)
    assert np.mean(10 ** stages[REPORTED, ~IS_SAME]) <= 1.5


def test_block_of_several_chunks_matches_its_rows():
    """The expected values come from one call per row, each of which is a single chunk."""
    model, indices = train_primary("three-level"), np.arange(len(HELD_OUT))
    profiles = Profiles.from_samples(HELD_OUT, model.profile_components)
    block = model.score_block(profiles, indices, indices)
    for row in (0, 127, 128, len(indices) - 1):
        expected = model.score_block(profiles, indices[[row]], indices)[:, 0]
        np.testing.assert_allclose(block[:, row], expected, rtol=0, atol=1e-8)


def test_shared_loss_is_evidence_without_the_correction():
    model = replace(train_primary("three-level"), correction=None)
    stages, _ = score_cases(model, scale_counts(HELD_OUT, 0.3), FIRST, SECOND)
    assert np.mean(10 ** stages[REPORTED, ~IS_SAME]) > 4


def test_shared_offset_of_measurement_is_no_evidence():
    shifted = replace(HELD_OUT, values=HELD_OUT.values + np.array([0, 0, 0, 2]))
    stages, _ = score_cases(train_primary("two-level"), shifted, FIRST, SECOND)
    assert np.mean(10 ** stages[REPORTED, ~IS_SAME]) <= 1.5


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_matched_cases_lose_little(model_name):
    model = train_primary(model_name)
    stages, refusals = score_cases(model, HELD_OUT, FIRST, SECOND)
    before, after = (
        compute_cllr(Tally.from_labels(log10_lr, IS_SAME))
        for log10_lr in (stages[CALIBRATED].clip(*model.bounds), stages[REPORTED])
    )
    assert after - before < 0.025
    assert refusals.astype(bool).mean() < 0.01


def test_loss_in_one_sample_is_weaker_evidence_for_different_speakers():
    samples = Samples.concatenate([HELD_OUT, scale_counts(HELD_OUT, 0.4)])
    model = train_primary("three-level")
    stages, _ = score_cases(model, samples, FIRST[IS_SAME], len(HELD_OUT) + SECOND[IS_SAME])
    uncorrected = np.mean(10 ** -stages[CALIBRATED].clip(*model.bounds))
    assert np.mean(10 ** -stages[REPORTED]) < 0.6 * uncorrected


def test_correction_never_strengthens_an_lr_beyond_one_half():
    stages, _ = score_cases(train_primary("three-level"), scale_counts(HELD_OUT, 0.4), FIRST, SECOND)
    assert (stages[REPORTED] <= np.maximum(stages[CALIBRATED], 0) + 1e-9).all()
    assert (stages[REPORTED] >= np.minimum(stages[CALIBRATED], np.log10(0.5)) - 1e-9).all()


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_single_cases_match_vectorized_scoring_after_serialization(model_name):
    model, samples = train_primary(model_name), scale_counts(HELD_OUT, (1, 0.1, 1))
    restored = CalibratedModel.from_dict(json.loads(json.dumps(model.to_dict())))
    stages, refusals = score_cases(model, samples, FIRST, SECOND)
    for index in [*range(0, len(FIRST), 2999), *np.flatnonzero(refusals)[:3]]:
        sides = take_sample(samples, FIRST[index]), take_sample(samples, SECOND[index])
        refusal = check_case(restored, *sides)
        assert restored.score_case(*sides) == pytest.approx(stages[:, index], abs=2e-9)
        assert restored.score_case(*sides[::-1]) == pytest.approx(stages[:, index], abs=2e-9)
        assert (refusal and refusal.code) == refusals[index]


def test_model_without_stored_correction_reports_bounded_calibrated_lr():
    stored = train_primary("three-level").to_dict()
    del stored["correction"]
    model, zeros = CalibratedModel.from_dict(stored), make_sample(0, 0, 0)
    stages = model.score_case(zeros, zeros)
    assert stages[REPORTED] == pytest.approx(stages[CALIBRATED].clip(*model.bounds))
    assert check_case(model, zeros, zeros) is None


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_shared_zero_of_common_feature_is_refused(model_name):
    model, sides = train_primary(model_name), (make_sample(1, 0, 3), make_sample(2, 0, 3))
    assert check_case(model, *sides)[:3] == ("shared_zero_counts", None, ("uh",))
    assert model.score_case(*sides)[REPORTED] == 0


def test_sample_far_outside_population_is_refused_naming_its_feature():
    model, typical, extreme = train_primary("three-level"), make_sample(1, 4, 3), make_sample(1, 4, 10**6)
    assert check_case(model, typical, extreme)[:3] == ("atypical_sample", "recovered", ("um",))
    assert model.score_case(extreme, extreme)[REPORTED] == 0


def test_pooled_control_is_corrected():
    model, thinned = train_primary("three-level"), scale_counts(HELD_OUT, 0.3)
    lrs = [
        10
        ** model.score_case(take_sample(thinned, index, index + 1), take_sample(thinned, index + 2))[REPORTED]
        for index in range(0, 200, 2)
    ]
    assert np.mean(lrs) <= 1.5
