"""The `audit` use case: recordings and speaker ids whose labels are probably wrong."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from clicklr.execution.steps import run_step
from clicklr.reporting.formats import format_lr
from clicklr.services.domain_errors import translate_domain_errors
from clicklr.services.systems import apply_overrides, resolve_system_name
from clicklr.services.tools.held_out import load_held_out_models
from clicklr.storage.lab import Lab
from clicklr.storage.population import read_distinct_pairs
from lr_core.arrays import Ints
from lr_core.diagnostics.audit import LabelAudit, MislabelledRecording, compute_lr_matrix
from lr_core.diagnostics.duplicate_speakers import find_duplicate_speakers
from lr_core.validation.cross_validation import CrossValidatedModel

MAX_GROUP_RECORDINGS = 5000
"""A larger population is audited in random groups of speakers, because memory grows with the square."""
_MAX_CONVERSATION_SIDES = 6


@dataclass(frozen=True)
class Suspect:
    """A probable labelling error.

    Attributes
    ----------
    kind : {"mislabelled", "same_person"}
        A recording that is not by its speaker, or two ids of one person.
    speaker : str
        The labelled speaker, or one of the two ids.
    recording : str or None
        The recording, for "mislabelled".
    other_speaker : str or None
        The speaker that the recording resembles instead, or the other id.
    probability : float
        Approximate posterior probability of the error, if 1% of recordings are mislabelled and 5% of
        speakers have a second id.
    log10_lr : float
        Held-out log10 LR that the recording is by `speaker`, or that the two ids are one person.
    evidence : str
        The finding in words.
    command : str
        The command that corrects the error, once listening has confirmed it.
    """

    kind: Literal["mislabelled", "same_person"]
    speaker: str
    recording: str | None
    other_speaker: str | None
    probability: float
    log10_lr: float
    evidence: str
    command: str


@dataclass(frozen=True)
class AuditResult:
    """The result of `audit`.

    Attributes
    ----------
    suspects : list of Suspect
        Most probable first.
    model : str
        The model whose LRs were used.
    speakers, recordings : int
        Size of the audited population.
    notes : list of str
        What the audit could not check.
    """

    suspects: list[Suspect]
    model: str
    speakers: int
    recordings: int
    notes: list[str]


def _find_conversations(recordings: pd.DataFrame) -> Ints:
    """Index the conversations: a few speakers' `recordings` with the same name, and no other session."""
    groups = recordings.groupby("recording")
    is_conversation = (groups["speaker"].transform("size") <= _MAX_CONVERSATION_SIDES) & (
        groups["session"].transform("nunique") <= 1
    )
    # Names such as "1" and "2" that most speakers have are numbers, even where only a few have a "9".
    if is_conversation.mean() < 0.5:
        return np.arange(len(recordings))
    return np.where(is_conversation, groups.ngroup(), -1 - np.arange(len(recordings)))


def _format_command(*arguments: str) -> str:
    return f"{shlex.join(['clicklr', *arguments])} --reason TEXT"


def _describe_mislabelled(
    lab: str, suspect: MislabelledRecording, recordings: pd.DataFrame, speaker_ids: pd.Index
) -> Suspect:
    speaker, recording = recordings[["speaker", "recording"]].iloc[suspect.recording]
    has_match = suspect.swapped_with is not None or suspect.best_log10_lr >= np.log10(len(speaker_ids))
    other_speaker = speaker_ids[suspect.best_speaker] if has_match else None
    evidence = f"LR {format_lr(suspect.labelled_log10_lr)} against the other recordings of {speaker}"
    if has_match:
        evidence += f", and {format_lr(suspect.best_log10_lr)} against those of {other_speaker}"
    if suspect.swapped_with is not None:
        evidence += ", who is in the same conversation. Their labels seem to be swapped"
    command = _format_command("withdraw", lab, speaker, "--recording", recording)
    return Suspect(
        "mislabelled",
        speaker,
        recording,
        other_speaker,
        suspect.probability,
        suspect.labelled_log10_lr,
        f"{evidence}.",
        command,
    )


def _iter_suspects(
    lab: str, cross_validated: CrossValidatedModel, recordings: pd.DataFrame
) -> Iterator[Suspect]:
    speaker, speaker_ids = recordings["speaker"].factorize()
    log10_lr, conversation = run_step(compute_lr_matrix, cross_validated), _find_conversations(recordings)
    mislabelled = LabelAudit(log10_lr, speaker, conversation).find_mislabelled_recordings()
    for suspect in mislabelled:
        yield _describe_mislabelled(lab, suspect, recordings, speaker_ids)
    recording_counts = np.bincount(speaker)
    trusted = np.setdiff1d(np.arange(len(speaker)), [suspect.recording for suspect in mislabelled])
    for pair in find_duplicate_speakers(
        log10_lr[np.ix_(trusted, trusted)], speaker[trusted], conversation[trusted]
    ):
        smaller, larger = sorted((pair.second, pair.first), key=lambda index: recording_counts[index])
        old, new = speaker_ids[smaller], speaker_ids[larger]
        evidence = (
            f"LR {format_lr(pair.log10_lr)} that the recordings of {old} ({recording_counts[smaller]}) "
            f"and of {new} ({recording_counts[larger]}) are by one person."
        )
        command = _format_command("rename", lab, old, new, "--merge")
        yield Suspect("same_person", old, None, new, pair.probability, pair.log10_lr, evidence, command)


@translate_domain_errors()
def audit(lab: Path | str, *, system: str | None = None) -> AuditResult:
    """List recordings that do not resemble their speaker, and ids that seem to be one person.

    The lab is not changed. Confirm each suspect from the audio or the records before correcting it: removing
    recordings only because they are hard makes the validation optimistic.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    system : str, optional
        Name of the system whose recordings and primary model to use.

    Returns
    -------
    AuditResult
        Each suspect with its evidence, and the command that would correct it.

    Raises
    ------
    InputError
        If `lab` is not a lab, or has too few speakers to validate the system.
    """
    opened_lab = Lab.open(lab)
    settings = opened_lab.read_settings()
    system_name = resolve_system_name(settings, system)
    system_settings = apply_overrides(settings.get_system(system_name), {})
    model_name = system_settings.models[0]
    selection, fold_models = load_held_out_models(opened_lab, system_name, system_settings)
    pairing, recordings = selection.whole_recordings, selection.selected_recordings

    group_count = -(-len(pairing) // MAX_GROUP_RECORDINGS)
    speakers, speaker_index = np.unique(pairing.speaker, return_inverse=True)
    group_index = (
        np.random.default_rng(system_settings.seed).permutation(len(speakers))[speaker_index] % group_count
    )
    suspects: list[Suspect] = []
    for group in range(group_count):
        is_in_group = group_index == group
        cross_validated = CrossValidatedModel.from_fold_models(
            fold_models, pairing.select_samples(is_in_group)
        )
        suspects += _iter_suspects(str(lab), cross_validated, recordings[is_in_group].reset_index(drop=True))
    distinct_pairs = read_distinct_pairs(opened_lab)
    suspects = [
        suspect
        for suspect in suspects
        if suspect.kind == "mislabelled"
        or not distinct_pairs.has_speakers(suspect.speaker, suspect.other_speaker or "")
    ]

    notes = []
    if excluded_count := len(selection.exclusions):
        notes.append(f"Recordings that the system excludes were not audited: {excluded_count:,}.")
    if single_count := int((np.bincount(speaker_index) == 1).sum()):
        notes.append(f"Speakers with one recording have nothing to check it against: {single_count:,}.")
    if group_count > 1:
        notes.append(
            f"Speakers were compared only within {group_count} random groups, so duplicate ids can be missed."
        )
    suspects.sort(key=lambda suspect: -suspect.probability)
    return AuditResult(suspects, model_name, len(speakers), len(pairing), notes)
