"""Sensitivity of one comparison's LR to events that a coder missed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lr_core.samples import Samples


def add_missed_events(sample: Samples, count_features: Sequence[str], miss_rate: float) -> Samples:
    """Correct the `count_features` of one `sample` for a coder who missed `miss_rate` of the events.

    Half an event is first added to each total (Jeffreys prior), because missed events can leave a total of 0.
    """
    is_count = np.isin(sample.features, count_features)
    missed = (
        (sample.values + 0.5 * sample.row_exposure[:, None] / sample.exposure.sum())
        * is_count
        * miss_rate
        / (1 - miss_rate)
    )
    # Rounding the cumulative sum gives integer counts and preserves the total.
    return replace(sample, values=sample.values + np.diff(missed.cumsum(axis=0).round(), axis=0, prepend=0))
