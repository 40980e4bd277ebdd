"""Reading one sample file, which is a count table or an utterance table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from clicklr.readers.samples.counts import parse_count_table
from clicklr.readers.samples.headers import make_header_spec, resembles_samples
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.utterances import parse_utterance_table
from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.raw_table import RawTable, read_raw_table
from clicklr.schemas.cells import decode_columns, map_text, repeat_text, to_text
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import MAX_PROBLEMS_PER_CHECK, quote_value
from clicklr.tables.columns import KEY_COLUMNS, has_minute_columns, list_wide_columns
from clicklr.tables.merging import to_comparable
from clicklr.tables.sessions import resolve_session_dates

_PLACEHOLDER_SPEAKER = "(no speaker)"


@dataclass(frozen=True)
class ParsedFile:
    """The validated rows of one file."""

    rows: pd.DataFrame
    warnings: tuple[Problem, ...] = ()
    sheet_name: str = ""
    """The worksheet that was read, or "" if the file is not a workbook."""
    has_other_sheets: bool = False


def _apply_defaults(table: RawTable, options: ReadOptions) -> RawTable:
    """Add the missing key columns to `table`, and fill them and the attributes from `options.defaults`."""
    cells = table.cells.copy(deep=False)
    blank_column = repeat_text("", cells.index)
    if "time_base" in cells:
        cells["time_base"] = map_text(cells["time_base"], lambda text: text.str.lower())
    for name in (*KEY_COLUMNS, *options.defaults):
        if name not in cells:
            cells[name] = blank_column
    for name, value in options.defaults.items():
        stated = to_text(cells[name][~cells[name].isin(("", value))])
        conflicts = stated[to_comparable(name, stated) != to_comparable(name, pd.Series([value])).iloc[0]]
        if len(conflicts):
            argument = (
                f"`{name}={value}`" if name in KEY_COLUMNS[1:] else f"the given {name}, {quote_value(value)}"
            )
            message = f"{quote_value(conflicts.iloc[0])} contradicts {argument}"
            table.raise_problems(
                [Problem(message, None, int(conflicts.index[0]), name, "conflicting_default")]
            )
        cells[name] = repeat_text(value, cells.index)
    if options.is_speaker_optional and (cells["speaker"] == "").all():
        cells["speaker"] = repeat_text(_PLACEHOLDER_SPEAKER, cells.index)
    return replace(table, cells=cells)


def _resolve_sessions(table: RawTable) -> RawTable:
    """Reject the ambiguous dates of `table`, and rewrite those that its other dates disambiguate."""
    sessions = table.cells["session"]
    first_cells = to_text(sessions.drop_duplicates())
    replacements, errors = resolve_session_dates(first_cells)
    advice = "Write the day as year-month-day, such as 2026-03-04"
    table.raise_problems(
        [
            Problem(
                f"{quote_value(cell)} {errors[cell]}. {advice}", None, int(row), "session", "ambiguous_date"
            )
            for row, cell in first_cells[first_cells.isin(errors)].head(MAX_PROBLEMS_PER_CHECK).items()
        ]
    )
    if not replacements:
        return table
    return replace(
        table, cells=table.cells.assign(session=map_text(sessions, lambda text: text.replace(replacements)))
    )


def _is_utterance_table(names: Sequence[str], options: ReadOptions) -> bool:
    has_values = "minute" in names and any(name in names for name in options.value_columns)
    return "text" in names and not has_values and not list_wide_columns(names)


def _parse_file(source: SourceFile, options: ReadOptions) -> ParsedFile:
    description = '"minute" (or "Min.1", or "text")'
    spec = make_header_spec(
        options,
        lambda names: (
            (has_minute_columns(names) or "text" in names)
            and (options.is_speaker_optional or "speaker" in names)
        ),
        description if options.is_speaker_optional else f'"speaker" and {description}',
    )
    spec = replace(spec, resembles_data=lambda sheet: resembles_samples(sheet, options))
    table = _resolve_sessions(_apply_defaults(read_raw_table(source, spec, options.sheet), options))
    parse_table = (
        parse_utterance_table if _is_utterance_table(list(table.cells), options) else parse_count_table
    )
    rows, warnings = parse_table(table, options)
    warnings = [*table.warnings, *map(table.locate_problem, warnings)]
    return ParsedFile(rows, tuple(warnings), table.sheet_name, table.has_other_sheets)


def read_sample_table(source: SourceFile, options: ReadOptions) -> ParsedFile:
    """Read `source` as a long table of minutes or of utterances (see `clicklr.tables.codings`)."""
    parsed = _parse_file(source, options)
    rows = parsed.rows if options.keep_categoricals else decode_columns(parsed.rows)
    if options.is_speaker_optional:
        rows["speaker"] = rows["speaker"].mask(rows["speaker"] == _PLACEHOLDER_SPEAKER)
    return replace(parsed, rows=rows)
