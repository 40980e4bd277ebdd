"""Selection of a system's samples from the population, and of the pairs that they form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.run_manifest import PairingKind, TimeBase
from clicklr.schemas.settings import SystemSettings
from clicklr.services.domain_errors import translate_domain_errors
from clicklr.services.runs.selection.conditions import Conditions
from clicklr.services.runs.selection.copies import RecordingPairs, exclude_copies
from clicklr.services.runs.selection.recording_filter import RecordingFilter
from clicklr.services.systems import needs_transcripts
from clicklr.tables.filters import format_filter, list_reportable_attributes
from clicklr.tables.named_samples import NamedSamples, create_samples
from lr_core.arrays import Bools, Ints
from lr_core.samples import Samples
from lr_core.validation.matching import match_conditions
from lr_core.validation.pairing import MIN_SPEAKERS, Pairing

type Splitter = Callable[[Sequence[str]], Ints]
"""Maps sorted speaker IDs to the cross-validation fold of each speaker."""


@dataclass(frozen=True)
class Selection:
    """The samples that a system is validated on, and the recordings that it excludes."""

    named_samples: NamedSamples
    """The samples that are paired: recordings, their halves, or truncated copies."""
    whole_recordings: Pairing
    """The selected recordings, before halving or truncation."""
    recordings: pd.DataFrame
    """All recordings of the population. `Pairing.recording` indexes these rows."""
    exclusions: pd.DataFrame
    """The `speaker`, `recording` and `reason` of each excluded recording."""
    copies: pd.DataFrame
    """The rows of `recordings` (`original`, `copy`) that share speech, with a `detail` text.

    `is_duplicate` is False for overlaps that valid data can have: a reused passage, or repeated measurements.
    """
    conditions: Conditions
    has_known_sessions: bool
    """Whether the same-speaker pairs are recordings from different, declared sessions."""
    time_base: TimeBase
    notes: list[str]

    @property
    def pairing(self) -> Pairing:
        return self.named_samples.pairing

    @property
    def pairing_kind(self) -> PairingKind:
        return "halves" if self.pairing.half.any() else "recordings"

    @cached_property
    def selected_recordings(self) -> pd.DataFrame:
        """The rows of `recordings` that correspond to `whole_recordings`."""
        return self.recordings.take(self.whole_recordings.recording).reset_index(drop=True)

    @cached_property
    def reportable_attributes(self) -> list[str]:
        """The attributes of the selected recordings whose values may appear in reports."""
        return list_reportable_attributes(self.selected_recordings, self.recordings["speaker"])

    @property
    def has_synthetic_speakers(self) -> bool:
        if "origin" not in self.recordings:
            return False
        return bool((self.selected_recordings["origin"] == "synthetic").any())


@translate_domain_errors()
def select_samples(
    population: RecordingSet,
    system: SystemSettings,
    splitter: Splitter,
    baseline_version: int = 0,
    distinct_recordings: RecordingPairs = (),
) -> Selection:
    """Filter `population` by the settings of `system`, assign folds with `splitter`, and pair the samples.

    `baseline_version` and `distinct_recordings` are passed to `exclude_copies`.
    """
    recordings, samples = population.recordings, _create_input_samples(population, system)
    recording_filter = RecordingFilter(recordings)
    is_in_population = recording_filter.match_conditions(system.where)
    recording_filter.exclude(~is_in_population, f"outside the filter: {format_filter(system.where)}")
    is_control, is_recovered = _assign_roles(recording_filter, system)
    time_base = _select_time_base(recording_filter, system) if samples.features else "net"
    if samples.features:
        _exclude_incomplete_recordings(recording_filter, system, samples, is_control)
    if samples.transcripts is not None:
        recording_filter.exclude(samples.word_counts == 0, "has no transcript")
        recording_filter.exclude(
            samples.word_counts < system.min_words, f"shorter than {system.min_words} words"
        )
    copies = exclude_copies(recording_filter, samples, system.features, baseline_version, distinct_recordings)
    conditions = Conditions.from_recordings(recordings, recording_filter.is_selected, system.match_on)

    speaker_ids = recordings["speaker"].factorize(sort=True)[1].tolist()
    all_recordings = replace(
        Pairing.from_recordings(samples, splitter(speaker_ids)[samples.speaker]),
        session=_index_sessions(recordings["session"], system),
        is_control=is_control,
        is_recovered=is_recovered,
    )
    halves_filter = recording_filter.copy()
    conditions.exclude_confounded_recordings(recording_filter, min_recording_count=2)
    whole_recordings, has_known_sessions = _pair_sessions(
        all_recordings.select_samples(recording_filter.is_selected), recording_filter
    )
    pairing = whole_recordings
    if whole_recordings.paired_speaker_count < MIN_SPEAKERS and whole_recordings.is_symmetric:
        recording_filter = halves_filter
        conditions.exclude_confounded_recordings(recording_filter, min_recording_count=1)
        whole_recordings = all_recordings.select_samples(recording_filter.is_selected)
        pairing = whole_recordings.split_into_halves()
    pairing = _complete_pairing(pairing, system, conditions, recording_filter)
    return Selection(
        named_samples=NamedSamples.from_pairing(pairing, recordings),
        whole_recordings=whole_recordings,
        recordings=recordings,
        exclusions=recording_filter.build_exclusion_table(),
        copies=copies,
        conditions=conditions,
        has_known_sessions=has_known_sessions,
        time_base=time_base,
        notes=recording_filter.notes,
    )


def _create_input_samples(population: RecordingSet, system: SystemSettings) -> Samples:
    """Convert `population` to samples, with transcripts only if a model of `system` reads them."""
    if not needs_transcripts(system.models):
        return create_samples(replace(population, transcripts=None))
    if population.transcripts is None:
        raise InputError(
            "The model ngram needs transcripts, and the population has none. Ingest an utterance table, "
            "which has the columns speaker, recording and text.",
            code="no_transcripts",
        )
    if system.recovered_minutes and population.minutes.columns.empty:
        raise InputError(
            "The setting `recovered_minutes` needs counts or measurements per minute. Remove it: every run "
            "of transcripts also validates short recovered samples.",
            code="invalid_settings",
        )
    return create_samples(population)


def _assign_roles(recording_filter: RecordingFilter, system: SystemSettings) -> tuple[Bools, Bools]:
    """Return the control and recovered masks. If `system` defines only one, the other is its complement."""
    is_control = recording_filter.match_conditions(system.control)
    is_recovered = recording_filter.match_conditions(system.recovered)
    if system.control and not system.recovered:
        is_recovered = ~is_control
    if system.recovered and not system.control:
        is_control = ~is_recovered
    recording_filter.exclude(
        ~is_control & ~is_recovered, "in neither the control nor the recovered condition"
    )
    return is_control, is_recovered


def _select_time_base(recording_filter: RecordingFilter, system: SystemSettings) -> TimeBase:
    """Return the time base of `system`, and exclude recordings that have the other one.

    The default is the majority time base of the system's first batch, which later batches cannot change.
    """
    recordings = recording_filter.recordings
    selected = recordings[recording_filter.is_selected]
    first_batch = selected["time_base"][selected["version"] == selected["version"].min()]
    time_base = system.time_base or ("clock" if (first_batch == "clock").mean() > 0.5 else "net")
    recording_filter.exclude(recordings["time_base"] != time_base, f"not counted in {time_base} minutes")
    return time_base


def _exclude_incomplete_recordings(
    recording_filter: RecordingFilter, system: SystemSettings, samples: Samples, is_control: Bools
) -> None:
    """Exclude `samples` that lack a feature or are shorter than `system` requires for their role."""
    for feature, totals in zip(samples.features, samples.totals.T, strict=True):
        recording_filter.exclude(
            np.isnan(totals) | (samples.segment_counts == 0), f"has no values of {feature}"
        )
    recording_filter.exclude(
        samples.exposure < system.min_minutes, f"shorter than {system.min_minutes} minutes"
    )
    if system.recovered_minutes:
        is_too_short = ~is_control & (samples.exposure < system.recovered_minutes)
        recording_filter.exclude(
            is_too_short, f"shorter than the {system.recovered_minutes} recovered minutes"
        )


def _index_sessions(sessions: pd.Series, system: SystemSettings) -> Ints:
    """Encode `sessions`. Each null gets a unique index, which is negative unless `system` declares it."""
    session_index, declared_sessions = sessions.factorize()
    unique_index = np.arange(len(sessions))
    if system.sessions == "per-recording":
        return np.where(session_index < 0, len(declared_sessions) + unique_index, session_index)
    return np.where(session_index < 0, -1 - unique_index, session_index)


def _pair_sessions(recordings: Pairing, recording_filter: RecordingFilter) -> tuple[Pairing, bool]:
    """Pair only declared sessions if enough speakers have two, and return whether they do.

    Otherwise recordings without a session are also paired with each other, in a run that casework refuses.
    """
    declared = replace(recordings, session=recordings.session.clip(min=-1))
    if declared.paired_speaker_count < MIN_SPEAKERS:
        return recordings, False
    if undeclared_count := np.count_nonzero(recordings.session < 0):
        recording_filter.notes.append(
            f"Recordings without a session ({undeclared_count:,}) are in no same-speaker pair."
        )
    return declared, True


def _complete_pairing(
    pairing: Pairing, system: SystemSettings, conditions: Conditions, recording_filter: RecordingFilter
) -> Pairing:
    """Truncate the recovered samples of `pairing` as `system` requires, and match its `conditions`."""
    if pairing.speaker_count < MIN_SPEAKERS:
        raise recording_filter.create_speaker_count_error(pairing.speaker_count, "are usable")
    if pairing.paired_speaker_count < MIN_SPEAKERS:
        raise recording_filter.create_speaker_count_error(
            pairing.paired_speaker_count, "have a control and a recovered recording from different sessions"
        )
    if system.recovered_minutes:
        pairing = pairing.truncate_recovered(system.recovered_minutes)
        if pairing.paired_speaker_count < MIN_SPEAKERS:
            raise recording_filter.create_speaker_count_error(
                pairing.paired_speaker_count,
                f"have a pair whose recovered sample lasts {system.recovered_minutes} minutes",
            )
    pairing = match_conditions(pairing, conditions.encode_samples(pairing), system.seed)
    if not pairing.different_pair_count:
        raise recording_filter.create_speaker_count_error(
            0, "share their combination of `match_on` attributes with another speaker"
        )
    return pairing
