"""The annex of each LR in a case report: its context in population and validation, and its sensitivity."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from clicklr.schemas.case import (
    CaseAnnex,
    CaseResult,
    FeatureDistribution,
    FeatureWeight,
    MissedEventsScenario,
    NgramWeight,
    Role,
)
from clicklr.schemas.system_file import Scope
from clicklr.services.casework.comparisons import Comparisons
from clicklr.services.casework.error_rates import (
    find_condition_subsets,
    find_length_subsets,
    sample_tippett_curves,
)
from clicklr.services.casework.recordings import CaseRecordings, compute_pooled_means
from clicklr.services.casework.system import CaseworkSystem
from clicklr.tables.performance import load_tallies
from lr_core.arrays import Floats
from lr_core.diagnostics.jackknife import list_jackknife_folds, rescale_replicates
from lr_core.diagnostics.limits import compute_means
from lr_core.diagnostics.sensitivity import add_missed_events
from lr_core.metrics.tally import round_log10_lr
from lr_core.models.ngram.explanation import explain_case, find_ngram_model
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CALIBRATED, REPORTED, STAGES, CalibratedModel

_MISS_RATES = (0.1, 0.25, 0.5)
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_NGRAM_COUNT = 12


def _compute_feature_weights(
    model: CalibratedModel, control: Samples, recovered: Samples
) -> tuple[FeatureWeight, ...]:
    length_model = model.select_length(model.measure_lengths(recovered).item())

    def compute_weight(features: list[str]) -> float:
        submodel = length_model.select_features(features)
        return submodel.score_case(control, recovered)[CALIBRATED] - submodel.calibration.intercept

    return tuple(
        FeatureWeight(
            feature=feature,
            alone=compute_weight([feature]),
            without=compute_weight([other for other in control.features if other != feature]),
        )
        for feature in control.features
    )


def _compute_ngram_weights(
    model: CalibratedModel, control: Samples, recovered: Samples
) -> tuple[NgramWeight, ...]:
    if (ngram_model := find_ngram_model(model.models)) is None:
        return ()
    return tuple(
        NgramWeight(
            ngram=row.ngram,
            control_rate=row.control_rate,
            recovered_rate=row.recovered_rate,
            population_rate=row.population_rate,
            log10_contribution=row.log10_contribution,
        )
        for row in explain_case(ngram_model, control, recovered, _NGRAM_COUNT)
    )


def _compute_distributions(
    population: Samples, control: Samples, recovered: Samples, scope: Scope
) -> tuple[FeatureDistribution, ...]:
    control_means, recovered_means = (compute_pooled_means(side, scope) for side in (control, recovered))

    def compute_rank(values: Floats, mean: float) -> float:
        return round(float(np.mean(values < mean) + np.mean(values == mean) / 2), 3)

    return tuple(
        FeatureDistribution(
            feature=feature,
            # Rounding keeps a quantile from disclosing one recording's value.
            quantiles=tuple(float(f"{quantile:.3g}") for quantile in np.quantile(values, _QUANTILES)),
            control=control_means[feature],
            recovered=recovered_means[feature],
            control_rank=compute_rank(values, control_means[feature]),
            recovered_rank=compute_rank(values, recovered_means[feature]),
        )
        for feature, values in zip(
            control.features,
            compute_means(population.select_features(control.features), scope.features).T,
            strict=True,
        )
    )


def _score_missed_events(
    model: CalibratedModel, control: Samples, recovered: Samples, count_features: tuple[str, ...]
) -> tuple[MissedEventsScenario, ...]:
    if not count_features:
        return ()
    scenarios = []
    for miss_rate in _MISS_RATES:
        _, calibrated, reported = model.score_case(
            control, add_missed_events(recovered, count_features, miss_rate)
        )
        scenarios.append(
            MissedEventsScenario(share=miss_rate, calibrated_log10_lr=calibrated, log10_lr=reported)
        )
    return tuple(scenarios)


def _score_jackknife(
    system: CaseworkSystem, excluded_folds: tuple[int, ...], control: Samples, recovered: Samples
) -> Floats:
    """Return sorted log10 LRs of shape (n_stages, n_replicates), none from a fit on `excluded_folds`."""
    replicates = [
        system.load_model(folds).score_case(control, recovered)
        for folds in list_jackknife_folds(excluded_folds)
    ]
    if not replicates:
        return np.zeros((len(STAGES), 0))
    model = system.load_model(excluded_folds)
    stages = rescale_replicates(
        model.score_case(control, recovered), np.array(replicates), len(excluded_folds)
    ).T
    stages[REPORTED] = stages[REPORTED].clip(
        *model.select_length(model.measure_lengths(recovered).item()).bounds
    )
    return np.sort(round_log10_lr(stages))


def attach_annexes(
    result: CaseResult,
    system: CaseworkSystem,
    model: CalibratedModel,
    comparisons: Comparisons,
    recordings: Mapping[Role, CaseRecordings],
) -> CaseResult:
    """Add an annex to each LR of `result`, which `model` gave for the `comparisons` of `recordings`."""
    run, scope, control = system.run, system.scope, comparisons.control
    targets: list[tuple[Samples, float]] = []
    if len(result.recordings) > 1:
        targets += zip(
            comparisons.separate, (recording.log10_lr for recording in result.recordings), strict=True
        )
    if comparisons.joint is not None and result.log10_lr is not None:
        targets.append((comparisons.joint, result.log10_lr))

    tallies = run.read_table("tallies")
    tally = load_tallies(tallies[tallies["model"] == result.headline.model])[
        result.headline.model, "reported"
    ]
    tippett = sample_tippett_curves(tally)
    ladder, breakdown = run.read_table("ladder"), run.read_table("breakdown")
    condition_subsets = find_condition_subsets(breakdown, recordings, scope)
    pairing = system.reference_samples.pairing
    population = replace(pairing.samples, transcripts=None).take(pairing.original_indices)
    annexes = []
    for recovered, log10_lr in targets:
        resampled_stages = _score_jackknife(system, result.folds_left_out, control, recovered)
        is_pooled = result.pooled and recovered is comparisons.joint
        annex = CaseAnnex(
            tippett=tippett,
            same_at_or_below=np.average(tally.log10_lr <= log10_lr, weights=tally.same),
            different_at_or_above=np.average(tally.log10_lr >= log10_lr, weights=tally.different),
            contributions=_compute_feature_weights(model, control, recovered),
            resampled=resampled_stages[CALIBRATED].tolist(),
            resampled_reported=resampled_stages[REPORTED].tolist(),
            missed=_score_missed_events(model, control, recovered, scope.features),
            distributions=_compute_distributions(population, control, recovered, scope),
            ngrams=_compute_ngram_weights(model, control, recovered),
            validation=(
                *find_length_subsets(ladder, breakdown, model, control, recovered, is_pooled=is_pooled),
                *condition_subsets,
            ),
        )
        annexes.append(annex)
    if result.log10_lr is not None:
        result = result.model_copy(update={"annex": annexes.pop()})
    if not annexes:
        return result
    annotated = zip(result.recordings, annexes, strict=True)
    return result.model_copy(
        update={"recordings": tuple(item.model_copy(update={"annex": annex}) for item, annex in annotated)}
    )
