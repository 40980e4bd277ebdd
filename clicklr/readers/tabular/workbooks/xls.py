"""Reading xls workbooks. xlrd, unlike calamine, exposes their number formats."""

import io
from collections import defaultdict

import pandas as pd
import xlrd

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.workbooks.worksheet import (
    MergedRange,
    Worksheet,
    apply_number_format,
    check_density,
    create_unreadable_error,
    format_cell,
    format_uncalculated_cell,
)
from clicklr.schemas.errors import InputError


def _format_xls_cell(book: xlrd.Book, cell: xlrd.sheet.Cell, row: int, column: int) -> str:
    match cell.ctype:
        # An empty string is the result of a formula. xls stores one that was never calculated alike.
        case xlrd.XL_CELL_TEXT if not cell.value:
            return format_uncalculated_cell(row, column)
        case xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return format_cell(moment if cell.value >= 1 else moment.time())
        case xlrd.XL_CELL_BOOLEAN:
            return format_cell(bool(cell.value))
        case xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value, "#ERROR")
        case _:
            return format_cell(cell.value)


def _read_sheet(book: xlrd.Book, sheet: xlrd.sheet.Sheet) -> dict[int, dict[int, tuple[str, str | None]]]:
    """Return the text and the displayed number of each filled cell of `sheet`, by column and row."""
    columns: dict[int, dict[int, tuple[str, str | None]]] = defaultdict(dict)
    for row in range(1, sheet.nrows + 1):
        for column, cell_type in enumerate(sheet.row_types(row - 1)):
            if cell_type in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                continue
            cell = sheet.cell(row - 1, column)
            text, displayed = _format_xls_cell(book, cell, row, column), None
            number_format = book.format_map.get(book.xf_list[cell.xf_index].format_key)
            if cell_type == xlrd.XL_CELL_NUMBER and number_format:
                displayed = apply_number_format(text, number_format.format_str or "")
            columns[column][row] = text, displayed
    return columns


def _read_worksheets(source: SourceFile) -> list[Worksheet]:
    book = xlrd.open_workbook(
        file_contents=source.data,
        formatting_info=True,
        ragged_rows=True,
        on_demand=True,
        logfile=io.StringIO(),
    )
    worksheets, cell_count, filled_count = [], 0, 0
    for index, name in enumerate(book.sheet_names()):
        sheet = book.sheet_by_index(index)
        columns = _read_sheet(book, sheet)
        rows, column_count = sorted(set().union(*columns.values())), max(columns, default=-1) + 1
        source.check_size(len(rows), column_count)
        cell_count += len(rows) * column_count
        filled_count += sum(map(len, columns.values()))
        check_density(source, cell_count, filled_count, column_count)
        texts = {column: {row: text for row, (text, _) in cells.items()} for column, cells in columns.items()}
        displayed_numbers = {
            column: {row: displayed for row, (_, displayed) in cells.items() if displayed}
            for column, cells in columns.items()
        }
        merged_ranges = [
            MergedRange(left, top + 1, end) for top, end, left, _ in sheet.merged_cells if end > top + 1
        ]
        cells = pd.DataFrame(texts, index=rows, columns=range(column_count), dtype="str").fillna("")
        worksheets.append(Worksheet(name, cells, merged_ranges, displayed_numbers))
        book.unload_sheet(index)
    return worksheets


def read_xls(source: SourceFile) -> list[Worksheet]:
    try:
        return _read_worksheets(source)
    except InputError:
        raise
    except Exception as error:  # On a damaged file, xlrd raises almost any built-in exception.
        raise create_unreadable_error(source, error) from None
