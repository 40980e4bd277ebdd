import numpy as np
import pytest

from lr_core.diagnostics.agreement import compute_icc, compute_rate_ratio


def compute_anova_icc(ratings):
    """Compute ICC(2,1) from the two-way ANOVA table of `ratings`, for any number of raters."""
    n, k = ratings.shape
    row_squares = k * ((ratings.mean(axis=1) - ratings.mean()) ** 2).sum()
    column_squares = n * ((ratings.mean(axis=0) - ratings.mean()) ** 2).sum()
    error = (((ratings - ratings.mean()) ** 2).sum() - row_squares - column_squares) / ((n - 1) * (k - 1))
    rows, columns = row_squares / (n - 1), column_squares / (k - 1)
    return (rows - error) / (rows + (k - 1) * error + k * (columns - error) / n)


@pytest.mark.parametrize("size", [3, 50])
def test_icc_matches_anova(size):
    rng = np.random.default_rng(0)
    ratings = rng.normal(size=(size, 1)) + rng.normal([0, 0.5], 0.4, (size, 2))
    assert compute_icc(*ratings.T).value == pytest.approx(compute_anova_icc(ratings))


def test_icc_matches_pingouin():
    """The expected values are ICC(A,1) and its interval from `pingouin.intraclass_corr` 0.7.0."""
    first, second = np.array([[9, 6, 8, 7, 10, 6], [8, 2, 8, 6, 9, 7]], float)
    assert compute_icc(first, second) == pytest.approx((0.64788732, -0.06006950, 0.93914857))


def test_icc_of_degenerate_data():
    values = np.arange(4.0)
    assert compute_icc(values, values) == (1, 1, 1)
    assert np.isnan(compute_icc(np.zeros(4), np.zeros(4))).all()
    assert np.isnan(compute_icc(values[:1], values[1:2])).all()


def test_rate_ratio_interval_covers_truth_with_speaker_clusters():
    rng, speaker = np.random.default_rng(0), np.repeat(np.arange(25), 3)
    is_covered = []
    for _ in range(400):
        first = rng.poisson(5 * rng.gamma(3, 1, 25)[speaker])
        second = rng.binomial(first, rng.beta(4, 4, 25)[speaker])
        estimate = compute_rate_ratio(first, second, speaker)
        is_covered.append(estimate.low <= 0.5 <= estimate.high)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.04)
