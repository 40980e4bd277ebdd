"""Classification and formatting of exceptions in unattended jobs."""

import traceback

from clicklr.schemas.errors import TRANSIENT_ERRNOS, ClicklrError


def is_transient_error(error: Exception) -> bool:
    """Return whether `error` is an I/O error that a retry can resolve."""
    if isinstance(error, ClicklrError):  # Readers report an I/O error as a problem of the file being read.
        return all(problem.code == "transient_io_error" for problem in error.problems)
    return isinstance(error, OSError) and error.errno in TRANSIENT_ERRNOS


def format_error(error: Exception) -> str:
    """Return the message of an expected `error`, or the traceback of an unexpected one.

    The text can contain speaker ids, so write it only to the lab or the terminal.
    """
    if isinstance(error, ClicklrError | OSError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()
