import numpy as np
import pandas as pd
import pytest
from scipy import stats

import clicklr

pytestmark = pytest.mark.slow


@pytest.fixture
def runs(lab, skip_report):
    """The directories of a run on one feature, and of a run on two."""
    return clicklr.recalibrate(lab, features=["um"]).run, clicklr.recalibrate(lab).run


def test_paired_test_matches_exported_pairs(cli, lab, runs, tmp_path):
    costs = []
    for index, run in enumerate(runs):
        pairs = pd.read_parquet(clicklr.export(lab, tmp_path / f"{index}.parquet", run=run).out)
        log10_lr = pairs["log10_lr"] * np.where(pairs["same_speaker"], -1, 1)
        costs.append(np.log2(1 + 10**log10_lr).groupby(pairs["same_speaker"]).mean().mean())
    result = cli("diff", lab, 1, 2, "--report", tmp_path / "diff.html", "--json").json
    test = result["paired_test"]
    assert [test["cllr_before"], test["cllr_after"]] == pytest.approx(costs)
    standard_error = (test["high"] - test["difference"]) / stats.t.ppf(0.975, 39)
    assert test["p_value"] == pytest.approx(2 * stats.t.sf(abs(costs[1] - costs[0]) / standard_error, 39))
    html = (tmp_path / "diff.html").read_text()
    assert result["conclusion"] in html
    assert (html.count("<svg"), "synthetic-1-" in html) == (3, False)

    text = cli("diff", lab, 1, runs[1]).out
    assert text.splitlines()[1] == result["conclusion"]
    assert (
        len(cli("diff", lab, 1, 2, "--all").out.splitlines())
        == len(text.splitlines()) - 1 + result["detail_count"]
    )

    identical = clicklr.diff(lab, 2, 2)
    assert (identical.changes, identical.paired_test.difference, identical.paired_test.p_value) == ([], 0, 1)
    assert cli("diff", lab, 1, 3).status == 2
