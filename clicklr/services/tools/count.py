"""The `count` use case: from annotations and timed transcripts to a long table of counts per minute."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clicklr.execution.progress import track_progress
from clicklr.readers.annotations.count_table import (
    CountedRecording,
    assign_tiers,
    iter_warnings,
    read_timed_file,
)
from clicklr.readers.annotations.counting import EventCounter, TimedFile
from clicklr.readers.sources import PathOrPaths, read_source
from clicklr.readers.transcripts.formats import find_transcript_files
from clicklr.schemas.errors import InputError
from clicklr.schemas.limits import MAX_MINUTE
from clicklr.schemas.settings import AnnotationRules
from clicklr.services.tools.count_result import CountResult, build_count_result
from clicklr.storage.outputs.paths import validate_output_path, write_output
lazy from clicklr.readers.transcripts.speaker_map import SpeakerMap

type Names = Sequence[str] | str

DEFAULT_FEATURE = "clicks"


def _to_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _parse_features(
    labels: Sequence[str], features: Names | Mapping[str, Names]
) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[str, ...]]]:
    """Return the exact labels and the word patterns of each feature, from the arguments of `count`."""
    names: list[str] = []
    patterns: dict[str, tuple[str, ...]] = {}
    if isinstance(features, Mapping):
        patterns = {name: _to_tuple(value) for name, value in features.items()}
    else:
        for definition in _to_tuple(features):
            name, separator, pattern_list = definition.partition("=")
            if separator:
                new_patterns = filter(None, (pattern.strip() for pattern in pattern_list.split(",")))
                patterns[name.strip()] = (*patterns.get(name.strip(), ()), *new_patterns)
            else:
                names.append(name)
    if not all(patterns.values()) or not (labels or (patterns and not names)):
        message = "Name what to count: `feature=NAME=PATTERN` for words, or `label=` for whole labels."
        raise InputError(message, code="invalid_argument")
    if len(names) <= 1:
        return ({names[0] if names else DEFAULT_FEATURE: tuple(labels)} if labels else {}), patterns
    if len(names) != len(labels):
        message = (
            f"`feature=` names {len(names)} columns for {len(labels)} values of `label=`. "
            "Give one name for each label, or use `feature=NAME=PATTERN`."
        )
        raise InputError(message, code="invalid_argument")
    labels_by_name: dict[str, tuple[str, ...]] = {}
    for name, label in zip(names, labels, strict=True):
        labels_by_name[name] = (*labels_by_name.get(name, ()), label)
    return labels_by_name, patterns


def _count_mapped_speakers(
    file: TimedFile, path: Path, speaker_map: SpeakerMap, counter: EventCounter, duration: float | None
) -> list[CountedRecording]:
    speaker_map.check_labels(path, [tier.name for tier in file.annotation.tiers])
    recordings = []
    for entry, tier_names in speaker_map.group_labels(path):
        attributes = dict(entry.attributes)
        recording = attributes.pop("recording", path.stem)
        if collisions := attributes.keys() & counter.matchers.keys():
            message = f'The map has a column "{min(collisions)}", which is also the name of a feature.'
            raise InputError(message, code="invalid_map")
        counts = counter.count_recording(file, tier_names, duration)
        recordings.append(CountedRecording(entry.speaker, recording, counts, attributes))
    return recordings


def _check_recordings(recordings: Sequence[CountedRecording]) -> None:
    file_by_key: dict[tuple[str, str], str] = {}
    first = recordings[0].counts
    for recording in recordings:
        key, counts = (recording.speaker, recording.recording), recording.counts
        if key in file_by_key:
            message = f"{counts.file}: has the same speaker and recording name as {file_by_key[key]}"
            raise InputError(message, code="duplicate_recording")
        if counts.time_base != first.time_base:
            message = (
                f"{counts.file} gives {counts.time_base} minutes, but {first.file} gives {first.time_base} "
                "minutes. Count them separately, or set `speech_tier=`."
            )
            raise InputError(message, code="mixed_time_bases")
        file_by_key[key] = counts.file


def count(
    files: PathOrPaths,
    label: Names = (),
    *,
    feature: Names | Mapping[str, Names] = (),
    tier: Names = (),
    speech_tier: str | None = None,
    silence: Names = (),
    ignore: Names = (),
    duration: float | None = None,
    speaker: str | None = None,
    speaker_pattern: str | None = None,
    map: Path | str | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> CountResult:
    """Count labels, words or phrases in each minute of annotations and timed transcripts.

    Parameters
    ----------
    files : Path, str or sequence of these
        Files, or directories of them. Each file is one recording.
    label : str or sequence of str, optional
        Whole labels to count. Matching is case-sensitive.
    feature : str, sequence of str or mapping, optional
        "NAME=PATTERN,PATTERN", or a mapping of names to patterns, counts words and phrases inside labels and
        utterances, ignoring case and punctuation. A bare name is the column of `label`, "clicks" by default;
        several bare names are paired with the labels in order.
    tier : str or sequence of str, optional
        Tiers, or speaker labels of a transcript, to search. Required if a feature occurs on several tiers.
    speech_tier : str, optional
        Tier whose labelled intervals are speech. If given, minutes measure net speech. The default is clock
        time for an annotation, and the speaker's own utterances for a transcript.
    silence : str or sequence of str, optional
        Additional labels on `speech_tier` that mean silence.
    ignore : str or sequence of str, optional
        Labels that resemble a feature, but are other events.
    duration : float, optional
        Length of the media in seconds, for clock time.
    speaker : str, optional
        Speaker id of all files. The default is the stem of each file name, or a transcript's labels.
    speaker_pattern : str, optional
        Regular expression that extracts the speaker id from the stem: its first group, or the whole match.
    map : Path or str, optional
        Table with the columns `file`, `label` and `speaker`, as for `convert`. A label is a tier name.
    out : Path or str, optional
        CSV file to write.
    overwrite : bool, default False
        Replace `out` if it exists.

    Returns
    -------
    CountResult
        Counts by feature, file and minute, and warnings.

    Raises
    ------
    InputError
        If an argument or a file is invalid, a tier is unknown or ambiguous, or a feature is absent from a
        file that has another spelling of it.
    """
    if duration is not None and not 0 < duration <= 60 * MAX_MINUTE:
        message = f"`duration=` must be between 0 and {60 * MAX_MINUTE:,} seconds; got {duration:g}."
        raise InputError(message, code="invalid_argument")
    if map is not None and (tier or speaker or speaker_pattern):
        message = "`map=` replaces `tier=`, `speaker=` and `speaker_pattern=`. Give only one of them."
        raise InputError(message, code="invalid_argument")
    labels, patterns = _parse_features(_to_tuple(label), feature)
    rules = AnnotationRules(
        labels=labels,
        features=patterns,
        tier=_to_tuple(tier),
        speech_tier=speech_tier,
        silence=_to_tuple(silence),
        ignore=_to_tuple(ignore),
        speaker_pattern=speaker_pattern,
    )
    counter = EventCounter(rules)
    paths, warnings = find_transcript_files(files, map)
    inputs = paths if map is None else [*paths, map]
    output_path = None if out is None else validate_output_path(out, [".csv"], inputs, overwrite=overwrite)
    speaker_map = None if map is None else SpeakerMap.from_file(map, paths)
    if speaker_map:
        paths = [path for path in paths if speaker_map.entries[path]]
        warnings += speaker_map.warnings

    recordings: list[CountedRecording] = []
    for path in track_progress(paths, len(paths), "Reading"):
        file = read_timed_file(read_source(path))
        if speaker_map:
            file_recordings = _count_mapped_speakers(file, path, speaker_map, counter, duration)
        else:
            file_recordings = [
                CountedRecording(
                    name, Path(file.source.name).stem, counter.count_recording(file, tiers, duration)
                )
                for name, tiers in assign_tiers(file, rules, speaker).items()
            ]
        for recording in file_recordings:
            prefix = (
                file.source.name if len(file_recordings) == 1 else f"{file.source.name}, {recording.speaker}"
            )
            warnings += [
                f"{prefix}: {message}" for message in iter_warnings(file, recording.counts, duration)
            ]
        recordings += file_recordings
    _check_recordings(recordings)
    counter.check_zero_counts([recording.counts for recording in recordings])
    if sum(recording.speaker == recording.recording for recording in recordings) > 1 and not speaker_pattern:
        warnings.append(
            "each file is assumed to be a different speaker. See `speaker=` and `speaker_pattern=`"
        )

    result = build_count_result(recordings, output_path, warnings)
    if output_path:
        write_output(output_path, result.to_csv().encode())
    return result
