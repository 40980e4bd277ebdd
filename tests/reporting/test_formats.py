import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklr.reporting.formats import format_lr, format_percent, format_significant


@given(st.floats(-6.9, 6.9))
def test_format_lr_rounds_towards_one(log10_lr):
    displayed_log10_lr = math.log10(Fraction(format_lr(log10_lr).replace(",", "").removeprefix("1/")))
    assert abs(log10_lr) - 0.042 <= displayed_log10_lr <= abs(log10_lr) + 2e-9


@pytest.mark.parametrize(
    ("log10_lr", "expected"),
    [(0, "1"), (-0.001, "1"), (1.477121254, "30"), (-3, "1/1,000"), (400.5, "3.1 × 10⁴⁰⁰"), (-math.inf, "0")],
)
def test_format_lr_matches_expected_text(log10_lr, expected):
    assert format_lr(log10_lr) == expected


def test_format_percent_never_rounds_to_0_or_100():
    proportions = [0, 1e-7, 0.1234, 0.99999, 1, math.nan]
    assert list(map(format_percent, proportions)) == ["0%", "<0.1%", "12.3%", ">99.9%", "100%", "–"]


def test_format_significant_keeps_three_digits():
    values = [0.012345, -2.5e-9, 1234.5, 7, math.inf]
    assert list(map(format_significant, values)) == ["0.0123", "−2.50 × 10⁻⁹", "1,234", "7", "∞"]
