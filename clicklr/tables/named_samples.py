"""Samples labelled with their speaker and recording IDs, and their conversion to a run's samples table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from clicklr.schemas.population import RecordingSet
from lr_core.arrays import Bools, Ints
from lr_core.samples import SECONDS_PER_MINUTE, Samples
from lr_core.text.transcripts import Transcripts
from lr_core.validation.pairing import Pairing
from lr_core.validation.strata import Strata

SAMPLE_TABLES = ("samples", "transcripts", "strata")
_VALUE_PREFIX = "value:"
_ROLE_LABELS = pd.array(["", "control", "recovered", "both"], dtype="str")
_HALF_SUFFIXES = pd.array(["", "#1", "#2"], dtype="str")


def create_samples(recording_set: RecordingSet) -> Samples:
    """Convert `recording_set` to one sample per recording, with speakers numbered in ID order."""
    recordings, minutes, texts = recording_set.recordings, recording_set.minutes, recording_set.transcripts
    speaker = recordings["speaker"].factorize(sort=True, use_na_sentinel=False)[0]
    transcripts = None if texts is None else Transcripts.from_texts(texts)
    if transcripts is not None and minutes.columns.empty:
        return Samples.from_transcripts(transcripts, speaker)
    return Samples(
        np.ascontiguousarray(minutes.to_numpy(dtype=float)),
        recordings["minutes"].to_numpy(dtype=np.int64),
        speaker,
        tuple(minutes.columns),
        recording_set.seconds,
        transcripts,
    )


@dataclass(frozen=True)
class NamedSamples:
    """A `Pairing` with the IDs of its samples."""

    pairing: Pairing
    names: pd.DataFrame
    """One row per sample, with the columns `speaker`, `recording` and `role`."""

    @classmethod
    def from_pairing(cls, pairing: Pairing, recordings: pd.DataFrame) -> Self:
        """Label each sample of `pairing` from its row of `recordings`. Halves of "r" are "r#1" and "r#2"."""
        names = recordings[["speaker", "recording"]].take(pairing.recording).reset_index(drop=True)
        names["recording"] += _HALF_SUFFIXES.take(pairing.half)
        names["role"] = _ROLE_LABELS.take(pairing.is_control + 2 * pairing.is_recovered)
        return cls(pairing, names)

    def take(self, index: Ints) -> NamedSamples:
        return NamedSamples(self.pairing.take(index), self.names.take(index).reset_index(drop=True))

    def select_speakers(self, speakers: Sequence[str]) -> NamedSamples:
        return self.take(np.flatnonzero(self.names["speaker"].isin(speakers)))

    def get_pair_names(self, control: Ints, recovered: Ints) -> pd.DataFrame:
        """Return the four ID columns of the pairs with sample indices `control` and `recovered`."""
        return pd.DataFrame(
            {
                f"{role}_{column}": self.names[column].array.take(index)
                for role, index in (("control", control), ("recovered", recovered))
                for column in ("speaker", "recording")
            }
        )

    def to_tables(self) -> dict[str, pd.DataFrame]:
        """Convert to the run tables that `SAMPLE_TABLES` names."""
        pairing, samples, strata = self.pairing, self.pairing.samples, self.pairing.strata
        labels = self.names.assign(
            fold=pairing.fold,
            source=pairing.recording,
            half=pairing.half,
            session=pairing.session,
            stratum=strata.index if strata else 0,
        )
        value_columns = {
            _VALUE_PREFIX + feature: values
            for feature, values in zip(samples.features, samples.values.T, strict=True)
        }
        minute_table = labels.take(samples.row_sample_index).reset_index(drop=True)
        seconds = float(SECONDS_PER_MINUTE) if samples.seconds is None else samples.seconds
        texts = [] if samples.transcripts is None else samples.transcripts.to_texts()
        paired_strata = np.argwhere(strata.matrix if strata else np.zeros((0, 0)))
        return {
            "samples": minute_table.assign(minute=samples.row_position + 1, seconds=seconds, **value_columns),
            "transcripts": labels.head(len(texts)).assign(text=pd.array(texts, dtype="str")),
            "strata": pd.DataFrame(paired_strata, columns=["control_stratum", "recovered_stratum"]),
        }

    @classmethod
    def from_tables(cls, tables: Mapping[str, pd.DataFrame]) -> Self:
        """Restore the samples from the `tables` of `to_tables`. A run of 0.1.0 has only "samples"."""
        labels, samples = _restore_samples(tables["samples"], tables.get("transcripts"))
        is_control: Bools = (labels["role"] != "recovered").to_numpy()
        is_recovered: Bools = (labels["role"] != "control").to_numpy()
        fold, source, half, session = (
            labels[column].to_numpy() for column in ("fold", "source", "half", "session")
        )
        if "stratum" in labels:
            strata = _restore_strata(labels["stratum"].to_numpy(), tables["strata"])
        else:  # 0.1.0 paired an undeclared session with every other session.
            strata, session = None, session - session.min(initial=0)
        pairing = Pairing(samples, fold, source, half, session, is_control, is_recovered, strata)
        return cls(pairing, labels[["speaker", "recording", "role"]])


def _restore_samples(
    minute_table: pd.DataFrame, transcript_table: pd.DataFrame | None
) -> tuple[pd.DataFrame, Samples]:
    """Return one row of labels per sample, and the samples."""
    start_rows = np.flatnonzero(minute_table["minute"] == 1)
    labels, transcripts = minute_table.take(start_rows).reset_index(drop=True), None
    if transcript_table is not None and len(transcript_table):
        labels = transcript_table.reset_index(drop=True)
        transcripts = Transcripts.from_tokens(map(str.split, labels["text"]))
    speaker = labels["speaker"].factorize(sort=True)[0]
    if transcripts is not None and minute_table.empty:
        return labels, Samples.from_transcripts(transcripts, speaker)
    has_part_minutes = "seconds" in minute_table and (minute_table["seconds"] != SECONDS_PER_MINUTE).any()
    value_columns = [column for column in minute_table.columns if column.startswith(_VALUE_PREFIX)]
    return labels, Samples(
        minute_table[value_columns].to_numpy(),
        np.diff(start_rows, append=len(minute_table)),
        speaker,
        tuple(column.removeprefix(_VALUE_PREFIX) for column in value_columns),
        minute_table["seconds"].to_numpy() if has_part_minutes else None,
        transcripts,
    )


def _restore_strata(stratum_index: Ints, paired_strata: pd.DataFrame) -> Strata | None:
    if paired_strata.empty:
        return None
    stratum_count = max(stratum_index.max(initial=0), paired_strata.to_numpy().max()) + 1
    matrix = np.zeros((stratum_count, stratum_count), dtype=bool)
    matrix[paired_strata["control_stratum"], paired_strata["recovered_stratum"]] = True
    return Strata(stratum_index, matrix)
