"""The copies that a version stores of its input files. They hold only what an erasure can purge."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from clicklr.readers.samples.batch import Batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.sources import TABLE_SUFFIXES, SourceFile
from clicklr.readers.tabular.sheets import read_sheets
from clicklr.schemas.cells import to_text
from clicklr.schemas.version_manifest import SourceRecord
from clicklr.tables.codings import FILE, ROW
from clicklr.tables.id_redaction import IdRedactor
lazy from clicklr.services.population.erasure.redaction import format_sheets, redact_source
lazy from clicklr.storage.outputs.safe_csv import format_csv


def iter_batch_texts(batch: Batch, options: ReadOptions) -> Iterator[str]:
    """Yield every text that a version would store of `batch`: names, defaults and cells."""
    yield from options.defaults.values()
    for source in batch.sources:
        yield Path(source.name).name
        table = _format_derived_rows(source, batch) if source.name in batch.derived_files else source
        for sheet in read_sheets(table, options.column_mapping):
            for column in sheet.cells:
                yield from sheet.cells[column].unique().tolist()


def _format_derived_rows(source: SourceFile, batch: Batch) -> SourceFile:
    """Write the rows that `batch` derived from `source`, such as an annotation file, as a CSV file."""
    rows = max((table[table[FILE] == source.name] for table in (batch.table, batch.utterances)), key=len)
    cells = rows.drop(columns=[FILE, ROW]).dropna(axis="columns", how="all").apply(to_text).fillna("")
    return SourceFile("rows.csv", format_csv([cells.columns, *cells.itertuples(index=False)]).encode())


def _create_copy(
    source: SourceFile, batch: Batch, options: ReadOptions, redactor: IdRedactor
) -> dict[str, bytes]:
    """Return the files that stand for `source`, by suffix."""
    if source.name in batch.skipped_sheet_files:
        sheets = read_sheets(source, options.column_mapping)
        return format_sheets(
            [sheet for sheet in sheets if sheet.name in batch.sheet_names[source.name]], redactor
        )
    if source.name in batch.derived_files:
        source = _format_derived_rows(source, batch)
    if redactor.ids and (redacted := redact_source(source, options.column_mapping, redactor)):
        return redacted
    # Any other suffix may be part of a name, as in "interview.Zoe".
    return {source.suffix if source.suffix in TABLE_SUFFIXES else "": source.data}


def create_source_copies(
    batch: Batch, options: ReadOptions, redactor: IdRedactor
) -> tuple[list[SourceRecord], dict[str, bytes]]:
    """Return the manifest record of each source in `batch`, and the copies by relative path.

    Copies are numbered, because a file name may contain a speaker ID.
    """
    records = []
    copies: dict[str, bytes] = {}
    for number, source in enumerate(batch.sources, 1):
        data_by_suffix = _create_copy(source, batch, options, redactor)
        data_by_path = {f"sources/{number}{suffix}": data for suffix, data in data_by_suffix.items()}
        copies |= data_by_path
        records.append(
            SourceRecord(
                name=redactor.redact_note(Path(source.name).name),
                sha256=hashlib.sha256(source.data).hexdigest(),
                copy_path=next(iter(data_by_path)),
            )
        )
    return records, copies
