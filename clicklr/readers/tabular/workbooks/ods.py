"""Reading ods workbooks. calamine expands their empty rows, and exposes no formulas, merges or formats."""

import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

import pandas as pd

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.workbooks.worksheet import (
    MergedRange,
    Worksheet,
    check_density,
    format_cell,
    format_uncalculated_cell,
    is_lossless,
)
from clicklr.schemas.limits import MAX_ID_LENGTH

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_CELL_TAGS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")
_WHITESPACE_BY_TAG = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_ERROR_VALUE = re.compile(r"#[A-Z].*|Err:[0-9]+")


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return max(1, int(element.get(attribute, "1")))


def _extract_text(element: ElementTree.Element) -> str:
    if whitespace := _WHITESPACE_BY_TAG.get(element.tag):
        return whitespace * min(_get_count(element, f"{_TEXT}c"), MAX_ID_LENGTH)
    return (element.text or "") + "".join(_extract_text(child) + (child.tail or "") for child in element)


def _read_cell(cell: ElementTree.Element) -> tuple[str | None, str]:
    """Return the value of `cell`, or None for a formula without a result, and its displayed text."""
    paragraphs = cell.findall(f"{_TEXT}p")
    displayed = "\n".join(map(_extract_text, paragraphs))
    match cell.get(f"{_OFFICE}value-type"):
        case "float" | "percentage" | "currency" if number := cell.get(f"{_OFFICE}value"):
            value = format_cell(float(number))
        case "date":
            value = cell.get(f"{_OFFICE}date-value", displayed).removesuffix("T00:00:00").replace("T", " ")
        case "boolean":
            value = cell.get(f"{_OFFICE}boolean-value", displayed).upper()
        case _:
            value = cell.get(f"{_OFFICE}string-value") or displayed
    if cell.get(f"{_TABLE}formula") is not None:
        # A program that calculates a formula also stores its displayed text, even if that is empty.
        if not paragraphs and value in ("", "0"):
            return None, ""
        if _ERROR_VALUE.fullmatch(displayed):
            return displayed, displayed
    return value, displayed


class _WorksheetBuilder:
    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self._next_row = 1
        self._rows: dict[int, list[str]] = {}
        self._merged_ranges: list[MergedRange] = []
        self._displayed_numbers: dict[int, dict[int, str]] = defaultdict(dict)
        self.column_count = 0
        self.filled_count = 0
        self.character_count = 0

    @property
    def cell_count(self) -> int:
        return len(self._rows) * self.column_count

    def add_row(self, element: ElementTree.Element) -> None:
        first_row = self._next_row
        self._next_row += _get_count(element, f"{_TABLE}number-rows-repeated")
        row_numbers = range(first_row, self._next_row)
        values: list[str] = []
        next_column = 0
        for cell in element:
            if cell.tag not in _CELL_TAGS:
                continue
            column = next_column
            next_column += _get_count(cell, f"{_TABLE}number-columns-repeated")
            value, displayed = _read_cell(cell)
            if value is None:
                value = format_uncalculated_cell(first_row, column)
            # A covered cell may retain a value that the merged cell hides.
            if not value.strip() or cell.tag != _CELL_TAGS[0]:
                continue
            self.column_count = max(self.column_count, next_column)
            self.filled_count += next_column - column
            self.character_count += len(value) * (next_column - column) * len(row_numbers)
            self._source.check_size(
                len(self._rows) + len(row_numbers), self.column_count, self.character_count
            )
            values += [""] * (column - len(values)) + [value] * (next_column - column)
            if (span := _get_count(cell, f"{_TABLE}number-rows-spanned")) > 1:
                self._merged_ranges.append(MergedRange(column, first_row, first_row + span - 1))
            if (
                cell.get(f"{_OFFICE}value-type") == "float"
                and displayed != value
                and is_lossless(displayed, value)
            ):
                for index in range(column, next_column):
                    self._displayed_numbers[index] |= dict.fromkeys(row_numbers, displayed)
        if values:
            self._rows |= dict.fromkeys(row_numbers, values)

    def build_worksheet(self, name: str) -> Worksheet:
        rows = [row + [""] * (self.column_count - len(row)) for row in self._rows.values()]
        cells = pd.DataFrame(rows, index=list(self._rows), dtype="str")
        return Worksheet(name, cells, self._merged_ranges, self._displayed_numbers)


def read_ods(source: SourceFile, archive: zipfile.ZipFile) -> list[Worksheet]:
    worksheets, cell_count, filled_count = [], 0, 0
    builder = _WorksheetBuilder(source)
    with archive.open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                builder.add_row(element)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                cell_count, filled_count = (
                    cell_count + builder.cell_count,
                    filled_count + builder.filled_count,
                )
                check_density(source, cell_count, filled_count, builder.column_count)
                worksheets.append(builder.build_worksheet(element.get(f"{_TABLE}name", "Sheet")))
                builder = _WorksheetBuilder(source)
    if element.find(f"{_OFFICE}body/{_OFFICE}spreadsheet") is None:
        raise source.create_error("is an OpenDocument file, but not a spreadsheet", code="invalid_format")
    return worksheets
