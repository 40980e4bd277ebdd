"""Fitting and validation of one model."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from clicklr.execution.executor import Executor
from clicklr.schemas.settings import SystemSettings
from clicklr.services.domain_errors import translate_domain_errors
from clicklr.services.systems import build_fit_options, build_model_components
from clicklr.storage.runs.pair_files import PairSink
from clicklr.tables.named_samples import NamedSamples
from clicklr.tables.performance import Performance
from lr_core.arrays import Floats
from lr_core.metrics.uncertainty import MAX_RESAMPLED_PAIRS, bootstrap_metric_deviations
from lr_core.validation.blocks import Block
from lr_core.validation.cross_validation import CrossValidatedModel, FoldModels
from lr_core.validation.ladder import Ladder, fit_ladder
from lr_core.validation.pair_rows import PairLookup
from lr_core.validation.pairing import PairIndices, Pairing
from lr_core.validation.scoring import ValidationTallies, tally_pairs

_MAX_LOOKUP_PAIR_COUNT = 5_000_000

type PairSinkFactory = Callable[[str, NamedSamples], AbstractContextManager[PairSink | None]]
"""Opens the sink for the pairs of one model, given its name and the samples. None discards the pairs."""


@dataclass(frozen=True)
class ModelResult:
    """The fits of one model, and their performance on held-out pairs."""

    cross_validated: CrossValidatedModel
    validation: ValidationTallies
    casework_models: FoldModels
    """The fits to store. Those of the primary model include a calibration for each recovered length."""
    sampled_pairs: PairIndices
    """A seeded sample of the pairs, for statistics that a tally cannot provide."""
    sampled_stages: Floats
    """Log10 LRs of `sampled_pairs`, with one row per stage."""
    performances: list[Performance]
    """One element per stage."""


type ModelResults = Mapping[str, ModelResult]
"""Results by model name, with the primary model first."""


@translate_domain_errors()
def fit_model(name: str, pairing: Pairing, system: SystemSettings, executor: Executor) -> CrossValidatedModel:
    """Fit model `name` on all of `pairing`, and again without each pair of folds."""
    components = build_model_components(system)[name]
    mapper = executor.create_mapper(f"Fitting {name}")
    options = build_fit_options(system)
    return CrossValidatedModel.fit(components, pairing, options, mapper, is_primary=name == system.models[0])


@translate_domain_errors()
def validate_lengths(primary: CrossValidatedModel, system: SystemSettings, executor: Executor) -> Ladder:
    """Calibrate and validate `primary` for short and for pooled recovered samples."""
    return fit_ladder(
        primary,
        executor.create_mapper("Validating short samples"),
        seed=system.seed,
        max_cllr=system.max_cllr,
        max_cllr_high=system.max_cllr_high,
    )


@translate_domain_errors()
def validate_model(
    name: str,
    cross_validated: CrossValidatedModel,
    named_samples: NamedSamples,
    executor: Executor,
    *,
    seed: int,
    is_primary: bool,
    exhaustive: bool,
    open_sink: PairSinkFactory | None,
) -> ModelResult:
    """Score the pairs of `named_samples` with `cross_validated`, and stream them to `open_sink`'s sink."""
    mapper, pairing = executor.create_mapper(f"Scoring with {name}"), named_samples.pairing
    control, recovered = pairing.sample_pairs(MAX_RESAMPLED_PAIRS, seed)
    # A search of every block costs more than scoring the sampled pairs again only if there are many blocks.
    lookup = PairLookup(pairing, control, recovered) if pairing.pair_count <= _MAX_LOOKUP_PAIR_COUNT else None
    with open_sink(name, named_samples) if open_sink else nullcontext() as sink:
        sinks = [function for function in (sink, lookup and lookup.add_block) if function]

        def send_block(block: Block, stages: Floats) -> None:
            for function in sinks:
                function(block, stages)

        validation = tally_pairs(
            cross_validated,
            mapper,
            seed=seed,
            exhaustive=exhaustive or bool(sinks),  # A sink must receive every pair.
            on_block=send_block if sinks else None,
            is_primary=is_primary,
        )
    stages = lookup.stages if lookup else cross_validated.score_pairs(control, recovered, mapper)
    bootstrap = partial(
        bootstrap_metric_deviations, pairing.speaker[control], pairing.speaker[recovered], seed=seed
    )
    performances = [
        Performance(tally, costs, deviations, is_cross_validated=True)
        for tally, costs, deviations in zip(
            validation.tallies, validation.costs, executor.map(bootstrap, stages), strict=True
        )
    ]
    return ModelResult(
        cross_validated=cross_validated,
        validation=validation,
        casework_models=cross_validated.fold_models,
        sampled_pairs=(control, recovered),
        sampled_stages=stages,
        performances=performances,
    )
