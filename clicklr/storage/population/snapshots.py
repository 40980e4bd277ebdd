"""Reconstruction of the population at one version from the changes in all versions up to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from clicklr.schemas.cells import is_in
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.files import check_files
from clicklr.storage.lab import Lab
from clicklr.storage.population.table_files import DISTINCT, REMOVED, get_table_filename, read_version_table
from clicklr.storage.population.versions import collect_withdrawn_hashes, get_version_directory, load_versions
from clicklr.tables import codings
from clicklr.tables.change_set import (
    ATTRIBUTES,
    DISTINCT_COLUMNS,
    LONG_TABLES,
    MINUTES,
    TABLE_KEYS,
    UTTERANCES,
    ChangeSet,
    PopulationTables,
    apply_change_set,
    create_empty_tables,
    create_text_table,
    list_speakers,
)
from clicklr.tables.codings import CODING_KEY, FIRST_VERSION, RANK, VERSION
from clicklr.tables.speaker_hashes import hash_speaker_id
from lr_core.arrays import Bools


@dataclass(frozen=True)
class PopulationSnapshot:
    """All codings, transcripts and speaker attributes of the population at one version.

    A withdrawal hides a speaker's rows but does not remove them, so that corrections still apply to them
    and a reinstatement shows them again.
    """

    versions: Sequence[VersionManifest] = ()
    """That version and all earlier ones."""
    all_tables: PopulationTables = field(default_factory=create_empty_tables, repr=False)
    """The tables with the rows of withdrawn speakers."""
    distinct: pd.DataFrame = field(default_factory=lambda: create_text_table(DISTINCT_COLUMNS), repr=False)
    withdrawn_hashes: Collection[str] = ()
    is_partial: bool = False
    """If True, the tables have only some of the speakers, each with all their rows."""

    @property
    def salt(self) -> str:
        return self.versions[0].salt

    @cached_property
    def all_speakers(self) -> pd.Series:
        return list_speakers(*self.all_tables.values())

    @cached_property
    def withdrawn_speakers(self) -> pd.Series:
        return self.all_speakers[self.match_speaker_hashes(self.all_speakers, self.withdrawn_hashes)]

    @cached_property
    def speakers(self) -> pd.Series:
        """ID of each speaker who has a recording or an attribute, and is not withdrawn."""
        return self.all_speakers[~is_in(self.all_speakers, self.withdrawn_speakers)]

    @cached_property
    def tables(self) -> PopulationTables:
        """The tables without the rows of withdrawn speakers."""
        if not self.withdrawn_hashes or self.withdrawn_speakers.empty:
            return self.all_tables
        return {
            name: table[~is_in(table["speaker"], self.withdrawn_speakers)].reset_index(drop=True)
            for name, table in self.all_tables.items()
        }

    @cached_property
    def default_codings(self) -> PopulationTables:
        """For each long table, the summary of the coding of each recording that was ingested first."""
        columns = [*CODING_KEY, FIRST_VERSION, RANK]
        return {
            name: codings.select_codings(codings.summarize_codings(self.tables[name][columns]))
            for name in LONG_TABLES
        }

    @property
    def table(self) -> pd.DataFrame:
        return self.tables[MINUTES]

    @property
    def utterances(self) -> pd.DataFrame:
        return self.tables[UTTERANCES]

    @property
    def attributes(self) -> pd.DataFrame:
        return self.tables[ATTRIBUTES]

    def match_speaker_hashes(self, speakers: pd.Series, speaker_hashes: Collection[str]) -> Bools:
        """Return a mask of the `speakers` whose hash is in `speaker_hashes`."""
        if not speaker_hashes:
            return np.zeros(len(speakers), dtype=bool)
        codes, unique_ids = speakers.factorize()
        salt, hash_set = self.salt, set(speaker_hashes)
        is_match = [hash_speaker_id(salt, speaker) in hash_set for speaker in unique_ids.tolist()]
        return np.array(is_match, dtype=bool)[codes]

    def apply_changes(self, changes: ChangeSet) -> Self:
        """Return the population that results from `changes`. Its `versions` are those before the change."""
        return replace(
            self,
            all_tables=apply_change_set(self.all_tables, changes),
            distinct=self.distinct if changes.distinct is None else changes.distinct,
            withdrawn_hashes={*self.withdrawn_hashes, *changes.withdrawn} - set(changes.reinstated),
        )


def _read_revisions(
    lab: Lab, versions: Sequence[VersionManifest], table_name: str, speakers: Sequence[str] | None
) -> list[pd.DataFrame]:
    """Read `table_name` from each of `versions` that has it, adding the column `VERSION`."""
    return [
        read_version_table(get_version_directory(lab, version.number), table_name, speakers).assign(
            **{VERSION: version.number}
        )
        for version in versions
        if get_table_filename(table_name) in version.files
    ]


def _drop_removed(revisions: pd.DataFrame, removals: Sequence[pd.DataFrame], table_name: str) -> pd.DataFrame:
    """Drop the `revisions` whose key a later version in `removals` removed from `table_name`."""
    if not removals:
        return revisions
    key, removed = TABLE_KEYS[table_name], pd.concat(removals)
    last_removals = removed[removed["table"] == table_name].drop_duplicates(key, keep="last")
    removal_versions = revisions[key].merge(last_removals, how="left", on=key)[VERSION].fillna(0)
    return revisions[revisions[VERSION].to_numpy() > removal_versions.to_numpy()]


def _combine_long_tables(
    tables: Sequence[pd.DataFrame], removals: Sequence[pd.DataFrame], table_name: str
) -> pd.DataFrame:
    """Take each coding's last revision in `tables`, with the version of its first since any removal."""
    table = codings.concat_tables(tables)
    if len(tables) == 1 and not removals:  # A single table is sorted and has one revision per coding.
        return table.assign(**{FIRST_VERSION: table[VERSION]})
    revisions = codings.summarize_codings(table[[*CODING_KEY, VERSION]], [*CODING_KEY, VERSION])
    revisions = codings.sort_table(_drop_removed(revisions, removals, table_name), CODING_KEY)
    is_first = codings.mark_group_starts(revisions)
    latest = revisions[np.roll(is_first, -1)]
    first_versions = np.repeat(revisions[VERSION][is_first].to_numpy(), latest["minutes"])
    table = table.take(codings.get_row_indices(latest)).reset_index(drop=True)
    return table.assign(**{FIRST_VERSION: first_versions})


def read_distinct_table(lab: Lab, versions: Sequence[VersionManifest]) -> pd.DataFrame:
    """Read the pairs that are declared distinct as of the last of `versions`."""
    filename = get_table_filename(DISTINCT)
    for version in reversed(versions):
        if filename in version.files:
            directory = get_version_directory(lab, version.number)
            check_files(directory, [filename])
            return read_version_table(directory, DISTINCT)
    return create_text_table(DISTINCT_COLUMNS)


def read_snapshot(
    lab: Lab, version_number: int | None = None, speakers: Sequence[str] | None = None
) -> PopulationSnapshot:
    """Read the population at `version_number` (default: the latest), verifying every file's hash.

    If `speakers` is given, only their rows are read.
    """
    versions = load_versions(lab)[:version_number]
    for version in versions:
        check_files(get_version_directory(lab, version.number))
    tables, removals = create_empty_tables(), _read_revisions(lab, versions, REMOVED, speakers)
    for name in LONG_TABLES:
        if revisions := _read_revisions(lab, versions, name, speakers):
            tables[name] = _combine_long_tables(revisions, removals, name)
    if revisions := _read_revisions(lab, versions, ATTRIBUTES, speakers):
        attributes = _drop_removed(codings.concat_tables(revisions), removals, ATTRIBUTES).drop(
            columns=VERSION
        )
        tables[ATTRIBUTES] = attributes.drop_duplicates(TABLE_KEYS[ATTRIBUTES], keep="last")
    distinct = read_distinct_table(lab, versions)
    return PopulationSnapshot(
        versions, tables, distinct, set(collect_withdrawn_hashes(versions)), speakers is not None
    )
