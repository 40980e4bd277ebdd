"""Reading a table of LRs through text cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from clicklr.readers.lr_table.columns import (
    CLASS_COLUMNS,
    LR_COLUMNS,
    SPEAKER_COLUMNS,
    LabelledLrs,
    check_speakers,
    select_columns,
)
from clicklr.readers.sources import SourceFile, read_source
from clicklr.readers.tabular.raw_table import HeaderSpec, RawTable, read_raw_table
from clicklr.schemas.cells import to_text
from clicklr.schemas.lr_table import find_invalid_lr_cells, is_speaker_id, parse_log10_lr, parse_same_source


def _score_lr_header(names: Sequence[str]) -> int:
    return 2 * any(name in names for name in LR_COLUMNS) + any(name in names for name in CLASS_COLUMNS)


_HEADER_SPEC = HeaderSpec(
    score=_score_lr_header,
    is_complete=lambda names: select_columns(names) is not None,
    numeric_column_pattern="|".join(LR_COLUMNS),
    description='"log10_lr" (or "lr") and "same_source"',
)


def _read_lr_cells(path: Path | SourceFile, sheet: str | None) -> RawTable:
    table = read_raw_table(read_source(path), _HEADER_SPEC, sheet)
    columns = select_columns(list(table.cells)) or {}
    return replace(
        table,
        cells=pd.DataFrame({column: to_text(table.cells[name]) for column, name in columns.items()}),
        headers={column: table.headers[name] for column, name in columns.items()},
    )


def raise_invalid_rows(
    file: str, row_numbers: Sequence[int], cells: Mapping[str, Sequence[object]], headers: Mapping[str, str]
) -> None:
    """Raise InputError for the typed `cells` of `file`, with the messages that a text file would get."""
    text = {name: ["" if cell is None else str(cell) for cell in column] for name, column in cells.items()}
    table = RawTable(file, pd.DataFrame(text, row_numbers, dtype="str"), headers, ())
    table.raise_problems(find_invalid_lr_cells(table.cells))


def read_text_lrs(path: Path | SourceFile, sheet: str | None) -> LabelledLrs:
    table = _read_lr_cells(path, sheet)
    cells = table.cells
    log10_lr, labels = parse_log10_lr(cells.iloc[:, 0]), parse_same_source(cells["same_source"])
    is_invalid = log10_lr.isna() | labels.isna()
    for name in cells.columns.intersection(SPEAKER_COLUMNS):
        is_invalid |= ~is_speaker_id(cells[name])
    if is_invalid.any():
        # The schema gets every row, because the decimal mark of one cell depends on the others.
        table.raise_problems(find_invalid_lr_cells(cells))
    speakers = None
    if SPEAKER_COLUMNS[0] in cells:
        speaker_index, _ = pd.concat([cells[name] for name in SPEAKER_COLUMNS]).factorize(sort=True)
        control_index, recovered_index = np.split(speaker_index, 2)
        speakers = control_index, recovered_index
    lrs = LabelledLrs(log10_lr.to_numpy(), labels.to_numpy() == 1, speakers, table.warnings)
    check_speakers(lrs, lambda index: (table.file, int(cells.index[index])))
    return lrs
