"""Aitken and Lucy's (2004) kernel density: a normal kernel on each training speaker's mean."""

import numpy as np

from lr_core.arrays import Floats, sum_by_group
from lr_core.models.minute_dependence import compute_sum_variance
from lr_core.models.mixture.speaker_mixture import SpeakerMixture
from lr_core.samples import Samples

_MIN_EIGENVALUE = 1e-8
"""Of a covariance matrix, after scaling each feature to unit variance over all minutes."""


def fit_kernel_density(
    samples: Samples, lag_1: Floats, bandwidth: float | None
) -> tuple[SpeakerMixture, Floats]:
    """Return the speaker mixture of `samples`, and the covariance of minutes about their speaker's mean.

    The moment estimates equal those of lir's `TwoLevelModelNormalKDE` when `lag_1` is 0. The kernel
    covariance is `bandwidth`² times the between-speaker covariance. None selects Silverman's bandwidth.
    """
    _, speaker = np.unique(samples.speaker, return_inverse=True)
    minutes = np.bincount(speaker, samples.segment_counts)
    n_speakers, n_features = len(minutes), len(samples.features)
    means = sum_by_group(speaker, samples.totals) / minutes[:, None]
    # The factor by which autocorrelation inflates the variance of each speaker's mean.
    inflation = (
        sum_by_group(speaker, compute_sum_variance(samples.segment_counts[:, None], lag_1)) / minutes[:, None]
    )

    row_speaker = speaker[samples.row_sample_index]
    residuals = samples.values - means[row_speaker]
    scaled = residuals / np.sqrt((minutes[:, None] - inflation).clip(min=0.1))[row_speaker]
    scale = samples.values.std(axis=0)
    within = _clip_eigenvalues(scaled.T @ scaled / max(int((minutes > 1).sum()), 1), scale)

    mean = np.average(means, axis=0, weights=minutes)
    degrees_of_freedom = max(n_speakers - 1, 1)
    mean_square = (minutes * (means - mean).T) @ (means - mean) / degrees_of_freedom
    noise = np.sqrt(inflation.mean(axis=0))
    effective_minutes = max((minutes.sum() - minutes @ minutes / minutes.sum()) / degrees_of_freedom, 1)
    between = _clip_eigenvalues((mean_square - within * np.outer(noise, noise)) / effective_minutes, scale)

    if bandwidth is None:
        bandwidth = (4 / ((n_features + 2) * n_speakers)) ** (1 / (n_features + 4))
    mixture = SpeakerMixture(
        mean=mean,
        between=between,
        within=np.zeros_like(between),
        atypical_rate=0.0,
        pooled_weight=0.0,
        kernel_weights=np.full(n_speakers, 1 / n_speakers),
        kernel_centers=means[np.lexsort(means.T)].T,
        kernel_covariance=bandwidth**2 * between,
    )
    return mixture, within


def _clip_eigenvalues(covariance: Floats, scale: Floats) -> Floats:
    """Make `covariance` positive definite, which a difference of moments need not be."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    eigenvectors *= scale[:, None]
    return eigenvectors * eigenvalues.clip(min=_MIN_EIGENVALUE) @ eigenvectors.T
