"""The mapping from model names to model classes and their features."""

from collections.abc import Sequence
from typing import NamedTuple

from lr_core.errors import DomainError
from lr_core.models.base import Model
from lr_core.models.bernoulli import Bernoulli
from lr_core.models.empirical import Empirical
from lr_core.models.ngram.model import NgramModel
from lr_core.models.poisson_gamma import PoissonGamma
from lr_core.models.three_level import ThreeLevel
from lr_core.models.two_level import TwoLevel
from lr_core.models.two_stage import TwoStage

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (ThreeLevel, PoissonGamma, Bernoulli, Empirical, TwoStage, TwoLevel, NgramModel)
}


class ModelComponent(NamedTuple):
    """A model class and its features. Each component gives one score, and calibration fuses the scores."""

    model: type[Model]
    features: tuple[str, ...]


def get_model_classes(name: str) -> list[type[Model]]:
    """Return the class of the model `name`, or the classes that a name such as `a+b` fuses."""
    names = name.split("+")
    if unknown := [component for component in names if component not in MODELS]:
        raise DomainError(f'Unknown model "{unknown[0]}". The models are: {", ".join(MODELS)}.')
    models = [MODELS[component] for component in names]
    if len({model.input_kind for model in models}) < len(models):
        raise DomainError(
            f'The model "{name}" would use the same features twice. '
            "Fuse a model of counts with two-level or ngram."
        )
    return models


def reads_transcripts(name: str) -> bool:
    """Return whether the model `name`, or a model that it fuses, reads transcripts."""
    return any(model.input_kind == "transcripts" for model in get_model_classes(name))


def build_components(
    name: str, counts: Sequence[str], measurements: Sequence[str]
) -> tuple[ModelComponent, ...]:
    """Assign the columns `counts` and `measurements` to the components of the model `name`."""
    components = []
    for model in get_model_classes(name):
        if model.input_kind == "transcripts":
            components.append(ModelComponent(model, ()))
            continue
        columns, parameter = (
            (counts, "features") if model.input_kind == "counts" else (measurements, "measurements")
        )
        if not columns:
            raise DomainError(
                f"{model.name} needs {model.input_kind}. Name their columns with `{parameter}=`."
            )
        if model.is_multivariate:
            components.append(ModelComponent(model, tuple(columns)))
        else:
            components += [ModelComponent(model, (column,)) for column in columns]
    return tuple(components)
