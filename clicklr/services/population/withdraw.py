"""The `withdraw` use case: removal of speakers or of one recording, and erasure of speakers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from clicklr.execution.steps import run_step
from clicklr.schemas.errors import InputError
from clicklr.schemas.input_tables import quote_value
from clicklr.services.population.editing import (
    PopulationEditor,
    edit_population,
    parse_speaker_ids,
    validate_reason,
)
from clicklr.services.population.results import WithdrawalResult
from clicklr.storage.lab import LOCK_ORDER, Lab
from clicklr.storage.population.speakers import find_first_versions
from clicklr.tables.change_set import LONG_TABLES, ChangeSet, list_keys, select_speakers
from clicklr.tables.codings import sort_table
from clicklr.tables.id_patterns import count_tokens
from clicklr.tables.ids import normalize_id
lazy from clicklr.services.population.erasure.purge import prepare_erasure, purge_lab
lazy from clicklr.services.population.erasure.scope import resolve_erasure_scope


def _withdraw_recording(editor: PopulationEditor, speaker: str, recording: str) -> WithdrawalResult:
    editor.require_speakers([speaker])
    keys = list_keys(select_speakers(editor.stored.tables, [speaker]))
    removed = keys[keys["recording"] == recording]
    if removed.empty:
        names = ", ".join(map(quote_value, keys["recording"].dropna().unique()[:20])) or "none"
        raise InputError(
            f"The speaker {quote_value(speaker)} has no recording {quote_value(recording)}. "
            f"They have: {names}.",
            code="unknown_recording",
        )
    changes = ChangeSet(removed=removed, counts={"removed": len(removed)})
    return editor.commit_changes(changes, "withdraw", WithdrawalResult)


def _compute_withdrawal(editor: PopulationEditor, ids: Sequence[str], erased_count: int = 0) -> ChangeSet:
    new_ids = [speaker for speaker in ids if not editor.is_withdrawn(speaker)]
    first_versions = (
        find_first_versions(editor.lab, editor.stored.versions, editor.lineage) if new_ids else {}
    )
    return ChangeSet(
        withdrawn={editor.hash_speaker(speaker): first_versions.get(speaker, 0) for speaker in new_ids},
        counts={"withdrawn": sum(speaker in first_versions for speaker in new_ids), "erased": erased_count},
    )


def _erase_speakers(editor: PopulationEditor, ids: Sequence[str]) -> WithdrawalResult:
    """Commit the version that records the erasure of `ids`, unless one does, then purge the lab."""
    scope = resolve_erasure_scope(editor, ids)
    new_ids = [speaker for speaker in scope.retired_ids if not editor.is_erased(speaker)]
    changes = _compute_withdrawal(editor, new_ids, len(set(new_ids) & set(scope.present_ids)))
    # The new version's size and digest describe the population as it will be after the purge.
    redactor = scope.create_redactor(editor.next_version_number)
    tables = {name: redactor.redact_table(table) for name, table in editor.stored.all_tables.items()}
    tables |= {name: sort_table(tables[name]) for name in LONG_TABLES}
    purged = replace(editor.stored, all_tables=tables, distinct=redactor.redact_table(editor.stored.distinct))
    result = replace(editor, stored=purged, reason=redactor.redact_note(editor.reason)).commit_changes(
        changes,
        "erase",
        WithdrawalResult,
        scope.warnings,
        erased=sorted(map(editor.hash_speaker, new_ids)),
        unfinished=sorted(map(editor.hash_speaker, ids)),
        resembling=sorted(editor.hash_speaker(normalize_id(speaker)) for speaker in new_ids),
        max_id_tokens=max(map(count_tokens, new_ids), default=0),
    )
    if editor.dry_run:
        return result
    purged_paths, warnings = run_step(purge_lab, editor.lab, scope)
    return replace(result, purged=purged_paths, warnings=[*map(str, warnings), *result.warnings])


def withdraw(
    lab: Path | str,
    speakers: Sequence[str] | str,
    *,
    reason: str,
    recording: str | None = None,
    erase: bool = False,
    dry_run: bool = False,
) -> WithdrawalResult:
    """Create a population version that excludes `speakers`. Later ingests skip their rows.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    speakers : str or sequence of str
        Speaker IDs.
    reason : str
        Non-empty text for the version manifest.
    recording : str, optional
        Remove only this recording of the one speaker, in all its codings. Its name can be ingested again.
    erase : bool, default False
        Also delete the speakers' data, under their present and former IDs, from every version, source
        copy, run and case, and from the inbox. Irreversible. If the call is interrupted or names files that
        it could not purge, the same call completes the erasure.
    dry_run : bool, default False
        Check and describe the change, but store and delete nothing.

    Returns
    -------
    WithdrawalResult
        Version number, population size, purged paths and warnings.

    Raises
    ------
    InputError
        If a speaker or `recording` is unknown, `reason` is empty, or a file in the lab may still hold an
        erased speaker's data.
    DamageError
        If a stored version or case is damaged, or the erasure of other speakers is unfinished.
    """
    ids = parse_speaker_ids(speakers)
    validate_reason(reason)
    if recording is not None and (erase or len(ids) > 1):
        message = "`recording=` needs exactly one speaker, and cannot be combined with `erase=True`."
        raise InputError(message, code="invalid_argument")
    with ExitStack() as stack:
        if erase and not dry_run:
            opened_lab = Lab.open(lab)
            for lock_name in LOCK_ORDER:
                stack.enter_context(opened_lab.lock(lock_name))
            prepare_erasure(opened_lab)
        editor = stack.enter_context(edit_population(lab, reason, dry_run=dry_run))
        if erase:
            return _erase_speakers(editor, ids)
        if recording is not None:
            return _withdraw_recording(editor, ids[0], str(recording).strip())
        editor.require_speakers(speaker for speaker in ids if not editor.is_withdrawn(speaker))
        return editor.commit_changes(_compute_withdrawal(editor, ids), "withdraw", WithdrawalResult)
