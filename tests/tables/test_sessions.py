import pandas as pd
import pytest

from clicklr.tables.sessions import normalize_sessions, resolve_session_dates


def normalize(*sessions):
    return normalize_sessions(pd.Series(sessions, dtype="str")).fillna("null").tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *("2025-06-17", "2025-6-17 9:05", "2025-06-17T23:59:59+02:00", "2025/06/17", "2025年6月17日"),
        *("17/06/2025", "6/17/2025 2:30 PM", "17.6.2025", "17. 6. 2025", "6/17/25", "17/06/2025 10 15"),
        *("17 June 2025", "Tue, 17th of JUNE 2025", "June 17, 2025", "17-Jun-25", "17jun2025", "2025-Jun-17"),
        *("17. Juni 2025", "17 de junio de 2025", "interview_2025-06-17_b", "20250617T0905"),
    ],
)
def test_spellings_of_one_day_are_one_session(spelling):
    assert normalize(spelling) == ["2025-06-17"]


def test_spellings_of_one_label_are_one_session():
    assert set(normalize("Day 1", "day1", "DAY_01", "day-1 10:30", "Day 1 (afternoon)")) == {"day 1"}


def test_serial_times_of_one_day_are_one_session():
    assert set(normalize("45825", "45825.375", "45825,6042")) == {"45825"}


def test_distinct_labels_stay_distinct_and_normalization_is_idempotent():
    keys = normalize(
        "910306", "910307", "1-11", "11-1", "a", "b", "day 10", "day 1", "2025-06", "May", "Set 1", "1.2.3"
    )
    assert len(set(keys) - {"null"}) == len(keys)
    assert keys[0] == "910306"
    assert normalize(*keys) == keys


@pytest.mark.parametrize("session", ["05/06/2025", "5.6.2025", "05-06-25", "17 June", "9:30"])
def test_ambiguous_date_is_an_error_and_no_evidence(session):
    assert list(resolve_session_dates([session])[1]) == [session]
    assert normalize(session) == ["null"]


def test_unknown_session_is_null():
    assert set(normalize(None, "NA", "n/a", "Unknown", "?", "-")) == {"null"}


def test_field_order_is_inferred_only_from_consistent_dates():
    assert resolve_session_dates(["05/06/2025", "17/06/2025"]) == ({"05/06/2025": "2025-06-05"}, {})
    assert resolve_session_dates(["05/06/2025", "06/17/2025"]) == ({"05/06/2025": "2025-05-06"}, {})
    assert list(resolve_session_dates(["05/06/2025", "17/06/2025", "06/17/2025"])[1]) == ["05/06/2025"]
