"""The results of the commands that change the population."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from clicklr.schemas.errors import Problem
from clicklr.schemas.version_manifest import VersionManifest


@dataclass(frozen=True, kw_only=True)
class IngestResult:
    """Result of `ingest`, `revert`, `rename` and `reinstate`.

    Attributes
    ----------
    version : int
        Latest population version after the call.
    speakers, recordings, minutes, utterances : int
        Size of the population at that version.
    changed : bool
        False if there was nothing to change, so that no version was created.
    changes : dict of str to int
        Number of changes of each kind. Codings are "added", "extended", "replaced", "already_stored",
        "removed" or "restored". Speakers are "renamed", "withdrawn", "reinstated" or "erased".
        "attributes" counts speaker attributes, and "distinct" counts declared pairs.
    columns : dict of str to str
        Role of each ingested column, as in `ValidationResult`.
    warnings : list of str
        Suspected mistakes that did not prevent the change, and systems that need a recalibration.
    withdrawn_row_count : int
        Number of input rows that were skipped because their speaker is withdrawn.
    dry_run : bool
        If True, nothing was stored, and the other attributes describe what would have been.
    """

    version: int
    speakers: int
    recordings: int
    minutes: int
    utterances: int = 0
    changed: bool
    changes: dict[str, int]
    columns: dict[str, str] = field(default_factory=dict)
    warnings: list[str]
    withdrawn_row_count: int = 0
    dry_run: bool = False

    @classmethod
    def from_version(cls, version: VersionManifest, warnings: Iterable[Problem | str], **fields: Any) -> Self:
        return cls(
            version=version.number,
            speakers=version.speakers,
            recordings=version.recordings,
            minutes=version.minutes,
            utterances=version.utterances,
            warnings=list(map(str, warnings)),
            **fields,
        )


@dataclass(frozen=True, kw_only=True)
class WithdrawalResult(IngestResult):
    """Result of `withdraw`, with the attributes of `IngestResult`.

    Attributes
    ----------
    purged : list of str
        Files that the erasure rewrote or deleted, relative to the lab directory.
    """

    purged: list[str] = field(default_factory=list)
