"""The exception type of `lr_core`."""


class DomainError(ValueError):
    """An argument is outside the domain of a statistical method. The message is shown to the user."""
