import numpy as np
import pytest
from scipy.optimize import minimize

from lr_core.arrays import LN_10
from lr_core.validation.calibration import PENALTY, Calibration


def draw_calibrated_scores(pair_count, strength=2.0, seed=0):
    """Draw well-calibrated log10 LRs of both classes: ln LR is N(±`strength`, 2 × `strength`)."""
    rng = np.random.default_rng(seed)
    return [rng.normal(sign * strength, np.sqrt(2 * strength), (1, pair_count)) / LN_10 for sign in (1, -1)]


def fit_calibration(same, different, speaker_count):
    return Calibration.fit(same, different, np.ones(different.shape[1]), speaker_count)


@pytest.mark.parametrize("factor", [0.4, 5.0])
def test_calibration_inverts_linear_distortion(factor):
    calibration = fit_calibration(
        *(factor * (scores + 1) for scores in draw_calibrated_scores(50_000)), speaker_count=1000
    )
    assert calibration.weights == pytest.approx([1 / factor], rel=0.03)
    assert calibration.intercept == pytest.approx(-1, abs=0.03)


@pytest.mark.parametrize("pair_count", [200, 10_000], ids=["cold start", "warm start"])
def test_calibration_minimizes_documented_loss(pair_count):
    same, different = (3 * scores[0] for scores in draw_calibrated_scores(pair_count))
    all_scores = np.concatenate([same, different])

    def compute_loss(coefficients):
        ln_lr = [
            coefficients[0] * (scores - all_scores.mean()) / all_scores.std() + coefficients[1]
            for scores in (same, different)
        ]
        return (
            30 * (np.logaddexp(0, -ln_lr[0]).mean() + np.logaddexp(0, ln_lr[1]).mean()) / 2
            + PENALTY * coefficients @ coefficients
        )

    slope, _ = minimize(compute_loss, [0, 0]).x
    assert fit_calibration(same[None], different[None], 30).weights == pytest.approx(
        [slope / all_scores.std() / LN_10], rel=1e-4
    )


def test_small_population_shrinks_lrs_but_barely_amplifies_them():
    scores = draw_calibrated_scores(20_000)
    assert (
        fit_calibration(*(1.4 * class_scores for class_scores in scores), speaker_count=25).weights[0] < 0.74
    )
    assert (
        fit_calibration(*(class_scores / 1.4 for class_scores in scores), speaker_count=25).weights[0] < 1.08
    )


def test_separable_classes_give_finite_lrs():
    calibration = fit_calibration(np.full((1, 20), 50.0), np.full((1, 400), -50.0), speaker_count=20)
    assert 1 < calibration.apply(np.array([50.0])) < 3


def test_anticorrelated_score_gets_zero_weight():
    (same, different), (other_same, other_different) = (
        draw_calibrated_scores(2000),
        draw_calibrated_scores(2000, seed=1),
    )
    calibration = fit_calibration(
        np.vstack([same, other_different]), np.vstack([different, other_same]), speaker_count=100
    )
    assert calibration.weights == pytest.approx([1, 0], abs=0.08)
    assert calibration.weights[1] == 0


def test_weighted_pairs_equal_repeated_pairs():
    same, different = draw_calibrated_scores(100)
    repeat_counts = 1 + np.arange(100) % 3
    weighted, repeated = (
        Calibration.fit(same, different, repeat_counts * 1.0, 40),
        fit_calibration(same, different.repeat(repeat_counts, 1), 40),
    )
    assert (weighted.intercept, *weighted.weights) == pytest.approx((repeated.intercept, *repeated.weights))
