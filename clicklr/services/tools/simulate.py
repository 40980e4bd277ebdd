"""Synthetic populations for demonstrations and tests. Every row is labelled as synthetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.schemas.limits import MAX_ROWS
from clicklr.storage.outputs.exports import TABLE_SUFFIXES, export_table
from clicklr.storage.outputs.paths import validate_output_path
from lr_core.arrays import Ints
from lr_core.simulation import SESSION_SD, SPEAKER_SD, simulate_samples
lazy from lr_core.text.simulation import simulate_transcripts

MEDIAN_RATES = {"clicks": 0.7, "uh": 2.5, "um": 1.5, "laughs": 0.4, "coughs": 0.15}
"""Events per minute. Any other feature has a median rate of 1."""
DEFAULT_WORD_RANGE = (500, 900)
_RESERVED_COLUMNS = ("speaker", "recording", "minute", "seconds", "session", "channel", "region", "origin")
_MAX_WORD_COUNT = 20_000_000
_MAX_SD = 2


@dataclass(frozen=True)
class SimulationResult:
    """Description of a synthetic population that was written to a file.

    Attributes
    ----------
    out : Path
        Output file.
    speakers : int
        Number of speakers.
    recordings : int
        Total number of recordings.
    minutes : int
        Total number of minutes, which is the row count. 0 for transcripts.
    features : tuple of str
        Count columns.
    measurements : tuple of str
        Real-valued columns.
    utterances : int
        Row count of an utterance table. 0 for counts.
    """

    out: Path
    speakers: int
    recordings: int
    minutes: int
    features: tuple[str, ...]
    measurements: tuple[str, ...]
    utterances: int = 0


def _take_labels(labels: Sequence[str], indices: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array(labels, dtype="str").take(indices)


def _label_rows(
    values: pd.DataFrame, sample_index: Ints, speaker_count: int, recording_count: int, seed: int
) -> pd.DataFrame:
    """Add ids and attributes to the rows of `values`, which belong to the recordings `sample_index`."""
    speaker_index, recording_index = np.divmod(sample_index, recording_count)
    speaker_ids = [f"synthetic-{seed}-{index + 1:04}" for index in range(speaker_count)]
    # Casework refuses samples that share a session, so no two recordings have the same one.
    session_names = [f"visit {index + 1} of seed {seed}" for index in range(speaker_count * recording_count)]
    keys = {
        "speaker": _take_labels(speaker_ids, speaker_index),
        "recording": _take_labels([str(index + 1) for index in range(recording_count)], recording_index),
    }
    attributes = {
        "session": _take_labels(session_names, sample_index),
        "channel": _take_labels(["studio", "telephone"], recording_index % 2),
        "region": _take_labels(["north", "south"], speaker_index % 2),
        "origin": "synthetic",
    }
    return pd.concat([pd.DataFrame(keys), values, pd.DataFrame(attributes)], axis=1)


def simulate_table(
    speakers: int,
    recordings: int,
    seed: int,
    features: Sequence[str] = tuple(MEDIAN_RATES),
    measurements: Sequence[str] = (),
    minutes: tuple[int, int] = (4, 6),
    speaker_sd: float = SPEAKER_SD,
    day_sd: float = SESSION_SD,
) -> pd.DataFrame:
    """Return a long table of `speakers` speakers with `recordings` recordings each; see `simulate`.

    The `channel` and `region` columns exist for filters and do not affect the counts.
    """
    samples = simulate_samples(
        {name: MEDIAN_RATES.get(name, 1) for name in features},
        measurements,
        speaker_count=speakers,
        recording_count=recordings,
        minute_range=minutes,
        speaker_sd=speaker_sd,
        session_sd=day_sd,
        seed=seed,
    )
    values = pd.DataFrame(samples.values, columns=samples.features).astype(dict.fromkeys(features, "int64"))
    values.insert(0, "minute", samples.row_position + 1)
    return _label_rows(values, samples.row_sample_index, speakers, recordings, seed)


def simulate_utterance_table(
    speakers: int, recordings: int, seed: int, words: tuple[int, int] = DEFAULT_WORD_RANGE
) -> pd.DataFrame:
    """Return an utterance table of `speakers` speakers with `recordings` recordings each; see `simulate`."""
    texts = simulate_transcripts(
        speaker_count=speakers, recording_count=recordings, word_range=words, seed=seed
    )
    utterances = pd.Series(texts, name="text").str.split("\n").explode().astype("str")
    values = utterances.to_frame().reset_index(drop=True)
    return _label_rows(values, utterances.index.to_numpy(), speakers, recordings, seed)


def _validate_sizes(
    speakers: int, recordings: int, unit: str, length_range: tuple[int, int], limit: int
) -> None:
    """Check the size of a population whose recordings have `length_range` of `unit`, up to `limit`."""
    for parameter, count in (("speakers", speakers), ("recordings", recordings)):
        if count < 1:
            raise InputError(f"`{parameter}=` must be at least 1; got {count}.")
    min_length, max_length = length_range
    if not 1 <= min_length <= max_length:
        raise InputError(
            f"`{unit}=` must be a minimum of at least 1 and a maximum that is not smaller; "
            f"got {min_length} and {max_length}."
        )
    if (max_total := speakers * recordings * max_length) > limit:
        raise InputError(
            f"The table could have {max_total:,} {unit}, which exceeds the limit of {limit:,}. "
            f"Reduce `speakers=`, `recordings=` or `{unit}=`."
        )


def _validate_column_names(names: Sequence[str]) -> None:
    if not names:
        raise InputError("`features=` and `measurements=` must name at least one column between them.")
    used_names = set(_RESERVED_COLUMNS)
    for name in names:
        if not name[:1].isalpha():
            raise InputError(f'A column name must start with a letter; got "{name}".')
        if name.casefold() in used_names:
            raise InputError(f'Column names must be unique, ignoring case; "{name}" is already in use.')
        used_names.add(name.casefold())


def simulate(
    out: Path | str,
    *,
    speakers: int = 100,
    recordings: int = 3,
    seed: int = 0,
    features: Sequence[str] | None = None,
    measurements: Sequence[str] | None = None,
    minutes: tuple[int, int] = (4, 6),
    speaker_sd: float = SPEAKER_SD,
    day_sd: float = SESSION_SD,
    transcripts: bool = False,
    words: tuple[int, int] = DEFAULT_WORD_RANGE,
    overwrite: bool = False,
) -> SimulationResult:
    """Write a synthetic population as CSV or Parquet.

    Parameters
    ----------
    out : Path or str
        Output file, ending in `.csv` or `.parquet`.
    speakers : int, default 100
        Number of speakers.
    recordings : int, default 3
        Number of recordings per speaker.
    seed : int, default 0
        Random seed. It is part of each speaker id, so different seeds give disjoint populations.
    features : sequence of str, optional
        Count columns. By default, clicks, uh, um, laughs and coughs.
    measurements : sequence of str, optional
        Real-valued columns. By default, none.
    minutes : tuple of (int, int), default (4, 6)
        Minimum and maximum length of a recording.
    speaker_sd : float, default 0.8
        Standard deviation of log rates between speakers, from 0 to 2.
    day_sd : float, default 0.25
        Standard deviation of log rates between the recordings of one speaker, from 0 to 2.
    transcripts : bool, default False
        Write an utterance table of function words and pseudo-words instead of counts.
    words : tuple of (int, int), default (500, 900)
        Minimum and maximum length of a transcript.
    overwrite : bool, default False
        Replace `out` if it exists.

    Returns
    -------
    SimulationResult
        Path, size and columns of the table.

    Raises
    ------
    InputError
        If an argument is out of range, a column name is invalid, the table could exceed the row limit, or
        `out` exists.
    """
    path = validate_output_path(out, TABLE_SUFFIXES, overwrite=overwrite)
    if seed < 0:
        raise InputError(f"`seed=` must be at least 0; got {seed}.")
    if transcripts:
        if features or measurements or (speaker_sd, day_sd) != (SPEAKER_SD, SESSION_SD):
            raise InputError(
                "`features=`, `measurements=`, `speaker_sd=` and `day_sd=` apply only to counts."
            )
        _validate_sizes(speakers, recordings, "words", words, _MAX_WORD_COUNT)
        row_count = export_table(path, simulate_utterance_table(speakers, recordings, seed, words))
        return SimulationResult(path, speakers, speakers * recordings, 0, (), (), utterances=row_count)
    features = tuple(MEDIAN_RATES if features is None else features)
    measurements = tuple(measurements or ())
    _validate_sizes(speakers, recordings, "minutes", minutes, MAX_ROWS)
    _validate_column_names(features + measurements)
    for parameter, sd in (("speaker_sd", speaker_sd), ("day_sd", day_sd)):
        if not 0 <= sd <= _MAX_SD:
            raise InputError(f"`{parameter}=` must be from 0 to {_MAX_SD}; got {sd}.")
    table = simulate_table(speakers, recordings, seed, features, measurements, minutes, speaker_sd, day_sd)
    row_count = export_table(path, table)
    return SimulationResult(path, speakers, speakers * recordings, row_count, features, measurements)
