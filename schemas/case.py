"""Models of a case's result.json and manifest.json."""

from html import escape
from typing import Literal

from pydantic import Field

from clicklr.schemas.run_manifest import Headline, PopulationSummary
from clicklr.schemas.settings import LaboratorySettings, StrictModel
from clicklr.schemas.system_file import Scope

type Role = Literal["control", "recovered"]

ROLES: tuple[Role, Role] = ("control", "recovered")


class Exhibit(StrictModel):
    """Name and SHA-256 of an input file."""

    name: str
    sha256: str


class CaseDetails(StrictModel):
    """The examiner's own statements, printed in the report. None means not stated."""

    examiner: str | None = None
    question: str | None = None
    control_exhibit: str | None = None
    recovered_exhibit: str | None = None
    same_proposition: str | None = None
    different_proposition: str | None = None
    validation_statement: str | None = None


class CaseSample(StrictModel):
    """Summary of the control or the recovered sample, as it was scored.

    Attributes
    ----------
    source : str
        Names of the input files or directories.
    label : str or None
        Speaker ID in the input, or its pseudonym if the speaker is in the population.
    minutes : tuple of float
        Duration of each recording. Empty if the model reads only transcripts.
    means : dict of str to float
        Mean per minute of each feature.
    words : tuple of int
        Word count of each recording. Empty if the model reads no transcript.
    attributes : dict of str to tuple of str
        The stated values of the attributes that define the system's conditions.
    exhibits : tuple of Exhibit
        The input files.
    pseudonyms : tuple of str
        Pseudonym of each reference speaker whom this sample is, or may be, from. Erasure matches these.
    """

    source: str
    label: str | None
    minutes: tuple[int | float, ...]
    means: dict[str, float]
    words: tuple[int, ...] = ()
    attributes: dict[str, tuple[str, ...]] = {}
    exhibits: tuple[Exhibit, ...] = ()
    pseudonyms: tuple[str, ...] = ()


class FeatureWeight(StrictModel):
    """Calibrated log10 LR minus its intercept, from `feature` alone and from all other features."""

    feature: str
    alone: float
    without: float


class MissedEventsScenario(StrictModel):
    """LR after correcting the recovered counts for a miss rate of `share`."""

    share: float
    calibrated_log10_lr: float
    log10_lr: float


class FeatureDistribution(StrictModel):
    """A feature's mean per minute in the two samples and in the population's recordings.

    Attributes
    ----------
    feature : str
    quantiles : tuple of float
        The 5th, 25th, 50th, 75th and 95th percentiles of the population's recordings.
    control, recovered : float
        The samples' means.
    control_rank, recovered_rank : float
        Proportion of the population's recordings with a lower mean, counting ties as half.
    """

    feature: str
    quantiles: tuple[float, ...]
    control: float
    recovered: float
    control_rank: float
    recovered_rank: float


class NgramWeight(StrictModel):
    """An n-gram's rates per 1,000 words, and its additive term in the raw log10 LR."""

    ngram: str
    control_rate: float
    recovered_rate: float
    population_rate: float
    log10_contribution: float


class ValidationSubset(StrictModel):
    """Held-out performance on the validation pairs that `description` names."""

    description: str
    speakers: int
    cllr: float
    cllr_low: float
    cllr_high: float
    misleading_same: float
    misleading_different: float


class CaseAnnex(StrictModel):
    """Validation context and sensitivity analysis for the case report.

    Attributes
    ----------
    tippett : dict
        The run's "same" and "different" Tippett curves, as (log10 LRs, proportions) on a grid.
    same_at_or_below : float
        Proportion of same-speaker validation pairs whose LR is at most the case's.
    different_at_or_above : float
        Proportion of different-speaker validation pairs whose LR is at least the case's.
    contributions : tuple of FeatureWeight
        Weight of evidence of each feature.
    resampled : tuple of float
        Calibrated log10 LRs that vary as they would between populations: rescaled jackknife replicates.
        Empty if the fit leaves out two folds. A case that 0.1.0 recorded has refits on random halves.
    missed : tuple of MissedEventsScenario
        LRs under several miss rates in the recovered sample.
    resampled_reported : tuple of float
        The same for the reported LR.
    distributions : tuple of FeatureDistribution
        Both samples beside the population, for each feature.
    ngrams : tuple of NgramWeight
        The n-grams that contribute most.
    validation : tuple of ValidationSubset
        Performance at the case's length and under its conditions.
    """

    tippett: dict[str, tuple[tuple[float, ...], tuple[float, ...]]]
    same_at_or_below: float
    different_at_or_above: float
    contributions: tuple[FeatureWeight, ...]
    resampled: tuple[float, ...]
    missed: tuple[MissedEventsScenario, ...]
    resampled_reported: tuple[float, ...] = ()
    distributions: tuple[FeatureDistribution, ...] = ()
    ngrams: tuple[NgramWeight, ...] = ()
    validation: tuple[ValidationSubset, ...] = ()


class RecordingResult(StrictModel):
    """The LR of the control sample against one recovered recording.

    Attributes
    ----------
    recording : str
        Name of the recording.
    minutes : float or None
        Its scored duration, if the model reads minutes.
    words : int or None
        Its word count, if the model reads transcripts.
    log10_lr, calibrated_log10_lr, raw_log10_lr, bounds, verbal, statement
        As in `CaseResult`, with the calibration and bounds for this recording's length.
    annex : CaseAnnex or None
        Present if a report was written and the case has several recovered recordings.
    """

    recording: str
    minutes: int | float | None
    words: int | None
    log10_lr: float
    calibrated_log10_lr: float
    raw_log10_lr: float
    bounds: tuple[float, float]
    verbal: str
    statement: str
    annex: CaseAnnex | None = None


class CaseResult(StrictModel):
    """Result of `compare` and `replay`, and the content of result.json.

    Attributes
    ----------
    log10_lr : float or None
        The LR to report: calibrated, corrected for unknown recording conditions, then bounded. None, like
        the other two stages, `verbal` and `statement`, for several recovered recordings that are not pooled.
    calibrated_log10_lr : float or None
        The LR before the correction and the bounds.
    raw_log10_lr : float or None
        The model's output before calibration.
    bounds : tuple of float
        Lower and upper limit of `log10_lr`.
    verbal : str or None
        Verbal equivalent, such as "weak support for the same-speaker proposition".
    statement : str or None
        The LR as a sentence.
    run : str
        Directory of the run that scored the case; its name in result.json.
    system : str
        Name of the run's system.
    case : str or None
        Case ID, if the comparison was recorded.
    report : str or None
        Path of the report, if one was written.
    who, when : str
        User name and ISO 8601 time of the comparison.
    written_by : str
        Release that computed the result.
    control, recovered : CaseSample
        Summaries of the scored samples.
    folds_left_out : tuple of int
        Folds excluded from the fit. Empty unless a speaker of the case is in the population.
    differences : tuple of str
        Differences between the case and the validated conditions, as sentences.
    scope : Scope
        The validated conditions.
    population : PopulationSummary
        Version and size of the population.
    headline : Headline
        Validation metrics of the primary model.
    verbal_scale : dict of str to float
        Lowest LR of each verbal band.
    annex : CaseAnnex or None
        Present if a report was written and there is a `log10_lr`.
    recordings : tuple of RecordingResult
        The LR of each recovered recording. Empty in a case that 0.1.0 recorded.
    pooled : bool
        Whether `log10_lr` is the joint LR of several recovered recordings, assumed to have one speaker.
    warnings : tuple of str
        The reader's warnings about the input files.
    overrides : tuple of str
        Gate checks that the run failed before it was promoted by hand.
    failed_criteria : tuple of str
        Validation criteria that the run does not meet.
    details : CaseDetails
        The examiner's statements.
    laboratory : LaboratorySettings
        The laboratory's name, scope and approver.
    """

    log10_lr: float | None
    calibrated_log10_lr: float | None
    raw_log10_lr: float | None
    bounds: tuple[float, float]
    verbal: str | None
    statement: str | None
    run: str
    system: str
    case: str | None
    report: str | None = None
    who: str
    when: str
    written_by: str

    control: CaseSample
    recovered: CaseSample
    folds_left_out: tuple[int, ...]
    differences: tuple[str, ...]
    scope: Scope
    population: PopulationSummary
    headline: Headline
    verbal_scale: dict[str, float]
    annex: CaseAnnex | None = None
    recordings: tuple[RecordingResult, ...] = ()
    pooled: bool = False
    warnings: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    failed_criteria: tuple[str, ...] = ()
    details: CaseDetails = Field(default_factory=CaseDetails)
    laboratory: LaboratorySettings = Field(default_factory=LaboratorySettings)

    def _repr_html_(self) -> str:
        lines = [
            f"{recording.recording}: {recording.verbal}. {recording.statement}"
            for recording in self.recordings
        ]
        if len(lines) <= 1 or self.pooled:
            lines = [f"{'Joint LR' if self.pooled else 'LR'}: {self.verbal}. {self.statement}"]
        notes = (*self.differences, *self.overrides, *self.failed_criteria, *self.warnings)
        return "".join(f"<p>{escape(line)}</p>" for line in (*lines, *notes))


class CaseManifest(StrictModel):
    """Summary of a recorded case, and the SHA-256 of each of its `files`."""

    format_version: int
    log10_lr: float | None
    run: str
    system: str
    case: str
    who: str
    when: str
    files: dict[str, str]
