"""Checks that span several rows: repeated or missing minutes, and partly filled columns."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import MAX_PROBLEMS_PER_CHECK, quote_value
from clicklr.schemas.limits import MAX_TRANSCRIPT_CHARACTERS
from clicklr.tables import codings
from clicklr.tables.codings import CODING_KEY, FILE, RECORDING_KEY, ROW
from clicklr.tables.columns import SECONDS_PER_ROW
from clicklr.tables.sessions import normalize_sessions
from lr_core.arrays import Ints

BLANK_MINUTE_PROBLEM = Problem(
    "is blank inside a recording. Every minute needs a value; enter 0 for no events", code="blank_minute"
)


def describe_rows(rows: pd.DataFrame, describe: Callable[[pd.Series], Problem]) -> list[Problem]:
    """Apply `describe` to the first few `rows`, adding their FILE and ROW, and count the remaining rows."""
    if rows.empty:
        return []
    problems = [
        describe(row)._replace(file=row.get(FILE), row=int(row[ROW]))
        for _, row in rows.nsmallest(MAX_PROBLEMS_PER_CHECK, ROW).iterrows()
    ]
    if remaining_count := len(rows) - len(problems):
        problems.append(Problem(f"and {remaining_count:,} more like this", code=problems[-1].code))
    return problems


def format_coding(row: pd.Series) -> str:
    """Format the speaker, recording and coder of `row` for a message."""
    parts = [f"{name} {quote_value(row[name])}" for name in CODING_KEY if pd.notna(row.get(name))]
    return ", ".join(parts) or "the recording"


def _check_partial_name(table: pd.DataFrame, column: str, by: Sequence[str]) -> list[Problem]:
    """Report a name in `column` that only some rows of a group have, which would split the recording."""
    if table[column].count() in (0, len(table)):
        return []
    is_blank = codings.mark_partial_nulls(table[column], codings.compute_group_index(table, by))
    problem = Problem(
        f"is blank, but other rows of this {by[-1]} name a {column}", column=column, code="partial_name"
    )
    return describe_rows(table[is_blank], lambda row: problem)


def _check_coder_starts(table: pd.DataFrame) -> list[Problem]:
    """Report a coder who is named on only some rows of a recording in `table`."""
    if table["coder"].isna().all():
        return []
    summary = codings.summarize_codings(table)
    first_minutes = summary.groupby(RECORDING_KEY, dropna=False)["minute"].transform("min")
    return describe_rows(
        summary[summary["minute"] > first_minutes],
        lambda row: Problem(
            f"changes at minute {row['minute']}. Each coder's counts must start where the recording does",
            column="coder",
            code="partial_name",
        ),
    )


def _describe_repeated_minute(row: pd.Series, is_wide: bool) -> Problem:
    subject = format_coding(row) if is_wide else f"minute {row['minute']} of {format_coding(row)}"
    return Problem(
        f"{subject} is repeated from row {row['PREVIOUS_ROW']}. "
        "If it is another recording or another coder's counts, add a recording or coder column",
        column=None if is_wide else "minute",
        code="repeated_minute",
    )


def _describe_missing_minute(row: pd.Series) -> Problem:
    return Problem(
        f"minute {row['minute'] - row['STEP'] + 1} of {format_coding(row)} is missing. "
        "A minute with no events needs a row with 0",
        column="minute",
        code="missing_minute",
    )


def _check_minute_sequence(table: pd.DataFrame, is_wide: bool) -> list[Problem]:
    steps = np.where(codings.mark_group_starts(table), 1, np.diff(table["minute"], prepend=0))
    if (steps == 1).all():
        return []
    table = table.assign(PREVIOUS_ROW=np.roll(table[ROW], 1), STEP=steps)
    repeated_rows = table[steps == 0].drop_duplicates(ROW)
    return [
        *describe_rows(repeated_rows, lambda row: _describe_repeated_minute(row, is_wide)),
        *describe_rows(table[steps > 1], _describe_missing_minute),
    ]


def _summarize_late_codings(table: pd.DataFrame) -> pd.DataFrame:
    """Summarize the codings of `table` that start after minute 1."""
    is_start = codings.mark_group_starts(table)
    is_late = table["minute"].to_numpy()[is_start] > 1
    return codings.summarize_codings(table[is_late[np.cumsum(is_start) - 1]]) if is_late.any() else table[:0]


def _check_fragments(table: pd.DataFrame) -> list[Problem]:
    """Report codings of `table` that result from a mistyped first or last name, or from a row of totals."""
    summary = _summarize_late_codings(table)
    if summary.empty:
        return []
    return describe_rows(
        summary[(summary["minute"] == 2) | (summary["minutes"] == 1)],
        lambda row: Problem(
            f"{format_coding(row)} starts at minute {row['minute']}. "
            "Give the whole recording under one name. If this is a row of totals, delete it",
            column="minute",
            code="recording_fragment",
        ),
    )


def find_late_starts(table: pd.DataFrame) -> list[Problem]:
    """Warn of recordings in `table` that start after minute 1, which is valid for an excerpt."""
    return describe_rows(
        _summarize_late_codings(table),
        lambda row: Problem(f"{format_coding(row)} starts at minute {row['minute']}", code="late_start"),
    )


def _check_blank_minutes(table: pd.DataFrame, column: str, coding_index: Ints) -> list[Problem]:
    blank_rows = table[codings.mark_partial_nulls(table[column], coding_index)]
    return describe_rows(blank_rows, lambda row: BLANK_MINUTE_PROBLEM._replace(column=column))


def _check_constant(table: pd.DataFrame, column: str, group_index: Ints) -> list[Problem]:
    first_values, is_varying = codings.get_group_values(table[column], group_index)
    if not is_varying.any():
        return []
    table = table.assign(FIRST_VALUE=first_values.take(group_index).array)
    return describe_rows(
        table[table[column].notna() & (table[column] != table["FIRST_VALUE"])],
        lambda row: Problem(
            f"{quote_value(row[column])} differs from {quote_value(row['FIRST_VALUE'])} "
            "in the same recording",
            column=column,
            code="inconsistent_recording",
        ),
    )


def _check_sessions(table: pd.DataFrame) -> list[Problem]:
    if table["session"].isna().all():
        return []
    recording_index = codings.compute_group_index(table, RECORDING_KEY)
    _, is_varying = codings.get_group_values(table["session"], recording_index)
    if not is_varying.any():
        return []
    return _check_constant(
        table.assign(session=normalize_sessions(table["session"])), "session", recording_index
    )


def _check_part_minutes(table: pd.DataFrame) -> list[Problem]:
    if "seconds" not in table or codings.is_text(table["seconds"]):
        return []
    is_last = np.roll(codings.mark_group_starts(table), -1)
    return describe_rows(
        table[(table["seconds"] < SECONDS_PER_ROW) & ~is_last],
        lambda row: Problem(
            f"is {row['seconds']:g}, but only the last row of a recording may be shorter than 60 seconds",
            column="seconds",
            code="part_minute",
        ),
    )


def check_transcripts(table: pd.DataFrame) -> list[Problem]:
    """Report the errors in `table`, the sorted utterances of one file."""
    problems = _check_partial_name(table, "recording", ["speaker"])
    problems = problems or _check_partial_name(table, "coder", RECORDING_KEY)
    problems += _check_sessions(table)
    if "start" in table and "end" in table:
        problems += describe_rows(
            table[table["end"] < table["start"]],
            lambda row: Problem(
                f"{row['end']:g} is before the start, {row['start']:g}", column="end", code="invalid_cell"
            ),
        )
    lengths = np.bincount(codings.compute_group_index(table), table["text"].str.len().fillna(0)).astype(int)
    return problems + describe_rows(
        codings.summarize_codings(table).assign(LENGTH=lengths)[lengths > MAX_TRANSCRIPT_CHARACTERS],
        lambda row: Problem(
            f"{format_coding(row)} has {row['LENGTH']:,} characters, "
            f"and the limit is {MAX_TRANSCRIPT_CHARACTERS:,}",
            column="text",
            code="size_limit",
        ),
    )


def check_recordings(
    table: pd.DataFrame, value_columns: Sequence[str], *, is_wide: bool, require_values: bool
) -> list[Problem]:
    """Report the errors in `table`, the sorted long table of one file."""
    if problems := _check_partial_name(table, "recording", ["speaker"]) or _check_coder_starts(table):
        return problems
    coding_index = codings.compute_group_index(table)
    problems = _check_minute_sequence(table, is_wide) or _check_fragments(table)
    problems += _check_constant(table, "time_base", coding_index)
    problems += _check_sessions(table) + _check_part_minutes(table)
    for column in value_columns:
        problems += _check_blank_minutes(table, column, coding_index)
    if require_values and not problems and all(table[column].hasnans for column in value_columns):
        problem = Problem("is blank in the whole recording", column=value_columns[0], code="blank_recording")
        problems = describe_rows(table[table[value_columns].isna().all(axis=1)], lambda row: problem)
    return problems
