"""The name of the installed release, as stored files and Dask workers report it."""

lazy from importlib.metadata import version


def get_release_name() -> str:
    """Return the distribution name and version, such as "clicklr 0.1.0"."""
    return f"clicklr {version('clicklr')}"
