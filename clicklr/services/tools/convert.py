"""The `convert` use case: from transcripts to an utterance table."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import pandas as pd

from clicklr.execution.progress import track_progress
from clicklr.readers.sources import PathOrPaths, read_source
from clicklr.readers.transcripts.formats import find_transcript_files, read_transcript
from clicklr.readers.transcripts.speaker_labels import is_generic_label
from clicklr.readers.transcripts.utterances import Utterance
from clicklr.schemas.errors import InputError, Problem
from clicklr.storage.outputs.paths import validate_output_path
from lr_core.text.tokens import tokenize
lazy from clicklr.readers.transcripts.speaker_map import SpeakerMap
lazy from clicklr.storage.outputs.exports import TABLE_SUFFIXES, export_text_table

_MAX_PROBLEM_COUNT = 100


@dataclass(frozen=True)
class FileSpeakers:
    """The speaker labels of one transcript.

    Attributes
    ----------
    file : str
        Path of the file.
    speakers : dict of str to int
        Word count of each label, including labels that the map omits. An event such as [laugh] is a word.
    """

    file: str
    speakers: dict[str, int]


@dataclass(frozen=True)
class ConversionResult:
    """The result of `convert`.

    Attributes
    ----------
    files : list of FileSpeakers
        The labels of each file.
    out : Path or None
        The utterance table that was written.
    speakers, recordings, utterances, words : int
        Size of the table. A recording is one speaker's part of one file.
    warnings : list of str
        Skipped files and content.
    """

    files: list[FileSpeakers]
    out: Path | None
    speakers: int
    recordings: int
    utterances: int
    words: int
    warnings: list[str]


@dataclass(frozen=True)
class _Recording:
    file: str
    keys: dict[str, str]
    """The `speaker`, the `recording` and any attributes."""
    utterances: list[Utterance]
    word_count: int


def _count_words(utterances: Sequence[Utterance]) -> Counter[str]:
    word_counts: Counter[str] = Counter()
    for utterance in utterances:
        word_counts[utterance.label] += len(tokenize(utterance.text))
    return word_counts


def _read_recordings(
    path: Path, speaker_map: SpeakerMap | None
) -> tuple[FileSpeakers, list[_Recording], list[str]]:
    """Read the transcript at `path`. Return its labels, the recording of each speaker, and warnings."""
    source = read_source(path)
    transcript = read_transcript(source, speaker_map.entries[path] if speaker_map else ())
    word_counts = _count_words(transcript.utterances)
    groups: list[tuple[str, Mapping[str, str], list[str]]]
    if speaker_map:
        speaker_map.check_labels(path, word_counts)
        groups = [
            (entry.speaker, entry.attributes, labels) for entry, labels in speaker_map.group_labels(path)
        ]
    else:
        groups = [(label, {}, [label]) for label in word_counts]
    recordings = [
        _Recording(
            source.name,
            {"speaker": speaker, "recording": Path(source.name).stem, **attributes},
            [utterance for utterance in transcript.utterances if utterance.label in labels],
            sum(word_counts[label] for label in labels),
        )
        for speaker, attributes, labels in groups
    ]
    warnings = [f"{source.name}: {warning}" for warning in transcript.warnings]
    return FileSpeakers(source.name, dict(word_counts)), recordings, warnings


def _check_generic_labels(files: Sequence[FileSpeakers]) -> None:
    """Raise InputError for each generic label in several `files`, which would merge different people."""
    names_by_label = defaultdict(list)
    for file in files:
        for label in filter(is_generic_label, file.speakers):
            names_by_label[label].append(file.file)
    problems = [
        Problem(
            f'The generic label "{label}" occurs in {len(names)} files, such as {names[0]} and {names[1]}, '
            "and may be different people. Assign speakers with `map=`: a table of file, label and speaker.",
            code="generic_label",
        )
        for label, names in names_by_label.items()
        if len(names) > 1
    ]
    if problems:
        raise InputError(problems)


def _build_table(recordings: Sequence[_Recording]) -> pd.DataFrame:
    file_by_key: dict[tuple[str, str], str] = {}
    for recording in recordings:
        key = recording.keys["speaker"], recording.keys["recording"]
        if key in file_by_key:
            message = (
                f"has the same speaker and recording name as {file_by_key[key]}. "
                "Omit one file, or give `map=` a `recording` column"
            )
            raise InputError([Problem(message, recording.file, code="duplicate_recording")])
        file_by_key[key] = recording.file
    table = pd.DataFrame(
        recording.keys | {"start": utterance.start, "end": utterance.end, "text": utterance.text}
        for recording in recordings
        for utterance in recording.utterances
    )
    table = table.astype({"start": float, "end": float}).dropna(axis="columns", how="all")
    return table[[*table.columns.drop("text"), "text"]]


def convert(
    files: PathOrPaths,
    *,
    map: Path | str | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> ConversionResult:
    """List the speaker labels of transcripts, and optionally write them as one utterance table.

    Parameters
    ----------
    files : Path, str or sequence of these
        WebVTT, SRT, Whisper JSON, CHAT, TextGrid, ELAN, text or Word files, or directories of them.
    map : Path or str, optional
        Table with the columns `file`, `label` and `speaker`. Its other columns, such as `session`, are copied
        to the output, and labels that it does not list are omitted. By default, labels are the speakers.
    out : Path or str, optional
        Utterance table to write, ending in .csv or .parquet.
    overwrite : bool, default False
        Replace `out` if it exists.

    Returns
    -------
    ConversionResult
        The word count of each label of each file, and the size of the table.

    Raises
    ------
    InputError
        If a file or the map is invalid, or if `out` is given without `map` and a generic label such as
        "SPEAKER_00" occurs in several files.
    """
    paths, warnings = find_transcript_files(files, map)
    inputs = paths if map is None else [*paths, map]
    output_path = (
        None if out is None else validate_output_path(out, TABLE_SUFFIXES, inputs, overwrite=overwrite)
    )
    speaker_map = None if map is None else SpeakerMap.from_file(map, paths)
    file_results: list[FileSpeakers] = []
    recordings: list[_Recording] = []
    problems: list[Problem] = []
    for path in track_progress(paths, len(paths), "Reading"):
        try:
            file_result, file_recordings, file_warnings = _read_recordings(path, speaker_map)
        except InputError as error:
            problems += error.problems
        else:
            file_results.append(file_result)
            recordings += file_recordings
            warnings += file_warnings
    if problems:
        raise InputError(problems[:_MAX_PROBLEM_COUNT])
    if output_path:
        if speaker_map is None:
            _check_generic_labels(file_results)
        export_text_table(output_path, _build_table(recordings))
    return ConversionResult(
        files=file_results,
        out=output_path,
        speakers=len({recording.keys["speaker"] for recording in recordings}),
        recordings=len(recordings),
        utterances=sum(len(recording.utterances) for recording in recordings),
        words=sum(recording.word_count for recording in recordings),
        warnings=warnings + (speaker_map.warnings if speaker_map else []),
    )
