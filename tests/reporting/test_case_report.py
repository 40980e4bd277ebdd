import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clicklr.reporting.case_report import render_case_report
from clicklr.reporting.documents import convert_report
from clicklr.reporting.verbal import format_verbal_equivalent
from clicklr.schemas.case import CaseDetails
from clicklr.schemas.errors import InputError
from clicklr.schemas.settings import Settings


def test_propositions_and_basis_precede_single_lr(case_result, extract_text):
    text = extract_text(render_case_report(case_result))
    preamble = ["interview.csv", "also spoke the recovered", "adult speakers of English", "Assumptions"]
    offsets = [text.index(expected) for expected in [*preamble, "Likelihood ratio 30: moderate support"]]
    assert offsets == sorted(offsets)
    assert len(re.findall(r"Likelihood ratio \d", text)) == 1
    for expected in (
        case_result.statement,
        *case_result.differences,
        "this LR is its limit",
        "is synthetic",
        "channel is studio",
    ):
        assert expected in text


def test_sensitivity_lrs_are_clipped_to_bounds(case_result, extract_text):
    text = extract_text(render_case_report(case_result)).partition("Annex: verbal scale")[0]
    assert "Values that point the other way This case 30 1/1.2 30 30 1 " in text
    assert "50% missed This case 30 30 1/3.1 " in text
    assert "1,000" not in text


def test_no_sentence_states_probability_of_proposition(case_result, extract_text):
    sentences = re.split(
        r"(?<=\.) ", extract_text(render_case_report(case_result)).replace(case_result.statement, "")
    )
    probability_sentences = [text for text in sentences if re.search(r"probab|likely|chance|odds", text)]
    assert probability_sentences
    assert all(re.search(r"\bnot\b", sentence) for sentence in probability_sentences)


def test_report_omits_reference_speaker_data_and_lab_path(case_result):
    control = case_result.control.model_copy(update={"label": "ref-019"})
    page = render_case_report(
        case_result.model_copy(update={"control": control, "folds_left_out": (2, 2)})
    ).decode()
    assert "leaves out that speaker" in page
    assert not re.search(r"ref-0|/srv/private|>[^<]*(17\.25|31\.75)", page)


def test_examiner_statements_are_printed_or_marked_as_not_stated(case_result, extract_text):
    assert "Examiner not stated Question asked not stated" in extract_text(render_case_report(case_result))
    statements = {name: f"<b>{name}</b>" for name in CaseDetails.model_fields}
    text = extract_text(
        render_case_report(case_result.model_copy(update={"details": CaseDetails(**statements)}))
    )
    assert [statement for statement in statements.values() if statement not in text] == []
    assert "Examiner's signature" in text


def test_sample_means_are_ranked_in_population(case_result, extract_text):
    assert "uh 2 4.25 (rank 96) 0.750 (rank 20)" in extract_text(render_case_report(case_result))


@pytest.mark.slow
def test_pdf_has_result_and_page_numbers(case_result, tmp_path):
    pytest.importorskip("weasyprint")
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    path = tmp_path / "case.pdf"
    path.write_bytes(convert_report(render_case_report(case_result), path))
    first_page = subprocess.check_output(["pdftotext", "-l", "1", path, "-"], text=True)
    assert "Likelihood ratio 30" in first_page
    assert re.search(r"Page 1 of \d", first_page)


def test_pdf_without_weasyprint_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    with pytest.raises(InputError, match="pip install weasyprint"):
        convert_report(b"<p>", Path("case.PDF"))


def test_case_band_is_marked_on_custom_verbal_scale(case_result, extract_text):
    text = extract_text(
        render_case_report(case_result.model_copy(update={"verbal_scale": {"firm": 30, "slight": 1}}))
    )
    assert "slight 1 to 30 1 to 1/30 firm (this case) 30 or more 1/30 or less" in text


@pytest.mark.parametrize(
    ("log10_lr", "expected"),
    [
        (0.3, "no meaningful support for either proposition"),
        (0.301029996, "weak support for the same-speaker proposition"),
        (-1, "moderate support for the different-speaker proposition"),
        (400, "extremely strong support for the same-speaker proposition"),
    ],
)
def test_verbal_equivalent_names_band_and_proposition(log10_lr, expected):
    assert format_verbal_equivalent(log10_lr, Settings().verbal_scale) == expected
