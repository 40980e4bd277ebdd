import numpy as np
import pytest
from scipy import integrate, stats
from scipy.optimize import approx_fprime

from lr_core.models.mixture.batched_linalg import invert_matrices
from lr_core.models.mixture.count_likelihood import CountLikelihood
from lr_core.models.mixture.kernel_fit import MIN_CLUSTER_SPEAKERS, add_kernels
from lr_core.models.mixture.normal_fit import _PairLikelihood, _TrainingGroups, fit_normal
from lr_core.models.mixture.speaker_mixture import GaussianObservations
from lr_core.models.mixture.training_data import MAX_RECORDINGS, subsample_recordings
from lr_core.samples import Samples


@pytest.mark.parametrize("size", [1, 5, 20])
def test_inverses_agree_with_lapack(size):
    factors = np.random.default_rng(0).normal(size=(7, size, size + 3))
    matrices = factors @ factors.mT
    inverses, ln_determinants = invert_matrices(np.moveaxis(matrices, 0, -1))
    assert np.moveaxis(inverses, -1, 0) == pytest.approx(np.linalg.inv(matrices))
    assert ln_determinants == pytest.approx(np.linalg.slogdet(matrices).logabsdet)


@pytest.mark.parametrize(("events", "minutes"), [(0, 1), (0, 40), (1, 4), (12, 5), (40_000, 4)])
def test_log_rate_posterior_agrees_with_trapezoid_rule(events, minutes):
    grid, shape = np.linspace(-15, 15, 30_001), 5.0 * minutes
    ln_density = stats.nbinom.logpmf(events, shape, 5 / (5 + np.exp(grid))) + stats.norm.logpdf(
        grid, -0.5, 1.2
    )
    density = np.exp(ln_density - ln_density.max())
    total, first, second = (integrate.trapezoid(density * grid**power) for power in range(3))
    actual = CountLikelihood(*np.array([[events], [minutes], [shape]])).compute_posterior(-0.5, 1.2**2)
    assert np.ravel(actual) == pytest.approx([first / total, second / total - (first / total) ** 2], rel=1e-3)


def test_gradient_agrees_with_finite_differences():
    rng, speaker = np.random.default_rng(0), np.repeat(np.arange(5), [1, 2, 3, 9, 2])
    observations = GaussianObservations.from_variances(
        rng.normal(size=(3, 17)), rng.uniform(0.1, 1, (3, 17)), 0.2 + 0.8 * np.eye(3)
    )
    likelihood, parameters = (
        _PairLikelihood(observations, _TrainingGroups.from_speakers(speaker)),
        rng.normal(0, 0.3, 22),
    )
    expected = approx_fprime(parameters, lambda point: likelihood.compute_loss(point)[0])
    assert likelihood.compute_loss(parameters)[1] == pytest.approx(expected, abs=1e-4)


def test_fit_without_repeated_recordings_gives_null_model():
    observations = GaussianObservations.from_variances(
        np.random.default_rng(0).normal(size=(1, 50)), np.full((1, 50), 0.1), np.eye(1)
    )
    assert fit_normal(observations, np.arange(50), np.eye(1)).atypical_rate == 1


@pytest.mark.parametrize("outliers", [1, 2, 4])
def test_kernels_have_at_least_five_speakers(outliers):
    rng, speakers = np.random.default_rng(0), 200
    level = rng.choice([-3, 3], speakers) + rng.normal(0, 0.3, speakers)
    level[:outliers] = 15
    speaker = np.repeat(np.arange(speakers), 3)
    observations = GaussianObservations.from_variances(
        rng.normal(level[speaker], 0.3)[None], np.full((1, len(speaker)), 0.05), np.eye(1)
    )
    mixture = add_kernels(fit_normal(observations, speaker, np.eye(1)), observations, speaker)
    sizes = speakers * mixture.kernel_weights / mixture.kernel_weights.sum()
    assert mixture.pooled_weight + mixture.kernel_weights.sum() == pytest.approx(1)
    assert sizes.min() >= MIN_CLUSTER_SPEAKERS
    assert mixture.kernel_centers.max() < 13


def test_subsample_prefers_speakers_with_several_recordings():
    speaker = np.concatenate([np.arange(10_000), np.arange(30), np.zeros(500, dtype=int)])
    samples = Samples(np.zeros((len(speaker), 1)), np.ones_like(speaker), speaker, ("uh",))
    selected = subsample_recordings(samples, samples.totals, seed=0)
    assert len(selected) == MAX_RECORDINGS
    assert sorted(np.bincount(selected.speaker)[:30]) == [2] * 29 + [40]
