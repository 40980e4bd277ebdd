"""The pool of worker processes."""

import os
import subprocess
import sys
import time
from operator import call

import psutil
import pytest

from clicklr.execution.processes import open_process_pool

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 60


def wait_for_worker_pid(pool):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        results = pool.map(call, [os.getpid])
        time.sleep(0.05)  # Lets the worker take the job before this thread does.
        if (pid := next(results)) != os.getpid():
            return pid
    raise TimeoutError


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_results_keep_order_and_errors_and_survive_killed_worker():
    with open_process_pool(1, ()) as pool:
        worker = psutil.Process(wait_for_worker_pid(pool))
        assert list(pool.map(abs, range(0, -200, -1))) == list(range(200))
        with pytest.raises(ValueError, match="invalid literal"):
            list(pool.map(int, ["x", "1", "y"]))
        assert wait_for_worker_pid(pool) == worker.pid
        worker.kill()
        assert list(pool.map(abs, [-1, -2, -3])) == [1, 2, 3]
    assert not worker.is_running()


def test_jobs_run_locally_if_worker_cannot_start(monkeypatch, tmp_path):
    with open_process_pool(1, ["no_such_module"]) as pool:
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with open_process_pool(1, ()) as pool:
        assert pool is None


def test_worker_exits_after_its_parent():
    script = (
        "import os, psutil; from clicklr.execution.processes import open_process_pool\n"
        "with open_process_pool(1, ()):\n"
        "    print(psutil.Process().children()[0].pid, flush=True); os._exit(0)"
    )
    pid = int(subprocess.check_output([sys.executable, "-c", script], timeout=TIMEOUT_SECONDS))
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while is_alive(pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)
