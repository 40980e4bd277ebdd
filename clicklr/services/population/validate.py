"""The `validate` use case: the checks of an ingest, without a lab."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from clicklr.readers.sources import TableInput, TableInputs
from clicklr.schemas.cells import to_numbers
from clicklr.services.population.batch_changes import compute_batch_changes
from clicklr.services.population.batch_checks import IngestRules
from clicklr.services.population.distinct import DistinctGroups, parse_distinct_groups
from clicklr.services.population.reading import (
    infer_column_roles,
    list_system_columns,
    read_files,
    resolve_read_options,
)
from clicklr.storage.lab import Lab
from clicklr.storage.population.commit import compute_population_size
from clicklr.storage.population.snapshots import PopulationSnapshot
from clicklr.tables import codings
from clicklr.tables.change_set import MINUTES


@dataclass(frozen=True)
class ValidationResult:
    """Result of `validate`.

    Attributes
    ----------
    speakers, recordings, minutes, utterances : int
        Size of the batch. A second coding of a recording is not counted.
    totals : dict of str to int
        Total count of each feature.
    columns : dict of str to str
        Role of each column: a layout role such as "speaker", or "feature", "measurement", "attribute", or
        "kept" for a column that is stored but not used.
    warnings : list of str
        Suspected mistakes that do not prevent an ingest.
    """

    speakers: int
    recordings: int
    minutes: int
    utterances: int
    totals: dict[str, int]
    columns: dict[str, str]
    warnings: list[str]


def validate(
    files: TableInputs,
    *,
    features: Sequence[str] | None = None,
    measurements: Sequence[str] | None = None,
    speakers: TableInput | None = None,
    recording: str | None = None,
    coder: str | None = None,
    session: str | None = None,
    time_base: str | None = None,
    sheet: str | None = None,
    distinct: DistinctGroups | None = None,
    lab: Path | str | None = None,
) -> ValidationResult:
    """Check `files` as `ingest` would for an empty population, and store nothing.

    Parameters
    ----------
    files : Path, str, DataFrame or sequence of these
        Tables of counts or utterances, or directories of them.
    features : sequence of str, optional
        Count columns, in addition to those of `lab`. Without either, the default is "clicks".
    measurements : sequence of str, optional
        Real-valued columns, in addition to those of `lab`.
    speakers : Path, str or DataFrame, optional
        Table with one row of attributes per speaker.
    recording, coder, session : str, optional
        Value for files that lack the column. It must not contradict a column that is present.
    time_base : {"net", "clock"}, optional
        Whether minutes are net speech or clock time, for files that lack the column.
    sheet : str, optional
        Worksheet to read from each workbook.
    distinct : sequence of sequence of str, optional
        Groups of similar speaker IDs that are different people, such as ``[["A1", "a1"]]``, or of
        recordings that are not copies of each other, such as ``[["A1/call", "B2/call"]]``.
    lab : Path or str, optional
        Lab whose settings supply features, measurements and column names. Its population is not compared.

    Returns
    -------
    ValidationResult
        Size of the batch, feature totals, column roles and warnings.

    Raises
    ------
    InputError
        If a file or an argument is invalid. `problems` gives the file, row and column of each error.
    """
    defaults = {"recording": recording, "coder": coder, "session": session, "time_base": time_base}
    opened_lab = None if lab is None else Lab.open(lab)
    options = resolve_read_options(opened_lab, features, measurements, sheet, defaults)
    batch = read_files(files, options, speakers, [*(features or ()), *(measurements or ())])
    rules = IngestRules(
        distinct=parse_distinct_groups(distinct), required_columns=list_system_columns(opened_lab)
    )
    outcome = compute_batch_changes(PopulationSnapshot(), batch, options, rules)
    table, size = outcome.result.table, compute_population_size(outcome.result)
    selected = table.take(codings.get_row_indices(outcome.result.default_codings[MINUTES]))
    roles, role_warnings = infer_column_roles(batch, options)
    return ValidationResult(
        speakers=size.speakers,
        recordings=size.recordings,
        minutes=size.minutes,
        utterances=size.utterances,
        totals={name: int(to_numbers(selected[name]).sum()) for name in options.features if name in selected},
        columns=roles,
        warnings=[str(warning) for warning in (*outcome.warnings, *role_warnings)],
    )
