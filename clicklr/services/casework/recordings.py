"""The recordings of a case or of an independent test set, and the checks that they fail."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clicklr.schemas.case import Role
from clicklr.schemas.errors import RefusalError
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.system_file import Scope
from clicklr.tables.filters import find_attribute
from clicklr.tables.named_samples import create_samples
from lr_core.arrays import Bools, Ints
from lr_core.diagnostics.limits import compute_means
from lr_core.samples import Samples
from lr_core.text.copies import find_text_copies
from lr_core.validation.calibrated_model import join_recordings


class Violation(NamedTuple):
    """A failed check: its refusal code, a mask of the recordings or pairs, and a message about the first."""

    code: str
    mask: Bools
    message: str


def raise_first_violation(violations: Iterable[Violation]) -> None:
    if (violation := next(iter(violations), None)) is not None:
        raise RefusalError(violation.message, code=violation.code)


def select_model_inputs(data: RecordingSet, scope: Scope) -> RecordingSet:
    """Drop the transcripts or the minutes of `data` if the primary model of `scope` does not read them."""
    if not scope.control_words:
        return replace(data, transcripts=None)
    if data.transcripts is None:
        data = replace(data, transcripts=pd.Series(None, data.recordings.index, dtype="str"))
    if not scope.features + scope.measurements:
        recordings = data.recordings.assign(minutes=0)
        data = replace(data, recordings=recordings, minutes=pd.DataFrame(), seconds=None)
    return data


def compute_pooled_means(samples: Samples, scope: Scope) -> dict[str, float]:
    """Return the rate of each count of `scope`, and the mean of each measurement, over all `samples`."""
    [means] = compute_means(join_recordings(samples), scope.features).tolist()
    return dict(zip(samples.features, means, strict=True))


@dataclass(frozen=True)
class CaseRecordings:
    """Recordings that are to be scored.

    Attributes
    ----------
    table : DataFrame
        One row per recording, as in `RecordingSet.recordings`.
    samples : Samples
        One sample per row of `table`, all with speaker index 0.
    names_recordings : bool
        Whether messages identify a recording by its name, rather than only by its role.
    """

    table: pd.DataFrame
    samples: Samples
    names_recordings: bool = False

    @classmethod
    def from_recording_set(cls, data: RecordingSet, *, names_recordings: bool = False) -> Self:
        samples = create_samples(data)
        return cls(data.recordings, replace(samples, speaker=0 * samples.speaker), names_recordings)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, index: Ints) -> Self:
        return replace(
            self, table=self.table.take(index).reset_index(drop=True), samples=self.samples.take(index)
        )

    def append_recordings(self, other: Self) -> Self:
        table = pd.concat([self.table, other.table], ignore_index=True)
        return replace(self, table=table, samples=Samples.concatenate([self.samples, other.samples]))

    def get_attribute(self, name: str) -> pd.Series:
        """Return each recording's value of the attribute `name`, or null."""
        column = find_attribute(self.table, name)
        return self.table[column] if column else pd.Series(None, self.table.index, dtype="str")

    def format_subject(self, role: Role, index: int) -> str:
        """Name the recording at `index`, in `role`, as the subject of a sentence."""
        if self.names_recordings:
            return f'The {role} recording "{self.table["recording"].iloc[index]}"'
        return f"The {role} sample"

    @cached_property
    def session_index(self) -> Ints:
        """Session of each recording. A recording that states none has its own, negative index."""
        index = self.table["session"].factorize()[0]
        return np.where(index < 0, -1 - np.arange(len(index)), index)

    @cached_property
    def content_index(self) -> Ints:
        """An index that is equal for recordings with the same values and words."""
        samples = self.samples
        values = [block.tobytes() for block in np.split(samples.values, samples.start_rows[1:])]
        texts = [""] * len(self) if samples.transcripts is None else samples.transcripts.to_texts()
        return pd.Series(list(zip(values, texts, strict=True))).factorize()[0]

    @cached_property
    def text_copy_matrix(self) -> Bools:
        """Whether each two recordings share a passage of text."""
        matrix = np.zeros((len(self), len(self)), dtype=bool)
        if self.samples.transcripts is not None:
            copies = find_text_copies(self.samples.transcripts)
            matrix[copies.first, copies.second] = matrix[copies.second, copies.first] = True
        return matrix
