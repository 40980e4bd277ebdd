"""Schema of a lab's settings file, `clicklr.toml`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from clicklr.schemas.errors import InputError

DEFAULT_SYSTEM = "default"


def _coerce_to_strings(value: Any) -> Any:
    """Wrap a scalar `value` in a list, and convert its numbers to strings."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, int | float) else item for item in items]


type StringTuple = Annotated[tuple[str, ...], BeforeValidator(_coerce_to_strings)]
type AttributeFilter = dict[str, StringTuple]
"""The allowed values or ranges of each attribute. A recording must match every attribute."""
type PositiveFloat = Annotated[float, Field(gt=0)]
type SystemName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]


class StrictModel(BaseModel):
    """Immutable pydantic model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class GammaMoments(StrictModel):
    """Gamma prior specified by the mean and variance of the speakers' rates."""

    mean: PositiveFloat
    variance: PositiveFloat


class AnnotationRules(StrictModel):
    """How annotation files and timed transcripts are counted. The keys are the parameters of `count`."""

    labels: dict[str, StringTuple] = {}
    """For each feature, the whole labels that count, matched exactly."""
    features: dict[str, StringTuple] = {}
    """For each feature, the words and phrases that count inside labels and utterances."""
    tier: StringTuple = ()
    speech_tier: str | None = None
    silence: StringTuple = ()
    ignore: StringTuple = ()
    speaker_pattern: str | None = None


class SystemSettings(StrictModel):
    """Settings of one system: a relevant population under one set of conditions."""

    description: str = "the speakers in the laboratory's reference population"
    features: StringTuple = ("clicks",)
    measurements: StringTuple = ()
    models: StringTuple = ()
    """Model names, with the primary model first. Empty selects the default models."""

    where: AttributeFilter = {}
    control: AttributeFilter = {}
    recovered: AttributeFilter = {}
    recovered_minutes: int | None = Field(default=None, ge=1)
    min_minutes: int = Field(default=4, ge=2)
    min_words: int = Field(default=400, ge=2)
    time_base: Literal["net", "clock"] | None = None
    sessions: Literal["column", "per-recording"] = "column"
    """With "per-recording", the laboratory states that each recording without a session is a separate one."""
    match_on: StringTuple = ("coder", "channel", "task")
    """Attributes that must not count as speaker evidence. One that the population lacks is ignored."""
    coders: StringTuple = ()
    """Coders in order of preference. A recording that none of them coded uses its first coding."""
    annotations: AnnotationRules | None = None
    """How `compare` and the inbox count annotation files and timed transcripts."""

    seed: int = Field(default=0, ge=0)
    prior_fit: Literal["likelihood", "moments"] = "likelihood"
    priors: dict[
        Literal["poisson-gamma", "bernoulli"], dict[str, tuple[PositiveFloat, ...] | GammaMoments]
    ] = {}
    density: Literal["normal", "kernel", "multikernel"] = "multikernel"
    bandwidth: PositiveFloat | None = None
    autocorrelation: bool = True
    significance: float = Field(default=0.05, gt=0, lt=1)

    promotion: Literal["automatic", "manual"] = "automatic"
    max_cllr: PositiveFloat = 0.97
    max_cllr_high: PositiveFloat = 1.0


class ReportSettings(StrictModel):
    """Content of the QA report, and the acceptance criteria of its validation table."""

    speaker_ids: bool = False
    max_cllr_min: PositiveFloat = 0.95
    max_cllr_cal: PositiveFloat = 0.1
    max_eer: PositiveFloat = 0.45
    max_dev_pav: PositiveFloat = 0.5
    max_misleading_same: PositiveFloat = 0.5
    max_misleading_different: PositiveFloat = 0.5


class LaboratorySettings(StrictModel):
    """Identification of the laboratory in reports. An empty value is printed as "not stated"."""

    name: str = ""
    scope: str = ""
    approver: str = ""


class Settings(SystemSettings):
    """The complete settings file. Top-level system keys are the defaults of every system."""

    systems: dict[SystemName, SystemSettings] = {}
    columns: dict[str, str] = {}
    """Maps each standard column name to the header that the laboratory's files use."""
    report: ReportSettings = Field(default_factory=ReportSettings)
    verbal_scale: dict[str, Annotated[float, Field(ge=1)]] = {
        "no meaningful support": 1,
        "weak support": 2,
        "moderate support": 10,
        "moderately strong support": 100,
        "strong support": 1_000,
        "very strong support": 10_000,
        "extremely strong support": 1_000_000,
    }
    """Maps each phrase to the lowest LR that it describes."""
    dask_scheduler: str | None = None
    notify: StringTuple = ()
    """Apprise URLs. They can contain credentials, so they are never copied into a run or a case."""
    laboratory: LaboratorySettings = Field(default_factory=LaboratorySettings)

    @model_validator(mode="after")
    def _validate_verbal_scale(self) -> Self:
        if min(self.verbal_scale.values(), default=0) != 1:
            raise ValueError("verbal_scale needs a phrase that starts at 1")
        return self

    @property
    def system_names(self) -> list[str]:
        return list(self.systems) or [DEFAULT_SYSTEM]

    def get_system(self, name: str) -> SystemSettings:
        """Return the settings of system `name`, with top-level values for the keys that it does not set."""
        if name not in self.system_names:
            raise InputError(
                f'There is no system "{name}". The lab\'s systems are: {", ".join(self.system_names)}.',
                code="unknown_system",
            )
        overrides = self.systems.get(name, SystemSettings())
        return SystemSettings(
            **{
                key: getattr(overrides if key in overrides.model_fields_set else self, key)
                for key in SystemSettings.model_fields
            }
        )
