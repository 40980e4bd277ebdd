"""Checks of a batch's codings against the stored ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import pandas as pd

from clicklr.readers.samples.options import ReadOptions
from clicklr.schemas.cells import to_numbers
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import is_count
from clicklr.services.population.checks import (
    REPLACE_PARAMETERS,
    raise_problems,
)
from clicklr.services.population.distinct import DistinctGroups
from clicklr.tables import codings
from clicklr.tables.codings import CODING_KEY, FILE
from clicklr.tables.merging import describe_conflicts
from clicklr.tables.recording_checks import describe_rows, format_coding


@dataclass(frozen=True)
class IngestRules:
    """What an ingest may do, and what it must find."""

    replace: bool = False
    shorten: bool = False
    distinct: DistinctGroups = ()
    required_columns: Sequence[str] = ()
    """The features and measurements that the lab's systems use."""


def check_conflicts(conflicts: pd.DataFrame, rules: IngestRules) -> None:
    if conflicts.empty:
        return
    if not rules.replace:
        raise_problems(
            describe_conflicts(conflicts),
            f"To correct a stored recording, pass {REPLACE_PARAMETERS}. Give a new recording its own name, "
            "and a second coder's counts a coder.",
            "conflict",
        )
    dropped_cells = conflicts[conflicts["new"].isna()]
    if len(dropped_cells) and not rules.shorten:
        remedy = "Give the whole recording, or pass `shorten=True` to drop the rest."
        raise_problems(describe_conflicts(dropped_cells), remedy, "conflict")


def check_no_partial_columns(rows: pd.DataFrame, value_columns: Sequence[str]) -> None:
    """Check that a coding that gains minutes in `rows` gains them in each of its `value_columns`."""
    coding_index = codings.compute_group_index(rows)
    for column in value_columns:
        if column not in rows:
            continue
        is_blank = codings.mark_partial_nulls(to_numbers(rows[column]), coding_index)
        problems = describe_rows(
            rows[is_blank].drop_duplicates(CODING_KEY),
            lambda row: Problem(f"{format_coding(row)} gains a minute {row['minute']}"),
        )
        remedy = f'The stored recording also has "{column}", so the new minutes need it too.'
        raise_problems(problems, remedy, "missing_value")


def check_column_spellings(
    rows: pd.DataFrame, stored: pd.DataFrame, options: ReadOptions, required_columns: Sequence[str]
) -> None:
    """Check that no coding in `rows` lacks a required column while it has an unknown one that may hold it."""
    unknown_columns = [
        name
        for name in codings.list_data_columns(rows)
        if name not in (*options.value_columns, "seconds") and name not in stored
        if not codings.is_text(rows[name])
    ]
    problems = []
    for required in required_columns if unknown_columns else ():
        incomplete = rows[rows[required].isna()] if required in rows else rows
        candidates = [name for name in unknown_columns if incomplete[name].notna().any()]
        coding_index = codings.compute_group_index(incomplete)
        suspects = get_close_matches(required, candidates, n=1) or [
            name
            for name in candidates
            if is_count(incomplete[name]).all()
            and codings.infer_attribute(incomplete[name], coding_index) is None
        ]
        if suspects:
            message = f'has the unknown column "{suspects[0]}", and no "{required}", which the lab uses'
            problems.append(Problem(message, incomplete[FILE][incomplete[suspects[0]].notna()].iloc[0]))
    remedy = (
        "Correct the column's name, or map it under [columns] in clicklr.toml. "
        "If it is something else, declare it with `features=` or `measurements=`."
    )
    raise_problems(problems, remedy, "misspelled_feature")
