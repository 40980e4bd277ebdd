"""The outcome of each file in the inbox. These tests do not recalibrate."""

import errno
import shutil
from operator import call
from pathlib import Path

import pytest

import clicklr
from clicklr.execution.steps import step_runner
from clicklr.services.inbox.processing import InboxSummary, parse_directory_options, process_inbox
from clicklr.services.tools.simulate import simulate_utterance_table
from clicklr.storage.lab import Lab


def run_inbox(lab, runner=call):
    with step_runner.set(runner):
        return process_inbox(Lab.open(lab), settle=0)


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def call_after_step(step_name, callback):
    """Return a step runner that calls `callback` after the step `step_name`."""

    def run_step(function, *args, **kwargs):
        result = function(*args, **kwargs)
        if function.__name__ == step_name:
            callback()
        return result

    return run_step


def test_invalid_file_is_rejected_and_valid_file_is_accepted(
    lab, submit_file, simulate_speakers, invalid_csv
):
    submit_file("invalid.csv", invalid_csv)
    valid_bytes = submit_file("valid.csv", simulate_speakers(5, seed=2)).read_bytes()
    summary = run_inbox(lab)
    (accepted,), (rejected,) = summary.accepted, summary.rejected
    assert clicklr.status(lab).speakers == 45
    assert "valid.csv was accepted. Version 2" in accepted.note.read_text()
    assert valid_bytes in [path.read_bytes() for path in list_files(lab / "population")]
    assert '\n  invalid.csv, row 2, uh: "-7654321" ' in rejected.note.read_text()
    assert rejected.note.with_suffix("").read_text() == invalid_csv
    assert list_files(lab / "inbox") == [accepted.note, rejected.note.with_suffix(""), rejected.note]
    assert run_inbox(lab) == InboxSummary()


def test_archived_files_and_receipts_are_never_overwritten(lab, submit_file):
    for text in ("first\n", "second\n"):
        for name in ("a.csv", "a.csv.txt", "march/a.csv", f"{'é' * 125}.csv"):
            submit_file(name, text)
        assert len(run_inbox(lab).rejected) == 4
    contents = [path.read_text() for path in list_files(lab / "inbox" / "rejected")]
    assert (len(contents), contents.count("first\n"), contents.count("second\n")) == (16, 4, 4)


def test_file_without_new_data_is_archived_unless_store_has_copy(lab, submit_file, simulate_speakers):
    submit_file("identical.csv", simulate_speakers(40, seed=1))
    subset_text = submit_file(
        "subset.csv", simulate_speakers(40, seed=1).query("recording == '1'")
    ).read_text()
    receipts = {outcome.file.name: outcome.note for outcome in run_inbox(lab).accepted}
    assert "Version 1 holds a copy" in receipts["identical.csv"].read_text()
    assert not receipts["identical.csv"].with_suffix("").exists()
    assert "added nothing new" in receipts["subset.csv"].read_text()
    assert receipts["subset.csv"].with_suffix("").read_text() == subset_text


@pytest.mark.slow
def test_resubmitted_file_does_not_restore_erased_speaker(lab, submit_file, simulate_speakers):
    clicklr.withdraw(lab, "synthetic-1-0007", reason="consent", erase=True)
    submit_file("old.csv", simulate_speakers(40, seed=1))
    (outcome,) = run_inbox(lab).accepted
    assert "withdrawn speaker" in outcome.note.read_text()
    submit_file("old and invalid.csv", simulate_speakers(40, seed=1).assign(uh=-1))
    (outcome,) = run_inbox(lab).rejected
    assert "synthetic-1-0008" in outcome.note.with_suffix("").read_text()
    assert not [path for path in list_files(lab) if b"synthetic-1-0007" in path.read_bytes()]


@pytest.mark.slow
def test_files_with_directory_options_are_ingested_after_files_without(lab, submit_file):
    def format_counts(count):
        rows = "".join(f"new,{minute},{count},0,synthetic\n" for minute in range(1, 5))
        return f"speaker,minute,uh,um,origin\n{rows}"

    submit_file("recording=2/coder=B/a.csv", format_counts(3))
    submit_file("recording=2/a.csv", format_counts(2))
    submit_file("a.csv", format_counts(1))
    submit_file("later/a.csv", format_counts(4))
    summary = run_inbox(lab)
    directories = [str(outcome.file.parent) for outcome in summary.accepted]
    assert directories == [".", "recording=2", "recording=2/coder=B"]
    assert clicklr.status(lab).recordings == 80 + 2
    assert "a directory named recording=2" in summary.rejected[0].note.read_text()


def test_directory_options_ignore_key_case_and_whitespace():
    options = parse_directory_options(Path("March/Time-Base = clock/coder=Zoë B/features=uh, um/x=1.csv"))
    assert options == {"time_base": "clock", "coder": "Zoë B", "features": ["uh", "um"]}


@pytest.mark.parametrize(
    "directory", ["codr=B", "replace=yes", "coder=", "coder=A/coder=B", "time_base=wall"]
)
def test_invalid_directory_option_rejects_file(lab, submit_file, simulate_speakers, directory):
    submit_file(f"{directory}/a.csv", simulate_speakers(2, seed=2))
    assert len(run_inbox(lab).rejected) == 1
    assert clicklr.status(lab).version == 1


def test_symlink_is_rejected_without_being_read(lab, write_csv, simulate_speakers):
    target = write_csv(simulate_speakers(2, seed=2))
    (lab / "inbox" / "link.csv").symlink_to(target)
    assert "Copy the file itself" in run_inbox(lab).rejected[0].note.read_text()
    assert target.exists()


def test_file_replaced_during_ingest_is_processed_in_next_pass(lab, submit_file, simulate_speakers):
    submit_file("a.csv", simulate_speakers(2, seed=2))
    run_inbox(lab, call_after_step("read_files", lambda: submit_file("a.csv", simulate_speakers(3, seed=3))))
    assert clicklr.status(lab).speakers == 42
    run_inbox(lab)
    assert clicklr.status(lab).speakers == 45


def test_file_appended_during_ingest_is_returned_to_inbox(lab, submit_file, simulate_speakers):
    path = submit_file("a.csv", simulate_speakers(2, seed=2))
    hard_link = lab / "outside-the-inbox"
    hard_link.hardlink_to(path)

    def append_rows():
        simulate_speakers(3, seed=3).to_csv(hard_link, mode="a", index=False, header=False)

    summary = run_inbox(lab, call_after_step("read_files", append_rows))
    assert (summary.accepted, summary.waiting) == ([], [Path("a.csv")])
    assert len(run_inbox(lab).accepted) == 1
    assert clicklr.status(lab).speakers == 45


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        clicklr.DamageError("is damaged"),
        clicklr.InputError([clicklr.Problem("cannot be read", "a.csv", code="transient_io_error")]),
    ],
)
def test_infrastructure_error_leaves_file_in_inbox(lab, submit_file, simulate_speakers, error):
    def raise_error():
        raise error

    path = submit_file("a.csv", simulate_speakers(2, seed=2))
    summary = run_inbox(lab, call_after_step("read_files", raise_error))
    assert str(error) in summary.problems[0]
    assert list_files(lab / "inbox") == [path]


def test_unexpected_exception_rejects_file_with_traceback(lab, submit_file, simulate_speakers):
    submit_file("a.csv", simulate_speakers(2, seed=2))
    (outcome,) = run_inbox(lab, call_after_step("read_files", lambda: 1 / 0)).rejected
    assert "ZeroDivisionError" in outcome.note.read_text()


@pytest.mark.slow
def test_next_pass_completes_work_after_crash_at_any_point(
    lab, submit_file, simulate_speakers, invalid_csv, monkeypatch
):
    """A copy of the lab before each directory operation is the state that SIGKILL would leave."""
    submit_file("valid.csv", simulate_speakers(2, seed=2))
    submit_file("coder=B/invalid.csv", invalid_csv)
    crashed_labs = {}

    def copy_lab_before(operation):
        def copy_lab_and_call(path, *args, **kwargs):
            listing = tuple(sorted(lab.rglob("*")))
            if listing not in crashed_labs:
                crashed_labs[listing] = shutil.copytree(lab, lab.with_name(f"crash-{len(crashed_labs)}"))
            return operation(path, *args, **kwargs)

        return copy_lab_and_call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(Path, name, copy_lab_before(getattr(Path, name)))
        run_inbox(lab)
    assert len(crashed_labs) >= 12
    for crashed_lab in crashed_labs.values():
        run_inbox(crashed_lab)
        paths = list_files(crashed_lab / "inbox")
        names = [f"{path.parent.name}/{path.name.partition('_')[2]}" for path in paths]
        assert names == ["accepted/valid.csv.txt", "rejected/invalid.csv", "rejected/invalid.csv.txt"]
        status = clicklr.status(crashed_lab)
        assert (status.version, status.speakers) == (2, 42)
        assert not list(crashed_lab.rglob(".staged-*"))


@pytest.mark.parametrize("error_number", [errno.EACCES, errno.EINVAL])
def test_file_is_not_rejected_for_one_read_error(
    lab, submit_file, simulate_speakers, monkeypatch, error_number
):
    submit_file("a.csv", simulate_speakers(2, seed=2))
    errors, open_path = [OSError(error_number, "Read error")], Path.open

    def open_or_fail(path, *args, **kwargs):
        if errors and ".taken" in path.parts:
            raise errors.pop()
        return open_path(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_or_fail)
    first, second = run_inbox(lab), run_inbox(lab)
    assert (errors, first.rejected, second.rejected) == ([], [], [])
    assert clicklr.status(lab).speakers == 42


@pytest.mark.slow
def test_utterance_table_is_accepted(lab, submit_file):
    submit_file("transcripts.csv", simulate_utterance_table(speakers=2, recordings=2, seed=2))
    (outcome,) = run_inbox(lab).accepted
    assert f"{clicklr.status(lab).utterances:,} utterances." in outcome.note.read_text()
    assert clicklr.status(lab).speakers == 42


@pytest.mark.slow
def test_annotation_file_is_counted_by_rules_in_settings(make_lab, simulate_speakers):
    lab = make_lab(simulate_speakers(2, seed=1).drop(columns="origin").replace("synthetic-", "s", regex=True))
    labels = "".join(
        f"{start}\t{start + 1}\t{label}\n" for start, label in ((5, "uh"), (70, "um"), (299, "uh"))
    )
    (lab / "inbox" / "anna.txt").write_text(labels)
    (outcome,) = run_inbox(lab).rejected
    assert "annotations" in outcome.note.read_text()
    with (lab / "clicklr.toml").open("a") as file:
        file.write('[annotations.labels]\nuh = ["uh"]\num = ["um"]\n')
    (lab / "inbox" / "anna.txt").write_text(labels)
    summary = run_inbox(lab)
    assert [outcome.note.read_text() for outcome in summary.rejected] == []
    assert clicklr.status(lab).speakers == 3
