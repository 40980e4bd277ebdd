"""Removal of erased speakers' rows, and replacement of their IDs with markers, in text, tables and JSON."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from clicklr.schemas.cells import map_unique
from clicklr.tables.codings import FILE
from clicklr.tables.id_patterns import build_id_pattern, is_distinctive, join_patterns
from clicklr.tables.ids import normalize_id
from clicklr.tables.lineage import SpeakerItem
from clicklr.tables.speaker_hashes import create_pseudonym, hash_speaker_id
from lr_core.arrays import Bools

MIN_ORDINARY_WORD_SPEAKERS = 5
"""An ID that this many other speakers say, such as "will", is treated as a word and not as a name."""

_INTERNAL_COLUMNS = ("time_base", "attribute", "column", "table", FILE)
"""Text columns that clicklr fills, which are never redacted."""
_HASH_PATTERN = r"(?-i:erased-[0-9a-f]{8}|reference-[0-9a-f]{12}|[0-9a-f]{32,})"


def _list_speaker_columns(table: pd.DataFrame) -> list[str]:
    """List the columns that say whose row it is. In a long table, "other_speaker" would be an attribute."""
    if "time_base" in table:
        return ["speaker"]
    return [name for name in table if re.fullmatch(r"(?:.+_)?speaker", name) and table[name].dtype != bool]


def find_ordinary_words(ids: Iterable[str], utterances: pd.DataFrame) -> list[str]:
    """Return the `ids` that are single words which many speakers say in `utterances`."""
    if utterances.empty:
        return []
    ordinary_words = []
    for speaker in filter(str.isalpha, ids):
        has_word = utterances["text"].str.contains(rf"(?:^|\W){speaker}(?:\W|$)", case=False, na=False)
        if utterances["speaker"][has_word].nunique() >= MIN_ORDINARY_WORD_SPEAKERS:
            ordinary_words.append(speaker)
    return ordinary_words


@dataclass(frozen=True)
class IdRedactor:
    """Drops speakers' rows and replaces their IDs, in any spelling, with markers.

    Each spelling has its own marker, so distinct names stay distinct.

    Attributes
    ----------
    salt : str
        The lab's salt, from which markers are derived.
    ids : sequence of str
        Speaker IDs to redact.
    other_ids : collection of str
        IDs of the remaining speakers. If "Ann Lee" is one, it is not redacted as an occurrence of "Ann".
    ordinary_words : collection of str
        The `ids` that are redacted only from notes, because in data they are probably not names.
    items : sequence of SpeakerItem
        Further speakers, recordings and attributes whose rows are dropped. Their IDs are not redacted,
        because they denote someone else in another version.
    """

    salt: str = ""
    ids: Sequence[str] = ()
    other_ids: Collection[str] = ()
    ordinary_words: Collection[str] = ()
    items: Sequence[SpeakerItem] = ()

    @cached_property
    def row_ids(self) -> frozenset[str]:
        """IDs all of whose rows are dropped."""
        whole_speakers = (item.speaker for item in self.items if item == SpeakerItem(item.speaker))
        return frozenset((*self.ids, *whole_speakers))

    @cached_property
    def pseudonyms(self) -> frozenset[str]:
        return frozenset(create_pseudonym(self.salt, speaker) for speaker in self.row_ids)

    @cached_property
    def _normalized_ids(self) -> frozenset[str]:
        return frozenset(map(normalize_id, self.row_ids))

    @cached_property
    def _other_id_set(self) -> frozenset[str]:
        return frozenset(self.other_ids) - self.row_ids

    def _compile_pattern(self, id_patterns: Iterable[str]) -> re.Pattern[str]:
        """Match `id_patterns` as the group "id", except inside a hash or a remaining speaker's ID."""
        id_pattern = re.compile(join_patterns(id_patterns), re.IGNORECASE)
        protected = [_HASH_PATTERN]
        for other in filter(id_pattern.search, frozenset(self.other_ids) - set(self.ids)):
            if id_pattern.fullmatch(other):
                protected.append(rf"(?<![^\W_])(?-i:{re.escape(other)})(?![^\W_])")
            else:
                protected.append(build_id_pattern(other))
        return re.compile(f"{join_patterns(protected)}|(?P<id>{id_pattern.pattern})", re.IGNORECASE)

    @cached_property
    def _note_pattern(self) -> re.Pattern[str]:
        return self._compile_pattern(build_id_pattern(speaker, is_flexible=True) for speaker in self.ids)

    @cached_property
    def _text_pattern(self) -> re.Pattern[str]:
        ids = [
            speaker for speaker in self.ids if is_distinctive(speaker) and speaker not in self.ordinary_words
        ]
        return self._compile_pattern(map(build_id_pattern, ids))

    def _replace_match(self, match: re.Match[str]) -> str:
        return f"erased-{hash_speaker_id(self.salt, match[0])[:8]}" if match["id"] else match[0]

    def redact_note(self, text: str) -> str:
        """Redact every ID, however short, from `text`: a reason or a file name."""
        return self._note_pattern.sub(self._replace_match, text) if self.ids else text

    def redact_text(self, text: str) -> str:
        """Redact only the distinctive IDs from `text`, which may also hold data."""
        return self._text_pattern.sub(self._replace_match, text) if self.ids else text

    def has_id(self, text: str) -> bool:
        """Return True if `text` contains a distinctive ID."""
        return any(match["id"] for match in self._text_pattern.finditer(text))

    def has_possible_id(self, text: str) -> bool:
        """Return True if `text` contains any ID, even one that may be a count or a word."""
        return any(match["id"] for match in self._note_pattern.finditer(text))

    def is_erased_speaker(self, label: str) -> bool:
        """Return True if `label` is a spelling of an erased ID, and is not another speaker's ID."""
        return label not in self._other_id_set and normalize_id(label) in self._normalized_ids

    def mark_erased_speakers(self, labels: pd.Series) -> Bools:
        erased_labels = [
            label for label in labels.dropna().unique().tolist() if self.is_erased_speaker(label)
        ]
        return np.array(labels.isin(erased_labels))

    def mark_erased_rows(self, table: pd.DataFrame, prefix: str = "") -> Bools:
        """Mark the rows of `table` that are erased according to its columns that start with `prefix`."""
        speakers = table[f"{prefix}speaker"]
        is_erased = self.mark_erased_speakers(speakers)
        for item in self.items:
            for column, value in ((f"{prefix}recording", item.recording), ("attribute", item.attribute)):
                if value is not None and column in table:
                    is_erased |= ((speakers == item.speaker) & (table[column] == value)).to_numpy()
        return is_erased

    def redact_cells(self, cells: pd.Series) -> pd.Series:
        return map_unique(
            cells, lambda values: values.map(self.redact_text, na_action="ignore").astype("str")
        )

    def redact_columns(self, table: pd.DataFrame, column_pattern: str = "") -> pd.DataFrame:
        """Redact the IDs from the text columns of `table` that match `column_pattern` (default: all)."""
        text_columns = [
            name
            for name, dtype in table.dtypes.items()
            if dtype == "str" and re.search(column_pattern, name)
            if name not in (*_INTERNAL_COLUMNS, *_list_speaker_columns(table))
        ]
        affected = [
            name for name in text_columns if any(map(self.has_id, table[name].dropna().unique().tolist()))
        ]
        return table.assign(**{name: self.redact_cells(table[name]) for name in affected})

    def drop_erased_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        for name in _list_speaker_columns(table):
            table = table[~self.mark_erased_rows(table, name.removesuffix("speaker"))]
        return table

    def redact_table(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.redact_columns(self.drop_erased_rows(table))

    def redact_document(
        self, document: Any, *, note_keys: Collection[str] = (), text_keys: Collection[str] = ()
    ) -> Any:
        """Apply `redact_note` under `note_keys` and `redact_text` under `text_keys` of a JSON `document`."""

        def redact_value(value: Any, key: str) -> Any:
            match value:
                case Mapping() if key in text_keys:
                    return {self.redact_text(name): redact_value(item, key) for name, item in value.items()}
                case Mapping():
                    return {name: redact_value(item, name) for name, item in value.items()}
                case list():
                    return [redact_value(item, key) for item in value]
                case str() if key in note_keys:
                    return self.redact_note(value)
                case str() if key in text_keys:
                    return self.redact_text(value)
                case _:
                    return value

        return redact_value(document, "")
