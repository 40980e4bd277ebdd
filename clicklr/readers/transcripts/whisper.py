"""Parser of the JSON output of Whisper, WhisperX and whisper.cpp."""

import math
import re
from itertools import groupby
from typing import Any

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.utterances import (
    UNKNOWN_LABEL,
    Transcript,
    Utterance,
    create_transcript_error,
)

_SEGMENT_KEYS = ("segments", "transcription", "chunks")


class _Word(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    text: str = Field(validation_alias=AliasChoices("word", "text"))
    start: float | None = None
    end: float | None = None
    speaker: str | None = None

    @field_validator("start", "end")
    @classmethod
    def _replace_nan(cls, seconds: float | None) -> float | None:
        return None if seconds is None or math.isnan(seconds) else seconds

    @model_validator(mode="before")
    @classmethod
    def _convert_times(cls, data: Any) -> Any:
        match data:
            case {"offsets": {"from": int() | float() as start, "to": int() | float() as end}}:
                return data | {"start": start / 1000, "end": end / 1000}
            case {"timestamp": [start, end]}:
                return data | {"start": start, "end": end}
        return data


class _Segment(_Word):
    text: str = ""
    words: list[_Word] | None = None


class _Document(BaseModel):
    model_config = ConfigDict(defer_build=True)

    segments: list[_Segment] = Field(validation_alias=AliasChoices(*_SEGMENT_KEYS))

    @model_validator(mode="before")
    @classmethod
    def _wrap_segment_list(cls, data: Any) -> Any:
        match data:
            case list():
                return {"segments": data}
            case {"text": str()} if not data.keys() & set(_SEGMENT_KEYS):  # The API's default response.
                return {"segments": [data]}
        return data


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', text))


def _split_segment(segment: _Segment) -> list[Utterance]:
    """Split `segment` where the speaker of its words changes. A word's speaker overrides the segment's."""
    words = segment.words or []
    # The aligner gives no time or speaker to some words, such as numerals. They continue the current turn.
    label = next((word.speaker for word in words if word.speaker), segment.speaker) or UNKNOWN_LABEL
    labels = [label := word.speaker or label for word in words]
    if len(set(labels)) <= 1 and segment.text.strip():
        return [Utterance(label, segment.text, segment.start, segment.end)]
    # In scripts that are written without spaces, the aligner's words are single characters.
    separator = "" if "".join(word.text for word in words).strip() == segment.text.strip() else " "
    utterances = []
    for label, group in groupby(zip(labels, words, strict=True), key=lambda item: item[0]):
        turn = [word for _, word in group]
        start = min((word.start for word in turn if word.start is not None), default=segment.start)
        end = max((word.end for word in turn if word.end is not None), default=segment.end)
        utterances.append(Utterance(label, separator.join(word.text for word in turn), start, end))
    return utterances


def parse_whisper(source: SourceFile, text: str) -> Transcript | None:
    """Parse the JSON `text`, or return None if it has no segments and so is in another format."""
    try:
        document = _Document.model_validate_json(text)
    except ValidationError as error:
        details = error.errors()[0]
        if details["type"] == "missing" and len(details["loc"]) == 1:
            return None
        location = "".join(f"{part}: " for part in details["loc"])
        raise create_transcript_error(
            source, f"is not valid Whisper JSON: {location}{details['msg']}"
        ) from None
    utterances = [utterance for segment in document.segments for utterance in _split_segment(segment)]
    # WhisperX can give a segment that it failed to align an end before its start.
    return Transcript(
        [
            utterance._replace(end=max(utterance.start or 0, utterance.end)) if utterance.end else utterance
            for utterance in utterances
        ]
    )
