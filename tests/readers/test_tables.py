"""Every supported file variant gives the same rows, and every invalid file gives a located error."""

import csv
import errno
import io
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from odf import opendocument, table, text
from pandera.config import config_context

from clicklr.readers import sources
from clicklr.readers.samples.batch import read_batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.sample_set import read_sample_set
from clicklr.schemas.errors import InputError
from clicklr.storage.outputs.safe_csv import format_csv

COUNTS = {"007": [1, 2, 0], "José": [0, 12], "NA": [3, 0, 0]}
EXPECTED_ROWS = [
    [speaker, minute, count] for speaker, counts in COUNTS.items() for minute, count in enumerate(counts, 1)
]
LAYOUTS = {
    "long": [["speaker", "minute", "clicks"], *EXPECTED_ROWS],
    "wide": [
        ["Subject", "Min.1", "Min.2", "Min.3"],
        *([speaker, *counts, ""][:4] for speaker, counts in COUNTS.items()),
    ],
}
LONG_HEADER, WIDE_HEADER = "speaker,minute,clicks\n", "Subject,Min.1,Min.2,Min.3\n"


def to_csv(rows, encoding="utf-8", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue().encode(encoding)


def to_xlsx(*sheets, merged_range=None):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets, 1):
        sheet = workbook.create_sheet(f"Part {number}")
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(buffer)
    return buffer.getvalue()


def to_ods(rows):
    document, sheet, buffer = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Counts"), io.BytesIO()
    for row in rows:
        sheet.addElement(row_element := table.TableRow())
        for value in row:
            attributes = (
                {"valuetype": "float", "value": value} if isinstance(value, int) else {"valuetype": "string"}
            )
            row_element.addElement(cell := table.TableCell(**attributes))
            cell.addElement(text.P(text=str(value)))
    document.spreadsheet.addElement(sheet)
    document.save(buffer)
    return buffer.getvalue()


def to_parquet(rows):
    return pd.DataFrame(
        [[None if cell == "" else cell for cell in row] for row in rows[1:]], columns=rows[0]
    ).to_parquet()


SERIALIZERS = {
    "default dialect": to_csv,
    "byte-order mark": lambda rows: to_csv(rows, "utf-8-sig"),
    "Excel's Unicode text": lambda rows: to_csv(rows, "utf-16", delimiter="\t"),
    "big-endian UTF-16": lambda rows: b"\xfe\xff" + to_csv(rows, "utf-16-be"),
    "Windows text, semicolons": lambda rows: to_csv(rows, "cp1252", delimiter=";"),
    "pipes": lambda rows: to_csv(rows, delimiter="|"),
    "spaces": lambda rows: to_csv(rows, delimiter=" "),
    "CR line endings": lambda rows: to_csv(rows, lineterminator="\r"),
    "all quoted": lambda rows: to_csv(rows, quoting=csv.QUOTE_ALL),
    "padded": lambda rows: to_csv([[f" {cell} " for cell in row] for row in rows]),
    "upper-case headers": lambda rows: to_csv([[name.upper() for name in rows[0]], *rows[1:]]),
    "title": lambda rows: to_csv([["Clicks by speaker, March; draft"], [], *rows]),
    "footnotes": lambda rows: to_csv([*rows, [], ["Coded by Ann", "in March"], ["Draft"]]),
    "separator line": lambda rows: b"sep=;\n" + to_csv(rows, delimiter=";"),
    "empty rows": lambda rows: to_csv([*rows[:2], [], [""] * 3, *rows[2:], [""] * 3]),
    "trailing separators": lambda rows: to_csv([rows[0], *([*row, "", ""] for row in rows[1:])]),
    "padded to Excel's last column": lambda rows: to_csv([[*row, *[""] * 16_000] for row in rows]),
    "concatenated files": lambda rows: to_csv([*rows[:2], rows[0], *rows[2:]]),
    "rows in reverse": lambda rows: to_csv([rows[0], *rows[:0:-1]]),
    "columns in reverse": lambda rows: to_csv([row[::-1] for row in rows]),
    "R's row numbers": lambda rows: to_csv([[number or "", *row] for number, row in enumerate(rows)]),
    "decomposed accents": lambda rows: to_csv(rows).replace("é".encode(), "e\u0301".encode()),
    "decimal commas": lambda rows: to_csv(
        [[f"{cell},0" if isinstance(cell, int) else cell for cell in row] for row in rows], delimiter=";"
    ),
    "xlsx": to_xlsx,
    "xlsx with a title and notes": lambda rows: to_xlsx(
        [["Notes"]], [[], ["", "March"], *(["", *row] for row in rows)]
    ),
    "ods": to_ods,
    "parquet": to_parquet,
}


def get_rows(batch):
    return batch.table[["speaker", "minute", "clicks"]].to_numpy().tolist()


@pytest.mark.parametrize("variant", SERIALIZERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_file_variant_gives_expected_rows(read_data, layout, variant):
    assert get_rows(read_data(SERIALIZERS[variant](LAYOUTS[layout]))) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("data", "row", "column", "expected_message"),
    [
        (LONG_HEADER + "a,1,0\na,2,-1\n", 3, "clicks", '"-1" is negative'),
        ("Title\n\n" + LONG_HEADER + "\na,1,2.5\n", 5, "clicks", '"2.5" is not a whole number'),
        (LONG_HEADER + "a,1,two\n", 2, "clicks", '"two" is not a number'),
        (LONG_HEADER + "a,1,1_0\n", 2, "clicks", "is not a number"),
        (LONG_HEADER + "a,1,TRUE\n", 2, "clicks", "is not a number"),
        (LONG_HEADER + 'a,1,"1,200"\n', 2, "clicks", "is ambiguous"),
        (LONG_HEADER + "a,1,10001\n", 2, "clicks", "exceeds the limit of 10,000"),
        (LONG_HEADER + "a,1,0\n,2,0\n", 3, "speaker", "is blank"),
        (LONG_HEADER + "a" * 201 + ",1,0\n", 2, "speaker", "longer than the limit"),
        (LONG_HEADER + "a,1,0\na,1,0\n", 3, "minute", "is repeated from row 2"),
        (LONG_HEADER + "a,1,0\na,3,0\n", 3, "minute", 'minute 2 of speaker "a" is missing'),
        (LONG_HEADER + "A,1,0\na,2,0\na,3,0\n", 3, "minute", "starts at minute 2"),
        (LONG_HEADER + "a,1,0\na,2,\n", 3, "clicks", "is blank inside a recording"),
        (LONG_HEADER + "a,1,0\na,2,1,4\n", 3, "column D", "is under no column name"),
        (LONG_HEADER + "a,1,1\na,2,1\nTotal,,2\n", 4, None, "a row of totals"),
        (LONG_HEADER + "a,1,1\na,2,1\nTotal,3,2\n", 4, None, "a row of totals"),
        (LONG_HEADER + "a,1,1\na,2,1\nSomme,3,2\n", 4, None, "a row of totals"),
        (LONG_HEADER + 'a,1,"1\na,2,1\n', 2, None, "quotation mark"),
        ("a,1,0\n" + LONG_HEADER + "a,2,0\n", 1, None, "is above the header"),
        ("speaker,minute,clicks,Clicks\na,1,0,1\n", 1, None, '2 columns named "clicks"'),
        ("speaker,recording,minute,clicks\na,r,1,0\na,,2,0\n", 3, "recording", "is blank"),
        ("speaker,minute,clicks,session\na,1,0,x\na,2,0,y\n", 3, "session", "differs"),
        ("speaker,minute,clicks,time base\na,1,0,gross\n", 2, "time base", 'neither "net" nor "clock"'),
        ("speaker,minute,tsks\na,1,0\n", None, None, 'has no column "clicks"'),
        ("who,minute,clicks\na,1,0\n", 1, None, "Map other names under [columns]"),
        (WIDE_HEADER + "a,1,,2\n", 2, "Min.2", "is blank inside a recording"),
        (WIDE_HEADER + "a,1,2,#DIV/0!\n", 2, "Min.3", "is a spreadsheet error"),
        (WIDE_HEADER + "a,,,\n", 2, None, "has no clicks in any minute"),
        (WIDE_HEADER + "a,1,2,3\na,1,2,4\n", 3, None, "is repeated from row 2"),
        (WIDE_HEADER + "a,1,2,3\nb,4,0,1\nYhteensä,5,2,4\n", 4, None, "a row of totals"),
        ("Subject,Min.1,Min.3\na,1,2\n", None, None, "has no column Min.2"),
        (LONG_HEADER + "a,1,0\nCoded by Ann\n", 3, None, '"Coded by Ann" looks like a note'),
        ("speaker,minute,clicks,seconds\na,1,0,30\na,2,0,60\n", 2, "seconds", "only the last row"),
        ("speaker,minute,clicks,seconds\na,1,0,61\n", 2, "seconds", "at most 60 seconds"),
        ("speaker,minute,clicks,seconds\na,1,0,0\n", 2, "seconds", "above 0"),
        ("speaker,Min.1,seconds\na,1,30\n", None, "seconds", "long layout"),
        ("speaker,minute,clicks,session\na,1,0,05/06/2025\n", 2, "session", "2025-05-06 or 2025-06-05"),
        ("speaker,minute,clicks,session\na,1,0,14:30\n", 2, "session", "time without a date"),
        ("", None, None, "is empty"),
        (LONG_HEADER, None, None, "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0", None, None, "not text"),
        (b"PK\x03\x04 cut short", None, None, "not a readable workbook"),
        (b"PAR1 cut short", None, None, "not a Parquet table"),
    ],
    ids=lambda value: str(value)[-12:],
)
@pytest.mark.usefixtures("column_encoding")
def test_problem_has_file_row_and_column(get_problems, data, row, column, expected_message):
    (problem,) = get_problems(data)
    assert problem.file.endswith("march.csv")
    assert (problem.row, problem.column) == (row, column)
    assert expected_message in problem.message
    assert problem.code


@pytest.mark.parametrize(
    ("cell", "expected_message"), [("#N/A", "is a spreadsheet error"), ("=1+1", "never calculated")]
)
def test_non_numeric_last_cell_is_rejected(get_problems, cell, expected_message):
    (problem,) = get_problems(to_xlsx([LAYOUTS["wide"][0], ["a", 1, 2, cell]]))
    assert problem.row == 2
    assert expected_message in problem.message


@pytest.mark.usefixtures("column_encoding")
@pytest.mark.parametrize(
    "variant", ["padded", "rows in reverse", "R's row numbers", "concatenated files", "parquet"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_column_encoding_does_not_change_rows(read_data, layout, variant):
    table = read_data(SERIALIZERS[variant](LAYOUTS[layout]), defaults={"coder": "A"}).table
    assert table[["speaker", "minute", "clicks"]].to_numpy().tolist() == EXPECTED_ROWS
    assert set(map(str, table.drop(columns="FILE").dtypes)) == {"str", "int64", "float64"}


def test_total_column_is_skipped_with_warning(read_data):
    batch = read_data("Subject,Min.1,Min.2,Total,Min\na,1,2,3,1\n")
    assert get_rows(batch) == [["a", 1, 1], ["a", 2, 2]]
    assert [warning.column for warning in batch.warnings] == ["Total"]


def test_recording_name_may_contain_total(read_data):
    assert (
        len(read_data("speaker,recording,minute,clicks\na,total recall,1,0\na,total recall,2,1\n").table) == 2
    )


def test_multiple_data_sheets_require_sheet_option(read_data, get_problems):
    workbook = to_xlsx(LAYOUTS["long"], [LAYOUTS["wide"][0], ["b", 4]])
    assert '"Part 1", "Part 2"' in get_problems(workbook)[0].message
    assert get_rows(read_data(workbook, sheet="part 2")) == [["b", 1, 4]]


def test_merged_cell_fills_ids_but_not_counts(read_data, get_problems):
    rows = [LAYOUTS["long"][0], ["a", 1, 5], ["a", 2, 6]]
    assert get_rows(read_data(to_xlsx(rows, merged_range="A2:A3"))) == rows[1:]
    assert "is blank inside" in get_problems(to_xlsx(rows, merged_range="C2:C3"))[0].message


@pytest.mark.parametrize(
    ("label", "encoding"), [("€", "utf-8"), ("ʘ", "utf-8"), ("语", "utf-8"), ("€", "cp1252"), ("à", "cp1252")]
)
@pytest.mark.parametrize("repeat_count", [1, 30])
def test_decode_text_handles_non_language_content(label, encoding, repeat_count):
    content = LONG_HEADER + f"{label},1,0\n" * repeat_count + "S1,1,0\n" * 30
    assert sources.SourceFile("a.csv", content.encode(encoding)).decode_text() == content


def test_column_mapping_renames_headers(read_data):
    mapping = {"speaker": "Participant", "clicks": "Number of clicks"}
    assert get_rows(read_data("participant;minute;NUMBER OF CLICKS\na;1;4\n", column_mapping=mapping)) == [
        ["a", 1, 4]
    ]


def test_formula_escape_round_trips(read_data):
    rows = [["=1+1", 1, 0], ["@home", 1, 2]]
    assert "'=1+1" in (exported := format_csv([LAYOUTS["long"][0], *rows]))
    assert get_rows(read_data(exported)) == rows


def test_problem_list_is_truncated(get_problems):
    reported = get_problems(LONG_HEADER + "".join(f"s{number},1,x\n" for number in range(20_000)))
    assert [problem.row for problem in reported] == list(range(2, 23))
    assert "more invalid cells" in reported[-1].message


def test_validation_runs_when_pandera_is_disabled(get_problems):
    with config_context(validation_enabled=False):
        assert "is negative" in get_problems(LONG_HEADER + "a,1,-1\n")[0].message


@pytest.mark.parametrize("serialize", [to_csv, to_xlsx, to_ods, to_parquet])
@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_file_over_size_limit_is_rejected(get_problems, monkeypatch, serialize, limit):
    monkeypatch.setattr(sources, limit, 2)
    monkeypatch.setattr(sources, "MAX_WORKBOOK_CELLS", sources.MAX_CELLS)
    assert "limit" in get_problems(serialize(LAYOUTS["long"]))[0].message


def test_workbook_over_unpacked_limit_is_rejected(get_problems, monkeypatch):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 10**6)
    data = io.BytesIO(to_xlsx(LAYOUTS["long"]))
    with zipfile.ZipFile(data, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 10**6)
    assert "bytes unpacked" in get_problems(data.getvalue())[0].message


def test_ods_repeated_row_is_rejected_before_expansion(get_problems):
    data = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(to_ods([[1] * 90]))) as original, zipfile.ZipFile(data, "w") as modified:
        for name in original.namelist():
            repeated = b'<table:table-row table:number-rows-repeated="1000000">'
            modified.writestr(name, original.read(name).replace(b"<table:table-row>", repeated))
    assert "cells, and the limit is 20,000,000" in get_problems(data.getvalue())[0].message


def test_parquet_size_includes_decoded_dictionary(get_problems, monkeypatch):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 10**6)
    rows = [LAYOUTS["long"][0], *[["a" * 1000, 1, 1]] * 1001]
    assert "bytes unpacked" in get_problems(to_parquet(rows))[0].message


@pytest.mark.parametrize(
    ("error_number", "expected_code"),
    [(errno.ESTALE, "transient_io_error"), (errno.EACCES, "unreadable_file")],
)
def test_read_error_code_depends_on_errno(tmp_path, monkeypatch, error_number, expected_code):
    def raise_os_error(*arguments):
        raise OSError(error_number, "simulated")

    (path := tmp_path / "a.csv").write_text(LONG_HEADER)
    monkeypatch.setattr(Path, "open", raise_os_error)
    with pytest.raises(InputError) as error:
        sources.read_source(path)
    assert [problem.code for problem in error.value.problems] == [expected_code]


def test_directory_is_expanded_with_warning_for_unsupported_files(tmp_path):
    files = {
        "a.csv": LONG_HEADER + "a,1,1\n",
        "b/b.TSV": WIDE_HEADER + "b,2\n",
        "~$a.xlsx": "lock",
        "notes.pdf": "x",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    batch = read_batch([tmp_path], ReadOptions(("clicks",), wide_features=("clicks",)))
    assert get_rows(batch) == [["a", 1, 1], ["b", 1, 2]]
    assert [warning.file for warning in batch.warnings] == [str(tmp_path / "notes.pdf")]


def test_each_unnamed_case_file_is_a_separate_recording(tmp_path):
    (tmp_path / "1.csv").write_text("minute,clicks\n1,4\n2,0\n")
    (tmp_path / "1.tsv").write_text("Min.1,Min.2,Min.3\n1,2,3\n")
    case = read_sample_set([tmp_path], ["clicks"]).data
    assert case.recordings["minutes"].tolist() == [2, 3]
    assert case.recordings["recording"].tolist() == ["1", "1 (2)"]
    assert case.recordings["speaker"].isna().all()
    assert case.minutes["clicks"].tolist() == [4, 0, 1, 2, 3]
