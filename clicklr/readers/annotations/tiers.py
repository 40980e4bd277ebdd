"""Tiers of timed labels: the common representation of all annotation formats."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from clicklr.readers.sources import SourceFile
from clicklr.schemas.errors import InputError
from clicklr.schemas.limits import MAX_MINUTE


class TimedLabel(NamedTuple):
    """A label with its start and end in seconds. For a point, `start` equals `end`."""

    start: float
    end: float
    text: str


class Tier(NamedTuple):
    name: str
    labels: list[TimedLabel]
    domain: tuple[float, float] = (-math.inf, math.inf)
    """The time range that the tier annotates. Only Praat stores it."""
    parent: str | None = None
    """The name of the ELAN tier that this tier depends on."""

    @property
    def is_phone_tier(self) -> bool:
        """Whether a forced aligner would give this name to a tier of phones."""
        return bool(re.fullmatch(r"(.* - )?phone(me)?s?", self.name.strip(), re.IGNORECASE))


@dataclass(frozen=True)
class Annotation:
    """The tiers of one recording."""

    tiers: list[Tier]
    start: float = 0
    end: float | None = None
    """The end of the recording in seconds. Only Praat stores it."""
    media_offset: float = 0
    """Seconds of the media file that precede time 0 (ELAN's `TIME_ORIGIN`)."""


def create_format_error(source: SourceFile, message: str, row: int | None = None) -> InputError:
    return source.create_error(message, row, code="invalid_annotation")


def parse_seconds(text: str) -> float:
    """Parse `text` as a finite number, or return NaN. Audacity writes the locale's decimal mark."""
    if not re.fullmatch(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?", text.strip()):
        return math.nan
    seconds = float(text.replace(",", "."))
    return seconds if math.isfinite(seconds) else math.nan


def check_span(source: SourceFile, start: float, end: float) -> None:
    """Raise InputError unless `start` and `end` are in order and within the limit on a recording's length."""
    if not -60 * MAX_MINUTE <= start <= end <= 60 * MAX_MINUTE:
        raise create_format_error(
            source,
            f"has a span from {start:g} s to {end:g} s, "
            f"which ends before it starts or exceeds the limit of {MAX_MINUTE:,} minutes",
        )
