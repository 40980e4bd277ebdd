"""The validation report of a table of LRs from any system."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from clicklr.reporting.criteria import evaluate_criteria
from clicklr.reporting.page import render_page
from clicklr.reporting.plots.performance import ModelTallies, render_performance_plots
from clicklr.schemas.settings import Settings
from lr_core.metrics.tally import Tally


def render_evaluation_report(
    source_name: str,
    result: Mapping[str, Any],
    tally: Tally,
    error_rates: pd.DataFrame,
    lab_settings: Settings | None,
) -> bytes:
    """Render the `result` of `evaluate`, with the criteria of `lab_settings` or else the default ones."""
    settings = lab_settings or Settings()
    is_infinite = np.isinf(tally.log10_lr)
    return render_page(
        "evaluation.html",
        source_name=source_name,
        result=result,
        criteria=evaluate_criteria(result, settings.report, settings.max_cllr, settings.max_cllr_high),
        has_lab_criteria=lab_settings is not None,
        error_rates=error_rates.to_dict("records"),
        plots=render_performance_plots(
            {"": ModelTallies(tally, "source")}, result["bounds"], include_png=False
        ),
        log10_lr_range=tally.log10_lr[[0, -1]],
        infinite_count=round(tally.same[is_infinite].sum() + tally.different[is_infinite].sum()),
        release=version("clicklr"),
    )
