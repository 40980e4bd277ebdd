"""The present state of a lab, and what it needs next."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clicklr.schemas.errors import DamageError, Problem
from clicklr.services.status.verification import find_structural_problems
from clicklr.services.system_state import SystemState, read_system_states
from clicklr.storage.files import list_committed_directories
from clicklr.storage.inbox.claims import list_rejections, scan_inbox
from clicklr.storage.lab import Lab
from clicklr.storage.population.versions import count_withdrawals_since, load_versions
lazy from clicklr.reporting.notebook import render_summary


@dataclass(frozen=True)
class SystemStatus:
    """The current and the held run of one system.

    Attributes
    ----------
    run : Path or None
        Directory of the run that casework uses. None if no run has been promoted.
    version : int or None
        Population version of that run.
    headline : dict or None
        Headline metrics of that run's primary model.
    withdrawn_since : int
        Number of that version's speakers who have since been withdrawn or erased.
    held : Path or None
        Directory of the latest run, if the gate held it and it awaits a decision.
    held_reasons : list of str
        Details of that run's failed checks.
    up_to_date : bool
        Whether the current or the held run has the present population, settings and method.
    """

    run: Path | None = None
    version: int | None = None
    headline: dict[str, Any] | None = None
    withdrawn_since: int = 0
    held: Path | None = None
    held_reasons: list[str] = field(default_factory=list)
    up_to_date: bool = False


@dataclass(frozen=True)
class StatusResult:
    """Result of `status`.

    Attributes
    ----------
    version : int
        Latest population version, or 0 if there is none.
    speakers, recordings, minutes, utterances : int
        Size of the population at that version.
    current : Path or None
        Current run of the requested system, or of the first system if none was requested.
    systems : dict of str to SystemStatus
        Status of every system, by name.
    runs, cases : int
        Number of stored runs and of recorded cases.
    waiting : list of Path
        Files in the inbox that the next tick will ingest, relative to the inbox.
    rejected : list of Path
        Receipts in `inbox/rejected`.
    open_erasures : list of int
        Versions whose erasure has not finished.
    errors : list of Problem
        Differences from the ledger. Unlike `verify`, `status` does not hash the stored files.
    next_steps : list of str
        What the lab needs, most urgent first. Empty if it needs nothing.
    """

    version: int
    speakers: int
    recordings: int
    minutes: int
    utterances: int
    current: Path | None
    systems: dict[str, SystemStatus]
    runs: int
    cases: int
    waiting: list[Path]
    rejected: list[Path]
    open_erasures: list[int]
    errors: list[Problem]
    next_steps: list[str]

    def _repr_html_(self) -> str:
        sizes = {
            "Speakers": self.speakers,
            "Recordings": self.recordings,
            "Runs": self.runs,
            "Cases": self.cases,
        }
        values: dict[str, object] = {label: f"{count:,}" for label, count in sizes.items()}
        for name, system in self.systems.items():
            parts = ["no current run"]
            if system.run and system.headline:
                parts = [f"{system.run.name}, Cllr {system.headline['cllr']:.3f}"]
            if system.held:
                parts.append(f"{system.held.name} is held")
            values[f"System {name}"] = "; ".join(parts)
        notes = [*map(str, self.errors), *self.next_steps]
        return render_summary(f"Population version {self.version}", values, notes)


def _get_system_status(lab: Lab, state: SystemState) -> SystemStatus:
    current, held = state.current, state.held
    return SystemStatus(
        run=lab.runs_directory / current.name if current else None,
        version=current.population.version if current else None,
        headline=current.headline.model_dump(mode="json") if current else None,
        withdrawn_since=count_withdrawals_since(lab, current.population.version) if current else 0,
        held=lab.runs_directory / held.name if held else None,
        held_reasons=list(held.reasons) if held else [],
        up_to_date=state.is_up_to_date,
    )


def _iter_system_steps(states: list[SystemState]) -> Iterator[str]:
    if outdated_names := [state.name for state in states if not state.is_up_to_date]:
        yield (
            "Run `clicklr recalibrate LAB`. No run has the present population, settings and method for: "
            f"{', '.join(outdated_names)}."
        )
    for state in states:
        if not state.is_up_to_date:
            continue
        if run := state.held:
            yield (
                f"Read runs/{run.name}/report.html. Then correct the data (`clicklr revert` undoes a batch), "
                f"or accept the run with `clicklr promote LAB {run.name} --reason TEXT`."
            )
        elif (run := state.current) and not run.sessions_known:
            yield (
                f"System {state.name} does not support casework yet. It needs speakers with recordings from "
                "two sessions, declared by a `session` column or by the `sessions` setting."
            )
        elif run and not run.supports_casework:
            yield f"System {state.name} does not support casework. See runs/{run.name}/report.html."


def status(lab: Path | str, *, system: str | None = None) -> StatusResult:
    """Report the population, each system's current and held run, the inbox, and the next steps.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    system : str, optional
        System whose run is reported as `current`. The default is the first system in the settings.

    Returns
    -------
    StatusResult
        Latest version, population size, runs, rejected files, open erasures and next steps.

    Raises
    ------
    InputError
        If `lab` is not a lab, its settings are invalid, or it has no system named `system`.
    DamageError
        If the settings, a manifest or current.json is lost or damaged.
    """
    opened_lab = Lab.open(lab)
    settings = opened_lab.read_settings()
    if system is not None:
        settings.get_system(system)  # Raises InputError for an unknown name.
    try:
        versions, all_states = load_versions(opened_lab), read_system_states(opened_lab, settings)
    except DamageError:
        opened_lab.check_ledger()  # Its error lists every loss, and the remedy.
        raise
    states = [all_states[name] for name in settings.system_names]
    systems = {state.name: _get_system_status(opened_lab, state) for state in states}
    snapshots, _ = scan_inbox(opened_lab)
    waiting = sorted(snapshot.path.relative_to(opened_lab.inbox_directory) for snapshot in snapshots)
    rejected = list(list_rejections(opened_lab).values())
    open_erasures = [version.number for version in versions if version.unfinished]
    errors = [error for error in find_structural_problems(opened_lab) if error.code != "unfinished_erasure"]

    next_steps = []
    if errors:
        next_steps.append("Run `clicklr verify LAB`. The lab differs from its ledger, and refuses writes.")
    next_steps += [
        f"Run the `clicklr withdraw --erase` of version {number} again, to finish that erasure."
        for number in open_erasures
    ]
    if rejected:
        next_steps.append("Read the receipts in inbox/rejected, submit corrected files, and delete both.")
    if waiting:
        next_steps.append("Run `clicklr tick LAB` to ingest the files in the inbox.")
    if not versions:
        next_steps.append("Add a population with `clicklr ingest LAB FILE`.")
    elif not (errors or open_erasures):
        next_steps += _iter_system_steps(states)
    return StatusResult(
        version=versions[-1].number if versions else 0,
        speakers=versions[-1].speakers if versions else 0,
        recordings=versions[-1].recordings if versions else 0,
        minutes=versions[-1].minutes if versions else 0,
        utterances=versions[-1].utterances if versions else 0,
        current=systems[system or settings.system_names[0]].run,
        systems=systems,
        runs=len(list_committed_directories(opened_lab.runs_directory)),
        cases=len(list_committed_directories(opened_lab.cases_directory)),
        waiting=waiting,
        rejected=rejected,
        open_erasures=open_erasures,
        errors=errors,
        next_steps=next_steps,
    )
