"""The `diff` use case: differences between two runs."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

lazy from scipy.special import stdtr, stdtrit

from clicklr.reporting.documents import REPORT_SUFFIXES, convert_report
from clicklr.reporting.formats import format_lr
from clicklr.schemas.run_manifest import RunChange, RunManifest
from clicklr.storage.lab import Lab
from clicklr.storage.runs.run import Run
lazy from clicklr.reporting.diff_report import render_diff_report
lazy from clicklr.services.runs.shared_pairs import ValidatedSystem, score_shared_pairs
lazy from clicklr.storage.outputs.paths import validate_output_path, write_output
lazy from clicklr.storage.runs.system_file import load_fits


@dataclass(frozen=True)
class PairedTest:
    """A paired t-test of two runs' Cllr on their shared pairs, with the speaker as the unit.

    Attributes
    ----------
    speakers : int
        Number of speakers in the shared pairs.
    cllr_before, cllr_after : float
        Cllr of each run's reported LRs on those pairs.
    difference : float
        `cllr_after - cllr_before`. Negative is an improvement.
    low, high : float
        95% confidence interval of `difference`.
    p_value : float
        Two-sided p-value.
    """

    speakers: int
    cllr_before: float
    cllr_after: float
    difference: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True)
class DiffResult:
    """Differences between two runs.

    Attributes
    ----------
    before, after : Path
        Directories of the two runs.
    changes : list of RunChange
        Differences in population size, performance and settings, followed by the details.
    speakers_added : list of str
        Sorted IDs of the speakers that only `after` uses.
    speakers_removed : list of str
        Sorted IDs of the speakers that only `before` uses.
    conclusion : str
        One sentence on whether performance changed.
    paired_test : PairedTest or None
        None if the runs share too few pairs, or an erasure deleted the fits of one.
    detail_count : int
        Number of trailing `changes` that are package versions or model parameters.
    report : Path or None
        Path of the report, if one was written.
    """

    before: Path
    after: Path
    changes: list[RunChange]
    speakers_added: list[str]
    speakers_removed: list[str]
    conclusion: str
    paired_test: PairedTest | None
    detail_count: int
    report: Path | None


def diff(
    lab: Path | str, before: Path | str | int, after: Path | str | int, *, report: Path | str | None = None
) -> DiffResult:
    """Compare the populations, settings, performance and primary model parameters of two runs.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    before : Path, str or int
        Number, name or directory of the baseline run.
    after : Path, str or int
        Number, name or directory of the run to compare with it.
    report : Path or str, optional
        Write a report with overlaid curves to this HTML or PDF file. It holds no speaker ID.

    Returns
    -------
    DiffResult
        A paired test, the changed values, and the speakers added and removed.

    Raises
    ------
    InputError
        If `lab` is not a lab, or does not have one of the runs.
    DamageError
        If a file of either run does not match its hash.
    """
    opened_lab = Lab.open(lab)
    report_path = None if report is None else validate_output_path(report, REPORT_SUFFIXES)
    old_run, new_run = Run.find(opened_lab, str(before)), Run.find(opened_lab, str(after))
    old, new = old_run.manifest, new_run.manifest
    old_speakers, new_speakers = (set(run.read_table("speakers")["speaker"]) for run in (old_run, new_run))
    changes = _diff_results_and_settings(old, new)
    changes += _diff_values(_format_model_costs(old_run), _format_model_costs(new_run))
    details = _diff_packages(old, new) + _diff_values(
        _format_parameters(old_run), _format_parameters(new_run)
    )
    paired_test = _run_paired_test(old_run, new_run)
    result = DiffResult(
        before=old_run.directory,
        after=new_run.directory,
        changes=changes + details,
        speakers_added=sorted(new_speakers - old_speakers),
        speakers_removed=sorted(old_speakers - new_speakers),
        conclusion=_format_conclusion(paired_test),
        paired_test=paired_test,
        detail_count=len(details),
        report=report_path,
    )
    if report_path:
        context = asdict(result) | {"changes": [_hide_filter_values(change) for change in result.changes]}
        html = render_diff_report(
            context, (old, old_run.read_table("tallies")), (new, new_run.read_table("tallies"))
        )
        write_output(report_path, convert_report(html, report_path))
    return result


def _hide_filter_values(change: RunChange) -> RunChange:
    """Replace the values of a changed filter, because a filter can list speaker IDs."""
    if change.setting not in ("where", "control", "recovered"):
        return change
    before, after = (
        f"on {', '.join(json.loads(value)) or 'nothing'}" for value in (change.before, change.after)
    )
    return change.model_copy(update={"before": before, "after": f"{after} (changed)"})


def _run_paired_test(old_run: Run, new_run: Run) -> PairedTest | None:
    old, new = (
        ValidatedSystem(run.read_named_samples(), load_fits(run, run.manifest.headline.model))
        for run in (old_run, new_run)
    )
    if not (old.fold_models and new.fold_models):
        return None
    if not (costs := score_shared_pairs(old, new, new_run.manifest.settings.seed)):
        return None
    old_costs, new_costs = costs
    change = new_costs.subtract(old_costs)
    difference, standard_error = change.cllr, change.standard_error
    degrees_of_freedom = change.speaker_count - 1
    margin = float(stdtrit(degrees_of_freedom, 0.975)) * standard_error
    if standard_error:
        p_value = 2 * float(stdtr(degrees_of_freedom, -abs(difference) / standard_error))
    else:
        p_value = float(difference == 0)
    return PairedTest(
        speakers=change.speaker_count,
        cllr_before=old_costs.cllr,
        cllr_after=new_costs.cllr,
        difference=difference,
        low=difference - margin,
        high=difference + margin,
        p_value=p_value,
    )


def _format_conclusion(test: PairedTest | None) -> str:
    if test is None:
        return "No paired test: the runs share too few pairs, or an erasure deleted the fits of one."
    if test.high < 0:
        verdict = "Better"
    elif test.low > 0:
        verdict = "Worse"
    else:
        verdict = "No significant change"
    return (
        f"{verdict} on the shared pairs: Cllr {test.cllr_before:.3f} to {test.cllr_after:.3f} "
        f"(change {test.difference:+z.3f}, 95% interval {test.low:+z.3f} to {test.high:+z.3f})."
    )


def diff_manifests(before: RunManifest, after: RunManifest) -> list[RunChange]:
    """List the differences in results, settings and package versions between `before` and `after`."""
    return _diff_results_and_settings(before, after) + _diff_packages(before, after)


def _diff_results_and_settings(before: RunManifest, after: RunManifest) -> list[RunChange]:
    return _diff_values(_summarize_results(before), _summarize_results(after)) + [
        change.model_copy(update={"what": f"setting {change.what}", "setting": change.what})
        for change in _diff_values(_format_settings(before), _format_settings(after))
    ]


def _diff_packages(before: RunManifest, after: RunManifest) -> list[RunChange]:
    changes = _diff_values(before.packages, after.packages)
    return [change.model_copy(update={"what": f"package {change.what}"}) for change in changes]


def _diff_values(before: Mapping[str, str], after: Mapping[str, str]) -> list[RunChange]:
    return [
        RunChange(what=label, before=before.get(label, "none"), after=after.get(label, "none"), setting=None)
        for label in {**before, **after}
        if before.get(label) != after.get(label)
    ]


def _summarize_results(manifest: RunManifest) -> dict[str, str]:
    population, headline = manifest.population, manifest.headline
    return {
        "system": manifest.system,
        "population version": str(population.version),
        "speakers": f"{population.speakers:,}",
        "recordings": f"{population.recordings:,}",
        "minutes": f"{population.minutes:,}",
        "pairing": manifest.pairing,
        "Cllr": f"{headline.cllr:.3f} ({headline.cllr_low:.3f} to {headline.cllr_high:.3f})",
        "misleading same-speaker LRs": f"{headline.misleading_same:.1%}",
        "misleading different-speaker LRs": f"{headline.misleading_different:.1%}",
        "bounds": " to ".join(map(format_lr, headline.bounds)),
        "method version": str(manifest.method_version),
    }


def _format_settings(manifest: RunManifest) -> dict[str, str]:
    settings = manifest.settings.model_dump(mode="json")
    return {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()}


def _format_model_costs(run: Run) -> dict[str, str]:
    reported_metrics = run.read_table("metrics").query("stage == 'reported'")
    return {f"Cllr of {row.model}": f"{row.cllr:.3f}" for row in reported_metrics.itertuples()}


def _format_parameters(run: Run) -> dict[str, str]:
    """Format the parameters of the primary model of `run`."""
    return {
        " ".join(filter(None, [row.model, row.feature, row.parameter])): f"{row.value:.3g}"
        for row in run.read_table("priors").itertuples()
        if row.model == run.manifest.headline.model
    }
