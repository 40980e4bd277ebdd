"""Retries of file operations that fail briefly, because of a network share or a virus scanner."""

import errno
from collections.abc import Callable

lazy import tenacity

from clicklr.schemas.errors import TRANSIENT_ERRNOS

MAX_ATTEMPTS = 7
FIRST_DELAY_SECONDS = 0.05
"""Each further delay is twice as long, so all of them take about three seconds."""

# Windows and SMB report a file that another program has open as a permission error.
_RETRYABLE_ERRNOS = TRANSIENT_ERRNOS | {errno.EACCES, errno.EPERM}


def _is_retryable(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _RETRYABLE_ERRNOS


def call_with_retries[**P, R](operation: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call the idempotent `operation`, and retry it with exponential backoff after a retryable OSError."""
    try:
        return operation(*args, **kwargs)  # The first attempt does not pay for importing tenacity.
    except OSError as error:
        if not _is_retryable(error):
            raise
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_retryable),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=FIRST_DELAY_SECONDS),
        reraise=True,
    )
    return retrying(operation, *args, **kwargs)
