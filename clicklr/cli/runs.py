"""The commands that create, promote, compare and export runs."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from clicklr.cli.options import (
    FeaturesOption,
    JsonOption,
    LabArgument,
    MeasurementsOption,
    ModelsOption,
    PrefectOption,
    ReasonOption,
    RunOption,
    SystemOption,
    split_names,
)
from clicklr.cli.output import print_result
from clicklr.schemas.errors import RefusalError
lazy from clicklr.flows.runner import run_as_flow
lazy from clicklr.reporting.formats import format_lr, format_percent
lazy from clicklr.services.runs.export import export as export_run
lazy from clicklr.services.runs.promote import promote as promote_run
lazy from clicklr.services.runs.recalibrate import RecalibrationResult
lazy from clicklr.services.runs.recalibrate import recalibrate as recalibrate_lab
lazy from clicklr.services.runs.report import report as render_report
lazy from clicklr.storage.population import format_distinct_argument

app = typer.Typer()

_STATUS_DESCRIPTIONS = {
    "promoted": "promoted. Casework now uses this run.",
    "held": "held. Casework does not use this run, because:",
    "unchanged": "unchanged. Neither the population nor the settings have changed.",
    "study": "a study, because flags changed its settings. Casework does not use it.",
}
_MAX_LISTED_RECORDINGS = 10
_HALVES_NOTE = (
    "Pairs are halves of recordings, which overestimates performance, so this run does not support casework."
)


def _iter_flagged_lines(result: RecalibrationResult) -> Iterator[str]:
    if not result.flagged:
        return
    yield f"Recordings concerned (all are in {result.run / 'flagged.parquet'}):"
    unique_rows = {replace(row, check=""): row for row in result.flagged}.values()  # Checks can share rows.
    for _, group in groupby(unique_rows, key=lambda row: row.check):
        rows = list(group)
        for row in rows[:_MAX_LISTED_RECORDINGS]:
            other = f" and {row.other_speaker}/{row.other_recording}" if row.other_speaker else ""
            yield f"  {row.speaker}/{row.recording}{other}: {row.detail}"
        if len(rows) > _MAX_LISTED_RECORDINGS:
            yield "  ..."
        if (first := rows[0]).check == "duplicate_recordings":
            pair = format_distinct_argument(
                (first.speaker, first.recording), (first.other_speaker, first.other_recording)
            )
            yield f"  If a pair is no copy: clicklr ingest LAB --distinct {shlex.quote(pair)} --reason TEXT"


def _iter_recalibration_lines(result: RecalibrationResult) -> Iterator[str]:
    headline = result.headline
    uses_halves = result.pairing == "halves"
    if not result.supports_casework and result.status == "promoted":
        yield f"System {result.system}: promoted."
    else:
        yield f"System {result.system}: {_STATUS_DESCRIPTIONS[result.status]}"
    yield from (f"  - {reason}" for reason in result.reasons)
    yield from _iter_flagged_lines(result)
    yield (
        f"{headline.model}: Cllr {headline.cllr:.3f} ({headline.cllr_low:.3f} to {headline.cllr_high:.3f}), "
        f"LRs from {' to '.join(map(format_lr, headline.bounds))}."
    )
    yield (
        f"Misleading: {format_percent(headline.misleading_same)} of same-speaker LRs and "
        f"{format_percent(headline.misleading_different)} of different-speaker LRs."
    )
    if uses_halves:
        yield _HALVES_NOTE
    yield from result.notes
    yield from (f"Drift: {message}" for message in result.drift)
    yield f"Report: {result.report}"
    for other_result in result.other_systems:
        yield ""
        yield from _iter_recalibration_lines(other_result)


def print_recalibration(result: RecalibrationResult, *, as_json: bool) -> None:
    """Print `result`, and exit with the status of a refusal if its run is held."""
    print_result(result, "\n".join(_iter_recalibration_lines(result)), as_json=as_json)
    if result.status == "held":
        raise typer.Exit(RefusalError.exit_status)


@app.command()
def recalibrate(
    lab: LabArgument,
    system: SystemOption = None,
    models: ModelsOption = None,
    features: FeaturesOption = None,
    measurements: MeasurementsOption = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COL=VALUE", help="Filter on an attribute; also COL=A,B or COL=LOW..HIGH. Repeatable."
        ),
    ] = None,
    seed: Annotated[int | None, Option(metavar="S", help="Random seed of the speaker folds.")] = None,
    pairs: Annotated[
        Literal["auto", "all", "none"],
        Option(help="When to write one row per pair: up to 1e8 rows, always, or never."),
    ] = "auto",
    exhaustive: Annotated[bool, Option("--exhaustive", help="Score all pairs, without sampling.")] = False,
    force: Annotated[bool, Option("--force", help="Create a run even if nothing has changed.")] = False,
    prefect: PrefectOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit and validate each system, and promote it if it passes.

    A run whose flags change its system's settings is a study, and is never promoted automatically.
    """
    options: dict[str, Any] = {
        "system": system,
        "models": split_names(models),
        "features": split_names(features),
        "measurements": split_names(measurements),
        "where": where,
        "seed": seed,
        "pairs": pairs,
        "exhaustive": exhaustive,
        "force": force,
    }
    result = run_as_flow(recalibrate_lab, lab, **options) if prefect else recalibrate_lab(lab, **options)
    print_recalibration(result, as_json=as_json)


@app.command()
def promote(
    lab: LabArgument,
    run: Annotated[str, Argument(metavar="RUN", help="Name or path of a run.")],
    reason: ReasonOption,
    system: SystemOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a run current, to override the gate or roll back."""
    result = promote_run(lab, run, reason=reason, system=system)
    lines = [f"System {result.system} now uses {result.run.name}."]
    lines += [f"Overridden: {message}" for message in result.overridden]
    if not result.supports_casework:
        lines.append("Casework still refuses this run. `clicklr report` gives the reason.")
    print_result(result, "\n".join(lines), as_json=as_json)


@app.command()
def export(
    lab: LabArgument,
    out: Annotated[Path, Argument(metavar="OUT", help="Output file: .csv or .parquet.")],
    run: RunOption = None,
    system: SystemOption = None,
    model: Annotated[
        str | None, Option(metavar="M", help="Model to export. By default, the primary model.")
    ] = None,
    matrix: Annotated[bool, Option("--matrix", help="Write the control x recovered matrix.")] = False,
    speakers: Annotated[
        list[str] | None,
        Option("--speaker", metavar="ID", help="Export only pairs among these speakers. Repeatable."),
    ] = None,
    population: Annotated[
        bool, Option("--population", help="Write the population as a table that ingest reads back.")
    ] = False,
    version: Annotated[
        int | None, Option(metavar="N", help="Version of the population. By default, the latest.")
    ] = None,
    kind: Annotated[
        Literal["counts", "utterances"] | None, Option(help="Table to write, if the population has both.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's pairs, its matrix of reported log10 LRs, or the population."""
    result = export_run(
        lab,
        out,
        run=run,
        system=system,
        model=model,
        matrix=matrix,
        speakers=speakers,
        population=population,
        version=version,
        kind=kind,
    )
    source = (
        f"{result.model}, run {result.run.name}"
        if result.run
        else f"the population, version {result.version}"
    )
    print_result(result, f"Wrote {result.rows:,} rows of {source}, to {result.out}", as_json=as_json)


@app.command()
def report(
    lab: LabArgument,
    out: Annotated[Path, Option("--out", metavar="OUT", help="Output file: .html or .pdf.")],
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Name or path of a run. By default, the current run.")
    ] = None,
    system: SystemOption = None,
    as_json: JsonOption = False,
) -> None:
    """Render a run's QA report again, with its present status."""
    result = render_report(lab, run, out, system=system)
    print_result(
        result, f"Wrote the report of {result.run.name} ({result.status}) to {result.out}", as_json=as_json
    )
