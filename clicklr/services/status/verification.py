"""Verification of every stored file of a lab."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clicklr.schemas.errors import DamageError, InputError, Problem
from clicklr.storage.files import list_committed_directories
from clicklr.storage.lab import Lab
from clicklr.storage.ledger.checks import find_damaged_files
from clicklr.storage.population.versions import (
    check_erasures_finished,
    list_version_directories,
    load_version,
)


@dataclass(frozen=True)
class VerificationResult:
    """Result of `verify`.

    Attributes
    ----------
    ok : bool
        True if `errors` is empty.
    versions, runs, cases : int
        Number of directories of each kind that were checked.
    errors : list of Problem
        One problem per missing, modified or inconsistent file.
    """

    ok: bool
    versions: int
    runs: int
    cases: int
    errors: list[Problem]


def find_structural_problems(lab: Lab) -> list[Problem]:
    """Check the settings, the ledger and the erasures of `lab`. This reads no table, so it is fast."""
    problems: list[Problem] = []
    for check in (lab.check_ledger, lab.read_settings):
        try:
            check()
        except (DamageError, InputError) as error:
            problems += [problem for problem in error.problems if problem.code != "lab_has_losses"]
    versions = []
    for directory in list_version_directories(lab):
        with suppress(DamageError):  # `check_ledger` has reported it.
            versions.append(load_version(directory))
    try:
        check_erasures_finished(lab, versions)
    except DamageError as error:
        problems += error.problems
    return problems


def verify(lab: Path | str) -> VerificationResult:
    """Check a lab against its ledger, and every stored file against the SHA-256 in its manifest.

    Also checks that the settings are readable and that no erasure is unfinished.

    Parameters
    ----------
    lab : Path or str
        Lab directory.

    Returns
    -------
    VerificationResult
        All problems found. Damage is reported here, not raised.

    Raises
    ------
    InputError
        If `lab` is not a lab, or a newer release wrote to it.
    """
    opened_lab = Lab.open(lab)
    version_directories = list_version_directories(opened_lab)
    run_directories = list_committed_directories(opened_lab.runs_directory)
    case_directories = list_committed_directories(opened_lab.cases_directory)
    problems = []
    for directory in (*version_directories, *run_directories, *case_directories):
        problems += find_damaged_files(directory)
    problems += find_structural_problems(opened_lab)
    return VerificationResult(
        ok=not problems,
        versions=len(version_directories),
        runs=len(run_directories),
        cases=len(case_directories),
        errors=problems,
    )
