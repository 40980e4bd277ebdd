"""Fold assignment, and the rules that determine which samples form pairs."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
lazy from scipy.sparse import csr_array

from lr_core.arrays import Bools, Ints, find_equal_pairs, find_unique_rows
from lr_core.errors import DomainError
from lr_core.samples import Samples
from lr_core.validation.strata import Strata

FOLD_COUNT = 5
MIN_SPEAKERS = 20
MAX_SAME_SPEAKER_PAIRS = 20_000_000
"""Same-speaker pairs, unlike different-speaker pairs, are all held in memory."""
_MAX_DRAWS_PER_PAIR = 20
"""Bounds the memory of rejection sampling if `Pairing.strata` admits few combinations."""

type FoldPair = tuple[int, int]
"""The folds of a pair's two speakers in ascending order: the key of the model that excludes both."""
type PairIndices = tuple[Ints, Ints]
"""The control and the recovered sample index of each pair."""


def assign_folds(speaker_ids: Iterable[str], seed: int) -> Ints:
    """Assign folds by a hash of `seed` and each of `speaker_ids`, so that new speakers change no fold."""
    digests = b"".join(
        hashlib.sha256(f"{seed}:{speaker_id}".encode()).digest()[:4] for speaker_id in speaker_ids
    )
    return np.frombuffer(digests, dtype=">u4").astype(np.int64) % FOLD_COUNT


def sample_indices(rng: np.random.Generator, size: int, max_count: int) -> Ints:
    """Sample up to `max_count` indices from `range(size)` without replacement, in ascending order."""
    return np.arange(size) if size <= max_count else np.sort(rng.choice(size, max_count, replace=False))


@dataclass(frozen=True)
class Pairing:
    """Samples with the labels that determine their pairs.

    The pairs are the combinations of a control and a recovered sample that satisfy `is_same_pair` or
    `is_different_pair`. If every sample has both roles, each unordered pair counts once.

    Attributes
    ----------
    samples : Samples
        The samples.
    fold : ndarray of shape (n_samples,)
        Cross-validation fold of each sample's speaker.
    recording : ndarray of shape (n_samples,)
        Index of the source recording.
    half : ndarray of shape (n_samples,)
        1 or 2 for a half of a recording, and 0 for a whole recording.
    session : ndarray of shape (n_samples,)
        Session index, negative if the session is not declared.
    is_control, is_recovered : ndarray of bool of shape (n_samples,)
        The roles of each sample.
    strata : Strata, optional
        Restricts the different-speaker pairs. By default all different-speaker combinations are pairs.
    """

    samples: Samples
    fold: Ints
    recording: Ints
    half: Ints
    session: Ints
    is_control: Bools
    is_recovered: Bools
    strata: Strata | None = None

    @classmethod
    def from_recordings(cls, recordings: Samples, fold: Ints) -> Self:
        """Pair whole `recordings`, each with a unique session and both roles."""
        index = np.arange(len(recordings))
        has_role = np.ones(len(recordings), dtype=bool)
        return cls(recordings, fold, index, np.zeros_like(index), -1 - index, has_role, has_role)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def speaker(self) -> Ints:
        return self.samples.speaker

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether every sample has both roles."""
        return bool(self.is_control.all() and self.is_recovered.all())

    def take(self, index: Ints, segment_counts: Ints | None = None, offset: Ints | int = 0) -> Self:
        """Select the samples at `index`, optionally sliced to `segment_counts` rows from row `offset`."""
        return replace(
            self,
            samples=self.samples.take(index, segment_counts, offset),
            fold=self.fold[index],
            recording=self.recording[index],
            half=self.half[index],
            session=self.session[index],
            is_control=self.is_control[index],
            is_recovered=self.is_recovered[index],
            strata=self.strata.take(index) if self.strata else None,
        )

    def select_samples(self, mask: Bools) -> Self:
        return self.take(np.flatnonzero(mask))

    def split_into_halves(self) -> Self:
        """Split each recording into two samples of equal length, dropping the last segment if it is odd."""
        index, half_index = np.divmod(np.arange(2 * len(self)), 2)
        return replace(self.take(index), samples=self.samples.split_into_halves(), half=half_index + 1)

    def truncate_recovered(self, length: int, *, is_in_words: bool = False) -> Self:
        """Replace the recovered samples by their first `length` rows or words, dropping shorter ones."""
        samples = self.samples
        lengths = samples.word_counts if is_in_words else samples.segment_counts
        control = np.flatnonzero(self.is_control)
        index = np.concatenate([control, np.flatnonzero(self.is_recovered & (lengths >= length))])
        is_control = np.arange(len(index)) < len(control)
        take = samples.take_words if is_in_words else samples.take
        truncated = take(index, np.where(is_control, lengths[index], length))
        return replace(self.take(index), samples=truncated, is_control=is_control, is_recovered=~is_control)

    @cached_property
    def original_indices(self) -> Ints:
        """Sample indices, excluding the truncated copies of samples that have both roles."""
        return np.sort(np.unique(3 * self.recording + self.half, return_index=True)[1])

    @property
    def first_per_session_indices(self) -> Ints:
        """Indices of the first recording of each speaker and session, or of both of its halves.

        An undeclared session is omitted if its speaker has a declared one, which may be the same session.
        """
        is_declared = self.session >= 0
        is_separate = is_declared | ~np.isin(self.speaker, self.speaker[is_declared])
        indices = self.original_indices[is_separate[self.original_indices]]
        labels = np.column_stack([self.speaker, self.session, self.half])[indices]
        _, group_index = find_unique_rows(labels.astype(float))
        return indices[np.sort(np.unique(group_index, return_index=True)[1])]

    @cached_property
    def fold_pairs(self) -> list[FoldPair]:
        return list(combinations_with_replacement(np.unique(self.fold).tolist(), 2))

    @cached_property
    def _same_speaker_combination_count(self) -> int:
        """Number of ordered control × recovered combinations within speakers, including self-pairs."""
        return int(np.bincount(self.speaker, self.is_control) @ np.bincount(self.speaker, self.is_recovered))

    @cached_property
    def same_pairs(self) -> PairIndices:
        """All same-speaker pairs that satisfy `is_same_pair`."""
        if self._same_speaker_combination_count > MAX_SAME_SPEAKER_PAIRS * (2 if self.is_symmetric else 1):
            raise DomainError(
                f"There are more than {MAX_SAME_SPEAKER_PAIRS:,} same-speaker pairs. Check the speaker "
                "column, or select fewer recordings per speaker."
            )
        control, recovered = np.flatnonzero(self.is_control), np.flatnonzero(self.is_recovered)
        left, right = find_equal_pairs(self.speaker[control], self.speaker[recovered])
        i, j = control[left], recovered[right]
        is_pair = self.is_same_pair(i, j)
        if self.is_symmetric:
            is_pair &= i < j
        return i[is_pair], j[is_pair]

    def is_same_pair(self, i: Ints, j: Ints) -> Bools:
        """Test whether samples `i` and `j` of one speaker are different sessions, or opposite halves.

        An undeclared session is never paired with a declared one.
        """
        first, second = self.session[i], self.session[j]
        is_separate = (first != second) & ((first < 0) == (second < 0))
        return np.where(self.recording[i] == self.recording[j], self.half[i] != self.half[j], is_separate)

    def is_different_pair(self, i: Ints, j: Ints) -> Bools:
        """Test whether control samples `i` and recovered samples `j` are different-speaker pairs."""
        is_different = self.speaker[i] != self.speaker[j]
        return is_different & self.strata.is_paired(i, j) if self.strata else is_different

    def find_pairs_between(self, control: Ints, recovered: Ints) -> PairIndices:
        """Return the valid pairs in `control` × `recovered`, in both orders where the two overlap."""
        i, j = np.repeat(control, len(recovered)), np.tile(recovered, len(control))
        is_pair = np.where(
            self.speaker[i] == self.speaker[j], self.is_same_pair(i, j), self.is_different_pair(i, j)
        )
        return i[is_pair], j[is_pair]

    @cached_property
    def different_pair_count(self) -> int:
        if self.strata:
            counts = count_different_pairs(self, self.strata.index, len(self.strata.matrix))
            ordered_count = int(counts[self.strata.matrix].sum())
        else:
            combination_count = int(self.is_control.sum()) * int(self.is_recovered.sum())
            ordered_count = combination_count - self._same_speaker_combination_count
        return ordered_count // 2 if self.is_symmetric else ordered_count

    @property
    def pair_count(self) -> int:
        return len(self.same_pairs[0]) + self.different_pair_count

    @property
    def speaker_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.speaker)))

    @property
    def paired_speaker_count(self) -> int:
        """Number of speakers with at least one same-speaker pair."""
        return int(np.count_nonzero(np.bincount(self.speaker[self.same_pairs[0]])))

    def sample_speakers(self, max_sample_count: int, seed: int) -> Self:
        """Sample whole speakers up to about `max_sample_count` samples, paired speakers first.

        The result has at least `MIN_SPEAKERS` speakers, if that many exist.
        """
        if len(self) <= max_sample_count:
            return self
        sample_counts = np.bincount(self.speaker)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(sample_counts))
        order = order[np.argsort(~np.isin(order, self.speaker[self.same_pairs[0]]), kind="stable")]
        speaker_count = max(MIN_SPEAKERS, np.searchsorted(np.cumsum(sample_counts[order]), max_sample_count))
        return self.select_samples(np.isin(self.speaker, order[:speaker_count]))

    def sample_pairs(self, max_pair_count: int, seed: int) -> PairIndices:
        """Sample up to about `max_pair_count` pairs of each class, with the same-speaker pairs first."""
        rng = np.random.default_rng(seed)
        control, recovered = np.flatnonzero(self.is_control), np.flatnonzero(self.is_recovered)
        combination_count = len(control) * len(recovered)
        draws_per_pair = min(combination_count / max(self.different_pair_count, 1), _MAX_DRAWS_PER_PAIR)
        draw_count = round(max_pair_count * draws_per_pair)
        left, right = np.divmod(sample_indices(rng, combination_count, draw_count), len(recovered))
        i, j = control[left], recovered[right]
        is_different = self.is_different_pair(i, j)
        if self.is_symmetric:
            is_different &= i < j
        same_i, same_j = self.same_pairs
        selected = sample_indices(rng, len(same_i), max_pair_count)
        return (
            np.concatenate([same_i[selected], i[is_different]]),
            np.concatenate([same_j[selected], j[is_different]]),
        )


def count_different_pairs(pairing: Pairing, label: Ints, label_count: int) -> Ints:
    """Count the ordered different-speaker combinations of `pairing`, by control and recovered `label`."""
    shape = int(pairing.speaker.max(initial=0)) + 1, label_count
    control, recovered = (
        csr_array((has_role.astype(np.int64), (pairing.speaker, label)), shape)
        for has_role in (pairing.is_control, pairing.is_recovered)
    )
    return np.outer(control.sum(axis=0), recovered.sum(axis=0)) - (control.T @ recovered).toarray()
