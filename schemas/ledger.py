"""One line of a lab's ledger.jsonl. It holds no speaker ID, source file name, case ID or free text."""

from typing import Any, Literal

from clicklr.schemas.settings import StrictModel

type RecordKind = Literal["version", "run", "case", "current", "ledger"]
"""What an entry describes: a version, run or case directory, current.json, or the ledger itself."""
type LedgerEvent = Literal["migration", "commit", "promotion", "erasure", "recovery", "acknowledgement"]


class LedgerEntry(StrictModel):
    """The state of one record after an event. A later entry with the same `kind` and `key` supersedes it."""

    format_version: int
    event: LedgerEvent
    kind: RecordKind
    key: str
    """Directory name of a version or run, sequence number of a case, or else equal to `kind`."""
    checksum: str | None
    """Checksum of the record's manifest or of current.json. None if the record was removed."""
    details: dict[str, Any] = {}
    """What must survive the record's loss: a version's speaker hashes, a case's run, or a promotion."""
    who: str
    when: str
    previous: str = ""
    """`hash` of the preceding entry, or "" for the first."""
    hash: str = ""
    """SHA-256 of all other fields."""
