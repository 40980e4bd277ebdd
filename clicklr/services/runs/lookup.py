"""Resolution of the run that a command's arguments refer to."""

from pathlib import Path

from clicklr.schemas.errors import InputError
from clicklr.services.systems import resolve_system_name
from clicklr.storage.lab import Lab
from clicklr.storage.runs.run import Run


def resolve_run(lab: Lab, run: Path | str | None, system: str | None) -> Run:
    """Find `run` or, if it is None, the current or else the latest run of `system`."""
    if run is not None:
        return Run.find(lab, run, system)
    system_name = resolve_system_name(lab.read_settings(), system)
    if current_run := Run.find_current(lab, system_name):
        return current_run
    if runs := Run.find_all(lab, system_name):
        return runs[-1]
    raise InputError(
        f"The system {system_name} has no run yet. Create one with `clicklr recalibrate`.", code="no_run"
    )
