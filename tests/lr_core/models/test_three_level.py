from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from lr_core.models.base import FitOptions
from lr_core.models.three_level import ThreeLevel
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples
from lr_core.validation.calibrated_model import RAW

MEAN = np.array([1.5, 0.0])
BETWEEN = np.array([[0.6, 0.3], [0.3, 0.9]])
WITHIN = np.array([[0.08, -0.04], [-0.04, 0.15]])


@pytest.fixture(scope="module")
def simulate_recordings(simulate_levels):
    """Return a generator of synthetic counts that follow the model."""

    def generate(*parameters, dispersion=0.2, **options):
        levels, noise = simulate_levels(*parameters, **options)
        factor = stats.gamma.ppf(stats.norm.cdf(noise), 1 / dispersion, scale=dispersion)
        return replace(levels, values=np.random.default_rng(1).poisson(np.exp(levels.values) * factor) * 1.0)

    return generate


def fit_model(samples, **options):
    return ThreeLevel.fit(samples, FitOptions(**options))


def integrate_log10_lr(model, samples, control, recovered, nodes):
    """Integrate the LR of negative binomial minutes over a grid of `nodes` log rates per feature."""
    mixture = model.mixture
    axes = [np.linspace(mean - 7, mean + 6, nodes) for mean in mixture.mean]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    prior = mixture.pooled_weight * stats.multivariate_normal(mixture.mean, mixture.between).pdf(grid)
    for weight, center in zip(mixture.kernel_weights, mixture.kernel_centers.T, strict=True):
        prior += weight * stats.multivariate_normal(center, mixture.kernel_covariance).pdf(grid)
    prior /= prior.sum()
    whitened = grid @ np.linalg.cholesky(np.linalg.inv(mixture.within))
    step = np.exp(whitened @ whitened.T - np.add.outer(*[(whitened**2).sum(axis=1) / 2] * 2))
    shape = 1 / model.dispersion

    def compute_likelihood(side):
        minutes = (samples.take(np.array([index])).values[:, None] for index in side)
        pmfs = (stats.nbinom.pmf(counts, shape, shape / (shape + np.exp(grid))) for counts in minutes)
        given_speaker = np.prod([step @ pmf.prod(axis=(0, 2)) for pmf in pmfs], axis=0)
        return given_speaker / (prior @ given_speaker)

    typical = np.array(
        [
            prior @ (compute_likelihood(x) * compute_likelihood(y))
            for x, y in zip(control, recovered, strict=True)
        ]
    )
    return np.log10((1 - mixture.atypical_rate) * typical + mixture.atypical_rate)


def test_fit_recovers_parameters(simulate_recordings):
    model = fit_model(simulate_recordings(MEAN, BETWEEN, WITHIN, 1000))
    assert model.mixture.mean == pytest.approx(MEAN, abs=0.08)
    assert model.mixture.between == pytest.approx(BETWEEN, abs=0.08)
    assert model.mixture.within == pytest.approx(WITHIN, abs=0.025)
    assert model.dispersion == pytest.approx(0.2, abs=0.035)  # The rarer feature's standard error is 0.01.
    assert model.mixture.atypical_rate < 0.015
    assert not model.dispersion_lag_1.any()
    assert not len(model.mixture.kernel_weights)


def test_fit_recovers_parameters_of_rare_event(simulate_recordings):
    samples = simulate_recordings([-1.0], [[1.0]], [[0.2]], 1000)
    model = fit_model(samples)
    assert (samples.values == 0).mean() > 0.55
    assert model.mixture.mean.item() == pytest.approx(-1, abs=0.1)
    assert np.sqrt(model.mixture.between.item()) == pytest.approx(1, abs=0.08)
    assert np.sqrt(model.mixture.within.item()) == pytest.approx(np.sqrt(0.2), abs=0.08)


def test_fit_recovers_autocorrelation_unless_disabled(simulate_recordings):
    samples = simulate_recordings([1.5], [[0.5]], [[0.1]], 1000, lag_1=0.5)
    model = fit_model(samples)
    assert model.dispersion_lag_1.item() == pytest.approx(0.5, abs=0.06)
    assert model.dispersion.item() == pytest.approx(0.2, abs=0.03)
    assert model.mixture.within.item() == pytest.approx(0.1, abs=0.02)
    assert fit_model(samples, autocorrelation=False).dispersion_lag_1.item() == 0


def test_mislabelled_recordings_raise_atypical_rate_not_within_covariance(simulate_recordings):
    samples = simulate_recordings(MEAN + 1, BETWEEN, WITHIN / 2, 1000, recordings=2)
    speaker = samples.speaker.copy()
    speaker[:200:2] = np.roll(speaker[:200:2], 1)
    mixture = fit_model(replace(samples, speaker=speaker)).mixture
    assert mixture.atypical_rate == pytest.approx(0.1, abs=0.025)
    assert mixture.within == pytest.approx(WITHIN / 2, abs=0.02)


@pytest.mark.parametrize(
    ("parameters", "modes", "nodes", "max_error"),
    [
        (([1.5], [[0.6]], [[0.08]]), None, 400, 0.1),
        (([-0.7], [[1.0]], [[0.1]]), None, 400, 0.25),
        (([1.5], [[0.05]], [[0.05]]), [[-1.0], [1.0]], 400, 0.25),
        ((MEAN, BETWEEN, 2 * WITHIN), None, 56, 0.25),
    ],
    ids=["frequent", "rare", "kernels", "two features"],
)
@pytest.mark.slow
def test_lr_agrees_with_numerical_integration(
    simulate_recordings, score_samples, parameters, modes, nodes, max_error
):
    samples = simulate_recordings(*parameters, 400, modes=modes)
    model = fit_model(samples)
    model = replace(model, minute_correlation=np.eye(len(model.columns)))
    assert bool(len(model.mixture.kernel_weights)) == bool(modes)
    first_indices = range(0, 45, 3)
    control = [[first] for first in first_indices] * 2 + [[first, first + 2] for first in first_indices]
    recovered = [[first + offset] for offset in (1, 3, 1) for first in first_indices]
    exact = integrate_log10_lr(model, samples, control, recovered, nodes)
    error = (
        np.array([score_samples(model, samples, *pair) for pair in zip(control, recovered, strict=True)])
        - exact
    )
    assert np.abs(error).max() < max_error
    assert np.median(np.abs(error)) < 0.02
    assert error[exact > 0].max() < 0.06


def test_pooled_recordings_outweigh_one_recording_of_equal_length(simulate_recordings, score_samples):
    model = fit_model(simulate_recordings([2.5], [[0.6]], [[0.2]], 200))
    samples = Samples(np.full((80, 1), 12.0), np.array([10, 10, 10, 10, 30, 10]), np.zeros(6, int), ("uh",))
    assert score_samples(model, samples, [0, 1, 2], [5]) > score_samples(model, samples, [4], [5]) + 0.03


def test_scores_are_finite_and_symmetric_for_extreme_counts(simulate_recordings):
    model = fit_model(simulate_recordings(MEAN, BETWEEN, WITHIN, 60))
    rates = [(0, 0), (0, 1), (3, 1), (5000, 0), (10_000, 10_000)]
    profiles = np.array([(minutes, minutes * a, minutes * b) for minutes in (1, 4, 5000) for a, b in rates])
    rows = model.prepare_profiles(profiles * 1.0)[None]
    [scores] = model.score_blocks(rows, rows)
    assert np.isfinite(scores).all()
    assert scores == pytest.approx(scores.T, abs=1e-9)
    assert (scores.diagonal() > 0).all()
    assert scores.min() == pytest.approx(np.log10(model.mixture.atypical_rate))


def test_fit_recovers_parameters_of_large_counts(simulate_recordings):
    mixture = fit_model(simulate_recordings([8.0], [[0.3]], [[0.02]], 400, dispersion=0.01)).mixture
    assert [mixture.between.item(), mixture.within.item()] == pytest.approx([0.3, 0.02], rel=0.2)


@pytest.mark.slow
def test_kernels_lower_cllr_for_clustered_speakers(simulate_recordings, compute_held_out_cllr):
    samples = simulate_recordings([1.5], [[0.04]], [[0.03]], 120, modes=[[-1.2], [1.2]], dispersion=0.1)
    kernel_cllr = compute_held_out_cllr("three-level", samples, RAW)
    assert kernel_cllr < compute_held_out_cllr("three-level", samples, RAW, density="normal") - 0.02


@pytest.mark.slow
def test_uninformative_feature_leaves_cllr_unchanged(compute_held_out_cllr, add_feature):
    samples = simulate_samples({"uh": 4, "clicks": 0.8}, speaker_count=100, recording_count=3)
    rng, first = np.random.default_rng(0), samples.values[:, 0]
    alone = compute_held_out_cllr("three-level", samples)
    for column in (0 * first, first, samples.values.sum(axis=1)):
        assert compute_held_out_cllr("three-level", add_feature(samples, column)) == pytest.approx(
            alone, abs=1e-6
        )
    for column in (rng.poisson(2, len(first)), first + (rng.random(len(first)) < 0.05)):
        assert compute_held_out_cllr("three-level", add_feature(samples, column)) == pytest.approx(
            alone, abs=0.01
        )


@pytest.mark.slow
def test_small_population_is_calibrated_and_outperforms_poisson_gamma(compute_held_out_cllr):
    samples = simulate_samples(
        {"uh": 6, "um": 3, "clicks": 0.8}, speaker_count=30, recording_count=4, session_sd=0.4
    )
    calibrated = compute_held_out_cllr("three-level", samples)
    assert calibrated < compute_held_out_cllr("poisson-gamma", samples)
    assert compute_held_out_cllr("three-level", samples, RAW) == pytest.approx(calibrated, abs=0.03)


@pytest.mark.slow
def test_cllr_is_one_for_identical_speakers(compute_held_out_cllr):
    samples = simulate_samples({"uh": 4, "clicks": 0.8}, speaker_count=100, recording_count=3, speaker_sd=0)
    assert 0.98 < compute_held_out_cllr("three-level", samples) < 1.03


def test_count_probabilities_match_simulated_frequencies(simulate_recordings, add_feature):
    samples = simulate_recordings(MEAN, BETWEEN, WITHIN, 1000)
    model, counts = fit_model(add_feature(samples, 0 * samples.values[:, 0])), np.arange(8)
    observed = np.bincount(samples.values[:, 1].astype(int))[:8] / len(samples.values)
    assert model.predict_count_probabilities(1, counts) == pytest.approx(observed, abs=0.015)
    assert model.predict_count_probabilities(1, np.arange(500)).sum() == pytest.approx(1, abs=1e-4)
    assert model.predict_count_probabilities(2, counts)[0] > 0.999
