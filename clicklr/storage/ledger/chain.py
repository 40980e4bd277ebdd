"""The entries of a ledger: hash chaining, serialization, and the state that they add up to."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from clicklr.storage.files import FORMAT_VERSION, check_format_version, compute_checksum, create_audit_record
from clicklr.storage.ledger.records import CURRENT_KEY, Record
lazy from clicklr.schemas.ledger import LedgerEntry, LedgerEvent, RecordKind

UNKNOWN_CHECKSUM = ""
"""Checksum of a record that was already missing or damaged when its entry was derived from the lab."""


@dataclass(frozen=True)
class Ledger:
    """An immutable sequence of chained entries."""

    entries: tuple[LedgerEntry, ...] = ()
    data: bytes = b""
    """The serialized `entries`, one JSON object per line."""

    @cached_property
    def latest_entries(self) -> dict[tuple[RecordKind, str], LedgerEntry]:
        """The last entry of every record, including removed records, by kind and key."""
        return {(entry.kind, entry.key): entry for entry in self.entries}

    @cached_property
    def _case_keys(self) -> dict[str | None, str]:
        return {
            entry.checksum: entry.key for entry in self.entries if entry.kind == "case" and entry.checksum
        }

    @property
    def promotions(self) -> list[LedgerEntry]:
        return [entry for entry in self.entries if "system" in entry.details]

    @property
    def unacknowledged_entries(self) -> tuple[LedgerEntry, ...]:
        """The "recovery" entries of an `acknowledge` call that did not finish."""
        pending: list[LedgerEntry] = []
        for entry in self.entries:
            if entry.event == "acknowledgement":
                pending.clear()
            elif entry.event == "recovery":
                pending.append(entry)
        return tuple(pending)

    def list_keys(self, kind: RecordKind) -> list[str]:
        """List the key of every record of `kind` that was ever committed."""
        return [key for entry_kind, key in self.latest_entries if entry_kind == kind]

    def find_key(self, record: Record) -> str:
        """Return the key of `record`. A case is identified by its checksum, or else gets an unused key."""
        if record.kind == "case":
            return self._case_keys.get(record.checksum) or str(len(self.list_keys("case")) + 1)
        return CURRENT_KEY if record.kind == "current" else record.path.name

    def is_removed(self, kind: RecordKind, key: str) -> bool:
        entry = self.latest_entries.get((kind, key))
        return entry is not None and entry.checksum is None

    def append_entry(
        self,
        event: LedgerEvent,
        kind: RecordKind,
        key: str,
        checksum: str | None,
        details: Mapping[str, Any] | None = None,
        audit_record: Mapping[str, str] | None = None,
    ) -> Self:
        """Return this ledger with one more entry. `audit_record` defaults to the current user and time."""
        document = {
            "format_version": FORMAT_VERSION,
            "event": event,
            "kind": kind,
            "key": key,
            "checksum": checksum,
            "details": details or {},
            **(audit_record or create_audit_record()),
            "previous": self.entries[-1].hash if self.entries else "",
        }
        line = json.dumps(document | {"hash": compute_checksum(document, ())}) + "\n"
        return type(self)((*self.entries, LedgerEntry(**json.loads(line))), self.data + line.encode())

    def append_record(self, event: LedgerEvent, record: Record, key: str | None = None) -> Self:
        """Return this ledger with an entry for the present state of `record`."""
        return self.append_entry(
            event, record.kind, key or self.find_key(record), record.checksum, record.details
        )


@lru_cache(maxsize=2**16)
def _parse_line(line: bytes, path: Path) -> LedgerEntry | None:
    """Return the entry in `line` if it matches its own hash. Every write parses the ledger several times."""
    with suppress(ValueError):
        document = json.loads(line)
        if isinstance(document, dict) and document.get("hash") == compute_checksum(document, ("hash",)):
            check_format_version(document, path)
            return LedgerEntry.model_validate(document)
    return None


def parse_ledger(data: bytes, path: Path) -> Ledger:
    """Parse the longest prefix of `data` whose hash chain is intact."""
    entries: list[LedgerEntry] = []
    byte_count = 0
    for line in data.splitlines(keepends=True):
        entry = _parse_line(line, path) if line.endswith(b"\n") else None
        if entry is None or entry.previous != (entries[-1].hash if entries else ""):
            break
        entries.append(entry)
        byte_count += len(line)
    return Ledger(tuple(entries), data[:byte_count])
