"""Tests of `score`."""

import numpy as np
import pandas as pd
import pytest

import clicklr
from clicklr.storage.files import hash_directory_files

pytestmark = pytest.mark.slow

STAGES = ["raw_log10_lr", "calibrated_log10_lr", "log10_lr"]


def test_lrs_and_refusals_equal_those_of_compare(shared_lab, get_recording, population):
    first, second, third = map(get_recording, "123")
    reference = population[population["speaker"].isin(["synthetic-0-0001", "synthetic-0-0002"])]
    table = pd.concat(
        [
            first,
            second.head(2),
            third.assign(session=first["session"].iloc[0]),
            first.assign(recording="copy", session="another"),
            second.assign(speaker="outlier", uh=900),
            third.assign(speaker="radio", channel="radio", um=third["um"] + 1, session="other"),
            reference[reference["recording"] == "2"],
        ]
    )
    result = clicklr.score(shared_lab, table)
    assert (len(result.pairs), result.reference_recordings) == (28, 2)
    assert "Refused as shared_session" in result._repr_html_()
    recordings = table.groupby(["speaker", "recording"])
    # One pair of each refusal, and of each combination of short, reference and other recordings.
    kinds = result.pairs["refusal"].fillna(
        result.pairs["control_speaker"] + result.pairs["recovered_recording"]
    )
    for _, pair in result.pairs.groupby(kinds).head(1).iterrows():
        control = recordings.get_group((pair["control_speaker"], pair["control_recording"]))
        recovered = recordings.get_group((pair["recovered_speaker"], pair["recovered_recording"]))
        if pd.isna(pair["refusal"]):
            case = clicklr.compare(shared_lab, control, recovered)
            assert pair[STAGES].tolist() == pytest.approx(
                [getattr(case, stage) for stage in STAGES], abs=2e-9
            )
        else:
            with pytest.raises(clicklr.RefusalError) as error:
                clicklr.compare(shared_lab, control, recovered)
            assert error.value.problems[0].code == pair["refusal"]
            assert pair[STAGES].isna().all()
    assert set(result.refusals) >= {
        "identical_samples",
        "shared_session",
        "feature_out_of_range",
        "unvalidated_conditions",
    }


def test_outputs_count_refusal_as_lr_1_and_leave_lab_unchanged(
    cli, shared_lab, new_speakers, write_csv, tmp_path
):
    table = new_speakers.assign(uh=new_speakers["uh"].mask(new_speakers["speaker"].str.endswith("8"), 900))
    lab_hashes, out = hash_directory_files(shared_lab), tmp_path / "out"
    result = cli("score", shared_lab, write_csv(table), "--out", out, "--json").json
    assert hash_directory_files(shared_lab) == lab_hashes
    pairs, metrics = pd.read_parquet(out / "pairs.parquet"), pd.read_parquet(out / "metrics.parquet")
    assert (result["n_same"], result["n_different"]) == (8 * 6, 32 * 31 // 2 - 8 * 6)
    assert result["n_refused"] == pairs["refusal"].notna().sum() >= 4 * 28 + 6
    lr, is_same = 10 ** pairs["log10_lr"].fillna(0), pairs["same_speaker"]
    expected_cllr = (np.log2(1 + 1 / lr[is_same]).mean() + np.log2(1 + lr[~is_same]).mean()) / 2
    assert (
        result["cllr"] == metrics.set_index("stage").loc["reported", "cllr"] == pytest.approx(expected_cllr)
    )
    assert result["mean_different_lr"] == pytest.approx(lr[~is_same].mean())
    assert list(metrics) == list(pd.read_parquet(next(shared_lab.glob("runs/*/metrics.parquet"))))
    report = (out / "report.html").read_text()
    assert "feature_out_of_range" in report
    assert "synthetic-1-" not in report


@pytest.mark.parametrize(
    ("select_rows", "cllr", "headline"),
    [
        (lambda table: table[table["recording"] == "1"], None, "without same-speaker pairs"),
        (lambda table: table[table["speaker"].str.endswith("1")], None, "without different-speaker pairs"),
        (lambda table: table.drop(columns="um"), 1, "refuses every pair"),
    ],
)
def test_degenerate_set_succeeds(
    cli, shared_lab, new_speakers, write_csv, tmp_path, select_rows, cllr, headline
):
    outcome = cli("score", shared_lab, write_csv(select_rows(new_speakers)), "--out", tmp_path, "--json")
    assert (outcome.status, outcome.json["cllr"]) == (0, cllr)
    assert headline in (tmp_path / "report.html").read_text()
    assert pd.read_parquet(tmp_path / "metrics.parquet")["cllr"].isna().all() == (cllr is None)


def test_sessions_numbered_within_speakers_give_warning(shared_lab, new_speakers):
    assert clicklr.score(shared_lab, new_speakers).warnings == []
    [warning] = clicklr.score(shared_lab, new_speakers.assign(session=new_speakers["recording"])).warnings
    assert "numbered within each speaker" in warning


def test_invalid_set_or_output_is_input_error(
    cli, shared_lab, new_speakers, get_recording, write_csv, tmp_path
):
    path = write_csv(new_speakers)
    new_speakers.to_parquet(tmp_path / "pairs.parquet")
    for arguments in [
        (write_csv(get_recording("1")), "--out", tmp_path / "out"),
        (write_csv(new_speakers.drop(columns="speaker")), "--out", tmp_path / "out"),
        (path, "--out", path),
        (path, "--out", next(shared_lab.glob("runs/0*"))),
        (tmp_path / "pairs.parquet", "--out", tmp_path),
    ]:
        assert cli("score", shared_lab, *arguments).status == 2
    assert not (tmp_path / "out").exists()
