import pandas as pd
import pytest

import clicklr
from clicklr import InputError

MAP_HEADER = "file,label,speaker,session\n"


@pytest.fixture
def directory(tmp_path):
    """Two interviews in which the same labels denote different people."""
    directory = tmp_path / "calls"
    directory.mkdir()
    (directory / "a.txt").write_text(
        "Speaker 1: Where?\nSpeaker 2: At home [laugh].\nSpeaker 3: =um, alone\n"
    )
    (directory / "b.vtt").write_text("WEBVTT\n\n00:01.000 --> 00:02.500\n<v Speaker 1>I don't know.\n")
    return directory


def test_labels_and_word_counts_are_listed(cli, directory):
    files = cli("convert", directory, "--json").json["files"]
    assert [file["speakers"] for file in files] == [
        {"Speaker 1": 1, "Speaker 2": 3, "Speaker 3": 2},
        {"Speaker 1": 3},
    ]
    assert "  Speaker 2: 3 words" in cli("convert", directory).out


def test_generic_label_in_several_files_requires_map(cli, directory, tmp_path):
    result = cli("convert", directory, "--out", tmp_path / "out.csv")
    assert result.status == 2
    assert '"Speaker 1" occurs in 2 files' in result.err
    assert not (tmp_path / "out.csv").exists()
    assert clicklr.convert(directory / "a.txt", out=tmp_path / "out.csv").speakers == 3


def test_map_renames_merges_and_omits_labels(directory, tmp_path):
    rows = "a.txt,Speaker 2,007,s1\ncalls\\a,Speaker 3,007,s1\nb,Speaker 1,008,\n"
    (directory / "map.txt").write_text(MAP_HEADER + rows)
    result = clicklr.convert(directory, map=directory / "map.txt", out=tmp_path / "out.parquet")
    assert (result.speakers, result.recordings, result.words, result.warnings) == (2, 2, 8, [])
    assert pd.read_parquet(result.out).astype(object).fillna("").to_numpy().tolist() == [
        ["007", "a", "s1", "", "", "At home [laugh]."],
        ["007", "a", "s1", "", "", "=um, alone"],
        ["008", "b", "", 1, 2.5, "I don't know."],
    ]
    assert "'=um" in clicklr.convert(directory / "a.txt", out=tmp_path / "out.csv").out.read_text()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.txt,Speaker 9,x,s\n", r'row 2, label: a\.txt has no label "Speaker 9"'),
        ("a.txt,Speaker 1,x,s\na,Speaker 1,y,s\n", "already mapped in row 2"),
        ("a.txt,Speaker 1,x,s\na.txt,Speaker 2,x,t\n", "different attributes"),
        ("c.txt,Speaker 1,x,s\n", "none of the input files"),
    ],
)
def test_invalid_map_is_rejected(directory, tmp_path, rows, message):
    (tmp_path / "map.csv").write_text(MAP_HEADER + rows)
    with pytest.raises(InputError, match=message):
        clicklr.convert(directory, map=tmp_path / "map.csv")


def test_output_cannot_replace_map(directory, tmp_path):
    (path := tmp_path / "map.csv").write_text(MAP_HEADER + "a.txt,Speaker 1,x,s\n")
    with pytest.raises(InputError, match="is an input"):
        clicklr.convert(directory, map=path, out=path, overwrite=True)
