"""Shared plotting code: style, fixed panel layout, the LR axis, and SVG and PNG output."""

import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clicklr.reporting.formats import format_lr, format_power_of_ten
from lr_core.arrays import Floats

FOREGROUND_COLOR = "#1f2933"
MUTED_COLOR = "#7b8794"
GRID_COLOR = "#e8ebee"

PAGE_WIDTH = 7.0
"""Printable width of an A4 page, in inches."""
_PNG_DPI = 150
_MAX_TITLE_LENGTH = 26
_CURVE_RESOLUTION = 1000
_TICK_SPACING_INCHES = 0.62
_LR_TICK_SEQUENCES: list[list[float]] = [
    [1.01, 1.02, 1.05],
    [1.1, 1.2, 1.3],
    [1.2, 1.5, 2],
    [1.5, 2, 3],
    [2, 5, 10, 20, 50, 100],
    [3, 10, 30, 100],
]

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "text.color": FOREGROUND_COLOR,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "svg.fonttype": "none",
    "axes.edgecolor": MUTED_COLOR,
    "axes.linewidth": 0.6,
    "axes.labelcolor": FOREGROUND_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
    "xtick.labelcolor": "#52606d",
    "ytick.labelcolor": "#52606d",
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "grid.color": GRID_COLOR,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A rendered figure. `png` is empty if it was not requested."""

    svg: bytes
    png: bytes

    @property
    def inline_svg(self) -> Markup:
        """The SVG as an HTML element. Matplotlib has already escaped its text."""
        content = self.svg.decode().partition("<svg ")[2]
        # HTML implies the namespaces, and group IDs would collide between the plots of one page.
        return Markup("<svg " + re.sub(r'xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", content))


@contextmanager
def _apply_style(hash_salt: str) -> Iterator[None]:
    """Override the user's matplotlibrc and fix the SVG `hash_salt`, so that output is reproducible."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcParams.update({key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"})
        mpl.rcParams.update(_STYLE | {"svg.hashsalt": hash_salt})
        # SVG stores labels as text, so the viewer's fonts supply the missing glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def render_plot(name: str, create_figure: Callable[[], Figure], *, include_png: bool = True) -> Plot:
    """Render the figure from `create_figure`; `name` makes its SVG IDs unique within a page."""
    svg_buffer, png_buffer = BytesIO(), BytesIO()
    with _apply_style(name):
        figure = create_figure()
        figure.savefig(
            svg_buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
        if include_png:
            figure.savefig(
                png_buffer,
                format="png",
                dpi=_PNG_DPI,
                metadata={"Software": None},
                pil_kwargs={"compress_level": 2},
            )
    return Plot(svg_buffer.getvalue(), png_buffer.getvalue())


def create_panels(
    titles: Sequence[str], x_label: str, y_label: str, width: float = PAGE_WIDTH, panel_height: float = 1.75
) -> tuple[Figure, list[Axes]]:
    """Create a grid with one panel for each of `titles`; `width` and `panel_height` are in inches.

    Margins are fixed, because automatic layout measures every text element and is slow.
    """
    column_count = min(len(titles), 2 if len(titles) == 4 else 3)
    row_count = math.ceil(len(titles) / column_count)
    legend_height, tick_height, label_size, left_margin, right_margin = 0.26, 0.26, 0.2, 0.45, 0.16
    title_height = 0.24 if any(titles) else 0.0
    row_height = title_height + panel_height + tick_height
    height = legend_height + row_count * row_height + label_size
    column_width = (width - label_size) / column_count
    panel_width = column_width - left_margin - right_margin

    figure = Figure((width, height))
    panels = []
    for index, title in enumerate(titles):
        row, column = divmod(index, column_count)
        x = label_size + left_margin + column * column_width
        y = label_size + tick_height + (row_count - 1 - row) * row_height
        axes = figure.add_axes((x / width, y / height, panel_width / width, panel_height / height))
        # Explicit coordinates for the unused axis labels stop Matplotlib from measuring every tick label.
        axes.xaxis.set_label_coords(0, 0)
        axes.yaxis.set_label_coords(0, 0)
        if title:
            axes.set_title(title, loc="left", pad=5, weight="bold")
        panels.append(axes)
    x_center = (label_size + left_margin + width - right_margin) / 2 / width
    y_center = (label_size + tick_height + height - legend_height - title_height) / 2 / height
    figure.text(x_center, 0.05 / height, x_label, ha="center", va="bottom")
    figure.text(0.02 / width, y_center, y_label, rotation=90, ha="left", va="center")
    return figure, panels


def add_legend(figure: Figure) -> None:
    """Add a one-line legend above the panels of `figure`, from the first panel's labels."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    spacing = {"borderaxespad": 0.1, "columnspacing": 1.3, "handlelength": 1.6, "handletextpad": 0.5}
    figure.legend(handles, labels, loc="upper right", ncols=max(len(labels), 1), **spacing)


def compute_lr_limits(log10_lr: Floats) -> tuple[float, float]:
    """Compute axis limits that include 0 and the finite values of `log10_lr`, with a margin."""
    finite_values = log10_lr[np.isfinite(log10_lr)]
    low, high = finite_values.min(initial=0), finite_values.max(initial=0)
    margin = 0.04 * (high - low) if high - low > 1e-3 else 0.35
    return low - margin, high + margin


def compute_lr_ticks(low: float, high: float, max_tick_count: int = 6) -> tuple[list[float], list[str]]:
    """Return positions and labels of round LRs between the log10 values `low` and `high`."""
    for sequence in _LR_TICK_SEQUENCES:
        labels = {0.0: "1"}
        for lr in sequence:
            labels |= {math.log10(lr): f"{lr}", -math.log10(lr): f"1/{lr}"}
        ticks = sorted(tick for tick in labels if low <= tick <= high)
        if len(ticks) <= max_tick_count and max(-low, high) < 1.5 * math.log10(sequence[-1]):
            return ticks, [labels[tick] for tick in ticks]
    candidates = MaxNLocator(max_tick_count, integer=True, steps=[1, 2, 5, 10]).tick_values(low, high)
    ticks = [float(tick) for tick in candidates if low <= tick <= high]
    if max(map(abs, ticks), default=0) <= 3:
        return ticks, [format_lr(tick) for tick in ticks]
    return ticks, [format_power_of_ten(round(tick)) if tick else "1" for tick in ticks]


def compute_max_tick_count(axes: Axes) -> int:
    """Return the number of x tick labels that fit the width of `axes`."""
    return int(axes.bbox.width / axes.figure.dpi / _TICK_SPACING_INCHES) + 2


def configure_lr_axis(axes: Axes, limits: tuple[float, float]) -> None:
    """Make the x axis of `axes` a log scale of LRs between `limits`, with a line at LR = 1."""
    axes.set_xticks(*compute_lr_ticks(*limits, compute_max_tick_count(axes)))
    axes.set_xlim(limits)
    axes.axvline(0, color=MUTED_COLOR, linewidth=0.6, zorder=1)


def downsample_curve(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Reduce the monotone curve (`x`, `y`) to plot resolution, keeping both endpoints."""
    if len(x) <= _CURVE_RESOLUTION:
        return x, y
    path_length = sum(np.abs(values - values[0]) / (abs(values[-1] - values[0]) or 1) for values in (x, y))
    step_indices = np.flatnonzero(np.diff(np.floor(path_length * _CURVE_RESOLUTION / 2)))
    indices = np.unique(np.concatenate([[0], step_indices, step_indices + 1, [len(x) - 1]]))
    return x[indices], y[indices]


def format_title(name: str) -> str:
    """Shorten the user-supplied `name` to fit a panel, replacing its unprintable characters."""
    title = "".join(character if character.isprintable() else " " for character in name)
    return title if len(title) <= _MAX_TITLE_LENGTH else title[: _MAX_TITLE_LENGTH - 1] + "…"
