"""Counting the features of one speaker's tiers by a set of `AnnotationRules`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from clicklr.readers.annotations import timeline
from clicklr.readers.annotations.labels import FeatureMatcher, TierIndex, find_tier, normalize_label
from clicklr.readers.annotations.tiers import Annotation, Tier, TimedLabel
from clicklr.readers.sources import SourceFile
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.settings import AnnotationRules
from clicklr.tables.columns import normalize_value_columns
from lr_core.arrays import Floats


class TimedFile(NamedTuple):
    """A parsed annotation, or a timed transcript with one tier per speaker label."""

    source: SourceFile
    annotation: Annotation
    is_transcript: bool = False
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class FeatureCount:
    """The occurrences of one feature in one recording.

    Attributes
    ----------
    counts : list of int
        Events in each whole minute.
    partial_minute_events : int
        Events in the partial last minute.
    outside_events : int
        Events that are far from any speech, or outside the recording. They are in no row.
    events : int
        All occurrences.
    near_matches : dict of str to int
        Occurrences of each similar label that was not counted.
    """

    counts: list[int]
    partial_minute_events: int
    outside_events: int
    events: int
    near_matches: dict[str, int]


class RecordingCounts(NamedTuple):
    file: str
    time_base: Literal["net", "clock"]
    minute_count: int
    partial_minute_seconds: float
    features: dict[str, FeatureCount]


class EventCounter:
    """Counts the features that `rules` define."""

    def __init__(self, rules: AnnotationRules) -> None:
        self.rules = rules
        names = [*rules.labels, *(name for name in rules.features if name not in rules.labels)]
        columns = normalize_value_columns(names)
        if not names or len(columns) < len(names) or "seconds" in columns:
            message = f'The features to count need distinct names other than "seconds"; got {names}.'
            raise InputError(message, code="invalid_feature_name")
        self.matchers = {
            column: FeatureMatcher.from_patterns(rules.labels.get(name, ()), rules.features.get(name, ()))
            for name, column in zip(names, columns, strict=True)
        }
        self._ignored_labels = set(map(normalize_label, rules.ignore))

    def _count_near_matches(
        self, matcher: FeatureMatcher, indices: Sequence[TierIndex], *, is_transcript: bool
    ) -> dict[str, int]:
        near_matches: Counter[str] = Counter()
        for index in indices:
            near_matches += matcher.count_near_matches(index, is_transcript=is_transcript)
        return {
            text: count
            for text, count in near_matches.most_common()
            if text not in self._ignored_labels
            and not any(other.is_match(text) for other in self.matchers.values())
        }

    def _find_intervals(
        self, file: TimedFile, tiers: Sequence[Tier], duration: float | None
    ) -> tuple[Literal["net", "clock"], Floats]:
        if self.rules.speech_tier is not None:
            speech_tiers: Sequence[Tier] = [find_tier(file.source, file.annotation, self.rules.speech_tier)]
        elif file.is_transcript and duration is None:
            speech_tiers = tiers
        else:
            return "clock", timeline.get_recording_interval(file.source, file.annotation, duration)
        return "net", timeline.find_speech_intervals(file.source, speech_tiers, self.rules.silence)

    def count_recording(
        self, file: TimedFile, tier_names: Sequence[str], duration: float | None = None
    ) -> RecordingCounts:
        """Count the events on `tier_names` of `file`.

        If `tier_names` is empty, all tiers are searched, and each feature may occur on only one.
        """
        selected = [find_tier(file.source, file.annotation, name) for name in dict.fromkeys(tier_names)]
        indices = [TierIndex(tier) for tier in selected or file.annotation.tiers]
        events_by_feature: dict[str, list[TimedLabel]] = {}
        near_matches_by_feature = {}
        event_tiers = list(selected)
        for feature, matcher in self.matchers.items():
            # Without case, the phone "UH" of an aligner would match the word "uh".
            searched = [
                index for index in indices if selected or not (matcher.phrases and index.tier.is_phone_tier)
            ]
            matches = [(index.tier, events) for index in searched if (events := matcher.find_events(index))]
            if len(matches) > 1 and not selected:
                # The tiers may belong to two speakers, or mark each event twice.
                names = ", ".join(f'"{tier.name}"' for tier, _ in matches)
                message = f"has {feature} on the tiers {names}. Select one with `tier=`"
                raise file.source.create_error(message, code="ambiguous_tier")
            event_tiers += [tier for tier, _ in matches]
            events_by_feature[feature] = [event for _, events in matches for event in events]
            near_matches_by_feature[feature] = self._count_near_matches(
                matcher, searched, is_transcript=file.is_transcript
            )

        time_base, intervals = self._find_intervals(file, [index.tier for index in indices], duration)
        intervals = timeline.clip_to_domains(file.source, intervals, event_tiers)
        tolerance = timeline.SPEECH_TOLERANCE_SECONDS if time_base == "net" else 0.0
        features = {
            feature: FeatureCount(
                *timeline.count_per_minute(events, intervals, tolerance),
                events=len(events),
                near_matches=near_matches_by_feature[feature],
            )
            for feature, events in events_by_feature.items()
        }
        return RecordingCounts(file.source.name, time_base, *timeline.split_duration(intervals), features)

    def check_zero_counts(self, recordings: Sequence[RecordingCounts]) -> None:
        """Raise InputError where a spelling, not the speaker, explains a feature's absence in `recordings`.

        A variant in case or brackets is evidence against that recording's zeros. Any near match is evidence
        if no recording has the feature.
        """
        problems = []
        for feature, matcher in self.matchers.items():
            is_absent = not any(recording.features[feature].events for recording in recordings)
            for recording in recordings:
                count = recording.features[feature]
                spellings = {
                    text: text_count
                    for text, text_count in count.near_matches.items()
                    if is_absent or matcher.is_variant(text)
                }
                if spellings and not count.events:
                    message = (
                        f"has no {feature}, but has {format_near_matches(spellings)}. Add a spelling to "
                        "`label=` or `feature=` to count it, or to `ignore=` if it is another event"
                    )
                    problems.append(Problem(message, recording.file, code="misspelled_label"))
        if problems:
            raise InputError(problems)


def format_near_matches(near_matches: Mapping[str, int]) -> str:
    return ", ".join(f'"{text[:60]}" ({count})' for text, count in list(near_matches.items())[:10])
