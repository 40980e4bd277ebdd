"""Kill each writing command with SIGKILL at each of its file system changes, and check the lab.

After a kill, `verify` may report only an unfinished erasure or acknowledgement. Running the command again
must then give a lab that verifies and equals that of an uninterrupted command. POSIX only.

Run reports are replaced by an empty page, because rendering them would take most of the time.

Consecutive writes inside a hidden staging path leave the same visible state, so only the first of them is
a kill point unless --all is given.

Usage: python benchmarks/crashes.py [--all] [SCENARIO ...]
"""

import io
import json
import os
import re
import shutil
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import count, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import clicklr
from clicklr.cli import run_command

FORMAT_1_ARCHIVE = Path(__file__).parents[1] / "tests" / "compatibility" / "format_1.zip"
FORMAT_1_RUN = "00001-default-20270107"
SPEAKER = "synthetic-11-0005"
WRITE_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}


@dataclass(frozen=True)
class Scenario:
    """A command to kill. It runs in a directory with the format 1 lab and that lab's example files."""

    command: str
    setup_commands: tuple[str, ...] = ()
    prepare_files: Callable[[], object] = lambda: None
    allowed_codes: frozenset[str] = frozenset()
    """Problem codes that `verify` may report after the kill."""
    erased_text: str | None = None


def _submit_files() -> None:
    shutil.copy("further.csv", "lab/inbox/valid.csv")
    Path("lab/inbox/invalid.csv").write_text("speaker,minute,clicks\nA,1,-1\n")


def _damage_lab() -> None:
    shutil.rmtree("lab/population/000003")
    Path("lab/population/000002/sources/1.csv").write_bytes(b"")
    Path("lab/cases/2027-001/result.json").write_bytes(b"")
    Path("lab/current.json").unlink()


def _use_fastest_model() -> None:
    settings_path = Path("lab/clicklr.toml")
    settings_path.write_text(f'{settings_path.read_text()}\nmodels = ["poisson-gamma"]\n')


_PROMOTE = f"promote lab {FORMAT_1_RUN} --reason test"
SCENARIOS = {
    "migration": Scenario(_PROMOTE),
    "ingest": Scenario("ingest lab further.csv", (_PROMOTE,)),
    "recalibrate": Scenario("recalibrate lab", (_PROMOTE,), _use_fastest_model),
    "case": Scenario(
        "compare lab control.csv recovered.csv --case new",
        ("recalibrate lab", "promote lab 00002-default-* --reason test"),
    ),
    "erasure": Scenario(
        f"withdraw lab {SPEAKER} --reason test --erase",
        ("withdraw lab synthetic-11-0006 --reason test --erase",),
        allowed_codes=frozenset({"unfinished_erasure"}),
        erased_text=SPEAKER,
    ),
    "tick": Scenario("tick lab --settle 0", (_PROMOTE,), lambda: (_use_fastest_model(), _submit_files())),
    "acknowledge": Scenario(
        "acknowledge lab --reason test",
        (_PROMOTE,),
        _damage_lab,
        frozenset(
            {"unfinished_acknowledgement", "missing_version", "missing_case", "missing_file", "damaged_file"}
        ),
    ),
}


def run_in_child(directory: Path, function: Callable[[], int | None]) -> int:
    """Call `function` in a forked process in `directory`, and return its exit status."""
    if process_id := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    try:
        os.chdir(directory)
        os._exit(function() or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(70)


def run_silently(command: str) -> int:
    arguments = [next(Path("lab/runs").glob(word)).name if "*" in word else word for word in command.split()]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return run_command(arguments)


def run_with_write_hook(command: str, on_write: Callable[[int], None]) -> int:
    """Run `command`, and call `on_write` with the number of each change to the lab, just before it."""
    write_counter, lab = count(1), str(Path("lab").resolve())

    def handle_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in WRITE_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            path = str(arguments[0])  # shutil.rmtree passes names relative to a directory descriptor.
            if (path.startswith(lab) or not Path(path).is_absolute()) and not path.endswith(".lock"):
                on_write(next(write_counter))

    sys.addaudithook(handle_event)
    return run_silently(command)


def run_until_write(command: str, last_write_number: int) -> int:
    def kill_process(write_number: int) -> None:
        if write_number == last_write_number:
            os.kill(os.getpid(), signal.SIGKILL)

    return run_with_write_hook(command, kill_process)


def describe_visible_state() -> frozenset[tuple[str, int]]:
    """Identify the lab's files, except for the content of staging paths and drafts."""
    state = set()
    for path in Path("lab").rglob("*"):
        visible_path, separator, _ = re.split(r"(\.staged-|\.amended-|$)", str(path), maxsplit=1)
        if separator:
            state.add((visible_path + separator, 0))
        elif path.is_file():
            state.add((visible_path, path.stat().st_mtime_ns))
    return frozenset(state)


def write_state_changes(command: str, output_path: Path) -> None:
    """Write, for each write of `command`, whether the visible state differs from that at the last write."""
    states: list[object] = [None]
    run_with_write_hook(command, lambda _: states.append(describe_visible_state()))
    output_path.write_text(json.dumps([before != after for before, after in pairwise(states)]))


def summarize_lab() -> dict[str, Any]:
    """Describe the lab's content, without the times and record counts that a repeated command changes."""
    status, history = clicklr.status("lab"), clicklr.history("lab")
    return {
        "digest": history.versions[-1]["digest"],
        "headline": status.systems["default"].headline,
        "runs": [(run["status"], run["headline"]) for run in history.runs],
        "cases": [(case["case"], case["log10_lr"]) for case in history.cases],
        "inbox": sorted(path.name.partition("_")[2] for path in Path("lab/inbox").glob("[ar]*/*")),
    }


def prepare_template(scenario: Scenario, template: Path) -> None:
    shutil.unpack_archive(FORMAT_1_ARCHIVE, template)
    with chdir(template):
        for command in scenario.setup_commands:
            assert run_silently(command) in (0, 3), command
        scenario.prepare_files()


def run_uninterrupted(scenario: Scenario, directory: Path) -> dict[str, Any]:
    """Return the expected summary. This runs in the parent, so that the children inherit its imports."""
    with chdir(directory):
        assert run_silently(scenario.command) in (0, 2, 3)
        assert clicklr.verify("lab").ok
        return summarize_lab()


def check_recovery(scenario: Scenario, expected_summary: dict[str, Any]) -> None:
    errors = clicklr.verify("lab").errors
    assert {problem.code for problem in errors} <= scenario.allowed_codes, errors
    run_silently(scenario.command)
    assert not (errors := clicklr.verify("lab").errors), errors
    assert (summary := summarize_lab()) == expected_summary, (summary, expected_summary)
    if scenario.erased_text:
        paths = (path for path in Path("lab").rglob("*") if path.is_file())
        assert not [path for path in paths if scenario.erased_text.encode() in path.read_bytes()]


def run_scenario(scenario: Scenario, directory: Path, *, kill_at_all_writes: bool) -> tuple[str, bool]:
    """Return a line of results, and whether the lab recovered from every kill."""
    template, trial, changes_path = directory / "template", directory / "trial", directory / "changes.json"

    def reset_trial() -> Path:
        shutil.rmtree(trial, ignore_errors=True)
        return template.copy(trial)

    prepare_template(scenario, template)
    expected_summary = run_uninterrupted(scenario, reset_trial())
    assert run_in_child(reset_trial(), partial(write_state_changes, scenario.command, changes_path)) == 0
    is_new_state = json.loads(changes_path.read_text())
    kill_points = [number for number, is_new in enumerate(is_new_state, 1) if is_new or kill_at_all_writes]
    failed_writes = [
        number
        for number in kill_points
        if run_in_child(reset_trial(), partial(run_until_write, scenario.command, number)) != -signal.SIGKILL
        or run_in_child(trial, partial(check_recovery, scenario, expected_summary))
    ]
    line = f"{len(is_new_state):4} writes, {len(kill_points):4} kills, failed: {failed_writes or 'none'}"
    return line, bool(kill_points) and not failed_writes


def main() -> int:
    names = [name for name in sys.argv[1:] if name != "--all"] or list(SCENARIOS)
    # One core means no worker processes, which would outlive a killed command.
    vars(os)["process_cpu_count"] = lambda: 1
    # No command is running when the parent forks, so the libraries' threads are idle.
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
    if names != ["migration"]:  # The test suite runs this scenario, which needs no numerical library.
        run_report = import_module("clicklr.services.run_report")
        vars(run_report)["render_run_report"] = lambda *args, **kwargs: {"report.html": b""}
    failure_count = 0
    for name in names:
        with TemporaryDirectory() as directory:
            line, has_passed = run_scenario(
                SCENARIOS[name], Path(directory), kill_at_all_writes="--all" in sys.argv
            )
        print(f"{name:12} {line}", flush=True)
        failure_count += not has_passed
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
