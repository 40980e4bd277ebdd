"""List the files in a directory, and detect which of them are completely written."""

import os
import stat
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

lazy import psutil

DEFAULT_SETTLE_SECONDS = 20
"""Time for which a file must be unchanged."""
_TRUNCATED_SETTLE_FACTOR = 6
_OPEN_FILE_TIMEOUT_SECONDS = 3600
"""Age at which a file is ingested even if it appears to be open, because a lock file outlives a crash."""

_IGNORED_PREFIXES = (".", "~$", "__macosx")
_IGNORED_NAMES = ("thumbs.db", "desktop.ini")
_IGNORED_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", "~")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".vtt", ".srt", ".cha", ".textgrid")


@dataclass(frozen=True)
class FileSnapshot:
    """A path and its `lstat` result at the time of the scan."""

    path: Path
    stat_result: os.stat_result

    @classmethod
    def from_path(cls, path: Path) -> Self:
        return cls(path, path.lstat())

    @property
    def is_regular_file(self) -> bool:
        return stat.S_ISREG(self.stat_result.st_mode)

    @property
    def change_time(self) -> float:
        # A copy can preserve the original's mtime, but not its ctime.
        return max(self.stat_result.st_mtime, self.stat_result.st_ctime)

    def is_unchanged_at(self, path: Path) -> bool:
        """Return whether `path` is this file, with no write since the snapshot."""
        try:
            current_stat = path.lstat()
        except FileNotFoundError:
            return False
        return all(
            getattr(current_stat, field) == getattr(self.stat_result, field)
            for field in ("st_ino", "st_size", "st_mtime_ns")
        )


def _is_ignored(name: str) -> bool:
    name = name.lower()
    return name.startswith(_IGNORED_PREFIXES) or name.endswith(_IGNORED_SUFFIXES) or name in _IGNORED_NAMES


def scan_directory(
    directory: Path, excluded_directories: Collection[Path] = ()
) -> tuple[list[FileSnapshot], list[OSError]]:
    """Return the data files under `directory` and the errors of the scan, without following symlinks."""
    snapshots: list[FileSnapshot] = []
    errors: list[OSError] = []
    for parent, directory_names, file_names in directory.walk(on_error=errors.append):
        directory_names[:] = [
            name
            for name in directory_names
            if not _is_ignored(name) and parent / name not in excluded_directories
        ]
        for name in file_names:
            if _is_ignored(name):
                continue
            try:
                snapshots.append(FileSnapshot.from_path(parent / name))
            except OSError as error:
                errors.append(error)
    return snapshots, [error for error in errors if not isinstance(error, FileNotFoundError)]


def _is_truncated(snapshot: FileSnapshot) -> bool:
    """Return whether the file is empty or is text without a final newline.

    A stalled copy nearly always ends this way, and its last count can then be missing a digit.
    """
    size = snapshot.stat_result.st_size
    if size == 0:
        return True
    if snapshot.is_regular_file and snapshot.path.suffix.lower() in _TEXT_SUFFIXES:
        with suppress(OSError), snapshot.path.open("rb") as file:
            file.seek(max(0, size - 2))
            # In UTF-16 LE a NUL byte follows the newline.
            return not file.read(2).removesuffix(b"\0").endswith((b"\n", b"\r"))
    return False


def _find_files_open_for_writing() -> set[Path]:
    """Inspect the processes that this user may read. psutil reports a file's open mode only on Linux."""
    if not psutil.LINUX:
        return set()
    return {
        Path(open_file.path)
        for process in psutil.process_iter(["open_files"])
        for open_file in process.info["open_files"] or ()
        if open_file.mode != "r"
    }


def _has_office_lock(path: Path) -> bool:
    lock_names = (f"~${path.name}", f".~lock.{path.name}#")
    return any(os.path.lexists(path.parent / name) for name in lock_names)


def _compute_wait_seconds(snapshot: FileSnapshot, settle: float) -> float:
    required_seconds = settle * _TRUNCATED_SETTLE_FACTOR if _is_truncated(snapshot) else settle
    # A timestamp from another machine's clock can be in the future.
    return min(required_seconds, snapshot.change_time + required_seconds - time.time())


def wait_for_stable_files(snapshots: Sequence[FileSnapshot], settle: float) -> list[FileSnapshot]:
    """Sleep until all `snapshots` are `settle` seconds old, and return the unchanged, closed files."""
    if not snapshots:
        return []
    time.sleep(max(0, *(_compute_wait_seconds(snapshot, settle) for snapshot in snapshots)))
    open_paths = _find_files_open_for_writing()

    def is_open(snapshot: FileSnapshot) -> bool:
        is_recent = time.time() - snapshot.stat_result.st_mtime < _OPEN_FILE_TIMEOUT_SECONDS
        return is_recent and (snapshot.path.resolve() in open_paths or _has_office_lock(snapshot.path))

    return [
        snapshot
        for snapshot in snapshots
        if snapshot.is_unchanged_at(snapshot.path) and not is_open(snapshot)
    ]
