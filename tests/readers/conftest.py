import pytest

from clicklr.readers.samples.batch import read_batch
from clicklr.readers.samples.options import ReadOptions
from clicklr.schemas import cells
from clicklr.schemas.errors import InputError


@pytest.fixture(params=["text", "categorical"])
def column_encoding(request, monkeypatch):
    """Run a test with the columns of a small file, and with those of a large one."""
    if request.param == "categorical":
        monkeypatch.setattr(cells, "_MIN_ENCODED_ROW_COUNT", 0)
        monkeypatch.setattr(cells, "_MAX_DISTINCT_FRACTION", 100)


@pytest.fixture
def read_data(tmp_path):
    """Write text or bytes to march.csv, and read it as a batch whose feature is `clicks`."""

    def write_and_read(data, **options):
        (path := tmp_path / "march.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_batch([path], ReadOptions(("clicks",), wide_features=("clicks",), **options))

    return write_and_read


@pytest.fixture
def get_problems(read_data):
    def read_invalid_data(data, **options):
        with pytest.raises(InputError) as error:
            read_data(data, **options)
        return error.value.problems

    return read_invalid_data
