"""Parser of Audacity's exported label tracks."""

import math

from clicklr.readers.annotations.tiers import Annotation, Tier, TimedLabel, create_format_error, parse_seconds
from clicklr.readers.sources import SourceFile

TIER_NAME = "labels"


def _parse_line(line: str) -> TimedLabel | None:
    start, _, remainder = line.partition("\t")
    end, _, text = remainder.partition("\t")
    label = TimedLabel(parse_seconds(start), parse_seconds(end), text)
    return None if math.isnan(label.start) or math.isnan(label.end) else label


def is_audacity(text: str) -> bool:
    return _parse_line(text.lstrip().partition("\n")[0]) is not None


def resembles_audacity(text: str) -> bool:
    """Return whether most of the first lines of `text` are labels, although the very first may not be."""
    lines = [line for line in text.split("\n", 20)[:20] if line.strip() and not line.startswith("\\")]
    return 2 * sum(_parse_line(line) is not None for line in lines) > len(lines)


def parse_audacity(source: SourceFile, text: str) -> Annotation:
    """Parse `text` into the tier "labels" or, if it has several tracks, "labels 1", "labels 2" and so on.

    Audacity concatenates its tracks without a separator. Each is sorted, so an earlier start begins a track.
    """
    tracks: list[list[TimedLabel]] = [[]]
    for line_number, line in enumerate(text.split("\n"), 1):
        # A line that starts with a backslash holds the frequency range of the preceding label.
        if not line.strip() or line.startswith("\\"):
            continue
        label = _parse_line(line)
        if label is None:
            message = "is not an Audacity label (start, end and text, separated by tabs)"
            raise create_format_error(source, message, line_number)
        if tracks[-1] and (label.start < tracks[-1][-1].start or label == tracks[-1][-1]):
            tracks.append([])
        tracks[-1].append(label)
    if len(tracks) == 1:
        return Annotation([Tier(TIER_NAME, tracks[0])])
    return Annotation([Tier(f"{TIER_NAME} {number}", labels) for number, labels in enumerate(tracks, 1)])
