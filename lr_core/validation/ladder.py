"""Validation and calibration for recovered samples that are short, or pooled from several recordings."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.metrics.performance import PerformanceMetrics, compute_metrics
from lr_core.metrics.tally import Tally
from lr_core.metrics.uncertainty import SpeakerCosts
from lr_core.models.ngram.training import MIN_WORD_COUNT
from lr_core.validation.bounds import Bounds
from lr_core.validation.calibrated_model import REPORTED, CalibratedModel, LengthCalibration
from lr_core.validation.calibration import Calibration
from lr_core.validation.cross_validation import (
    CrossValidatedModel,
    FoldModels,
    Mapper,
    compute_held_out_bounds,
    map_jobs_serially,
)
from lr_core.validation.nested import sample_pairs_within_folds
from lr_core.validation.pairing import FOLD_COUNT, MIN_SPEAKERS, PairIndices, Pairing, sample_indices
from lr_core.validation.training import MIN_PAIRED_SPEAKERS, TrainingScores, compute_training_elub

MINUTE_LADDER = (1, 2, 3, 5, 8, 15, 30, 60)
WORD_LADDER = (MIN_WORD_COUNT, 250, 400, 700, 1200, 2000, 4000)

_MAX_SAMPLE_COUNT = 2000
_MAX_PAIR_COUNT = 12_000
"""Per class and length."""
_MIN_WITHIN_FOLD_SAMPLES = 1000
_MAX_CALIBRATION_PAIRS = 4000
"""Different-speaker pairs per fit. The same-speaker pairs limit its precision long before."""


@dataclass(frozen=True)
class LengthValidation:
    """Held-out performance of the reported LRs for recovered samples of one length.

    Attributes
    ----------
    length : float
        Length of the recovered samples, in the ladder's unit.
    metrics : PerformanceMetrics
        A refused pair counts as LR = 1.
    cllr_low, cllr_high : float
        95% interval of Cllr.
    bounds : Bounds
        Casework's limits on the log10 LR.
    same_pair_count, different_pair_count, speaker_count : int
        The pairs that were scored, and the speakers with a same-speaker pair.
    is_informative : bool
        Whether casework accepts this length.
    """

    length: float
    metrics: PerformanceMetrics
    cllr_low: float
    cllr_high: float
    bounds: Bounds
    same_pair_count: int
    different_pair_count: int
    speaker_count: int
    is_informative: bool


class Ladder(NamedTuple):
    """The fold models with their `ladder`, and the validation of each length in ascending order."""

    fold_models: FoldModels
    lengths: list[LengthValidation]
    pooled: LengthValidation | None
    """For recovered samples that join two sessions, if enough speakers have a third as the control."""


def _sample_pairs(pairing: Pairing, seed: int) -> PairIndices:
    # Each fit embeds every transcript that it scores. Pairs within folds need a fifth of that work.
    if pairing.samples.transcripts is not None and len(pairing) >= _MIN_WITHIN_FOLD_SAMPLES:
        return sample_pairs_within_folds(pairing, _MAX_PAIR_COUNT // FOLD_COUNT, seed)
    return pairing.sample_pairs(_MAX_PAIR_COUNT, seed)


class _GroupScores(NamedTuple):
    """The result of `compute_guarded_scores` for the pairs at `positions`, by the model without `folds`."""

    folds: tuple[int, int]
    positions: Ints
    scores: Floats
    retention: Floats | None


def _score_components(scored: CrossValidatedModel, control: Ints, recovered: Ints) -> list[_GroupScores]:
    """Return the held-out scores of each component, except where the fold's model is null."""
    groups = []
    for folds, group in scored.group_pairs(control, recovered).items():
        model, profiles, rows, columns = scored.make_pair_job(folds, control[group], recovered[group])
        if model.models:
            scores, retention = profiles.compute_guarded_scores(model.models, rows[:, None], columns[:, None])
            groups.append(_GroupScores((min(folds), max(folds)), group, scores, retention))
    return groups


def _compute_reported_lrs(
    scored: CrossValidatedModel, control: Ints, recovered: Ints, groups: list[_GroupScores]
) -> Floats:
    """Return the reported log10 LRs. Without a correction, they need only the scores in `groups`."""
    if any(model.correction for model in scored.fold_models.values()):
        return np.asarray(scored.score_pairs(control, recovered)[REPORTED])
    log10_lr = np.zeros(len(control))
    for folds, positions, scores, retention in groups:
        stages = scored.fold_models[folds].compute_stages(scores, retention, None, control, recovered)
        log10_lr[positions] = stages[REPORTED].ravel()
    return log10_lr


def _recalibrate_folds(
    scored: CrossValidatedModel, control: Ints, recovered: Ints, groups: list[_GroupScores], seed: int
) -> FoldModels:
    """Refit each model's calibration and bounds to the held-out scores of pairs of its training speakers."""
    pairing, scores = scored.pairing, np.zeros((len(scored.fold_models[()].models), len(control)))
    for group in groups:
        scores[:, group.positions] = group.scores[..., 0, 0]
    is_same, rng = pairing.speaker[control] == pairing.speaker[recovered], np.random.default_rng(seed)
    fold_models = {}
    for folds, model in scored.fold_models.items():
        is_training = ~np.isin(pairing.fold, folds)
        is_used = is_training[control] & is_training[recovered]
        same, different = scores[:, is_used & is_same], scores[:, is_used & ~is_same]
        paired_count = len(np.unique(pairing.speaker[control[is_used & is_same]]))
        if not model.models or paired_count < MIN_PAIRED_SPEAKERS or not different.size:
            fold_models[folds] = replace(model, bounds=Bounds(0.0, 0.0))
            continue
        speaker_count = len(np.unique(pairing.speaker[is_training]))
        subset = different[:, sample_indices(rng, different.shape[1], _MAX_CALIBRATION_PAIRS)]
        calibration = Calibration.fit(same, subset, np.ones(subset.shape[1]), speaker_count)
        training_scores = TrainingScores(same, different, np.ones(different.shape[1]))
        bounds = compute_training_elub(training_scores, calibration, pairing).intersect(model.bounds)
        fold_models[folds] = replace(model, calibration=calibration, bounds=bounds)
    return fold_models


def _validate_length(
    fold_models: FoldModels, pairing: Pairing, seed: int, limits: tuple[float, float], length: int
) -> tuple[FoldModels, LengthValidation]:
    """Calibrate and validate `fold_models` on `pairing` with recovered samples cut to `length`."""
    truncated = pairing.truncate_recovered(length, is_in_words=fold_models[()].reads_transcripts)
    scored = CrossValidatedModel.from_fold_models(fold_models, truncated)
    control, recovered = _sample_pairs(scored.pairing, seed)
    groups = _score_components(scored, control, recovered)
    scored = replace(scored, fold_models=_recalibrate_folds(scored, control, recovered, groups, seed))
    log10_lr = _compute_reported_lrs(scored, control, recovered, groups)
    speakers = scored.pairing.speaker[control], scored.pairing.speaker[recovered]
    scored = scored.limit_bounds(compute_held_out_bounds(log10_lr, np.equal(*speakers), scored.pairing))
    bounds = scored.fold_models[()].bounds
    return scored.fold_models, _summarize(length, log10_lr.clip(*bounds), speakers, bounds, limits)


def _pool_recovered_samples(pairing: Pairing) -> Pairing:
    """Join the recovered samples of each speaker's last two sessions. The other sessions are controls."""
    candidates = np.flatnonzero(pairing.is_recovered)
    labels = np.column_stack([pairing.speaker, pairing.session])[candidates]
    candidates = candidates[np.unique(labels, axis=0, return_index=True)[1]]
    speaker = pairing.speaker[candidates]
    is_last = np.append(speaker[1:] != speaker[:-1], True) & np.append(False, speaker[1:] == speaker[:-1])
    first, second = candidates[np.roll(is_last, -1)], candidates[is_last]
    pooled_sessions = np.full((2, pairing.speaker.max() + 1), np.iinfo(np.int64).max)
    pooled_sessions[:, pairing.speaker[first]] = pairing.session[first], pairing.session[second]
    is_separate = (pairing.session != pooled_sessions[:, pairing.speaker]).all(axis=0)
    control = np.flatnonzero(pairing.is_control & is_separate)

    # With a speaker index of 0, `concatenate_groups` keeps the order of the groups.
    labelled = pairing.take(np.concatenate([control, first]))
    parts = pairing.samples.take(np.concatenate([control, first, second]))
    groups = np.append(np.arange(len(labelled)), np.arange(len(control), len(labelled)))
    joined = replace(parts, speaker=0 * parts.speaker).concatenate_groups(groups)
    is_control = np.arange(len(labelled)) < len(control)
    samples = replace(joined, speaker=labelled.speaker)
    return replace(labelled, samples=samples, is_control=is_control, is_recovered=~is_control)


def _validate_pooling(
    fold_models: FoldModels, pairing: Pairing, seed: int, limits: tuple[float, float]
) -> LengthValidation | None:
    pooled = _pool_recovered_samples(pairing)
    if (
        not pooled.is_recovered.any()
        or pooled.paired_speaker_count < MIN_SPEAKERS
        or not pooled.different_pair_count
    ):
        return None
    control, recovered = _sample_pairs(pooled, seed)
    log10_lr = CrossValidatedModel.from_fold_models(fold_models, pooled).score_pairs(control, recovered)[
        REPORTED
    ]
    length = np.median(fold_models[()].measure_lengths(pooled.samples)[pooled.is_recovered])
    speakers = pooled.speaker[control], pooled.speaker[recovered]
    return _summarize(float(length), log10_lr, speakers, fold_models[()].bounds, limits)


def _summarize(
    length: float, log10_lr: Floats, speakers: tuple[Ints, Ints], bounds: Bounds, limits: tuple[float, float]
) -> LengthValidation:
    is_same, costs = np.equal(*speakers), SpeakerCosts.from_pairs(*speakers, log10_lr)
    max_cllr, max_cllr_high = limits
    return LengthValidation(
        length=float(length),
        metrics=compute_metrics(Tally.from_labels(log10_lr, is_same)),
        cllr_low=max(costs.cllr - costs.margin, 0),
        cllr_high=costs.cllr + costs.margin,
        bounds=bounds,
        same_pair_count=int(is_same.sum()),
        different_pair_count=int((~is_same).sum()),
        speaker_count=int(np.count_nonzero(costs.same_pair_count)),
        is_informative=costs.cllr <= max_cllr and costs.cllr + costs.margin < max_cllr_high,
    )


def fit_ladder(
    cross_validated: CrossValidatedModel,
    mapper: Mapper = map_jobs_serially,
    *,
    seed: int = 0,
    max_cllr: float = 0.97,
    max_cllr_high: float = 1.0,
) -> Ladder:
    """Calibrate and validate each ladder length below that of the shortest whole recovered sample.

    Parameters
    ----------
    cross_validated : CrossValidatedModel
        The primary model.
    mapper : Mapper, default map_jobs_serially
        Executes one job per length.
    seed : int, default 0
        Seed for sampling speakers and pairs.
    max_cllr, max_cllr_high : float
        A length is informative if its Cllr is at most `max_cllr`, and its interval is below `max_cllr_high`.

    Returns
    -------
    Ladder
    """
    fold_models, pairing = cross_validated.fold_models, cross_validated.pairing
    full_model = fold_models[()]
    if not full_model.models:
        return Ladder(fold_models, [], None)
    whole_length = float(full_model.measure_lengths(pairing.samples)[pairing.is_recovered].min())
    ladder = WORD_LADDER if full_model.reads_transcripts else MINUTE_LADDER
    lengths = [length for length in ladder if length < whole_length]
    subset = pairing.sample_speakers(_MAX_SAMPLE_COUNT, seed)
    job = partial(_validate_length, fold_models, subset, seed, (max_cllr, max_cllr_high))
    results = list(mapper(job, lengths, len(lengths)))

    def attach_ladder(folds: tuple[int, ...]) -> CalibratedModel:
        rungs = (
            LengthCalibration(
                row.length, float(end), models[folds].calibration, models[folds].bounds, row.is_informative
            )
            for (models, row), end in zip(results, [*lengths[1:], whole_length], strict=False)
        )
        return replace(fold_models[folds], ladder=tuple(rungs))

    pooled = _validate_pooling(fold_models, subset, seed, (max_cllr, max_cllr_high))
    return Ladder({folds: attach_ladder(folds) for folds in fold_models}, [row for _, row in results], pooled)
