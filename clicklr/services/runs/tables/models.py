"""A run's tables of model parameters, goodness of fit and assumption checks."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from clicklr.schemas.run_tables import (
    AssumptionsSchema,
    FeatureValueSchema,
    FittedFrequenciesSchema,
    FrequenciesSchema,
    NgramsSchema,
    PriorsSchema,
)
from clicklr.services.runs.model_results import ModelResults
from lr_core.diagnostics.assumptions import check_assumptions
from lr_core.diagnostics.feature_value import compute_feature_contributions
from lr_core.models.base import Parameter
from lr_core.models.frequencies import FrequencyTable
from lr_core.models.minute_dependence import PER_MINUTE_MODELS, select_whole_minutes
from lr_core.models.ngram.explanation import find_ngram_model, list_informative_ngrams
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CalibratedModel

_MAX_FITTED_COUNT_VALUES = 40


def build_model_tables(
    results: ModelResults, recordings: Samples, count_features: Sequence[str], seed: int
) -> dict[str, pd.DataFrame]:
    """Build the tables that describe `results`. Columns other than `count_features` are measurements."""
    whole_minutes = select_whole_minutes(recordings)
    frequencies = {
        feature: FrequencyTable.from_counts(whole_minutes.select_features([feature]).values)
        for feature in count_features
    }
    final_models = {name: result.casework_models[()] for name, result in results.items()}
    primary = next(iter(results.values()))
    ngram_model = find_ngram_model(primary.casework_models[()].models)
    return {
        "ngrams": NgramsSchema.from_rows(list_informative_ngrams(ngram_model) if ngram_model else []),
        "frequencies": FrequenciesSchema.from_rows(
            (feature, *row)
            for feature, table in frequencies.items()
            for row in zip(table.counts, table.observed, table.smoothed, table.probability, strict=True)
        ),
        "priors": PriorsSchema.from_rows(
            (name, *parameter)
            for name, model in final_models.items()
            for parameter in _iter_parameters(model)
        ),
        "fitted_frequencies": FittedFrequenciesSchema.from_rows(
            row for model in final_models.values() for row in _iter_fitted_frequencies(model, frequencies)
        ).drop_duplicates(["model", "feature", "count"]),
        "assumptions": _build_assumption_table(recordings, count_features),
        "feature_value": FeatureValueSchema.from_rows(
            compute_feature_contributions(primary.cross_validated, seed)
        ),
    }


def _iter_parameters(calibrated: CalibratedModel) -> Iterator[Parameter]:
    calibration = calibrated.calibration
    components = zip(calibrated.models, calibrated.features, calibration.weights, strict=True)
    for model, features, weight in components:
        yield from model.get_parameters(features)
        yield Parameter(", ".join(features), "calibration weight", weight)
    yield Parameter("", "calibration intercept", calibration.intercept)
    yield Parameter("", "lower bound of log10 LR", calibrated.bounds.low)
    yield Parameter("", "upper bound of log10 LR", calibrated.bounds.high)


def _iter_fitted_frequencies(
    calibrated: CalibratedModel, frequencies: Mapping[str, FrequencyTable]
) -> Iterator[tuple[object, ...]]:
    """Yield rows of `FittedFrequenciesSchema` for the components of `calibrated` that predict counts."""
    for model, features in zip(calibrated.models, calibrated.features, strict=True):
        if not hasattr(model, "predict_count_probabilities"):
            continue
        for feature_index, feature in enumerate(features):
            table = frequencies[feature]
            low, high = np.quantile(
                table.counts, [0.001, 0.999], weights=table.observed, method="inverted_cdf"
            )
            counts = np.unique(np.linspace(low, high, _MAX_FITTED_COUNT_VALUES).round().astype(np.int64))
            fractions = pd.Series(table.observed / table.observed.sum(), table.counts)
            observed = fractions.reindex(counts, fill_value=0)
            predicted = model.predict_count_probabilities(feature_index, counts)
            for row in zip(counts, observed, predicted, strict=True):
                yield model.name, feature, *row


def _build_assumption_table(recordings: Samples, count_features: Sequence[str]) -> pd.DataFrame:
    measurements = [name for name in recordings.features if name not in count_features]
    return AssumptionsSchema.from_rows(
        check
        for columns, is_count in ((count_features, True), (measurements, False))
        if columns
        for check in check_assumptions(recordings.select_features(columns), is_count=is_count)
    )


def iter_model_notes(results: ModelResults) -> Iterator[str]:
    """Yield a caveat for each component of `results` that is null, and for each sampled validation."""
    for name, result in results.items():
        calibrated = result.casework_models[()]
        for model, features in zip(calibrated.models, calibrated.features, strict=True):
            if model.is_null and not features:
                yield f"Under {name}, the speakers' word use does not differ, so that component's LR is 1."
            elif model.is_null:
                yield (
                    f"Under {name}, speakers differ in {', '.join(features)} no more than counting noise "
                    "explains, so the fit is the limit where that LR is 1."
                )
        has_part_minutes = result.cross_validated.pairing.samples.seconds is not None
        if has_part_minutes and any(model.name in PER_MINUTE_MODELS for model in calibrated.models):
            yield f"{name} works on whole minutes, so it ignores the last part minute of a recording."
        if result.validation.is_sampled:
            yield (
                f"{name} was validated on every same-speaker pair and a seeded sample of the others. "
                "`clicklr recalibrate --exhaustive` scores them all."
            )
