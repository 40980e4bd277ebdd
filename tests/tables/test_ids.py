import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklr.tables.duplicates import find_id_collisions
from clicklr.tables.ids import normalize_format_1_ids, normalize_id, normalize_ids


@pytest.mark.parametrize(
    "spellings",
    [
        ["007", "7", " 0 07"],
        ["Ann Lee", "annlee", "ANN\u00a0LEE"],
        ["Straße", "STRASSE"],
        ["İpek", "ipek"],
        ["000", "0"],
        ["B7", "b-07", "B_007", "Ｂ７"],
        ["12", "12.0", "12,00", "1.2E+1"],
        ["1,200", "1200"],
    ],
)
def test_spellings_of_one_id_normalize_equally(spellings):
    assert len(set(map(normalize_id, spellings))) == 1


@pytest.mark.parametrize(
    "ids", [["1-11", "11-1", "111"], ["A10", "A1", "A100"], ["70", "7"], ["कि", "की"], ["-", "_"]]
)
def test_distinct_ids_normalize_differently(ids):
    assert len(set(map(normalize_id, ids))) == len(ids)


def test_id_collisions_name_both_ids_unless_declared_distinct():
    rows = pd.DataFrame({"speaker": ["b1", "B-01", "7", "c"], "FILE": "a.csv", "ROW": [2, 3, 4, 5]})
    known_ids = pd.Series(["007", "c", "C"])
    first, second = find_id_collisions(rows, known_ids)
    assert (first.row, second.row) == (3, 4)
    assert '"B-01" and "b1"' in first.message
    assert '"7" and "007"' in second.message
    assert find_id_collisions(rows, known_ids, [{"b1", "B-01"}, {"7", "007"}]) == []


def test_zero_id_differs_from_blank():
    assert (normalize_id("000"), normalize_id(" ")) == ("0", "")


@pytest.fixture(scope="module", params=[0, 1000], ids=["vectorized", "scalar"])
def normalization_method(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("clicklr.tables.ids._MIN_VECTORIZED_ID_COUNT", request.param)
        yield


@pytest.mark.usefixtures("normalization_method")
@pytest.mark.parametrize(
    ("ids", "expected"), [(["B 1", None, "007", "B 1"], ["b1", None, "7", "b1"]), ([None], [None]), ([], [])]
)
def test_normalize_ids_preserves_index_and_nulls(ids, expected):
    index = range(5, 5 + len(ids))
    actual = normalize_ids(pd.Series(ids, index, "str"))
    pd.testing.assert_series_equal(actual, pd.Series(expected, index, "str"))


@pytest.mark.usefixtures("normalization_method")
@given(st.lists(st.text("aE0017-_., ß", max_size=7), min_size=20))
def test_normalize_ids_equals_normalize_id(ids):
    assert normalize_ids(pd.Series(ids)).tolist() == list(map(normalize_id, ids))


def test_format_1_normalization_is_unchanged():
    # Expected values are the output of release 0.1.0.
    ids = pd.Series(["00 7", "Straße", "000", "Ann Lee"], dtype="str")
    assert normalize_format_1_ids(ids).tolist() == ["7", "straße", "", "annlee"]
