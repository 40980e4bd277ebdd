"""The validation report of a run, rendered from its manifest, tables and tallies alone."""

from collections.abc import Collection, Mapping
from itertools import batched
from typing import Any

import pandas as pd
import tomlkit

from clicklr.reporting.confidential import redact_run
from clicklr.reporting.criteria import evaluate_criteria, extract_model_metrics
from clicklr.reporting.page import render_page
from clicklr.reporting.plots.canvas import Plot
from clicklr.reporting.plots.performance import ModelTallies, PlotMapper, iter_performance_plots
from clicklr.reporting.plots.run import MAX_PLOTTED_FEATURES, MAX_PLOTTED_RUNS, render_run_plots
from clicklr.reporting.standing import RunStanding
from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.settings import SystemSettings
from lr_core.metrics.tally import Tally

type Tables = Mapping[str, pd.DataFrame]
type Row = dict[str, Any]
type FeatureTable = tuple[tuple[str, ...], dict[str, dict[str, Row]]]
"""The feature of each column, and the cells by row label and feature."""

MAX_TABLE_ROWS = 60
"""Longer tables are truncated to bound the page size. The Parquet files are complete."""
_WORST_SPEAKER_COUNT = 8
_MAX_RECORDINGS_PER_REASON = 10
_MAX_FEATURE_COLUMNS = 5
_MAX_RECORDING_COUNT_BIN = 5
_NGRAM_PARAMETERS = ("rate per 1,000 words", "same-speaker correlation")
"""Rows of the priors table that the table of n-grams already shows."""


def _to_rows(table: pd.DataFrame) -> list[Row]:
    return table.to_dict("records")


def _group_rows(table: pd.DataFrame, column: str) -> dict[str, list[Row]]:
    """Group the rows of `table` by `column`, preserving their order."""
    groups: dict[str, list[Row]] = {}
    for row in _to_rows(table):
        groups.setdefault(row[column], []).append(row)
    return groups


def _find_worst_speakers(speakers: pd.DataFrame) -> dict[str, list[Row]]:
    return {
        hypothesis: _to_rows(
            speakers.dropna(subset=cost_column)
            .sort_values(cost_column, ascending=False, kind="stable")
            .head(_WORST_SPEAKER_COUNT)
        )
        for hypothesis, cost_column in (("same", "same_cost"), ("different", "different_cost"))
    }


def _pivot_by_feature(table: pd.DataFrame, label_column: str) -> list[FeatureTable]:
    """Pivot `table` to one row per `label_column` value and one column per feature, in page-wide blocks."""
    blocks = []
    for features in batched(table["feature"].unique()[:MAX_TABLE_ROWS], _MAX_FEATURE_COLUMNS, strict=False):
        groups = _group_rows(table[table["feature"].isin(features)], label_column)
        labels = list(groups)[:MAX_TABLE_ROWS]
        blocks.append((features, {label: {row["feature"]: row for row in groups[label]} for label in labels}))
    return blocks


def _split_parameters(priors: pd.DataFrame, features: Collection[str]) -> dict[str, Any]:
    """Split one model's `priors` into parameters of a single one of `features` and shared parameters."""
    is_per_feature = priors["feature"].isin(features)
    shared_groups = _group_rows(priors[~is_per_feature], "parameter")
    return {
        "per_feature": _pivot_by_feature(priors[is_per_feature], "parameter"),
        "shared": [row for rows in shared_groups.values() for row in rows[:MAX_TABLE_ROWS]],
    }


def _to_toml(settings: SystemSettings) -> str:
    """Format `settings`, omitting keys that their release lacked, and empty values that are the default."""
    values, fields = (
        settings.model_dump(mode="json", include=settings.model_fields_set, exclude_none=True),
        SystemSettings.model_fields,
    )
    return tomlkit.dumps(
        {key: value for key, value in values.items() if value not in ([], {}) or fields[key].default}
    )


def _drop_mirrored_conditions(breakdown: pd.DataFrame) -> pd.DataFrame:
    """List "A against B" and "B against A" once, if the roles are symmetric and so the two rows are equal."""
    is_condition = breakdown["attribute"] == "condition"
    unordered = breakdown["value"].map(lambda label: frozenset(label.split(" against ")))
    return breakdown[~(is_condition & breakdown.assign(value=unordered).duplicated())]


def _list_unproven_groups(breakdown: pd.DataFrame, max_cllr_high: float) -> list[Row]:
    """List the groups whose interval of Cllr reaches `max_cllr_high`, worst first, then the untested ones."""
    # A group without any pair is a combination of conditions that casework refuses.
    has_pairs = breakdown["n_same"] + breakdown["n_different"] > 0
    unproven = breakdown[has_pairs & ~(breakdown["cllr_high"] < max_cllr_high)]
    return _to_rows(unproven.sort_values("cllr", ascending=False, kind="stable"))


def _render_plots(
    manifest: RunManifest,
    tables: Tables,
    tallies: Mapping[tuple[str, str], Tally],
    *,
    include_png: bool,
    map_plots: PlotMapper = map,
) -> dict[str, Plot]:
    model_tallies = {model: ModelTallies(tallies[model, "reported"]) for model in manifest.settings.models}
    performance_plots = iter_performance_plots(
        model_tallies, manifest.headline.bounds, include_png=include_png, map_plots=map_plots
    )
    run_plots = render_run_plots(manifest, tables, include_png=include_png)  # Overlaps with any workers.
    return dict(performance_plots) | run_plots


def _render_html(
    manifest: RunManifest, tables: Tables, plots: Mapping[str, Plot], standing: RunStanding | None
) -> bytes:
    if not manifest.report.speaker_ids:
        manifest, tables = redact_run(manifest, tables)
    settings, models = manifest.settings, manifest.settings.models
    model_metrics = {model: extract_model_metrics(tables["metrics"], model) for model in models}
    error_rates, drift = tables["error_rates"], tables["drift"]
    is_primary_rate = (error_rates["model"] == models[0]) & (error_rates["stage"] == "reported")
    priors = tables["priors"][~tables["priors"]["parameter"].isin(_NGRAM_PARAMETERS)]
    features = settings.features + settings.measurements
    fitted_features = set(priors.loc[priors["model"] == models[0], "feature"])
    evidence = [feature for feature in features if feature in fitted_features]
    if manifest.control_words:
        evidence.insert(0, "word use")
    recording_counts = tables["speakers"]["recordings"].clip(upper=_MAX_RECORDING_COUNT_BIN)
    listed_recordings = tables["left_out"].groupby("reason").head(_MAX_RECORDINGS_PER_REASON)
    breakdown = _drop_mirrored_conditions(tables["breakdown"])
    criteria = evaluate_criteria(
        model_metrics[models[0]], manifest.report, settings.max_cllr, settings.max_cllr_high
    )
    return render_page(
        "run.html",
        run=manifest,
        settings=settings,
        standing=standing or RunStanding.from_manifest(manifest),
        primary_features=evidence or features,
        plots=plots,
        primary_metrics=model_metrics[models[0]],
        model_metrics=model_metrics,
        stage_metrics={(row["model"], row["stage"]): row for row in _to_rows(tables["metrics"])},
        criteria=criteria,
        error_rates=_to_rows(error_rates[is_primary_rate]),
        breakdown=_group_rows(breakdown, "attribute"),
        unproven_groups=_list_unproven_groups(breakdown, settings.max_cllr_high),
        ladder=_to_rows(tables["ladder"]),
        worst_speakers=_find_worst_speakers(tables["speakers"]),
        excluded_recordings=_group_rows(listed_recordings, "reason"),
        flagged=_group_rows(tables["flagged"].groupby("check").head(_MAX_RECORDINGS_PER_REASON), "check"),
        composition=_group_rows(tables["composition"], "attribute"),
        sources=_to_rows(tables["sources"]),
        agreement=_to_rows(tables["agreement"]),
        ngrams=_to_rows(tables["ngrams"]),
        frequencies=_group_rows(tables["frequencies"], "feature"),
        priors={model: _split_parameters(priors[priors["model"] == model], features) for model in models},
        assumptions=_pivot_by_feature(tables["assumptions"], "check"),
        recording_count_histogram=recording_counts.value_counts().sort_index().to_dict(),
        settings_toml=_to_toml(settings),
        feature_value=_to_rows(tables["feature_value"]),
        drift=_group_rows(drift[drift["attribute"] == "batch"], "value"),
        history=_to_rows(tables["history"]),
        max_table_rows=MAX_TABLE_ROWS,
        max_runs=MAX_PLOTTED_RUNS,
        max_features=MAX_PLOTTED_FEATURES,
        max_recording_count=_MAX_RECORDING_COUNT_BIN,
    )


def render_run_report(
    manifest: RunManifest,
    tables: Tables,
    tallies: Mapping[tuple[str, str], Tally],
    map_plots: PlotMapper = map,
) -> dict[str, bytes]:
    """Render report.html and the files under plots/, by relative path; `tallies` is by (model, stage)."""
    plots = _render_plots(manifest, tables, tallies, include_png=True, map_plots=map_plots)
    files = {"report.html": _render_html(manifest, tables, plots, None)}
    for name, plot in plots.items():
        files |= {f"plots/{name}.svg": plot.svg, f"plots/{name}.png": plot.png}
    return files


def render_run_page(
    manifest: RunManifest, tables: Tables, tallies: Mapping[tuple[str, str], Tally], standing: RunStanding
) -> bytes:
    """Render only the HTML of the report, with the run's present `standing`."""
    return _render_html(
        manifest, tables, _render_plots(manifest, tables, tallies, include_png=False), standing
    )
