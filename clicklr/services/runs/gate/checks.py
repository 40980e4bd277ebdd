"""The list of gate checks, and their application to a run."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from clicklr.schemas.errors import DamageError
from clicklr.schemas.run_manifest import GateCheck
from clicklr.schemas.run_tables import FlaggedSchema
from clicklr.services.runs.gate.candidate import Candidate, CheckOutcome
from clicklr.services.runs.gate.data_checks import (
    check_duplicate_recordings,
    check_feature_range,
    check_outliers,
    check_transcript_conventions,
)
from clicklr.services.runs.gate.regression_checks import (
    check_cllr_regression,
    check_new_pair_cost,
    check_shared_pair_regression,
)
from clicklr.storage.runs.run import Run
from lr_core import METHOD_VERSION

type _Check = Callable[[Candidate], CheckOutcome]

_TRANSCRIPT_CHECK = "transcript_conventions"


class GateResult(NamedTuple):
    """The result of each check, and the table of `FlaggedSchema`."""

    checks: list[GateCheck]
    flagged: pd.DataFrame


def _check_cllr_limit(candidate: Candidate) -> CheckOutcome:
    headline, settings = candidate.result.headline, candidate.result.settings
    return CheckOutcome(
        headline.cllr <= settings.max_cllr and headline.cllr_high < settings.max_cllr_high,
        f"Cllr is {headline.cllr:.3f} (required: at most `max_cllr` = {settings.max_cllr:g}). "
        f"The upper end of its 95% interval is {headline.cllr_high:.3f} "
        f"(required: below `max_cllr_high` = {settings.max_cllr_high:g}).",
    )


def _find_review_reason(candidate: Candidate) -> str | None:
    scope = candidate.result.scope
    if candidate.result.settings.promotion == "manual":
        return 'The setting promotion = "manual" requires a review of every run.'
    if candidate.current_run is None:
        if candidate.has_lost_current_run:
            return "The current run was lost, so this run cannot be compared with it."
        return None
    previous = candidate.current_run.manifest
    if previous.method_version != METHOD_VERSION:
        return f"The method changed from version {previous.method_version} to {METHOD_VERSION}."
    if previous.pairing == "recordings" and scope.pairing == "halves":
        return "Too few speakers now have two recordings, so pairing fell back to halves."
    if previous.sessions_known and not scope.sessions_known:
        return "Too few speakers now have two declared sessions, so casework would refuse this run."
    return None


def _check_manual_review(candidate: Candidate) -> CheckOutcome:
    if reason := _find_review_reason(candidate):
        return CheckOutcome(False, reason)
    return CheckOutcome(True, "Promotion is automatic, and no change of method or pairing needs a review.")


def _find_pairing_difference(candidate: Candidate, current_run: Run) -> str | None:
    previous, scope = current_run.manifest, candidate.result.scope
    if previous.method_version != METHOD_VERSION:
        return "Results of different method versions are not comparable."
    if previous.pairing != scope.pairing:
        return "Results on halves and on whole recordings are not comparable."
    if previous.sessions_known != scope.sessions_known:
        return "Results with and without declared sessions are not comparable."
    return None


def _require_current_run(check: Callable[[Candidate, Run], CheckOutcome], *, same_pairing: bool) -> _Check:
    """Make `check` inapplicable without a current run or, if `same_pairing`, if the pairings differ."""

    def run_check(candidate: Candidate) -> CheckOutcome:
        if (current_run := candidate.current_run) is None:
            return CheckOutcome(None, "There is no current run to compare with.")
        if same_pairing and (difference := _find_pairing_difference(candidate, current_run)):
            return CheckOutcome(None, difference)
        try:
            return check(candidate, current_run)
        except DamageError:
            if candidate.has_same_inputs:
                return CheckOutcome(None, "This run reproduces the current run, which is damaged.")
            return CheckOutcome(False, "The current run is damaged, so this run cannot be compared with it.")

    return run_check


_CHECKS: dict[str, tuple[str, _Check]] = {
    "max_cllr": ("Cllr limit", _check_cllr_limit),
    "duplicate_recordings": ("Duplicate recordings", check_duplicate_recordings),
    "outliers": ("Outlying values", check_outliers),
    "manual_review": ("Manual review", _check_manual_review),
    "cllr_regression": ("Cllr regression", _require_current_run(check_cllr_regression, same_pairing=True)),
    "shared_pair_regression": (
        "Cllr regression on shared pairs",
        _require_current_run(check_shared_pair_regression, same_pairing=True),
    ),
    "new_pair_cost": (
        "Cost of new same-speaker pairs",
        _require_current_run(check_new_pair_cost, same_pairing=True),
    ),
    "feature_range": (
        "Feature range of new recordings",
        _require_current_run(check_feature_range, same_pairing=False),
    ),
    _TRANSCRIPT_CHECK: (
        "Conventions of new transcripts",
        _require_current_run(check_transcript_conventions, same_pairing=False),
    ),
}
"""The display name and function of each check, by its stored code."""


def apply_gate(candidate: Candidate) -> GateResult:
    """Run every check on `candidate`, omitting that of transcripts if it has none."""
    checks, flagged_rows = [], []
    for code, (display_name, check) in _CHECKS.items():
        if code == _TRANSCRIPT_CHECK and candidate.result.selection.pairing.samples.transcripts is None:
            continue
        passed, detail, flagged = check(candidate)
        checks.append(GateCheck(code=code, check=display_name, passed=passed, detail=detail))
        if flagged is not None:
            flagged_rows += [(code, *row) for row in flagged.itertuples(index=False)]
    return GateResult(checks, FlaggedSchema.from_rows(flagged_rows))
