"""A large file keeps categorical columns. The expected results are those of the same file as plain text."""

import pandas as pd
import pytest

import clicklr
from clicklr.schemas import cells
from clicklr.schemas.errors import InputError
from clicklr.storage.lab import Lab
from clicklr.storage.population import load_versions, table_files

CODED_COUNTS = """speaker,recording,coder,session,time_base,minute,clicks,room,f0
b,call,Y,day 1,clock,1,1,hall,1
b,call,Y,,,2,2,Hall,2
b,call,X,day 1,,1,3,Hall,3
b,Call,x,day 2,,1,4,,4
a,call,,,net,1,5,lab,5.5
"""
BATCHES = {
    "codings": (CODED_COUNTS, "speaker,sex\na,f\nc,m"),
    "attribute_conflict": (CODED_COUNTS, "speaker,room\na,hall"),
    "session_conflict": (CODED_COUNTS.replace("X,day 1", "X,day 3"), None),
    "unnamed_recordings": ("speaker,Min.1,Min.2\nb,1,2\na,3,", None),
    "one_unnamed_recording": ("speaker,recording,Min.1\nb,call,1\na,,3", None),
    "similar_ids": ("speaker,Min.1\nA1,1\na01,3", None),
    "mixed_origins": ("speaker,origin,Min.1\na,synthetic,1\nb,,3", None),
    "utterances": ("speaker,coder,text\nb,X,well yes\na,X,\nb,X,no\na,X,no", None),
}


def ingest_batch(lab, path, speakers):
    """Return the result, the digest and the stored tables of a first ingest, or its problems."""
    try:
        result = clicklr.ingest(lab, path, speakers=speakers)
    except InputError as error:
        return error.problems
    tables = {file.name: pd.read_parquet(file) for file in lab.glob("population/*/*.parquet")}
    contents = {name: (table.dtypes.to_dict(), table.to_csv()) for name, table in tables.items()}
    return result, load_versions(Lab.open(lab))[0].digest, contents


def force_encoding(monkeypatch):
    monkeypatch.setattr(cells, "_MIN_ENCODED_ROW_COUNT", 0)
    monkeypatch.setattr(cells, "_MAX_DISTINCT_FRACTION", 100)
    monkeypatch.setattr(table_files, "_BLOCK_SIZE", 2)


@pytest.mark.parametrize(("text", "speaker_text"), BATCHES.values(), ids=BATCHES)
def test_encoded_batch_equals_plain_batch(builder, monkeypatch, text, speaker_text):
    path, speakers = builder.write_file(text), speaker_text and builder.write_file(speaker_text)
    expected = ingest_batch(builder.directory / "plain", path, speakers)
    force_encoding(monkeypatch)
    assert ingest_batch(builder.lab, path, speakers) == expected


def test_encoded_batch_is_compared_with_stored_rows(builder, monkeypatch):
    force_encoding(monkeypatch)
    path = builder.write_file(CODED_COUNTS)
    assert [clicklr.ingest(builder.lab, path).changed for _ in range(2)] == [True, False]
