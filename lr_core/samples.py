"""The input container of every model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lr_core.arrays import Bools, Floats, Ints, concatenate_ranges, find_unique_rows
from lr_core.errors import DomainError
from lr_core.text.transcripts import Transcripts

SECONDS_PER_MINUTE = 60


@dataclass(frozen=True)
class Samples:
    """A ragged array of speech samples. A sample is a recording, or a part of one.

    Attributes
    ----------
    values : ndarray of shape (n_segments, n_features)
        One row per one-minute segment. The rows of a sample are contiguous and in time order.
    segment_counts : ndarray of shape (n_samples,)
        Number of rows of each sample. It is 0 where there is only a transcript.
    speaker : ndarray of shape (n_samples,)
        Speaker index of each sample. The indices need not be consecutive.
    features : tuple of str
        Name of each column of `values`.
    seconds : ndarray of shape (n_segments,) or None
        Duration of each row. None means 60 seconds for all.
    transcripts : Transcripts or None
        The tokens of each sample.
    """

    values: Floats
    segment_counts: Ints
    speaker: Ints
    features: tuple[str, ...]
    seconds: Floats | None = None
    transcripts: Transcripts | None = None

    @classmethod
    def from_single_sample(cls, values: Floats, features: tuple[str, ...]) -> Self:
        """Wrap all rows of `values` as one sample of speaker 0."""
        return cls(values, np.array([len(values)]), np.zeros(1, np.int64), features)

    @classmethod
    def from_transcripts(cls, transcripts: Transcripts, speaker: Ints) -> Self:
        """Wrap `transcripts` as samples without rows or features."""
        return cls(np.zeros((0, 0)), np.zeros(len(transcripts), np.int64), speaker, (), None, transcripts)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Combine the samples of `parts`, which have the same features. Speaker indices are unchanged."""
        seconds = [
            np.full(len(part.values), SECONDS_PER_MINUTE, float) if part.seconds is None else part.seconds
            for part in parts
        ]
        transcripts = [part.transcripts for part in parts if part.transcripts is not None]
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.segment_counts for part in parts]),
            np.concatenate([part.speaker for part in parts]),
            parts[0].features,
            None if all(part.seconds is None for part in parts) else np.concatenate(seconds),
            Transcripts.concatenate(transcripts) if len(transcripts) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.segment_counts)

    @cached_property
    def exposure(self) -> Floats:
        """Duration of each sample in minutes."""
        if self.seconds is None:
            return self.segment_counts.astype(float)
        return self.sum_rows(self.seconds) / SECONDS_PER_MINUTE

    @property
    def row_exposure(self) -> Floats:
        """Duration of each row in minutes."""
        return np.ones(len(self.values)) if self.seconds is None else self.seconds / SECONDS_PER_MINUTE

    @property
    def word_counts(self) -> Ints:
        """Number of tokens of each sample, or zeros without transcripts."""
        return np.zeros(len(self), np.int64) if self.transcripts is None else self.transcripts.lengths

    @cached_property
    def start_rows(self) -> Ints:
        """Index of the first row of each sample."""
        return np.cumsum(self.segment_counts) - self.segment_counts

    @cached_property
    def row_sample_index(self) -> Ints:
        """Sample index of each row."""
        return np.repeat(np.arange(len(self)), self.segment_counts)

    @cached_property
    def row_position(self) -> Ints:
        """Zero-based position of each row within its sample."""
        return np.arange(len(self.values)) - self.start_rows[self.row_sample_index]

    @cached_property
    def totals(self) -> Floats:
        """Sum of `values` for each sample, of shape (n_samples, n_features)."""
        return self.sum_rows(self.values)

    @property
    def rates(self) -> Floats:
        """Mean of `values` per minute, of shape (n_samples, n_features)."""
        return self.totals / self.exposure[:, None]

    def sum_rows(self, rows: Floats | Bools) -> Floats:
        """Sum `rows`, an array aligned with `values`, within each sample."""
        if self.segment_counts.all():
            return np.add.reduceat(rows, self.start_rows, axis=0, dtype=float)
        sums, has_rows = np.zeros((len(self), *rows.shape[1:])), self.segment_counts > 0
        sums[has_rows] = np.add.reduceat(rows, self.start_rows[has_rows], axis=0, dtype=float)
        return sums

    def _take_rows(
        self, index: Ints, segment_counts: Ints, offset: Ints | int, transcripts: Transcripts | None
    ) -> Self:
        rows = concatenate_ranges(self.start_rows[index] + offset, segment_counts)
        return replace(
            self,
            values=self.values[rows],
            segment_counts=segment_counts,
            speaker=self.speaker[index],
            seconds=None if self.seconds is None else self.seconds[rows],
            transcripts=transcripts,
        )

    def take(self, index: Ints, segment_counts: Ints | None = None, offset: Ints | int = 0) -> Self:
        """Select the samples at `index`, optionally sliced to `segment_counts` rows from row `offset`.

        Tokens have no times, so a transcript is sliced in proportion to its sample's rows.
        """
        if segment_counts is None:
            segment_counts = self.segment_counts[index]
        if self.transcripts is None:
            return self._take_rows(index, segment_counts, offset, None)
        row_counts, word_counts = self.segment_counts[index], self.word_counts[index]
        start = word_counts * offset // row_counts.clip(min=1)
        end = word_counts * (offset + segment_counts) // row_counts.clip(min=1)
        lengths = np.where(row_counts > 0, end - start, word_counts)
        return self._take_rows(index, segment_counts, offset, self.transcripts.take(index, lengths, start))

    def take_words(self, index: Ints, word_counts: Ints, offset: Ints | int = 0) -> Self:
        """Select the samples at `index`, sliced to `word_counts` tokens from token `offset`.

        The rows are sliced in proportion. A sample that has rows keeps at least one.
        """
        if self.transcripts is None:
            raise DomainError("take_words needs samples with transcripts.")
        row_counts, full_word_counts = self.segment_counts[index], self.word_counts[index].clip(min=1)
        start = row_counts * offset // full_word_counts
        segment_counts = row_counts * (offset + word_counts) // full_word_counts - start
        segment_counts = np.minimum(segment_counts.clip(min=1), row_counts)
        return self._take_rows(
            index, segment_counts, start, self.transcripts.take(index, word_counts, offset)
        )

    def split_into_halves(self) -> Self:
        """Split sample k into samples 2k and 2k + 1 of equal length: in rows, or in tokens without rows."""
        index, half_index = np.divmod(np.arange(2 * len(self)), 2)
        if self.transcripts is not None and not len(self.values):
            word_counts = self.word_counts[index] // 2
            return self.take_words(index, word_counts, half_index * word_counts)
        segment_counts = self.segment_counts[index] // 2
        return self.take(index, segment_counts, half_index * segment_counts)

    def drop_partial_minutes(self) -> Self:
        """Remove the rows that are shorter than a minute. This can leave a sample without rows."""
        if self.seconds is None:
            return self
        is_whole = self.seconds >= SECONDS_PER_MINUTE
        segment_counts = self.sum_rows(is_whole).astype(np.int64)
        return replace(self, values=self.values[is_whole], segment_counts=segment_counts, seconds=None)

    def concatenate_groups(self, group_index: Ints) -> Self:
        """Concatenate the samples that have the same speaker and `group_index` into one sample."""
        group_keys, inverse = find_unique_rows(np.column_stack([self.speaker, group_index]).astype(float))
        if len(group_keys) == len(self):
            return self
        sorted_samples = self.take(np.argsort(inverse, kind="stable"))
        segment_counts = np.bincount(inverse, self.segment_counts).astype(np.int64)
        speaker = group_keys[:, 0].astype(np.int64)
        transcripts = sorted_samples.transcripts
        if transcripts is not None:
            transcripts = replace(
                transcripts, lengths=np.bincount(inverse, self.word_counts).astype(np.int64)
            )
        return replace(
            sorted_samples, segment_counts=segment_counts, speaker=speaker, transcripts=transcripts
        )

    def select_features(self, features: Sequence[str]) -> Self:
        """Select the columns named in `features`, in that order."""
        columns = [self.features.index(feature) for feature in features]
        return replace(self, values=self.values[:, columns], features=tuple(features))
