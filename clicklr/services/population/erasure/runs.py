"""Erasure from a draft copy of a run, which `amend_directory` then applies."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from operator import eq
from os import process_cpu_count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clicklr.schemas.case import ROLES
from clicklr.services.population.erasure.documents import redact_json_file
from clicklr.services.population.erasure.scope import ErasureScope
from clicklr.storage.files import MANIFEST_FILE, read_manifest, replace_path
from clicklr.storage.runs.pair_files import PAIR_SCHEMA, write_pairs
from clicklr.storage.runs.run import PRIVATE_MODELS_FILE, SYSTEM_FILE
from clicklr.tables.id_redaction import IdRedactor
from lr_core.arrays import Bools
lazy from clicklr.services.run_report import rebuild_report

_TEXT_COLUMN_PATTERN = (
    r"^(?!(model|stage|hypothesis|feature|parameter|check|role|kind|unit|statistic|ngram)$)"
)
"""Matches the text columns of a run's tables, except those whose values clicklr defines and looks up."""
_SAMPLE_TABLES = {"samples", "transcripts"}
_ID_COLUMNS = PAIR_SCHEMA.names[:4]


def _list_dictionary_values(column: pa.ChunkedArray) -> list[str]:
    return [value for chunk in column.chunks for value in chunk.dictionary.to_pylist()]


def _mark_values(column: pa.DictionaryArray, predicate: Callable[[str], bool]) -> Bools:
    """Apply `predicate` to each row of `column`, evaluating each distinct value once."""
    return np.fromiter(map(predicate, column.dictionary.to_pylist()), dtype=bool)[column.indices.to_numpy()]


class _PairFilePurger:
    """Purges a run's pair files through their dictionaries, without converting each row's IDs."""

    def __init__(self, redactor: IdRedactor) -> None:
        self._is_erased_speaker = cache(redactor.is_erased_speaker)
        self._redact_name = cache(redactor.redact_text)
        self._recordings = [item for item in redactor.items if item.recording is not None]

    def _has_trace(self, table: pa.Table) -> bool:
        """Search the dictionaries of `table`, which may hold an ID that no row uses."""
        speakers, recordings = (
            {value for role in ROLES for value in _list_dictionary_values(table[f"{role}_{name}"])}
            for name in ("speaker", "recording")
        )
        return (
            any(map(self._is_erased_speaker, speakers))
            or any(item.speaker in speakers for item in self._recordings)
            or any(self._redact_name(name) != name for name in recordings)
        )

    def _purge_rows(self, table: pa.Table) -> pa.Table:
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        is_erased = np.zeros(len(table), dtype=bool)
        for role in ROLES:
            speakers, recordings = columns[f"{role}_speaker"], columns[f"{role}_recording"]
            is_erased |= _mark_values(speakers, self._is_erased_speaker)
            for item in self._recordings:
                is_erased |= _mark_values(speakers, partial(eq, item.speaker)) & _mark_values(
                    recordings, partial(eq, item.recording)
                )
        is_remaining = pa.array(~is_erased)
        columns = {name: column.filter(is_remaining) for name, column in columns.items()}
        for name in _ID_COLUMNS:  # The writer would also store the dictionary's unused entries.
            codes = columns[name].indices.to_numpy()
            is_used = np.bincount(codes, minlength=len(columns[name].dictionary)) > 0
            values = columns[name].dictionary.filter(is_used)
            if name.endswith("recording"):
                values = pa.array(map(self._redact_name, values.to_pylist()), pa.string())
            new_codes = (np.cumsum(is_used, dtype=np.int32) - 1)[codes]
            columns[name] = pa.DictionaryArray.from_arrays(new_codes, values, safe=False)
        return pa.table(columns, schema=PAIR_SCHEMA)

    def purge_file(self, path: Path) -> None:
        new_path = path.with_suffix(".new")
        with pq.ParquetFile(path, read_dictionary=_ID_COLUMNS) as file:
            indices = range(file.num_row_groups)
            if not any(self._has_trace(file.read_row_group(index, _ID_COLUMNS)) for index in indices):
                return
            write_pairs(
                new_path, (self._purge_rows(rows) for rows in map(file.read_row_group, indices) if len(rows))
            )
        replace_path(new_path, path)


def _purge_tables(directory: Path, redactor: IdRedactor) -> tuple[set[str], set[str]]:
    """Purge the tables in `directory`. Return those with rows dropped, and with text redacted."""
    shortened_names, redacted_names = set(), set()
    for path in directory.glob("*.parquet"):
        with pq.ParquetFile(path) as file:
            fields = [
                field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string())
            ]
            if not file.metadata.num_rows or not any(
                re.search(_TEXT_COLUMN_PATTERN, name) for name in fields
            ):
                continue
            table = file.read().to_pandas()
        remaining = redactor.drop_erased_rows(table)
        redacted = redactor.redact_columns(remaining, _TEXT_COLUMN_PATTERN)
        if len(remaining) < len(table):
            shortened_names.add(path.stem)
        if not redacted.equals(remaining):
            redacted_names.add(path.stem)
        if path.stem in shortened_names | redacted_names:
            redacted.to_parquet(path, index=False, compression="zstd")
    return shortened_names, redacted_names


def purge_run(directory: Path, scope: ErasureScope) -> None:
    """Purge the run in `directory`. Its metrics and fitted parameters stay: they record the validation."""
    manifest = read_manifest(directory)
    redactor = scope.create_redactor(manifest["population"]["version"])
    # If a table is lost, the speakers may be in the run although no table says so.
    is_damaged = not all((directory / name).exists() for name in manifest["files"])
    json_paths = [path for name in (MANIFEST_FILE, SYSTEM_FILE) if (path := directory / name).exists()]
    redacted_json_paths = [path for path in json_paths if redact_json_file(path, redactor)]
    shortened_names, redacted_names = _purge_tables(directory, redactor)
    if is_damaged or shortened_names & _SAMPLE_TABLES:
        (directory / PRIVATE_MODELS_FILE).unlink(missing_ok=True)
    if is_damaged or (shortened_names | redacted_names) & _SAMPLE_TABLES:
        with ThreadPoolExecutor(process_cpu_count()) as pool:
            list(pool.map(_PairFilePurger(redactor).purge_file, sorted(directory.glob("pairs/*/*.parquet"))))
    if is_damaged:  # The report cannot be rendered again.
        for name in manifest["files"]:
            if not name.endswith((".parquet", ".json")):
                (directory / name).unlink(missing_ok=True)
    elif (
        redacted_json_paths
        or redacted_names - _SAMPLE_TABLES
        or (shortened_names and manifest["report"]["speaker_ids"])
    ):
        rebuild_report(directory)
