"""Acknowledgement of lost and damaged files, after which a lab accepts writes again."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from clicklr.schemas.errors import InputError
from clicklr.services.outcomes import update_index_page
from clicklr.storage.lab import LOCK_ORDER, Lab
from clicklr.storage.ledger.chain import Ledger
from clicklr.storage.ledger.checks import audit_ledger
from clicklr.storage.ledger.recovery import RecoveryStep, apply_recovery, finish_recovery, plan_recovery
from clicklr.storage.population.versions import load_versions
lazy from clicklr.storage.population.commit import commit_version
lazy from clicklr.storage.population.snapshots import read_snapshot


@dataclass(frozen=True)
class AcknowledgementResult:
    """Result of `acknowledge`.

    Attributes
    ----------
    changed : bool
        False if nothing was lost or damaged, or the call was a dry run.
    actions : list of str
        What was done to each lost or damaged record, or what would be done.
    warnings : list of str
        Further steps that the lab needs.
    """

    changed: bool
    actions: list[str]
    warnings: list[str]


def _describe_step(step: RecoveryStep) -> str:
    name = step.path.name if step.path else f"number {step.key}" if step.kind == "case" else step.key
    subject = f"{step.kind.title()} {name}"
    match step.action, step.kind:
        case "rebuild", "ledger":
            return "The ledger: completed from the lab's manifests and current.json."
        case "rebuild", _:
            return "current.json: rebuilt from the promotions in the ledger."
        case "adopt", _:
            return f"{subject}: intact, and added to the ledger as it is."
        case "trim", _:
            names = ", ".join(path.name for path in step.damaged_paths)
            return f"{subject}: continues without {names}."
    effect = "moved to quarantine" if step.path else "recorded as lost"
    if step.kind == "version" and step.key.isdecimal():
        effect += ". The population loses its data and corrections, and keeps its withdrawals and erasures"
    return f"{subject}: {effect}."


def _list_losses(ledger: Ledger) -> list[str]:
    """Name each record that the unfinished recovery in `ledger` has changed."""
    names = [
        "ledger" if entry.kind == "ledger" else f"{entry.kind} {entry.key}"
        for entry in ledger.unacknowledged_entries
        if entry.kind != "ledger" or entry.details.get("rebuilt")
    ]
    return list(dict.fromkeys(names))


def _list_next_steps(lab: Lab, *, is_population_changed: bool) -> list[str]:
    next_steps = []
    if any(version.unfinished for version in load_versions(lab)):
        next_steps.append(
            "An erasure is open, since the lab may hold data from before it. "
            "Run its `clicklr withdraw --erase` again."
        )
    if is_population_changed:
        next_steps.append(
            "Repeat the ingest or correction of any lost version, then run `clicklr recalibrate`."
        )
    systems = dict.fromkeys(promotion.system for promotion in lab.read_promotions())
    next_steps += [
        f"System {system} has lost its current run. Its next run is held until `clicklr promote` accepts it."
        for system in systems
        if lab.has_lost_current_run(system)
    ]
    if lab.quarantine_directory.exists():
        next_steps.append(
            f"{lab.quarantine_directory} can contain speakers' data. Delete it when you no longer need it."
        )
    return next_steps


def acknowledge(lab: Path | str, *, reason: str, dry_run: bool = False) -> AcknowledgementResult:
    """Record that what `verify` reports is lost for good, so that the lab accepts writes again.

    A damaged run or case moves to the lab's `quarantine` directory; nothing is deleted. A lost version is
    replaced by one without data, and its withdrawals and erasures stay in force. current.json and the ledger
    are rebuilt from each other. If the call is interrupted, the same call completes it.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    reason : str
        Non-empty text for the lab's history.
    dry_run : bool, default False
        Only report what would be done.

    Returns
    -------
    AcknowledgementResult
        The action for each lost or damaged record, and the next steps.

    Raises
    ------
    InputError
        If `lab` is not a lab, or `reason` is blank.
    """
    if not reason.strip():
        raise InputError("`reason=` must not be blank: the lab's history records it.", code="blank_reason")
    opened_lab = Lab.open(lab)
    store = opened_lab.ledger_store
    with ExitStack() as locks:
        if not dry_run:
            for lock_name in LOCK_ORDER:
                locks.enter_context(opened_lab.lock(lock_name, check=False))
            locks.enter_context(store.lock())
        audit = audit_ledger(store)
        steps = plan_recovery(opened_lab, audit)
        actions = list(map(_describe_step, steps))
        if dry_run or not steps:
            return AcknowledgementResult(changed=False, actions=actions, warnings=[])
        ledger = apply_recovery(opened_lab, audit, steps)
        is_population_changed = any(entry.kind == "version" for entry in ledger.unacknowledged_entries)
        if is_population_changed:
            # The digest and the size in the latest manifest no longer describe the population.
            commit_version(opened_lab, read_snapshot(opened_lab), action="acknowledge", reason=reason)
        losses = _list_losses(ledger)
        if any(step.kind == "current" for step in steps):
            losses.append("current.json")
        finish_recovery(opened_lab, reason, losses)
        next_steps = _list_next_steps(opened_lab, is_population_changed=is_population_changed)
    update_index_page(opened_lab)
    return AcknowledgementResult(changed=True, actions=actions, warnings=next_steps)
