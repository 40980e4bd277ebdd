"""The report that compares two runs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from clicklr.reporting.page import render_page
from clicklr.reporting.plots.comparison import render_comparison_plots
from clicklr.reporting.plots.performance import ModelTallies
from clicklr.schemas.release import get_release_name
from clicklr.schemas.run_manifest import RunManifest
from clicklr.tables.performance import load_tallies


def _read_primary_tallies(manifest: RunManifest, table: pd.DataFrame) -> ModelTallies:
    return ModelTallies(load_tallies(table)[manifest.headline.model, "reported"])


def render_diff_report(
    result: Mapping[str, Any],
    before: tuple[RunManifest, pd.DataFrame],
    after: tuple[RunManifest, pd.DataFrame],
) -> bytes:
    """Render the `result` of `diff`, without speaker ids. `before` and `after` hold each run's tallies."""
    return render_page(
        "diff.html",
        result=result,
        before=before[0],
        after=after[0],
        plots=render_comparison_plots(_read_primary_tallies(*before), _read_primary_tallies(*after)),
        release=get_release_name(),
    )
