"""Measure reported LRs when case samples were counted differently from the population.

    python benchmarks/mismatch.py POPULATION [OTHER ...] --features uh,um [--model M] [--speakers N]

Each file is a long table of counts. For each split, a lab is made from 60% of POPULATION's speakers, or from
N of them, with each recording as a session. `clicklr.score` then scores the other speakers after each change
to their counts, and each OTHER corpus. A refused pair counts as LR = 1. For calibrated LRs, the mean
different-speaker LR and the mean same-speaker 1/LR are both at most about 1.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import clicklr
from clicklr.schemas.system_file import format_fit_key
from lr_core.metrics.performance import compute_cllr
from lr_core.metrics.tally import Tally
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import REPORTED, CalibratedModel
from lr_core.validation.casework import score_cases

KEYS = ["speaker", "recording"]
MIN_MINUTES = 4
MAX_OTHER_RECORDINGS = 250
TRAINING_FRACTION = 0.6


def read_counts(path: Path, features: Sequence[str]) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=dict.fromkeys(KEYS, "str"))[[*KEYS, "minute", *features]]
    table = table[table.groupby(KEYS)["minute"].transform("size") >= MIN_MINUTES]
    return table.assign(session="session of " + table["speaker"] + " " + table["recording"])


def iter_distortions(
    table: pd.DataFrame, features: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name of each kind of change and `table` after it, once per feature if it affects one."""
    for loss in (0.2, 0.4, 0.55, 0.7):
        thinned = {name: rng.binomial(table[name], 1 - loss) for name in features}
        yield f"{loss:.0%} of events missed", table.assign(**thinned)
    for name in features:
        for label, factor in (("zero", 0), ("doubled", 2), ("tripled", 3)):
            yield f"one feature {label}", table.assign(**{name: factor * table[name]})
        noise = rng.poisson(table[name].mean(), len(table))
        yield "one feature with as many false events", table.assign(**{name: table[name] + noise})


def measure_one_sided(lab: Path, original: pd.DataFrame, distorted: pd.DataFrame) -> float:
    """Return the mean 1/LR of same-speaker pairs of one `original` and one `distorted` recording."""
    is_distorted = original.groupby(KEYS).ngroup() % 2 == 1
    renamed = distorted[is_distorted].assign(recording=lambda rows: "distorted " + rows["recording"])
    pairs = clicklr.score(lab, pd.concat([original[~is_distorted], renamed])).pairs
    pairs = pairs[pairs["same_speaker"]]
    control, recovered = (
        pairs[f"{role}_recording"].str.startswith("distorted ") for role in ("control", "recovered")
    )
    return float(np.mean(10 ** -pairs["log10_lr"][control != recovered].fillna(0)))


def measure_condition(lab: Path, table: pd.DataFrame) -> dict[str, float]:
    result = clicklr.score(lab, table)
    pairs, is_same = result.pairs, result.pairs["same_speaker"].to_numpy()
    row = {
        "mean LR": result.mean_different_lr,
        "refused": result.n_refused / len(pairs),
        "refused, same speaker": pairs["refusal"][is_same].notna().mean(),
        "Cllr": result.cllr,
    }
    return {name: np.nan if value is None else value for name, value in row.items()}


def measure_uncorrected_cllr(run: Path, table: pd.DataFrame, features: list[str]) -> float:
    """Return the Cllr of `table` under the casework model of `run`, without its correction and refusals."""
    system = json.loads((run / "system.json").read_text())
    model = replace(
        CalibratedModel.from_dict(system["models"][system["headline"]["model"]][format_fit_key(())]),
        correction=None,
    )
    table = table.sort_values([*KEYS, "minute"])
    sizes = table.groupby(KEYS).size()
    speaker = pd.factorize(sizes.index.get_level_values("speaker"))[0]
    samples = Samples(table[features].to_numpy(float), sizes.to_numpy(), speaker, tuple(features))
    i, j = np.triu_indices(len(samples), 1)
    stages, _ = score_cases(model, samples, i, j)
    return compute_cllr(Tally.from_labels(stages[REPORTED], speaker[i] == speaker[j]))


def measure_split(
    lab: Path,
    population: pd.DataFrame,
    others: dict[str, pd.DataFrame],
    arguments: argparse.Namespace,
    seed: int,
) -> pd.DataFrame:
    """Return a row for each condition, with the worst feature where the condition affects one."""
    rng = np.random.default_rng(seed)
    speakers = rng.permutation(population["speaker"].unique().tolist())
    is_training = population["speaker"].isin(
        speakers[: arguments.speakers or round(TRAINING_FRACTION * len(speakers))]
    )
    clicklr.ingest(lab, population[is_training], features=arguments.features, models=[arguments.model])
    run = clicklr.recalibrate(lab, pairs="none")
    if run.status != "promoted":
        raise SystemExit(f"Split {seed} was {run.status}: {' '.join(run.reasons)}")
    held_out = population[~is_training]
    matched = measure_condition(lab, held_out)
    rise = matched["Cllr"] - measure_uncorrected_cllr(run.run, held_out, arguments.features)
    rows = [{"condition": "matched", **matched, "Cllr rise": rise}]
    for name, table in iter_distortions(held_out, arguments.features, rng):
        one_sided = measure_one_sided(lab, held_out, table)
        rows.append({"condition": name, **measure_condition(lab, table), "one-sided mean 1/LR": one_sided})
    for name, table in others.items():
        subset = table[table.groupby(KEYS).ngroup() < MAX_OTHER_RECORDINGS]
        rows.append({"condition": name, **measure_condition(lab, subset)})
    return pd.DataFrame(rows).groupby("condition", sort=False).max()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("population", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    parser.add_argument("--features", type=lambda text: text.split(","), required=True)
    parser.add_argument("--model", default="three-level")
    parser.add_argument("--speakers", type=int)
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    population = read_counts(arguments.population, arguments.features)
    others = {path.stem: read_counts(path, arguments.features) for path in arguments.others}
    with tempfile.TemporaryDirectory() as directory:
        splits = pd.concat(
            measure_split(Path(directory, str(seed)), population, others, arguments, seed)
            for seed in range(arguments.splits)
        ).groupby("condition", sort=False)
    table = splits.mean().join(splits[["mean LR", "Cllr rise"]].max(), rsuffix=", worst split")
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
