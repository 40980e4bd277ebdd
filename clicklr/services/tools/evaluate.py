"""The `evaluate` use case: performance metrics of any system's LRs."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from clicklr.readers.lr_table import LabelledLrs, read_lr_table
from clicklr.readers.sources import TableInput
from clicklr.reporting.documents import REPORT_SUFFIXES, convert_report
from clicklr.services.domain_errors import translate_domain_errors
from clicklr.tables.pair_performance import measure_pair_performance
from clicklr.tables.performance import build_error_rate_table, compute_metrics_row
from lr_core.metrics.tally import Tally
from lr_core.validation.bounds import compute_elub, compute_speaker_bounds
lazy from clicklr.reporting.evaluation_report import render_evaluation_report
lazy from clicklr.storage.lab import Lab
lazy from clicklr.storage.outputs.paths import validate_output_path, write_output


@dataclass(frozen=True)
class EvaluationResult:
    """Result of `evaluate`: the columns of a run's metrics table, and the bounds.

    Each metric has a 95% interval, `<metric>_low` to `<metric>_high`, which is NaN without speaker IDs.

    Attributes
    ----------
    n_same, n_different : int
        Number of same-source and different-source pairs.
    speakers : int or None
        Number of speakers, if the table has speaker IDs.
    cllr, cllr_min, cllr_cal : float
        Log-LR cost in bits, and its discrimination and calibration components.
    eer : float
        Equal error rate on the ROC convex hull.
    dev_pav : float
        Mean distance between the log10 LRs and their PAV values.
    misleading_same, misleading_different : float
        Proportion of each class whose LR supports the wrong proposition.
    elub_log10 : tuple of float
        Empirical lower and upper bounds.
    bounds : tuple of float
        `elub_log10`, limited by the number of speakers if that is known.
    cllr_se : float
        Standard error of `cllr`, with the speaker as the unit.
    notes : list of str
        Warnings about the table.
    report : Path or None
        Path of the report, if one was written.
    """

    n_same: int
    n_different: int
    speakers: int | None
    cllr: float
    cllr_min: float
    cllr_cal: float
    eer: float
    dev_pav: float
    misleading_same: float
    misleading_different: float
    elub_log10: tuple[float, float]
    bounds: tuple[float, float]
    cllr_se: float
    cllr_low: float
    cllr_high: float
    cllr_min_low: float
    cllr_min_high: float
    cllr_cal_low: float
    cllr_cal_high: float
    eer_low: float
    eer_high: float
    dev_pav_low: float
    dev_pav_high: float
    misleading_same_low: float
    misleading_same_high: float
    misleading_different_low: float
    misleading_different_high: float
    notes: list[str]
    report: Path | None


def _collect_notes(table: LabelledLrs, tally: Tally) -> list[str]:
    notes = [str(warning) for warning in table.warnings]
    misleading_count = 0.0
    if tally.log10_lr[0] == -np.inf:
        misleading_count += tally.same[0]
    if tally.log10_lr[-1] == np.inf:
        misleading_count += tally.different[-1]
    if misleading_count:
        notes.append(
            f"Cllr is infinite: an LR of 0 or infinity is misleading in {misleading_count:,.0f} of the pairs."
        )
    return notes


@translate_domain_errors()
def evaluate(
    file: TableInput,
    report: Path | str | None = None,
    *,
    sheet: str | None = None,
    lab: Path | str | None = None,
) -> EvaluationResult:
    """Compute the validation metrics of a table of LRs with known ground truth.

    Parameters
    ----------
    file : Path, str or DataFrame
        Table with the columns `log10_lr` (or `lr`) and `same_source`. Intervals also need
        `control_speaker` and `recovered_speaker`.
    report : Path or str, optional
        Write the validation report to this HTML or PDF file.
    sheet : str, optional
        Worksheet to read, if `file` is a workbook.
    lab : Path or str, optional
        Lab directory whose validation criteria the report applies, instead of the defaults.

    Returns
    -------
    EvaluationResult
        Metrics, intervals and bounds.

    Raises
    ------
    InputError
        If the table is invalid or lacks one class, or `report` is not a valid output path.
    """
    report_path = None if report is None else validate_output_path(report, REPORT_SUFFIXES, [file])
    settings = None if lab is None else Lab.open(lab).read_settings()
    table = read_lr_table(file, sheet)
    with np.errstate(invalid="ignore"):  # An infinite Cllr has no standard error.
        performance = measure_pair_performance(table.log10_lr, table.same_source, table.speakers)
        metrics = compute_metrics_row(performance)
    tally, costs = performance.tally, performance.costs
    elub = bounds = compute_elub(tally)
    if costs is not None:
        paired_speaker_count = int(np.count_nonzero(costs.same_pair_count))
        bounds = elub.intersect(compute_speaker_bounds(costs.speaker_count, paired_speaker_count))
    result = EvaluationResult(
        speakers=None if costs is None else costs.speaker_count,
        elub_log10=(elub.low, elub.high),
        bounds=(bounds.low, bounds.high),
        notes=_collect_notes(table, tally),
        report=report_path,
        **metrics,
    )
    if report_path is not None:
        source_name = Path(file).absolute().name if isinstance(file, Path | str) else "a DataFrame"
        report_html = render_evaluation_report(
            source_name, asdict(result), tally, build_error_rate_table(tally), settings
        )
        write_output(report_path, convert_report(report_html, report_path))
    return result
