"""The `agreement` use case: how well coders agree, and what their differences do to LRs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.schemas.settings import SystemSettings
from clicklr.services.domain_errors import translate_domain_errors
from clicklr.services.systems import apply_overrides, resolve_system_name
from clicklr.services.tools.held_out import HeldOutModels, load_held_out_models
from clicklr.storage.lab import Lab
from clicklr.storage.population.snapshots import read_snapshot
from clicklr.tables.agreement import CoderPair, build_agreement_table, iter_coder_pairs, read_codings
from clicklr.tables.codings import RECORDING_KEY
from lr_core.diagnostics.coder_effect import CoderEffect, measure_coder_effects
from lr_core.models.catalog import reads_transcripts


@dataclass(frozen=True)
class CoderAgreement:
    """The agreement of two coders on one feature. A value that the data do not identify is NaN.

    Attributes
    ----------
    coders : tuple of (str, str)
        The two coders, in name order.
    feature : str
        Feature or measurement.
    recording_count : int
        Number of recordings in which both coded `feature`.
    icc, icc_low, icc_high : float
        ICC(2,1) of the per-recording rates, with its 95% interval.
    rate_ratio, rate_ratio_low, rate_ratio_high : float
        The second coder's rate over the first's, with its 95% interval.
    same_speaker_shift, different_speaker_shift : float
        Mean change of the held-out log10 LR in each class of pair, when the recovered sample has the second
        coder's values of `feature` instead of the first's.
    mean_absolute_shift : float
        Mean absolute change of those log10 LRs.
    """

    coders: tuple[str, str]
    feature: str
    recording_count: int
    icc: float
    icc_low: float
    icc_high: float
    rate_ratio: float
    rate_ratio_low: float
    rate_ratio_high: float
    same_speaker_shift: float
    different_speaker_shift: float
    mean_absolute_shift: float


@dataclass(frozen=True)
class AgreementResult:
    """The result of `agreement`.

    Attributes
    ----------
    pairs : list of CoderAgreement
        One for each pair of coders and each feature. Empty if no recording has two codings.
    notes : list of str
        What could not be measured.
    """

    pairs: list[CoderAgreement]
    notes: list[str]


def _measure_effects(
    pair: CoderPair, summary: pd.DataFrame, held_out: HeldOutModels, seed: int
) -> dict[str, CoderEffect]:
    """Measure the effect of each feature on the recordings of `pair` that the system selects."""
    selected_keys = pd.MultiIndex.from_frame(held_out.selection.selected_recordings[RECORDING_KEY])
    index = selected_keys.get_indexer(
        pd.MultiIndex.from_frame(summary[RECORDING_KEY].take(pair.first_indices))
    )
    is_usable = (index >= 0) & ~np.isnan(pair.first.totals).any(axis=1) & (pair.first.segment_counts > 1)
    usable = np.flatnonzero(is_usable)
    return measure_coder_effects(
        held_out.fold_models,
        held_out.selection.whole_recordings,
        index[usable],
        (pair.first.take(usable), pair.second.take(usable)),
        seed,
    )


def _remove_transcript_models(system: SystemSettings) -> SystemSettings:
    """Return `system` with only its models that read no transcripts, or else the default models."""
    models = tuple(name for name in system.models if not reads_transcripts(name))
    return apply_overrides(system, {"models": models})


@translate_domain_errors()
def agreement(lab: Path | str, *, system: str | None = None) -> AgreementResult:
    """Compare coders on the recordings that both coded.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    system : str, optional
        Name of the system whose features and model to use.

    Returns
    -------
    AgreementResult
        The ICC, the rate ratio and the effect on LRs, for each pair of coders and each feature.

    Raises
    ------
    InputError
        If `lab` is not a lab, or `system` is unknown.
    """
    opened_lab = Lab.open(lab)
    settings = opened_lab.read_settings()
    system_name = resolve_system_name(settings, system)
    system_settings = apply_overrides(settings.get_system(system_name), {})
    features, measurements = system_settings.features, system_settings.measurements
    table = read_snapshot(opened_lab).table
    rows = build_agreement_table(table, features, measurements).to_dict("records")
    if not rows:
        return AgreementResult([], ["No recording has counts or measurements by two coders."])

    notes: list[str] = []
    effects: dict[tuple[str, str], dict[str, CoderEffect]] = {}
    try:
        held_out = load_held_out_models(opened_lab, system_name, _remove_transcript_models(system_settings))
    except InputError as error:
        notes.append(f"The effect on LRs needs a system that can be validated. {error}")
    else:
        summary, samples = read_codings(table, held_out.selection.pairing.samples.features)
        for pair in iter_coder_pairs(summary, samples):
            effects[pair.coders] = _measure_effects(pair, summary, held_out, system_settings.seed)
    pairs = []
    for row in rows:
        coders = row.pop("first_coder"), row.pop("second_coder")
        effect = effects.get(coders, {}).get(row["feature"], CoderEffect())
        pairs.append(CoderAgreement(coders, **row, **effect._asdict()))
    return AgreementResult(pairs, notes)
