"""The search for alignments: by cross-correlation within given pairs, and by hashing among all samples."""

import numpy as np

from lr_core.arrays import Floats, Ints, concatenate_ranges
from lr_core.diagnostics.copy_evidence import (
    Copies,
    SampleMoments,
    mark_group_starts,
    score_alignments,
    score_offsets,
    split_by_size,
)
from lr_core.samples import Samples

_MAX_ANCHOR_PARTNERS = 8
_ALIGNMENT_CORRELATION = 0.9
_HASH_BASE = 0x9E3779B97F4A7C15


def scan_pairs(data: SampleMoments, first: Ints, second: Ints) -> Copies:
    """Return each pair's better alignment: from the start of both, or at the best-fitting offset."""
    minutes = data.samples.segment_counts
    offset = np.zeros(len(first), dtype=np.int64)
    fft_sizes = 2 ** np.ceil(np.log2(minutes[first] + minutes[second])).astype(np.int64)
    for fft_size in np.unique(fft_sizes).tolist():
        group = np.flatnonzero(fft_sizes == fft_size)
        for chunk in split_by_size(np.full(len(group), fft_size * len(data.is_count))):
            index = group[chunk]
            offset[index] = _estimate_offsets(data, first[index], second[index], fft_size)
    shifted = offset != 0
    return Copies.merge(
        [
            score_offsets(data, first, second, 0 * offset),
            score_offsets(data, first[shifted], second[shifted], offset[shifted]),
        ]
    )


def _estimate_offsets(data: SampleMoments, first: Ints, second: Ints, fft_size: int) -> Ints:
    """Find the minute of `first` at which `second` starts, by a bivariate normal likelihood ratio."""
    samples, rho = data.samples, _ALIGNMENT_CORRELATION
    mean, variance = data.pool_moments(first, second)
    varies = variance > 1e-20 * mean**2
    scale = varies / np.sqrt(np.where(varies, variance, 1))
    gain_per_minute = -np.log1p(-(rho**2)) / 2 * varies.sum(axis=1)

    def transform(index: Ints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        length = samples.segment_counts[index]
        pair, position = np.repeat(np.arange(len(index)), length), concatenate_ranges(0 * length, length)
        z = (samples.values[concatenate_ranges(samples.start_rows[index], length)] - mean[pair]) * scale[pair]
        row_term = (gain_per_minute[pair] - rho**2 / (1 - rho**2) * (z**2).sum(axis=1)) / 2
        padded = np.zeros((z.shape[1] + 2, len(index), fft_size))
        padded[:, pair, position] = np.vstack([z.T, row_term, np.ones(len(pair))])
        spectra = np.fft.rfft(padded)
        return spectra[:-2], spectra[-2], spectra[-1]

    (x, x_term, x_mask), (y, y_term, y_mask) = transform(first), transform(second)
    spectrum = (
        rho / (1 - rho**2) * (x * y.conj()).sum(axis=0) + x_term * y_mask.conj() + x_mask * y_term.conj()
    )
    scores = np.fft.irfft(spectrum, fft_size).round(6)  # Rounding makes ties independent of the chunk.
    lag = np.arange(fft_size)
    offsets = np.where(lag < samples.segment_counts[first, None], lag, lag - fft_size)
    scores[offsets <= -samples.segment_counts[second, None]] = -np.inf
    return offsets[np.arange(len(first)), scores.argmax(axis=1)]


def _hash_rows(values: Floats) -> np.ndarray:
    hashes = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        hashes = (hashes ^ (column + 0.0).view(np.uint64)) + np.uint64(_HASH_BASE)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # The SplitMix64 finalizer.
            hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(multiplier)
        hashes ^= hashes >> np.uint64(31)
    return hashes


def _hash_anchors(samples: Samples, reference_rows: int, margin: float) -> tuple[Ints, Ints, np.ndarray]:
    """Return the first row, the end and the hash of the shortest rare run of minutes from each row.

    A run is rare if the first `reference_rows` rows hold it exp(−`margin`) times by chance. That depends on
    its values alone, so both sides of a copy have the same anchors.
    """
    surprisal = np.zeros(len(samples.values), dtype=np.int64)
    for column in samples.values.T:
        index = np.unique(column, return_inverse=True)[1]
        frequency = (
            np.bincount(index[:reference_rows], minlength=index.max() + 1).clip(min=1) / reference_rows
        )
        surprisal += np.rint(-1000 * np.log(frequency)).astype(np.int64)[index]  # Integer sums are exact.
    cumulative = np.cumulative_sum(surprisal, include_initial=True)
    end = np.searchsorted(
        cumulative, cumulative[:-1] + max(1, round(1000 * (np.log(reference_rows) + margin)))
    )
    start = np.flatnonzero(end <= (samples.start_rows + samples.segment_counts)[samples.row_sample_index])
    powers, inverse_powers = (
        np.cumprod(np.full(len(surprisal), base, dtype=np.uint64))
        for base in (_HASH_BASE, pow(_HASH_BASE, -1, 2**64))
    )
    prefix = np.cumulative_sum(_hash_rows(samples.values) * powers, include_initial=True)
    return start, end[start], (prefix[end[start]] - prefix[start]) * inverse_powers[start]


def match_anchors(data: SampleMoments, reference_count: int, *, within_population: bool) -> Copies:
    """Score the alignments that share an anchor with one of the first `reference_count` samples."""
    samples = data.samples
    reference_rows = int(samples.segment_counts[:reference_count].sum())
    start, end, hashes = _hash_anchors(samples, reference_rows, 4.0 if within_population else -1.0)
    order = np.argsort(hashes, kind="stable")
    start, end, hashes = start[order], end[order], hashes[order]
    group_start = np.searchsorted(hashes, hashes)
    is_reference = start < reference_rows
    references_before = np.cumsum(is_reference) - is_reference
    partner_count = (references_before - references_before[group_start]).clip(max=_MAX_ANCHOR_PARTNERS)
    partner_count *= is_reference == within_population
    left, right = start[concatenate_ranges(group_start, partner_count)], np.repeat(start, partner_count)
    end = np.repeat(end, partner_count)

    first, second = samples.row_sample_index[left], samples.row_sample_index[right]
    offset = samples.row_position[left] - samples.row_position[right]
    order = np.lexsort([right, offset, second, first])
    order = order[(first != second)[order]]
    first, second, offset, left, right, end = (a[order] for a in (first, second, offset, left, right, end))
    is_new_offset = mark_group_starts(first, second, offset)
    overlaps = score_offsets(data, first[is_new_offset], second[is_new_offset], offset[is_new_offset])

    # A spliced or edited recording agrees only on a run of consecutive anchors.
    is_run_start = is_new_offset | (right > np.roll(end, 1))
    run, run_end = np.flatnonzero(is_run_start), end[np.roll(is_run_start, -1)]
    first, second, position = first[run], second[run], samples.row_position
    shorter = np.minimum(samples.segment_counts[first], samples.segment_counts[second])
    ln_prior = -np.log(1.0 * samples.segment_counts[first] * samples.segment_counts[second] * shorter)
    runs = Copies(first, second, position[left[run]], position[right[run]], run_end - right[run], ln_prior)
    return Copies.merge([overlaps, score_alignments(data, runs)])
