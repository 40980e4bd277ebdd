"""The `ingest` use case: the addition of files to a lab's population."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from clicklr.execution.steps import run_step
from clicklr.readers.samples.batch import Batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.sources import TableInput, TableInputs
from clicklr.schemas.errors import InputError
from clicklr.services.population.admission import create_redactor
from clicklr.services.population.batch_changes import compute_batch_changes
from clicklr.services.population.batch_checks import IngestRules
from clicklr.services.population.distinct import DistinctGroups, parse_distinct_groups
from clicklr.services.population.editing import warn_about_outdated_systems
from clicklr.services.population.reading import (
    infer_column_roles,
    list_system_columns,
    read_files,
    resolve_read_options,
)
from clicklr.services.population.results import IngestResult
from clicklr.services.population.source_copies import create_source_copies, iter_batch_texts
from clicklr.services.systems import validate_model_names
from clicklr.storage.lab import SETTINGS_FILE, Lab
from clicklr.storage.population.commit import create_version_manifest, write_version
from clicklr.storage.population.snapshots import PopulationSnapshot, read_snapshot
from clicklr.storage.population.speakers import read_lineage, read_related_snapshot
from clicklr.storage.population.versions import check_erasures_finished, collect_erased_hashes, load_versions
from clicklr.tables.change_set import MINUTES, list_speakers
from clicklr.tables.columns import normalize_value_columns
from clicklr.tables.id_redaction import IdRedactor

MAX_FULLY_READ_ROWS = 200_000
"""An ingest into a larger population reads only the speakers that it concerns."""
TRANSCRIPT_MODEL = "ngram"
"""The primary model of a new lab that is made from utterances."""


def _read_stored_population(
    lab: Lab, batch: Batch, options: ReadOptions, rules: IngestRules, reason: str | None
) -> tuple[PopulationSnapshot, IdRedactor]:
    """Read the population that `batch` is checked against, and find the erased IDs that `batch` contains."""
    versions = load_versions(lab)
    if not versions:
        return PopulationSnapshot(), IdRedactor()
    check_erasures_finished(lab, versions)
    speakers = list_speakers(batch.table, batch.utterances, batch.attributes)
    has_erasures = bool(collect_erased_hashes(versions))
    texts = {reason or "", *chain(*rules.distinct), *iter_batch_texts(batch, options)} if has_erasures else ()
    if versions[-1].minutes + versions[-1].utterances > MAX_FULLY_READ_ROWS and not rules.distinct:
        stored = read_related_snapshot(lab, versions, speakers)
        # Redaction needs every remaining speaker's ID and words.
        if not (redactor := create_redactor(stored, texts, speakers)).ids:
            return stored, redactor
    stored = read_snapshot(lab)
    return stored, create_redactor(stored, texts, speakers)


def _create_lab(lab_path: Path | str, batch: Batch, options: ReadOptions, models: Sequence[str]) -> Lab:
    """Open the lab at `lab_path`, creating it with settings that suit `batch` if it does not exist."""
    has_recordings = len(batch.table) or len(batch.utterances)
    features = [name for name in options.features if name in batch.table or not has_recordings]
    if len(batch.utterances) and not models:
        models = [TRANSCRIPT_MODEL]
    return Lab.create(lab_path, features, options.measurements, models)


def store_batch(
    lab_path: Path | str,
    batch: Batch,
    options: ReadOptions,
    rules: IngestRules,
    *,
    models: Sequence[str],
    reason: str | None,
    dry_run: bool,
) -> IngestResult:
    """Commit `batch` as the next version of the lab at `lab_path`, unless it adds nothing."""
    lab, stored, outcome, redactor = Lab(Path(lab_path)), PopulationSnapshot(), None, IdRedactor()
    if not Lab.exists(lab_path):  # Validate first, so that a rejected batch leaves no directory behind.
        outcome = compute_batch_changes(stored, batch, options, rules)
    with ExitStack() as stack:
        if outcome is None or not dry_run:
            lab = _create_lab(lab_path, batch, options, models)
            stack.enter_context(lab.lock())
            stored, redactor = _read_stored_population(lab, batch, options, rules, reason)
        if outcome is None or stored.versions:  # Another process may have committed in the meantime.
            lineage = read_lineage(lab, stored.versions)
            outcome = compute_batch_changes(stored, batch, options, rules, redactor, lineage)
        is_changed = not outcome.changes.is_empty
        if is_changed:
            source_records, source_copies = create_source_copies(batch, options, redactor)
            columns = set(outcome.result.all_tables[MINUTES])
            if stored.is_partial:
                columns.update(stored.versions[-1].features, stored.versions[-1].measurements)
            version = create_version_manifest(
                stored,
                outcome.changes,
                outcome.result,
                action="ingest",
                reason=reason and redactor.redact_note(reason),
                features=[name for name in options.features if name in columns],
                measurements=[name for name in options.measurements if name in columns],
                sources=source_records,
                columns=dict(options.column_mapping),
            )
            if not dry_run:
                write_version(lab, version, outcome.changes, source_copies)
        else:
            version = stored.versions[-1]
    roles, role_warnings = infer_column_roles(batch, options)
    warnings = [*outcome.warnings, *role_warnings]
    if len(outcome.changes.overwritten):
        warnings += warn_about_outdated_systems(lab)
    return IngestResult.from_version(
        version,
        (redactor.redact_text(str(warning)) for warning in warnings),
        changed=is_changed,
        changes=dict(outcome.changes.counts),
        columns=roles,
        withdrawn_row_count=outcome.withdrawn_row_count,
        dry_run=dry_run,
    )


def _warn_about_unused_names(lab: Lab, names_by_setting: Mapping[str, Sequence[str] | None]) -> list[str]:
    """List the names that no system of the existing `lab` uses, since `ingest` never edits its settings."""
    settings = lab.read_settings()
    systems = [settings.get_system(name) for name in settings.system_names]
    warnings = []
    for key, names in names_by_setting.items():
        used_names = normalize_value_columns(name for system in systems for name in getattr(system, key))
        if unused := [name for name in normalize_value_columns(names or ()) if name not in used_names]:
            warnings.append(f"No system uses {', '.join(unused)} until `{key}` in {SETTINGS_FILE} says so.")
    return warnings


def ingest(
    lab: Path | str,
    files: TableInputs = (),
    *,
    features: Sequence[str] | None = None,
    measurements: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    speakers: TableInput | None = None,
    recording: str | None = None,
    coder: str | None = None,
    session: str | None = None,
    time_base: str | None = None,
    sheet: str | None = None,
    distinct: DistinctGroups | None = None,
    replace: bool = False,
    shorten: bool = False,
    reason: str | None = None,
    dry_run: bool = False,
) -> IngestResult:
    """Add `files` to the population as one new version, creating the lab if it does not exist.

    The call is atomic and idempotent: it stores all files or none, and creates no version if the population
    already holds their content. Rows of withdrawn speakers are skipped.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    files : Path, str, DataFrame or sequence of these
        Tables of counts or utterances, or directories of them. May be empty if `speakers` or `distinct`
        is given.
    features : sequence of str, optional
        Count columns, in addition to those that the lab already has. A new lab stores them in its settings;
        its default is "clicks".
    measurements : sequence of str, optional
        Real-valued columns, in addition to those that the lab already has. A new lab stores them in its
        settings.
    models : sequence of str, optional
        Models for the settings of a new lab, the primary one first. For utterances the default is "ngram".
    speakers : Path, str or DataFrame, optional
        Table with one row of attributes per speaker.
    recording, coder, session : str, optional
        Value for files that lack the column. It must not contradict a column that is present.
    time_base : {"net", "clock"}, optional
        Whether minutes are net speech or clock time, for files that lack the column. The default is the
        time base of the recording's stored coding, or else "net".
    sheet : str, optional
        Worksheet to read from each workbook.
    distinct : sequence of sequence of str, optional
        Groups of similar speaker IDs that are different people, such as ``[["A1", "a1"]]``, or of
        recordings that are not copies of each other, such as ``[["A1/call", "B2/call"]]``.
    replace : bool, default False
        Overwrite stored values that conflict with `files`. Requires `reason`.
    shorten : bool, default False
        Allow a replaced recording to lose minutes. Requires `replace`.
    reason : str, optional
        Text for the version manifest. `replace` and `distinct` require it.
    dry_run : bool, default False
        Check and describe the change, but store nothing.

    Returns
    -------
    IngestResult
        Version number, population size, change counts, column roles and warnings.

    Raises
    ------
    InputError
        If a file or an argument is invalid, or a value conflicts with a stored one and `replace` is False.
    DamageError
        If a stored version is damaged or an erasure is unfinished.
    """
    if replace and not (reason or "").strip():
        raise InputError("`replace=True` needs `reason=`, for the version manifest.", code="invalid_argument")
    if distinct and not (reason or "").strip():
        raise InputError("`distinct=` needs `reason=`, for the version manifest.", code="invalid_argument")
    if shorten and not replace:
        raise InputError("`shorten=True` needs `replace=True`.", code="invalid_argument")
    validate_model_names(models or ())
    existing_lab = Lab.open(lab) if Lab.exists(lab) else None
    defaults = {"recording": recording, "coder": coder, "session": session, "time_base": time_base}
    options = resolve_read_options(existing_lab, features, measurements, sheet, defaults)
    rules = IngestRules(replace, shorten, parse_distinct_groups(distinct), list_system_columns(existing_lab))
    named_columns = [*(features or ()), *(measurements or ())]
    batch = run_step(
        read_files, files, options, speakers, named_columns, allow_empty=bool(distinct and existing_lab)
    )
    result = run_step(
        store_batch, lab, batch, options, rules, models=models or (), reason=reason, dry_run=dry_run
    )
    if existing_lab:
        names_by_setting = {"features": features, "measurements": measurements, "models": models}
        result.warnings.extend(_warn_about_unused_names(existing_lab, names_by_setting))
    return result
