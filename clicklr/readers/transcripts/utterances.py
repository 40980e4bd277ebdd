"""Labelled utterances: the common representation of all transcript formats."""

import re
from collections import Counter
from typing import NamedTuple

from clicklr.readers.sources import SourceFile
from clicklr.schemas.errors import InputError
lazy from lr_core.text.tokens import tokenize

UNKNOWN_LABEL = "unknown"
CLOCK_TIME = r"(?:[0-9]{1,3}:)?[0-9]{1,3}:[0-9]{1,2}(?:[.,][0-9]{1,6})?"

_EVENT_NAMES = (
    "laugh(?:s|ter|ing)?|chuckles?|cough(?:s|ing)?|sighs?|sniffs?|breath(?:s|es)?|clears throat|clicks?|tsk"
    "|applause|music|noise|crosstalk|inaudible|unintelligible|indistinct|unclear"
)
# Other parentheses enclose speech: an aside in edited prose, or a transcriber's uncertain hearing.
_EVENT = re.compile(
    rf"<([^<>\n]{{1,40}})>|\{{([^{{}}\n]{{1,40}})\}}|\(\(([^()\n]{{1,80}})\)\)|\(({_EVENT_NAMES})\)",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"\[([^\[\]]{1,200})\]")
_KNOWN_EVENT = re.compile(rf"\b(?:{_EVENT_NAMES})\b", re.IGNORECASE)
_MIN_OVERLAP_COUNT = 3
_FREQUENT_WORD_COUNT = 50
_MIN_FREQUENT_FRACTION = 0.35
_FORMATTING_TAG = re.compile(r"</?(?:b|i|u|p|br|em|strong|span|font|div)\b[^<>]{0,200}>|\{\\an[0-9]\}")
_TIMING_MARK = re.compile(
    rf"\((?:\.{{1,3}}|[0-9]*\.[0-9]+|pause[ 0-9.]*)\)|\[{CLOCK_TIME}\]|\({CLOCK_TIME}\)", re.IGNORECASE
)


class Utterance(NamedTuple):
    """Speech by the speaker `label`. `start` and `end` are in seconds, or None if the file has no times."""

    label: str
    text: str
    start: float | None = None
    end: float | None = None


class Transcript(NamedTuple):
    utterances: list[Utterance]
    warnings: tuple[str, ...] = ()
    """Descriptions of the content that was not read as speech."""


def create_transcript_error(source: SourceFile, message: str, row: int | None = None) -> InputError:
    return source.create_error(message, row, code="invalid_transcript")


def parse_clock_time(text: str) -> float:
    """Convert `text`, which matches `CLOCK_TIME`, to seconds."""
    seconds = 0.0
    for field in text.replace(",", ".").split(":"):
        seconds = 60 * seconds + float(field)
    return seconds


def normalize_markup(text: str) -> str:
    """Put the non-speech events of `text` in square brackets, and remove pauses, times and formatting."""
    text = _TIMING_MARK.sub(" ", _FORMATTING_TAG.sub(" ", text))
    text = _EVENT.sub(lambda match: f" [{match[match.lastindex or 0].strip()}] ", text)
    return " ".join(text.split())


def remove_overlap_brackets(transcript: Transcript) -> Transcript:
    """Remove square brackets from `transcript` if they mark overlapping speech, as in conversation analysis.

    Such brackets are full of the speakers' most frequent words, such as "yeah" and "I". Event names are not.
    """
    text = "\n".join(utterance.text for utterance in transcript.utterances)
    contents = {content for content in _BRACKETED.findall(text) if not _KNOWN_EVENT.search(content)}
    if len(contents) < _MIN_OVERLAP_COUNT:
        return transcript
    frequent_words = dict(Counter(tokenize(_BRACKETED.sub(" ", text))).most_common(_FREQUENT_WORD_COUNT))
    words = tokenize(" ".join(contents))
    if sum(word in frequent_words for word in words) <= _MIN_FREQUENT_FRACTION * len(words):
        return transcript

    def remove_brackets(match: re.Match[str]) -> str:
        return match[1] if match[1] in contents else match[0]

    utterances = [
        item._replace(text=_BRACKETED.sub(remove_brackets, item.text)) for item in transcript.utterances
    ]
    warning = "square brackets were read as overlapping speech, not as events"
    return Transcript(utterances, (*transcript.warnings, warning))
