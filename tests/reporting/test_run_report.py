import re
import tomllib

import numpy as np
import pytest

from clicklr.reporting import run_report
from clicklr.reporting.plots.canvas import Plot
from clicklr.reporting.run_report import render_run_report
from clicklr.schemas.run_manifest import RunChange
from clicklr.schemas.run_tables import RUN_TABLES, BreakdownSchema, DriftSchema, HistorySchema, LeftOutSchema
from clicklr.schemas.settings import AnnotationRules, ReportSettings, SystemSettings
from clicklr.storage.runs.run import Run
from clicklr.tables.performance import load_tallies
from lr_core.metrics.tally import Tally

pytestmark = pytest.mark.slow

PLOT_NAMES = (
    "tippett",
    "tippett_models",
    "histogram",
    "det",
    "ece",
    "pav",
    "matrix",
    "frequencies",
    "lengths",
)


@pytest.fixture(scope="module")
def manifest(demo_run):
    return Run(demo_run).manifest


@pytest.fixture(scope="module")
def tables(demo_run):
    return {name: Run(demo_run).read_table(name) for name in RUN_TABLES}


@pytest.fixture(scope="module")
def tallies(tables):
    return load_tallies(tables["tallies"])


@pytest.fixture
def render_html(manifest, tables, tallies, monkeypatch):
    """Return a function that renders the demo's report with overrides, and without the slow plots."""
    stub_plots = dict.fromkeys(PLOT_NAMES, Plot(b"<svg ></svg>", b""))
    monkeypatch.setattr(run_report, "iter_performance_plots", lambda *_, **__: dict(stub_plots))
    empty_tables = {name: tables[name].head(0) for name in ("matrix", "fitted_frequencies", "ladder")}

    def render_with_overrides(table_overrides=None, **manifest_overrides):
        return render_run_report(
            manifest.model_copy(update=manifest_overrides),
            tables | empty_tables | (table_overrides or {}),
            tallies,
        )["report.html"]

    return render_with_overrides


def test_stored_tables_reproduce_report_files(demo_run, manifest, tables, tallies):
    files = render_run_report(manifest, tables, tallies)
    assert set(files) == {
        "report.html",
        *(f"plots/{name}.{suffix}" for name in PLOT_NAMES for suffix in ("svg", "png")),
    }
    assert [name for name, content in files.items() if (demo_run / name).read_bytes() != content] == []


def test_validation_table_shows_stored_metrics(render_html, manifest, tables, extract_text):
    reported = tables["metrics"].set_index(["model", "stage"]).loc[manifest.headline.model, "reported"]
    text = extract_text(render_html())
    assert "Supports casework" in text
    assert "360 same-speaker pairs" in text
    assert "These criteria are clicklr's defaults" in text
    assert "synthetic speakers" in text.partition("The conditions under")[0]
    assert (
        f"Cllr at most 0.97 {reported.cllr:.3f} {reported.cllr_low:.3f} to {reported.cllr_high:.3f} ✓" in text
    )
    assert f"Cllrmin at most 0.95 {reported.cllr_min:.3f}" in text
    assert f"Different-speaker LRs above 1 at most 50% {reported.misleading_different:.1%}" in text


@pytest.mark.parametrize(
    ("overrides", "expected_pattern"),
    [
        ({"status": "held", "reasons": ("Cllr rose.",)}, "Held: not put into use for casework .* Cllr rose"),
        ({"status": "study"}, "A study: not put into use"),
        ({"pairing": "halves"}, "does not support casework"),
        ({"sessions_known": False}, "Sessions are not declared: does not support casework"),
        (
            {"report": ReportSettings(max_eer=0.01)},
            r"does not meet every criterion .* fails 1 of the 8 .*\(discrimination\).* at most 1%\*",
        ),
    ],
)
def test_summary_states_why_run_does_not_support_casework(
    render_html, extract_text, overrides, expected_pattern
):
    text = extract_text(render_html(**overrides))
    assert re.search(expected_pattern, text)
    assert "Supports casework" not in text


def test_first_page_names_groups_not_shown_to_be_informative(render_html, extract_text):
    breakdown = BreakdownSchema.from_rows(
        [
            ("sex", "female", 30, 40, 900, 0.86, 0.59, 1.14, 0.2, 0.3),
            ("sex", "male", 90, 200, 9000, 0.6, 0.5, 0.7, 0.1, 0.2),
            ("region", "east", 6, 2, 30, *[np.nan] * 5),
        ]
    )
    first_page = extract_text(render_html({"breakdown": breakdown})).partition("The conditions under")[0]
    assert "sex is female (Cllr 0.86, 0.59 to 1.14); region is east (too few pairs)." in first_page
    assert "sex is male" not in first_page


def test_report_shows_changes_drift_and_history(render_html, extract_text):
    table_overrides = {
        "history": HistorySchema.from_rows(
            (f"run-{index}", "2027-01-05", index, 100, "promoted", 0.7, 0.6, 0.8) for index in range(40)
        ),
        "drift": DriftSchema.from_rows([("batch", "version 2", 30, "uh", "rate", 3.4, 36.8, 1e-9, True)]),
    }
    changes = (RunChange(what="speakers", before="120", after="130"),)
    drift = ("The batch of version 2 differs.",)
    text = extract_text(render_html(table_overrides, previous="run-38", changes=changes, drift=drift))
    for expected in ("Speakers 120 130", "uh Rate 3.40 36.80 <0.001 Drift", "version 2 differs", "40 run-39"):
        assert expected in text


def test_displayed_settings_parse_as_toml(render_html, manifest, extract_text):
    settings = manifest.settings.model_copy(
        update={
            "where": {"région": ('"north"', "south")},
            "match_on": (),
            "annotations": AnnotationRules(labels={"clicks": ["click"]}),
        }
    )
    settings_html = re.search(rb"(?s)<pre>.*</pre>", render_html(settings=settings))[0]
    settings_toml = "\n".join(map(extract_text, settings_html.splitlines()))
    assert SystemSettings(**tomllib.loads(settings_toml)) == settings


def test_default_report_redacts_every_id(render_html, manifest):
    left_out = LeftOutSchema.from_rows([("synthetic-0-excluded", "synthetic-0-recording", "too short")])
    filter_change = RunChange(
        what="setting where", setting="where", before='{"speaker": ["synthetic-0-previous"]}', after="{}"
    )
    overrides = {
        "table_overrides": {"left_out": left_out},
        "left_out": {"too short": 1},
        "settings": manifest.settings.model_copy(update={"where": {"speaker": ("synthetic-0-selected",)}}),
        "previous": "earlier",
        "changes": (filter_change,),
    }
    displayed_ids = set(
        re.findall(rb"synthetic-0-(\w+)", render_html(**overrides, report=ReportSettings(speaker_ids=True)))
    )
    assert displayed_ids > {b"excluded", b"recording", b"selected", b"previous"}
    assert b"synthetic-0-" not in render_html(**overrides)


def test_report_size_is_bounded_for_large_population(manifest, tables):
    rng, row_count = np.random.default_rng(0), 100_000
    large_tallies = {
        (model, stage): Tally(np.sort(rng.normal(size=row_count)), rng.random(row_count), np.ones(row_count))
        for model in manifest.settings.models
        for stage in ("reported",)
    }
    large_tables = {
        name: tables[name].sample(row_count, replace=True, random_state=0)
        for name in ("speakers", "frequencies")
    }
    large_tables["left_out"] = LeftOutSchema.from_rows(
        (f"speaker {index}", "1", "too short") for index in range(row_count)
    )
    large_manifest = manifest.model_copy(update={"left_out": {"too short": row_count}})
    files = render_run_report(large_manifest, tables | large_tables, large_tallies)
    assert len(files["report.html"]) < 1_500_000
