"""The commands that compute and replay the LRs of a case, and score an independent set."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import JsonOption, LabArgument, RunOption, SystemOption
from clicklr.cli.output import print_result
from clicklr.schemas.errors import InputError
lazy from clicklr.reporting.formats import (
    format_count,
    format_fixed,
    format_length,
    format_list,
    format_lr,
    format_timestamp,
)
lazy from clicklr.schemas.case import CaseResult, CaseSample
lazy from clicklr.services.casework.compare import compare as compare_samples
lazy from clicklr.services.casework.replay import replay as replay_case
lazy from clicklr.services.casework.score import ScoreResult
lazy from clicklr.services.casework.score import score as score_pairs

app = typer.Typer()

_REPORT_PANEL = "Text for the report"
AttributesOption = Annotated[
    list[str] | None, Option("--attribute", metavar="NAME=VALUE", help="An attribute of all recordings.")
]
SheetOption = Annotated[str | None, Option(metavar="NAME", help="Worksheet to read from each workbook.")]


def _create_text_option(description: str) -> object:
    return Option(metavar="TEXT", help=description, rich_help_panel=_REPORT_PANEL)


def _parse_attributes(assignments: list[str] | None) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not separator or attributes.setdefault(name, value) != value:
            raise InputError(
                f'An attribute must be NAME=VALUE, with one value for each name; got "{assignment}".',
                code="invalid_argument",
            )
    return attributes


def _format_amount(sample: CaseSample) -> str:
    lengths = {"minute": sum(sample.minutes), "word": sum(sample.words)}
    return format_list(format_length(length, unit) for unit, length in lengths.items() if length)


def _iter_lr_lines(result: CaseResult) -> Iterator[str]:
    if len(result.recordings) > 1:
        for recording in result.recordings:
            yield f"{recording.recording}: LR {format_lr(recording.log10_lr)}, {recording.verbal}."
        yield "These LRs share the control sample, and must not be multiplied."
    if result.log10_lr is None:
        yield "If one person spoke all the recovered recordings, --pool gives their joint LR."
        return
    label = "Joint LR, assuming one recovered speaker," if result.pooled else "LR"
    bound_note = ", at the bound" if result.log10_lr and result.log10_lr in result.bounds else ""
    yield f"{label} {format_lr(result.log10_lr)}{bound_note}: {result.verbal}."
    yield result.statement or ""


def _iter_case_lines(result: CaseResult, record_note: str | None) -> Iterator[str]:
    scope = result.scope
    yield "Propositions: the samples come from the same speaker, or from different speakers."
    yield f"Population: {scope.description} ({result.population.speakers:,} speakers)."
    if scope.synthetic:
        yield "The population is synthetic, so this LR says nothing about real speech."
    observations = (*(["words"] if scope.control_words else []), *scope.features, *scope.measurements)
    yield (
        f"Data: {format_list(observations)}. Control: {_format_amount(result.control)}. "
        f"Recovered: {_format_amount(result.recovered)}. Model: {result.headline.model}."
    )
    if result.folds_left_out:
        yield "A speaker of the case is in the population, so the fit excludes their fold."
    yield from (f"Note: {difference}" for difference in result.differences)
    yield from (f"Overridden check: {override}" for override in result.overrides)
    yield from (f"Failed criterion: {criterion}" for criterion in result.failed_criteria)
    yield ""
    yield from _iter_lr_lines(result)
    yield ""
    yield f"Bounds: {' to '.join(map(format_lr, result.bounds))}. Run: {Path(result.run).name}."
    bands = (
        f"from {threshold:,.10g} {phrase}"
        for phrase, threshold in sorted(result.verbal_scale.items(), key=itemgetter(1))
    )
    yield f"Scale, for an LR or its reciprocal: {'; '.join(bands)}."
    if record_note:
        yield record_note
    if result.report:
        yield f"Report: {result.report}"


def _print_case(result: CaseResult, record_note: str | None, *, as_json: bool) -> None:
    curves = {"annex": {"tippett"}}
    document = result.model_dump(exclude={**curves, "recordings": {"__all__": curves}})
    text = "\n".join(_iter_case_lines(result, record_note))
    print_result(document, text, as_json=as_json, warnings=result.warnings)


@app.command()
def compare(
    lab: LabArgument,
    control: Annotated[
        Path, Argument(metavar="CONTROL", help="Recordings of the known speaker: a file or a directory.")
    ],
    recovered: Annotated[
        list[Path], Argument(metavar="RECOVERED...", help="The disputed recordings: files or directories.")
    ],
    more_controls: Annotated[
        list[Path] | None, Option("--control", metavar="FILE", help="A further control file.")
    ] = None,
    pool: Annotated[
        bool, Option("--pool", help="Assume that one person spoke all recovered recordings; give a joint LR.")
    ] = False,
    run: RunOption = None,
    system: SystemOption = None,
    case: Annotated[
        str | None, Option(metavar="ID", help="Record the case in the lab under this id.")
    ] = None,
    exclude_speakers: Annotated[
        list[str] | None,
        Option("--exclude-speaker", metavar="ID", help="A speaker of the case who is in the population."),
    ] = None,
    attributes: AttributesOption = None,
    control_attributes: Annotated[
        list[str] | None,
        Option("--control-attribute", metavar="NAME=VALUE", help="An attribute of the control sample."),
    ] = None,
    recovered_attributes: Annotated[
        list[str] | None,
        Option("--recovered-attribute", metavar="NAME=VALUE", help="An attribute of the recovered sample."),
    ] = None,
    sheet: SheetOption = None,
    report: Annotated[
        Path | None, Option(metavar="OUT", help="Write the case report, as .html or .pdf.")
    ] = None,
    examiner: Annotated[str | None, _create_text_option("The examiner's name.")] = None,
    question: Annotated[str | None, _create_text_option("The question that was asked.")] = None,
    control_exhibit: Annotated[str | None, _create_text_option("Reference of the control exhibit.")] = None,
    recovered_exhibit: Annotated[
        str | None, _create_text_option("Reference of the recovered exhibit.")
    ] = None,
    same_proposition: Annotated[str | None, _create_text_option("The same-speaker proposition.")] = None,
    different_proposition: Annotated[
        str | None, _create_text_option("The different-speaker proposition.")
    ] = None,
    validation_statement: Annotated[
        str | None, _create_text_option("Why the validation data reflect this case.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute the LRs of one case."""
    result = compare_samples(
        lab,
        [control, *(more_controls or ())],
        recovered,
        run=run,
        system=system,
        case=case,
        exclude_speakers=exclude_speakers or (),
        report=report,
        pool=pool,
        attributes=_parse_attributes(attributes),
        control_attributes=_parse_attributes(control_attributes),
        recovered_attributes=_parse_attributes(recovered_attributes),
        sheet=sheet,
        examiner=examiner,
        question=question,
        control_exhibit=control_exhibit,
        recovered_exhibit=recovered_exhibit,
        same_proposition=same_proposition,
        different_proposition=different_proposition,
        validation_statement=validation_statement,
    )
    _print_case(result, f"Recorded as case {case}." if case else None, as_json=as_json)


@app.command()
def replay(
    case_folder: Annotated[
        Path, Argument(metavar="CASE_DIRECTORY", help="A recorded case, inside or outside a lab.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Recompute a recorded case without its lab."""
    result = replay_case(case_folder)
    record_note = f"This is the result recorded for case {result.case} on {format_timestamp(result.when)}."
    _print_case(result, record_note, as_json=as_json)


def _iter_score_lines(result: ScoreResult) -> Iterator[str]:
    yield (
        f"Run {result.run.name} on {format_count(result.n_same, 'same-speaker pair')} and "
        f"{format_count(result.n_different, 'different-speaker pair')}."
    )
    if result.reference_recordings:
        recordings = format_count(result.reference_recordings, "recording")
        yield f"From reference speakers, and scored without their folds: {recordings}."
    reasons = ", ".join(f"{count:,} {code}" for code, count in result.refusals.items())
    yield f"Refused, and counted as LR 1: {format_count(result.n_refused, 'pair')}" + (
        f" ({reasons})." if reasons else "."
    )
    yield (
        f"Cllr {format_fixed(result.cllr)}; without the refused pairs {format_fixed(result.admitted_cllr)}. "
        f"Mean different-speaker LR {format_fixed(result.mean_different_lr, 2)}."
    )
    yield f"Output: {result.out}"


@app.command()
def score(
    lab: LabArgument,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Recordings with speaker ids.")],
    out: Annotated[Path, Option(metavar="DIRECTORY", help="Directory for the pairs, metrics and report.")],
    run: RunOption = None,
    system: SystemOption = None,
    attributes: AttributesOption = None,
    sheet: SheetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score every pair of an independent set as a case."""
    result = score_pairs(
        lab, files, out, run=run, system=system, attributes=_parse_attributes(attributes), sheet=sheet
    )
    text = "\n".join(_iter_score_lines(result))
    print_result(result.to_dict(), text, as_json=as_json, warnings=result.warnings)
