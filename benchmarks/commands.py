"""Time each command through the CLI, Python and Prefect, on synthetic labs of two sizes.

Usage: python benchmarks/commands.py [--scales 1 10] [--dask TRANSCRIPTS]

Scale 1 is 400 recordings of five count features, and 200 transcripts. With --dask, the script instead runs
`ngram` on that many transcripts locally and on a loopback Dask cluster, and compares the tables.
"""

import argparse
import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from timing import CLICKLR, FIVE_FEATURES, measure_process, print_row, simulate_file
lazy from distributed import LocalCluster

type TimedCommand = tuple[str, tuple[object, ...]]
_REASON = ("--reason", "Benchmark")


def write_case(source: str) -> tuple[str, str]:
    """Write the first speaker's two recordings in `source` as a case, and return the paths."""
    table = pd.read_csv(source, dtype=str)
    first_speaker = table[table["speaker"] == table["speaker"].iloc[0]]
    paths = ("control.csv", "recovered.csv")
    for path, (_, rows) in zip(paths, first_speaker.groupby("recording"), strict=True):
        rows.to_csv(path, index=False)
    return paths


def write_timed_transcripts(source: str) -> str:
    """Write each recording of the utterance table `source` as a WebVTT file, and return their directory."""
    (directory := Path("webvtt")).mkdir()
    for (speaker, recording), rows in pd.read_csv(source, dtype=str).groupby(["speaker", "recording"]):
        times = [f"{index // 6:02}:{index % 6}0.000" for index in range(len(rows) + 1)]
        cues = [f"{times[i]} --> {times[i + 1]}\n<v {speaker}>{text}" for i, text in enumerate(rows["text"])]
        (directory / f"{speaker}_{recording}.vtt").write_text("\n\n".join(["WEBVTT", *cues]) + "\n")
    return str(directory)


def list_commands(scale: int) -> Iterator[TimedCommand]:
    """Yield each label and process, in an order in which each finds the state that it needs."""

    def make_command(label: str, *arguments: object) -> TimedCommand:
        return label, (*CLICKLR, *arguments)

    def make_python_call(label: str, code: str) -> TimedCommand:
        return label, (sys.executable, "-c", f"import clicklr, pandas; clicklr.{code}")

    source = simulate_file("counts.csv", 400 * scale)
    test_set = simulate_file("test.csv", 2 * round(71 * scale**0.5), "--seed", 1)
    yield make_command("`--help`", "--help")
    yield make_command("`validate`", "validate", source)
    yield make_command("`ingest`", "ingest", "lab", source, "--features", FIVE_FEATURES)
    yield make_command("`recalibrate`, four models", "recalibrate", "lab")
    yield make_python_call("the same from Python", "recalibrate('lab', force=True)")
    yield make_command("the same with `--prefect`", "recalibrate", "lab", "--force", "--prefect")
    yield make_command("`recalibrate`, unchanged", "recalibrate", "lab")
    for name in ("status", "history", "verify", "audit"):
        yield make_command(f"`{name}`", name, "lab")
    yield make_command("`diff --report`", "diff", "lab", 1, 2, "--report", "diff.html")
    yield make_command("`report`, as PDF", "report", "lab", "--out", "report.pdf")
    yield make_command("`export --population`", "export", "lab", "population.parquet", "--population")
    yield make_python_call("`read_population`", "read_population('lab')")
    yield make_python_call("`list_runs`", "list_runs('lab')")
    features = FIVE_FEATURES.split(",")
    code = f"cross_validate(pandas.read_csv('{source}'), features={features}, models=['three-level'])"
    yield make_python_call("`cross_validate`, `three-level`", code)
    yield make_command("`score`, 10,000 pairs × scale", "score", "lab", test_set, "--out", "scores")
    case = write_case(test_set)
    yield make_command("`compare`", "compare", "lab", *case)
    yield make_command("`compare --case`", "compare", "lab", *case, "--case", "1")
    yield make_command("`replay`", "replay", "lab/cases/1")
    table = pd.read_csv(source, dtype=str).head(200 * scale)
    table[table["speaker"] != table["speaker"].iloc[-1]].to_csv("second.csv", index=False)
    yield make_command("`ingest`, a second coder", "ingest", "lab", "second.csv", "--coder", "B")
    yield make_command("`agreement`", "agreement", "lab")
    yield make_command("`revert`", "revert", "lab", 2, *_REASON)
    yield make_command("`rename`", "rename", "lab", "synthetic-0-0001", "renamed", *_REASON)
    yield make_command("`withdraw`", "withdraw", "lab", "renamed", *_REASON)
    yield make_command("`reinstate`", "reinstate", "lab", "renamed", *_REASON)
    yield make_command("`withdraw --erase`, three runs", "withdraw", "lab", "renamed", "--erase", *_REASON)
    shutil.rmtree("lab/cases/1")
    yield make_command("`acknowledge`", "acknowledge", "lab", *_REASON)

    source = simulate_file("words.csv", 200 * scale, "--transcripts")
    directory = write_timed_transcripts(source)
    yield make_command("`convert`, WebVTT files", "convert", directory, "--out", "converted.csv")
    yield make_command("`count`, the same files", "count", directory, "--feature", "uh=uh", "--out", "uh.csv")
    yield make_command("`ingest`, transcripts", "ingest", "words", source)
    yield make_command("`recalibrate`, `ngram`", "recalibrate", "words")
    yield make_command("`ngram` with `--prefect`", "recalibrate", "words", "--force", "--prefect")
    case = write_case(simulate_file("test.csv", 4, "--transcripts", "--seed", 1))
    yield make_command("`compare --case`, transcripts", "compare", "words", *case, "--case", "1")


def time_commands(scales: list[int]) -> None:
    cells = defaultdict(list)
    for scale in scales:
        with TemporaryDirectory() as directory, chdir(directory):
            for label, command in list_commands(scale):
                cells[label].append(measure_process(*command))
                print(scale, label, cells[label][-1], file=sys.stderr)
    print_row("command", *(f"scale {scale}" for scale in scales))
    print_row("---", *["--:"] * len(scales))
    for label, measurements in cells.items():
        print_row(label, *measurements)


def compare_with_dask(transcript_count: int) -> None:
    source = simulate_file("words.parquet", transcript_count, "--transcripts")
    print_row("`ingest`", measure_process(*CLICKLR, "ingest", "local", source))
    settings_file = Path(shutil.copytree("local", "dask"), "clicklr.toml")
    runs = []
    with LocalCluster(host="127.0.0.1", dashboard_address=None, threads_per_worker=1) as cluster:
        settings_file.write_text(
            f'dask_scheduler = "{cluster.scheduler_address}"\n{settings_file.read_text()}'
        )
        for lab in ("local", "dask"):
            measurement = measure_process(*CLICKLR, "recalibrate", lab, "--json")
            runs.append(Path(json.loads(measurement.stdout)["run"]))
            print_row(f"`recalibrate`, {lab}", measurement)
    names = [path.name for path in runs[0].glob("*.parquet") if path.stem != "history"]
    for name in names:
        pd.testing.assert_frame_equal(*(pd.read_parquet(run / name) for run in runs), check_exact=True)
    print(f"All {len(names)} tables are equal.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--dask", type=int, metavar="TRANSCRIPTS")
    arguments = parser.parse_args()
    if arguments.dask:
        with TemporaryDirectory() as directory, chdir(directory):
            compare_with_dask(arguments.dask)
    else:
        time_commands(arguments.scales)


if __name__ == "__main__":
    main()
