"""A run's tables of samples, and of the primary model's performance by speaker and by attribute."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from clicklr.schemas.run_tables import BreakdownSchema
from clicklr.services.runs.model_results import ModelResult
from clicklr.services.runs.selection.samples import Selection
from clicklr.tables.filters import MAX_GROUP_COUNT, MIN_GROUP_SPEAKERS
from clicklr.tables.length_bins import find_lower_edges, format_length_bin
from lr_core.arrays import Bools, Floats
from lr_core.metrics.uncertainty import SpeakerCosts
from lr_core.validation.calibrated_model import REPORTED
from lr_core.validation.pairing import PairIndices, sample_indices

_MATRIX_SPEAKER_COUNT = 20
_MATRIX_SAMPLES_PER_SPEAKER = 3


class _BreakdownGroup(NamedTuple):
    """Masks of the samples, and of the sampled pairs, that have one attribute value."""

    attribute: str
    value: str
    sample_mask: Bools
    pair_mask: Bools


def build_speaker_tables(
    selection: Selection, primary: ModelResult, length_unit: str, seed: int
) -> dict[str, pd.DataFrame]:
    """Build the tables that describe `selection`, and the performance of `primary` on its subsets."""
    return {
        **selection.named_samples.to_tables(),
        "left_out": selection.exclusions,
        "speakers": _build_cost_table(selection, primary.validation.costs[REPORTED]),
        "matrix": _build_matrix_table(selection, primary, seed),
        "breakdown": BreakdownSchema.from_rows(_iter_breakdown_rows(selection, primary, length_unit)),
    }


def _build_cost_table(selection: Selection, costs: SpeakerCosts) -> pd.DataFrame:
    speakers, first_samples = np.unique(selection.pairing.speaker, return_index=True)
    recordings = selection.whole_recordings
    minutes = np.bincount(recordings.speaker, recordings.samples.exposure)
    words = np.bincount(recordings.speaker, recordings.samples.word_counts)

    def compute_mean_cost(total_cost: Floats, pair_count: Floats) -> Floats:
        undefined = np.full(len(pair_count), np.nan)
        return np.divide(total_cost, pair_count, out=undefined, where=pair_count > 0)[speakers]

    return pd.DataFrame(
        {
            "speaker": selection.named_samples.names["speaker"].array.take(first_samples),
            "recordings": np.bincount(recordings.speaker)[speakers],
            "minutes": minutes[speakers].round().astype(np.int64),
            "same_pairs": costs.same_pair_count[speakers].round().astype(np.int64),
            "same_cost": compute_mean_cost(costs.same_cost, costs.same_pair_count),
            "different_pairs": costs.different_pair_count[speakers].round().astype(np.int64),
            "different_cost": compute_mean_cost(costs.different_cost, costs.different_pair_count),
            "words": words[speakers].astype(np.int64),
        }
    )


def _build_matrix_table(selection: Selection, primary: ModelResult, seed: int) -> pd.DataFrame:
    """Score all pairs among a seeded subset of the speakers who have a same-speaker pair."""
    pairing, named_samples = selection.pairing, selection.named_samples
    paired_speakers = np.unique(pairing.speaker[pairing.same_pairs[0]])
    subset = sample_indices(np.random.default_rng(seed), len(paired_speakers), _MATRIX_SPEAKER_COUNT)
    is_in_subset = np.isin(pairing.speaker, paired_speakers[subset])
    control_samples, recovered_samples = (
        named_samples.names[is_in_subset & has_role]
        .groupby("speaker")
        .head(_MATRIX_SAMPLES_PER_SPEAKER)
        .index.to_numpy()
        for has_role in (pairing.is_control, pairing.is_recovered)
    )
    pairs = pairing.find_pairs_between(control_samples, recovered_samples)
    log10_lr = primary.cross_validated.score_pairs(*pairs)[REPORTED]
    return named_samples.get_pair_names(*pairs).assign(log10_lr=log10_lr)


def _iter_groups(selection: Selection, pairs: PairIndices, length_unit: str) -> Iterator[_BreakdownGroup]:
    """Group `pairs` by the length of their shorter sample, and by each attribute value that both share."""
    pairing, (control, recovered) = selection.pairing, pairs
    lengths = pairing.samples.word_counts if length_unit == "words" else pairing.samples.exposure
    length_bins = find_lower_edges(lengths, length_unit)
    shorter_bins = np.minimum(length_bins[control], length_bins[recovered])
    for lower_edge in np.unique(shorter_bins).tolist():
        yield _BreakdownGroup(
            length_unit,
            format_length_bin(lower_edge, length_unit),
            length_bins == lower_edge,
            shorter_bins == lower_edge,
        )
    for condition in selection.conditions.list_validated_conditions(pairing):
        is_control, is_recovered = (
            selection.conditions.match_samples(pairing, values)
            for values in (condition.control, condition.recovered)
        )
        pair_mask = is_control[control] & is_recovered[recovered]
        if pairing.is_symmetric:
            pair_mask |= is_control[recovered] & is_recovered[control]
        yield _BreakdownGroup("condition", condition.label, is_control | is_recovered, pair_mask)
    for attribute in selection.reportable_attributes:
        codes, values = selection.recordings[attribute].take(pairing.recording).factorize(sort=True)
        label = (
            f"{attribute} (column)" if attribute in ("condition", "words") else attribute
        )  # Reserved above.
        if 1 < len(values) <= MAX_GROUP_COUNT:
            for code, value in enumerate(values):
                has_value = codes == code
                yield _BreakdownGroup(label, value, has_value, has_value[control] & has_value[recovered])


def _iter_breakdown_rows(
    selection: Selection, primary: ModelResult, length_unit: str
) -> Iterator[tuple[object, ...]]:
    speaker = selection.pairing.speaker
    for group in _iter_groups(selection, primary.sampled_pairs, length_unit):
        speaker_count = len(np.unique(speaker[group.sample_mask]))
        if speaker_count < MIN_GROUP_SPEAKERS and group.attribute != length_unit:
            continue  # The attribute value could identify these speakers.
        control, recovered = (speaker[indices[group.pair_mask]] for indices in primary.sampled_pairs)
        log10_lr, is_same = primary.sampled_stages[REPORTED][group.pair_mask], control == recovered
        metrics = [np.nan] * 5
        if len(np.unique(control[is_same])) >= MIN_GROUP_SPEAKERS and not is_same.all():
            costs = SpeakerCosts.from_pairs(control, recovered, log10_lr)
            interval = max(costs.cllr - costs.margin, 0), costs.cllr + costs.margin
            misleading_rates = np.mean(log10_lr[is_same] < 0), np.mean(log10_lr[~is_same] > 0)
            metrics = [costs.cllr, *interval, *misleading_rates]
        yield group.attribute, group.value, speaker_count, is_same.sum(), (~is_same).sum(), *metrics
