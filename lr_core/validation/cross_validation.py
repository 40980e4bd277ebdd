"""Speaker-disjoint cross-validation: each pair is scored by a model trained on neither of its speakers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from lr_core.arrays import Bools, Floats, Ints
from lr_core.metrics.tally import Tally
from lr_core.models.base import FitOptions
from lr_core.models.catalog import ModelComponent
from lr_core.validation.blocks import Block, BlockJob
from lr_core.validation.bounds import Bounds, compute_elub
from lr_core.validation.calibrated_model import REPORTED, STAGES, CalibratedModel
from lr_core.validation.nested import TranscriptFit, fit_transcript_models
from lr_core.validation.pairing import FOLD_COUNT, FoldPair, Pairing
from lr_core.validation.profiles import Profiles
from lr_core.validation.training import (
    compute_independent_fraction,
    has_transcript_component,
    list_profile_components,
    train_model,
)

_MAX_BOUND_PAIRS = 50_000
"""Pairs per class from which the held-out bounds are computed."""

type FoldModels = Mapping[tuple[int, ...], CalibratedModel]
"""Models keyed by the folds excluded from their training. The key () is the model of all speakers."""


class Mapper(Protocol):
    """An order-preserving `map` of `function` over `job_count` jobs, possibly parallel or distributed."""

    def __call__[J, R](
        self, function: Callable[[J], R], jobs: Iterable[J], job_count: int, /
    ) -> Iterator[R]: ...


def map_jobs_serially[J, R](function: Callable[[J], R], jobs: Iterable[J], job_count: int) -> Iterator[R]:
    """Apply `function` to `jobs` lazily in the calling thread. This is the default `Mapper`."""
    return map(function, jobs)


class PairJob(NamedTuple):
    """Pairs of the samples of `profiles`, with the model that excludes their speakers."""

    model: CalibratedModel
    profiles: Profiles
    control: Ints
    recovered: Ints


def _train_excluding_folds(
    components: Sequence[ModelComponent],
    pairing: Pairing,
    profiles: Profiles,
    options: FitOptions,
    is_primary: bool,
    job: tuple[tuple[int, ...], TranscriptFit | None],
) -> CalibratedModel:
    folds, transcript_fit = job
    training_indices = np.flatnonzero(~np.isin(pairing.fold, folds))
    training_pairing, training_profiles = pairing.take(training_indices), profiles.take(training_indices)
    if transcript_fit:
        transcript_fit = transcript_fit.reindex(training_indices)
    return train_model(
        components,
        training_pairing,
        training_profiles,
        options,
        is_primary=is_primary,
        transcript_fit=transcript_fit,
    )


def _score_pair_job(job: PairJob) -> Floats:
    return job.model.score_pairs(job.profiles, job.control, job.recovered)


def compute_held_out_bounds(log10_lr: Floats, is_same: Bools, pairing: Pairing) -> Bounds:
    """Compute the ELUB of the held-out `log10_lr` of pairs of `pairing`, which lies within their range."""
    if is_same.all() or not is_same.any():
        return Bounds(0.0, 0.0)
    tally, fraction = Tally.from_labels(log10_lr, is_same), compute_independent_fraction(pairing)
    return compute_elub(Tally(tally.log10_lr, fraction * tally.same, fraction * tally.different))


@dataclass(frozen=True)
class CrossValidatedModel:
    """One calibrated model per pair of held-out folds, with the samples to score.

    Attributes
    ----------
    pairing : Pairing
        The samples and their folds.
    profiles : Profiles
        Profiles of those samples.
    fold_models : mapping of tuple of int to CalibratedModel
        Models keyed by the folds excluded from their training. The key () excludes none.
    """

    pairing: Pairing
    profiles: Profiles
    fold_models: FoldModels

    @classmethod
    def fit(
        cls,
        components: Sequence[ModelComponent],
        pairing: Pairing,
        options: FitOptions,
        mapper: Mapper = map_jobs_serially,
        *,
        is_primary: bool = True,
    ) -> Self:
        """Train one model without each pair of folds, and one on all speakers.

        Parameters
        ----------
        components : sequence of ModelComponent
            Model classes and their features.
        pairing : Pairing
            The samples and their folds.
        options : FitOptions
            Model settings and the random seed.
        mapper : Mapper, default map_jobs_serially
            Executes the training jobs.
        is_primary : bool, default True
            Whether casework will use the model. If so, its reported LRs are corrected for unknown conditions.

        Returns
        -------
        CrossValidatedModel
            Its models' bounds are those of `narrow_bounds`.
        """
        profiles = Profiles.from_samples(
            pairing.samples, list_profile_components(components) if is_primary else components
        )
        excluded_folds: list[tuple[int, ...]] = [(), *pairing.fold_pairs]
        train_job = partial(_train_excluding_folds, components, pairing, profiles, options, is_primary)
        transcript_fits = {}
        if has_transcript_component(components):
            transcript_fits = fit_transcript_models(pairing, excluded_folds, options.seed, mapper)
        jobs = ((folds, transcript_fits.get(folds)) for folds in excluded_folds)
        models = mapper(train_job, jobs, len(excluded_folds))
        return cls(pairing, profiles, dict(zip(excluded_folds, models, strict=True))).narrow_bounds(
            options.seed, mapper
        )

    def narrow_bounds(self, seed: int, mapper: Mapper = map_jobs_serially) -> Self:
        """Limit every model to the all-speaker model's bounds and to the ELUB of the held-out LRs.

        The held-out LRs then span exactly the bounds of casework. `seed` samples the pairs.
        """
        control, recovered = self.pairing.sample_pairs(_MAX_BOUND_PAIRS, seed)
        log10_lr = self.score_pairs(control, recovered, mapper)[REPORTED]
        is_same = self.pairing.speaker[control] == self.pairing.speaker[recovered]
        return self.limit_bounds(compute_held_out_bounds(log10_lr, is_same, self.pairing))

    def limit_bounds(self, bounds: Bounds) -> Self:
        """Limit every model to `bounds` and to the all-speaker model's bounds."""
        bounds = bounds.intersect(self.fold_models[()].bounds)
        fold_models = {
            folds: replace(model, bounds=model.bounds.intersect(bounds))
            for folds, model in self.fold_models.items()
        }
        return replace(self, fold_models=fold_models)

    @classmethod
    def from_fold_models(cls, fold_models: FoldModels, pairing: Pairing) -> Self:
        """Apply trained `fold_models` to `pairing`, which must use the fold assignment of the training."""
        components = fold_models[()].profile_components
        return cls(pairing, Profiles.from_samples(pairing.samples, components), fold_models)

    def score_pairs(self, control: Ints, recovered: Ints, mapper: Mapper = map_jobs_serially) -> Floats:
        """Score each pair with the model that excludes the folds of both of its speakers.

        Parameters
        ----------
        control, recovered : ndarray of shape (n_pairs,)
            Sample indices in `pairing`.
        mapper : Mapper, default map_jobs_serially
            Executes one job per fold pair.

        Returns
        -------
        ndarray of shape (n_stages, n_pairs)
            Log10 LRs.
        """
        if self.pairing.is_symmetric or self.fold_models[()].reads_transcripts:
            # Scores are symmetric, and one job for both orders of two folds prepares each sample once.
            is_ordered = self.pairing.fold[control] <= self.pairing.fold[recovered]
            control, recovered = np.where(is_ordered, [control, recovered], [recovered, control])
        groups = self.group_pairs(control, recovered)
        jobs = (
            self.make_pair_job(folds, control[group], recovered[group]) for folds, group in groups.items()
        )
        stages = np.empty((len(STAGES), len(control)))
        for group, group_stages in zip(
            groups.values(), mapper(_score_pair_job, jobs, len(groups)), strict=True
        ):
            stages[:, group] = group_stages
        return stages

    def group_pairs(self, control: Ints, recovered: Ints) -> dict[FoldPair, Ints]:
        """Return the positions in `control` and `recovered` of the pairs of each ordered pair of folds."""
        keys = self.pairing.fold[control] * FOLD_COUNT + self.pairing.fold[recovered]
        return {divmod(key, FOLD_COUNT): np.flatnonzero(keys == key) for key in np.unique(keys).tolist()}

    def make_pair_job(self, folds: FoldPair, control: Ints, recovered: Ints) -> PairJob:
        """Bundle the pairs `control`, `recovered` of `folds` with their model and only their profiles."""
        indices, inverse = np.unique(np.concatenate([control, recovered]), return_inverse=True)
        model = self.fold_models[min(folds), max(folds)]
        return PairJob(model, self.profiles.take(indices), *np.split(inverse, 2))

    def make_block_jobs(self, blocks: Iterable[Block]) -> Iterator[BlockJob]:
        """Lazily attach to each of `blocks` its model and profiles."""
        return (BlockJob.from_block(block, self.fold_models[block.folds], self.profiles) for block in blocks)
