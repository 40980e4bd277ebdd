import numpy as np
import pandas as pd
import pytest

from clicklr.tables import codings
from clicklr.tables.duplicates import find_suspected_duplicates
from clicklr.tables.recording_sets import to_recording_set


def create_table(recordings, minute_count, **columns):
    table = pd.DataFrame(
        {
            "speaker": np.repeat([speaker for speaker, _ in recordings], minute_count),
            "recording": np.repeat([recording for _, recording in recordings], minute_count),
            "minute": np.tile(np.arange(1, minute_count + 1), len(recordings)),
        }
    )
    defaults = {"coder": None, "session": None, "time_base": "net", "VERSION": 1, "SINCE": 1, "RANK": 0}
    return table.assign(**defaults | columns).astype({"coder": "str", "session": "str"})


@pytest.mark.parametrize("minute_scale", [1, 0.5, 2**59])
def test_sort_table_matches_pandas(minute_scale):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: rng.choice(["10", "9", "é", None], 200) for name in codings.CODING_KEY}, dtype="str"
    )
    table = table.assign(minute=rng.integers(0, 4, 200) * minute_scale, ROW=range(200))
    expected = table.sort_values([*codings.CODING_KEY, "minute", "ROW"], na_position="first")
    assert codings.sort_table(table)["ROW"].tolist() == expected["ROW"].tolist()


def test_stored_sessions_are_normalized_and_invalid_seconds_are_ignored():
    # Release 0.1.0 stored both columns as typed.
    sessions = np.repeat(["2025-06-17 09:00", "17 June 2025", "05/06/2025"], 2)
    table = create_table(
        [("a", "1"), ("a", "2"), ("a", "3")], 2, session=sessions, seconds=[0, 30, 95, 95, 60, 20]
    )
    data = to_recording_set(table, [])
    assert data.recordings["session"].fillna("null").tolist() == ["2025-06-17", "2025-06-17", "null"]
    assert data.seconds.tolist() == [60, 60, 60, 60, 60, 20]


def test_copied_counts_give_a_warning_that_names_both_recordings():
    counts = np.random.default_rng(0).poisson(8, (3, 20)).astype(float)
    recordings = [("a", "1"), ("a", "2"), ("b", "1")]
    assert find_suspected_duplicates(create_table(recordings, 20, uh=counts.ravel()), ["uh"], 1) == []
    table = create_table(recordings, 20, uh=counts[[0, 1, 0]].ravel(), VERSION=np.repeat([1, 1, 2], 20))
    (warning,) = find_suspected_duplicates(table, ["uh"], 2)
    assert 'speaker "b", recording "1" matches 20 minutes of speaker "a", recording "1"' in warning.message
