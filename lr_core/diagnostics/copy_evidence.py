"""The evidence that two aligned samples share speech.

An alignment of two samples gets an e-value: the probability of one sample's minutes as a recoding of the
other's, divided by their probability under the most favourable explanation by chance. Chance includes equal
rates, counts that are more regular than Poisson counts, and a time course that both recordings share. Under
chance the mean e-value is at most about 1, so it exceeds t with probability at most 1/t.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr, xlogy

from lr_core.arrays import Bools, Floats, Ints
from lr_core.models.minute_dependence import select_whole_minutes
from lr_core.samples import Samples

_CODER_MODELS = ((1.0, 0.0, 0.4), (1.0, 0.05, 0.15), (1.0, 0.2, 0.15), (0.85, 0.15, 0.15), (0.65, 0.25, 0.15))
"""For each kind of recoding: the ratio of the coders' rates, the relative error variance and the prior."""
_CHUNK_VALUES = 250_000
_CHANCE_CORRELATION = 0.5
"""Correlation of two recordings' measurements that a shared time course may explain."""
_MIN_RELATIVE_RESOLUTION = 0.05


@dataclass(frozen=True)
class Copies:
    """Aligned pairs of samples. Minutes are numbered from 0, and every field has an entry per pair."""

    first: Ints
    second: Ints
    first_start: Ints
    second_start: Ints
    length: Ints
    """Number of aligned minutes."""
    ln_evidence: Floats

    def __len__(self) -> int:
        return len(self.first)

    def take(self, index: Ints | Bools) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts`, keeping the alignment with the most evidence for each pair."""
        merged = cls(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls))
        )
        merged = merged.take(np.lexsort([-merged.ln_evidence, merged.second, merged.first]))
        return merged.take(mark_group_starts(merged.first, merged.second))


class SampleMoments(NamedTuple):
    """Samples with their moments, which have a row per sample and a column per feature."""

    samples: Samples
    is_count: Bools
    mean: Floats
    sum_of_squares: Floats

    @classmethod
    def from_samples(cls, samples: Samples, count_features: Collection[str]) -> Self:
        # A part minute differs between a recording and its excerpt, and transcripts are not needed.
        samples = replace(select_whole_minutes(samples), transcripts=None)
        mean = samples.rates
        squares = samples.sum_rows((samples.values - mean[samples.row_sample_index]) ** 2)
        return cls(samples, np.array([name in count_features for name in samples.features]), mean, squares)

    def pool_moments(self, first: Ints, second: Ints) -> tuple[Floats, Floats]:
        """Return each pair's mean, and its variance within recordings."""
        totals, minutes = self.samples.totals, self.samples.segment_counts
        length = (minutes[first] + minutes[second])[:, None]
        squares = self.sum_of_squares[first] + self.sum_of_squares[second]
        return (totals[first] + totals[second]) / length, squares / (length - 2).clip(min=1)


def mark_group_starts(*keys: Ints) -> Bools:
    """Mark the entries at which any of the sorted `keys` changes."""
    is_start = np.ones(len(keys[0]), dtype=bool)
    is_start[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return is_start


def split_by_size(sizes: Ints) -> Iterator[slice]:
    """Yield slices whose `sizes` add up to about `_CHUNK_VALUES`."""
    starts = np.flatnonzero(mark_group_starts(np.cumsum(sizes) // _CHUNK_VALUES))
    return map(slice, starts, [*starts[1:], len(sizes)], strict=False)


def score_offsets(data: SampleMoments, first: Ints, second: Ints, offset: Ints) -> Copies:
    """Score the whole overlap at `offset`. Offset 0 has half the prior probability."""
    first_length, second_length = data.samples.segment_counts[first], data.samples.segment_counts[second]
    first_start, second_start = offset.clip(min=0), (-offset).clip(min=0)
    length = np.minimum(first_length - first_start, second_length - second_start)
    ln_prior = -np.log(np.where(offset == 0, 2, 2 * (first_length + second_length - 2)))
    return score_alignments(data, Copies(first, second, first_start, second_start, length, ln_prior))


def score_alignments(data: SampleMoments, alignments: Copies) -> Copies:
    """Add each alignment's ln e-value to its `ln_evidence`, which holds its ln prior probability."""
    samples, scored = data.samples, alignments.take(np.arange(len(alignments)))
    for chunk in split_by_size(alignments.length * len(data.is_count)):
        part = alignments.take(np.arange(chunk.start, chunk.stop))
        x = samples.take(part.first, part.length, part.first_start)
        y = samples.take(part.second, part.length, part.second_start)
        mean, variance = data.pool_moments(part.first, part.second)
        ln_ratios = np.log([[prior] for *_, prior in _CODER_MODELS]) + np.zeros(len(part))
        if (columns := data.is_count).any():
            ln_ratios += _score_counts(x, y, columns, mean[:, columns], variance[:, columns])
        if (columns := ~data.is_count).any():
            ln_ratios += _score_measurements(x, y, columns)
        scored.ln_evidence[chunk] += logsumexp(ln_ratios, axis=0)
    return scored


def _compute_ln_error_probability(error: Floats, variance: Floats, max_undercount: Floats | float) -> Floats:
    """Evaluate a two-sided geometric distribution with `variance`, truncated at −`max_undercount`."""
    ratio = (variance / (variance + 1 + np.sqrt(2 * variance + 1))).clip(min=1e-30)
    ln_ratio = np.log(ratio)
    mass = 1 + ratio - np.exp((max_undercount + 1) * ln_ratio)
    return np.abs(error) * ln_ratio + np.log((1 - ratio) / mass)


def _compute_ln_rounded_normal(residual: Floats, variance: Floats) -> Floats:
    """Evaluate a normal distribution with `variance` at `residual`, rounded to a unit step."""
    sd, distance = np.sqrt(variance.clip(min=1e-4)), np.abs(residual)
    return np.log((ndtr((0.5 - distance) / sd) - ndtr((-0.5 - distance) / sd)).clip(min=1e-4 / (1 + sd)))


def _score_counts(first: Samples, second: Samples, columns: Bools, mean: Floats, variance: Floats) -> Floats:
    """Return ln likelihood ratios with a row per coder model. `mean` and `variance` describe each pair."""
    pair, length = first.row_sample_index, first.segment_counts[:, None]
    x, y = first.values[:, columns], second.values[:, columns]
    swap = (first.sum_rows(x - y).sum(axis=1) < 0)[pair, None]  # The coder with more events is the source.
    x, y = np.where(swap, y, x), np.where(swap, x, y)
    x_mean, y_mean = ((first.sum_rows(values) / length)[pair] for values in (x, y))

    # Worst case for overdispersed counts: both recordings have the same gamma factor in each minute.
    prior_shape = (mean**2 / (variance - mean).clip(min=1e-9)).clip(0.05, 1e4)[pair]
    shape, odds = prior_shape + x, y_mean / (prior_shape + x_mean)
    ln_shared = gammaln(shape + y) - gammaln(shape) - gammaln(y + 1) + xlogy(y, odds)
    ln_shared -= (shape + y) * np.log1p(odds)
    dispersion = variance / mean.clip(min=1e-9)
    ln_regular = _compute_ln_rounded_normal(y - y_mean, dispersion[pair] * y_mean)
    ln_chance = np.maximum(first.sum_rows(ln_shared), first.sum_rows(ln_regular)).sum(axis=1)

    ln_recodings = []
    for rate_ratio, error_variance, _ in _CODER_MODELS:
        expected = np.rint(rate_ratio * x)
        ln_cells = _compute_ln_error_probability(
            y - expected, error_variance * (0.75 * x + 0.25 * x_mean), expected
        )
        ln_recodings.append(first.sum_rows(ln_cells).sum(axis=1))
    return np.array(ln_recodings) - ln_chance


def _score_measurements(first: Samples, second: Samples, columns: Bools) -> Floats:
    """Return ln likelihood ratios with a row per coder model, on the grid to which values were rounded."""
    pair, length = first.row_sample_index, first.segment_counts[:, None]
    x, y = first.values[:, columns], second.values[:, columns]
    x_residual, y_residual = (values - (first.sum_rows(values) / length)[pair] for values in (x, y))
    sd = np.sqrt(first.sum_rows(x_residual**2 + y_residual**2) / (2 * length))
    unit = np.where(sd > 0, sd, 1)
    previous_row = first.start_rows[pair] + (first.row_position - 1) % first.segment_counts[pair]
    changes = np.abs(y - y[previous_row])
    min_change = np.minimum.reduceat(np.where(changes > 0, changes, np.inf), first.start_rows)
    step = np.clip(min_change, _MIN_RELATIVE_RESOLUTION * unit, 10 * unit)[pair]
    # A repeated value, such as a detection limit, is no evidence.
    is_informative = (changes > 0) & (sd > 0)[pair]
    variance = (sd[pair] / step) ** 2
    ln_chance = _compute_ln_rounded_normal(
        (y_residual - _CHANCE_CORRELATION * x_residual) / step, (1 - _CHANCE_CORRELATION**2) * variance
    )
    ln_cells = (
        _compute_ln_error_probability((y - x) / step, error_variance * variance, np.inf) - ln_chance
        for _, error_variance, _ in _CODER_MODELS
    )
    return np.array([first.sum_rows(cells * is_informative).sum(axis=1) for cells in ln_cells])
