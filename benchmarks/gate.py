"""Measure how often the gate holds valid AMI data, and whether it catches copies, errors and confounds.

Usage: python benchmarks/gate.py AMI.csv [--study valid|errors|confounds] [--model M] [--repeats N]

AMI.csv is a long table of the AMI corpus's counts. Each recording is taken to be a session.
"""

import argparse
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import clicklr
from clicklr.execution.steps import step_runner
from clicklr.services.runs.recalibrate import RecalibrationResult
from clicklr.services.tools.simulate import simulate_table

FEATURES = ["uh", "um", "laughs", "coughs", "other_vocal"]
RECORDING_KEY = ["speaker", "recording"]


def skip_report_step(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return None if function.__name__ == "write_report" else function(*args, **kwargs)


def add_batch(lab: Path, table: pd.DataFrame, features: Sequence[str], model: str) -> RecalibrationResult:
    table = table.assign(session="meeting " + table["recording"].astype("str"))
    clicklr.ingest(lab, table, features=features, models=None if lab.exists() else [model])
    with step_runner.set(skip_report_step):
        return clicklr.recalibrate(lab, pairs="none")


def split_speakers(table: pd.DataFrame, ends: Sequence[int], seed: int) -> list[pd.DataFrame]:
    """Shuffle the speakers of `table`, and split them at the indices `ends`."""
    speakers = np.random.default_rng(seed).permutation(table["speaker"].unique().tolist())
    return [table[table["speaker"].isin(group)] for group in np.split(speakers, ends)]


def measure_valid_data(directory: Path, ami: pd.DataFrame, model: str, repeats: int) -> None:
    """Print the hold rates of first runs on 80% of the speakers, and of two later batches of 10% each."""
    speaker_count = ami["speaker"].nunique()
    for features in (["uh"], FEATURES):
        is_held = np.zeros((repeats, 3), dtype=bool)
        for seed in range(repeats):
            lab = directory / f"valid-{len(features)}-{seed}"
            batches = split_speakers(ami, [round(0.8 * speaker_count), round(0.9 * speaker_count)], seed)
            for index, batch in enumerate(batches):
                result = add_batch(lab, batch, features, model)
                if result.status == "held":
                    is_held[seed, index] = True
                    print(f"  seed {seed}, batch {index}:", *result.reasons, result.flagged[:2], flush=True)
                    clicklr.promote(lab, result.run, reason="The batch is valid.")
        first, later = is_held[:, 0], is_held[:, 1:]
        print(
            f"{', '.join(features)}: held {first.sum()} of {first.size} first runs and "
            f"{later.sum()} of {later.size} later runs",
            flush=True,
        )


def make_invalid_batches(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Derive one batch for each kind of error from the lab's recordings, `old`, and from `new` speakers."""
    rng = np.random.default_rng(0)
    long_recordings = old[old.groupby(RECORDING_KEY)["minute"].transform("size") >= 8]
    recording_index = long_recordings.groupby(RECORDING_KEY).ngroup()
    selected = long_recordings[recording_index % 10 == 0].assign(
        recording=lambda rows: rows["recording"] + "b"
    )
    single = selected[selected["recording"] == selected["recording"].iloc[0]]
    new_index = new.groupby(RECORDING_KEY).ngroup()
    shuffled_speakers = rng.permutation(new.groupby(new_index)["speaker"].first().to_numpy())
    recoded_counts = {
        name: rng.binomial(selected[name], 0.85) + rng.poisson(selected[name].mean() / 10, len(selected))
        for name in FEATURES
    }

    def cut_minutes(table: pd.DataFrame, first: int, last: int) -> pd.DataFrame:
        return table[table["minute"].between(first, last)].assign(
            minute=lambda rows: rows["minute"] - first + 1
        )

    return {
        "one whole copy": single,
        "one excerpt": cut_minutes(single, 3, 7),
        "first four minutes": cut_minutes(selected, 1, 4),
        "excerpts at an offset": cut_minutes(selected, 3, 7),
        "copies under new speakers": selected.assign(speaker="new " + selected["speaker"]),
        "a second coder's counts": selected.assign(**recoded_counts),
        "a second coder's excerpts": cut_minutes(selected.assign(**recoded_counts), 3, 8),
        "shuffled labels": new.assign(speaker=shuffled_speakers[new_index]),
        "counts times ten": new.assign(**{name: 10 * new[name] for name in FEATURES}),
        "one cell of 999": new.assign(uh=new["uh"].mask(new.index == new.index[new["minute"] == 6][0], 999)),
    }


def measure_errors(directory: Path, ami: pd.DataFrame, model: str) -> None:
    old, new = split_speakers(ami, [130], seed=0)
    add_batch(directory / "first", old, FEATURES, model)
    for index, (name, batch) in enumerate(make_invalid_batches(old, new).items()):
        result = add_batch(
            shutil.copytree(directory / "first", directory / f"error-{index}"), batch, FEATURES, model
        )
        named = pd.Series([row.check for row in result.flagged], dtype="str").value_counts().to_dict()
        print(
            f"{name} ({batch.groupby(RECORDING_KEY).ngroups} recordings): {result.status}; named {named}",
            flush=True,
        )


def measure_confounds(model: str) -> None:
    """Print the Cllr of identical speakers whose counts differ only by their coder's detection rate."""
    rng, features = np.random.default_rng(0), ["uh", "um"]
    table = simulate_table(120, 2, 0, features).drop(columns="channel")
    speaker_index, is_second = table["speaker"].factorize()[0], table["recording"] == "2"
    for changed_fraction in (0, 0.05, 0.3):
        changes_coder = (rng.random(120) < changed_fraction)[speaker_index] & is_second
        coder = (speaker_index + changes_coder * rng.integers(1, 4, 120)[speaker_index]) % 4
        rates = 8 * np.array([1, 0.7, 0.45, 0.25])[coder]
        confounded = table.assign(coder=coder, **{name: rng.poisson(rates) for name in features})
        for match_on in ([], ["coder"]):
            result = clicklr.cross_validate(
                confounded, features=features, models=[model], settings={"match_on": match_on}, pairs=False
            )
            print(
                f"{changed_fraction:.0%} of speakers change coder, match_on = {match_on}: "
                f"Cllr {result.headline.cllr:.2f}, {'held' if result.failed_checks else 'promoted'}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ami", type=pd.read_csv)
    parser.add_argument("--study", choices=["valid", "errors", "confounds"])
    parser.add_argument("--model", default="three-level")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        if arguments.study in (None, "confounds"):
            measure_confounds(arguments.model)
        if arguments.study in (None, "errors"):
            measure_errors(Path(directory), arguments.ami, arguments.model)
        if arguments.study in (None, "valid"):
            measure_valid_data(Path(directory), arguments.ami, arguments.model, arguments.repeats)


if __name__ == "__main__":
    main()
