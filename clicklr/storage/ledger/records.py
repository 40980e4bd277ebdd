"""The records that a ledger describes, as they are on disk: versions, runs, cases and current.json."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from clicklr.schemas.errors import DamageError
from clicklr.storage.files import (
    compute_checksum,
    create_damage_error,
    list_committed_directories,
    read_json,
    read_manifest,
)
lazy from clicklr.schemas.ledger import RecordKind

CURRENT_FILE = "current.json"
CURRENT_KEY = "current"
PARENT_DIRECTORIES: dict[RecordKind, str] = {"version": "population", "run": "runs", "case": "cases"}
_SPEAKER_HASH_KEYS = (
    "salt",
    "withdrawn",
    "reinstated",
    "renamed",
    "resembling",
    "erased",
    "max_id_tokens",
    "unfinished",
)


@dataclass(frozen=True)
class Record:
    """A version, run or case directory, or current.json."""

    kind: RecordKind
    path: Path
    document: Mapping[str, Any] | None
    """The manifest or the content of current.json. None if it is missing or damaged."""
    error: DamageError | None = None

    @classmethod
    def from_path(cls, path: Path) -> Self:
        kind = get_record_kind(path)
        try:
            document = read_json(path) if kind == "current" else read_manifest(path)
            if not isinstance(document, dict):
                raise create_damage_error(path, "is damaged: it is not a JSON object")
        except DamageError as error:
            return cls(kind, path, None, error)
        return cls(kind, path, document)

    @property
    def checksum(self) -> str | None:
        # An erasure adds the "erasing" key while it replaces files, and then replaces the whole manifest.
        return None if self.document is None else compute_checksum(self.document, ("checksum", "erasing"))

    @property
    def details(self) -> dict[str, Any]:
        """The part of `document` that the ledger keeps, in case the record is lost."""
        if self.document is None:
            return {}
        if self.kind == "version":
            return {key: self.document[key] for key in _SPEAKER_HASH_KEYS if self.document.get(key)}
        if self.kind == "case":
            return {"run": Path(self.document["run"]).name}
        return {}


def get_record_kind(path: Path) -> RecordKind:
    kinds = {name: kind for kind, name in PARENT_DIRECTORIES.items()}
    return (
        "current"
        if path.name == CURRENT_FILE and not path.is_dir()
        else kinds.get(path.parent.name, "current")
    )


def get_record_path(root: Path, kind: RecordKind, key: str) -> Path:
    """Return the path of a record. For a case, whose name the ledger does not hold, return its parent."""
    if kind == "current":
        return root / CURRENT_FILE
    parent = root / PARENT_DIRECTORIES[kind]
    return parent if kind == "case" else parent / key


def iter_records(root: Path, kind: RecordKind | None = None) -> Iterator[Record]:
    """Read the records of `kind`, or by default all records, of the lab at `root`."""
    for directory_kind, name in PARENT_DIRECTORIES.items():
        if kind in (None, directory_kind):
            yield from map(Record.from_path, list_committed_directories(root / name))
    if kind in (None, "current") and (root / CURRENT_FILE).exists():
        yield Record.from_path(root / CURRENT_FILE)
