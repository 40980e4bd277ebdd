"""Aitken's three models, against the tables of "Evidence evaluation for discrete data".

The printed values have two or three digits. The longer ones were computed independently of this code.
"""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import clicklr
from lr_core.models.base import FitOptions
from lr_core.models.bernoulli import Bernoulli
from lr_core.models.empirical import Empirical
from lr_core.models.frequencies import PUBLISHED_CLICKS, FrequencyTable
from lr_core.models.poisson_gamma import PoissonGamma
from lr_core.models.two_stage import TwoStage, match_rates
from lr_core.samples import Samples

GAMMA_PRIORS = [(3, 1), (2, 2), (4, 1), (9, 3)]
POISSON_GAMMA = {
    (0, 0): [53.5498406919, 5.22448979592, 201.841707223, 198.359290368],
    (4, 4): [5.29814354311, 1.49671818928, 13.4491336094, 12.2497926644],
    (8, 8): [2.60062741633, 1.82380144602, 4.61764295856, 3.19786082014],
    (0, 4): [4.50170398449, 0.557046808728, 16.9679611723, 25.7073640317],
    (0, 8): [0.378438824508, 0.0593935789397, 1.42642326161, 3.33167437851],
    (0, 12): [0.0318137186248, 0.00633267647171, 0.119913247124, 0.431784999455],
}
"""LRs by (control total, recovered total), for six minutes each."""
BETA_PRIORS = [(1, 1, 1, 1, 1, 1), (2, 1, 2, 1, 1.5, 2.5), (3, 1, 3, 1, 1.5, 2.5)]
BERNOULLI = {
    ("0,0,0,0", "0,0,0,0"): [3.24, 1.77777777778, 1.41723356009],
    ("0,0,1,1", "0,0,1,1"): [2.13333333333, 1.512, 1.51703703704],
    ("0,0,0,0", "1,1,1,1"): [0.3, 0.4, 0.47619047619],
    ("1,0,0,1", "0,0,1,1"): [0.533333333333, 0.72, 0.812698412698],
    ("0,0,0,1", "0,0,0,1"): [2.16, 1.6, 1.51171579743],
    ("1,0,0,1", "0,0,0,0"): [0.45, 0.48, 0.529100529101],
}
EMPIRICAL = {
    ("0,0,0,0", "0,0,0,0"): 99.3630048967,
    ("0,0,0,0", "1,0,0,0"): 88.4597282492,
    ("0,0,0,0", "1,1,1,1"): 62.417770652,
    ("0,0,0,0", "2,2,2,2"): 0.0204629184743,
    ("0,0,0,0", "3,3,3,3"): 1.20615994376e-09,
    ("0,0", "1,1"): 7.90049179811,
    ("0,0", "2,2"): 0.143048657716,
    ("0,0", "3,3"): 3.47298134714e-05,
}

counts = st.lists(st.integers(0, 5000), min_size=1, max_size=12)


def make_samples(rows, speaker=None):
    rows = np.asarray(rows, dtype=float)
    speaker = np.arange(len(rows)) if speaker is None else speaker
    return Samples(rows.reshape(-1, 1), np.full(len(rows), rows.shape[1]), speaker, ("clicks",))


@pytest.mark.parametrize(("totals", "values"), POISSON_GAMMA.items())
def test_poisson_gamma_matches_published_table(totals, values):
    control, recovered = ([total, 0, 0, 0, 0, 0] for total in totals)
    actual = [clicklr.lr("poisson-gamma", control, recovered, prior=prior).lr for prior in GAMMA_PRIORS]
    assert actual == pytest.approx(values, rel=1e-9)


@pytest.mark.parametrize(("pair", "values"), BERNOULLI.items())
def test_bernoulli_matches_corrected_published_table(pair, values):
    actual = [clicklr.lr("bernoulli", *pair, prior=prior).lr for prior in BETA_PRIORS]
    assert actual == pytest.approx(values, rel=1e-9)


@pytest.mark.parametrize(("pair", "value"), EMPIRICAL.items())
def test_empirical_matches_published_table(pair, value):
    assert clicklr.lr("empirical", *pair).lr == pytest.approx(value, rel=1e-9)


def test_smoothing_adds_one_to_observed_counts_only():
    observed = {0: 241, 1: 99, 2: 36, 3: 15, 4: 14, 5: 6, 6: 1, 7: 2, 9: 1, 11: 1, 15: 1, 17: 1}
    table = FrequencyTable.from_counts(np.repeat(list(observed), list(observed.values())))
    shipped = pd.read_csv(Path(__file__).parents[3] / "data" / "published_frequencies.csv")
    for frequencies in (table, PUBLISHED_CLICKS, FrequencyTable(*shipped.to_numpy().T)):
        assert dict(zip(frequencies.counts, frequencies.observed, strict=True)) == observed
        assert frequencies.smoothed.sum() == 430
        assert frequencies.probability[0] == pytest.approx(242 / 430, abs=1e-4)


@pytest.mark.parametrize(
    ("control", "recovered", "lr"),
    [
        ([8], [8], 431**2),
        ([0], [8], math.exp(-64) * 431**2 / 242),
        ([8, 0], [10, 0], math.exp(-4) * 432**4 / 242**2),
        ([0, 8], [0], (430 / 242) ** 2),
    ],
)
def test_empirical_renormalizes_for_unseen_counts(control, recovered, lr):
    assert clicklr.lr("empirical", control, recovered).lr == pytest.approx(lr, rel=1e-9, abs=0)


def test_poisson_gamma_agrees_with_integration_for_unequal_lengths():
    def integrate_marginal(minutes):
        def compute_density(rate):
            return stats.poisson.pmf(minutes, rate).prod() * stats.gamma.pdf(rate, 1.7, scale=1 / 0.8)

        return integrate.quad(compute_density, 0, 40, epsabs=0)[0]

    x, y = [3, 0, 1, 4, 2], [1, 5, 2]
    expected = integrate_marginal(x + y) / (integrate_marginal(x) * integrate_marginal(y))
    assert clicklr.lr("poisson-gamma", x, y, prior=(1.7, 0.8)).lr == pytest.approx(expected, rel=1e-7)
    assert clicklr.lr("poisson-gamma", x, y, moments=(1.7 / 0.8, 1.7 / 0.64)).lr == pytest.approx(expected)


@given(counts, counts)
def test_scores_are_finite_and_symmetric(x, y):
    for model, prior in (("poisson-gamma", (3, 1)), ("bernoulli", (2, 1, 2, 1, 1.5, 2.5)), ("empirical", ())):
        forward, reverse = (clicklr.lr(model, *pair, prior=prior).log10_lr for pair in ((x, y), (y, x)))
        assert math.isfinite(forward)
        assert forward == pytest.approx(reverse, rel=1e-9, abs=1e-7)


@pytest.mark.parametrize("prior_fit", ["likelihood", "moments"])
def test_fit_recovers_gamma_prior(prior_fit):
    rng = np.random.default_rng(0)
    minutes = rng.poisson(rng.gamma(2, 1 / 3, (20_000, 1)), (20_000, 4))
    model = PoissonGamma.fit(make_samples(minutes), FitOptions(prior_fit=prior_fit))
    assert (model.alpha, model.alpha / model.mean) == pytest.approx((2, 3), rel=0.05)


def test_fit_maximizes_negative_binomial_likelihood():
    minutes = np.random.default_rng(1).negative_binomial(1.5, 0.3, (300, 1))
    model = PoissonGamma.fit(make_samples(minutes), FitOptions())

    def compute_ln_likelihood(alpha, beta):
        return stats.nbinom.logpmf(minutes, alpha, beta / (beta + 1)).sum()

    best = np.array([model.alpha, model.alpha / model.mean])
    for factor in ((1.001, 1), (1, 1.001), (1.001, 1.001)):
        assert compute_ln_likelihood(*best) > max(
            compute_ln_likelihood(*best * factor), compute_ln_likelihood(*best / factor)
        )


@pytest.mark.parametrize("prior_fit", ["likelihood", "moments"])
def test_fit_recovers_beta_priors(prior_fit):
    rng = np.random.default_rng(0)
    prior = np.array([[2, 1], [3, 2], [1.5, 2.5]])
    first_zero, after_zero, after_one = (rng.beta(*row, (6000, 1)) for row in prior)
    first = rng.random((6000, 20)) >= first_zero
    second = rng.random(first.shape) >= np.where(first, after_one, after_zero)
    minutes = np.dstack([first, second]).reshape(6000, -1)
    assert Bernoulli.fit(make_samples(minutes), FitOptions(prior_fit=prior_fit)).prior == pytest.approx(
        prior, rel=0.15
    )


@pytest.mark.parametrize("model_class", [PoissonGamma, Bernoulli])
@pytest.mark.parametrize("prior_fit", ["likelihood", "moments"])
@pytest.mark.parametrize("minutes", [[0, 0, 0, 0], [1, 0, 2, 1]])
def test_identical_speakers_give_null_model(model_class, prior_fit, minutes):
    model = model_class.fit(make_samples([minutes] * 30), FitOptions(prior_fit=prior_fit))
    assert model.is_null
    assert model.compare_samples(make_samples([[9, 9, 9, 9]]), make_samples([[0, 0, 0, 0]])) == 0


def test_fit_pools_recordings_by_speaker():
    minutes = np.random.default_rng(2).poisson(np.arange(1, 41)[:, None] / 10, (40, 8))
    whole = PoissonGamma.fit(make_samples(minutes), FitOptions())
    split = PoissonGamma.fit(make_samples(minutes.reshape(80, 4), np.arange(80) // 2), FitOptions())
    assert split == whole


@given(st.integers(0, 60), st.integers(1, 9), st.integers(0, 60), st.integers(1, 9))
def test_match_rates_agrees_with_scipy(x, x_minutes, y, y_minutes):
    share = x_minutes / (x_minutes + y_minutes)
    expected = (x + y) * np.array([share, 1 - share])
    if expected.min() >= 5 - 1e-9:
        p_value = stats.chisquare([x, y], expected).pvalue
    else:
        p_value = 2 * min(stats.binom.cdf(x, x + y, share), stats.binom.sf(x - 1, x + y, share))
    assert match_rates(np.array([[x, x_minutes]]), np.array([[y, y_minutes]]), 0.05) == (p_value >= 0.05)


def test_two_stage_scores_match_and_exclusion():
    model = TwoStage.fit(make_samples([[0] * 4] * 17 + [[20] * 4] * 2), FitOptions())
    many, none = make_samples([[20] * 4]), make_samples([[0] * 4])
    assert 10 ** model.compare_samples(many, many) == pytest.approx(20 / 3)
    assert 10 ** model.compare_samples(many, none) == pytest.approx(0.05)


@pytest.mark.parametrize("model_class", [PoissonGamma, Bernoulli, Empirical, TwoStage])
def test_json_round_trip_preserves_scores(model_class):
    rng = np.random.default_rng(3)
    samples = make_samples(rng.poisson(rng.gamma(1, 1, (60, 1)), (60, 6)))
    model = model_class.fit(samples, FitOptions())
    restored = model_class.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    pair = samples.take(np.array([0])), samples.take(np.array([1]))
    assert restored.compare_samples(*pair) == model.compare_samples(*pair) != 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (
            "poisson-gamma --control 1,-1 --recovered 1 --prior 3,1",
            'whole numbers from 0 to 10,000; got "-1"',
        ),
        (
            "poisson-gamma --control 2.5 --recovered 1 --prior 3,1",
            'whole numbers from 0 to 10,000; got "2.5"',
        ),
        ("poisson-gamma --control 1,,1 --recovered 1 --prior 3,1", "must be comma-separated numbers"),
        ("poisson-gamma --control nan --recovered 1 --prior 3,1", "must be whole numbers"),
        ("poisson-gamma --control 1 --recovered 1 --prior 3,0", "above 0"),
        ("poisson-gamma --control 1 --recovered 1", "needs --prior"),
        ("bernoulli --control 1,1 --recovered 1,1 --prior 3,1", "six numbers"),
        ("three-level --control 1 --recovered 1", "must be poisson-gamma, bernoulli or empirical"),
    ],
)
def test_lr_command_reports_invalid_argument(cli, arguments, expected_message):
    result = cli("lr", *arguments.split())
    assert result.status == 2
    assert expected_message in result.err
