"""Admission and scoring of every pair of a set of recordings, with the checks and the model of `compare`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from clicklr.execution.progress import track_progress
from clicklr.schemas.case import Role
from clicklr.services.casework.admission import (
    check_excess_lengths,
    check_feature_ranges,
    check_inputs,
    check_lengths,
    check_pairs,
    truncate_recovered,
)
from clicklr.services.casework.model_refusals import MODEL_REFUSAL_ALIASES, create_model_refusal
from clicklr.services.casework.recordings import CaseRecordings, Violation
from clicklr.services.casework.references import (
    MAX_EXCLUDED_FOLDS,
    TOO_MANY_FOLDS_MESSAGE,
    find_folds,
    find_reference_speakers,
)
from clicklr.services.casework.system import CaseworkSystem
from clicklr.services.domain_errors import translate_domain_errors
from lr_core.arrays import Floats, Ints
from lr_core.metrics.tally import make_chunk_slices
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import STAGES
from lr_core.validation.casework import check_case, score_cases
from lr_core.validation.pairing import FOLD_COUNT

ADMITTED = -1
_CHUNK_SIZE = 250_000


@dataclass(frozen=True)
class ScoredPairs:
    """Every unordered pair of a set of recordings.

    Attributes
    ----------
    control, recovered : ndarray of shape (n_pairs,)
        Recording indices.
    stages : ndarray of shape (n_stages, n_pairs)
        Log10 LRs, which are NaN for a refused pair.
    refusal_index : ndarray of shape (n_pairs,)
        Position of the pair's refusal in `refusal_messages`, or `ADMITTED`.
    refusal_messages : dict of str to str
        The message of one refused pair for each code.
    reference_recording_count : int
        Number of recordings from reference speakers, which were scored without those speakers' folds.
    """

    control: Ints
    recovered: Ints
    stages: Floats
    refusal_index: Ints
    refusal_messages: dict[str, str]
    reference_recording_count: int


def _apply_violations(
    violations: Iterable[Violation], refusal_index: Ints, positions: Ints, messages: dict[str, str]
) -> None:
    """Set `refusal_index` at `positions` to the first of `violations` that applies, extending `messages`."""
    for code, mask, message in violations:
        refused = positions[mask & (refusal_index[positions] == ADMITTED)]
        if len(refused):
            messages.setdefault(code, message)
            refusal_index[refused] = list(messages).index(code)


def _admit_recordings(
    system: CaseworkSystem, recordings: CaseRecordings, role: Role, messages: dict[str, str]
) -> Ints:
    """Return the refusal index of each of `recordings` in `role`."""
    scope, refusal_index = system.scope, np.full(len(recordings), ADMITTED)
    _apply_violations(
        check_inputs(recordings, role, scope), refusal_index, np.arange(len(recordings)), messages
    )
    complete_index = np.flatnonzero(refusal_index == ADMITTED)
    complete = recordings.take(complete_index)
    if role == "recovered":
        complete = replace(complete, samples=truncate_recovered(complete.samples, scope))
    violations = (
        *check_lengths(complete, role, scope, has_ladder=bool(system.load_model(()).ladder)),
        *check_feature_ranges(complete, role, scope),
    )
    _apply_violations(violations, refusal_index, complete_index, messages)
    return refusal_index


def _score_fold_group(
    system: CaseworkSystem, folds: tuple[int, ...], samples: Samples, control: Ints, recovered: Ints
) -> tuple[Floats, list[Violation]]:
    """Score the pairs (`control`, `recovered`) of `samples` with the fit that leaves out `folds`."""
    if len(folds) > MAX_EXCLUDED_FOLDS:
        violation = Violation("too_many_folds", np.ones(len(control), dtype=bool), TOO_MANY_FOLDS_MESSAGE)
        return np.zeros((len(STAGES), len(control))), [violation]
    model, scope = system.load_model(folds), system.scope
    used_index, inverse = np.unique([control, recovered], return_inverse=True)
    stages, codes = score_cases(model, samples.take(used_index), *inverse)
    violations = [*check_excess_lengths(model, samples.exposure[control], samples.exposure[recovered], scope)]
    for code in sorted(set(codes) - {None}):
        mask = codes == code
        refusal = check_case(model, samples.take(control[mask][:1]), samples.take(recovered[mask][:1]))
        if refusal and code == "unfamiliar_wording":
            refusal = refusal._replace(
                features=()
            )  # The set's own words may be names, and reports are shared.
        message = str(create_model_refusal(refusal, "The recovered sample", scope)) if refusal else code
        violations.append(Violation(MODEL_REFUSAL_ALIASES.get(code, code), mask, message))
    return stages, violations


@translate_domain_errors()
def score_all_pairs(system: CaseworkSystem, recordings: CaseRecordings) -> ScoredPairs:
    """Score each pair of `recordings`. The first is the control, unless only the other order is admitted."""
    messages: dict[str, str] = {}
    as_control = _admit_recordings(system, recordings, "control", messages)
    as_recovered = _admit_recordings(system, recordings, "recovered", messages)
    is_control, is_recovered = as_control == ADMITTED, as_recovered == ADMITTED
    first, second = np.triu_indices(len(recordings), 1)
    is_swapped = ~(is_control[first] & is_recovered[second]) & is_control[second] & is_recovered[first]
    control, recovered = np.where(is_swapped, second, first), np.where(is_swapped, first, second)
    refusal_index = np.where(is_control[control], as_recovered[recovered], as_control[control])
    stages = np.full((len(STAGES), len(control)), np.nan)
    candidates = np.flatnonzero(refusal_index == ADMITTED)
    if not len(candidates):
        return ScoredPairs(control, recovered, stages, refusal_index, messages, 0)

    # Refused recordings can lack values, so the pair checks and the model get only the others.
    usable = recordings.take(np.flatnonzero(is_control | is_recovered))
    usable_index = np.cumsum(is_control | is_recovered) - 1
    samples, recovered_offset = usable.samples, 0
    if system.scope.cut_recovered_to:
        samples = Samples.concatenate([samples, truncate_recovered(samples, system.scope)])
        recovered_offset = len(usable)
    fold_bits = np.array(
        [
            sum(1 << fold for fold in find_folds(system, speakers))
            for speakers in find_reference_speakers(system, usable)
        ]
    )
    chunks = list(make_chunk_slices(len(candidates), _CHUNK_SIZE))
    for chunk in track_progress(chunks, len(chunks), "Scoring"):
        positions = candidates[chunk]
        left, right = usable_index[control[positions]], usable_index[recovered[positions]]
        _apply_violations(check_pairs(usable, left, right, system.scope), refusal_index, positions, messages)
        pair_bits, is_admitted = fold_bits[left] | fold_bits[right], refusal_index[positions] == ADMITTED
        for bits in np.unique(pair_bits[is_admitted]).tolist():
            group = is_admitted & (pair_bits == bits)
            folds = tuple(fold for fold in range(FOLD_COUNT) if bits >> fold & 1)
            stages[:, positions[group]], violations = _score_fold_group(
                system, folds, samples, left[group], right[group] + recovered_offset
            )
            _apply_violations(violations, refusal_index, positions[group], messages)
    stages[:, refusal_index != ADMITTED] = np.nan
    return ScoredPairs(control, recovered, stages, refusal_index, messages, int(np.count_nonzero(fold_bits)))
