"""The current and the held run of each system, from manifests alone."""

from dataclasses import dataclass

from clicklr.schemas.run_manifest import RunManifest
from clicklr.storage.lab import Lab
from clicklr.storage.runs.run import load_run_manifests
lazy from clicklr.schemas.settings import Settings
lazy from clicklr.services.systems import apply_overrides
lazy from clicklr.storage.population import load_latest_version
lazy from lr_core import METHOD_VERSION


@dataclass(frozen=True)
class SystemState:
    name: str
    runs: list[RunManifest]
    """All runs of the system, oldest first."""
    promoted_names: frozenset[str]
    """Names of the runs that are or were current."""
    current: RunManifest | None
    held: RunManifest | None
    """The latest run, if the gate held it and it still awaits a decision."""
    is_up_to_date: bool
    """Whether `current` or `held` has the present population, settings and method."""

    def get_run_status(self, run: RunManifest) -> str:
        """Return the present status of `run`, which can differ from the gate's decision in its manifest."""
        if self.current and run.name == self.current.name:
            return "current"
        if run.name in self.promoted_names or run.status == "promoted":
            return "superseded"
        return run.status


def _has_present_inputs(run: RunManifest | None, lab: Lab, settings: Settings) -> bool:
    return (
        run is not None
        and run.system in settings.system_names
        and run.method_version == METHOD_VERSION
        and run.population.digest == load_latest_version(lab).digest
        and (run.configured_settings or run.settings) == apply_overrides(settings.get_system(run.system), {})
    )


def read_system_states(lab: Lab, settings: Settings) -> dict[str, SystemState]:
    """Return the state of each system in `settings`, followed by any former system that has runs."""
    all_runs, current_names = load_run_manifests(lab), lab.read_current_runs()
    promoted_names = frozenset(promotion.run for promotion in lab.read_promotions())
    states = {}
    for name in dict.fromkeys([*settings.system_names, *(run.system for run in all_runs)]):
        runs = sorted((run for run in all_runs if run.system == name), key=lambda run: run.name)
        current = next((run for run in runs if run.name == current_names.get(name)), None)
        latest = next((run for run in reversed(runs) if run.status != "study"), None)
        held = latest if latest and latest.status == "held" and latest.name not in promoted_names else None
        is_current_valid, is_held_valid = (_has_present_inputs(run, lab, settings) for run in (current, held))
        if name not in settings.system_names or (is_current_valid and not is_held_valid):
            held = None  # The change that caused the hold has been undone.
        states[name] = SystemState(
            name, runs, promoted_names, current, held, is_current_valid or is_held_valid
        )
    return states
