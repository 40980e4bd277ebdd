"""Recognition of the header of a sample table, and of worksheets that may hold samples."""

from collections.abc import Callable, Sequence

import pandas as pd

from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.tabular.raw_table import HeaderSpec
from clicklr.readers.tabular.sheets import Sheet
from clicklr.schemas.cells import to_numbers
from clicklr.tables.columns import has_minute_columns, map_column_names, score_sample_header

_INSPECTED_ROW_COUNT = 200
_MIN_WIDE_COLUMN_COUNT = 3
_MIN_TRANSCRIPT_ROW_COUNT = 20


def make_header_spec(
    options: ReadOptions, is_complete: Callable[[Sequence[str]], bool], description: str
) -> HeaderSpec:
    return HeaderSpec(
        score=score_sample_header,
        is_complete=is_complete,
        numeric_column_pattern=r"minute|min\.\d+",
        description=description,
        advice="Map other names under [columns] in clicklr.toml",
        column_mapping=options.column_mapping,
    )


def _starts_like_minutes(numbers: pd.Series) -> bool:
    return numbers.iloc[:2].tolist() in ([0, 1], [1, 2])


def _resembles_utterances(cells: pd.DataFrame) -> bool:
    """Return whether `cells` has a column of phrases beside a column of a few repeated labels."""
    if len(cells) < _MIN_TRANSCRIPT_ROW_COUNT:
        return False
    columns = [column for _, column in cells.items() if (column != "").mean() > 0.9]
    has_phrases = any(column.str.count(" ").mean() >= 3 and column.nunique() > 10 for column in columns)
    return has_phrases and any(column.nunique() <= len(column) / 5 for column in columns)


def resembles_samples(sheet: Sheet, options: ReadOptions) -> bool:
    """Return whether `sheet` has counts or utterances, whatever its header. Notes and attributes do not."""
    cells = sheet.cells.head(_INSPECTED_ROW_COUNT)
    if len(cells) < 2:
        return False
    if has_minute_columns(sheet.column_names) and len(cells.loc[sheet.header_row :]) > 1:
        is_codebook = not any(to_numbers(column).notna().any() for _, column in cells.items())
        return not is_codebook
    if ("text" in sheet.column_names and len(set(sheet.column_names) - {""}) > 1) or _resembles_utterances(
        cells
    ):
        return True
    numeric_columns = []
    for index in cells.columns:
        column = cells[index]
        numbers = to_numbers(column).dropna()
        if numbers.empty or 2 * len(numbers) < (column.loc[numbers.index[0] :] != "").sum():
            continue
        labels = column.loc[: numbers.index[0]].iloc[:-1]
        name = map_column_names(labels.iloc[-1:].tolist() or [""], options.column_mapping)[0]
        if name in options.value_columns:
            return True
        if name != "speaker":
            numeric_columns.append((name, numbers))
    if len(numeric_columns) > 1 and any(_starts_like_minutes(numbers) for _, numbers in numeric_columns):
        return True
    # The columns of a wide table are numbered or unnamed, unlike those of numeric attributes.
    wide_count = sum(not name or any(map(str.isdigit, name)) for name, _ in numeric_columns)
    return wide_count >= _MIN_WIDE_COLUMN_COUNT
