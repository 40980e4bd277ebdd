"""Parallel execution of jobs, on local threads or processes, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from clicklr.execution.progress import track_progress
from lr_core.validation.cross_validation import Mapper
lazy from clicklr.execution.cluster import connect_to_cluster
lazy from clicklr.execution.processes import ProcessPool


@dataclass(frozen=True)
class Executor:
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
    """Parallel `map`. It yields results in order. Only a process pool submits all jobs in advance."""

    def create_mapper(self, description: str) -> Mapper:
        """Return a `Mapper` that shows a progress bar labelled `description`."""
        return lambda function, jobs, total: track_progress(self.map(function, jobs), total, description)


@contextmanager
def create_executor(
    dask_scheduler: str | None = None, process_pool: ProcessPool | None = None
) -> Iterator[Executor]:
    """Yield an executor on the Dask cluster at `dask_scheduler`, on `process_pool`, or else on threads."""
    # One job per core is faster than BLAS threads within a job, and makes the summation order reproducible.
    with threadpool_limits(1):
        if dask_scheduler:
            with connect_to_cluster(dask_scheduler) as cluster:
                yield Executor(cluster.map)
        elif process_pool:
            yield Executor(process_pool.map)
        else:
            thread_count = os.process_cpu_count() or 1
            with ThreadPoolExecutor(thread_count) as pool:
                yield Executor(partial(pool.map, buffersize=thread_count + 1))
