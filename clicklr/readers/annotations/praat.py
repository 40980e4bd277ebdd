"""Parser of Praat TextGrids in the long, short and chronological text formats."""

import math
import re

from clicklr.readers.annotations.tiers import (
    Annotation,
    Tier,
    TimedLabel,
    check_span,
    create_format_error,
    parse_seconds,
)
from clicklr.readers.annotations.trigraphs import decode_trigraphs
from clicklr.readers.sources import SourceFile

_CHRONOLOGICAL_HEADER = "Praat chronological TextGrid text file"
# All three formats are sequences of numbers and strings. The long format adds keys between them.
_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"]|"")*+") | ![^\n]* | \[[0-9 ]*\] | (?P<number>[-+.0-9][^\s"]*) | [A-Za-z_]\w*""",
    re.VERBOSE,
)


class _Tokenizer:
    def __init__(self, source: SourceFile, text: str) -> None:
        self.source = source
        self._text = text
        self._tokens = (token for token in _TOKEN.finditer(text) if token.lastgroup)
        self._next_token = next(self._tokens, None)

    @property
    def is_exhausted(self) -> bool:
        return self._next_token is None

    def _read_token(self, expected_type: str) -> str:
        token, self._next_token = self._next_token, next(self._tokens, None)
        if token is None:
            raise create_format_error(self.source, "ends in the middle of a TextGrid")
        is_invalid_number = token.lastgroup == "number" and math.isnan(parse_seconds(token[0]))
        if token.lastgroup != expected_type or is_invalid_number:
            line_number = self._text.count("\n", 0, token.start()) + 1
            message = f"has {token[0][:40]} where a TextGrid has a {expected_type}"
            raise create_format_error(self.source, message, line_number)
        return token[0]

    def read_string(self) -> str:
        return decode_trigraphs(self._read_token("string")[1:-1].replace('""', '"'))

    def read_number(self) -> float:
        return parse_seconds(self._read_token("number"))

    def read_integer(self) -> int:
        return int(self.read_number())

    def read_domain(self) -> tuple[float, float]:
        start, end = self.read_number(), self.read_number()
        check_span(self.source, start, end)
        return start, end

    def read_tier_header(self) -> tuple[Tier, bool]:
        """Return an empty tier, and whether it holds intervals instead of points."""
        has_intervals = self.read_string() == "IntervalTier"
        return Tier(self.read_string(), [], self.read_domain()), has_intervals

    def read_label(self, is_interval: bool) -> TimedLabel:
        start = self.read_number()
        end = self.read_number() if is_interval else start
        return TimedLabel(start, end, self.read_string())


def _read_sequential_tiers(tokenizer: _Tokenizer) -> list[Tier]:
    tiers = []
    for _ in range(tokenizer.read_integer()):
        tier, has_intervals = tokenizer.read_tier_header()
        tier.labels.extend(tokenizer.read_label(has_intervals) for _ in range(tokenizer.read_integer()))
        tiers.append(tier)
    if not tokenizer.is_exhausted:
        raise create_format_error(tokenizer.source, "has more entries than its tiers declare")
    return tiers


def _read_chronological_tiers(tokenizer: _Tokenizer) -> list[Tier]:
    headers = [tokenizer.read_tier_header() for _ in range(tokenizer.read_integer())]
    while not tokenizer.is_exhausted:
        tier_number = tokenizer.read_integer()
        if not 1 <= tier_number <= len(headers):
            message = f"has a label on tier {tier_number}, but declares {len(headers)} tiers"
            raise create_format_error(tokenizer.source, message)
        tier, has_intervals = headers[tier_number - 1]
        tier.labels.append(tokenizer.read_label(has_intervals))
    # This format has no label counts. Intervals cover their tier, so a gap at the end indicates truncation.
    for tier, has_intervals in headers:
        if has_intervals and not (tier.labels and math.isclose(tier.labels[-1].end, tier.domain[1])):
            raise create_format_error(tokenizer.source, "ends in the middle of a TextGrid")
    return [tier for tier, _ in headers]


def is_praat(text: str) -> bool:
    return "ooTextFile" in text[:200] or _CHRONOLOGICAL_HEADER in text[:200]


def parse_praat(source: SourceFile, text: str) -> Annotation:
    """Parse the TextGrid `text`, decoding trigraphs in labels and tier names."""
    tokenizer = _Tokenizer(source, text)
    is_chronological = tokenizer.read_string() == _CHRONOLOGICAL_HEADER
    if not is_chronological and tokenizer.read_string() != "TextGrid":
        raise create_format_error(source, "is a Praat file, but not a TextGrid")
    start, end = tokenizer.read_domain()
    tiers = _read_chronological_tiers(tokenizer) if is_chronological else _read_sequential_tiers(tokenizer)
    return Annotation(tiers, start, end)
