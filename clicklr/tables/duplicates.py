"""Detection of speakers and recordings that occur twice in a population."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from clicklr.schemas.cells import decode_columns, is_in, list_unique_values, to_numbers
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.schemas.limits import MAX_COUNT
from clicklr.tables import codings
from clicklr.tables.codings import FILE, RECORDING_KEY, ROW, VERSION
from clicklr.tables.ids import IGNORED_ID_DIFFERENCES, normalize_ids
from clicklr.tables.recording_checks import describe_rows, format_coding
from lr_core.arrays import Bools
lazy from lr_core.diagnostics.copies import find_copies
lazy from lr_core.samples import Samples

MAX_WARNING_COUNT = 10
MIN_SEARCHED_MINUTES = 4
MAX_SEARCHED_MINUTES = 50_000
"""Bounds the time of the early warning of copies. Every run searches its whole population."""


def _make_warnings(messages: Sequence[str], total_count: int, code: str) -> list[Problem]:
    warnings = [Problem(message, code=code) for message in messages]
    if total_count > len(messages):
        warnings.append(Problem(f"and {total_count - len(messages):,} more like this", code=code))
    return warnings


def find_id_collisions(
    rows: pd.DataFrame, known_ids: pd.Series | None = None, distinct_groups: Iterable[Collection[str]] = ()
) -> list[Problem]:
    """Report each new speaker in `rows` whose id normalizes like another new id or one of `known_ids`.

    Two ids that are in one of `distinct_groups` do not collide.
    """
    known_ids = pd.Series(dtype="str") if known_ids is None else known_ids.dropna().drop_duplicates()
    if known_ids.empty and not codings.mark_group_starts(rows, ["speaker"])[1:].any():
        return []
    new_rows = rows[["speaker", FILE, ROW]].dropna().drop_duplicates("speaker")
    new_rows = new_rows[~is_in(new_rows["speaker"], known_ids)]
    if new_rows.empty:
        return []
    ids = pd.concat([known_ids.to_frame("speaker"), new_rows], ignore_index=True)
    ids["KEY"] = normalize_ids(ids["speaker"])
    is_suspect = ids["KEY"].duplicated(keep=False)
    if not is_suspect.any():
        return []
    declared_pairs = {(first, second) for group in distinct_groups for first in group for second in group}
    earlier_ids: dict[str, list[str]] = {}
    other_ids = {}
    for index, speaker, key in ids.loc[is_suspect, ["speaker", "KEY"]].itertuples():
        spellings = earlier_ids.setdefault(key, [])
        other_id = next((other for other in spellings if (speaker, other) not in declared_pairs), None)
        if other_id is not None and index >= len(known_ids):
            other_ids[index] = other_id
        spellings.append(speaker)
    return describe_rows(
        ids.loc[list(other_ids)].assign(OTHER=list(other_ids.values())),
        lambda row: Problem(
            f"the ids {quote_value(row['speaker'])} and {quote_value(row['OTHER'])} "
            f"differ only by {IGNORED_ID_DIFFERENCES}",
            column="speaker",
            code="similar_ids",
        ),
    )


def find_similar_names(description: str, names: pd.DataFrame, is_new: Bools) -> list[Problem]:
    """Warn of values in the last column of `names` that normalize to one id, if one of them `is_new`.

    Only rows that are equal in the other columns are compared. Each message starts with `description`.
    """
    *group_columns, name_column = names.columns
    unique_names = list_unique_values(names[name_column]).dropna()
    if len(unique_names) < 2:
        return []
    normalized = normalize_ids(unique_names)
    if normalized.is_unique:
        return []
    names = decode_columns(names)
    is_suspect = is_in(names[name_column], unique_names[normalized.duplicated(keep=False)])
    rows = names[is_suspect].assign(KEY=normalize_ids(names[name_column][is_suspect]), NEW=is_new[is_suspect])
    groups = rows.groupby([*group_columns, "KEY"]).agg(
        spelling_count=(name_column, "nunique"), has_new=("NEW", "any")
    )
    collisions = groups[(groups["spelling_count"] > 1) & groups["has_new"]].reset_index()
    messages = [
        f"{description} {' and '.join(map(quote_value, sorted(set(group[name_column]))))} "
        f"differ only by {IGNORED_ID_DIFFERENCES}, and are treated as distinct"
        for _, group in rows.merge(collisions[:MAX_WARNING_COUNT]).groupby([*group_columns, "KEY"])
    ]
    return _make_warnings(messages, len(collisions), "similar_names")


def _select_search_scope(summary: pd.DataFrame) -> pd.DataFrame:
    """Select all codings of `summary` or, if they are too many, those of the speakers with a NEW one."""
    if summary["minutes"][summary["NEW"]].sum() > MAX_SEARCHED_MINUTES:
        return summary[:0]
    if summary["minutes"].sum() > MAX_SEARCHED_MINUTES:
        summary = summary[is_in(summary["speaker"], summary["speaker"][summary["NEW"]])]
    return summary if summary["minutes"].sum() <= MAX_SEARCHED_MINUTES else summary[:0]


def _find_copied_counts(table: pd.DataFrame, summary: pd.DataFrame, features: Sequence[str]) -> list[Problem]:
    """Warn of codings in `summary`, marked in its column NEW, that share speech with another one."""
    if not any(name in table for name in features) or (summary["minutes"] >= MIN_SEARCHED_MINUTES).sum() < 2:
        return []
    summary = decode_columns(codings.select_codings(_select_search_scope(summary)))
    has_feature = {name: to_numbers(summary[name]).notna() for name in features if name in summary}
    shared_features = tuple(name for name, mask in has_feature.items() if mask[summary["NEW"]].all())
    if not shared_features:
        return []
    summary = summary[np.all([has_feature[name] for name in shared_features], axis=0)]
    summary = summary[summary["minutes"] >= MIN_SEARCHED_MINUTES].reset_index(drop=True)
    is_new = summary["NEW"].to_numpy()
    if len(summary) < 2 or not is_new.any():
        return []
    rows = table[list(shared_features)].take(codings.get_row_indices(summary))
    values = rows.apply(to_numbers).fillna(0).clip(0, MAX_COUNT).to_numpy(float)
    speaker_index = codings.compute_group_index(summary, ["speaker"])
    samples = Samples(values, summary["minutes"].to_numpy(), speaker_index, shared_features)
    copies = find_copies(samples, shared_features, is_new=is_new)
    copies = copies.take(is_new[copies.first] | is_new[copies.second])
    messages = []
    for first, second, length in islice(
        zip(copies.first, copies.second, copies.length, strict=True), MAX_WARNING_COUNT
    ):
        copy, original = (second, first) if is_new[second] else (first, second)
        messages.append(
            f"{format_coding(summary.loc[copy, RECORDING_KEY])} matches {length} minutes of "
            f"{format_coding(summary.loc[original, RECORDING_KEY])}. It may be a duplicate"
        )
    return _make_warnings(messages, len(copies), "repeated_counts")


def find_suspected_duplicates(table: pd.DataFrame, features: Sequence[str], version: int) -> list[Problem]:
    """Warn of similar names and repeated counts that `version` adds to the population `table`."""
    summary = codings.summarize_codings(table.drop(columns=["session", "time_base"]))
    is_new = (summary[VERSION] == version).to_numpy()
    warnings = find_similar_names("the recordings", summary[RECORDING_KEY], is_new)
    warnings += find_similar_names("the coders", summary[["coder"]], is_new)
    for name in codings.list_data_columns(table):
        if codings.is_text(summary[name]) and name != "text":
            values = summary[[name]].set_axis(["value"], axis=1)
            warnings += find_similar_names(f"the {name} values", values, is_new)
    return warnings + _find_copied_counts(table, summary.assign(NEW=is_new), features)
