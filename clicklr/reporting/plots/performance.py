"""Tippett, histogram, DET, ECE and PAV plots, with one panel per model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from clicklr.reporting.colors import HYPOTHESIS_COLORS
from clicklr.reporting.plots.canvas import (
    FOREGROUND_COLOR,
    MUTED_COLOR,
    PAGE_WIDTH,
    Plot,
    add_legend,
    compute_lr_limits,
    compute_lr_ticks,
    compute_max_tick_count,
    configure_lr_axis,
    create_panels,
    downsample_curve,
    render_plot,
)
from lr_core.arrays import Floats
from lr_core.metrics.performance import compute_ece, compute_pav_line, compute_tippett_curves, fit_pav
from lr_core.metrics.tally import Tally

type AxisLimits = tuple[float, float]
type PlotMapper = Callable[[Callable[[Any], Plot], Iterable[Any]], Iterator[Plot]]
"""A `map` that may use other processes. It must not use threads, because Matplotlib's style is global."""

LR_LABEL = "Likelihood ratio (log scale)"
TIPPETT_Y_LABEL = "Cumulative share of pairs"
_LOG10_PRIOR_ODDS = np.linspace(-2.5, 2.5, 51)
_HISTOGRAM_BIN_COUNT = 30
_MIN_CLIPPED_LOG10_LR = 6
"""An axis never clips log10 LRs of a smaller magnitude."""


class ModelTallies(NamedTuple):
    """One model's LRs.

    Attributes
    ----------
    reported : Tally
        Calibrated and bounded LRs.
    source_noun : str
        Noun for the source of a sample in legends.
    """

    reported: Tally
    source_noun: str = "speaker"


def _compute_shared_limits(tallies: Iterable[Tally]) -> AxisLimits:
    """Compute LR axis limits for `tallies`, clipping long tails unless they are misleading."""
    endpoints: list[float] = []
    for tally in tallies:
        log10_lr, class_weights = tally.log10_lr, (tally.same, tally.different)
        is_finite = np.isfinite(log10_lr)
        medians = [log10_lr[np.cumsum(weights).searchsorted(weights.sum() / 2)] for weights in class_weights]
        required_values = np.array(
            [
                -_MIN_CLIPPED_LOG10_LR,
                _MIN_CLIPPED_LOG10_LR,
                log10_lr[is_finite & (tally.same > 0)].min(initial=0),
                log10_lr[is_finite & (tally.different > 0)].max(initial=0),
                *np.multiply(medians, 1.5),
            ]
        )
        data_range = log10_lr[is_finite].min(initial=0), log10_lr[is_finite].max(initial=0)
        endpoints.extend(np.clip(data_range, required_values.min(), required_values.max()))
    return compute_lr_limits(np.array(endpoints))


def _format_hypothesis(hypothesis: str, source_noun: str) -> str:
    return f"Same {source_noun}" if hypothesis == "same" else f"Different {source_noun}s"


def _annotate_panel(axes: Axes, text: str) -> None:
    background = {"facecolor": "white", "edgecolor": "none"}
    axes.text(0.5, 0.3, text, transform=axes.transAxes, ha="center", style="italic", bbox=background)


def draw_tippett_curves(axes: Axes, curves: Mapping[str, tuple[Floats, Floats]], source_noun: str) -> None:
    """Draw `curves`, (log10 LRs, cumulative proportions) by hypothesis, as step functions on `axes`."""
    for hypothesis, (log10_lr, proportion) in curves.items():
        is_finite = np.isfinite(log10_lr)
        # Draw each curve in order of increasing proportion, starting at the proportion of infinite LRs.
        order = slice(None, None, 1 if hypothesis == "same" else -1)
        initial_proportion = np.concatenate([[0], proportion[order][:-1]])[is_finite[order]][:1]
        x, y = downsample_curve(log10_lr[is_finite][order], proportion[is_finite][order])
        x, y = np.concatenate([x[:1], x]), np.concatenate([initial_proportion, y])
        label = _format_hypothesis(hypothesis, source_noun)
        axes.step(x, y, where="post", color=HYPOTHESIS_COLORS[hypothesis], label=label)
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
    axes.set_ylim(-0.01, 1.02)
    axes.grid(axis="y")


def _draw_tippett(axes: Axes, tallies: ModelTallies, lr_limits: AxisLimits) -> None:
    draw_tippett_curves(axes, compute_tippett_curves(tallies.reported), tallies.source_noun)
    configure_lr_axis(axes, lr_limits)


def _draw_histogram(axes: Axes, tallies: ModelTallies, lr_limits: AxisLimits) -> None:
    tally = tallies.reported
    is_finite = np.isfinite(tally.log10_lr)
    values = tally.log10_lr[is_finite].clip(*lr_limits)
    low, high = (values[0], values[-1]) if len(values) else (0, 0)
    bin_width = (lr_limits[1] - lr_limits[0]) / _HISTOGRAM_BIN_COUNT
    if high - low > bin_width / 4:
        edges = np.linspace(low, high, max(round((high - low) / bin_width), 1) + 1)
    else:
        edges = low + np.array([-1, 1]) * bin_width / 8
    for hypothesis, weights in (("same", tally.same), ("different", tally.different)):
        percentages = np.histogram(values, edges, weights=weights[is_finite])[0] / weights.sum() * 100
        x, y = np.repeat(edges, 2), np.pad(np.repeat(percentages, 2), 1)
        color, label = HYPOTHESIS_COLORS[hypothesis], _format_hypothesis(hypothesis, tallies.source_noun)
        axes.fill(x, y, facecolor=color + "40", edgecolor=color, linewidth=0.9, label=label)
    axes.set_ylim(0, None if len(values) else 100)
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter("{x:g}%")
    configure_lr_axis(axes, lr_limits)


def _draw_det(axes: Axes, tallies: ModelTallies, lr_limits: AxisLimits) -> None:
    tally = tallies.reported
    miss_rate = np.cumsum(tally.same) / tally.same.sum()
    false_alarm_rate = 1 - np.cumsum(tally.different) / tally.different.sum()
    # Rates of 0 and 1 are infinite on the probit scale.
    is_finite = (np.minimum(miss_rate, false_alarm_rate) > 1e-12) & (
        np.maximum(miss_rate, false_alarm_rate) < 1 - 1e-12
    )
    x, y = downsample_curve(ndtri(false_alarm_rate[is_finite]), ndtri(miss_rate[is_finite]))
    equal_error_probit = np.maximum(x, y).min(initial=0)
    tick_rates = [1e-5, 1e-3, 0.05, 0.5] if equal_error_probit < -2 else [0.01, 0.05, 0.2, 0.5, 0.8]
    limits = (min(ndtri(tick_rates[0]), equal_error_probit) - 0.25, 1.3)
    axes.plot(
        x, y, color=FOREGROUND_COLOR, marker="o" if len(x) < 3 else "", markersize=3, label="The system"
    )
    axes.plot([-5, 5], [5, -5], color=MUTED_COLOR, linewidth=0.9, linestyle="--", label="Chance")
    axes.plot(limits, limits, color=MUTED_COLOR, linewidth=0.9, linestyle=":", label="Equal errors")
    if not len(x):
        _annotate_panel(axes, "No threshold makes both errors")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(tick_rates), [f"{rate * 100:g}%" for rate in tick_rates])
    axes.set(xlim=limits, ylim=limits)
    axes.grid()


def _coarsen_tally(tally: Tally) -> Tally:
    """Merge the log10 LRs of `tally` that agree to two decimals, which changes no plotted mean cost."""
    values = np.round(tally.log10_lr, 2)
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return Tally(
        values[starts], np.add.reduceat(tally.same, starts), np.add.reduceat(tally.different, starts)
    )


def _draw_ece(axes: Axes, tallies: ModelTallies, lr_limits: AxisLimits) -> None:
    pav_blocks = fit_pav(tallies.reported)
    curves = [
        ("The system", _coarsen_tally(tallies.reported), FOREGROUND_COLOR, "-"),
        ("After PAV", Tally(pav_blocks.log10_lr, pav_blocks.same, pav_blocks.different), MUTED_COLOR, "--"),
        ("LR = 1", Tally(np.zeros(1), np.ones(1), np.ones(1)), MUTED_COLOR, ":"),
    ]
    for label, tally, color, linestyle in curves:
        costs = np.array([compute_ece(tally, 1 / (1 + 10**-log10_odds)) for log10_odds in _LOG10_PRIOR_ODDS])
        axes.plot(_LOG10_PRIOR_ODDS, costs, color=color, linestyle=linestyle, linewidth=1.3, label=label)
        if np.isinf(costs).any():
            _annotate_panel(axes, "The system's cost is infinite")
    axes.set_xticks([-2, -1, 0, 1, 2], ["1/100", "1/10", "1", "10", "100"])
    axes.set(xlim=_LOG10_PRIOR_ODDS[[0, -1]], ylim=(0, None))
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 2.5, 5, 10])
    axes.grid(axis="y")


def _draw_pav(axes: Axes, tallies: ModelTallies, lr_limits: AxisLimits) -> None:
    x, y = compute_pav_line(tallies.reported, fit_pav(tallies.reported))
    limits = compute_lr_limits(np.concatenate([x, y])) if len(x) else lr_limits
    axes.plot(
        x, y, color=FOREGROUND_COLOR, marker="o" if len(x) < 3 else "", markersize=3, label="The system"
    )
    axes.plot(limits, limits, color=MUTED_COLOR, linewidth=0.9, linestyle="--", label="Perfect calibration")
    if not len(x):
        _annotate_panel(axes, "The two classes do not overlap")
    axes.set_xticks(*compute_lr_ticks(*limits, compute_max_tick_count(axes)))
    axes.set_yticks(*compute_lr_ticks(*limits))
    axes.set(xlim=limits, ylim=limits)
    axes.grid()


class _PlotSpec(NamedTuple):
    draw_panel: Callable[[Axes, ModelTallies, AxisLimits], None]
    x_label: str
    y_label: str


PLOT_SPECS = {
    "tippett_models": _PlotSpec(_draw_tippett, LR_LABEL, TIPPETT_Y_LABEL),
    "histogram": _PlotSpec(_draw_histogram, LR_LABEL, "Share of pairs"),
    "det": _PlotSpec(_draw_det, "False alarms", "Misses"),
    "ece": _PlotSpec(_draw_ece, "Prior odds (log scale)", "Cross-entropy (bits)"),
    "pav": _PlotSpec(_draw_pav, LR_LABEL, "LR after PAV"),
}


def _create_panel_figure(
    spec: _PlotSpec, tallies_by_title: Mapping[str, ModelTallies], width: float, panel_height: float
) -> Figure:
    figure, panels = create_panels(list(tallies_by_title), spec.x_label, spec.y_label, width, panel_height)
    lr_limits = _compute_shared_limits(tallies.reported for tallies in tallies_by_title.values())
    for axes, tallies in zip(panels, tallies_by_title.values(), strict=True):
        spec.draw_panel(axes, tallies, lr_limits)
    add_legend(figure)
    return figure


def _create_primary_tippett_figure(tallies: ModelTallies, bounds: tuple[float, float]) -> Figure:
    figure, (axes,) = create_panels([""], LR_LABEL, TIPPETT_Y_LABEL, panel_height=1.9)
    low, high = _compute_shared_limits([tallies.reported])
    _draw_tippett(axes, tallies, (min(low, bounds[0] * 1.04), max(high, bounds[1] * 1.04)))
    axes.vlines(bounds, 0, 1, color=FOREGROUND_COLOR, linestyle=":", linewidth=0.9, label="Bounds")
    add_legend(figure)
    return figure


def iter_performance_plots(
    tallies_by_model: Mapping[str, ModelTallies],
    bounds: tuple[float, float],
    *,
    include_png: bool,
    map_plots: PlotMapper = map,
) -> Iterator[tuple[str, Plot]]:
    """Pass the standard plots of `tallies_by_model` to `map_plots`, and return them with their names.

    "tippett" shows the first model with its `bounds`; "tippett_models" exists only for several models.
    """
    primary_tallies = next(iter(tallies_by_model.values()))
    factories = {"tippett": partial(_create_primary_tippett_figure, primary_tallies, bounds)}
    for name, spec in PLOT_SPECS.items():
        if len(tallies_by_model) > 1:
            factories[name] = partial(_create_panel_figure, spec, tallies_by_model, PAGE_WIDTH, 1.45)
        elif name != "tippett_models":
            half_width = PAGE_WIDTH / 2 - 0.1
            factories[name] = partial(_create_panel_figure, spec, {"": primary_tallies}, half_width, 2.0)
    jobs = [
        partial(render_plot, name, factory, include_png=include_png) for name, factory in factories.items()
    ]
    return zip(factories, map_plots(call, jobs), strict=True)


def render_performance_plots(
    tallies_by_model: Mapping[str, ModelTallies], bounds: tuple[float, float], *, include_png: bool = True
) -> dict[str, Plot]:
    """Render the plots of `iter_performance_plots` in this thread, by name."""
    return dict(iter_performance_plots(tallies_by_model, bounds, include_png=include_png))
