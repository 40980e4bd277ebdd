"""A run's tables of the composition and the sources of its population."""

from collections.abc import Iterator, Sequence

import pandas as pd

from clicklr.schemas.run_tables import CompositionSchema, SourcesSchema
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.services.runs.selection.samples import Selection
from clicklr.tables.filters import MIN_GROUP_SPEAKERS

_MAX_LISTED_VALUES = 12


def _iter_attribute_groups(recordings: pd.DataFrame, attribute: str) -> Iterator[tuple[str, pd.Series]]:
    """Yield each value of `attribute` with its recordings' speakers. Rare values form one group."""
    speakers, values = recordings["speaker"], recordings[attribute]
    speaker_counts = speakers.groupby(values).nunique()
    common_values = speaker_counts[speaker_counts >= MIN_GROUP_SPEAKERS].nlargest(_MAX_LISTED_VALUES).index
    if common_values.empty:
        return
    for value in sorted(common_values):
        yield value, speakers[values == value]
    yield "(other)", speakers[values.notna() & ~values.isin(common_values)]
    yield "(not stated)", speakers[values.isna()]


def build_composition_table(selection: Selection) -> pd.DataFrame:
    """Count the speakers and recordings of `selection` by attribute value."""
    return CompositionSchema.from_rows(
        (attribute, value, speakers.nunique(), len(speakers))
        for attribute in selection.reportable_attributes
        if attribute != "time_base"
        for value, speakers in _iter_attribute_groups(selection.selected_recordings, attribute)
        if len(speakers)
    )


def build_source_table(selection: Selection, versions: Sequence[VersionManifest]) -> pd.DataFrame:
    """Describe each of `versions` that added or last changed a recording of `selection`."""
    groups = selection.selected_recordings.groupby("version")["speaker"]
    speaker_counts, recording_counts = groups.nunique(), groups.size()
    return SourcesSchema.from_rows(
        (
            version.number,
            version.when,
            " ".join(source.sha256 for source in version.sources),
            speaker_counts[version.number],
            recording_counts[version.number],
        )
        for version in versions
        if version.number in recording_counts.index
    )
