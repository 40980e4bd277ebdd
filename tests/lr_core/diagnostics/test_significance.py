import numpy as np
import pytest
from scipy import stats

from lr_core.diagnostics.significance import compute_paired_p_value, compute_welch_p_value


def test_p_values_match_scipy_on_raw_data():
    rng = np.random.default_rng(0)
    new, baseline = rng.normal(0.5, 2, 8), rng.normal(0, 1, 20)
    welch = stats.ttest_ind(new, baseline, equal_var=False, alternative="greater")
    paired = stats.ttest_rel(new, baseline[:8], alternative="greater")
    assert compute_welch_p_value(new, baseline) == pytest.approx(welch.pvalue)
    assert compute_paired_p_value(new - baseline[:8]) == pytest.approx(paired.pvalue)


@pytest.mark.parametrize(("shift", "expected"), [(0, 0.5), (0.1, 0), (50, 0), (-0.1, 1)])
def test_p_values_are_defined_for_zero_variance(shift, expected):
    baseline = np.ones(5)
    assert compute_welch_p_value(baseline + shift, baseline) == pytest.approx(expected)
    assert compute_paired_p_value(np.full(5, float(shift))) == pytest.approx(expected)


def test_paired_p_value_ignores_rounding_error():
    assert compute_paired_p_value(np.array([0.1 + 0.2 - 0.3, 0, 0])) == 0.5
    assert compute_paired_p_value(np.array([0.1 + 0.2, 0.3, 0.3])) == 0
