"""Training of a model, its calibration and its bounds on one set of speakers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lr_core.arrays import Floats
from lr_core.metrics.tally import Tally
from lr_core.models.base import FitOptions, Model
from lr_core.models.catalog import ModelComponent
from lr_core.models.hierarchical import HierarchicalModel
from lr_core.validation.blocks import Block, BlockSide
from lr_core.validation.bounds import Bounds, compute_elub, compute_speaker_bounds
from lr_core.validation.calibrated_model import CalibratedModel
from lr_core.validation.calibration import Calibration
from lr_core.validation.correction import ConditionCorrection
from lr_core.validation.nested import TranscriptFit, fit_transcript_models
from lr_core.validation.pairing import Pairing, sample_indices
from lr_core.validation.profiles import Profiles
from lr_core.validation.references import Reference, list_reference_components

MIN_PAIRED_SPEAKERS = 3

_MAX_SCORE_COUNT = 40_000
"""Above this number of unique scores, calibration uses a seeded sample of the pairs."""
_MAX_TIED_SCORE_COUNT = 400_000
"""The same limit where each score stands for at least `_MIN_PAIRS_PER_TIED_SCORE` pairs on average."""
_MIN_PAIRS_PER_TIED_SCORE = 100
_SAMPLED_SAME_PAIR_COUNT = 4000
_SAMPLED_BLOCK_SHAPE = (25, 40)
"""Number of square blocks in the sample of different-speaker pairs, and number of samples per side."""
_SECONDARY_BLOCK_SHAPE = (25, 24)
"""The same for a model that is only compared with the primary one."""


class TrainingScores(NamedTuple):
    """Training scores of shape (n_components, n_pairs), and the weight of each different-speaker score."""

    same: Floats
    different: Floats
    different_weight: Floats


def _fit_components(
    components: Sequence[ModelComponent], pairing: Pairing, options: FitOptions
) -> tuple[Model, ...]:
    training_samples = {
        has_session_effect: pairing.samples.take(
            pairing.first_per_session_indices if has_session_effect else pairing.original_indices
        )
        for has_session_effect in {component.model.has_session_effect for component in components}
    }
    models = [
        model_class.fit(training_samples[model_class.has_session_effect].select_features(features), options)
        for model_class, features in components
    ]
    # A serialization round trip makes the validated models identical to those loaded from system.json,
    # including the memory layout of their arrays, which affects rounding.
    return tuple(type(model).from_dict(model.to_dict()) for model in models)


def _score_training_pairs(
    models: Sequence[Model], pairing: Pairing, profiles: Profiles, seed: int, *, is_primary: bool
) -> TrainingScores:
    rng = np.random.default_rng(seed)
    control = BlockSide.from_samples(np.flatnonzero(pairing.is_control), pairing, profiles)
    if pairing.is_symmetric:
        recovered = control
    else:
        recovered = BlockSide.from_samples(np.flatnonzero(pairing.is_recovered), pairing, profiles)
    block = Block((0, 0), control, recovered)
    i, j = pairing.same_pairs
    tied_limit = min(_MAX_TIED_SCORE_COUNT, len(pairing) ** 2 // _MIN_PAIRS_PER_TIED_SCORE)
    if block.score_count <= max(_MAX_SCORE_COUNT, tied_limit):
        rows, columns = control.representative_indices[None], recovered.representative_indices[None]
        weights = block.compute_different_weights()
        if block.is_mirrored:
            weights = np.triu(weights) - np.diag(weights.diagonal() / 2)
    else:
        selected = sample_indices(rng, len(i), _SAMPLED_SAME_PAIR_COUNT)
        i, j = i[selected], j[selected]
        shape = _SAMPLED_BLOCK_SHAPE if is_primary else _SECONDARY_BLOCK_SHAPE
        rows = np.resize(rng.permutation(control.sample_indices), shape)
        columns = np.resize(rng.permutation(recovered.sample_indices), shape)
        # `np.resize` repeats a short side cyclically. Shuffle again, or the same pairs would repeat too.
        columns = rng.permutation(columns.ravel()).reshape(columns.shape)
        weights = pairing.is_different_pair(rows[:, :, None], columns[:, None]).astype(float)
    nonzero = np.flatnonzero(weights)
    different = profiles.compute_scores(models, rows, columns).reshape(len(models), -1)[:, nonzero]
    same = profiles.compute_scores(models, i[:, None], j[:, None])[..., 0, 0]
    return TrainingScores(same, different, weights.ravel()[nonzero])


def _fit_with_transcripts(
    components: Sequence[ModelComponent],
    pairing: Pairing,
    profiles: Profiles,
    options: FitOptions,
    fit: TranscriptFit,
) -> tuple[tuple[Model, ...], TrainingScores]:
    """Fit the other `components`, and score the pairs for which `fit` has held-out LRs."""
    positions = [index for index, (model, _) in enumerate(components) if model.input_kind != "transcripts"]
    position = next(index for index in range(len(components)) if index not in positions)
    models = _fit_components([components[index] for index in positions], pairing, options)
    scores = np.zeros((0, len(fit.log10_lr)))
    if models:
        other_profiles = Profiles(
            tuple(profiles.unique_rows[index] for index in positions), profiles.index[positions]
        )
        scores = other_profiles.compute_scores(models, fit.control[:, None], fit.recovered[:, None])[
            ..., 0, 0
        ]
    scores = np.insert(scores, position, fit.log10_lr, axis=0)
    is_same = pairing.speaker[fit.control] == pairing.speaker[fit.recovered]
    training_scores = TrainingScores(scores[:, is_same], scores[:, ~is_same], np.ones((~is_same).sum()))
    return (*models[:position], fit.model, *models[position:]), training_scores


def has_transcript_component(components: Sequence[ModelComponent]) -> bool:
    return any(component.model.input_kind == "transcripts" for component in components)


def compute_independent_fraction(pairing: Pairing) -> float:
    """Return 0.5 if `pairing` pairs two recordings in both directions, which is one test, and otherwise 1."""
    role_count = pairing.is_control.sum() + pairing.is_recovered.sum()
    return 1 if pairing.is_symmetric or role_count == len(pairing.original_indices) else 0.5


def compute_training_elub(scores: TrainingScores, calibration: Calibration, pairing: Pairing) -> Bounds:
    """Compute the ELUB of the `scores` of pairs of `pairing`, after `calibration`."""
    same, different = calibration.apply(scores.same), calibration.apply(scores.different)
    weights = np.zeros((2, len(same) + len(different)))
    weights[0, : len(same)] = 1
    weights[1, len(same) :] = scores.different_weight
    weights *= compute_independent_fraction(pairing)
    return compute_elub(Tally.from_weights(np.concatenate([same, different]), *weights))


def list_profile_components(components: Sequence[ModelComponent]) -> list[ModelComponent]:
    """Append to the `components` of a primary model the others whose profiles its correction needs."""
    return list(dict.fromkeys([*components, *list_reference_components(components)]))


def _fit_correction(
    model: CalibratedModel, pairing: Pairing, profiles: Profiles, options: FitOptions
) -> ConditionCorrection | None:
    components = model.profile_components
    all_components = list_profile_components(components)
    added_components = all_components[len(components) :]
    models = model.models + _fit_components(added_components, pairing, replace(options, density="normal"))
    references = [
        Reference(fitted, component.features, index)
        for index, (fitted, component) in enumerate(zip(models, all_components, strict=True))
        if isinstance(fitted, HierarchicalModel)
    ]
    return ConditionCorrection.fit(references, profiles, pairing.speaker_count)


def train_model(
    components: Sequence[ModelComponent],
    pairing: Pairing,
    profiles: Profiles,
    options: FitOptions,
    *,
    is_primary: bool = False,
    transcript_fit: TranscriptFit | None = None,
) -> CalibratedModel:
    """Fit the components, their calibration and the bounds on all samples.

    Parameters
    ----------
    components : sequence of ModelComponent
        Model classes and their features.
    pairing : Pairing
        Training samples.
    profiles : Profiles
        Profiles of the training samples, for `components` or, if `is_primary`, for
        `list_profile_components(components)`.
    options : FitOptions
        Model settings and the random seed.
    is_primary : bool, default False
        Also fit the correction for unknown conditions, which casework needs, and calibrate on more pairs.
    transcript_fit : TranscriptFit, optional
        The component that reads transcripts, if it has already been fitted on `pairing`.

    Returns
    -------
    CalibratedModel
        Gives LR = 1 if fewer than `MIN_PAIRED_SPEAKERS` speakers have a same-speaker pair, or if there is
        no different-speaker pair.
    """
    if pairing.paired_speaker_count < MIN_PAIRED_SPEAKERS or not pairing.different_pair_count:
        return CalibratedModel()
    if has_transcript_component(components):
        transcript_fit = transcript_fit or fit_transcript_models(pairing, [()], options.seed).get(())
        if transcript_fit is None:
            return CalibratedModel()
        models, scores = _fit_with_transcripts(components, pairing, profiles, options, transcript_fit)
    else:
        models = _fit_components(components, pairing, options)
        scores = _score_training_pairs(models, pairing, profiles, options.seed, is_primary=is_primary)
    if not scores.different.size:  # A sample of the pairs can miss the few that `strata` allow.
        return CalibratedModel()
    calibration = Calibration.fit(*scores, pairing.speaker_count)
    features = tuple(component.features for component in components)
    speaker_bounds = compute_speaker_bounds(pairing.speaker_count, pairing.paired_speaker_count)
    bounds = compute_training_elub(scores, calibration, pairing).intersect(speaker_bounds)
    model = CalibratedModel(models, features, calibration, bounds)
    return (
        replace(model, correction=_fit_correction(model, pairing, profiles, options)) if is_primary else model
    )
