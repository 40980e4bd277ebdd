"""Queries on the manifests of population versions. Nothing here imports pandas or reads a table."""

from collections.abc import Iterable
from pathlib import Path

from clicklr.schemas.errors import DamageError, InputError, Problem
from clicklr.storage.files import MANIFEST_FILE, check_files, load_manifest
from clicklr.storage.lab import Lab, list_committed_directories
lazy from clicklr.schemas.version_manifest import VersionManifest


def get_version_directory(lab: Lab, number: int) -> Path:
    return lab.population_directory / f"{number:06}"


def list_version_directories(lab: Lab) -> list[Path]:
    """List the directory of every version of `lab` up to the latest, including any that is missing."""
    names = [directory.name for directory in list_committed_directories(lab.population_directory)]
    latest_number = max([lab.get_latest_version_number(), *(int(name) for name in names if name.isdecimal())])
    return [get_version_directory(lab, number) for number in range(1, latest_number + 1)]


def load_version(directory: Path) -> VersionManifest:
    return load_manifest(directory, VersionManifest)


def load_versions(lab: Lab) -> list[VersionManifest]:
    """Load the manifest of every version of `lab`, oldest first."""
    return [load_version(directory) for directory in list_version_directories(lab)]


def load_latest_version(lab: Lab) -> VersionManifest:
    directories = list_version_directories(lab)
    if not directories:
        message = "has no population yet. Add one with `clicklr ingest`."
        raise InputError([Problem(message, str(lab.root), code="empty_population")])
    return load_version(directories[-1])


def resolve_version_number(lab: Lab, version_number: int | None) -> int:
    """Return `version_number`, or the latest if it is None. Raise InputError if `lab` lacks it."""
    latest_number = load_latest_version(lab).number
    if version_number is None:
        return latest_number
    if isinstance(version_number, bool) or version_number not in range(1, latest_number + 1):
        message = f"The version must be a number from 1 to {latest_number}; got {version_number!r}."
        raise InputError(message, code="unknown_version")
    return int(version_number)


def check_erasures_finished(lab: Lab, versions: Iterable[VersionManifest]) -> None:
    """Raise DamageError if an erasure in `versions` is unfinished: the versions are then inconsistent."""
    message = "records an erasure that has not finished. Run the same `clicklr withdraw --erase` again."
    directories = [get_version_directory(lab, version.number) for version in versions if version.unfinished]
    if directories:
        paths = (directory / MANIFEST_FILE for directory in directories)
        raise DamageError([Problem(message, str(path), code="unfinished_erasure") for path in paths])


def check_version_files(lab: Lab, version: VersionManifest) -> None:
    """Raise DamageError unless every file of `version` and of all earlier versions matches its hash."""
    check_erasures_finished(lab, load_versions(lab))
    for directory in list_version_directories(lab)[: version.number]:
        check_files(directory)


def collect_erased_hashes(versions: Iterable[VersionManifest]) -> set[str]:
    """Return the hash of every speaker erased in `versions`."""
    return {speaker_hash for version in versions for speaker_hash in version.erased}


def collect_withdrawn_hashes(versions: Iterable[VersionManifest]) -> dict[str, int]:
    """Map the hash of each speaker whom `versions` leave withdrawn to the first version with their data."""
    first_versions: dict[str, int] = {}
    for version in versions:
        first_versions |= version.withdrawn
        for speaker_hash in version.reinstated:
            first_versions.pop(speaker_hash, None)
    return first_versions


def _load_later_versions(lab: Lab, version_number: int) -> list[VersionManifest]:
    return [load_version(directory) for directory in list_version_directories(lab)[version_number:]]


def count_withdrawals_since(lab: Lab, version_number: int) -> int:
    """Count the speakers of version `version_number` that later versions withdrew or erased."""
    first_versions = collect_withdrawn_hashes(_load_later_versions(lab, version_number)).values()
    return sum(0 < first_version <= version_number for first_version in first_versions)


def _get_first_corrected_version(version: VersionManifest) -> int:
    if version.action == "acknowledge":  # Any earlier version may be the one that was lost.
        return 1
    if version.corrects is None:  # Format 1 records only that something was replaced.
        return int("changes.parquet" in version.files)
    return version.corrects


def list_corrections_since(lab: Lab, version_number: int) -> list[VersionManifest]:
    """List the later versions that corrected, removed, renamed or withdrew data of `version_number`.

    Additions are not listed, and neither is a replacement or a withdrawal that has been undone.
    """
    later_versions = _load_later_versions(lab, version_number)
    withdrawn_hashes = collect_withdrawn_hashes(later_versions)
    ingest_numbers = {version.number for version in later_versions if version.action == "ingest"}
    corrections, undone_numbers = [], set()
    reverted_numbers = {version.reverts for version in later_versions}
    for version in later_versions:
        if version.reverts in ingest_numbers and version.number not in reverted_numbers:
            undone_numbers |= {version.reverts, version.number}
    for version in later_versions:
        first_versions = [first for key, first in version.withdrawn.items() if key in withdrawn_hashes]
        if version.number not in undone_numbers:
            first_versions.append(_get_first_corrected_version(version))
        if any(0 < first_version <= version_number for first_version in first_versions):
            corrections.append(version)
    return corrections
