"""Plots of a case report: the samples beside the population, and the LRs among those of validation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from clicklr.reporting.formats import format_lr
from clicklr.reporting.plots.canvas import (
    FOREGROUND_COLOR,
    MUTED_COLOR,
    PAGE_WIDTH,
    add_legend,
    compute_lr_limits,
    configure_lr_axis,
    create_panels,
    format_title,
)
from clicklr.reporting.plots.performance import LR_LABEL, TIPPETT_Y_LABEL, draw_tippett_curves
from clicklr.schemas.case import FeatureDistribution, NgramWeight

MAX_PLOTTED_CASE_FEATURES = 12
_POPULATION_COLOR = "#cbd2d9"
_CONTROL_MARKER: dict[str, Any] = {"marker": "o", "linestyle": "", "color": FOREGROUND_COLOR, "markersize": 5}
_RECOVERED_MARKER: dict[str, Any] = {**_CONTROL_MARKER, "marker": "D", "markerfacecolor": "none"}


def create_tippett_figure(
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], log10_lrs: Sequence[float]
) -> Figure:
    """Draw the validation `curves`, with a line at each of the case's `log10_lrs`."""
    arrays = {hypothesis: (np.array(x), np.array(y)) for hypothesis, (x, y) in curves.items()}
    figure, (axes,) = create_panels([""], LR_LABEL, TIPPETT_Y_LABEL, panel_height=1.7)
    draw_tippett_curves(axes, arrays, "speaker")
    configure_lr_axis(axes, compute_lr_limits(np.concatenate([log10_lrs, *(x for x, _ in arrays.values())])))
    label = f"This case: {format_lr(log10_lrs[0])}" if len(log10_lrs) == 1 else "This case's LRs"
    axes.vlines(log10_lrs, 0, 1, color=FOREGROUND_COLOR, linestyle="--", linewidth=1.2, label=label)
    add_legend(figure)
    return figure


def create_distribution_figure(comparisons: Sequence[Sequence[FeatureDistribution]]) -> Figure:
    """Draw a box plot of the population for each feature, with the samples of all `comparisons`."""
    rows_by_feature = list(zip(*comparisons, strict=True))[:MAX_PLOTTED_CASE_FEATURES]
    titles = [format_title(rows[0].feature) for rows in rows_by_feature]
    figure, panels = create_panels(titles, "Mean per minute", "", panel_height=0.55)
    for axes, rows in zip(panels, rows_by_feature, strict=True):
        lowest, lower, median, upper, highest = rows[0].quantiles
        axes.plot([lowest, highest], [0, 0], color=MUTED_COLOR, linewidth=1, zorder=1)
        x, y = [lower, lower, upper, upper], [-0.3, 0.3, 0.3, -0.3]
        axes.fill(x, y, color=_POPULATION_COLOR, linewidth=0, label="Reference recordings")
        axes.plot([median, median], [-0.3, 0.3], color=MUTED_COLOR, linewidth=1)
        axes.plot(rows[0].control, 0.65, label="Control", **_CONTROL_MARKER)
        axes.plot(
            [row.recovered for row in rows], [-0.65] * len(rows), label="Recovered", **_RECOVERED_MARKER
        )
        axes.set(ylim=(-1.1, 1.1), yticks=[])
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        axes.spines["left"].set_visible(False)
    add_legend(figure)
    return figure


def create_ngram_figure(ngrams: Sequence[NgramWeight]) -> Figure:
    """Draw each sample's rate of `ngrams` as a multiple of the population's, on a square-root scale."""
    panel_height = 0.16 * len(ngrams)
    figure, (axes,) = create_panels(
        [""], "Rate, as a multiple of the population's", "", PAGE_WIDTH, panel_height
    )
    position = axes.get_position()
    axes.set_position((0.2, position.y0, position.x1 - 0.2, position.height))
    control = np.sqrt([row.control_rate / row.population_rate for row in ngrams])
    recovered = np.sqrt([row.recovered_rate / row.population_rate for row in ngrams])
    y = np.arange(len(ngrams))
    axes.axvline(1, color=MUTED_COLOR, linewidth=1, label="Reference population")
    axes.plot(control, y, label="Control", **_CONTROL_MARKER)
    axes.plot(recovered, y, label="Recovered", **_RECOVERED_MARKER)
    limit = 1.05 * max(control.max(), recovered.max(), 1.5)
    multiples = [multiple for multiple in (0, 1, 2, 5, 10, 20, 50, 100, 200, 500) if multiple <= limit**2]
    if limit > 10:
        multiples.remove(2)
    axes.set_xticks(np.sqrt(multiples), [f"{multiple}×" if multiple else "0" for multiple in multiples])
    axes.set_yticks(y, [format_title(row.ngram) for row in ngrams])
    axes.set(xlim=(-0.02 * limit, limit), ylim=(len(ngrams) - 0.4, -0.6))
    axes.grid(axis="y")
    add_legend(figure)
    return figure
