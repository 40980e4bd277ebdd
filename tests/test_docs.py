"""Checks of the manual and of the public API's docstrings."""

import inspect
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer

import clicklr
from clicklr.cli import app
from clicklr.schemas.run_tables import RUN_TABLES
from clicklr.schemas.settings import ReportSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")])
COMMANDS = typer.main.get_command(app).commands


def find_examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", list(filter(find_examples, PAGES)), ids=lambda page: f"{page.parent.name}/{page.name}"
)
def test_examples_run(page, tmp_path, monkeypatch, cli):
    """Commands run in this process, which saves their imports. Other shell lines run in bash."""
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    for language, code in find_examples(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), {})
            continue
        for script in re.split(r"^(clicklr .*)\n", code.replace("\\\n", ""), flags=re.MULTILINE):
            if script.startswith("clicklr "):
                output = cli(*shlex.split(script)[1:])
                assert output.status == 0, f"{script}\n{output.out}{output.err}"
            elif script:
                subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True)


def test_link_targets_exist():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


@pytest.mark.parametrize("name", COMMANDS)
def test_reference_lists_command_and_flags(name):
    rows = dict(re.findall(r"^\| `(\w+)(.*)", (ROOT / "docs" / "commands.md").read_text(), re.MULTILINE))
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts if flag.startswith("--")}
    assert flags - {"--json"} == set(re.findall(r"--[a-z-]+", rows[name]))
    assert name in clicklr.__all__


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", {*Settings.model_fields, *ReportSettings.model_fields} - {"systems"}),
        ("files.md", set(RUN_TABLES)),
    ],
)
def test_reference_lists_settings_and_tables(page, names):
    assert not names - set(re.findall(r"`\[?(\w+)\]?`", (ROOT / "docs" / page).read_text()))


@pytest.mark.parametrize("name", [name for name in clicklr.__all__ if name.islower()])
def test_public_function_documents_parameters_and_result(name):
    """ruff checks the sections that a docstring has. This test requires the sections."""
    function = getattr(clicklr, name)
    docstring, signature = inspect.getdoc(function), inspect.signature(function)
    labels = re.findall(r"^([\w, ]+) : ", docstring, re.MULTILINE)
    assert not set(signature.parameters) - {part for label in labels for part in label.split(", ")}
    assert signature.return_annotation is None or "\nReturns\n-------\n" in docstring
