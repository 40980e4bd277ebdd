"""Synthetic transcripts, with word rates that differ between speakers and topics between sessions."""

from itertools import pairwise, product

import numpy as np

_FUNCTION_WORDS = """
I and the you it to a that uh of yeah know in they have but it's so is we was well um like just that's do
think for oh don't on or really right not be what are my with there one I'm if about get all them out had
at because as lot [laughter] up then mean some go when can people this no kind would good things got now
he going something too time little more guess see very where much were okay been they're did your
anything pretty sort actually maybe probably sure even always [breath] still around quite never basically
anyway [click] honestly definitely
""".split()  # noqa: SIM905
_PHRASES = (
    "you know",
    "I mean",
    "I think",
    "kind of",
    "sort of",
    "I guess",
    "a lot",
    "and then",
    "I don't know",
    "or something",
    "and so",
    "oh yeah",
)
_CONTENT_WORDS = ["".join(letters) for letters in product("bdfgklmnprst", "aeiou", "lmnrv", "aio")]
"""Pseudo-words, so that no synthetic transcript can be mistaken for real speech."""
_CONTENT_FRACTION = 0.25
_SPEAKER_SD = 0.4
_SESSION_SD = 0.2
_TOPIC_SD = 1.0
_MEAN_UTTERANCE_LENGTH = 12


def simulate_transcripts(
    *,
    speaker_count: int,
    recording_count: int,
    word_range: tuple[int, int] = (500, 900),
    speaker_sd: float = _SPEAKER_SD,
    seed: int = 0,
) -> list[str]:
    """Draw transcripts of function words, fillers, phrases and pseudo-words with log-normal rates.

    Parameters
    ----------
    speaker_count : int
        Number of speakers.
    recording_count : int
        Number of recordings per speaker, each from its own session.
    word_range : (int, int), default (500, 900)
        Inclusive range of the number of words in a recording.
    speaker_sd : float, default 0.4
        Standard deviation between speakers of the log rate of each function word and phrase.
    seed : int, default 0
        Seed of the random generator.

    Returns
    -------
    list of str
        One text per recording, ordered by speaker, with one utterance per line.
    """
    rng = np.random.default_rng(seed)
    items = np.array([*_FUNCTION_WORDS, *_PHRASES, *_CONTENT_WORDS], dtype=object)
    habit_rates = np.append(1 / (np.arange(len(_FUNCTION_WORDS)) + 6), np.full(len(_PHRASES), 0.015))
    content_rates = 1 / (np.arange(len(_CONTENT_WORDS)) + 20)
    texts = []
    for _ in range(speaker_count):
        speaker_rates = habit_rates * rng.lognormal(0, speaker_sd, len(habit_rates))
        for _ in range(recording_count):
            habits = speaker_rates * rng.lognormal(0, _SESSION_SD, len(habit_rates))
            topic = content_rates * rng.lognormal(0, _TOPIC_SD, len(content_rates))
            rates = np.append(
                (1 - _CONTENT_FRACTION) * habits / habits.sum(), _CONTENT_FRACTION * topic / topic.sum()
            )
            word_count = int(rng.integers(*word_range, endpoint=True))
            words = " ".join(rng.choice(items, word_count, p=rates)).split()[:word_count]
            ends = np.flatnonzero(rng.random(word_count - 1) < 1 / _MEAN_UTTERANCE_LENGTH) + 1
            utterances = (words[start:end] for start, end in pairwise([0, *ends.tolist(), word_count]))
            texts.append("\n".join(map(" ".join, utterances)))
    return texts
