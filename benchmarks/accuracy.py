"""Print the held-out Cllr of three-level, ngram and their peers on speech corpora, averaged over fold seeds.

    python benchmarks/accuracy.py DIRECTORY [--seeds 5] [--speakers N] [--only counts|transcripts]

DIRECTORY holds the long tables santa_barbara.csv and ami.csv, the date of each AMI recording in
ami_sessions.csv, and utterance tables named *_utterances.parquet.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from peers import frequent_words

import clicklr
from lr_core.metrics.performance import compute_cllr
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CALIBRATED
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.pairing import Pairing, assign_folds
from lr_core.validation.scoring import tally_pairs

AMI_FEATURES = ["uh", "um", "laughs", "coughs", "other_vocal"]
DATASETS = {
    "Santa Barbara, clicks": (["santa_barbara.csv"], ["clicks"]),
    "Santa Barbara, 4 features": (["santa_barbara.csv"], ["clicks", "uh", "um", "laughs"]),
    "AMI, uh": (["ami.csv"], ["uh"]),
    "AMI, 5 features": (["ami.csv"], AMI_FEATURES),
    "AMI, 5 features, across days": (["ami.csv", "ami_sessions.csv"], AMI_FEATURES),
}
"""The files to join and the features of each data set."""
COLUMNS = ("`three-level`", "uncalibrated", "`poisson-gamma`", "lir's model")
TRANSCRIPT_COLUMNS = ("`ngram`", "reported", "speakers shuffled", *frequent_words.METHODS)
MIN_MINUTES = 4


def sample_speakers(table: pd.DataFrame, speakers: int, seed: int) -> pd.DataFrame:
    """Draw `speakers` speakers with two usable recordings, or with one if too few have two."""
    recordings = (table.groupby(["speaker", "recording"]).size() >= MIN_MINUTES).groupby("speaker").sum()
    usable = recordings.index[recordings >= (2 if (recordings >= 2).sum() >= speakers else 1)]
    return table[table.speaker.isin(np.random.default_rng(seed).choice(usable, speakers, replace=False))]


def measure_cllrs(table: pd.DataFrame, features: list[str], seed: int) -> list[float]:
    """Return the Cllr for each of `COLUMNS`, from a new lab that holds `table`."""
    with tempfile.TemporaryDirectory() as directory:
        lab, file_name = Path(directory, "lab"), Path(directory, "table.csv")
        table.filter(["speaker", "recording", "session", "minute", *features]).to_csv(file_name, index=False)
        clicklr.ingest(lab, file_name, features=features, models=["three-level", "poisson-gamma"])
        result = clicklr.recalibrate(lab, seed=seed, pairs="none")
        print(f"  reported Cllr {result.headline.cllr:.3f}, bounds {result.headline.bounds}", file=sys.stderr)
        cllrs = pd.read_parquet(result.run / "metrics.parquet").set_index(["model", "stage"]).cllr
    return [
        cllrs["three-level", "calibrated"],
        cllrs["three-level", "raw"],
        cllrs["poisson-gamma", "calibrated"],
        measure_lir_cllr(table, features, seed, halves=result.pairing == "halves"),
    ]


def measure_lir_cllr(table: pd.DataFrame, features: list[str], seed: int, halves: bool) -> float:
    """Return the Cllr of two-level's kernel density, which equals lir's, on square-root rates.

    One measurement a sample serves that model better than one a minute, as it has no recording effect.
    """
    table = table[table.groupby(["speaker", "recording"]).minute.transform("size") >= MIN_MINUTES]
    table = table.sort_values(["speaker", "recording", "minute"])
    minutes = table.groupby(["speaker", "recording"]).size()
    speaker, ids = minutes.index.get_level_values("speaker").factorize()
    samples = Samples(table[features].to_numpy(float), minutes.to_numpy(), speaker, tuple(features))
    pairing = Pairing.from_recordings(samples, assign_folds(ids, seed)[speaker])
    if "session" in table:
        sessions = table.groupby(["speaker", "recording"])["session"].first()
        pairing = replace(pairing, session=sessions.factorize()[0])
    if halves:
        pairing = pairing.split_into_halves()
    samples = pairing.samples
    sqrt_rates = np.sqrt(samples.rates)
    pairing = replace(
        pairing,
        samples=replace(samples, values=sqrt_rates, segment_counts=np.ones_like(samples.segment_counts)),
    )
    cross_validated = CrossValidatedModel.fit(
        build_components("two-level", (), features), pairing, FitOptions(seed, density="kernel")
    )
    return compute_cllr(tally_pairs(cross_validated).tallies[CALIBRATED])


def sample_transcribed_speakers(table: pd.DataFrame, speakers: int, seed: int) -> pd.DataFrame:
    """Draw up to `speakers` speakers that have usable transcripts from two sessions."""
    keys = [table["speaker"], table["session"], table["recording"]]
    lengths = table["text"].str.count(r"\S+").groupby(keys).sum()
    sessions = (
        lengths[lengths >= frequent_words.MIN_WORDS].reset_index().groupby("speaker")["session"].nunique()
    )
    usable = np.random.default_rng(seed).permutation(sessions.index[sessions >= 2])
    return table[table["speaker"].isin(usable[:speakers])]


def measure_ngram_cllrs(table: pd.DataFrame, seed: int) -> pd.Series:
    """Return the Cllr of each stage of `ngram` on the utterances in `table`, and log the gate's result."""
    result = clicklr.cross_validate(table, seed=seed, pairs=False)
    print(
        f"  {result.pairing}; failed checks: {[check.code for check in result.failed_checks]}",
        file=sys.stderr,
    )
    return result.metrics.set_index("stage").cllr


def measure_transcript_cllrs(table: pd.DataFrame, seed: int) -> list[float]:
    """Return the Cllr for each of `TRANSCRIPT_COLUMNS`, on the same folds and pairs."""
    recordings = table.groupby(["speaker", "recording", "session"], as_index=False)["text"].agg("\n".join)
    shuffled = recordings.assign(text=np.random.default_rng(seed).permutation(recordings["text"]))
    return [
        *measure_ngram_cllrs(table, seed)[["calibrated", "reported"]],
        measure_ngram_cllrs(shuffled, seed)["calibrated"],
        *(frequent_words.cross_validate(table, method, seed)[0] for method in frequent_words.METHODS),
    ]


def print_header(columns: tuple[str, ...]) -> None:
    print(f"\n| data | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")


def print_means(name: str, runs: list[list[float]]) -> None:
    print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in np.mean(runs, axis=0))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--speakers", type=int, help="for each seed, use a random choice of this many")
    parser.add_argument("--only", choices=("counts", "transcripts"))
    options = parser.parse_args()
    speakers, seeds = options.speakers, range(options.seeds)

    if options.only != "transcripts":
        print_header(COLUMNS)
        for name, (file_names, features) in DATASETS.items():
            paths = (options.directory / file_name for file_name in file_names)
            table = reduce(pd.merge, (pd.read_csv(path, dtype={"speaker": str}) for path in paths))
            tables = (sample_speakers(table, speakers, seed) if speakers else table for seed in seeds)
            print_means(name, [measure_cllrs(subset, features, seed) for seed, subset in enumerate(tables)])
    if options.only != "counts":
        print_header(TRANSCRIPT_COLUMNS)
        for path in sorted(options.directory.glob("*_utterances.parquet")):
            table = pd.read_parquet(path)
            tables = (
                sample_transcribed_speakers(table, speakers, seed) if speakers else table for seed in seeds
            )
            runs = [measure_transcript_cllrs(subset, seed) for seed, subset in enumerate(tables)]
            print_means(path.stem.removesuffix("_utterances"), runs)


if __name__ == "__main__":
    main()
