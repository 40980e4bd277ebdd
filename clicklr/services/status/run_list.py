"""A lab's runs as a DataFrame."""

from pathlib import Path

import pandas as pd

from clicklr.services.system_state import read_system_states
from clicklr.storage.lab import Lab

_HEADLINE_COLUMNS = ("cllr", "cllr_low", "cllr_high", "misleading_same", "misleading_different")
_COLUMN_TYPES = {
    **dict.fromkeys(("name", "system", "status"), "str"),
    "current": "bool",
    "when": "datetime64[ms, UTC]",
    "who": "str",
    **dict.fromkeys(("version", "speakers", "recordings", "minutes"), "int64"),
    "model": "str",
    **dict.fromkeys((*_HEADLINE_COLUMNS, "log10_lr_low", "log10_lr_high"), "float64"),
    **dict.fromkeys(("failed_checks", "run"), "str"),
}


def list_runs(lab: Path | str) -> pd.DataFrame:
    """Return one row per run of a lab, oldest first.

    Parameters
    ----------
    lab : Path or str
        Lab directory.

    Returns
    -------
    DataFrame
        The run's `name`, `system`, `when`, `who` and directory (`run`); the gate's `status` and
        `failed_checks`; whether it is `current`; its population's `version`, `speakers`, `recordings` and
        `minutes`; and the primary `model` with its `cllr`, `cllr_low`, `cllr_high`, `misleading_same`,
        `misleading_different`, and bounds `log10_lr_low` and `log10_lr_high`.

    Raises
    ------
    InputError
        If `lab` is not a lab, or its settings are invalid.
    DamageError
        If a manifest or current.json is damaged.
    """
    opened_lab = Lab.open(lab)
    rows = [
        {
            "name": run.name,
            "system": run.system,
            "status": run.status,
            "current": state.get_run_status(run) == "current",
            "when": pd.Timestamp(run.when),
            "who": run.who,
            **run.population.model_dump(),
            **run.headline.model_dump(),
            "log10_lr_low": run.headline.bounds[0],
            "log10_lr_high": run.headline.bounds[1],
            "failed_checks": "; ".join(check.check for check in run.failed_checks),
            "run": str(opened_lab.runs_directory / run.name),
        }
        for state in read_system_states(opened_lab, opened_lab.read_settings()).values()
        for run in state.runs
    ]
    table = pd.DataFrame(rows, columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)
    return table.sort_values("name", ignore_index=True)
