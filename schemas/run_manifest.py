"""Schema of a run's manifest.json, which contains no speaker ID."""

from typing import Any, Literal

from pydantic import Field, model_validator

from clicklr.schemas.settings import LaboratorySettings, ReportSettings, StrictModel, SystemSettings

type PairingKind = Literal["recordings", "halves"]
"""Whether a same-speaker pair is two recordings, or the two halves of one recording."""
type TimeBase = Literal["net", "clock"]
type RunStatus = Literal["promoted", "held", "study"]


BLOCKING_CHECKS = ("max_cllr", "duplicate_recordings")
"""Codes of the gate checks whose failure rules out casework, even after a manual promotion."""


class PopulationSummary(StrictModel):
    """The population version that a run read, and the size of the subset that it selected."""

    version: int
    digest: str
    speakers: int
    recordings: int
    minutes: int
    words: int = 0


class Headline(StrictModel):
    """Performance of the primary model's reported LRs."""

    model: str
    cllr: float
    cllr_low: float
    cllr_high: float
    cllr_se: float
    misleading_same: float
    misleading_different: float
    bounds: tuple[float, float]
    """Lowest and highest log10 LR that casework reports."""


class RunChange(StrictModel):
    """One difference between two runs, formatted for display."""

    what: str
    before: str
    after: str
    setting: str | None = None
    """Key of the changed setting, or None if the change is not to a setting."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_setting_key(cls, data: Any) -> Any:
        """Fill in `setting` for manifests of 0.1.0, which stored the key only inside `what`."""
        if isinstance(data, dict) and "setting" not in data:
            prefix, _, key = str(data.get("what")).partition(" ")
            if prefix == "setting":
                return data | {"setting": key}
        return data


class GateCheck(StrictModel):
    """Result of one check of the promotion gate."""

    code: str | None = None
    """Stable identifier of the check. None in manifests written by 0.1.0."""
    check: str
    """Display name."""
    passed: bool | None
    """None if the check does not apply."""
    detail: str


class RunManifest(StrictModel):
    """Inputs, headline results and gate decision of one run."""

    format_version: int
    method_version: int
    name: str
    system: str
    who: str
    when: str
    fingerprint: str
    """Hash of the inputs that determine the results: population, settings and method version."""
    population: PopulationSummary
    settings: SystemSettings
    """Effective settings: overrides are applied, and `models` is never empty."""
    configured_settings: SystemSettings | None = None
    """For a study, the settings before the overrides."""
    report: ReportSettings
    laboratory: LaboratorySettings = Field(default_factory=LaboratorySettings)
    seed: int
    packages: dict[str, str]

    pairing: PairingKind
    time_base: TimeBase
    sessions_known: bool
    """As in `Scope`."""
    control_minutes: tuple[int, int]
    recovered_minutes: tuple[int, int]
    """Minimum and maximum sample length in each role."""
    control_words: tuple[int, int] | None = None
    recovered_words: tuple[int, int] | None = None
    match_on: tuple[str, ...] = ()
    """The `match_on` attributes that vary in the population."""
    left_out: dict[str, int]
    """Number of excluded recordings by reason. `left_out.parquet` lists them."""
    pairs_written: bool
    sampled_models: tuple[str, ...]
    """Models that were validated on a sample of the different-speaker pairs."""
    notes: tuple[str, ...]
    """Caveats for the reader, as complete sentences."""

    headline: Headline
    status: RunStatus
    reasons: tuple[str, ...]
    """Details of the failed checks of a held run."""
    gate: tuple[GateCheck, ...]
    failed_criteria: tuple[str, ...] = ()
    """Descriptions of the report criteria that the primary model does not meet."""
    previous: str | None
    """Name of the run that was current when this run was created."""
    changes: tuple[RunChange, ...]
    drift: tuple[str, ...]
    """Descriptions of the flagged rows of `drift.parquet`."""

    files: dict[str, str] = {}
    """SHA-256 of each file, by path relative to the run directory."""

    @property
    def supports_casework(self) -> bool:
        """Whether the validation allows casework, provided that the run is promoted and its data stand."""
        return (
            self.pairing == "recordings"
            and self.sessions_known
            and not any(check.code in BLOCKING_CHECKS for check in self.failed_checks)
        )

    @property
    def failed_checks(self) -> tuple[GateCheck, ...]:
        return tuple(check for check in self.gate if check.passed is False)
