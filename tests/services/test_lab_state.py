"""`status`, `history`, `list_runs` and index.html of a lab with a held run."""

import re
import shutil

import pytest

import clicklr
from clicklr.execution.steps import step_runner

pytestmark = pytest.mark.slow

STRICT_SETTING = "max_cllr = 0.1\n"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Runs 1 (default) and 2 (second) are promoted, and run 3 (second) is held."""
    lab = tmp_path_factory.mktemp("state") / "<lab>"
    source = clicklr.simulate(lab.with_name("source.csv"), speakers=40, recordings=2, seed=1).out
    clicklr.ingest(lab, source, features=["uh", "um"], models=["poisson-gamma"])

    def run_step(function, *args, **kwargs):
        if function.__name__ == "write_report":
            return (args[0] / "report.html").write_text("")
        return function(*args, **kwargs)

    for line in ("[systems.second]\n", STRICT_SETTING):
        with (lab / "clicklr.toml").open("a") as file:
            file.write(line)
        with step_runner.set(run_step):
            clicklr.tick(lab, settle=0)
    return lab


@pytest.fixture
def lab(template, tmp_path):
    return template.copy(tmp_path / "lab")


def test_status_shows_held_run_and_next_step(cli, lab):
    status = cli("status", lab, "--json").json
    default, second = status["systems"].values()
    assert (default["held"], default["up_to_date"]) == (None, True)
    assert "00003-second" in second["held"]
    assert "00002-second" in second["run"]
    (step,) = status["next_steps"]
    assert "clicklr promote LAB 00003-second" in step
    assert second["held_reasons"][0] in cli("status", lab).out


@pytest.mark.parametrize("decision", ["promote", "undo"])
def test_status_drops_hold_after_decision(lab, decision):
    if decision == "promote":
        clicklr.promote(lab, clicklr.status(lab).systems["second"].held, reason="Reviewed")
    else:
        (lab / "clicklr.toml").write_text((lab / "clicklr.toml").read_text().removesuffix(STRICT_SETTING))
    status = clicklr.status(lab)
    assert status.systems["second"].held is None
    # A promotion ends the hold, but a run above `max_cllr` still cannot be used for cases.
    expected_steps = ["System second does not support casework"] if decision == "promote" else []
    assert [step.partition(".")[0] for step in status.next_steps] == expected_steps


def test_status_lists_inbox_files_and_outdated_systems(lab, submit_file, invalid_csv):
    submit_file("invalid.csv", invalid_csv)
    (outcome,) = clicklr.tick(lab, settle=0).rejected
    submit_file("coder=B/later.csv", invalid_csv)
    clicklr.withdraw(lab, "synthetic-1-0001", reason="Consent")
    status = clicklr.status(lab)
    assert (status.rejected, list(map(str, status.waiting))) == ([outcome.note], ["coder=B/later.csv"])
    assert "clicklr recalibrate" in status.next_steps[-1]


def test_status_reports_loss_first(lab):
    shutil.rmtree(next(lab.glob("runs/00003-*")))
    status = clicklr.status(lab)
    assert [error.code for error in status.errors] == ["missing_run"]
    assert "clicklr verify" in status.next_steps[0]


def test_history_filters_by_system_and_keeps_last_entries(cli, lab):
    history = cli("history", lab, "--system", "second", "--last", 1, "--json").json
    assert [run["name"][:5] for run in history["runs"]] == ["00003"]
    assert [promotion["run"][:5] for promotion in history["promotions"]] == ["00002"]
    assert len(history["versions"]) == 1
    assert [cli("history", lab, *option).status for option in (("--system", "other"), ("--last", 0))] == [
        2,
        2,
    ]


def test_list_runs_has_one_row_per_run(lab, make_lab, simulate_speakers):
    runs = clicklr.list_runs(lab)
    assert runs[["system", "status", "current"]].to_numpy().tolist() == [
        ["default", "promoted", True],
        ["second", "promoted", True],
        ["second", "held", False],
    ]
    assert runs["cllr"][0] == clicklr.status(lab).systems["default"].headline["cllr"]
    empty_runs = clicklr.list_runs(make_lab(simulate_speakers(2, seed=1)))
    assert (len(empty_runs), dict(empty_runs.dtypes)) == (0, dict(runs.dtypes))


def test_index_page_links_every_report_and_names_hold(template):
    html = (template / "index.html").read_text()
    links = set(re.findall(r'href="(runs/[^"]+)"', html))
    assert {template / link for link in links} == set(template.glob("runs/*/report.html"))
    assert "System second: run 3 is held" in html
    assert "<h1>&lt;lab&gt;</h1>" in html
    assert "synthetic-" not in html


def test_notebook_display_names_hold_and_escapes_text(lab):
    assert "is held" in clicklr.status(lab)._repr_html_()
    assert "Held because" in clicklr.tick(lab, settle=0)._repr_html_()
    clicklr.promote(lab, clicklr.status(lab).current, reason="<script>")
    assert "&lt;script&gt;" in clicklr.history(lab)._repr_html_()
