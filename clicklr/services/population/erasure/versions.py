"""Erasure from a draft copy of a population version, which `amend_directory` then applies."""

from pathlib import Path

from clicklr.readers.sources import read_source
from clicklr.schemas.errors import InputError
from clicklr.services.population.erasure.redaction import redact_source
from clicklr.services.population.erasure.scope import ErasureScope
from clicklr.storage.files import read_manifest, write_manifest
from clicklr.storage.population.table_files import (
    REMOVED,
    RENAMED,
    read_version_table,
    write_version_table,
)
from clicklr.tables.change_set import LONG_TABLES
from clicklr.tables.codings import sort_table


def purge_version(directory: Path, scope: ErasureScope) -> None:
    """Purge the version in `directory`, except for the rows that record the speakers' renames."""
    manifest = read_manifest(directory)
    redactor, previous_redactor = (scope.create_redactor(manifest["number"] - age) for age in (0, 1))
    for name in sorted(path.stem for path in directory.glob("*.parquet")):
        table = read_version_table(directory, name)
        if name == RENAMED:
            redacted = redactor.redact_columns(table)
        else:  # The keys that a version removes have the IDs of the version before it.
            redacted = (previous_redactor if name == REMOVED else redactor).redact_table(table)
        if not redacted.equals(table):
            write_version_table(directory, name, sort_table(redacted) if name in LONG_TABLES else redacted)

    manifest = redactor.redact_document(manifest, note_keys=("reason", "name"))
    for path in sorted(directory.glob("sources/*")):
        try:
            data_by_suffix = redact_source(read_source(path), manifest["columns"], redactor)
        except InputError:  # An earlier release accepted a file that this one cannot inspect.
            data_by_suffix = {}
        if data_by_suffix is None:
            continue
        path.unlink()
        for suffix, data in data_by_suffix.items():
            path.with_name(path.stem + suffix).write_bytes(data)
        for source in manifest["sources"]:
            if source["copy"] == f"sources/{path.name}":
                source["copy"] = f"sources/{path.stem}.csv"
    write_manifest(directory, manifest)


def purge_renames(directory: Path, scope: ErasureScope) -> None:
    """Drop the record of the speakers' renames. This comes last: a retry finds their former IDs in it."""
    number, table = read_manifest(directory)["number"], read_version_table(directory, RENAMED)
    is_erased = scope.create_redactor(number - 1).mark_erased_rows(table)
    is_erased |= scope.create_redactor(number).mark_erased_rows(table, "new_")
    if is_erased.any():
        write_version_table(directory, RENAMED, table[:0])
