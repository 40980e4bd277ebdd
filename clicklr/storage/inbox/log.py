"""The log of unattended jobs. It is in the inbox, which submitters can read and an erasure purges."""

from datetime import UTC, datetime
from pathlib import Path

from clicklr.storage.files import remove_staged_paths, write_atomically
from clicklr.storage.lab import Lab

LOG_DIRECTORY = "log"
_SENT_FILE = ".notified.txt"


def write_log_entry(lab: Lab, job_name: str, text: str) -> Path:
    """Write `text` to a file such as `20270105-020000.123-tick.txt`, and return its path.

    If the latest entry of `job_name` has the same text, return that entry instead.
    """
    log_directory = lab.inbox_directory / LOG_DIRECTORY
    content = f"{text}\n".encode(errors="backslashreplace")
    log_directory.mkdir(parents=True, exist_ok=True)
    with lab.lock("log", check=False):
        remove_staged_paths(log_directory)
        latest_entry = max(log_directory.glob(f"*-{job_name}.txt"), default=None)
        if latest_entry and latest_entry.read_bytes() == content:
            return latest_entry
        now = datetime.now(UTC)
        entry = log_directory / f"{now:%Y%m%d-%H%M%S}.{now.microsecond // 1000:03}-{job_name}.txt"
        write_atomically(entry, content)
    return entry


def read_sent_notifications(lab: Lab) -> set[str]:
    """Return the keys of the notifications that were delivered."""
    try:
        return set((lab.inbox_directory / LOG_DIRECTORY / _SENT_FILE).read_text(errors="replace").split())
    except FileNotFoundError:
        return set()


def write_sent_notifications(lab: Lab, keys: set[str]) -> None:
    """Replace the keys of the delivered notifications. The caller holds the "log" lock."""
    if keys != read_sent_notifications(lab):
        path = lab.inbox_directory / LOG_DIRECTORY / _SENT_FILE
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, "".join(f"{key}\n" for key in sorted(keys)).encode())
