"""Errors that a user can act on, each with the exit status of its command.

A message names a function's parameter as `name=` or `name=True`, in backticks. The CLI prints that as the
corresponding flag.
"""

import errno
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

TRANSIENT_ERRNOS = frozenset(
    (
        *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENOLCK, errno.ETIMEDOUT),
        *(errno.ECONNRESET, errno.ECONNABORTED, errno.ENETDOWN, errno.ENETRESET, errno.ENETUNREACH),
        *(errno.EHOSTDOWN, errno.EHOSTUNREACH),
    )
)
"""Errors of a network share or a busy machine that a retry can resolve, unlike a full disk."""


class Problem(NamedTuple):
    """One error or warning, with its location.

    Attributes
    ----------
    message : str
        Description for the user. Its wording may change between releases.
    file : str or None
        File that the problem concerns.
    row : int or None
        Row number, as a spreadsheet shows it.
    column : str or None
        Column name or setting key.
    code : str or None
        Stable snake_case identifier of the kind of problem, for programs to branch on.
    """

    message: str
    file: str | None = None
    row: int | None = None
    column: str | None = None
    code: str | None = None

    def __str__(self) -> str:
        parts = (self.file, self.row and f"row {self.row}", self.column)
        location = ", ".join(part for part in parts if part)
        return f"{location}: {self.message}" if location else self.message


class ClicklrError(Exception):
    """Base class of clicklr's errors.

    Parameters
    ----------
    problems : str or sequence of Problem
        The problems, or the message of a single problem.
    code : str, optional
        `Problem.code` of that single problem.
    """

    exit_status: ClassVar[int] = 1

    def __init__(self, problems: str | Sequence[Problem], *, code: str | None = None) -> None:
        self.problems = (Problem(problems, code=code),) if isinstance(problems, str) else tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class InputError(ClicklrError):
    """A file, setting or argument is invalid. Nothing was stored."""

    exit_status = 2


class RefusalError(ClicklrError):
    """The request is outside the validated scope."""

    exit_status = 3


class DamageError(ClicklrError):
    """A stored file is missing or does not match its hash."""
