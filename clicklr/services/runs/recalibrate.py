"""The `recalibrate` use case: create a run for each outdated system, and promote it if it passes the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

lazy import pandas as pd

from clicklr.execution.steps import run_step
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.run_manifest import Headline
from clicklr.schemas.settings import Settings
from clicklr.services.outcomes import publish_outcomes
from clicklr.services.runs.plan import PairOutputMode, RunPlan
from clicklr.services.systems import apply_overrides, resolve_system_name
from clicklr.storage.files import remove_staged_paths
from clicklr.storage.lab import Lab
from clicklr.storage.population import check_version_files, load_latest_version
from clicklr.storage.runs.run import REPORT_FILE, Run, set_current_run, was_promoted
from clicklr.tables.filters import parse_filter
lazy from clicklr.execution.processes import open_process_pool
lazy from clicklr.reporting.notebook import describe_headline, render_summary
lazy from clicklr.services.runs.create_run import create_run

type RecalibrationStatus = Literal["held", "promoted", "study", "unchanged"]

STATUS_PRIORITY: tuple[RecalibrationStatus, ...] = ("held", "promoted", "study", "unchanged")
"""Order in which the results of several systems are reported."""


_MAX_FLAGGED_ROWS = 1000
_WORKER_MODULES = (
    "lr_core.validation.ladder",
    "lr_core.validation.scoring",
    "clicklr.reporting.plots.performance",
)


@dataclass(frozen=True)
class FlaggedRecording:
    """A recording, or a pair of recordings, that caused a hold.

    Attributes
    ----------
    check : str
        Code of the gate check.
    speaker, recording : str
        IDs of the recording.
    other_speaker, other_recording : str
        IDs of the other recording of a pair, or empty.
    detail : str
        The evidence.
    """

    check: str
    speaker: str
    recording: str
    other_speaker: str
    other_recording: str
    detail: str


@dataclass(frozen=True)
class RecalibrationResult:
    """Outcome of recalibrating one system.

    Attributes
    ----------
    status : {"held", "promoted", "study", "unchanged"}
        With several systems, this result is the one whose status comes first in this list.
    system : str
        Name of the system.
    run : Path
        Run directory.
    report : Path
        The run's QA report.
    is_new : bool
        False if an existing run, current or held, already had the same inputs.
    pairing : {"recordings", "halves"}
        What the same-speaker pairs consist of.
    headline : Headline
        Performance and bounds of the primary model's reported LRs.
    reasons : tuple of str
        Details of the failed gate checks, if the run is held.
    drift : tuple of str
        Descriptions of the groups of new recordings that differ from the earlier population.
    notes : tuple of str
        Caveats about the run.
    supports_casework : bool
        False if casework refuses the run even once it is promoted, for example without declared sessions.
    flagged : tuple of FlaggedRecording
        If the run is held, the first 1,000 rows of its flagged.parquet.
    other_systems : tuple of RecalibrationResult
        Results of the other systems that were recalibrated.
    """

    status: RecalibrationStatus
    system: str
    run: Path
    report: Path
    is_new: bool
    pairing: str
    headline: Headline
    reasons: tuple[str, ...]
    drift: tuple[str, ...]
    notes: tuple[str, ...]
    supports_casework: bool = True
    flagged: tuple[FlaggedRecording, ...] = field(default=(), repr=False)
    other_systems: tuple[RecalibrationResult, ...] = ()

    def _repr_html_(self) -> str:
        summary = render_summary(
            f"System {self.system}: {self.status}",
            describe_headline(self.headline) | {"Report": self.report},
            [*self.reasons, *self.notes, *self.drift],
            pd.DataFrame(self.flagged) if self.flagged else None,
        )
        return "\n".join([summary, *(result._repr_html_() for result in self.other_systems)])


def recalibrate(
    lab: Path | str,
    *,
    system: str | None = None,
    models: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    measurements: Sequence[str] | None = None,
    where: Mapping[str, Any] | Sequence[str] | None = None,
    seed: int | None = None,
    pairs: PairOutputMode = "auto",
    exhaustive: bool = False,
    force: bool = False,
) -> RecalibrationResult:
    """Calibrate and validate a lab's systems on its latest population version.

    A run that passes the gate becomes its system's current run. If `models`, `features`,
    `measurements`, `where` or `seed` changes the system's settings, the run is a study, which is never
    promoted automatically.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    system : str, optional
        Name of one system. By default all systems are recalibrated or, if a setting is overridden,
        the default system.
    models : sequence of str, optional
        Model names, with the primary model first.
    features : sequence of str, optional
        Count columns to use.
    measurements : sequence of str, optional
        Continuous columns to use.
    where : mapping or sequence of str, optional
        Conditions added to the system's filter, as ``{"sex": "female"}`` or ``["age=20..40"]``.
    seed : int, optional
        Seed of the fold assignment and of all sampling.
    pairs : {"auto", "all", "none"}, default "auto"
        Whether to write a row for each pair. "auto" writes up to 100 million rows over all models.
    exhaustive : bool, default False
        Score every different-speaker pair, even if there are enough to sample from.
    force : bool, default False
        Create a run even if an existing run has the same inputs.

    Returns
    -------
    RecalibrationResult
        Status, run directory and headline metrics. A held run is a result, not an error.

    Raises
    ------
    InputError
        If an argument or setting is invalid, or a system has too few speakers. The other systems are
        still recalibrated.
    DamageError
        If a stored file does not match its hash.
    """
    if pairs not in ("auto", "all", "none"):
        raise InputError(f'`pairs=` must be "auto", "all" or "none"; got "{pairs}".', code="invalid_argument")
    if not isinstance(where, Mapping | None):
        where = parse_filter([where] if isinstance(where, str) else where)
    arguments = {
        "models": models,
        "features": features,
        "measurements": measurements,
        "where": where or None,
        "seed": seed,
    }
    overrides = {key: value for key, value in arguments.items() if value is not None}
    opened_lab = Lab.open(lab)
    # A mistyped argument of a study is no failure of the lab, so nobody is notified of it.
    with publish_outcomes(opened_lab, None if overrides else "recalibration"):
        return _recalibrate_systems(opened_lab, system, overrides, pairs, exhaustive=exhaustive, force=force)


def _recalibrate_systems(
    lab: Lab,
    system: str | None,
    overrides: Mapping[str, Any],
    pair_output: PairOutputMode,
    *,
    exhaustive: bool,
    force: bool,
) -> RecalibrationResult:
    settings = lab.read_settings()
    if system is not None or overrides:
        system_names = [resolve_system_name(settings, system)]
    else:
        system_names = settings.system_names

    results: list[RecalibrationResult] = []
    problems: list[Problem] = []
    with lab.lock("runs"):
        remove_staged_paths(lab.runs_directory)
        for name in system_names:
            try:
                plan = run_step(plan_run, lab, settings, name, overrides, pair_output, exhaustive)
                existing_run = None if force else plan.find_matching_run()
                run = existing_run or _create_run_with_workers(plan)
                results.append(run_step(finalize_run, plan, run, is_new=existing_run is None))
            except InputError as error:  # For example too few speakers, which must not block other systems.
                if len(system_names) == 1:
                    raise
                problems += [
                    problem._replace(message=f"System {name}: {problem.message}")
                    for problem in error.problems
                ]
    if problems:
        problems += [
            Problem(f"System {result.system}: {result.status}.", code="system_status") for result in results
        ]
        raise InputError(problems)
    first_result, *other_results = sorted(results, key=lambda result: STATUS_PRIORITY.index(result.status))
    return replace(first_result, other_systems=tuple(other_results))


def _create_run_with_workers(plan: RunPlan) -> Run:
    # The workers start first, so that their imports overlap with the lazy imports of `create_run`.
    with open_process_pool(plan.worker_process_count, _WORKER_MODULES) as process_pool:
        return create_run(plan, process_pool)


def plan_run(
    lab: Lab,
    settings: Settings,
    system_name: str,
    overrides: Mapping[str, Any],
    pair_output: PairOutputMode,
    exhaustive: bool,
) -> RunPlan:
    """Plan a run of `system_name`, with `overrides`, on the latest population version of `lab`."""
    configured_system = settings.get_system(system_name)
    system = apply_overrides(configured_system, overrides)
    version = load_latest_version(lab)
    check_version_files(lab, version)
    return RunPlan(
        lab=lab,
        settings=settings,
        system_name=system_name,
        system=system,
        configured_system=apply_overrides(configured_system, {}),
        version=version,
        current_run=Run.find_current(lab, system_name),
        pair_output=pair_output,
        exhaustive=exhaustive,
    )


def finalize_run(plan: RunPlan, run: Run, *, is_new: bool) -> RecalibrationResult:
    """Promote `run` if it passed the gate and its predecessor is still `plan.current_run`.

    Idempotent: a retry completes an interrupted promotion and never reverts a rollback.
    """
    status: RecalibrationStatus = run.manifest.status
    current_name = plan.current_run.name if plan.current_run else None
    if was_promoted(plan.lab, run) or (status == "promoted" and run.manifest.previous != current_name):
        # If another run is current, a user promoted it deliberately, and that decision takes precedence.
        status, run = "unchanged", plan.current_run or run
    elif status == "promoted":
        set_current_run(plan.lab, run, "It passed the gate.", automatic=True)
        is_new = True
    manifest = run.manifest
    return RecalibrationResult(
        status=status,
        system=plan.system_name,
        run=run.directory,
        report=run.directory / REPORT_FILE,
        is_new=is_new,
        pairing=manifest.pairing,
        headline=manifest.headline,
        reasons=manifest.reasons if status == "held" else (),
        drift=manifest.drift,
        notes=manifest.notes,
        supports_casework=manifest.supports_casework,
        flagged=_read_flagged_recordings(run) if status == "held" else (),
    )


def _read_flagged_recordings(run: Run) -> tuple[FlaggedRecording, ...]:
    rows = run.read_table("flagged").head(_MAX_FLAGGED_ROWS).to_dict("records")
    return tuple(FlaggedRecording(**row) for row in rows)
