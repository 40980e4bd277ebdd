"""Conversions between text cells and numbers.

All input is read as text, so that no library infers a type for a value such as `007` or `2.5`. While a
file is validated, and while it becomes a lab's first version, a column of text may be categorical, so that
each distinct cell is processed once.
"""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER_PATTERN = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
_AMBIGUOUS_THOUSANDS_PATTERN = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
# Missing-value markers of R, pandas and spreadsheets. They apply to numeric columns only: "NA" is a valid id.
_MISSING_VALUE_MARKERS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL")
_MIN_ENCODED_ROW_COUNT = 5000
"""A shorter column is processed faster without encoding."""
_MAX_DISTINCT_FRACTION = 0.25
_BLOCK_SIZE = 1 << 16


def is_categorical(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _take_values(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Compute `values[codes]` in blocks, since numpy first copies narrow `codes` to 64 bits."""
    if values.dtype == bool and (values.all() or not values.any()):  # The usual result of a check.
        return np.full(len(codes), values.all())
    result = np.empty(len(codes), values.dtype)
    for start in range(0, len(codes), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        values.take(codes[block], out=result[block], mode="wrap")
    return result


def _mark_used_codes(cells: pd.Series) -> np.ndarray:
    """Mark the categories that `cells` uses. The code of null, -1, indexes an additional last entry."""
    codes = cells.array.codes
    is_used = np.zeros(len(cells.array.categories) + 1, dtype=bool)
    is_used[codes[:1]] = True
    is_used[codes[1:][codes[1:] != codes[:-1]]] = True  # Equal cells are usually adjacent.
    return is_used


def _take_used_values(cells: pd.Series, is_used: np.ndarray) -> pd.Series:
    values = pd.Series(cells.array.categories.array[is_used[:-1]], copy=False)
    return values.reindex(range(len(values) + 1)) if is_used[-1] else values


def factorize_cells(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return a code for each of `cells`, and the value of each code. Null is a value, and all are in use."""
    if not is_categorical(cells):
        codes, unique_values = pd.factorize(cells.array, use_na_sentinel=False)
        return codes, pd.Series(unique_values, copy=False)
    codes, is_used = cells.array.codes, _mark_used_codes(cells)
    return _take_values((np.cumsum(is_used) - 1).astype(codes.dtype), codes), _take_used_values(
        cells, is_used
    )


def list_unique_values(cells: pd.Series) -> pd.Series:
    """Return the values of `factorize_cells(cells)`, without computing the codes of a categorical."""
    if is_categorical(cells):
        return _take_used_values(cells, _mark_used_codes(cells))
    return pd.Series(cells.array.unique(), copy=False)


def map_unique(cells: pd.Series, function: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Compute `function(cells)`, evaluating each unique value once."""
    if is_categorical(cells) and len(cells):
        codes, is_used = cells.array.codes, _mark_used_codes(cells)
        results = function(_take_used_values(cells, is_used)).take(np.cumsum(is_used) - 1)
    else:
        codes, unique_values = factorize_cells(cells)
        results = function(unique_values)
    if results.dtype not in (bool, int, float):
        return pd.Series(results.array.take(codes), cells.index, copy=False)
    return pd.Series(_take_values(results.to_numpy(), codes), cells.index, copy=False)


def is_worth_encoding(row_count: int, distinct_count: int = 0) -> bool:
    return row_count >= _MIN_ENCODED_ROW_COUNT and distinct_count <= _MAX_DISTINCT_FRACTION * row_count


def encode_text(codes: np.ndarray, values: pd.Series, index: pd.Index | None = None) -> pd.Series:
    """Return the text `values` at `codes`, as a categorical with sorted categories if many repeat."""
    if not is_worth_encoding(len(codes), len(values)):
        return pd.Series(values.array.take(codes), index)
    new_codes, categories = values.factorize(sort=True)
    code_type = np.min_scalar_type(-len(categories) - 2)
    return pd.Series(
        pd.Categorical.from_codes(_take_values(new_codes.astype(code_type), codes), categories),
        index,
        copy=False,
    )


def map_text(text: pd.Series, function: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Apply `function`, which maps text to text, to `text`. A categorical stays encoded."""
    if not is_categorical(text):
        return function(text)
    unique_values = list_unique_values(text)
    results = function(unique_values)
    return (
        text if results.equals(unique_values) else encode_text(factorize_cells(text)[0], results, text.index)
    )


def repeat_text(value: str, index: pd.Index) -> pd.Series:
    return encode_text(np.zeros(len(index), np.int8), pd.Series([value], dtype="str"), index)


def is_in(cells: pd.Series, values: pd.Series) -> np.ndarray:
    """Compute `cells.isin(values)` for text, without creating a Python object per value."""
    if cells.empty or values.empty:
        return np.zeros(len(cells), dtype=bool)
    if is_categorical(cells):
        return map_unique(cells, lambda text: pd.Series(is_in(text, values))).to_numpy()
    if is_categorical(values):
        values = list_unique_values(values)
    return np.asarray(pc.is_in(pa.array(cells), pa.array(values.dropna(), pa.large_string())))


def replace_blanks_with_null(text: pd.Series) -> pd.Series:
    def replace_blanks(cells: pd.Series) -> pd.Series:
        is_blank = cells.array == ""
        return cells.mask(is_blank) if is_blank.any() else cells

    return map_text(text, replace_blanks)


def is_missing_value(text: pd.Series) -> pd.Series:
    if is_categorical(text):
        return map_unique(text, is_missing_value)
    return text.isna() | text.isin(_MISSING_VALUE_MARKERS)


def match_pattern(text: pd.Series, pattern: str, *, ignore_case: bool = False) -> pd.Series:
    """Compute `text.str.fullmatch(pattern)`, without the analysis of `pattern` that pandas repeats."""
    matches = pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$", ignore_case=ignore_case)
    return pd.Series(np.asarray(matches.fill_null(False)), text.index)


def _parse_numbers(text: pd.Series) -> pd.Series:
    cells = pa.array(text, pa.large_string())
    cells = pc.if_else(pc.match_substring_regex(cells, f"^{_NUMBER_PATTERN}$"), cells, None)
    has_comma = pc.match_substring(cells, ",")
    if pc.any(has_comma).as_py():
        # "1,234" is parsed only if another cell proves that the column has decimal commas.
        # In that case "1.234" is the ambiguous form.
        is_ambiguous = pc.match_substring_regex(cells, f"^{_AMBIGUOUS_THOUSANDS_PATTERN}$")
        uses_decimal_comma = pc.any(pc.and_not(has_comma, is_ambiguous)).as_py()
        has_thousands_mark = pc.match_substring(cells, ".") if uses_decimal_comma else has_comma
        cells = pc.replace_substring(
            pc.if_else(pc.and_(is_ambiguous, has_thousands_mark), None, cells), ",", "."
        )
    return pd.Series(np.asarray(pc.cast(cells, pa.float64())) + 0.0)  # Adding converts -0.0 to 0.0.


def to_numbers(cells: pd.Series) -> pd.Series:
    """Convert `cells` to floats, accepting a decimal comma. Invalid and ambiguous cells become NaN."""
    return cells.astype(float) if pd.api.types.is_numeric_dtype(cells) else map_unique(cells, _parse_numbers)


def _format_numbers(numbers: pd.Series) -> pd.Series:
    is_integer = (numbers % 1 == 0) & (numbers.abs() < 2**53)
    text = pc.if_else(
        pa.array(is_integer),
        pc.cast(pa.array(numbers.where(is_integer, 0).astype("int64")), pa.string()),
        pc.cast(pa.array(numbers), pa.string()),
    )
    return pd.Series(text, dtype="str")


def to_text(cells: pd.Series) -> pd.Series:
    """Convert `cells` to text with one canonical form per number (2.0 becomes "2"), preserving nulls."""
    if is_categorical(cells):
        codes, categories = (
            cells.array.codes,
            pa.array(cells.array.categories.astype("str", copy=False).array),
        )
        is_null = codes < 0
        if is_null.all():
            return pd.Series(pa.nulls(len(codes), pa.large_string()), cells.index, "str")
        return pd.Series(
            categories.take(pa.array(codes, mask=is_null if is_null.any() else None)), cells.index, "str"
        )
    if cells.dtype == "str":
        return cells.copy(deep=False)
    return map_unique(cells, _format_numbers) if pd.api.types.is_float_dtype(cells) else cells.astype("str")


def decode_columns(table: pd.DataFrame, exclude: Collection[str] = ()) -> pd.DataFrame:
    """Convert the categorical columns of `table` to plain text, except those in `exclude`."""
    decoded = table.copy(deep=False)
    for name, dtype in zip(table.columns, table.dtypes, strict=True):
        if isinstance(dtype, pd.CategoricalDtype) and name not in exclude:
            decoded[name] = to_text(table[name])
    return decoded


def infer_column_type(text: pd.Series) -> pd.Series:
    """Convert `text` to floats if every cell is a number. A column with codes such as "007" stays text."""
    unique_values = list_unique_values(text)
    numbers = _parse_numbers(unique_values)
    is_numeric = numbers.notna().any() and (numbers.abs().lt(1e15) | is_missing_value(unique_values)).all()
    if is_numeric and not match_pattern(unique_values, r"(?:0[0-9]|\+).*").any():
        return map_unique(text, _parse_numbers)
    return replace_blanks_with_null(text)
