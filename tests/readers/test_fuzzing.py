"""Seeded mutations of valid files give a result or an InputError, never another exception."""

import io
import os
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.sample_table import read_sample_table
from clicklr.readers.sources import SourceFile
from clicklr.schemas.errors import InputError
from clicklr.services.population.validate import validate
from clicklr.services.tools.count import count
from clicklr.storage.outputs.safe_csv import format_csv

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "15"))
"""Set FUZZ_ROUNDS to several hundred after changing a parser."""
pytestmark = pytest.mark.slow

LONG_CSV = (
    b"speaker,recording,coder,session,minute,clicks,note\na,r,A,s,1,2,x\na,r,A,s,2,0,x\nb,r,A,t,1,3,y\n"
)
WIDE_CSV = b"Counts\nSubject;Min.1;Min.2;Min.3;Total\n007;1;2;3;6\nNA;0;1;;1\nc;4;4;4;12\n"
UTTERANCES_CSV = b'speaker,session,start,end,text\na,4 March 2026,0,1,"Well, um"\nb,day 1,1,2,[laugh] no\n'
SPEAKERS_CSV = b"speaker,sex,age\na,female,30\nb,male,41\n"
ELAN_XML = b"""<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="70000"/></TIME_ORDER>
<TIER TIER_ID="speech"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1"
TIME_SLOT_REF2="t2"><ANNOTATION_VALUE>well</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="events"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a2" ANNOTATION_REF="a1">
<ANNOTATION_VALUE>click</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
ANNOTATIONS = {
    "praat": (Path(__file__).parents[2] / "data" / "SYN201_interview.TextGrid").read_bytes(),
    "elan": ELAN_XML,
    "audacity": b"1.5\t1.5\tclick\n\\\t100\t200\n70\t130.5\twell\n",
}
TOKENS = [*(bytes([byte]) for byte in b',;\t\n\r" -.09\0\xff<'), b"1e999", b"nan", b"99999999999999999999"]
TOKENS += [b"speaker", b"minute", b"Min.0", b"clicks", b"Total", b"#N/A", "é٣²".encode(), b"\xef\xbb\xbf"]


def mutate_bytes(data, seed):
    rng, data = random.Random(seed), bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        copied_bytes = data[rng.randrange(len(data) + 1) :][: rng.randint(1, 30)]
        data[start : start + rng.choice([0, 1, 1, 4, 20])] = rng.choice([b"", copied_bytes, *TOKENS])
    return bytes(data)


def mutate_workbook(data, seed):
    """Mutate a member of the archive `data`, since its checksums would detect every outer mutation."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as copy:
        for name in source.namelist():
            copy.writestr(
                name,
                mutate_bytes(source.read(name), seed)
                if "sheet1" in name or name == "content.xml"
                else source.read(name),
            )
    return buffer.getvalue()


def create_workbook():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in (["speaker", "minute", "clicks"], ["a", 1, 2], ["a", 2, 0]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(buffer)
    return buffer.getvalue()


def create_xls():
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("counts")
    for column, (name, value) in enumerate({"speaker": "a", "minute": 1, "clicks": 2}.items()):
        sheet.write(0, column, name)
        sheet.write(1, column, value)
    book.save(buffer)
    return buffer.getvalue()


def create_ods():
    pd.read_csv(io.BytesIO(LONG_CSV)).to_excel(buffer := io.BytesIO(), engine="odf", index=False)
    return buffer.getvalue()


TABLES = {
    "long": (LONG_CSV, mutate_bytes),
    "wide": (WIDE_CSV, mutate_bytes),
    "utterances": (UTTERANCES_CSV, mutate_bytes),
    "xls": (create_xls(), mutate_bytes),
    "ods": (create_ods(), mutate_workbook),
    "parquet": (pd.read_csv(io.BytesIO(LONG_CSV)).to_parquet(), mutate_bytes),
    "xlsx": (create_workbook(), mutate_workbook),
}


def iter_outcomes(path, data, mutate, read_file):
    """Yield the result of `read_file` for each mutation of `data`, or None for an InputError."""
    for seed in range(ROUND_COUNT):
        path.write_bytes(mutate(data, seed))
        result = None
        with suppress(InputError):
            result = read_file(path, seed)
        yield result


@pytest.mark.parametrize("file_format", TABLES)
def test_mutated_table_is_read_or_rejected(tmp_path, file_format):
    results = list(iter_outcomes(tmp_path / "a.csv", *TABLES[file_format], lambda path, seed: validate(path)))
    assert None in results
    assert all(1 <= result.speakers <= result.recordings for result in filter(None, results))


def test_mutated_speaker_table_is_read_or_rejected(tmp_path):
    results = list(
        iter_outcomes(
            tmp_path / "a.csv", SPEAKERS_CSV, mutate_bytes, lambda path, _: validate([], speakers=path)
        )
    )
    assert None in results
    assert all(result.columns for result in filter(None, results))


@pytest.mark.parametrize("file_format", ANNOTATIONS)
def test_mutated_annotation_is_read_or_rejected(tmp_path, file_format):
    def count_file(path, seed):
        return count(path, "click", speech_tier="speech" if seed % 2 else None).files[0]

    results = list(iter_outcomes(tmp_path / "a.txt", ANNOTATIONS[file_format], mutate_bytes, count_file))
    assert None in results
    for file in filter(None, results):
        assert sum(file.counts) + file.partial_minute_events + file.outside_events == file.events


IDS = st.text("aZ09 ,;|\"'=-éß语", min_size=1, max_size=8).filter(lambda id_: id_ == id_.strip(" '"))


@given(st.dictionaries(IDS, st.lists(st.integers(0, 10_000), min_size=1, max_size=4), min_size=1, max_size=4))
def test_written_csv_round_trips(counts):
    rows = [
        [speaker, minute, value]
        for speaker in sorted(counts)
        for minute, value in enumerate(counts[speaker], 1)
    ]
    source = SourceFile("a.csv", format_csv([["speaker", "minute", "clicks"], *rows]).encode())
    table = read_sample_table(source, ReadOptions(("clicks",))).rows
    assert table[["speaker", "minute", "clicks"]].to_numpy().tolist() == rows
