"""The flow that recalibrates a lab. Entry point: `clicklr.flows.recalibrate.recalibrate`."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow

from clicklr.flows.runner import FLOW_OPTIONS, run_deployment
from clicklr.services.runs.recalibrate import recalibrate as recalibrate_lab


@flow(name="clicklr-recalibrate", **FLOW_OPTIONS)
def recalibrate(
    lab: Path,
    system: str | None = None,
    pairs: Literal["auto", "all", "none"] = "auto",
    force: bool = False,
) -> Any:
    """Validate and calibrate each system that changed, and promote its run if it passes the gate.

    Parameters
    ----------
    lab : Path
        Lab directory. A deployment requires an absolute path.
    system : str, optional
        Name of a system in the settings. By default, every system.
    pairs : {"auto", "all", "none"}, default "auto"
        When to write one row per pair: up to 1e8 rows, always, or never.
    force : bool, default False
        Create a run even if the population and the settings are unchanged.

    Returns
    -------
    RecalibrationResult
        Status, run directory and headline metrics.

    Raises
    ------
    RefusalError
        If a new run is held.
    ClicklrError
        If the recalibration failed. The message names the log entry that has the details.
    """
    return run_deployment(recalibrate_lab, lab, system=system, pairs=pairs, force=force)
