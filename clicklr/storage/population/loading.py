"""The population in the forms that runs, exports and notebooks read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd

from clicklr.schemas.cells import to_numbers, to_text
from clicklr.schemas.errors import InputError
from clicklr.schemas.input_tables import describe_invalid_cell, is_count, is_measurement
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.lab import Lab
from clicklr.storage.population.snapshots import PopulationSnapshot, read_snapshot
from clicklr.storage.population.versions import check_erasures_finished, load_versions, resolve_version_number
from clicklr.tables import codings
from clicklr.tables.codings import FIRST_VERSION, RANK, RECORDING_KEY, VERSION
from clicklr.tables.columns import KEY_COLUMNS, normalize_value_columns
from clicklr.tables.recording_checks import format_coding
from clicklr.tables.recording_sets import to_recording_set

type TableKind = Literal["counts", "utterances"]


def _validate_value_column(table: pd.DataFrame, column: str, kind: str) -> None:
    """Check that `column` holds values of `kind`. Ingest does not check a column that no system uses."""
    if column not in table or table[column].isna().all():
        available = ", ".join(name for name in codings.list_data_columns(table) if table[name].notna().any())
        raise InputError(
            f'The population has no column "{column}". It has: {available}.', code="missing_column"
        )
    is_valid = is_count if kind == "count" else is_measurement
    is_invalid = ~is_valid(table[column]).to_numpy()
    is_blank = codings.mark_partial_nulls(to_numbers(table[column]), codings.compute_group_index(table))
    if is_invalid.any():
        row = table.iloc[is_invalid.argmax()]
        cause = describe_invalid_cell(kind, to_text(table[column][[row.name]]).iloc[0])
    elif is_blank.any():
        row, cause = table.iloc[is_blank.argmax()], "it is blank"
    else:
        return
    raise InputError(
        f'The column "{column}" does not hold a {kind} for every minute: in minute {row["minute"]} of '
        f"{format_coding(row)} (version {row[VERSION]}), {cause}. `clicklr ingest --replace` corrects it.",
        code="invalid_value",
    )


def _join_attributes(recordings: pd.DataFrame, attributes: pd.DataFrame) -> pd.DataFrame:
    """Fill in the speakers' `attributes` wherever `recordings` has no value for them."""
    if attributes.empty:
        return recordings
    for name, attribute_rows in attributes.groupby("attribute"):
        values = recordings[["speaker"]].merge(attribute_rows, how="left", on="speaker")["value"]
        if name in recordings:
            values = to_text(recordings[name]).fillna(values)
        recordings = recordings.assign(**{name: values})
    return recordings


def select_recordings(
    snapshot: PopulationSnapshot,
    features: Sequence[str],
    measurements: Sequence[str],
    coders: Sequence[str] = (),
    *,
    include_transcripts: bool = False,
) -> RecordingSet:
    """Select one coding of each recording in `snapshot`, with `features` and `measurements` as numbers.

    The coding is that of the first of `coders` who coded the recording, or else the first one ingested.
    """
    if snapshot.table.empty and snapshot.utterances.empty:
        raise InputError("The population has too few speakers: it has none.", code="empty_population")
    if include_transcripts and snapshot.utterances.empty:
        message = "The population has no transcripts. Ingest an utterance table, or choose another model."
        raise InputError(message, code="missing_column")
    for kind, columns in (("count", features), ("measurement", measurements)):
        for column in normalize_value_columns(columns):
            _validate_value_column(snapshot.table, column, kind)
    utterances = snapshot.utterances if include_transcripts else None
    population = to_recording_set(snapshot.table, [*features, *measurements], coders, utterances)
    return replace(population, recordings=_join_attributes(population.recordings, snapshot.attributes))


def load_population(
    lab: Lab,
    version: VersionManifest,
    features: Sequence[str],
    measurements: Sequence[str],
    coders: Sequence[str] = (),
    *,
    include_transcripts: bool = False,
) -> RecordingSet:
    """Read and verify the population of `lab` at `version`, and apply `select_recordings` to it."""
    check_erasures_finished(lab, load_versions(lab))
    snapshot = read_snapshot(lab, version.number)
    return select_recordings(
        snapshot, features, measurements, coders, include_transcripts=include_transcripts
    )


def read_population_table(
    lab: Lab, version_number: int | None = None, *, kind: TableKind | None = None
) -> pd.DataFrame:
    """Read all codings at `version_number` as one table, with attributes, that `ingest` reads back.

    `kind` defaults to "counts", unless the population has only utterances. Each recording's default coding
    comes first.
    """
    if kind not in (None, "counts", "utterances"):
        raise InputError(f'`kind=` must be "counts" or "utterances"; got "{kind}".', code="invalid_argument")
    check_erasures_finished(lab, load_versions(lab))
    snapshot = read_snapshot(lab, resolve_version_number(lab, version_number))
    has_only_utterances = snapshot.table.empty and not snapshot.utterances.empty
    table = (
        snapshot.utterances if kind == "utterances" or (not kind and has_only_utterances) else snapshot.table
    )
    table = codings.sort_table(table, [*RECORDING_KEY, FIRST_VERSION, RANK])
    table = _join_attributes(table, snapshot.attributes)
    position = codings.get_position_column(table)
    columns = [*KEY_COLUMNS, position, *codings.list_data_columns(table)]
    required_columns = (*RECORDING_KEY, position)
    table = table[[name for name in columns if name in required_columns or table[name].notna().any()]]
    features = [name for name in snapshot.versions[-1].features if name in table]
    for name in features:
        if is_count(table[name]).all():
            counts = to_numbers(table[name])
            table[name] = counts.astype("Int64" if counts.hasnans else "int64")
    return table
