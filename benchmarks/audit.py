"""Plant label errors in a corpus, and print how many `audit` finds and how many other suspects it lists.

    python benchmarks/audit.py TABLE [--features A,B] [--errors 10]

TABLE is an utterance table or, with --features, a long table of counts.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import clicklr

MIN_RECORDING_COUNT = 4


def plant_errors(table: pd.DataFrame, error_count: int) -> tuple[pd.DataFrame, set[tuple[str, str]]]:
    """Move `error_count` recordings to another speaker, and split as many speakers into two ids.

    Return the changed table, and the (speaker, recording) of each moved recording.
    """
    rng, table = np.random.default_rng(0), table.copy()
    recordings = table.groupby("speaker")["recording"].unique()
    speakers = rng.permutation(recordings.index[recordings.map(len) >= MIN_RECORDING_COUNT].to_numpy())
    sources, targets, duplicated = speakers[: 3 * error_count].reshape(3, -1)
    moved = set()
    for source, target in zip(sources, targets, strict=True):
        recording = rng.choice(sorted(set(recordings[source]) - set(recordings[target])))
        table.loc[(table["speaker"] == source) & (table["recording"] == recording), "speaker"] = target
        moved.add((target, str(recording)))
    for speaker in duplicated:
        half = rng.permutation(list(recordings[speaker]))[::2]
        table.loc[(table["speaker"] == speaker) & table["recording"].isin(half), "speaker"] = (
            f"{speaker}_again"
        )
    return table, moved


def main() -> None:
    """Audit the table with planted errors."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--features", type=lambda names: names.split(","))
    parser.add_argument("--errors", type=int, default=10)
    arguments = parser.parse_args()
    table = (
        pd.read_csv(arguments.table) if arguments.table.suffix == ".csv" else pd.read_parquet(arguments.table)
    )
    table = table.astype({"speaker": str, "recording": str}).drop(columns="session", errors="ignore")
    table, moved = plant_errors(table, arguments.errors)
    with tempfile.TemporaryDirectory() as lab:
        clicklr.ingest(lab, table, features=arguments.features)
        result = clicklr.audit(lab)
    listed = {(item.speaker, item.recording) for item in result.suspects if item.kind == "mislabelled"}
    is_planted = [
        item.speaker.removesuffix("_again") == item.other_speaker.removesuffix("_again")
        for item in result.suspects
        if item.kind == "same_person"
    ]
    print(f"{result.recordings} recordings of {result.speakers} speakers, {arguments.errors} of each error")
    print(f"mislabelled: {len(listed & moved)} found, {len(listed - moved)} others")
    print(f"same_person: {sum(is_planted)} found, {is_planted.count(False)} others")
    print("other recordings:", *sorted({recording for _, recording in listed - moved}))


if __name__ == "__main__":
    main()
