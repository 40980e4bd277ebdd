"""Paired comparison of two systems on the pairs that both were validated on."""

from typing import NamedTuple

import numpy as np

from clicklr.tables.filters import MIN_GROUP_SPEAKERS
from clicklr.tables.named_samples import NamedSamples
from lr_core.metrics.uncertainty import SpeakerCosts
from lr_core.validation.calibrated_model import REPORTED
from lr_core.validation.cross_validation import CrossValidatedModel, FoldModels

_MAX_SHARED_SAMPLES = 4000
_MAX_SHARED_PAIRS = 200_000


class ValidatedSystem(NamedTuple):
    named_samples: NamedSamples
    fold_models: FoldModels


def score_shared_pairs(
    old: ValidatedSystem, new: ValidatedSystem, seed: int
) -> tuple[SpeakerCosts, SpeakerCosts] | None:
    """Return the costs of `old` and `new` on a sample of their shared pairs, each with its own sample data.

    The result is None if fewer than `MIN_GROUP_SPEAKERS` speakers have a same-speaker pair in both.
    """
    shared = old.named_samples.names.reset_index().merge(
        new.named_samples.names.reset_index(), on=["speaker", "recording", "role"], suffixes=("_old", "_new")
    )
    if shared.empty:
        return None
    old_pairing = old.named_samples.pairing.take(shared["index_old"].to_numpy())
    new_pairing = new.named_samples.pairing.take(shared["index_new"].to_numpy())
    sampled_speakers = new_pairing.sample_speakers(_MAX_SHARED_SAMPLES, seed).speaker
    is_sampled = np.isin(new_pairing.speaker, sampled_speakers)
    old_pairing, new_pairing = old_pairing.select_samples(is_sampled), new_pairing.select_samples(is_sampled)

    control, recovered = new_pairing.sample_pairs(_MAX_SHARED_PAIRS, seed)
    speaker = new_pairing.speaker
    is_same = speaker[control] == speaker[recovered]
    is_shared = np.where(
        is_same,
        old_pairing.is_same_pair(control, recovered),
        old_pairing.is_different_pair(control, recovered),
    )
    paired_speaker_count = len(np.unique(speaker[control[is_shared & is_same]]))
    if paired_speaker_count < MIN_GROUP_SPEAKERS or not (is_shared & ~is_same).any():
        return None
    control, recovered = control[is_shared], recovered[is_shared]
    old_costs, new_costs = (
        SpeakerCosts.from_pairs(
            speaker[control],
            speaker[recovered],
            CrossValidatedModel.from_fold_models(models, pairing).score_pairs(control, recovered)[REPORTED],
        )
        for models, pairing in ((old.fold_models, old_pairing), (new.fold_models, new_pairing))
    )
    return old_costs, new_costs
