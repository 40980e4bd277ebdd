"""The `clicklr` command. Each command parses its arguments, calls a service and prints the result."""

import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

from clicklr.cli import casework, diff, inbox, population, runs, serve, status, tools
from clicklr.cli.flags import flag_names, map_parameters_to_flags
from clicklr.cli.output import print_json, print_to_stderr
from clicklr.execution.progress import configure_terminal
from clicklr.schemas.errors import ClicklrError, InputError, Problem
from clicklr.schemas.release import get_release_name

app = typer.Typer(
    help="Validated likelihood ratios from counts of events and words in speech.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command_module in (population, status, runs, diff, inbox, serve, casework, tools):
    app.add_typer(command_module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(get_release_name())
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments` and return the exit status."""
    root_command = typer.main.get_command(app)
    problems: Sequence[Problem]
    with flag_names.set(map_parameters_to_flags(root_command, arguments[0] if arguments else None)):
        try:
            return root_command(arguments, prog_name="clicklr", standalone_mode=False) or 0
        except ClicklrError as error:
            problems, exit_status = error.problems, error.exit_status
        except typer.TyperException as error:
            problems, exit_status = [Problem(error.format_message())], InputError.exit_status
        except OSError as error:
            problems = [Problem(error.strerror or str(error), error.filename and str(error.filename))]
            exit_status = ClicklrError.exit_status
        print_to_stderr("\n".join(map(str, problems)))
        if "--json" in arguments:
            print_json({"errors": problems})
        return exit_status


def main() -> None:
    # Imports allocate many objects and no garbage. Scanning them for cycles, here and at exit, costs 10%.
    gc.set_threshold(100_000)
    with configure_terminal():
        exit_status = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_status)
