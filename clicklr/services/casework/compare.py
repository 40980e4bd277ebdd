"""The `compare` use case."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clicklr.readers.sources import TableInputs, list_input_paths
from clicklr.reporting.documents import REPORT_SUFFIXES, convert_report
from clicklr.schemas.case import ROLES, CaseDetails, CaseResult, Role
from clicklr.schemas.errors import RefusalError
from clicklr.schemas.release import get_release_name
from clicklr.services.casework.comparisons import (
    admit_case,
    check_model_coverage,
    describe_differences,
    score_comparisons,
)
from clicklr.services.casework.references import (
    link_reference_speakers,
)
from clicklr.services.casework.samples import InputSample
from clicklr.services.casework.system import CaseworkSystem
from clicklr.services.run_checks import check_run_data
from clicklr.storage.cases import record_case, resolve_new_case_directory, serialize_sample
from clicklr.storage.files import create_audit_record
from clicklr.storage.lab import Lab
from clicklr.storage.outputs.paths import validate_output_path, write_output
from clicklr.storage.population import find_erased_ids
from clicklr.storage.runs.run import REPORT_FILE, SYSTEM_FILE
lazy from clicklr.reporting.case_report import render_case_report
lazy from clicklr.services.casework.annex import attach_annexes


def _store_case(
    system: CaseworkSystem,
    case_id: str,
    result: CaseResult,
    samples: dict[Role, InputSample],
    speaker_ids: Sequence[str],
    report_html: bytes,
) -> None:
    """Record `result`, unless an erasure that ran meanwhile concerns the run or one of `speaker_ids`."""
    with system.lab.lock("cases"):
        check_run_data(system.lab, system.run)
        if find_erased_ids(system.lab, speaker_ids):
            raise RefusalError(
                "A sample is labelled with the ID of an erased speaker, whose data the lab may not store. "
                "Compare without `case=` or, if this is another person, change the label.",
                code="erased_speaker",
            )
        files = {
            SYSTEM_FILE: system.run.get_verified_path(SYSTEM_FILE).read_bytes(),
            REPORT_FILE: report_html,
        }
        for role, sample in samples.items():
            files |= serialize_sample(role, sample.data)
        record_case(system.lab, case_id, result, files)


def _format_warnings(samples: Mapping[Role, InputSample], *, with_directories: bool) -> tuple[str, ...]:
    warnings = [warning for sample in samples.values() for warning in sample.warnings]
    if not with_directories:
        warnings = [warning._replace(file=warning.file and Path(warning.file).name) for warning in warnings]
    return tuple(map(str, warnings))


def compare(
    lab: Path | str,
    control: TableInputs,
    recovered: TableInputs,
    *,
    run: Path | str | None = None,
    system: str | None = None,
    case: str | None = None,
    exclude_speakers: Sequence[str] = (),
    report: Path | str | None = None,
    pool: bool = False,
    attributes: Mapping[str, str] | None = None,
    control_attributes: Mapping[str, str] | None = None,
    recovered_attributes: Mapping[str, str] | None = None,
    sheet: str | None = None,
    examiner: str | None = None,
    question: str | None = None,
    control_exhibit: str | None = None,
    recovered_exhibit: str | None = None,
    same_proposition: str | None = None,
    different_proposition: str | None = None,
    validation_statement: str | None = None,
) -> CaseResult:
    """Compute the LR of a control sample against each recovered recording, with a promoted run.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    control : Path, str, DataFrame or sequence of them
        Recordings of the known speaker, which the model pools.
    recovered : Path, str, DataFrame or sequence of them
        Recordings of the questioned speaker.
    run : Path or str, optional
        A run that was promoted at some time. Defaults to the system's current run.
    system : str, optional
        System name. Required if the lab has several and `run` is omitted.
    case : str, optional
        Record the comparison in the lab under this ID.
    exclude_speakers : sequence of str, default ()
        Speakers of the population who are, or may be, in the case. Their folds are excluded from the fit.
    report : Path or str, optional
        Write the case report to this .html or .pdf file.
    pool : bool, default False
        Assume that one person spoke all recovered recordings, and also compute their joint LR.
    attributes : mapping of str to str, optional
        Attributes of both samples, such as ``{"coder": "AB"}``.
    control_attributes, recovered_attributes : mapping of str to str, optional
        Attributes of one sample, such as ``{"channel": "telephone"}``.
    sheet : str, optional
        Worksheet to read from each workbook.
    examiner, question : str, optional
        For the report: the examiner's name, and the question that was asked.
    control_exhibit, recovered_exhibit : str, optional
        For the report: the reference or description of each exhibit.
    same_proposition, different_proposition : str, optional
        For the report: the two propositions in the terms of the case.
    validation_statement : str, optional
        For the report: the examiner's statement of why the validation data reflect the case.

    Returns
    -------
    CaseResult
        The LRs, their verbal equivalents and the conditions under which they hold.

    Raises
    ------
    InputError
        If a file is invalid, `case` is invalid or already recorded, or an excluded speaker is unknown.
    RefusalError
        If the run does not support casework, or any recording is outside its validated scope.
    """
    opened_lab = Lab.open(lab)
    input_paths = list_input_paths(control, recovered)
    report_path = None if report is None else validate_output_path(report, REPORT_SUFFIXES, input_paths)
    case_directory = None if case is None else resolve_new_case_directory(opened_lab, case)
    casework_system = CaseworkSystem.open(opened_lab, run, system)
    system_file, scope, settings = (
        casework_system.system_file,
        casework_system.scope,
        casework_system.settings,
    )
    excluded_ids = [exclude_speakers] if isinstance(exclude_speakers, str) else list(exclude_speakers)

    inputs = zip(ROLES, (control, recovered), (control_attributes, recovered_attributes), strict=True)
    samples = {
        role: InputSample.from_files(
            role, files, casework_system, {**(attributes or {}), **(role_attributes or {})}, sheet
        )
        for role, files, role_attributes in inputs
    }
    recordings = {role: sample.to_recordings() for role, sample in samples.items()}
    comparisons = admit_case(
        recordings, scope, pool=pool, has_ladder=bool(casework_system.load_model(()).ladder)
    )
    folds, stored_samples = link_reference_speakers(casework_system, samples, recordings, excluded_ids)
    model = casework_system.load_model(folds)
    check_model_coverage(model, comparisons, scope)
    if case and model.discloses_speakers:
        raise RefusalError(
            f"This system's {system_file.headline.model} model contains individual speakers' values, so it "
            "cannot be stored in a case directory. Use a system with the default models and density.",
            code="model_discloses_speakers",
        )

    comparisons = comparisons.rename_recovered(stored_samples["recovered"].data.recordings)
    audit_record = create_audit_record()
    result = CaseResult(
        **score_comparisons(model, comparisons, settings.verbal_scale),
        run=system_file.run,
        system=system_file.system,
        case=case,
        who=audit_record["who"],
        when=audit_record["when"],
        written_by=get_release_name(),
        control=stored_samples["control"].summarize_samples(comparisons.control, scope),
        recovered=stored_samples["recovered"].summarize_samples(comparisons.recovered.samples, scope),
        folds_left_out=folds,
        differences=tuple(describe_differences(recordings, comparisons, model, scope)),
        scope=scope,
        population=system_file.population,
        headline=system_file.headline,
        verbal_scale=settings.verbal_scale,
        warnings=_format_warnings(stored_samples, with_directories=False),
        overrides=casework_system.overrides,
        failed_criteria=casework_system.run.manifest.failed_criteria,
        laboratory=settings.laboratory,
        details=CaseDetails(
            examiner=examiner,
            question=question,
            control_exhibit=control_exhibit,
            recovered_exhibit=recovered_exhibit,
            same_proposition=same_proposition,
            different_proposition=different_proposition,
            validation_statement=validation_statement,
        ),
    )
    if case or report_path:
        result = attach_annexes(result, casework_system, model, comparisons, recordings)
        report_html = render_case_report(result)
        if report_path:
            write_output(report_path, convert_report(report_html, report_path))
        if case:
            speaker_ids = [*samples["control"].labels, *samples["recovered"].labels, *excluded_ids]
            _store_case(casework_system, case, result, stored_samples, speaker_ids, report_html)
    if case_directory and not report_path:
        report_path = case_directory / REPORT_FILE
    # The caller gets the names and paths that the stored result withholds.
    named_results = zip(result.recordings, recordings["recovered"].table["recording"], strict=True)
    return result.model_copy(
        update={
            "recordings": tuple(item.model_copy(update={"recording": name}) for item, name in named_results),
            "run": str(casework_system.run.directory),
            "report": str(report_path) if report_path else None,
            "warnings": _format_warnings(samples, with_directories=True),
        }
    )
