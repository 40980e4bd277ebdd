"""Writing of a run's QA report into its directory."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from clicklr.reporting.plots.performance import PlotMapper
from clicklr.reporting.run_report import render_run_report
from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.run_tables import RUN_TABLES
from clicklr.storage.runs.run import Run, write_files
from clicklr.tables.named_samples import SAMPLE_TABLES
from clicklr.tables.performance import TalliesByStage, load_tallies

_FIRST_METHOD_WITH_ALL_TABLES = 2


def read_report_tables(run: Run, *, verify: bool) -> dict[str, pd.DataFrame]:
    """Read the tables of `run` that its report shows, checking their hashes if `verify`.

    A table that a run of an earlier release lacks is empty.
    """
    tables = {}
    for name in RUN_TABLES.keys() - SAMPLE_TABLES:
        if run.manifest.method_version < _FIRST_METHOD_WITH_ALL_TABLES and not run.has_table(name):
            tables[name] = RUN_TABLES[name].from_rows([])
        elif verify:
            tables[name] = run.read_table(name)
        else:
            tables[name] = pd.read_parquet(run.directory / f"{name}.parquet")
    return tables


def write_report(
    directory: Path,
    manifest: RunManifest,
    tables: Mapping[str, pd.DataFrame],
    tallies: TalliesByStage,
    map_plots: PlotMapper = map,
) -> None:
    """Render report.html and its plots into `directory`."""
    write_files(directory, render_run_report(manifest, tables, tallies, map_plots))


def rebuild_report(run_directory: Path) -> None:
    """Render the report again from the tables in `run_directory`, after an erasure has rewritten them.

    The tables' hashes are not verified: the caller updates them in the manifest afterwards.
    """
    run = Run(run_directory)
    tables = read_report_tables(run, verify=False)
    write_report(run_directory, run.manifest, tables, load_tallies(tables["tallies"]))
