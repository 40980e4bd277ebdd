"""Block-wise tallying of the held-out LRs of all pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lr_core.arrays import LN_2, LN_10, Floats
from lr_core.metrics.performance import compute_different_source_cost
from lr_core.metrics.tally import (
    BinCounts,
    ScoreBins,
    Tally,
    TallyAccumulator,
    make_chunk_slices,
    sort_scores,
)
from lr_core.metrics.uncertainty import SpeakerCosts
from lr_core.validation.blocks import Block, BlockJob, make_all_blocks, sample_blocks
from lr_core.validation.calibrated_model import CALIBRATED, RAW, REPORTED, STAGES
from lr_core.validation.cross_validation import CrossValidatedModel, Mapper, map_jobs_serially

MAX_SCORE_COUNT = 1_000_000_000
SAMPLED_PAIR_COUNT = 100_000_000
"""Number of different-speaker pairs to sample if all pairs need more than `MAX_SCORE_COUNT` scores."""
_SECONDARY_BUDGET = 0.1


@dataclass(frozen=True)
class ValidationTallies:
    """Aggregated held-out LRs.

    Attributes
    ----------
    tallies : tuple of Tally
        One tally per stage.
    costs : tuple of SpeakerCosts
        Per-speaker costs of each stage.
    same_stages : ndarray of shape (n_stages, n_same_pairs)
        Log10 LRs in the order of `Pairing.same_pairs`.
    is_sampled : bool
        Whether the different-speaker pairs are a random sample.
    """

    tallies: tuple[Tally, ...]
    costs: tuple[SpeakerCosts, ...]
    same_stages: Floats
    is_sampled: bool


class _BlockTally(NamedTuple):
    """Aggregates of the different-speaker pairs of one block."""

    histograms: list[list[BinCounts]]
    """The histograms of each stage."""
    sample_sums: Floats
    """Rows: the cost at each stage, then the pair count. Columns: control, then recovered samples."""
    stages: Floats | None


def _sum_different_pairs(block: Block, matrices: Sequence[Floats]) -> Floats:
    """Sum each of `matrices` over the different-speaker pairs of each sample in `block`."""
    return np.array([block.sum_different_pairs(matrix) for matrix in matrices])


def _compute_block_costs(log10_lr: Floats) -> Floats:
    """Compute `compute_different_source_cost` to 1e-7, in a tenth of the time. Only intervals use it."""
    scores, costs = log10_lr.ravel(), np.empty(log10_lr.size)
    for chunk in make_chunk_slices(len(scores)):
        ln_lr = scores[chunk] * LN_10
        smooth_part = np.log(1 + np.exp(-np.abs(ln_lr).clip(0, 50).astype(np.float32)))
        np.add(ln_lr.clip(0, np.inf), smooth_part, out=costs[chunk])
        costs[chunk] *= 1 / LN_2
    return costs.reshape(log10_lr.shape)


def _tally_block(stage_bins: Sequence[ScoreBins], return_stages: bool, job: BlockJob) -> _BlockTally:
    stages = job.compute_stages()
    weights = job.block.compute_different_weights().ravel()
    sorted_scores = [sort_scores(stages[RAW].ravel(), weights)]
    if len(job.model.models) == 1:
        calibrate = job.model.calibrate_raw_scores
        sorted_scores.append(
            [group._replace(log10_lr=calibrate(group.log10_lr)) for group in sorted_scores[RAW]]
        )
    else:
        sorted_scores.append(sort_scores(stages[CALIBRATED].ravel(), weights))
    costs = list(map(_compute_block_costs, stages[:REPORTED]))
    if job.model.correction:
        sorted_scores.append(sort_scores(stages[REPORTED].ravel(), weights))
        costs.append(_compute_block_costs(stages[REPORTED]))
    else:  # Clipping is monotone, so the reported stage reuses the order and costs of the calibrated stage.
        limits = np.array([stages[REPORTED].min(), stages[REPORTED].max()])
        sorted_scores.append(
            [group._replace(log10_lr=group.log10_lr.clip(*limits)) for group in sorted_scores[CALIBRATED]]
        )
        costs.append(costs[CALIBRATED].clip(*compute_different_source_cost(limits)))
    histograms = [
        list(map(bins.count_scores, groups)) for bins, groups in zip(stage_bins, sorted_scores, strict=True)
    ]
    matrices = *costs, np.ones(stages.shape[1:])
    sample_sums = _sum_different_pairs(job.block, matrices)
    return _BlockTally(histograms, sample_sums, stages if return_stages else None)


def tally_pairs(
    cross_validated: CrossValidatedModel,
    mapper: Mapper = map_jobs_serially,
    *,
    seed: int = 0,
    exhaustive: bool = False,
    is_primary: bool = True,
    on_block: Callable[[Block, Floats], None] | None = None,
) -> ValidationTallies:
    """Score all pairs with held-out models, and aggregate the LRs block by block.

    Parameters
    ----------
    cross_validated : CrossValidatedModel
        The models and samples.
    mapper : Mapper, default map_jobs_serially
        Executes the block jobs.
    seed : int, default 0
        Seed for sampling different-speaker pairs.
    exhaustive : bool, default False
        Score every pair, even if that needs more than `MAX_SCORE_COUNT` scores.
    is_primary : bool, default True
        A model that is only compared with the primary one has a tenth of both limits on its work.
    on_block : callable, optional
        Called in block order with each block and its log10 LRs, of shape (n_stages, n_rows, n_columns).

    Returns
    -------
    ValidationTallies

    Raises
    ------
    DomainError
        If either class has no pairs, or there are too many same-speaker pairs.
    """
    pairing, profiles = cross_validated.pairing, cross_validated.profiles
    blocks = make_all_blocks(pairing, profiles)
    budget = 1 if is_primary else _SECONDARY_BUDGET
    is_sampled = not exhaustive and sum(block.score_count for block in blocks) > budget * MAX_SCORE_COUNT
    if is_sampled:
        blocks = sample_blocks(
            pairing, profiles, budget * SAMPLED_PAIR_COUNT / pairing.different_pair_count, seed
        )

    same_stages = cross_validated.score_pairs(*pairing.same_pairs, mapper)
    accumulators = [TallyAccumulator(log10_lr) for log10_lr in same_stages]
    sample_sums = np.zeros((len(STAGES) + 1, len(pairing)))
    tally_job = partial(
        _tally_block, [accumulator.bins for accumulator in accumulators], on_block is not None
    )
    results = mapper(tally_job, cross_validated.make_block_jobs(blocks), len(blocks))
    for block, result in zip(blocks, results, strict=True):
        scale = 0.5 if block.is_mirrored else 1
        for accumulator, histograms in zip(accumulators, result.histograms, strict=True):
            for histogram in histograms:
                accumulator.add(histogram, scale)
        row_sums, column_sums = np.hsplit(scale * result.sample_sums, [len(block.control.sample_indices)])
        sample_sums[:, block.control.sample_indices] += row_sums
        sample_sums[:, block.recovered.sample_indices] += column_sums
        if on_block and result.stages is not None:
            on_block(block, result.stages)

    *different_costs, different_pair_count = (
        np.bincount(pairing.speaker, row).astype(float) for row in sample_sums
    )
    same_speaker = pairing.speaker[pairing.same_pairs[0]]
    costs = tuple(
        replace(
            SpeakerCosts.from_pairs(same_speaker, same_speaker, log10_lr, len(different_pair_count)),
            different_pair_count=different_pair_count,
            different_cost=different_cost,
        )
        for log10_lr, different_cost in zip(same_stages, different_costs, strict=True)
    )
    tallies = tuple(accumulator.to_tally() for accumulator in accumulators)
    return ValidationTallies(tallies, costs, same_stages, is_sampled)
