import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lr_core.metrics.tally import Tally
from lr_core.validation.bounds import Bounds, compute_elub, compute_speaker_bounds

GRID_STEP = 1e-4


def search_elub_grid(same, different):
    """Evaluate the ELUB condition on a fine grid of thresholds and on both sides of every LR."""
    values = np.concatenate([same, different])
    log10_thresholds = np.unique([*np.arange(-50_000, 50_001) * GRID_STEP, *values, *(values - 1e-10)])
    miss_rate = (np.searchsorted(np.sort(same), log10_thresholds, "right") + 1) / (len(same) + 1)
    false_alarm_count = len(different) - np.searchsorted(np.sort(different), log10_thresholds, "right")
    false_alarm_cost = 10**log10_thresholds * (false_alarm_count + 1) / (len(different) + 1)
    is_violated = miss_rate + false_alarm_cost > np.minimum(1, 10**log10_thresholds) + 1e-14
    return log10_thresholds[is_violated & (log10_thresholds <= 0)].max(), log10_thresholds[
        is_violated & (log10_thresholds >= 0)
    ].min()


@given(
    st.integers(0, 1000),
    st.sampled_from([3, 30, 300, 8000]),
    st.floats(-0.5, 3),
    st.floats(0.1, 5),
    st.sampled_from([0, 1, 9]),
)
@pytest.mark.slow
def test_elub_matches_grid_search(seed, size, distance, scale, decimals):
    rng = np.random.default_rng(seed)
    same = (rng.normal(distance, 1, size) * scale).round(decimals)
    different = (rng.normal(-distance, 1, 3 * size) * scale).round(decimals)
    assert compute_elub(Tally.from_classes(same, different)) == pytest.approx(
        search_elub_grid(same, different), abs=2 * GRID_STEP
    )


def test_elub_of_infinite_lrs_is_limited_by_pair_count():
    bounds = compute_elub(Tally.from_classes(np.full(99, np.inf), np.full(999, -np.inf)))
    assert bounds == pytest.approx((-np.log10(100 * 0.999), np.log10(1000 * 0.99)))


def test_elub_of_uninformative_lrs_is_zero():
    assert compute_elub(Tally.from_classes(np.zeros(500), np.zeros(500))) == (0, 0)


def test_speaker_counts_narrow_bounds():
    assert Bounds(-3, 1).intersect(compute_speaker_bounds(1000, 100)) == (-2, 1)
