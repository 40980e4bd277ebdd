from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lr_core.errors import DomainError
from lr_core.metrics.performance import compute_metrics
from lr_core.metrics.tally import Tally, TallyAccumulator, round_log10_lr, sort_scores
from lr_core.validation.bounds import compute_elub

LOG10_LR_LISTS = st.lists(
    st.floats(-400, 400) | st.sampled_from([0.0, -0.0, 1.0, np.inf, -np.inf]), min_size=1
)


def get_columns(tally):
    return [column.tolist() for column in astuple(tally)]


def test_from_weights_merges_equal_values_and_drops_zero_weights():
    tally = Tally.from_weights(
        np.array([1, 0.3, 0.1 + 0.2, 5]), np.array([1.0, 2, 0, 0]), np.array([0.0, 1, 3, 0])
    )
    assert get_columns(tally) == [[0.3, 1], [2, 1], [4, 0]]


@given(LOG10_LR_LISTS, LOG10_LR_LISTS)
def test_from_labels_equals_from_classes(same, different):
    labels = np.arange(len(same + different)) < len(same)
    tally = Tally.from_labels(np.array(same + different), labels)
    assert get_columns(tally) == get_columns(Tally.from_classes(np.array(same), np.array(different)))


@pytest.mark.parametrize("decimals", [0, 3, 12])
def test_from_labels_merges_across_chunks_without_modifying_input(decimals):
    rng = np.random.default_rng(0)
    log10_lr, same = rng.normal(size=150_000).round(decimals), rng.random(150_000) < 0.3
    original = log10_lr.copy()
    assert get_columns(Tally.from_labels(log10_lr, same)) == get_columns(
        Tally.from_classes(original[same], original[~same])
    )
    assert np.array_equal(log10_lr, original)


@pytest.mark.parametrize(
    ("log10_lr", "same", "message"),
    [([0, np.nan], [True, False], "not a number"), ([0, 1], [True, True], "Both"), ([], [], "Both")],
)
def test_tally_rejects_nan_and_missing_class(log10_lr, same, message):
    log10_lr, same = np.array(log10_lr, float), np.array(same, bool)
    with pytest.raises(DomainError, match=message):
        Tally.from_labels(log10_lr, same)
    with pytest.raises(DomainError, match=message):
        Tally.from_classes(log10_lr[same], log10_lr[~same])


def test_accumulator_is_exact_for_discrimination_and_close_for_calibration():
    rng = np.random.default_rng(1)
    same, different = round_log10_lr(rng.normal(1, 1, 300)), round_log10_lr(rng.normal(-1, 1.5, 60_000))
    different[:50], weight = same[:50], rng.integers(0, 4, len(different))
    accumulator = TallyAccumulator(same)
    for block in np.array_split(np.arange(len(different)), 7):
        for histogram in map(
            accumulator.bins.count_scores, sort_scores(different[block], weight[block].astype(float))
        ):
            accumulator.add(histogram)
    exact_tally = Tally.from_classes(same, np.repeat(different, weight))
    actual, expected = compute_metrics(accumulator.to_tally()), compute_metrics(exact_tally)
    for name in ("cllr_min", "eer", "misleading_same", "misleading_different"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), abs=1e-12)
    assert actual.cllr == pytest.approx(expected.cllr, abs=1e-6)
    assert (actual.dev_pav, *compute_elub(accumulator.to_tally())) == pytest.approx(
        (expected.dev_pav, *compute_elub(exact_tally)), abs=1e-3
    )
