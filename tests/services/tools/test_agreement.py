import numpy as np
import pandas as pd
import pytest

import clicklr


def test_rates_are_compared_on_common_minutes_in_coder_name_order(make_lab, simulate_speakers):
    table = simulate_speakers(4, 1)
    recoded = table[table["minute"] <= 3].assign(coder="Ann", uh=lambda rows: 2 * rows["uh"])
    result = clicklr.agreement(make_lab(pd.concat([table.assign(coder="Bo"), recoded])))
    uh, um = result.pairs
    assert (uh.coders, uh.feature, uh.recording_count, uh.rate_ratio) == (("Ann", "Bo"), "uh", 8, 0.5)
    assert uh.icc < um.icc == um.rate_ratio == 1
    assert np.isnan(uh.same_speaker_shift)
    assert "Too few speakers" in result.notes[0]


@pytest.mark.slow
def test_missed_events_lower_same_speaker_lrs(cli, make_lab, simulate_speakers):
    table = simulate_speakers(40, 1).assign(coder="A")
    recoded = table[table["recording"] == "1"].assign(coder="B", uh=lambda rows: rows["uh"] // 3)
    lab = make_lab(pd.concat([table, recoded]))
    uh, um = cli("agreement", lab, "--json").json["pairs"]
    assert uh["rate_ratio_low"] < uh["rate_ratio"] < uh["rate_ratio_high"] < 0.34
    assert uh["same_speaker_shift"] < -0.1
    assert um["mean_absolute_shift"] == 0
    assert "A, B" in cli("agreement", lab).out


def test_lab_with_one_coder_has_no_pairs(lab):
    assert clicklr.agreement(lab).pairs == []
