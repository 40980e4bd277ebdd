"""The hierarchical models that describe the population for the correction, whichever model is primary."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from lr_core.arrays import Floats, Ints
from lr_core.models.catalog import ModelComponent
from lr_core.models.hierarchical import HierarchicalModel
from lr_core.models.three_level import ThreeLevel
from lr_core.models.two_level import TwoLevel
from lr_core.samples import Samples
from lr_core.validation.profiles import Profiles

_REFERENCE_MODELS: dict[str, type[HierarchicalModel]] = {"counts": ThreeLevel, "measurements": TwoLevel}


def list_reference_components(components: Sequence[ModelComponent]) -> list[ModelComponent]:
    """Return the hierarchical components that cover the counts and the measurements of `components`."""
    references = []
    for input_kind, model_class in _REFERENCE_MODELS.items():
        features = [name for model, names in components if model.input_kind == input_kind for name in names]
        if features:
            references.append(ModelComponent(model_class, tuple(features)))
    return references


class Reference(NamedTuple):
    """A hierarchical model, and the index of its component in the `Profiles` that are scored."""

    model: HierarchicalModel
    features: tuple[str, ...]
    profile_index: int


class ReferenceLevels(NamedTuple):
    """The references' view of some samples. Each array has shape (n_samples, n_features)."""

    level: Floats
    """Relative to the population's mean."""
    variance: Floats
    zero_surprisal: Floats
    """For a count without events, minus the ln probability of that in the population. Otherwise NaN."""

    @classmethod
    def from_profiles(cls, references: Sequence[Reference], profiles: Sequence[Floats]) -> Self:
        parts = []
        for (model, *_), rows in zip(references, profiles, strict=True):
            level, variance = model.estimate_levels(rows)
            parts.append((level - model.mixture.mean, variance, model.compute_zero_surprisal(rows)))
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    @classmethod
    def from_samples(cls, references: Sequence[Reference], samples: Samples) -> Self:
        profiles = [model.compute_profiles(samples.select_features(names)) for model, names, _ in references]
        return cls.from_profiles(references, profiles)

    @classmethod
    def from_indices(cls, references: Sequence[Reference], profiles: Profiles, indices: Ints) -> Self:
        rows = [profiles.unique_rows[index][profiles.index[index, indices]] for *_, index in references]
        return cls.from_profiles(references, rows)
