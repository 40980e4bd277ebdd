"""Tests of recorded cases: replay, confidentiality and erasure."""

import hashlib
import json
import shutil

import pytest

import clicklr
from clicklr.services.casework import compare as compare_module
from clicklr.services.tools.simulate import simulate_table, simulate_utterance_table

pytestmark = pytest.mark.slow

SPEAKER = "synthetic-0-0007"
STORED_KEYS = ("raw_log10_lr", "calibrated_log10_lr", "log10_lr", "bounds", "verbal")


def erase_speaker(lab, speaker=SPEAKER):
    clicklr.withdraw(lab, [speaker], reason="Consent was withdrawn.", erase=True)


def list_case_files(case_directory):
    return sorted(path.name for path in case_directory.iterdir())


def test_lr_is_reproduced_after_promotion_and_without_lab(
    cli, case_lab, get_recording, write_csv, tmp_path, skip_report
):
    paths = write_csv(get_recording("1", "3")), write_csv(get_recording("2"))
    first = cli("compare", case_lab, *paths, "--case", "2027-014", "--json").json
    assert first["control"]["minutes"] == get_recording("1", "3").groupby("recording").size().tolist()
    assert first["control"]["exhibits"] == [
        {"name": paths[0].name, "sha256": hashlib.sha256(paths[0].read_bytes()).hexdigest()}
    ]
    assert cli("compare", case_lab, *paths, "--case", "2027-014").status == 2
    assert "2027-014" in cli("history", case_lab).out
    assert clicklr.verify(case_lab).ok

    clicklr.ingest(case_lab, write_csv(simulate_table(20, 3, 5, ("uh", "um", "laughs"), speaker_sd=1)))
    clicklr.promote(case_lab, clicklr.recalibrate(case_lab).run, reason="More speakers.")
    moved_lab = case_lab.rename(tmp_path / "moved")
    later = cli("compare", moved_lab, *paths, "--run", first["run"], "--json").json
    case_directory = shutil.copytree(moved_lab / "cases" / "2027-014", tmp_path / "case copy")
    shutil.rmtree(moved_lab)
    replayed = cli("replay", case_directory, "--json").json
    for key in STORED_KEYS:
        assert first[key] == later[key] == replayed[key]

    (case_directory / "recovered.csv").write_text((case_directory / "control.csv").read_text())
    assert "recovered.csv" in cli("replay", case_directory).err


@pytest.mark.parametrize("pool", [False, True])
def test_case_with_part_minutes_and_several_recordings_replays(cli, case_lab, get_recording, pool):
    calls = [get_recording(name).head(3).assign(seconds=[60, 60, 50.5]) for name in "24"]
    result = clicklr.compare(case_lab, get_recording("1", "3"), calls, case="7", pool=pool)
    assert clicklr.replay(case_lab / "cases" / "7") == result
    assert cli("history", case_lab).status == 0


def test_replay_detects_changed_lr_of_one_recording(case_lab, get_recording, monkeypatch):
    clicklr.compare(case_lab, get_recording("1"), get_recording("2", "4"), case="7")
    monkeypatch.setattr(
        "clicklr.services.casework.comparisons.truncate_recovered",
        lambda samples, scope: samples.take(samples.segment_counts.argsort(), samples.segment_counts * 0 + 3),
    )
    with pytest.raises(clicklr.RefusalError, match="recorded"):
        clicklr.replay(case_lab / "cases" / "7")


def test_replay_rejects_manifest_with_invalid_checksum(case_lab, get_recording):
    clicklr.compare(case_lab, get_recording("1"), get_recording("2"), case="7")
    manifest_path = case_lab / "cases" / "7" / "manifest.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"log10_lr": 5.0}))
    with pytest.raises(clicklr.DamageError, match="checksum"):
        clicklr.replay(manifest_path.parent)


@pytest.mark.parametrize("speaker", [SPEAKER, "synthetic-9-0001"], ids=["in run", "added later"])
def test_case_directory_contains_no_reference_speaker_id(
    case_lab, get_recording, write_csv, tmp_path, speaker
):
    clicklr.ingest(case_lab, write_csv(simulate_table(1, 2, 9, ("uh", "um", "laughs"))))
    control = get_recording("1").assign(speaker=speaker, recording=f"{speaker} interview", partner=speaker)
    paths = [tmp_path / f"{speaker}{suffix}.csv" for suffix in ("", " copy")]
    for path in paths:
        control.to_csv(path, index=False)
    recovered = get_recording("2").assign(recording=f"call to {speaker}")
    result = clicklr.compare(case_lab, paths, recovered, case="7")
    case_directory = case_lab / "cases" / "7"
    assert not [path for path in case_directory.iterdir() if speaker.encode() in path.read_bytes()]
    assert clicklr.replay(case_directory).log10_lr == result.log10_lr
    assert result.recordings[0].recording == f"call to {speaker}"


def test_annex_places_samples_in_population(case_lab, get_recording, population):
    recovered = get_recording("2").head(2)
    result = clicklr.compare(case_lab, get_recording("1"), recovered, case="7")
    annex = result.annex
    assert [row.feature for row in annex.contributions] == ["uh", "um", "laughs"]
    assert [row.share for row in annex.missed] == [0.1, 0.25, 0.5]
    assert annex.resampled[0] < result.calibrated_log10_lr < annex.resampled[-1]
    assert annex.validation[0].description == "Recovered sample cut to 2 minutes"
    whole_annex = clicklr.compare(case_lab, get_recording("1"), get_recording("2").head(4), case="8").annex
    assert [row.description for row in whole_annex.validation] == [
        "Shorter sample of 4 to 5 minutes",
        "Channel studio against channel telephone",
        "Both samples with region north",
    ]
    rates = population.groupby(["speaker", "recording"])["uh"].mean()
    distribution = annex.distributions[0]
    assert distribution.quantiles[2] == pytest.approx(rates.median(), rel=0.005)
    assert (rates < recovered["uh"].mean()).mean() - 0.001 <= distribution.recovered_rank
    assert distribution.recovered_rank <= (rates <= recovered["uh"].mean()).mean() + 0.001


def test_erasure_deletes_samples_linked_by_label_or_exclusion(case_lab, get_recording):
    control, recovered = (get_recording(name).drop(columns="speaker") for name in "12")
    clicklr.compare(case_lab, control.assign(speaker=SPEAKER), recovered, case="labelled")
    clicklr.compare(case_lab, control, recovered, case="excluded", exclude_speakers=[SPEAKER])
    clicklr.compare(case_lab, control, recovered, case="unrelated")
    erase_speaker(case_lab)
    cases, record_files = case_lab / "cases", ["manifest.json", "result.json", "system.json"]
    assert list_case_files(cases / "labelled") == sorted([*record_files, "recovered.csv"])
    assert list_case_files(cases / "excluded") == record_files
    assert json.loads((cases / "excluded" / "result.json").read_text())["annex"] is None
    assert clicklr.replay(cases / "unrelated").annex
    assert clicklr.verify(case_lab).ok


@pytest.mark.parametrize(
    ("speaker", "code"), [(SPEAKER, "withdrawn_speaker"), ("synthetic-9-0001", "erased_speaker")]
)
def test_case_that_races_erasure_is_not_recorded(
    get_refusal, case_lab, get_recording, write_csv, monkeypatch, speaker, code
):
    clicklr.ingest(case_lab, write_csv(simulate_table(1, 2, 9, ("uh", "um", "laughs"))))
    monkeypatch.setattr(
        compare_module, "render_case_report", lambda result: erase_speaker(case_lab, speaker) or b""
    )
    assert get_refusal(get_recording("1").assign(speaker=speaker), lab=case_lab, case="7").code == code
    assert not list(case_lab.glob("cases/*"))


def test_transcript_case_is_scored_recorded_and_replayed(get_refusal, tmp_path, write_csv, skip_report):
    lab, population = tmp_path / "lab", simulate_utterance_table(40, 3, seed=0)
    clicklr.ingest(lab, write_csv(population))
    assert clicklr.recalibrate(lab).status == "promoted"
    new_speaker = simulate_utterance_table(1, 3, seed=1)
    control, first_call, second_call = (table for _, table in new_speaker.groupby("recording"))
    result = clicklr.compare(lab, control, [first_call, second_call], pool=True, case="7")
    assert clicklr.replay(lab / "cases" / "7") == result
    assert "control_text.csv" in list_case_files(lab / "cases" / "7")
    assert (
        f"<th>{result.annex.ngrams[0].ngram}</th>".replace("'", "&#39;")
        in (lab / "cases/7/report.html").read_text()
    )

    pairs = clicklr.score(lab, new_speaker).pairs
    assert pairs["log10_lr"][:2].tolist() == pytest.approx(
        [row.log10_lr for row in result.recordings], abs=1e-6
    )
    restyled = first_call.assign(text=first_call["text"].str.upper() + "!")
    assert clicklr.compare(lab, control, restyled).log10_lr == result.recordings[0].log10_lr
    excerpt = control.iloc[2:].assign(session="another", channel="telephone")
    assert get_refusal(control, excerpt, lab).code == "overlapping_samples"
    assert get_refusal(control, first_call.head(1).assign(text="Yes, it is."), lab).code == "sample_too_short"
    copy = population[(population["speaker"] == SPEAKER) & (population["recording"] == "1")]
    assert clicklr.compare(lab, copy.drop(columns="speaker"), first_call).folds_left_out
