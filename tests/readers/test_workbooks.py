import io
import re
import zipfile

import pytest
import xlsxwriter
import xlwt

from clicklr.readers.tabular.workbooks.worksheet import apply_number_format

WIDE_HEADER = ["speaker", "Min.1", "Min.2"]
COUNTS = [["speaker", "minute", "clicks"], ["a", 1, 4], ["a", 2, 0]]


def create_xlsx(*sheets, edit=lambda book, sheet: None):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        edit(book, sheet)
    return buffer.getvalue()


def create_xls(rows, edit):
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("counts", cell_overwrite_ok=True)
    for index, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(index, column, value)
    edit(sheet)
    book.save(buffer)
    return buffer.getvalue()


def create_ods(*rows):
    """Create an ods file. A cell is a value, or its XML; a row is a list of cells, or its XML."""

    def format_cell(cell):
        if isinstance(cell, int):
            return f'<t:table-cell o:value-type="float" o:value="{cell}"><x:p>{cell}</x:p></t:table-cell>'
        return cell if cell.startswith("<") else f"<t:table-cell><x:p>{cell}</x:p></t:table-cell>"

    body = "".join(
        row if isinstance(row, str) else f"<t:table-row>{''.join(map(format_cell, row))}</t:table-row>"
        for row in rows
    )
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in {"o": "office", "t": "table", "x": "text"}.items()
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        table = f'<o:body><o:spreadsheet><t:table t:name="counts">{body}</t:table></o:spreadsheet></o:body>'
        archive.writestr("content.xml", f"<o:document-content {namespaces}>{table}</o:document-content>")
    return buffer.getvalue()


def edit_xml(data, *replacements):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            xml = source.read(name).decode()
            for pattern, replacement in replacements:
                xml = re.sub(pattern, replacement, xml)
            copy.writestr(name, xml)
    return buffer.getvalue()


FORMULA_XLSX = create_xlsx([WIDE_HEADER, ["a", 3, "=B2+1"]])
NO_RECALCULATION = (' fullCalcOnLoad="1"', "")
UNCALCULATED = {
    "xlsx placeholder": FORMULA_XLSX,
    "xlsx no value": edit_xml(FORMULA_XLSX, NO_RECALCULATION, ("</f><v>0</v>", "</f>")),
    "xlsx text type": edit_xml(
        FORMULA_XLSX, NO_RECALCULATION, ("><f>(.*)</f><v>0</v>", r' t="str"><f>\1</f>')
    ),
    "xlsx no references": edit_xml(FORMULA_XLSX, (r' r="[A-Z]*\d+"', "")),
    "xls": create_xls([WIDE_HEADER, ["a", 3]], lambda sheet: sheet.write(1, 2, xlwt.Formula("B2+1"))),
    "ods": create_ods(WIDE_HEADER, ["a", 3, '<t:table-cell t:formula="of:=4"/>']),
    "ods placeholder": create_ods(
        WIDE_HEADER, ["a", 3, '<t:table-cell t:formula="of:=4" o:value-type="float" o:value="0"/>']
    ),
}
CALCULATED = {
    "xlsx zero": (edit_xml(FORMULA_XLSX, NO_RECALCULATION), [3, 0]),
    "xlsx stated result": (edit_xml(FORMULA_XLSX, ("</f><v>0", "</f><v>4")), [3, 4]),
    "xlsx empty string": (
        edit_xml(FORMULA_XLSX, NO_RECALCULATION, ("><f>(.*)</f><v>0</v>", r' t="str"><f>\1</f><v></v>')),
        [3],
    ),
    "xlsx formula in notes": (create_xlsx(COUNTS, [["Checked", "=TODAY()"]]), [4, 0]),
    "ods empty string": (
        create_ods(WIDE_HEADER, ["a", 3, '<t:table-cell t:formula="of:=T(1)"><x:p/></t:table-cell>']),
        [3],
    ),
}


@pytest.mark.parametrize("variant", UNCALCULATED)
def test_uncalculated_formula_is_rejected(get_problems, variant):
    (problem,) = get_problems(UNCALCULATED[variant])
    assert (problem.row, problem.column) == (2, "Min.2")
    assert "cell C2 has a formula that was never calculated" in problem.message


@pytest.mark.parametrize("variant", CALCULATED)
def test_calculated_formula_is_read(read_data, variant):
    data, expected_counts = CALCULATED[variant]
    assert read_data(data).table["clicks"].tolist() == expected_counts


def test_uncalculated_header_is_rejected(get_problems):
    (problem,) = get_problems(create_xlsx([["speaker", "Min.1", '="Min."&2'], ["a", 3, 1]]))
    assert "cell C1 has a formula" in problem.message


@pytest.mark.parametrize(
    "data",
    [
        create_xlsx(
            [WIDE_HEADER],
            edit=lambda book, sheet: sheet.write_row(
                1, 0, [42, 3], book.add_format({"num_format": '"P"0000'})
            ),
        ),
        create_xls([WIDE_HEADER, ["", 3]], lambda sheet: sheet.write(1, 0, 42, xlwt.easyxf("", '"P"0000'))),
        create_ods(
            WIDE_HEADER,
            ['<t:table-cell o:value-type="float" o:value="42"><x:p>P0042</x:p></t:table-cell>', 3],
        ),
    ],
    ids=["xlsx", "xls", "ods"],
)
def test_formatted_id_is_read_as_displayed(read_data, data):
    assert read_data(data).table[["speaker", "clicks"]].to_numpy().tolist() == [["P0042", 3]]


@pytest.mark.parametrize(
    ("number", "format_code", "expected"),
    [
        ("7", "000", "007"),
        ("1234", "000", None),
        ("712", r"00\-00", "07-12"),
        ("1.1", "0.00", "1.10"),
        ("7", '[Red]"S"General;-0', "S7"),
        ("1.25", "00", None),
        ("7", "0%", None),
        ("7", "yyyy-mm-dd", None),
    ],
)
def test_number_format_is_applied_only_if_lossless(number, format_code, expected):
    assert apply_number_format(number, format_code) == expected


MERGED_ROWS = [["speaker", "age", "recording", "clicks", "minute"], ["a", 34, "r", 1, 1], ["", "", "s", 2, 1]]


@pytest.mark.parametrize(
    "data",
    [
        create_xlsx(
            MERGED_ROWS,
            edit=lambda book, sheet: (sheet.merge_range("A2:A3", "a"), sheet.merge_range("B2:B3", 34)),
        ),
        create_xls(MERGED_ROWS, lambda sheet: (sheet.merge(1, 2, 0, 0), sheet.merge(1, 2, 1, 1))),
        create_ods(
            MERGED_ROWS[0],
            [
                *(
                    f'<t:table-cell t:number-rows-spanned="2"><x:p>{v}</x:p></t:table-cell>'
                    for v in ("a", 34)
                ),
                "r",
                1,
                1,
            ],
            ['<t:covered-table-cell t:number-columns-repeated="2"/>', "s", 2, 1],
        ),
    ],
    ids=["xlsx", "xls", "ods"],
)
def test_merged_attribute_applies_to_each_recording(read_data, data):
    assert read_data(data).table[["speaker", "age"]].to_numpy().tolist() == [["a", 34], ["a", 34]]


def test_distant_cell_is_read_without_the_rows_between(read_data, get_problems):
    def create_distant_cell(text):
        data = create_xlsx(COUNTS, edit=lambda book, sheet: sheet.write("CV9", text))
        return edit_xml(data, (r'r="(CV)?9"', r'r="\g<1>1000000"'))

    assert len(read_data(create_distant_cell(" ")).table) == 2
    (problem,) = get_problems(create_distant_cell("5"))
    assert (problem.row, problem.column) == (1_000_000, "column CV")
    empty_rows = '<t:table-row t:number-rows-repeated="1000000"><t:table-cell/></t:table-row>'
    assert read_data(create_ods(*COUNTS, empty_rows, ["a", 3, 1])).table["ROW"].tolist() == [2, 3, 1_000_004]


def test_sparse_sheet_is_rejected_before_allocation(get_problems):
    rows = [*COUNTS, *[["a"]] * 3000]
    (problem,) = get_problems(create_xlsx(rows, edit=lambda book, sheet: sheet.write("ALL1", " ")))
    assert "extends to column ALL" in problem.message


@pytest.mark.parametrize(
    "other_sheet",
    [
        [["who", "minute", "clicks"], ["b", 1, 2]],
        [["speaker", "time", "clicks"], ["b", 7, 2]],
        [["Sprecher", "Zeit", "Klicks"], ["b", 1, 2], ["b", 2, 5]],
        [["speaker", "M1", "M2", "M3"], ["b", 4, 2, 0]],
        [["b", 1, 5], ["b", 2, 0]],
        [["who", "text"], ["b", "well then"]],
    ],
)
def test_second_sheet_of_samples_requires_sheet_option(read_data, get_problems, other_sheet):
    data = create_xlsx(COUNTS, other_sheet)
    assert get_problems(data)[0].code == "ambiguous_sheet"
    assert list(read_data(data, sheet="sheet1").sheet_names.values()) == [("Sheet1",)]


@pytest.mark.parametrize(
    "other_sheet",
    [
        [["speaker", "age", "height", "weight"], [1, 34, 170, 60], [2, 51, 182, 80]],
        [["Name", "Participant", "Born"], ["Jo Bloggs", 1, "1990-01-02"], ["Al Smith", 2, "1985-05-06"]],
        [["column", "meaning"], ["minute", "its number"], ["clicks", "their count"]],
    ],
)
def test_sheet_of_notes_or_attributes_is_skipped(read_data, other_sheet):
    batch = read_data(create_xlsx(COUNTS, other_sheet))
    assert [warning.code for warning in batch.warnings] == ["skipped_sheet"]
    assert len(batch.skipped_sheet_files) == 1
