"""A worksheet as text cells, independent of its file format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from clicklr.readers.sources import SourceFile
from clicklr.schemas.errors import InputError

MAX_EMPTY_CELL_COUNT = 2_000_000
"""The empty cells that a workbook may enclose, beyond `MAX_EMPTY_CELL_RATIO` for each filled one."""
MAX_EMPTY_CELL_RATIO = 20

_FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[[^\]]*\]|[_*].|(.)', re.DOTALL)


class MergedRange(NamedTuple):
    """A vertically merged cell. `column` is 0-based; the rows are 1-based and inclusive."""

    column: int
    first_row: int
    last_row: int


@dataclass(frozen=True)
class Worksheet:
    name: str
    cells: pd.DataFrame
    """Text, indexed by 1-based row number and 0-based column. Empty rows may be absent."""
    merged_ranges: Sequence[MergedRange] = ()
    displayed_numbers: Mapping[int, Mapping[int, str]] = field(default_factory=dict)
    """By column and row, the displayed text of each number whose format adds zeros or literal text."""


def create_unreadable_error(source: SourceFile, cause: Exception) -> InputError:
    message = f"is not a readable workbook: it is damaged, too large or password-protected ({cause})"
    return source.create_error(message, code="invalid_format")


def check_density(source: SourceFile, cell_count: int, filled_count: int, column_count: int) -> None:
    """Reject a workbook whose `filled_count` cells span so many more that reading it would exhaust memory."""
    if cell_count - filled_count > MAX_EMPTY_CELL_COUNT + MAX_EMPTY_CELL_RATIO * filled_count:
        message = (
            f"extends to column {format_column_letters(column_count - 1)}, which encloses "
            f"{cell_count - filled_count:,} empty cells; the limit is about {MAX_EMPTY_CELL_COUNT:,}. "
            "Delete the columns outside the table"
        )
        raise source.create_error(message, code="size_limit")


def format_column_letters(index: int) -> str:
    prefix = format_column_letters(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)


def format_uncalculated_cell(row: int, column: int) -> str:
    """Return the error value that replaces a formula without a result. Every input schema rejects it."""
    return f"#UNCALCULATED_{format_column_letters(column)}{row}!"


def format_cell(value: object) -> str:
    match value:
        case str():
            return value
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        case bool():
            return str(value).upper()
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(sep=" ")
        case _:
            return str(value)


def is_lossless(displayed: str, number: str) -> bool:
    """Return whether `displayed` shows all digits of `number`, so that no two ids are rounded to one."""
    return re.sub(r"\D", "", number) in re.sub(r"\D", "", displayed) and not number.startswith("-")


@lru_cache(maxsize=4096)
def apply_number_format(number: str, format_code: str) -> str | None:
    """Display `number` in `format_code`, such as 000 or "S"00. Return None if that is not an id's format."""
    tokens: list[tuple[bool, str]] = []
    for quoted, escaped, symbol in _FORMAT_TOKEN.findall(format_code.replace("General", "#")):
        if symbol == ";":
            break
        if symbol and symbol in "%,?@eEdDmMyYhHsS":
            return None
        tokens.append((symbol in ("0", "#", "."), quoted or escaped or symbol))
    integer_digits, _, decimals = number.partition(".")
    if not number.replace(".", "").isdigit() or not any(is_symbol for is_symbol, _ in tokens):
        return None
    point_index = tokens.index((True, ".")) if (True, ".") in tokens else len(tokens)
    first_digit_index = next(index for index, (is_symbol, _) in enumerate(tokens) if is_symbol)
    parts = [text for _, text in tokens]
    for index in reversed(range(point_index)):
        if tokens[index][0]:
            digits = integer_digits if index == first_digit_index else integer_digits[-1:]
            parts[index] = digits or parts[index].strip("#")
            integer_digits = integer_digits[:-1]
    for index in range(point_index + 1, len(tokens)):
        if tokens[index][0]:
            parts[index], decimals = decimals[:1] or parts[index].strip("#"), decimals[1:]
    displayed = "".join(parts).strip()
    return displayed if displayed != number and is_lossless(displayed, number) else None
