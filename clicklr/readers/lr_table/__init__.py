"""Reading the LRs of any system from text, a workbook, Parquet, or the pair files of a run."""

from pathlib import Path

from clicklr.readers.lr_table.columns import LabelledLrs
from clicklr.readers.lr_table.parquet import is_numeric_parquet, read_parquet_lrs
from clicklr.readers.sources import TableInput, find_files, to_inputs
from clicklr.schemas.errors import InputError, Problem
lazy from clicklr.readers.lr_table.text import read_text_lrs

__all__ = ["LabelledLrs", "read_lr_table"]


def _find_pair_files(directory: Path) -> list[Path]:
    pairs_directory = directory / "pairs"
    files, _ = find_files([pairs_directory if pairs_directory.is_dir() else directory], [".parquet"])
    parents = sorted({str(file.parent) for file in files})
    if len(parents) > 1:
        message = (
            f"contains the LRs of several models or runs. Select one directory: {', '.join(parents[:8])}"
        )
        raise InputError([Problem(message, str(directory), code="ambiguous_directory")])
    for file in files:
        if not is_numeric_parquet(file):
            message = "is not a Parquet table of LRs. Select one file instead"
            raise InputError([Problem(message, str(file), code="invalid_format")])
    return files


def read_lr_table(table: TableInput, sheet: str | None = None) -> LabelledLrs:
    """Read `table`: a file, a DataFrame, or a directory of Parquet files that form one table."""
    (path,) = to_inputs([table])
    if isinstance(path, Path) and path.is_dir():
        lrs = read_parquet_lrs(_find_pair_files(path))
    elif is_numeric_parquet(path):
        lrs = read_parquet_lrs([path])
    else:
        lrs = read_text_lrs(path, sheet)
    for label, is_missing in (("same", not lrs.same_source.any()), ("different", lrs.same_source.all())):
        if is_missing:
            message = f"has no {label}-source LRs. Both classes are required"
            raise InputError([Problem(message, str(path), code="missing_class")])
    return lrs
