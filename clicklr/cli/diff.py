"""The command that compares two runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import JsonOption, LabArgument
from clicklr.cli.output import print_result
lazy from clicklr.reporting.formats import format_list
lazy from clicklr.services.runs.diff import DiffResult
lazy from clicklr.services.runs.diff import diff as diff_runs

_MAX_LISTED_SPEAKERS = 10

app = typer.Typer()


def _format_diff(result: DiffResult, *, show_all: bool) -> str:
    changes = result.changes if show_all else result.changes[: len(result.changes) - result.detail_count]
    width = max((len(change.what) for change in changes), default=0)
    lines = [f"  {change.what:{width}}  {change.before} -> {change.after}" for change in changes]
    for action, speakers in (("added", result.speakers_added), ("removed", result.speakers_removed)):
        items = speakers[:_MAX_LISTED_SPEAKERS]
        if omitted_count := len(speakers) - len(items):
            items.append(f"{omitted_count:,} more")
        if items:
            lines.append(f"Speakers {action}: {format_list(items)}.")
    if result.detail_count and not show_all:
        lines.append(f"Parameters and package versions that also differ: {result.detail_count}. See --all.")
    lines = [result.conclusion, *lines] if lines else ["No change."]
    if result.report:
        lines.append(f"Report: {result.report}")
    return "\n".join([f"{result.before.name} -> {result.after.name}", *lines])


@app.command()
def diff(
    lab: LabArgument,
    before: Annotated[str, Argument(metavar="RUN", help="Number, name or path of the earlier run.")],
    after: Annotated[str, Argument(metavar="RUN", help="Number, name or path of the later run.")],
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a report with overlaid curves: .html or .pdf.")
    ] = None,
    show_all: Annotated[bool, Option("--all", help="Also list parameters and package versions.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what changed between two runs, and test whether Cllr did."""
    result = diff_runs(lab, before, after, report=report)
    print_result(result, _format_diff(result, show_all=show_all), as_json=as_json)
