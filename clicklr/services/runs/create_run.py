"""Creation of a run in a lab: load the population, validate the system, apply the gate, save the result."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from clicklr.execution.executor import create_executor
from clicklr.execution.processes import ProcessPool
from clicklr.execution.steps import run_step
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.run_manifest import RunManifest
from clicklr.services.run_report import write_report
from clicklr.services.runs.gate.candidate import Candidate
from clicklr.services.runs.gate.checks import apply_gate
from clicklr.services.runs.manifest import build_history_table, build_manifest
from clicklr.services.runs.plan import RunPlan
from clicklr.services.runs.tables.population import build_source_table
from clicklr.services.runs.validate_system import RunResult, validate_system
from clicklr.services.systems import build_model_components, get_input_columns, needs_transcripts
from clicklr.storage.population import load_versions, read_distinct_pairs
from clicklr.storage.population.loading import select_recordings
from clicklr.storage.population.snapshots import read_snapshot
from clicklr.storage.population.versions import check_erasures_finished
from clicklr.storage.runs.pair_files import PairSink, open_pair_sink
from clicklr.storage.runs.run import Run, generate_run_name, write_run_manifest, write_tables
from clicklr.storage.runs.system_file import write_system_file
from clicklr.tables.agreement import build_agreement_table
from clicklr.tables.named_samples import NamedSamples


def create_run(plan: RunPlan, process_pool: ProcessPool | None = None) -> Run:
    """Compute the run that `plan` describes, and commit its directory atomically."""
    system, current_run = plan.system, plan.current_run
    build_model_components(system)  # Rejects an invalid model before any data are loaded.
    population, agreement = run_step(load_population, plan)
    baseline_version = current_run.manifest.population.version if current_run else plan.version.number - 1

    run = Run(plan.lab.runs_directory / generate_run_name(plan.lab, plan.system_name))
    with plan.lab.commit_directory(run.directory) as staged_directory:
        with create_executor(plan.settings.dask_scheduler, process_pool) as executor:
            result = validate_system(
                population,
                system,
                splitter=None,
                executor=executor,
                exhaustive=plan.exhaustive,
                open_sink=partial(_open_model_sink, plan, staged_directory),
                baseline_version=baseline_version,
                distinct_recordings=read_distinct_pairs(plan.lab, plan.version.number).recordings,
            )
            gate = run_step(apply_gate, _create_candidate(plan, result))
        manifest = build_manifest(plan, run.name, result, gate.checks)
        lab_tables = {
            "agreement": agreement,
            "flagged": gate.flagged,
            "history": build_history_table(plan, manifest),
            "sources": build_source_table(result.selection, load_versions(plan.lab)),
        }
        save_run(replace(result, tables=result.tables | lab_tables), manifest, staged_directory, process_pool)
    return run


def load_population(plan: RunPlan) -> tuple[RecordingSet, pd.DataFrame]:
    """Load the coding of each recording that `plan`'s system uses, and the agreement between all codings."""
    system = plan.system
    features, measurements = get_input_columns(system, system.models)
    check_erasures_finished(plan.lab, load_versions(plan.lab))
    snapshot = read_snapshot(plan.lab, plan.version.number)
    population = select_recordings(
        snapshot, features, measurements, system.coders, include_transcripts=needs_transcripts(system.models)
    )
    return population, build_agreement_table(snapshot.table, features, measurements)


def save_run(
    result: RunResult, manifest: RunManifest, directory: Path, process_pool: ProcessPool | None = None
) -> None:
    """Write the tables, models and report of `result` to `directory`, followed by `manifest`."""
    casework_models = {name: model.casework_models for name, model in result.models.items()}
    run_step(write_tables, directory, result.tables)
    run_step(write_system_file, directory, manifest, result.scope, casework_models)
    run_step(
        write_report,
        directory,
        manifest,
        result.tables,
        result.tallies,
        process_pool.map if process_pool else map,
    )
    run_step(write_run_manifest, directory, manifest)


def _create_candidate(plan: RunPlan, result: RunResult) -> Candidate:
    if plan.is_study:  # A study may select another population, so it is not compared with the current run.
        return Candidate(result)
    if plan.current_run is None:
        return Candidate(result, has_lost_current_run=plan.lab.has_lost_current_run(plan.system_name))
    has_same_inputs = plan.current_run.manifest.fingerprint == plan.fingerprint
    return Candidate(result, plan.current_run, has_same_inputs=has_same_inputs)


def _open_model_sink(
    plan: RunPlan, run_directory: Path, model_name: str, named_samples: NamedSamples
) -> AbstractContextManager[PairSink | None]:
    if not plan.should_write_pairs(named_samples.pairing.pair_count):
        return nullcontext()
    return open_pair_sink(run_directory / "pairs" / f"model={model_name}", named_samples)
