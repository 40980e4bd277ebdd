"""Detection of a transcript's format, and the normalization that applies to every format."""

import unicodedata
from collections.abc import Collection
from pathlib import Path

from clicklr.readers.annotations.audacity import parse_audacity, resembles_audacity
from clicklr.readers.annotations.formats import is_binary, read_annotation
from clicklr.readers.annotations.tiers import check_span
from clicklr.readers.sources import PathOrPaths, SourceFile, find_files, to_paths
from clicklr.readers.transcripts.captions import is_srt, is_webvtt, parse_captions
from clicklr.readers.transcripts.chat import is_chat, parse_chat
from clicklr.readers.transcripts.plain_text import extract_word_text, is_word_document, parse_plain_text
from clicklr.readers.transcripts.text_table import find_table_header, parse_text_table
from clicklr.readers.transcripts.tiers import convert_tiers
from clicklr.readers.transcripts.utterances import (
    UNKNOWN_LABEL,
    Transcript,
    Utterance,
    normalize_markup,
    remove_overlap_brackets,
)
from clicklr.readers.transcripts.whisper import is_json, parse_whisper
from clicklr.schemas.errors import InputError

TRANSCRIPT_SUFFIXES = (".vtt", ".srt", ".json", ".cha", ".textgrid", ".eaf", ".txt", ".tsv", ".docx")
_PLAIN_TEXT_SUFFIXES = (".txt", ".text", ".trn", "")
_KNOWN_FORMATS = (
    "WebVTT, SRT, Whisper or WhisperX JSON, CHAT, Praat TextGrid, ELAN, Audacity labels, "
    "a text table with speaker and text columns, plain text (.txt) and Word (.docx)"
)


def _parse_text(source: SourceFile, text: str, *, allow_plain_text: bool) -> Transcript | None:
    if is_webvtt(text) or is_srt(text):
        return parse_captions(source, text)
    if is_json(text):
        return parse_whisper(source, text)
    if is_chat(text):
        return parse_chat(source, text)
    if header := find_table_header(text):
        return parse_text_table(source, text, header)
    if resembles_audacity(text):  # Reports the line that is not a label.
        return convert_tiers(parse_audacity(source, text), ())
    is_markup = text.lstrip().lower().startswith(("<?xml", "<!doctype", "<html", "{\\rtf"))
    return parse_plain_text(text) if allow_plain_text and not is_markup else None


def _parse_source(source: SourceFile, requested_labels: Collection[str]) -> Transcript | None:
    if is_word_document(source):
        return _parse_text(source, extract_word_text(source), allow_plain_text=True)
    if annotation := read_annotation(source):
        return convert_tiers(annotation, requested_labels)
    if is_binary(source):
        return None
    is_plain_text = Path(source.name).suffix.lower() in _PLAIN_TEXT_SUFFIXES
    return _parse_text(source, source.decode_text(), allow_plain_text=is_plain_text)


def _normalize_utterance(source: SourceFile, utterance: Utterance) -> Utterance:
    label = " ".join(unicodedata.normalize("NFC", utterance.label).split()) or UNKNOWN_LABEL
    text = normalize_markup(utterance.text)
    if utterance.start is None or utterance.end is None:
        return Utterance(label, text)
    check_span(source, utterance.start, utterance.end)
    return Utterance(label, text, utterance.start, utterance.end)


def read_transcript(source: SourceFile, requested_labels: Collection[str] = ()) -> Transcript:
    """Parse `source` into non-empty utterances in spoken order, detecting the format from its content.

    `requested_labels` can name tiers of an annotation that are not read as speech by default.
    """
    transcript = _parse_source(source, requested_labels)
    if transcript is None:
        message = f"is not in a known format. These are: {_KNOWN_FORMATS}"
        raise source.create_error(message, code="unknown_format")
    transcript = remove_overlap_brackets(transcript)
    utterances = [_normalize_utterance(source, utterance) for utterance in transcript.utterances]
    utterances = [utterance for utterance in utterances if any(map(str.isalnum, utterance.text))]
    if not utterances:
        raise source.create_error("contains no speech", code="no_speech")
    if all(utterance.start is not None for utterance in utterances):
        utterances.sort(key=lambda utterance: utterance.start or 0)
    return Transcript(utterances, transcript.warnings)


def find_transcript_files(
    files: PathOrPaths, map_path: Path | str | None = None
) -> tuple[list[Path], list[str]]:
    """Expand the directories in `files`, which may contain `map_path`. Return the paths and warnings."""
    paths, skipped_files = find_files(to_paths(files), TRANSCRIPT_SUFFIXES)
    excluded = None if map_path is None else Path(map_path).resolve()
    paths = [path for path in paths if path.resolve() != excluded]
    if not paths:
        raise InputError("At least one file is required.", code="no_input_files")
    return paths, [
        str(problem) for problem in skipped_files if Path(problem.file or "").resolve() != excluded
    ]
