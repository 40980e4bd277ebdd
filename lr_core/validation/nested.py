"""Fitting of the `ngram` model, whose calibration and bounds need scores of speakers that it did not see."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.models.ngram.model import NgramModel
from lr_core.models.ngram.training import Folds, JobMapper, TrainingData, fit_nested
from lr_core.validation.pairing import PairIndices, Pairing

_MAX_SAMPLE_COUNT = 4000
"""A larger population is fitted on a seeded sample of its speakers."""
_MAX_SAMPLES_PER_SPEAKER = 40
_MAX_FOLD_PAIR_COUNT = 4000
"""Per fold and class."""


class TranscriptFit(NamedTuple):
    """An `ngram` model, and the log10 LRs that its inner fits gave to pairs of its training samples."""

    model: NgramModel
    control: Ints
    recovered: Ints
    log10_lr: Floats

    def reindex(self, indices: Ints) -> Self:
        """Refer to each sample by its position in the ascending `indices`."""
        return self._replace(
            control=np.searchsorted(indices, self.control), recovered=np.searchsorted(indices, self.recovered)
        )


def sample_pairs_within_folds(pairing: Pairing, max_pair_count: int, seed: int) -> PairIndices:
    """Sample up to about `max_pair_count` pairs of each class from each fold of `pairing`."""
    pairs = []
    for fold in np.unique(pairing.fold):
        indices = np.flatnonzero(pairing.fold == fold)
        pairs.append(indices[np.array(pairing.take(indices).sample_pairs(max_pair_count, seed))])
    control, recovered = np.hstack(pairs)
    return control, recovered


def _select_samples(pairing: Pairing, seed: int) -> Ints:
    order = np.lexsort((np.random.default_rng(seed).random(len(pairing)), pairing.speaker))
    speaker = pairing.speaker[order]
    rank = np.arange(len(order)) - np.searchsorted(speaker, speaker)
    indices = np.sort(order[rank < _MAX_SAMPLES_PER_SPEAKER])
    speakers = pairing.take(indices).sample_speakers(_MAX_SAMPLE_COUNT, seed).speaker
    return indices[np.isin(pairing.speaker[indices], speakers)]


def fit_transcript_models(
    pairing: Pairing, exclusions: Sequence[Folds], seed: int, mapper: JobMapper | None = None
) -> dict[Folds, TranscriptFit]:
    """Fit the `ngram` model without each set of folds.

    Parameters
    ----------
    pairing : Pairing
        Samples with transcripts.
    exclusions : sequence of tuple of int
        The folds to exclude from each fit.
    seed : int
        Seed for sampling speakers, pairs and excerpts.
    mapper : Mapper, optional
        Executes one job per outer or inner fit. By default they run serially.

    Returns
    -------
    dict of tuple of int to TranscriptFit
        With sample indices in `pairing`. A fit with too few speakers or pairs is missing.
    """
    indices = _select_samples(pairing, seed)
    subset = pairing.take(indices)
    # The halves of a recording are separate occasions exactly where they form a same-speaker pair.
    occasion = 3 * subset.session + subset.half
    data = TrainingData.from_transcripts(
        NgramModel.compute_profiles(subset.samples),
        subset.speaker,
        occasion,
        subset.fold,
        sample_pairs_within_folds(subset, _MAX_FOLD_PAIR_COUNT, seed),
        seed,
        mapper,
    )
    return {
        folds: TranscriptFit(
            NgramModel.from_nested_fit(fit), indices[fit.pairs[0]], indices[fit.pairs[1]], fit.log10_lr
        )
        for folds, fit in fit_nested(data, exclusions, mapper).items()
    }
