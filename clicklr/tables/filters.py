"""Selection of recordings by attribute values, lists of values and ranges."""

import re
from collections.abc import Container, Iterable, Sequence

lazy import pandas as pd

from clicklr.schemas.errors import InputError
from clicklr.schemas.settings import AttributeFilter

MAX_GROUP_COUNT = 12
"""An attribute with more distinct values is treated as an identifier or a measurement, not a grouping."""
MIN_GROUP_SPEAKERS = 5
"""A smaller group could be identified by its attribute value, and is too small for a statistic."""
_NON_ATTRIBUTE_COLUMNS = ("speaker", "recording", "minutes", "version")
_MIN_SHOWN_RECORDINGS = 3
"""No table shows an attribute value that fewer recordings have."""
_MAX_ID_WORDS = 6
_WORD_PATTERN = re.compile(r"[^\W_]+")
_RANGE_PATTERN = re.compile(r"(.*?)\s*\.\.\s*(.*)|([\d.]+)\s*[-:]\s*([\d.]+)")


def parse_filter(expressions: Iterable[str]) -> AttributeFilter:
    """Parse `expressions` such as "sex=female", "region=north,east" and "age=20..40"."""
    conditions: AttributeFilter = {}
    for expression in expressions:
        column, _, values = (part.strip() for part in expression.partition("="))
        if not column or not values:
            raise InputError(
                f'`where=` must be COLUMN=VALUE, COLUMN=A,B or COLUMN=LOW..HIGH; got "{expression}".',
                code="invalid_filter",
            )
        conditions[column] = conditions.get(column, ()) + tuple(value.strip() for value in values.split(","))
    return conditions


def format_filter(conditions: AttributeFilter) -> str:
    """Format `conditions` as a clause, such as "sex is female and region is north or east"."""
    return " and ".join(f"{column} is {' or '.join(values)}" for column, values in conditions.items())


def list_attributes(recordings: pd.DataFrame) -> list[str]:
    """List the attribute columns of `recordings` that have at least one value."""
    return [
        name
        for name in recordings.columns
        if name not in _NON_ATTRIBUTE_COLUMNS and recordings[name].notna().any()
    ]


def has_speaker_id(value: str, folded_ids: Container[str]) -> bool:
    """Return whether `value`, or a sequence of its words, is one of the casefolded `folded_ids`.

    A match of one or two characters, such as "F" or "7", is taken to be a coincidence.
    """
    text = value.casefold().strip()
    words = list(_WORD_PATTERN.finditer(text))
    candidates = (
        text[first.start() : last.end()]
        for index, first in enumerate(words)
        for last in words[index : index + _MAX_ID_WORDS]
    )
    return any(len(candidate) > 2 and candidate in folded_ids for candidate in (text, *candidates))


def list_reportable_attributes(recordings: pd.DataFrame, speaker_ids: pd.Series) -> list[str]:
    """List the attributes of `recordings`, except the session and any that contains one of `speaker_ids`."""
    folded_ids = set(map(str.casefold, speaker_ids.unique().tolist()))
    attributes = []
    for name in list_attributes(recordings.drop(columns="session")):
        counts = recordings[name].value_counts()
        shown_values = counts.index[counts >= _MIN_SHOWN_RECORDINGS]
        if not any(has_speaker_id(value, folded_ids) for value in shown_values):
            attributes.append(name)
    return attributes


def find_grouping_attributes(recordings: pd.DataFrame, attributes: Iterable[str]) -> AttributeFilter:
    """Return the values of those `attributes` that divide `recordings` into a few non-identifying groups."""
    values_by_attribute = {}
    for name in attributes:
        if name != "time_base" and recordings[name].nunique() <= MAX_GROUP_COUNT:
            speaker_counts = recordings.groupby(name)["speaker"].nunique()
            if speaker_counts.min() >= MIN_GROUP_SPEAKERS:
                values_by_attribute[name] = tuple(speaker_counts.index)
    return values_by_attribute


def find_attribute(recordings: pd.DataFrame, name: str) -> str | None:
    """Return the attribute column of `recordings` that equals `name`, ignoring case."""
    columns = (column for column in list_attributes(recordings) if column.casefold() == name.casefold())
    return next(columns, None)


def normalize_attribute_value(value: str | None) -> str:
    """Return the form of `value` in which attribute values are compared. None becomes ""."""
    return " ".join((value or "").casefold().split())


def _parse_number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _is_equal(left: str, right: str) -> bool:
    """Compare `left` and `right` as case-insensitive text, or else as numbers."""
    if left.strip().casefold() == right.strip().casefold():
        return True
    return _parse_number(left) is not None and _parse_number(left) == _parse_number(right)


def _is_ordered(low: str, high: str) -> bool:
    """Test `low` <= `high`, numerically or else as text (for ISO dates). An empty endpoint is unbounded."""
    if not low or not high:
        return True
    match _parse_number(low), _parse_number(high):
        case float(low_number), float(high_number):
            return low_number <= high_number
        case None, None:
            return low.casefold() <= high.casefold()
        case _:
            return False


def find_matching_values(values: Sequence[str], pattern: str) -> list[str]:
    """Return the `values` equal to `pattern` or, if there are none, those in its inclusive range."""
    equal_values = [value for value in values if _is_equal(value, pattern)]
    if equal_values or not (range_match := _RANGE_PATTERN.fullmatch(pattern)):
        return equal_values
    low, high = (endpoint for endpoint in range_match.groups() if endpoint is not None)
    return [value for value in values if _is_ordered(low, value) and _is_ordered(value, high)]


def match_column(column: pd.Series, patterns: Sequence[str]) -> pd.Series:
    """Return a mask of the cells of `column` that match any of `patterns`."""
    values = list(column.dropna().unique())
    return column.isin([value for pattern in patterns for value in find_matching_values(values, pattern)])
