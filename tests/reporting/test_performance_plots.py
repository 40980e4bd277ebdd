import numpy as np
import pytest

from clicklr.reporting.colors import HYPOTHESIS_COLORS
from clicklr.reporting.plots import performance
from clicklr.reporting.plots.canvas import compute_lr_ticks, downsample_curve
from lr_core.metrics.tally import Tally


def draw_axes(monkeypatch, same, different):
    monkeypatch.setattr(performance, "render_plot", lambda name, create_figure, include_png: create_figure())
    tally = Tally.from_classes(np.array(same, float), np.array(different, float))
    figures = performance.render_performance_plots({"": performance.ModelTallies(tally)}, (0, 0))
    return {name: figure.axes[0] for name, figure in figures.items()}


def test_tippett_curves_are_exact_steps_over_data_range(monkeypatch):
    axes = draw_axes(monkeypatch, [-np.inf, 0.5, 1, 1], [-2, -1, 0.7, np.inf])["tippett"]
    curves = {line.get_color(): line.get_xydata().tolist() for line in axes.lines}
    assert curves[HYPOTHESIS_COLORS["same"]] == [[0.5, 0.25], [0.5, 0.5], [1, 1]]
    assert curves[HYPOTHESIS_COLORS["different"]] == [[0.7, 0.25], [0.7, 0.5], [-1, 0.75], [-2, 1]]
    assert axes.get_xlim() == pytest.approx((-2.12, 1.12))


def test_lr_axis_clips_long_tail_unless_misleading(monkeypatch):
    axes = draw_axes(monkeypatch, [-20, 1, 2, 3, 300], [-300, -2, -1, -1, 0])
    assert axes["tippett"].get_xlim() == axes["histogram"].get_xlim() == pytest.approx((-21.04, 7.04))
    for bars in axes["histogram"].patches:
        assert bars.get_xy()[:, 1].sum() / 2 == pytest.approx(100)


def test_downsampled_curve_is_within_plot_resolution():
    x = np.sort(np.random.default_rng(0).normal(size=200_000))
    y = np.linspace(0, 1, len(x))
    sampled_x, sampled_y = downsample_curve(x, y)
    assert len(sampled_x) < 2500
    assert np.abs(np.interp(x, sampled_x, sampled_y) - y).max() < 0.002


@pytest.mark.parametrize(
    "limits", [(-0.01, 0.02), (-0.35, 0.35), (-1.1, 0.4), (-2.2, 2.2), (-430, 430), (0, 5)]
)
def test_lr_ticks_stay_in_range_and_include_one(limits):
    ticks, labels = compute_lr_ticks(*limits)
    assert "1" in labels
    assert 2 < len(ticks) <= 7
    assert limits[0] <= min(ticks) < max(ticks) <= limits[1]
