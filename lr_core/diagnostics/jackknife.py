"""Sampling variation of a case's LR, from the fits that cross-validation has already made."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from lr_core.arrays import Floats
from lr_core.validation.pairing import FOLD_COUNT


def list_jackknife_folds(excluded_folds: Collection[int]) -> list[tuple[int, ...]]:
    """List the pairs of folds that include `excluded_folds`; none if those are already a pair."""
    if len(excluded_folds) >= 2:
        return []
    return [folds for folds in combinations(range(FOLD_COUNT), 2) if set(excluded_folds) <= set(folds)]


def rescale_replicates(estimate: Floats, replicates: Floats, excluded_fold_count: int) -> Floats:
    """Center jackknife replicates on an estimate, and widen them to its sampling variance.

    Fits that leave out d of n folds share most of their speakers. The delete-d jackknife variance is
    (n − d) / d times their mean squared deviation.

    Parameters
    ----------
    estimate : ndarray of shape (n_stages,)
        Log10 LRs from the fit on all n available folds.
    replicates : ndarray of shape (n_replicates, n_stages)
        Log10 LRs from the fits of `list_jackknife_folds`.
    excluded_fold_count : int
        Number of folds, 0 or 1, that `estimate` also leaves out.

    Returns
    -------
    ndarray of shape (n_replicates, n_stages)
        Values with mean `estimate`, and with the jackknife variance.
    """
    fold_count, deleted_count = FOLD_COUNT - excluded_fold_count, 2 - excluded_fold_count
    scale = np.sqrt((fold_count - deleted_count) / deleted_count)
    return estimate + scale * (replicates - replicates.mean(axis=0))
