"""The report of a system's validation on an independent set. It holds no speaker ID."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from clicklr.reporting.criteria import evaluate_criteria
from clicklr.reporting.page import render_page
from clicklr.reporting.plots.performance import ModelTallies, render_performance_plots
from clicklr.schemas.release import get_release_name
from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.settings import Settings
from clicklr.tables.performance import build_error_rate_table
from lr_core.metrics.tally import Tally


def render_score_report(
    result: Mapping[str, Any],
    metrics: pd.DataFrame,
    tally: Tally | None,
    refusal_messages: Mapping[str, str],
    manifest: RunManifest,
    lab_settings: Settings,
) -> bytes:
    """Render the `result` of `score`. `tally` holds the reported LRs, or is None if a class has no pairs."""
    context: dict[str, Any] = {"metrics": None}
    if tally is not None:
        [row] = metrics[metrics["stage"] == "reported"].to_dict("records")
        limits = manifest.settings.max_cllr, manifest.settings.max_cllr_high
        context = {
            "metrics": row,
            "criteria": evaluate_criteria(row, lab_settings.report, *limits),
            "error_rates": build_error_rate_table(tally).to_dict("records"),
            "plots": render_performance_plots(
                {"": ModelTallies(tally)}, manifest.headline.bounds, include_png=False
            ),
        }
    return render_page(
        "score.html",
        result=result,
        refusal_messages=refusal_messages,
        run=manifest,
        laboratory=lab_settings.laboratory,
        release=get_release_name(),
        **context,
    )
