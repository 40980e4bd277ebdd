import numpy as np
import pytest
from scipy import linalg, signal

from lr_core.diagnostics import assumptions
from lr_core.models.minute_dependence import compute_expected_scatter, compute_sum_variance
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples


def run_checks(values, segment_count=6, recordings_per_speaker=3, is_count=True):
    sample_count = len(values) // segment_count
    speaker = np.arange(sample_count) // recordings_per_speaker
    samples = Samples(values[:, None].astype(float), np.full(sample_count, segment_count), speaker, ("x",))
    return {check.check: check for check in assumptions.check_assumptions(samples, is_count)}


@pytest.mark.parametrize("lag_1", [-0.5, 0.0, 0.7])
@pytest.mark.parametrize("length", [1, 2, 7])
def test_expected_scatter_matches_covariance_matrix(length, lag_1):
    covariance = linalg.toeplitz(lag_1 ** np.arange(length))
    centring = np.eye(length) - 1 / length
    residual_covariance = centring @ covariance @ centring
    assert compute_sum_variance(length, lag_1) == pytest.approx(covariance.sum())
    assert compute_expected_scatter(length, lag_1) == pytest.approx(
        (residual_covariance.trace(), residual_covariance.trace(1))
    )


def test_intervals_have_nominal_coverage_for_poisson_counts():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(200):
        checks = run_checks(rng.poisson(np.repeat(rng.gamma(2, 0.5, 40), 18)))
        tested_checks = checks[assumptions.DISPERSION], checks[assumptions.LAG_1]
        is_covered.append([check.low <= check.expected <= check.high for check in tested_checks])
    assert np.mean(is_covered, axis=0) == pytest.approx(0.95, abs=0.04)


def test_dispersion_of_negative_binomial_counts():
    values = np.random.default_rng(0).negative_binomial(4, 0.5, 18_000)
    assert run_checks(values)[assumptions.DISPERSION].value == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("lag_1", [-0.3, 0.3, 0.6])
def test_autocorrelation_is_unbiased_in_short_recordings(lag_1):
    values = signal.lfilter([1], [1, -lag_1], np.random.default_rng(0).normal(size=36_000))
    checks = run_checks(values, is_count=False)
    assert checks[assumptions.LAG_1].value == pytest.approx(lag_1, abs=0.03)
    assert assumptions.DISPERSION not in checks


def test_variance_fractions_match_simulated_components():
    rng = np.random.default_rng(0)
    values = sum(
        np.repeat(rng.normal(0, np.sqrt(variance), 36_000 // run_length), run_length)
        for variance, run_length in [(0.5, 18), (0.2, 6), (0.3, 1)]
    )
    checks = run_checks(values, is_count=False)
    names = assumptions.SPEAKER_SHARE, assumptions.RECORDING_SHARE, assumptions.MINUTE_SHARE
    assert [checks[name].value for name in names] == pytest.approx([0.5, 0.2, 0.3], abs=0.02)
    single_recording_checks = run_checks(values, recordings_per_speaker=1, is_count=False)
    assert single_recording_checks[assumptions.JOINT_SHARE].value == pytest.approx(0.7, abs=0.02)
    assert assumptions.SPEAKER_SHARE not in single_recording_checks


def test_all_zero_feature_gives_nan():
    checks = assumptions.check_assumptions(
        simulate_samples({"clicks": 0}, speaker_count=5, recording_count=2)
    )
    assert len(checks) == 5
    assert np.isnan([check.value for check in checks]).all()
