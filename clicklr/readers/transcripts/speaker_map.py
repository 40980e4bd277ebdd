"""The speaker map, which assigns a speaker id and attributes to each label of each file."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from clicklr.readers.sources import read_source
from clicklr.readers.tabular.raw_table import HeaderSpec, read_raw_table
from clicklr.schemas.errors import InputError, Problem

_REQUIRED_COLUMNS = ("file", "label", "speaker")
_RESERVED_COLUMNS = ("text", "start", "end", "minute", "seconds", "time_base")
_HEADER_SPEC = HeaderSpec(
    score=lambda names: sum(column in names for column in _REQUIRED_COLUMNS),
    is_complete=lambda names: all(column in names for column in _REQUIRED_COLUMNS),
    numeric_column_pattern="",
    description="the columns file, label and speaker",
)


class MapEntry(NamedTuple):
    row: int
    speaker: str
    attributes: dict[str, str]
    """The non-blank cells of the other columns, which can include `recording` and `session`."""


@dataclass(frozen=True)
class SpeakerMap:
    """The rows of the map file `name`, by input file and label."""

    name: str
    entries: Mapping[Path, Mapping[str, MapEntry]]
    warnings: list[str]

    @classmethod
    def from_file(cls, path: Path | str, input_paths: Sequence[Path]) -> Self:
        """Read `path`, matching its `file` column to the trailing parts or the stems of `input_paths`."""
        table = read_raw_table(read_source(path), _HEADER_SPEC)
        problems = [
            Problem("is a reserved column name", column=column, code="invalid_map")
            for column in _RESERVED_COLUMNS
            if column in table.cells
        ]
        paths_by_name = _index_paths(input_paths)
        entries: dict[Path, dict[str, MapEntry]] = {input_path: {} for input_path in input_paths}
        unused_count = 0
        for row, cells in table.cells.to_dict("index").items():
            file, label, speaker = (cells.pop(column) for column in _REQUIRED_COLUMNS)
            matches = paths_by_name.get(str(PurePosixPath(file.replace("\\", "/"))), set())
            if not speaker:
                continue
            if not matches:
                unused_count += 1
            elif len(matches) > 1:
                message = f'"{file}" matches {len(matches)} input files. Add its directory or its suffix'
                problems.append(Problem(message, None, row, "file", "invalid_map"))
            elif previous := entries[min(matches)].get(label):
                message = f'"{label}" of {file} is already mapped in row {previous.row}'
                problems.append(Problem(message, None, row, "label", "invalid_map"))
            else:
                attributes = {column: cell for column, cell in cells.items() if cell}
                entries[min(matches)][label] = MapEntry(row, speaker, attributes)
        if not problems and not any(entries.values()):
            problems.append(Problem("assigns a speaker to none of the input files", code="invalid_map"))
        table.raise_problems(problems)
        warnings = [f"{file}: was skipped: the map does not list it" for file in entries if not entries[file]]
        if unused_count:
            warnings.append(f"{table.file}: rows whose file is not an input were skipped: {unused_count}")
        return cls(table.file, entries, warnings)

    def check_labels(self, path: Path, labels: Collection[str]) -> None:
        """Raise InputError if the map gives `path` a label that is not in `labels`."""
        actual_labels = ", ".join(f'"{label}"' for label in labels)
        problems = [
            Problem(
                f'{path.name} has no label "{label}". Its labels are {actual_labels}',
                self.name,
                entry.row,
                "label",
                "unknown_label",
            )
            for label, entry in self.entries[path].items()
            if label not in labels
        ]
        if problems:
            raise InputError(problems)

    def group_labels(self, path: Path) -> list[tuple[MapEntry, list[str]]]:
        """Return one entry per speaker of `path`, with all labels of that speaker."""
        groups: dict[str, tuple[MapEntry, list[str]]] = {}
        for label, entry in self.entries[path].items():
            first_entry, labels = groups.setdefault(entry.speaker, (entry, []))
            if entry.attributes != first_entry.attributes:
                message = f"has the speaker and file of row {first_entry.row}, but different attributes"
                raise InputError([Problem(message, self.name, entry.row, code="invalid_map")])
            labels.append(label)
        return list(groups.values())


def _index_paths(paths: Sequence[Path]) -> dict[str, set[Path]]:
    """Map each name by which a map can refer to one of `paths` to the paths that have that name."""
    paths_by_name = defaultdict(set)
    for path in paths:
        paths_by_name[path.as_posix()].add(path)
        for parts in (path.absolute().parts, path.absolute().with_suffix("").parts):
            for start in range(len(parts)):
                paths_by_name[Path(*parts[start:]).as_posix()].add(path)
    return paths_by_name
