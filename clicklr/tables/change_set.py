"""Changes to a population's tables, as added, removed and renamed keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

from clicklr.schemas.cells import is_in, to_text
from clicklr.schemas.version_tables import (
    STORED_DISTINCT_SCHEMA,
    STORED_REMOVED_SCHEMA,
    STORED_RENAMED_SCHEMA,
)
from clicklr.tables import codings
from clicklr.tables.attributes import create_empty_attributes
from clicklr.tables.codings import CODING_KEY, FIRST_VERSION, RANK, RECORDING_KEY, VERSION
from clicklr.tables.merging import upsert_codings
from lr_core.arrays import Bools

MINUTES, UTTERANCES, ATTRIBUTES = "minutes", "utterances", "attributes"
LONG_TABLES = (MINUTES, UTTERANCES)
TABLE_KEYS = {MINUTES: CODING_KEY, UTTERANCES: CODING_KEY, ATTRIBUTES: ["speaker", "attribute"]}
"""The columns that identify the unit of change in each table: a coding or an attribute."""
REMOVED_COLUMNS = list(STORED_REMOVED_SCHEMA.columns)
RENAMED_COLUMNS = list(STORED_RENAMED_SCHEMA.columns)
DISTINCT_COLUMNS = list(STORED_DISTINCT_SCHEMA.columns)

type PopulationTables = Mapping[str, pd.DataFrame]
"""The tables of a population, by the names in `TABLE_KEYS`."""


@cache
def _build_empty_text_table(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns), dtype="str")


def create_text_table(columns: Sequence[str], *parts: pd.DataFrame) -> pd.DataFrame:
    """Concatenate `columns` of `parts` as text, with null for a missing column."""
    tables = [part.reindex(columns=columns).astype("str") for part in parts if len(part)]
    return (
        pd.concat(tables, ignore_index=True) if tables else _build_empty_text_table(*columns).copy(deep=False)
    )


def create_empty_tables() -> dict[str, pd.DataFrame]:
    return {
        MINUTES: codings.create_empty_table(),
        UTTERANCES: codings.create_empty_table("utterance"),
        ATTRIBUTES: create_empty_attributes(),
    }


@dataclass(frozen=True)
class ChangeSet:
    """What one version changes. Every ingest, correction and withdrawal is expressed as one."""

    added: PopulationTables = field(default_factory=dict, repr=False)
    """All rows of each added or overwritten key. Long tables have passed through `add_version_columns`."""
    removed: pd.DataFrame = field(default_factory=lambda: create_text_table(REMOVED_COLUMNS), repr=False)
    renamed: pd.DataFrame = field(default_factory=lambda: create_text_table(RENAMED_COLUMNS), repr=False)
    """Links keys in `removed` to keys in `added`, so that a speaker can be followed across versions."""
    overwritten: pd.DataFrame = field(default_factory=lambda: create_text_table(REMOVED_COLUMNS), repr=False)
    """The keys in `added` whose stored values change, as opposed to gaining a column."""
    replaced_cells: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    distinct: pd.DataFrame | None = field(default=None, repr=False)
    """All pairs that are declared distinct after this version, or None if they do not change."""
    withdrawn: Mapping[str, int] = field(default_factory=dict)
    """The hash of each speaker to withdraw, and the first version that held their data."""
    reinstated: Sequence[str] = ()
    """The hash of each speaker whose withdrawal ends."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Number of changes of each kind, for the manifest."""

    @property
    def is_empty(self) -> bool:
        has_rows = any(len(table) for table in (*self.added.values(), self.removed))
        return not (has_rows or self.withdrawn or self.reinstated or self.distinct is not None)

    @property
    def speakers(self) -> pd.Series:
        """IDs of the speakers who gain or lose a key."""
        return list_speakers(*self.added.values(), self.removed)


def list_speakers(*tables: pd.DataFrame) -> pd.Series:
    """List the distinct speaker IDs in `tables`."""
    # A speaker's rows are usually adjacent, and comparing neighbours is faster than hashing every row.
    ids = [
        to_text(table["speaker"][codings.mark_group_starts(table, ["speaker"])].drop_duplicates())
        for table in [table for table in tables if len(table)] or tables[:1]
    ]
    return (
        pd.concat(ids, ignore_index=True).drop_duplicates() if len(ids) > 1 else ids[0].reset_index(drop=True)
    )


def select_speakers(tables: PopulationTables, speakers: Sequence[str] | pd.Series) -> dict[str, pd.DataFrame]:
    ids = pd.Series(speakers, dtype="str")
    return {
        name: table[is_in(table["speaker"], ids)].reset_index(drop=True) for name, table in tables.items()
    }


def list_keys(tables: PopulationTables) -> pd.DataFrame:
    """List the distinct keys in `tables`, with the columns `REMOVED_COLUMNS`."""
    parts = [
        table[TABLE_KEYS[name]].drop_duplicates().assign(table=name)
        for name, table in tables.items()
        if len(table)
    ]
    return create_text_table(REMOVED_COLUMNS, *parts)


def match_rows(table: pd.DataFrame, keys: pd.DataFrame, on: Sequence[str]) -> Bools:
    """Mark the rows of `table` that equal a row of `keys` in the columns `on`. Null equals null."""
    is_match = np.array(is_in(table[on[0]], keys[on[0]]))
    if not is_match.any():
        return is_match
    candidates = table.loc[is_match, list(on)]
    merged = candidates.merge(keys[list(on)].drop_duplicates(), how="left", indicator=True)
    is_match[is_match] = (merged["_merge"] == "both").to_numpy()
    return is_match


def match_keys(table_name: str, table: pd.DataFrame, keys: pd.DataFrame) -> Bools:
    """Mark the rows of `table` whose key is among the `keys` for `table_name`."""
    return match_rows(table, keys[keys["table"] == table_name], TABLE_KEYS[table_name])


def select_keys(tables: PopulationTables, keys: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        name: table[match_keys(name, table, keys)].reset_index(drop=True) for name, table in tables.items()
    }


def find_different_keys(first: PopulationTables, second: PopulationTables) -> pd.DataFrame:
    """List the keys whose rows differ between `first` and `second`, or that only one of them has."""
    unmatched_rows = {}
    for name in TABLE_KEYS:
        rows = codings.concat_tables([first[name], second[name]])
        rows = rows.drop(columns=[VERSION, FIRST_VERSION, RANK], errors="ignore")
        unmatched_rows[name] = rows.drop_duplicates(keep=False)
    return list_keys(unmatched_rows)


def rank_stored_codings(table: pd.DataFrame) -> pd.DataFrame:
    """Fold each coding's first version into its rank, so that rewriting `table` keeps the default coding."""
    summary = codings.summarize_codings(table)
    ranks = summary.sort_values([FIRST_VERSION, RANK]).groupby(RECORDING_KEY).cumcount().sort_index()
    return table.assign(**{RANK: np.repeat(ranks.to_numpy(), summary["minutes"])})


def add_version_columns(
    rows: pd.DataFrame, stored: pd.DataFrame, version_number: int, summary: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Complete the sorted `rows` as they will be read back after `version_number` is committed.

    `summary` has each coding's RANK, if `rows` do not. A coding in `stored` keeps its first version and rank.
    """
    if summary is None:
        summary = codings.summarize_codings(rows[[*CODING_KEY, RANK]])
    priority = pd.DataFrame({FIRST_VERSION: version_number, RANK: summary[RANK]})
    if (is_related := is_in(stored["speaker"], summary["speaker"])).any():
        stored_summary = codings.summarize_codings(stored[is_related])
        stored_priority = summary[CODING_KEY].merge(stored_summary, how="left", on=CODING_KEY)
        priority = stored_priority[[FIRST_VERSION, RANK]].fillna(priority)
    columns = {
        name: pd.Series(np.repeat(values.to_numpy(np.int64), summary["minutes"]), rows.index, copy=False)
        for name, values in priority.items()
    }
    return rows.assign(**{VERSION: version_number}, **columns)


def apply_change_set(tables: PopulationTables, changes: ChangeSet) -> dict[str, pd.DataFrame]:
    """Return `tables` without the keys that `changes` removes, and with the rows that it adds."""
    result = {}
    for name, table in tables.items():
        if len(changes.removed):
            table = table[~match_keys(name, table, changes.removed)].reset_index(drop=True)
        added = changes.added.get(name, table[:0])
        if name == ATTRIBUTES and added.empty:
            result[name] = table.reset_index(drop=True)
        elif name == ATTRIBUTES:
            table = codings.concat_tables([table, added[table.columns]])
            result[name] = table.drop_duplicates(TABLE_KEYS[name], keep="last")
        else:
            result[name] = upsert_codings(table, added)
    return result
