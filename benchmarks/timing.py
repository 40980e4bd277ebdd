"""Measurement of whole processes, for the speed benchmarks."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryFile
from typing import NamedTuple

CLICKLR = (sys.executable, "-m", "clicklr")
FIVE_FEATURES = "clicks,uh,um,laughs,coughs"
_SUCCESS_STATUSES = (0, 3)
"""A held run has done all its work."""


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    stdout: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure_process(*command: object, repeats: int = 1) -> Measurement:
    """Run `command` `repeats` times, and return the wall time and peak memory of the fastest."""
    return min(_measure_once(list(map(str, command))) for _ in range(repeats))


def _measure_once(command: list[str]) -> Measurement:
    excluded = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    with TemporaryFile("w+") as stdout_file, TemporaryFile("w+") as stderr_file:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout_file, stderr=stderr_file, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout_file.seek(0)
        stderr_file.seek(0)
        exit_status = os.waitstatus_to_exitcode(status)
        stderr = stderr_file.read()
        is_refusal = exit_status == 3 and bool(stderr)
        if exit_status not in _SUCCESS_STATUSES or is_refusal:
            raise RuntimeError(f"{command} exited with status {exit_status}:\n{stderr}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Measurement(seconds, megabytes, stdout_file.read())


def simulate_file(path: str, recording_count: int, *flags: object) -> str:
    """Write `recording_count` synthetic recordings, two per speaker, to `path`."""
    speaker_flags = ("--speakers", recording_count // 2, "--recordings", 2)
    measure_process(*CLICKLR, "simulate", path, *speaker_flags, "--overwrite", *flags)
    return path


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
