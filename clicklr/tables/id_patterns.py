"""Regular expressions that find the spellings of a speaker ID in text."""

import re
from collections.abc import Iterable, Iterator

from clicklr.tables.ids import normalize_id

MIN_FLEXIBLE_ID_LENGTH = 3
"""A shorter normalized ID, such as "s1" for "S01", is too common for its other spellings to be meaningful."""

_LETTER = r"[^\W\d_]"
_SEPARATOR = r"[\s_.-]"
_CASE_CHANGE = r"(?-i:(?<=[a-z])(?=[A-Z]))"
_TOKEN_PATTERN = re.compile(rf"\d+|{_LETTER}(?:(?!{_CASE_CHANGE}){_LETTER})*")


def is_distinctive(speaker: str) -> bool:
    """Return False for an ID such as "7" or "F", which in another speaker's row is ordinary data."""
    has_letter, is_number = re.search(r"[^\W\d]", speaker), re.fullmatch(r"[\d.e+-]+", speaker)
    return len(speaker) > 2 and bool(has_letter) and not is_number


def count_tokens(text: str) -> int:
    """Count the words and numbers in `text`: "SPK002" has two."""
    return len(_TOKEN_PATTERN.findall(text))


def iter_candidate_ids(text: str, max_tokens: int) -> Iterator[str]:
    """Yield `text`, and each substring that consists of up to `max_tokens` words and numbers."""
    yield text
    spans = [match.span() for match in _TOKEN_PATTERN.finditer(text)]
    for index, (start, _) in enumerate(spans):
        for _, end in spans[index : index + max_tokens]:
            yield text[start:end]


def _build_flexible_pattern(speaker: str) -> str:
    """Match `speaker` with any separators and any leading zeros."""
    pattern, follows_number = "", False
    for part in re.findall(r"\d+|[^\d\s_.-]+", speaker):
        if pattern:
            pattern += _SEPARATOR + ("+" if follows_number and part.isdecimal() else "*")
        follows_number = part.isdecimal()
        pattern += "0*" + (part.lstrip("0") or "0") if follows_number else re.escape(part)
    return pattern


def build_id_pattern(speaker: str, *, is_flexible: bool = False) -> str:
    """Match `speaker` unless it is part of a longer word or number: "S1" is in "S1monday", not in "S10".

    Other spellings match if `is_flexible` or the ID is long enough. Compile with `re.IGNORECASE`.
    """
    is_flexible = is_flexible or len(normalize_id(speaker)) >= MIN_FLEXIBLE_ID_LENGTH
    pattern = (is_flexible and _build_flexible_pattern(speaker)) or re.escape(speaker)
    if re.match(rf"{_LETTER}{{3,}}{_SEPARATOR}*\d", speaker):  # "spk055" is no accidental end of a word.
        start = ""
    else:
        start = r"(?<!\d)" if speaker[0].isdecimal() else rf"(?:(?<!{_LETTER})|{_CASE_CHANGE})"
    end = r"(?!\d)" if speaker[-1].isdecimal() else rf"(?:(?!{_LETTER})|{_CASE_CHANGE})"
    return start + pattern + end


def join_patterns(patterns: Iterable[str]) -> str:
    """Match any of `patterns`, the longest first, or nothing if there are none."""
    return "|".join(sorted(patterns, key=len, reverse=True)) or "(?!)"
