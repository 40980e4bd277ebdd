"""Identification of the reference speakers among the speakers of a case or an independent test set."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from clicklr.schemas.case import ROLES, Role
from clicklr.schemas.errors import InputError, RefusalError
from clicklr.services.casework.recordings import CaseRecordings
from clicklr.services.casework.samples import InputSample
from clicklr.services.casework.system import CaseworkSystem
from clicklr.storage.population import load_latest_version
from clicklr.tables.ids import normalize_id
from lr_core.diagnostics.copies import find_sources
from lr_core.text.copies import find_text_copies
from lr_core.text.transcripts import Transcripts
from lr_core.validation.pairing import assign_folds

MAX_EXCLUDED_FOLDS = 2
"""A run stores a fit without each one or two of its folds."""
TOO_MANY_FOLDS_MESSAGE = (
    "The samples match reference speakers in more than two folds, by their labels or as copies, and no fit "
    "leaves them all out. Check the labels, or compare fewer recordings at a time."
)


def _match_speakers(labels: Iterable[str | None], speakers: Iterable[str]) -> list[set[str]]:
    """For each of `labels`, find the `speakers` whose ID is the same in any spelling."""
    speakers_by_id = defaultdict(set)
    for speaker in speakers:
        speakers_by_id[normalize_id(speaker)].add(speaker)
    return [set(speakers_by_id.get(normalize_id(label), ())) if label else set() for label in labels]


def find_reference_speakers(system: CaseworkSystem, recordings: CaseRecordings) -> list[set[str]]:
    """For each of `recordings`, find the speakers in `system`'s fit that it names or is copied from."""
    reference, samples = system.reference_samples, recordings.samples
    speakers = reference.names["speaker"].tolist()
    matches = _match_speakers(recordings.table["speaker"].fillna(""), set(speakers))
    population = reference.pairing.samples.select_features(samples.features)
    if samples.features:
        copies = find_sources(samples, population, system.scope.features)
        for source, index in zip(copies.first, copies.second, strict=True):
            matches[index].add(speakers[source])
    if samples.transcripts is not None and population.transcripts is not None:
        text_copies = find_text_copies(Transcripts.concatenate([population.transcripts, samples.transcripts]))
        is_crossing = (text_copies.first < len(population)) & (text_copies.second >= len(population))
        for source, index in zip(
            text_copies.first[is_crossing], text_copies.second[is_crossing], strict=True
        ):
            matches[index - len(population)].add(speakers[source])
    return matches


def _find_excluded_speakers(system: CaseworkSystem, exclude_speakers: Sequence[str]) -> set[str]:
    """Find the speakers in `system`'s fit that `exclude_speakers` names, which must all be known."""
    if not exclude_speakers:
        return set()
    fitted_speakers = set(system.reference_samples.names["speaker"])
    matches = _match_speakers(exclude_speakers, fitted_speakers | set(system.lab_speakers))
    for speaker, matched_speakers in zip(exclude_speakers, matches, strict=True):
        if not matched_speakers:
            raise InputError(
                f'`exclude_speakers=` must name a speaker of the population; it has no speaker "{speaker}".',
                code="unknown_speaker",
            )
    return set().union(*matches) & fitted_speakers


def find_folds(system: CaseworkSystem, speakers: Collection[str]) -> tuple[int, ...]:
    """Return the sorted, distinct folds of `speakers` in `system`."""
    if not speakers:
        return ()
    return tuple(np.unique(assign_folds(list(speakers), system.run.manifest.seed)).tolist())


def link_reference_speakers(
    system: CaseworkSystem,
    samples: dict[Role, InputSample],
    recordings: dict[Role, CaseRecordings],
    exclude_speakers: Sequence[str],
) -> tuple[tuple[int, ...], dict[Role, InputSample]]:
    """Return the folds to leave out of the fit, and `samples` as they may be disclosed outside the lab."""
    matches = find_reference_speakers(
        system, recordings["control"].append_recordings(recordings["recovered"])
    )
    folds = find_folds(system, _find_excluded_speakers(system, exclude_speakers).union(*matches))
    if len(folds) > MAX_EXCLUDED_FOLDS:
        raise RefusalError(TOO_MANY_FOLDS_MESSAGE, code="too_many_folds")

    control_count = len(recordings["control"])
    speakers = {
        "control": set().union(*matches[:control_count]),
        "recovered": set().union(*matches[control_count:]),
    }
    for role in ROLES:
        if labels := samples[role].labels:
            speakers[role].update(*_match_speakers(labels, system.lab_speakers))
    if exclude_speakers:
        # An excluded speaker whom no label or copy identifies may be in either sample.
        unattributed = set().union(*_match_speakers(exclude_speakers, system.lab_speakers))
        unattributed -= speakers["control"] | speakers["recovered"]
        speakers = {role: role_speakers | unattributed for role, role_speakers in speakers.items()}
    if not any(speakers.values()):
        return folds, samples
    salt = load_latest_version(system.lab).salt
    return folds, {
        role: samples[role].pseudonymize_sample(speakers[role], salt, system.scope) for role in ROLES
    }
