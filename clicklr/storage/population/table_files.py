"""The Parquet files of a population version."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clicklr.schemas.cells import decode_columns
from clicklr.schemas.input_tables import (
    STORED_ATTRIBUTES_SCHEMA,
    STORED_CHANGES_SCHEMA,
    STORED_MINUTES_SCHEMA,
    STORED_UTTERANCES_SCHEMA,
    validate_table,
)
from clicklr.schemas.version_tables import (
    STORED_DISTINCT_SCHEMA,
    STORED_REMOVED_SCHEMA,
    STORED_RENAMED_SCHEMA,
)
from clicklr.tables.change_set import ATTRIBUTES, LONG_TABLES, MINUTES, UTTERANCES
from clicklr.tables.codings import is_text, list_data_columns

CHANGES, REMOVED, RENAMED, DISTINCT = "changes", "removed", "renamed", "distinct"
_ROW_GROUP_SIZE = 100_000
"""Small enough that reading a few speakers of a large version is quick."""
_BLOCK_SIZE = 3 * _ROW_GROUP_SIZE
_SCHEMAS = {
    MINUTES: STORED_MINUTES_SCHEMA,
    UTTERANCES: STORED_UTTERANCES_SCHEMA,
    ATTRIBUTES: STORED_ATTRIBUTES_SCHEMA,
    CHANGES: STORED_CHANGES_SCHEMA,
    REMOVED: STORED_REMOVED_SCHEMA,
    RENAMED: STORED_RENAMED_SCHEMA,
    DISTINCT: STORED_DISTINCT_SCHEMA,
}


def get_table_filename(table_name: str) -> str:
    return f"{table_name}.parquet"


def _read_speaker_rows(file: pq.ParquetFile, speakers: Sequence[str]) -> pa.Table:
    """Read the rows of `speakers`, skipping the row groups whose range of IDs includes none of them."""
    sorted_ids, column_index = sorted(speakers), file.schema_arrow.get_field_index("speaker")

    def may_have_speakers(row_group: int) -> bool:
        statistics = file.metadata.row_group(row_group).column(column_index).statistics
        if statistics is None or not statistics.has_min_max:
            return True
        return bisect_left(sorted_ids, statistics.min) < bisect_right(sorted_ids, statistics.max)

    table = file.read_row_groups(list(filter(may_have_speakers, range(file.num_row_groups))))
    return table.filter(pc.is_in(table["speaker"], pa.array(sorted_ids, table["speaker"].type)))


def read_version_table(
    directory: Path, table_name: str, speakers: Sequence[str] | None = None
) -> pd.DataFrame:
    """Read `table_name` in `directory`, or only the rows of `speakers`, with numeric data as floats."""
    with pq.ParquetFile(directory / get_table_filename(table_name)) as file:
        table = (file.read() if speakers is None else _read_speaker_rows(file, speakers)).to_pandas()
    if table_name in LONG_TABLES:
        numeric_columns = [name for name in list_data_columns(table) if not is_text(table[name])]
        return table.assign(**{name: table[name].astype("float64") for name in numeric_columns})
    return table.astype({"minute": "Int64"}) if table_name == CHANGES else table


def read_table_speakers(directory: Path, table_name: str) -> pd.Series:
    """List the speaker IDs in the table `table_name` of the version in `directory`."""
    with pq.ParquetFile(directory / get_table_filename(table_name), read_dictionary=["speaker"]) as file:
        chunks = file.read(["speaker"])["speaker"].chunks
    used_ids = [chunk.dictionary.take(chunk.indices.unique()) for chunk in chunks]
    return pd.Series(pa.chunked_array(used_ids, pa.string()).unique(), dtype="str")


def _get_stored_type(cells: pd.Series) -> pa.DataType:
    """Return the type in which the data column `cells` is stored. Whole numbers are stored as integers."""
    if is_text(cells):
        return pa.large_string()
    column = pa.array(cells)
    with suppress(pa.ArrowInvalid):  # Raised for a fraction.
        return column.cast(pa.int64()).type
    return column.type


def _iter_validated_blocks(table_name: str, table: pd.DataFrame) -> Iterator[pa.Table]:
    """Convert `table` to Arrow in blocks, so that its categorical columns are never decoded whole."""
    schema = _SCHEMAS[table_name]
    schema_columns = [name for name in schema.columns if name in table]
    data_types = {
        name: _get_stored_type(table[name])
        for name in (list_data_columns(table) if table_name in LONG_TABLES else ())
        if name not in schema_columns and table[name].notna().any()
    }
    for start in range(0, max(len(table), 1), _BLOCK_SIZE):
        rows = table.iloc[start : start + _BLOCK_SIZE].reset_index(drop=True)
        rows = decode_columns(rows[[*schema_columns, *data_types]])
        validate_table(schema, rows[schema_columns])
        columns = {name: pa.array(rows[name]) for name in schema_columns}
        yield pa.table(columns | {name: pa.array(rows[name]).cast(data_types[name]) for name in data_types})


def write_version_table(directory: Path, table_name: str, table: pd.DataFrame) -> None:
    """Validate `table` against the schema of `table_name`, and write it without its empty data columns."""
    blocks = _iter_validated_blocks(table_name, table)
    first_block = next(blocks)
    with pq.ParquetWriter(
        directory / get_table_filename(table_name),
        first_block.schema,
        compression="zstd",
        use_dictionary=["speaker"],
        write_statistics=["speaker"],
    ) as writer:
        for block in chain([first_block], blocks):
            writer.write_table(block, _ROW_GROUP_SIZE)
