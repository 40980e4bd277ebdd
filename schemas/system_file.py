"""Schema of system.json, which contains all that casework needs and no reference speaker's data."""

from typing import Any, Literal

from clicklr.schemas.run_manifest import Headline, PairingKind, PopulationSummary, TimeBase
from clicklr.schemas.settings import AttributeFilter, StrictModel

type SerializedFits = dict[str, dict[str, Any]]
"""The serialized fits of one model, keyed by `format_fit_key`."""


def format_fit_key(excluded_folds: tuple[int, ...]) -> str:
    """Return the stored key of the fit that was trained without `excluded_folds`."""
    if not excluded_folds:
        return "all speakers"
    return f"without folds {excluded_folds[0]} and {excluded_folds[1]}"


class ValidatedCondition(StrictModel):
    """A combination of `match_on` values that enough speakers have in a same-speaker pair.

    Values are normalized by `normalize_attribute_value`, and "" means not stated.
    """

    control: dict[str, str]
    recovered: dict[str, str]
    speakers: int

    @property
    def label(self) -> str:
        """A description such as "channel studio against channel telephone"."""
        return " against ".join(
            ", ".join(f"{name} {value or 'not stated'}" for name, value in values.items())
            for values in (self.control, self.recovered)
        )


class Scope(StrictModel):
    """The conditions under which a system was validated. The defaults describe a run of 0.1.0."""

    description: str
    features: tuple[str, ...]
    measurements: tuple[str, ...]
    pairing: PairingKind
    time_base: TimeBase
    sessions_known: bool
    """Whether the two recordings of every same-speaker pair are from different, declared sessions."""
    synthetic: bool
    where: AttributeFilter
    control: AttributeFilter
    recovered: AttributeFilter
    attributes: AttributeFilter
    """Values that occur in the population, for each attribute that groups its speakers."""
    control_minutes: tuple[int, int]
    recovered_minutes: tuple[int, int]
    cut_recovered_to: int | None
    limits: dict[str, tuple[float, float]]
    """For each feature, the range of per-minute means outside which a sample is an outlier."""
    sessions: Literal["column", "per-recording"] = "column"
    match_on: tuple[str, ...] = ()
    """The attributes of the `match_on` setting that the population has."""
    varying_match_on: tuple[str, ...] = ()
    """The attributes of `match_on` that have more than one value."""
    conditions: tuple[ValidatedCondition, ...] = ()
    """Combinations of the `match_on` attributes other than `coder`, in both orders if roles are symmetric."""
    same_coder_speakers: int = 0
    different_coder_speakers: int = 0
    """Number of speakers who have a same-speaker pair with one coder, and with two different coders."""
    coders: tuple[str, ...] = ()
    control_words: tuple[int, int] | None = None
    recovered_words: tuple[int, int] | None = None
    """Minimum and maximum word count in each role. None if the primary model reads no transcript."""


class SelfTest(StrictModel):
    """A synthetic pair of samples, with one row per minute, and its expected scores."""

    control: list[list[float]]
    recovered: list[list[float]]
    texts: tuple[str, str] | None = None
    """The control and the recovered transcript, as tokens separated by spaces."""
    log10_lr: dict[str, tuple[float, float, float]]
    """Raw, calibrated and reported log10 LR under each fit of the primary model."""


class SystemFile(StrictModel):
    """The fitted models of a run, with their scope and self-tests."""

    format_version: int
    method_version: int
    written_by: str
    run: str
    system: str
    seed: int
    population: PopulationSummary
    headline: Headline
    scope: Scope
    self_test: list[SelfTest]
    models: dict[str, SerializedFits]
    """Omits models that disclose speakers' values. Those are in private_models.json, inside the lab."""
