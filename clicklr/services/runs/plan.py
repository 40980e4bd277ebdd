"""The inputs of a run, and the search for an existing run with the same inputs.

This module reads manifests only, so that a recalibration with nothing to do imports no numerical library.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from typing import Literal

from clicklr.schemas.settings import Settings, SystemSettings
from clicklr.schemas.version_manifest import VersionManifest
from clicklr.storage.lab import Lab
from clicklr.storage.population import list_corrections_since
from clicklr.storage.runs.run import Run
from lr_core import METHOD_VERSION

type PairOutputMode = Literal["auto", "all", "none"]

MAX_PAIR_ROWS = 100_000_000
"""Limit over all models in "auto" mode. A larger run stores only what `export` needs to rebuild its pairs."""
_PROCESS_RECORDING_COUNTS = range(150, 2001)
_MAX_PROCESS_MINUTES = 40_000
_MAX_WORKER_PROCESSES = 5


@dataclass(frozen=True)
class RunPlan:
    """Everything that is decided before a run is computed."""

    lab: Lab
    settings: Settings
    system_name: str
    system: SystemSettings
    """Effective settings, with overrides applied."""
    configured_system: SystemSettings
    """The settings without overrides."""
    version: VersionManifest
    current_run: Run | None
    pair_output: PairOutputMode
    exhaustive: bool

    @property
    def is_study(self) -> bool:
        return self.system != self.configured_system

    @property
    def fingerprint(self) -> str:
        """Hash of the inputs that determine the run's contents."""
        settings = [section.model_dump(mode="json") for section in (self.system, self.settings.report)]
        text = json.dumps([self.version.digest, METHOD_VERSION, *settings], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def worker_process_count(self) -> int:
        """Number of processes to start beside this one.

        Jobs on small arrays hold the GIL, so threads do not help. Jobs on large arrays release it, and are
        costly to copy. A tiny run ends before a process has started.
        """
        version = self.version
        is_small = version.recordings in _PROCESS_RECORDING_COUNTS and version.minutes <= _MAX_PROCESS_MINUTES
        if not is_small or version.utterances or self.settings.dask_scheduler:
            return 0
        return min((os.process_cpu_count() or 1) - 1, _MAX_WORKER_PROCESSES)

    def should_write_pairs(self, pair_count: int) -> bool:
        """Return whether a run with `pair_count` pairs per model writes a row for each pair."""
        if self.pair_output == "auto":
            return pair_count * len(self.system.models) <= MAX_PAIR_ROWS
        return self.pair_output == "all"

    def list_non_study_runs(self) -> list[Run]:
        """List the system's promoted and held runs, oldest first."""
        return [run for run in Run.find_all(self.lab, self.system_name) if run.manifest.status != "study"]

    def find_matching_run(self) -> Run | None:
        """Return the current or the latest run if it satisfies this plan. A study never matches."""
        if self.is_study:
            return None
        if self.current_run and self._is_satisfied_by(self.current_run):
            return self.current_run
        for run in reversed(Run.find_all(self.lab, self.system_name)):
            if run.manifest.status != "study":
                return run if self._is_satisfied_by(run) else None
        return None

    def _is_satisfied_by(self, run: Run) -> bool:
        manifest = run.manifest
        return (
            manifest.fingerprint == self.fingerprint
            and (manifest.pairs_written or self.pair_output != "all")
            and not (manifest.sampled_models and self.exhaustive)
            # Casework refuses a run after a correction, even if another one has restored the values.
            and not list_corrections_since(self.lab, manifest.population.version)
            and run.is_intact()
        )
