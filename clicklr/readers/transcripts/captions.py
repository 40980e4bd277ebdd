"""Parser of WebVTT and SRT captions, with speakers in voice tags or in `Name:` prefixes."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

lazy import webvtt

from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.speaker_labels import split_labels
from clicklr.readers.transcripts.utterances import (
    CLOCK_TIME,
    UNKNOWN_LABEL,
    Transcript,
    Utterance,
    create_transcript_error,
)

_BLANK_LINE = re.compile(r"(-->.*\n[ \t]+$)|^[ \t]+$", re.MULTILINE)
_VOICE_BOUNDARY = re.compile(r"(?=<v[ .\t])|(?<=</v>)")
# YouTube's rolling captions and Whisper's highlighted words repeat each line in consecutive cues.
_ROLLING_MARKUP = re.compile(rf"<{CLOCK_TIME}><c>|<u>\S+</u>")


class _Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


def is_webvtt(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT")


def is_srt(text: str) -> bool:
    return bool(re.match(rf"\s*[0-9]+ *\n *{CLOCK_TIME} *-->", text))


def _read_captions(source: SourceFile, text: str, format: Literal["vtt", "srt"]) -> list[webvtt.Caption]:
    """Parse `text`, raising InputError if the library skips any of it."""
    # A line of spaces separates cues, except directly after the times, where YouTube uses it as text.
    text = _BLANK_LINE.sub(lambda match: match[1] or "", text)
    try:
        document = webvtt.from_string(text.lstrip(), format=format)
    except webvtt.WebVTTError as error:
        raise create_transcript_error(source, f"is not valid {format.upper()}: {error}") from None
    for issue in document.parse_issues:
        is_empty_cue = "-->" in issue.lines[-1] and len(issue.lines) <= 2 and format == "srt"
        if not is_empty_cue:
            raise create_transcript_error(source, f"has a block that is not a cue: {issue}")
    return sorted(document.captions, key=lambda caption: caption.start_in_milliseconds)


def _get_span(caption: webvtt.Caption) -> tuple[float, float]:
    return caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000


def _split_voices(caption: webvtt.Caption) -> list[Utterance]:
    """Split `caption` at its voice tags. Text outside them has an unknown speaker."""
    texts = [text.strip() for text in _VOICE_BOUNDARY.split(caption.raw_text) if text.strip()]
    spans = [caption] if len(texts) == 1 else [webvtt.Caption(text=text) for text in texts]
    return [Utterance(span.voice or UNKNOWN_LABEL, span.text, *_get_span(caption)) for span in spans]


def _remove_repeated_lines(cues: Sequence[_Cue]) -> list[_Cue]:
    """Remove the lines that a cue repeats from the preceding cue, merging a cue that adds nothing."""
    unique_cues = list(cues[:1])
    for previous, cue in pairwise(cues):
        if new_lines := [line for line in cue.lines if line not in previous.lines]:
            unique_cues.append(cue._replace(lines=new_lines))
        else:
            unique_cues[-1] = unique_cues[-1]._replace(end=cue.end)
    return unique_cues


def _assign_prefixed_labels(cues: Sequence[_Cue]) -> list[Utterance]:
    labelled_lines = iter(split_labels([line for cue in cues for line in cue.lines]))
    lines_by_cue = [[next(labelled_lines) for _ in cue.lines] for cue in cues]
    # Zoom labels every cue whose speaker it knows. Other files label only a change of speaker.
    first_labels = [lines[0][0] for lines in lines_by_cue if lines]
    repeat_count = sum(label is not None and label == previous for previous, label in pairwise(first_labels))
    is_every_cue_labelled = repeat_count > first_labels.count(None)

    utterances: list[Utterance] = []
    current_label = UNKNOWN_LABEL
    for cue, lines in zip(cues, lines_by_cue, strict=True):
        if is_every_cue_labelled:
            current_label = UNKNOWN_LABEL
        for index, (label, text) in enumerate(lines):
            if label or index == 0:
                current_label = label or current_label
                utterances.append(Utterance(current_label, text, cue.start, cue.end))
            else:
                utterances[-1] = utterances[-1]._replace(text=f"{utterances[-1].text} {text}")
    return utterances


def parse_captions(source: SourceFile, text: str) -> Transcript:
    """Parse the WebVTT or SRT `text` into one utterance per cue and speaker, in time order."""
    captions = _read_captions(source, text, "vtt" if is_webvtt(text) else "srt")
    if any(caption.voices for caption in captions):
        return Transcript([utterance for caption in captions for utterance in _split_voices(caption)])
    cues = [
        _Cue(*_get_span(caption), [line.strip() for line in caption.text.split("\n") if line.strip()])
        for caption in captions
    ]
    if 4 * len(_ROLLING_MARKUP.findall(text)) > len(cues):
        cues = _remove_repeated_lines(cues)
    return Transcript(_assign_prefixed_labels(cues))
