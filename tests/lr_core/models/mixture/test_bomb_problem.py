import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from lr_core.errors import DomainError
from lr_core.models.mixture.bomb_problem import compute_multikernel_score

POINTS = np.array([-1.0, 1.0])


def test_score_matches_reference_values():
    """The source's formula for points at −1 and 1, evaluated independently to twelve decimals."""
    expected = [0.253462106714, 0.250924422682, 0.273976639536, 0.0629894609321]
    assert compute_multikernel_score(np.array([0, 0.25, 0.75, 2]), POINTS) == pytest.approx(
        expected, abs=1e-11
    )


@pytest.mark.parametrize("side", [-1, 1])
def test_minima_match_published_locations(side):
    actual = minimize_scalar(lambda x: compute_multikernel_score(side * x, POINTS), bounds=(0.1, 0.9))
    assert actual.x == pytest.approx(0.471392665767, abs=1e-5)


def test_score_has_poles_and_non_integrable_tails():
    assert np.isposinf(compute_multikernel_score(POINTS, POINTS)).all()
    near, far = compute_multikernel_score(np.array([1e3, 1e6]), POINTS)
    assert near / far == pytest.approx(1e3, rel=1e-5)


@pytest.mark.parametrize("points", [[], [2.0, 2.0]])
def test_score_requires_two_distinct_points(points):
    with pytest.raises(DomainError, match="two distinct values"):
        compute_multikernel_score(np.zeros(1), np.array(points))
