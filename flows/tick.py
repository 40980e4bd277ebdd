"""The scheduled flow. Entry point: `clicklr.flows.tick.tick`."""

from pathlib import Path
from typing import Any

from prefect import flow

from clicklr.flows.runner import FLOW_OPTIONS, run_deployment
from clicklr.services.inbox.tick import tick as run_tick
from clicklr.storage.inbox.scanning import DEFAULT_SETTLE_SECONDS


@flow(name="clicklr-tick", **FLOW_OPTIONS)
def tick(lab: Path, settle: float = DEFAULT_SETTLE_SECONDS) -> Any:
    """Ingest each complete file in the lab's inbox, then recalibrate each system that changed.

    Parameters
    ----------
    lab : Path
        Lab directory. A deployment requires an absolute path.
    settle : float, default 20
        Seconds for which a file must be unchanged before it is ingested.

    Returns
    -------
    TickResult
        Outcome for each file and system.

    Raises
    ------
    RefusalError
        If a new run is held.
    ClicklrError
        If any part failed. The message names the log entry that has the details.
    """
    return run_deployment(run_tick, lab, settle=settle)
