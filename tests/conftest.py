import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import hypothesis
import psutil
import pytest
from filelock import FileLock
lazy import pandas as pd

import clicklr
from clicklr.cli import run_command
from clicklr.execution.steps import step_runner
from clicklr.flows import TELEMETRY_OPT_OUT
lazy from clicklr.services.tools.simulate import simulate_table

# The xdist workers fill the cores, so each is limited to one thread.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTHON_CPU_COUNT": "1", **TELEMETRY_OPT_OUT}

hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of corpora and annotation files that may not be redistributed."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip(f"{directory} does not exist")
    return directory


@dataclass
class CommandOutput:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command in this process."""

    def invoke_command(*arguments):
        capsys.readouterr()
        status = run_command([str(argument) for argument in arguments])
        return CommandOutput(status, *capsys.readouterr())

    return invoke_command


@pytest.fixture
def write_csv(tmp_path):
    """Return a function that writes a DataFrame to a new CSV file and returns its path."""
    counter = count()

    def write_table(table):
        path = tmp_path / f"table-{next(counter)}.csv"
        table.to_csv(path, index=False)
        return path

    return write_table


@pytest.fixture
def make_lab(tmp_path, write_csv):
    """Return a function that ingests `table` into a new lab and appends `settings` to its clicklr.toml."""
    counter = count()

    def create_lab(table, settings="", features=("uh", "um"), models=("poisson-gamma",), **options):
        lab = tmp_path / f"lab-{next(counter)}"
        clicklr.ingest(lab, write_csv(table), features=features, models=models, **options)
        with (lab / "clicklr.toml").open("a") as file:
            file.write(settings)
        return lab

    return create_lab


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The demo lab's run directory, which tests must not modify."""
    # xdist workers' base directories share a parent. The first worker builds the lab for all.
    base_directory = tmp_path_factory.getbasetemp()
    directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    with FileLock(directory / "demo.lock"):
        if not (directory / "demo").exists():
            clicklr.demo(directory / "demo" / "lab")
    [run_directory] = (directory / "demo" / "lab" / "runs").glob("0*")
    return run_directory


@pytest.fixture
def demo_lab(demo_run, tmp_path):
    """A writable copy of the demo lab."""
    return shutil.copytree(demo_run.parents[1], tmp_path / "demo-lab")


@pytest.fixture
def skip_report():
    """Omit the QA report from the runs of a test that does not read it, which saves over a second each."""

    def run_step(function, *args, **kwargs):
        return None if function.__name__ == "write_report" else function(*args, **kwargs)

    with step_runner.set(run_step):
        yield


@pytest.fixture
def simulate_speakers():
    """Return a function that simulates a table of `uh` and `um` counts. Speakers differ by seed."""
    return lambda speaker_count, seed: simulate_table(speaker_count, 2, seed, ("uh", "um"))


@pytest.fixture
def lab(make_lab, simulate_speakers):
    """A lab of 40 speakers with no runs."""
    return make_lab(simulate_speakers(40, seed=1))


@pytest.fixture
def submit_file(lab):
    """Return a function that writes a DataFrame or a string to a path in the inbox of `lab`."""

    def write_file(relative_path, content):
        path = lab / "inbox" / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return path

    return write_file


@pytest.fixture
def invalid_csv():
    """CSV text with a negative count. Its speaker id and count are unique, so that tests can detect leaks."""
    return "speaker,recording,minute,uh,um\nSecretName,1,1,-7654321,0\n"


@pytest.fixture
def assert_run_tables_equal():
    def assert_tables_equal(actual_run, expected_run):
        paths = [path for path in expected_run.rglob("*.parquet") if path.stem != "history"]
        relative_paths = sorted(path.relative_to(expected_run) for path in paths)
        assert {"pairs", "metrics.parquet"} <= {path.parts[0] for path in relative_paths}
        for path in relative_paths:
            actual, expected = pd.read_parquet(actual_run / path), pd.read_parquet(expected_run / path)
            pd.testing.assert_frame_equal(actual, expected, check_exact=True)

    return assert_tables_equal


@pytest.fixture
def start_process(tmp_path):
    """Return a function that starts `python -m ...`, with its output in `process.log_path`.

    The process and its children are killed when the test ends.
    """
    processes = []

    def start_module(*arguments, env=None):
        log_path = tmp_path / f"process-{len(processes)}.log"
        command = [sys.executable, "-m", *map(str, arguments)]
        with log_path.open("w") as file:
            process = psutil.Popen(
                command, cwd=tmp_path, env=env, stdout=file, stderr=subprocess.STDOUT, start_new_session=True
            )
        process.log_path = log_path
        processes.append(process)
        return process

    yield start_module
    for process in processes:
        if process.poll() is None:
            for member in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()
