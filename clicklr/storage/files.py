"""Atomic file writes, and manifests that record the SHA-256 of each file in a directory."""

import errno
import getpass
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

lazy from pydantic import BaseModel, ValidationError

from clicklr.schemas.errors import DamageError, InputError, Problem
from clicklr.storage.retries import call_with_retries

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
STAGING_PREFIX = ".staged-"
_FSYNC_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""

    def read_and_hash() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return call_with_retries(read_and_hash)


def create_audit_record() -> dict[str, str]:
    """Return the user name as "who" and the current UTC time as "when"."""
    try:
        user_name = getpass.getuser()
    except OSError:  # Containers often run under a user ID that has no name.
        user_name = "unknown"
    return {"who": user_name, "when": datetime.now(UTC).isoformat(timespec="milliseconds")}


def fsync_path(path: Path) -> None:
    """Flush `path` to disk, unless its file system does not support that, as some network shares do not."""
    is_directory = path.is_dir()
    if is_directory and os.name == "nt":  # Windows cannot open a directory.
        return
    descriptor = call_with_retries(os.open, path, os.O_RDONLY if is_directory else os.O_RDWR)
    try:
        os.fsync(descriptor)  # Not retried: after a failure, a second call can succeed with the data lost.
    except OSError as error:
        if error.errno not in _FSYNC_UNSUPPORTED_ERRNOS:
            raise
    finally:
        os.close(descriptor)


def replace_path(source: Path, destination: Path) -> None:
    """Rename `source` to `destination` atomically, retrying after a transient error."""
    attempt_count = 0

    def rename_once() -> None:
        nonlocal attempt_count
        attempt_count += 1
        # A network share can report an error for a rename that it has performed.
        if attempt_count == 1 or os.path.lexists(source) or not os.path.lexists(destination):
            source.replace(destination)

    call_with_retries(rename_once)


def replace_durably(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`, and flush the directory entry to disk."""
    replace_path(source, destination)
    fsync_path(destination.parent)


def remove_path(path: Path) -> None:
    if path.is_dir():
        call_with_retries(shutil.rmtree, path)
    else:
        call_with_retries(path.unlink, missing_ok=True)


def create_staging_path(final_path: Path) -> Path:
    return final_path.with_name(STAGING_PREFIX + os.urandom(6).hex())


@contextmanager
def stage_file(final_path: Path, commit: Callable[[Path, Path], None] = replace_durably) -> Iterator[Path]:
    """Yield a hidden path that `commit` renames to `final_path` on success. It is removed on failure."""
    staging_path = create_staging_path(final_path)
    try:
        yield staging_path
        for path in (*staging_path.rglob("*"), staging_path):
            fsync_path(path)
        commit(staging_path, final_path)
    except OSError as error:
        # Report `final_path`: the staging path means nothing to the user, and ENOSPC has no filename.
        if error.errno and (error.errno == errno.ENOSPC or str(error.filename).startswith(str(staging_path))):
            raise OSError(error.errno, os.strerror(error.errno), str(final_path)) from None
        raise
    finally:
        remove_path(staging_path)


@contextmanager
def stage_directory(
    final_path: Path, commit: Callable[[Path, Path], None] = replace_durably
) -> Iterator[Path]:
    """Yield a hidden directory that `commit` renames to `final_path` on success. It is removed on failure."""
    with stage_file(final_path, commit) as staging_directory:
        staging_directory.mkdir(parents=True)
        yield staging_directory


def list_committed_directories(parent: Path) -> list[Path]:
    """List the version, run or case directories in `parent` by name, skipping hidden staging directories."""
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())


def remove_staged_paths(parent: Path) -> None:
    """Remove the staging paths that killed processes left in `parent`. The caller holds its write lock."""
    for path in list(parent.glob(STAGING_PREFIX + "*")):
        remove_path(path)


def write_atomically(path: Path, data: bytes) -> None:
    with stage_file(path) as staging_path:
        call_with_retries(staging_path.write_bytes, data)


def write_json(path: Path, document: Any) -> None:
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="backslashreplace"))


def create_damage_error(path: Path, description: str, code: str = "damaged_file") -> DamageError:
    return DamageError([Problem(f"{description}. Restore it from a backup.", str(path), code=code)])


def read_json(path: Path) -> Any:
    """Parse the JSON document at `path`, rejecting a `format_version` newer than `FORMAT_VERSION`."""
    try:
        document = json.loads(call_with_retries(path.read_bytes))
    except FileNotFoundError, NotADirectoryError:
        raise create_damage_error(path, "is missing", "missing_file") from None
    except ValueError:
        raise create_damage_error(path, "is damaged: it is not valid JSON") from None
    check_format_version(document, path)
    return document


def check_format_version(document: Any, path: Path) -> None:
    format_version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        message = (
            f"has format_version {format_version}, which is newer than this clicklr reads "
            f"({FORMAT_VERSION}). Upgrade clicklr."
        )
        raise InputError([Problem(message, str(path), code="newer_format")])


def parse_document[Model: BaseModel](document: Any, model: type[Model], path: Path) -> Model:
    """Validate `document`, read from `path`, against `model`.

    Unknown keys are ignored, because an erasure adds keys to manifests.
    """
    try:
        return model.model_validate(document, extra="ignore")
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"])) or "the top-level value"
        raise create_damage_error(path, f"is damaged: {key} is missing or invalid") from None


def compute_checksum(document: Mapping[str, Any], ignored_keys: Collection[str] = ("checksum",)) -> str:
    """Return the SHA-256 of the canonical JSON of `document` without `ignored_keys`."""
    content = {key: value for key, value in document.items() if key not in ignored_keys}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_manifest(directory: Path, manifest: Mapping[str, Any]) -> None:
    """Write `manifest` to `directory` with a checksum, since no other file records its hash."""
    write_json(directory / MANIFEST_FILE, {**manifest, "checksum": compute_checksum(manifest)})


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return every key of the manifest in `directory`, after verifying its checksum."""
    path = directory / MANIFEST_FILE
    manifest = read_json(path)
    if not isinstance(manifest, dict) or manifest.get("checksum") != compute_checksum(manifest):
        raise create_damage_error(path, "does not match its own checksum")
    if not isinstance(manifest.get("files"), dict):
        raise create_damage_error(path, "is damaged: it lists no files")
    return manifest


def load_manifest[Model: BaseModel](directory: Path, model: type[Model]) -> Model:
    """Return the manifest in `directory` as a `model`, after verifying its checksum."""
    return parse_document(read_manifest(directory), model, directory / MANIFEST_FILE)


def hash_directory_files(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each file under `directory` except its manifest, by relative path."""
    manifest_path = directory / MANIFEST_FILE
    paths = sorted(path for path in directory.rglob("*") if path.is_file() and path != manifest_path)
    return {path.relative_to(directory).as_posix(): hash_file(path) for path in paths}


def check_files(directory: Path, names: Iterable[str] | None = None) -> None:
    """Raise DamageError unless `names` (default: all files) match the manifest in `directory`."""
    manifest = read_manifest(directory)
    # An erasure records each file's next hash before it replaces the file, so both hashes are valid.
    recorded_hashes, pending_hashes = manifest["files"], manifest.get("erasing", {})
    problems = []
    for name in recorded_hashes if names is None else names:
        path = directory / name
        actual_hash = hash_file(path) if path.is_file() else None
        if name not in recorded_hashes and manifest.get("purged_by"):
            problems.append(Problem("was deleted when a speaker was erased.", str(path), code="erased_file"))
        elif actual_hash in (recorded_hashes.get(name, ""), pending_hashes.get(name, "")):
            continue
        elif actual_hash is None:
            problems += create_damage_error(path, "is missing", "missing_file").problems
        else:
            problems += create_damage_error(path, "does not match its recorded SHA-256").problems
    if problems:
        raise DamageError(problems)
