"""What remains in force of a lost version: the withdrawals and erasures that the ledger has kept."""

import secrets
from functools import partial
from typing import Any

from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.files import FORMAT_VERSION, create_audit_record, stage_directory, write_manifest
from clicklr.storage.lab import Lab
from clicklr.storage.ledger.chain import Ledger
from clicklr.storage.ledger.records import get_record_path, iter_records
from clicklr.storage.ledger.transactions import commit_staged_directory


def collect_withdrawals(ledger: Ledger, key: str) -> dict[str, int]:
    """Return the `withdrawn` of version `key`, plus each ID that it renamed and whose speaker later withdrew.

    Without the version's tables, such a speaker would return under the former ID.
    """
    details = ledger.latest_entries["version", key].details
    present_hashes = dict(details.get("renamed", {}))
    later_withdrawals: dict[str, int] = {}
    for later_key in sorted(other_key for other_key in ledger.list_keys("version") if other_key > key):
        later_details = ledger.latest_entries["version", later_key].details
        renames = later_details.get("renamed", {})
        present_hashes = {former: renames.get(present, present) for former, present in present_hashes.items()}
        later_withdrawals |= later_details.get("withdrawn", {})
        for speaker_hash in later_details.get("reinstated", ()):
            later_withdrawals.pop(speaker_hash, None)
    return details.get("withdrawn", {}) | {
        former: later_withdrawals[present]
        for former, present in present_hashes.items()
        if present in later_withdrawals
    }


def write_placeholder_version(lab: Lab, key: str, ledger: Ledger) -> None:
    """Put a version without data in place of the lost version `key`, with its withdrawals and erasures."""
    entries = [entry for entry in ledger.entries if entry.kind == "version"]
    salts = (entry.details["salt"] for entry in entries if "salt" in entry.details)
    speaker_hashes = ledger.latest_entries["version", key].details | {
        "withdrawn": collect_withdrawals(ledger, key)
    }
    manifests = [record.document for record in iter_records(lab.root, "version") if record.document]
    fields: dict[str, Any] = {
        "salt": next(salts, secrets.token_hex(16)),
        **create_audit_record(),
        **speaker_hashes,
    }
    manifest = VersionManifest(
        format_version=FORMAT_VERSION,
        number=int(key),
        action="acknowledge",
        reason="This version was lost.",
        digest="",
        speakers=0,
        recordings=0,
        minutes=0,
        features=manifests[-1]["features"] if manifests else (),
        measurements=manifests[-1]["measurements"] if manifests else (),
        **fields,
    )
    commit = partial(commit_staged_directory, lab.ledger_store, event="recovery")
    with stage_directory(get_record_path(lab.root, "version", key), commit) as directory:
        write_manifest(directory, manifest.model_dump())
