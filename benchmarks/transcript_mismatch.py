"""Print the mean different-speaker LR of `ngram` when case transcripts do not match the population.

    python benchmarks/transcript_mismatch.py POPULATION [OTHER ...] [--speakers N] [--seed 0]

Each argument is an utterance table in Parquet. A lab is made from three quarters of POPULATION's speakers,
or from N of them. `clicklr.score` then scores other speakers' transcripts after each change, and each OTHER
corpus. A refused pair counts as LR = 1. Calibrated LRs have a mean of at most about 1.
"""

import argparse
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import clicklr

type Transform = Callable[[str], str]

MAX_TEST_RECORDINGS = 200
MIN_WORDS = 400
FILLERS = r"uh-huh|huh-uh|mm-hmm|uh|um|hm+|mm|huh|ah|eh"
EVENTS_AND_FRAGMENTS = r"\[\w+\]|\w+-(?!\S)"
RNG = np.random.default_rng(0)


def substitute(*rules: tuple[str, str]) -> Transform:
    def transform(text: str) -> str:
        for pattern, replacement in rules:
            text = re.sub(pattern, replacement, text)
        return text

    return transform


def match_words(pattern: str) -> str:
    return rf"(?<!\S)(?:{pattern})(?!\S)"


def respell(**spellings: str) -> Transform:
    return substitute(*((match_words(old.replace("_", "[ -]")), new) for old, new in spellings.items()))


def add_word_errors(rate: float) -> Transform:
    """Replace or delete `rate` of the words, as a recognizer's random errors would."""

    def transform(text: str) -> str:
        words = np.array(text.split())
        draws = RNG.random(len(words))
        words = np.where(draws < 2 / 3 * rate, RNG.permutation(words), words)
        return " ".join(words[(draws < 2 / 3 * rate) | (draws > rate)])

    return transform


def confuse_words(text: str) -> str:
    """Misspell a fixed third of the vocabulary half of the time, like a recognizer's systematic errors."""
    return " ".join(
        f"{word}x" if zlib.crc32(word.encode()) % 3 == 0 and RNG.random() < 0.5 else word
        for word in text.split()
    )


def thin_fillers(text: str) -> str:
    return re.sub(match_words(FILLERS), lambda match: match[0] if RNG.random() < 0.4 else "", text)


REMOVE_DISFLUENCIES = (EVENTS_AND_FRAGMENTS, ""), (match_words(FILLERS), "")
REMOVE_REPETITIONS = r"(?<!\S)(\S+)(?:\s+\1(?!\S))+", r"\1"
MISMATCHES: dict[str, Transform] = {
    "none": str,
    "no fillers, events or cut-off words": substitute(*REMOVE_DISFLUENCIES),
    "no uh or um": respell(uh="", um=""),
    "60% of fillers missed": thin_fillers,
    "no events or cut-off words": substitute((EVENTS_AND_FRAGMENTS, "")),
    "no repetitions": substitute(REMOVE_REPETITIONS),
    "edited: no disfluencies or discourse markers": substitute(
        *REMOVE_DISFLUENCIES, (match_words("you know|i mean|well|oh"), ""), REMOVE_REPETITIONS
    ),
    "er and erm": respell(uh="er", um="erm"),
    "um for uh": respell(uh="um"),
    "yes for yeah": respell(yeah="yes"),
    "gonna, kinda, cause, ok": respell(
        going_to="gonna", want_to="wanna", kind_of="kinda", because="cause", okay="ok"
    ),
    "contractions expanded": substitute(
        ("can't", "can not"),
        ("won't", "will not"),
        ("n't", " not"),
        ("'re", " are"),
        ("'m", " am"),
        ("'ve", " have"),
        ("'ll", " will"),
        ("'d", " would"),
        (r"\b(it|that|there|s?he|what)'s", r"\1 is"),
    ),
    "apostrophes deleted": substitute(("'", "")),
    "words split at apostrophes and hyphens": substitute(("['-]", " ")),
    "a pause mark after each utterance": substitute(("\n", " [pause]\n")),
    "no utterances under three words": substitute((r"(?m)^\S+(?: \S+)?$", "")),
    "every uh written twice": respell(uh="uh uh"),
    "15% random word errors": add_word_errors(0.15),
    "35% random word errors": add_word_errors(0.35),
    "systematic word errors": confuse_words,
    "another language (reversed text)": lambda text: text[::-1],
}


def read_recordings(path: Path) -> pd.DataFrame:
    """Read the utterance table at `path` as one row of lower-case text per recording."""
    table = pd.read_parquet(path).groupby(["speaker", "recording"], as_index=False)
    recordings = table.agg(session=("session", "first"), text=("text", "\n".join))
    recordings["text"] = recordings["text"].str.lower()
    return recordings[recordings["text"].str.count(r"\S+") >= MIN_WORDS]


def select_test_recordings(recordings: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Draw recordings that stay over the minimum length when a mismatch removes words, up to 4 a speaker."""
    shuffled = recordings[recordings["text"].str.count(r"\S+") >= 1.25 * MIN_WORDS].sample(
        frac=1, random_state=seed
    )
    return shuffled.groupby("speaker").head(4).head(MAX_TEST_RECORDINGS)


def format_row(lab: Path, name: str, recordings: pd.DataFrame) -> str:
    """Score all pairs of `recordings`, and format the results as a table row."""
    # Casework refuses any pair from one day. Distinct labels leave only the refusals of the model's guard.
    result = clicklr.score(
        lab, recordings.assign(session=recordings["speaker"] + " " + recordings["session"])
    )
    pairs = result.pairs[result.pairs["refusal"] != "shared_session"]
    same, different = pairs[pairs["same_speaker"]], pairs[~pairs["same_speaker"]]
    mean_lr = np.mean(10 ** different["log10_lr"].fillna(0))
    refused = " | ".join(f"{rows['refusal'].notna().mean():.1%}" for rows in (different, same))
    return f"| {name} | {mean_lr:.2f} | {refused} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("population", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    parser.add_argument("--speakers", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    recordings = read_recordings(options.population)
    speakers = np.random.default_rng(options.seed).permutation(recordings["speaker"].unique())
    is_training = recordings["speaker"].isin(speakers[: options.speakers or len(speakers) * 3 // 4])
    test = select_test_recordings(recordings[~is_training], options.seed)
    with tempfile.TemporaryDirectory() as directory:
        lab = Path(directory, "lab")
        clicklr.ingest(lab, recordings[is_training])
        clicklr.recalibrate(lab, pairs="none")
        print("| both samples | mean LR | refused: different | refused: same |\n|---|---|---|---|")
        for name, transform in MISMATCHES.items():
            print(format_row(lab, name, test.assign(text=test["text"].map(transform))), flush=True)
        for path in options.others:
            other = select_test_recordings(read_recordings(path), options.seed)
            print(
                format_row(lab, f"from {path.stem}", other.assign(speaker="other " + other["speaker"])),
                flush=True,
            )


if __name__ == "__main__":
    main()
