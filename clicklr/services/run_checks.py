"""Selection of the run that scores a case, and the checks that it may be used for casework."""

from pathlib import Path

from clicklr.reporting.formats import format_list
from clicklr.schemas.errors import RefusalError
from clicklr.schemas.run_manifest import BLOCKING_CHECKS, RunManifest
from clicklr.schemas.settings import Settings
from clicklr.services.systems import find_changed_settings, resolve_system_name
from clicklr.storage.lab import Lab
from clicklr.storage.population import list_corrections_since
from clicklr.storage.runs.run import Run, was_promoted
from lr_core import METHOD_VERSION
from lr_core.validation.pairing import MIN_SPEAKERS


def _find_promoted_run(lab: Lab, run_name: Path | str | None, system: str | None, settings: Settings) -> Run:
    if run_name is not None:
        run = Run.find(lab, run_name, system)
        if not was_promoted(lab, run):
            raise RefusalError(
                f"The run {run.name} was never promoted. Omit `run=` to use the current run, or promote "
                "this one with `clicklr promote`.",
                code="run_not_promoted",
            )
        return run
    system = resolve_system_name(settings, system, allow_default=False)
    if (current_run := Run.find_current(lab, system)) is None:
        raise RefusalError(
            f"The system {system} has no promoted run. Run `clicklr recalibrate`; if the gate holds the "
            "run, its report gives the reason.",
            code="no_promoted_run",
        )
    return current_run


def _check_validation(manifest: RunManifest) -> None:
    """Refuse a run whose `manifest` shows that its validation does not apply to cases."""
    if manifest.method_version != METHOD_VERSION:
        raise RefusalError(
            f"The run {manifest.name} uses method version {manifest.method_version}, and new cases need "
            f"version {METHOD_VERSION}. Run `clicklr recalibrate`, review the new run, and promote it with "
            "`clicklr promote`. Recorded cases still replay.",
            code="outdated_method",
        )
    if manifest.pairing == "halves":
        raise RefusalError(
            f"The run {manifest.name} was validated only on halves of recordings, which overestimates "
            f"performance. Add recordings until {MIN_SPEAKERS} speakers have two from different sessions, "
            "and recalibrate.",
            code="validated_on_halves",
        )
    if not manifest.sessions_known:
        raise RefusalError(
            f"In the run {manifest.name}, fewer than {MIN_SPEAKERS} speakers have two declared sessions. "
            "Recordings from one occasion would overstate the LRs. Ingest the recordings with a session "
            'column or, if each recording is a separate occasion, set `sessions = "per-recording"`; then '
            "recalibrate.",
            code="sessions_unknown",
        )
    for check in manifest.failed_checks:
        if check.code in BLOCKING_CHECKS:
            raise RefusalError(
                f'The run {manifest.name} failed the check "{check.check}", which a promotion by hand cannot '
                f"override for casework. {check.detail} Remove the cause, and recalibrate.",
                code="failed_gate_check",
            )


def check_run_data(lab: Lab, run: Run) -> None:
    """Refuse `run` if data that it was fitted on has since been withdrawn or corrected in `lab`."""
    if corrections := list_corrections_since(lab, run.manifest.population.version):
        version = corrections[0]
        is_withdrawal = version.action in ("withdraw", "erase")
        raise RefusalError(
            f"The run {run.name} was fitted on data that was "
            f"{'withdrawn' if is_withdrawal else 'corrected'} in version {version.number} of the "
            "population. Run `clicklr recalibrate`, and use the new run.",
            code="withdrawn_speaker" if is_withdrawal else "corrected_data",
        )


def find_casework_run(lab: Lab, run_name: Path | str | None, system: str | None, settings: Settings) -> Run:
    """Find the run `run_name`, or the current run of `system`; refuse it unless it supports casework.

    Only the current run must agree with `settings`: naming a run selects the settings that it was made with.
    """
    run = _find_promoted_run(lab, run_name, system, settings)
    _check_validation(run.manifest)
    check_run_data(lab, run)
    if run_name is None and (keys := find_changed_settings(run.manifest, settings)):
        raise RefusalError(
            f"The settings have changed since the run {run.name}: {format_list(keys)}. Run `clicklr "
            f"recalibrate`, or use the earlier settings deliberately with `run={run.name}`.",
            code="settings_changed",
        )
    return run
