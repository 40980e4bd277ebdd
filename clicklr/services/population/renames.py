"""The changes that move a speaker's data to another ID."""

from collections.abc import Mapping

import pandas as pd

from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.services.population.checks import raise_problems
from clicklr.services.population.distinct import merge_distinct_pairs
from clicklr.storage.population.snapshots import PopulationSnapshot
from clicklr.tables import codings
from clicklr.tables.change_set import (
    ATTRIBUTES,
    LONG_TABLES,
    RENAMED_COLUMNS,
    ChangeSet,
    PopulationTables,
    add_version_columns,
    create_text_table,
    find_different_keys,
    list_keys,
    rank_stored_codings,
    select_speakers,
)


def _choose_recording_names(moved: PopulationTables, existing: PopulationTables) -> dict[str, str | None]:
    """Map each recording in `moved` to a name that is free in `existing`, or None if the data are equal."""
    moved_names, existing_names = (
        set(list_keys(tables)["recording"].dropna()) for tables in (moved, existing)
    )
    different_names = set(find_different_keys(moved, existing)["recording"])
    new_names: dict[str, str | None] = {}
    for name in sorted(moved_names):
        new_name, number = name, 1
        while new_name in existing_names or (number > 1 and new_name in moved_names):
            number += 1
            new_name = f"{name} ({number})"
        new_names[name] = new_name if name in different_names else None
    return new_names


def _check_attributes_agree(moved: pd.DataFrame, existing: pd.DataFrame, old: str, new: str) -> None:
    merged = moved.merge(existing, on="attribute", suffixes=("_old", "_new"))
    problems = [
        Problem(
            f"{quote_value(old)} has {row.attribute} {quote_value(row.value_old)}, "
            f"but {quote_value(new)} has {quote_value(row.value_new)}"
        )
        for row in merged[merged["value_old"] != merged["value_new"]].itertuples()
    ]
    remedy = "If they are one person, first correct the attribute with `clicklr ingest --speakers --replace`."
    raise_problems(problems, remedy, "conflict")


def _rename_distinct_pairs(
    distinct: pd.DataFrame, old: str, new: str, new_names: Mapping[str, str | None]
) -> pd.DataFrame | None:
    if not distinct[["speaker", "other_speaker"]].eq(old).any(axis=None):
        return None
    distinct = distinct.copy()
    for prefix in ("", "other_"):
        is_moved, recordings = distinct[f"{prefix}speaker"] == old, distinct[f"{prefix}recording"]
        renamed_recordings = recordings.map(new_names).astype("str").fillna(recordings)
        distinct[f"{prefix}recording"] = recordings.mask(is_moved, renamed_recordings)
        distinct.loc[is_moved, f"{prefix}speaker"] = new
    return merge_distinct_pairs(distinct)


def compute_rename(stored: PopulationSnapshot, old: str, new: str) -> tuple[ChangeSet, list[Problem]]:
    """Move all data of `old` to `new`, which may exist. Return the changes, and a warning per name clash."""
    source, existing = select_speakers(stored.tables, [old]), select_speakers(stored.tables, [new])
    moved = {name: table.assign(speaker=new).astype({"speaker": "str"}) for name, table in source.items()}
    _check_attributes_agree(moved[ATTRIBUTES], existing[ATTRIBUTES], old, new)
    new_names = _choose_recording_names(moved, existing)
    added = {
        ATTRIBUTES: moved[ATTRIBUTES][~moved[ATTRIBUTES]["attribute"].isin(existing[ATTRIBUTES]["attribute"])]
    }
    for name in LONG_TABLES:
        rows = rank_stored_codings(moved[name])
        rows = rows.assign(recording=rows["recording"].map(new_names).astype("str")).dropna(
            subset="recording"
        )
        added[name] = add_version_columns(codings.sort_table(rows), existing[name], len(stored.versions) + 1)

    recordings = pd.DataFrame(new_names.items(), columns=["recording", "new_recording"]).dropna()
    whole_speaker = pd.DataFrame(index=[0])
    renamed = create_text_table(RENAMED_COLUMNS, whole_speaker, recordings, added[ATTRIBUTES])
    warnings = [
        Problem(
            f"Both speakers had a recording {quote_value(name)}. "
            + (
                f"That of {quote_value(old)} is now {quote_value(new_name)}. Withdraw it if it is a copy."
                if new_name
                else "Its data were equal, so it is stored once."
            )
        )
        for name, new_name in new_names.items()
        if new_name != name
    ]
    changes = ChangeSet(
        added=added,
        removed=list_keys(source),
        renamed=renamed.assign(speaker=old, new_speaker=new),
        distinct=_rename_distinct_pairs(stored.distinct, old, new, new_names),
        counts={"renamed": 1},
    )
    return changes, warnings
