"""`cross_validate` on DataFrames."""

import numpy as np
import pandas as pd
import pytest

import clicklr
from clicklr.services.runs import cross_validate as cross_validate_module
from clicklr.services.tools.simulate import simulate_table

pytestmark = pytest.mark.slow

OPTIONS = {"features": ["uh", "um"], "models": ["poisson-gamma"]}
COUNTS = simulate_table(30, 2, seed=0)


def test_metrics_and_pairs_equal_those_of_a_run(make_lab, skip_report):
    result = clicklr.cross_validate(COUNTS, **OPTIONS)
    stored = clicklr.recalibrate(make_lab(COUNTS))
    assert result.headline == stored.headline
    pd.testing.assert_frame_equal(result.metrics, pd.read_parquet(stored.run / "metrics.parquet"))
    stored_pairs = pd.read_parquet(stored.run / "pairs").astype({"model": "str"})
    pd.testing.assert_frame_equal(result.pairs, stored_pairs)
    for displayed in (result, stored):
        assert f"{result.headline.cllr:.3f}" in displayed._repr_html_()


@pytest.mark.parametrize("attribute", ["coder", "channel"])
def test_identical_speakers_in_four_conditions_are_uninformative(attribute):
    rng, table = np.random.default_rng(0), simulate_table(60, 2, seed=0).drop(columns="channel")
    condition = table["speaker"].factorize()[0] % 4
    rates = np.array([8, 5, 3, 1.5])[condition]
    table = table.assign(uh=rng.poisson(rates), um=rng.poisson(rates), **{attribute: condition})
    matched = clicklr.cross_validate(table, **OPTIONS, pairs=False)
    assert matched.headline.cllr > 0.97
    assert [check.code for check in matched.failed_checks] == ["max_cllr"]
    unmatched = clicklr.cross_validate(table, **OPTIONS, settings={"match_on": []}, pairs=False)
    assert unmatched.headline.cllr < 0.8


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (OPTIONS | {"features": ["sighs"]}, "sighs"),
        (OPTIONS | {"settings": {"min_minute": 3}}, "min_minute"),
        ({"models": ["ngram"]}, "transcripts|text"),
        (OPTIONS, "pairs=False"),
    ],
)
def test_invalid_request_is_input_error(options, expected_message, monkeypatch):
    monkeypatch.setattr(cross_validate_module, "MAX_IN_MEMORY_PAIR_ROWS", 100)
    with pytest.raises(clicklr.InputError, match=expected_message):
        clicklr.cross_validate(COUNTS, **options)
