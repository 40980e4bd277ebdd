"""The `promote` use case: a logged override of the gate, or a rollback."""

from dataclasses import dataclass
from pathlib import Path

from clicklr.schemas.errors import InputError
from clicklr.services.outcomes import update_index_page
from clicklr.storage.files import check_files
from clicklr.storage.lab import Lab
from clicklr.storage.runs.run import Run, set_current_run


@dataclass(frozen=True)
class PromotionResult:
    """A change of a system's current run.

    Attributes
    ----------
    system : str
        Name of the system.
    run : Path
        Directory of the run that is now current.
    previous : Path or None
        Directory of the run that was current before.
    overridden : tuple of str
        Details of the gate checks that `run` failed.
    supports_casework : bool
        False if casework refuses `run` all the same, for example because it is not informative.
    """

    system: str
    run: Path
    previous: Path | None
    overridden: tuple[str, ...]
    supports_casework: bool


def promote(lab: Path | str, run: Path | str, *, reason: str, system: str | None = None) -> PromotionResult:
    """Make `run` the run that casework uses for its system.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    run : Path or str
        Name or directory of the run. It may be held, a study, or an earlier current run.
    reason : str
        Non-empty text for the promotion log.
    system : str, optional
        If given, `run` must belong to this system.

    Returns
    -------
    PromotionResult
        The new and previous current runs, and the failed gate checks that were overridden.

    Raises
    ------
    InputError
        If `reason` is blank, or `run` is not a run of `lab` and `system`.
    DamageError
        If a file of the run does not match its hash.
    """
    if not reason.strip():
        raise InputError(
            "`reason=` must not be blank: it is stored in the promotion log.", code="blank_reason"
        )
    opened_lab = Lab.open(lab)
    with opened_lab.lock("runs"):
        promoted_run = Run.find(opened_lab, run, system)
        manifest = promoted_run.manifest
        check_files(promoted_run.directory)
        previous_run = Run.find_current(opened_lab, manifest.system)
        set_current_run(opened_lab, promoted_run, reason, automatic=False)
    update_index_page(opened_lab)
    return PromotionResult(
        system=manifest.system,
        run=promoted_run.directory,
        previous=previous_run.directory if previous_run else None,
        overridden=tuple(check.detail for check in manifest.failed_checks),
        supports_casework=manifest.supports_casework,
    )
