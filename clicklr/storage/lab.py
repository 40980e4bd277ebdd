"""The lab directory: its layout, settings, locks and current runs, and the commits that change it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template
from typing import Any, Self

lazy from filelock import FileLock

from clicklr.schemas.errors import DamageError, InputError, Problem
from clicklr.storage.files import (
    MANIFEST_FILE,
    create_audit_record,
    read_json,
    read_manifest,
    stage_directory,
    write_atomically,
)
from clicklr.storage.files import list_committed_directories as list_committed_directories
from clicklr.storage.ledger.checks import check_ledger
from clicklr.storage.ledger.records import CURRENT_FILE, PARENT_DIRECTORIES
from clicklr.storage.ledger.store import LEDGER_FILE, NEXT_LEDGER_FILE, LedgerStore
from clicklr.storage.ledger.transactions import (
    commit_staged_directory,
    open_for_writing,
    read_current_file,
    write_current_file,
    write_recorded_manifest,
)
from clicklr.storage.settings_file import SETTINGS_FILE as SETTINGS_FILE
from clicklr.storage.settings_file import read_settings as read_settings
lazy from clicklr.schemas.current_runs import AcknowledgementRecord, CurrentRun, PromotionRecord
lazy from clicklr.schemas.settings import Settings

INDEX_FILE = "index.html"
LOCK_ORDER = ("inbox", "runs", "cases", "population", "log")
"""To avoid deadlock, a process that needs several locks acquires them in this order."""


@dataclass(frozen=True)
class Lab:
    """The directory that holds one laboratory's population, runs and cases."""

    root: Path

    @staticmethod
    def exists(path: Path | str) -> bool:
        """Return whether `path` is a lab, even one that has lost its settings."""
        first_manifest = f"{PARENT_DIRECTORIES['version']}/{1:06}/{MANIFEST_FILE}"
        return any(Path(path, name).is_file() for name in (SETTINGS_FILE, LEDGER_FILE, first_manifest))

    @classmethod
    def open(cls, path: Path | str) -> Self:
        """Open the lab at `path`, raising InputError if there is none or a newer release wrote to it."""
        if not cls.exists(path):
            message = f"is not a lab: it has no {SETTINGS_FILE}. `clicklr ingest LAB FILE` creates one."
            raise InputError([Problem(message, str(path), code="not_a_lab")])
        lab = cls(Path(path).resolve())
        # These reads only check format_version. Damage is reported by the code that needs the content.
        lab.ledger_store.read_ledger()
        with suppress(DamageError):
            read_json(lab.current_file)
        if version_directories := list_committed_directories(lab.population_directory):
            with suppress(DamageError):
                read_manifest(version_directories[-1])
        return lab

    @classmethod
    def create(
        cls, path: Path | str, features: Sequence[str], measurements: Sequence[str], models: Sequence[str]
    ) -> Self:
        """Open the lab at `path`. If there is none, create it with `features`, `measurements`, `models`."""
        lab = cls(Path(path).resolve())
        if lab.root.is_file():
            message = "is a file. The first argument must be the lab directory."
            raise InputError([Problem(message, str(path), code="not_a_lab")])
        lab.inbox_directory.mkdir(parents=True, exist_ok=True)
        with lab.lock():
            if not cls.exists(path):
                values = {"features": features, "measurements": measurements, "models": models}
                arrays = {key: json.dumps(list(names), ensure_ascii=False) for key, names in values.items()}
                template = Path(__file__).with_name("settings_template.toml").read_text(encoding="utf-8")
                write_atomically(lab.root / SETTINGS_FILE, Template(template).substitute(arrays).encode())
        return cls.open(path)

    @property
    def inbox_directory(self) -> Path:
        return self.root / "inbox"

    @property
    def population_directory(self) -> Path:
        return self.root / PARENT_DIRECTORIES["version"]

    @property
    def runs_directory(self) -> Path:
        return self.root / PARENT_DIRECTORIES["run"]

    @property
    def cases_directory(self) -> Path:
        return self.root / PARENT_DIRECTORIES["case"]

    @property
    def current_file(self) -> Path:
        return self.root / CURRENT_FILE

    @property
    def quarantine_directory(self) -> Path:
        return self.root / "quarantine"

    @property
    def ledger_store(self) -> LedgerStore:
        return LedgerStore(self.root)

    def read_settings(self) -> Settings:
        return read_settings(self.root / SETTINGS_FILE)

    @contextmanager
    def lock(self, name: str = "population", *, check: bool = True) -> Iterator[None]:
        """Hold the blocking, reentrant lock `name`. The operating system releases it if its holder dies.

        Every write takes a lock first, so this is where a lab that differs from its ledger raises
        DamageError, unless `check` is false.
        """
        with FileLock(self.root / f".{name}.lock", is_singleton=True):
            if check:
                self.check_ledger()
            yield

    def check_ledger(self) -> None:
        """Raise DamageError if a version, run, case or promotion is lost or is not in the ledger."""
        check_ledger(self.ledger_store)

    def find_untracked_files(self) -> list[Path]:
        """List the files outside the inbox that clicklr does not maintain, including quarantined files."""
        lock_names = (f".{name}.lock" for name in (*LOCK_ORDER, "ledger"))
        names = (SETTINGS_FILE, CURRENT_FILE, LEDGER_FILE, NEXT_LEDGER_FILE, INDEX_FILE, *lock_names)
        tracked_paths = {self.root / name for name in names}
        for parent in (self.population_directory, self.runs_directory, self.cases_directory):
            for directory in list_committed_directories(parent):
                listed_names = (MANIFEST_FILE, *read_manifest(directory)["files"])
                tracked_paths.update(directory / name for name in listed_names)
        return [
            path
            for path in sorted(self.root.rglob("*"))
            if path.is_file() and path not in tracked_paths and not path.is_relative_to(self.inbox_directory)
        ]

    def read_current_runs(self) -> dict[str, str]:
        """Return the name of the run that casework uses, for each system that has one."""
        return {system: entry.run for system, entry in read_current_file(self.ledger_store).systems.items()}

    def read_promotions(self) -> tuple[PromotionRecord, ...]:
        """Return every change of a current run, oldest first."""
        return read_current_file(self.ledger_store).log

    def read_acknowledgements(self) -> tuple[AcknowledgementRecord, ...]:
        return read_current_file(self.ledger_store).acknowledgements

    def get_latest_version_number(self) -> int:
        """Return the number of the last version in the ledger, or 0 if there is none."""
        return max(
            map(int, filter(str.isdecimal, self.ledger_store.read_ledger().list_keys("version"))), default=0
        )

    def list_recorded_run_names(self) -> list[str]:
        """List every run in the ledger, including lost runs."""
        return self.ledger_store.read_ledger().list_keys("run")

    def has_lost_current_run(self, system: str) -> bool:
        """Return whether the current run of `system` was lost, and no run has been promoted since."""
        ledger = self.ledger_store.read_ledger()
        for entry in reversed(ledger.entries):
            if entry.details.get("system") == system:
                return ledger.is_removed("run", entry.details["run"])
            if entry.details.get("promotions_lost"):
                return True
        return False

    def commit_directory(self, final_path: Path) -> AbstractContextManager[Path]:
        """Yield a staging directory that becomes the version, run or case `final_path`, with a ledger entry.

        The `with` block must write the directory's manifest.
        """
        return stage_directory(final_path, partial(commit_staged_directory, self.ledger_store))

    def record_promotion(self, system: str, run_name: str, reason: str, *, automatic: bool) -> None:
        """Make `run_name` the current run of `system` and log `reason`. The caller holds the "runs" lock."""
        store = self.ledger_store
        promotion = PromotionRecord(
            system=system, run=run_name, **create_audit_record(), reason=reason, automatic=automatic
        )
        with store.lock():
            ledger, previous = open_for_writing(store), read_current_file(store)
            changes = {
                "systems": previous.systems | {system: CurrentRun(run=run_name)},
                "log": (*previous.log, promotion),
            }
            write_current_file(store, ledger, "promotion", previous.model_copy(update=changes), promotion)

    def redact_reasons(self, redact: Callable[[str], str]) -> bool:
        """Apply `redact` to each reason in current.json, and return whether one changed."""
        store = self.ledger_store
        with store.lock():
            ledger, previous = open_for_writing(store), read_current_file(store)
            changes = {
                field: tuple(
                    record.model_copy(update={"reason": redact(record.reason)})
                    for record in getattr(previous, field)
                )
                for field in ("log", "acknowledgements")
            }
            redacted = previous.model_copy(update=changes)
            if redacted != previous:
                write_current_file(store, ledger, "erasure", redacted)
        return redacted != previous

    def replace_manifest(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        """Replace the manifest of the committed `directory` during an erasure, with a ledger entry."""
        store = self.ledger_store
        with store.lock():
            write_recorded_manifest(store, open_for_writing(store), "erasure", directory, manifest)
