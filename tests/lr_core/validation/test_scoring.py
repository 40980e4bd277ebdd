"""Block-wise scoring and tallying, compared with scoring each pair separately."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from lr_core.metrics.performance import compute_metrics
from lr_core.metrics.tally import Tally
from lr_core.metrics.uncertainty import SpeakerCosts
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.simulation import simulate_samples
from lr_core.validation import blocks, scoring
from lr_core.validation.calibrated_model import CALIBRATED, REPORTED, CalibratedModel
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.pairing import Pairing, assign_folds
from lr_core.validation.scoring import tally_pairs
from lr_core.validation.strata import Strata

RATES = {"clicks": 1, "uh": 3}


def simulate_pairing(speaker_count=25, recording_count=3, rates=RATES, **options):
    samples = simulate_samples(rates, speaker_count=speaker_count, recording_count=recording_count, **options)
    speaker_folds = assign_folds(map(str, range(speaker_count)), seed=0)
    return Pairing.from_recordings(samples, speaker_folds[samples.speaker])


def fit_folds(pairing, model_name="poisson-gamma", *, is_primary=True):
    components = build_components(model_name, pairing.samples.features, ())
    return CrossValidatedModel.fit(components, pairing, FitOptions(), is_primary=is_primary)


def iter_reference_pairs(pairing):
    """Yield the pairs of `pairing` by applying the pairing rules to one combination at a time."""
    indices = range(len(pairing))
    for i, j in combinations(indices, 2) if pairing.is_symmetric else product(indices, indices):
        if not (pairing.is_control[i] and pairing.is_recovered[j]):
            continue
        if pairing.speaker[i] != pairing.speaker[j]:
            yield i, j
        elif pairing.recording[i] == pairing.recording[j]:
            if pairing.half[i] != pairing.half[j]:
                yield i, j
        elif pairing.session[i] != pairing.session[j]:
            yield i, j


def make_pairings():
    recordings = simulate_pairing(20)
    is_first = recordings.recording % 3 == 0
    return {
        "recordings": recordings,
        "sessions": replace(recordings, session=recordings.recording - (recordings.recording % 3 == 1)),
        "halves": simulate_pairing(25, 1).split_into_halves(),
        "conditions": replace(recordings, is_control=is_first, is_recovered=~is_first),
        "truncated": simulate_pairing(20, 2).truncate_recovered(2),
    }


@pytest.mark.parametrize("model_name", ["poisson-gamma", "three-level"])
@pytest.mark.parametrize("pairing_name", list(make_pairings()))
@pytest.mark.slow
def test_block_scoring_matches_pairwise_scoring(pairing_name, model_name, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_SIDE_LENGTH", 5)
    pairing = make_pairings()[pairing_name]
    cross_validated = fit_folds(pairing, model_name)
    i, j = np.array(list(iter_reference_pairs(pairing))).T
    stages = cross_validated.score_pairs(i, j)
    for k in range(0, len(i), 97):
        model = cross_validated.fold_models[tuple(sorted(pairing.fold[[i[k], j[k]]]))]
        case_stages = model.score_case(pairing.samples.take(i[k : k + 1]), pairing.samples.take(j[k : k + 1]))
        assert case_stages == pytest.approx(stages[:, k], abs=2e-9)

    validation = tally_pairs(cross_validated)
    is_same = pairing.speaker[i] == pairing.speaker[j]
    assert pairing.different_pair_count == (~is_same).sum()
    for tally, costs, log10_lr in zip(validation.tallies, validation.costs, stages, strict=True):
        assert (tally.same.sum(), tally.different.sum()) == (is_same.sum(), (~is_same).sum())
        expected = compute_metrics(Tally.from_classes(log10_lr[is_same], log10_lr[~is_same]))
        actual = compute_metrics(tally)
        assert actual._replace(dev_pav=0) == pytest.approx(expected._replace(dev_pav=0), abs=1e-6)
        expected_costs = SpeakerCosts.from_pairs(pairing.speaker[i], pairing.speaker[j], log10_lr)
        assert costs.standard_error == pytest.approx(expected_costs.standard_error)


def test_fold_models_are_independent_of_their_held_out_speakers():
    pairing = simulate_pairing(40)
    samples = pairing.samples
    is_in_fold = (pairing.fold == 2)[samples.row_sample_index, None]
    perturbed = replace(pairing, samples=replace(samples, values=samples.values + 7 * is_in_fold))
    before, after = fit_folds(pairing).fold_models, fit_folds(perturbed).fold_models
    assert len(before) == 16
    # The bounds alone depend on all speakers, because the held-out LRs narrow them.
    unchanged_keys = {
        folds
        for folds in before
        if before[folds].to_dict() == replace(after[folds], bounds=before[folds].bounds).to_dict()
    }
    assert unchanged_keys == {folds for folds in before if 2 in folds}


def test_too_few_paired_speakers_give_null_model():
    pairing = simulate_pairing(20, 2)
    pairing = pairing.select_samples((pairing.speaker < 2) | (pairing.recording % 2 == 0))
    assert set(fit_folds(pairing).fold_models.values()) == {CalibratedModel()}


@pytest.mark.slow
def test_reported_lrs_are_bounded_by_speaker_count():
    pairing = simulate_pairing(30, 15, {"a": 30, "b": 30, "c": 30}, session_sd=0.01, speaker_sd=1.5)
    cross_validated = fit_folds(pairing)
    validation = tally_pairs(cross_validated)
    assert validation.tallies[CALIBRATED].log10_lr.min() < -np.log10(30)
    assert np.abs(validation.tallies[REPORTED].log10_lr).max() <= np.log10(30)
    assert np.abs(cross_validated.fold_models[()].bounds).max() <= np.log10(30) + 1e-12


@pytest.mark.parametrize(
    "model_name", ["three-level", "poisson-gamma", "bernoulli", "empirical", "two-stage"]
)
@pytest.mark.parametrize("recording_count", [1, 3])
@pytest.mark.slow
def test_cllr_is_one_without_speaker_effect(model_name, recording_count):
    if recording_count == 1:
        pairing = simulate_pairing(100, 1, speaker_sd=0, session_sd=0).split_into_halves()
    else:
        pairing = simulate_pairing(100, recording_count, speaker_sd=0, session_sd=0.25)
    assert (
        0.98
        <= tally_pairs(fit_folds(pairing, model_name, is_primary=model_name == "three-level"))
        .costs[REPORTED]
        .cllr
        <= 1.03
    )


@pytest.mark.slow
def test_sampled_pairs_approximate_all_pairs(monkeypatch):
    cross_validated = fit_folds(simulate_pairing(600, 2), is_primary=False)
    exhaustive = tally_pairs(cross_validated)
    monkeypatch.setattr(scoring, "MAX_SCORE_COUNT", 1000)
    monkeypatch.setattr(scoring, "SAMPLED_PAIR_COUNT", 200_000)
    monkeypatch.setattr(blocks, "MAX_SIDE_LENGTH", 24)
    sampled = tally_pairs(cross_validated)
    assert sampled.is_sampled
    assert not tally_pairs(cross_validated, exhaustive=True).is_sampled
    assert sampled.tallies[REPORTED].same.sum() == 600
    assert sampled.tallies[REPORTED].different.sum() == pytest.approx(200_000, rel=0.05)
    assert sampled.costs[REPORTED].cllr == pytest.approx(exhaustive.costs[REPORTED].cllr, abs=0.005)


def test_fold_depends_only_on_speaker_id_and_seed():
    speaker_ids = [f"speaker {index}" for index in range(5000)]
    folds = assign_folds(speaker_ids, 0)
    assert np.bincount(folds) == pytest.approx([1000] * 5, rel=0.1)
    assert assign_folds(speaker_ids[:99:-1], 0).tolist() == folds[:99:-1].tolist()
    assert np.mean(assign_folds(speaker_ids, 1) == folds) == pytest.approx(0.2, abs=0.03)


@pytest.mark.slow
def test_second_recording_of_session_does_not_reduce_session_variance():
    original = simulate_pairing(60, 2)
    duplicated = original.take(np.repeat(np.arange(len(original)), 2))
    duplicated = replace(duplicated, recording=np.arange(len(duplicated)))
    [expected] = fit_folds(original, "three-level").fold_models[()].models
    [actual] = fit_folds(duplicated, "three-level").fold_models[()].models
    assert actual.to_dict() == expected.to_dict()


def test_no_different_speaker_pair_gives_null_model():
    pairing = simulate_pairing(20, 2)
    pairing = replace(pairing, strata=Strata(pairing.speaker, np.eye(20, dtype=bool)))
    assert set(fit_folds(pairing).fold_models.values()) == {CalibratedModel()}
