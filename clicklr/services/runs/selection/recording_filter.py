"""Stepwise exclusion of recordings, with the reason for each."""

from typing import Self

import numpy as np
import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.schemas.settings import AttributeFilter
from clicklr.tables.filters import find_attribute, list_attributes, match_column
from lr_core.arrays import Bools
from lr_core.validation.pairing import MIN_SPEAKERS


class RecordingFilter:
    """A mask of selected `recordings` that records the first reason for excluding each of the others."""

    def __init__(self, recordings: pd.DataFrame) -> None:
        self.recordings = recordings
        self.is_selected: Bools = np.ones(len(recordings), dtype=bool)
        self.masks_by_reason: dict[str, Bools] = {}
        self.notes: list[str] = []

    def copy(self) -> Self:
        duplicate = type(self)(self.recordings)
        duplicate.is_selected = self.is_selected
        duplicate.masks_by_reason, duplicate.notes = dict(self.masks_by_reason), list(self.notes)
        return duplicate

    def exclude(self, mask: Bools | pd.Series, reason: str) -> None:
        """Exclude the recordings in `mask` that are still selected, for `reason`."""
        if (is_excluded := self.is_selected & np.asarray(mask)).any():
            self.masks_by_reason[reason] = is_excluded | self.masks_by_reason.get(reason, False)
            self.is_selected = self.is_selected & ~is_excluded

    def match_conditions(self, conditions: AttributeFilter) -> Bools:
        """Return a mask of the recordings that match `conditions`; exclude those that lack an attribute."""
        is_match = np.ones(len(self.recordings), dtype=bool)
        for name, allowed_values in conditions.items():
            column = self._get_attribute_column(name)
            if speaker_count := self.recordings["speaker"][self.is_selected & column.isna()].nunique():
                self.notes.append(
                    f"{speaker_count:,} speakers lack the attribute {name}, in some or all recordings."
                )
            self.exclude(column.isna(), f"has no {name}")
            for value in allowed_values:
                if not match_column(column, [value]).any():
                    self.notes.append(f'No recording has {name} "{value}".')
            is_match &= match_column(column, allowed_values).to_numpy()
        return is_match

    def _get_attribute_column(self, name: str) -> pd.Series:
        if (attribute := find_attribute(self.recordings, name)) is None:
            raise InputError(
                f'"{name}" is not an attribute of the population. Its attributes are: '
                f"{', '.join(list_attributes(self.recordings))}. "
                "`clicklr ingest --speakers FILE` adds attributes.",
                code="unknown_attribute",
            )
        return self.recordings[attribute]

    def build_exclusion_table(self) -> pd.DataFrame:
        ids = self.recordings[["speaker", "recording"]]
        tables = [ids[mask].assign(reason=reason) for reason, mask in self.masks_by_reason.items()]
        return pd.concat([ids.head(0).assign(reason=""), *tables], ignore_index=True)

    def create_speaker_count_error(self, speaker_count: int, predicate: str) -> InputError:
        """Return the error for having only `speaker_count` speakers that satisfy `predicate`."""
        sentences = [
            f"Too few speakers: {speaker_count} {predicate}, and validation needs at least {MIN_SPEAKERS}."
        ]
        if self.masks_by_reason:
            counts = (f"{mask.sum():,} ({reason})" for reason, mask in self.masks_by_reason.items())
            sentences.append(f"Excluded recordings: {'; '.join(counts)}.")
        return InputError(" ".join(sentences + self.notes), code="too_few_speakers")
