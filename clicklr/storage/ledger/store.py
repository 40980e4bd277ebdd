"""The ledger file, and transactions that change it together with one record.

A transaction writes the extended ledger to `.ledger-next.jsonl`, changes the record by one rename, and
renames the new ledger into place. The second step is the commit point: after a crash, the new ledger applies
if and only if its last entry matches the record on disk.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from filelock import FileLock

from clicklr.schemas.errors import DamageError
from clicklr.storage.files import remove_staged_paths, replace_durably, write_atomically
from clicklr.storage.ledger.chain import Ledger, parse_ledger
from clicklr.storage.ledger.records import Record, get_record_path, iter_records
from clicklr.storage.retries import call_with_retries

LEDGER_FILE = "ledger.jsonl"
NEXT_LEDGER_FILE = ".ledger-next.jsonl"


def _read_if_present(path: Path) -> bytes | None:
    try:
        return call_with_retries(path.read_bytes)
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class LedgerStore:
    """The ledger of the lab at `root`."""

    root: Path

    @property
    def path(self) -> Path:
        return self.root / LEDGER_FILE

    @property
    def _next_path(self) -> Path:
        return self.root / NEXT_LEDGER_FILE

    def lock(self) -> AbstractContextManager[Any]:
        """Return the reentrant lock of all transactions. It is the last lock that a process acquires."""
        return FileLock(self.root / ".ledger.lock", is_singleton=True)

    def read_consistently[R](self, read: Callable[[], R]) -> R:
        """Call `read` without the lock, and again with it if a concurrent transaction could be the damage."""
        try:
            return read()
        except DamageError:
            pass
        with ExitStack() as stack:
            with suppress(OSError):  # A read-only lab cannot be locked.
                stack.enter_context(self.lock())
            return read()

    def _is_committed(self, ledger: Ledger) -> bool:
        """Return whether the last entry of `ledger` describes the present state of its record."""
        entry = ledger.entries[-1]
        if entry.kind != "case":
            return (
                Record.from_path(get_record_path(self.root, entry.kind, entry.key)).checksum == entry.checksum
            )
        checksums = {record.checksum for record in iter_records(self.root, "case")}
        return entry.checksum in checksums

    def _read_committed_next(self) -> bytes | None:
        data = _read_if_present(self._next_path)
        if data and (ledger := parse_ledger(data, self.path)).data == data and self._is_committed(ledger):
            return data
        return None

    def read_bytes(self) -> bytes | None:
        """Return the content of the ledger, or None if the lab has none."""
        return self._read_committed_next() or _read_if_present(self.path)

    def read_ledger(self) -> Ledger:
        """Return the intact entries. There are none in a lab of format 1."""
        return parse_ledger(self.read_bytes() or b"", self.path)

    def _finish_transaction(self) -> None:
        """Complete or discard the last transaction, which a killed process may have left open."""
        remove_staged_paths(self.root)
        if self._read_committed_next():
            replace_durably(self._next_path, self.path)
        else:
            call_with_retries(self._next_path.unlink, missing_ok=True)

    def write_ledger(self, ledger: Ledger) -> None:
        """Store `ledger`, whose new entries need no change on disk. The caller holds the lock."""
        self._finish_transaction()
        write_atomically(self.path, ledger.data)

    @contextmanager
    def commit_ledger(self, ledger: Ledger) -> Iterator[None]:
        """Store `ledger` if the `with` block makes its last entry true. The caller holds the lock."""
        self._finish_transaction()
        write_atomically(self._next_path, ledger.data)
        try:
            yield
        finally:
            self._finish_transaction()
