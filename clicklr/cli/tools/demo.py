"""The command that creates a demonstration lab."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from clicklr.cli.options import JsonOption
from clicklr.cli.runs import print_recalibration
lazy from clicklr.services.tools.demo import demo as create_demo_lab

app = typer.Typer()


@app.command()
def demo(
    lab: Annotated[Path, Argument(metavar="[LAB]", help="A new directory.")] = Path("demo-lab"),
    as_json: JsonOption = False,
) -> None:
    """Create a synthetic lab and recalibrate it."""
    print_recalibration(create_demo_lab(lab), as_json=as_json)
