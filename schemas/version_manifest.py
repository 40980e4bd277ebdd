"""The manifest of a population version. It holds no speaker ID, so an erasure can keep it."""

from typing import Literal

from pydantic import ConfigDict, Field

from clicklr.schemas.settings import StrictModel

type VersionAction = Literal["ingest", "revert", "rename", "withdraw", "reinstate", "erase", "acknowledge"]


class SourceRecord(StrictModel):
    """One input file of a version."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: str
    sha256: str
    """Hash of the file as submitted, before any redaction."""
    copy_path: str = Field(validation_alias="copy", serialization_alias="copy")
    """Path of the stored copy, relative to the version directory."""


class VersionManifest(StrictModel):
    """What one version changed, and the size of the resulting population."""

    format_version: int
    number: int
    action: VersionAction
    who: str
    when: str
    reason: str | None
    digest: str
    """Hash of the whole population's content. Equal digests imply equal content.

    The converse holds too, except after an ingest into a large population, which is hashed incrementally.
    """
    speakers: int
    recordings: int
    minutes: int
    utterances: int = 0
    features: tuple[str, ...]
    """Columns that are validated as counts, as of this version."""
    measurements: tuple[str, ...]
    salt: str
    """Random text per lab, so that the speaker hashes of two labs cannot be matched."""
    changes: dict[str, int] = {}
    """Number of changes of each kind, such as "added", "extended" and "replaced" codings."""
    reverts: int | None = None
    """The version that this one undoes."""
    corrects: int | None = None
    """The first version with data that this one overwrote or removed: 0 if none, None if not recorded."""
    sources: tuple[SourceRecord, ...] = ()
    columns: dict[str, str] = {}
    """The `[columns]` setting with which the sources were read."""
    withdrawn: dict[str, int] = {}
    """For the hash of each speaker withdrawn here, the first version with their recordings (0 if none)."""
    renamed: dict[str, str] = {}
    """The hash of the ID that lost data to another ID here, and the hash of that other ID."""
    reinstated: tuple[str, ...] = ()
    """Hashes of the speakers whose withdrawal ends here."""
    resembling: tuple[str, ...] = ()
    """Hashes of the normalized IDs of the speakers erased here, by which other spellings are recognized."""
    erased: tuple[str, ...] = ()
    """Hashes of the speakers erased here."""
    max_id_tokens: int = 0
    """Largest number of words and numbers in an ID erased here, or 0 if not recorded."""
    unfinished: tuple[str, ...] = ()
    """The subset of `erased` whose data may still be in a file."""
    purged_by: tuple[int, ...] = ()
    """Later versions whose erasures changed this version's files."""
    files: dict[str, str] = {}
    """SHA-256 of each file, by relative path."""
