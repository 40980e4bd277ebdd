"""Changes to a lab's records, each committed together with its ledger entry."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from clicklr.schemas.errors import DamageError, Problem
from clicklr.storage.files import FORMAT_VERSION, replace_durably, write_json, write_manifest
from clicklr.storage.ledger.chain import Ledger
from clicklr.storage.ledger.checks import RECOVERY_ADVICE, check_ledger, describe_unexpected_record
from clicklr.storage.ledger.migration import append_promotion, parse_current_runs
from clicklr.storage.ledger.records import CURRENT_FILE, CURRENT_KEY, Record, get_record_kind
from clicklr.storage.ledger.store import LedgerStore
lazy from clicklr.schemas.current_runs import CurrentRuns, PromotionRecord
lazy from clicklr.schemas.ledger import LedgerEvent


def read_current_file(store: LedgerStore) -> CurrentRuns:
    """Return the content of current.json, or raise DamageError if it differs from the ledger."""
    path = store.root / CURRENT_FILE

    def read_and_check() -> CurrentRuns:
        record = Record.from_path(path)
        ledger = store.read_ledger()
        entry = ledger.latest_entries.get(("current", CURRENT_KEY))
        if entry is None and not path.exists():
            return CurrentRuns(format_version=FORMAT_VERSION, systems={}, log=())
        current_runs = parse_current_runs(record)
        if current_runs is None or (ledger.entries and (entry is None or entry.checksum != record.checksum)):
            remedy = Problem(RECOVERY_ADVICE, code="lab_has_losses")
            raise DamageError([describe_unexpected_record(record, entry), remedy])
        return current_runs

    return store.read_consistently(read_and_check)


def open_for_writing(store: LedgerStore) -> Ledger:
    """Return the ledger to extend, migrating a lab of format 1 first. The caller holds the ledger lock."""
    ledger = store.read_ledger()
    if ledger.entries and ledger.data == store.read_bytes():
        return ledger
    audit = check_ledger(store)
    if not audit.records:
        return audit.ledger
    # The commit point is the new format_version of current.json, which also stops 0.1.0 from writing.
    return write_current_file(store, audit.ledger, "migration", read_current_file(store))


def commit_staged_directory(
    store: LedgerStore, staging_directory: Path, final_path: Path, event: LedgerEvent = "commit"
) -> None:
    """Rename `staging_directory` to the new version, run or case `final_path`."""
    with store.lock():
        record = replace(Record.from_path(staging_directory), path=final_path)
        if record.error:
            raise record.error
        with store.commit_ledger(open_for_writing(store).append_record(event, record)):
            replace_durably(staging_directory, final_path)


def write_recorded_manifest(
    store: LedgerStore, ledger: Ledger, event: LedgerEvent, directory: Path, manifest: Mapping[str, Any]
) -> Ledger:
    """Replace the manifest in the committed `directory`, and return the extended `ledger`."""
    key = ledger.find_key(Record.from_path(directory))
    record = Record(get_record_kind(directory), directory, manifest)
    entry = ledger.latest_entries.get((record.kind, key))
    if entry is None or entry.checksum != record.checksum:
        ledger = ledger.append_record(event, record, key)
        with store.commit_ledger(ledger):
            write_manifest(directory, manifest)
    else:
        write_manifest(directory, manifest)
    return ledger


def write_current_file(
    store: LedgerStore,
    ledger: Ledger,
    event: LedgerEvent,
    current_runs: CurrentRuns,
    promotion: PromotionRecord | None = None,
) -> Ledger:
    """Replace current.json by `current_runs`, and return the extended `ledger`."""
    document = current_runs.model_dump() | {"format_version": FORMAT_VERSION}
    record = Record("current", store.root / CURRENT_FILE, document)
    assert record.checksum is not None
    if promotion:
        ledger = append_promotion(ledger, event, promotion, record.checksum)
    else:
        ledger = ledger.append_record(event, record)
    with store.commit_ledger(ledger):
        write_json(record.path, document)
    return ledger
