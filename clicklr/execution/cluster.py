"""Execution of jobs on a Dask cluster."""

import asyncio
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits
lazy import distributed
lazy from distributed.comm.core import CommClosedError

from clicklr.schemas.errors import ClicklrError, InputError
from clicklr.schemas.release import get_release_name
from lr_core import METHOD_VERSION

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60
"""Maximum time for which a cluster may have no workers. It is long enough to start or replace one."""
_POLL_INTERVAL_SECONDS = 1
_RUN_LOCALLY_HINT = "To run on this machine only, remove dask_scheduler from clicklr.toml."

client_factory: ContextVar[Callable[..., Any] | None] = ContextVar("client_factory", default=None)
"""Replacement for `distributed.Client`, with the same signature. A flow sets it to use prefect-dask."""


@cache
def _get_release_id() -> str:
    return f"{get_release_name()} (method {METHOD_VERSION})"


def _unpickle_on_worker(client_release_id: str, payload: bytes) -> Any:
    """Unpickle `payload` if this worker has the same release of clicklr as the client."""
    if client_release_id != _get_release_id():
        raise ClicklrError(
            f"A Dask worker has {_get_release_id()}, but the client has {client_release_id}. "
            "Install the same release on every machine.",
            code="dask_release_mismatch",
        )
    return pickle.loads(payload)


def _run_job(client_release_id: str, function: Callable[[Any], Any], payload: bytes) -> Any:
    job = _unpickle_on_worker(client_release_id, payload)
    threadpool_limits(1)  # The summation order must be the same as in a local run.
    return function(job)


@dataclass(frozen=True)
class DaskCluster:
    address: str
    client: Any

    def map[J, R](self, function: Callable[[J], R], jobs: Iterable[J]) -> Iterator[R]:
        """Yield `function(job)` for each of `jobs` in order, with at most two pending jobs per thread."""
        # Unlike scattered data, a task's result is sent once and is recomputed if its worker dies.
        function_future = self._submit_task(_unpickle_on_worker, pickle.dumps(function))
        futures = (self._submit_task(_run_job, function_future, pickle.dumps(job)) for job in jobs)
        pending_futures = deque(islice(futures, 2 * self.wait_for_workers()))
        while pending_futures:
            result = self._fetch_result(pending_futures.popleft())
            pending_futures.extend(islice(futures, 1))
            yield result

    def _submit_task(self, function: Callable[..., Any], *args: Any) -> Any:
        # Callers pickle `args`, because Dask would search tuples for tasks and keys.
        return self.client.submit(function, _get_release_id(), *args, key=f"clicklr-{uuid.uuid4().hex}")

    def wait_for_workers(self) -> int:
        """Block until the cluster has a worker, and return its total thread count."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not (thread_count := sum(self.client.nthreads().values())):
            if time.monotonic() > deadline:
                raise ClicklrError(
                    f"The Dask cluster at {self.address} has had no workers for {WORKER_TIMEOUT_SECONDS} s. "
                    f"Start one with `dask worker {self.address}`. {_RUN_LOCALLY_HINT}",
                    code="dask_no_workers",
                )
            time.sleep(_POLL_INTERVAL_SECONDS)
        return thread_count

    def _fetch_result(self, future: Any) -> Any:
        """Wait for `future` while the cluster has workers.

        `future.result()` blocks indefinitely without workers, and its timeout aborts a running transfer.
        """

        async def await_future() -> Any:
            return await future

        transfer = asyncio.run_coroutine_threadsafe(await_future(), self.client.loop.asyncio_loop)
        try:
            while not wait([transfer], _POLL_INTERVAL_SECONDS).done:
                self.wait_for_workers()
            return transfer.result()
        except distributed.KilledWorker:
            raise ClicklrError(
                f"Several Dask workers died on the same job. They may need more memory. {_RUN_LOCALLY_HINT}",
                code="dask_worker_killed",
            ) from None
        finally:
            transfer.cancel()

    def check_installations(self) -> None:
        """Check that the workers and the scheduler can import clicklr; Dask's error would not name it."""
        specs_by_node = self.client.run(find_spec, "clicklr", on_error="ignore")
        specs_by_node["the scheduler"] = self.client.run_on_scheduler(find_spec, "clicklr")
        for node, spec in specs_by_node.items():
            if spec is None:
                raise ClicklrError(
                    f"Install {_get_release_id()} on the Dask cluster. It is missing from {node}.",
                    code="dask_release_mismatch",
                )


def _create_client(address: str) -> Any:
    try:
        factory = client_factory.get() or distributed.Client
        return factory(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise InputError(
            'dask_scheduler needs the dask extra: run `pip install ".[dask]"` in the checkout. '
            f"{_RUN_LOCALLY_HINT}",
            code="missing_extra",
        ) from None
    except ValueError:
        raise InputError(
            f'dask_scheduler must be an address such as tcp://HOST:8786; got "{address}".',
            code="invalid_settings",
        ) from None
    except OSError:
        raise ClicklrError(
            f"The Dask scheduler at {address} does not respond. {_RUN_LOCALLY_HINT}", code="dask_unreachable"
        ) from None


@contextmanager
def connect_to_cluster(address: str) -> Iterator[DaskCluster]:
    """Connect to the scheduler at `address`, and yield the cluster when it is ready to run jobs."""
    client = _create_client(address)
    try:
        cluster = DaskCluster(address, client)
        cluster.wait_for_workers()
        cluster.check_installations()
        yield cluster
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ClicklrError(
            f"The connection to the Dask scheduler at {address} was lost. {_RUN_LOCALLY_HINT}",
            code="dask_unreachable",
        ) from None
    finally:
        client.close()
