"""The commands that maintain the reference population."""

import csv
import sys
from pathlib import Path
from typing import Annotated, Any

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
    split_names,
)
from clicklr.cli.output import print_result
from clicklr.cli.summaries import format_changes, format_population_size
from clicklr.schemas.errors import InputError
lazy from clicklr.flows.runner import run_as_flow
lazy from clicklr.reporting.formats import format_count
lazy from clicklr.services.population import corrections
lazy from clicklr.services.population.ingest import ingest as ingest_files
lazy from clicklr.services.population.validate import validate as validate_files
lazy from clicklr.services.population.withdraw import withdraw as withdraw_speakers

app = typer.Typer()

FilesArgument = Annotated[
    list[Path] | None,
    Argument(metavar="FILE...", help="CSV, TSV, xlsx, ods or Parquet files, or directories."),
]
SpeakersOption = Annotated[
    Path | None, Option(metavar="FILE", help="Table of attributes with one row per speaker.")
]
RecordingOption = Annotated[str | None, Option(metavar="NAME", help="Recording name for rows without one.")]
CoderOption = Annotated[str | None, Option(metavar="NAME", help="Coder name for rows without one.")]
SessionOption = Annotated[str | None, Option(metavar="NAME", help="Session name for rows without one.")]
TimeBaseOption = Annotated[
    str | None, Option(metavar="net|clock", help="Minutes of net speech (default) or of clock time.")
]
SheetOption = Annotated[str | None, Option(metavar="NAME", help="Sheet to read, if several contain counts.")]
DistinctOption = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="Similar ids that are different people, or recordings (SPEAKER/RECORDING) that are not copies. "
        "Repeatable.",
    ),
]
DryRunOption = Annotated[bool, Option("--dry-run", help="Show what would change, and store nothing.")]
SpeakersArgument = Annotated[list[str], Argument(metavar="SPEAKER...", help="Speaker ids.")]


def _split_groups(groups: list[str] | None) -> list[list[str]] | None:
    """Split each of `groups` at its commas, except inside double quotes."""
    return (
        [next(csv.reader([group.replace("\n", " ").replace("\r", " ")]), []) for group in groups]
        if groups
        else None
    )


def _format_column_roles(roles: dict[str, str]) -> str:
    width = max(map(len, roles), default=0)
    return "\n".join(["Columns:", *(f"  {column:{width}}  {role}" for column, role in roles.items())])


def _format_size(result: Any) -> str:
    size = format_population_size(result.speakers, result.recordings, result.minutes)
    if not result.utterances:
        return size
    return f"{size.removesuffix(', 0 minutes')}, {format_count(result.utterances, 'utterance')}"


def _print_change(result: Any, no_change_text: str, *first_lines: str, as_json: bool) -> None:
    """Print the changes in `result` and the resulting version, or `no_change_text` if there are none."""
    if not result.changed:
        lines = [
            f"{no_change_text}: no version was created.",
            f"Version {result.version}: {_format_size(result)}.",
        ]
    elif result.dry_run:
        lines = [
            f"Dry run, nothing was stored: {format_changes(result.changes)}.",
            f"Version {result.version} would have {_format_size(result)}.",
        ]
    else:
        lines = [f"{format_changes(result.changes)}.", f"Version {result.version}: {_format_size(result)}."]
    print_result(result, "\n".join([*first_lines, *lines]), as_json=as_json, warnings=result.warnings)


@app.command()
def validate(
    files: FilesArgument = None,
    features: FeaturesOption = None,
    measurements: MeasurementsOption = None,
    speakers: SpeakersOption = None,
    recording: RecordingOption = None,
    coder: CoderOption = None,
    session: SessionOption = None,
    time_base: TimeBaseOption = None,
    sheet: SheetOption = None,
    distinct: DistinctOption = None,
    lab: Annotated[Path | None, Option("--lab", metavar="LAB", help="Use this lab's settings.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Check files of counts or utterances without storing them."""
    result = validate_files(
        files or [],
        features=split_names(features),
        measurements=split_names(measurements),
        speakers=speakers,
        recording=recording,
        coder=coder,
        session=session,
        time_base=time_base,
        sheet=sheet,
        distinct=_split_groups(distinct),
        lab=lab,
    )
    totals = "".join(f", {total:,} {feature}" for feature, total in result.totals.items())
    text = f"{_format_column_roles(result.columns)}\nValid: {_format_size(result)}{totals}."
    print_result(result, text, as_json=as_json, warnings=result.warnings)


@app.command()
def ingest(
    lab: LabArgument,
    files: FilesArgument = None,
    features: FeaturesOption = None,
    measurements: MeasurementsOption = None,
    models: ModelsOption = None,
    speakers: SpeakersOption = None,
    recording: RecordingOption = None,
    coder: CoderOption = None,
    session: SessionOption = None,
    time_base: TimeBaseOption = None,
    sheet: SheetOption = None,
    distinct: DistinctOption = None,
    replace: Annotated[bool, Option("--replace", help="Correct stored recordings. Needs --reason.")] = False,
    shorten: Annotated[bool, Option("--shorten", help="Let --replace drop stored minutes.")] = False,
    reason: Annotated[
        str | None, Option(metavar="TEXT", help="Reason to record in the lab's history.")
    ] = None,
    dry_run: DryRunOption = False,
    prefect: PrefectOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add files to the population.

    Either all the files are added or none. The lab is created if it does not exist.
    """
    options: dict[str, Any] = {
        "files": files or [],
        "features": split_names(features),
        "measurements": split_names(measurements),
        "models": split_names(models),
        "speakers": speakers,
        "recording": recording,
        "coder": coder,
        "session": session,
        "time_base": time_base,
        "sheet": sheet,
        "distinct": _split_groups(distinct),
        "replace": replace,
        "shorten": shorten,
        "reason": reason,
        "dry_run": dry_run,
    }
    result = run_as_flow(ingest_files, lab, **options) if prefect else ingest_files(lab, **options)
    column_lines = [_format_column_roles(result.columns)] if result.columns else []
    _print_change(result, "Nothing new", *column_lines, as_json=as_json)


@app.command()
def revert(
    lab: LabArgument,
    version: Annotated[int, Argument(metavar="VERSION", help="Version number, as `history` lists it.")],
    reason: ReasonOption,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Undo one version's changes, and keep all later ones."""
    result = corrections.revert(lab, version, reason=reason, dry_run=dry_run)
    _print_change(result, "Nothing to undo", as_json=as_json)


@app.command()
def rename(
    lab: LabArgument,
    old: Annotated[str, Argument(metavar="OLD", help="The speaker's present id.")],
    new: Annotated[str, Argument(metavar="NEW", help="The speaker's new id.")],
    reason: ReasonOption,
    merge: Annotated[bool, Option("--merge", help="NEW exists and is the same person.")] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Change a speaker's id, or merge two speakers."""
    result = corrections.rename(lab, old, new, reason=reason, merge=merge, dry_run=dry_run)
    _print_change(result, "Nothing to rename", as_json=as_json)


@app.command()
def withdraw(
    lab: LabArgument,
    speakers: SpeakersArgument,
    reason: ReasonOption,
    recording: Annotated[
        str | None, Option(metavar="NAME", help="Remove only this recording of the speaker.")
    ] = None,
    erase: Annotated[
        bool, Option("--erase", help="Also delete the speakers' stored data. This is irreversible.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Erase without asking for confirmation.")] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove speakers, or one recording, from the population.

    This creates a new version. Ingesting an old file again does not restore the speakers.
    """
    if erase and not (yes or dry_run) and sys.stdin is not None and sys.stdin.isatty():
        question = (
            f"Erase {', '.join(map(repr, speakers))} from every version, run and case? This is irreversible"
        )
        if not typer.confirm(question, err=True):
            raise InputError("The erasure was not confirmed, so nothing was changed.", code="not_confirmed")
    result = withdraw_speakers(
        lab, speakers, reason=reason, recording=recording, erase=erase, dry_run=dry_run
    )
    purge_lines = []
    if erase and not dry_run:
        purge_lines.append(
            f"Files purged: {len(result.purged):,}. Purge your backups and exports separately."
        )
    _print_change(result, f"Already {'erased' if erase else 'withdrawn'}", *purge_lines, as_json=as_json)


@app.command()
def reinstate(
    lab: LabArgument,
    speakers: SpeakersArgument,
    reason: ReasonOption,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Undo the withdrawal of speakers. An erasure cannot be undone."""
    result = corrections.reinstate(lab, speakers, reason=reason, dry_run=dry_run)
    _print_change(result, "Not withdrawn", as_json=as_json)
