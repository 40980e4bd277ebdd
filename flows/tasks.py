"""Steps as Prefect tasks.

Prefect receives a step's name and the type of its exception, but no argument, return value or error message.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.states import Failed
lazy from prefect_dask.client import PrefectDaskClient

from clicklr.execution.cluster import client_factory
from clicklr.execution.errors import is_transient_error
from clicklr.execution.steps import step_runner

RETRY_DELAY_SECONDS = [2.0, 10.0, 60.0]


def run_as_task[**P, R](function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call `function(*args, **kwargs)` in a task that retries after a transient I/O error."""
    # Values pass through the closure, because Prefect hashes, traverses and stores a task's own values.
    results: list[R] = []
    errors: list[Exception] = []

    def call_function() -> State[Any] | None:
        try:
            results.append(function(*args, **kwargs))
        except Exception as error:
            errors.append(error)
            return Failed(message=type(error).__name__)
        return None

    Task(
        call_function,
        name=function.__name__,
        cache_policy=NO_CACHE,
        persist_result=False,
        log_prints=False,
        retries=len(RETRY_DELAY_SECONDS),
        retry_delay_seconds=RETRY_DELAY_SECONDS,
        retry_condition_fn=lambda task, task_run, state: bool(errors) and is_transient_error(errors[-1]),
    )(return_state=True)
    if results:
        return results[0]
    raise errors[-1]


def _create_dask_client(address: str, **options: Any) -> PrefectDaskClient:
    """Connect through prefect-dask. Jobs remain ordinary Dask tasks inside their step's Prefect task.

    As Prefect tasks they would cost 0.2 s each, and every worker would need the server's credentials.
    """
    return PrefectDaskClient(address, **options)  # type: ignore[no-untyped-call]


@contextmanager
def use_prefect_tasks() -> Iterator[None]:
    """Run each step as a task, and connect to Dask through prefect-dask, within the `with` block."""
    with step_runner.set(run_as_task), client_factory.set(_create_dask_client):
        yield
