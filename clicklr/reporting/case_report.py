"""The case report, rendered from a `CaseResult` alone. It has no data of individual reference speakers."""

from functools import partial
from operator import itemgetter
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np

from clicklr.reporting.confidential import redact_id_filters
from clicklr.reporting.page import render_page
from clicklr.reporting.plots.canvas import render_plot
from clicklr.reporting.plots.case import (
    MAX_PLOTTED_CASE_FEATURES,
    create_distribution_figure,
    create_ngram_figure,
    create_tippett_figure,
)
from clicklr.reporting.verbal import get_verbal_band
from clicklr.schemas.case import CaseAnnex, CaseResult, RecordingResult


class ReportedLr(NamedTuple):
    """One LR of a case, with the figures that the report derives from its annex."""

    title: str
    log10_lr: float
    annex: CaseAnnex
    resampled_quantiles: list[float]
    reversal_count: int


def _summarize_lr(title: str, result: CaseResult | RecordingResult) -> ReportedLr:
    if result.annex is None or result.log10_lr is None:
        raise ValueError("result.annex is required to render a case report; got None.")
    # The annex must not show an LR that the system could not report.
    resampled = np.clip(result.annex.resampled_reported, *result.bounds)
    quantiles = np.quantile(resampled, [0, 0.5, 1]).tolist() if len(resampled) else []
    reversal_count = int(np.count_nonzero(resampled * result.log10_lr < 0))
    return ReportedLr(title, result.log10_lr, result.annex, quantiles, reversal_count)


def render_case_report(result: CaseResult) -> bytes:
    """Render `result`, whose LRs must each have an annex, as self-contained HTML."""
    if len(result.recordings) > 1:
        separate_lrs = [_summarize_lr(recording.recording, recording) for recording in result.recordings]
        primary_lrs = [_summarize_lr("Joint LR", result)] if result.pooled else separate_lrs
    else:
        separate_lrs = primary_lrs = [_summarize_lr("This case", result)]
    lrs = [*separate_lrs, *primary_lrs] if result.pooled else separate_lrs

    annex = lrs[0].annex
    factories = {
        "tippett": partial(create_tippett_figure, annex.tippett, [lr.log10_lr for lr in primary_lrs])
    }
    if annex.distributions:
        distributions = [lr.annex.distributions for lr in separate_lrs]
        factories["distributions"] = partial(create_distribution_figure, distributions)
    for index, lr in enumerate(primary_lrs):
        if lr.annex.ngrams:
            factories[f"ngrams_{index}"] = partial(create_ngram_figure, lr.annex.ngrams)
    return render_page(
        "case.html",
        case=result,
        scope=redact_id_filters(result.scope),
        lrs=lrs,
        separate_lrs=separate_lrs,
        primary_lrs=primary_lrs,
        # The full path would disclose the lab's location. PureWindowsPath splits at both separators.
        run_name=PureWindowsPath(result.run).name,
        verbal_bands=sorted(result.verbal_scale.items(), key=itemgetter(1)),
        case_bands={get_verbal_band(lr.log10_lr, result.verbal_scale) for lr in primary_lrs},
        plots={name: render_plot(name, factory, include_png=False) for name, factory in factories.items()},
        max_features=MAX_PLOTTED_CASE_FEATURES,
    )
