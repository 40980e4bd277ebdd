"""Lookup, reading and writing of run directories."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

lazy import pandas as pd

from clicklr.schemas.errors import DamageError, InputError
from clicklr.schemas.run_manifest import RunManifest
from clicklr.storage.files import (
    MANIFEST_FILE,
    check_files,
    create_audit_record,
    hash_directory_files,
    load_manifest,
    read_json,
    write_manifest,
)
from clicklr.storage.lab import Lab, list_committed_directories
lazy from clicklr.schemas.run_tables import RUN_TABLES
lazy from clicklr.tables.named_samples import SAMPLE_TABLES, NamedSamples

SYSTEM_FILE = "system.json"
PRIVATE_MODELS_FILE = "private_models.json"
REPORT_FILE = "report.html"
_MAX_HASHED_BYTES = 200_000


@dataclass(frozen=True)
class Run:
    """A committed run directory. Every read verifies the file's hash first."""

    directory: Path

    @classmethod
    def find(cls, lab: Lab, run: Path | str, system: str | None = None) -> Self:
        """Find `run` in `lab` by number, name or path, and check that it belongs to `system` if given.

        Only the last path component is used, so a path remains valid after the lab is moved or copied.
        """
        directories, name = list_committed_directories(lab.runs_directory), Path(run).name
        if name.isdecimal():
            name = next((path.name for path in directories if path.name.startswith(f"{name:0>5}-")), name)
        match = cls(lab.runs_directory / name)
        if match.directory not in directories:
            raise InputError(
                f'This lab has no run "{run}". `clicklr history` lists its runs.', code="unknown_run"
            )
        given_manifest = Path(run) / MANIFEST_FILE
        if given_manifest.is_file() and read_json(given_manifest).get("when") != match.manifest.when:
            raise InputError(f'"{run}" is a run of another lab.', code="unknown_run")
        if system not in (None, match.manifest.system):
            raise InputError(
                f'Run {match.name} belongs to system "{match.manifest.system}", not to "{system}".',
                code="system_mismatch",
            )
        return match

    @classmethod
    def find_current(cls, lab: Lab, system: str) -> Self | None:
        """Return the run that casework uses for `system`, or None if no run has been promoted."""
        name = lab.read_current_runs().get(system)
        return cls(lab.runs_directory / name) if name else None

    @classmethod
    def find_all(cls, lab: Lab, system: str) -> list[Self]:
        """List the runs of `system`, oldest first, without reading their manifests."""
        return [
            cls(directory)
            for directory in list_committed_directories(lab.runs_directory)
            if _parse_system_name(directory.name) == system
        ]

    @property
    def name(self) -> str:
        return self.directory.name

    @cached_property
    def manifest(self) -> RunManifest:
        """The manifest, verified against its checksum."""
        return load_manifest(self.directory, RunManifest)

    def get_verified_path(self, filename: str) -> Path:
        """Return the path of `filename`, or raise DamageError if it does not match its recorded hash."""
        check_files(self.directory, [filename])
        return self.directory / filename

    def read_table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.get_verified_path(f"{name}.parquet"))

    def has_table(self, name: str) -> bool:
        """Return whether the manifest lists table `name`. A run of an earlier release lacks some."""
        return f"{name}.parquet" in self.manifest.files

    def read_named_samples(self) -> NamedSamples:
        """Load the samples of the run, with the rules that determine their pairs."""
        tables = {"samples": self.read_table("samples")}
        tables |= {name: self.read_table(name) for name in SAMPLE_TABLES[1:] if self.has_table(name)}
        return NamedSamples.from_tables(tables)

    def is_intact(self) -> bool:
        """Return whether the files match their hashes. Large pair files are only checked for truncation."""
        paths = {name: self.directory / name for name in self.manifest.files}
        if not all(path.is_file() for path in paths.values()):
            return False
        large_files = {name for name, path in paths.items() if path.stat().st_size > _MAX_HASHED_BYTES}
        large_pair_files = {name for name in large_files if name.startswith("pairs/")}
        try:
            check_files(self.directory, paths.keys() - large_pair_files)
        except DamageError:
            return False
        return all(_has_parquet_footer(paths[name]) for name in large_pair_files)

    def read_json(self, filename: str) -> Any:
        return read_json(self.get_verified_path(filename))


def _has_parquet_footer(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return file.read() == b"PAR1"


def load_run_manifests(lab: Lab) -> list[RunManifest]:
    """Load the manifest of every run in `lab`, oldest first."""
    manifests = (Run(directory).manifest for directory in list_committed_directories(lab.runs_directory))
    return sorted(manifests, key=lambda manifest: manifest.when)


def generate_run_name(lab: Lab, system: str) -> str:
    """Return the name of the next run of `system`, such as "00007-default-20270105".

    The sequence number orders the runs even if the system clock goes backwards.
    """
    names = [path.name for path in list_committed_directories(lab.runs_directory)]
    # The name of a lost run is never reused.
    prefixes = [name.partition("-")[0] for name in (*names, *lab.list_recorded_run_names())]
    sequence_number = max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=0) + 1
    date = create_audit_record()["when"][:10].replace("-", "")
    return f"{sequence_number:05}-{system}-{date}"


def _parse_system_name(run_name: str) -> str:
    return run_name.partition("-")[2].rpartition("-")[0]


def write_tables(directory: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Validate each of `tables` against its schema, and write it to `directory` as Parquet."""
    for name, table in tables.items():
        validated = RUN_TABLES[name].validate(table)
        validated.to_parquet(directory / f"{name}.parquet", index=False, compression="zstd")


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write the content of `files`, which is keyed by path relative to `directory`."""
    for relative_path, content in files.items():
        (directory / relative_path).parent.mkdir(exist_ok=True)
        (directory / relative_path).write_bytes(content)


def write_run_manifest(directory: Path, manifest: RunManifest) -> None:
    """Write `manifest` with the hash of every file in `directory`. Call this after all other writes."""
    write_manifest(directory, manifest.model_dump(mode="json") | {"files": hash_directory_files(directory)})


def set_current_run(lab: Lab, run: Run, reason: str, *, automatic: bool) -> None:
    """Make `run` its system's current run, and log `reason`. The caller must hold the "runs" lock."""
    lab.record_promotion(run.manifest.system, run.name, reason, automatic=automatic)


def was_promoted(lab: Lab, run: Run) -> bool:
    """Return whether `run` has ever been its system's current run."""
    return any(promotion.run == run.name for promotion in lab.read_promotions())
