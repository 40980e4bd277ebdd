"""Browser tests of every report, with names that contain HTML, spreadsheet formulas and mathtext."""

import csv
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import clicklr
from clicklr.services.tools.simulate import simulate_table

pytestmark = pytest.mark.slow

SPECIAL_NAMES = ("<script>console.error('ran')</script>", "=1+1", "$x^2$")
FEATURES = ("$x^2$", "<b>uh")
OFFLINE_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
OFFLINE_FLAGS += " --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("pages")
    table = simulate_table(speakers=61, recordings=3, seed=0, features=["uh", "um"], speaker_sd=1)
    table = table.rename(columns=dict(zip(["uh", "um"], FEATURES, strict=True)))
    *speakers, suspect = table["speaker"].unique()
    for role, recording in (("control", "1"), ("recovered", "2")):
        sample = table[(table["speaker"] == suspect) & (table["recording"] == recording)]
        sample.assign(speaker=f"{SPECIAL_NAMES[0]} {role}").to_csv(
            output_directory / f"{role}.csv", index=False
        )
    table = table[table["speaker"] != suspect].replace(dict(zip(speakers, SPECIAL_NAMES, strict=False)))
    # The report names the speakers of recordings that are too short.
    is_short = table["speaker"].isin(SPECIAL_NAMES) & (table["recording"] == "3") & (table["minute"] > 2)
    table[~is_short].replace({"region": {"north": SPECIAL_NAMES[0]}}).to_csv(
        output_directory / "counts.csv", index=False
    )

    lab = output_directory / "lab"
    clicklr.ingest(lab, output_directory / "counts.csv", features=FEATURES, models=["poisson-gamma"])
    with (lab / "clicklr.toml").open("a") as settings_file:
        settings_file.write("[report]\nspeaker_ids = true\n")
    shutil.copytree(clicklr.recalibrate(lab).run, output_directory / "run")
    clicklr.compare(
        lab,
        output_directory / "control.csv",
        output_directory / "recovered.csv",
        report=output_directory / "case.html",
    )
    clicklr.export(lab, output_directory / "$x^2$ & 'pairs'.csv")
    clicklr.evaluate(output_directory / "$x^2$ & 'pairs'.csv", output_directory / "evaluation.html")
    return output_directory


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS.split())


@pytest.mark.parametrize(
    ("report_name", "expected_texts"),
    [
        ("run/report.html", SPECIAL_NAMES + FEATURES),
        ("case.html", (SPECIAL_NAMES[0], *FEATURES)),
        ("evaluation.html", ("$x^2$ & 'pairs'.csv",)),
    ],
)
def test_report_escapes_names_and_loads_without_errors_or_requests(
    browser, output_directory, report_name, expected_texts
):
    page, console_messages, requests = browser.new_page(), [], []
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("pageerror", lambda error: console_messages.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((output_directory / report_name).as_uri())
    assert console_messages == []
    assert [url for url in requests if not url.startswith("data:")] == [
        (output_directory / report_name).as_uri()
    ]
    assert page.locator("script").count() == 0
    assert [text for text in expected_texts if text not in page.inner_text("body")] == []

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 673, "height": 900})  # Printable width of A4, in CSS pixels.
    assert page.evaluate("document.documentElement.scrollWidth") == 673


def test_plots_show_feature_names_verbatim(output_directory):
    assert set(ElementTree.parse(output_directory / "run/plots/frequencies.svg").getroot().itertext()) > set(
        FEATURES
    )


def test_csv_export_escapes_spreadsheet_formulas(output_directory):
    rows = csv.DictReader((output_directory / "$x^2$ & 'pairs'.csv").read_text("utf-8-sig").splitlines())
    assert {row["control_speaker"] for row in rows} > {SPECIAL_NAMES[0], "'=1+1", SPECIAL_NAMES[2]}
