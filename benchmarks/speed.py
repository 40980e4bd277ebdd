"""Time clicklr beside an earlier release and its peers, as whole processes.

Usage: python benchmarks/speed.py [JOB ...] [--baseline PYTHON] [--lir PYTHON] [--corpora DIRECTORY]

--baseline is a Python that has clicklr 0.1.0. DIRECTORY holds ami.csv and switchboard_utterances.parquet;
all other data are synthetic. lir needs a separate environment:

    python3.14 -m venv .venv-lir && .venv-lir/bin/pip install lir==1.8.0
"""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import CLICKLR, FIVE_FEATURES, Measurement, measure_process, print_row, simulate_file

PEERS = Path(__file__).absolute().parent / "peers"
AMI_FEATURES = "uh,um,laughs,coughs,other_vocal"


@dataclass(frozen=True)
class Release:
    """An installation of clicklr, with the path of its lab in the working directory."""

    python: str
    lab: str

    def run_command(self, command: str, *arguments: object, repeats: int = 1) -> Measurement:
        return measure_process(self.python, "-m", "clicklr", command, self.lab, *arguments, repeats=repeats)


@dataclass(frozen=True)
class Benchmark:
    current: Release
    baseline: Release | None
    lir: str | None
    corpora: Path | None

    def compare_releases(self, label: str, job: Callable[[Release], Measurement], peer: object = "") -> None:
        baseline = job(self.baseline) if self.baseline else ""
        print_row(label, job(self.current), baseline, peer)

    def ingest_into_both(self, source: object, *flags: object) -> None:
        for release in filter(None, (self.current, self.baseline)):
            release.run_command("ingest", source, *flags)

    def time_ami(self) -> None:
        """Time a default run and a recorded case on AMI, with each recording as a session."""
        if self.corpora is None:
            return
        table = pd.read_csv(self.corpora / "ami.csv", dtype={"speaker": str})
        table = table.assign(session=table["recording"])
        recordings = [rows for _, rows in table.groupby(["speaker", "recording"]) if len(rows) >= 6]
        table.to_csv("ami.csv", index=False)
        for name, rows in (("control.csv", recordings[0]), ("recovered.csv", recordings[-1])):
            rows.to_csv(name, index=False)
        self.ingest_into_both("ami.csv", "--features", AMI_FEATURES)
        self.compare_releases(
            "`recalibrate` on AMI", lambda release: release.run_command("recalibrate", "--force", repeats=3)
        )
        case = ("compare", "control.csv", "recovered.csv", "--case")
        self.compare_releases(
            "`compare --case`", lambda release: min(release.run_command(*case, case_id) for case_id in "ABC")
        )

    def time_features(self) -> None:
        """Time three-level by feature count. 0.1.0 needs minutes for 60 features, so it gets only 6."""
        names = [f"feature{index}" for index in range(200)]
        self.ingest_into_both(
            simulate_file("wide.csv", 400, "--features", ",".join(names)), "--features", ",".join(names)
        )
        for count in (6, 60, 200):
            job = ("recalibrate", "--models", "three-level", "--features", ",".join(names[:count]))
            baseline = self.baseline.run_command(*job) if self.baseline and count == 6 else ""
            print_row(f"`three-level`, {count} features", self.current.run_command(*job), baseline, "")

    def time_ingest(self) -> None:
        source = simulate_file("large.csv", 600_000, "--features", "clicks")
        script = measure_process(sys.executable, PEERS / "ingest_script.py", source, "script.parquet")
        self.compare_releases(
            "`ingest`, 3e6 rows", lambda release: release.run_command("ingest", source), script
        )
        batches = [
            simulate_file(f"{seed}.csv", 20, "--features", "clicks", "--seed", seed) for seed in (1, 2, 3)
        ]

        def add_speakers(release: Release) -> Measurement:
            return min(release.run_command("ingest", batch) for batch in batches)

        def add_speakers_to_small_lab(release: Release) -> Measurement:
            small = Release(release.python, f"small-{release.lab}")
            small.run_command("ingest", simulate_file("small.csv", 400, "--features", "clicks"))
            return add_speakers(small)

        self.compare_releases("ten speakers into that lab", add_speakers)
        self.compare_releases("ten speakers into a lab of 400 recordings", add_speakers_to_small_lab)

    def time_ngram(self) -> None:
        if self.corpora is None:
            return
        source = self.corpora / "switchboard_utterances.parquet"
        self.current.run_command("ingest", source)
        script = measure_process(sys.executable, PEERS / "frequent_words.py", source, "percentile-rank")
        print_row(
            "`ngram` on Switchboard",
            self.current.run_command("recalibrate", "--force", repeats=2),
            "",
            script,
        )

    def time_pairs(self) -> None:
        """Time 2e8 pairs with distinct scores, and the peers on as many pairs as they can hold."""
        source = simulate_file("script.parquet", 12_000)
        script = measure_process(sys.executable, PEERS / "all_pairs_script.py", source)
        print_row(f"numpy script, {math.comb(12_000, 2):.1e} pairs", "", "", script)
        if self.lir:
            lir = measure_process(self.lir, PEERS / "lir_script.py", simulate_file("lir.csv", 400), 20_000)
            print_row("lir, 2.0e4 pairs", "", "", lir)
        self.ingest_into_both(_simulate_one_channel("pairs.parquet", 20_000), "--features", FIVE_FEATURES)
        job = ("recalibrate", "--models", "three-level", "--pairs", "none")
        self.compare_releases("`three-level`, 2.0e8 pairs", lambda release: release.run_command(*job))

    def time_long(self) -> None:
        source = simulate_file("long.parquet", 400, "--minutes", 600, 600)
        flags = ("--features", FIVE_FEATURES, "--models", "three-level")
        self.compare_releases(
            "`ingest`, 400 recordings of 600 minutes",
            lambda release: release.run_command("ingest", source, *flags),
        )
        self.compare_releases("`recalibrate` of those", lambda release: release.run_command("recalibrate"))

    def time_tied(self) -> None:
        """Time 200,000 recordings. 0.1.0 needs minutes for the default models, so it is not timed on them."""
        self.ingest_into_both(_simulate_one_channel("tied.parquet", 200_000, "--features", "clicks"))
        job = ("recalibrate", "--models", "poisson-gamma", "--pairs", "none")
        self.compare_releases(
            "`poisson-gamma`, 2.0e10 pairs", lambda release: release.run_command(*job, repeats=2)
        )
        print_row(
            "default models on those 200,000 recordings", self.current.run_command("recalibrate"), "", ""
        )

    def time_evaluate(self) -> None:
        rng, pair_count, speaker_count = np.random.default_rng(0), 10_000_000, 5000
        is_same, control = rng.random(pair_count) < 0.1, rng.integers(speaker_count, size=pair_count)
        recovered = (control + ~is_same * rng.integers(1, speaker_count, size=pair_count)) % speaker_count
        table = pd.DataFrame({"log10_lr": rng.normal(is_same - 0.5), "same_source": is_same})
        speaker_ids = [f"S{index}" for index in range(speaker_count)]
        speakers = {
            f"{role}_speaker": pd.Categorical.from_codes(index, speaker_ids)
            for role, index in (("control", control), ("recovered", recovered))
        }
        for label, columns in (("`evaluate`, 1e7 LRs", {}), ("the same with speaker columns", speakers)):
            table.assign(**columns).to_parquet("lrs.parquet")
            self.compare_releases(
                label,
                lambda release: measure_process(
                    release.python, "-m", "clicklr", "evaluate", "lrs.parquet", repeats=3
                ),
                measure_process(sys.executable, PEERS / "llreval_script.py", "lrs.parquet", repeats=3),
            )

    def time_erase(self) -> None:
        self.ingest_into_both(
            simulate_file("erase.csv", 120), "--features", "uh,um", "--models", "poisson-gamma"
        )

        def create_runs(release: Release) -> None:
            code = f"import clicklr\nfor _ in range(50): clicklr.recalibrate({release.lab!r}, force=True)"
            measure_process(release.python, "-c", code)

        with ThreadPoolExecutor() as pool:
            list(pool.map(create_runs, filter(None, (self.current, self.baseline))))
        job = ("withdraw", "synthetic-0-0001", "--reason", "Benchmark", "--erase")
        self.compare_releases("`withdraw --erase`, 50 runs", lambda release: release.run_command(*job))

    def time_writing(self) -> None:
        """Time what writing 1e8 pair rows adds to a run, against pyarrow alone."""
        self.current.run_command(
            "ingest", _simulate_one_channel("writing.parquet", 14_142, "--features", "clicks")
        )
        job = ("recalibrate", "--models", "poisson-gamma", "--json", "--pairs")
        without_pairs, with_pairs = (
            self.current.run_command(*job, mode, repeats=2) for mode in ("none", "all")
        )
        directory = Path(json.loads(with_pairs.stdout)["run"], "pairs", "model=poisson-gamma")
        script = measure_process(
            sys.executable, PEERS / "pyarrow_script.py", directory, ".", os.process_cpu_count()
        )
        added_seconds = with_pairs.seconds - without_pairs.seconds
        print_row("writing 1e8 pair rows", f"{added_seconds:.2f} s", "", f"{float(script.stdout):.2f} s")


def _simulate_one_channel(path: str, recording_count: int, *flags: object) -> str:
    """Simulate recordings without `channel`, so that `match_on` excludes no pair."""
    pd.read_parquet(simulate_file(path, recording_count, *flags)).drop(columns="channel").to_parquet(path)
    return path


def main() -> None:
    jobs = [name.removeprefix("time_") for name in vars(Benchmark) if name.startswith("time_")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", choices=jobs)
    parser.add_argument("--baseline", type=os.path.abspath)
    parser.add_argument("--lir", type=os.path.abspath)
    parser.add_argument("--corpora", type=lambda text: Path(text).absolute())
    arguments = parser.parse_args()
    baseline = Release(arguments.baseline, "baseline") if arguments.baseline else None
    benchmark = Benchmark(Release(CLICKLR[0], "current"), baseline, arguments.lir, arguments.corpora)
    print("| job | this release | baseline | peer |\n|---|--:|--:|--:|")
    for job in arguments.jobs or jobs:
        with TemporaryDirectory() as directory, chdir(directory):
            getattr(benchmark, f"time_{job}")()


if __name__ == "__main__":
    main()
