"""The sequence of steps in an erasure. The caller holds all of the lab's locks."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from clicklr.schemas.errors import DamageError, InputError, Problem
from clicklr.services.population.erasure.cases import check_format_1_case, purge_case
from clicklr.services.population.erasure.mutable_files import (
    inspect_untracked_files,
    purge_inbox,
    purge_root_files,
)
from clicklr.services.population.erasure.runs import purge_run
from clicklr.services.population.erasure.scope import ErasureScope
from clicklr.services.population.erasure.versions import purge_renames, purge_version
from clicklr.storage.amendments import amend_directory, resume_amendments
from clicklr.storage.files import check_files, read_manifest, remove_staged_paths, replace_path
from clicklr.storage.lab import Lab, list_committed_directories
from clicklr.storage.population.table_files import RENAMED, get_table_filename
from clicklr.storage.population.versions import (
    get_version_directory,
    list_version_directories,
    load_latest_version,
    load_versions,
)
from clicklr.tables.id_redaction import IdRedactor
from clicklr.tables.speaker_hashes import hash_speaker_id


def prepare_erasure(lab: Lab) -> None:
    """Clean up after killed processes, and raise DamageError now if a damaged case would stop the erasure."""
    for parent in (lab.population_directory, lab.runs_directory, lab.cases_directory):
        remove_staged_paths(parent)
        resume_amendments(lab, parent)
        for directory in list_committed_directories(parent):
            remove_staged_paths(directory)
    try:
        for directory in list_committed_directories(lab.cases_directory):
            check_files(directory)
    except DamageError as error:
        remedy = "Without a backup, move the case out of the lab and run `clicklr acknowledge`."
        raise DamageError([*error.problems, Problem(remedy)]) from None


def _amend_directories(
    lab: Lab,
    directories: Iterable[Path],
    purge: Callable[[Path, ErasureScope], None],
    scope: ErasureScope,
    *,
    drop_damaged: bool = False,
) -> list[Path]:
    version_number = load_latest_version(lab).number
    return [
        path
        for directory in directories
        for path in amend_directory(
            lab, directory, lambda draft: purge(draft, scope), version_number, drop_damaged=drop_damaged
        )
    ]


def _purge_cases(lab: Lab, scope: ErasureScope, redactor: IdRedactor) -> tuple[list[Path], list[Problem]]:
    directories = list_committed_directories(lab.cases_directory)
    purged_paths = _amend_directories(lab, directories, purge_case, scope)
    for directory in directories:
        if (redacted_name := redactor.redact_text(directory.name)) != directory.name:
            replace_path(directory, directory.with_name(redacted_name))
    case_names = {redactor.redact_text(path.parent.name) for path in purged_paths if path.suffix == ".csv"}
    message = "named an erased speaker. It keeps its LR, but may no longer replay."
    return purged_paths, [Problem(f'The case "{name}" {message}') for name in sorted(case_names)]


def _mark_erasure_finished(lab: Lab, speakers: Iterable[str]) -> None:
    """Remove `speakers` from the "unfinished" list of every version manifest."""
    versions = load_versions(lab)
    finished_hashes = set(map(partial(hash_speaker_id, versions[0].salt), speakers))
    for version in versions:
        if finished_hashes.intersection(version.unfinished):
            unfinished = sorted(set(version.unfinished) - finished_hashes)
            directory = get_version_directory(lab, version.number)
            lab.replace_manifest(directory, read_manifest(directory) | {"unfinished": unfinished})


def purge_lab(lab: Lab, scope: ErasureScope) -> tuple[list[str], list[Problem]]:
    """Purge the speakers of `scope` from `lab`. Return the changed paths, relative to the lab, and warnings.

    Raise InputError, leaving the erasure unfinished, if a file may still hold their data.
    """
    redactor, version_directories = (
        scope.create_redactor(load_latest_version(lab).number),
        list_version_directories(lab),
    )
    purged_paths = _amend_directories(lab, version_directories, purge_version, scope)
    # A damaged file of a run cannot be inspected, and a recalibration replaces the run.
    run_directories = list_committed_directories(lab.runs_directory)
    run_paths = _amend_directories(lab, run_directories, purge_run, scope, drop_damaged=True)
    case_paths, case_warnings = _purge_cases(lab, scope, redactor)
    inbox_paths, problems = purge_inbox(lab, redactor)
    purged_paths += [*run_paths, *case_paths, *inbox_paths, *purge_root_files(lab, redactor)]
    problems += inspect_untracked_files(lab, redactor)
    for directory in list_committed_directories(lab.cases_directory):
        problems += check_format_1_case(lab, directory, scope)
    if problems:
        remedy = "Everything else was purged. After that, run this command again to finish the erasure."
        raise InputError([*problems, *case_warnings, Problem(remedy)])
    rename_directories = [
        path for path in version_directories if (path / get_table_filename(RENAMED)).exists()
    ]
    purged_paths += _amend_directories(lab, rename_directories, purge_renames, scope)
    _mark_erasure_finished(lab, scope.retired_ids)
    relative_paths = (redactor.redact_text(path.relative_to(lab.root).as_posix()) for path in purged_paths)
    return list(dict.fromkeys(relative_paths)), case_warnings
