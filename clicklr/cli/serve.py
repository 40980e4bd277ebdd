"""The command that runs ticks on a schedule."""

import sys
from typing import Annotated

import typer
from typer import Option

from clicklr.cli.inbox import SettleOption
from clicklr.cli.options import JsonOption, LabArgument
from clicklr.cli.output import print_result
from clicklr.storage.inbox.scanning import DEFAULT_SETTLE_SECONDS
lazy from clicklr.flows.serve import ScheduleInfo
lazy from clicklr.flows.serve import serve as serve_lab

app = typer.Typer()


def _format_schedule(info: ScheduleInfo) -> str:
    lines = [f"Prefect UI: {info.ui}"]
    if info.login_file:
        lines.append(f"Its password is the entire content of {info.login_file}")
    lines.append(f'Ingesting files from {info.inbox} now, and then at "{info.cron}" ({info.timezone}).')
    lines.append("Press Ctrl-C to stop.")
    return "\n".join(lines)


@app.command()
def serve(
    lab: LabArgument,
    cron: Annotated[str, Option(metavar="EXPR", help="Cron expression of the schedule.")] = "*/15 * * * *",
    timezone: Annotated[str, Option(metavar="ZONE", help="Time zone of --cron.")] = "UTC",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Port of the local server, if it is free.")
    ] = 4200,
    settle: SettleOption = DEFAULT_SETTLE_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Run `tick` on a schedule.

    This starts a local Prefect server, unless PREFECT_API_URL names one.
    """

    def print_schedule(info: ScheduleInfo) -> None:
        print_result(info, _format_schedule(info), as_json=as_json)
        sys.stdout.flush()

    serve_lab(lab, cron=cron, timezone=timezone, port=port, settle=settle, on_ready=print_schedule)
