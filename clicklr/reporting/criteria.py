"""Comparison of validation metrics with their acceptance criteria."""

import math
from collections.abc import Mapping
from typing import NamedTuple

lazy import pandas as pd

from clicklr.schemas.settings import ReportSettings, SystemSettings


class Criterion(NamedTuple):
    """One row of the validation table. `passed` is None if the metric is undefined."""

    characteristic: str
    metric: str
    limit: float
    value: float
    low: float
    high: float
    passed: bool | None

    @property
    def is_default(self) -> bool:
        """Whether `limit` is clicklr's default."""
        fields = SystemSettings.model_fields | ReportSettings.model_fields
        return self.limit == fields[f"max_{self.metric}"].default

    @property
    def description(self) -> str:
        """The result and its limit as a sentence, with the name of the setting."""
        relation = "below" if self.metric == "cllr_high" else "at most"
        return (
            f"{self.characteristic}: {self.metric} is {self.value:.3g}, and the criterion "
            f"max_{self.metric} requires {relation} {self.limit:g}."
        )


_CHARACTERISTIC_BY_METRIC = {
    "cllr": "Accuracy",
    "cllr_min": "Discrimination",
    "eer": "Discrimination",
    "cllr_cal": "Calibration",
    "dev_pav": "Calibration",
    "misleading_same": "Misleading evidence",
    "misleading_different": "Misleading evidence",
}


def extract_model_metrics(metrics_table: pd.DataFrame, model: str) -> dict[str, float]:
    """Return the row of `metrics_table` for the reported LRs of `model`."""
    (row,) = metrics_table.set_index(["model", "stage"]).loc[[(model, "reported")]].to_dict("records")
    return row


def evaluate_criteria(
    metrics: Mapping[str, float], report_settings: ReportSettings, max_cllr: float, max_cllr_high: float
) -> list[Criterion]:
    """Compare `metrics`, a row of a metrics table, with the Cllr limits and those in `report_settings`."""
    criteria = []
    for metric, characteristic in _CHARACTERISTIC_BY_METRIC.items():
        limit = max_cllr if metric == "cllr" else getattr(report_settings, f"max_{metric}")
        value, low, high = metrics[metric], metrics[f"{metric}_low"], metrics[f"{metric}_high"]
        passed = None if math.isnan(value) else value <= limit
        criteria.append(Criterion(characteristic, metric, limit, value, low, high, passed))
        if metric == "cllr" and not math.isnan(high):
            passed = high < max_cllr_high
            criteria.append(
                Criterion(characteristic, "cllr_high", max_cllr_high, high, math.nan, math.nan, passed)
            )
    return criteria
