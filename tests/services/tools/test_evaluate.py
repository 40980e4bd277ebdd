import math
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import clicklr


@pytest.fixture
def write_lr_table(tmp_path):
    def write_table(same, different, column="log10_lr"):
        rows = [f"{value},1" for value in same] + [f"{value},0" for value in different]
        (path := tmp_path / "lrs.csv").write_text("\n".join([f"{column},same_source", *rows]))
        return path

    return write_table


@pytest.mark.parametrize(
    ("seed", "expected_metrics", "expected_elub"),
    # Cllr, Cllr_min and devPAV from lir 1.8.0, and its ELUB in steps of 0.001.
    [
        (0, (0.883755364728, 0.853035795966, 0.144476927080), (-0.517, 0.670)),
        (1, (0.339120813144, 0.236776312697, 0.673925857907), (-1.420, 1.600)),
        (2, (1.882394830999, 0.824692306482, 2.433952924283), (-0.345, 0.398)),
        (3, (2.277818332468, 0.908276006560, 2.725434381142), (-0.256, 0.197)),
    ],
)
def test_metrics_match_lir(cli, write_lr_table, seed, expected_metrics, expected_elub):
    rng = np.random.default_rng(seed)
    same_count, different_count = rng.integers(5, 300), rng.integers(5, 1500)
    distance, scale = rng.uniform(0, 3) / 2, rng.uniform(0.2, 3)
    scores = np.r_[rng.normal(distance, 1, same_count), rng.normal(-distance, 1, different_count)]
    log10_lr = (scores * scale + rng.normal() * 0.3).round(1 if seed % 2 else 9)
    result = cli("evaluate", write_lr_table(log10_lr[:same_count], log10_lr[same_count:]), "--json").json
    assert (result["n_same"], result["n_different"]) == (same_count, different_count)
    assert [result[key] for key in ("cllr", "cllr_min", "dev_pav")] == pytest.approx(
        expected_metrics, abs=1e-9
    )
    assert result["elub_log10"] == pytest.approx(expected_elub, abs=0.0011)
    assert result["cllr_low"] is result["speakers"] is None


@pytest.mark.slow
def test_stored_pairs_reproduce_run_metrics(demo_run):
    result = asdict(clicklr.evaluate(demo_run / "pairs" / "model=poisson-gamma"))
    row = pd.read_parquet(demo_run / "metrics.parquet").set_index(["model", "stage"])
    row = row.loc["poisson-gamma", "reported"]
    for key in ("n_same", "n_different", "cllr", "cllr_min", "eer", "cllr_low", "cllr_high"):
        assert result[key] == pytest.approx(row[key], abs=1e-6)
    assert result["speakers"] == 120


def test_speaker_count_limits_bounds(write_csv):
    speaker = np.repeat(["a", "b", "c", "d"], 20)
    i, j = np.triu_indices(len(speaker), 1)
    is_same = speaker[i] == speaker[j]
    pairs = {"control_speaker": speaker[i], "recovered_speaker": speaker[j], "same_source": is_same}
    result = clicklr.evaluate(write_csv(pd.DataFrame(pairs | {"log10_lr": np.where(is_same, 5, -5)})))
    assert result.elub_log10[1] > 3
    assert result.bounds == pytest.approx((-math.log10(4), math.log10(4)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("same", "different", "cllr", "cllr_min", "expected_text"),
    [
        ([0, 0], [0, 0, 0], 1, 1, "no better than giving no evidence"),
        ([2], [-2], math.log2(1.01), 0, "no interval says how surely"),
        (["inf"], ["-inf"], 0, 0, "no place on an LR axis"),
        (["inf", "-inf"], ["-inf", "inf"], None, 1, "Cllr is infinite"),
        ([400, -400], [-400, 400], 200 * math.log2(10), 1, "10⁴⁰⁰"),
    ],
)
def test_degenerate_lrs_give_exact_metrics_and_report(
    cli, write_lr_table, tmp_path, same, different, cllr, cllr_min, expected_text
):
    result = cli(
        "evaluate", write_lr_table(same, different), "--report", tmp_path / "out.html", "--json"
    ).json
    assert (result["cllr"], result["cllr_min"]) == pytest.approx((cllr, cllr_min))
    assert expected_text in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize(
    ("same", "different", "column", "message"),
    [
        ([1, "NaN"], [0], "log10_lr", 'row 3, log10_lr: "NaN" is not a number'),
        ([1], [-0.5], "lr", 'row 3, lr: "-0.5" is negative'),
        ([1, 2], [], "log10_lr", "has no different-source LRs"),
        ([], [1], "lr", "has no same-source LRs"),
        ([1], [0], "score", 'has no header with "log10_lr" (or "lr") and "same_source"'),
        (["1e12"], [0], "log10_lr", 'name the column "lr"'),
    ],
)
def test_invalid_table_is_reported_and_writes_no_report(
    cli, write_lr_table, tmp_path, same, different, column, message
):
    outcome = cli("evaluate", write_lr_table(same, different, column), "--report", tmp_path / "out.html")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert not (tmp_path / "out.html").exists()


def test_report_cannot_overwrite_input_table(cli, write_lr_table):
    path = write_lr_table([1], [-1])
    original_content = path.read_bytes()
    assert cli("evaluate", path, "--report", path).status == 2
    assert path.read_bytes() == original_content


@pytest.mark.slow
def test_report_uses_lab_criteria(cli, write_lr_table, demo_lab, tmp_path):
    (demo_lab / "clicklr.toml").write_text("max_cllr = 0.05\n")
    outcome = cli("evaluate", write_lr_table([1], [-1]), "--lab", demo_lab, "--report", tmp_path / "out.html")
    assert "0.1375" in outcome.out
    assert "fails 2 of the 7" in (tmp_path / "out.html").read_text()


@pytest.mark.slow
def test_parquet_input_imports_no_heavy_library(tmp_path):
    pd.DataFrame({"log10_lr": [1.0, -1.0], "same_source": [True, False]}).to_parquet(tmp_path / "lrs.parquet")
    script = "import sys, clicklr; clicklr.evaluate('lrs.parquet'); print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "pyarrow" in loaded_modules
    assert not {"pandas", "matplotlib", "pandera"} & set(loaded_modules)
