"""Performance tables of a set of LRs, from a run or from an external system."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from lr_core.arrays import Floats
from lr_core.metrics.performance import (
    METRIC_NAMES,
    PerformanceMetrics,
    compute_error_rates,
    compute_metrics,
    compute_tippett_curves,
)
from lr_core.metrics.tally import Tally, round_log10_lr
from lr_core.metrics.uncertainty import SpeakerCosts, compute_intervals

THRESHOLDS = np.array([1e-4, 1e-3, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 100, 1e3, 1e4])

type TalliesByStage = Mapping[tuple[str, str], Tally]
"""The tally of each (model, stage)."""


@dataclass(frozen=True)
class Performance:
    """A tally of LRs and, if the speakers are known, the inputs of its confidence intervals."""

    tally: Tally
    costs: SpeakerCosts | None = None
    resampled: Floats | None = None
    """Bootstrap deviations of the metrics."""
    is_cross_validated: bool = False
    """Whether the LRs come from several fits, whose variation the bootstrap does not capture."""


def compute_metrics_row(performance: Performance) -> dict[str, Any]:
    """Compute the metrics of `performance` and their intervals, keyed by metrics.parquet's column names."""
    tally, costs = performance.tally, performance.costs
    estimate = compute_metrics(tally)
    if costs is not None and performance.resampled is not None:
        low, high = compute_intervals(
            estimate, costs, performance.resampled, is_cross_validated=performance.is_cross_validated
        )
    else:
        low = high = PerformanceMetrics(*[np.nan] * len(METRIC_NAMES))
    row = {
        "n_same": round(tally.same.sum()),
        "n_different": round(tally.different.sum()),
        **estimate.to_dict(),
        "cllr_se": np.nan if costs is None else costs.standard_error,
    }
    for name, *endpoints in zip(METRIC_NAMES, low, high, strict=True):
        row[f"{name}_low"], row[f"{name}_high"] = endpoints
    return row


def build_error_rate_table(tally: Tally) -> pd.DataFrame:
    """Tabulate the miss and false-alarm rates of `tally` at each of `THRESHOLDS`."""
    # Round the thresholds like the LRs, so that an LR of exactly 2 does not exceed the threshold 2.
    log10_thresholds = round_log10_lr(np.log10(THRESHOLDS))
    miss_rate, false_alarm_rate = compute_error_rates(tally, log10_thresholds)
    return pd.DataFrame(
        {
            "threshold": THRESHOLDS,
            "log10_threshold": log10_thresholds,
            "miss_rate": miss_rate,
            "false_alarm_rate": false_alarm_rate,
        }
    )


def _build_stage_tables(performance: Performance) -> dict[str, pd.DataFrame]:
    tally = performance.tally
    curves = [
        pd.DataFrame({"hypothesis": hypothesis, "log10_lr": log10_lr, "share": fraction})
        for hypothesis, (log10_lr, fraction) in compute_tippett_curves(tally).items()
    ]
    return {
        "metrics": pd.DataFrame([compute_metrics_row(performance)]),
        "error_rates": build_error_rate_table(tally),
        "tippett": pd.concat(curves),
        "tallies": pd.DataFrame(
            {"log10_lr": tally.log10_lr, "same": tally.same, "different": tally.different}
        ),
    }


def build_performance_tables(performances: Mapping[tuple[str, str], Performance]) -> dict[str, pd.DataFrame]:
    """Build the metrics, error_rates, tippett and tallies tables of `performances`, by (model, stage)."""
    stage_tables = {key: _build_stage_tables(performance) for key, performance in performances.items()}
    return {
        name: pd.concat({key: tables[name] for key, tables in stage_tables.items()}, names=["model", "stage"])
        .reset_index(["model", "stage"])
        .reset_index(drop=True)
        for name in next(iter(stage_tables.values()))
    }


def load_tallies(table: pd.DataFrame) -> TalliesByStage:
    """Convert the stored tallies `table` of a finished run to `Tally` objects."""
    return {
        (model, stage): Tally(*(rows[column].to_numpy(float) for column in ("log10_lr", "same", "different")))
        for (model, stage), rows in table.groupby(["model", "stage"], sort=False)
    }
