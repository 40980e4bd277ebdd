"""Run a service function inside a flow run, for `--prefect` or for a deployment."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import State, flow
from prefect.runtime import deployment
from prefect.states import Failed

from clicklr.execution.errors import format_error
from clicklr.flows.connection import connect_to_server
from clicklr.flows.states import create_failed_state, create_final_state, publish_metrics
from clicklr.flows.tasks import use_prefect_tasks
from clicklr.schemas.errors import ClicklrError
from clicklr.services.inbox.tick import TickResult
from clicklr.services.notifications import Failure
from clicklr.services.outcomes import publish_outcomes
from clicklr.storage.inbox.log import write_log_entry
from clicklr.storage.lab import Lab

FLOW_OPTIONS: dict[str, Any] = {"persist_result": False, "log_prints": False, "retries": 0}
"""Options of every flow. Results and printed text can name speakers, so Prefect must store neither."""


def run_as_flow[R](service: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call `service(*args, **kwargs)` in a flow run, and return or raise as the direct call would."""
    results: list[R] = []
    errors: list[Exception] = []

    def call_service() -> State[Any]:
        try:
            with use_prefect_tasks():
                results.append(service(*args, **kwargs))
        except Exception as error:
            errors.append(error)
            return create_failed_state(error, log_path=None)
        publish_metrics(results[0])
        return create_final_state(results[0])

    with connect_to_server():
        try:
            flow(name=f"clicklr-{service.__name__}", **FLOW_OPTIONS)(call_service)(return_state=True)
        except Exception as error:
            # If the server fails after `service` has finished, the outcome is in the lab and still valid.
            if not (results or errors):
                raise ClicklrError(f"Prefect could not start the flow: {error}") from error
    if errors:
        raise errors[0]
    return results[0]


def run_deployment(service: Callable[..., object], lab: Path, /, *args: Any, **kwargs: Any) -> State[Any]:
    """Call `service(lab, *args, **kwargs)` from a flow, and log its errors and warnings in the lab."""
    if deployment.id and not lab.is_absolute():
        # A worker runs in a temporary directory, and a lab created there would be deleted with it.
        return Failed(message="`lab` must be an absolute path. Set CLICKLR_LAB before `prefect deploy`.")
    with publish_outcomes(Lab(lab.resolve()), service.__name__) as failures:
        try:
            with use_prefect_tasks():
                result = service(lab, *args, **kwargs)
        except Exception as error:
            log_path = _write_log_or_stderr(lab, service.__name__, f"Failed: {format_error(error)}")
            failures.append(Failure(service.__name__, type(error).__name__, log_path))
            return create_failed_state(error, log_path)
    if isinstance(result, TickResult) and result.log is None:
        print(*result.problems, sep="\n", file=sys.stderr)
    if warnings := getattr(result, "warnings", None):
        _write_log_or_stderr(lab, service.__name__, "\n".join(f"Warning: {warning}" for warning in warnings))
    publish_metrics(result)
    return create_final_state(result)


def _write_log_or_stderr(lab: Path, job_name: str, text: str) -> Path | None:
    """Write `text` to the log of `lab` and return the entry's path, or else print it and return None."""
    with suppress(OSError):
        if Lab.exists(lab):
            return write_log_entry(Lab(lab), job_name, text)
    print(text, file=sys.stderr)
    return None
