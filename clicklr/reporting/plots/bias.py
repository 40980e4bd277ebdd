"""Plot of an interval's probability against bias in the estimate."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from clicklr.reporting.formats import format_significant
from clicklr.reporting.plots.canvas import (
    FOREGROUND_COLOR,
    GRID_COLOR,
    MUTED_COLOR,
    Plot,
    add_legend,
    create_panels,
    render_plot,
)
from lr_core.diagnostics.bias import IntervalPosterior

_MARGIN_IN_SDS = 8


def _create_bias_figure(posterior: IntervalPosterior, estimate: float, unit: str) -> Figure:
    (window_start, window_end), sd = posterior.window, posterior.sd
    margin = max(_MARGIN_IN_SDS * sd, (window_end - window_start) / 2)
    estimate_limits = min(window_start - margin, estimate - sd), max(window_end + margin, estimate + sd)
    # The curve changes within a few sd of the four endpoints, however distant `estimate` is.
    dense_grid = np.add.outer([*posterior.window, *posterior.interval], np.linspace(-4, 4, 33) * sd)
    estimates = np.union1d(np.linspace(*estimate_limits, 200), np.append(dense_grid, estimate))

    x_label = "Bias added to the estimate" + (f" ({unit})" if unit else "")
    figure, (axes,) = create_panels([""], x_label, "Probability of the interval", panel_height=2.6)
    axes.plot(estimates - estimate, posterior.compute_probabilities(estimates), color=FOREGROUND_COLOR)
    probability = posterior.compute_probability(estimate)
    label = f"As given: {format_significant(probability)}"
    axes.plot(0, probability, "o", color=FOREGROUND_COLOR, label=label)
    limits = posterior.compute_limits()
    for limit, direction, linestyle in zip(limits, ("below", "above"), ("--", ":"), strict=True):
        if limit is not None:
            label = f"Limit far {direction}: {format_significant(limit)}"
            axes.axhline(limit, color=MUTED_COLOR, linestyle=linestyle, linewidth=1, label=label, zorder=1.8)
    axes.axvspan(
        window_start - estimate,
        window_end - estimate,
        color=GRID_COLOR,
        linewidth=0,
        zorder=0,
        label="Estimate in the window",
    )
    axes.set(xlim=np.subtract(estimate_limits, estimate), ylim=(-0.03, 1.03))
    axes.grid(axis="y")
    add_legend(figure)
    return figure


def render_bias_plot(posterior: IntervalPosterior, estimate: float, unit: str = "") -> Plot:
    """Plot the probability under `posterior` against a bias, in `unit`, added to `estimate`."""
    return render_plot("bias", partial(_create_bias_figure, posterior, estimate, unit))
