"""Matching of different-speaker pairs on conditions. Expected values come from enumerating all pairs."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.samples import Samples
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.matching import match_conditions
from lr_core.validation.pair_rows import PairLookup, iter_pair_rows
from lr_core.validation.pairing import Pairing
from lr_core.validation.scoring import tally_pairs

SPEAKER = np.repeat(np.arange(120), 2)
ONE_CODER_EACH = SPEAKER % 4
# One speaker in five changes coder between their recordings.
MOSTLY_ONE_CODER = (SPEAKER + (SPEAKER % 5 == 0) * (np.arange(len(SPEAKER)) % 2)) % 4


def create_pairing():
    rng = np.random.default_rng(0)
    rates = rng.gamma(2, 1, 120)[SPEAKER].repeat(4)
    samples = Samples(rng.poisson(rates)[:, None].astype(float), np.full(len(SPEAKER), 4), SPEAKER, ("uh",))
    return Pairing.from_recordings(samples, SPEAKER % 5)


def list_all_pairs(pairing):
    control, recovered = pairing.find_pairs_between(
        *map(np.flatnonzero, (pairing.is_control, pairing.is_recovered))
    )
    is_counted = (control < recovered) | (not pairing.is_symmetric)
    return control[is_counted], recovered[is_counted]


def test_speakers_with_one_coder_are_paired_only_within_that_coder():
    pairing = match_conditions(create_pairing(), ONE_CODER_EACH, seed=0)
    control, recovered = list_all_pairs(pairing)
    assert (ONE_CODER_EACH[control] == ONE_CODER_EACH[recovered]).all()
    assert pairing.different_pair_count == 4 * 60 * 58 // 2


def test_few_cross_coder_speakers_do_not_admit_all_cross_coder_pairs():
    pairing = match_conditions(create_pairing(), MOSTLY_ONE_CODER, seed=0)
    control, recovered = list_all_pairs(pairing)
    is_different = SPEAKER[control] != SPEAKER[recovered]
    has_two_coders = MOSTLY_ONE_CODER[control] != MOSTLY_ONE_CODER[recovered]
    assert has_two_coders[~is_different].mean() == 0.2
    assert has_two_coders[is_different].mean() == pytest.approx(0.2, abs=0.06)  # Unmatched: 0.75.


def test_condition_that_is_independent_of_speaker_retains_every_pair():
    condition = np.random.default_rng(1).integers(2, size=len(SPEAKER))
    assert match_conditions(create_pairing(), condition, seed=0).strata is None


def test_undeclared_session_is_not_paired_with_declared_session():
    session = np.tile([0, 1, 0, -1, -1, -2, -1, -1], 30)
    pairing = replace(create_pairing(), session=session)
    assert set(SPEAKER[pairing.same_pairs[0]] % 4) == {0, 2}
    assert np.bincount(SPEAKER[pairing.first_per_session_indices] % 4).tolist() == [60, 30, 60, 30]


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_blocks_rows_and_samples_agree_with_enumeration(is_symmetric):
    pairing = create_pairing() if is_symmetric else create_pairing().truncate_recovered(2)
    pairing = match_conditions(pairing, MOSTLY_ONE_CODER[pairing.recording], seed=0)
    model = CrossValidatedModel.fit(build_components("poisson-gamma", ["uh"], []), pairing, FitOptions())
    written_pairs = Counter()

    control, recovered = list_all_pairs(pairing)
    lookup = PairLookup(pairing, control, recovered)

    def count_rows(block, stages):
        lookup.add_block(block, stages)
        for rows in iter_pair_rows(block, stages, pairing):
            indices = (
                block.control.sample_indices[rows.control],
                block.recovered.sample_indices[rows.recovered],
            )
            written_pairs.update(zip(*np.sort(indices, axis=0), strict=True))

    validation = tally_pairs(model, on_block=count_rows)
    np.testing.assert_allclose(lookup.stages, model.score_pairs(control, recovered), atol=2e-9)
    assert written_pairs == Counter(zip(control, recovered, strict=True))
    assert set(zip(*pairing.sample_pairs(10**6, seed=0), strict=True)) == set(written_pairs)
    is_different = pairing.speaker[control] != pairing.speaker[recovered]
    control, recovered = control[is_different], recovered[is_different]
    assert validation.tallies[0].different.sum() == pairing.different_pair_count == len(control)
    costs = np.log2(1 + 10 ** model.score_pairs(control, recovered)[0])
    expected_costs = sum(np.bincount(pairing.speaker[side], costs, 120) for side in (control, recovered))
    np.testing.assert_allclose(validation.costs[0].different_cost, expected_costs)
