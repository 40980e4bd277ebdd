"""The history of a lab."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.storage.lab import Lab
from clicklr.storage.population.versions import (
    load_versions,
)
lazy from clicklr.reporting.notebook import render_summary
lazy from clicklr.schemas.run_manifest import RunManifest
lazy from clicklr.schemas.version_manifest import VersionManifest
lazy from clicklr.storage.cases import load_case_manifests
lazy from clicklr.storage.runs.run import load_run_manifests

_NOTEBOOK_COLUMNS = {
    "versions": ("version", "action", "speakers", "recordings", "reason"),
    "runs": ("name", "version", "status"),
    "promotions": ("run", "reason"),
    "cases": ("case", "log10_lr", "run_name"),
    "acknowledgements": ("losses", "reason"),
}


@dataclass(frozen=True)
class HistoryResult:
    """Result of `history`. Each list is in chronological order, and each entry has "who" and "when".

    Attributes
    ----------
    versions : list of dict
        Population versions, with their action, reason, size, changes and source file names.
    runs : list of dict
        Runs, with their system, population version, status, headline metrics and the cases that used them.
    promotions : list of dict
        Changes of a system's current run, with their reason.
    cases : list of dict
        Recorded cases, with their run and log10 LR, which is None if each recording has its own.
    acknowledgements : list of dict
        Uses of `acknowledge`, with their reason and what was lost.
    """

    versions: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    promotions: list[dict[str, Any]]
    cases: list[dict[str, Any]]
    acknowledgements: list[dict[str, Any]]

    def _repr_html_(self) -> str:
        return "\n".join(
            render_summary(name.title(), {}, table=pd.DataFrame(entries, columns=["when", "who", *columns]))
            for name, columns in _NOTEBOOK_COLUMNS.items()
            if (entries := getattr(self, name))
        )


def _summarize_version(version: VersionManifest) -> dict[str, Any]:
    return {
        "version": version.number,
        "action": version.action,
        "who": version.who,
        "when": version.when,
        "reason": version.reason,
        "digest": version.digest,
        "speakers": version.speakers,
        "recordings": version.recordings,
        "minutes": version.minutes,
        "utterances": version.utterances,
        "reverts": version.reverts,
        "changes": version.changes,
        "purged_by": list(version.purged_by),
        "sources": [source.name for source in version.sources],
    }


def _summarize_run(lab: Lab, run: RunManifest, cases: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "run": lab.runs_directory / run.name,
        "version": run.population.version,
        "name": run.name,
        "system": run.system,
        "status": run.status,
        "who": run.who,
        "when": run.when,
        "reasons": list(run.reasons),
        "headline": run.headline.model_dump(mode="json"),
        "cases": [case["case"] for case in cases if case["run_name"] == run.name],
    }


def history(lab: Path | str, *, last: int | None = None, system: str | None = None) -> HistoryResult:
    """List a lab's versions, runs, promotions and cases, with the author, time and reason of each.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    last : int, optional
        Keep only the latest `last` entries of each list.
    system : str, optional
        Keep only the runs, promotions and cases of this system.

    Returns
    -------
    HistoryResult
        Five lists in chronological order.

    Raises
    ------
    InputError
        If `lab` is not a lab, `last` is below 1, or `system` is neither in the settings nor has a run.
    DamageError
        If a manifest or current.json is damaged.
    """
    if last is not None and last < 1:
        raise InputError(f"`last=` must be at least 1; got {last}.", code="invalid_argument")
    opened_lab = Lab.open(lab)
    runs = load_run_manifests(opened_lab)
    if system is not None and all(run.system != system for run in runs):
        opened_lab.read_settings().get_system(system)  # Raises InputError for an unknown name.

    def select_entries(entries: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        selected = [entry for entry in entries if system in (None, entry.get("system", system))]
        return selected[-last:] if last else selected

    cases = [
        {
            "case": case.case,
            "system": case.system,
            "who": case.who,
            "when": case.when,
            "log10_lr": case.log10_lr,
            # The recorded path is stale if the lab has been moved.
            "run": opened_lab.runs_directory / Path(case.run).name,
            "run_name": Path(case.run).name,
        }
        for case in load_case_manifests(opened_lab)
    ]
    return HistoryResult(
        versions=select_entries(map(_summarize_version, load_versions(opened_lab))),
        runs=select_entries(_summarize_run(opened_lab, run, cases) for run in runs),
        promotions=select_entries(promotion.model_dump() for promotion in opened_lab.read_promotions()),
        cases=select_entries(cases),
        acknowledgements=select_entries(
            record.model_dump(mode="json") for record in opened_lab.read_acknowledgements()
        ),
    )
