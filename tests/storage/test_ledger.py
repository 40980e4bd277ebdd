"""Detection of lost records, refusal of writes, and recovery with `acknowledge`."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import clicklr
from clicklr.storage.lab import Lab

REPOSITORY = Path(__file__).parents[2]
RUN_NAME = "00001-default-20270107"
CASE_ID = "2027-001"
WITHDRAWN_SPEAKER = "synthetic-11-0005"


def unpack_format_1_lab(directory):
    """Unpack a lab with two ingests, a run, a case and an erasure, beside the files that tests add to it."""
    shutil.unpack_archive(REPOSITORY / "tests" / "compatibility" / "format_1.zip", directory)
    return directory / "lab"


@pytest.fixture
def format_1_lab(tmp_path):
    return unpack_format_1_lab(tmp_path)


@pytest.fixture(scope="module")
def migrated_template(tmp_path_factory):
    lab = unpack_format_1_lab(tmp_path_factory.mktemp("ledger"))
    clicklr.withdraw(lab, WITHDRAWN_SPEAKER, reason="Secret reason")
    clicklr.promote(lab, RUN_NAME, reason="Secret reason")
    return lab.parent


@pytest.fixture
def lab(migrated_template, tmp_path):
    """The format 1 lab after a withdrawal (version 4) and a second promotion."""
    return migrated_template.copy(tmp_path / "copy") / "lab"


def list_error_codes(lab):
    return [problem.code for problem in clicklr.verify(lab).errors]


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in paths}


def remove_path(path):
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def assert_writes_are_refused(cli, lab):
    original_files = read_files(lab)
    for command in (
        ("ingest", lab, lab.parent / "further.csv"),
        ("recalibrate", lab),
        ("promote", lab, RUN_NAME, "--reason", "test"),
        ("withdraw", lab, "synthetic-11-0006", "--reason", "test", "--erase"),
    ):
        output = cli(*command)
        assert output.status == 1, command
        assert "clicklr acknowledge" in output.err or "Restore it from a backup" in output.err
    assert read_files(lab) == original_files


def test_ledger_is_append_only_and_holds_no_user_text(lab):
    before = (lab / "ledger.jsonl").read_text()
    clicklr.ingest(lab, lab.parent / "further.csv")
    after = (lab / "ledger.jsonl").read_text()
    assert after.startswith(before)
    entries = [json.loads(line) for line in after.splitlines()]
    assert [entry["previous"] for entry in entries] == ["", *(entry["hash"] for entry in entries[:-1])]
    assert [text for text in ("synthetic-", "Secret", ".csv", CASE_ID, str(lab)) if text in after] == []


@pytest.mark.parametrize(
    ("relative_path", "expected_code"),
    [
        ("population/000004", "missing_version"),
        ("population/000002", "missing_version"),
        (f"runs/{RUN_NAME}", "missing_run"),
        (f"runs/{RUN_NAME}/manifest.json", "missing_file"),
        (f"cases/{CASE_ID}", "missing_case"),
        ("current.json", "missing_file"),
        ("ledger.jsonl", "missing_ledger"),
    ],
)
def test_loss_blocks_writes_until_acknowledged(cli, lab, relative_path, expected_code):
    remove_path(lab / relative_path)
    assert expected_code in list_error_codes(lab)
    assert "clicklr acknowledge" in cli("verify", lab).out
    assert_writes_are_refused(cli, lab)

    original_files = read_files(lab)
    assert clicklr.acknowledge(lab, reason="No backup", dry_run=True).actions
    assert read_files(lab) == original_files
    assert cli("acknowledge", lab, "--reason", "No backup", "--json").json["changed"]
    assert clicklr.verify(lab).ok
    assert [record.reason for record in Lab.open(lab).read_acknowledgements()] == ["No backup"]
    assert clicklr.ingest(lab, lab.parent / "further.csv").changed
    assert not clicklr.acknowledge(lab, reason="Again").changed


def test_erasure_and_withdrawal_stay_in_force_after_their_versions_are_lost(lab):
    expected_digest = clicklr.history(lab).versions[-1]["digest"]
    for name in ("000003", "000004"):
        shutil.rmtree(lab / "population" / name)
    clicklr.acknowledge(lab, reason="No backup")
    assert clicklr.history(lab).versions[-1]["digest"] == expected_digest
    result = clicklr.ingest(lab, lab.parent / "erased_speaker.csv")
    assert (result.changed, result.speakers) == (False, 29)


@pytest.mark.parametrize("lost_path", ["000005", "000005/removed.parquet"])
def test_withdrawn_speaker_does_not_return_under_former_id_after_rename_is_lost(lab, lost_path):
    clicklr.rename(lab, "synthetic-11-0006", "renamed", reason="Typo")
    clicklr.withdraw(lab, "renamed", reason="Consent")
    remove_path(lab / "population" / lost_path)
    clicklr.acknowledge(lab, reason="No backup")
    assert clicklr.status(lab).speakers == 28


def test_lost_ingest_version_shrinks_population(lab):
    shutil.rmtree(lab / "population" / "000002")
    clicklr.acknowledge(lab, reason="No backup")
    # The second ingest added 5 speakers.
    assert (clicklr.status(lab).version, clicklr.status(lab).speakers) == (5, 29 - 5)


def test_damaged_source_copy_is_quarantined_and_rows_are_kept(lab):
    (lab / "population" / "000001" / "sources" / "1.csv").write_text("damaged")
    clicklr.acknowledge(lab, reason="No backup")
    assert clicklr.verify(lab).ok
    assert clicklr.status(lab).speakers == 29
    assert list(read_files(lab / "quarantine").values()) == [b"damaged"]


def test_lost_current_file_is_rebuilt_with_same_current_run(lab):
    (lab / "current.json").unlink()
    with pytest.raises(clicklr.DamageError):
        Lab.open(lab).read_current_runs()
    clicklr.acknowledge(lab, reason="No backup")
    assert Lab.open(lab).read_current_runs() == {"default": RUN_NAME}
    assert len(clicklr.history(lab).promotions) == 2
    assert not Lab.open(lab).has_lost_current_run("default")


def test_edited_current_file_is_rejected(lab):
    path = lab / "current.json"
    path.write_text(path.read_text().replace(RUN_NAME, "00002-default-20270108", 1))
    with pytest.raises(clicklr.DamageError, match="differs from the ledger"):
        Lab.open(lab).read_current_runs()


def test_run_after_lost_current_run_is_held_and_has_new_number(lab, skip_report):
    shutil.rmtree(lab / "runs" / RUN_NAME)
    assert "lost its current run" in clicklr.acknowledge(lab, reason="No backup").warnings[0]
    with (lab / "clicklr.toml").open("a") as file:
        file.write('models = ["poisson-gamma"]\n')
    result = clicklr.recalibrate(lab)
    assert (result.status, result.run.name[:5]) == ("held", "00002")
    clicklr.promote(lab, result.run, reason="Reviewed")
    assert not Lab.open(lab).has_lost_current_run("default")


@pytest.mark.parametrize("edit", ["drop_last_line", "drop_middle_line", "edit_line", "cut_line"])
def test_modified_ledger_is_reported_and_rebuilt(cli, lab, edit):
    expected_history = clicklr.history(lab)
    path = lab / "ledger.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    edited_lines = {
        "drop_last_line": lines[:-1],
        "drop_middle_line": lines[:2] + lines[3:],
        "edit_line": [lines[0].replace('"format_version": 2', '"format_version": 3'), *lines[1:]],
        "cut_line": [*lines[:-1], lines[-1][:40]],
    }
    path.write_text("".join(edited_lines[edit]))
    assert not clicklr.verify(lab).ok
    assert_writes_are_refused(cli, lab)
    clicklr.acknowledge(lab, reason="No backup")
    assert clicklr.verify(lab).ok
    history = clicklr.history(lab)
    assert (history.promotions, history.cases) == (expected_history.promotions, expected_history.cases)
    assert history.versions[-1]["digest"] == expected_history.versions[-1]["digest"]


@pytest.mark.slow
def test_backup_from_before_erasure_reopens_that_erasure(lab, tmp_path):
    version_directory = lab / "population" / "000001"
    backup = version_directory.copy(tmp_path / "backup")
    clicklr.withdraw(lab, WITHDRAWN_SPEAKER, reason="Consent", erase=True)
    assert clicklr.verify(lab).ok
    shutil.rmtree(version_directory)
    backup.copy(version_directory)
    assert list_error_codes(lab) == ["modified_file"]
    clicklr.acknowledge(lab, reason="Restored")
    assert list_error_codes(lab) == ["unfinished_erasure"]
    clicklr.withdraw(lab, WITHDRAWN_SPEAKER, reason="Consent", erase=True)
    assert clicklr.verify(lab).ok
    assert not [path for path, data in read_files(lab).items() if WITHDRAWN_SPEAKER.encode() in data]


@pytest.mark.parametrize("damage", ["delete", "empty", "cut_in_line", "cut_after_line"])
def test_lost_settings_are_reported_and_not_recreated(cli, lab, damage):
    path = lab / "clicklr.toml"
    text = path.read_text()
    line_start = text.index("\n#", len(text) // 2) + 1
    remainders = {"empty": "", "cut_in_line": text[: line_start + 3], "cut_after_line": text[:line_start]}
    path.unlink()
    if damage in remainders:
        path.write_text(remainders[damage])
    assert [problem.file for problem in clicklr.verify(lab).errors] == [str(path)]
    assert cli("ingest", lab, lab.parent / "further.csv").status == 1
    assert path.exists() == (damage != "delete")


@pytest.mark.parametrize("edit", ["drop_last_table", "drop_comments", "append_comment"])
def test_edited_settings_are_not_reported_as_truncated(lab, edit):
    path = lab / "clicklr.toml"
    text = path.read_text()
    edited_texts = {
        "drop_last_table": text.partition("[systems.default]")[0],
        "drop_comments": text.partition("\nmodels")[0],
        "append_comment": f"{text}# No final newline",
    }
    path.write_text(edited_texts[edit])
    assert clicklr.verify(lab).ok


def test_reading_format_1_lab_writes_nothing(cli, format_1_lab):
    original_paths = sorted(format_1_lab.rglob("*"))
    assert [cli(command, format_1_lab).status for command in ("status", "history", "verify")] == [0, 0, 0]
    assert sorted(format_1_lab.rglob("*")) == original_paths


def test_migration_changes_only_current_file_and_ledger(format_1_lab):
    before = read_files(format_1_lab)
    clicklr.promote(format_1_lab, RUN_NAME, reason="test")
    changed_names = {path.name for path, data in read_files(format_1_lab).items() if before.get(path) != data}
    assert changed_names - {"index.html"} == {"current.json", "ledger.jsonl"}
    assert json.loads((format_1_lab / "current.json").read_text())["format_version"] == 2


@pytest.mark.parametrize("relative_path", ["population/000001", f"runs/{RUN_NAME}"])
def test_format_1_lab_with_detectable_loss_is_not_migrated(cli, format_1_lab, relative_path):
    shutil.rmtree(format_1_lab / relative_path)
    assert not clicklr.verify(format_1_lab).ok
    assert_writes_are_refused(cli, format_1_lab)
    clicklr.acknowledge(format_1_lab, reason="No backup")
    assert clicklr.verify(format_1_lab).ok


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the commands are killed in forked processes")
def test_migration_survives_kill_at_every_write():
    subprocess.run(
        [sys.executable, REPOSITORY / "benchmarks" / "crashes.py", "--all", "migration"], check=True
    )


@pytest.mark.slow
def test_any_deletion_or_truncation_is_reported_or_changes_no_result(lab, tmp_path):
    def read_results():
        return clicklr.status(lab), clicklr.history(lab), Lab.open(lab).read_settings()

    expected_results, generator = read_results(), random.Random(0)
    paths = sorted(lab.rglob("*"))
    assert len(paths) > 50
    for path in paths:
        is_stored_data = path.relative_to(lab).parts[0] in ("population", "runs", "cases")
        original = path.move(tmp_path / "original")
        data = original.read_bytes() if original.is_file() else b""
        sizes = [0, len(data) // 2, generator.randrange(len(data))] if data else []
        if is_stored_data and sizes:
            sizes = [generator.choice(sizes)]
        for size in (None, *sizes):
            if size is not None:
                path.write_bytes(data[:size])
            if clicklr.verify(lab).ok:
                assert not is_stored_data, (path, size)
                assert read_results() == expected_results, (path, size)
        if path.exists():
            remove_path(path)
        original.move(path)
    assert clicklr.verify(lab).ok
