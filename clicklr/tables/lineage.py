"""The identity of speakers across renames and merges.

An ID can denote different people in different versions: two IDs can be swapped, and a renamed speaker's
old ID can be used again. So an ID identifies a person only together with a version number.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import pandas as pd


class SpeakerItem(NamedTuple):
    """A speaker's recording or attribute, or the speaker as a whole if both are None."""

    speaker: str
    recording: str | None = None
    attribute: str | None = None


@dataclass(frozen=True)
class Rename:
    """The move, in population version `version`, of `items` from the ID `old` to the ID `new`."""

    version: int
    old: str
    new: str
    items: Mapping[SpeakerItem, SpeakerItem]
    reverts: int | None = None
    """The version of the rename that this one undoes."""

    @classmethod
    def from_table(cls, version: int, table: pd.DataFrame, reverts: int | None) -> Self:
        rows = table.astype(object).where(table.notna(), None).itertuples()
        items = {
            SpeakerItem(row.speaker, row.recording, row.attribute): SpeakerItem(
                row.new_speaker, row.new_recording, row.attribute
            )
            for row in rows
        }
        return cls(version, table["speaker"].iloc[0], table["new_speaker"].iloc[0], items, reverts)

    @property
    def is_split(self) -> bool:
        """Whether only `items` move, and `old` remains another speaker's ID: the revert of a merge."""
        return SpeakerItem(self.old) not in self.items


@dataclass(frozen=True)
class SpeakerLineage:
    """All renames of a population, oldest first."""

    renames: Sequence[Rename] = ()

    @cached_property
    def _split_versions(self) -> dict[int | None, int]:
        """For the version of each merge that was undone, the version that undid it."""
        return {rename.reverts: rename.version for rename in self.renames if rename.is_split}

    def trace_item(self, item: SpeakerItem, version: int) -> SpeakerItem:
        """Return the present name of what was called `item` in `version`."""
        for rename in self.renames:
            if rename.version <= version or item.speaker != rename.old:
                continue
            if (
                rename.version in self._split_versions
            ):  # The merge was undone, so the speaker keeps the old ID.
                version = self._split_versions[rename.version]
            elif item in rename.items:
                item = rename.items[item]
            elif not rename.is_split:
                item = item._replace(speaker=rename.new)
        return item

    def trace_speaker(self, speaker: str, version: int) -> str:
        """Return the present ID of the person who was called `speaker` in `version`."""
        return self.trace_item(SpeakerItem(speaker), version).speaker

    def find_former_ids(self, ids_in_use: Iterable[str]) -> dict[str, Rename]:
        """Map each ID that a user renamed, and that is not in `ids_in_use` again, to its last rename."""
        renames = {rename.old: rename for rename in self.renames if rename.reverts is None}
        for speaker in renames.keys() & set(ids_in_use):
            del renames[speaker]
        return {
            old: last for old, last in renames.items() if self.trace_speaker(old, last.version - 1) != old
        }

    def list_old_items(self, present_ids: Iterable[str], version: int) -> list[SpeakerItem]:
        """List what belonged in `version` to the people who are now called `present_ids`.

        These are whole speakers, and single items that a merge had temporarily given to someone else.
        """
        present_ids = set(present_ids)
        ids = present_ids | {rename.old for rename in self.renames}
        speakers = [speaker for speaker in sorted(ids) if self.trace_speaker(speaker, version) in present_ids]
        merged_items = [
            item
            for rename in self.renames
            if rename.is_split and rename.reverts is not None and rename.reverts <= version < rename.version
            for item in rename.items
            if self.trace_item(item, version).speaker in present_ids
        ]
        return [*map(SpeakerItem, speakers), *merged_items]
