"""Export of tables as Parquet, or as CSV in which a spreadsheet cannot evaluate an ID as a formula."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from clicklr.storage.files import stage_file
from clicklr.storage.outputs.safe_csv import escape_formula
from clicklr.storage.runs.pair_files import PAIR_SCHEMA, iter_pair_tables, open_parquet_writer
from clicklr.tables.named_samples import NamedSamples
from lr_core.arrays import Floats
from lr_core.validation.blocks import Block

TABLE_SUFFIXES = (".csv", ".parquet")


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _escape_ids(named_samples: NamedSamples) -> NamedSamples:
    return replace(named_samples, names=named_samples.names.map(escape_formula))


def export_table(path: Path, table: pd.DataFrame) -> int:
    """Write `table` to `path` atomically, and return its row count. The caller must escape its text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_table = pyarrow.csv.write_csv if _is_csv(path) else pq.write_table
    with stage_file(path) as staged_path:
        write_table(pa.Table.from_pandas(table, preserve_index=False), staged_path)
    return len(table)


def export_text_table(path: Path, table: pd.DataFrame) -> int:
    """Write `table` as `export_table` does, escaping its headers and text cells in a CSV file."""
    if _is_csv(path):
        text_columns = table.select_dtypes(exclude=["number", "bool"])
        table = table.assign(**{name: table[name].map(escape_formula) for name in text_columns})
        table = table.rename(columns=escape_formula)
    return export_table(path, table)


def export_matrix(path: Path, named_samples: NamedSamples, matrix: Floats) -> int:
    """Write `matrix` with a row per control sample and a "speaker / recording" column per recovered one."""
    if _is_csv(path):
        named_samples = _escape_ids(named_samples)
    names, pairing = named_samples.names, named_samples.pairing
    control, recovered = names[pairing.is_control], names[pairing.is_recovered]
    table = pd.DataFrame(matrix, columns=recovered["speaker"] + " / " + recovered["recording"], copy=False)
    row_labels = control[["speaker", "recording"]].add_prefix("control_").reset_index(drop=True)
    return export_table(path, pd.concat([row_labels, table], axis=1))


def export_pairs(
    path: Path, named_samples: NamedSamples, scored_blocks: Iterable[tuple[Block, Floats]]
) -> int:
    """Stream the pairs of `scored_blocks` to `path` atomically, and return the row count."""
    if _is_csv(path):
        named_samples = _escape_ids(named_samples)
    path.parent.mkdir(parents=True, exist_ok=True)
    row_count = 0
    with stage_file(path) as staged_path, _open_pair_writer(staged_path, as_csv=_is_csv(path)) as writer:
        for block, stages in scored_blocks:
            for table in iter_pair_tables(block, stages, named_samples):
                writer.write_table(table)
                row_count += len(table)
    return row_count


def _open_pair_writer(path: Path, *, as_csv: bool) -> pyarrow.csv.CSVWriter | pq.ParquetWriter:
    return pyarrow.csv.CSVWriter(path, PAIR_SCHEMA) if as_csv else open_parquet_writer(path)
