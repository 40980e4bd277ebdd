"""Construction of a run's manifest and history table, which relate a `RunResult` to its lab."""

import platform
from collections.abc import Sequence
from importlib.metadata import version

import pandas as pd

from clicklr.reporting.criteria import evaluate_criteria, extract_model_metrics
from clicklr.schemas.run_manifest import GateCheck, PopulationSummary, RunManifest, RunStatus
from clicklr.schemas.run_tables import HistorySchema
from clicklr.services.runs.diff import diff_manifests
from clicklr.services.runs.plan import RunPlan
from clicklr.services.runs.tables.drift import describe_drift
from clicklr.services.runs.validate_system import RunResult
from clicklr.storage.files import FORMAT_VERSION, create_audit_record
from lr_core import METHOD_VERSION

_RECORDED_PACKAGES = ("clicklr", "numpy", "scipy", "pandas", "pyarrow", "pandera", "matplotlib")


def build_manifest(
    plan: RunPlan, run_name: str, result: RunResult, gate_checks: Sequence[GateCheck]
) -> RunManifest:
    """Describe `result`, with the status that follows from `plan` and `gate_checks`."""
    selection, scope = result.selection, result.scope
    whole_recordings = selection.whole_recordings
    hold_reasons = tuple(check.detail for check in gate_checks if check.passed is False)
    status: RunStatus = "held" if hold_reasons else "promoted"
    if plan.is_study:
        status, hold_reasons = "study", ()
    notes = result.notes
    pairs_written = plan.should_write_pairs(selection.pairing.pair_count)
    if not pairs_written:
        notes.append("The pairs are stored in compact form only. `clicklr export` rebuilds any subset.")
    criteria = evaluate_criteria(
        extract_model_metrics(result.tables["metrics"], result.headline.model),
        plan.settings.report,
        result.settings.max_cllr,
        result.settings.max_cllr_high,
    )
    audit_record = create_audit_record()
    manifest = RunManifest(
        format_version=FORMAT_VERSION,
        method_version=METHOD_VERSION,
        name=run_name,
        system=plan.system_name,
        who=audit_record["who"],
        when=audit_record["when"],
        fingerprint=plan.fingerprint,
        population=PopulationSummary(
            version=plan.version.number,
            digest=plan.version.digest,
            speakers=whole_recordings.speaker_count,
            recordings=len(whole_recordings),
            minutes=round(whole_recordings.samples.exposure.sum()),
            words=int(whole_recordings.samples.word_counts.sum()),
        ),
        settings=result.settings,
        configured_settings=plan.configured_system if plan.is_study else None,
        report=plan.settings.report,
        laboratory=plan.settings.laboratory,
        seed=result.settings.seed,
        packages={"python": platform.python_version()} | {name: version(name) for name in _RECORDED_PACKAGES},
        pairing=scope.pairing,
        time_base=scope.time_base,
        sessions_known=scope.sessions_known,
        control_minutes=scope.control_minutes,
        recovered_minutes=scope.recovered_minutes,
        control_words=scope.control_words,
        recovered_words=scope.recovered_words,
        match_on=scope.varying_match_on,
        left_out=selection.exclusions["reason"].value_counts(sort=False).to_dict(),
        pairs_written=pairs_written,
        sampled_models=tuple(name for name, model in result.models.items() if model.validation.is_sampled),
        notes=tuple(notes),
        headline=result.headline,
        status=status,
        reasons=hold_reasons,
        gate=tuple(gate_checks),
        failed_criteria=tuple(criterion.description for criterion in criteria if criterion.passed is False),
        previous=plan.current_run.name if plan.current_run else None,
        changes=(),
        drift=tuple(describe_drift(result.tables["drift"])),
    )
    if plan.current_run is None:
        return manifest
    return manifest.model_copy(update={"changes": tuple(diff_manifests(plan.current_run.manifest, manifest))})


def build_history_table(plan: RunPlan, new_manifest: RunManifest) -> pd.DataFrame:
    """Tabulate the earlier runs of `plan`'s system, other than studies, followed by `new_manifest`."""
    manifests = [*(run.manifest for run in plan.list_non_study_runs()), new_manifest]
    return HistorySchema.from_rows(
        (
            manifest.name,
            manifest.when,
            manifest.population.version,
            manifest.population.speakers,
            manifest.status,
            manifest.headline.cllr,
            manifest.headline.cllr_low,
            manifest.headline.cllr_high,
        )
        for manifest in manifests
    )
