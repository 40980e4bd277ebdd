"""Reading a Parquet file as text cells."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.arrow_columns import convert_column


def _measure_decoded_bytes(column: pa.ChunkedArray) -> int:
    """Return the size of the dictionary-encoded `column` after decoding, or 0 for any other column."""
    if not pa.types.is_dictionary(column.type):
        return 0
    byte_count = 0
    for chunk in column.chunks:
        lengths = pc.binary_length(chunk.dictionary.cast(pa.large_string())).take(chunk.indices)
        byte_count += pc.sum(lengths, min_count=0).as_py()
    return byte_count


def read_parquet_cells(source: SourceFile) -> pd.DataFrame:
    """Read `source` as text, with its column names as the first row."""
    try:
        file = pq.ParquetFile(pa.BufferReader(source.data))
        metadata = file.metadata
        unpacked_bytes = sum(
            metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)
        )
        source.check_size(metadata.num_rows, metadata.num_columns, unpacked_bytes)
        table = pq.ParquetFile(pa.BufferReader(source.data), read_dictionary=file.schema_arrow.names).read()
        source.check_size(unpacked_bytes=unpacked_bytes + sum(map(_measure_decoded_bytes, table.columns)))
        table.validate(full=True)
        columns = [
            convert_column(column, name)
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")  # pandas stores an unnamed index under this name.
        ]
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        message = f"is not a Parquet table of text and numbers ({error})"
        raise source.create_error(message, code="invalid_format") from None
    return pd.DataFrame(dict(enumerate(columns)), copy=False)
