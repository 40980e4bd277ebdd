"""Division of many features into groups that are fitted and scored as if independent of each other."""

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.models.mixture.normal_fit import fit_normal
from lr_core.models.mixture.speaker_mixture import GaussianObservations, SpeakerMixture

MAX_GROUP_SIZE = 6


def group_features(values: Floats, variances: Floats) -> Ints:
    """Label each column of `values`, whose noise has `variances`, so that correlated columns share a label.

    The two groups with the largest sum of squared correlations are merged, until no merger fits.
    """
    standardized = (values - values.mean(axis=0)) / np.sqrt(values.var(axis=0) + variances)
    standardized /= np.linalg.norm(standardized, axis=0).clip(min=np.finfo(float).tiny)
    affinity, labels = (standardized.T @ standardized) ** 2, np.arange(values.shape[1])
    while True:
        sizes = np.bincount(labels, minlength=len(labels))
        fits = np.triu((np.add.outer(sizes, sizes) <= MAX_GROUP_SIZE) & (np.outer(sizes, sizes) > 0), 1)
        if not fits.any():
            return np.unique(labels, return_inverse=True)[1]
        first, second = np.unravel_index(np.where(fits, affinity, -1).argmax(), fits.shape)
        labels[labels == second] = first
        affinity[first] += affinity[second]
        affinity[:, first] += affinity[:, second]


def list_group_members(labels: Ints) -> list[Ints]:
    """Return the indices in `labels` of each group."""
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def select_observations(
    values: Floats, variances: Floats, correlation: Floats, members: Ints
) -> GaussianObservations:
    """Build the observations of the columns `members` of `values` and `variances`."""
    return GaussianObservations.from_variances(
        values.T[members].copy(), variances.T[members].copy(), correlation[np.ix_(members, members)]
    )


def fit_groups(
    values: Floats, variances: Floats, correlation: Floats, speaker: Ints, labels: Ints
) -> SpeakerMixture:
    """Apply `fit_normal` to each group of `labels`, and combine the fits with block-diagonal covariances."""
    mean, (between, within) = np.zeros(len(labels)), np.zeros((2, len(labels), len(labels)))
    atypical_rates = []
    for members in list_group_members(labels):
        block = np.ix_(members, members)
        group = fit_normal(
            select_observations(values, variances, correlation, members), speaker, correlation[block]
        )
        mean[members], between[block], within[block] = group.mean, group.between, group.within
        if group.atypical_rate < 1:
            atypical_rates.append(group.atypical_rate)
    return SpeakerMixture.from_normal(mean, between, within, float(np.mean(atypical_rates or 1.0)))
