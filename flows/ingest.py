"""The flow that ingests files. Entry point: `clicklr.flows.ingest.ingest`."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow

from clicklr.flows.runner import FLOW_OPTIONS, run_deployment
from clicklr.services.population.ingest import ingest as ingest_files


@flow(name="clicklr-ingest", **FLOW_OPTIONS)
def ingest(
    lab: Path,
    files: list[Path],
    features: list[str] | None = None,
    measurements: list[str] | None = None,
    speakers: Path | None = None,
    recording: str | None = None,
    coder: str | None = None,
    session: str | None = None,
    time_base: Literal["net", "clock"] | None = None,
) -> Any:
    """Add all of `files` to the population or none of them, creating the lab if necessary.

    Prefect stores these parameters. If file names contain speaker ids, pass their directory.

    Parameters
    ----------
    lab : Path
        Lab directory. A deployment requires an absolute path.
    files : list of Path
        Files of counts, or directories of such files.
    features : list of str, optional
        Count columns. By default, those in the lab's settings.
    measurements : list of str, optional
        Real-valued columns. By default, those in the lab's settings.
    speakers : Path, optional
        Table of attributes with one row per speaker.
    recording : str, optional
        Recording name for rows that have none.
    coder : str, optional
        Coder name for rows that have none.
    session : str, optional
        Session name for rows that have none.
    time_base : {"net", "clock"}, optional
        Whether a minute is net speech (the default) or clock time.

    Returns
    -------
    IngestResult
        Version number, population size and changes.

    Raises
    ------
    ClicklrError
        If the ingest failed. The message names the log entry that has the details.
    """
    return run_deployment(
        ingest_files,
        lab,
        files,
        features=features,
        measurements=measurements,
        speakers=speakers,
        recording=recording,
        coder=coder,
        session=session,
        time_base=time_base,
    )
