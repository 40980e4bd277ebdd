import numpy as np
import pytest

from lr_core.diagnostics.jackknife import list_jackknife_folds, rescale_replicates


@pytest.mark.parametrize("excluded_folds", [(), (3,)])
def test_variance_of_rescaled_means_is_squared_standard_error(excluded_folds):
    fold_values = np.array([0.3, 1.1, -0.4, 2.0, 0.9])
    available = np.delete(fold_values, list(excluded_folds))
    replicates = np.array(
        [[np.delete(fold_values, folds).mean()] for folds in list_jackknife_folds(excluded_folds)]
    )
    rescaled = rescale_replicates(available.mean(keepdims=True), replicates, len(excluded_folds))
    # For a mean, the jackknife is exact: s² / n.
    assert rescaled.var() == pytest.approx(available.var(ddof=1) / len(available))
    assert rescaled.mean() == pytest.approx(available.mean())


def test_no_replicate_includes_an_excluded_fold():
    assert list_jackknife_folds((3,)) == [(0, 3), (1, 3), (2, 3), (3, 4)]
    assert list_jackknife_folds((1, 3)) == []
