"""Gate checks of the recordings. They are needed because these errors make Cllr lower, not higher."""

import numpy as np

from clicklr.reporting.formats import format_count, format_list
from clicklr.services.runs.gate.candidate import Candidate, CheckOutcome
from clicklr.storage.runs.run import Run
from clicklr.storage.runs.system_file import load_fits, read_system_file
from lr_core.arrays import Bools, Ints
from lr_core.diagnostics.limits import compute_means, mark_out_of_range, mark_outliers
from lr_core.validation.casework import score_cases

_MAX_OVERLAP_FRACTION = 0.1
"""Below this fraction of the same-speaker pairs, overlaps that are not duplicates are only excluded."""
_MIN_DEVIATING_SPEAKERS = 3
_MIN_OUT_OF_RANGE_FRACTION = 0.1
_MIN_REFUSED_FRACTION = 0.4
_TRANSCRIPT_REFUSAL_CODES = ("transcript_conventions", "unfamiliar_wording")


def check_duplicate_recordings(candidate: Candidate) -> CheckOutcome:
    """Fail if a new recording repeats another. The selection has already excluded such copies."""
    selection = candidate.result.selection
    copies, is_new = selection.copies, candidate.is_new_recording
    current_run = candidate.current_run
    if not current_run or all(
        check.code != "duplicate_recordings" for check in current_run.manifest.failed_checks
    ):
        copies = copies[is_new[copies["original"]] | is_new[copies["copy"]]]
    if copies.empty:
        return CheckOutcome(True, "No new recording repeats any part of another recording.")
    flagged = candidate.flag_recordings(
        copies["copy"].to_numpy(), copies["original"].to_numpy(), copies["detail"]
    )
    finding = f"Copies, excerpts or second codings of other recordings: {copies['copy'].nunique():,}."
    pair_count = len(selection.pairing.same_pairs[0]) + len(copies)
    if not copies["is_duplicate"].any() and len(copies) < _MAX_OVERLAP_FRACTION * pair_count:
        return CheckOutcome(True, f"{finding} They are excluded from the run.", flagged)
    return CheckOutcome(
        False,
        f"{finding} The search can miss some, so check the whole batch. "
        "Remove them with `clicklr revert` or `clicklr withdraw --recording`. Store a second "
        "coder's counts under the original recording name with `clicklr ingest --coder NAME`. If two "
        "recordings are really different, declare that with `clicklr ingest --distinct`.",
        flagged,
    )


def check_outliers(candidate: Candidate) -> CheckOutcome:
    """Fail if a new recording has a value far from all others, such as a code for a missing value."""
    recordings = candidate.result.selection.whole_recordings
    samples = recordings.samples
    if not samples.features:
        return CheckOutcome(None, "The models read no counts or measurements.")
    count_features = candidate.result.settings.features
    is_outlier = mark_outliers(samples, count_features)
    indices, columns = np.nonzero(is_outlier & candidate.is_new_recording[recordings.recording, None])
    if not len(indices):
        return CheckOutcome(True, "No new recording has a value far from those of all other recordings.")
    means, maxima = (
        compute_means(samples, count_features),
        np.maximum.reduceat(samples.values, samples.start_rows),
    )
    details = [
        f"{samples.features[column]} has mean {means[index, column]:.4g} "
        f"and maximum {maxima[index, column]:g}"
        for index, column in zip(indices, columns, strict=True)
    ]
    features = format_list([samples.features[column] for column in np.unique(columns)])
    return CheckOutcome(
        False,
        f"Values of {features} are far from those of all other recordings in "
        f"{format_count(len(np.unique(indices)), 'new recording')}. Check for a typing error, a wrong unit "
        "or a code for a missing value, and correct it with `clicklr ingest --replace`.",
        candidate.flag_recordings(recordings.recording[indices], None, details),
    )


def _has_new_recordings(candidate: Candidate, current_run: Run) -> bool:
    return (
        candidate.result.selection.selected_recordings["version"].max()
        > current_run.manifest.population.version
    )


def _find_deviating_batch(
    candidate: Candidate, current_run: Run, is_deviating: Bools, min_fraction: float
) -> tuple[bool, Ints, str]:
    """Find a new batch in which `is_deviating` marks `min_fraction` of the selected recordings.

    Returns whether there is one, the indices of its marked recordings, and their count as a phrase. Each
    version is also tested alone, so that later valid batches cannot dilute it.
    """
    selection = candidate.result.selection
    versions = selection.selected_recordings["version"].to_numpy()
    is_new = versions > current_run.manifest.population.version
    batch_masks = {
        f"recordings of version {version}": versions == version
        for version in np.unique(versions[is_deviating & is_new])
    }
    batch_masks["new recordings"] = is_new
    for description, is_in_batch in batch_masks.items():
        indices = np.flatnonzero(is_deviating & is_in_batch)
        phrase = f"{len(indices):,} of the {is_in_batch.sum():,} {description}"
        speaker_count = len(np.unique(selection.whole_recordings.speaker[indices]))
        if speaker_count >= _MIN_DEVIATING_SPEAKERS and len(indices) >= min_fraction * is_in_batch.sum():
            return True, indices, phrase
    return False, indices, phrase


def check_feature_range(candidate: Candidate, current_run: Run) -> CheckOutcome:
    """Detect a batch in the wrong unit, which a flexible model fits as a new kind of speaker."""
    recordings = candidate.result.selection.whole_recordings
    samples = recordings.samples
    if not samples.features:
        return CheckOutcome(None, "The models read no counts or measurements.")
    if not _has_new_recordings(candidate, current_run):
        return CheckOutcome(None, "There are no new recordings.")
    count_features = candidate.result.settings.features
    is_outside = mark_out_of_range(samples, read_system_file(current_run).scope.limits, count_features)
    has_failed, indices, phrase = _find_deviating_batch(
        candidate, current_run, is_outside.any(axis=1), _MIN_OUT_OF_RANGE_FRACTION
    )
    finding = f"{phrase} are outside the feature range of the current run."
    if not has_failed:
        return CheckOutcome(True, finding)
    columns = is_outside[indices].argmax(axis=1)
    details = [
        f"{samples.features[column]} has mean {mean:.4g}"
        for column, mean in zip(
            columns, compute_means(samples, count_features)[indices, columns], strict=True
        )
    ]
    flagged = candidate.flag_recordings(recordings.recording[indices], None, details)
    return CheckOutcome(False, f"{finding} Check the unit that they were counted in.", flagged)


def check_transcript_conventions(candidate: Candidate, current_run: Run) -> CheckOutcome:
    """Detect a batch with other conventions or wording, which a model would take for speaker differences."""
    selection, previous = candidate.result.selection, current_run.manifest
    recordings = selection.whole_recordings
    if previous.control_words is None:
        return CheckOutcome(None, "The current run's primary model reads no transcripts.")
    if not _has_new_recordings(candidate, current_run):
        return CheckOutcome(None, "There are no new recordings.")
    calibrated = load_fits(current_run, previous.headline.model).get(())
    features = {name for names in calibrated.features for name in names} if calibrated else set()
    if calibrated is None or not features <= set(recordings.samples.features):
        return CheckOutcome(None, "The current run's model cannot score the new recordings.")
    # The model's guard tests pairs, so each new transcript is paired with the next one of its version.
    versions = selection.selected_recordings["version"].to_numpy()
    new_indices = np.flatnonzero(versions > previous.population.version)
    control = new_indices[np.argsort(versions[new_indices], kind="stable")]
    is_refused = np.zeros(len(recordings), dtype=bool)
    if len(control) > 1:
        positions = np.arange(len(control))
        scored = score_cases(calibrated, recordings.samples.take(control), positions, np.roll(positions, -1))
        is_refused[control] = [code in _TRANSCRIPT_REFUSAL_CODES for code in scored.refusals]
    has_failed, indices, phrase = _find_deviating_batch(
        candidate, current_run, is_refused, _MIN_REFUSED_FRACTION
    )
    finding = f"The current run would refuse {phrase} for their transcription conventions or wording."
    if not has_failed:
        return CheckOutcome(True, finding)
    return CheckOutcome(
        False,
        f"{finding} Transcribe them as the others, or state their `coder` or `task` so that the difference "
        "does not count as speaker evidence, and then promote the run.",
        candidate.flag_recordings(
            recordings.recording[indices], None, ["unfamiliar transcript"] * len(indices)
        ),
    )
