"""The result of `count`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from clicklr.readers.annotations.count_table import CountedRecording, build_count_rows
from clicklr.readers.annotations.counting import FeatureCount
from clicklr.storage.outputs.safe_csv import format_csv


@dataclass(frozen=True)
class FileCount(FeatureCount):
    """The counts of one speaker in one file. The inherited attributes are sums over the features.

    Attributes
    ----------
    file : str
        Path of the file.
    speaker : str
        Speaker id.
    recording : str
        Recording name, which is the stem of `file` unless the map gives one.
    time_base : {"net", "clock"}
        Whether minutes measure speech or elapsed time.
    partial_minute_seconds : float
        Length of the partial last minute, which is the last row of the recording.
    features : dict of str to FeatureCount
        The counts of each feature.
    """

    file: str
    speaker: str
    recording: str
    time_base: str
    partial_minute_seconds: float
    features: dict[str, FeatureCount]


@dataclass(frozen=True)
class CountResult:
    """The result of `count`.

    Attributes
    ----------
    totals : dict of str to int
        Events of each feature in the table.
    events : int
        All occurrences of all features, including those that are in no row.
    minutes : int
        Whole minutes in the table.
    seconds : float
        Total length of the table's rows, including partial minutes.
    counted : int
        Events in the table.
    feature : str
        Name of the first count column.
    time_base : {"net", "clock"}
        Whether minutes measure speech or elapsed time.
    out : Path or None
        The file that was written.
    files : list of FileCount
        Counts by file and speaker.
    warnings : list of str
        Skipped files and events, and assumptions made.
    rows : list of dict
        The long table, which `pandas.DataFrame` accepts.
    """

    totals: dict[str, int]
    events: int
    minutes: int
    seconds: float
    counted: int
    feature: str
    time_base: str
    out: Path | None
    files: list[FileCount]
    warnings: list[str]
    rows: list[dict[str, object]]

    def to_csv(self) -> str:
        """Format the counts as a long table.

        Returns
        -------
        str
            CSV text that `ingest` reads.
        """
        return format_csv([self.rows[0], *(row.values() for row in self.rows)] if self.rows else [])


def _summarize_recording(recording: CountedRecording) -> FileCount:
    counts, features = recording.counts, recording.counts.features.values()
    return FileCount(
        counts=[sum(minute) for minute in zip(*(feature.counts for feature in features), strict=True)],
        partial_minute_events=sum(feature.partial_minute_events for feature in features),
        outside_events=sum(feature.outside_events for feature in features),
        events=sum(feature.events for feature in features),
        near_matches={text: count for feature in features for text, count in feature.near_matches.items()},
        file=counts.file,
        speaker=recording.speaker,
        recording=recording.recording,
        time_base=counts.time_base,
        partial_minute_seconds=counts.partial_minute_seconds,
        features=counts.features,
    )


def build_count_result(
    recordings: Sequence[CountedRecording], out: Path | None, warnings: list[str]
) -> CountResult:
    files = [_summarize_recording(recording) for recording in recordings]
    totals = {
        name: sum(file.features[name].events - file.features[name].outside_events for file in files)
        for name in files[0].features
    }
    minute_count = sum(len(file.counts) for file in files)
    return CountResult(
        totals=totals,
        events=sum(file.events for file in files),
        minutes=minute_count,
        seconds=round(60 * minute_count + sum(file.partial_minute_seconds for file in files), 3),
        counted=sum(totals.values()),
        feature=next(iter(totals)),
        time_base=files[0].time_base,
        out=out,
        files=files,
        warnings=warnings,
        rows=build_count_rows(recordings),
    )
