"""Recovery of a lab that differs from its ledger, by recording what is left.

Damaged files move to the quarantine directory; nothing is deleted. Each step is atomic, and the lab refuses
writes from the first "recovery" entry until the "acknowledgement" entry, so a retry completes the work.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from clicklr.schemas.current_runs import AcknowledgementRecord, CurrentRun, CurrentRuns, PromotionRecord
from clicklr.schemas.ledger import LedgerEntry, RecordKind
from clicklr.storage.files import (
    FORMAT_VERSION,
    create_audit_record,
    replace_durably,
    write_atomically,
)
from clicklr.storage.lab import Lab
from clicklr.storage.ledger.chain import UNKNOWN_CHECKSUM, Ledger
from clicklr.storage.ledger.checks import LedgerAudit, find_damaged_files
from clicklr.storage.ledger.lost_versions import collect_withdrawals, write_placeholder_version
from clicklr.storage.ledger.migration import append_promotion, parse_current_runs
from clicklr.storage.ledger.records import CURRENT_KEY, Record, iter_records
from clicklr.storage.ledger.transactions import (
    write_current_file,
    write_recorded_manifest,
)

type RecoveryAction = Literal["remove", "trim", "adopt", "rebuild"]

_LOST_REASON = "(The reason was lost with current.json.)"


@dataclass(frozen=True)
class RecoveryStep:
    """What `acknowledge` does to one record."""

    action: RecoveryAction
    """The action "remove" records the loss of the record, and "trim" that of `damaged_paths`. "adopt"
    accepts the record as it is, and "rebuild" writes current.json or the ledger again."""
    kind: RecordKind
    key: str
    path: Path | None
    """The record's path, or None if it is missing."""
    damaged_paths: tuple[Path, ...] = ()


def plan_recovery(lab: Lab, audit: LedgerAudit) -> list[RecoveryStep]:
    """Return the steps after which `lab` matches its ledger and every manifest."""
    steps = [RecoveryStep("rebuild", "ledger", "ledger", None)] if audit.ledger_problem else []
    unexpected_paths = {discrepancy.record.path for discrepancy in audit.discrepancies if discrepancy.record}
    intact_keys = set()
    for record in sorted(audit.records, key=lambda record: record.path in unexpected_paths):
        kind, key, path = record.kind, audit.ledger.find_key(record), record.path
        if kind == "current":
            continue
        problems = find_damaged_files(path)
        is_duplicate = (kind, record.checksum) in intact_keys
        is_misnamed = record.document is not None and not _has_expected_name(record)
        has_lost_files = any(problem.code != "unlisted_file" for problem in problems)
        if record.document is None or is_duplicate or is_misnamed or (has_lost_files and kind != "version"):
            steps.append(RecoveryStep("remove", kind, "" if is_duplicate and kind == "case" else key, path))
            continue
        intact_keys.add((kind, record.checksum))
        if path in unexpected_paths:
            steps.append(RecoveryStep("adopt", kind, key, path))
        if problems:
            damaged_paths = tuple(Path(problem.file) for problem in problems if problem.file)
            steps.append(RecoveryStep("trim", kind, key, path, damaged_paths))
    for discrepancy in audit.discrepancies:
        subject = discrepancy.record or discrepancy.entry
        if subject and subject.kind == "current":
            steps.append(RecoveryStep("rebuild", "current", CURRENT_KEY, None))
        elif discrepancy.record is None and discrepancy.entry:
            steps.append(RecoveryStep("remove", discrepancy.entry.kind, discrepancy.entry.key, None))
    return steps


def _has_expected_name(record: Record) -> bool:
    """Return False for a version or run directory that is a renamed copy."""
    assert record.document is not None
    if record.kind == "version":
        return record.path.name == f"{record.document['number']:06}"
    return record.kind == "case" or record.path.name == record.document["name"]


def _find_quarantine_path(lab: Lab, path: Path) -> Path:
    """Return an unused path in the quarantine directory that mirrors `path`, and create its parent."""
    relative_path = path.relative_to(lab.root)
    candidates = (lab.quarantine_directory / str(number) / relative_path for number in count(1))
    destination = next(candidate for candidate in candidates if not candidate.exists())
    destination.parent.mkdir(parents=True, exist_ok=True)
    return destination


def _quarantine_path(lab: Lab, path: Path | None) -> None:
    if path and path.exists():
        replace_durably(path, _find_quarantine_path(lab, path))


def _reopen_later_erasures(lab: Lab, record: Record) -> None:
    """Mark as unfinished each erasure that came after this state of `record`, which is a restored backup."""
    store = lab.ledger_store
    ledger = store.read_ledger()
    indices = [index for index, entry in enumerate(ledger.entries) if entry.checksum == record.checksum]
    if not indices:
        return
    earlier_keys = {
        entry.key
        for index, entry in enumerate(ledger.entries)
        if entry.kind == "version" and (index <= indices[0] or entry.event == "migration")
    }
    for version in iter_records(lab.root, "version"):
        if version.document and version.document.get("erased") and version.path.name not in earlier_keys:
            manifest = {**version.document, "unfinished": version.document["erased"]}
            ledger = write_recorded_manifest(store, ledger, "recovery", version.path, manifest)


def _apply_step(lab: Lab, step: RecoveryStep) -> None:
    store = lab.ledger_store
    ledger = store.read_ledger()
    if step.action == "remove":
        _quarantine_path(lab, step.path)
        entry = ledger.latest_entries.get((step.kind, step.key))
        # A case with a damaged manifest has no key. Its entry is removed as a missing case.
        if entry and step.kind == "version" and step.key.isdecimal():
            write_placeholder_version(lab, step.key, ledger)
        elif entry:
            store.write_ledger(ledger.append_entry("recovery", step.kind, step.key, None))
    elif step.action == "adopt" and step.path:
        record = Record.from_path(step.path)
        _reopen_later_erasures(lab, record)
        store.write_ledger(store.read_ledger().append_record("recovery", Record.from_path(step.path)))
    elif step.action == "trim" and step.path:
        for path in step.damaged_paths:
            _quarantine_path(lab, path)
        manifest = dict(Record.from_path(step.path).document or {})
        manifest["files"] = {
            name: file_hash for name, file_hash in manifest["files"].items() if (step.path / name).exists()
        }
        if step.kind == "version":
            manifest["withdrawn"] = collect_withdrawals(ledger, step.key)
        write_recorded_manifest(store, ledger, "recovery", step.path, manifest)


def apply_recovery(lab: Lab, audit: LedgerAudit, steps: Sequence[RecoveryStep]) -> Ledger:
    """Apply `steps`, except for current.json, and return the ledger. The caller holds every lock."""
    store = lab.ledger_store
    data = store.read_bytes()
    if data and data != audit.ledger.data:
        write_atomically(_find_quarantine_path(lab, store.path), data)
    details = {}
    current_entry = audit.ledger.latest_entries.get(("current", CURRENT_KEY))
    if current_entry and current_entry.checksum == UNKNOWN_CHECKSUM:
        details["promotions_lost"] = True
    if audit.ledger_problem and audit.ledger_problem.code != "unfinished_acknowledgement":
        details["rebuilt"] = True
    store.write_ledger(audit.ledger.append_entry("recovery", "ledger", "ledger", None, details))
    # Removals come first: they restore lost erasure versions, which an adopted backup may have to reopen.
    for step in sorted(steps, key=lambda step: step.action != "remove"):
        _apply_step(lab, step)
    if (
        any(step.kind == "current" for step in steps)
        and (record := Record.from_path(lab.current_file)).checksum
    ):
        _reopen_later_erasures(lab, record)
    return store.read_ledger()


def _to_promotion_record(entry: LedgerEntry) -> PromotionRecord:
    return PromotionRecord(**entry.details, who=entry.who, when=entry.when, reason=_LOST_REASON)


def finish_recovery(lab: Lab, reason: str, losses: Sequence[str]) -> None:
    """Rebuild current.json from the ledger, and record the acknowledgement of `losses` with `reason`."""
    store = lab.ledger_store
    ledger, record = store.read_ledger(), Record.from_path(lab.current_file)
    stored = parse_current_runs(record)
    if stored is None and lab.current_file.exists():
        write_atomically(_find_quarantine_path(lab, lab.current_file), lab.current_file.read_bytes())
    stored_promotions = {
        (promotion.run, promotion.when): promotion for promotion in (stored.log if stored else ())
    }
    log = [
        stored_promotions.pop((entry.details["run"], entry.when), _to_promotion_record(entry))
        for entry in ledger.promotions
    ]
    for promotion in stored_promotions.values():  # The end of a truncated ledger had these.
        ledger = append_promotion(ledger, "recovery", promotion, UNKNOWN_CHECKSUM)
        log.append(promotion)
    latest_runs = {promotion.system: promotion.run for promotion in log}
    for run_name in latest_runs.values():
        if not (lab.runs_directory / run_name).is_dir() and not ledger.is_removed("run", run_name):
            ledger = ledger.append_entry("recovery", "run", run_name, None)
    acknowledgement = AcknowledgementRecord(**create_audit_record(), reason=reason, losses=tuple(losses))
    current_runs = CurrentRuns(
        format_version=FORMAT_VERSION,
        systems={
            system: CurrentRun(run=run_name)
            for system, run_name in latest_runs.items()
            if not ledger.is_removed("run", run_name)
        },
        log=tuple(log),
        acknowledgements=(*(stored.acknowledgements if stored else ()), acknowledgement),
    )
    write_current_file(store, ledger, "acknowledgement", current_runs)
