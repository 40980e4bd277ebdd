from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, special, stats

from lr_core.models.base import FitOptions
from lr_core.models.two_level import TwoLevel
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import RAW

MEAN = np.array([120.0, -3.0])
BETWEEN = np.array([[4.0, 1.2], [1.2, 1.0]])
WITHIN = np.array([[0.5, -0.1], [-0.1, 0.2]])
MINUTE = np.array([[1.0, 0.3], [0.3, 0.5]])
DENSITIES = ["normal", "kernel", "multikernel"]


@pytest.fixture(scope="module")
def simulate_recordings(simulate_levels):
    """Return a generator of synthetic measurements that follow the model."""

    def generate(speakers, between=BETWEEN, within=WITHIN, minute=MINUTE, **options):
        levels, noise = simulate_levels(MEAN, between, within, speakers, **options)
        return replace(levels, values=levels.values + noise @ np.linalg.cholesky(minute).T)

    return generate


def fit_model(samples, **options):
    return TwoLevel.fit(samples, FitOptions(**options))


def compute_joint_ln_density(model, recordings):
    """Return the ln density of all minutes of one speaker's `recordings`, as a Gaussian mixture."""
    mixture, sd = model.mixture, np.sqrt(model.minute_variance)
    minute = model.minute_correlation * np.outer(sd, sd)
    recording_covariances = [
        np.kron(np.ones((n, n)), mixture.within)
        + np.kron(linalg.toeplitz(model.lag_1[0] ** np.arange(n)), minute)
        for n in recordings.segment_counts
    ]
    rows = len(recordings.values)
    components = [(mixture.pooled_weight, mixture.mean, mixture.between)] + [
        (weight, center, mixture.kernel_covariance)
        for weight, center in zip(mixture.kernel_weights, mixture.kernel_centers.T, strict=True)
    ]
    terms = [
        stats.multivariate_normal.logpdf(
            recordings.values.ravel(),
            np.tile(center, rows),
            linalg.block_diag(*recording_covariances) + np.kron(np.ones((rows, rows)), covariance),
        )
        for _, center, covariance in components
    ]
    return special.logsumexp(terms, b=[weight for weight, *_ in components])


@pytest.mark.parametrize(
    ("features", "bandwidth", "expected"),
    [
        (3, None, [1.233997588, 2.14341304, -4.595915837, -24.036299855]),
        (3, 0.4, [0.857713462, 1.656889759, -4.928983872, -25.010142389]),
        (1, 0.7, [0.66232942, 1.04653381, -1.871833166, -13.795733669]),
    ],
)
def test_kernel_density_agrees_with_lir(score_samples, features, bandwidth, expected):
    """The values are from lir 1.8.0's TwoLevelModelNormalKDE, with `kernel_bandwidth_sq` set where given."""
    minutes, speaker = 3 + np.arange(16) % 4, np.arange(16) // 2
    row, row_speaker = np.arange(minutes.sum())[:, None], np.repeat(speaker, minutes)[:, None]
    values = 3 * np.sin(row_speaker**2 * [1, 2, 3] + [0, 1, 2]) + np.cos(row**2 * [0.7, 1.3, 2.9])
    samples = Samples(values[:, :features], minutes, speaker, ("a", "b", "c")[:features])
    model = fit_model(samples, density="kernel", bandwidth=bandwidth)
    actual = [score_samples(model, samples, [i], [j]) for i, j in [(0, 1), (2, 3), (0, 5), (7, 12)]]
    assert actual == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("lag_1", [0.0, 0.5, -0.4])
def test_fit_recovers_parameters(simulate_recordings, lag_1):
    model = fit_model(simulate_recordings(1000, lag_1=lag_1))
    assert model.mixture.mean == pytest.approx(MEAN, abs=0.15)
    assert model.mixture.between == pytest.approx(BETWEEN, rel=0.15)
    assert model.mixture.within == pytest.approx(WITHIN, abs=0.05)
    assert model.minute_variance == pytest.approx(MINUTE.diagonal(), rel=0.06)
    assert model.minute_correlation[0, 1] == pytest.approx(0.3 / np.sqrt(0.5), abs=0.03)
    assert model.lag_1 == pytest.approx(lag_1, abs=0.03)
    assert not len(model.mixture.kernel_weights)


def test_kernel_density_recovers_parameters_under_autocorrelation(simulate_recordings):
    model = fit_model(simulate_recordings(1000, within=0 * WITHIN, lag_1=0.5), density="kernel")
    assert model.mixture.between == pytest.approx(BETWEEN, rel=0.15)
    assert model.minute_variance == pytest.approx(MINUTE.diagonal(), rel=0.04)
    assert model.lag_1 == pytest.approx(0.5, abs=0.03)


def test_fit_recovers_very_small_within_covariance(simulate_recordings):
    mixture = fit_model(simulate_recordings(300, within=WITHIN / 1e6, minute=MINUTE / 1e6)).mixture
    assert mixture.within.diagonal() == pytest.approx(WITHIN.diagonal() / 1e6, rel=0.2)


def test_one_minute_recordings_add_minute_covariance_to_within(simulate_recordings):
    mixture = fit_model(simulate_recordings(600, minutes=(1, 2))).mixture
    assert mixture.within == pytest.approx(WITHIN + MINUTE, abs=0.15)


def test_multikernel_density_finds_speaker_clusters(simulate_recordings):
    mixture = fit_model(
        simulate_recordings(300, between=BETWEEN / 4, modes=[[-4.0, 0.0], [4.0, 0.0]])
    ).mixture
    sides = np.sign(mixture.kernel_centers[0] - MEAN[0])
    assert mixture.kernel_centers[0] == pytest.approx(MEAN[0] + 4 * sides, abs=1)
    assert mixture.kernel_weights[sides > 0].sum() == pytest.approx(0.45, abs=0.08)


@pytest.mark.parametrize("density", DENSITIES)
def test_lr_agrees_with_joint_density_of_all_minutes(simulate_recordings, score_samples, density):
    samples = simulate_recordings(60, between=BETWEEN / 4, modes=[[-4.0, 0.0], [4.0, 0.0]], lag_1=0.4)
    model = replace(fit_model(samples, density=density), lag_1=np.full(2, 0.4))
    assert bool(len(model.mixture.kernel_weights)) == (density != "normal")
    assert model.discloses_speakers == (density == "kernel")
    for control, recovered in [([0], [1]), ([0], [3]), ([6, 7], [8]), ([6, 7], [9, 10])]:
        both, x, y = (
            compute_joint_ln_density(model, samples.take(np.array(indices)))
            for indices in (control + recovered, control, recovered)
        )
        atypical_rate = model.mixture.atypical_rate
        expected = np.log10(atypical_rate + (1 - atypical_rate) * np.exp(both - x - y))
        assert score_samples(model, samples, control, recovered) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("density", DENSITIES)
def test_lr_is_invariant_to_units(simulate_recordings, score_samples, density):
    samples = simulate_recordings(40)
    rescaled = replace(samples, values=samples.values * [1e9, 1e-9] + [1e13, 0])
    actual = [score_samples(fit_model(data, density=density), data, [0], [1]) for data in (samples, rescaled)]
    assert actual[0] == pytest.approx(actual[1], abs=1e-4)


@pytest.mark.slow
def test_recording_effect_lowers_raw_cllr(simulate_recordings, compute_held_out_cllr):
    samples = simulate_recordings(60, within=3 * WITHIN)
    assert (
        compute_held_out_cllr("two-level", samples, RAW)
        < compute_held_out_cllr("two-level", samples, RAW, density="kernel") / 1.5
    )
