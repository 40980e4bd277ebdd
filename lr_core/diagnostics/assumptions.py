"""Checks of the published models' assumptions: independent Poisson minutes with a constant speaker rate."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lr_core.arrays import Floats, sum_by_group
from lr_core.models.minute_dependence import compute_scatter, make_lag_solver, select_whole_minutes
from lr_core.samples import Samples

# These labels are stored in the `check` column of a run's assumptions table.
DISPERSION = "Variance ÷ mean, within a recording"
LAG_1 = "Correlation of adjacent minutes"
SPEAKER_SHARE = "Share of variance: speakers"
RECORDING_SHARE = "Share of variance: recordings"
JOINT_SHARE = "Share of variance: speakers and recordings"
MINUTE_SHARE = "Share of variance: minutes"
_LAG_RANGE = (-0.99, 0.99)
_SPEAKER_LEVEL, _RECORDING_LEVEL, _MINUTE_LEVEL = range(3)


class AssumptionCheck(NamedTuple):
    """One statistic of one feature.

    Attributes
    ----------
    feature : str
        Feature name.
    check : str
        Label of the statistic.
    value : float
        Estimate. NaN if the data do not identify it.
    expected : float
        Value under the published models. NaN if they do not constrain it.
    low, high : float
        95% confidence interval of `value`.
    """

    feature: str
    check: str
    value: float
    expected: float
    low: float
    high: float


class _Statistic(NamedTuple):
    """A statistic that `estimator` computes from the column sums of `speaker_terms` (one row per speaker)."""

    name: str
    expected: float
    valid_range: tuple[float, float]
    speaker_terms: Floats
    estimator: Callable[..., Floats] = np.divide

    def compute_check(self, feature: str) -> AssumptionCheck:
        """Estimate with a leave-one-speaker-out jackknife, because a speaker's minutes are dependent."""
        sums, speaker_count = self.speaker_terms.sum(axis=0), len(self.speaker_terms)
        with np.errstate(divide="ignore", invalid="ignore"):
            value = self.estimator(*sums)
            jackknife_values = self.estimator(*(sums - self.speaker_terms).T)
            standard_error = np.sqrt((speaker_count - 1) * jackknife_values.var())
            margin = stdtrit(speaker_count - 1, 0.975) * standard_error
            value, low, high = np.clip([value, value - margin, value + margin], *self.valid_range).tolist()
        return AssumptionCheck(feature, self.name, value, self.expected, low, high)


def check_assumptions(samples: Samples, is_count: bool = True) -> list[AssumptionCheck]:
    """Estimate the dispersion, lag-1 autocorrelation and variance components of each feature.

    Parameters
    ----------
    samples : Samples
        Whole recordings.
    is_count : bool, default True
        Whether the features are counts. Dispersion is computed only for counts.

    Returns
    -------
    list of AssumptionCheck
        Ordered by feature.
    """
    samples = select_whole_minutes(samples)
    return [
        statistic.compute_check(feature)
        for feature in samples.features
        for statistic in _iter_statistics(samples.select_features([feature]), is_count)
    ]


def _iter_statistics(samples: Samples, is_count: bool) -> Iterator[_Statistic]:
    """Yield the statistics of the single feature of `samples`."""
    _, speaker = np.unique(samples.speaker, return_inverse=True)

    def sum_by_speaker(*columns: Floats) -> Floats:
        return sum_by_group(speaker, np.column_stack(columns))

    lengths = samples.segment_counts.astype(float)
    mean, sum_of_squares, lag_products = (column[:, 0] for column in compute_scatter(samples))
    if is_count:
        # Weighting by 1 / mean prevents a few high-rate recordings from dominating the estimate.
        weight = np.divide(1, mean, out=np.zeros_like(mean), where=mean > 0)
        terms = sum_by_speaker(weight * sum_of_squares, (lengths - 1) * (mean > 0))
        yield _Statistic(DISPERSION, 1, (0, np.inf), terms)
    else:
        weight = np.ones_like(mean)

    lag_weight = weight * (lengths > 2)
    lag_lengths = samples.segment_counts[lag_weight > 0]
    solve_lag = make_lag_solver(lag_lengths, np.ones(len(lag_lengths)), _LAG_RANGE)
    terms = sum_by_speaker(
        lag_weight * (lag_products + sum_of_squares / lengths), lag_weight * sum_of_squares
    )
    yield _Statistic(LAG_1, 0, (-1, 1), terms, lambda products, squares: solve_lag(products / squares))

    recording_counts = np.bincount(speaker)[speaker]
    centred_mean = mean - mean.mean()
    speaker_mean = np.bincount(speaker, centred_mean)[speaker] / recording_counts
    within_speaker_dof = 1 - 1 / recording_counts
    terms = sum_by_speaker(  # In the order of the parameters of `_estimate_variance_fraction`.
        np.ones_like(centred_mean),
        centred_mean,
        centred_mean**2,
        1 / lengths,
        sum_of_squares,
        lengths - 1,
        (centred_mean - speaker_mean) ** 2,
        within_speaker_dof,
        within_speaker_dof / lengths,
    )
    if (recording_counts > 1).any():
        levels = [(SPEAKER_SHARE, np.nan, _SPEAKER_LEVEL), (RECORDING_SHARE, 0, _RECORDING_LEVEL)]
    else:
        levels = [(JOINT_SHARE, np.nan, _SPEAKER_LEVEL)]
    for name, expected, level in [*levels, (MINUTE_SHARE, np.nan, _MINUTE_LEVEL)]:
        yield _Statistic(name, expected, (0, 1), terms, partial(_estimate_variance_fraction, level))


def _estimate_variance_fraction(
    level: int,
    recording_count: Floats,
    mean_sum: Floats,
    squared_mean_sum: Floats,
    inverse_length_sum: Floats,
    within_recording_squares: Floats,
    within_recording_dof: Floats,
    within_speaker_squares: Floats,
    within_speaker_dof: Floats,
    within_speaker_inverse_length_sum: Floats,
) -> Floats:
    """Estimate the fraction of one minute's variance that arises at `level`, by the method of moments."""
    minute_variance = within_recording_squares / within_recording_dof
    variance_of_means = (squared_mean_sum - mean_sum**2 / recording_count) / (recording_count - 1)
    sampling_variance = minute_variance * inverse_length_sum / recording_count
    between_variance = np.maximum(variance_of_means - sampling_variance, 0)
    excess_squares = within_speaker_squares - minute_variance * within_speaker_inverse_length_sum
    recording_variance = np.clip(excess_squares / np.maximum(within_speaker_dof, 0.5), 0, between_variance)
    components = between_variance - recording_variance, recording_variance, minute_variance
    return components[level] / (between_variance + minute_variance)
