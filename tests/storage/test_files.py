"""Behaviour on file systems that fail briefly or lack a feature."""

import errno
import os
import stat

import pytest

from clicklr.storage import retries
from clicklr.storage.files import stage_directory, write_atomically


@pytest.fixture(autouse=True)
def skip_retry_delays(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0)


def fail_renames(monkeypatch, error_number, failure_count, *, after_renaming=False):
    """Make the next `failure_count` calls of `os.replace` raise, and return the list of all calls."""
    calls, replace = [], os.replace

    def replace_or_fail(source, destination):
        calls.append(source)
        if after_renaming or len(calls) > failure_count:
            replace(source, destination)
        if len(calls) <= failure_count:
            raise OSError(error_number, os.strerror(error_number), str(source))

    monkeypatch.setattr(os, "replace", replace_or_fail)
    return calls


@pytest.mark.parametrize(
    ("error_number", "after_renaming"), [(errno.EACCES, False), (errno.EBUSY, False), (errno.ESTALE, True)]
)
def test_commit_succeeds_after_transient_rename_errors(tmp_path, monkeypatch, error_number, after_renaming):
    fail_renames(monkeypatch, error_number, 3, after_renaming=after_renaming)
    with stage_directory(tmp_path / "run") as directory:
        (directory / "file").write_text("data")
    assert [path.name for path in tmp_path.rglob("*")] == ["run", "file"]


@pytest.mark.parametrize(
    ("error_number", "expected_call_count"), [(errno.EACCES, 1 + retries.MAX_ATTEMPTS), (errno.ENOSPC, 1)]
)
def test_persistent_error_names_final_path(tmp_path, monkeypatch, error_number, expected_call_count):
    calls = fail_renames(monkeypatch, error_number, 100)
    with pytest.raises(OSError, match="final"):
        write_atomically(tmp_path / "final", b"data")
    assert (len(calls), list(tmp_path.iterdir())) == (expected_call_count, [])


def test_unsupported_directory_fsync_is_tolerated_but_io_error_is_not(tmp_path, monkeypatch):
    def fail_directory_fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", fail_directory_fsync)
    error_number = errno.EINVAL
    write_atomically(tmp_path / "file", b"data")
    assert (tmp_path / "file").read_bytes() == b"data"
    error_number = errno.EIO
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        write_atomically(tmp_path / "file", b"data")
