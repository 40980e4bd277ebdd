"""The validation results that apply to a case's lengths and conditions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from clicklr.reporting.formats import capitalize_first, format_length
from clicklr.schemas.case import (
    ROLES,
    Role,
    ValidationSubset,
)
from clicklr.schemas.system_file import Scope
from clicklr.services.casework.conditions import match_condition
from clicklr.services.casework.recordings import CaseRecordings
from clicklr.tables.filters import normalize_attribute_value
from clicklr.tables.length_bins import format_length_bin
from lr_core.metrics.performance import compute_tippett_curves
from lr_core.metrics.tally import Tally
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CalibratedModel

_TIPPETT_POINT_COUNT = 200


def sample_tippett_curves(tally: Tally) -> dict[str, tuple[tuple[float, ...], tuple[float, ...]]]:
    """Evaluate the Tippett curves of `tally` on a grid: the exact steps would disclose individual pairs."""
    curves = {}
    for hypothesis, (log10_lr, proportion) in compute_tippett_curves(tally).items():
        grid = np.unique(np.linspace(log10_lr[0], log10_lr[-1], _TIPPETT_POINT_COUNT))
        if hypothesis == "same":
            step_index = np.searchsorted(log10_lr, grid, side="right") - 1
        else:
            step_index = np.searchsorted(log10_lr, grid, side="left")
        curves[hypothesis] = tuple(grid.round(3).tolist()), tuple(proportion[step_index].tolist())
    return curves


def _to_subsets(rows: pd.DataFrame, description: str) -> list[ValidationSubset]:
    """Convert those `rows` of the ladder or the breakdown that have enough speakers for an interval."""
    columns = ["speakers", "cllr", "cllr_low", "cllr_high", "misleading_same", "misleading_different"]
    return [
        ValidationSubset(description=description, **row) for row in rows[columns].dropna().to_dict("records")
    ]


def find_length_subsets(
    ladder: pd.DataFrame,
    breakdown: pd.DataFrame,
    model: CalibratedModel,
    control: Samples,
    recovered: Samples,
    *,
    is_pooled: bool,
) -> list[ValidationSubset]:
    """Select the rows of `ladder` or, for whole recordings, of `breakdown` at the lengths of a comparison."""
    unit = "word" if model.reads_transcripts else "minute"
    length = model.measure_lengths(recovered).item()
    rung_index = model.find_rungs(np.array([length])).item()
    if rung_index < len(model.ladder):
        min_length = model.ladder[rung_index].min_length
        rows = ladder[(ladder["kind"] == "truncated") & np.isclose(ladder["length"], min_length)]
        return _to_subsets(rows, f"Recovered sample cut to {format_length(min_length, unit)}")
    length_bin = format_length_bin(min(length, model.measure_lengths(control).max()), f"{unit}s")
    rows = breakdown[(breakdown["attribute"] == f"{unit}s") & (breakdown["value"] == length_bin)]
    subsets = _to_subsets(rows, f"Shorter sample of {length_bin} {unit}s")
    if is_pooled:
        # Pooled whole recordings would understate the error rates of a shorter case.
        rows = ladder[(ladder["kind"] == "pooled") & (ladder["length"] <= length)]
        subsets += _to_subsets(rows, "Two whole recovered recordings, pooled")
    return subsets


def find_condition_subsets(
    breakdown: pd.DataFrame, recordings: Mapping[Role, CaseRecordings], scope: Scope
) -> list[ValidationSubset]:
    """Select the rows of `breakdown` for the conditions of `recordings`, and the values that all share."""
    subsets = []
    for condition in scope.conditions:
        if (
            match_condition(recordings["control"], condition.control).any()
            and match_condition(recordings["recovered"], condition.recovered).any()
        ):
            rows = breakdown[
                (breakdown["attribute"] == "condition") & (breakdown["value"] == condition.label)
            ]
            subsets += _to_subsets(rows, capitalize_first(condition.label))
    for name in (name for name in scope.attributes if name not in scope.match_on):
        values = pd.concat([recordings[role].get_attribute(name) for role in ROLES]).fillna("")
        [value, *other_values] = set(map(normalize_attribute_value, values))
        if not other_values:
            rows = breakdown[breakdown["attribute"] == name]
            rows = rows[rows["value"].map(normalize_attribute_value) == value]
            subsets += _to_subsets(rows, f"Both samples with {name} {values.iloc[0]}")
    return subsets
