"""Detection of files that are still being written."""

import os
import sys
import time

import pytest

from clicklr.storage.inbox.scanning import scan_directory, wait_for_stable_files


def write_file(directory, name, content=b"speaker,minute,clicks\nA,1,0\n"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def list_stable_files(directory, settle=0):
    snapshots, _ = scan_directory(directory)
    return sorted(snapshot.path.name for snapshot in wait_for_stable_files(snapshots, settle))


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr(time, "sleep", durations.append)
    return durations


def test_scan_ignores_hidden_temporary_and_lock_files(tmp_path):
    for name in (
        *("a.csv", "coder=B/b.csv", ".a.csv.Xy12", "~$other.xlsx", ".~lock.other.ods#", "Thumbs.db"),
        *("c.csv.part", "c.csv.crdownload", "c.csv~", "9F2A.TMP", "__MACOSX/a.csv", ".git/a.csv"),
    ):
        write_file(tmp_path, name)
    assert list_stable_files(tmp_path) == ["a.csv", "b.csv"]


def test_file_appended_or_replaced_during_wait_is_not_stable(tmp_path, monkeypatch):
    appended_path, replaced_path = write_file(tmp_path, "appended.csv"), write_file(tmp_path, "replaced.csv")
    write_file(tmp_path, "unchanged.csv")

    def modify_files(seconds):
        appended_path.write_bytes(appended_path.read_bytes() + b"A,2,1\n")
        write_file(tmp_path, ".new").replace(replaced_path)

    monkeypatch.setattr(time, "sleep", modify_files)
    assert list_stable_files(tmp_path, settle=20) == ["unchanged.csv"]


@pytest.mark.parametrize(
    ("content", "expected_seconds"),
    [(b"A,1,12\n", 20), ("A,1,12\r\n".encode("utf-16"), 20), (b"A,1,1", 120), (b"", 120)],
)
def test_wait_is_longer_for_file_without_final_newline(tmp_path, sleep_durations, content, expected_seconds):
    write_file(tmp_path, "a.csv", content)
    assert list_stable_files(tmp_path, settle=20) == ["a.csv"]
    assert expected_seconds - 15 < sum(sleep_durations) <= expected_seconds


@pytest.mark.parametrize("clock_offset", [-86_400, 86_400])
def test_wait_is_independent_of_mtime_clock_offset(tmp_path, sleep_durations, clock_offset):
    os.utime(write_file(tmp_path, "a.csv"), (time.time() + clock_offset,) * 2)
    assert list_stable_files(tmp_path, settle=20) == ["a.csv"]
    assert 5 < sum(sleep_durations) <= 20


@pytest.mark.skipif(sys.platform != "linux", reason="psutil reports open modes only on Linux")
@pytest.mark.parametrize(("mode", "expected_names"), [("ab", []), ("wb", []), ("r+b", []), ("rb", ["a.csv"])])
def test_file_open_for_writing_is_not_stable(tmp_path, mode, expected_names):
    with write_file(tmp_path, "a.csv").open(mode):
        assert list_stable_files(tmp_path) == expected_names


@pytest.mark.parametrize("lock_name", ["~$a.xlsx", ".~lock.a.xlsx#"])
def test_locked_workbook_is_stable_only_after_timeout(tmp_path, lock_name):
    path = write_file(tmp_path, "a.xlsx")
    write_file(tmp_path, lock_name)
    assert list_stable_files(tmp_path) == []
    os.utime(path, (time.time() - 7200,) * 2)
    assert list_stable_files(tmp_path) == ["a.xlsx"]
