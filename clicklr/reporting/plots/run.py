"""LR matrix, frequency, length and history plots of a run. None shows a speaker ID, so erasure skips them."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clicklr.reporting.colors import HYPOTHESIS_COLORS
from clicklr.reporting.plots.canvas import (
    FOREGROUND_COLOR,
    MUTED_COLOR,
    PAGE_WIDTH,
    Plot,
    add_legend,
    compute_lr_ticks,
    create_panels,
    format_title,
    render_plot,
)
from clicklr.schemas.run_manifest import Headline, RunManifest
from lr_core.arrays import Bools, Floats, Ints

MAX_PLOTTED_FEATURES = 6
MAX_PLOTTED_RUNS = 24
_MAX_TICK_COUNT = 13
_MODEL_MARKERS = "osD^vx+"
_MATRIX_FIGURE_HEIGHT = 4.0


def _pivot_matrix(matrix: pd.DataFrame) -> tuple[Floats, Ints, Ints]:
    """Pivot `matrix` to a control-by-recovered array; also return each row's and column's speaker number."""
    control_keys, recovered_keys = (
        list(zip(matrix[f"{role}_speaker"], matrix[f"{role}_recording"], strict=True))
        for role in ("control", "recovered")
    )
    # Without conditions, a sample can have either role and the LR is symmetric.
    is_symmetric = not set(control_keys).isdisjoint(recovered_keys)
    if is_symmetric:
        row_keys = column_keys = sorted({*control_keys, *recovered_keys})
    else:
        row_keys, column_keys = sorted(set(control_keys)), sorted(set(recovered_keys))
    row_index = [row_keys.index(key) for key in control_keys]
    column_index = [column_keys.index(key) for key in recovered_keys]
    log10_lr = np.full((len(row_keys), len(column_keys)), np.nan)
    if is_symmetric:
        log10_lr[column_index, row_index] = matrix["log10_lr"]
    log10_lr[row_index, column_index] = matrix["log10_lr"]
    speakers = sorted({speaker for speaker, _ in row_keys + column_keys})
    row_speakers, column_speakers = (
        np.array([speakers.index(speaker) + 1 for speaker, _ in keys]) for keys in (row_keys, column_keys)
    )
    return log10_lr, row_speakers, column_speakers


def _compute_same_speaker_outlines(row_speakers: Ints, column_speakers: Ints) -> Floats:
    """Return the vertices of a rectangle around each speaker's cells, separated by NaN."""
    vertices: list[tuple[float, float]] = []
    for speaker in np.intersect1d(row_speakers, column_speakers):
        top, bottom = np.searchsorted(row_speakers, [speaker, speaker + 1]) - 0.5
        left, right = np.searchsorted(column_speakers, [speaker, speaker + 1]) - 0.5
        vertices += [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        vertices.append((np.nan, np.nan))
    return np.reshape(vertices, (-1, 2))


def _add_colorbar(figure: Figure, colormap: Colormap, limit: float) -> None:
    height = _MATRIX_FIGURE_HEIGHT
    axes = figure.add_axes((5.25 / PAGE_WIDTH, 1.2 / height, 0.13 / PAGE_WIDTH, 2.0 / height))
    axes.imshow(np.linspace(1, 0, 64)[:, None], cmap=colormap, extent=(0, 1, -limit, limit), aspect="auto")
    axes.set_xticks([])
    axes.set_yticks(*compute_lr_ticks(-limit, limit, 7))
    axes.yaxis.tick_right()
    axes.spines[:].set_visible(False)
    axes.text(0, 1.05, "LR supports\nthe same speaker", transform=axes.transAxes, va="bottom")
    axes.text(0, -0.05, "LR supports\ndifferent speakers", transform=axes.transAxes, va="top")


def _create_matrix_figure(matrix: pd.DataFrame) -> Figure:
    log10_lr, row_speakers, column_speakers = _pivot_matrix(matrix)
    height, panel_size = _MATRIX_FIGURE_HEIGHT, 3.5
    figure = Figure((PAGE_WIDTH, height))
    axes = figure.add_axes((1.55 / PAGE_WIDTH, 0.45 / height, panel_size / PAGE_WIDTH, panel_size / height))
    colors = [HYPOTHESIS_COLORS["different"], "#f7f7f5", HYPOTHESIS_COLORS["same"]]
    colormap = LinearSegmentedColormap.from_list("lr", colors).with_extremes(bad="#9aa5b1")
    limit = np.abs(log10_lr[np.isfinite(log10_lr)]).max(initial=0.1)
    axes.imshow(log10_lr, cmap=colormap, vmin=-limit, vmax=limit, interpolation="none", aspect="auto")
    for axis, speakers in ((axes.xaxis, column_speakers), (axes.yaxis, row_speakers)):
        numbers, starts, sample_counts = np.unique(speakers, return_index=True, return_counts=True)
        stride = len(numbers) // _MAX_TICK_COUNT + 1
        centers = starts + (sample_counts - 1) / 2
        axis.set_ticks(centers[::stride], [str(number) for number in numbers[::stride]])
    outlines = _compute_same_speaker_outlines(row_speakers, column_speakers)
    axes.plot(*outlines.T, color=FOREGROUND_COLOR, linewidth=0.8, clip_on=False)
    axes.set(xlabel="Speaker of the recovered sample", ylabel="Speaker of the control sample")
    axes.spines[:].set_visible(False)
    _add_colorbar(figure, colormap, limit)
    return figure


def _create_frequency_figure(frequencies: pd.DataFrame) -> Figure:
    features = frequencies["feature"].unique()[:MAX_PLOTTED_FEATURES]
    titles = [format_title(feature) for feature in features]
    figure, panels = create_panels(titles, "Events in a minute", "Share of minutes", panel_height=1.4)
    for axes, feature in zip(panels, features, strict=True):
        rows_by_model = frequencies[frequencies["feature"] == feature].groupby("model", sort=False)
        for model_index, (model, rows) in enumerate(rows_by_model):
            counts = rows["count"].to_numpy()
            if model_index == 0:
                x = (counts[:, None] + [-0.42, -0.42, 0.42, 0.42]).ravel()
                y = (rows["observed"].to_numpy()[:, None] * [0, 100, 100, 0]).ravel()
                axes.fill(x, y, color="#cbd2d9", linewidth=0, label="Observed")
            axes.plot(
                counts,
                rows["fitted"].to_numpy() * 100,
                _MODEL_MARKERS[model_index % len(_MODEL_MARKERS)],
                color=FOREGROUND_COLOR,
                label=model,
                markersize=3.5,
                markeredgewidth=0.7,
                markerfacecolor=FOREGROUND_COLOR if model_index == 0 else "none",
            )
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter("{x:g}%")
    add_legend(figure)
    return figure


def _draw_points(axes: Axes, x: Ints, y: Floats, is_filled: Bools, labels: tuple[str, str]) -> None:
    """Draw filled and hollow markers, which the legend calls `labels`."""
    for label, mask, face_color in zip(
        labels, (is_filled, ~is_filled), (FOREGROUND_COLOR, "white"), strict=True
    ):
        if mask.any():
            axes.plot(
                x[mask],
                y[mask],
                "o",
                color=FOREGROUND_COLOR,
                markerfacecolor=face_color,
                markersize=5,
                label=label,
            )


def _create_history_figure(history: pd.DataFrame, max_cllr: float) -> Figure:
    figure, (axes,) = create_panels([""], "Run, oldest first", "Cllr", panel_height=1.5)
    run_numbers = np.arange(1, len(history) + 1)[-MAX_PLOTTED_RUNS:]
    recent_runs = history.tail(MAX_PLOTTED_RUNS)
    axes.vlines(
        run_numbers, recent_runs["cllr_low"], recent_runs["cllr_high"], color=FOREGROUND_COLOR, linewidth=1
    )
    is_promoted = (recent_runs["status"] == "promoted").to_numpy()
    _draw_points(axes, run_numbers, recent_runs["cllr"].to_numpy(), is_promoted, ("Promoted", "Not promoted"))
    axes.axhline(max_cllr, color=MUTED_COLOR, linestyle="--", linewidth=0.9, label="Criterion")
    axes.set_xticks(run_numbers[:: -(len(run_numbers) // _MAX_TICK_COUNT + 1)])
    axes.set_xlim(run_numbers[0] - 0.5, run_numbers[-1] + 0.5)
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    add_legend(figure)
    return figure


def _create_length_figure(ladder: pd.DataFrame, headline: Headline) -> Figure:
    """Plot Cllr against the recovered length in `ladder`, followed by that of whole recordings."""
    rungs = ladder[ladder["kind"] == "truncated"]
    x_label = f"Length of the recovered sample ({rungs['unit'].iloc[0]})"
    figure, (axes,) = create_panels([""], x_label, "Cllr", panel_height=1.6)
    cllr, low, high = (
        np.append(rungs[column], getattr(headline, column)) for column in ("cllr", "cllr_low", "cllr_high")
    )
    positions, is_accepted = np.arange(len(cllr)), np.append(rungs["informative"], True)
    axes.plot(positions, cllr, color=MUTED_COLOR, linewidth=0.7)
    axes.vlines(positions, low, high, color=FOREGROUND_COLOR, linewidth=1)
    _draw_points(axes, positions, cllr, is_accepted, ("Accepted", "Refused"))
    axes.axhline(1, color=MUTED_COLOR, linestyle="--", linewidth=0.9, label="No information")
    axes.set_xticks(positions, [*(f"{length:,g}" for length in rungs["length"]), "whole"])
    axes.set_xlim(-0.5, len(cllr) - 0.5)
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    add_legend(figure)
    return figure


def render_run_plots(
    manifest: RunManifest, tables: Mapping[str, pd.DataFrame], *, include_png: bool = True
) -> dict[str, Plot]:
    """Render a plot of each of the matrix, frequency, ladder and history `tables` that has enough rows."""
    factories = {}
    if len(tables["matrix"]):
        factories["matrix"] = partial(_create_matrix_figure, tables["matrix"])
    if len(tables["fitted_frequencies"]):
        factories["frequencies"] = partial(_create_frequency_figure, tables["fitted_frequencies"])
    if (tables["ladder"]["kind"] == "truncated").any():
        factories["lengths"] = partial(_create_length_figure, tables["ladder"], manifest.headline)
    if len(tables["history"]) > 1:
        factories["history"] = partial(_create_history_figure, tables["history"], manifest.settings.max_cllr)
    return {name: render_plot(name, factory, include_png=include_png) for name, factory in factories.items()}
