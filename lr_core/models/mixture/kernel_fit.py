"""The multikernel prior: one pooled normal, mixed with kernels on clusters of speakers."""

from dataclasses import replace

import numpy as np

from lr_core.arrays import LN_10, Bools, Floats, Ints
from lr_core.models.mixture.batched_linalg import invert_matrices, logsumexp, matvec, unpack_gaussian
from lr_core.models.mixture.speaker_mixture import GaussianObservations, SpeakerMixture

MIN_CLUSTER_SPEAKERS = 5
"""A kernel on fewer speakers could disclose one speaker's values."""
_MAX_SPEAKERS = 600
_N_FOLDS = 4
_N_EM_ITERATIONS = 12
_CLUSTER_COUNTS = (2, 4, 8)
_SCREENING_CLUSTER_COUNT = 4
"""The other counts are tried only if this one shows some benefit. Most populations have no clusters."""
_SHRINKAGES = (0.0, 0.25, 0.5)
_KERNEL_WEIGHTS = (0.25, 0.5, 0.75, 0.9)
_MIN_LIKELIHOOD_GAIN = 2.0
"""In held-out ln likelihood. The best of the candidates gains about this much by chance."""
_MIN_LOSS_REDUCTION = 1.0
"""In the log loss of held-out pairs."""
_MAX_TEST_RECORDINGS = 100
"""Per fold, for the log loss of pairs."""
_MAX_PAIR_DISTANCE = 24
_PSEUDO_SPEAKERS = 2
"""The kernel covariance is shrunk towards the between-speaker covariance with this weight."""


def add_kernels(pooled: SpeakerMixture, observations: GaussianObservations, speaker: Ints) -> SpeakerMixture:
    """Add kernels to the normal fit `pooled` if cross-validation supports them.

    `speaker` labels `observations`, is sorted, and numbers the speakers from 0 in random order.

    Held-out likelihood selects the number of clusters, the shrinkage and the kernels' total weight. The
    selection must also lower the loss of held-out pairs: observations of rare events form clusters where
    speakers do not, and kernels on those raise the likelihood but worsen the LRs.
    """
    speaker = speaker[speaker < _MAX_SPEAKERS]
    n_speakers = speaker[-1] + 1
    if pooled.atypical_rate == 1 or n_speakers < 2 * MIN_CLUSTER_SPEAKERS * _CLUSTER_COUNTS[0]:
        return pooled
    recording_likelihoods = pooled.compute_likelihoods(observations)[:, : len(speaker)]
    speaker_starts = np.flatnonzero(np.diff(speaker, prepend=-1))
    likelihoods = np.add.reduceat(recording_likelihoods, speaker_starts, axis=-1)
    test_masks = np.arange(n_speakers) % _N_FOLDS == np.arange(_N_FOLDS)[:, None]

    def fit_folds(n_clusters: int) -> list[SpeakerMixture]:
        return [_fit_kernels(pooled, likelihoods[:, ~is_test], n_clusters) for is_test in test_masks]

    def compute_test_evidence(fits: list[SpeakerMixture], shrinkage: float) -> Floats:
        return np.concatenate(
            [
                _shrink_kernels(fit, shrinkage).compute_ln_evidence(likelihoods[:, is_test])
                for fit, is_test in zip(fits, test_masks, strict=True)
            ]
        )

    def compute_test_loss(fits: list[SpeakerMixture], shrinkage: float, weight: float) -> float:
        mixtures = (_mix_with_pooled(_shrink_kernels(fit, shrinkage), weight) for fit in fits)
        test_indices = (np.flatnonzero(is_test[speaker])[:_MAX_TEST_RECORDINGS] for is_test in test_masks)
        return sum(
            _compute_pair_loss(mixture, recording_likelihoods[:, index], speaker[index])
            for mixture, index in zip(mixtures, test_indices, strict=True)
        )

    # `pooled` was fitted on the test speakers too, so the baseline is a single kernel instead.
    baseline_fits = fit_folds(1)
    baseline = max((compute_test_evidence(baseline_fits, shrinkage) for shrinkage in _SHRINKAGES), key=np.sum)
    fits: dict[int, list[SpeakerMixture]] = {}
    gains: dict[tuple[int, float, float], float] = {}
    allowed_counts = [count for count in _CLUSTER_COUNTS if 2 * MIN_CLUSTER_SPEAKERS * count <= n_speakers]
    screening_count = min(allowed_counts[-1], _SCREENING_CLUSTER_COUNT)
    stages = (
        ([screening_count], 0.0, _MIN_LOSS_REDUCTION / 2),
        (allowed_counts, _MIN_LIKELIHOOD_GAIN, _MIN_LOSS_REDUCTION),
    )
    for cluster_counts, min_gain, min_loss_reduction in stages:
        for n_clusters in sorted(set(cluster_counts) - set(fits)):
            fits[n_clusters] = fit_folds(n_clusters)
            for shrinkage in _SHRINKAGES:
                gain = compute_test_evidence(fits[n_clusters], shrinkage) - baseline
                for weight in _KERNEL_WEIGHTS:
                    ln_ratios = np.logaddexp(np.log1p(-weight), np.log(weight) + gain)
                    gains[n_clusters, shrinkage, weight] = ln_ratios.sum()
        n_clusters, shrinkage, weight = max(gains, key=gains.__getitem__)
        if gains[n_clusters, shrinkage, weight] < min_gain:
            return pooled
        baseline_loss = compute_test_loss(baseline_fits, shrinkage, weight)
        if baseline_loss - compute_test_loss(fits[n_clusters], shrinkage, weight) < min_loss_reduction:
            return pooled
    return _mix_with_pooled(_shrink_kernels(_fit_kernels(pooled, likelihoods, n_clusters), shrinkage), weight)


def _compute_pair_loss(mixture: SpeakerMixture, likelihoods: Floats, speaker: Ints) -> float:
    """Return the log loss of pairs of `likelihoods`, with a weight of one per speaker in each class.

    Speakers are in random order, so nearby recordings give the same-speaker pairs and a sample of the others.
    """
    rows = mixture.normalize_likelihoods(likelihoods)[:, None]
    i, j = np.triu_indices(len(speaker), 1)
    i, j = i[j - i <= _MAX_PAIR_DISTANCE], j[j - i <= _MAX_PAIR_DISTANCE]
    ln_lr = LN_10 * mixture.score_blocks(rows[i], rows[j]).ravel()
    is_same = speaker[i] == speaker[j]
    if is_same.all() or not is_same.any():
        return 0.0
    loss = np.logaddexp(0, -ln_lr[is_same]).mean() + np.logaddexp(0, ln_lr[~is_same]).mean()
    return float(loss * len(np.unique(speaker)))


def _mix_with_pooled(kernels: SpeakerMixture, weight: float) -> SpeakerMixture:
    return replace(kernels, pooled_weight=1 - weight, kernel_weights=weight * kernels.kernel_weights)


def _shrink_kernels(kernels: SpeakerMixture, shrinkage: float) -> SpeakerMixture:
    """Move `kernels` towards the pooled normal by the fraction `shrinkage`, at constant total covariance."""
    mean = kernels.mean[:, None]
    return replace(
        kernels,
        kernel_centers=mean + np.sqrt(1 - shrinkage) * (kernels.kernel_centers - mean),
        kernel_covariance=(1 - shrinkage) * kernels.kernel_covariance + shrinkage * kernels.between,
    )


def _fit_kernels(pooled: SpeakerMixture, likelihoods: Floats, n_clusters: int) -> SpeakerMixture:
    """Fit `n_clusters` kernels to speakers' `likelihoods` by EM, net of each speaker's estimation error."""
    n_features, n_speakers = len(pooled.mean), likelihoods.shape[1]
    precision, shift = unpack_gaussian(likelihoods, n_features)
    noise, _ = invert_matrices(precision)
    values = matvec(noise, shift)
    prior_precision, _ = invert_matrices(pooled.between)
    levels = matvec(invert_matrices(precision + prior_precision[:, :, None])[0], shift)
    responsibilities = _split_clusters(levels / np.sqrt(pooled.between.diagonal())[:, None], n_clusters) * 1.0
    covariance = pooled.between / len(responsibilities) ** (1 / n_features)

    for _ in range(_N_EM_ITERATIONS):
        sizes = responsibilities.sum(axis=1)
        if sizes.min() < MIN_CLUSTER_SPEAKERS:
            responsibilities = responsibilities[sizes >= MIN_CLUSTER_SPEAKERS]
            sizes = responsibilities.sum(axis=1)
        precision, _ = invert_matrices(covariance[:, :, None] + noise)
        shift = matvec(precision, values)
        information = np.moveaxis(precision @ responsibilities.T, -1, 0) + prior_precision
        centers = np.linalg.solve(information, (responsibilities @ shift.T)[..., None])[..., 0].T

        offsets = values[:, None] - centers[:, :, None]
        scores = shift[:, None] - centers.T @ precision
        ln_joint = np.log(sizes)[:, None] - (offsets * scores).sum(axis=0) / 2
        responsibilities = np.exp(ln_joint - logsumexp(ln_joint))
        gradient = (responsibilities * scores).reshape(n_features, -1) @ scores.reshape(n_features, -1).T
        gradient -= precision.sum(axis=-1)
        scatter = n_speakers * covariance + covariance @ gradient @ covariance
        covariance = (scatter + _PSEUDO_SPEAKERS * pooled.between) / (n_speakers + _PSEUDO_SPEAKERS)
        covariance = (covariance + covariance.T) / 2
    return replace(
        pooled,
        pooled_weight=0.0,
        kernel_weights=sizes / sizes.sum(),
        kernel_centers=centers + pooled.mean[:, None],
        kernel_covariance=covariance,
    )


def _split_clusters(levels: Floats, n_clusters: int) -> Bools:
    """Partition the columns of `levels` by greedy axis-aligned splits, and return a mask per cluster."""
    clusters = [np.arange(levels.shape[1])]
    splits = [_find_best_split(levels, clusters[0])]
    while len(splits) < n_clusters and max(gains := [gain for gain, _ in splits]) > 0:
        best_index = int(np.argmax(gains))
        del clusters[best_index]
        _, children = splits.pop(best_index)
        clusters += children
        splits += [_find_best_split(levels, child) for child in children]
    masks = np.zeros((len(clusters), levels.shape[1]), dtype=bool)
    for mask, cluster in zip(masks, clusters, strict=True):
        mask[cluster] = True
    return masks


def _find_best_split(levels: Floats, cluster: Ints) -> tuple[float, list[Ints]]:
    """Return the largest reduction in the sum of squares from splitting `cluster`, and the two children."""
    left_sizes = np.arange(MIN_CLUSTER_SPEAKERS, len(cluster) - MIN_CLUSTER_SPEAKERS + 1)
    if not len(left_sizes):
        return 0.0, []
    centered = levels[:, cluster] - levels[:, cluster].mean(axis=1, keepdims=True)
    order = np.argsort(centered, axis=1, kind="stable")
    left_sums = np.cumsum(centered[:, order], axis=-1)[..., left_sizes - 1]
    gains = (left_sums**2).sum(axis=0) * len(cluster) / (left_sizes * (len(cluster) - left_sizes))
    feature, split = np.unravel_index(gains.argmax(), gains.shape)
    return float(gains.max()), np.split(cluster[order[feature]], [left_sizes[split]])
