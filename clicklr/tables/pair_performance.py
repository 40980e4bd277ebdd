"""Performance of a list of scored pairs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import numpy as np

from clicklr.tables.performance import Performance
from lr_core.arrays import Bools, Floats, Ints
from lr_core.metrics.tally import Tally, make_chunk_slices, round_log10_lr
from lr_core.metrics.uncertainty import MAX_RESAMPLED_PAIRS, SpeakerCosts, bootstrap_metric_deviations
lazy from lr_core.validation.pairing import sample_indices

_SEED = 0
_MIN_CHUNK_SIZE = 50_000


def _measure_speaker_variation(
    log10_lr: Floats, is_same: Bools, control: Ints, recovered: Ints
) -> tuple[SpeakerCosts, Floats]:
    """Return the cost of each speaker's pairs, and the bootstrap deviations of the metrics."""
    speaker_count = int(np.maximum(control.max(), recovered.max())) + 1

    def select_pairs(rows: slice | Ints) -> tuple[Ints, Ints, Floats]:
        return control[rows], recovered[rows], round_log10_lr(log10_lr[rows])

    cost_sums = np.zeros((4, speaker_count))
    for rows in make_chunk_slices(len(is_same), max(speaker_count, _MIN_CHUNK_SIZE)):
        cost_sums += astuple(SpeakerCosts.from_pairs(*select_pairs(rows), speaker_count))
    rng = np.random.default_rng(_SEED)
    rows_by_class = np.flatnonzero(is_same), np.flatnonzero(~is_same)
    sampled_rows = np.concatenate(
        [rows[sample_indices(rng, len(rows), MAX_RESAMPLED_PAIRS)] for rows in rows_by_class]
    )
    deviations = bootstrap_metric_deviations(*select_pairs(sampled_rows), _SEED)
    return SpeakerCosts(*cost_sums), deviations


def measure_pair_performance(
    log10_lr: Floats, is_same: Bools, speakers: tuple[Ints, Ints] | None
) -> Performance:
    """Tally `log10_lr` by `is_same`; `speakers`, each pair's two speaker indices, enables intervals."""
    if speakers is None or is_same.all() or not is_same.any():
        return Performance(Tally.from_labels(log10_lr, is_same))
    # The two halves take about equally long, and NumPy releases the GIL in both.
    with ThreadPoolExecutor(1) as pool:
        tally = pool.submit(Tally.from_labels, log10_lr, is_same)
        costs, deviations = _measure_speaker_variation(log10_lr, is_same, *speakers)
        return Performance(tally.result(), costs, deviations)
