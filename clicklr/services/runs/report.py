"""The `report` use case: a run's QA report, rendered again with the run's present status."""

from dataclasses import dataclass, replace
from pathlib import Path

from clicklr.reporting.confidential import redact_text
from clicklr.reporting.documents import REPORT_SUFFIXES, convert_report
from clicklr.reporting.run_report import render_run_page
from clicklr.reporting.standing import RunStanding
from clicklr.schemas.errors import InputError, RefusalError
from clicklr.schemas.settings import Settings
from clicklr.services.run_checks import find_casework_run
from clicklr.services.run_report import read_report_tables
from clicklr.services.runs.lookup import resolve_run
from clicklr.services.system_state import read_system_states
from clicklr.storage.files import create_audit_record
from clicklr.storage.lab import Lab
from clicklr.storage.outputs.paths import validate_output_path, write_output
from clicklr.storage.population import list_speaker_ids
from clicklr.storage.runs.run import Run
from clicklr.tables.performance import load_tallies


@dataclass(frozen=True)
class ReportResult:
    """A rendered QA report.

    Attributes
    ----------
    out : Path
        File that was written.
    run : Path
        Run directory.
    status : {"current", "superseded", "held", "study"}
        Present status of the run.
    """

    out: Path
    run: Path
    status: str


def report(
    lab: Path | str,
    run: Path | str | None = None,
    out: Path | str | None = None,
    *,
    system: str | None = None,
) -> ReportResult:
    """Render the QA report of a run again, as HTML or PDF.

    The figures and criteria are those of the run. Its status, `[laboratory]` and `speaker_ids` are the
    lab's present ones. The run's own report.html is not changed.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    run : Path or str, optional
        Name or directory of the run. The default is the system's current run, or else its latest.
    out : Path or str
        Output file, ending in .html or .pdf. Required. PDF needs the extra `pdf`.
    system : str, optional
        Name of the system. The default is "default", or the lab's only system.

    Returns
    -------
    ReportResult
        Output path, run and status.

    Raises
    ------
    InputError
        If the run is unknown, `out` is missing or not a valid destination, or PDF output is not installed.
    DamageError
        If a table of the run does not match its hash.
    """
    if out is None:
        raise InputError(
            "`out=` is required: a file name that ends in .html or .pdf.", code="invalid_argument"
        )
    opened_lab, output_path = Lab.open(lab), validate_output_path(out, REPORT_SUFFIXES)
    source_run, settings = resolve_run(opened_lab, run, system), opened_lab.read_settings()
    standing = _determine_standing(opened_lab, source_run, settings)
    if standing.promotion and not settings.report.speaker_ids:
        folded_ids = {speaker.casefold() for speaker in list_speaker_ids(opened_lab)}
        reason = redact_text(standing.promotion.reason, folded_ids)
        standing = replace(standing, promotion=standing.promotion.model_copy(update={"reason": reason}))
    report_settings = source_run.manifest.report.model_copy(
        update={"speaker_ids": settings.report.speaker_ids}
    )
    manifest = source_run.manifest.model_copy(
        update={"report": report_settings, "laboratory": settings.laboratory}
    )
    tables = read_report_tables(source_run, verify=True)
    html = render_run_page(manifest, tables, load_tallies(tables["tallies"]), standing)
    write_output(output_path, convert_report(html, output_path))
    return ReportResult(out=output_path, run=source_run.directory, status=standing.status)


def _determine_standing(lab: Lab, run: Run, settings: Settings) -> RunStanding:
    state = read_system_states(lab, settings)[run.manifest.system]
    status, refusal = state.get_run_status(run.manifest), None
    if status == "current":
        try:
            find_casework_run(lab, None, state.name, settings)
        except (RefusalError, InputError) as error:  # InputError: the settings no longer have the system.
            refusal = str(error)
    return RunStanding(
        status=status,
        when=create_audit_record()["when"],
        promotion=next(
            (record for record in reversed(lab.read_promotions()) if record.run == run.name), None
        ),
        current_run=state.current.name if state.current else None,
        refusal=refusal,
    )
