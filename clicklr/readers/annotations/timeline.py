"""Binning annotated events into minutes of net speech or of clock time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from clicklr.readers.annotations.labels import extract_alphanumerics
from clicklr.readers.annotations.tiers import Annotation, Tier, TimedLabel
from clicklr.readers.sources import SourceFile
from lr_core.arrays import Floats

SPEECH_TOLERANCE_SECONDS = 1.0
"""Clicks often occur just before or after a speech interval, and belong to it."""
SILENCE_LABELS = ("", "sil", "silent", "silence", "sp", "pause")
_EPSILON_SECONDS = 1e-6
_DURATION_TOLERANCE_SECONDS = 1.0
"""A stated duration may be rounded up."""


class MinuteCounts(NamedTuple):
    """The event count of each whole minute, and the counts of the remaining events."""

    counts: list[int]
    partial_minute_events: int
    outside_events: int
    """Events that are far from any speech, or outside the recording."""


def _make_silence_key(text: str) -> str:
    return extract_alphanumerics(text) or text.strip()


def find_speech_intervals(source: SourceFile, tiers: Sequence[Tier], silence_labels: Sequence[str]) -> Floats:
    """Return the sorted (start, end) rows of the speech on `tiers`, with overlaps merged."""
    silence_keys = set(map(_make_silence_key, (*SILENCE_LABELS, *silence_labels)))
    intervals: list[list[float]] = []
    for start, end, text in sorted(label for tier in tiers for label in tier.labels):
        if _make_silence_key(text) in silence_keys or start == end:
            continue
        if intervals and start <= intervals[-1][1]:
            intervals[-1][1] = max(intervals[-1][1], end)
        else:
            intervals.append([start, end])
    if not intervals:
        message = f'has no labelled interval on the tier "{tiers[0].name}", so it has no speech'
        raise source.create_error(message, code="no_speech")
    return np.array(intervals)


def get_recording_interval(source: SourceFile, annotation: Annotation, duration: float | None) -> Floats:
    """Return one (start, end) row: to `duration`, else to `annotation.end`, else to the last label."""
    start, end = annotation.start, annotation.end
    if duration is None:
        last_end = max((label.end for tier in annotation.tiers for label in tier.labels), default=start)
        return np.array([[start, max(last_end, start) if end is None else end]])
    if end is not None and duration > end - start + _DURATION_TOLERANCE_SECONDS:
        message = (
            f"annotates only {end - start:g} s, so `duration=` of {duration:g} s would add minutes of zeros. "
            "Omit it: a TextGrid states its length"
        )
        raise source.create_error(message, code="invalid_duration")
    if duration <= annotation.media_offset:
        message = f"starts {annotation.media_offset:g} s into its media, after `duration=` of {duration:g} s"
        raise source.create_error(message, code="invalid_duration")
    stated_end = start + duration - annotation.media_offset
    return np.array([[start, stated_end if end is None else min(stated_end, end)]])


def clip_to_domains(source: SourceFile, intervals: Floats, tiers: Iterable[Tier]) -> Floats:
    """Remove from `intervals` the time that one of `tiers` does not annotate, where a count is not 0."""
    clipped = intervals
    for tier in tiers:
        clipped = clipped.clip(*tier.domain)
    clipped = clipped[clipped[:, 0] < clipped[:, 1]]
    if not len(clipped):
        raise source.create_error("has no annotated time to count events in", code="no_speech")
    return clipped


def split_duration(intervals: Floats) -> tuple[int, float]:
    """Return the number of whole minutes in `intervals`, and the remaining seconds to the millisecond."""
    minute_count, milliseconds = divmod(round(1000 * float(np.diff(intervals).sum())), 60_000)
    return minute_count, milliseconds / 1000


def _compute_onsets(events: Sequence[TimedLabel], intervals: Floats, tolerance: float) -> Floats:
    """Return the onset of each of `events`, in seconds of the concatenated `intervals`.

    An event in a pause is assigned to the nearer interval, or gets NaN if none is within `tolerance`.
    """
    event_starts, event_ends = np.array([(event.start, event.end) for event in events]).reshape(-1, 2).T
    starts, ends = intervals.T
    lengths = ends - starts
    following = np.searchsorted(ends, event_starts, side="right").clip(max=len(intervals) - 1)
    candidates = np.stack([following, (following - 1).clip(min=0)])
    gaps = np.maximum(starts[candidates] - event_ends, event_starts - ends[candidates]).clip(min=0)
    nearest = candidates[gaps.argmin(axis=0), np.arange(len(events))]
    offsets = np.minimum(
        (event_starts - starts[nearest]).clip(min=0), lengths[nearest] - 2 * _EPSILON_SECONDS
    )
    onsets = (np.cumsum(lengths) - lengths)[nearest] + offsets.clip(min=0)
    return np.where(gaps.min(axis=0) <= tolerance + _EPSILON_SECONDS, onsets, np.nan)


def count_per_minute(events: Sequence[TimedLabel], intervals: Floats, tolerance: float) -> MinuteCounts:
    """Count the `events` within `tolerance` seconds of `intervals`, per minute of their concatenation."""
    minute_count, partial_seconds = split_duration(intervals)
    last_row = minute_count if partial_seconds else max(minute_count - 1, 0)
    onsets = _compute_onsets(events, intervals, tolerance)
    rows = ((onsets[~np.isnan(onsets)] + _EPSILON_SECONDS) // 60).astype(int).clip(max=last_row)
    counts = np.bincount(rows, minlength=minute_count + 1).tolist()
    return MinuteCounts(counts[:minute_count], counts[minute_count], len(events) - len(rows))
