"""The command that computes the probability of an interval and its sensitivity to bias."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from clicklr.cli.options import JsonOption
from clicklr.cli.output import print_result
lazy from clicklr.services.tools.interval import IntervalResult, compute_interval_probability

app = typer.Typer()

_TAIL_DESCRIPTIONS = {
    "light": "as the bias moves the estimate away from the window, the probability tends to 0 or 1",
    "exponential": "as the bias moves the estimate away from the window, the density tends to an exponential",
    "heavy": "as the bias moves the estimate away from the window, the density tends to a uniform",
}
_DAY_SUFFIXES = {-1: " the day before", 0: "", 1: " the next day"}


def _format_clock_time(hours: float) -> str:
    day_offset, seconds = divmod(round(hours * 3600), 24 * 3600)
    time = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}".removesuffix(":00")
    return time + _DAY_SUFFIXES.get(day_offset, " two days later")


def _format_limit(probability: float | None) -> str:
    return "none: there is no tail on that side" if probability is None else f"{probability:.4g}"


def _iter_interval_lines(result: IntervalResult) -> Iterator[str]:
    format_value = _format_clock_time if result.clock else "{:.10g}".format
    interval, window = (" to ".join(map(format_value, ends)) for ends in (result.interval, result.window))
    unit = " h" if result.clock else ""
    shape = "" if result.shape is None else f" with shape {result.shape:g}"
    limit_below, limit_above = map(_format_limit, result.limits)
    yield f"Probability {result.probability:.4g} for {interval}, within the window {window}."
    yield f"Estimate {format_value(result.estimate)}, sd {result.sd:g}{unit}, {result.family}{shape}."
    yield f"The tail is {result.tail}: {_TAIL_DESCRIPTIONS[result.tail]}."
    yield f"  Limit with the estimate far below  {limit_below}"
    yield f"  Limit with the estimate far above  {limit_above}"
    if result.plot:
        yield f"Plot: {result.plot}"


@app.command()
def interval(
    estimate: Annotated[str, Option(metavar="X", help="Point estimate.")],
    sd: Annotated[str, Option(metavar="X", help="Its standard deviation; in hours for clock times.")],
    window: Annotated[
        tuple[str, str], Option(metavar="FROM TO", help="Range that is known to contain the true value.")
    ],
    interval: Annotated[
        tuple[str, str], Option(metavar="FROM TO", help="Part of the window whose probability is computed.")
    ],
    family: Annotated[
        str, Option(metavar="NAME", help="normal, laplace, logistic, gamma, student-t or log-normal.")
    ] = "normal",
    shape: Annotated[
        float | None, Option(metavar="S", help="Shape parameter of gamma, student-t or log-normal.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="OUT.svg|png", help="Plot the probability against the bias.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute an interval's probability and its bias sensitivity.

    Values are numbers, or clock times such as 22:30. A window may extend past midnight.
    """
    result = compute_interval_probability(estimate, sd, window, interval, family, shape, plot)
    print_result(result, "\n".join(_iter_interval_lines(result)), as_json=as_json)
