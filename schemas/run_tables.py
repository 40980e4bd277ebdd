"""Schemas of a run's tables. `RUN_TABLES` maps each file stem to its schema."""

from collections.abc import Iterable, Sequence

import pandas as pd
import pandera.pandas as pa

STAGES = ("raw", "calibrated", "reported")


class RunTableSchema(pa.DataFrameModel):
    """Base class of output tables, which have exactly the declared columns, in the declared order."""

    class Config:
        strict = True
        ordered = True

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[object]]) -> pd.DataFrame:
        """Build a DataFrame with the declared columns and dtypes, even if `rows` is empty."""
        dtypes = {name: str(column.dtype) for name, column in cls.to_schema().columns.items()}
        return pd.DataFrame(list(map(tuple, rows)), columns=list(dtypes)).astype(dtypes)


class FrequenciesSchema(RunTableSchema):
    """Frequency of each per-minute count, and its add-one smoothed probability."""

    feature: str
    count: int = pa.Field(ge=0)
    observed: int = pa.Field(ge=1)
    smoothed: int = pa.Field(ge=2)
    probability: float = pa.Field(gt=0, le=1)


class PriorsSchema(RunTableSchema):
    """Parameters of each model fitted on all speakers, with its calibration weights and bounds."""

    model: str
    feature: str
    parameter: str
    value: float
    standard_error: float = pa.Field(nullable=True, ge=0)


class PairsSchema(RunTableSchema):
    """Held-out LR of each pair. The name of the partition directory identifies the model."""

    control_speaker: str
    control_recording: str
    recovered_speaker: str
    recovered_recording: str
    same_speaker: bool
    raw_log10_lr: float
    calibrated_log10_lr: float
    log10_lr: float


class ModelStageSchema(RunTableSchema):
    """Base class of tables that have rows for each model and stage."""

    model: str
    stage: str = pa.Field(isin=STAGES)


class MetricsSchema(ModelStageSchema):
    """Performance metrics with 95% intervals over speakers, which are null if speakers are unknown."""

    n_same: int = pa.Field(ge=1)
    n_different: int = pa.Field(ge=1)
    cllr: float = pa.Field(ge=0)
    cllr_min: float = pa.Field(ge=0)
    cllr_cal: float = pa.Field(ge=0)
    eer: float = pa.Field(ge=0, le=0.5 + 1e-9)
    dev_pav: float = pa.Field(ge=0, nullable=True)
    misleading_same: float = pa.Field(ge=0, le=1)
    misleading_different: float = pa.Field(ge=0, le=1)
    cllr_se: float = pa.Field(ge=0, nullable=True)
    interval: float = pa.Field(alias=r"^.+_(low|high)$", regex=True, ge=0, nullable=True)


class ErrorRatesSchema(ModelStageSchema):
    """Error rates of the rule that decides "same speaker" if the LR exceeds `threshold`."""

    threshold: float = pa.Field(gt=0)
    log10_threshold: float
    miss_rate: float = pa.Field(ge=0, le=1)
    false_alarm_rate: float = pa.Field(ge=0, le=1)


class TippettSchema(ModelStageSchema):
    """Fraction of same-speaker LRs at or below `log10_lr`, and of different-speaker LRs at or above it."""

    hypothesis: str = pa.Field(isin=("same", "different"))
    log10_lr: float
    share: float = pa.Field(gt=0, le=1)


class TalliesSchema(ModelStageSchema):
    """Weight of each class at each log10 LR. All metrics and curves are computed from these weights."""

    log10_lr: float
    same: float = pa.Field(ge=0)
    different: float = pa.Field(ge=0)


class SampleLabelsSchema(RunTableSchema):
    """Base class of the tables that, with the fitted models, are the compact form of the pairs.

    `source` is the index of the sample's recording, and `session` is the index of its session (negative if it
    is not declared). `StrataSchema` explains `stratum`.
    """

    speaker: str
    recording: str
    role: str = pa.Field(isin=("both", "control", "recovered"))
    fold: int = pa.Field(ge=0)
    source: int = pa.Field(ge=0)
    half: int = pa.Field(isin=(0, 1, 2))
    session: int
    stratum: int = pa.Field(ge=0)


class SamplesSchema(SampleLabelsSchema):
    """One row per minute of each sample. Empty if the models read only transcripts."""

    minute: int = pa.Field(ge=1)
    seconds: float = pa.Field(gt=0, le=60)
    value: float | None = pa.Field(alias=r"^value:", regex=True)


class TranscriptsSchema(SampleLabelsSchema):
    """The tokens of each sample, separated by spaces. Empty unless a model reads transcripts."""

    text: str


class NgramsSchema(RunTableSchema):
    """The n-grams to which the primary model gives the most weight. `rate` is per 1,000 words."""

    ngram: str
    rate: float = pa.Field(ge=0)
    correlation: float
    speakers: int = pa.Field(ge=1)


class MatrixSchema(RunTableSchema):
    """The primary model's reported LRs among a subset of speakers, for the heat map."""

    control_speaker: str
    control_recording: str
    recovered_speaker: str
    recovered_recording: str
    log10_lr: float


class SpeakersSchema(RunTableSchema):
    """Mean cost in bits of each speaker's reported LRs under the primary model. An LR of 1 costs 1 bit."""

    speaker: str
    recordings: int = pa.Field(ge=1)
    minutes: int = pa.Field(ge=0)
    same_pairs: int = pa.Field(ge=0)
    same_cost: float = pa.Field(nullable=True)
    different_pairs: int = pa.Field(ge=0)
    different_cost: float = pa.Field(nullable=True)
    words: int = pa.Field(ge=0)


class LeftOutSchema(RunTableSchema):
    """Recordings of the population that the run excluded."""

    speaker: str
    recording: str
    reason: str


class BreakdownSchema(RunTableSchema):
    """Performance of the primary model's reported LRs on pairs whose samples share an attribute value.

    For `minutes` or `words`, pairs are grouped by the length of their shorter sample, and for
    `condition` by the validated combinations of `match_on` values. Large runs use a seeded sample of the
    pairs. The metrics are null for a group that has too few speakers.
    """

    attribute: str
    value: str
    speakers: int = pa.Field(ge=0)
    n_same: int = pa.Field(ge=0)
    n_different: int = pa.Field(ge=0)
    cllr: float = pa.Field(nullable=True)
    cllr_low: float = pa.Field(nullable=True)
    cllr_high: float = pa.Field(nullable=True)
    misleading_same: float = pa.Field(nullable=True)
    misleading_different: float = pa.Field(nullable=True)


class AssumptionsSchema(RunTableSchema):
    """Dispersion, lag-1 dependence and variance fractions, with their expectation for i.i.d. Poisson data."""

    feature: str
    check: str
    value: float = pa.Field(nullable=True)
    expected: float = pa.Field(nullable=True)
    low: float = pa.Field(nullable=True)
    high: float = pa.Field(nullable=True)


class FittedFrequenciesSchema(RunTableSchema):
    """Observed and predicted fraction of minutes that have each count."""

    model: str
    feature: str
    count: int = pa.Field(ge=0)
    observed: float = pa.Field(ge=0, le=1)
    fitted: float = pa.Field(ge=0, le=1 + 1e-9)


class FeatureValueSchema(RunTableSchema):
    """Cllr_min of the primary model's held-out LRs with one feature alone, without it, and with all."""

    feature: str
    alone: float
    without: float
    with_all: float


class DriftSchema(RunTableSchema):
    """Statistics of new recordings and of the earlier population, by `batch` and by attribute value."""

    attribute: str
    value: str
    recordings: int = pa.Field(ge=1)
    feature: str
    statistic: str = pa.Field(isin=("rate", "share of zeros", "dispersion"))
    before: float = pa.Field(nullable=True)
    new: float = pa.Field(nullable=True)
    p_value: float = pa.Field(nullable=True, ge=0, le=1)
    flagged: bool


class HistorySchema(RunTableSchema):
    """The system's runs up to and including this one, oldest first, with their headline Cllr."""

    run: str
    when: str
    version: int
    speakers: int
    status: str
    cllr: float
    cllr_low: float
    cllr_high: float


class StrataSchema(RunTableSchema):
    """The strata between which different speakers are paired. Empty means all."""

    control_stratum: int = pa.Field(ge=0)
    recovered_stratum: int = pa.Field(ge=0)


class FlaggedSchema(RunTableSchema):
    """Recordings that a gate check objects to. The `other_` columns are empty unless it concerns a pair."""

    check: str
    speaker: str
    recording: str
    other_speaker: str
    other_recording: str
    detail: str


class LadderSchema(RunTableSchema):
    """Performance of the primary model's reported LRs on truncated, and on pooled, recovered samples."""

    kind: str = pa.Field(isin=("truncated", "pooled"))
    length: float = pa.Field(gt=0)
    unit: str = pa.Field(isin=("minutes", "words"))
    speakers: int = pa.Field(ge=0)
    n_same: int = pa.Field(ge=0)
    n_different: int = pa.Field(ge=0)
    cllr: float
    cllr_low: float = pa.Field(nullable=True)
    cllr_high: float = pa.Field(nullable=True)
    cllr_cal: float
    misleading_same: float
    misleading_different: float
    lower_bound: float
    upper_bound: float
    informative: bool


class AgreementSchema(RunTableSchema):
    """Agreement of two coders on the recordings that both coded, with 95% intervals."""

    first_coder: str
    second_coder: str
    feature: str
    recording_count: int = pa.Field(ge=1)
    icc: float = pa.Field(nullable=True)
    icc_low: float = pa.Field(nullable=True)
    icc_high: float = pa.Field(nullable=True)
    rate_ratio: float = pa.Field(nullable=True)
    rate_ratio_low: float = pa.Field(nullable=True)
    rate_ratio_high: float = pa.Field(nullable=True)


class CompositionSchema(RunTableSchema):
    """Size of the selected population by attribute value. Values of few speakers are grouped."""

    attribute: str
    value: str
    speakers: int = pa.Field(ge=1)
    recordings: int = pa.Field(ge=1)


class SourcesSchema(RunTableSchema):
    """The population versions that supplied the selected recordings, with their source files' SHA-256."""

    version: int
    when: str
    file_hashes: str
    speakers: int = pa.Field(ge=1)
    recordings: int = pa.Field(ge=1)


RUN_TABLES: dict[str, type[RunTableSchema]] = {
    "frequencies": FrequenciesSchema,
    "priors": PriorsSchema,
    "metrics": MetricsSchema,
    "error_rates": ErrorRatesSchema,
    "tippett": TippettSchema,
    "tallies": TalliesSchema,
    "samples": SamplesSchema,
    "matrix": MatrixSchema,
    "speakers": SpeakersSchema,
    "left_out": LeftOutSchema,
    "breakdown": BreakdownSchema,
    "assumptions": AssumptionsSchema,
    "fitted_frequencies": FittedFrequenciesSchema,
    "feature_value": FeatureValueSchema,
    "drift": DriftSchema,
    "history": HistorySchema,
    "transcripts": TranscriptsSchema,
    "ngrams": NgramsSchema,
    "strata": StrataSchema,
    "flagged": FlaggedSchema,
    "ladder": LadderSchema,
    "composition": CompositionSchema,
    "agreement": AgreementSchema,
    "sources": SourcesSchema,
}
