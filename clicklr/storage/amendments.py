"""Crash-safe modification of a committed version, run or case. Only an erasure does this.

A draft with the new manifest and all changed files is written beside the directory. They replace the
old files one by one, while the manifest accepts both hashes of each. After an interruption at any point, the
directory still verifies and `resume_amendments` completes the replacement.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from clicklr.schemas.errors import DamageError
from clicklr.storage.files import (
    MANIFEST_FILE,
    check_files,
    fsync_path,
    hash_directory_files,
    read_manifest,
    replace_path,
    stage_directory,
    write_manifest,
)
from clicklr.storage.lab import Lab

_DRAFT_PREFIX = ".amended-"


class _UnchangedError(Exception):
    """Raised inside `stage_directory` to discard a draft that equals the original."""


def _apply_draft(lab: Lab, draft: Path) -> None:
    """Move the files of `draft` into the directory that it amends, the manifest last."""
    directory = draft.with_name(draft.name.removeprefix(_DRAFT_PREFIX))
    if (draft / MANIFEST_FILE).exists() and directory.is_dir():
        manifest = read_manifest(directory)
        old_hashes, new_hashes = manifest["files"], read_manifest(draft)["files"]
        write_manifest(directory, manifest | {"erasing": {name: new_hashes.get(name) for name in old_hashes}})
        for name in old_hashes.keys() - new_hashes.keys():
            (directory / name).unlink(missing_ok=True)
        for name, new_hash in new_hashes.items():
            if new_hash != old_hashes.get(name) and (draft / name).exists():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                replace_path(draft / name, directory / name)
        for parent in {(directory / name).parent for name in (*old_hashes, *new_hashes)}:
            if parent.is_dir():
                fsync_path(parent)
        lab.replace_manifest(directory, read_manifest(draft))
        # Without its manifest, a partly removed draft is never applied again.
        (draft / MANIFEST_FILE).unlink()
    shutil.rmtree(draft)


def resume_amendments(lab: Lab, parent: Path) -> None:
    """Apply the drafts that killed processes left in `parent`. The caller holds its write lock."""
    for draft in list(parent.glob(_DRAFT_PREFIX + "*")):
        _apply_draft(lab, draft)


def amend_directory(
    lab: Lab,
    directory: Path,
    edit: Callable[[Path], None],
    version_number: int,
    *,
    drop_damaged: bool = False,
) -> list[Path]:
    """Call `edit` on a copy of `directory`, apply the result, and return the paths that changed.

    `version_number` is the erasure's population version, which is appended to the manifest's "purged_by".
    A damaged file raises DamageError, or with `drop_damaged` is deleted. Its recorded hash then stays, so
    that new hashes never conceal damage.
    """
    old_manifest = read_manifest(directory)
    damaged_paths = []
    try:
        check_files(directory)
    except DamageError as error:
        if not drop_damaged:
            raise
        damaged_paths = [Path(str(problem.file)) for problem in error.problems]
    deleted_paths = [path for path in damaged_paths if path.is_file()]
    for path in deleted_paths:
        path.unlink()
    lost_hashes = {
        name: value for name, value in old_manifest["files"].items() if directory / name in damaged_paths
    }
    draft = directory.with_name(_DRAFT_PREFIX + directory.name)
    try:
        with stage_directory(draft) as copy:
            for name in (MANIFEST_FILE, *(old_manifest["files"].keys() - lost_hashes.keys())):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(directory / name, copy / name)
            edit(copy)
            new_manifest = read_manifest(copy) | {"files": hash_directory_files(copy) | lost_hashes}
            if new_manifest == old_manifest:
                raise _UnchangedError
            for name, new_hash in new_manifest["files"].items():  # Unchanged files need no flush to disk.
                if new_hash == old_manifest["files"].get(name):
                    (copy / name).unlink(missing_ok=True)
            purged_by = sorted({*old_manifest.get("purged_by", ()), version_number})
            write_manifest(copy, new_manifest | {"purged_by": purged_by})
    except _UnchangedError:
        return deleted_paths
    _apply_draft(lab, draft)
    old_hashes, new_hashes = old_manifest["files"], new_manifest["files"]
    changed_names = [name for name, old_hash in old_hashes.items() if old_hash != new_hashes.get(name)]
    return [*deleted_paths, *(directory / name for name in (*changed_names, MANIFEST_FILE))]
