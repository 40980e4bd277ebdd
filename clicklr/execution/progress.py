"""What a command shows on stderr while it works: progress on a terminal, and no warnings of libraries."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

lazy from rich.console import Console
lazy from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn, track

from clicklr.execution.steps import step_runner


@cache
def _get_console() -> Console:
    """Return the one console of all displays, so that a progress bar can appear below its step."""
    return Console(stderr=True)


def track_progress[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Iterate over `items`, with a progress bar if stderr is a terminal."""
    if sys.stderr.isatty():
        items = track(items, description, total=total, console=_get_console(), transient=True)
    return iter(items)


def _run_with_spinner[**P, R](function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=_get_console(), transient=True, redirect_stdout=False) as progress:
        progress.add_task(function.__name__.replace("_", " ").strip().capitalize())
        return function(*args, **kwargs)


@contextmanager
def configure_terminal() -> Iterator[None]:
    """Show each step on a terminal, and hide the warnings of libraries unless PYTHONWARNINGS is set."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        # Without any handler, the logging module prints every library's warnings.
        logging.getLogger().addHandler(logging.NullHandler())
        logging.getLogger("clicklr").addHandler(logging.StreamHandler())
        logging.getLogger("clicklr").propagate = False
    with step_runner.set(_run_with_spinner if sys.stderr.isatty() else step_runner.get()):
        yield
