"""Resolution of settings and overrides into the system that a run validates."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from clicklr.schemas.errors import InputError
from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.settings import DEFAULT_SYSTEM, GammaMoments, Settings, SystemSettings
from clicklr.services.domain_errors import translate_domain_errors
lazy from lr_core.models.base import FitOptions
lazy from lr_core.models.catalog import ModelComponent, build_components, get_model_classes, reads_transcripts
lazy from lr_core.models.poisson_gamma import convert_moments_to_gamma

_PUBLISHED_COUNT_MODELS = ("poisson-gamma", "bernoulli", "empirical")
_SETTINGS_WITHOUT_EFFECT_ON_LRS = ("description", "promotion", "max_cllr", "max_cllr_high")


@translate_domain_errors()
def validate_model_names(names: Sequence[str]) -> None:
    """Raise InputError if any of `names` is not in the model catalog."""
    for name in names:
        get_model_classes(name)


def resolve_system_name(settings: Settings, name: str | None, *, allow_default: bool = True) -> str:
    """Return `name` if that system exists or, if `name` is None, the name of the lab's only system.

    With `allow_default`, a lab that has several systems resolves None to "default" if that is one of them.
    """
    system_names = settings.system_names
    if name is None and len(system_names) > 1 and not (allow_default and DEFAULT_SYSTEM in system_names):
        raise InputError(
            f"This lab has several systems: {', '.join(system_names)}. Choose one with `system=`.",
            code="ambiguous_system",
        )
    name = name or (DEFAULT_SYSTEM if DEFAULT_SYSTEM in system_names else system_names[0])
    settings.get_system(name)  # Raises InputError for an unknown name.
    return name


def apply_overrides(system: SystemSettings, overrides: Mapping[str, Any]) -> SystemSettings:
    """Return `system` with the `overrides` that are not None, and with default models if it names none.

    The override `where` is merged into the system's filter. Every other override replaces its setting.
    """
    updates = {key: value for key, value in overrides.items() if value is not None}
    updates["where"] = system.where | dict(updates.get("where", {}))
    try:
        system = SystemSettings.model_validate(dict(system) | updates)
    except ValidationError as error:
        messages = (f"`{detail['loc'][0]}=`: {detail['msg']}" for detail in error.errors())
        raise InputError("; ".join(messages), code="invalid_argument") from None
    for kind, names in (("column", system.features + system.measurements), ("model", system.models)):
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise InputError(f'The {kind} "{duplicates[0]}" is named twice.', code="duplicate_name")
    return system.model_copy(update={"models": system.models or _get_default_models(system)})


def find_changed_settings(manifest: RunManifest, settings: Settings) -> list[str]:
    """List the keys that affect LRs and whose value in `settings` has changed since the run of `manifest`."""
    old = manifest.configured_settings or manifest.settings
    new = apply_overrides(settings.get_system(manifest.system), {})
    return [
        key
        for key in SystemSettings.model_fields
        if key not in _SETTINGS_WITHOUT_EFFECT_ON_LRS and getattr(old, key) != getattr(new, key)
    ]


def _get_default_models(system: SystemSettings) -> tuple[str, ...]:
    if not system.features and not system.measurements:
        return ("ngram",)
    if not system.measurements:
        return ("three-level", *_PUBLISHED_COUNT_MODELS)
    if not system.features:
        return ("two-level",)
    return ("three-level+two-level", "three-level", "two-level", *_PUBLISHED_COUNT_MODELS)


@translate_domain_errors()
def build_model_components(system: SystemSettings) -> dict[str, tuple[ModelComponent, ...]]:
    """Return the components of each model of `system`, by model name."""
    return {name: build_components(name, system.features, system.measurements) for name in system.models}


def get_input_columns(
    system: SystemSettings, model_names: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the count features and the measurements of `system` that `model_names` read."""
    input_kinds = {model.input_kind for name in model_names for model in get_model_classes(name)}
    return (
        system.features if "counts" in input_kinds else (),
        system.measurements if "measurements" in input_kinds else (),
    )


def needs_transcripts(model_names: Sequence[str]) -> bool:
    """Return whether any of `model_names` reads transcripts."""
    return any(map(reads_transcripts, model_names))


def build_fit_options(system: SystemSettings) -> FitOptions:
    """Convert the settings of `system` to lr_core's options, with gamma priors as (shape, rate)."""
    priors: dict[tuple[str, str], tuple[float, ...]] = {}
    for model_name, priors_by_feature in system.priors.items():
        for feature, prior in priors_by_feature.items():
            if isinstance(prior, GammaMoments):
                priors[model_name, feature] = convert_moments_to_gamma(prior.mean, prior.variance)
            else:
                priors[model_name, feature] = prior
    return FitOptions(
        system.seed,
        system.prior_fit,
        priors,
        system.density,
        system.bandwidth,
        system.autocorrelation,
        system.significance,
    )
