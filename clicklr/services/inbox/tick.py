"""The scheduled job: process the inbox, then recalibrate each system that changed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from clicklr.execution.errors import format_error
from clicklr.schemas.errors import InputError
from clicklr.services.inbox.processing import FileOutcome, InboxSummary, process_inbox
from clicklr.services.notifications import Failure
from clicklr.services.outcomes import publish_outcomes
from clicklr.services.runs.recalibrate import RecalibrationResult, recalibrate
from clicklr.storage.inbox.log import write_log_entry
from clicklr.storage.inbox.scanning import DEFAULT_SETTLE_SECONDS
from clicklr.storage.lab import Lab
lazy from clicklr.reporting.notebook import render_summary

type TickStatus = Literal["failed", "held", "promoted", "unchanged"]


@dataclass(frozen=True)
class TickResult:
    """Outcome of one tick.

    Attributes
    ----------
    status : {"failed", "held", "promoted", "unchanged"}
        The first of these values that applies to any file or system.
    accepted : list of FileOutcome
        Files that were ingested.
    rejected : list of FileOutcome
        Files that were moved to `inbox/rejected`.
    waiting : list of Path
        Files that are still being written, relative to the inbox.
    systems : list of RecalibrationResult
        Outcome for each system that did not fail.
    problems : list of str
        Error messages. They can contain speaker ids.
    log : Path or None
        Log entry of this tick, or None if it could not be written.
    """

    status: TickStatus
    accepted: list[FileOutcome]
    rejected: list[FileOutcome]
    waiting: list[Path]
    systems: list[RecalibrationResult]
    problems: list[str]
    log: Path | None = None

    def _repr_html_(self) -> str:
        return render_summary(f"Tick: {self.status}", {}, format_tick(self).splitlines())


def tick(lab: Path | str, *, settle: float = DEFAULT_SETTLE_SECONDS) -> TickResult:
    """Ingest each complete file in the inbox, then recalibrate each system that changed.

    An error in one file or system is reported in the result and does not stop the others.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    settle : float, default 20
        Seconds for which a file must be unchanged before it is ingested.

    Returns
    -------
    TickResult
        Outcome for each file and system.

    Raises
    ------
    InputError
        If `lab` is not a lab, or `settle` is negative or not finite.
    """
    if not 0 <= settle < math.inf:
        raise InputError(f"`settle=` must be a finite number of seconds, at least 0; got {settle}.")
    opened_lab = Lab.open(lab)
    with publish_outcomes(opened_lab, "tick") as failures, opened_lab.lock("inbox", check=False):
        result = _run_tick(opened_lab, settle)
        try:
            result = replace(result, log=write_log_entry(opened_lab, "tick", format_tick(result)))
        except OSError as error:
            problems = [*result.problems, f"The log was not written. {error}"]
            result = replace(result, status="failed", problems=problems)
        if result.problems:
            failures.append(Failure("tick", f"errors: {len(result.problems)}", result.log))
    return result


def _run_tick(lab: Lab, settle: float) -> TickResult:
    try:
        lab.check_ledger()
        system_names = lab.read_settings().system_names
        inbox = process_inbox(lab, settle)
    except Exception as error:
        system_names, inbox = [], InboxSummary(problems=[format_error(error)])
    problems = list(inbox.problems)
    recalibrations = []
    for name in system_names:
        try:
            recalibrations.append(recalibrate(lab.root, system=name))
        except Exception as error:
            problems.append(f"System {name} was not recalibrated. {format_error(error)}")
    return TickResult(
        status="failed" if problems else _combine_statuses(recalibrations),
        accepted=inbox.accepted,
        rejected=inbox.rejected,
        waiting=inbox.waiting,
        systems=recalibrations,
        problems=problems,
    )


def _combine_statuses(recalibrations: Sequence[RecalibrationResult]) -> TickStatus:
    statuses = {recalibration.status for recalibration in recalibrations}
    if "held" in statuses:
        return "held"
    return "promoted" if "promoted" in statuses else "unchanged"


def _iter_system_lines(recalibration: RecalibrationResult) -> Iterator[str]:
    headline, run_name = recalibration.headline, recalibration.run.name
    yield (
        f"System {recalibration.system}: {recalibration.status}. Cllr {headline.cllr:.3f} "
        f"({headline.cllr_low:.3f} to {headline.cllr_high:.3f}), "
        f"in runs/{run_name}/{recalibration.report.name}"
    )
    if recalibration.status == "held":
        yield from (f"  Held because: {reason}" for reason in recalibration.reasons)
        if recalibration.flagged:
            yield f"  The recordings concerned are in runs/{run_name}/flagged.parquet"
        yield f"  To override the gate: clicklr promote LAB {run_name} --reason TEXT"
    if recalibration.status != "unchanged":
        yield from (f"  Drift: {message}" for message in recalibration.drift)


def format_tick(result: TickResult) -> str:
    """Describe `result` for the log and the terminal, with paths relative to the lab directory."""
    lines = [f"Failed: {problem}" for problem in result.problems]
    for directory, outcomes in (("accepted", result.accepted), ("rejected", result.rejected)):
        lines += [
            f"{directory.title()}: {outcome.file}. See inbox/{directory}/{outcome.note.name}"
            for outcome in outcomes
        ]
    lines += [f"Waiting: {path} is still being written, or is open in a program." for path in result.waiting]
    for recalibration in result.systems:
        lines += _iter_system_lines(recalibration)
    return "\n".join(lines)
