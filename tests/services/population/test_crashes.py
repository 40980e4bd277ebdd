"""A lab stays consistent when a process is killed, a write fails, or ingests run concurrently."""

import json
import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

import clicklr

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(os, "fork"), reason="faults are injected in forked processes"),
]

STRIDE = int(os.environ.get("CRASH_STRIDE", "8"))
"""Number of file system changes between two kill points. 1 tests every change."""


@pytest.fixture(scope="module")
def run_with_faults():
    """Return a function that runs `job_groups` with fault_injection.py and returns the exit statuses."""
    command = [sys.executable, Path(__file__).with_name("fault_injection.py")]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as process:

        def run_jobs(jobs):
            print(json.dumps(jobs, default=str), file=process.stdin, flush=True)
            for line in process.stdout:
                assert "Traceback" not in line
                if line.startswith("["):
                    return json.loads(line)
            pytest.fail("fault_injection.py exited without a response")

        yield lambda *job_groups: [status for jobs in job_groups for status in run_jobs(jobs)]
        process.communicate()


def copy_lab(builder, copy_count):
    return [builder.lab.copy(builder.directory / f"copy-{index}") for index in range(copy_count)]


def test_killed_ingest_is_atomic(builder, run_with_faults):
    builder.ingest("a,1,2")
    files, labs = [builder.write_wide("b,3"), builder.write_wide("c,4")], copy_lab(builder, 32 // STRIDE)
    statuses = run_with_faults(
        *(
            [{"command": ["ingest", lab, *files], "kill_at_write": STRIDE * number}]
            for number, lab in enumerate(labs, 1)
        )
    )
    assert (statuses[0], statuses[-1]) == (-9, 0)
    for lab, status in zip(labs, statuses, strict=True):
        builder.lab = lab
        assert clicklr.verify(lab).ok
        assert len(builder.read_counts()) in ((3,) if status == 0 else (1, 3))
        assert builder.ingest("d,5").speakers in (2, 4)
        assert not list(lab.rglob(".staged-*"))


def test_killed_erasure_is_completed_by_retry(builder, run_with_faults):
    clicklr.ingest(builder.lab, builder.write_file("speaker\tMin.1\nZoe9\t1\nbob\t2\n", "Zoe9.tsv"))
    stride = 3 * STRIDE - 2
    labs = copy_lab(builder, 120 // stride)
    arguments = ["Zoe9", "--reason", "Consent", "--erase"]
    statuses = run_with_faults(
        *(
            [{"command": ["withdraw", lab, *arguments], "kill_at_write": stride * number}]
            for number, lab in enumerate(labs, 1)
        )
    )
    assert (statuses[0], statuses[-1]) == (-9, 0)
    for lab in labs:
        builder.lab = lab
        assert all(problem.code == "unfinished_erasure" for problem in clicklr.verify(lab).errors)
        clicklr.withdraw(lab, "Zoe9", reason="Consent", erase=True)
        assert clicklr.verify(lab).ok
        assert builder.read_counts(version=1) == {("bob", "1"): [2]}
        assert not any(b"Zoe9" in data for data in builder.read_files().values())


def test_failed_write_leaves_lab_unchanged(builder, run_with_faults):
    builder.ingest("a,1,2")
    original_files = builder.read_files()
    command = ["ingest", builder.lab, builder.write_wide(*(f"speaker {index},1" for index in range(2000)))]
    statuses = run_with_faults(*([{"command": command, "max_file_bytes": size}] for size in (0, 100, 20_000)))
    assert statuses == [1, 1, 1]
    assert builder.read_files() == original_files


def test_concurrent_ingests_into_new_lab_all_commit(builder, run_with_faults):
    files = [builder.write_wide(f"s{index},{index}", "all,1") for index in range(8)]
    assert run_with_faults([{"command": ["ingest", builder.lab, file]} for file in files]) == [0] * 8
    assert clicklr.verify(builder.lab).versions == 8
    assert builder.read_counts() == {(f"s{index}", "1"): [index] for index in range(8)} | {("all", "1"): [1]}
