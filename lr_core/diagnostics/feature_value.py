"""Feature ablation: the contribution of each feature to discrimination."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.metrics.performance import compute_metrics
from lr_core.metrics.tally import Tally
from lr_core.models.base import Model
from lr_core.models.hierarchical import HierarchicalModel
from lr_core.models.mixture.feature_groups import list_group_members
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CalibratedModel
from lr_core.validation.cross_validation import CrossValidatedModel

_MAX_SAMPLE_COUNT = 800
_MAX_PAIR_COUNT = 8000


class FeatureContribution(NamedTuple):
    """Held-out Cllr_min with only `feature`, with all other features, and with all features.

    Cllr_min, unlike Cllr, does not require a new calibration for each feature subset.
    """

    feature: str
    alone: float
    without: float
    with_all: float


def compute_feature_contributions(
    cross_validated: CrossValidatedModel, seed: int
) -> list[FeatureContribution]:
    """Score a sample of the pairs with subsets of the features, without refitting.

    Parameters
    ----------
    cross_validated : CrossValidatedModel
        The models and samples.
    seed : int
        Seed for sampling speakers and pairs.

    Returns
    -------
    list of FeatureContribution
        One per feature, or none if the model has fewer than two features.
    """
    features = [feature for names in cross_validated.fold_models[()].features for feature in names]
    if len(features) < 2:
        return []
    pairing = cross_validated.pairing.sample_speakers(_MAX_SAMPLE_COUNT, seed)
    control, recovered = pairing.sample_pairs(_MAX_PAIR_COUNT, seed)
    is_same = pairing.speaker[control] == pairing.speaker[recovered]

    all_scores, (alone, without) = np.zeros(len(control)), np.zeros((2, len(features), len(control)))
    folds = np.sort([pairing.fold[control], pairing.fold[recovered]], axis=0)
    for low, high in pairing.fold_pairs:
        pairs = np.flatnonzero((folds[0] == low) & (folds[1] == high))
        model = cross_validated.fold_models[low, high]
        if len(pairs) and model.models:
            indices, inverse = np.unique([control[pairs], recovered[pairs]], return_inverse=True)
            scores = _ablate_features(model, pairing.samples.take(indices), inverse[0], inverse[1], features)
            all_scores[pairs], alone[:, pairs], without[:, pairs] = scores

    def compute_cllr_min(log10_lr: Floats) -> float:
        return compute_metrics(Tally.from_labels(log10_lr, is_same)).cllr_min

    with_all = compute_cllr_min(all_scores)
    return [
        FeatureContribution(
            feature, compute_cllr_min(alone[index]), compute_cllr_min(without[index]), with_all
        )
        for index, feature in enumerate(features)
    ]


def _iter_additive_terms(model: CalibratedModel) -> Iterator[tuple[Model, tuple[str, ...], float]]:
    """Split `model` into weighted terms whose log LRs add, so that an ablation rescores only one term."""
    for component, names, weight in zip(model.models, model.features, model.calibration.weights, strict=True):
        if (
            isinstance(component, HierarchicalModel)
            and component.groups is not None
            and not component.is_null
        ):
            # The atypical rate is a monotone function of the sum, and so leaves Cllr_min alone.
            typical = replace(component, mixture=replace(component.mixture, atypical_rate=0.0))
            for members in list_group_members(component.groups):
                columns = component.columns[members].tolist()
                yield typical.select_features(columns), tuple(names[column] for column in columns), weight
        else:
            yield component, names, weight


def _make_subset_scorer(
    term: Model, samples: Samples, control: Ints, recovered: Ints
) -> Callable[[list[int]], Floats]:
    """Return a function that scores the pairs with `term`, marginalized to some columns of `samples`."""
    if isinstance(term, HierarchicalModel):  # A feature's level does not depend on the other features.
        levels = np.zeros((2, len(samples), len(samples.features)))
        levels[..., term.columns] = term.estimate_levels(term.compute_profiles(samples))

    def score_subset(columns: list[int]) -> Floats:
        subset = term if len(columns) == len(samples.features) else term.select_features(columns)
        if isinstance(subset, HierarchicalModel):
            values, variances = levels.take(np.take(columns, subset.columns), axis=-1)
            rows = subset.prepare_levels((values, variances))
        else:
            names = [samples.features[column] for column in columns]
            rows = subset.prepare_profiles(subset.compute_profiles(samples.select_features(names)))
        return subset.score_blocks(rows[control, None], rows[recovered, None]).ravel()

    return score_subset


def _ablate_features(
    model: CalibratedModel, samples: Samples, control: Ints, recovered: Ints, features: Sequence[str]
) -> tuple[Floats, Floats, Floats]:
    """Return the calibrated log10 LRs with all `features`, and a row for each one alone and without it."""
    total, (alone, changes) = np.zeros(len(control)), np.zeros((2, len(features), len(control)))
    for term, names, weight in _iter_additive_terms(model):
        if not names:
            continue  # A model of transcripts has no features to ablate.
        score_subset = _make_subset_scorer(term, samples.select_features(names), control, recovered)
        scores = score_subset(list(range(len(names))))
        total += weight * scores
        for column, name in enumerate(names):
            others = [other for other in range(len(names)) if other != column]
            alone[features.index(name)] = weight * (score_subset([column]) if others else scores)
            changes[features.index(name)] = weight * ((score_subset(others) if others else 0.0) - scores)
    intercept = model.calibration.intercept
    return total + intercept, alone + intercept, total + intercept + changes
