"""The `interval` use case: the posterior probability of an interval, and its sensitivity to bias."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from clicklr.schemas.errors import InputError
from clicklr.services.domain_errors import translate_domain_errors
from lr_core.diagnostics.bias import IntervalPosterior, ProbabilityLimits, Span, make_distribution
lazy from clicklr.reporting.plots.bias import render_bias_plot
lazy from clicklr.storage.outputs.paths import validate_output_path, write_output

type NumberOrTime = float | str
"""A number, or a clock time such as "22:30"."""

_HOURS_PER_DAY = 24
_CLOCK_TIME_PATTERN = re.compile(
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]))?\s*(?:(?P<meridiem>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
_FAMILY_ALIASES = {
    "t": "student-t",
    "student": "student-t",
    "studentt": "student-t",
    "lognormal": "log-normal",
}


@dataclass(frozen=True)
class IntervalResult:
    """Result of `interval`. Clock times are given as hours since the midnight before the window.

    Attributes
    ----------
    probability : float
        Probability that the true value is in `interval`, given that it is in `window`.
    tail : str
        Tail class of the error distribution.
    limits : ProbabilityLimits
        Limits of `probability` as the estimate moves far below and far above the window.
    family : str
        Canonical name of the error distribution.
    shape : float or None
        Its shape parameter, if it has one.
    estimate, sd : float
        The parsed estimate and its standard deviation.
    window, interval : tuple of float
        The parsed window and interval.
    clock : bool
        Whether the inputs were clock times.
    plot : Path or None
        Path of the plot, if one was written.
    """

    probability: float
    tail: str
    limits: ProbabilityLimits
    family: str
    shape: float | None
    estimate: float
    sd: float
    window: Span
    interval: Span
    clock: bool
    plot: Path | None


def _is_clock_time(value: NumberOrTime) -> bool:
    return ":" in str(value)


def _parse_number(value: NumberOrTime, parameter: str) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(
            f'`{parameter}=` must be a finite number or a clock time such as 09:30; got "{value}".'
        )
    return number


def _parse_clock_time(value: NumberOrTime, parameter: str) -> float:
    """Convert `value` to hours since midnight; `parameter` names it in errors."""
    if not _is_clock_time(value):
        raise InputError(
            f'`{parameter}=` must be a clock time such as 09:30, like the other times; got "{value}".'
        )
    if match := _CLOCK_TIME_PATTERN.fullmatch(str(value).strip()):
        hour, meridiem = int(match["hour"]), (match["meridiem"] or "").lower()
        hour_fraction = int(match["minute"]) / 60 + int(match["second"] or 0) / 3600
        if meridiem and 1 <= hour <= 12:
            return hour % 12 + (12 if meridiem == "p" else 0) + hour_fraction
        if not meridiem and hour + hour_fraction <= _HOURS_PER_DAY:
            return hour + hour_fraction
    raise InputError(f'`{parameter}=` must be a clock time from 00:00 to 24:00; got "{value}".')


def _unwrap_clock_times(estimate: float, window: Span, interval: Span) -> tuple[float, Span, Span]:
    """Add whole days so that `window` and `interval` follow the window's start and `estimate` is nearest."""
    window_start, window_end = window[0] % _HOURS_PER_DAY, window[1]
    interval_start, interval_end = interval[0] % _HOURS_PER_DAY, interval[1]
    if window_end < window_start:
        window_end += _HOURS_PER_DAY
    if interval_start < window_start:
        interval_start += _HOURS_PER_DAY
    if interval_end < interval_start and interval_end <= window_start:
        interval_end += _HOURS_PER_DAY
    estimate %= _HOURS_PER_DAY
    estimate += _HOURS_PER_DAY * round(((window_start + window_end) / 2 - estimate) / _HOURS_PER_DAY)
    return estimate, (window_start, window_end), (interval_start, interval_end)


def _parse_values(
    estimate: NumberOrTime, window: Sequence[NumberOrTime], interval: Sequence[NumberOrTime], is_clock: bool
) -> tuple[float, Span, Span]:
    parse_value = _parse_clock_time if is_clock else _parse_number

    def parse_span(values: Sequence[NumberOrTime], parameter: str) -> Span:
        if len(values) != 2:
            raise InputError(f"`{parameter}=` must have 2 values, a start and an end; got {len(values)}.")
        return parse_value(values[0], parameter), parse_value(values[1], parameter)

    parsed = parse_value(estimate, "estimate"), parse_span(window, "window"), parse_span(interval, "interval")
    return _unwrap_clock_times(*parsed) if is_clock else parsed


@translate_domain_errors()
def compute_interval_probability(
    estimate: NumberOrTime,
    sd: NumberOrTime,
    window: Sequence[NumberOrTime],
    interval: Sequence[NumberOrTime],
    family: str = "normal",
    shape: float | None = None,
    plot: Path | str | None = None,
) -> IntervalResult:
    """Compute the probability that the true value is in `interval`, given that it is in `window`.

    `estimate`, `window` and `interval` are either all numbers or all clock times such as "22:30".

    Parameters
    ----------
    estimate : float or str
        Point estimate of the true value.
    sd : float or str
        Standard deviation of the estimate. With clock times, in hours or written as "1:24".
    window : sequence of float or str
        Start and end of the range known to contain the true value.
    interval : sequence of float or str
        Start and end of the range of interest, inside `window`.
    family : str, default "normal"
        Error distribution.
    shape : float, optional
        Shape parameter, for a `family` that has one.
    plot : Path or str, optional
        Write a plot of the probability against bias in the estimate to this .svg or .png file.

    Returns
    -------
    IntervalResult
        The probability, its limits under extreme bias, and the parsed inputs.

    Raises
    ------
    InputError
        If a value cannot be parsed or is out of range, or `plot` is not a valid output path.
    """
    is_clock = any(map(_is_clock_time, (estimate, *window, *interval)))
    parsed_estimate, parsed_window, parsed_interval = _parse_values(estimate, window, interval, is_clock)
    parsed_sd = _parse_clock_time(sd, "sd") if _is_clock_time(sd) else _parse_number(sd, "sd")
    family = re.sub(r"[ _]", "-", family.lower())
    family = _FAMILY_ALIASES.get(family, family)
    posterior = IntervalPosterior(make_distribution(family, shape), parsed_sd, parsed_window, parsed_interval)
    probability = posterior.compute_probability(parsed_estimate)
    plot_path = None if plot is None else validate_output_path(plot, (".svg", ".png"))
    if plot_path is not None:
        image = render_bias_plot(posterior, parsed_estimate, "hours" if is_clock else "")
        write_output(plot_path, image.png if plot_path.suffix.lower() == ".png" else image.svg)
    return IntervalResult(
        probability=probability,
        tail=posterior.distribution.tail,
        limits=posterior.compute_limits(),
        family=family,
        shape=posterior.distribution.shape,
        estimate=parsed_estimate,
        sd=parsed_sd,
        window=parsed_window,
        interval=parsed_interval,
        clock=is_clock,
        plot=plot_path,
    )
