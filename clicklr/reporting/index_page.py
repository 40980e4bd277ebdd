"""A lab's index.html: its systems, their Cllr over time, holds, and links to the reports.

The page holds no speaker ID and no text that a user typed, so an erasure does not have to change it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from clicklr.reporting.page import render_page
from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.version_manifest import VersionManifest

MAX_PLOTTED_RUNS = 40
_MAX_TICK_COUNT = 14
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 850, 12, 172
"""Edges of the plot area, in the coordinates of the template's SVG."""


class SystemSummary(Protocol):
    @property
    def runs(self) -> Sequence[RunManifest]: ...

    def get_run_status(self, run: RunManifest) -> str: ...


@dataclass(frozen=True)
class ChartPoint:
    run: RunManifest
    status: str
    x: float
    y: float
    y_low: float
    y_high: float
    has_label: bool


@dataclass(frozen=True)
class Chart:
    points: list[ChartPoint]
    ticks: list[tuple[float, float]]
    """Each Cllr on the axis, and its y coordinate."""


def _lay_out_chart(system: SystemSummary) -> Chart:
    """Position the Cllr of the system's latest runs. Studies use other settings, so they are omitted."""
    runs = [run for run in system.runs if system.get_run_status(run) != "study"][-MAX_PLOTTED_RUNS:]
    highest_cllr = max([1.0, *(run.headline.cllr_high for run in runs)])
    tick_step = 0.25 * math.ceil(highest_cllr / 1.5)
    tick_count = math.ceil(highest_cllr / tick_step)

    def compute_y(cllr: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * max(cllr, 0) / (tick_step * tick_count), 1)

    label_stride = math.ceil(len(runs) / _MAX_TICK_COUNT)
    points = [
        ChartPoint(
            run=run,
            status=system.get_run_status(run),
            x=round(_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(runs), 1),
            y=compute_y(run.headline.cllr),
            y_low=compute_y(run.headline.cllr_low),
            y_high=compute_y(run.headline.cllr_high),
            has_label=(len(runs) - 1 - index) % label_stride == 0,
        )
        for index, run in enumerate(runs)
    ]
    return Chart(
        points, [(index * tick_step, compute_y(index * tick_step)) for index in range(tick_count + 1)]
    )


def render_index_page(
    lab_name: str, version: VersionManifest, systems: Sequence[SystemSummary], state_hash: str
) -> bytes:
    """Render the page for `systems` at population `version`. `state_hash` identifies the inputs."""
    return render_page(
        "index.html",
        title=lab_name,
        version=version,
        systems=systems,
        charts=[_lay_out_chart(system) for system in systems],
        plot_area={"left": _LEFT, "right": _RIGHT, "bottom": _BOTTOM},
        state_hash=state_hash,
    )
