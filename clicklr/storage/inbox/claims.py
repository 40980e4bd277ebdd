"""The states of an inbox file. Each transition is one rename, so a crash leaves the file at exactly one path.

    inbox/coder=B/march.csv                      submitted
    inbox/.taken/CLAIM_ID/coder=B/march.csv      claimed, so that a new march.csv is a separate file
    inbox/accepted/CLAIM_ID_march.csv.txt        accepted: its receipt
    inbox/rejected/CLAIM_ID_march.csv(.txt)      rejected: the file and its receipt

The caller must hold the lab's "inbox" lock.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Literal, Self

from clicklr.storage.files import remove_path, remove_staged_paths, replace_path, write_atomically
from clicklr.storage.inbox.log import LOG_DIRECTORY
from clicklr.storage.inbox.scanning import FileSnapshot, scan_directory
from clicklr.storage.lab import Lab

type OutcomeDirectory = Literal["accepted", "rejected"]
_OUTCOME_DIRECTORIES: tuple[OutcomeDirectory, ...] = ("accepted", "rejected")
_CLAIMS_DIRECTORY = ".taken"
_MAX_STEM_BYTES = 150
_MAX_SUFFIX_LENGTH = 10


def scan_inbox(lab: Lab) -> tuple[list[FileSnapshot], list[OSError]]:
    """Return the submitted files in the inbox of `lab`, and the errors of the scan."""
    excluded_directories = [lab.inbox_directory / name for name in (*_OUTCOME_DIRECTORIES, LOG_DIRECTORY)]
    return scan_directory(lab.inbox_directory, excluded_directories)


def _truncate_filename(path: Path) -> str:
    """Shorten the name of `path`, so that it stays valid with a claim id and a receipt's suffix added."""
    stem = os.fsencode(path.stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
    return stem + path.suffix[:_MAX_SUFFIX_LENGTH]


def _remove_empty_directories(root: Path) -> None:
    for directory, _, _ in root.walk(top_down=False):
        with suppress(OSError):
            directory.rmdir()


@dataclass(frozen=True)
class ClaimedFile:
    """A file that was moved to the claims directory and has no receipt yet."""

    inbox_directory: Path
    claim_id: str
    submitted_path: Path
    """Original path, relative to `inbox_directory`."""

    @property
    def _claim_directory(self) -> Path:
        return self.inbox_directory / _CLAIMS_DIRECTORY / self.claim_id

    @property
    def path(self) -> Path:
        return self._claim_directory / self.submitted_path

    @property
    def _archive_name(self) -> str:
        return f"{self.claim_id}_{_truncate_filename(self.submitted_path)}"

    @classmethod
    def from_submitted_path(cls, lab: Lab, path: Path) -> Self:
        """Claim the file at `path` by moving it, under an unused claim id."""
        timestamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
        submitted_path = path.relative_to(lab.inbox_directory)
        candidates = (cls(lab.inbox_directory, f"{timestamp}-{index}", submitted_path) for index in count(1))
        claim = next(candidate for candidate in candidates if not candidate._has_path_conflict())
        try:
            claim.path.parent.mkdir(parents=True)
            replace_path(path, claim.path)
        finally:
            _remove_empty_directories(claim._claim_directory)
        return claim

    def _get_archive_path(self, outcome: OutcomeDirectory) -> Path:
        return self.inbox_directory / outcome / self._archive_name

    def _get_receipt_path(self, outcome: OutcomeDirectory) -> Path:
        return self.inbox_directory / outcome / f"{self._archive_name}.txt"

    def _has_path_conflict(self) -> bool:
        paths = [self._claim_directory]
        for outcome in _OUTCOME_DIRECTORIES:
            paths += [self._get_archive_path(outcome), self._get_receipt_path(outcome)]
        return any(map(os.path.lexists, paths))

    def _remove_stale_receipts(self) -> None:
        """Remove the receipts of an interrupted attempt, whose outcome can differ from this one."""
        for outcome in _OUTCOME_DIRECTORIES:
            self._get_receipt_path(outcome).unlink(missing_ok=True)

    def record_outcome(self, outcome: OutcomeDirectory, receipt: str, *, keep_file: bool) -> Path:
        """Write `receipt` and return its path; then archive the file if `keep_file`, or else delete it."""
        receipt_path = self._get_receipt_path(outcome)
        receipt_path.parent.mkdir(exist_ok=True)
        self._remove_stale_receipts()
        write_atomically(receipt_path, receipt.encode(errors="backslashreplace"))
        if keep_file:
            replace_path(self.path, self._get_archive_path(outcome))
        else:
            remove_path(self.path)
        _remove_empty_directories(self._claim_directory)
        return receipt_path

    def release_claim(self) -> Path:
        """Move the file back to `submitted_path`, or beside it if a new file is there. Return its path."""
        destination = self.inbox_directory / self.submitted_path
        destination.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(destination):
            destination = destination.with_name(self._archive_name)
        self._remove_stale_receipts()
        replace_path(self.path, destination)
        _remove_empty_directories(self._claim_directory)
        return destination


def recover_claims(lab: Lab) -> list[ClaimedFile]:
    """Return the files that an interrupted tick had claimed, and remove its temporary files."""
    for outcome in _OUTCOME_DIRECTORIES:
        remove_staged_paths(lab.inbox_directory / outcome)
    claims_root = lab.inbox_directory / _CLAIMS_DIRECTORY
    _remove_empty_directories(claims_root)
    relative_paths = sorted(
        (parent / name).relative_to(claims_root) for parent, _, names in claims_root.walk() for name in names
    )
    return [
        ClaimedFile(lab.inbox_directory, path.parts[0], Path(*path.parts[1:]))
        for path in relative_paths
        if len(path.parts) > 1
    ]


def list_rejections(lab: Lab) -> dict[str, Path]:
    """Return each receipt in inbox/rejected by claim id, oldest first."""
    receipts = {}
    # A receipt's name extends its file's name, so it is the last name of its claim.
    for path in sorted(lab.inbox_directory.glob("rejected/[0-9]*_*.txt")):
        receipts[path.name.partition("_")[0]] = path
    return receipts
