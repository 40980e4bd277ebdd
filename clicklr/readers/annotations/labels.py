"""Matching of labels, words and phrases in the tiers of an annotation."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

lazy import regex

from clicklr.readers.annotations.tiers import Annotation, Tier, TimedLabel
from clicklr.readers.annotations.trigraphs import decode_trigraphs
from clicklr.readers.sources import SourceFile
lazy from lr_core.text.tokens import tokenize

_MIN_TYPO_SIMILARITY = 0.8
_MAX_PHRASE_GAP_SECONDS = 1.0
"""A phrase can continue in the next label, because captions and word tiers split it arbitrarily."""
_PHRASE_PATTERN = r"[\w\s'’\[\]-]+"


def normalize_label(text: str) -> str:
    """Convert `text` to Unicode NFC without surrounding spaces, which editors do not show."""
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    return text.strip() or text


def extract_alphanumerics(text: str) -> str:
    """Return the case-folded letters and digits of `text`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def _list_spellings(labels: Collection[str]) -> set[str]:
    return {normalize_label(spelling) for label in labels for spelling in (label, decode_trigraphs(label))}


def find_tier(source: SourceFile, annotation: Annotation, name: str) -> Tier:
    """Return the one tier of `annotation` that is called `name`."""
    matches = [tier for tier in annotation.tiers if normalize_label(tier.name) in _list_spellings([name])]
    if len(matches) != 1:
        tier_names = ", ".join(f'"{tier.name}"' for tier in annotation.tiers)
        message = f'has {len(matches) or "no"} tiers named "{name}". Its tiers are {tier_names}'
        raise source.create_error(message, code="ambiguous_tier" if matches else "unknown_tier")
    return matches[0]


def _iter_token_runs(tier: Tier) -> Iterator[list[TimedLabel]]:
    """Yield the tokens of `tier` between long pauses. The tokens of a label divide its span evenly."""
    run: list[TimedLabel] = []
    for start, end, text in sorted(tier.labels, key=lambda label: label.start):
        tokens = tokenize(text)
        if tokens and run and start - run[-1].end > _MAX_PHRASE_GAP_SECONDS:
            yield run
            run = []
        step = (end - start) / max(len(tokens), 1)
        run += [
            TimedLabel(start + index * step, start + (index + 1) * step, token)
            for index, token in enumerate(tokens)
        ]
    yield run


class TierIndex:
    """The labels and tokens of one tier, computed once for all features."""

    def __init__(self, tier: Tier) -> None:
        self.tier = tier

    @cached_property
    def label_counts(self) -> Counter[str]:
        return Counter(normalize_label(label.text) for label in self.tier.labels)

    @cached_property
    def token_runs(self) -> list[list[TimedLabel]]:
        return list(_iter_token_runs(self.tier))


def _make_variant_key(text: str) -> str:
    return text.casefold().strip("[]<>{}()\"' ")


def _is_similar(text: str, target: str) -> bool:
    """Return whether `text` differs from `target` only by case, punctuation, a typo or extra words."""
    target_key, text_key = extract_alphanumerics(target), extract_alphanumerics(text)
    if not target_key:
        return bool(target.strip()) and target in text
    if target_key == text_key or target_key in map(extract_alphanumerics, re.split(r"[\s,;/+]", text)):
        return True
    return (
        len(target_key) > 3
        and difflib.SequenceMatcher(None, target_key, text_key[:100]).ratio() >= _MIN_TYPO_SIMILARITY
    )


@dataclass(frozen=True)
class FeatureMatcher:
    """The occurrences of one feature: whole `labels`, and token sequences `phrases` inside any label."""

    labels: frozenset[str]
    phrases: tuple[tuple[str, ...], ...]
    """Longest first, so that overlapping phrases count once."""

    @classmethod
    def from_patterns(cls, labels: Collection[str], patterns: Collection[str]) -> Self:
        """Match `labels` exactly, and `patterns` as words. A pattern with other symbols is a label."""
        phrases, exact_labels = set(), list(labels)
        for pattern in patterns:
            decoded = decode_trigraphs(pattern)
            if regex.fullmatch(_PHRASE_PATTERN, decoded) and (tokens := tokenize(decoded)):
                phrases.add(tuple(tokens))
            else:
                exact_labels.append(pattern)
        return cls(frozenset(_list_spellings(exact_labels)), tuple(sorted(phrases, key=len, reverse=True)))

    def _find_phrases(self, run: Sequence[TimedLabel]) -> Iterator[TimedLabel]:
        tokens = tuple(token.text for token in run)
        first_tokens = {phrase[0] for phrase in self.phrases}
        next_index = 0
        for index, token in enumerate(tokens):
            if index < next_index or token not in first_tokens:
                continue
            for phrase in self.phrases:
                if tokens[index : index + len(phrase)] == phrase:
                    next_index = index + len(phrase)
                    yield run[index]
                    break

    def find_events(self, index: TierIndex) -> list[TimedLabel]:
        """Return the occurrences in the tier of `index`."""
        events = [label for label in index.tier.labels if normalize_label(label.text) in self.labels]
        if not self.phrases:
            return events
        if events:  # A label that matched whole must not also count as a word.
            labels = [label for label in index.tier.labels if normalize_label(label.text) not in self.labels]
            index = TierIndex(index.tier._replace(labels=labels))
        return events + [event for run in index.token_runs for event in self._find_phrases(run)]

    def is_match(self, text: str) -> bool:
        """Return whether the label `text` is, or contains, an occurrence."""
        return bool(self.find_events(TierIndex(Tier("", [TimedLabel(0, 0, text)]))))

    @cached_property
    def _variant_keys(self) -> set[str]:
        targets = [*self.labels, *(phrase[0] for phrase in self.phrases if len(phrase) == 1)]
        # In phonetic alphabets, the case of a single letter distinguishes sounds.
        return {key for key in map(_make_variant_key, targets) if len(key) > 1}

    def is_variant(self, text: str) -> bool:
        """Return whether `text` is one of `labels`, or a one-word phrase, but for case and brackets."""
        return _make_variant_key(text) in self._variant_keys

    def count_near_matches(self, index: TierIndex, *, is_transcript: bool) -> Counter[str]:
        """Count the labels and tokens of `index` that resemble an occurrence, but are none."""
        near_matches = Counter(
            {
                text: count
                for text, count in index.label_counts.items()
                if any(_is_similar(text, label) for label in self.labels)
                # Similar words are common in speech, so only short labels can be misspelled phrases.
                or (
                    not is_transcript
                    and len(text.split()) == 1
                    and any(_is_similar(text, " ".join(phrase)) for phrase in self.phrases)
                )
            }
        )
        if self.phrases:
            token_counts = Counter(token.text for run in index.token_runs for token in run)
            near_matches |= Counter(
                {text: count for text, count in token_counts.items() if self.is_variant(text)}
            )
        return Counter({text: count for text, count in near_matches.items() if not self.is_match(text)})
