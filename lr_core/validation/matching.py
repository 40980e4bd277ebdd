"""Matching of the different-speaker pairs to the conditions of the same-speaker pairs.

If each speaker has one coder, equal coders alone distinguish the two classes of pair, and a system learns to
report the coder as evidence. It cannot if each combination of conditions is equally frequent in both.
"""

from dataclasses import replace

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.validation.pairing import Pairing, count_different_pairs
from lr_core.validation.strata import Strata

MAX_CONDITION_COUNT = 500

_MAX_STRATUM_COUNT = 2000
_MAX_BUCKET_COUNT = 16
_TOLERATED_CONDITION_LR = 1.5
"""Pairs are thinned if a combination of conditions alone would give more than this LR."""
_MATCHED_FRACTION = 0.9
"""Fraction of the same-speaker pairs whose combinations are matched in proportion. Matching the rarest
combinations too would discard nearly all different-speaker pairs."""
_MIN_PAIR_RATIO = 10
"""Thinning leaves at least this many different-speaker pairs per same-speaker pair."""


def _compute_retained_fractions(same_counts: Ints, different_counts: Ints) -> Floats:
    """Return the fraction of the different-speaker pairs to retain in each combination of conditions."""
    is_shared = (same_counts > 0) & (different_counts > 0)
    fractions = is_shared.astype(float)
    if not is_shared.any():
        return fractions
    same, different = same_counts[is_shared], different_counts[is_shared]
    ratios = same / different
    target_ratio = np.quantile(ratios, _MATCHED_FRACTION, weights=same, method="inverted_cdf")
    if target_ratio > _TOLERATED_CONDITION_LR * same.sum() / different.sum():
        fractions[is_shared] = np.minimum(ratios / min(target_ratio, 1 / _MIN_PAIR_RATIO), 1)
    return fractions


def match_conditions(pairing: Pairing, condition: Ints, seed: int) -> Pairing:
    """Restrict the different-speaker pairs to the combinations of conditions of the same-speaker pairs.

    A combination that no same-speaker pair has is dropped, and one that is over-represented is thinned.

    Parameters
    ----------
    pairing : Pairing
        Samples without strata.
    condition : ndarray of shape (n_samples,)
        Index of each sample's condition, such as its coder and channel. Less than `MAX_CONDITION_COUNT`.
    seed : int
        Seed of the thinning.

    Returns
    -------
    Pairing
        `pairing`, with strata unless every different-speaker combination is retained.
    """
    condition_count = int(condition.max()) + 1
    if condition_count == 1:
        return pairing
    control, recovered = pairing.same_pairs
    same_counts = np.zeros((condition_count, condition_count), dtype=np.int64)
    np.add.at(same_counts, (condition[control], condition[recovered]), 1)
    if pairing.is_symmetric:
        same_counts = same_counts + same_counts.T
    different_counts = count_different_pairs(pairing, condition, condition_count)
    fractions = _compute_retained_fractions(same_counts, different_counts)
    if (fractions[different_counts > 0] == 1).all():
        return pairing
    if np.isin(fractions, (0, 1)).all():
        return replace(pairing, strata=Strata(condition, fractions == 1))

    # Each speaker gets a random bucket, and a fraction k / n retains the pairs whose buckets sum to less
    # than k, modulo n. Unlike a draw per pair, this can be evaluated for a whole block of tied samples.
    bucket_count = min(_MAX_BUCKET_COUNT, _MAX_STRATUM_COUNT // condition_count)
    speakers, speaker_index = np.unique(pairing.speaker, return_inverse=True)
    bucket = np.random.default_rng(seed).permutation(len(speakers))[speaker_index] % bucket_count
    stratum_conditions, stratum_buckets = np.divmod(np.arange(condition_count * bucket_count), bucket_count)
    bucket_sums = np.add.outer(stratum_buckets, stratum_buckets) % bucket_count
    matrix = bucket_sums < bucket_count * fractions[np.ix_(stratum_conditions, stratum_conditions)]
    return replace(pairing, strata=Strata(condition * bucket_count + bucket, matrix))
