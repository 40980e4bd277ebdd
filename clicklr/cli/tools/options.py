"""Options that several tools share."""

from pathlib import Path
from typing import Annotated

from typer import Option

MapOption = Annotated[
    Path | None,
    Option("--map", metavar="FILE", help="Table of file, label, speaker and attributes such as session."),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the output file if it exists.")]
