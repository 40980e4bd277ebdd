"""Reading numeric Parquet tables of LRs directly into arrays.

Importing pandas takes as long as reading 1e7 LRs, and pyarrow's `to_numpy` imports it. Values are therefore
converted through DLPack, and only invalid rows go through the pandera schema, which describes them.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clicklr.readers.lr_table.columns import LabelledLrs, check_speakers, select_columns
from clicklr.readers.sources import SourceFile
from clicklr.schemas.errors import InputError, Problem
from clicklr.tables.columns import normalize_column_name
from lr_core.arrays import Bools, Floats, Ints
from lr_core.metrics.tally import MAX_LOG10_LR
lazy from clicklr.readers.lr_table.text import raise_invalid_rows

MAX_LR_COUNT = 100_000_000
_BATCH_SIZE = 1 << 18
_MAX_INVALID_ROW_COUNT = 100
_FIRST_ROW_NUMBER = 2
"""The header is row 1, as in a spreadsheet."""


class _DecodedBatch(NamedTuple):
    log10_lr: Floats
    same_source: Bools
    speaker_ids: list[pa.Array]
    """The dictionary-encoded control and recovered columns, or an empty list."""
    is_valid: Bools


def _open_input(path: Path | SourceFile) -> Path | pa.BufferReader:
    return pa.BufferReader(path.data) if isinstance(path, SourceFile) else path


def _is_numeric(data_type: pa.DataType) -> bool:
    return pa.types.is_floating(data_type) or pa.types.is_integer(data_type)


def _select_numeric_columns(schema: pa.Schema) -> dict[str, str]:
    """Map column names to the fields of `schema`; empty unless LRs and classes are numeric or boolean."""
    field_by_name = {normalize_column_name(name): name for name in schema.names}
    selected = select_columns(field_by_name)
    if selected is None or len(field_by_name) < len(schema.names):
        return {}
    columns = {column: field_by_name[name] for column, name in selected.items()}
    lr_type, class_type, *_ = (schema.field(name).type for name in columns.values())
    is_supported = _is_numeric(lr_type) and (_is_numeric(class_type) or pa.types.is_boolean(class_type))
    return columns if is_supported else {}


def is_numeric_parquet(path: Path | SourceFile) -> bool:
    """Return whether `read_parquet_lrs` supports `path`. The text reader handles every other file."""
    try:
        is_regular_file = isinstance(path, SourceFile) or path.is_file()
        return is_regular_file and bool(_select_numeric_columns(pq.read_schema(_open_input(path))))
    except pa.ArrowException, OSError, ValueError:
        return False


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    return np.from_dlpack(column)


def _to_floats(column: pa.Array) -> Floats:
    column = column.cast(pa.float64(), safe=False)
    return _to_numpy(column.fill_null(np.nan) if column.null_count else column)


def _encode_ids(column: pa.Array) -> pa.Array:
    """Dictionary-encode `column` as text, with null as a dictionary entry."""
    if column.type == pa.dictionary(pa.int32(), pa.string()) and not column.null_count:
        return column
    return column.cast(pa.string()).dictionary_encode(null_encoding="encode")


def _decode_batch(batch: pa.RecordBatch, *, is_log10: bool) -> _DecodedBatch:
    log10_lr, labels = _to_floats(batch[0]), _to_floats(batch[1])
    if not is_log10:
        with np.errstate(divide="ignore", invalid="ignore"):
            log10_lr = np.log10(log10_lr)
    is_valid = ((np.abs(log10_lr) <= MAX_LOG10_LR) | np.isinf(log10_lr)) & ((labels == 0) | (labels == 1))
    speaker_ids = [_encode_ids(column) for column in batch.columns[2:]]
    for column in speaker_ids:
        is_filled = np.array([bool(speaker) for speaker in column.dictionary.to_pylist()])
        is_valid &= is_filled[_to_numpy(column.indices)]
    return _DecodedBatch(log10_lr, labels == 1, speaker_ids, is_valid)


def _iter_batches(path: Path | SourceFile) -> Iterator[_DecodedBatch]:
    try:
        columns = _select_numeric_columns(pq.read_schema(_open_input(path)))
        field_names, row_number = list(columns.values()), _FIRST_ROW_NUMBER
        with pq.ParquetFile(_open_input(path), read_dictionary=field_names[2:], pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_SIZE, columns=field_names):
                batch = batch.select(field_names)
                decoded = _decode_batch(batch, is_log10="log10_lr" in columns)
                if not decoded.is_valid.all():
                    invalid_rows = np.flatnonzero(~decoded.is_valid)[:_MAX_INVALID_ROW_COUNT]
                    cells = dict(zip(columns, batch.take(invalid_rows).to_pydict().values(), strict=True))
                    raise_invalid_rows(str(path), (row_number + invalid_rows).tolist(), cells, columns)
                row_number += len(batch)
                yield decoded
    except (pa.ArrowException, OSError, ValueError) as error:
        message = f"is not a readable Parquet table ({error})"
        raise InputError([Problem(message, str(path), code="invalid_format")]) from None


def _index_speakers(control: Sequence[pa.Array], recovered: Sequence[pa.Array]) -> tuple[Ints, Ints]:
    """Replace each id in the chunks of `control` and `recovered` with its rank among all ids."""
    unified = pa.chunked_array([*control, *recovered]).combine_chunks()
    # int32 halves the memory of a table with tens of millions of rows.
    ranks: NDArray[Any] = np.argsort(np.argsort(unified.dictionary.to_pylist())).astype(np.int32)
    control_index, recovered_index = np.split(ranks[_to_numpy(unified.indices)], 2)
    return control_index, recovered_index


def read_parquet_lrs(paths: Sequence[Path | SourceFile]) -> LabelledLrs:
    """Read and concatenate the files `paths`."""
    offsets = np.cumsum([0, *(pq.read_metadata(_open_input(path)).num_rows for path in paths)])
    row_count = offsets[-1]
    if row_count > MAX_LR_COUNT:
        name = paths[0] if len(paths) == 1 else Path(str(paths[0])).parent
        message = f"has {row_count:,} rows, and the limit is {MAX_LR_COUNT:,}"
        raise InputError([Problem(message, str(name), code="size_limit")])
    log10_lr, same_source = np.empty(row_count), np.empty(row_count, dtype=bool)
    speaker_chunks, start = [], 0
    for path in paths:
        for batch in _iter_batches(path):
            stop = start + len(batch.log10_lr)
            log10_lr[start:stop], same_source[start:stop] = batch.log10_lr, batch.same_source
            speaker_chunks.append(batch.speaker_ids)
            start = stop

    def locate_row(index: int) -> tuple[str, int]:
        file_index = int(offsets.searchsorted(index, "right")) - 1
        return str(paths[file_index]), int(index - offsets[file_index]) + _FIRST_ROW_NUMBER

    has_speakers = bool(speaker_chunks) and all(speaker_chunks)
    speakers = _index_speakers(*zip(*speaker_chunks, strict=True)) if has_speakers else None
    lrs = LabelledLrs(log10_lr, same_source, speakers)
    check_speakers(lrs, locate_row)
    return lrs
