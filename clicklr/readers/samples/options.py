"""Options for reading sample files."""

from collections.abc import Mapping
from dataclasses import dataclass, field

lazy from clicklr.schemas.settings import AnnotationRules


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a batch of files."""

    features: tuple[str, ...]
    measurements: tuple[str, ...] = ()
    wide_features: tuple[str, ...] = ()
    """The candidates for the one column that a wide table holds. A wide table requires exactly one."""
    column_mapping: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, str] = field(default_factory=dict)
    """A value for all rows, by key column or attribute. A cell with a different value is an error."""
    sheet: str | None = None
    annotation_rules: AnnotationRules | None = None
    """How to count annotations and timed transcripts. If None, such a file is an error."""
    is_case: bool = False
    """If true, every feature is optional, and so is the speaker unless `require_speakers` is true."""
    require_speakers: bool = False
    keep_categoricals: bool = False
    """Whether the text columns of a large file may stay categorical, which saves time and memory."""

    @property
    def value_columns(self) -> tuple[str, ...]:
        return self.features + self.measurements

    @property
    def is_speaker_optional(self) -> bool:
        return (self.is_case and not self.require_speakers) or "speaker" in self.defaults
