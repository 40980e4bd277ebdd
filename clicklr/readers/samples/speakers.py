"""Reading a speaker table, which has one row of attributes per speaker."""

import pandas as pd

from clicklr.readers.samples.headers import make_header_spec
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.sample_table import ParsedFile
from clicklr.readers.samples.summary_rows import check_summary_labels
from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.raw_table import read_raw_table
from clicklr.schemas.cells import infer_column_type, to_text
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import SPEAKER_INPUT_SCHEMA, find_invalid_cells, quote_value
from clicklr.tables.codings import ROW
from clicklr.tables.columns import LAYOUT_COLUMNS, has_minute_columns
from clicklr.tables.recording_checks import describe_rows


def read_speaker_table(source: SourceFile, options: ReadOptions) -> ParsedFile:
    """Read `source` as rows of `speaker, attribute, value`."""
    spec = make_header_spec(
        options,
        lambda names: "speaker" in names and not has_minute_columns(names) and "text" not in names,
        '"speaker" and attributes, a row per speaker',
    )
    table = read_raw_table(source, spec)
    cells = table.cells.apply(to_text)
    names = [name for name in cells if name != "speaker"]
    table.raise_problems(
        [
            Problem(
                "belongs in the table of counts, not in the speaker table",
                column=name,
                code="reserved_column",
            )
            for name in names
            if name in (*LAYOUT_COLUMNS, "seconds", *options.value_columns)
        ]
    )
    table.raise_problems(check_summary_labels(cells))
    table.raise_problems(find_invalid_cells(SPEAKER_INPUT_SCHEMA, cells, other_columns=names))
    cells = cells.drop_duplicates().assign(ROW=lambda unique_rows: unique_rows.index)
    table.raise_problems(
        describe_rows(
            cells[cells["speaker"].duplicated()],
            lambda row: Problem(
                f"{quote_value(row['speaker'])} already has a different row",
                column="speaker",
                code="conflict",
            ),
        )
    )
    attribute_tables = [
        cells[["speaker", ROW]].assign(attribute=name, value=to_text(infer_column_type(cells[name])))
        for name in names
    ]
    attributes = pd.concat(attribute_tables, ignore_index=True).dropna().assign(FILE=source.name)
    if attributes.empty:
        raise source.create_error("has no attribute value for any speaker", code="empty_file")
    return ParsedFile(attributes, table.warnings, table.sheet_name, table.has_other_sheets)
