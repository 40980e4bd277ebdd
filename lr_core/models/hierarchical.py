"""Base class of the three-level and two-level models."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from lr_core.arrays import LN_10, Floats, Ints
from lr_core.errors import DomainError
from lr_core.models.base import FitOptions, Model, Parameter, dump_fields, load_fields
from lr_core.models.mixture.feature_groups import (
    fit_groups,
    group_features,
    list_group_members,
    select_observations,
)
from lr_core.models.mixture.kernel_fit import add_kernels
from lr_core.models.mixture.normal_fit import fit_normal
from lr_core.models.mixture.speaker_mixture import GaussianObservations, SpeakerMixture
from lr_core.samples import Samples

_MAX_LISTED_CORRELATIONS = 45
"""Per level: all those of 10 features, or the strongest of more."""

_STORED_BASE_FIELDS = {"columns": "columns", "minute_correlation": "minute_correlation"}
_STORED_MIXTURE_FIELDS = {
    "mean": "mean",
    "between": "between",
    "within": "within",
    "atypical": "atypical_rate",
    "pooled_weight": "pooled_weight",
    "kernel_weights": "kernel_weights",
    "kernel_centres": "kernel_centers",
    "kernel_spread": "kernel_covariance",
}


@dataclass(frozen=True)
class HierarchicalModel(Model):
    """A speaker mixture, observed through recordings with Gaussian noise.

    A subclass converts profiles to observations. Each field in its `stored_fields` is an array with one
    entry per feature.

    Attributes
    ----------
    columns : ndarray of shape (n_used,)
        Indices of the features in use. The others are constant or linear combinations of these.
    mixture : SpeakerMixture
        The distribution of the levels of `columns`.
    minute_correlation : ndarray of shape (n_used, n_used)
        Correlation between `columns` within a minute.
    groups : ndarray of shape (n_used,) or None
        Labels of groups of `columns` that are independent of each other. None means one group.
    max_joint_features : int
        Above this number, features are grouped. A joint fit and its scores take cubic time.
    max_features : int
        Above this number, `fit` raises DomainError.
    """

    is_multivariate = True
    has_session_effect = True
    max_joint_features: ClassVar[int]
    max_features: ClassVar[int]

    columns: Ints
    mixture: SpeakerMixture
    minute_correlation: Floats
    groups: Ints | None = field(default=None, kw_only=True)

    @abstractmethod
    def estimate_levels(self, profiles: Floats) -> tuple[Floats, Floats]:
        """Return the levels of `columns` and their noise variances, each of shape (n_profiles, n_used)."""

    def compute_zero_surprisal(self, profiles: Floats) -> Floats:
        """Return −ln P(no events) for each count of `columns` that is 0 in `profiles`, and otherwise NaN."""
        return np.full((len(profiles), len(self.columns)), np.nan)

    @classmethod
    def _check_feature_count(cls, samples: Samples) -> None:
        if len(samples.features) > cls.max_features:
            raise DomainError(
                f"A system takes at most {cls.max_features} features that are {cls.input_kind}; "
                f"got {len(samples.features)}. Select fewer."
            )

    def compute_observations(self, profiles: Floats) -> GaussianObservations:
        """Convert `profiles` to observations of the levels of `columns`."""
        return select_observations(
            *self.estimate_levels(profiles), self.minute_correlation, np.arange(len(self.columns))
        )

    def _fit_mixture(self, samples: Samples, options: FitOptions) -> Self:
        """Fit `mixture` to `samples`, the output of `subsample_recordings`."""
        profiles = self.compute_profiles(samples)
        if len(self.columns) > self.max_joint_features:
            levels = self.estimate_levels(profiles)
            groups = group_features(*levels)
            correlation = self.minute_correlation * np.equal.outer(groups, groups)
            mixture = fit_groups(*levels, correlation, samples.speaker, groups)
            return replace(self, mixture=mixture, minute_correlation=correlation, groups=groups)
        observations = self.compute_observations(profiles)
        mixture = fit_normal(observations, samples.speaker, self.minute_correlation)
        if options.density != "normal":
            mixture = add_kernels(mixture, observations, samples.speaker)
        return replace(self, mixture=mixture)

    @cached_property
    def _group_mixtures(self) -> list[tuple[Ints, SpeakerMixture]]:
        """The members and the mixture of each group. A pair is atypical as a whole, not in one group."""
        typical = replace(self.mixture, atypical_rate=0.0)
        if self.groups is None:
            return [(np.arange(len(self.columns)), typical)]
        return [(members, typical.select_features(members)) for members in list_group_members(self.groups)]

    def prepare_levels(self, levels: tuple[Floats, Floats], *, is_pooled: bool = False) -> Floats:
        """Convert the output of `estimate_levels` to a row per sample or, if `is_pooled`, one row for all."""
        if self.is_null:
            return np.zeros((1 if is_pooled else len(levels[0]), 1))
        rows = []
        for members, mixture in self._group_mixtures:
            likelihoods = mixture.compute_likelihoods(
                select_observations(*levels, self.minute_correlation, members)
            )
            rows.append(
                mixture.normalize_likelihoods(
                    likelihoods.sum(axis=1, keepdims=True) if is_pooled else likelihoods
                )
            )
        return np.hstack(rows)

    def prepare_profiles(self, profiles: Floats) -> Floats:
        return self.prepare_levels(self.estimate_levels(profiles))

    def pool_samples(self, samples: Samples) -> Floats:
        """Multiply the likelihoods of `samples`, each of which has an independent recording effect."""
        return self.prepare_levels(self.estimate_levels(self.compute_profiles(samples)), is_pooled=True)

    def score_blocks(self, control: Floats, recovered: Floats) -> Floats:
        if self.groups is None or self.is_null:
            return self.mixture.score_blocks(control, recovered)
        log10_lr, start = np.zeros((*control.shape[:2], recovered.shape[1])), 0
        for members, mixture in self._group_mixtures:
            packed = slice(start, start := start + (len(members) + 1) * (len(members) + 2) // 2)
            log10_lr += mixture.score_blocks(control[..., packed], recovered[..., packed])
        return self.mixture.mix_with_atypical(LN_10 * log10_lr) / LN_10

    def select_features(self, columns: Sequence[int]) -> Self:
        new_columns, old_index = np.nonzero(np.equal.outer(columns, self.columns))
        mixture = (
            self.mixture.select_features(old_index) if len(old_index) else SpeakerMixture.create_null_model()
        )
        return replace(
            self,
            columns=new_columns,
            mixture=mixture,
            minute_correlation=self.minute_correlation[np.ix_(old_index, old_index)],
            groups=None if self.groups is None else self.groups[old_index],
            **{name: getattr(self, name)[list(columns)] for name in self.stored_fields.values()},
        )

    @property
    def is_null(self) -> bool:
        return self.mixture.atypical_rate == 1

    def _get_mixture_parameters(self, features: Sequence[str], quantity: str) -> Iterator[Parameter]:
        """Yield the parameters of `mixture`. `quantity` names its variable, such as "log rate"."""
        mixture, used_features = self.mixture, [features[column] for column in self.columns]
        for feature in features:
            if feature not in used_features:
                yield Parameter(feature, "weight (it is constant, or repeats other features)", 0.0)
        covariances = {"speakers": mixture.between, "recordings": mixture.within}
        for i, feature in enumerate(used_features):
            yield Parameter(feature, f"mean {quantity}", float(mixture.mean[i]))
            for level, covariance in covariances.items():
                yield Parameter(
                    feature, f"sd of {quantity} between {level}", float(np.sqrt(covariance[i, i]))
                )
        for level, covariance in {**covariances, "minutes": self.minute_correlation}.items():
            rows, columns = np.triu_indices(len(used_features), 1)
            scale = np.sqrt(covariance[rows, rows] * covariance[columns, columns])
            rows, columns, scale = rows[scale > 0], columns[scale > 0], scale[scale > 0]
            correlations = covariance[rows, columns] / scale
            for k in np.sort(np.argsort(-np.abs(correlations))[:_MAX_LISTED_CORRELATIONS]):
                label = f"{used_features[rows[k]]}, {used_features[columns[k]]}"
                yield Parameter(label, f"correlation between {level}", float(correlations[k]))
        label = ", ".join(features)
        yield Parameter(label, "share of atypical pairs", mixture.atypical_rate)
        yield Parameter(label, "kernels", len(mixture.kernel_weights))
        yield Parameter(label, "weight of the kernels", 1 - mixture.pooled_weight)

    def to_dict(self) -> dict[str, Any]:
        return (
            dump_fields(self, _STORED_BASE_FIELDS)
            | super().to_dict()
            | dump_fields(self.mixture, _STORED_MIXTURE_FIELDS)
            | ({} if self.groups is None else {"groups": self.groups.tolist()})
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        # JSON preserves neither the dtype nor the shape of an empty array.
        columns = np.array(stored["columns"], dtype=np.int64)
        correlation = np.reshape(stored["minute_correlation"], (len(columns), len(columns)))
        mixture = SpeakerMixture(**load_fields(stored, _STORED_MIXTURE_FIELDS))
        groups = np.array(stored["groups"], dtype=np.int64) if "groups" in stored else None
        return cls(columns, mixture, correlation, groups=groups, **load_fields(stored, cls.stored_fields))
