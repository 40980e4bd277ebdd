"""Detection of speaker ids that are one person, from the held-out LRs of all pairs of recordings."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from lr_core.arrays import LN_10, Floats, Ints, find_equal_pairs
from lr_core.diagnostics.audit import MAX_CALIBRATION_COUNT, MIN_CALIBRATION_COUNT, MIN_PROBABILITY
from lr_core.validation.calibration import Calibration
from lr_core.validation.pairing import sample_indices

DUPLICATE_RATE = 0.05
"""Prior probability that a speaker has a second id."""
_RECORDING_CORRELATION = 0.5
_MAX_LR_QUANTILE = 0.9
"""LRs are clipped at this quantile of the same-speaker LRs. Otherwise two speakers with equally rare rates
give the scores a heavy tail, which `_extrapolate_tail` would mistake for duplicates."""


class DuplicateSpeaker(NamedTuple):
    first: int
    second: int
    probability: float
    log10_lr: float


def _score_groups(log10_lr: Floats, group: Ints) -> Floats:
    """Score each pair of groups of recordings for being one person, as a square matrix.

    The score is the mean of `log10_lr` between the groups, less any shortfall from the mean within them,
    which separates one person from two similar people. It grows with the group sizes.
    """
    membership = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    sums = membership.T @ log10_lr @ membership
    sizes = membership.sum(axis=0)
    between = sums / np.outer(sizes, sizes)
    pair_counts = sizes * (sizes - 1)
    mean_within = sums.trace() / max(pair_counts.sum(), 1)
    within = np.where(pair_counts > 0, sums.diagonal() / pair_counts.clip(min=1), mean_within)
    shortfall = (between - (within[:, None] + within) / 2).clip(max=0)
    # n recordings with correlation ρ are worth n / (1 + (n − 1) ρ) independent ones.
    weight = np.sqrt(sizes / (1 + (sizes - 1) * _RECORDING_CORRELATION))
    return (between + shortfall) * np.outer(weight, weight)


def _score_split_speakers(log10_lr: Floats, speaker: Ints, rng: np.random.Generator) -> Floats:
    """Score known duplicates, made by splitting the recordings of each `speaker` in two at random."""
    rank = np.argsort(np.lexsort((rng.random(len(speaker)), speaker)))
    halves, group = np.unique(2 * speaker + rank % 2, return_inverse=True)
    return _score_groups(log10_lr, group).diagonal(1)[halves[:-1] // 2 == halves[1:] // 2]


def _extrapolate_tail(top_scores: Floats, pair_count: int, same_scores: Floats) -> Floats:
    """Convert `top_scores`, the highest of `pair_count` scores in descending order, to log10 LRs.

    The density of the extreme tail is extrapolated as an exponential from the lower three quarters of
    `top_scores`, which hold few duplicates. That of `same_scores` is normal, and constant above its mean.
    """
    anchor_rank = len(top_scores) // 4
    scale = (top_scores[anchor_rank - 1] - top_scores[-1]) / np.log(len(top_scores) / anchor_rank)
    if not (scale > 0 and same_scores.std() > 0):
        return np.zeros_like(top_scores)
    excess = top_scores - top_scores[anchor_rank - 1]
    ln_different_density = np.log(anchor_rank / pair_count / scale) - excess / scale
    z_scores = (top_scores - same_scores.mean()).clip(max=0) / same_scores.std()
    ln_same_density = -(z_scores**2) / 2 - np.log(np.sqrt(2 * np.pi) * same_scores.std())
    return (ln_same_density - ln_different_density) / LN_10


def find_duplicate_speakers(log10_lr: Floats, speaker: Ints, conversation: Ints) -> list[DuplicateSpeaker]:
    """List the pairs of speakers who seem to be one person.

    Parameters
    ----------
    log10_lr : ndarray of shape (n_recordings, n_recordings)
        Held-out log10 LRs of all pairs of recordings.
    speaker : ndarray of shape (n_recordings,)
        Speaker index of each recording.
    conversation : ndarray of shape (n_recordings,)
        Equal for the sides of one conversation, whose speakers are different people.

    Returns
    -------
    list of DuplicateSpeaker
        Most probable first.
    """
    rng = np.random.default_rng(0)
    speakers, speaker = np.unique(speaker, return_inverse=True)
    i, j = find_equal_pairs(speaker, speaker)
    same_log10_lr = log10_lr[i, j][i != j]
    log10_lr = log10_lr.clip(
        max=np.quantile(same_log10_lr, _MAX_LR_QUANTILE) if len(same_log10_lr) else np.inf
    )
    np.fill_diagonal(log10_lr, 0)
    is_candidate = np.triu(np.ones((len(speakers), len(speakers)), dtype=bool), 1)
    i, j = find_equal_pairs(conversation, conversation)
    is_candidate[speaker[i], speaker[j]] = False
    first, second = np.nonzero(is_candidate)
    scores = _score_groups(log10_lr, speaker)[first, second]
    top_pairs = np.argsort(-scores, kind="stable")[: len(speakers)]

    evidence = scores[top_pairs]
    same_scores = _score_split_speakers(log10_lr, speaker, rng)
    if min(len(same_scores), len(top_pairs)) >= MIN_CALIBRATION_COUNT:
        different_scores = scores[sample_indices(rng, len(scores), MAX_CALIBRATION_COUNT)]
        weights = np.ones(len(different_scores))
        calibration = Calibration.fit(same_scores[None], different_scores[None], weights, len(same_scores))
        # The penalized regression underestimates extreme scores among many speakers, and the exponential
        # tail does so among few.
        evidence = np.maximum(
            calibration.apply(evidence[None]), _extrapolate_tail(evidence, len(scores), same_scores)
        )
    probability = expit(np.log(DUPLICATE_RATE / max(len(speakers) - 1, 1)) + LN_10 * evidence)
    return [
        DuplicateSpeaker(
            speakers.item(first[pair]),
            speakers.item(second[pair]),
            probability.item(rank),
            evidence.item(rank),
        )
        for rank, pair in enumerate(top_pairs)
        if probability[rank] >= MIN_PROBABILITY
    ]
