"""The inputs and the outcome of a gate check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from clicklr.services.runs.validate_system import RunResult
from clicklr.storage.runs.run import Run
from lr_core import METHOD_VERSION
from lr_core.arrays import Bools, Ints


class CheckOutcome(NamedTuple):
    """Whether a check passed (None if it does not apply), and the figures that decided it."""

    passed: bool | None
    detail: str
    """Contains no ID, because it is copied to the manifest, to Prefect and to reports."""
    flagged: pd.DataFrame | None = None
    """The recordings that caused a failure, from `Candidate.flag_recordings`."""


@dataclass(frozen=True)
class Candidate:
    """A validated system, and the current run that it would replace."""

    result: RunResult
    current_run: Run | None = None
    has_same_inputs: bool = False
    """Whether `current_run` has the same fingerprint, so that `result` only reproduces it."""
    has_lost_current_run: bool = False

    @property
    def is_new_recording(self) -> Bools:
        """Mask of the population's recordings that were not checked for `current_run` by this method."""
        versions = self.result.selection.recordings["version"].to_numpy()
        if self.current_run is None or self.current_run.manifest.method_version != METHOD_VERSION:
            return np.ones(len(versions), dtype=bool)
        return versions > self.current_run.manifest.population.version

    def flag_recordings(self, rows: Ints, other_rows: Ints | None, details: Sequence[str]) -> pd.DataFrame:
        """Name the population's recordings at `rows`, each paired with that at `other_rows` if given."""
        ids = self.result.selection.recordings[["speaker", "recording"]]
        table = ids.take(rows).reset_index(drop=True)
        for column in ids:
            table[f"other_{column}"] = "" if other_rows is None else ids[column].array.take(other_rows)
        return table.assign(detail=list(details))
