"""The change in held-out LRs when one coder's values replace another's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lr_core.arrays import Floats, Ints, find_equal_pairs
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import REPORTED
from lr_core.validation.casework import score_cases
from lr_core.validation.cross_validation import FoldModels
from lr_core.validation.pairing import Pairing, sample_indices

_MAX_PAIR_COUNT = 2000


class CoderEffect(NamedTuple):
    """Mean changes of the reported log10 LR. NaN where there are no pairs."""

    same_speaker_shift: float = np.nan
    different_speaker_shift: float = np.nan
    mean_absolute_shift: float = np.nan


def _sample_pairs(population: Pairing, recordings: Ints, seed: int) -> tuple[Ints, Ints]:
    """Sample pairs of both classes, as control indices in `population` and positions in `recordings`."""
    rng = np.random.default_rng(seed)
    control, position = find_equal_pairs(population.speaker, population.speaker[recordings])
    same = np.flatnonzero(population.is_same_pair(control, recordings[position]))
    same = same[sample_indices(rng, len(same), _MAX_PAIR_COUNT)]
    combinations = sample_indices(rng, len(population) * len(recordings), _MAX_PAIR_COUNT)
    other_control, other_position = np.divmod(combinations, len(recordings))
    is_different = population.is_different_pair(other_control, recordings[other_position])
    return (
        np.concatenate([control[same], other_control[is_different]]),
        np.concatenate([position[same], other_position[is_different]]),
    )


def _compute_mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan


def measure_coder_effects(
    fold_models: FoldModels,
    population: Pairing,
    recordings: Ints,
    codings: tuple[Samples, Samples],
    seed: int,
) -> dict[str, CoderEffect]:
    """Rescore pairs with one feature of the recovered sample at a time taken from the second coder.

    Parameters
    ----------
    fold_models : mapping of tuple of int to CalibratedModel
        Held-out models of `population`.
    population : Pairing
        Whole recordings, which supply the control samples.
    recordings : ndarray of shape (n_recordings,)
        Indices in `population` of the recordings that have two codings.
    codings : (Samples, Samples)
        The two codings of those recordings, with equal lengths and the features of `population`.
    seed : int
        Seed for sampling pairs.

    Returns
    -------
    dict of str to CoderEffect
        By feature. Empty if `recordings` is.
    """
    if not len(recordings):
        return {}
    first, second = codings
    control, position = _sample_pairs(population, recordings, seed)
    is_same = population.speaker[control] == population.speaker[recordings[position]]
    pair_folds = np.sort([population.fold[control], population.fold[recordings[position]]], axis=0).T
    controls, control_index = np.unique(control, return_inverse=True)
    control_samples = population.samples.take(controls)

    def score_recovered(values: Floats) -> Floats:
        samples = Samples.concatenate([control_samples, replace(first, values=values)])
        log10_lr = np.zeros(len(control))
        for folds in population.fold_pairs:
            group = np.flatnonzero((pair_folds == folds).all(axis=1))
            scored = score_cases(
                fold_models[folds], samples, control_index[group], len(controls) + position[group]
            )
            log10_lr[group] = scored.stages[REPORTED]
        return log10_lr

    baseline = score_recovered(first.values)
    effects = {}
    for column, feature in enumerate(first.features):
        is_recoded = ~np.isnan(second.totals[:, column])
        values = first.values.copy()
        rows = is_recoded[first.row_sample_index]
        values[rows, column] = second.values[rows, column]
        shift, is_used = score_recovered(values) - baseline, is_recoded[position]
        effects[feature] = CoderEffect(
            _compute_mean(shift[is_used & is_same]),
            _compute_mean(shift[is_used & ~is_same]),
            _compute_mean(np.abs(shift[is_used])),
        )
    return effects
