"""Validation of an utterance table, and its conversion to a long table."""

import numpy as np
import pandas as pd

from clicklr.readers.samples.counts import convert_types
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.tabular.raw_table import RawTable
from clicklr.schemas.cells import to_text
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import UTTERANCE_INPUT_SCHEMA, find_invalid_cells
from clicklr.schemas.limits import MAX_TEXT_CHARACTERS
from clicklr.tables import codings
from clicklr.tables.codings import CODING_KEY
from clicklr.tables.recording_checks import check_transcripts, describe_rows, format_coding


def _drop_blank_utterances(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Problem]]:
    """Drop the `rows` that have no text, and warn of each transcript that has no other row."""
    has_text = rows["text"].notna().to_numpy()
    if has_text.all():
        return rows, []
    coding_index = codings.compute_group_index(rows)
    warnings = describe_rows(
        codings.summarize_codings(rows)[np.bincount(coding_index, has_text) == 0],
        lambda row: Problem(f"{format_coding(row)} has no text, and was skipped", code="blank_recording"),
    )
    # A session or an attribute may be stated only on a dropped row.
    for name in ("session", *codings.list_data_columns(rows)):
        if name not in ("text", "start", "end"):
            values, is_varying = codings.get_group_values(rows[name], coding_index)
            rows[name] = rows[name].fillna(pd.Series(values.mask(is_varying).array.take(coding_index)))
    return rows[has_text].reset_index(drop=True), warnings


def parse_utterance_table(table: RawTable, options: ReadOptions) -> tuple[pd.DataFrame, list[Problem]]:
    """Validate `table` and number the utterances of each transcript. Return the sorted rows and warnings."""
    # The row order gives the position, so the input's own numbering is not stored.
    cells = table.cells.drop(columns=["utterance", "minute"], errors="ignore")
    cells["text"] = to_text(cells["text"])
    character_count = cells["text"].str.len().sum()
    if character_count > MAX_TEXT_CHARACTERS:
        message = f"has {character_count:,} characters, and the limit is {MAX_TEXT_CHARACTERS:,}"
        table.raise_problems([Problem(message, column="text", code="size_limit")])
    if not character_count:
        table.raise_problems([Problem("is blank in every row", column="text", code="blank_recording")])
    data_columns = codings.list_data_columns(cells)
    table.raise_problems(find_invalid_cells(UTTERANCE_INPUT_SCHEMA, cells, other_columns=data_columns))
    rows = codings.sort_table(convert_types(cells, ["start", "end"], text_columns=["text"]), CODING_KEY)
    table.raise_problems(check_transcripts(rows))
    rows, warnings = _drop_blank_utterances(rows)
    is_start = codings.mark_group_starts(rows)
    start_rows = np.flatnonzero(is_start)[np.cumsum(is_start) - 1]
    return rows.assign(utterance=np.arange(len(rows)) - start_rows + 1), warnings
