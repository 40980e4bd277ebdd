import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lr_core.models.base import FitOptions
from lr_core.models.three_level import ThreeLevel
from lr_core.models.two_level import TwoLevel
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples

pytestmark = pytest.mark.parametrize(
    ("model_class", "options"),
    [(ThreeLevel, FitOptions()), (TwoLevel, FitOptions()), (TwoLevel, FitOptions(density="kernel"))],
    ids=["three-level", "two-level", "kernel"],
)
SAMPLES = simulate_samples({"uh": 5, "um": 2, "clicks": 0.7}, speaker_count=40, recording_count=3)


def score_all_pairs(model, samples):
    rows = model.prepare_profiles(model.compute_profiles(samples))[None]
    return model.score_blocks(rows, rows)[0]


def round_trip_json(model):
    return type(model).from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))


@st.composite
def draw_degenerate_samples(draw):
    minutes = np.array(draw(st.lists(st.integers(1, 5), min_size=3, max_size=12)))
    speaker = draw(arrays(np.int64, len(minutes), elements=st.integers(0, 5)))
    features = ("a", "b", "c")[: draw(st.integers(1, 3))]
    counts = st.sampled_from([0.0, 0.0, 0.0, 1.0, 2.0, 7.0, 10_000.0])
    return Samples(
        draw(arrays(float, (int(minutes.sum()), len(features)), elements=counts)), minutes, speaker, features
    )


@given(samples=draw_degenerate_samples())
@pytest.mark.slow
def test_scores_are_finite_and_symmetric_for_degenerate_samples(model_class, options, samples):
    model = round_trip_json(model_class.fit(samples, options))
    scores = score_all_pairs(model, samples)
    assert np.isfinite(scores).all()
    assert scores == pytest.approx(scores.T, rel=1e-6, abs=1e-6)
    assert np.isfinite([row.value for row in model.get_parameters(samples.features)]).all()


def test_json_round_trip_preserves_scores(model_class, options):
    model = model_class.fit(SAMPLES, options)
    assert score_all_pairs(round_trip_json(model), SAMPLES) == pytest.approx(
        score_all_pairs(model, SAMPLES), abs=1e-11
    )


def test_fit_is_invariant_to_recording_order(model_class, options):
    shuffled = SAMPLES.take(np.random.default_rng(0).permutation(len(SAMPLES)))
    first, second = (
        score_all_pairs(model_class.fit(samples, options), SAMPLES) for samples in (SAMPLES, shuffled)
    )
    assert first == pytest.approx(second, abs=1e-9)


def test_block_pair_and_case_scores_agree(model_class, options, score_samples):
    model = model_class.fit(SAMPLES, options)
    rows, scores = model.prepare_profiles(model.compute_profiles(SAMPLES)), score_all_pairs(model, SAMPLES)
    assert model.score_blocks(rows[:-1, None], rows[1:, None]).ravel() == pytest.approx(scores.diagonal(1))
    assert score_samples(model, SAMPLES, [4], [9]) == pytest.approx(scores[4, 9])


def test_constant_features_give_lrs_of_one(model_class, options):
    model = model_class.fit(replace(SAMPLES, values=0 * SAMPLES.values), options)
    assert model.is_null
    assert not score_all_pairs(model, SAMPLES).any()


def test_duplicate_feature_has_zero_weight(model_class, options, add_feature):
    extended = add_feature(SAMPLES, SAMPLES.values[:, 1])
    model = model_class.fit(extended, options)
    assert score_all_pairs(model, extended) == pytest.approx(
        score_all_pairs(model_class.fit(SAMPLES, options), SAMPLES), abs=1e-9
    )
    assert [row.value for row in model.get_parameters(extended.features) if row.feature == "added"] == [0]
    assert not score_all_pairs(model.select_features([3]), extended.select_features(["added"])).any()


def test_select_features_reorders_and_approximates_refit(model_class, options):
    model, names = model_class.fit(SAMPLES, options), SAMPLES.features
    assert score_all_pairs(
        model.select_features([2, 0, 1]), SAMPLES.select_features([names[2], *names[:2]])
    ) == pytest.approx(score_all_pairs(model, SAMPLES))
    alone = SAMPLES.select_features(["um"])
    marginal_scores, refitted = (
        score_all_pairs(model.select_features([1]), alone),
        score_all_pairs(model_class.fit(alone, options), alone),
    )
    assert np.median(np.abs(marginal_scores - refitted)) < 0.06
