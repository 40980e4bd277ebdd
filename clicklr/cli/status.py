"""The commands that describe a lab and verify its files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from clicklr.cli.options import JsonOption, LabArgument, ReasonOption, SystemOption
from clicklr.cli.output import print_result
from clicklr.cli.summaries import format_changes, format_population_size
from clicklr.schemas.errors import DamageError, Problem
lazy from clicklr.reporting.formats import format_count
lazy from clicklr.services.integrity import acknowledge as acknowledge_losses
lazy from clicklr.services.status import history as get_history
lazy from clicklr.services.status import status as get_status
lazy from clicklr.services.status import verify as verify_lab
lazy from clicklr.services.status.events import HistoryResult
lazy from clicklr.services.status.state import StatusResult, SystemStatus
lazy from clicklr.storage.ledger.checks import RECOVERY_ADVICE
lazy from clicklr.storage.settings_file import SETTINGS_FILE

app = typer.Typer()

_MAX_LISTED_FILES = 5


def _format_cllr(headline: Mapping[str, Any]) -> str:
    return "{model} Cllr {cllr:.3f} ({cllr_low:.3f} to {cllr_high:.3f})".format_map(headline)


def _iter_system_lines(name: str, system: SystemStatus) -> Iterator[str]:
    if system.run is None or system.headline is None:
        yield f"System {name}: no run is in use."
    else:
        yield f"System {name}: {_format_cllr(system.headline)}, on version {system.version}.\n  {system.run}"
    if system.withdrawn_since:
        yield f"  Withdrawn since: {format_count(system.withdrawn_since, 'speaker')}."
    if system.held:
        yield f"  Run {system.held.name} is held, because:"
        yield from (f"    - {reason}" for reason in system.held_reasons)


def _iter_status_lines(result: StatusResult) -> Iterator[str]:
    size = format_population_size(result.speakers, result.recordings, result.minutes, result.utterances)
    yield f"Version {result.version}: {size}."
    yield f"{format_count(result.runs, 'run')}, {format_count(result.cases, 'case')}."
    for name, system in result.systems.items():
        yield from _iter_system_lines(name, system)
    if result.waiting or result.rejected:
        yield f"Inbox files: {len(result.waiting):,} waiting, {len(result.rejected):,} rejected."
        yield from (f"  inbox/rejected/{receipt.name}" for receipt in result.rejected[-_MAX_LISTED_FILES:])
    yield from (f"The erasure in version {number} is open." for number in result.open_erasures)
    yield from (f"Error: {error}" for error in result.errors)
    yield from (f"Next: {step}" for step in result.next_steps or ["nothing. The lab is up to date."])


@app.command()
def status(lab: LabArgument, system: SystemOption = None, as_json: JsonOption = False) -> None:
    """Show the population, runs, holds, inbox and next step."""
    result = get_status(lab, system=system)
    print_result(result, "\n".join(_iter_status_lines(result)), as_json=as_json)


def _format_audit_record(entry: Mapping[str, Any]) -> str:
    return f"{entry['when'][:16].replace('T', ' ')} UTC by {entry['who']}"


def _iter_version_lines(version: Mapping[str, Any]) -> Iterator[str]:
    changes = format_changes(version["changes"]) or version["action"]
    if version["reverts"]:
        changes = f"reverts version {version['reverts']}: {changes}"
    yield f"  {version['version']}  {_format_audit_record(version)}: {changes}"
    size = format_population_size(
        *(version[key] for key in ("speakers", "recordings", "minutes", "utterances"))
    )
    yield f"     size: {size}"
    if sources := version["sources"]:
        omitted_count = len(sources) - _MAX_LISTED_FILES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        yield f"     from {', '.join(sources[:_MAX_LISTED_FILES])}{suffix}"
    if version["reason"]:
        yield f"     reason: {version['reason']}"


def _iter_run_lines(run: Mapping[str, Any]) -> Iterator[str]:
    yield f"  {run['name']}  {_format_audit_record(run)}: {run['status']}"
    yield f"     {_format_cllr(run['headline'])}, on version {run['version']}"
    yield from (f"     held because: {reason}" for reason in run["reasons"])
    if run["cases"]:
        yield f"     used by the cases {', '.join(run['cases'])}"


def _iter_history_lines(result: HistoryResult) -> Iterator[str]:
    yield "Versions:" if result.versions else "No versions."
    for version in result.versions:
        yield from _iter_version_lines(version)
    yield "Runs:" if result.runs else "No runs."
    for run in result.runs:
        yield from _iter_run_lines(run)
    if result.promotions:
        yield "Promotions:"
    for promotion in result.promotions:
        yield f"  {promotion['run']}  {_format_audit_record(promotion)}: {promotion['reason']}"
    if result.cases:
        yield "Cases:"
    for case in result.cases:
        outcome = "one LR per recording" if case["log10_lr"] is None else f"log10 LR {case['log10_lr']:.2f}"
        yield f"  {case['case']}  {_format_audit_record(case)}: {outcome}, from {case['run_name']}"
    if result.acknowledgements:
        yield "Acknowledged losses:"
    for record in result.acknowledgements:
        yield f"  {_format_audit_record(record)}: {', '.join(record['losses'])}"
        yield f"     reason: {record['reason']}"


@app.command()
def history(
    lab: LabArgument,
    last: Annotated[
        int | None, Option(metavar="N", min=1, help="List only the latest N entries of each kind.")
    ] = None,
    system: SystemOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the versions, runs, promotions and cases.

    Each entry has its user, time and reason.
    """
    result = get_history(lab, last=last, system=system)
    print_result(result, "\n".join(_iter_history_lines(result)), as_json=as_json)


def _has_own_remedy(problem: Problem) -> bool:
    return problem.code == "unfinished_erasure" or Path(problem.file or "").name == SETTINGS_FILE


@app.command()
def verify(lab: LabArgument, as_json: JsonOption = False) -> None:
    """Check the lab against its ledger and its hashes.

    The exit status is 1 if anything is lost or damaged.
    """
    result = verify_lab(lab)
    counts = {"version": result.versions, "run": result.runs, "case": result.cases}
    scope = ", ".join(format_count(count, noun) for noun, count in counts.items())
    outcome = (
        "Every file matches its hash" if result.ok else f"{format_count(len(result.errors), 'error')} found"
    )
    lines = [*map(str, result.errors), f"{outcome}: {scope}."]
    if not all(_has_own_remedy(problem) for problem in result.errors):
        lines.append(RECOVERY_ADVICE)
    print_result(result, "\n".join(lines), as_json=as_json)
    if not result.ok:
        raise typer.Exit(DamageError.exit_status)


@app.command()
def acknowledge(
    lab: LabArgument,
    reason: ReasonOption,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the effect without changing the lab.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Record what `verify` reports as lost, and allow writes again.

    Damaged files move to LAB/quarantine. Withdrawals and erasures stay in force.
    """
    result = acknowledge_losses(lab, reason=reason, dry_run=dry_run)
    if not result.actions:
        outcome = "Nothing is lost or damaged: nothing was recorded."
    elif dry_run:
        outcome = "This was a dry run: nothing was changed."
    else:
        outcome = "The loss is recorded, and the lab accepts writes again."
    print_result(result, "\n".join([*result.actions, outcome]), as_json=as_json, warnings=result.warnings)
