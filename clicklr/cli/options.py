"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

LabArgument = Annotated[Path, Argument(metavar="LAB", help="Lab directory.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON document.")]
PrefectOption = Annotated[bool, Option("--prefect", help="Run as a Prefect flow, with one task per step.")]
SystemOption = Annotated[
    str | None, Option("--system", metavar="NAME", help="Name of a system in the settings.")
]
RunOption = Annotated[
    str | None, Option("--run", metavar="RUN", help="Name or path of a run. By default, the current run.")
]
ReasonOption = Annotated[str, Option(metavar="TEXT", help="Reason to record in the lab's history.")]
FeaturesOption = Annotated[str | None, Option(metavar="A,B", help="Count columns.")]
MeasurementsOption = Annotated[str | None, Option(metavar="A,B", help="Real-valued columns.")]
ModelsOption = Annotated[str | None, Option(metavar="A,B", help="Model names, with the primary model first.")]


def split_names(text: str | None) -> list[str] | None:
    """Split a comma-separated option, or return None if `text` is None."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
