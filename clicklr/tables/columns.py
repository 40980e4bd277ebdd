"""Canonical column names of the input tables."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from clicklr.schemas.errors import InputError

KEY_COLUMNS = ("speaker", "recording", "coder", "session", "time_base")
"""The text columns that identify and describe a coding."""
LAYOUT_COLUMNS = (*KEY_COLUMNS, "minute")
UTTERANCE_COLUMNS = ("text", "start", "end")
SECONDS_PER_ROW = 60.0
"""The length of a row of counts that has no `seconds`."""

_NAME_BY_SYNONYM = {"subject": "speaker", "timebase": "time_base", "min": "minute"} | {
    f"{name}_id": name for name in ("speaker", "recording", "coder", "session")
}
# `RecordingSet.recordings` has computed columns with these names.
_RESERVED_NAMES = ("minutes", "version")


@lru_cache(maxsize=1024)  # The search for a header tries the same cells with each separator.
def normalize_column_name(header: str) -> str:
    """Convert `header` to lower case with "_" for spaces. Wide-layout headers become min.1, min.2, ..."""
    name = "_".join(unicodedata.normalize("NFKC", header).casefold().split())
    if match := re.fullmatch(r"min(?:ute)?[._-]*([0-9]{1,5})", name):
        return f"min.{int(match[1])}"
    return f"{name}_" if name in _RESERVED_NAMES else name


def normalize_value_columns(names: Iterable[str]) -> tuple[str, ...]:
    """Normalize and deduplicate the feature or measurement `names`, rejecting layout columns."""
    columns = tuple(dict.fromkeys(map(normalize_column_name, names)))
    for column in columns:
        if column in (*LAYOUT_COLUMNS, "seconds") or not column:
            raise InputError(
                f'The column "{column}" cannot be a feature or a measurement.', code="invalid_feature_name"
            )
    return columns


def map_column_names(headers: Sequence[str], column_mapping: Mapping[str, str]) -> list[str]:
    """Return the canonical name of each of `headers`. `column_mapping` is the `columns` setting."""
    name_by_header = {
        normalize_column_name(header): normalize_column_name(name) for name, header in column_mapping.items()
    }
    names = [name_by_header.get(name, name) for name in map(normalize_column_name, headers)]
    for synonym, name in _NAME_BY_SYNONYM.items():
        # In a wide table, "Min" means minimum.
        if synonym in names and name not in names and not (name == "minute" and list_wide_columns(names)):
            names[names.index(synonym)] = name
    return names


def parse_wide_minute(name: str) -> int:
    """Return the minute number of the wide-layout column `name`."""
    return int(name.removeprefix("min."))


def list_wide_columns(names: Iterable[str]) -> list[str]:
    """Return the wide-layout columns among `names`, in minute order."""
    return sorted((name for name in names if re.fullmatch(r"min\.[0-9]{1,5}", name)), key=parse_wide_minute)


def has_minute_columns(names: Sequence[str]) -> bool:
    return "minute" in names or bool(list_wide_columns(names))


def score_sample_header(names: Sequence[str]) -> int:
    """Score a row with the canonical `names` as the header of a sample or speaker table; 0 if it is none."""
    # A title row may consist of the single cell "Speaker".
    if sum(map(bool, names)) < 2 and not list_wide_columns(names):
        return int("text" in names)
    return ("speaker" in names) + 2 * (has_minute_columns(names) or "text" in names)
