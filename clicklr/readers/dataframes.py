"""Serialization of a DataFrame as Parquet, so that it is validated and stored exactly as a file is."""

from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import quote_value


def _to_arrow(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    # pyarrow would convert the True in [1.5, True] to 1.0.
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    if not is_mixed and not isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowException, OverflowError, TypeError:
            pass
    return pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def serialize_dataframe(frame: pd.DataFrame, name: str) -> bytes:
    """Serialize the columns and the named index levels of `frame`. Errors refer to it as `name`."""

    def create_error(message: str, code: str) -> InputError:
        return InputError([Problem(message, name, code=code)])

    if isinstance(frame.columns, pd.MultiIndex):
        raise create_error("has several levels of column names. Flatten them to one", "invalid_format")
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    if frame.columns.empty:
        raise create_error("is empty", "empty_file")
    headers = list(map(str, frame.columns))
    header, count = Counter(headers).most_common(1)[0]
    if count > 1:
        raise create_error(f"has {count} columns named {quote_value(header)}", "duplicate_column")
    try:
        table = pa.table([_to_arrow(column) for _, column in frame.items()], names=headers)
    except UnicodeError:
        raise create_error("contains text that is not valid Unicode", "invalid_encoding") from None
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    return bytes(buffer.getvalue())
