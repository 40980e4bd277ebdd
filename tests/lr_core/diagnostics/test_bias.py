import math

import mpmath as mp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lr_core.diagnostics.bias import FAMILIES, IntervalPosterior, make_distribution
from lr_core.errors import DomainError

FAMILY_SHAPES = [
    *((name, None) for name in FAMILIES),
    *(("gamma", shape) for shape in (0.1, 0.5, 1, 300)),
    *(("student-t", shape) for shape in (2.01, 200)),
    *(("log-normal", shape) for shape in (0.01, 3)),
]


def compute_upper_tail(name, shape, z):
    """Compute P(error > mean + `z` sd) from the closed-form CDF of the family `name`."""
    match name:
        case "normal":
            return mp.ncdf(-z)
        case "laplace":
            x = z * mp.sqrt(2)
            return mp.exp(-x) / 2 if x > 0 else 1 - mp.exp(x) / 2
        case "logistic":
            return 1 / (1 + mp.exp(z * mp.pi / mp.sqrt(3)))
        case "student-t":
            t = z * mp.sqrt(shape / (shape - 2))
            tail = mp.betainc(shape / 2, 0.5, 0, shape / (shape + t * t), regularized=True) / 2
            return tail if t > 0 else 1 - tail
        case "gamma":
            return mp.gammainc(shape, max(shape + z * mp.sqrt(shape), 0), mp.inf, regularized=True)
        case "log-normal":
            x = mp.exp(shape**2 / 2) * (1 + z * mp.sqrt(mp.expm1(shape**2)))
            return mp.ncdf(-mp.log(x) / shape) if x > 0 else mp.mpf(1)


@mp.workdps(200)
def compute_reference(posterior, name, estimate):
    """Compute the probability with mpmath, or return None if the window has zero mass."""
    shape = posterior.distribution.shape and mp.mpf(posterior.distribution.shape)

    def compute_mass(span):
        low, high = ((mp.mpf(end) - estimate) / posterior.sd for end in span)
        if high < 0 and name not in ("gamma", "log-normal"):
            low, high = -high, -low
        return compute_upper_tail(name, shape, low) - compute_upper_tail(name, shape, high)

    window_mass = compute_mass(posterior.window)
    return float(compute_mass(posterior.interval) / window_mass) if window_mass else None


@pytest.mark.parametrize(
    ("interval", "estimate", "expected"),
    # The worked example of the paper on likelihood shifts, recomputed to twelve digits.
    [
        ((10, 11), 9, 0.677661522805),
        ((10, 11), 7, 0.866932578777),
        ((10, 11), 5, 0.948694995167),
        ((10, 11), -91, 1.0),
        ((10.5, 11.5), 9, 0.441703530982),
        ((10.5, 11.5), 7, 0.345892115296),
        ((10.5, 11.5), 5, 0.231004602944),
        ((10.5, 11.5), -91, 6.03154434455e-12),
    ],
)
def test_probability_matches_published_example(interval, estimate, expected):
    posterior = IntervalPosterior(make_distribution("normal"), 1.4, (10, 16), interval)
    assert posterior.compute_probability(estimate) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(("name", "shape"), FAMILY_SHAPES)
@pytest.mark.parametrize("interval", [(10, 11), (10.001, 10.002), (10.5, 15.999), (15, 16)])
def test_probability_matches_mpmath_up_to_1000_sd(name, shape, interval):
    posterior = IntervalPosterior(make_distribution(name, shape), 1.4, (10, 16), interval)
    for estimate in (-1390, -130, -4, 9, 10, 10.0015, 13, 16, 16.01, 18, 156, 1416):
        if (expected := compute_reference(posterior, name, estimate)) is None:
            with pytest.raises(DomainError, match="rules out the whole window"):
                posterior.compute_probability(estimate)
        else:
            assert posterior.compute_probability(estimate) == pytest.approx(expected, rel=1e-9, abs=1e-300)


@given(
    st.sampled_from(FAMILY_SHAPES),
    st.floats(-3, 3).map(lambda exponent: 10**exponent),
    st.floats(0, 0.99),
    st.floats(0.01, 1),
    st.floats(-1000, 0),
)
def test_probability_matches_mpmath_for_any_window_width(family_shape, width, start, fraction, estimate):
    interval = (start * width, min(start + fraction * (1 - start), 1) * width)
    posterior = IntervalPosterior(make_distribution(*family_shape), 1, (0, width), interval)
    assert posterior.compute_probability(estimate) == pytest.approx(
        compute_reference(posterior, family_shape[0], estimate), abs=1e-10
    )


@pytest.mark.parametrize(
    ("name", "tail"),
    [
        ("normal", "light"),
        ("laplace", "exponential"),
        ("logistic", "exponential"),
        ("gamma", "exponential"),
        ("student-t", "heavy"),
        ("log-normal", "heavy"),
    ],
)
@pytest.mark.parametrize("interval", [(10, 11), (10.5, 11.5), (15, 16), (10, 16)])
def test_limits_match_probability_at_distant_estimates(name, tail, interval):
    posterior = IntervalPosterior(make_distribution(name), 1.4, (10, 16), interval)
    below, above = posterior.compute_limits()
    assert posterior.distribution.tail == tail
    assert below == pytest.approx(compute_reference(posterior, name, -1e9), abs=1e-6)
    assert above == pytest.approx(compute_reference(posterior, name, 1e9), abs=1e-6)


def test_distribution_is_scaled_to_sd():
    # A Laplace error is within one sd with probability 1 − exp(−√2).
    posterior = IntervalPosterior(make_distribution("laplace"), 2, (-500, 500), (-2, 2))
    assert posterior.compute_probability(0) == pytest.approx(1 - math.exp(-math.sqrt(2)))
