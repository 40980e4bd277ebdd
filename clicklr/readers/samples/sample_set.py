"""Reading samples that are scored and not stored: one side of a case, or an independent test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import pandas as pd

from clicklr.readers.samples.batch import Batch, read_batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.sources import SourceFile, TableInputs
from clicklr.readers.tabular.sheets import normalize_text
from clicklr.schemas.errors import InputError, Problem, RefusalError
from clicklr.schemas.input_tables import quote_value
from clicklr.schemas.population import RecordingSet
from clicklr.tables import codings
from clicklr.tables.codings import FILE, RECORDING_KEY, ROW
from clicklr.tables.columns import UTTERANCE_COLUMNS, normalize_column_name, normalize_value_columns
from clicklr.tables.duplicates import find_id_collisions
from clicklr.tables.merging import merge_files
from clicklr.tables.recording_checks import describe_rows, format_coding
from clicklr.tables.recording_sets import to_recording_set
lazy from clicklr.schemas.settings import AnnotationRules


@dataclass(frozen=True)
class SampleSet:
    """Recordings with one coding each, and the files that they were read from."""

    data: RecordingSet
    warnings: tuple[Problem, ...]
    sources: tuple[SourceFile, ...]


def _name_recordings(batch: Batch) -> dict[str, str]:
    """Map each file of `batch` to a distinct recording name: its stem, with a number if that is in use."""
    used_names = {name for table in (batch.table, batch.utterances) for name in table["recording"].unique()}
    name_by_file = {}
    for source in batch.sources:
        stem = Path(source.name).stem
        candidates = chain([stem], (f"{stem} ({number})" for number in count(2)))
        name_by_file[source.name] = next(name for name in candidates if name not in used_names)
        used_names.add(name_by_file[source.name])
    return name_by_file


def _merge_sample_files(table: pd.DataFrame, name_by_file: Mapping[str, str]) -> pd.DataFrame:
    """Merge the files in `table`. In each file, the rows that name no recording are a separate recording."""
    if table.empty:
        return table.assign(RANK=table[ROW])
    table = table.assign(recording=table["recording"].fillna(table[FILE].map(name_by_file).astype("str")))
    table = codings.fill_recording_metadata(merge_files(table))
    return table.assign(RANK=table[ROW])


def _normalize_attributes(
    attributes: Mapping[str, str | None], value_columns: Sequence[str]
) -> dict[str, str]:
    normalized = {}
    for header, value in attributes.items():
        if value is None:
            continue
        name, text = normalize_column_name(header), normalize_text(pd.Series([str(value)])).iloc[0]
        if not name or name in ("minute", "seconds", *UTTERANCE_COLUMNS, *value_columns):
            raise InputError(f"{quote_value(header)} is not an attribute.", code="invalid_argument")
        if not text:
            raise InputError(f"The attribute {quote_value(header)} has no value.", code="invalid_argument")
        normalized[name] = text.lower() if name == "time_base" else text
    return normalized


def _check_coder_selection(table: pd.DataFrame, coders: Sequence[str]) -> None:
    """Refuse a recording of `table` with several codings unless `coders` selects one."""
    if table["coder"].isna().all():
        return
    summary = codings.summarize_codings(table)
    recording_index = codings.compute_group_index(summary, RECORDING_KEY)
    is_selected = summary["coder"].isin(coders).groupby(recording_index).transform("any")
    is_second = ~codings.mark_group_starts(summary, RECORDING_KEY)
    ambiguous = summary.assign(OTHER=summary["coder"].shift())[is_second & ~is_selected]

    def describe_row(row: pd.Series) -> Problem:
        names = [
            quote_value(name) if pd.notna(name) else "an unnamed coder" for name in row[["OTHER", "coder"]]
        ]
        return Problem(
            f"{format_coding(row[RECORDING_KEY])} was coded by {' and by '.join(names)}, "
            "and the LR depends on which is used. "
            "Give one coder's rows, or list the preferred coder under `coders` in clicklr.toml",
            code="ambiguous_coder",
        )

    if problems := describe_rows(ambiguous, describe_row):
        raise RefusalError(problems)


def _check_distinct_speakers(batch: Batch) -> None:
    rows = pd.concat([table[["speaker", FILE, ROW]] for table in (batch.table, batch.utterances)])
    if problems := find_id_collisions(rows):
        advice = "If they are one person, use one spelling. If they are two, change one id."
        raise InputError([*problems, Problem(advice)])


def read_sample_set(
    files: TableInputs,
    features: Sequence[str],
    measurements: Sequence[str] = (),
    *,
    column_mapping: Mapping[str, str] | None = None,
    coders: Sequence[str] = (),
    attributes: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    require_speakers: bool = False,
    annotation_rules: AnnotationRules | None = None,
) -> SampleSet:
    """Read the `features`, `measurements` and transcripts in `files`, with `attributes` set on every row.

    An unnamed speaker is null, an unnamed recording has its file's name, and a missing feature is NaN.
    Of several codings of a recording, that of the first of `coders` is used; if none, RefusalError is raised.
    """
    count_columns = normalize_value_columns(features)
    measurement_columns = normalize_value_columns(measurements)
    options = ReadOptions(
        features=count_columns,
        measurements=measurement_columns,
        wide_features=count_columns or measurement_columns,
        column_mapping=column_mapping or {},
        defaults=_normalize_attributes(attributes or {}, (*count_columns, *measurement_columns)),
        sheet=sheet,
        annotation_rules=annotation_rules,
        is_case=True,
        require_speakers=require_speakers,
    )
    batch = read_batch(files, options)
    _check_distinct_speakers(batch)
    name_by_file = _name_recordings(batch)
    table = _merge_sample_files(batch.table, name_by_file)
    utterances = _merge_sample_files(batch.utterances, name_by_file)
    _check_coder_selection(table, coders)
    _check_coder_selection(utterances, coders)
    data = to_recording_set(table, [*features, *measurements], coders, utterances)
    return SampleSet(data, batch.warnings, batch.sources)
