"""The metrics of many weightings, compared with those of one tally at a time."""

import numpy as np
import pytest

from lr_core.metrics.performance import compute_metrics
from lr_core.metrics.tally import Tally
from lr_core.metrics.weighted import compute_weighted_metrics


@pytest.mark.parametrize(
    "log10_lr", [[0.3], [-1, 2], [-2, -0.5, 0, 0.1, 1], [-np.inf, -1, 0.5, 1, np.inf], np.linspace(-3, 3, 41)]
)
def test_each_row_matches_compute_metrics(log10_lr):
    log10_lr, rng = np.array(log10_lr, dtype=float), np.random.default_rng(0)
    slope = np.linspace(0.2, 1.5, len(log10_lr))
    same, different = (
        rng.poisson(rates, (60, len(log10_lr))).astype(float) for rates in (slope, slope[::-1])
    )
    has_both_classes = same.any(axis=1) & different.any(axis=1)
    same, different = same[has_both_classes], different[has_both_classes]
    expected = [
        compute_metrics(Tally.from_weights(log10_lr, *row)) for row in zip(same, different, strict=True)
    ]
    assert compute_weighted_metrics(log10_lr, same, different) == pytest.approx(
        np.array(expected), nan_ok=True, abs=1e-9
    )
