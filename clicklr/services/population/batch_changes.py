"""The changes that a batch makes to the population, computed and validated before anything is written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from clicklr.readers.samples.batch import Batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.schemas.cells import decode_columns, is_in, to_text
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.services.population.admission import (
    drop_renamed_speakers,
    drop_withdrawn_speakers,
    list_first_rows,
)
from clicklr.services.population.batch_checks import (
    IngestRules,
    check_column_spellings,
    check_conflicts,
    check_no_partial_columns,
)
from clicklr.services.population.checks import (
    REPLACE_PARAMETERS,
    check_changes,
    check_similar_ids,
    raise_problems,
)
from clicklr.services.population.distinct import DistinctGroups, list_distinct_pairs, merge_distinct_pairs
from clicklr.storage.population.snapshots import PopulationSnapshot
from clicklr.tables import codings
from clicklr.tables.change_set import (
    ATTRIBUTES,
    LONG_TABLES,
    MINUTES,
    UTTERANCES,
    ChangeSet,
    PopulationTables,
    add_version_columns,
    list_keys,
    match_rows,
)
from clicklr.tables.codings import CODING_KEY, FILE, RANK, RECORDING_KEY, ROW
from clicklr.tables.duplicates import find_similar_names, find_suspected_duplicates
from clicklr.tables.id_redaction import IdRedactor
from clicklr.tables.lineage import SpeakerLineage
from clicklr.tables.merging import MergeOutcome, merge_codings, merge_files
from clicklr.tables.naming import DEFAULT_RECORDING_NAME, resolve_missing_names
from clicklr.tables.recording_checks import describe_rows, format_coding


@dataclass(frozen=True)
class BatchChanges:
    """The outcome of adding a batch, before it is committed."""

    changes: ChangeSet
    result: PopulationSnapshot
    withdrawn_row_count: int
    warnings: tuple[Problem, ...]


def _drop_stored_attributes(rows: pd.DataFrame, stored: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Blank the cells of `rows` that repeat a `stored` speaker attribute, as those of an export do."""
    if stored.empty:
        return rows
    for name, attribute_rows in stored[~match_rows(stored, new, ["speaker", "attribute"])].groupby(
        "attribute"
    ):
        if name in rows:
            values = rows[["speaker"]].merge(attribute_rows, how="left", on="speaker")["value"]
            rows = rows.assign(**{name: rows[name].mask(to_text(rows[name]).array == values.array)})
    return rows


def _prepare_rows(rows: pd.DataFrame, stored: pd.DataFrame, version_number: int) -> pd.DataFrame:
    """Rank the codings in `rows` by file and row, and complete them as they will be read back.

    A coding without a time base inherits that of its recording's default coding in `stored`.
    """
    summary = codings.summarize_codings(rows[[*CODING_KEY, FILE, ROW]])
    recording_index = codings.compute_group_index(summary, RECORDING_KEY)
    input_order = np.lexsort((summary[ROW], summary[FILE].factorize(sort=True)[0], recording_index))
    ranks = np.argsort(input_order) - np.searchsorted(recording_index, recording_index)
    stored = stored[is_in(stored["speaker"], summary["speaker"])]
    if len(stored):
        default_codings = codings.select_codings(codings.summarize_codings(stored))
        defaults = summary[RECORDING_KEY].merge(default_codings, how="left", on=RECORDING_KEY)
        coding_index = np.repeat(summary.index, summary["minutes"])
        time_bases, _ = codings.get_group_values(rows["time_base"], coding_index)
        rows = rows.assign(time_base=time_bases.fillna(defaults["time_base"]).array.take(coding_index))
    rows = add_version_columns(rows, stored, version_number, summary.assign(**{RANK: ranks}))
    return codings.fill_recording_metadata(rows)


def _find_changed_attributes(new: pd.DataFrame, stored: pd.DataFrame, rules: IngestRules) -> pd.DataFrame:
    """Return the attributes in `new` that differ from `stored`, with the stored value in column "old"."""
    if new.empty:
        return new.assign(old=new["value"])
    merged = new.merge(stored.rename(columns={"value": "old"}), how="left", on=["speaker", "attribute"])
    changed = merged[merged["value"] != merged["old"]]
    conflicts = changed[changed["old"].notna()]
    if len(conflicts) and not rules.replace:
        problems = describe_rows(
            conflicts,
            lambda row: Problem(
                f"{quote_value(row['value'])} here conflicts with {quote_value(row['old'])} "
                f"in the population ({format_coding(row)})",
                column=row["attribute"],
            ),
        )
        raise_problems(problems, f"To correct an attribute, pass {REPLACE_PARAMETERS}.", "conflict")
    return changed


def _list_attribute_warnings(attributes: pd.DataFrame, result: PopulationSnapshot) -> list[Problem]:
    if attributes.empty:
        return []
    values = result.attributes[["attribute", "value"]]
    warnings = find_similar_names("the attribute values", values, is_in(values["value"], attributes["value"]))
    has_recording = is_in(attributes["speaker"], result.table["speaker"])
    has_transcript = is_in(attributes["speaker"], result.utterances["speaker"])
    return warnings + describe_rows(
        attributes[~has_recording & ~has_transcript].drop_duplicates("speaker"),
        lambda row: Problem(f"{format_coding(row)} has attributes, but no recording yet"),
    )


def _declare_distinct(
    groups: DistinctGroups, tables: PopulationTables, stored: PopulationSnapshot, redactor: IdRedactor
) -> pd.DataFrame:
    """Add the pairs in `groups` to those of `stored`. A pair with an erased speaker cannot be stored."""
    if not groups:
        return stored.distinct
    long_tables = [source[name] for source in (tables, stored.all_tables) for name in LONG_TABLES]
    recordings = pd.concat(table[RECORDING_KEY].drop_duplicates() for table in long_tables)
    recordings = recordings.fillna({"recording": DEFAULT_RECORDING_NAME})
    speakers = {*recordings["speaker"], *stored.all_speakers}
    return merge_distinct_pairs(
        stored.distinct, redactor.redact_table(list_distinct_pairs(groups, speakers, recordings))
    )


def _concat_replaced_cells(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame()
    dtypes = dict.fromkeys((*CODING_KEY, "column", "old", "new"), "str") | {"minute": "Int64"}
    return pd.concat(tables).reindex(columns=list(dtypes)).astype(dtypes)


def _build_change_set(
    outcomes: dict[str, MergeOutcome],
    attributes: pd.DataFrame,
    distinct: pd.DataFrame,
    stored: PopulationSnapshot,
) -> ChangeSet:
    counts = Counter(dict.fromkeys(("added", "extended", "replaced", "already_stored"), 0))
    added = {ATTRIBUTES: attributes}
    for name, outcome in outcomes.items():
        added[name] = _prepare_rows(outcome.rows, stored.tables[name], len(stored.versions) + 1)
        replaced_count = len(outcome.conflicts.drop_duplicates(CODING_KEY))
        counts.update(
            added=outcome.added_count,
            extended=outcome.changed_count - replaced_count,
            replaced=replaced_count,
            already_stored=outcome.unchanged_count,
        )
    counts["attributes"] = len(attributes)
    if declared_count := len(distinct) - len(stored.distinct):
        counts["distinct"] = declared_count
    conflicts = {name: outcome.conflicts for name, outcome in outcomes.items()}
    replaced_attributes = attributes[attributes["old"].notna()]
    attribute_cells = replaced_attributes.rename(columns={"attribute": "column", "value": "new"})
    replaced_cells = [cells for cells in (*conflicts.values(), attribute_cells) if len(cells)]
    return ChangeSet(
        added=added,
        overwritten=list_keys(conflicts | {ATTRIBUTES: replaced_attributes}),
        replaced_cells=_concat_replaced_cells(replaced_cells),
        distinct=distinct if declared_count else None,
        counts=counts,
    )


def compute_batch_changes(
    stored: PopulationSnapshot,
    batch: Batch,
    options: ReadOptions,
    rules: IngestRules,
    redactor: IdRedactor | None = None,
    lineage: SpeakerLineage | None = None,
) -> BatchChanges:
    """Compute the result of adding `batch` to `stored`, raising InputError if it may not be added."""
    redactor = redactor or IdRedactor()
    batch_tables = {MINUTES: batch.table, UTTERANCES: batch.utterances, ATTRIBUTES: batch.attributes}
    if stored.versions or rules.distinct:  # Comparisons with other tables need plain text.
        batch_tables = {name: decode_columns(table, exclude=[FILE]) for name, table in batch_tables.items()}
    distinct = _declare_distinct(rules.distinct, batch_tables, stored, redactor)
    declared_ids = {name for names in rules.distinct for name in names}
    tables, withdrawal_warnings = drop_withdrawn_speakers(batch_tables, stored, redactor, declared_ids)
    withdrawn_row_count = sum(len(batch_tables[name]) - len(tables[name]) for name in tables)
    tables, rename_warnings = drop_renamed_speakers(tables, stored, lineage or SpeakerLineage(), distinct)
    check_similar_ids(list_first_rows(tables), stored.all_speakers, distinct)

    outcomes = {}
    for name, value_columns in ((MINUTES, options.value_columns), (UTTERANCES, ("text",))):
        if len(tables[name]):
            rows = _drop_stored_attributes(tables[name], stored.attributes, tables[ATTRIBUTES])
            rows = resolve_missing_names(rows, stored.tables[name], value_columns)
            outcomes[name] = merge_codings(stored.tables[name], merge_files(rows))
            check_conflicts(outcomes[name].conflicts, rules)
    if counted := outcomes.get(MINUTES):
        if len(counted.conflicts):
            check_no_partial_columns(counted.rows, options.value_columns)
        check_column_spellings(counted.rows, stored.table, options, rules.required_columns)
    attributes = _find_changed_attributes(tables[ATTRIBUTES], stored.attributes, rules)
    changes = _build_change_set(outcomes, attributes, distinct, stored)
    result = stored.apply_changes(changes)
    check_changes(stored, changes, result)

    warnings = [*batch.warnings, *withdrawal_warnings, *rename_warnings]
    for name, outcome in outcomes.items():
        if len(outcome.rows):
            features = options.features if name == MINUTES else ()
            warnings += find_suspected_duplicates(result.tables[name], features, len(stored.versions) + 1)
    warnings += _list_attribute_warnings(attributes, result)
    return BatchChanges(changes, result, withdrawn_row_count, tuple(warnings))
