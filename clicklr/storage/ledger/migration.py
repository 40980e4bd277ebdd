"""Derivation of a ledger from the files of a lab that has none: format 1, or a lab that lost its ledger."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clicklr.schemas.errors import DamageError
from clicklr.storage.files import parse_document
from clicklr.storage.ledger.chain import UNKNOWN_CHECKSUM, Ledger
from clicklr.storage.ledger.records import CURRENT_KEY, Record
lazy from clicklr.schemas.current_runs import CurrentRuns, PromotionRecord
lazy from clicklr.schemas.ledger import LedgerEvent, RecordKind


def parse_current_runs(record: Record) -> CurrentRuns | None:
    """Return the content of the current.json `record`, or None if it is damaged."""
    with suppress(DamageError):
        return parse_document(record.document, CurrentRuns, record.path)
    return None


def append_promotion(ledger: Ledger, event: LedgerEvent, promotion: PromotionRecord, checksum: str) -> Ledger:
    """Return `ledger` with an entry for `promotion`, without its reason. `checksum` is current.json's."""
    details = {"system": promotion.system, "run": promotion.run, "automatic": promotion.automatic}
    audit_record = {"who": promotion.who, "when": promotion.when}
    return ledger.append_entry(event, "current", CURRENT_KEY, checksum, details, audit_record)


def _list_referenced_records(kind: RecordKind, manifest: Mapping[str, Any]) -> list[tuple[RecordKind, str]]:
    """List the records that existed when `manifest` was written."""
    if kind == "case":
        return [("run", Path(manifest["run"]).name)]
    last_version = manifest["number"] if kind == "version" else manifest["population"]["version"]
    references: list[tuple[RecordKind, str]] = [
        ("version", f"{number:06}") for number in range(1, last_version + 1)
    ]
    if manifest.get("previous"):
        references += [("run", manifest["previous"]), ("current", CURRENT_KEY)]
    return references


def derive_ledger(records: Sequence[Record]) -> Ledger:
    """Return a ledger of `records`, and of each missing record that one of them refers to."""
    ledger = Ledger()
    references: dict[tuple[RecordKind, str], None] = {}
    for record in records:
        key, document = ledger.find_key(record), record.document
        if record.kind == "current" and (current_runs := parse_current_runs(record)) and record.checksum:
            for promotion in current_runs.log:
                ledger = append_promotion(ledger, "migration", promotion, record.checksum)
                references["run", promotion.run] = None
            references |= dict.fromkeys(("run", current.run) for current in current_runs.systems.values())
            ledger = ledger.append_record("migration", record)
        elif record.kind == "current" or document is None:
            ledger = ledger.append_entry("migration", record.kind, key, UNKNOWN_CHECKSUM)
        else:
            audit_record = {"who": document["who"], "when": document["when"]}
            ledger = ledger.append_entry(
                "migration", record.kind, key, record.checksum, record.details, audit_record
            )
            references |= dict.fromkeys(_list_referenced_records(record.kind, document))
    for kind, key in sorted(references.keys() - ledger.latest_entries.keys()):
        ledger = ledger.append_entry("migration", kind, key, UNKNOWN_CHECKSUM)
    return ledger
