"""The comparisons of a case: the pooled control against each recovered recording, and against all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from clicklr.reporting.formats import format_length, format_list, format_range
from clicklr.reporting.verbal import format_statement, format_verbal_equivalent
from clicklr.schemas.case import ROLES, RecordingResult, Role
from clicklr.schemas.errors import RefusalError
from clicklr.schemas.system_file import Scope
from clicklr.services.casework.admission import (
    check_excess_lengths,
    check_feature_ranges,
    check_inputs,
    check_lengths,
    check_pairs,
    get_validated_lengths,
    truncate_recovered,
)
from clicklr.services.casework.conditions import describe_attribute_differences
from clicklr.services.casework.dependence import mark_overlaps
from clicklr.services.casework.model_refusals import create_model_refusal
from clicklr.services.casework.recordings import CaseRecordings, raise_first_violation
from clicklr.services.domain_errors import translate_domain_errors
from lr_core.arrays import Ints
from lr_core.metrics.tally import round_log10_lr
from lr_core.models.minute_dependence import PER_MINUTE_MODELS
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CalibratedModel, join_recordings
from lr_core.validation.casework import check_case


def _find_unique_recordings(recordings: CaseRecordings) -> Ints:
    return np.unique(recordings.content_index, return_index=True)[1]


def merge_sessions(recordings: CaseRecordings) -> Samples:
    """Drop duplicates of `recordings` and concatenate each session: neither is independent evidence."""
    index = _find_unique_recordings(recordings)
    return recordings.samples.take(index).concatenate_groups(recordings.session_index[index])


def round_minutes(minutes: float) -> int | float:
    """Round `minutes` for a result, to an int if it is whole."""
    return int(minutes) if minutes.is_integer() else round(minutes, 4)


@dataclass(frozen=True)
class Comparisons:
    """The samples that a case scores.

    Attributes
    ----------
    control : Samples
        One sample for each session of the control recordings.
    recovered : CaseRecordings
        The recovered recordings, cut to the system's `recovered_minutes`.
    joint : Samples or None
        The one recovered sample of the case's overall LR, or None if several recordings are not pooled.
    """

    control: Samples
    recovered: CaseRecordings
    joint: Samples | None

    @classmethod
    def from_recordings(cls, recordings: Mapping[Role, CaseRecordings], scope: Scope, *, pool: bool) -> Self:
        recovered, joint = recordings["recovered"], None
        if pool or len(recovered) == 1:
            unique_samples = recovered.samples.take(_find_unique_recordings(recovered))
            joint = truncate_recovered(join_recordings(unique_samples), scope)
        recovered = replace(recovered, samples=truncate_recovered(recovered.samples, scope))
        return cls(merge_sessions(recordings["control"]), recovered, joint)

    @property
    def is_pooled(self) -> bool:
        return self.joint is not None and len(self.recovered) > 1

    @property
    def largest_recovered(self) -> Samples:
        """The joint sample if there is one, and otherwise the separate recordings."""
        return self.recovered.samples if self.joint is None else self.joint

    def rename_recovered(self, table: pd.DataFrame) -> Self:
        """Label the recovered recordings by the rows of `table`."""
        return replace(self, recovered=replace(self.recovered, table=table))

    @property
    def separate(self) -> list[Samples]:
        """One sample for each recovered recording."""
        return [self.recovered.samples.take(np.array([index])) for index in range(len(self.recovered))]


def _check_pooled_recordings(recordings: CaseRecordings, role: Role, scope: Scope) -> None:
    unique_index = _find_unique_recordings(recordings)
    first, second = (unique_index[side] for side in np.triu_indices(len(unique_index), 1))
    if (mask := mark_overlaps(recordings, first, second, scope)).any():
        names = recordings.table["recording"].take([first[mask.argmax()], second[mask.argmax()]]).tolist()
        raise RefusalError(
            f'The {role} recordings "{names[0]}" and "{names[1]}" overlap, so pooling them would count some '
            "speech twice. Give each passage once.",
            code="overlapping_recordings",
        )


def admit_case(
    recordings: Mapping[Role, CaseRecordings], scope: Scope, *, pool: bool, has_ladder: bool
) -> Comparisons:
    """Return the comparisons of `recordings`, or raise RefusalError if one is outside `scope`."""
    if pool and scope.cut_recovered_to and len(recordings["recovered"]) > 1:
        raise RefusalError(
            f"This system uses only the first {format_length(scope.cut_recovered_to, 'minute')} of a "
            "recovered sample, so it cannot pool recordings. Omit `pool=True`, or use a system without "
            "`recovered_minutes`.",
            code="pooling_not_validated",
        )
    for role in ROLES:
        raise_first_violation(check_inputs(recordings[role], role, scope))
    comparisons = Comparisons.from_recordings(recordings, scope, pool=pool)

    # The longest control session must be of a validated length. Shorter ones only add to it.
    control = comparisons.control
    longest_index = np.lexsort([control.exposure, control.word_counts])[-1:]
    longest = CaseRecordings(recordings["control"].table.head(1), control.take(longest_index))
    raise_first_violation(check_lengths(longest, "control", scope, has_ladder=has_ladder))
    # The mean of a few seconds is too noisy for the limits, so shorter sessions count only in the total.
    is_whole = control.exposure >= scope.control_minutes[0]
    checked = Samples.concatenate([control.take(np.flatnonzero(is_whole)), join_recordings(control)])
    raise_first_violation(check_feature_ranges(replace(longest, samples=checked), "control", scope))
    raise_first_violation(check_lengths(comparisons.recovered, "recovered", scope, has_ladder=has_ladder))
    raise_first_violation(check_feature_ranges(comparisons.recovered, "recovered", scope))

    control_count, recovered_count = len(recordings["control"]), len(recordings["recovered"])
    combined = recordings["control"].append_recordings(recordings["recovered"])
    control_index, recovered_index = np.divmod(np.arange(control_count * recovered_count), recovered_count)
    combined = replace(combined, names_recordings=recovered_count > 1)
    raise_first_violation(check_pairs(combined, control_index, control_count + recovered_index, scope))
    _check_pooled_recordings(recordings["control"], "control", scope)
    if pool:
        _check_pooled_recordings(recordings["recovered"], "recovered", scope)
    return comparisons


@translate_domain_errors()
def check_model_coverage(model: CalibratedModel, comparisons: Comparisons, scope: Scope) -> None:
    """Raise RefusalError unless `model` covers every one of `comparisons`."""
    control_minutes = comparisons.control.exposure.sum(keepdims=True)
    raise_first_violation(
        check_excess_lengths(model, control_minutes, comparisons.largest_recovered.exposure, scope)
    )
    for index, recovered in enumerate(comparisons.separate):
        if refusal := check_case(model, comparisons.control, recovered):
            raise create_model_refusal(
                refusal, comparisons.recovered.format_subject("recovered", index), scope
            )
    if comparisons.is_pooled and comparisons.joint is not None:
        refusal = check_case(model, comparisons.control, comparisons.joint)
        if refusal:
            raise create_model_refusal(refusal, "The pooled recovered sample", scope)


def describe_differences(
    recordings: dict[Role, CaseRecordings], comparisons: Comparisons, model: CalibratedModel, scope: Scope
) -> Iterator[str]:
    """Yield a sentence for each way in which the admitted `recordings` differ from the pairs of `scope`."""
    yield from describe_attribute_differences(recordings, scope)
    control = comparisons.control
    pooled_roles: tuple[Role, ...] = ROLES if comparisons.is_pooled else ("control",)
    for role in pooled_roles:
        if len(_find_unique_recordings(recordings[role])) < len(recordings[role]):
            yield f"Some {role} recordings are identical, and count once."
    if len(control) < len(_find_unique_recordings(recordings["control"])):
        yield "The control recordings from one session are joined, and count as one."
    if len(control) > 1:
        yield f"The model pools {len(control)} control recordings; each validation pair had one."
    names = sorted({part.name for part in model.models} & PER_MINUTE_MODELS)
    if names and any(recordings[role].samples.seconds is not None for role in ROLES):
        yield f"The {format_list(names)} model reads whole minutes, and ignores part minutes."
    full_length = recordings["recovered"].samples.exposure.max()
    if scope.cut_recovered_to and full_length > scope.cut_recovered_to:
        yield (
            f"Only the first {scope.cut_recovered_to} of the {round(full_length, 1):g} recovered minutes are "
            "used, as validated."
        )
    scored: dict[Role, Samples] = {
        "control": control,
        "recovered": comparisons.largest_recovered,
    }
    for role, samples in scored.items():
        for unit, lengths, validated in get_validated_lengths(samples, role, scope):
            if int(lengths.max()) > validated[1]:
                yield (
                    f"A {role} sample has {format_length(lengths.max(), unit)}; those validated have "
                    f"{format_range(validated)}. The LR stays within the validated bounds."
                )


def _get_bounds(model: CalibratedModel) -> tuple[float, float]:
    low, high = round_log10_lr(np.array(model.bounds)).tolist()
    return low, high


def _score_comparison(
    model: CalibratedModel, control: Samples, recovered: Samples, verbal_scale: Mapping[str, float]
) -> dict[str, Any]:
    raw, calibrated, reported = model.score_case(control, recovered).tolist()
    return {
        "log10_lr": reported,
        "calibrated_log10_lr": calibrated,
        "raw_log10_lr": raw,
        "bounds": _get_bounds(model.select_length(model.measure_lengths(recovered).item())),
        "verbal": format_verbal_equivalent(reported, verbal_scale),
        "statement": format_statement(reported),
    }


@translate_domain_errors()
def score_comparisons(
    model: CalibratedModel, comparisons: Comparisons, verbal_scale: Mapping[str, float]
) -> dict[str, Any]:
    """Return the fields of `CaseResult` that `model` determines for `comparisons`."""
    control, joint = comparisons.control, comparisons.joint
    recordings = tuple(
        RecordingResult(
            recording=name,
            minutes=round_minutes(recovered.exposure.item()) if recovered.features else None,
            words=recovered.word_counts.item() or None,
            **_score_comparison(model, control, recovered, verbal_scale),
        )
        for name, recovered in zip(
            comparisons.recovered.table["recording"], comparisons.separate, strict=True
        )
    )
    if joint is None:
        scores: dict[str, Any] = {"bounds": _get_bounds(model)}
        scores |= dict.fromkeys(("log10_lr", "calibrated_log10_lr", "raw_log10_lr", "verbal", "statement"))
    else:
        scores = _score_comparison(model, control, joint, verbal_scale)
    return scores | {"recordings": recordings, "pooled": comparisons.is_pooled}
