"""The commands that need no existing lab."""

import typer

from clicklr.cli.tools import audit, calculator, convert, count, demo, evaluate, interval, simulate

app = typer.Typer()
for command_module in (audit, count, convert, evaluate, interval, calculator, simulate, demo):
    app.add_typer(command_module.app)
