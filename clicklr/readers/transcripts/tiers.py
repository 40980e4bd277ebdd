"""Interpretation of the tiers of a TextGrid or an ELAN file as speakers."""

import re
from collections.abc import Collection, Sequence

from clicklr.readers.annotations import audacity
from clicklr.readers.annotations.tiers import Annotation, Tier
from clicklr.readers.transcripts.speaker_labels import split_labels
from clicklr.readers.transcripts.utterances import UNKNOWN_LABEL, Transcript, Utterance

_ALIGNER_TIER = re.compile(r"(?:(?P<speaker>.+) - )?(?P<level>words?|utterances?)", re.IGNORECASE)
_SILENCE_LABELS = {"", "sil", "sp", "<eps>", "<sil>", "<p:>", "{sl}", "{sp}"}
_MAX_WORD_GAP_SECONDS = 0.3
"""Aligned words that are separated by a shorter pause form one utterance."""


def _parse_tier_name(tier: Tier) -> tuple[str, bool]:
    """Return the speaker label of `tier`, and whether it is an aligner's tier of single words."""
    if match := _ALIGNER_TIER.fullmatch(tier.name.strip()):
        return match["speaker"] or UNKNOWN_LABEL, match["level"].lower().startswith("word")
    return tier.name.strip(), False


def _read_tier(tier: Tier, label: str, *, is_word_tier: bool) -> list[Utterance]:
    spans: list[tuple[float, float, list[str]]] = []
    for start, end, text in sorted(tier.labels, key=lambda item: item.start):
        if text.strip().lower() in _SILENCE_LABELS:
            continue
        if is_word_tier and spans and start - spans[-1][1] < _MAX_WORD_GAP_SECONDS:
            spans[-1][2].append(text)
            spans[-1] = spans[-1][0], end, spans[-1][2]
        else:
            spans.append((start, end, [text]))
    return [Utterance(label, " ".join(texts), start, end) for start, end, texts in spans]


def _split_label_prefixes(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Take the speakers of `utterances` from the prefixes of their text, for a track that has no name."""
    label, results = UNKNOWN_LABEL, []
    prefixed_texts = split_labels([utterance.text for utterance in utterances])
    for utterance, (prefix, text) in zip(utterances, prefixed_texts, strict=True):
        label = prefix or label
        results.append(utterance._replace(label=label, text=text))
    return results


def convert_tiers(annotation: Annotation, requested_labels: Collection[str]) -> Transcript:
    """Read each tier of speech in `annotation` as one speaker.

    Phones, points and dependent tiers such as translations are not speech, unless `requested_labels` has
    the name of their tier.
    """
    tiers = [tier for tier in annotation.tiers if any(label.text.strip() for label in tier.labels)]
    tier_names = {tier.name for tier in tiers}

    def is_speech(tier: Tier) -> bool:
        has_intervals = any(label.start < label.end for label in tier.labels)
        return has_intervals and not tier.is_phone_tier and tier.parent not in tier_names

    word_labels = {
        label for label, is_word_tier in map(_parse_tier_name, filter(is_speech, tiers)) if is_word_tier
    }
    utterances, skipped_names = [], []
    for tier in tiers:
        label, is_word_tier = _parse_tier_name(tier)
        if tier.name in requested_labels:
            utterances += _read_tier(tier, tier.name, is_word_tier=is_word_tier)
        elif tier.name == audacity.TIER_NAME and is_speech(tier):
            utterances += _split_label_prefixes(_read_tier(tier, label, is_word_tier=False))
        elif is_speech(tier) and (is_word_tier or label not in word_labels):
            utterances += _read_tier(tier, label, is_word_tier=is_word_tier)
        elif not tier.is_phone_tier:
            skipped_names.append(f'"{tier.name}"')
    if not skipped_names:
        return Transcript(utterances)
    warning = (
        f"these tiers were not read as speech: {', '.join(skipped_names)}. To read one, list it in `map=`"
    )
    return Transcript(utterances, (warning,))
