"""Resolution of missing recording and coder names against the stored population."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clicklr.schemas.cells import decode_columns, is_in
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.tables import codings
from clicklr.tables.codings import CODING_KEY, FILE, FIRST_VERSION, RECORDING_KEY, ROW
from clicklr.tables.merging import mark_conflicts, to_comparable
from clicklr.tables.recording_checks import describe_rows
from lr_core.arrays import Bools, concatenate_ranges

DEFAULT_RECORDING_NAME = "1"


def _mark_equal_codings(
    pairs: pd.DataFrame, new: pd.DataFrame, known: pd.DataFrame, value_columns: Sequence[str]
) -> Bools:
    """Mark the `pairs` of codings that share a value column and agree in minutes, values and session."""
    lengths = np.where(pairs["minutes"] == pairs["minutes_known"], pairs["minutes"], 0)
    pair_index = np.repeat(np.arange(len(pairs)), lengths)
    new_rows = concatenate_ranges(pairs["START"].to_numpy(np.int64), lengths)
    known_rows = concatenate_ranges(pairs["START_known"].to_numpy(np.int64), lengths)
    has_shared_value, has_conflict = np.zeros((2, len(pair_index)), dtype=bool)
    for name in ("minute", "session", *value_columns):
        if name not in new or name not in known:
            continue
        new_cells = to_comparable(name, pd.Series(new[name].array.take(new_rows)))
        known_cells = to_comparable(name, pd.Series(known[name].array.take(known_rows)))
        has_conflict |= mark_conflicts(new_cells, known_cells)
        if name in value_columns:
            has_shared_value |= (new_cells.notna() & known_cells.notna()).to_numpy()
    shared_counts = np.bincount(pair_index, has_shared_value, len(pairs))
    return (shared_counts > 0) & (np.bincount(pair_index, has_conflict, len(pairs)) == 0)


def _find_best_matches(
    new: pd.DataFrame, known: pd.DataFrame, null_column: str, on: Sequence[str], value_columns: Sequence[str]
) -> pd.DataFrame:
    """Match each `new` coding whose `null_column` is null to a `known` coding with equal `on` columns.

    Equal values take priority, then an unnamed coder, then the earliest version.
    """
    known = known[is_in(known["speaker"], new["speaker"])]
    columns = [*CODING_KEY, "START", "minutes"]
    summary = codings.summarize_codings(new, [*CODING_KEY, FILE])
    candidates = codings.summarize_codings(known, [*CODING_KEY, FILE] if FILE in known else CODING_KEY)
    pairs = summary[summary[null_column].isna()][[*columns, FILE, ROW]].merge(
        candidates[[*columns, FIRST_VERSION]], on=list(on), suffixes=("", "_known")
    )
    pairs = pairs.assign(
        DIFFERS=~_mark_equal_codings(pairs, new, known, value_columns), HAS_CODER=pairs["coder_known"].notna()
    )
    return pairs.sort_values(["DIFFERS", "HAS_CODER", FIRST_VERSION], kind="stable").drop_duplicates("START")


def _fill_from_matches(new: pd.DataFrame, matches: pd.DataFrame, column: str) -> pd.DataFrame:
    match_index = np.full(len(new), -1)
    match_index[codings.get_row_indices(matches)] = np.repeat(np.arange(len(matches)), matches["minutes"])
    known_names = pd.Series(matches[f"{column}_known"].array.take(match_index, allow_fill=True), new.index)
    return new.assign(**{column: new[column].fillna(known_names)})


def _describe_ambiguous_recording(row: pd.Series) -> Problem:
    return Problem(
        f"speaker {quote_value(row['speaker'])} already has recording {quote_value(row['recording_known'])}, "
        "and the new data names no recording",
        code="unnamed_recording",
    )


def resolve_missing_names(
    new: pd.DataFrame, stored: pd.DataFrame, value_columns: Sequence[str]
) -> pd.DataFrame:
    """Fill the null recording and coder names of `new` from `stored`.

    An unnamed recording of a known speaker is accepted only if it equals one of that speaker's recordings.
    Otherwise it may be a correction or a second recording, and a wrong guess would lose or duplicate data.
    """
    is_unnamed = new["recording"].isna()
    if is_unnamed.all() and stored.empty:
        return new.assign(recording=codings.fill_column(new["recording"], DEFAULT_RECORDING_NAME))
    if is_unnamed.any():
        new = decode_columns(new, exclude=[FILE])
        named_rows = new[~is_unnamed].assign(**{FIRST_VERSION: np.iinfo(np.int32).max})
        known = codings.concat_tables([stored, named_rows])
        matches = _find_best_matches(new, known, "recording", ["speaker"], value_columns)
        if problems := describe_rows(matches[matches["DIFFERS"]], _describe_ambiguous_recording):
            advice = (
                "Name it in a recording column or with `recording=`: a new name for a new recording, "
                "or the stored name for a correction (with `replace=True`), another coder or another feature."
            )
            raise InputError([*problems, Problem(advice)])
        new = _fill_from_matches(new, matches, "recording").fillna({"recording": DEFAULT_RECORDING_NAME})
    if new["coder"].isna().any() and stored["coder"].notna().any():
        matches = _find_best_matches(new, stored, "coder", RECORDING_KEY, value_columns)
        new = _fill_from_matches(new, matches, "coder")
    return new
