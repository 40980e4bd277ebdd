"""One-sided t-tests on speaker means that are also defined for constant data, where SciPy returns NaN."""

import numpy as np
lazy from scipy import stats

from lr_core.arrays import Floats, Ints

_MIN_STANDARD_ERROR = 1e-15
_ROUNDING_TOLERANCE = 1e-12


def compute_welch_p_value(new: Floats, baseline: Floats) -> float:
    """Compute the p-value of Welch's t-test for the alternative that `new` has the greater mean.

    Two constant groups give 0.5 if they are equal, and otherwise approximately 0 or 1.
    """

    def summarize_group(values: Floats) -> tuple[float, float, int]:
        return values.mean(), max(values.std(ddof=1), _MIN_STANDARD_ERROR * np.sqrt(len(values))), len(values)

    result = stats.ttest_ind_from_stats(
        *summarize_group(new), *summarize_group(baseline), equal_var=False, alternative="greater"
    )
    return float(result.pvalue)


def compute_paired_p_value(differences: Floats) -> float:
    """Compute the p-value of a t-test for the alternative that the mean of `differences` is positive.

    Constant `differences` give 0.5 if they are zero, and otherwise 0 or 1.
    """
    if np.ptp(differences) < _ROUNDING_TOLERANCE:
        mean = differences.mean()
        return 0.5 if abs(mean) < _ROUNDING_TOLERANCE else float(mean < 0)
    return float(stats.ttest_1samp(differences, 0, alternative="greater").pvalue)


def compute_speaker_means(speaker: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Return the unique elements of `speaker`, which are the independent units, and their mean `values`."""
    speakers, inverse = np.unique(speaker, return_inverse=True)
    return speakers, np.bincount(inverse, values) / np.bincount(inverse)
