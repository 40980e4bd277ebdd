"""Conversion of long tables to a `RecordingSet`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clicklr.schemas.cells import to_numbers
from clicklr.schemas.population import RecordingSet
from clicklr.tables import codings
from clicklr.tables.codings import CODING_KEY, RECORDING_KEY, VERSION
from clicklr.tables.columns import SECONDS_PER_ROW, UTTERANCE_COLUMNS, normalize_column_name
from clicklr.tables.sessions import normalize_sessions
from lr_core.arrays import Floats, Ints


def _describe_recordings(
    table: pd.DataFrame, value_columns: Sequence[str], coders: Sequence[str]
) -> tuple[pd.DataFrame, Ints]:
    """Select one coding per recording of `table`. Return their metadata and attributes, and their rows."""
    summary = codings.summarize_codings(table)
    selected = codings.select_codings(summary, coders)
    # A second coder seldom repeats the session and attributes, so they are taken from any coding.
    recording_index = np.repeat(codings.compute_group_index(summary, RECORDING_KEY), summary["minutes"])
    sessions, _ = codings.get_group_values(table["session"], recording_index)
    recordings = selected[CODING_KEY].assign(
        session=normalize_sessions(sessions), time_base=selected["time_base"], minutes=selected["minutes"]
    )
    if VERSION in selected:
        recordings["version"] = selected[VERSION]
    attributes = {
        name: values
        for name in sorted(set(codings.list_data_columns(table)) - set(value_columns))
        if (values := codings.infer_attribute(table[name], recording_index)) is not None
    }
    return pd.concat([recordings, pd.DataFrame(attributes)], axis=1), codings.get_row_indices(selected)


def _get_row_seconds(table: pd.DataFrame, row_indices: Ints, row_counts: Ints) -> Floats | None:
    """Return the length of each of `row_indices`, or None if all are whole minutes."""
    if "seconds" not in table:
        return None
    seconds = to_numbers(table["seconds"]).to_numpy()[row_indices]
    is_partial = (seconds > 0) & (seconds < SECONDS_PER_ROW)
    is_last = np.zeros(len(seconds), dtype=bool)
    is_last[np.cumsum(row_counts) - 1] = True
    # Release 0.1.0 stored a column with this name unchecked. It gives lengths only where it is valid.
    recording_index = np.repeat(np.arange(len(row_counts)), row_counts)
    is_invalid = ~(np.isnan(seconds) | (seconds == SECONDS_PER_ROW) | (is_partial & is_last))
    is_partial &= (np.bincount(recording_index, is_invalid) == 0)[recording_index]
    return np.where(is_partial, seconds, SECONDS_PER_ROW) if is_partial.any() else None


def _join_utterances(text: pd.Series, row_counts: Ints) -> pd.Series:
    offsets = np.concatenate([[0], np.cumsum(row_counts)])
    values = pa.chunked_array(pa.array(text.fillna(""), pa.large_string())).combine_chunks()
    separator = pa.scalar("\n", pa.large_string())
    return pd.Series(pc.binary_join(pa.LargeListArray.from_arrays(offsets, values), separator), dtype="str")


def _merge_recordings(counted: pd.DataFrame, transcribed: pd.DataFrame, *, uses_counts: bool) -> pd.DataFrame:
    """Outer-join the metadata of the `counted` and the `transcribed` recordings, in sorted order."""
    merged = counted.merge(transcribed, how="outer", on=RECORDING_KEY, suffixes=("", "_TEXT"))
    coder, transcriber = merged["coder"], merged.pop("coder_TEXT")
    if uses_counts:
        both = (coder + " + " + transcriber).where(coder != transcriber)
        merged["coder"] = both.fillna(coder).fillna(transcriber)
    else:
        merged["coder"] = transcriber.where(merged["TRANSCRIPT"].notna(), coder)
    if "version" in merged:
        merged["version"] = merged.filter(["version", "version_TEXT"]).max(axis=1).astype("int64")
    for name in counted.columns:
        if f"{name}_TEXT" in merged:
            merged[name] = merged[name].fillna(merged.pop(f"{name}_TEXT"))
    merged["minutes"] = merged["minutes"].fillna(0).astype("int64")
    return codings.sort_table(merged, RECORDING_KEY)


def to_recording_set(
    table: pd.DataFrame,
    columns: Sequence[str],
    coders: Sequence[str] = (),
    utterances: pd.DataFrame | None = None,
) -> RecordingSet:
    """Select one coding and one transcript of each recording in `table` and `utterances`.

    `columns` are the features and measurements. `coders` are the preferred coders and transcribers.
    """
    stored_names = {column: normalize_column_name(column) for column in columns}
    recordings, row_indices = _describe_recordings(table, [*stored_names.values(), "seconds"], coders)
    values = {
        column: to_numbers(table[name]).to_numpy()[row_indices] if name in table else np.nan
        for column, name in stored_names.items()
    }
    minutes = pd.DataFrame(values, index=pd.RangeIndex(len(row_indices)))
    seconds = _get_row_seconds(table, row_indices, recordings["minutes"].to_numpy())
    if utterances is None or utterances.empty:
        return RecordingSet(recordings, minutes, seconds)
    transcribed, row_indices = _describe_recordings(utterances, UTTERANCE_COLUMNS, coders)
    row_counts = transcribed.pop("minutes").to_numpy()
    transcribed["TRANSCRIPT"] = _join_utterances(utterances["text"].take(row_indices), row_counts)
    recordings = _merge_recordings(recordings, transcribed, uses_counts=bool(columns))
    transcripts = recordings.pop("TRANSCRIPT").rename(None)
    return RecordingSet(recordings, minutes, seconds, transcripts)
