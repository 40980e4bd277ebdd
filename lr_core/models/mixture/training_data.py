"""Selection of the recordings and features on which a hierarchical model is fitted."""

from dataclasses import replace

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.samples import Samples

MAX_RECORDINGS = 3000
_MAX_RECORDINGS_PER_SPEAKER = 40
_MIN_UNEXPLAINED_VARIANCE = 1e-8
"""A feature is redundant if the earlier ones leave less than this fraction of its variance unexplained."""


def subsample_recordings(samples: Samples, profiles: Floats, seed: int) -> Samples:
    """Draw up to `MAX_RECORDINGS` of `samples`, preferring speakers with several recordings.

    Sorting by `profiles` makes the result independent of the input order. Speakers are renumbered from 0,
    and each speaker's recordings are adjacent and shuffled.
    """
    rng = np.random.default_rng(seed)
    _, speaker, recording_counts = np.unique(samples.speaker, return_inverse=True, return_counts=True)
    n_speakers = len(recording_counts)
    speaker_rank: Ints = rng.permutation(n_speakers) + n_speakers * (recording_counts == 1)
    sample_rank: Ints = speaker_rank[speaker]
    shuffled: Ints = rng.permutation(np.lexsort([*profiles.T[::-1], speaker]))
    rank_order: Ints = np.argsort(sample_rank[shuffled], kind="stable")
    order: Ints = shuffled[rank_order]
    ranks: Ints = sample_rank[order]
    index_in_speaker = np.arange(len(ranks)) - np.searchsorted(ranks, ranks)
    selected = np.flatnonzero(index_in_speaker < _MAX_RECORDINGS_PER_SPEAKER)[:MAX_RECORDINGS]
    return replace(samples.take(order[selected]), speaker=np.unique(ranks[selected], return_inverse=True)[1])


def find_independent_columns(values: Floats) -> Ints:
    """Return the columns of `values` that are not constant or a linear combination of earlier columns.

    A redundant column would count the same evidence twice.
    """
    centered = values - values[0]
    centered -= centered.mean(axis=0)
    scatter = centered.T @ centered
    thresholds = _MIN_UNEXPLAINED_VARIANCE * scatter.diagonal()
    columns = []
    for column, threshold in enumerate(thresholds):
        if scatter[column, column] > threshold:
            columns.append(column)
            scatter = scatter - np.outer(scatter[column], scatter[column] / scatter[column, column])
    return np.array(columns, dtype=np.int64)
