"""The in-memory form of a population or a case sample, from which `Samples` are built."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray


@dataclass(frozen=True)
class RecordingSet:
    """Recordings with one coding each.

    Attributes
    ----------
    recordings : DataFrame
        One row per recording, sorted by speaker and recording, with a RangeIndex. The columns are
        `speaker, recording, coder, session, time_base, minutes, version`, then one text column per
        attribute. Unknown values are null. `session` is normalized. `minutes` is the number of rows in the
        table `minutes`, which is 0 for a recording that has only a transcript.
    minutes : DataFrame
        One row per minute, in the order of `recordings`, with a RangeIndex and one float column per
        feature and measurement. A column is NaN in every minute of a recording that lacks it.
    seconds : ndarray or None
        The length of each row of `minutes`. None if every row is 60 seconds long.
    transcripts : Series or None
        The utterances of each row of `recordings`, joined by line breaks, or null if it has no transcript.
        None if no recording has one.
    """

    recordings: pd.DataFrame
    minutes: pd.DataFrame
    seconds: NDArray[np.float64] | None = None
    transcripts: pd.Series | None = None
