"""CSV output that is escaped against formula injection. clicklr's readers remove the escape."""

import csv
import io
import re
from collections.abc import Iterable

_FORMULA_PATTERN = re.compile(r"[=@]|[+-](?![0-9.,]+(?:[eE][+-]?[0-9]+)?$)")


def escape_formula(cell: object) -> object:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format `rows` as CSV text with escaped cells."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    return buffer.getvalue()
