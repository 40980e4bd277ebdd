"""Validation and writing of a single output file, such as a table, a report or a plot."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from clicklr.schemas.errors import InputError, Problem
from clicklr.storage.files import hash_file, write_atomically
from clicklr.storage.lab import INDEX_FILE, SETTINGS_FILE, Lab
from clicklr.storage.ledger.records import CURRENT_FILE
from clicklr.storage.ledger.store import LEDGER_FILE
from clicklr.storage.population import load_versions

_LAB_ROOT_FILES = (SETTINGS_FILE, CURRENT_FILE, LEDGER_FILE, INDEX_FILE)


def _is_lab_path(path: Path) -> bool:
    """Return whether clicklr manages the resolved `path`. Only a new file in the inbox is the user's."""
    for root in filter(Lab.exists, path.parents):
        lab = Lab(root)
        # Case is ignored, because the file system may ignore it.
        first_part = path.relative_to(root).parts[0].casefold()
        storage_directories = (
            lab.population_directory,
            lab.runs_directory,
            lab.cases_directory,
            lab.quarantine_directory,
        )
        if first_part in (*_LAB_ROOT_FILES, *(directory.name for directory in storage_directories)):
            return True
        if first_part == lab.inbox_directory.name and path.exists():
            return True
    return False


def _is_input(path: Path, inputs: Iterable[object]) -> bool:
    """Return whether `path` is one of `inputs` under any name, or is in a directory among them."""
    if not path.exists():
        return False
    input_paths = (Path(item) for item in inputs if isinstance(item, str | os.PathLike))
    return any(
        input_path.exists()
        and (path.samefile(input_path) or path.resolve().is_relative_to(input_path.resolve()))
        for input_path in input_paths
    )


def validate_output_path(
    path: Path | str, suffixes: Sequence[str], inputs: Iterable[object] = (), *, overwrite: bool = True
) -> Path:
    """Return `path` as an absolute path, or raise InputError if it is not a valid destination.

    Requiring one of `suffixes` prevents swapped or mistyped arguments from overwriting data. Even with
    `overwrite`, `path` is never a lab's file or one of `inputs`. Inputs that are not paths are ignored.
    """
    output_path = Path(path)
    code = "invalid_output_path"
    if output_path.suffix.lower() not in suffixes:
        message = f"must end in {' or '.join(suffixes)}"
    elif output_path.is_dir():
        message = "is a directory"
    elif _is_lab_path(output_path.resolve()) or _is_lab_path(output_path.parent.resolve() / output_path.name):
        message = "is among a lab's stored files. Choose another directory."
    elif _is_input(output_path, inputs):
        message = "is an input of this command. Choose another output file."
    elif not overwrite and output_path.exists(follow_symlinks=False):
        message, code = (
            "already exists. Choose another name, or replace it with `overwrite=True`.",
            "output_exists",
        )
    else:
        return output_path.absolute()
    raise InputError([Problem(message, str(path), code=code)])


def check_not_ingested(lab: Lab, path: Path) -> None:
    """Raise InputError if the file at `path` has the content of a file that `lab` ingested."""
    if not path.is_file():
        return
    digest = hash_file(path)
    for version in load_versions(lab):
        if any(source.sha256 == digest for source in version.sources):
            message = f"was ingested as population version {version.number}. Choose another output file."
            raise InputError([Problem(message, str(path), code="invalid_output_path")])


def write_output(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, creating its parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
