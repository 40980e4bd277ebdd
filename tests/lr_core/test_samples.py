import numpy as np

from lr_core.samples import Samples
from lr_core.text.transcripts import Transcripts

BOTH = np.arange(2)
SAMPLES = Samples(
    np.array([[1.0], [2], [4], [8], [16]]),
    np.array([4, 1]),
    np.array([0, 0]),
    ("uh",),
    np.array([60.0, 60, 60, 30, 15]),
    Transcripts.from_texts(["a b c d e f g h", "i j"]),
)


def test_exposure_sums_seconds():
    assert SAMPLES.exposure.tolist() == [3.5, 0.25]
    assert SAMPLES.take(BOTH[:1], np.array([2]), 2).exposure.tolist() == [1.5]


def test_drop_partial_minutes_allows_sample_without_rows():
    assert SAMPLES.drop_partial_minutes().totals.tolist() == [[7], [0]]


def test_take_slices_tokens_in_proportion_to_rows():
    assert SAMPLES.take(BOTH[:1], np.array([2]), 1).transcripts.to_texts() == ["c d e f"]


def test_take_words_slices_rows_in_proportion_and_keeps_one():
    assert SAMPLES.take_words(BOTH, np.array([4, 1])).totals.tolist() == [[3], [16]]


def test_halves_of_transcripts_without_rows_are_disjoint():
    halves = Samples.from_transcripts(SAMPLES.transcripts, BOTH).split_into_halves()
    assert halves.transcripts.to_texts() == ["a b c d", "e f g h", "i", "j"]


def test_concatenation_keeps_seconds_and_tokens():
    reversed_samples = Samples.concatenate([SAMPLES.take(BOTH[1:]), SAMPLES.take(BOTH[:1])])
    joined = reversed_samples.concatenate_groups(np.zeros(2, np.int64))
    assert joined.exposure.tolist() == [3.75]
    assert joined.transcripts.to_texts() == ["i j a b c d e f g h"]
