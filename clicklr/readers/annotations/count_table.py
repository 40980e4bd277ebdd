"""Conversion of annotation files and timed transcripts to the long table of counts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

lazy import pandas as pd

from clicklr.readers.annotations.counting import EventCounter, RecordingCounts, TimedFile, format_near_matches
from clicklr.readers.annotations.formats import has_annotation_format, read_annotation
from clicklr.readers.annotations.tiers import Annotation, Tier, TimedLabel
from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.formats import read_transcript
from clicklr.readers.transcripts.speaker_labels import is_generic_label
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.settings import AnnotationRules

TIMED_SUFFIXES = (".textgrid", ".eaf", ".vtt", ".srt", ".json", ".cha", ".docx")
"""Suffixes that no table has. Audacity labels end in .txt, as do some tables."""
_MIN_TIMED_FRACTION = 0.5


@dataclass(frozen=True)
class CountedRecording:
    speaker: str
    recording: str
    counts: RecordingCounts
    attributes: Mapping[str, str] = field(default_factory=dict)


def read_timed_file(source: SourceFile) -> TimedFile:
    """Parse the annotation or timed transcript `source`."""
    if annotation := read_annotation(source):
        return TimedFile(source, annotation)
    transcript = read_transcript(source)
    labels_by_speaker = defaultdict(list)
    for label, text, start, end in transcript.utterances:
        if start is not None and end is not None:
            labels_by_speaker[label].append(TimedLabel(start, end, text))
    utterance_count = len(transcript.utterances)
    untimed_count = utterance_count - sum(map(len, labels_by_speaker.values()))
    if untimed_count > (1 - _MIN_TIMED_FRACTION) * utterance_count:
        message = (
            f"is neither an annotation nor a timed transcript: {untimed_count} of {utterance_count} "
            "utterances have no start and end. `clicklr convert` reads transcripts without times"
        )
        raise source.create_error(message, code="untimed_transcript")
    warnings = transcript.warnings
    if untimed_count:
        warnings += (f"utterances without times were skipped: {untimed_count}",)
    tiers = [Tier(name, labels) for name, labels in labels_by_speaker.items()]
    return TimedFile(source, Annotation(tiers), is_transcript=True, warnings=warnings)


def _extract_speaker(source: SourceFile, speaker_pattern: str) -> str:
    try:
        match = re.search(speaker_pattern, Path(source.name).stem)
    except re.error as error:
        message = f"`speaker_pattern=` is not a regular expression: {error}"
        raise InputError(message, code="invalid_argument") from None
    speaker = match[1 if match.re.groups else 0] if match else None
    if not speaker:
        raise source.create_error("has a name that `speaker_pattern=` does not match", code="unknown_speaker")
    return speaker


def assign_tiers(file: TimedFile, rules: AnnotationRules, speaker: str | None) -> dict[str, Sequence[str]]:
    """Map each speaker id in `file` to the tiers to search. An empty sequence means all tiers.

    A file is one speaker, except for a transcript in which `rules` select no tier. Its labels are the
    speakers, with the file name added to those that are generic.
    """
    stem = Path(file.source.name).stem
    if rules.speaker_pattern is not None:
        speaker = _extract_speaker(file.source, rules.speaker_pattern)
    tier_names = rules.tier
    if file.is_transcript and not tier_names and rules.speech_tier is not None:
        tier_names = (rules.speech_tier,)
    if not file.is_transcript or tier_names:
        return {speaker or stem: tier_names}
    labels = [tier.name for tier in file.annotation.tiers]
    if len(labels) == 1:
        return {speaker or (stem if is_generic_label(labels[0]) else labels[0]): labels}
    if speaker:
        names = ", ".join(f'"{label}"' for label in labels)
        message = f"has the speaker labels {names}. Select those of {speaker} with `tier=`"
        raise file.source.create_error(message, code="ambiguous_tier")
    return {f"{stem} {label}" if is_generic_label(label) else label: [label] for label in labels}


def iter_warnings(file: TimedFile, counts: RecordingCounts, duration: float | None) -> Iterator[str]:
    """Yield what counting `file` skipped or assumed."""
    yield from file.warnings
    for feature, count in counts.features.items():
        if count.outside_events:
            yield f"{feature} outside the speech or the recording were skipped: {count.outside_events}"
        if count.near_matches:
            yield (
                f"labels that nearly match {feature} were not counted: "
                f"{format_near_matches(count.near_matches)}. Add one to `label=` to count it"
            )
    if not any(count.events for count in counts.features.values()):
        yield "no label matches"
    if counts.time_base == "clock" and duration is None and file.annotation.end is None:
        yield "the recording is assumed to end at its last label. See `duration=`"


def build_count_rows(recordings: Sequence[CountedRecording]) -> list[dict[str, object]]:
    """Return the rows of the long table. They have `seconds` if any recording ends in a partial minute."""
    has_partial_minute = any(recording.counts.partial_minute_seconds for recording in recordings)
    attribute_names = dict.fromkeys(name for recording in recordings for name in recording.attributes)
    rows = []
    for recording in recordings:
        counts = recording.counts
        columns = {
            name: [*count.counts, count.partial_minute_events] for name, count in counts.features.items()
        }
        for index, seconds in enumerate([60] * counts.minute_count + [counts.partial_minute_seconds]):
            if not seconds:
                continue
            row: dict[str, object] = {
                "speaker": recording.speaker,
                "recording": recording.recording,
                "time_base": counts.time_base,
                "minute": index + 1,
                **{name: column[index] for name, column in columns.items()},
                **{name: recording.attributes.get(name, "") for name in attribute_names},
            }
            if has_partial_minute:
                row["seconds"] = seconds
            rows.append(row)
    return rows


def read_annotation_table(source: SourceFile, rules: AnnotationRules) -> tuple[pd.DataFrame, list[Problem]]:
    """Count the annotation or timed transcript `source` by `rules`. Return a long table and warnings."""
    counter, file = EventCounter(rules), read_timed_file(source)
    recordings = [
        CountedRecording(speaker, Path(source.name).stem, counter.count_recording(file, tier_names))
        for speaker, tier_names in assign_tiers(file, rules, None).items()
    ]
    counter.check_zero_counts([recording.counts for recording in recordings])
    messages = (
        message for recording in recordings for message in iter_warnings(file, recording.counts, None)
    )
    warnings = [
        Problem(message, source.name, code="annotation_warning") for message in dict.fromkeys(messages)
    ]
    return pd.DataFrame(build_count_rows(recordings)), warnings


def is_timed_file(source: SourceFile) -> bool:
    """Return whether `source` is an annotation or a transcript, as opposed to a table."""
    if Path(source.name).suffix.lower() in TIMED_SUFFIXES:
        return True
    return Path(source.name).suffix.lower() == ".txt" and has_annotation_format(source)
