"""Comparison of a lab's records with its ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from clicklr.schemas.errors import DamageError, Problem
from clicklr.storage.files import FORMAT_VERSION, MANIFEST_FILE, check_files, read_manifest
from clicklr.storage.ledger.chain import Ledger, parse_ledger
from clicklr.storage.ledger.migration import derive_ledger, parse_current_runs
from clicklr.storage.ledger.records import Record, get_record_path, iter_records
from clicklr.storage.ledger.store import LedgerStore
lazy from clicklr.schemas.ledger import LedgerEntry

RECOVERY_ADVICE = (
    "Restore the lab's files from a backup. If there is none, or the deletion was intended, "
    "`clicklr acknowledge LAB --reason TEXT` records the loss; add --dry-run to see its effect first."
)


@dataclass(frozen=True)
class Discrepancy:
    """A record whose state differs from its last ledger entry."""

    problem: Problem
    entry: LedgerEntry | None = None
    """The last entry, or None if the ledger has none."""
    record: Record | None = None
    """The record on disk, or None if it is missing."""


@dataclass(frozen=True)
class LedgerAudit:
    """Result of comparing a lab with its ledger."""

    ledger: Ledger
    """The intact entries or, if there are none, entries derived from `records`."""
    is_derived: bool
    records: Sequence[Record]
    ledger_problem: Problem | None
    """Set if the ledger file itself is missing or damaged."""
    discrepancies: Sequence[Discrepancy]

    @property
    def problems(self) -> list[Problem]:
        problems = [self.ledger_problem, *(discrepancy.problem for discrepancy in self.discrepancies)]
        return [problem for problem in problems if problem]


def _describe_missing_record(root: Path, entry: LedgerEntry) -> Problem:
    path = str(get_record_path(root, entry.kind, entry.key))
    if entry.kind == "case":
        origin = f" with run {entry.details['run']}" if entry.details else ""
        message = f"lacks case number {entry.key}, last written by {entry.who} at {entry.when}{origin}."
    else:
        message = "is missing."
    return Problem(message, path, code="missing_file" if entry.kind == "current" else f"missing_{entry.kind}")


def describe_unexpected_record(record: Record, entry: LedgerEntry | None) -> Problem:
    if record.error:
        return record.error.problems[0]
    path = str(record.path if record.kind == "current" else record.path / MANIFEST_FILE)
    if record.kind == "current" and parse_current_runs(record) is None:
        return Problem("is damaged: a key is missing or invalid.", path, code="damaged_file")
    if entry is None or entry.checksum is None:
        return Problem("is not in the ledger.", str(record.path), code="unrecorded_file")
    return Problem("differs from the ledger: it was edited, or is an older copy.", path, code="modified_file")


def _iter_discrepancies(root: Path, ledger: Ledger, records: Sequence[Record]) -> Iterator[Discrepancy]:
    unmatched_entries = dict(ledger.latest_entries)
    for record in records:
        entry = unmatched_entries.pop((record.kind, ledger.find_key(record)), None)
        if entry is None or record.checksum is None or entry.checksum != record.checksum:
            yield Discrepancy(describe_unexpected_record(record, entry), entry, record)
    for entry in unmatched_entries.values():
        if entry.checksum is not None:
            yield Discrepancy(_describe_missing_record(root, entry), entry)


def audit_ledger(store: LedgerStore) -> LedgerAudit:
    """Compare the records of a lab with its ledger. This reads manifests, not the files that they list."""
    records = list(iter_records(store.root))
    data = store.read_bytes()
    ledger = parse_ledger(data or b"", store.path)
    path, problem = str(store.path), None
    if data is None:
        if any(
            record.document and record.document.get("format_version") == FORMAT_VERSION for record in records
        ):
            problem = Problem("is missing.", path, code="missing_ledger")
    elif not data or ledger.data != data:
        message = "is damaged: this line is incomplete, was edited, or does not follow the previous line."
        problem = Problem(message, path, row=len(ledger.entries) + 1, code="damaged_ledger")
    elif ledger.unacknowledged_entries:
        message = "records a `clicklr acknowledge` that has not finished. Run it again."
        problem = Problem(message, path, code="unfinished_acknowledgement")
    is_derived = not ledger.entries
    if is_derived:
        ledger = derive_ledger(records)
    discrepancies = list(_iter_discrepancies(store.root, ledger, records))
    return LedgerAudit(ledger, is_derived, records, problem, discrepancies)


def find_damaged_files(directory: Path) -> list[Problem]:
    """Return a problem for each file of a version, run or case that differs from its intact manifest."""
    try:
        listed_names = read_manifest(directory)["files"]
    except DamageError:
        return []  # `audit_ledger` reports this.
    # A run's pairs are read by glob, so an additional Parquet file would change the result.
    problems = [
        Problem("is not listed in its directory's manifest", str(path), code="unlisted_file")
        for path in sorted(directory.rglob("[!.]*.parquet"))
        if path.relative_to(directory).as_posix() not in listed_names
    ]
    try:
        check_files(directory)
    except DamageError as error:
        problems += error.problems
    return problems


def check_ledger(store: LedgerStore) -> LedgerAudit:
    """Raise DamageError if the lab differs from its ledger."""

    def audit_and_raise() -> LedgerAudit:
        audit = audit_ledger(store)
        if audit.problems:
            remedy = Problem(f"clicklr does not write to this lab. {RECOVERY_ADVICE}", code="lab_has_losses")
            raise DamageError([*audit.problems, remedy])
        return audit

    return store.read_consistently(audit_and_raise)
