"""Checks that two recordings are independent observations: no copy, overlap or shared session."""

from collections.abc import Iterator

import numpy as np

from clicklr.schemas.system_file import Scope
from clicklr.services.casework.recordings import CaseRecordings, Violation
from lr_core.arrays import Bools, Ints
from lr_core.diagnostics.copies import find_overlaps


def mark_overlaps(recordings: CaseRecordings, first: Ints, second: Ints, scope: Scope) -> Bools:
    """Mark the pairs (`first`, `second`) of `recordings` that share speech, by values or by words."""
    mask = recordings.text_copy_matrix[first, second]
    if recordings.samples.features and len(first):
        overlaps = find_overlaps(recordings.samples, first, second, scope.features)
        pair_keys, overlap_keys = (
            np.minimum(*pair) * len(recordings) + np.maximum(*pair)
            for pair in ((first, second), (overlaps.first, overlaps.second))
        )
        mask |= np.isin(pair_keys, overlap_keys)
    return mask


def check_independence(
    recordings: CaseRecordings, control: Ints, recovered: Ints, scope: Scope
) -> Iterator[Violation]:
    """Yield the violations of the pairs (`control`, `recovered`) that are not from separate occasions."""

    def format_subject(mask: Bools) -> str:
        return recordings.format_subject("recovered", recovered[mask.argmax()])

    if (mask := recordings.content_index[control] == recordings.content_index[recovered]).any():
        yield Violation(
            "identical_samples",
            mask,
            f"{format_subject(mask)} is identical to a control recording in all that this system reads, so "
            "they cannot be told from one recording given twice. Check the files. If they are two "
            "recordings, use longer samples or a system with more features.",
        )
    if (mask := recordings.session_index[control] == recordings.session_index[recovered]).any():
        yield Violation(
            "shared_session",
            mask,
            f"{format_subject(mask)} has the same session as a control recording. Speech from one occasion "
            "is more alike than any pair that was validated. Use a control recording from another day or, "
            "if they are separate occasions, correct the session labels.",
        )
    if (mask := mark_overlaps(recordings, control, recovered, scope)).any():
        yield Violation(
            "overlapping_samples",
            mask,
            f"{format_subject(mask)} agrees with part of a control recording too closely for chance, as a "
            "copy, an excerpt or a second coding does. Use recordings from separate occasions.",
        )
