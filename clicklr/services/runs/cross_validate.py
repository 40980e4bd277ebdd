"""The `cross_validate` use case: validation of a table in memory, without a lab."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from clicklr.execution.executor import create_executor
from clicklr.readers.samples.sample_set import read_sample_set
from clicklr.readers.sources import TableInputs
from clicklr.reporting.notebook import describe_headline, render_summary
from clicklr.schemas.errors import InputError
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.run_manifest import GateCheck, Headline
from clicklr.schemas.settings import SystemSettings
from clicklr.services.runs.gate.candidate import Candidate
from clicklr.services.runs.gate.checks import apply_gate
from clicklr.services.runs.validate_system import validate_system
from clicklr.services.systems import apply_overrides, build_model_components, get_input_columns
from clicklr.storage.runs.pair_files import PairSink, iter_pair_tables
from clicklr.tables.named_samples import NamedSamples

MAX_IN_MEMORY_PAIR_ROWS = 20_000_000


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """Held-out performance of one or more models.

    Attributes
    ----------
    headline : Headline
        Performance and bounds of the primary model's reported LRs.
    pairing : {"recordings", "halves"}
        What the same-speaker pairs consist of.
    failed_checks : tuple of GateCheck
        The checks for which the gate would hold a first run on these data.
    notes : tuple of str
        Caveats about the validation.
    metrics : DataFrame
        One row per model and stage, as in a run's metrics.parquet.
    pairs : DataFrame or None
        One row per model and pair: the columns of a run's pairs, and `model`. None if not requested.
    tables : dict of str to DataFrame
        The other tables of a run, such as "breakdown", "left_out" and "flagged".
    """

    headline: Headline
    pairing: str
    failed_checks: tuple[GateCheck, ...]
    notes: tuple[str, ...]
    metrics: pd.DataFrame = field(repr=False)
    pairs: pd.DataFrame | None = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)

    def _repr_html_(self) -> str:
        reported = self.metrics[self.metrics["stage"] == "reported"].set_index("model")
        columns = ["n_same", "n_different", "cllr", "cllr_low", "cllr_high", "cllr_min", "cllr_cal", "eer"]
        return render_summary(
            f"Cross-validation on {self.pairing}",
            describe_headline(self.headline),
            [*(check.detail for check in self.failed_checks), *self.notes],
            reported[columns],
        )


class _PairCollector:
    """Accumulates the pairs of `model_count` models in memory."""

    def __init__(self, model_count: int) -> None:
        self.model_count = model_count
        self.tables: dict[str, list[pa.Table]] = {}

    @contextmanager
    def open_sink(self, model_name: str, named_samples: NamedSamples) -> Iterator[PairSink]:
        row_count = named_samples.pairing.pair_count * self.model_count
        if row_count > MAX_IN_MEMORY_PAIR_ROWS:
            raise InputError(
                f"The table of pairs would have {row_count:,} rows; the limit in memory is "
                f"{MAX_IN_MEMORY_PAIR_ROWS:,}. Pass `pairs=False`, or use a lab, which writes them to disk.",
                code="too_many_pairs",
            )
        tables = self.tables[model_name] = []
        yield lambda block, stages: tables.extend(iter_pair_tables(block, stages, named_samples))

    def to_dataframe(self) -> pd.DataFrame:
        frames = []
        for model_name, tables in self.tables.items():
            table = pa.concat_tables(tables)
            schema = pa.schema(
                column.with_type(pa.string()) if pa.types.is_dictionary(column.type) else column
                for column in table.schema
            )
            frames.append(table.cast(schema).to_pandas().assign(model=model_name))
        return pd.concat(frames, ignore_index=True)


def _read_population(
    table: TableInputs, overrides: Mapping[str, Any], sheet: str | None
) -> tuple[RecordingSet, SystemSettings]:
    """Read `table` for the system that `overrides` define. An utterance table needs no override."""
    system = apply_overrides(SystemSettings(), overrides)
    build_model_components(system)
    features, measurements = get_input_columns(system, system.models)
    population = read_sample_set(
        table, features, measurements, coders=system.coders, sheet=sheet, require_speakers=True
    ).data
    names_inputs = any(overrides.get(key) is not None for key in ("features", "measurements", "models"))
    if population.transcripts is not None and population.minutes.empty and not names_inputs:
        system = apply_overrides(SystemSettings(), {**overrides, "features": ()})
        population = replace(population, minutes=pd.DataFrame())
    return replace(population, recordings=population.recordings.assign(version=1)), system


def cross_validate(
    table: TableInputs,
    *,
    features: Sequence[str] | None = None,
    measurements: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    pairs: bool = True,
    sheet: str | None = None,
) -> CrossValidationResult:
    """Fit and validate models on a table, exactly as `recalibrate` does, and store nothing.

    Parameters
    ----------
    table : DataFrame, Path, str or a sequence of these
        Counts, measurements or utterances, in any layout that `ingest` reads.
    features : sequence of str, optional
        Count columns. The default is "clicks", or none if `measurements` is given or `table` has only
        utterances.
    measurements : sequence of str, optional
        Continuous columns.
    models : sequence of str, optional
        Model names, with the primary model first. The default is that of a new lab.
    seed : int, optional
        Seed of the fold assignment and of all sampling. The default is 0.
    settings : mapping, optional
        Any other settings of a system, such as ``{"sessions": "per-recording", "where": {"sex": "F"}}``.
    pairs : bool, default True
        Whether to return the LR of every pair, up to 20 million rows.
    sheet : str, optional
        Worksheet to read from a workbook.

    Returns
    -------
    CrossValidationResult
        The `metrics` and `pairs` DataFrames, and the findings of the gate.

    Raises
    ------
    InputError
        If `table` or a setting is invalid, or there are too few speakers.
    RefusalError
        If a recording has several codings and the setting `coders` selects none.
    """
    arguments = {"features": features, "measurements": measurements, "models": models, "seed": seed}
    overrides = dict(settings or {}) | {key: value for key, value in arguments.items() if value is not None}
    if overrides.get("measurements"):
        overrides.setdefault("features", ())
    population, system = _read_population(table, overrides, sheet)
    collector = _PairCollector(len(system.models))
    with create_executor() as executor:
        open_sink = collector.open_sink if pairs else None
        result = validate_system(population, system, None, executor, open_sink=open_sink)
        gate = apply_gate(Candidate(result))
    tables = result.tables | {"flagged": gate.flagged}
    return CrossValidationResult(
        headline=result.headline,
        pairing=result.scope.pairing,
        failed_checks=tuple(check for check in gate.checks if check.passed is False),
        notes=tuple(result.notes),
        metrics=tables.pop("metrics"),
        pairs=collector.to_dataframe() if pairs else None,
        tables=tables,
    )
