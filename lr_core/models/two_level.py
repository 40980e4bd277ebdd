"""Continuous measurements: normal within a speaker, and normal, kernel or multikernel between speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lr_core.arrays import Floats
from lr_core.models.base import FitOptions, Parameter
from lr_core.models.hierarchical import HierarchicalModel
from lr_core.models.minute_dependence import (
    compute_expected_scatter,
    compute_residuals,
    compute_scatter,
    estimate_correlation,
    fit_autocorrelation,
    select_whole_minutes,
)
from lr_core.models.mixture.kernel_density import fit_kernel_density
from lr_core.models.mixture.speaker_mixture import SpeakerMixture
from lr_core.models.mixture.training_data import find_independent_columns, subsample_recordings
from lr_core.samples import Samples

_LAG_RANGE = (-0.9, 0.9)
_MIN_MINUTE_VARIANCE = 1e-10
"""As a fraction of a measurement's total variance."""


@dataclass(frozen=True)
class TwoLevel(HierarchicalModel):
    """The model of Aitken and Lucy (2004), with lag-1 autocorrelation within a recording.

    The kernel density is as published. The other two densities add a recording effect and atypical pairs.

    Attributes
    ----------
    minute_variance, lag_1 : ndarray of shape (n_features,)
        Variance and lag-1 autocorrelation of minutes about their recording's level.
    """

    name = "two-level"
    input_kind = "measurements"
    max_joint_features = 50  # Measurements can be so strongly correlated that groups lose much.
    max_features = 200
    stored_fields: ClassVar = {"minute_variance": "minute_variance", "lag_1": "lag_1"}

    minute_variance: Floats
    lag_1: Floats

    @staticmethod
    def compute_profiles(samples: Samples) -> Floats:
        """Return the minutes, the totals and the sum of the first and last minute of each of `samples`."""
        samples = select_whole_minutes(samples)
        endpoint_sums = (
            samples.values[samples.start_rows]
            + samples.values[samples.start_rows + samples.segment_counts - 1]
        )
        return np.column_stack([samples.segment_counts, samples.totals, endpoint_sums])

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        cls._check_feature_count(samples)
        samples = select_whole_minutes(samples)
        if options.density != "kernel":
            samples = subsample_recordings(samples, cls.compute_profiles(samples), options.seed)
        columns, minutes = find_independent_columns(samples.values), samples.segment_counts
        _, squares, lag_products = compute_scatter(samples)
        lag_1 = np.zeros(len(samples.features))
        if options.autocorrelation:
            for column in columns:
                estimate = fit_autocorrelation(
                    minutes, squares[:, column], lag_products[:, column], np.ones(len(minutes)), _LAG_RANGE
                )
                lag_1[column] = estimate.lag_1 * estimate.shrinkage_factor
        expected_squares, _ = compute_expected_scatter(minutes[:, None], lag_1)
        variance = squares.sum(axis=0) / expected_squares.sum(axis=0).clip(min=0.1)
        variance = np.maximum(variance, _MIN_MINUTE_VARIANCE * samples.values.var(axis=0))
        correlation = estimate_correlation(compute_residuals(samples)[:, columns], int((minutes - 1).sum()))
        model = cls(columns, SpeakerMixture.create_null_model(), correlation, variance, lag_1)
        if not len(columns):
            return model

        if options.density == "kernel":
            used_samples = samples.select_features([samples.features[column] for column in columns])
            mixture, within = fit_kernel_density(used_samples, lag_1[columns], options.bandwidth)
            variance[columns] = within.diagonal()
            sd = np.sqrt(within.diagonal())
            return cls(columns, mixture, within / np.outer(sd, sd), variance, lag_1)
        return model._fit_mixture(samples, options)

    def estimate_levels(self, profiles: Floats) -> tuple[Floats, Floats]:
        """Return the generalized least-squares mean of each of `profiles`, a sufficient statistic."""
        minutes, lag_1 = profiles[:, 0], self.lag_1[self.columns, None]
        totals, endpoint_sums = (block[self.columns] for block in np.vsplit(profiles[:, 1:].T, 2))
        weight = (1 - lag_1) * minutes + 2 * lag_1
        means = ((1 - lag_1) * totals + lag_1 * endpoint_sums) / weight
        variances = self.minute_variance[self.columns, None] * (1 + lag_1) / weight
        return means.T, variances.T

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        minute_parameters = {
            "sd between minutes": np.sqrt(self.minute_variance),
            "lag-1 correlation": self.lag_1,
        }
        return [
            *self._get_mixture_parameters(features, "level"),
            *(
                Parameter(features[column], name, float(values[column]))
                for column in self.columns
                for name, values in minute_parameters.items()
            ),
        ]

    @property
    def discloses_speakers(self) -> bool:
        """Only the kernel density has no pooled normal, and each of its kernels is one speaker's mean."""
        return self.mixture.pooled_weight == 0
