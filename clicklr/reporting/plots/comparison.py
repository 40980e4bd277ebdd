"""Overlaid Tippett, DET and ECE curves of two runs."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clicklr.reporting.plots.canvas import (
    PAGE_WIDTH,
    Plot,
    add_legend,
    compute_lr_limits,
    create_panels,
    render_plot,
)
from clicklr.reporting.plots.performance import PLOT_SPECS, ModelTallies

_LINESTYLES = ("--", "-")
_OPACITIES = (0.55, 1.0)


def _restyle_new_lines(axes: Axes, first_index: int, run_index: int, run_label: str) -> None:
    """Style the data lines of `axes` from `first_index` for one run. Reference lines are kept only once."""
    for line in list(axes.lines)[first_index:]:
        label = str(line.get_label())
        if label == "The system" or label.startswith(("Same", "Different")):
            text = run_label if label == "The system" else f"{label}, {run_label.lower()}"
            line.set(label=text, linestyle=_LINESTYLES[run_index], alpha=_OPACITIES[run_index])
        elif run_index == 0 or label == "After PAV":
            line.remove()
        elif label in ("Chance", "Equal errors"):
            line.set(label="_", linestyle=":")


def _create_overlay_figure(name: str, tallies_by_run: Mapping[str, ModelTallies], width: float) -> Figure:
    spec = PLOT_SPECS[name]
    figure, (axes,) = create_panels([""], spec.x_label, spec.y_label, width, panel_height=2.0)
    limits = compute_lr_limits(np.concatenate([run.reported.log10_lr for run in tallies_by_run.values()]))
    y_limits: list[float] = []
    for run_index, (run_label, tallies) in enumerate(tallies_by_run.items()):
        line_count = len(axes.lines)
        axes.autoscale(axis="y")
        spec.draw_panel(axes, tallies, limits)
        _restyle_new_lines(axes, line_count, run_index, run_label)
        y_limits += axes.get_ylim()
    axes.set_ylim(min(y_limits), max(y_limits))
    add_legend(figure)
    return figure


def render_comparison_plots(before: ModelTallies, after: ModelTallies) -> dict[str, Plot]:
    """Render the plots "tippett_models", "det" and "ece", with `before` dashed and `after` solid."""
    widths = {"tippett_models": PAGE_WIDTH, "det": PAGE_WIDTH / 2 - 0.1, "ece": PAGE_WIDTH / 2 - 0.1}
    tallies_by_run = {"Before": before, "After": after}
    return {
        name: render_plot(
            name, partial(_create_overlay_figure, name, tallies_by_run, width), include_png=False
        )
        for name, width in widths.items()
    }
