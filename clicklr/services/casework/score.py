"""The `score` use case: validation of a promoted system on an independent set of recordings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clicklr.readers.sources import TableInputs, list_input_paths
from clicklr.reporting.formats import format_fixed
from clicklr.reporting.notebook import render_summary
from clicklr.schemas.errors import InputError
from clicklr.schemas.run_tables import STAGES
from clicklr.schemas.score import ScoredPairsSchema, ScoreMetricsSchema
from clicklr.services.casework.pair_scoring import ADMITTED, ScoredPairs, score_all_pairs
from clicklr.services.casework.recordings import CaseRecordings
from clicklr.services.casework.system import CaseworkSystem
from clicklr.storage.lab import Lab
from clicklr.storage.outputs.paths import validate_output_path, write_output
from clicklr.tables.pair_performance import measure_pair_performance
from clicklr.tables.performance import Performance, compute_metrics_row
from lr_core.arrays import Floats, Ints
from lr_core.metrics.performance import METRIC_NAMES, compute_cllr
from lr_core.metrics.tally import Tally
from lr_core.validation.calibrated_model import REPORTED
lazy from clicklr.reporting.score_report import render_score_report

MAX_RECORDING_COUNT = 4000
"""All pairs are held in memory: 4,000 recordings give 8 million."""
_OUTPUT_FILES = ("pairs.parquet", "metrics.parquet", "report.html")
_LR_COLUMNS = ("raw_log10_lr", "calibrated_log10_lr", "log10_lr")
_VALIDATED_ROW_COUNT = 1000
_MAX_SHARED_SESSION_FRACTION = 0.1


@dataclass(frozen=True)
class ScoreResult:
    """Result of `score`. In every metric but `admitted_cllr`, a refused pair has an LR of 1.

    Attributes
    ----------
    n_same, n_different : int
        Number of same-speaker and different-speaker pairs, including refused ones.
    n_refused : int
        Number of pairs that `compare` would refuse.
    cllr : float or None
        Log-LR cost of the reported LRs. None unless there are pairs of both classes.
    admitted_cllr : float or None
        The same for the pairs that were not refused.
    mean_different_lr : float or None
        Mean LR of the different-speaker pairs, which is at most about 1 for calibrated LRs.
    mean_same_inverse_lr : float or None
        Mean 1/LR of the same-speaker pairs, which is likewise at most about 1.
    refusals : dict of str to int
        Number of refused pairs by code.
    speakers, recordings : int
        Size of the set.
    reference_recordings : int
        Number of recordings from reference speakers, each scored without that speaker's fold.
    run : Path
        Directory of the run that scored the pairs.
    out : Path or None
        Output directory.
    warnings : list of str
        Warnings about the input.
    pairs, metrics : DataFrame
        The content of pairs.parquet and metrics.parquet.
    """

    n_same: int
    n_different: int
    n_refused: int
    cllr: float | None
    admitted_cllr: float | None
    mean_different_lr: float | None
    mean_same_inverse_lr: float | None
    refusals: dict[str, int]
    speakers: int
    recordings: int
    reference_recordings: int
    run: Path
    out: Path | None
    warnings: list[str]
    pairs: pd.DataFrame = field(repr=False)
    metrics: pd.DataFrame = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return all attributes except the two tables."""
        return {name: value for name, value in vars(self).items() if name not in ("pairs", "metrics")}

    def _repr_html_(self) -> str:
        values = {
            "Same-speaker pairs": f"{self.n_same:,}",
            "Different-speaker pairs": f"{self.n_different:,}",
            "Refused pairs": f"{self.n_refused:,}",
            "Cllr": format_fixed(self.cllr),
            "Mean different-speaker LR": format_fixed(self.mean_different_lr, 2),
        }
        refusals = [f"Refused as {code}: {count:,}" for code, count in self.refusals.items()]
        return render_summary(f"Run {self.run.name} on an independent set", values, refusals + self.warnings)


def _validate_output_directory(out: Path | str, files: TableInputs) -> Path:
    directory = Path(out).absolute()
    for path in (directory, *directory.parents):
        if path.is_file():
            raise InputError(f'`out=` must be a directory; "{path}" is a file.', code="invalid_output_path")
    for name in _OUTPUT_FILES:
        validate_output_path(directory / name, (Path(name).suffix,), list_input_paths(files))
    return directory


def _build_pair_table(recordings: pd.DataFrame, scored: ScoredPairs, speaker: Ints) -> pd.DataFrame:
    ids = {
        f"{role}_{column}": recordings[column].array.take(index)
        for role, index in (("control", scored.control), ("recovered", scored.recovered))
        for column in ("speaker", "recording")
    }
    codes = pd.array(list(scored.refusal_messages), dtype="str")
    table = pd.DataFrame(
        {
            **ids,
            "same_speaker": speaker[scored.control] == speaker[scored.recovered],
            **dict(zip(_LR_COLUMNS, scored.stages, strict=True)),
            "refusal": codes.take(scored.refusal_index, allow_fill=True),
        }
    )
    ScoredPairsSchema.validate(table.head(_VALIDATED_ROW_COUNT))
    return table


def _build_metrics_table(
    performances: Mapping[str, Performance], model: str, same_count: int, different_count: int
) -> pd.DataFrame:
    """Tabulate `performances` by stage; the metrics of a stage that it lacks are null."""
    counts = {"model": model, "n_same": same_count, "n_different": different_count}
    with np.errstate(invalid="ignore", divide="ignore"):  # Very few speakers give no standard error.
        rows = [
            counts | {"stage": stage} | (compute_metrics_row(performances[stage]) if performances else {})
            for stage in STAGES
        ]
    intervals = [f"{name}_{end}" for name in METRIC_NAMES for end in ("low", "high")]
    columns = ["model", "stage", "n_same", "n_different", *METRIC_NAMES, "cllr_se", *intervals]
    return ScoreMetricsSchema.validate(pd.DataFrame(rows).reindex(columns=columns))


def _describe_shared_sessions(pairs: pd.DataFrame) -> list[str]:
    is_shared = pairs["refusal"][~pairs["same_speaker"]] == "shared_session"
    if not is_shared.sum() > _MAX_SHARED_SESSION_FRACTION * len(is_shared):
        return []
    return [
        f"{is_shared.sum():,} different-speaker pairs were refused because they have the same session. If "
        "sessions are numbered within each speaker, give every occasion its own label."
    ]


def _compute_mean_lr(log10_lr: Floats) -> float | None:
    return float(np.mean(10**log10_lr)) if len(log10_lr) else None


def score(
    lab: Path | str,
    files: TableInputs,
    out: Path | str | None = None,
    *,
    run: Path | str | None = None,
    system: str | None = None,
    attributes: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> ScoreResult:
    """Score every pair of an independent set of recordings as `compare` would, storing nothing in the lab.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    files : Path, str, DataFrame or sequence of them
        Recordings with speaker IDs.
    out : Path or str, optional
        Directory for pairs.parquet, metrics.parquet and report.html.
    run : Path or str, optional
        A run that was promoted at some time. Defaults to the system's current run.
    system : str, optional
        System name. Required if the lab has several and `run` is omitted.
    attributes : mapping of str to str, optional
        Attributes of all recordings, such as ``{"channel": "telephone"}``.
    sheet : str, optional
        Worksheet to read from each workbook.

    Returns
    -------
    ScoreResult
        The pairs, their metrics and the refusals.

    Raises
    ------
    InputError
        If a file is invalid, `out` is not a valid destination, or there are too few or too many recordings.
    RefusalError
        If the run does not support casework. A refused pair raises nothing.
    """
    opened_lab = Lab.open(lab)
    directory = None if out is None else _validate_output_directory(out, files)
    casework_system = CaseworkSystem.open(opened_lab, run, system)
    sample_set = casework_system.read_samples(files, attributes or {}, sheet, require_speakers=True)
    recordings = sample_set.data.recordings
    if not 2 <= len(recordings) <= MAX_RECORDING_COUNT:
        raise InputError(
            f"The set must have 2 to {MAX_RECORDING_COUNT:,} recordings; got {len(recordings):,}. "
            "Divide a larger set by speaker.",
            code="invalid_set_size",
        )
    scored = score_all_pairs(casework_system, CaseRecordings.from_recording_set(sample_set.data))
    speaker = recordings["speaker"].factorize(sort=True)[0]
    pairs = _build_pair_table(recordings, scored, speaker)

    is_same, is_admitted = pairs["same_speaker"].to_numpy(), scored.refusal_index == ADMITTED
    same_count, different_count = int(is_same.sum()), int((~is_same).sum())
    stages, performances = np.nan_to_num(scored.stages), {}
    if same_count and different_count:
        pair_speakers = speaker[scored.control], speaker[scored.recovered]
        for stage, log10_lr in zip(STAGES, stages, strict=True):
            performances[stage] = measure_pair_performance(log10_lr, is_same, pair_speakers)
    admitted_cllr = None
    if is_same[is_admitted].any() and not is_same[is_admitted].all():
        admitted_cllr = compute_cllr(Tally.from_labels(stages[REPORTED, is_admitted], is_same[is_admitted]))
    model_name = casework_system.system_file.headline.model
    metrics = _build_metrics_table(performances, model_name, same_count, different_count)
    result = ScoreResult(
        n_same=same_count,
        n_different=different_count,
        n_refused=int((~is_admitted).sum()),
        cllr=float(metrics["cllr"].iloc[REPORTED]) if performances else None,
        admitted_cllr=admitted_cllr,
        mean_different_lr=_compute_mean_lr(stages[REPORTED, ~is_same]),
        mean_same_inverse_lr=_compute_mean_lr(-stages[REPORTED, is_same]),
        refusals=pairs["refusal"].value_counts().to_dict(),
        speakers=int(speaker.max()) + 1,
        recordings=len(recordings),
        reference_recordings=scored.reference_recording_count,
        run=casework_system.run.directory,
        out=directory,
        warnings=[*map(str, sample_set.warnings), *_describe_shared_sessions(pairs)],
        pairs=pairs,
        metrics=metrics,
    )
    if directory is not None:
        report_html = render_score_report(
            result.to_dict(),
            metrics,
            performances["reported"].tally if performances else None,
            scored.refusal_messages,
            casework_system.run.manifest,
            casework_system.settings,
        )
        contents = (pairs.to_parquet(compression="zstd"), metrics.to_parquet(), report_html)
        for name, content in zip(_OUTPUT_FILES, contents, strict=True):
            write_output(directory / name, content)
    return result
