"""Conversion of Arrow columns to text cells."""

import numpy as np
import pandas as pd
import pyarrow as pa

from clicklr.schemas.cells import encode_text, is_worth_encoding, to_text

ENCODED_TEXT_TYPE = pa.dictionary(pa.int32(), pa.large_string())


def convert_column(column: pa.ChunkedArray, header: str | None = None) -> pd.Series:
    """Convert `column` to text, with "" for null and `header` as the first cell, if given."""
    if column.type == ENCODED_TEXT_TYPE and header is None and not is_worth_encoding(len(column)):
        return pd.Series(column.cast(pa.large_string()).fill_null(""), dtype="str")
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type))
    elif pa.types.is_float64(column.type) or pa.types.is_integer(column.type):
        column = column.dictionary_encode()
    else:
        column = column.cast(pa.large_string()).dictionary_encode()
    encoded = column.combine_chunks()
    if pa.types.is_float64(encoded.dictionary.type):
        values = to_text(encoded.dictionary.to_pandas())
    else:
        values = pd.Series(encoded.dictionary.cast(pa.large_string()), dtype="str")
    codes = encoded.indices.fill_null(len(values)).to_numpy()
    if header is not None:
        codes = np.insert(codes, 0, len(values) + 1)
    values = pd.concat([values.fillna(""), pd.Series(["", header or ""], dtype="str")], ignore_index=True)
    return encode_text(codes, values)
