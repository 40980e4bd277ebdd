"""The performance metrics of many weightings of the same LRs at once, as a bootstrap needs them."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from lr_core.arrays import LN_2, Bools, Floats
from lr_core.metrics.performance import compute_different_source_cost, compute_mean_deviations


def compute_weighted_metrics(log10_lr: Floats, same: Floats, different: Floats) -> Floats:
    """Compute what `compute_metrics` gives for each row of weights.

    Parameters
    ----------
    log10_lr : ndarray of shape (n_values,)
        Distinct values in ascending order.
    same, different : ndarray of shape (n_rows, n_values)
        Weight of each class at each value. Both classes have some weight in every row.

    Returns
    -------
    ndarray of shape (n_rows, n_metrics)
        Columns in the order of `METRIC_NAMES`.
    """
    same, different = (weights / weights.sum(axis=1, keepdims=True) for weights in (same, different))
    weight = same + different
    has_weight, posterior = weight > 0, np.zeros(weight.shape)
    for row, is_used in enumerate(has_weight):
        used_weight = weight[row, is_used]
        posterior[row, is_used] = isotonic_regression(same[row, is_used] / used_weight, weights=used_weight).x

    same_cost, different_cost = (
        (weights * np.where(weights > 0, compute_different_source_cost(sign * log10_lr), 0)).sum(axis=1)
        for weights, sign in ((same, -1), (different, 1))
    )
    cllr = (same_cost + different_cost) / 2
    min_nats = -(xlogy(same, posterior) + xlogy(different, 1 - posterior)).sum(axis=1)
    cllr_min = np.minimum(min_nats / (2 * LN_2), 1)
    return np.column_stack(
        [
            cllr,
            cllr_min,
            np.maximum(cllr - cllr_min, 0),
            _compute_eer(weight, posterior),
            _compute_dev_pav(log10_lr, posterior, has_weight & (posterior > 0) & (posterior < 1)),
            same[:, log10_lr < 0].sum(axis=1),
            different[:, log10_lr > 0].sum(axis=1),
        ]
    )


def _compute_eer(weight: Floats, posterior: Floats) -> Floats:
    """On the ROC convex hull, the error rates are equal where half of the total `weight` of 2 is passed."""
    passed = np.minimum(np.cumulative_sum(weight, axis=1, include_initial=True), 1)
    return (np.diff(passed, axis=1) * posterior).sum(axis=1)


def _compute_dev_pav(log10_lr: Floats, posterior: Floats, is_vertex: Bools) -> Floats:
    row_count, (row, column) = len(posterior), np.nonzero(is_vertex)
    x, probability = log10_lr[column], posterior[row, column]
    deviation = np.log10(probability / (1 - probability)) - x
    segment = np.flatnonzero(row[1:] == row[:-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        width = x[segment + 1] - x[segment]
        area = width * compute_mean_deviations(deviation[segment], deviation[segment + 1])
        dev_pav = np.bincount(row[segment], area, row_count) / np.bincount(row[segment], width, row_count)
    is_single_vertex = (np.bincount(row, minlength=row_count) == 1)[row]
    dev_pav[row[is_single_vertex]] = np.abs(deviation[is_single_vertex])
    dev_pav[row[np.isinf(x)]] = np.inf
    return dev_pav
