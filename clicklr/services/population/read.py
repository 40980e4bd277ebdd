"""The population as a DataFrame."""

from pathlib import Path

import pandas as pd

from clicklr.storage.lab import Lab
from clicklr.storage.population.loading import TableKind, read_population_table


def read_population(
    lab: Path | str, version: int | None = None, *, kind: TableKind | None = None
) -> pd.DataFrame:
    """Read the population as one table in the long layout, which `ingest` reads back.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    version : int, optional
        Population version. The default is the latest.
    kind : {"counts", "utterances"}, optional
        Which table to read. The default is "counts", unless the lab has only utterances.

    Returns
    -------
    DataFrame
        One row per minute or utterance of every coding, with the speakers' attributes as columns. Withdrawn
        speakers are excluded. A recording's default coding precedes its other codings.

    Raises
    ------
    InputError
        If `lab` is not a lab or has no such version.
    DamageError
        If a stored version is damaged or an erasure is unfinished.
    """
    return read_population_table(Lab.open(lab), version, kind=kind)
