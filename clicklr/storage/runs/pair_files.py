"""Streaming of scored pairs to Parquet files, with writer options tuned for throughput."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, count
from os import process_cpu_count
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from clicklr.schemas.run_tables import PairsSchema
from clicklr.tables.named_samples import NamedSamples
from lr_core.arrays import Floats, Ints
from lr_core.validation.blocks import Block
from lr_core.validation.pair_rows import PAIR_BATCH_SIZE, iter_pair_rows

type PairSink = Callable[[Block, Floats], None]
"""Receives each block, in order, with its log10 LRs at every stage."""

_ID_TYPE = pa.dictionary(pa.int32(), pa.string())
PAIR_SCHEMA = pa.schema(
    zip(PairsSchema.to_schema().columns, [*[_ID_TYPE] * 4, pa.bool_(), *[pa.float64()] * 3], strict=True)
)
_ID_COLUMNS = PAIR_SCHEMA.names[:4]
_VALIDATED_ROW_COUNT = 1000


def _encode_ids(named_samples: NamedSamples, sample_indices: Ints) -> list[tuple[Ints, pa.Array]]:
    """Return the (codes, dictionary) of the speaker IDs and of the recording IDs at `sample_indices`."""
    encodings = []
    for column in ("speaker", "recording"):
        codes, unique_ids = pd.factorize(named_samples.names[column].array.take(sample_indices))
        encodings.append((codes.astype("int32"), pa.array(list(unique_ids), pa.string())))
    return encodings


def iter_pair_tables(block: Block, stages: Floats, named_samples: NamedSamples) -> Iterator[pa.Table]:
    """Yield the pairs of `block`, with their log10 LRs from `stages`, in batches.

    The ID dictionaries are built per block, so that a file contains no ID from outside its block.
    """
    encodings = [_encode_ids(named_samples, side.sample_indices) for side in (block.control, block.recovered)]
    for rows in iter_pair_rows(block, stages, named_samples.pairing):
        id_columns = [
            pa.DictionaryArray.from_arrays(codes.take(indices), dictionary, safe=False)
            for indices, side_encodings in zip((rows.control, rows.recovered), encodings, strict=True)
            for codes, dictionary in side_encodings
        ]
        yield pa.Table.from_arrays([*id_columns, rows.same_speaker, *rows.stages], schema=PAIR_SCHEMA)


def open_parquet_writer(path: Path) -> pq.ParquetWriter:
    """Open `path` for tables that have `PAIR_SCHEMA`."""
    return pq.ParquetWriter(
        path,
        PAIR_SCHEMA,
        compression="zstd",
        use_dictionary=_ID_COLUMNS,
        write_statistics=["control_speaker"],
        max_rows_per_page=PAIR_BATCH_SIZE,
        write_batch_size=1 << 16,
        store_schema=False,  # Readers then get string columns, which concatenate across files.
    )


def write_pairs(path: Path, tables: Iterable[pa.Table]) -> None:
    with open_parquet_writer(path) as writer:
        for table in tables:
            writer.write_table(table)


def _validate_first_rows(table: pa.Table) -> None:
    """Validate the first rows of `table`. That suffices: the Arrow schema is fixed and tallies reject NaN."""
    rows = table.slice(0, _VALIDATED_ROW_COUNT).to_pandas()
    PairsSchema.validate(rows.astype(dict.fromkeys(_ID_COLUMNS, "str")))


@contextmanager
def open_pair_sink(directory: Path, named_samples: NamedSamples) -> Iterator[PairSink]:
    """Yield a sink that writes each block to a separate file in `directory`, on background threads."""
    directory.mkdir(parents=True, exist_ok=True)  # A retry overwrites the same files.
    thread_count, part_numbers = process_cpu_count() or 1, count()
    pending_writes: deque[Future[None]] = deque()

    def write_block(part_number: int, block: Block, stages: Floats) -> None:
        tables = iter_pair_tables(block, stages, named_samples)
        if (first_table := next(tables, None)) is not None:
            if part_number == 1:
                _validate_first_rows(first_table)
            write_pairs(directory / f"part-{part_number:05}.parquet", chain([first_table], tables))

    def submit_block(block: Block, stages: Floats) -> None:
        pending_writes.append(pool.submit(write_block, next(part_numbers), block, stages))
        if len(pending_writes) > thread_count:  # Bounds the number of blocks in memory.
            pending_writes.popleft().result()

    with ThreadPoolExecutor(thread_count) as pool:
        yield submit_block
        for future in pending_writes:
            future.result()
