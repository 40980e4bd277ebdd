import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lr_core.text.ngrams import REPEATED_BIGRAM, REPEATED_WORD, count_ngrams, find_frequent_ngrams
from lr_core.text.tokens import tokenize
from lr_core.text.transcripts import Transcripts

EXAMPLES = {
    "Uh-huh, I don’t—th- 'cause well--I": "uh-huh i don't th cause well i",
    "[Clears throat 0:12] so [LAUGH]. [3]": "[clears_throat] so [laugh]",
    "मैं हिन्दी बोलता हूँ।": "मैं हिन्दी बोलता हूँ",
    "我们去OK吧。コーヒー": "我 们 去 ok 吧 コ ー ヒ ー",
    "สวัสดี": "ส วั ส ดี",
    "안녕하세요, 여러분!": "안녕하세요 여러분",
    "Straße İstanbul ΟΔΟΣ": "strasse istanbul οδοσ",
    "cafe\N{COMBINING ACUTE ACCENT} co\N{SOFT HYPHEN}op": "café coop",
    "... ?!": "",
}


@pytest.mark.parametrize(("text", "expected"), EXAMPLES.items())
def test_tokenize_splits_each_script(text, expected):
    assert tokenize(text) == expected.split()


@pytest.mark.parametrize("text", EXAMPLES)
def test_tokenize_is_idempotent_and_ignores_case(text):
    tokens = tokenize(text)
    assert tokenize(" ".join(tokens)) == tokenize(text.upper()) == tokens


@given(
    st.lists(
        st.sampled_from([" ", "\n", ", ", ". ", " - ", "- ", "… ", '" "', "' '", " (", "—", "? "]),
        min_size=5,
        max_size=5,
    )
)
def test_tokenize_ignores_punctuation_between_words(separators):
    words = ["i", "don't", "[laugh]", "uh-huh", "é"]
    assert tokenize("".join(map(str.__add__, words, separators, strict=True))) == words


def test_transcripts_round_trip_through_texts_with_null():
    transcripts = Transcripts.from_texts(["B, a.", None, "c a"])
    assert transcripts.lengths.tolist() == [2, 0, 2]
    assert transcripts.to_texts() == ["b a", "", "c a"]
    assert transcripts.take(np.array([2, 0]), np.array([1, 1]), 1).to_texts() == ["a", "a"]


def test_concatenate_merges_vocabularies():
    parts = [Transcripts.from_texts(["b d"]), Transcripts.from_texts(["a d", "c"])]
    assert Transcripts.concatenate(parts).to_texts() == ["b d", "a d", "c"]


def test_count_ngrams_does_not_cross_samples():
    transcripts = Transcripts.from_texts(["a b a b b", "", "b a"])
    counts = count_ngrams(transcripts, ("b", "b b", "b a", "z", "a z", REPEATED_WORD, REPEATED_BIGRAM))
    assert counts.matrix.toarray().tolist() == [[3, 1, 1, 0, 0, 1, 1], [0] * 7, [1, 0, 1, 0, 0, 0, 0]]
    assert counts.word_matrix.toarray().tolist() == [[2, 3], [0, 0], [1, 1]]


def test_find_frequent_ngrams_applies_both_limits():
    transcripts = Transcripts.from_texts(["a b a b b", "b c"])
    assert find_frequent_ngrams(transcripts, 2, 10) == ("a", "b", "a b")
    assert find_frequent_ngrams(transcripts, 2, 1) == ("b",)
