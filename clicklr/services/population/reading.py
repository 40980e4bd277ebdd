"""Reading of the files of `ingest` and `validate`, with the options that a lab implies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from clicklr.readers.samples.batch import Batch, read_batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.sources import TableInput, TableInputs, to_inputs
from clicklr.readers.tabular.sheets import normalize_text
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import TIME_BASES
from clicklr.schemas.settings import Settings, SystemSettings
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.lab import Lab
from clicklr.storage.population.versions import load_versions
from clicklr.tables import codings
from clicklr.tables.change_set import ATTRIBUTES, MINUTES, UTTERANCES, create_empty_tables
from clicklr.tables.codings import CODING_KEY, FILE, ROW
from clicklr.tables.columns import KEY_COLUMNS, UTTERANCE_COLUMNS, normalize_value_columns


def _normalize_defaults(defaults: Mapping[str, str | None]) -> dict[str, str]:
    """Drop the unset `defaults`, and normalize and validate the others like the cells of a file."""
    texts = {name: str(value) for name, value in defaults.items() if value is not None}
    normalized = normalize_text(pd.Series(texts, dtype="str")).to_dict() if texts else {}
    for name, value in normalized.items():
        if not value:
            raise InputError(f"`{name}=` must not be blank.", code="invalid_argument")
    if "time_base" in normalized:
        normalized["time_base"] = normalized["time_base"].lower()
        if normalized["time_base"] not in TIME_BASES:
            message = f'`time_base=` must be "net" or "clock"; got "{texts["time_base"]}".'
            raise InputError(message, code="invalid_argument")
    return normalized


def resolve_read_options(
    lab: Lab | None,
    features: Sequence[str] | None,
    measurements: Sequence[str] | None,
    sheet: str | None,
    defaults: Mapping[str, str | None],
) -> ReadOptions:
    """Combine `features` and `measurements` with the columns that `lab`'s systems and batches declare.

    `defaults` holds the value of each layout column, such as "coder", for files that lack the column.
    """
    settings = (
        lab.read_settings() if lab else Settings(features=() if features else SystemSettings().features)
    )
    systems = [settings.get_system(name) for name in settings.system_names]
    declarations: list[SystemSettings | VersionManifest] = [
        *systems,
        *(load_versions(lab)[-1:] if lab else ()),
    ]

    requested_features = normalize_value_columns(features or ())
    requested_measurements = normalize_value_columns(measurements or ())
    if overlap := set(requested_features) & set(requested_measurements):
        message = f'"{min(overlap)}" cannot be both a feature and a measurement.'
        raise InputError(message, code="invalid_argument")

    declared_features = [name for declaration in declarations for name in declaration.features]
    all_features = normalize_value_columns([*requested_features, *declared_features])
    if lab is None:  # The default feature yields to a measurement of the same name.
        all_features = tuple(name for name in all_features if name not in requested_measurements)
    declared_measurements = [name for declaration in declarations for name in declaration.measurements]
    all_measurements = normalize_value_columns([*requested_measurements, *declared_measurements])
    all_measurements = tuple(name for name in all_measurements if name not in all_features)

    system_features = normalize_value_columns(name for system in systems for name in system.features)
    return ReadOptions(
        features=all_features,
        measurements=all_measurements,
        wide_features=requested_features or requested_measurements or system_features or all_measurements,
        column_mapping=settings.columns,
        defaults=_normalize_defaults(defaults),
        sheet=sheet,
        annotation_rules=next((system.annotations for system in systems if system.annotations), None),
    )


def list_system_columns(lab: Lab | None) -> tuple[str, ...]:
    """List the features and measurements that any system of `lab` uses."""
    if lab is None:
        return ()
    settings = lab.read_settings()
    systems = map(settings.get_system, settings.system_names)
    return normalize_value_columns(
        name for system in systems for name in (*system.features, *system.measurements)
    )


def read_files(
    files: TableInputs,
    options: ReadOptions,
    speakers: TableInput | None,
    named_columns: Sequence[str],
    *,
    allow_empty: bool = False,
) -> Batch:
    """Read and validate `files` and the speaker table. Each of `named_columns` must be in some file.

    The text columns of the result may be categorical.
    """
    inputs = to_inputs(files)
    if allow_empty and not inputs and speakers is None:
        tables = {
            name: table.assign(ROW=0, FILE=pd.Categorical([]))
            for name, table in create_empty_tables().items()
        }
        return Batch(
            (), tables[MINUTES], tables[UTTERANCES], tables[ATTRIBUTES], (), {}, frozenset(), frozenset()
        )
    batch = read_batch(inputs, replace(options, keep_categoricals=True), speakers)
    for column in normalize_value_columns(named_columns):
        if (len(batch.table) or len(batch.utterances)) and column not in batch.table:
            available = ", ".join(
                codings.list_data_columns(batch.table if len(batch.table) else batch.utterances)
            )
            message = f'No file has a column "{column}" with a value per minute. They have: {available}.'
            raise InputError(message, code="missing_column")
    return batch


def _infer_table_roles(table: pd.DataFrame, options: ReadOptions) -> tuple[dict[str, str], list[Problem]]:
    if table.empty:
        return {}, []
    is_count_table = codings.get_position_column(table) == "minute"
    layout_columns = (*KEY_COLUMNS, *(("minute", "seconds") if is_count_table else UTTERANCE_COLUMNS))
    roles = {
        name: name.replace("_", " ") for name in layout_columns if name in table and table[name].notna().any()
    }
    coding_index, warnings = codings.compute_group_index(table, [*CODING_KEY, FILE]), []
    for name in codings.list_data_columns(table):
        if name in options.value_columns:
            roles[name] = "feature" if name in options.features else "measurement"
        elif name not in layout_columns:
            values = codings.infer_attribute(table[name], coding_index)
            roles[name] = "kept" if values is None else "attribute"
            if values is not None and values.hasnans:
                _, varies = codings.get_group_values(table[name], coding_index)
                if varies.any():
                    row = table.iloc[varies[coding_index].argmax()]
                    message = "varies within this recording. The attribute is unset wherever it varies"
                    warnings.append(Problem(message, row[FILE], int(row[ROW]), name, "varying_attribute"))
    return roles, warnings


def infer_column_roles(batch: Batch, options: ReadOptions) -> tuple[dict[str, str], list[Problem]]:
    """Return the role of each column of `batch`, and a warning per attribute that varies in a recording."""
    count_roles, count_warnings = _infer_table_roles(batch.table, options)
    utterance_roles, utterance_warnings = _infer_table_roles(batch.utterances, options)
    attribute_roles = dict.fromkeys(batch.attributes["attribute"].unique(), "attribute")
    return count_roles | utterance_roles | attribute_roles, count_warnings + utterance_warnings
