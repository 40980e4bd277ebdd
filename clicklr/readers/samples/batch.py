"""Reading several files as one batch, reporting the problems of all files together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from clicklr.readers.annotations.count_table import TIMED_SUFFIXES, is_timed_file
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.sample_table import ParsedFile, read_sample_table
from clicklr.readers.samples.speakers import read_speaker_table
from clicklr.readers.sources import (
    TABLE_SUFFIXES,
    SourceFile,
    TableInput,
    TableInputs,
    find_inputs,
    read_source,
    to_inputs,
)
from clicklr.schemas.cells import decode_columns
from clicklr.schemas.errors import InputError, Problem
from clicklr.tables import codings
from clicklr.tables.attributes import create_empty_attributes
from clicklr.tables.columns import KEY_COLUMNS
lazy from clicklr.readers.samples.timed_files import read_timed_sample

MAX_PROBLEM_COUNT = 100
SAMPLE_SUFFIXES = (*TABLE_SUFFIXES, *TIMED_SUFFIXES)


@dataclass(frozen=True)
class Batch:
    """Files that are each valid in isolation."""

    sources: tuple[SourceFile, ...]
    table: pd.DataFrame = field(repr=False)
    """The concatenated long tables of the count files."""
    utterances: pd.DataFrame = field(repr=False)
    """The concatenated long tables of the utterance files."""
    attributes: pd.DataFrame = field(repr=False)
    """The speaker table, with columns `speaker, attribute, value`."""
    warnings: tuple[Problem, ...]
    sheet_names: Mapping[str, tuple[str, ...]]
    """The worksheets that were read, by the name of their workbook."""
    skipped_sheet_files: frozenset[str]
    """The names of the workbooks that have other worksheets than the one that a reader took."""
    derived_files: frozenset[str]
    """The names of the annotations and timed transcripts, whose rows were counted and not read."""


@cache
def _build_empty_table(position_column: str) -> pd.DataFrame:
    table = codings.create_empty_table(position_column)[[*KEY_COLUMNS, position_column]]
    if position_column == "utterance":
        table["text"] = pd.Series(dtype="str")
    return table.assign(ROW=0, FILE=pd.Categorical([]))


def _concat_tables(file_by_name: Mapping[str, ParsedFile], position_column: str) -> pd.DataFrame:
    """Concatenate the files that have `position_column`, with a categorical FILE column in input order."""
    table_by_file = {
        name: file.rows
        for name, file in file_by_name.items()
        if codings.get_position_column(file.rows) == position_column
    }
    if not table_by_file:
        return _build_empty_table(position_column).copy(deep=False)
    tables = list(table_by_file.values())
    if len(tables) > 1:
        tables = list(map(decode_columns, tables))
    file_index = np.repeat(np.arange(len(tables), dtype=np.int32), [len(table) for table in tables])
    files = pd.Categorical.from_codes(file_index, list(table_by_file))
    return codings.concat_tables(tables).assign(FILE=files)


def _list_jobs(
    inputs: TableInputs, options: ReadOptions, speakers: TableInput | None
) -> tuple[list[tuple[Path | SourceFile, bool]], list[Problem]]:
    """List each file to read, with whether it is the speaker table, and warn of skipped files."""
    named_inputs = to_inputs(inputs)
    files, warnings = find_inputs(
        named_inputs, SAMPLE_SUFFIXES if options.annotation_rules else TABLE_SUFFIXES
    )
    if speakers is None:
        if not files:
            raise InputError("At least one file is required.", code="no_input_files")
        return [(file, False) for file in files], warnings
    (speaker_file,) = to_inputs([speakers])
    if isinstance(speaker_file, SourceFile):
        speaker_file = SourceFile(f"{speaker_file.name} of speakers", speaker_file.data)
    elif speaker_file not in named_inputs:
        # A directory in `inputs` may contain the speaker table. A workbook given twice has both tables.
        speaker_path = speaker_file.resolve()
        files = [file for file in files if isinstance(file, SourceFile) or file.resolve() != speaker_path]
    return [*((file, False) for file in files), (speaker_file, True)], warnings


def read_batch(inputs: TableInputs, options: ReadOptions, speakers: TableInput | None = None) -> Batch:
    """Read the sample files, directories or DataFrames `inputs`, and the speaker table `speakers`."""
    jobs, warnings = _list_jobs(inputs, options, speakers)
    source_by_content: dict[bytes, SourceFile] = {}
    sample_files: dict[str, ParsedFile] = {}
    attributes = create_empty_attributes()
    sheet_names: dict[str, tuple[str, ...]] = {}
    skipped_sheet_files, derived_files = set(), set()
    problems: list[Problem] = []
    for file, is_speaker_table in jobs:
        try:
            source = read_source(file)
            if is_speaker_table:
                parsed = read_speaker_table(source, options)
                attributes = parsed.rows
            elif original := source_by_content.get(source.data):
                message = f"is a copy of {original.name}, and was read once"
                warnings.append(Problem(message, source.name, code="duplicate_file"))
                continue
            elif is_timed_file(source):
                parsed = sample_files[source.name] = read_timed_sample(source, options)
                derived_files.add(source.name)
            else:
                parsed = sample_files[source.name] = read_sample_table(source, options)
        except InputError as error:
            problems += error.problems
            if len(problems) > MAX_PROBLEM_COUNT:
                problems[MAX_PROBLEM_COUNT:] = [Problem("There are more problems. Fix these first.")]
                break
            continue
        name = source_by_content.setdefault(source.data, source).name
        warnings += parsed.warnings
        if parsed.sheet_name:
            sheet_names[name] = (*sheet_names.get(name, ()), parsed.sheet_name)
        if parsed.has_other_sheets:
            skipped_sheet_files.add(name)
    if problems:
        raise InputError(problems)
    pa.default_memory_pool().release_unused()  # Arrow retains the buffers of the parser.
    return Batch(
        sources=tuple(source_by_content.values()),
        table=_concat_tables(sample_files, "minute"),
        utterances=_concat_tables(sample_files, "utterance"),
        attributes=attributes,
        warnings=tuple(warnings),
        sheet_names=sheet_names,
        skipped_sheet_files=frozenset(skipped_sheet_files),
        derived_files=frozenset(derived_files),
    )
