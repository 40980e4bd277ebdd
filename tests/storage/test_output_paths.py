from pathlib import Path

import pytest

from clicklr import InputError
from clicklr.storage.lab import Lab
from clicklr.storage.outputs.paths import check_not_ingested, validate_output_path

TEXTGRID_PATH = Path(__file__).parents[2] / "data" / "SYN201_interview.TextGrid"


@pytest.mark.parametrize(
    "command",
    [
        ("simulate", "--speakers", "2"),
        ("count", TEXTGRID_PATH, "--label", "click", "--out"),
        ("convert", TEXTGRID_PATH, "--out"),
    ],
)
def test_existing_file_is_replaced_only_with_overwrite(cli, tmp_path, command):
    (path := tmp_path / "counts.csv").write_text("original")
    result = cli(*command, path)
    assert (result.status, path.read_text()) == (2, "original")
    assert "--overwrite" in result.err
    assert cli(*command, path, "--overwrite").status == 0
    assert "speaker" in path.read_text()


def test_input_is_protected_under_every_name(tmp_path):
    (directory := tmp_path / "inputs").mkdir()
    (source := directory / "a.csv").write_text("original")
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "soft.csv").symlink_to(source)
    for path, inputs in [("hard.csv", source), ("soft.csv", source), ("inputs/../inputs/a.csv", directory)]:
        with pytest.raises(InputError, match="is an input"):
            validate_output_path(tmp_path / path, [".csv"], [None, inputs])
    assert validate_output_path(directory / "new.csv", [".csv"], [directory])


def test_lab_files_are_protected(tmp_path):
    lab = Lab.create(tmp_path / "lab", ["clicks"], [], [])
    (lab.inbox_directory / "waiting.csv").write_text("original")
    for name in ("index.html", "Index.HTML", "runs/new.csv", "population/1/a.csv", "inbox/waiting.csv"):
        with pytest.raises(InputError, match="among a lab's stored files"):
            validate_output_path(lab.root / name, [".csv", ".html"])
    for name in ("inbox/new.csv", "notes.html"):
        assert validate_output_path(lab.root / name, [".csv", ".html"])


def test_ingested_file_is_protected(lab, tmp_path):
    [source] = tmp_path.glob("*.csv")
    with pytest.raises(InputError, match="was ingested as population version 1"):
        check_not_ingested(Lab.open(lab), source)
    source.write_text("an earlier export")
    check_not_ingested(Lab.open(lab), source)
