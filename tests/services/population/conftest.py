import io
import re
import zipfile
from itertools import count

import pyarrow.parquet as pq
import pytest

import clicklr
from clicklr.storage.lab import Lab
from clicklr.storage.population import load_population, load_versions


def extract_text(path):
    """Return all text in the file at `path`, including archive members and Parquet dictionaries."""
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        table = pq.read_table(path, read_dictionary=pq.read_schema(path).names, partitioning=None)
        chunks = (chunk for column in table.columns for chunk in column.chunks)
        return str([getattr(chunk, "dictionary", chunk).to_pylist() for chunk in chunks]) + str(
            table.schema.metadata
        )
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            data = b"".join(map(archive.read, archive.namelist()))
    return data.replace(b"\0", b"").decode(errors="ignore")


class LabBuilder:
    """Writes small input files in `directory`, ingests them into `lab`, and reads the result back."""

    def __init__(self, directory):
        self.directory = directory
        self.lab = directory / "lab"
        self._file_numbers = count(1)

    def write_file(self, text, name=None):
        path = self.directory / (name or f"batch-{next(self._file_numbers)}.csv")
        path.write_text(text, encoding="utf-8")
        return path

    def write_wide(self, *rows, columns="speaker"):
        """Write a wide table whose `rows` hold values for `columns`, then up to 12 minutes."""
        minute_columns = ",".join(f"Min.{minute}" for minute in range(1, 13))
        return self.write_file("\n".join([f"{columns},{minute_columns}", *rows]))

    def ingest(self, *rows, columns="speaker", **options):
        return clicklr.ingest(self.lab, self.write_wide(*rows, columns=columns), **options)

    def load_population(self, features=("clicks",), coders=(), version=None):
        lab = Lab.open(self.lab)
        return load_population(lab, load_versions(lab)[version - 1 if version else -1], features, (), coders)

    def read_counts(self, feature="clicks", **options):
        """Return the counts that a run would read, by (speaker, recording)."""
        population = self.load_population([feature], **options)
        values = iter(population.minutes[feature].tolist())
        return {
            (row.speaker, row.recording): [next(values) for _ in range(row.minutes)]
            for row in population.recordings.itertuples()
        }

    def search_lab(self, pattern):
        """List the paths in the lab whose name or content matches `pattern`, in any letter case."""
        return [
            path.relative_to(self.lab).as_posix()
            for path in self.lab.rglob("*")
            if re.search(pattern, path.name + (extract_text(path) if path.is_file() else ""), re.IGNORECASE)
        ]

    def read_files(self):
        return {path: path.read_bytes() for path in self.lab.rglob("*") if path.is_file()}


@pytest.fixture
def builder(tmp_path):
    return LabBuilder(tmp_path)
