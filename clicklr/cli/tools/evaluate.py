"""The command that validates the LRs of any system."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import JsonOption
from clicklr.cli.output import print_result
lazy from clicklr.reporting.formats import format_lr
lazy from clicklr.services.tools.evaluate import EvaluationResult
lazy from clicklr.services.tools.evaluate import evaluate as evaluate_lrs

app = typer.Typer()

# Each metric's attribute, label and format specification.
_METRIC_FORMATS = (
    ("cllr", "Cllr", ".4f"),
    ("cllr_min", "Cllr_min", ".4f"),
    ("cllr_cal", "Cllr_cal", ".4f"),
    ("dev_pav", "devPAV", ".4f"),
    ("eer", "Equal error rate", ".2%"),
    ("misleading_same", "Same-source LRs below 1", ".2%"),
    ("misleading_different", "Different-source LRs above 1", ".2%"),
)


def _iter_evaluation_lines(result: EvaluationResult) -> Iterator[str]:
    speakers = f", from {result.speakers:,} speakers (95% intervals in brackets)" if result.speakers else ""
    yield f"{result.n_same:,} same-source and {result.n_different:,} different-source LRs{speakers}"
    for metric, label, format_spec in _METRIC_FORMATS:
        value, low, high = (getattr(result, metric + suffix) for suffix in ("", "_low", "_high"))
        estimate = "undefined" if math.isnan(value) else format(value, format_spec)
        interval = "" if math.isnan(low) else f"  ({low:{format_spec}} to {high:{format_spec}})"
        yield f"  {label:<30}{estimate:>7}{interval}"
    yield f"  {'Empirical bounds (ELUB)':<30} {' to '.join(map(format_lr, result.elub_log10))}"
    if result.bounds != result.elub_log10:
        yield f"  {'Limited by the speaker count':<30} {' to '.join(map(format_lr, result.bounds))}"
    if not result.speakers:
        yield "For intervals, add the columns control_speaker and recovered_speaker."
    yield from result.notes
    if result.report:
        yield f"Report: {result.report}"


@app.command()
def evaluate(
    file: Annotated[Path, Argument(metavar="FILE", help="Table with log10_lr (or lr) and same_source.")],
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a report: .html or .pdf.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Sheet of the workbook to read.")] = None,
    lab: Annotated[
        Path | None, Option("--lab", metavar="LAB", help="Use this lab's criteria in the report.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Validate the LRs of any system.

    FILE is text, a workbook, Parquet, or a run's directory of pairs. If it has the columns control_speaker
    and recovered_speaker, each metric has a 95% interval.
    """
    result = evaluate_lrs(file, report, sheet=sheet, lab=lab)
    print_result(result, "\n".join(_iter_evaluation_lines(result)), as_json=as_json)
