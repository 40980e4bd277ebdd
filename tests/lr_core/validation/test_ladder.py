"""Calibration by length, pooled recovered samples, and the bounds of the held-out LRs."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.simulation import simulate_samples
from lr_core.validation.calibrated_model import REPORTED, CalibratedModel, join_recordings
from lr_core.validation.casework import check_case, score_cases
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.ladder import fit_ladder
from lr_core.validation.pairing import Pairing

pytestmark = pytest.mark.slow

RATES = {"uh": 4, "um": 2}
FRESH = simulate_samples(RATES, speaker_count=100, recording_count=3, seed=1)


@pytest.fixture(scope="module")
def cross_validated():
    samples = simulate_samples(RATES, speaker_count=50, recording_count=3)
    components = build_components("poisson-gamma", tuple(RATES), ())
    return CrossValidatedModel.fit(
        components, Pairing.from_recordings(samples, samples.speaker % 5), FitOptions()
    )


@pytest.fixture(scope="module")
def ladder(cross_validated):
    return fit_ladder(cross_validated)


def cut_sample(index, seconds):
    row_count = -(-seconds // 60)
    sample = FRESH.take(np.array([index]), np.array([row_count]))
    return replace(sample, seconds=np.minimum(seconds - 60.0 * np.arange(row_count), 60))


def test_held_out_lrs_span_exactly_the_casework_bounds(cross_validated):
    log10_lr = cross_validated.score_pairs(*np.triu_indices(len(cross_validated.pairing), 1))[REPORTED]
    low, high = cross_validated.fold_models[()].bounds
    assert (log10_lr.min(), log10_lr.max()) == pytest.approx((low, high), abs=1e-8)


def test_cllr_falls_with_length(ladder):
    assert [row.length for row in ladder.lengths] == [1, 2, 3]
    assert ladder.lengths[0].metrics.cllr > ladder.lengths[2].metrics.cllr > ladder.pooled.metrics.cllr
    assert (ladder.pooled.speaker_count, ladder.pooled.same_pair_count) == (50, 50)


@pytest.mark.parametrize(("seconds", "rung"), [(60, 0), (90, 0), (170, 1), (238, 2), (240, None)])
def test_case_gets_calibration_and_bounds_of_its_length(ladder, seconds, rung):
    model = CalibratedModel.from_dict(json.loads(json.dumps(ladder.fold_models[()].to_dict())))
    expected = model if rung is None else model.ladder[rung]
    plain = replace(model, ladder=(), calibration=expected.calibration, bounds=expected.bounds)
    sides = cut_sample(0, 240), cut_sample(1, seconds)
    assert check_case(model, *sides) is None
    assert model.score_case(*sides).tolist() == plain.score_case(*sides).tolist()


@pytest.mark.parametrize("minute_count", [1, 2, 3])
def test_short_different_speaker_lrs_average_at_most_one(ladder, minute_count):
    pairing = Pairing.from_recordings(FRESH, FRESH.speaker % 5).truncate_recovered(minute_count)
    control, recovered = pairing.sample_pairs(20_000, 0)
    stages, _ = score_cases(ladder.fold_models[()], pairing.samples, control, recovered)
    assert np.mean(10 ** stages[REPORTED, pairing.speaker[control] != pairing.speaker[recovered]]) < 1.2


def test_sample_below_the_ladder_is_refused(ladder):
    refusal = check_case(ladder.fold_models[()], cut_sample(0, 240), cut_sample(1, 59))
    assert (refusal.code, refusal.min_length) == ("too_short", 1)


def test_uninformative_length_is_refused_naming_the_next_one(cross_validated, ladder):
    max_cllr = (ladder.lengths[0].metrics.cllr + ladder.lengths[1].metrics.cllr) / 2
    model = fit_ladder(cross_validated, max_cllr=max_cllr).fold_models[()]
    refusal = check_case(model, cut_sample(0, 240), cut_sample(1, 90))
    assert (refusal.code, refusal.min_length) == ("uninformative_length", 2)
    assert check_case(model, cut_sample(0, 240), cut_sample(1, 120)) is None


def test_pooled_recordings_count_as_one_sample_of_their_total_length(ladder):
    model, control = ladder.fold_models[()], cut_sample(0, 240)
    calls = FRESH.concatenate([cut_sample(1, 40), cut_sample(2, 90)])
    assert model.measure_lengths(join_recordings(calls)) == pytest.approx([130 / 60])
    assert check_case(model, control, calls) is None
    assert model.score_case(control, calls) == pytest.approx(
        model.score_case(control, join_recordings(calls))
    )
