import html
import re

import numpy as np
import pytest

from clicklr.schemas.case import CaseResult
from clicklr.schemas.settings import Settings


@pytest.fixture
def case_result():
    """A synthetic case whose calibrated LR of 1,000 exceeds the upper bound of 30."""
    grid, upper_bound = np.linspace(-1.2, 1.4, 27), round(np.log10(30), 9)
    proportions = np.linspace(0.02, 1, 27) ** 2
    sample = {"source": "interview.csv", "label": "suspect", "means": {"clicks": 1.5, "uh": 4.25}}
    resampled = [-0.1, 0.7, *np.linspace(1.2, 3.5, 18).tolist()]
    return CaseResult(
        log10_lr=upper_bound,
        calibrated_log10_lr=3,
        raw_log10_lr=4,
        bounds=(-1.3, upper_bound),
        verbal="moderate support for the same-speaker proposition",
        statement="The counts are 30 times as probable if the samples have one speaker as if they have two.",
        run="/srv/private/lab/runs/0007",
        system="default",
        case="2027-14",
        who="analyst",
        when="2027-01-05T10:00:00+00:00",
        written_by="clicklr 0.1.0",
        control=sample | {"minutes": (6, 9)},
        recovered=sample | {"source": "call.csv", "label": None, "minutes": (5,)},
        folds_left_out=(),
        differences=("The control sample has 2 recordings.",),
        scope={
            "description": "adult speakers of English",
            "features": ("clicks", "uh"),
            "measurements": (),
            "pairing": "recordings",
            "time_base": "net",
            "sessions_known": True,
            "synthetic": True,
            "where": {"sex": ["F"], "speaker": ["ref-017", "ref-018"]},
            "control": {"channel": ["studio"]},
            "recovered": {},
            "attributes": {"sex": ["F"]},
            "control_minutes": (4, 20),
            "recovered_minutes": (4, 20),
            "cut_recovered_to": None,
            "limits": {"clicks": (0, 17.25), "uh": (0, 31.75)},
        },
        population={"version": 3, "digest": "ab" * 32, "speakers": 120, "recordings": 360, "minutes": 2500},
        headline={
            "model": "three-level",
            "cllr": 0.6,
            "cllr_low": 0.52,
            "cllr_high": 0.68,
            "cllr_se": 0.04,
            "misleading_same": 0.15,
            "misleading_different": 0.22,
            "bounds": (-1.3, upper_bound),
        },
        verbal_scale=Settings().verbal_scale,
        annex={
            "tippett": {
                "same": (grid.tolist(), proportions.tolist()),
                "different": (grid.tolist(), proportions[::-1].tolist()),
            },
            "same_at_or_below": 1.0,
            "different_at_or_above": 0.0,
            "contributions": [
                {"feature": "clicks", "alone": 2.9, "without": -0.4},
                {"feature": "uh", "alone": -0.4, "without": 2.9},
            ],
            "resampled": resampled,
            "resampled_reported": resampled,
            "distributions": [
                {
                    "feature": "uh",
                    "quantiles": (0.5, 1, 2, 3, 4),
                    "control": 4.25,
                    "recovered": 0.75,
                    "control_rank": 0.96,
                    "recovered_rank": 0.2,
                }
            ],
            "missed": [
                {"share": 0.1, "calibrated_log10_lr": 2.5, "log10_lr": upper_bound},
                {"share": 0.5, "calibrated_log10_lr": -0.5, "log10_lr": -0.5},
            ],
        },
    )


@pytest.fixture(scope="session")
def extract_text():
    """Return a function that extracts the visible text of an HTML page, without its plots."""

    def extract_page_text(page):
        body = re.sub(r"(?s)<(style|svg).*?</\1>", "", page.decode())
        body = re.sub(r"</t[dh]>|</d[td]>", " ", body)
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())

    return extract_page_text
