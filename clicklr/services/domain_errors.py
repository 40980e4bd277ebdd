"""Translation of lr_core's errors into clicklr's."""

from collections.abc import Iterator
from contextlib import contextmanager

from clicklr.schemas.errors import InputError
from lr_core.errors import DomainError


@contextmanager
def translate_domain_errors() -> Iterator[None]:
    """Re-raise a DomainError as an InputError. Usable as a context manager or as a decorator."""
    try:
        yield
    except DomainError as error:
        raise InputError(str(error), code="domain_error") from None
