"""The checks that `compare` and `score` apply to each recording and each pair before scoring."""

from collections.abc import Iterator

import numpy as np

from clicklr.reporting.formats import format_length, format_list
from clicklr.schemas.case import Role
from clicklr.schemas.system_file import Scope
from clicklr.services.casework.conditions import check_attributes, check_condition_pairs
from clicklr.services.casework.dependence import check_independence
from clicklr.services.casework.recordings import CaseRecordings, Violation
from lr_core.arrays import Floats, Ints
from lr_core.diagnostics.limits import compute_means, mark_out_of_range
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CalibratedModel

_WORD_COUNT_STEP = 50
_MAX_LENGTH_RATIO = 3
"""For a model without a session effect. At this ratio, the mean 1/LR of same-speaker pairs is about 1.5."""


def truncate_recovered(samples: Samples, scope: Scope) -> Samples:
    """Cut recovered `samples` to the length to which validation cut them, if `scope` has one."""
    if not scope.cut_recovered_to:
        return samples
    return samples.take(np.arange(len(samples)), samples.segment_counts.clip(max=scope.cut_recovered_to))


def check_inputs(recordings: CaseRecordings, role: Role, scope: Scope) -> Iterator[Violation]:
    """Yield the violations of `recordings`, in `role`, that lack an input or a condition of `scope`."""
    samples = recordings.samples
    is_missing = np.isnan(samples.totals) | (samples.segment_counts == 0)[:, None]
    if (mask := is_missing.any(axis=1)).any():
        index = int(mask.argmax())
        features = np.array(samples.features)[is_missing[index]]
        yield Violation(
            "missing_feature",
            mask,
            f"{recordings.format_subject(role, index)} has no values of {format_list(features)}, which this "
            "system uses. Add them, or set up a system whose `features` are those of the case.",
        )
    if scope.control_words and (mask := samples.word_counts == 0).any():
        yield Violation(
            "missing_transcript",
            mask,
            f"{recordings.format_subject(role, int(mask.argmax()))} has no transcript, which this system "
            "uses. Give an utterance table, such as `clicklr convert` writes.",
        )
    time_bases = recordings.table["time_base"]
    if samples.features and (mask := (time_bases != scope.time_base).to_numpy()).any():
        yield Violation(
            "time_base_mismatch",
            mask,
            f"{recordings.format_subject(role, int(mask.argmax()))} is in {time_bases[mask].iloc[0]} "
            f"minutes, but this system was validated on {scope.time_base} minutes. Count it in "
            f"{scope.time_base} minutes and state that in its time_base column, or set up a system with the "
            "sample's `time_base`.",
        )
    yield from check_attributes(recordings, role, scope)


def get_validated_lengths(
    samples: Samples, role: Role, scope: Scope
) -> list[tuple[str, np.ndarray, tuple[int, int]]]:
    """List the unit, the lengths of `samples` and the range of whole recordings in `role`, for each input."""
    minutes, words = (
        (scope.control_minutes, scope.control_words)
        if role == "control"
        else (scope.recovered_minutes, scope.recovered_words)
    )
    lengths: list[tuple[str, np.ndarray, tuple[int, int]]] = []
    if words:
        # The shortest reference transcript is only by chance a few words longer than a round number.
        min_words = words[0] - words[0] % _WORD_COUNT_STEP
        lengths.append(("word", samples.word_counts, (min_words, words[1])))
    if samples.features:
        lengths.append(("minute", samples.exposure, minutes))
    return lengths


def check_lengths(
    recordings: CaseRecordings, role: Role, scope: Scope, *, has_ladder: bool
) -> Iterator[Violation]:
    """Yield the violations of `recordings` that are shorter than `scope` covers in `role`.

    If the model `has_ladder`, it decides itself which recovered lengths it covers.
    """
    if role == "recovered" and has_ladder:
        return
    for unit, lengths, (min_length, _) in get_validated_lengths(recordings.samples, role, scope):
        if (mask := lengths < min_length).any():
            index = int(mask.argmax())
            yield Violation(
                "sample_too_short",
                mask,
                f"{recordings.format_subject(role, index)} has {format_length(lengths[index], unit)}, but "
                f"this system was validated on {role} samples of at least {min_length:,}. Use a longer "
                f"recording, or lower `min_{unit}s`, add shorter reference recordings and recalibrate.",
            )


def check_feature_ranges(recordings: CaseRecordings, role: Role, scope: Scope) -> Iterator[Violation]:
    """Yield the violation of complete `recordings`, in `role`, with a mean outside the limits of `scope`."""
    samples = recordings.samples
    if not samples.features:
        return
    if (is_outside := mark_out_of_range(samples, scope.limits, scope.features)).any():
        index, feature_index = np.argwhere(is_outside)[0].tolist()
        feature = samples.features[feature_index]
        mean, (low, high) = (
            compute_means(samples, scope.features)[index, feature_index],
            scope.limits[feature],
        )
        yield Violation(
            "feature_out_of_range",
            is_outside.any(axis=1),
            f"{recordings.format_subject(role, index)} is far outside the population: its {feature} averages "
            f"{mean:.3g} per minute, but validation covers {low:g} to {high:g}. Check the feature's unit, or "
            "use a population that has such speakers.",
        )


def check_excess_lengths(
    model: CalibratedModel, control_minutes: Floats, recovered_minutes: Floats, scope: Scope
) -> Iterator[Violation]:
    """Yield the violation of pairs that are so long that `model` would mistake sessions for speakers.

    A model without a session effect grows certain with length, and calibration corrects it only at the
    validated lengths. The shorter sample limits that certainty.
    """
    names = [
        part.name for part in model.models if part.input_kind != "transcripts" and not part.has_session_effect
    ]
    max_minutes = _MAX_LENGTH_RATIO * max(scope.control_minutes[1], scope.recovered_minutes[1])
    if names and (mask := np.minimum(control_minutes, recovered_minutes) > max_minutes).any():
        yield Violation(
            "sample_too_long",
            mask,
            f"Both samples are longer than {max_minutes} minutes, {_MAX_LENGTH_RATIO} times the longest that "
            f"was validated. The {names[0]} model would overstate their differences, because it ignores "
            "variation between occasions. Use the three-level model, or a system with `recovered_minutes`.",
        )


def check_pairs(
    recordings: CaseRecordings, control: Ints, recovered: Ints, scope: Scope
) -> Iterator[Violation]:
    """Yield the violations of the pairs (`control`, `recovered`) of individually admitted `recordings`."""
    yield from check_independence(recordings, control, recovered, scope)
    yield from check_condition_pairs(recordings, control, recovered, scope)
