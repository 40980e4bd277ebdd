"""`report`, and `export` of the population."""

import html
import re

import pandas as pd
import pytest

import clicklr
from clicklr.services.tools.simulate import simulate_table

pytestmark = pytest.mark.slow

COUNTS = simulate_table(60, 2, seed=0, features=["uh", "um"], speaker_sd=1)


def read_text(path):
    body = re.sub(r"(?s)<(style|svg).*?</\1>", "", path.read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_report_states_present_status_laboratory_and_agreement(make_lab, cli, tmp_path, skip_report):
    lab = make_lab(COUNTS, 'promotion = "manual"\n')
    clicklr.ingest(lab, COUNTS.assign(uh=COUNTS["uh"] // 2), coder="second")
    run = clicklr.recalibrate(lab).run
    clicklr.promote(lab, run, reason="Checked synthetic-0-0007 again.")
    with (lab / "clicklr.toml").open("a") as settings_file:
        settings_file.write('[laboratory]\nname = "<Speech> Lab"\napprover = "A. Prover"\n')
    outcome = cli("report", lab, "--out", tmp_path / "report.html", "--json")
    assert (outcome.status, outcome.json["status"]) == (0, "current")
    text = read_text(tmp_path / "report.html")
    for expected in (
        "Promoted by hand",
        "<Speech> Lab",
        "A. Prover",
        "Scope not stated",
        "(unnamed), second uh",
    ):
        assert expected in text
    assert "Held" not in text
    assert "synthetic-0-" not in text

    clicklr.withdraw(lab, ["synthetic-0-0001"], reason="Asked to leave.")
    assert "casework refuses it" in read_text(clicklr.report(lab, run, out=tmp_path / "report.html").out)


def test_report_rejects_invalid_destination_and_lab_without_runs(make_lab, cli, tmp_path):
    lab = make_lab(COUNTS.head(20))
    assert "must end in" in cli("report", lab, "--out", tmp_path / "report.txt").err
    assert "no run yet" in cli("report", lab, "--out", tmp_path / "report.html").err


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_exported_population_is_read_back_by_ingest(make_lab, cli, tmp_path, suffix):
    lab, output_path = (
        make_lab(COUNTS.head(100).replace({"synthetic-0-0001": "=1+1"})),
        tmp_path / f"out{suffix}",
    )
    clicklr.withdraw(lab, ["synthetic-0-0002"], reason="Asked to leave.")
    assert cli("export", lab, output_path, "--population", "--version", "1", "--json").json["rows"] == 100
    clicklr.ingest(tmp_path / "copy", output_path, features=["uh", "um"])
    pd.testing.assert_frame_equal(clicklr.read_population(tmp_path / "copy"), clicklr.read_population(lab, 1))
    assert (
        "--matrix cannot be used with --population"
        in cli("export", lab, output_path, "--population", "--matrix").err
    )
    assert cli("export", lab, output_path, "--version", "1").status == 2
