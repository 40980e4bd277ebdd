import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr

from lr_core.metrics.performance import (
    METRIC_NAMES,
    PerformanceMetrics,
    compute_ece,
    compute_error_rates,
    compute_metrics,
    compute_tippett_curves,
)
from lr_core.metrics.tally import Tally
from lr_core.validation.bounds import compute_elub

EXAMPLE_TALLY = Tally(
    np.array([-2, -1, -0.5, 0, 0.5, 1, 1.5]),
    np.array([0.0, 1, 0, 1, 2, 3, 1]),
    np.array([4.0, 4, 3, 2, 2, 1, 0]),
)
LOG10_LR_LISTS = st.lists(st.integers(-40, 40).map(lambda tenths: tenths / 10), min_size=1, max_size=40)


def evaluate_classes(same, different):
    return compute_metrics(Tally.from_classes(np.array(same, float), np.array(different, float)))


def test_metrics_match_independently_computed_example():
    expected = {
        "cllr": 0.7121935272723081,
        "cllr_min": 0.6415414066556504,
        "cllr_cal": 0.7121935272723081 - 0.6415414066556504,
        "eer": 0.21875,
        "dev_pav": 0.1354360855086936,
        "misleading_same": 0.125,
        "misleading_different": 0.1875,
    }
    assert compute_metrics(EXAMPLE_TALLY).to_dict() == pytest.approx(expected, abs=1e-12)
    assert compute_elub(EXAMPLE_TALLY) == pytest.approx((-0.464156277555, 0.452297670995), abs=1e-11)
    assert [compute_ece(EXAMPLE_TALLY, prior) for prior in (0.1, 0.5, 0.9)] == pytest.approx(
        [0.34966196, 0.71219353, 0.36143809], abs=1e-8
    )


def test_metric_names_match_field_order():
    assert PerformanceMetrics._fields == METRIC_NAMES


@pytest.mark.parametrize(("size", "decimals"), [(20, 9), (500, 1), (500, 9), (60_000, 9), (60_000, 4)])
def test_metrics_match_llreval(size, decimals):
    rng = np.random.default_rng(size)
    same, different = rng.normal(1, 2, size).round(decimals), rng.normal(-1, 1, 2 * size).round(decimals)
    actual = evaluate_classes(same, different)
    expected = tarnon_2_eer_cllr_mincllr(same * math.log(10), different * math.log(10))
    assert (actual.eer, actual.cllr, actual.cllr_min) == pytest.approx(expected, abs=1e-8)


@given(LOG10_LR_LISTS, LOG10_LR_LISTS)
def test_swapping_hypotheses_swaps_only_misleading_rates(same, different):
    actual, swapped = (
        evaluate_classes(same, different),
        evaluate_classes(np.negative(different), np.negative(same)),
    )
    assert actual == pytest.approx((*swapped[:5], swapped[6], swapped[5]), nan_ok=True)


@given(LOG10_LR_LISTS, LOG10_LR_LISTS)
def test_discrimination_is_invariant_to_monotone_transform(same, different):
    actual, transformed = evaluate_classes(same, different), evaluate_classes(np.exp(same), np.exp(different))
    assert (actual.cllr_min, actual.eer) == pytest.approx((transformed.cllr_min, transformed.eer))
    assert actual.cllr_min <= actual.cllr + 1e-12


@pytest.mark.parametrize("value", [0, 2, -400])
def test_rounding_error_in_constant_lrs_gives_no_discrimination(value):
    actual = evaluate_classes([value + 1e-12] * 3, [value - 1e-12] * 5)
    assert (actual.cllr_min, actual.eer, actual.dev_pav) == pytest.approx((1, 0.5, abs(value)))
    assert (actual.misleading_same, actual.misleading_different) == (value < 0, value > 0)


def test_dev_pav_is_nan_for_separable_classes():
    actual = evaluate_classes([1], [-1])
    assert actual == pytest.approx((math.log2(1.1), 0, math.log2(1.1), 0, math.nan, 0, 0), nan_ok=True)


@pytest.mark.parametrize(
    ("same", "different", "cllr"),
    [
        ([400], [-400], 0),
        ([-400], [400], 400 * math.log2(10)),
        ([np.inf], [-np.inf], 0),
        ([np.inf, 0], [-np.inf, 0], 0.5),
        ([-np.inf, 1], [-1], np.inf),
        ([1], [np.inf, -1], np.inf),
    ],
)
def test_cllr_of_extreme_lrs_matches_definition(same, different, cllr):
    assert evaluate_classes(same, different).cllr == pytest.approx(cllr)


def test_lr_equal_to_threshold_counts_as_miss():
    miss_rate, false_alarm_rate = compute_error_rates(EXAMPLE_TALLY, np.array([-3, 0, 1.5]))
    assert (miss_rate.tolist(), false_alarm_rate.tolist()) == ([0, 2 / 8, 1], [1, 3 / 16, 0])


def test_tippett_curves_step_only_at_values_of_their_class():
    curves = {
        label: dict(zip(x, proportion, strict=True))
        for label, (x, proportion) in compute_tippett_curves(EXAMPLE_TALLY).items()
    }
    assert curves["same"] == {-1: 1 / 8, 0: 2 / 8, 0.5: 4 / 8, 1: 7 / 8, 1.5: 1}
    assert curves["different"] == {-2: 1, -1: 12 / 16, -0.5: 8 / 16, 0: 5 / 16, 0.5: 3 / 16, 1: 1 / 16}


@pytest.mark.parametrize("sign", [1, -1])
def test_dev_pav_is_infinite_if_pav_maps_an_infinite_lr_to_a_finite_one(sign):
    classes = sign * np.array([-2.0, 0, 1, 2]), sign * np.array([-3, 0.3, np.inf])
    assert compute_metrics(Tally.from_classes(*classes[::sign])).dev_pav == np.inf
