"""The `export` use case: the population, or a run's LRs recomputed from its compact form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clicklr.execution.executor import create_executor
from clicklr.schemas.errors import InputError
from clicklr.services.runs.lookup import resolve_run
from clicklr.storage.lab import Lab
from clicklr.storage.outputs.exports import TABLE_SUFFIXES, export_matrix, export_pairs, export_text_table
from clicklr.storage.outputs.paths import check_not_ingested, validate_output_path
from clicklr.storage.population import load_latest_version, read_population_table
from clicklr.storage.population.loading import TableKind
from clicklr.storage.runs.run import Run
from clicklr.storage.runs.system_file import load_fits
from clicklr.tables.named_samples import NamedSamples
from lr_core.arrays import Floats
from lr_core.validation.blocks import Block, BlockJob, make_all_blocks
from lr_core.validation.calibrated_model import REPORTED
from lr_core.validation.cross_validation import CrossValidatedModel, FoldModels
from lr_core.validation.pairing import Pairing

MAX_MATRIX_SIDE = 10_000


@dataclass(frozen=True)
class ExportResult:
    """An exported table.

    Attributes
    ----------
    out : Path
        File that was written.
    run : Path or None
        Directory of the exported run. None for a population.
    model : str or None
        Name of the exported model. None for a population.
    rows : int
        Number of rows in `out`.
    version : int
        Population version that was exported, or that the run read.
    """

    out: Path
    run: Path | None
    model: str | None
    rows: int
    version: int


def export(
    lab: Path | str,
    out: Path | str,
    *,
    run: Path | str | None = None,
    system: str | None = None,
    model: str | None = None,
    matrix: bool = False,
    speakers: Sequence[str] | None = None,
    population: bool = False,
    version: int | None = None,
    kind: TableKind | None = None,
) -> ExportResult:
    """Write the held-out LRs of a run, or the population, as CSV or Parquet.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    out : Path or str
        Output file, ending in .csv or .parquet.
    run : Path or str, optional
        Name or directory of the run. The default is the system's current run, or else its latest.
    system : str, optional
        Name of the system. The default is "default", or the lab's only system.
    model : str, optional
        Name of the model. The default is the run's primary model.
    matrix : bool, default False
        Write the control × recovered matrix of reported log10 LRs instead of one row per pair.
    speakers : sequence of str, optional
        Write only the pairs among these speakers.
    population : bool, default False
        Write the population, as a table that `ingest` reads back, instead of a run's LRs.
    version : int, optional
        With `population`, the version to write. The default is the latest.
    kind : {"counts", "utterances"}, optional
        With `population`, the table to write. The default is "counts", unless the lab has only utterances.

    Returns
    -------
    ExportResult
        Output path, run, model and row count.

    Raises
    ------
    InputError
        If the run, model or a speaker is unknown, `out` is not a valid destination, an erasure deleted
        the model's fits, or the matrix would exceed 10,000 samples a side.
    DamageError
        If a file of the run does not match its hash.
    """
    opened_lab, output_path = Lab.open(lab), validate_output_path(out, TABLE_SUFFIXES)
    check_not_ingested(opened_lab, output_path)
    if population:
        run_arguments = {
            "run": run,
            "system": system,
            "model": model,
            "matrix": matrix,
            "speakers": speakers or None,
        }
        _reject_arguments(run_arguments, "with `population=True`")
        return _export_population(opened_lab, output_path, version, kind)
    _reject_arguments({"version": version, "kind": kind}, "without `population=True`")
    source_run = resolve_run(opened_lab, run, system)
    model = model or source_run.manifest.settings.models[0]
    fold_models = _load_fold_models(source_run, model)
    named_samples = _load_samples(source_run, [speakers] if isinstance(speakers, str) else speakers)
    pairing = named_samples.pairing
    side_length = max(pairing.is_control.sum(), pairing.is_recovered.sum())
    if matrix and side_length > MAX_MATRIX_SIDE:
        raise InputError(
            f"The matrix would have {side_length:,} samples a side; the limit is {MAX_MATRIX_SIDE:,}. "
            "Select speakers with `speakers=`, or export pairs.",
            code="matrix_too_large",
        )

    cross_validated = CrossValidatedModel.from_fold_models(fold_models, pairing)
    blocks = make_all_blocks(pairing, cross_validated.profiles)
    with create_executor() as executor:
        mapper = executor.create_mapper("Exporting")
        block_stages = mapper(BlockJob.compute_stages, cross_validated.make_block_jobs(blocks), len(blocks))
        scored_blocks = zip(blocks, block_stages, strict=True)
        if matrix:
            row_count = export_matrix(output_path, named_samples, _assemble_matrix(pairing, scored_blocks))
        else:
            row_count = export_pairs(output_path, named_samples, scored_blocks)
    return ExportResult(
        out=output_path,
        run=source_run.directory,
        model=model,
        rows=row_count,
        version=source_run.manifest.population.version,
    )


def _export_population(
    lab: Lab, output_path: Path, version: int | None, kind: TableKind | None
) -> ExportResult:
    number = load_latest_version(lab).number if version is None else version
    row_count = export_text_table(output_path, read_population_table(lab, number, kind=kind))
    return ExportResult(out=output_path, run=None, model=None, rows=row_count, version=number)


def _reject_arguments(arguments: Mapping[str, object], condition: str) -> None:
    """Raise InputError for the first of `arguments` that is set, because it is invalid under `condition`."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise InputError(f"`{name}=` cannot be used {condition}.", code="invalid_argument")


def _load_fold_models(run: Run, model: str) -> FoldModels:
    model_names = run.manifest.settings.models
    if model not in model_names:
        raise InputError(
            f'The run has no model "{model}". Its models are: {", ".join(model_names)}.', code="unknown_model"
        )
    if not (fold_models := load_fits(run, model)):
        raise InputError(
            f"The fit of {model} contained an erased speaker's values and was deleted. "
            "Run `clicklr recalibrate` first.",
            code="erased_model",
        )
    return fold_models


def _load_samples(run: Run, speakers: Sequence[str] | None) -> NamedSamples:
    named_samples = run.read_named_samples()
    if not speakers:
        return named_samples
    if unknown_speakers := sorted(set(speakers) - set(named_samples.names["speaker"])):
        raise InputError(
            f'The run {run.name} has no speaker "{unknown_speakers[0]}".', code="unknown_speaker"
        )
    return named_samples.select_speakers(speakers)


def _assemble_matrix(pairing: Pairing, scored_blocks: Iterable[tuple[Block, Floats]]) -> Floats:
    """Arrange the reported log10 LRs of `scored_blocks` as a matrix, with NaN where there is no pair."""
    row_index, column_index = np.cumsum(pairing.is_control) - 1, np.cumsum(pairing.is_recovered) - 1
    matrix = np.full((row_index[-1] + 1, column_index[-1] + 1), np.nan)
    for block, stages in scored_blocks:
        control, recovered = block.control.sample_indices, block.recovered.sample_indices
        log10_lr = stages[REPORTED][
            np.ix_(block.control.profile_group_index, block.recovered.profile_group_index)
        ]
        is_pair = pairing.is_different_pair(control[:, None], recovered)
        rows, columns = block.find_same_speaker_pairs()
        is_pair[rows, columns] = pairing.is_same_pair(control[rows], recovered[columns])
        log10_lr[~is_pair] = np.nan
        matrix[np.ix_(row_index[control], column_index[recovered])] = log10_lr
        if pairing.is_symmetric:
            matrix[np.ix_(row_index[recovered], column_index[control])] = log10_lr.T
    return matrix
