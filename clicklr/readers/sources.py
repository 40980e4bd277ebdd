"""Input files as bytes. Each file is read once, so the stored copy equals the validated content."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

lazy import charset_normalizer
lazy import pandas as pd

from clicklr.schemas.errors import TRANSIENT_ERRNOS, InputError, Problem
from clicklr.schemas.limits import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_FILE_BYTES,
    MAX_ROWS,
    MAX_UNPACKED_BYTES,
    MAX_WORKBOOK_CELLS,
)
lazy from clicklr.readers.dataframes import serialize_dataframe

type PathOrPaths = Sequence[Path | str] | Path | str
type TableInput = Path | str | pd.DataFrame | SourceFile
type TableInputs = Sequence[TableInput] | TableInput

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Hidden files, Excel's lock files and macOS resource forks.
_IGNORED_PREFIXES = (".", "~$", "__MACOSX")


@dataclass(frozen=True)
class SourceFile:
    """The content of an input file. `name` is its path as the user gave it, or "DataFrame"."""

    name: str
    data: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        """The lower-case suffix for a copy of `data`."""
        return ".parquet" if self.is_parquet else Path(self.name).suffix.lower()

    @property
    def is_archive(self) -> bool:
        return self.data.startswith(b"PK\x03\x04")

    @property
    def is_workbook(self) -> bool:
        return self.is_archive or self.data.startswith(b"\xd0\xcf\x11\xe0")

    @property
    def is_parquet(self) -> bool:
        return self.data.startswith(b"PAR1")

    def create_error(self, message: str, row: int | None = None, *, code: str | None = None) -> InputError:
        return InputError([Problem(message, self.name, row, code=code)])

    def decode_text(self) -> str:
        """Decode `data`, preferring UTF-8, and normalize its line endings."""
        # Labels and ids are not natural language, so the detector's plausibility threshold is disabled.
        candidates = charset_normalizer.from_bytes(self.data, cp_isolation=_ENCODINGS, threshold=math.inf)
        best = min(candidates, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
        if best is None or "\0" in (text := str(best)):
            message = "contains NUL or other bytes that are not text. Save it as UTF-8"
            raise self.create_error(message, code="invalid_encoding")
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def check_size(self, row_count: int = 0, column_count: int = 0, unpacked_bytes: int = 0) -> None:
        """Raise InputError if `row_count`, `column_count` or `unpacked_bytes` exceeds its limit."""
        for size, limit, unit in (
            (unpacked_bytes, MAX_UNPACKED_BYTES, "bytes unpacked"),
            (row_count, MAX_ROWS, "rows"),
            (column_count, MAX_COLUMNS, "columns"),
            (row_count * column_count, MAX_WORKBOOK_CELLS if self.is_workbook else MAX_CELLS, "cells"),
        ):
            if size > limit:
                raise self.create_error(f"has {size:,} {unit}, and the limit is {limit:,}", code="size_limit")


def read_source(path: Path | str | SourceFile) -> SourceFile:
    """Read `path`, raising InputError if it is unreadable, empty or too large."""
    if isinstance(path, SourceFile):
        return path
    name = str(path).encode(errors="backslashreplace").decode()
    size_problem = Problem(f"is larger than the limit of {MAX_FILE_BYTES:,} bytes", name, code="size_limit")
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError([size_problem])
        with Path(path).open("rb") as file:
            source = SourceFile(name, file.read(MAX_FILE_BYTES + 1))  # The `st_size` of a pipe is 0.
    except OSError as error:
        code = "transient_io_error" if error.errno in TRANSIENT_ERRNOS else "unreadable_file"
        raise InputError([Problem(f"cannot be read: {error.strerror}", name, code=code)]) from None
    if len(source.data) > MAX_FILE_BYTES:
        raise InputError([size_problem])
    if not source.data or source.data.isspace():
        raise source.create_error("is empty", code="empty_file")
    return source


def to_paths(files: PathOrPaths) -> list[Path]:
    return [Path(file) for file in ([files] if isinstance(files, Path | str) else files)]


def _to_sequence(inputs: TableInputs) -> list[TableInput]:
    is_single = isinstance(inputs, str | bytes | Mapping) or hasattr(inputs, "shape")
    return [inputs] if is_single or not isinstance(inputs, Iterable) else list(inputs)


def to_inputs(inputs: TableInputs) -> list[Path | SourceFile]:
    """Convert `inputs` to a list of paths, and each DataFrame among them to an in-memory Parquet file."""
    items = _to_sequence(inputs)
    converted: list[Path | SourceFile] = []
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            converted.append(Path(item))
        elif isinstance(item, SourceFile):
            converted.append(item)
        elif isinstance(item, pd.DataFrame):
            name = "DataFrame" if len(items) == 1 else f"DataFrame {number}"
            SourceFile(name, b"").check_size(*item.shape)
            converted.append(SourceFile(name, serialize_dataframe(item, name)))
        else:
            message = f"A table must be a path or a pandas DataFrame; got {type(item).__name__}."
            raise InputError(message, code="invalid_argument")
    return converted


def list_input_paths(*inputs: TableInputs | None) -> list[Path]:
    """Return the paths among `inputs`."""
    items = [item for group in inputs if group is not None for item in _to_sequence(group)]
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def _list_directory(directory: Path) -> list[Path]:
    return [
        file
        for file in sorted(directory.rglob("*", recurse_symlinks=True))
        if not file.is_dir()
        and not any(part.startswith(_IGNORED_PREFIXES) for part in file.relative_to(directory).parts)
    ]


def find_files(paths: Iterable[Path | str], suffixes: Collection[str]) -> tuple[list[Path], list[Problem]]:
    """Expand each directory in `paths` to its files with one of `suffixes`, and warn of its other files."""
    files, warnings = [], []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        contents = _list_directory(path)
        supported_files = [file for file in contents if file.suffix.lower() in suffixes]
        if not supported_files:
            message = f"contains no file ending in {', '.join(suffixes)}"
            raise InputError([Problem(message, str(path), code="no_input_files")])
        files += supported_files
        warnings += [
            Problem("was skipped: its file type is not supported", str(file), code="skipped_file")
            for file in contents
            if file.suffix.lower() not in suffixes
        ]
    return list(dict.fromkeys(files)), warnings


def find_inputs(
    inputs: TableInputs, suffixes: Collection[str]
) -> tuple[list[Path | SourceFile], list[Problem]]:
    """Apply `to_inputs` to `inputs`, and `find_files` to the paths among them."""
    files: list[Path | SourceFile] = []
    warnings = []
    for item in to_inputs(inputs):
        if isinstance(item, SourceFile):
            files.append(item)
        else:
            paths, path_warnings = find_files([item], suffixes)
            files += paths
            warnings += path_warnings
    return list(dict.fromkeys(files)), warnings
