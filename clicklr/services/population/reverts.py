"""The changes that undo one earlier version and keep the later ones."""

from collections.abc import Iterable

import pandas as pd

from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import MAX_PROBLEMS_PER_CHECK, quote_value
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.services.population.distinct import merge_distinct_pairs
from clicklr.services.population.editing import PopulationEditor
from clicklr.storage.population.snapshots import PopulationSnapshot, read_snapshot
from clicklr.storage.population.speakers import read_changed_keys
from clicklr.storage.population.versions import collect_erased_hashes, collect_withdrawn_hashes
from clicklr.tables.change_set import (
    ATTRIBUTES,
    DISTINCT_COLUMNS,
    LONG_TABLES,
    REMOVED_COLUMNS,
    RENAMED_COLUMNS,
    ChangeSet,
    add_version_columns,
    create_text_table,
    find_different_keys,
    list_keys,
    match_rows,
    rank_stored_codings,
    select_keys,
    select_speakers,
)
from clicklr.tables.lineage import Rename, SpeakerItem
from clicklr.tables.recording_checks import format_coding

_KEY_COLUMNS = ["speaker", "table", "recording", "coder", "attribute"]


def _intersect_keys(keys: pd.DataFrame, other_keys: pd.DataFrame) -> pd.DataFrame:
    return keys[match_rows(keys, other_keys, _KEY_COLUMNS)]


def _subtract_keys(keys: pd.DataFrame, other_keys: pd.DataFrame) -> pd.DataFrame:
    return keys[~match_rows(keys, other_keys, _KEY_COLUMNS)]


def _raise_conflicts(version: VersionManifest, messages: Iterable[str]) -> None:
    problems = [Problem(message, code="revert_conflict") for message in messages]
    if problems:
        remedy = (
            f"Version {version.number} was not reverted. Revert the later version first, or correct the data "
            "with `clicklr ingest --replace`, `clicklr rename` or `clicklr withdraw --recording`."
        )
        raise InputError([*problems[:MAX_PROBLEMS_PER_CHECK], Problem(remedy)])


def _check_keys_unchanged(
    editor: PopulationEditor, version: VersionManifest, conflicts: pd.DataFrame
) -> None:
    """Raise InputError for the `conflicts`, naming the last version that changed each key."""
    conflicts, messages = conflicts.head(MAX_PROBLEMS_PER_CHECK), []
    for later in reversed(editor.stored.versions[version.number :]):
        if conflicts.empty:
            break
        keys = _intersect_keys(conflicts, read_changed_keys(editor.lab, later))
        conflicts = _subtract_keys(conflicts, keys)
        for _, key in keys.iterrows():
            attribute = f", attribute {quote_value(key['attribute'])}" if key["table"] == ATTRIBUTES else ""
            messages.append(f"Version {later.number} changed {format_coding(key)}{attribute}")
    messages += [f"A later version changed {format_coding(key)}" for _, key in conflicts.iterrows()]
    _raise_conflicts(version, messages)


def _check_ids_unchanged(editor: PopulationEditor, version: VersionManifest, speakers: Iterable[str]) -> None:
    """Raise InputError if one of the `speakers` of `version` has another ID now."""
    last_renames = {rename.old: rename.version for rename in editor.lineage.renames}
    _raise_conflicts(
        version,
        (
            f"Version {last_renames[speaker]} renamed speaker {quote_value(speaker)}"
            for speaker in sorted(last_renames.keys() & set(speakers))
            if editor.lineage.trace_speaker(speaker, version.number) != speaker
        ),
    )


def _invert_rename(
    editor: PopulationEditor,
    version: VersionManifest,
    rename: Rename,
    before: PopulationSnapshot,
    after: PopulationSnapshot,
) -> pd.DataFrame:
    """Return the table that records the inverse of `rename`, if that splits or merges nobody else."""
    is_merge = (before.all_speakers == rename.new).any()
    # An ID that vanished or appeared with the rename must be as the rename left it.
    exclusive_ids = [*([] if is_merge else [rename.new]), *([] if rename.is_split else [rename.old])]
    tables = (select_speakers(snapshot.all_tables, exclusive_ids) for snapshot in (after, editor.stored))
    _check_keys_unchanged(editor, version, find_different_keys(*tables))
    withdrawn_ids = filter(editor.is_withdrawn, (rename.old, rename.new))
    _raise_conflicts(
        version, (f"A later version withdrew {quote_value(speaker)}" for speaker in withdrawn_ids)
    )
    items = {new: old for old, new in rename.items.items() if old != SpeakerItem(rename.old)}
    if not is_merge:
        items[SpeakerItem(rename.new)] = SpeakerItem(rename.old)
    rows = [(*source, *target[:2]) for source, target in items.items()]
    # A merge of equal data moved no item. A blank attribute, which no speaker has, still records the split.
    rows = rows or [(rename.new, None, "", rename.old, None)]
    return create_text_table(RENAMED_COLUMNS, pd.DataFrame(rows, columns=RENAMED_COLUMNS))


def _revert_distinct_pairs(
    before: pd.DataFrame, after: pd.DataFrame, current: pd.DataFrame
) -> pd.DataFrame | None:
    added_pairs = after[~match_rows(after, before, DISTINCT_COLUMNS)]
    removed_pairs = before[~match_rows(before, after, DISTINCT_COLUMNS)]
    reverted = merge_distinct_pairs(
        current[~match_rows(current, added_pairs, DISTINCT_COLUMNS)], removed_pairs
    )
    return None if reverted.equals(merge_distinct_pairs(current)) else reverted


def compute_revert(editor: PopulationEditor, version_number: int) -> ChangeSet:
    """Restore each key that `version_number` changed, raising InputError if a later one changed it too."""
    stored, version = editor.stored, editor.stored.versions[version_number - 1]
    if version.action in ("erase", "acknowledge"):
        message = f'Version {version_number} cannot be reverted, because its action is "{version.action}".'
        raise InputError(message, code="irreversible_version")
    before = read_snapshot(editor.lab, version_number - 1)
    after = stored if version_number == len(stored.versions) else read_snapshot(editor.lab, version_number)
    speakers = read_changed_keys(editor.lab, version)["speaker"].drop_duplicates()
    old, new, current = (
        select_speakers(snapshot.all_tables, speakers) for snapshot in (before, after, stored)
    )
    pending_keys = _intersect_keys(find_different_keys(old, new), find_different_keys(old, current))

    rename = next((rename for rename in editor.lineage.renames if rename.version == version_number), None)
    erased_hashes = collect_erased_hashes(stored.versions)
    if (version.changes.get("renamed") and not rename) or (
        version.withdrawn and erased_hashes >= {*version.withdrawn}
    ):
        message = f"Version {version_number} cannot be reverted, because its speakers have been erased."
        raise InputError(message, code="irreversible_version")
    if rename and pending_keys.empty:
        return ChangeSet()
    reinstated_ids = after.all_speakers[after.match_speaker_hashes(after.all_speakers, version.reinstated)]
    _check_ids_unchanged(editor, version, [*speakers, *reinstated_ids])
    renamed = (
        _invert_rename(editor, version, rename, before, after)
        if rename
        else create_text_table(RENAMED_COLUMNS)
    )
    # A rename is undone entirely or not at all.
    guarded_keys = find_different_keys(old, new) if rename else pending_keys
    _check_keys_unchanged(editor, version, _intersect_keys(guarded_keys, find_different_keys(new, current)))

    added = select_keys({name: rank_stored_codings(old[name]) for name in LONG_TABLES}, pending_keys)
    added = {
        name: add_version_columns(rows, current[name], editor.next_version_number)
        for name, rows in added.items()
    }
    added |= select_keys({ATTRIBUTES: old[ATTRIBUTES]}, pending_keys)
    removed = _subtract_keys(pending_keys, list_keys(added))[REMOVED_COLUMNS]
    reinstated = sorted((version.withdrawn.keys() & set(stored.withdrawn_hashes)) - erased_hashes)
    first_versions = collect_withdrawn_hashes(before.versions)
    withdrawn = {
        key: first_versions.get(key, 1) for key in version.reinstated if key not in stored.withdrawn_hashes
    }
    distinct = _revert_distinct_pairs(before.distinct, after.distinct, stored.distinct)
    is_attribute = pending_keys["table"] == ATTRIBUTES
    removed_count = int((removed["table"] != ATTRIBUTES).sum())
    counts = {
        "removed": removed_count,
        "restored": int((~is_attribute).sum()) - removed_count,
        "attributes": int(is_attribute.sum()),
        "reinstated": len(reinstated),
        "withdrawn": len(withdrawn),
        "distinct": 0 if distinct is None else abs(len(distinct) - len(stored.distinct)),
    }
    return ChangeSet(
        added=added,
        removed=removed,
        renamed=renamed,
        overwritten=_intersect_keys(list_keys(added), list_keys(current)),
        distinct=distinct,
        withdrawn=withdrawn,
        reinstated=reinstated,
        counts={"renamed": 1} if rename else counts,
    )
