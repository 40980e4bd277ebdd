"""The index page and the notifications that follow a recalibration or a tick. Neither can fail it."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from clicklr.execution.errors import format_error
from clicklr.schemas.errors import ClicklrError
from clicklr.services.notifications import Failure, send_notifications
from clicklr.storage.files import write_atomically
from clicklr.storage.lab import INDEX_FILE, SETTINGS_FILE, Lab
lazy from clicklr.reporting.index_page import render_index_page
lazy from clicklr.services.system_state import read_system_states
lazy from clicklr.storage.population import load_latest_version

logger = logging.getLogger(__name__)

_active_failures: ContextVar[list[Failure] | None] = ContextVar("active_failures", default=None)


def _write_index_page(lab: Lab) -> None:
    path = lab.root / INDEX_FILE
    if not lab.ledger_store.path.exists():  # The job changed nothing, or there is no lab.
        return
    with lab.ledger_store.lock():
        inputs = (lab.ledger_store.read_bytes() or b"") + (lab.root / SETTINGS_FILE).read_bytes()
        state_hash = hashlib.sha256(inputs).hexdigest()
        with suppress(FileNotFoundError):
            # The hash is in the footer. Skipping a current page keeps an idle tick from importing Jinja.
            if state_hash.encode() in path.read_bytes():
                return
        lab.check_ledger()
        states = read_system_states(lab, lab.read_settings()).values()
        page = render_index_page(lab.root.name, load_latest_version(lab), list(states), state_hash)
        write_atomically(path, page)


def update_index_page(lab: Lab) -> None:
    """Rewrite the lab's index.html if the ledger or the settings have changed."""
    try:
        _write_index_page(lab)
    except ClicklrError, FileNotFoundError:
        pass  # The job itself reports a damaged or empty lab.
    except OSError as error:
        logger.warning("Warning: %s was not updated. %s", INDEX_FILE, error)


@contextmanager
def publish_outcomes(lab: Lab, job_name: str | None) -> Iterator[list[Failure]]:
    """After the `with` block, update the index page and send notifications. Nested blocks do neither.

    An exception is notified as a failure of `job_name`, unless that is None. The block can also append a
    failure to the yielded list.
    """
    if (outer_failures := _active_failures.get()) is not None:
        yield outer_failures
        return
    failures: list[Failure] = []
    try:
        with _active_failures.set(failures):
            yield failures
    except Exception as error:
        if job_name and not failures:
            failures.append(Failure(job_name, type(error).__name__))
        raise
    finally:
        update_index_page(lab)
        try:
            send_notifications(lab, failures[0] if failures else None)
        except Exception as error:
            logger.warning("Warning: notifications were not sent. %s", format_error(error))
