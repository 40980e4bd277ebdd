"""Held-out models of a lab's latest population, for the tools that examine it."""

from functools import partial
from typing import NamedTuple

from clicklr.execution.executor import create_executor
from clicklr.execution.steps import run_step
from clicklr.schemas.settings import SystemSettings
from clicklr.services.runs.model_results import fit_model
from clicklr.services.runs.selection.samples import Selection, select_samples
from clicklr.services.systems import get_input_columns, needs_transcripts
from clicklr.storage.lab import Lab
from clicklr.storage.population import load_latest_version, load_population, read_distinct_pairs
from clicklr.storage.runs.run import Run
from clicklr.storage.runs.system_file import load_fits
from lr_core import METHOD_VERSION
from lr_core.models.ngram.training import MIN_WORD_COUNT
from lr_core.validation.cross_validation import FoldModels
from lr_core.validation.pairing import assign_folds


class HeldOutModels(NamedTuple):
    selection: Selection
    fold_models: FoldModels


def _load_run_models(lab: Lab, system_name: str, system: SystemSettings, version_number: int) -> FoldModels:
    """Return the primary fits of the latest run, or none if its population, settings or method differ."""
    if runs := Run.find_all(lab, system_name):
        manifest = runs[-1].manifest
        run_inputs = manifest.population.version, manifest.settings, manifest.method_version
        if run_inputs == (version_number, system, METHOD_VERSION):
            return load_fits(runs[-1], system.models[0])
    return {}


def load_held_out_models(lab: Lab, system_name: str, system: SystemSettings) -> HeldOutModels:
    """Load the fits of the primary model of `system` or, if no run has them, fit it without storing a run.

    The selection is wider than that of a run: it has every recording that the fits can score.
    """
    version = load_latest_version(lab)
    features, measurements = get_input_columns(system, system.models)
    population = load_population(
        lab,
        version,
        features,
        measurements,
        system.coders,
        include_transcripts=needs_transcripts(system.models),
    )
    splitter = partial(assign_folds, seed=system.seed)
    distinct_recordings = read_distinct_pairs(lab, version.number).recordings

    def select_recordings(settings: SystemSettings) -> Selection:
        return run_step(
            select_samples, population, settings, splitter, distinct_recordings=distinct_recordings
        )

    fold_models = _load_run_models(lab, system_name, system, version.number)
    if not fold_models:
        pairing = select_recordings(system).pairing
        with create_executor() as executor:
            fold_models = run_step(fit_model, system.models[0], pairing, system, executor).fold_models
    relaxed = {
        "min_words": min(system.min_words, MIN_WORD_COUNT),
        "match_on": (),
        "sessions": "per-recording",
    }
    return HeldOutModels(select_recordings(system.model_copy(update=relaxed)), fold_models)
