"""Atomic creation of the next population version."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clicklr.schemas.cells import to_text
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.files import (
    FORMAT_VERSION,
    create_audit_record,
    hash_directory_files,
    remove_staged_paths,
    write_manifest,
)
from clicklr.storage.lab import Lab
from clicklr.storage.population.snapshots import PopulationSnapshot
from clicklr.storage.population.table_files import CHANGES, DISTINCT, REMOVED, RENAMED, write_version_table
from clicklr.storage.population.versions import get_version_directory
from clicklr.tables import codings
from clicklr.tables.change_set import (
    ATTRIBUTES,
    DISTINCT_COLUMNS,
    LONG_TABLES,
    ChangeSet,
    list_speakers,
    match_keys,
    match_rows,
)
from clicklr.tables.codings import FIRST_VERSION, RECORDING_KEY
from clicklr.tables.columns import KEY_COLUMNS
from clicklr.tables.speaker_hashes import hash_speaker_id


class PopulationSize(NamedTuple):
    """Size of a population. A second coding of a recording adds to none of these counts."""

    speakers: int
    recordings: int
    minutes: int
    utterances: int


def compute_population_size(snapshot: PopulationSnapshot) -> PopulationSize:
    counted, transcribed = (snapshot.default_codings[name] for name in LONG_TABLES)
    recordings = (
        counted if transcribed.empty else pd.concat([counted, transcribed]).drop_duplicates(RECORDING_KEY)
    )
    return PopulationSize(
        speakers=len(list_speakers(recordings)),
        recordings=len(recordings),
        minutes=int(counted["minutes"].sum()),
        utterances=int(transcribed["minutes"].sum()),
    )


def _join_text(text: pd.Series) -> bytes:
    r"""Compute `"\0".join(text).encode()` with "\1" for null, without a Python object per cell."""
    cells = pa.table({"text": text})["text"].combine_chunks().fill_null("\1")
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays([0, len(cells)], cells), pa.scalar("\0", cells.type)
    )
    return bytes(joined[0].as_buffer())


def _iter_column_bytes(table: pd.DataFrame) -> Iterator[bytes]:
    """Encode each column of `table` that has a value: its name, then its runs of equal cells."""
    for name, cells in table.items() if len(table) else ():
        if cells.isna().all():
            continue
        is_start = codings.mark_group_starts(table, [name])
        yield f"\0{name}\0".encode() + np.packbits(is_start).tobytes()
        if codings.is_text(cells):
            yield _join_text(to_text(pd.Series(cells.array[is_start], copy=False)))
        else:  # NaN has several bit patterns, and no stored number is infinite.
            yield np.nan_to_num(cells.to_numpy("<f8")[is_start], nan=np.inf).tobytes()


def compute_digest(snapshot: PopulationSnapshot) -> str:
    """Hash the cells of the sorted `snapshot`, and which coding of each recording is the default."""
    digest = hashlib.sha256()
    tables = [
        codings.sort_table(snapshot.attributes[["speaker", "attribute", "value"]], ["speaker", "attribute"]),
        codings.sort_table(snapshot.distinct, DISTINCT_COLUMNS).add_prefix("DISTINCT_"),
    ]
    for name in LONG_TABLES:
        table = snapshot.tables[name]
        data_columns = sorted(codings.list_data_columns(table))
        tables.append(table[[*KEY_COLUMNS, codings.get_position_column(table), *data_columns]])
        tables.append(snapshot.default_codings[name][["START"]])
    for table in tables:
        digest.update(len(table).to_bytes(8))
        for data in _iter_column_bytes(table):
            digest.update(data)
    return digest.hexdigest()


def _find_first_corrected_version(stored: PopulationSnapshot, changes: ChangeSet) -> int:
    """Return the first version that held data which `changes` overwrites or removes, or 0 for none."""
    if (
        changes.distinct is not None
        and not match_rows(stored.distinct, changes.distinct, DISTINCT_COLUMNS).all()
    ):
        return 1
    keys = pd.concat([changes.removed, changes.overwritten])
    if keys.empty:
        return 0
    attribute_keys = keys[keys["table"] == ATTRIBUTES]
    first_versions = []
    for name in LONG_TABLES:
        table = stored.all_tables[name]
        is_affected = match_keys(name, table, keys) | match_rows(table, attribute_keys, ["speaker"])
        first_versions += table[FIRST_VERSION][is_affected].unique().tolist()
    return min(first_versions, default=0)


def create_version_manifest(
    stored: PopulationSnapshot, changes: ChangeSet, result: PopulationSnapshot, **fields: Any
) -> VersionManifest:
    """Describe the version that applies `changes` to `stored`, giving `result`, without writing it.

    `fields` are the fields of `VersionManifest` that describe the action. `features` and `measurements`
    default to those of the previous version.
    """
    previous = stored.versions[-1] if stored.versions else None
    size, digest = compute_population_size(result), compute_digest(result)
    if previous and stored.is_partial:
        previous_size = (previous.speakers, previous.recordings, previous.minutes, previous.utterances)
        counts = zip(previous_size, compute_population_size(stored), size, strict=True)
        size = PopulationSize(*(total - before + after for total, before, after in counts))
        digest = hashlib.sha256((previous.digest + digest).encode()).hexdigest()
    salt = previous.salt if previous else secrets.token_hex(16)
    renamed_ids = changes.renamed[["speaker", "new_speaker"]].drop_duplicates().to_numpy()
    computed_fields = {
        "format_version": FORMAT_VERSION,
        "number": len(stored.versions) + 1,
        "digest": digest,
        "speakers": size.speakers,
        "recordings": size.recordings,
        "minutes": size.minutes,
        "utterances": size.utterances,
        "features": previous.features if previous else (),
        "measurements": previous.measurements if previous else (),
        "salt": salt,
        "changes": dict(changes.counts),
        "corrects": _find_first_corrected_version(stored, changes),
        "withdrawn": dict(changes.withdrawn),
        "renamed": {hash_speaker_id(salt, old): hash_speaker_id(salt, new) for old, new in renamed_ids},
        "reinstated": changes.reinstated,
    }
    return VersionManifest.model_validate(computed_fields | create_audit_record() | fields)


def write_version(
    lab: Lab, manifest: VersionManifest, changes: ChangeSet, source_copies: Mapping[str, bytes] | None = None
) -> VersionManifest:
    """Write `changes` and `source_copies` as the version `manifest`, under the "population" lock."""
    tables = {
        **changes.added,
        CHANGES: changes.replaced_cells,
        REMOVED: changes.removed,
        RENAMED: changes.renamed,
    }
    remove_staged_paths(lab.population_directory)
    with lab.commit_directory(get_version_directory(lab, manifest.number)) as directory:
        for name, table in tables.items():
            if len(table):
                write_version_table(directory, name, table)
        if changes.distinct is not None:
            write_version_table(directory, DISTINCT, changes.distinct)
        for name, data in (source_copies or {}).items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(data)
        manifest = manifest.model_copy(update={"files": hash_directory_files(directory)})
        write_manifest(directory, manifest.model_dump())
    return manifest


def commit_version(
    lab: Lab, stored: PopulationSnapshot, changes: ChangeSet | None = None, **fields: Any
) -> VersionManifest:
    """Apply `changes` (default: none) to `stored`, and write the version with the manifest `fields`."""
    changes = changes or ChangeSet()
    manifest = create_version_manifest(stored, changes, stored.apply_changes(changes), **fields)
    return write_version(lab, manifest, changes)
