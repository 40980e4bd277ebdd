"""Exclusion of recordings that repeat the speech of another recording."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from clicklr.services.runs.selection.recording_filter import RecordingFilter
from lr_core.diagnostics.copies import find_copies
from lr_core.samples import Samples
from lr_core.text.copies import DUPLICATE_FRACTION, find_text_copies

type RecordingPairs = Collection[Collection[tuple[str, str]]]
"""Pairs of (speaker, recording) IDs."""


def _locate_pairs(recordings: pd.DataFrame, pairs: RecordingPairs) -> set[tuple[int, int]]:
    """Return the ascending row numbers in `recordings` of those `pairs` that it contains."""
    if not pairs:
        return set()
    ids = pd.MultiIndex.from_frame(recordings[["speaker", "recording"]])
    rows = ids.get_indexer([recording for pair in pairs for recording in pair]).reshape(-1, 2)
    return {(min(pair), max(pair)) for pair in rows[(rows >= 0).all(axis=1)].tolist()}


def exclude_copies(
    recording_filter: RecordingFilter,
    samples: Samples,
    count_features: Sequence[str],
    baseline_version: int,
    distinct_recordings: RecordingPairs,
) -> pd.DataFrame:
    """Exclude the shorter, or else the later, of each two selected recordings that share speech.

    Recordings added after `baseline_version` are also tested as a batch. `distinct_recordings` are the pairs
    that the user declared not to be copies. The result is `Selection.copies`.
    """
    rows = np.flatnonzero(recording_filter.is_selected)
    if len(rows) < 2:
        return pd.DataFrame({"original": rows[:0], "copy": rows[:0], "detail": "", "is_duplicate": False})
    recordings, selected = recording_filter.recordings.take(rows), samples.take(rows)
    versions = recordings["version"].to_numpy()
    distinct_pairs = _locate_pairs(recordings, distinct_recordings)
    details: dict[tuple[int, int], str] = {}
    duplicates: set[tuple[int, int]] = set()
    if selected.features:
        copies = find_copies(
            selected, count_features, is_new=versions > baseline_version, distinct_pairs=distinct_pairs
        )
        for first, second, length in zip(copies.first, copies.second, copies.length, strict=True):
            details[first, second] = f"{length:,} minutes agree"
        if not set(count_features).isdisjoint(selected.features):
            duplicates.update(details)
    if selected.transcripts is not None:
        for first, second, fraction in zip(*find_text_copies(selected.transcripts), strict=True):
            if (first, second) not in distinct_pairs:
                details[first, second] = f"{fraction:.0%} of the shorter transcript agrees"
                if fraction >= DUPLICATE_FRACTION:
                    duplicates.add((first, second))

    # A total order guarantees that one recording of each group of copies is retained.
    rank = np.argsort(np.lexsort([versions, -selected.word_counts, -selected.exposure]))
    pairs = np.array(list(details), dtype=np.int64).reshape(-1, 2)
    original, copy = rows[np.take_along_axis(pairs, rank[pairs].argsort(axis=1), axis=1)].T
    recording_filter.exclude(np.isin(np.arange(len(samples)), copy), "repeats another recording")
    return pd.DataFrame(
        {
            "original": original,
            "copy": copy,
            "detail": list(details.values()),
            "is_duplicate": [pair in duplicates for pair in details],
        }
    )
