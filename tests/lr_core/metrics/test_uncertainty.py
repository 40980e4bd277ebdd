import numpy as np
import pytest
from scipy import stats

from lr_core.metrics.performance import compute_metrics
from lr_core.metrics.tally import Tally, round_log10_lr
from lr_core.metrics.uncertainty import SpeakerCosts, bootstrap_metric_deviations, compute_intervals


def simulate_pairs(seed, speaker_count, recording_count=3):
    """Return the speakers and the true log10 LR of every pair of a two-level normal population."""
    rng = np.random.default_rng(seed)
    speaker = np.repeat(np.arange(speaker_count), recording_count)
    x = rng.normal(size=speaker_count)[speaker] + rng.normal(0, 0.5, len(speaker))
    i, j = np.triu_indices(len(x), 1)
    joint_ln_density = stats.multivariate_normal(cov=[[1.25, 1], [1, 1.25]]).logpdf(
        np.column_stack([x[i], x[j]])
    )
    marginal_ln_density = stats.norm(scale=1.25**0.5).logpdf(x)
    return (
        speaker[i],
        speaker[j],
        round_log10_lr((joint_ln_density - marginal_ln_density[i] - marginal_ln_density[j]) / np.log(10)),
    )


def estimate_metrics(control, recovered, log10_lr):
    return compute_metrics(Tally.from_labels(log10_lr, control == recovered))


def estimate_intervals(*pairs):
    return compute_intervals(
        estimate_metrics(*pairs), SpeakerCosts.from_pairs(*pairs), bootstrap_metric_deviations(*pairs, seed=0)
    )


def test_standard_error_matches_influence_formula():
    control, recovered, log10_lr = simulate_pairs(0, 12)
    is_same = control == recovered
    loss = np.log2(1 + 10 ** np.where(is_same, -log10_lr, log10_lr))
    term = np.where(
        is_same,
        (loss - loss[is_same].mean()) / is_same.sum(),
        (loss - loss[~is_same].mean()) / (~is_same).sum(),
    )
    influence = np.array(
        [term[(control == speaker) | (recovered == speaker)].sum() / 2 for speaker in range(12)]
    )
    standard_error = np.sqrt((influence**2).sum() * 12 / 11)
    costs = SpeakerCosts.from_pairs(control, recovered, log10_lr)
    assert costs.cllr == pytest.approx(estimate_metrics(control, recovered, log10_lr).cllr)
    assert (costs.standard_error, costs.margin) == pytest.approx(
        (standard_error, stats.t.ppf(0.975, 11) * standard_error + 0.5 / 12)
    )


def test_standard_error_matches_sd_across_populations():
    costs = [SpeakerCosts.from_pairs(*simulate_pairs(seed, 40)) for seed in range(200)]
    rms_standard_error = np.sqrt(np.mean([cost.standard_error**2 for cost in costs]))
    assert rms_standard_error == pytest.approx(np.std([cost.cllr for cost in costs]), rel=0.2)


def test_duplicating_pairs_does_not_narrow_intervals():
    pairs = simulate_pairs(1, 25)
    repeated = estimate_intervals(*(np.tile(column, 5) for column in pairs))
    assert np.array(repeated) == pytest.approx(np.array(estimate_intervals(*pairs)), abs=0.01)


def test_intervals_contain_estimate_and_narrow_with_speaker_count():
    widths = []
    for pairs in (simulate_pairs(2, 20), simulate_pairs(2, 120)):
        low, high = np.array(estimate_intervals(*pairs))
        assert np.all((low <= estimate_metrics(*pairs)) & (estimate_metrics(*pairs) <= high))
        widths.append(high - low)
    assert np.all(widths[1] < widths[0])


def test_zero_observed_errors_give_clopper_pearson_limit():
    control, recovered, _ = simulate_pairs(3, 20)
    low, high = estimate_intervals(control, recovered, np.where(control == recovered, 2.0, -2.0))
    clopper_pearson_limit = stats.binomtest(0, 20).proportion_ci().high
    assert (low.misleading_same, high.misleading_same) == pytest.approx((0, clopper_pearson_limit))
    assert (low.misleading_different, high.misleading_different) == pytest.approx((0, clopper_pearson_limit))


@pytest.mark.slow
def test_intervals_correct_for_pav_bias():
    # These are the true LRs, so the population Cllr_min equals their Cllr.
    true_cllr = np.mean([estimate_metrics(*simulate_pairs(seed, 300)).cllr for seed in range(100, 110)])
    intervals = [estimate_intervals(*simulate_pairs(seed, 30)) for seed in range(30)]
    assert np.mean([low.cllr_min <= true_cllr <= high.cllr_min for low, high in intervals]) >= 0.9
    assert np.mean([low.cllr_cal == 0 for low, _ in intervals]) > 0.5


@pytest.mark.parametrize(
    ("speaker_count", "separation", "has_intervals"), [(20, 1.0, False), (60, 0.0, False), (60, 1.0, True)]
)
def test_small_or_uninformative_cross_validation_has_only_cllr_interval(
    speaker_count, separation, has_intervals
):
    control, recovered = np.triu_indices(speaker_count)
    is_same = control == recovered
    log10_lr = np.random.default_rng(0).normal(np.where(is_same, separation, -separation), 0.9)
    low, high = compute_intervals(
        compute_metrics(Tally.from_labels(log10_lr, is_same)),
        SpeakerCosts.from_pairs(control, recovered, log10_lr),
        bootstrap_metric_deviations(control, recovered, log10_lr, 0),
        is_cross_validated=True,
    )
    assert low.cllr < high.cllr
    assert np.isnan(high.dev_pav)
    assert np.isfinite([low.cllr_min, high.misleading_different]).tolist() == [has_intervals] * 2
