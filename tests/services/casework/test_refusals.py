"""Tests of the cases and the runs that `compare` refuses."""

import json

import pandas as pd
import pytest

import clicklr
from clicklr.services.tools.simulate import simulate_table
from clicklr.storage.files import hash_file, read_manifest
from clicklr.storage.lab import Lab

pytestmark = pytest.mark.slow


def append_settings(lab, text):
    path = lab / "clicklr.toml"
    path.write_text(text + "\n" + path.read_text())


def update_run_manifest(lab, **values):
    [run_directory] = lab.glob("runs/0*")
    Lab(lab).replace_manifest(run_directory, read_manifest(run_directory) | values)


@pytest.mark.parametrize(
    ("distort", "code", "message"),
    [
        (lambda table: table.head(1).assign(seconds=30, uh=1, um=1), "sample_too_short", "at least 1 minute"),
        (lambda table: table.assign(uh=900), "feature_out_of_range", "far outside the population"),
        (lambda table: table.drop(columns="um"), "missing_feature", "no values of um"),
        (lambda table: table.assign(time_base="clock"), "time_base_mismatch", "clock minutes"),
        (lambda table: table.drop(columns="channel"), "unstated_attribute", "does not state its channel"),
        (lambda table: table.assign(channel="radio"), "unvalidated_conditions", "channel radio"),
        (
            lambda table: pd.concat([table.assign(coder="A"), table.assign(coder="B", uh=table["uh"] + 1)]),
            "ambiguous_coder",
            "coders",
        ),
    ],
)
def test_sample_outside_scope_is_refused(get_refusal, get_recording, case_lab, distort, code, message):
    problem = get_refusal(recovered=distort(get_recording("2")), lab=case_lab, case="1")
    assert (problem.code, message in problem.message) == (code, True)
    assert not list(case_lab.glob("cases/*"))


def test_short_control_is_refused(get_refusal, get_recording):
    assert get_refusal(control=get_recording("1").head(3)).code == "sample_too_short"


def test_long_samples_are_refused_by_model_without_session_effect(get_refusal, get_recording, shared_lab):
    table = simulate_table(1, 2, 1, ("uh", "um", "laughs"), minutes=(19, 19))
    control, recovered = (rows for _, rows in table.groupby("recording"))
    assert get_refusal(control, recovered).code == "sample_too_long"
    assert clicklr.score(shared_lab, table).refusals == {"sample_too_long": 1}
    assert clicklr.compare(shared_lab, control, recovered.head(6)).differences


def test_one_refused_recording_refuses_case_and_is_named(get_refusal, get_recording):
    problem = get_refusal(recovered=[get_recording("2"), get_recording("4").assign(uh=900)])
    assert 'The recovered recording "4"' in problem.message


def test_samples_without_events_are_refused(get_refusal, get_recording):
    control, recovered = (get_recording(name).assign(uh=0, um=0, laughs=0) for name in "12")
    assert get_refusal(control, recovered).code == "identical_samples" or len(control) != len(recovered)
    assert get_refusal(control, recovered.head(3)).code in ("shared_zero_counts", "atypical_sample")


def test_dependent_samples_are_refused(get_refusal, get_recording, new_speakers):
    control, recovered = get_recording("1"), get_recording("2")
    assert get_refusal(control, control.assign(session="another")).code == "identical_samples"
    for sessions in (("Day 1", "day_01"), ("2026-03-14 09:00", "14 March 2026")):
        problem = get_refusal(control.assign(session=sessions[0]), recovered.assign(session=sessions[1]))
        assert problem.code == "shared_session"

    counts = simulate_table(1, 1, 3, ("uh", "um", "laughs"), minutes=(12, 12), speaker_sd=0)
    excerpt = counts.iloc[3:10].assign(minute=range(1, 8), recording="excerpt", session="another")
    assert get_refusal(counts, excerpt.assign(channel="telephone")).code == "overlapping_samples"
    assert get_refusal([counts, excerpt], recovered).code == "overlapping_recordings"


def test_conditions_and_truncation_of_system_are_enforced(get_refusal, get_recording, make_lab, population):
    settings = 'recovered = { channel = "telephone" }\nrecovered_minutes = 3\n[systems.other]\n'
    lab = make_lab(population.assign(language="English"), settings)
    assert get_refusal(lab=lab, system="default").code == "no_promoted_run"
    clicklr.recalibrate(lab, system="default")
    control, recovered, options = get_recording("1"), get_recording("2"), {"system": "default"}
    with pytest.raises(clicklr.InputError, match="`system=`"):
        clicklr.compare(lab, control, recovered)
    whole, cut = (clicklr.compare(lab, control, table, **options) for table in (recovered, recovered.head(3)))
    assert whole.log10_lr == cut.log10_lr
    for samples, code in [
        ((control, recovered.assign(channel="studio")), "condition_mismatch"),
        ((control.assign(channel="telephone"), recovered), "condition_mismatch"),
        ((control, recovered.assign(language="Welsh")), "condition_mismatch"),
        ((control, recovered.drop(columns="channel")), "unstated_attribute"),
        ((control.drop(columns="channel"), recovered), "unstated_attribute"),
    ]:
        assert get_refusal(*samples, lab, **options).code == code
    calls = get_recording("2", "4").assign(channel="telephone")
    assert get_refusal(control, calls, lab, pool=True, **options).code == "pooling_not_validated"

    pairs = clicklr.score(lab, get_recording("1", "2"), **options).pairs
    assert pairs["log10_lr"].tolist() == pytest.approx([whole.log10_lr], abs=2e-9)


def test_channel_and_coder_pairs_must_be_validated(
    get_refusal, get_recording, make_lab, population, skip_report
):
    group = population["speaker"].factorize()[0] % 2
    lab = make_lab(population.assign(channel=pd.array(["studio", "telephone"]).take(group), coder=group))
    clicklr.recalibrate(lab)
    control, recovered = (get_recording(name).assign(channel="studio", coder="new") for name in "12")
    assert "One coder coded both samples" in clicklr.compare(lab, control, recovered).differences[0]
    assert get_refusal(control, recovered.assign(channel="telephone"), lab).code == "unvalidated_conditions"
    assert get_refusal(control, recovered.assign(coder="0"), lab).code == "unvalidated_coders"
    assert get_refusal(control, recovered.drop(columns="coder"), lab).code == "unstated_attribute"


def test_halves_run_and_study_run_are_refused(get_refusal, make_lab, skip_report):
    lab = make_lab(simulate_table(80, 1, seed=0))
    assert clicklr.recalibrate(lab).status == "promoted"
    assert get_refusal(lab=lab).code == "validated_on_halves"
    assert get_refusal(lab=lab, run=clicklr.recalibrate(lab, seed=1).run).code == "run_not_promoted"


def test_run_without_sessions_is_refused_until_declared(
    get_refusal, get_recording, make_lab, population, skip_report
):
    lab = make_lab(population.drop(columns="session"))
    assert clicklr.recalibrate(lab).status == "promoted"
    assert get_refusal(lab=lab).code == "sessions_unknown"
    append_settings(lab, 'sessions = "per-recording"')
    assert clicklr.recalibrate(lab).status == "promoted"
    assert clicklr.compare(lab, get_recording("1"), get_recording("2")).scope.sessions == "per-recording"


@pytest.mark.parametrize("code", ["max_cllr", "duplicate_recordings"])
def test_manual_promotion_does_not_override_blocking_check(get_refusal, case_lab, code):
    update_run_manifest(case_lab, gate=[{"code": code, "check": "Check", "passed": False, "detail": ""}])
    assert get_refusal(lab=case_lab).code == "failed_gate_check"


def test_other_override_and_failed_criterion_are_reported(case_lab, get_recording, tmp_path):
    check = {"code": "cllr_regression", "check": "Cllr regression", "passed": False, "detail": "It rose."}
    update_run_manifest(case_lab, gate=[check], failed_criteria=["EER is too high."])
    result = clicklr.compare(case_lab, get_recording("1"), get_recording("2"), report=tmp_path / "case.html")
    assert (result.overrides, result.failed_criteria) == (
        ("Cllr regression: It rose.",),
        ("EER is too high.",),
    )
    first_page = (tmp_path / "case.html").read_text().partition('id="basis"')[0]
    assert "It rose." in first_page
    assert "EER is too high." in first_page


def test_run_of_earlier_method_is_refused(get_refusal, case_lab):
    update_run_manifest(case_lab, method_version=1)
    assert get_refusal(lab=case_lab).code == "outdated_method"


def test_changed_setting_refuses_current_run_unless_named(get_refusal, get_recording, case_lab):
    expected = clicklr.compare(case_lab, get_recording("1"), get_recording("2"))
    append_settings(case_lab, "autocorrelation = false")
    problem = get_refusal(lab=case_lab)
    assert (problem.code, "autocorrelation" in problem.message) == ("settings_changed", True)
    named = clicklr.compare(case_lab, get_recording("1"), get_recording("2"), run=expected.run)
    assert named.log10_lr == expected.log10_lr


def test_corrected_data_refuses_run_but_new_speakers_do_not(
    get_refusal, get_recording, case_lab, population, write_csv
):
    clicklr.ingest(case_lab, write_csv(simulate_table(2, 2, 9, ("uh", "um", "laughs"))))
    run = clicklr.compare(case_lab, get_recording("1"), get_recording("2")).run
    rows = population[population["speaker"] == population["speaker"].iloc[0]]
    clicklr.ingest(case_lab, write_csv(rows.assign(uh=rows["uh"] + 1)), replace=True, reason="Recounted.")
    assert get_refusal(lab=case_lab).code == get_refusal(lab=case_lab, run=run).code == "corrected_data"


@pytest.mark.parametrize("erase", [False, True])
def test_run_fitted_on_withdrawn_speaker_is_refused(get_refusal, case_lab, erase):
    clicklr.withdraw(case_lab, ["synthetic-0-0003"], reason="Consent was withdrawn.", erase=erase)
    assert get_refusal(lab=case_lab).code == "withdrawn_speaker"


def test_edited_run_manifest_is_damage(case_lab, get_recording):
    [path] = case_lab.glob("runs/*/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seed": 1}))
    with pytest.raises(clicklr.DamageError, match="checksum"):
        clicklr.compare(case_lab, get_recording("1"), get_recording("2"))


@pytest.mark.parametrize("update_hash", [False, True])
def test_self_test_failure_names_writing_release(get_refusal, case_lab, update_hash):
    [path] = case_lab.glob("runs/*/system.json")
    system = json.loads(path.read_text()) | {"written_by": "clicklr 0.0.9"}
    system["models"]["poisson-gamma"]["all speakers"]["intercept"] += 0.5
    path.write_text(json.dumps(system))
    if update_hash:
        update_run_manifest(
            case_lab, files=read_manifest(path.parent)["files"] | {path.name: hash_file(path)}
        )
    problem = get_refusal(lab=case_lab)
    assert (problem.code, "clicklr 0.0.9" in problem.message) == ("self_test_failed", True)
