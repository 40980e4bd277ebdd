"""Merging new codings into existing ones, with detection of conflicts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from clicklr.schemas.cells import is_in, to_numbers, to_text
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.tables import codings
from clicklr.tables.codings import CODING_KEY, FILE, ROW
from clicklr.tables.columns import SECONDS_PER_ROW
from clicklr.tables.recording_checks import describe_rows, format_coding
from clicklr.tables.sessions import normalize_sessions
from lr_core.arrays import Bools, Ints, concatenate_ranges

_CONFLICT_COLUMNS = [*CODING_KEY, "minute", "column", "old", "new", FILE, ROW, "OLD_FILE", "UNIT"]


@dataclass(frozen=True)
class MergeOutcome:
    """The result of `merge_codings`. The counts are numbers of codings."""

    rows: pd.DataFrame
    """All rows of each added or changed coding. A cell that is null in the new table has its old value."""
    conflicts: pd.DataFrame
    """One row per cell whose `old` and `new` values differ. One of them is null if the lengths differ.

    `minute` is the cell's position, and `UNIT` says whether that counts minutes or utterances."""
    added_count: int
    changed_count: int
    unchanged_count: int


def _take_cells(table: pd.DataFrame, name: str, row_indices: Ints) -> pd.Series:
    """Take column `name` at `row_indices`, with null for index -1 and for a missing column."""
    if name not in table:
        return pd.Series(np.full(len(row_indices), np.nan))
    return pd.Series(table[name].array.take(row_indices, allow_fill=True))


def _to_common_type(old: pd.Series, new: pd.Series) -> tuple[pd.Series, pd.Series]:
    return (to_text(old), to_text(new)) if codings.is_text(old) or codings.is_text(new) else (old, new)


def mark_conflicts(old: pd.Series, new: pd.Series) -> Bools:
    """Mark the positions where `old` and `new` are both non-null and differ."""
    old, new = _to_common_type(old, new)
    return (old.notna() & new.notna() & (old != new)).to_numpy()


def to_comparable(name: str, cells: pd.Series) -> pd.Series:
    """Normalize the `cells` of column `name`, if it has several spellings for one value."""
    return normalize_sessions(cells) if name == "session" else cells


def _take_seconds(table: pd.DataFrame, row_indices: Ints) -> pd.Series:
    """Take the row lengths at `row_indices`. A blank is a whole minute, and conflicts with a part."""
    return (
        to_numbers(_take_cells(table, "seconds", row_indices)).fillna(SECONDS_PER_ROW).where(row_indices >= 0)
    )


def _align_minutes(pairs: pd.DataFrame) -> tuple[Ints, Ints, Ints, Ints]:
    """Outer-join the old and new coding of each of `pairs` on the minute number.

    Return the pair index, minute, old row index and new row index. A row index is -1 for a missing minute.
    """
    first_minutes = np.minimum(pairs["minute"], pairs["minute_old"]).to_numpy(np.int64)
    end_minutes = np.maximum(pairs["minute"] + pairs["minutes"], pairs["minute_old"] + pairs["minutes_old"])
    lengths = end_minutes.to_numpy(np.int64) - first_minutes
    pair_index = np.repeat(np.arange(len(pairs)), lengths)
    minute = concatenate_ranges(first_minutes, lengths)

    def find_rows(suffix: str) -> Ints:
        start_row, first_minute, length = (
            pairs[name + suffix].to_numpy(np.int64)[pair_index] for name in ("START", "minute", "minutes")
        )
        is_present = (minute >= first_minute) & (minute < first_minute + length)
        return np.where(is_present, start_row + minute - first_minute, -1)

    return pair_index, minute, find_rows("_old"), find_rows("")


def _describe_addition(new: pd.DataFrame) -> MergeOutcome:
    """Return the outcome of a merge in which every coding of `new` is added."""
    coding_count = int(codings.mark_group_starts(new).sum())
    return MergeOutcome(new, pd.DataFrame(columns=_CONFLICT_COLUMNS), coding_count, 0, 0)


def merge_codings(old: pd.DataFrame, new: pd.DataFrame) -> MergeOutcome:
    """Compare the sorted long tables `old` and `new`, in each of which a coding occurs once."""
    if len(old):
        old = old[is_in(old["speaker"].fillna(""), new["speaker"].fillna(""))]
    if old.empty:
        return _describe_addition(new)
    position = codings.get_position_column(new)
    old_summary = codings.summarize_codings(old[[*CODING_KEY, position]])
    new_summary = codings.summarize_codings(new[[*CODING_KEY, position, FILE, ROW]])
    pairs = new_summary.merge(old_summary, on=CODING_KEY, suffixes=("", "_old"))
    pairs = pairs.rename(columns={position: "minute", f"{position}_old": "minute_old"})
    if pairs.empty:
        return _describe_addition(new)

    pair_index, minute, old_rows, new_rows = _align_minutes(pairs)
    locations = pairs[[*CODING_KEY, FILE, ROW]].take(pair_index).reset_index(drop=True)
    source_rows = _take_cells(new, ROW, new_rows).fillna(locations[ROW]).astype("int64")
    locations = locations.assign(minute=minute, ROW=source_rows)
    old_files = _take_cells(old, FILE, pairs["START_old"].to_numpy(np.int64)[pair_index])
    is_unmatched = (old_rows < 0) != (new_rows < 0)

    merged_columns, conflicts, is_row_changed = {}, [], is_unmatched.copy()
    data_columns = dict.fromkeys(codings.list_data_columns(new) + codings.list_data_columns(old))
    for name in (*data_columns, "session", "time_base"):
        before, after = _to_common_type(_take_cells(old, name, old_rows), _take_cells(new, name, new_rows))
        if name == "seconds" and position == "minute":
            before, after = _take_seconds(old, old_rows), _take_seconds(new, new_rows)
        old_values, new_values = to_comparable(name, before), to_comparable(name, after)
        is_conflict = mark_conflicts(old_values, new_values)
        if name in data_columns:
            is_conflict = is_conflict | is_unmatched & (before.notna() | after.notna()).to_numpy()
        is_row_changed |= is_conflict | (old_values.isna() & new_values.notna()).to_numpy()
        merged_columns[name] = after.fillna(before)
        conflicts.append(
            locations[is_conflict].assign(
                column=name,
                UNIT=position,
                OLD_FILE=old_files[is_conflict],
                old=to_text(before[is_conflict]),
                new=to_text(after[is_conflict]),
            )
        )

    is_pair_changed = np.bincount(pair_index, is_row_changed) > 0
    merged = pd.concat([locations.rename(columns={"minute": position}), pd.DataFrame(merged_columns)], axis=1)
    changed_rows = merged[is_pair_changed[pair_index] & (new_rows >= 0)]
    is_added = np.ones(len(new), dtype=bool)
    is_added[new_rows[new_rows >= 0]] = False
    return MergeOutcome(
        rows=codings.sort_table(codings.concat_tables([new[is_added], changed_rows])),
        conflicts=pd.concat(conflicts, ignore_index=True)[_CONFLICT_COLUMNS],
        added_count=len(new_summary) - len(pairs),
        changed_count=int(is_pair_changed.sum()),
        unchanged_count=int((~is_pair_changed).sum()),
    )


def _describe_conflict(row: pd.Series) -> Problem:
    origin = f"in {row['OLD_FILE']}" if pd.notna(row["OLD_FILE"]) else "in the population"
    coding, position = format_coding(row), f"{row['UNIT']} {row['minute']}"
    article = "an" if row["UNIT"] == "utterance" else "a"
    if pd.isna(row["new"]):
        return Problem(
            f"{coding} is shorter than {origin}, where it has {article} {position}", code="conflict"
        )
    if pd.isna(row["old"]):
        return Problem(f"{coding} is longer than {origin}, where it has no {position}", code="conflict")
    values = f"{quote_value(row['new'])} here conflicts with {quote_value(row['old'])} {origin}"
    return Problem(f"{values} ({coding}, {position})", column=row["column"], code="conflict")


def describe_conflicts(conflicts: pd.DataFrame) -> list[Problem]:
    """Report the first of the `conflicts` of each coding."""
    return describe_rows(conflicts.drop_duplicates(CODING_KEY), _describe_conflict)


def upsert_codings(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Add the codings of `new` to `old`, replacing those that have the same key."""
    if old.empty or new.empty:
        return new if old.empty else old
    table = codings.concat_tables([old.assign(IS_NEW=0), new.assign(IS_NEW=1)])
    summary = codings.summarize_codings(table, [*CODING_KEY, "IS_NEW"])
    return codings.take_codings(table, summary.drop_duplicates(CODING_KEY, keep="last")).drop(
        columns="IS_NEW"
    )


def merge_files(table: pd.DataFrame) -> pd.DataFrame:
    """Merge `table`, the concatenated long tables of several files, which must agree on shared codings."""
    if codings.mark_group_starts(table, [FILE]).sum() < 2:
        return table
    summary = codings.summarize_codings(table, [*CODING_KEY, FILE])
    merged = table[:0]
    # The n-th group holds the n-th occurrence of each coding, so its keys are unique.
    for _, occurrences in summary.groupby(summary.groupby(CODING_KEY, dropna=False).cumcount()):
        outcome = merge_codings(merged, codings.take_codings(table, occurrences))
        if len(outcome.conflicts):
            advice = Problem("Give a second recording a different name, and a second coder's counts a coder.")
            raise InputError([*describe_conflicts(outcome.conflicts), advice])
        merged = upsert_codings(merged, outcome.rows)
    return merged
