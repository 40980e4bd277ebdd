"""The step runner: a service calls each step through `run_step`, and a flow turns these into tasks."""

from collections.abc import Callable
from contextvars import ContextVar
from operator import call
from typing import Protocol


class StepRunner(Protocol):
    """Callable that runs `function(*args, **kwargs)` and returns its value."""

    def __call__[**P, R](self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...


step_runner: ContextVar[StepRunner] = ContextVar("step_runner", default=call)
"""The active runner. Replace it for a block of code with `with step_runner.set(runner):`."""


def run_step[**P, R](function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call `function(*args, **kwargs)` through the active `step_runner`."""
    return step_runner.get()(function, *args, **kwargs)
