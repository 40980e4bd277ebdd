from pathlib import Path

import pandas as pd
import pytest

from clicklr.readers.samples.sample_set import read_sample_set
from clicklr.schemas.errors import InputError, RefusalError
from clicklr.schemas.settings import AnnotationRules
from clicklr.tables.merging import merge_codings

COUNTS = pd.DataFrame({"speaker": "007", "recording": "r", "minute": [1, 2], "clicks": [3, 0]})
TEXTGRID_PATH = Path(__file__).parents[2] / "data" / "SYN201_interview.TextGrid"


def read_clicks(files, **options):
    return read_sample_set(files, ["clicks"], **options).data


@pytest.mark.parametrize(
    "frame",
    [
        COUNTS,
        COUNTS.set_index(["speaker", "minute"]),
        COUNTS.set_axis([9, 9]),
        COUNTS.astype({"speaker": "category", "minute": "Int8", "clicks": "float32"}),
        COUNTS.assign(clicks=pd.Series([3, "0"], dtype=object)),
        pd.DataFrame({"Subject": ["007"], "Min.1": [3], "Min.2": [0.0], "Min.3": [None]}),
    ],
)
def test_dataframe_is_read_as_a_file(frame):
    data = read_clicks(frame)
    assert (data.recordings["speaker"].tolist(), data.minutes["clicks"].tolist()) == (["007"], [3, 0])


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        (COUNTS.assign(clicks=[1, 2.5]), 'DataFrame, row 3, clicks: "2.5" is not a whole number'),
        (COUNTS.assign(clicks=[1, None]), "is blank inside a recording"),
        (COUNTS.assign(clicks=[True, False]), "is not a number"),
        (COUNTS.assign(clicks=pd.Series([2.0, True], dtype=object)), "is not a number"),
        (COUNTS.assign(clicks=[[1], [2]]), "is not a number"),
        (COUNTS.set_axis(["speaker", "minute", "minute", "clicks"], axis=1), "2 columns named"),
        (COUNTS.head(0), "is empty"),
        (pd.DataFrame(), "is empty"),
        (COUNTS.to_dict(), "must be a path or a pandas DataFrame; got dict"),
        (COUNTS["clicks"], "got Series"),
        (pd.concat([COUNTS, COUNTS.assign(speaker="7")]), '"7" and "007" differ only by'),
    ],
)
def test_invalid_dataframe_is_rejected(table, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_clicks(table)


@pytest.mark.parametrize("order", [1, -1])
def test_coders_setting_selects_coding_in_any_row_order(order):
    table = pd.concat([COUNTS.assign(coder="A"), COUNTS.assign(coder="B", clicks=1)][::order])
    assert read_clicks(table, coders=["C", "B", "A"]).minutes["clicks"].tolist() == [1, 1]
    with pytest.raises(RefusalError, match='coded by "A" and by "B"'):
        read_clicks(table, coders=["C"])


@pytest.mark.usefixtures("column_encoding")
def test_attributes_fill_rows_and_must_not_contradict():
    table = COUNTS.assign(session=["2025-06-17 10:00", "17 June 2025"])
    recordings = read_clicks(table, attributes={"Channel": "phone", "session": "2025-06-17"}).recordings
    assert recordings[["channel", "session"]].to_numpy().tolist() == [["phone", "2025-06-17"]]
    with pytest.raises(InputError, match="contradicts"):
        read_clicks(COUNTS.assign(channel="studio"), attributes={"channel": "phone"})
    with pytest.raises(InputError, match="is not an attribute"):
        read_clicks(COUNTS, attributes={"clicks": "0"})


def test_counts_and_transcripts_are_joined_by_recording():
    text = pd.DataFrame(
        {"speaker": "007", "recording": ["r", "q", "r"], "text": ["a", "b", "c"], "coder": "T"}
    )
    data = read_clicks([COUNTS.assign(coder="A", seconds=[None, 12.5]), text])
    assert data.recordings.drop(columns=["speaker", "session", "time_base"]).to_dict("list") == {
        "recording": ["q", "r"],
        "coder": ["T", "A + T"],
        "minutes": [0, 2],
    }
    assert (data.transcripts.tolist(), data.seconds.tolist()) == (["b", "a\nc"], [60, 12.5])


def test_part_minute_conflicts_with_whole_minute_but_session_spelling_does_not(read_data):
    old = read_data(COUNTS.assign(session="Day 1").to_csv(index=False)).table
    new = read_data(COUNTS.assign(session="day1", seconds=[60, 30]).to_csv(index=False)).table
    assert merge_codings(old, new).conflicts[["column", "old", "new"]].to_numpy().tolist() == [
        ["seconds", "60", "30"]
    ]


def test_annotation_is_counted_by_rules():
    # The expected counts are derived in tests/services/tools/test_count.py.
    rules = AnnotationRules(labels={"clicks": ["click"]}, speech_tier="speech", speaker_pattern="^other")
    data = read_clicks(TEXTGRID_PATH, annotation_rules=rules, attributes={"speaker": "suspect"})
    assert (data.minutes["clicks"].tolist(), data.seconds[-1]) == ([2, 1, 1, 2, 1], 15)
    with pytest.raises(InputError, match=r"counting rules under \[annotations\]"):
        read_clicks(TEXTGRID_PATH)
