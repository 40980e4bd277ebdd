"""Worker processes for jobs that hold the GIL, such as fits to small arrays and plots.

Unlike `multiprocessing`, this neither forks a process that has threads nor imports the user's main script
again. The calling thread runs jobs too, so a worker that is slow to start or fails only costs time.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from threading import local

lazy from threadpoolctl import threadpool_limits

from clicklr.schemas.release import get_release_name

_RELEASE_NAME = get_release_name()
_PIPE_ERRORS = (EOFError, OSError, ValueError, pickle.UnpicklingError)


def _run_payload(payload: bytes) -> bytes:
    # Local jobs are pickled too, so that array layouts, and so rounding, do not depend on where a job ran.
    function, job = pickle.loads(payload)
    return pickle.dumps(function(job))


class _Worker:
    """A child process that runs one payload at a time. It exits when its standard input is closed."""

    def __init__(self, preloaded_modules: Sequence[str]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *preloaded_modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self.is_usable = False

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        with suppress(*_PIPE_ERRORS):
            # The installed release can change under a process that has been serving for a long time.
            self.is_usable = pickle.load(self.process.stdout) == _RELEASE_NAME

    def run(self, payload: bytes) -> bytes | None:
        """Return the pickled result of `payload`, or None if the job or the worker failed."""
        assert self.process.stdin
        assert self.process.stdout
        if self.is_usable:
            with suppress(*_PIPE_ERRORS):
                pickle.dump(payload, self.process.stdin)
                self.process.stdin.flush()
                return pickle.load(self.process.stdout)
        self.is_usable = False
        return None

    def close(self) -> None:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()


class ProcessPool:
    """Shares jobs between the calling thread and `workers`, each of which is fed by one thread."""

    def __init__(self, workers: Sequence[_Worker]) -> None:
        self._unassigned_workers = list(workers)
        self._thread_state = local()
        self.threads = ThreadPoolExecutor(len(workers), initializer=self._assign_worker)

    def _assign_worker(self) -> None:
        self._thread_state.worker = self._unassigned_workers.pop()
        self._thread_state.worker.wait_until_ready()

    def _run_on_worker(self, payload: bytes) -> bytes | None:
        return self._thread_state.worker.run(payload)

    def map[J, R](self, function: Callable[[J], R], jobs: Iterable[J]) -> Iterator[R]:
        """Start all `jobs` at once, and return an iterator over the results of `function`, in order."""
        payloads = [pickle.dumps((function, job)) for job in jobs]
        futures = [self.threads.submit(self._run_on_worker, payload) for payload in payloads]

        def iter_results() -> Iterator[R]:
            local_results: dict[int, bytes] = {}
            candidates = iter(range(len(futures)))
            try:
                for index, future in enumerate(futures):
                    while not future.done() and (candidate := next(candidates, None)) is not None:
                        if futures[candidate].cancel():  # No worker has started it.
                            local_results[candidate] = _run_payload(payloads[candidate])
                    result = local_results.pop(index) if future.cancelled() else future.result()
                    # Repeating a failed job here raises its exception with the full traceback.
                    yield pickle.loads(result or _run_payload(payloads[index]))
            finally:
                for future in futures:
                    future.cancel()

        return iter_results()


@contextmanager
def open_process_pool(worker_count: int, preloaded_modules: Sequence[str]) -> Iterator[ProcessPool | None]:
    """Start up to `worker_count` workers that import `preloaded_modules`. Yield None if none can start."""
    with ExitStack() as stack:
        workers = []
        with suppress(OSError):
            for _ in range(worker_count if sys.executable and not hasattr(sys, "frozen") else 0):
                workers.append(_Worker(preloaded_modules))
                stack.callback(workers[-1].close)
        if not workers:
            yield None
            return
        pool = ProcessPool(workers)
        stack.callback(pool.threads.shutdown, cancel_futures=True)
        for worker in workers:  # Runs first on exit, and unblocks the threads.
            stack.callback(worker.process.kill)
        yield pool


def _serve_jobs(preloaded_modules: Sequence[str]) -> None:
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    for name in preloaded_modules:
        import_module(name)
    threadpool_limits(1)
    response: object = _RELEASE_NAME
    while True:
        pickle.dump(response, output)
        output.flush()
        payload = pickle.load(sys.stdin.buffer)
        try:
            response = _run_payload(payload)
        except Exception:
            response = None


if __name__ == "__main__":
    _serve_jobs(sys.argv[1:])
