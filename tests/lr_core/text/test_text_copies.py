import numpy as np
import pytest

from lr_core.text.copies import DUPLICATE_FRACTION, find_text_copies
from lr_core.text.simulation import simulate_transcripts
from lr_core.text.transcripts import Transcripts

TEXTS = simulate_transcripts(speaker_count=20, recording_count=3)


def list_copies(*texts):
    copies = find_text_copies(Transcripts.from_texts(texts))
    return dict(zip(zip(copies.first, copies.second, strict=True), copies.shared_fraction, strict=True))


@pytest.mark.parametrize("texts", [TEXTS, [""], ["", "one"], ["uh-huh yeah right " * 200] * 2])
def test_independent_short_or_repetitive_texts_are_not_copies(texts):
    assert list_copies(*texts) == {}


def test_excerpt_is_duplicate_at_any_offset_and_case():
    excerpt = " ".join(TEXTS[4].split()[203:353]).upper()
    copies = list_copies(*TEXTS, excerpt)
    assert list(copies) == [(4, len(TEXTS))]
    assert copies[4, len(TEXTS)] >= DUPLICATE_FRACTION


def test_shared_passage_is_found_but_is_no_duplicate():
    [fraction] = list_copies(TEXTS[0], " ".join([TEXTS[9], *TEXTS[0].split()[100:180]])).values()
    assert fraction < 0.2


def test_second_transcription_with_word_errors_is_found():
    rng = np.random.default_rng(0)
    words = [word if rng.random() > 0.25 else "error" for word in TEXTS[0].split()]
    assert list(list_copies(TEXTS[0], TEXTS[1], " ".join(words))) == [(0, 2)]


def test_many_copies_are_each_linked_to_first():
    assert list(list_copies(TEXTS[1], *[TEXTS[0]] * 40)) == [(1, index) for index in range(2, 41)]
