"""A run's drift table, which compares new recordings with the earlier population."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from clicklr.reporting.formats import format_count
from clicklr.schemas.run_tables import DriftSchema
from clicklr.services.runs.selection.samples import Selection
from clicklr.tables.filters import MAX_GROUP_COUNT, MIN_GROUP_SPEAKERS
from lr_core.arrays import Bools, Ints
from lr_core.diagnostics.drift import MIN_SPEAKERS, DriftTest
from lr_core.samples import Samples
from lr_core.text.transcripts import Transcripts

_MIN_BASELINE_SPEAKERS = 3 * MIN_SPEAKERS
_MAX_DESCRIBED_CHANGES = 3
_DRIFT_WORD_COUNT = 12
_SEGMENT_WORDS = 100


class _DriftGroup(NamedTuple):
    """The new recordings that have one attribute value, and the baseline to compare them with."""

    attribute: str
    value: str
    is_new: Bools
    is_baseline: Bools


def _iter_groups(selection: Selection, baseline_version: int) -> Iterator[_DriftGroup]:
    """Group the recordings added after `baseline_version`, by batch and then by attribute value."""
    recordings = selection.selected_recordings
    versions = recordings["version"].to_numpy()
    is_new, is_baseline = versions > baseline_version, versions <= baseline_version
    if not (is_new.any() and is_baseline.any()):
        return
    new_versions = sorted(set(versions[is_new]))
    for version in new_versions[-MAX_GROUP_COUNT:]:
        yield _DriftGroup("batch", f"version {version}", versions == version, is_baseline)
    if len(new_versions) > 1:
        yield _DriftGroup("batch", f"versions {new_versions[0]} to {new_versions[-1]}", is_new, is_baseline)

    speakers = recordings["speaker"]
    for attribute in selection.reportable_attributes:
        column = recordings[attribute]
        values = sorted(column[is_new].dropna().unique())
        if len(values) > MAX_GROUP_COUNT or column.nunique(dropna=False) == 1:
            continue
        for value in values:
            has_value = (column == value).to_numpy()
            if speakers[has_value & is_new].nunique() < MIN_SPEAKERS:
                continue
            # A constant difference between channels is not drift, so prefer a baseline with the same value.
            if speakers[has_value & is_baseline].nunique() >= _MIN_BASELINE_SPEAKERS:
                yield _DriftGroup(attribute, value, has_value & is_new, has_value & is_baseline)
            else:
                yield _DriftGroup(attribute, value, has_value & is_new, is_baseline)


def _count_frequent_words(transcripts: Transcripts, speaker: Ints) -> Samples:
    """Count the most frequent tokens of `transcripts`, in segments of `_SEGMENT_WORDS` words."""
    token_ids, vocabulary_size = transcripts.token_ids, len(transcripts.vocabulary)
    sample_index = np.repeat(np.arange(len(transcripts)), transcripts.lengths)
    user_counts = np.bincount(
        np.unique(speaker[sample_index] * vocabulary_size + token_ids) % vocabulary_size,
        minlength=vocabulary_size,
    )
    totals = np.bincount(token_ids, minlength=vocabulary_size) * (user_counts >= MIN_GROUP_SPEAKERS)
    frequent_ids = np.argsort(-totals, kind="stable")[: min(_DRIFT_WORD_COUNT, np.count_nonzero(totals))]
    segment_counts = (transcripts.lengths // _SEGMENT_WORDS).clip(min=1)
    position = (np.arange(len(token_ids)) - transcripts.starts[sample_index]) // _SEGMENT_WORDS
    is_counted = position < segment_counts[sample_index]
    rows = (np.cumsum(segment_counts) - segment_counts)[sample_index] + position
    counts = np.zeros((segment_counts.sum(), len(frequent_ids)))
    for column, token_id in enumerate(frequent_ids):
        counts[:, column] = np.bincount(rows[is_counted & (token_ids == token_id)], minlength=len(counts))
    names = tuple(
        f'"{transcripts.vocabulary[token_id]}" per {_SEGMENT_WORDS} words' for token_id in frequent_ids
    )
    return Samples(counts, segment_counts, speaker, names)


def build_drift_table(
    selection: Selection, count_features: Sequence[str], baseline_version: int
) -> pd.DataFrame:
    """Test `count_features` and frequent words for drift in the recordings added after `baseline_version`."""
    groups = list(_iter_groups(selection, baseline_version))
    samples, tests = selection.whole_recordings.samples, []
    if groups and count_features:
        tests.append(DriftTest(samples.select_features(count_features)))
    if groups and samples.transcripts is not None:
        tests.append(DriftTest(_count_frequent_words(samples.transcripts, samples.speaker)))
    return DriftSchema.from_rows(
        (group.attribute, group.value, group.is_new.sum(), *statistic)
        for group in groups
        for test in tests
        for statistic in test.compare_groups(group.is_new, group.is_baseline)
    )


def describe_drift(drift_table: pd.DataFrame) -> list[str]:
    """Return one sentence for each group that has a flagged row in `drift_table`."""
    sentences = []
    flagged_rows = drift_table[drift_table["flagged"]]
    for (attribute, value), rows in flagged_rows.groupby(["attribute", "value"], sort=False):
        rates_first = rows.sort_values("statistic", key=lambda names: names != "rate", kind="stable")
        changes = [
            f"{row.statistic} of {row.feature} {row.new:.3g}, against {row.before:.3g} before"
            for row in rates_first.head(_MAX_DESCRIBED_CHANGES).itertuples()
        ]
        if omitted_count := len(rows) - len(changes):
            changes.append(f"and {format_count(omitted_count, 'more change')}")
        if attribute == "batch":
            subject = f"The batch of {value}"
        else:
            subject = f"New recordings with {attribute} {value}"
        sentences.append(f"{subject}: {'; '.join(changes)}.")
    return sentences
