"""The command that processes the inbox once."""

from typing import Annotated

import typer
from typer import Option

from clicklr.cli.options import JsonOption, LabArgument, PrefectOption
from clicklr.cli.output import print_result
from clicklr.schemas.errors import ClicklrError, InputError, RefusalError
from clicklr.storage.inbox.scanning import DEFAULT_SETTLE_SECONDS
lazy from clicklr.flows.runner import run_as_flow
lazy from clicklr.services.inbox.tick import format_tick
lazy from clicklr.services.inbox.tick import tick as run_tick

app = typer.Typer()

SettleOption = Annotated[
    int, Option(metavar="SECONDS", min=0, help="Time for which a file must be unchanged before its ingest.")
]


@app.command()
def tick(
    lab: LabArgument,
    settle: SettleOption = DEFAULT_SETTLE_SECONDS,
    prefect: PrefectOption = False,
    as_json: JsonOption = False,
) -> None:
    """Ingest the inbox, then recalibrate each changed system."""
    result = run_as_flow(run_tick, lab, settle=settle) if prefect else run_tick(lab, settle=settle)
    print_result(result, format_tick(result), as_json=as_json)
    if result.status == "failed":
        raise typer.Exit(ClicklrError.exit_status)
    if result.status == "held":
        raise typer.Exit(RefusalError.exit_status)
    if result.rejected:
        raise typer.Exit(InputError.exit_status)
