"""The `revert`, `rename` and `reinstate` use cases."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.schemas.input_tables import SPEAKER_INPUT_SCHEMA, find_invalid_cells, quote_value
from clicklr.services.population.admission import create_redactor
from clicklr.services.population.editing import PopulationEditor, edit_population, parse_speaker_ids
from clicklr.services.population.renames import compute_rename
from clicklr.services.population.results import IngestResult
from clicklr.services.population.reverts import compute_revert
from clicklr.storage.population.speakers import match_erased_ids
from clicklr.storage.population.versions import resolve_version_number
from clicklr.tables.change_set import ChangeSet


def revert(lab: Path | str, version: int, *, reason: str, dry_run: bool = False) -> IngestResult:
    """Create a population version that undoes the changes of `version` and keeps all later ones.

    Recordings that `version` added are removed, and their names stay free for a corrected file.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    version : int
        Number of the version to undo, as `history` lists it.
    reason : str
        Non-empty text for the version manifest.
    dry_run : bool, default False
        Check and describe the change, but store nothing.

    Returns
    -------
    IngestResult
        Version number, population size and change counts.

    Raises
    ------
    InputError
        If `version` does not exist or is an erasure, or a later version changed the same data.
    DamageError
        If a stored version is damaged or an erasure is unfinished.
    """
    with edit_population(lab, reason, dry_run=dry_run) as editor:
        version_number = resolve_version_number(editor.lab, version)
        changes = compute_revert(editor, version_number)
        return editor.commit_changes(changes, "revert", IngestResult, reverts=version_number)


def _check_new_id(editor: PopulationEditor, old: str, new: str, *, merge: bool) -> None:
    ids = pd.Series([new], dtype="str")
    exists = (editor.stored.all_speakers == new).any()
    if problems := find_invalid_cells(SPEAKER_INPUT_SCHEMA, ids.to_frame("speaker")):
        message = f"The new ID is invalid: {problems[0].message}."
    elif old == new:
        message = f"The old and the new ID are both {quote_value(old)}."
    elif editor.is_erased(new) or (not exists and match_erased_ids(editor.stored.versions, ids).any()):
        message = "The new ID is a spelling of an erased speaker's ID. Choose another."
    elif not exists and create_redactor(editor.stored, [new]).has_id(new):
        message = "The new ID contains an erased speaker's ID. Choose another."
    elif editor.is_withdrawn(new):
        message = f"{quote_value(new)} is a withdrawn speaker. Reinstate them first, or choose another ID."
    elif exists and not merge:
        message = f"The speaker {quote_value(new)} exists. If both are one person, pass `merge=True`."
    else:
        return
    raise InputError(message, code="invalid_speaker_id")


def rename(
    lab: Path | str, old: str, new: str, *, reason: str, merge: bool = False, dry_run: bool = False
) -> IngestResult:
    """Create a population version in which the speaker `old` has the ID `new`.

    The speaker keeps all recordings, codings and attributes, and an erasure follows them to the old ID.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    old, new : str
        Speaker IDs.
    reason : str
        Non-empty text for the version manifest.
    merge : bool, default False
        Allow `new` to be an existing speaker, who gains the data of `old`. If both have a recording "1",
        that of `old` becomes "1 (2)", or is dropped if its data are equal.
    dry_run : bool, default False
        Check and describe the change, but store nothing.

    Returns
    -------
    IngestResult
        Version number, population size and warnings.

    Raises
    ------
    InputError
        If `old` is unknown; if `new` is withdrawn, is another spelling of a third speaker's ID, or exists
        and `merge` is False; or if the two speakers' attributes conflict.
    DamageError
        If a stored version is damaged or an erasure is unfinished.
    """
    (old,), (new,) = parse_speaker_ids([old]), parse_speaker_ids([new])
    with edit_population(lab, reason, dry_run=dry_run) as editor:
        editor.require_speakers([old])
        _check_new_id(editor, old, new, merge=merge)
        changes, warnings = compute_rename(editor.stored, old, new)
        return editor.commit_changes(changes, "rename", IngestResult, warnings)


def reinstate(
    lab: Path | str, speakers: Sequence[str] | str, *, reason: str, dry_run: bool = False
) -> IngestResult:
    """Create a population version that includes the withdrawn `speakers` again, with all their data.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    speakers : str or sequence of str
        Speaker IDs.
    reason : str
        Non-empty text for the version manifest.
    dry_run : bool, default False
        Check and describe the change, but store nothing.

    Returns
    -------
    IngestResult
        Version number and population size. `changed` is False if none of `speakers` was withdrawn.

    Raises
    ------
    InputError
        If a speaker is unknown or was erased.
    DamageError
        If a stored version is damaged or an erasure is unfinished.
    """
    ids = parse_speaker_ids(speakers)
    with edit_population(lab, reason, dry_run=dry_run) as editor:
        withdrawn_ids = [
            speaker for speaker in ids if editor.is_withdrawn(speaker) and not editor.is_erased(speaker)
        ]
        editor.require_speakers(set(ids) - set(withdrawn_ids))
        hashes = sorted(map(editor.hash_speaker, withdrawn_ids))
        changes = ChangeSet(reinstated=hashes, counts={"reinstated": len(hashes)})
        return editor.commit_changes(changes, "reinstate", IngestResult)
