"""Rules that every change to the population must satisfy, whichever command makes it."""

from collections.abc import Sequence

import pandas as pd

from clicklr.schemas.cells import decode_columns, is_in, to_text
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import MAX_PROBLEMS_PER_CHECK, quote_value
from clicklr.storage.population.snapshots import PopulationSnapshot
from clicklr.storage.population.speakers import DistinctPairs
from clicklr.tables import codings
from clicklr.tables.change_set import (
    ATTRIBUTES,
    LONG_TABLES,
    MINUTES,
    UTTERANCES,
    ChangeSet,
    PopulationTables,
    list_speakers,
    select_speakers,
)
from clicklr.tables.codings import CODING_KEY, FILE, RECORDING_KEY, ROW
from clicklr.tables.duplicates import find_id_collisions
from clicklr.tables.recording_checks import format_coding
from clicklr.tables.sessions import normalize_sessions

REPLACE_PARAMETERS = "`replace=True` and `reason=`"
DISTINCT_REMEDY = (
    "If they are different people, say so with `clicklr ingest LAB --distinct A,B --reason TEXT`."
)


def raise_problems(problems: Sequence[Problem], remedy: str, code: str) -> None:
    """Raise InputError with `problems`, followed by `remedy`, unless there are none."""
    if problems:
        coded_problems = [problem._replace(code=problem.code or code) for problem in problems]
        raise InputError([*coded_problems, Problem(remedy)])


def check_similar_ids(rows: pd.DataFrame, known_ids: pd.Series, distinct: pd.DataFrame) -> None:
    """Check that no new ID in `rows` is another spelling of an ID, unless `distinct` lists the two."""
    collisions = find_id_collisions(rows, known_ids, DistinctPairs.from_table(distinct).speakers)
    problems = [problem if problem.file else Problem(problem.message) for problem in collisions]
    raise_problems(problems, f"If they are one person, use one spelling. {DISTINCT_REMEDY}", "similar_ids")


def _check_sessions_agree(tables: PopulationTables) -> None:
    """Check that each recording has one session across all its codings and transcripts."""
    has_one_coding = tables[UTTERANCES].empty and tables[MINUTES]["coder"].isna().all()
    if has_one_coding:
        return
    summaries = pd.concat(
        decode_columns(codings.summarize_codings(tables[name][[*CODING_KEY, "session"]]))
        for name in LONG_TABLES
    )
    sessions = summaries[summaries.duplicated(RECORDING_KEY, keep=False)].reset_index(drop=True)
    sessions = sessions.assign(key=normalize_sessions(sessions["session"])).dropna(subset="key")
    sessions = sessions.drop_duplicates([*RECORDING_KEY, "key"])
    problems = [
        Problem(f"{format_coding(row)} has another session in another coding", column="session")
        for _, row in sessions[sessions.duplicated(RECORDING_KEY)].head(MAX_PROBLEMS_PER_CHECK).iterrows()
    ]
    raise_problems(problems, "A recording has one session, whoever coded it.", "conflict")


def _check_attributes_agree(table: pd.DataFrame, attributes: pd.DataFrame) -> None:
    """Check that no column of `table` contradicts the speaker attribute of the same name."""
    if table.empty or attributes.empty:
        return
    for name, attribute_rows in attributes.groupby("attribute"):
        if name not in table:
            continue
        recordings = table[RECORDING_KEY].assign(recording_value=to_text(table[name]))
        merged = decode_columns(recordings.dropna().drop_duplicates()).merge(attribute_rows, on="speaker")
        conflicts = merged[merged["recording_value"] != merged["value"]]
        problems = [
            Problem(
                f"{format_coding(row)} has {name} {quote_value(row['recording_value'])} with its counts, "
                f"and {quote_value(row['value'])} in the speaker table"
            )
            for _, row in conflicts.head(MAX_PROBLEMS_PER_CHECK).iterrows()
        ]
        remedy = "Make them agree. To correct a stored value, use `clicklr ingest --replace --reason TEXT`."
        raise_problems(problems, remedy, "conflict")


def _check_origins_agree(result: PopulationSnapshot, added_speakers: pd.Series) -> None:
    """Check that no synthetic speaker among `added_speakers` joins real speakers in `result`.

    A speaker is synthetic if their "origin" says so, as in the files of `simulate`. A lab that already has
    such speakers accepts others, since its reports and cases all state that it is synthetic.
    """
    if result.attributes.empty and "origin" not in result.table and "origin" not in result.utterances:
        return
    origins = [
        result.attributes[result.attributes["attribute"] == "origin"].rename(columns={"value": "origin"})
    ]
    long_tables = [
        table[["speaker", "origin"]] for table in (result.table, result.utterances) if "origin" in table
    ]
    origins += [table[codings.mark_group_starts(table, table.columns)] for table in long_tables]
    synthetic_speakers = list_speakers(*(rows[to_text(rows["origin"]) == "synthetic"] for rows in origins))
    if len(synthetic_speakers) in (0, len(result.speakers)):
        return
    recorded_speakers = list_speakers(result.table, result.utterances)
    is_synthetic, is_added = (is_in(recorded_speakers, ids) for ids in (synthetic_speakers, added_speakers))
    if (is_added & is_synthetic).any() and not is_synthetic.all():
        synthetic, real = (
            quote_value(recorded_speakers[mask].iloc[0]) for mask in (is_added & is_synthetic, ~is_synthetic)
        )
        raise InputError(
            f'Synthetic speakers (origin "synthetic"), such as {synthetic}, would join real ones, such as '
            f"{real}, and overstate their LRs. Ingest the synthetic speakers into a separate lab.",
            code="synthetic_speakers",
        )


def check_changes(stored: PopulationSnapshot, changes: ChangeSet, result: PopulationSnapshot) -> None:
    """Raise InputError if `changes`, which turn `stored` into `result`, make the population inconsistent."""
    added_speakers, tables = result.speakers, result.tables
    if stored.versions:
        new_speakers = result.speakers[~is_in(result.speakers, stored.speakers)]
        added_speakers = list_speakers(new_speakers.to_frame(), *changes.added.values())
        tables = select_speakers(tables, added_speakers)
    _check_sessions_agree(tables)
    for name in LONG_TABLES:
        _check_attributes_agree(tables[name], tables[ATTRIBUTES])
    if changes.renamed.empty:
        _check_origins_agree(result, added_speakers)


def check_new_ids(stored: PopulationSnapshot, result: PopulationSnapshot) -> None:
    """Check that no ID that a correction brings into `result` is another spelling of an ID there."""
    is_new = ~is_in(result.all_speakers, stored.all_speakers)
    new_rows = result.all_speakers[is_new].to_frame().assign(**{FILE: "", ROW: 0})
    check_similar_ids(new_rows, result.all_speakers[~is_new], result.distinct)
