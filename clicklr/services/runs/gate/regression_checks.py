"""Gate checks that compare the performance of a run with that of the current run."""

import math

import numpy as np
import pandas as pd

from clicklr.reporting.formats import format_lr
from clicklr.services.runs.gate.candidate import Candidate, CheckOutcome
from clicklr.services.runs.shared_pairs import ValidatedSystem, score_shared_pairs
from clicklr.storage.runs.run import Run
from clicklr.storage.runs.system_file import load_fits
from clicklr.tables.filters import MIN_GROUP_SPEAKERS
from lr_core.arrays import Bools
from lr_core.diagnostics.significance import compute_speaker_means, compute_welch_p_value
from lr_core.metrics.performance import compute_different_source_cost
from lr_core.validation.calibrated_model import REPORTED

_CLLR_CRITICAL_Z = 1.645
"""One-sided 5% critical value, for the difference between two runs' headline Cllr."""
_SHARED_PAIR_CRITICAL_Z = 2.58
"""One-sided 0.5% critical value, for the paired difference in Cllr."""
_SHARED_PAIR_TOLERANCE = 0.02
_NEW_PAIR_TOLERANCE_BITS = 0.1
_NEW_PAIR_SIGNIFICANCE = 0.01
_MAX_FLAGGED_PAIRS = 200


def _mark_new_same_pairs(candidate: Candidate) -> Bools:
    pairing = candidate.result.selection.pairing
    control, recovered = pairing.same_pairs
    is_new_sample = candidate.is_new_recording[pairing.recording]
    return is_new_sample[control] | is_new_sample[recovered]


def _flag_misleading_new_pairs(candidate: Candidate) -> pd.DataFrame:
    """Name the new same-speaker pairs with the lowest LRs below 1."""
    pairing = candidate.result.selection.pairing
    log10_lr = candidate.result.primary.validation.same_stages[REPORTED]
    pairs = np.flatnonzero(_mark_new_same_pairs(candidate) & (log10_lr < 0))
    pairs = pairs[np.argsort(log10_lr[pairs], kind="stable")[:_MAX_FLAGGED_PAIRS]]
    control, recovered = (pairing.recording[indices[pairs]] for indices in pairing.same_pairs)
    details = [f"same-speaker LR {format_lr(value)}" for value in log10_lr[pairs]]
    return candidate.flag_recordings(control, recovered, details)


def _create_outcome(candidate: Candidate, passed: bool, detail: str) -> CheckOutcome:
    return CheckOutcome(passed, detail, None if passed else _flag_misleading_new_pairs(candidate))


def check_cllr_regression(candidate: Candidate, current_run: Run) -> CheckOutcome:
    new, old = candidate.result.headline, current_run.manifest.headline
    tolerance = _CLLR_CRITICAL_Z * math.hypot(new.cllr_se, old.cllr_se)
    return _create_outcome(
        candidate,
        new.cllr - old.cllr <= tolerance,
        f"Cllr changed from {old.cllr:.3f} to {new.cllr:.3f}. "
        f"The largest increase within sampling error is {tolerance:.3f}.",
    )


def check_shared_pair_regression(candidate: Candidate, current_run: Run) -> CheckOutcome:
    """Compare the two runs on the pairs that they share, each with its own copy of the samples."""
    result = candidate.result
    if not (old_models := load_fits(current_run, current_run.manifest.headline.model)):
        return CheckOutcome(None, "An erasure deleted the current run's fits.")
    costs = score_shared_pairs(
        ValidatedSystem(current_run.read_named_samples(), old_models),
        ValidatedSystem(result.selection.named_samples, result.primary.casework_models),
        result.settings.seed,
    )
    if costs is None:
        return CheckOutcome(
            None, f"The two runs share same-speaker pairs of fewer than {MIN_GROUP_SPEAKERS} speakers."
        )
    old_costs, new_costs = costs
    increase = new_costs.subtract(old_costs)
    tolerance = max(_SHARED_PAIR_TOLERANCE, _SHARED_PAIR_CRITICAL_Z * increase.standard_error)
    return _create_outcome(
        candidate,
        increase.cllr <= tolerance,
        f"On the pairs shared with the current run, Cllr changed from {old_costs.cllr:.3f} to "
        f"{new_costs.cllr:.3f}. The largest allowed increase is {tolerance:.3f}.",
    )


def check_new_pair_cost(candidate: Candidate, current_run: Run) -> CheckOutcome:
    """Detect mislabelled speakers, whose same-speaker pairs cost more than those of earlier batches."""
    pairing = candidate.result.selection.pairing
    control, _ = pairing.same_pairs
    costs = compute_different_source_cost(-candidate.result.primary.validation.same_stages[REPORTED])
    is_new_pair = _mark_new_same_pairs(candidate)
    (_, new_costs), (_, old_costs) = (
        compute_speaker_means(pairing.speaker[control[mask]], costs[mask])
        for mask in (is_new_pair, ~is_new_pair)
    )
    if min(len(new_costs), len(old_costs)) < MIN_GROUP_SPEAKERS:
        return CheckOutcome(
            None,
            f"The check needs {MIN_GROUP_SPEAKERS} speakers with new same-speaker pairs and "
            f"{MIN_GROUP_SPEAKERS} with earlier ones; there are {len(new_costs):,} and {len(old_costs):,}.",
        )
    p_value = compute_welch_p_value(new_costs, old_costs)
    increase = new_costs.mean() - old_costs.mean()
    passed = bool(increase <= _NEW_PAIR_TOLERANCE_BITS or p_value >= _NEW_PAIR_SIGNIFICANCE)
    detail = (
        f"The mean cost of same-speaker pairs is {new_costs.mean():.2f} bits for new pairs and "
        f"{old_costs.mean():.2f} bits for earlier pairs (p = {p_value:.2g})."
    )
    if not passed:
        detail += " Check the new recordings' speaker labels."
    return _create_outcome(candidate, passed, detail)
