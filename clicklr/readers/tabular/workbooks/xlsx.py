"""Reading xlsx workbooks. calamine reads the values; it exposes neither formulas nor number formats."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.workbooks.worksheet import (
    MergedRange,
    Worksheet,
    apply_number_format,
    check_density,
    create_unreadable_error,
    format_cell,
    format_column_letters,
    format_uncalculated_cell,
)

_REFERENCE = rb"""\br=["']([A-Za-z]{1,9})([0-9]{1,12})["']"""
_FILLED_CELL = re.compile(rb"<(?:\w+:)?c\s[^>]*?" + _REFERENCE + rb"[^>]*(?<!/)>")
_CELL_WITHOUT_REFERENCE = re.compile(rb"<(?:\w+:)?c(?:>|\s(?![^>]*\br=))")
_ROW_OR_CELL = re.compile(rb"<((?:\w+:)?(row|c))(\s[^>]*?)?(/?)>")
_CELL_REFERENCE = re.compile(rb"""(<(?:\w+:)?c\s[^>]*?\br=["'][A-Za-z]{1,9})([0-9]{1,12})""")
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[\s/>]")
_FORMULA_CELL = re.compile(
    rb"(<(?:\w+:)?c\s[^>]*>)\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)\s*"
    rb"(<(?:\w+:)?v\b[^>]*?(?:/>|>([^<]*)</(?:\w+:)?v>))?\s*</(?:\w+:)?c>"
)
_STYLE = re.compile(rb"""\bs=["']([0-9]{1,9})["']""")
_TEXT_TYPE = re.compile(rb"""\bt=["'](?:s|str|inlineStr)["']""")
_MAX_SKIPPED_ROW_COUNT = 1000


class _SheetLayout(NamedTuple):
    xml: bytes
    row_numbers: list[int]
    """The rows that have a filled cell."""
    column_count: int
    filled_count: int

    @property
    def is_sparse(self) -> bool:
        return max(self.row_numbers, default=0) - len(self.row_numbers) > _MAX_SKIPPED_ROW_COUNT


def _parse_column_letters(letters: bytes) -> int:
    """Return the 0-based index of the column `letters`."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters.upper()[::-1])) - 1


def _find_sheet_paths(archive: zipfile.ZipFile, workbook: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Yield the name of each worksheet of `workbook`, and its path in `archive`."""
    path_by_lower_case = {name.lower(): name for name in archive.namelist()}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    relation_by_id = {relation.get("Id"): relation for relation in relations}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        relation_id = next((value for key, value in sheet.attrib.items() if key.endswith("}id")), None)
        relation = relation_by_id[relation_id]
        if relation.attrib["Type"].endswith("/worksheet"):
            target = relation.attrib["Target"].removeprefix("xl/")
            path = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
            yield sheet.attrib["name"], path_by_lower_case[path.lower()]


def _read_number_formats(archive: zipfile.ZipFile) -> dict[int, str]:
    """Map each style index to its format code, if the format changes how an id is displayed."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    code_by_id: dict[str | None, str] = {"2": "0.00"}  # The one built-in format that adds zeros.
    for number_format in styles.iterfind("{*}numFmts/{*}numFmt"):
        code_by_id[number_format.get("numFmtId")] = number_format.get("formatCode", "")
    codes = (code_by_id.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index: code for index, code in enumerate(codes) if apply_number_format("1", code)}


def _has_stale_results(workbook: ElementTree.Element) -> bool:
    """Return whether `workbook` declares that its formulas were not calculated when it was saved."""
    settings = workbook.find("{*}calcPr")
    if settings is None:
        return False
    is_incomplete = any(settings.get(name) in ("0", "false") for name in ("calcCompleted", "calcOnSave"))
    return is_incomplete or settings.get("fullCalcOnLoad") in ("1", "true")


def _add_cell_references(xml: bytes) -> bytes:
    """Give each cell of `xml` the reference that its position implies."""
    row, column = 0, -1

    def add_reference(match: re.Match[bytes]) -> bytes:
        nonlocal row, column
        tag, kind, attributes, slash = match.groups(b"")
        if kind == b"row":
            number = re.search(rb"""\br=["']([0-9]{1,12})""", attributes)
            row, column = int(number[1]) if number else row + 1, -1
        elif reference := re.search(_REFERENCE, attributes):
            column = _parse_column_letters(reference[1])
        else:
            column += 1
            return b'<%s r="%s%d"%s%s>' % (
                tag,
                format_column_letters(column).encode(),
                row,
                attributes,
                slash,
            )
        return match[0]

    return _ROW_OR_CELL.sub(add_reference, xml)


def _measure_sheet(xml: bytes) -> _SheetLayout:
    if _CELL_WITHOUT_REFERENCE.search(xml):
        xml = _add_cell_references(xml)
    letters, rows, filled_count = set(), set(), 0
    for match in _FILLED_CELL.finditer(xml):
        letters.add(match[1])
        rows.add(match[2])
        filled_count += 1
    column_count = max(map(_parse_column_letters, letters), default=-1) + 1
    return _SheetLayout(xml, sorted(set(map(int, rows))), column_count, filled_count)


def _remove_empty_rows(layout: _SheetLayout) -> bytes:
    """Renumber the filled rows consecutively, since calamine allocates every cell up to the last one."""
    new_numbers = {row: number for number, row in enumerate(layout.row_numbers, 1)}
    return _CELL_REFERENCE.sub(
        lambda match: b"%s%d" % (match[1], new_numbers.get(int(match[2]), 1)), layout.xml
    )


def _replace_members(archive: zipfile.ZipFile, content_by_path: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as copy:
        for path in dict.fromkeys(archive.namelist()):
            copy.writestr(path, content_by_path.get(path) or archive.read(path))
    return buffer.getvalue()


def _find_uncalculated_cells(xml: bytes, *, is_stale: bool) -> Iterator[tuple[int, int]]:
    """Yield the row and column of each formula in `xml` that has no result, or a placeholder for one."""
    if not _FORMULA_TAG.search(xml):
        return
    for match in _FORMULA_CELL.finditer(xml):
        cell_tag, value_tag, value = match.groups(b"")
        # Libraries that write formulas store 0 or nothing as the result, and set a flag to recalculate.
        is_placeholder = is_stale and value.strip() in (b"", b"0", b"0.0")
        is_empty_string = bool(value_tag and _TEXT_TYPE.search(cell_tag))
        if (is_placeholder or not (value or is_empty_string)) and (cell := _FILLED_CELL.match(cell_tag)):
            yield int(cell[2]), _parse_column_letters(cell[1])


def _find_displayed_numbers(
    xml: bytes, cells: pd.DataFrame, format_by_style: Mapping[int, str]
) -> dict[int, dict[int, str]]:
    if not format_by_style:
        return {}
    formats: dict[int, dict[int, str]] = defaultdict(dict)
    for cell in _FILLED_CELL.finditer(xml):
        style = _STYLE.search(cell[0])
        if style and int(style[1]) in format_by_style and not _TEXT_TYPE.search(cell[0]):
            formats[_parse_column_letters(cell[1])][int(cell[2])] = format_by_style[int(style[1])]
    return {
        column: {
            row: displayed
            for row, number in cells.loc[list(format_by_row), column].items()
            if (displayed := apply_number_format(number, format_by_row[row]))
        }
        for column, format_by_row in formats.items()
    }


def _read_cells(sheet: CalamineSheet, layout: _SheetLayout) -> pd.DataFrame:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    columns = {
        index: [cell.value if isinstance(cell, CellError) else format_cell(cell) for cell in column]
        for index, column in enumerate(zip(*rows, strict=True))
    }
    row_numbers = layout.row_numbers[: len(rows)] if layout.is_sparse else range(1, len(rows) + 1)
    cells = pd.DataFrame(columns, index=row_numbers, dtype="str")
    # calamine omits trailing rows and columns that hold only formulas without results.
    return cells.reindex(index=layout.row_numbers, columns=range(layout.column_count), fill_value="").astype(
        "str"
    )


def read_xlsx(source: SourceFile, archive: zipfile.ZipFile) -> list[Worksheet]:
    workbook_xml = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    layouts, replacements, cell_count, filled_count = {}, {}, 0, 0
    for name, path in _find_sheet_paths(archive, workbook_xml):
        layout = layouts[name] = _measure_sheet(archive.read(path))
        source.check_size(len(layout.row_numbers), layout.column_count)
        row_count = len(layout.row_numbers) if layout.is_sparse else max(layout.row_numbers, default=0)
        cell_count, filled_count = (
            cell_count + row_count * layout.column_count,
            filled_count + layout.filled_count,
        )
        check_density(source, cell_count, filled_count, layout.column_count)
        if layout.is_sparse:
            replacements[path] = _remove_empty_rows(layout)

    format_by_style, is_stale = _read_number_formats(archive), _has_stale_results(workbook_xml)
    data = _replace_members(archive, replacements) if replacements else source.data
    worksheets = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name, layout in layouts.items():
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
            cells = _read_cells(sheet, layout)
            uncalculated: dict[int, dict[int, str]] = defaultdict(dict)
            for row, column in _find_uncalculated_cells(layout.xml, is_stale=is_stale):
                uncalculated[column][row] = format_uncalculated_cell(row, column)
            for column, text_by_row in uncalculated.items():
                cells.loc[list(text_by_row), column] = list(text_by_row.values())
            merged_ranges = [
                MergedRange(left, top + 1, bottom + 1)
                for (top, left), (bottom, _) in sheet.merged_cell_ranges
                if bottom > top
            ]
            displayed_numbers = _find_displayed_numbers(layout.xml, cells, format_by_style)
            worksheets.append(Worksheet(name, cells, merged_ranges, displayed_numbers))
    except CalamineError as error:
        raise create_unreadable_error(source, error) from None
    return worksheets
