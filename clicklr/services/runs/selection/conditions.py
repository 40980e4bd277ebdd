"""The `match_on` attributes of a population: conditions that must not count as speaker evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from clicklr.schemas.cells import map_unique
from clicklr.schemas.errors import InputError
from clicklr.schemas.system_file import ValidatedCondition
from clicklr.services.runs.selection.recording_filter import RecordingFilter
from clicklr.tables.filters import find_attribute, normalize_attribute_value
from lr_core.arrays import Bools, Ints
from lr_core.validation.matching import MAX_CONDITION_COUNT
from lr_core.validation.pairing import MIN_SPEAKERS, Pairing

_CODER = "coder"


def _normalize_column(column: pd.Series) -> pd.Series:
    return map_unique(column.fillna(""), lambda values: values.map(normalize_attribute_value))


def _count_per_value(values: Ints, speakers: Ints) -> tuple[Ints, Ints]:
    """For each element of `values`, count the distinct `speakers` and the elements that have its value."""
    groups = pd.Series(speakers).groupby(values)
    return groups.transform("nunique").to_numpy(), groups.transform("size").to_numpy()


@dataclass(frozen=True)
class Conditions:
    """The normalized values of the `match_on` attributes, with one row per recording of the population."""

    values: pd.DataFrame
    """One column per attribute that the selected recordings have. "" means not stated."""

    @classmethod
    def from_recordings(cls, recordings: pd.DataFrame, is_selected: Bools, match_on: Sequence[str]) -> Self:
        """Look up the attributes `match_on`, ignoring those that no recording in `is_selected` has."""
        selected = recordings[is_selected]
        attributes = filter(None, (find_attribute(selected, name) for name in match_on))
        columns = {name: _normalize_column(recordings[name]) for name in attributes}
        return cls(pd.DataFrame(columns, index=recordings.index))

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(self.values.columns)

    def list_varying_attributes(self, pairing: Pairing) -> tuple[str, ...]:
        return tuple(
            name for name in self.attributes if self.values[name].take(pairing.recording).nunique() > 1
        )

    def exclude_confounded_recordings(
        self, recording_filter: RecordingFilter, min_recording_count: int
    ) -> None:
        """Exclude recordings with a value that only one speaker has, in `min_recording_count` or more.

        Their same-speaker pairs share that value, and no different-speaker pair can match it.
        """
        for name in self.attributes:
            rows = np.flatnonzero(recording_filter.is_selected)
            speakers = recording_filter.recordings["speaker"].take(rows).factorize()[0]
            speaker_counts, recording_counts = _count_per_value(
                self.values[name].take(rows).factorize()[0], speakers
            )
            is_confounded = np.zeros(len(self.values), dtype=bool)
            is_confounded[rows] = (speaker_counts == 1) & (recording_counts >= min_recording_count)
            recording_filter.exclude(is_confounded, f"no other speaker has its {name}, which is in match_on")

    def encode_samples(self, pairing: Pairing) -> Ints:
        """Return the index of the combination of values that each sample of `pairing` has."""
        condition = np.zeros(len(pairing), dtype=np.int64)
        for name in self.attributes:
            codes = self.values[name].take(pairing.recording).factorize(sort=True)[0]
            # No pair shares a value that a single recording has, so such values are interchangeable.
            codes = np.where(_count_per_value(codes, pairing.speaker)[0] == 1, 0, codes + 1)
            condition = np.unique(condition * (codes.max() + 1) + codes, return_inverse=True)[1]
        if condition.max() >= MAX_CONDITION_COUNT:
            raise InputError(
                f"The `match_on` attributes ({', '.join(self.attributes)}) have {condition.max() + 1:,} "
                f"combinations of values; the limit is {MAX_CONDITION_COUNT}. Group similar values, or "
                "select a part of the population with the setting `where`.",
                code="too_many_conditions",
            )
        return condition

    def list_validated_conditions(self, pairing: Pairing) -> tuple[ValidatedCondition, ...]:
        """List the combinations, ignoring the coder, that `MIN_SPEAKERS` speakers have in a pair."""
        values = self.values.drop(columns=_CODER, errors="ignore")
        if values.empty:
            return ()
        codes, combinations = pd.MultiIndex.from_frame(values).factorize(sort=True)
        control, recovered = pairing.same_pairs
        if pairing.is_symmetric:
            control, recovered = np.append(control, recovered), np.append(recovered, control)
        sample_codes = codes[pairing.recording]
        speaker_counts = (
            pd.Series(pairing.speaker[control])
            .groupby([sample_codes[control], sample_codes[recovered]])
            .nunique()
        )
        return tuple(
            ValidatedCondition(
                control=dict(zip(values.columns, combinations[control_code], strict=True)),
                recovered=dict(zip(values.columns, combinations[recovered_code], strict=True)),
                speakers=speaker_count,
            )
            for (control_code, recovered_code), speaker_count in speaker_counts.items()
            if speaker_count >= MIN_SPEAKERS
        )

    def match_samples(self, pairing: Pairing, expected_values: dict[str, str]) -> Bools:
        """Return a mask of the samples of `pairing` that have `expected_values`."""
        is_match = self.values[list(expected_values)] == pd.Series(expected_values)
        return is_match.all(axis=1).to_numpy()[pairing.recording]

    def count_speakers_by_coder_match(self, pairing: Pairing) -> tuple[int, int]:
        """Count the speakers who have a same-speaker pair with one coder, and with two different coders."""
        if _CODER not in self.values:
            return 0, 0
        coder = self.values[_CODER].factorize()[0][pairing.recording]
        control, recovered = pairing.same_pairs
        speakers, has_one_coder = pairing.speaker[control], coder[control] == coder[recovered]
        return len(np.unique(speakers[has_one_coder])), len(np.unique(speakers[~has_one_coder]))
