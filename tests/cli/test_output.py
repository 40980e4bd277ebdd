"""JSON output, flag translation and the options of the root command."""

import inspect
import json
import math
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import typer

import clicklr
from clicklr.cli import app
from clicklr.cli.flags import flag_names, map_parameters_to_flags, translate_parameters
from clicklr.cli.output import print_json, print_result

CLI_ONLY_PARAMETERS = {
    "withdraw": {"yes"},  # Only the CLI prompts.
    "diff": {"show_all"},  # The API returns every change.
    "compare": {"more_controls"},  # The API takes a list as `control`.
    "count": {"as_list"},  # The API has `list_tiers`.
}
ROOT_COMMAND = typer.main.get_command(app)


@dataclass
class ExampleResult:
    path: Path
    values: tuple[float, ...]
    errors: dict[str, list[clicklr.Problem]]


def test_json_has_objects_for_named_tuples_and_null_for_non_finite_numbers(capsys):
    problem = clicklr.Problem("is blank", "a.csv", 2, "uh", "blank")
    print_json(ExampleResult(Path("\udcff.csv"), (0.1, np.float64("nan"), math.inf), {"a": [problem]}))
    assert json.loads(capsys.readouterr().out) == {
        "path": "\udcff.csv",
        "values": [0.1, None, None],
        "errors": {
            "a": [{"message": "is blank", "file": "a.csv", "row": 2, "column": "uh", "code": "blank"}]
        },
    }


def test_text_output_escapes_control_characters(capsys):
    print_result(None, "a\x1b[2J\nb", as_json=False, warnings=["c\r"])
    assert capsys.readouterr() == ("a\\x1b[2J\nb\n", "Warning: c\\r\n")


@pytest.mark.parametrize(
    ("command_name", "message", "expected"),
    [
        ("ingest", "`replace=True` needs `reason=`.", "--replace needs --reason."),
        ("ingest", '`time_base="clock"`', '--time-base "clock"'),
        ("ingest", "`speakers=`", "--speakers"),
        ("export", "`speakers=`", "--speaker"),
        ("withdraw", "`speakers=`", "SPEAKER"),
        ("compare", "`exclude_speakers=`", "--exclude-speaker"),
        ("tick", "`exhaustive=True`", "--exhaustive"),
        (
            "recalibrate",
            "`channel=studio`, `features`, `seed = 1`",
            "`channel=studio`, `features`, `seed = 1`",
        ),
    ],
)
def test_parameters_are_translated_to_flags_of_command(command_name, message, expected):
    with flag_names.set(map_parameters_to_flags(ROOT_COMMAND, command_name)):
        assert translate_parameters(message) == expected


def test_error_names_flag_in_cli_and_parameter_in_api(cli, tmp_path):
    output = cli("simulate", tmp_path / "out.csv", "--day-sd", 3, "--json")
    assert output.status == 2
    assert output.err == "--day-sd must be from 0 to 2; got 3.0.\n"
    assert output.json["errors"][0]["message"] == output.err.strip()
    with pytest.raises(clicklr.InputError, match=r"^`day_sd=` must be"):
        clicklr.simulate(tmp_path / "out.csv", day_sd=3)


def test_every_parameter_in_a_message_has_a_flag():
    known_names = {
        parameter.name for command in ROOT_COMMAND.commands.values() for parameter in command.params
    }
    package_directory = Path(clicklr.__file__).parent
    references = {
        (path.name, name)
        for path in package_directory.rglob("*.py")
        for name in re.findall(r"`(\w+)=(?:True)?`", path.read_text())
    }
    assert {(file, name) for file, name in references if name not in {*known_names, "name"}} == set()


@pytest.mark.slow
@pytest.mark.parametrize("command_name", ROOT_COMMAND.commands)
def test_command_parameters_have_names_of_api_parameters(command_name):
    cli_names = {parameter.name for parameter in ROOT_COMMAND.commands[command_name].params}
    api_names = set(inspect.signature(getattr(clicklr, command_name)).parameters)
    assert cli_names - CLI_ONLY_PARAMETERS.get(command_name, set()) - {"as_json", "prefect"} <= api_names


def test_version_option_prints_installed_version(cli):
    output = cli("--version")
    assert (output.status, output.out) == (0, f"clicklr {version('clicklr')}\n")


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from clicklr.cli import run_command; run_command(['--help']); "
        "sys.exit(sorted({'numpy', 'pandas', 'prefect', 'pydantic_core'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
