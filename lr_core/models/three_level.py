"""A multivariate count model with speaker, recording and minute levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.models.base import FitOptions, Parameter
from lr_core.models.hierarchical import HierarchicalModel
from lr_core.models.minute_dependence import compute_residuals, estimate_correlation, select_whole_minutes
from lr_core.models.mixture.count_likelihood import (
    CountLikelihood,
    Overdispersion,
    compute_count_pmf,
    compute_zero_surprisal,
    find_unique_likelihoods,
    fit_log_rates,
)
from lr_core.models.mixture.speaker_mixture import SpeakerMixture
from lr_core.models.mixture.training_data import find_independent_columns, subsample_recordings
from lr_core.samples import Samples


@dataclass(frozen=True)
class ThreeLevel(HierarchicalModel):
    """Log rates with speaker and recording effects, and overdispersed Poisson minutes.

    Attributes
    ----------
    dispersion, dispersion_lag_1 : ndarray of shape (n_features,)
        Variance and lag-1 autocorrelation of each minute's gamma factor.
    log_rate_mean, log_rate_variance : ndarray of shape (n_features,)
        Normal distribution of log rates over all recordings. It is the prior under which counts are
        converted to Gaussian observations.
    """

    name = "three-level"
    input_kind = "counts"
    max_joint_features = 10
    max_features = 200
    stored_fields: ClassVar = {
        "burst_variance": "dispersion",
        "burst_lag_1": "dispersion_lag_1",
        "log_rate_mean": "log_rate_mean",
        "log_rate_variance": "log_rate_variance",
    }

    dispersion: Floats
    dispersion_lag_1: Floats
    log_rate_mean: Floats
    log_rate_variance: Floats

    @staticmethod
    def compute_profiles(samples: Samples) -> Floats:
        """Return the minutes and each feature's total, for each of `samples`."""
        return np.column_stack([samples.exposure, samples.totals])

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        cls._check_feature_count(samples)
        samples = subsample_recordings(samples, cls.compute_profiles(samples), options.seed)
        whole_minutes = select_whole_minutes(samples)  # The moments of minutes assume rows of equal length.
        columns = find_independent_columns(samples.values)
        overdispersions = [
            Overdispersion.fit(whole_minutes.select_features([feature]), options.autocorrelation)
            for feature in samples.features
        ]
        variance, lag_1 = np.array(overdispersions).T
        log_rate_moments = fit_log_rates(samples.totals, samples.exposure, Overdispersion(variance, lag_1))
        rates = whole_minutes.rates[whole_minutes.row_sample_index]
        pearson_residuals = np.divide(
            compute_residuals(whole_minutes), np.sqrt(rates), out=np.zeros_like(rates), where=rates > 0
        )
        correlation = estimate_correlation(pearson_residuals[:, columns], len(rates) - len(samples))
        model = cls(
            columns, SpeakerMixture.create_null_model(), correlation, variance, lag_1, *log_rate_moments
        )
        return model._fit_mixture(samples, options) if len(columns) else model

    def _find_unique_likelihoods(self, profiles: Floats) -> tuple[CountLikelihood, Ints, Ints]:
        """Return the unique likelihoods in `profiles`, the feature of each, and the index of each count."""
        dispersion = Overdispersion(self.dispersion[self.columns], self.dispersion_lag_1[self.columns])
        likelihood, position, inverse = find_unique_likelihoods(
            profiles[:, 1 + self.columns], profiles[:, 0], dispersion
        )
        return likelihood, self.columns[position], inverse

    def estimate_levels(self, profiles: Floats) -> tuple[Floats, Floats]:
        likelihood, column, inverse = self._find_unique_likelihoods(profiles)
        values, variances = likelihood.to_gaussian(self.log_rate_mean[column], self.log_rate_variance[column])
        return values[inverse], variances[inverse]

    def compute_zero_surprisal(self, profiles: Floats) -> Floats:
        is_zero = profiles[:, 1 + self.columns] == 0
        sample, position = np.nonzero(is_zero)
        minutes, column = profiles[sample, 0], self.columns[position]
        dispersion = Overdispersion(self.dispersion[column], self.dispersion_lag_1[column])
        surprisal = np.full(is_zero.shape, np.nan)
        surprisal[is_zero] = compute_zero_surprisal(
            minutes, dispersion, self.log_rate_mean[column], self.log_rate_variance[column]
        )
        return surprisal

    def predict_count_probabilities(self, column: int, counts: Ints) -> Floats:
        """Return the probability of each of `counts` in one minute of the feature at `column`."""
        if column in self.columns:
            components = self.select_features([column]).mixture.get_recording_components()
        else:
            components = [(1.0, self.log_rate_mean[column], self.log_rate_variance[column])]
        return compute_count_pmf(counts, self.dispersion[column], components)

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        minute_parameters = {"variance": self.dispersion, "lag-1 correlation": self.dispersion_lag_1}
        return [
            *self._get_mixture_parameters(features, "log rate"),
            *(
                Parameter(features[column], f"{name} of a minute's factor", float(values[column]))
                for column in self.columns
                for name, values in minute_parameters.items()
            ),
        ]
