"""Print the calibration of case LRs on held-out speakers, for each recovered length and for pooling.

    python benchmarks/casework.py CORPUS [--features A,B] [--splits 3] [--seed 0]

CORPUS is a table of counts (with --features) or an utterance table, in CSV or Parquet. Without a session
column, each recording is a session. The speakers are divided into `splits` groups. Each group is scored, with
`clicklr.score`, by a lab made from the others. A refused pair counts as LR = 1.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import clicklr
from lr_core.metrics.performance import compute_metrics
from lr_core.metrics.tally import Tally

MINUTE_LENGTHS = (1, 2, 3)
WORD_LENGTHS = (150, 200, 300)
MIN_MINUTES, MIN_WORDS = 4, 400
MAX_TEST_RECORDINGS = 220
SIMULATION_COUNT = 40
KEY = ["speaker", "recording"]


def read_corpus(path: Path, features: Sequence[str]) -> pd.DataFrame:
    """Return one row per minute or, without `features`, per word, of the recordings of a usable length."""
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    if "session" not in table:
        table["session"] = table["recording"]
    table = table[[*KEY, "session", *(features or ["text"])]].astype(dict.fromkeys([*KEY, "session"], "str"))
    if not features:
        table = table.assign(text=table["text"].str.split()).explode("text").dropna()
    sizes = table.groupby(KEY)["session"].transform("size")
    return table[sizes >= (MIN_MINUTES if features else MIN_WORDS)].reset_index(drop=True)


def to_input_table(rows: pd.DataFrame) -> pd.DataFrame:
    if "text" not in rows:
        return rows.assign(minute=rows.groupby(KEY).cumcount() + 1)
    utterance = (rows.groupby(KEY).cumcount() // 100).rename("utterance")
    texts = rows.groupby([*KEY, "session", utterance], sort=False)["text"].agg(" ".join)
    return texts.reset_index().drop(columns="utterance")


def iter_variants(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield a description, the control rows and the recovered rows of each kind of case."""
    unit, lengths = ("words", WORD_LENGTHS) if "text" in rows else ("min", MINUTE_LENGTHS)
    for length in lengths:
        yield f"{length} {unit}", rows, rows.groupby(KEY).head(length)
    # `compare --pool` joins the recordings, so one recording of their rows gets the same LR.
    session_rank = rows.groupby("speaker")["session"].rank(method="dense")
    is_pooled = (session_rank <= 2) & (session_rank.groupby(rows["speaker"]).transform("max") >= 3)
    for description, pooled in (
        (f"pooled, 2 x {lengths[0]} {unit}", rows[is_pooled].groupby(KEY).head(lengths[0])),
        (f"pooled, 2 x {lengths[1]} {unit}", rows[is_pooled].groupby(KEY).head(lengths[1])),
        ("pooled, 2 whole", rows[is_pooled]),
    ):
        yield (
            description,
            rows[~is_pooled],
            pooled.assign(recording="pool", session="pool " + pooled["speaker"]),
        )


def score_variant(lab: Path, control: pd.DataFrame, recovered: pd.DataFrame) -> pd.DataFrame:
    recovered = recovered.assign(recording="recovered " + recovered["recording"])
    pairs = clicklr.score(lab, to_input_table(pd.concat([control, recovered], ignore_index=True))).pairs
    first, second = (
        pairs[f"{role}_recording"].str.startswith("recovered ") for role in ("control", "recovered")
    )
    return pairs[first != second]


def simulate_cllr_cal(cllr_min: float, same_count: int, different_count: int) -> float:
    """Return the mean Cllr_cal of as many calibrated, normally distributed log LRs that cost `cllr_min`."""
    rng, (nodes, weights) = np.random.default_rng(0), np.polynomial.hermite_e.hermegauss(60)

    def compute_cllr(sd: float) -> float:
        return np.average(np.logaddexp(0, -(sd**2 / 2 + sd * nodes)), weights=weights) / np.log(2)

    sd = brentq(lambda sd: compute_cllr(sd) - min(cllr_min, 0.999), 1e-3, 20)
    tallies = (
        Tally.from_classes(
            rng.normal(sd**2 / 2, sd, same_count) / np.log(10),
            rng.normal(-(sd**2) / 2, sd, different_count) / np.log(10),
        )
        for _ in range(SIMULATION_COUNT)
    )
    return float(np.mean([compute_metrics(tally).cllr_cal for tally in tallies]))


def format_row(description: str, pairs: pd.DataFrame) -> str:
    # Two parts of one session are not a case, whereas every other refusal is a cost of the system.
    pairs = pairs[~pairs["refusal"].isin(["shared_session", "identical_samples"])]
    log10_lr, is_same = pairs["log10_lr"].fillna(0).to_numpy(), pairs["same_speaker"].to_numpy()
    metrics = compute_metrics(Tally.from_labels(log10_lr, is_same))
    simulated = simulate_cllr_cal(metrics.cllr_min, is_same.sum(), (~is_same).sum())
    refusals = ", ".join(
        f"{code} {count / len(pairs):.1%}" for code, count in pairs["refusal"].value_counts().items()
    )
    return (
        f"| {description} | {is_same.sum():,} / {(~is_same).sum():,} | "
        f"{pairs['refusal'].notna().mean():.1%} | "
        f"{metrics.cllr:.3f} | {np.mean(10 ** log10_lr[~is_same]):.2f} | {metrics.cllr_cal:.3f} | "
        f"{simulated:.3f} | {refusals} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--features", type=lambda text: text.split(","), default=[])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows, rng = read_corpus(arguments.corpus, arguments.features), np.random.default_rng(arguments.seed)
    options = {"features": arguments.features, "models": ["three-level"]} if arguments.features else {}
    pairs = defaultdict(list)
    for speakers in np.array_split(rng.permutation(rows["speaker"].unique()), arguments.splits):
        recording_counts = rows.groupby("speaker")["recording"].nunique()[speakers]
        test_rows = rows[rows["speaker"].isin(speakers[recording_counts.cumsum() <= MAX_TEST_RECORDINGS])]
        with tempfile.TemporaryDirectory() as directory:
            lab = Path(directory) / "lab"
            clicklr.ingest(lab, to_input_table(rows[~rows["speaker"].isin(speakers)]), **options)
            clicklr.recalibrate(lab)
            pairs["whole"].append(clicklr.score(lab, to_input_table(test_rows)).pairs)
            for description, control, recovered in iter_variants(test_rows):
                pairs[description].append(score_variant(lab, control, recovered))
    print("| recovered | pairs | refused | Cllr | mean different LR | Cllr_cal | simulated | refusals |")
    for description, tables in pairs.items():
        print(format_row(description, pd.concat(tables)))


if __name__ == "__main__":
    main()
