"""Ingest the files in the inbox one at a time, and write a receipt for each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clicklr.execution.errors import format_error
from clicklr.execution.steps import run_step
from clicklr.schemas.errors import ClicklrError, InputError
from clicklr.services.inbox.receipts import format_acceptance, format_rejection
from clicklr.storage.files import hash_file
from clicklr.storage.inbox.claims import ClaimedFile, recover_claims, scan_inbox
from clicklr.storage.inbox.scanning import FileSnapshot, wait_for_stable_files
from clicklr.storage.lab import Lab
lazy from clicklr.services.population.erasure.mutable_files import purge_rejected_file
lazy from clicklr.services.population.ingest import ingest
lazy from clicklr.storage.population import get_version_directory, load_versions

_STRING_OPTIONS = ("recording", "coder", "session", "time_base", "sheet")
_LIST_OPTIONS = ("features", "measurements")
_READ_ERROR_CODES = ("transient_io_error", "unreadable_file")
_DIRECTORY_OPTIONS = (*_STRING_OPTIONS, *_LIST_OPTIONS)


@dataclass(frozen=True)
class FileOutcome:
    """An accepted or rejected file.

    Attributes
    ----------
    file : Path
        Path at which the file was submitted, relative to the inbox.
    note : Path
        Path of its receipt.
    """

    file: Path
    note: Path


@dataclass
class InboxSummary:
    """The outcomes of one pass over the inbox."""

    accepted: list[FileOutcome] = field(default_factory=list)
    rejected: list[FileOutcome] = field(default_factory=list)
    waiting: list[Path] = field(default_factory=list)
    """Files that are still being written."""
    problems: list[str] = field(default_factory=list)
    """Errors that a file's content did not cause. The next tick retries such a file."""


def process_inbox(lab: Lab, settle: float) -> InboxSummary:
    """Ingest each file that is unchanged for `settle` seconds. The caller must hold the "inbox" lock."""
    summary = InboxSummary()
    files: list[ClaimedFile | FileSnapshot] = [
        *recover_claims(lab),
        *run_step(find_stable_files, lab, settle, summary),
    ]
    for file in files:
        if isinstance(file, ClaimedFile):
            submitted_path = file.submitted_path
        else:
            submitted_path = file.path.relative_to(lab.inbox_directory)
        try:
            if isinstance(file, ClaimedFile):
                _process_file(lab, file, FileSnapshot.from_path(file.path), summary)
            elif file.is_unchanged_at(file.path):
                _process_file(lab, ClaimedFile.from_submitted_path(lab, file.path), file, summary)
            elif file.path.exists():
                summary.waiting.append(submitted_path)
        except (ClicklrError, OSError) as error:
            summary.problems.append(
                f"{submitted_path} was not ingested, and the next tick will retry it. {format_error(error)}"
            )
    return summary


def find_stable_files(lab: Lab, settle: float, summary: InboxSummary) -> list[FileSnapshot]:
    """Return the complete files in ingest order, and record the others in `summary`.

    The order is oldest first, except that files under `recording=2/` or `coder=B/` follow the files with
    fewer options, which they extend.
    """
    snapshots, errors = scan_inbox(lab)
    stable_snapshots = wait_for_stable_files(snapshots, settle)
    unstable_paths = {file.path for file in snapshots} - {file.path for file in stable_snapshots}
    summary.waiting += sorted(path.relative_to(lab.inbox_directory) for path in unstable_paths)
    summary.problems += [f"Part of the inbox cannot be read. {error}" for error in errors]
    return sorted(
        stable_snapshots,
        key=lambda file: (str(file.path.parent).count("="), file.stat_result.st_mtime, file.path),
    )


def parse_directory_options(submitted_path: Path) -> dict[str, Any]:
    """Return the arguments of `ingest` that the `key=value` directories in `submitted_path` specify."""
    options: dict[str, Any] = {}
    for directory_name in submitted_path.parent.parts:
        key, separator, value = (part.strip() for part in directory_name.partition("="))
        if not separator:
            continue
        key = key.lower().replace("-", "_").replace(" ", "_")
        if key not in _DIRECTORY_OPTIONS:
            allowed_keys = ", ".join(f"{option}=" for option in _DIRECTORY_OPTIONS)
            message = f'The directory "{directory_name}" is not an option. The options are {allowed_keys}.'
        elif key in options:
            message = f"Two directories in the file's path set {key}. Remove one of them."
        elif not value:
            message = f'The directory "{directory_name}" needs a value after the "=".'
        else:
            options[key] = value if key in _STRING_OPTIONS else [item.strip() for item in value.split(",")]
            continue
        raise InputError(message, code="invalid_directory_option")
    return options


def _process_file(lab: Lab, claim: ClaimedFile, snapshot: FileSnapshot, summary: InboxSummary) -> None:
    """Ingest `claim` and record its outcome, or release it if it differs from `snapshot` at any point."""
    if snapshot.is_unchanged_at(claim.path):
        try:
            if not snapshot.is_regular_file:
                raise InputError(
                    "This is a symbolic link or a device. Copy the file itself into the inbox.",
                    code="not_a_regular_file",
                )
            result = ingest(lab.root, [claim.path], **parse_directory_options(claim.submitted_path))
        except Exception as error:
            if _is_infrastructure_error(lab, error):
                claim.release_claim()
                raise
            if snapshot.is_unchanged_at(claim.path):
                receipt_path = run_step(reject_file, lab, claim, format_rejection(claim, error))
                summary.rejected.append(FileOutcome(claim.submitted_path, receipt_path))
                return
        else:
            copy_version = _find_version_with_copy(lab, claim.path)
            if snapshot.is_unchanged_at(claim.path):
                # A file with rows of a withdrawn speaker must not be archived in the lab.
                keep_file = not (result.changed or copy_version or result.withdrawn_row_count)
                receipt = format_acceptance(claim, result, copy_version, keep_file=keep_file)
                receipt_path = run_step(accept_file, claim, receipt, keep_file=keep_file)
                summary.accepted.append(FileOutcome(claim.submitted_path, receipt_path))
                return
    summary.waiting.append(claim.release_claim().relative_to(lab.inbox_directory))


def accept_file(claim: ClaimedFile, receipt: str, *, keep_file: bool) -> Path:
    return claim.record_outcome("accepted", receipt, keep_file=keep_file)


def reject_file(lab: Lab, claim: ClaimedFile, receipt: str) -> Path:
    """Archive `claim` with `receipt`, and remove any erased speaker from both."""
    receipt_path = claim.record_outcome("rejected", receipt, keep_file=True)
    purge_rejected_file(lab, receipt_path.with_suffix(""), receipt_path)
    return receipt_path


def _is_infrastructure_error(lab: Lab, error: Exception) -> bool:
    """Return whether `error` comes from the disk, the store or the settings, and not from the file."""
    if isinstance(error, InputError):
        paths = [Path(problem.file) for problem in error.problems if problem.file]
        # A read error says nothing about the content: a virus scanner or a share can cause any errno.
        return any(problem.code in _READ_ERROR_CODES for problem in error.problems) or any(
            path.is_relative_to(lab.root) and not path.is_relative_to(lab.inbox_directory) for path in paths
        )
    return isinstance(error, ClicklrError | OSError)


def _find_version_with_copy(lab: Lab, path: Path) -> int | None:
    """Return the number of the first version that stores a byte-identical copy of `path`."""
    file_hash = hash_file(path)
    for version in load_versions(lab):
        copies = (
            get_version_directory(lab, version.number) / name
            for name, recorded_hash in version.files.items()
            if recorded_hash == file_hash
        )
        if any(copy.is_file() and hash_file(copy) == file_hash for copy in copies):
            return version.number
    return None
