import math

import pytest

import clicklr

PUBLISHED_EXAMPLE = {"estimate": 9, "sd": 1.4, "window": (10, 16), "interval": (10, 11)}


def test_command_prints_published_probability_and_limits(cli):
    arguments = ["interval", "--estimate", -91, "--sd", 1.4, "--window", 10, 16, "--interval", 10.5, 11.5]
    result = cli(*arguments, "--json").json
    assert result["probability"] == pytest.approx(6.03154434455e-12, rel=1e-9, abs=0)
    assert (result["tail"], result["limits"]) == ("light", {"estimate_far_below": 0, "estimate_far_above": 0})
    assert "Probability 6.032e-12 for 10.5 to 11.5" in cli(*arguments).out


@pytest.mark.parametrize(
    ("estimate", "sd", "window", "interval"),
    [
        ("09:00", 1.4, ("10:00", "16:00"), ("10:00", "11:00")),
        ("9:00 am", "1:24", ("10:00 a.m.", "4:00 PM"), ("10:00", "11:00:00")),
        ("21:00", "1:24", ("22:00", "04:00"), ("22:00", "23:00")),
        ("22:30", "1:24", ("23:30", "05:30"), ("23:30", "00:30")),
        ("23:00", "1:24", ("00:00", "06:00"), ("24:00", "01:00")),
        ("22:00", "1:24", ("23:00", "05:00"), ("23:00", "00:00")),
        ("01:00", "1:24", ("18:00", "24:00"), ("23:00", "00:00")),
        ("05:00", "1:24", ("22:00", "04:00"), ("03:00", "04:00")),
    ],
)
def test_probability_is_invariant_to_clock_shift_across_midnight(estimate, sd, window, interval):
    assert clicklr.interval(estimate, sd, window, interval).probability == pytest.approx(0.677661522805)


def test_family_without_left_tail_has_one_limit():
    rate = math.sqrt(2) / 1.4
    result = clicklr.interval(**PUBLISHED_EXAMPLE, family="gamma", shape=2)
    assert result.limits == (pytest.approx(math.expm1(-rate) / math.expm1(-6 * rate)), None)


@pytest.mark.parametrize("family", ["t", "Student t", "student_t", "lognormal", "Log-Normal"])
def test_family_aliases_are_accepted(family):
    result = clicklr.interval(**PUBLISHED_EXAMPLE, family=family)
    assert (result.tail, result.limits.estimate_far_below) == ("heavy", 1 / 6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sd": 0}, "must be above 0"),
        ({"sd": "nan"}, '`sd=` must be a finite number .* got "nan"'),
        ({"window": (16, 10)}, "window must start before it ends"),
        ({"interval": (11, 11)}, "interval must start before it ends"),
        ({"window": (10, 12, 16)}, "`window=` must have 2 values"),
        ({"interval": (9, 11)}, "inside the window"),
        ({"estimate": 1e300}, "past the limit"),
        ({"estimate": "09:00"}, "like the other times"),
        ({"estimate": "25:00"}, "must be a clock time from 00:00 to 24:00"),
        ({"family": "cauchy"}, "Choose from: normal"),
        ({"shape": 3}, "has no shape"),
        ({"family": "t", "shape": 2}, "no finite sd"),
        ({"family": "gamma", "estimate": 30}, "rules out the whole window"),
        ({"plot": "bias.csv"}, "must end in .svg or .png"),
    ],
)
def test_invalid_argument_raises_input_error(overrides, message):
    with pytest.raises(clicklr.InputError, match=message):
        clicklr.interval(**PUBLISHED_EXAMPLE | overrides)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_plot_marks_probability_and_defined_limits(tmp_path, family):
    result = clicklr.interval(**PUBLISHED_EXAMPLE, family=family, plot=tmp_path / "bias.svg")
    svg_text = result.plot.read_text()
    assert f"As given: {result.probability:.3f}" in svg_text
    assert ("Limit far above" in svg_text) == (family == "normal")
    assert (
        clicklr.interval(**PUBLISHED_EXAMPLE, plot=tmp_path / "bias.png")
        .plot.read_bytes()
        .startswith(b"\x89PNG")
    )
