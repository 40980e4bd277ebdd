"""Queries on speaker IDs across all versions. These read only the small tables and the ID columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from clicklr.schemas.cells import is_in
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.files import check_files
from clicklr.storage.lab import Lab
from clicklr.storage.population.snapshots import PopulationSnapshot, read_distinct_table, read_snapshot
from clicklr.storage.population.table_files import (
    REMOVED,
    RENAMED,
    get_table_filename,
    read_table_speakers,
    read_version_table,
)
from clicklr.storage.population.versions import collect_erased_hashes, get_version_directory, load_versions
from clicklr.tables.change_set import REMOVED_COLUMNS, TABLE_KEYS, create_text_table, list_keys
from clicklr.tables.ids import normalize_format_1_ids, normalize_ids
from clicklr.tables.lineage import Rename, SpeakerLineage
from clicklr.tables.speaker_hashes import hash_speaker_id

_REPRESENTATIVE_SPEAKERS = 100

type RecordingKey = tuple[str, str]
"""A speaker ID and a recording name."""


@dataclass(frozen=True)
class DistinctPairs:
    """The speakers that a user declared to be different people, and the recordings declared not copies."""

    speakers: frozenset[frozenset[str]] = frozenset()
    recordings: frozenset[frozenset[RecordingKey]] = frozenset()

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> DistinctPairs:
        is_speaker_pair = table["recording"].isna()
        speaker_rows, recording_rows = (
            table[is_speaker_pair].itertuples(),
            table[~is_speaker_pair].itertuples(),
        )
        return cls(
            frozenset(frozenset((row.speaker, row.other_speaker)) for row in speaker_rows),
            frozenset(
                frozenset(((row.speaker, row.recording), (row.other_speaker, row.other_recording)))
                for row in recording_rows
            ),
        )

    def has_speakers(self, first: str, second: str) -> bool:
        return frozenset((first, second)) in self.speakers

    def has_recordings(self, first: RecordingKey, second: RecordingKey) -> bool:
        return frozenset((first, second)) in self.recordings


def read_distinct_pairs(lab: Lab, version_number: int | None = None) -> DistinctPairs:
    return DistinctPairs.from_table(read_distinct_table(lab, load_versions(lab)[:version_number]))


def format_distinct_argument(first: RecordingKey, second: RecordingKey) -> str:
    """Format two recordings as the value of the command line's `distinct` option."""
    names = ("/".join(recording) for recording in (first, second))
    return ",".join('"{}"'.format(name.replace('"', '""')) if "," in name else name for name in names)


def read_lineage(lab: Lab, versions: Iterable[VersionManifest]) -> SpeakerLineage:
    renames, filename = [], get_table_filename(RENAMED)
    for version in versions:
        if filename in version.files:
            directory = get_version_directory(lab, version.number)
            check_files(directory, [filename])
            table = read_version_table(directory, RENAMED)
            if len(table):  # An erasure leaves the table empty.
                renames.append(Rename.from_table(version.number, table, version.reverts))
    return SpeakerLineage(renames)


def read_speakers_by_version(lab: Lab, versions: Iterable[VersionManifest]) -> dict[int, pd.Series]:
    """Map the number of each of `versions` to the IDs in the rows that it added."""
    speakers_by_version = {}
    for version in versions:
        directory = get_version_directory(lab, version.number)
        names = [name for name in TABLE_KEYS if get_table_filename(name) in version.files]
        check_files(directory, map(get_table_filename, names))
        speakers = [pd.Series(dtype="str"), *(read_table_speakers(directory, name) for name in names)]
        speakers_by_version[version.number] = pd.concat(speakers, ignore_index=True).drop_duplicates()
    return speakers_by_version


def find_first_versions(
    lab: Lab, versions: Iterable[VersionManifest], lineage: SpeakerLineage
) -> dict[str, int]:
    """Map the present ID of each person in `versions` to the first version that held their data."""
    first_versions: dict[str, int] = {}
    for number, speakers in read_speakers_by_version(lab, versions).items():
        for speaker in speakers.tolist():
            first_versions.setdefault(lineage.trace_speaker(speaker, number), number)
    return first_versions


def read_changed_keys(lab: Lab, version: VersionManifest) -> pd.DataFrame:
    """List the keys that `version` added, overwrote or removed. The caller has verified its files."""
    directory = get_version_directory(lab, version.number)
    names = [name for name in (*TABLE_KEYS, REMOVED) if get_table_filename(name) in version.files]
    tables = {name: read_version_table(directory, name) for name in names}
    removed = tables.pop(REMOVED, pd.DataFrame())
    return create_text_table(REMOVED_COLUMNS, list_keys(tables), removed)


def list_speaker_ids(lab: Lab) -> list[str]:
    """List every ID that any version of `lab` stores, including withdrawn and former IDs."""
    speakers_by_version = read_speakers_by_version(lab, load_versions(lab))
    return sorted({speaker for speakers in speakers_by_version.values() for speaker in speakers.tolist()})


def read_related_snapshot(
    lab: Lab, versions: Sequence[VersionManifest], ids: pd.Series
) -> PopulationSnapshot:
    """Read the part of the latest population that the checks of a change to the speakers `ids` depend on.

    That is every speaker with a spelling of one of `ids`, every renamed one, and a few from each version,
    who represent its columns, attribute values and origin.
    """
    speakers_by_version = read_speakers_by_version(lab, versions).values()
    all_ids = pd.concat(speakers_by_version, ignore_index=True)
    related_ids = set(all_ids[is_in(normalize_ids(all_ids), normalize_ids(ids))])
    related_ids.update(
        name for rename in read_lineage(lab, versions).renames for name in (rename.old, rename.new)
    )
    for speakers in speakers_by_version:
        related_ids.update(speakers.head(max(1, _REPRESENTATIVE_SPEAKERS // len(versions))))
    return read_snapshot(lab, len(versions), sorted(related_ids))


def match_erased_ids(versions: Sequence[VersionManifest], ids: pd.Series) -> pd.Series:
    """Mark the `ids` that are a spelling of an ID that one of `versions` erased."""
    hashes = collect_erased_hashes(versions)
    hashes.update(key for version in versions if version.erased for key in version.resembling)
    is_match = pd.Series(False, ids.index)
    if hashes:
        for spellings in (ids, normalize_ids(ids), normalize_format_1_ids(ids)):
            is_match |= spellings.map(partial(hash_speaker_id, versions[0].salt)).isin(hashes)
    return is_match


def find_erased_ids(lab: Lab, ids: Iterable[str]) -> list[str]:
    """Return the `ids` that are a spelling of an erased speaker's ID, and are not another speaker's."""
    candidates = pd.Series(list(ids), dtype="str")
    matches = candidates[match_erased_ids(load_versions(lab), candidates)].tolist() if len(candidates) else []
    return sorted(set(matches) - set(list_speaker_ids(lab))) if matches else []
