"""A demonstration lab with a synthetic population."""

from pathlib import Path
from tempfile import TemporaryDirectory

from clicklr.schemas.errors import InputError, Problem
from clicklr.services.population.ingest import ingest
from clicklr.services.runs.recalibrate import RecalibrationResult, recalibrate
from clicklr.services.tools.simulate import MEDIAN_RATES, simulate, simulate_table
from clicklr.storage.lab import Lab
from clicklr.storage.outputs.exports import export_table
from clicklr.storage.population import load_versions

EXAMPLE_CASE_DIRECTORY = "example-case"
_SOURCE_FILE = "synthetic-demo.csv"


def _has_other_data(lab: Lab) -> bool:
    """Return whether `lab` has a population that `demo` did not create."""
    versions = load_versions(lab)
    return bool(versions) and [source.name for source in versions[0].sources] != [_SOURCE_FILE]


def demo(lab: Path | str = "demo-lab") -> RecalibrationResult:
    """Create a lab of 120 synthetic speakers, recalibrate it, and write the files of an example case.

    Parameters
    ----------
    lab : Path or str, default "demo-lab"
        Lab directory. The example case is written to its subdirectory `example-case`.

    Returns
    -------
    RecalibrationResult
        Status, run directory and headline metrics.

    Raises
    ------
    InputError
        If `lab` already has a population that `demo` did not create.
    """
    if Lab.exists(lab) and _has_other_data(Lab.open(lab)):
        message = "is already a lab, and synthetic speakers must not be added to it. Name a new directory."
        raise InputError([Problem(message, str(lab), code="lab_exists")])
    with TemporaryDirectory() as temporary_directory:
        source = simulate(Path(temporary_directory, _SOURCE_FILE), speakers=120, recordings=3, seed=0).out
        ingest(lab, [source], features=tuple(MEDIAN_RATES))
    case_table = simulate_table(speakers=1, recordings=2, seed=1)
    for role, recording in (("control", "1"), ("recovered", "2")):
        rows = case_table[case_table["recording"] == recording].drop(columns="speaker")
        export_table(Path(lab, EXAMPLE_CASE_DIRECTORY, f"{role}.csv"), rows)
    return recalibrate(lab)
