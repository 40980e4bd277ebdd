"""The complete mapping from two samples to a reported LR: models, calibration, correction, bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.metrics.tally import make_chunk_slices, round_log10_lr
from lr_core.models.base import Model
from lr_core.models.catalog import MODELS, ModelComponent
from lr_core.models.minute_dependence import PER_MINUTE_MODELS
from lr_core.samples import Samples
from lr_core.validation.bounds import Bounds
from lr_core.validation.calibration import Calibration
from lr_core.validation.correction import ConditionCorrection, SampleTerms
from lr_core.validation.profiles import Profiles

STAGES = RAW, CALIBRATED, REPORTED = range(3)
"""Indices on the first axis of scored arrays: the summed scores, calibrated, then corrected and bounded."""

_NULL_CALIBRATION = Calibration(0.0, ())
_NULL_BOUNDS = Bounds(0.0, 0.0)
_MIN_BLOCK_DENSITY = 0.125
"""A list of pairs is scored as a block if it fills this fraction of one, since that is faster per pair."""
_MAX_DENSE_BLOCK_SIZE = 2_000_000
_MAX_LIST_ELEMENTS = 100_000
"""Pairs times features per scoring call. It limits the memory of the correction's per-sample factors."""


class LengthCalibration(NamedTuple):
    """The calibration and bounds for recovered samples with `min_length` <= length < `max_length`."""

    min_length: float
    max_length: float
    calibration: Calibration
    bounds: Bounds
    is_informative: bool

    def to_dict(self) -> dict[str, Any]:
        return {
            "lengths": [self.min_length, self.max_length],
            "intercept": self.calibration.intercept,
            "weights": list(self.calibration.weights),
            "bounds": list(self.bounds),
            "informative": self.is_informative,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        calibration = Calibration(data["intercept"], tuple(data["weights"]))
        min_length, max_length = data["lengths"]
        return cls(min_length, max_length, calibration, Bounds(*data["bounds"]), data["informative"])


@dataclass(frozen=True)
class CalibratedModel:
    """Fitted model components with their calibration and bounds. The default instance gives LR = 1.

    Attributes
    ----------
    models : tuple of Model
        The fitted model of each component.
    features : tuple of tuple of str
        The features of each component.
    calibration : Calibration
        Fuses the components' scores into one log10 LR.
    bounds : Bounds
        Limits on the reported log10 LR.
    correction : ConditionCorrection or None
        Applied before the bounds. Only a primary model has one, and none of method version 1.
    ladder : tuple of LengthCalibration
        Replace `calibration` and `bounds` for recovered samples shorter than the validated whole recordings.
    """

    models: tuple[Model, ...] = ()
    features: tuple[tuple[str, ...], ...] = ()
    calibration: Calibration = _NULL_CALIBRATION
    bounds: Bounds = _NULL_BOUNDS
    correction: ConditionCorrection | None = None
    ladder: tuple[LengthCalibration, ...] = ()

    @property
    def profile_components(self) -> list[ModelComponent]:
        """The components whose profiles scoring needs: the model's own, then those of the correction."""
        components = list(map(ModelComponent, map(type, self.models), self.features, strict=True))
        for model, features, index in self.correction.references if self.correction else ():
            if index >= len(self.models):
                components.append(ModelComponent(type(model), features))
        return components

    @property
    def reads_transcripts(self) -> bool:
        return any(model.input_kind == "transcripts" for model in self.models)

    @property
    def _scoring_models(self) -> list[Model]:
        references = self.correction.references if self.correction else ()
        return [*self.models, *(model for model, _, index in references if index >= len(self.models))]

    def calibrate_raw_scores(self, raw_log10_lr: Floats) -> Floats:
        """Convert the raw stage of a one-component model to the calibrated stage. This preserves order."""
        return round_log10_lr(self.calibration.apply(raw_log10_lr[None]))

    def compute_stages(
        self,
        scores: Floats,
        retention: Floats | None,
        terms: SampleTerms | None,
        control: Ints,
        recovered: Ints,
    ) -> Floats:
        """Convert `scores` of `_scoring_models`, for a stack of blocks of rows of `terms`, to log10 LRs.

        `retention` has the fractions of a positive and of a negative bounded log LR that a guard retains.
        """
        stages = np.empty((len(STAGES), *scores.shape[1:]))
        if len(self.models) == 1:
            stages[RAW] = round_log10_lr(scores[0])
            stages[CALIBRATED] = self.calibrate_raw_scores(stages[RAW])
        else:
            component_scores = scores[: len(self.models)]
            stages[RAW] = round_log10_lr(component_scores.sum(axis=0))
            stages[CALIBRATED] = round_log10_lr(self.calibration.apply(component_scores))
        reported = stages[CALIBRATED]
        if self.correction and terms:
            reference = reduce(np.add, (scores[index] for *_, index in self.correction.references))
            reported = round_log10_lr(self.correction.apply(reported, reference, terms, control, recovered))
        reported.clip(*round_log10_lr(np.array(self.bounds)), out=stages[REPORTED])
        if retention is not None:
            fraction = np.where(stages[REPORTED] > 0, retention[0], retention[1])
            stages[REPORTED] = round_log10_lr(stages[REPORTED] * fraction)
        return stages

    def _score_stack(self, profiles: Profiles, control: Ints, recovered: Ints) -> Floats:
        """Score blocks of samples of shapes (b, n) and (b, m), giving shape (n_stages, b, n, m)."""
        scores, retention = profiles.compute_guarded_scores(self._scoring_models, control, recovered)
        terms = None
        if self.correction:
            indices, inverse = np.unique(np.append(control, recovered), return_inverse=True)
            terms = self.correction.describe_samples(profiles, indices)
            control, recovered = (
                inverse[: control.size].reshape(control.shape),
                inverse[control.size :].reshape(recovered.shape),
            )
        return self.compute_stages(scores, retention, terms, control, recovered)

    def score_block(self, profiles: Profiles, control: Ints, recovered: Ints) -> Floats:
        """Score every control sample against every recovered sample.

        Parameters
        ----------
        profiles : Profiles
            Profiles of the samples.
        control : ndarray of shape (n_control,)
            Sample indices in `profiles`.
        recovered : ndarray of shape (n_recovered,)
            Sample indices in `profiles`.

        Returns
        -------
        ndarray of shape (n_stages, n_control, n_recovered)
            Log10 LRs.
        """
        return self._score_stack(profiles, control[None], recovered[None])[:, 0]

    def score_pairs(self, profiles: Profiles, control: Ints, recovered: Ints) -> Floats:
        """Score a list of pairs.

        Parameters
        ----------
        profiles : Profiles
            Profiles of the samples.
        control, recovered : ndarray of shape (n_pairs,)
            Sample indices in `profiles`.

        Returns
        -------
        ndarray of shape (n_stages, n_pairs)
            Log10 LRs.
        """
        (rows, row_index), (columns, column_index) = (
            np.unique(side, return_inverse=True) for side in (control, recovered)
        )
        if 0 < len(rows) * len(columns) <= min(len(control) / _MIN_BLOCK_DENSITY, _MAX_DENSE_BLOCK_SIZE):
            return self.score_block(profiles, rows, columns)[:, row_index, column_index]
        stages = np.empty((len(STAGES), len(control)))
        chunk_size = _MAX_LIST_ELEMENTS // len(self.correction.features) if self.correction else len(control)
        if len(rows) + len(columns) <= 2 * chunk_size:
            chunk_size = len(control)
        for chunk in make_chunk_slices(len(control), max(chunk_size, 1)):
            stages[:, chunk] = self._score_stack(profiles, control[chunk, None], recovered[chunk, None])[
                ..., 0, 0
            ]
        return stages

    def score_case(self, control: Samples, recovered: Samples) -> Floats:
        """Score one comparison, with the calibration and bounds for the length of `recovered`.

        The control recordings each have their own recording effect. The recovered recordings are joined into
        one sample, because nothing shows that they are from separate occasions.

        Parameters
        ----------
        control, recovered : Samples
            The recordings of each side, with at least the features of this model.

        Returns
        -------
        ndarray of shape (n_stages,)
            Log10 LRs.
        """
        recovered = join_recordings(recovered)
        results = [
            model.compare_guarded_samples(
                control.select_features(features), recovered.select_features(features)
            )
            for model, (_, features) in zip(self._scoring_models, self.profile_components, strict=True)
        ]
        scores = [score for score, _ in results]
        retention = next((fractions for _, fractions in results if fractions is not None), None)
        terms = self.correction.describe_case(control, recovered) if self.correction else None
        model = self.select_length(self.measure_lengths(recovered).item())
        rows = np.arange(2).reshape(2, 1, 1)
        return model.compute_stages(np.reshape(scores, (-1, 1, 1, 1)), retention, terms, *rows).ravel()

    def measure_lengths(self, samples: Samples) -> Floats:
        """Return the length of each of `samples` in the unit of `ladder`: words, or otherwise minutes."""
        if self.reads_transcripts:
            return samples.word_counts.astype(float)
        is_per_minute = any(model.name in PER_MINUTE_MODELS for model in self.models)
        return (samples.drop_partial_minutes() if is_per_minute else samples).exposure

    def find_rungs(self, lengths: Floats) -> Ints:
        """Return the index in `ladder` for each of `lengths`: -1 below it, and `len(ladder)` above it."""
        if not self.ladder:
            return np.zeros(len(lengths), dtype=np.int64)
        edges = [self.ladder[0].min_length, *(rung.max_length for rung in self.ladder)]
        return np.searchsorted(edges, lengths.round(6), side="right") - 1

    def select_length(self, length: float) -> Self:
        """Return the model with the calibration and bounds for a recovered sample of `length`."""
        index = max(self.find_rungs(np.array([length])).item(), 0)
        if index == len(self.ladder):
            return self
        rung = self.ladder[index]
        return replace(self, calibration=rung.calibration, bounds=rung.bounds.intersect(self.bounds))

    def select_features(self, features: Sequence[str]) -> CalibratedModel:
        """Marginalize to `features`, without refitting, and without the correction and the ladder."""
        models, selected_features, weights = [], [], []
        for model, names, weight in zip(self.models, self.features, self.calibration.weights, strict=True):
            if columns := [column for column, name in enumerate(names) if name in features]:
                models.append(model.select_features(columns))
                selected_features.append(tuple(names[column] for column in columns))
                weights.append(weight)
        if not models:
            return CalibratedModel()
        calibration = Calibration(self.calibration.intercept, tuple(weights))
        return CalibratedModel(tuple(models), tuple(selected_features), calibration, self.bounds)

    @property
    def discloses_speakers(self) -> bool:
        """Whether any component stores the values of individual training speakers."""
        return any(model.discloses_speakers for model in self.models)

    def to_dict(self) -> dict[str, Any]:
        """Serialize to JSON types. The keys are part of the format of system.json."""
        components = [
            {"model": model.name, "features": list(features), "weight": weight, "parameters": model.to_dict()}
            for model, features, weight in zip(
                self.models, self.features, self.calibration.weights, strict=True
            )
        ]
        data = {"parts": components, "intercept": self.calibration.intercept, "bounds": list(self.bounds)}
        if self.correction:
            data["correction"] = self.correction.to_dict(len(self.models))
        if self.ladder:
            data["ladder"] = [rung.to_dict() for rung in self.ladder]
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Deserialize `data`, the output of `to_dict`."""
        components = data["parts"]
        models = tuple(
            MODELS[component["model"]].from_dict(component["parameters"]) for component in components
        )
        return cls(
            models,
            tuple(tuple(component["features"]) for component in components),
            Calibration(data["intercept"], tuple(component["weight"] for component in components)),
            Bounds(*data["bounds"]),
            ConditionCorrection.from_dict(data["correction"], models) if "correction" in data else None,
            tuple(map(LengthCalibration.from_dict, data.get("ladder", ()))),
        )


def join_recordings(recordings: Samples) -> Samples:
    """Concatenate `recordings` into one sample."""
    zeros = np.zeros(len(recordings), dtype=np.int64)
    return replace(recordings, speaker=zeros).concatenate_groups(zeros)
