"""Token sequences of samples, as one ragged array."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lr_core.arrays import Ints
lazy from lr_core.text.tokens import tokenize

_CHUNK_TOKEN_COUNT = 500_000


@dataclass(frozen=True)
class Transcripts:
    """The tokens of several samples, concatenated. Utterance boundaries are not represented.

    Attributes
    ----------
    token_ids : ndarray of shape (n_tokens,)
        Indices into `vocabulary`.
    lengths : ndarray of shape (n_samples,)
        Token count of each sample.
    vocabulary : tuple of str
        Sorted, so that the order of token IDs does not depend on the order of the samples. After `take`,
        it can include tokens that no remaining sample has.
    """

    token_ids: NDArray[np.int32]
    lengths: Ints
    vocabulary: tuple[str, ...]

    @classmethod
    def from_tokens(cls, token_lists: Iterable[Sequence[str]]) -> Self:
        """Encode `token_lists`, which has one sequence of tokens per sample."""
        id_by_token: dict[str, int] = defaultdict(count().__next__)
        encoded = [np.fromiter(map(id_by_token.__getitem__, tokens), np.int32) for tokens in token_lists]
        vocabulary = tuple(sorted(id_by_token))
        sorted_ids = np.argsort([id_by_token[token] for token in vocabulary]).astype(np.int32)
        token_ids = sorted_ids[np.concatenate([np.zeros(0, np.int32), *encoded])]
        return cls(token_ids, np.array([len(ids) for ids in encoded], np.int64), vocabulary)

    @classmethod
    def from_texts(cls, texts: Iterable[object]) -> Self:
        """Tokenize `texts`, one per sample. A value that is not a string, such as null, has no tokens."""
        return cls.from_tokens(tokenize(text) if isinstance(text, str) else () for text in texts)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Combine the samples of `parts`, in order, under one vocabulary."""
        lengths = np.concatenate([part.lengths for part in parts])
        if all(part.vocabulary == parts[0].vocabulary for part in parts):
            return cls(np.concatenate([part.token_ids for part in parts]), lengths, parts[0].vocabulary)
        vocabulary = tuple(sorted({token for part in parts for token in part.vocabulary}))
        id_by_token = {token: index for index, token in enumerate(vocabulary)}
        token_ids = [
            np.array([id_by_token[token] for token in part.vocabulary], np.int32)[part.token_ids]
            for part in parts
        ]
        return cls(np.concatenate(token_ids), lengths, vocabulary)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Ints) -> Self:
        return self.take(index)

    @cached_property
    def starts(self) -> Ints:
        """Offset of each sample in `token_ids`."""
        return np.cumsum(self.lengths) - self.lengths

    def to_texts(self) -> list[str]:
        """Join each sample's tokens with spaces. `from_tokens(map(str.split, texts))` inverts this."""
        words = np.array(self.vocabulary, dtype=object)
        return [
            " ".join(words[self.token_ids[start : start + length]])
            for start, length in zip(self.starts, self.lengths, strict=True)
        ]

    def take(self, index: Ints, lengths: Ints | None = None, offset: Ints | int = 0) -> Self:
        """Select the samples at `index`, optionally sliced to `lengths` tokens from token `offset`."""
        if lengths is None:
            lengths = self.lengths[index]
        starts = self.starts[index] + offset
        ranges = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        parts = [self.token_ids[start:end] for start, end in ranges]
        return replace(self, token_ids=np.concatenate([self.token_ids[:0], *parts]), lengths=lengths)

    def iterate_chunks(self, token_count: int = _CHUNK_TOKEN_COUNT) -> Iterator[Self]:
        """Yield views of consecutive groups of samples, each with about `token_count` tokens."""
        boundaries = np.flatnonzero(np.diff(self.starts // token_count)) + 1
        offsets = np.append(self.starts, len(self.token_ids))
        for start, end in pairwise([0, *boundaries.tolist(), len(self)]):
            token_ids = self.token_ids[offsets[start] : offsets[end]]
            yield replace(self, token_ids=token_ids, lengths=self.lengths[start:end])
