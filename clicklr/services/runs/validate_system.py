"""Computation of a run in memory: from a population to fitted models and tables. No lab is involved."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from clicklr.execution.executor import Executor
from clicklr.execution.steps import run_step
from clicklr.reporting.formats import format_list
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.run_manifest import Headline
from clicklr.schemas.run_tables import STAGES
from clicklr.schemas.settings import SystemSettings
from clicklr.schemas.system_file import Scope
from clicklr.services.runs.model_results import (
    ModelResult,
    ModelResults,
    PairSinkFactory,
    fit_model,
    validate_lengths,
    validate_model,
)
from clicklr.services.runs.selection.copies import RecordingPairs
from clicklr.services.runs.selection.samples import Selection, Splitter, select_samples
from clicklr.services.runs.tables.drift import build_drift_table
from clicklr.services.runs.tables.lengths import build_ladder_table
from clicklr.services.runs.tables.models import build_model_tables, iter_model_notes
from clicklr.services.runs.tables.population import build_composition_table
from clicklr.services.runs.tables.speakers import build_speaker_tables
from clicklr.services.systems import apply_overrides, get_input_columns, needs_transcripts
from clicklr.tables.filters import find_grouping_attributes
from clicklr.tables.performance import TalliesByStage, build_performance_tables
from lr_core.arrays import Floats, Ints
from lr_core.diagnostics.limits import compute_limits, compute_means
from lr_core.validation.ladder import Ladder
from lr_core.validation.pairing import MIN_SPEAKERS, assign_folds


@dataclass(frozen=True)
class RunResult:
    """A validated system, before the gate and before storage.

    Attributes
    ----------
    settings : SystemSettings
        Effective settings. `models` is never empty.
    selection : Selection
        Samples that were paired, and recordings that were excluded.
    models : mapping of str to ModelResult
        Fits and held-out performance by model name, with the primary model first.
    tables : dict of str to DataFrame
        Every table in `RUN_TABLES` that needs neither a lab nor the gate.
    scope : Scope
        Conditions under which the primary model was validated.
    """

    settings: SystemSettings
    selection: Selection
    models: ModelResults
    tables: dict[str, pd.DataFrame]
    scope: Scope

    @property
    def primary(self) -> ModelResult:
        return self.models[self.settings.models[0]]

    @property
    def tallies(self) -> TalliesByStage:
        return {
            (name, stage): tally
            for name, model in self.models.items()
            for stage, tally in zip(STAGES, model.validation.tallies, strict=True)
        }

    @cached_property
    def headline(self) -> Headline:
        name = self.settings.models[0]
        metrics = self.tables["metrics"].set_index(["model", "stage"]).loc[name, "reported"]
        return Headline(
            model=name,
            cllr=metrics["cllr"],
            cllr_low=metrics["cllr_low"],
            cllr_high=metrics["cllr_high"],
            cllr_se=metrics["cllr_se"],
            misleading_same=metrics["misleading_same"],
            misleading_different=metrics["misleading_different"],
            bounds=self.primary.casework_models[()].bounds,
        )

    @property
    def notes(self) -> list[str]:
        """Caveats about the data, the fits and the settings."""
        notes = []
        if self.scope.synthetic:
            notes.append(
                "The population holds synthetic speakers. Its figures say nothing about real speech."
            )
        if self.scope.pairing == "recordings" and not self.scope.sessions_known:
            notes.append(
                f"Casework refuses this run until {MIN_SPEAKERS} speakers have two declared sessions: "
                "recordings from one occasion overestimate performance. Add a `session` column or, if each "
                'recording is a separate occasion, set `sessions = "per-recording"`.'
            )
        notes += [*self.selection.notes, *iter_model_notes(self.models)]
        prior_features = {feature for priors in self.settings.priors.values() for feature in priors}
        if unused_features := sorted(prior_features - set(self.settings.features)):
            notes.append(
                f"The prior given for {format_list(unused_features)} is unused: the run has no such feature."
            )
        return notes


def validate_system(
    population: RecordingSet,
    settings: SystemSettings,
    splitter: Splitter | None,
    executor: Executor,
    *,
    exhaustive: bool = False,
    open_sink: PairSinkFactory | None = None,
    baseline_version: int = 0,
    distinct_recordings: RecordingPairs = (),
) -> RunResult:
    """Fit and cross-validate each model of a system.

    Parameters
    ----------
    population : RecordingSet
        Recordings, with a column for each feature and measurement that the models read.
    settings : SystemSettings
        The system. If it names no model, the default models are used.
    splitter : callable or None
        Maps sorted speaker IDs to folds. None hashes each ID with `settings.seed`.
    executor : Executor
        Runs the fitting and scoring jobs.
    exhaustive : bool, default False
        Score every different-speaker pair, even if there are enough to sample from.
    open_sink : callable, optional
        Opens the sink that receives each model's scored pairs, block by block. By default the pairs
        are only tallied.
    baseline_version : int, default 0
        Recordings added after this population version are tested for drift against the others.
    distinct_recordings : collection of pairs of (speaker, recording), optional
        Recordings that the user declared not to be copies of each other.

    Returns
    -------
    RunResult
        Fitted models, tallies and tables.

    Raises
    ------
    InputError
        If too few speakers remain after filtering, or the data are outside a model's domain.
    """
    settings = apply_overrides(settings, {})
    splitter = splitter or partial(assign_folds, seed=settings.seed)
    selection = run_step(
        select_samples, population, settings, splitter, baseline_version, distinct_recordings
    )
    models = {}
    for name in settings.models:
        cross_validated = run_step(fit_model, name, selection.pairing, settings, executor)
        models[name] = run_step(
            validate_model,
            name,
            cross_validated,
            selection.named_samples,
            executor,
            seed=settings.seed,
            is_primary=name == settings.models[0],
            exhaustive=exhaustive,
            open_sink=open_sink,
        )
    primary = models[settings.models[0]]
    ladder = run_step(validate_lengths, primary.cross_validated, settings, executor)
    models[settings.models[0]] = replace(primary, casework_models=ladder.fold_models)
    tables = run_step(build_tables, settings, selection, models, ladder, baseline_version)
    return RunResult(settings, selection, models, tables, _build_scope(settings, selection))


def build_tables(
    settings: SystemSettings,
    selection: Selection,
    models: ModelResults,
    ladder: Ladder,
    baseline_version: int,
) -> dict[str, pd.DataFrame]:
    """Build the tables of `RunResult` from `selection`, `models` and `ladder`."""
    count_features, _ = get_input_columns(settings, settings.models)
    length_unit = "words" if needs_transcripts(settings.models[:1]) else "minutes"
    performances = {
        (name, stage): performance
        for name, model in models.items()
        for stage, performance in zip(STAGES, model.performances, strict=True)
    }
    return {
        **build_performance_tables(performances),
        **build_model_tables(models, selection.whole_recordings.samples, count_features, settings.seed),
        **build_speaker_tables(selection, models[settings.models[0]], length_unit, settings.seed),
        "drift": build_drift_table(selection, count_features, baseline_version),
        "ladder": build_ladder_table(ladder, length_unit),
        "composition": build_composition_table(selection),
    }


def _compute_range(lengths: Floats | Ints) -> tuple[int, int]:
    return math.floor(lengths.min()), math.ceil(lengths.max())


def _build_scope(settings: SystemSettings, selection: Selection) -> Scope:
    pairing, samples = selection.pairing, selection.pairing.samples
    features, measurements = get_input_columns(settings, settings.models[:1])
    reads_words = needs_transcripts(settings.models[:1])
    minutes = samples.exposure if features or measurements else np.zeros(len(samples))
    conditions = selection.conditions
    same_coder_speakers, different_coder_speakers = conditions.count_speakers_by_coder_match(pairing)
    return Scope(
        description=settings.description,
        features=features,
        measurements=measurements,
        pairing=selection.pairing_kind,
        time_base=selection.time_base,
        sessions_known=selection.has_known_sessions,
        synthetic=selection.has_synthetic_speakers,
        where=settings.where,
        control=settings.control,
        recovered=settings.recovered,
        attributes=find_grouping_attributes(selection.selected_recordings, selection.reportable_attributes),
        control_minutes=_compute_range(minutes[pairing.is_control]),
        recovered_minutes=_compute_range(minutes[pairing.is_recovered]),
        control_words=_compute_range(samples.word_counts[pairing.is_control]) if reads_words else None,
        recovered_words=_compute_range(samples.word_counts[pairing.is_recovered]) if reads_words else None,
        cut_recovered_to=settings.recovered_minutes,
        limits={
            name: compute_limits(means, is_count=name in settings.features)
            for name, means in zip(samples.features, compute_means(samples, settings.features).T, strict=True)
        },
        sessions=settings.sessions,
        match_on=conditions.attributes,
        varying_match_on=conditions.list_varying_attributes(pairing),
        conditions=conditions.list_validated_conditions(pairing),
        same_coder_speakers=same_coder_speakers,
        different_coder_speakers=different_coder_speakers,
        coders=settings.coders,
    )
