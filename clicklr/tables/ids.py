"""Normalization of ids, to detect two spellings of one id."""

import re
import unicodedata
from decimal import Decimal

lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

lazy from clicklr.schemas.cells import map_unique

IGNORED_ID_DIFFERENCES = "case, spaces, punctuation, leading zeros or number format"
"""What `normalize_id` removes, for messages."""

_MIN_VECTORIZED_ID_COUNT = 100
_SEPARATORS = "_.,:/#'’\u2010-\u2015"
_GROUPED_INTEGER = r"[1-9][0-9]{0,2}(?:,[0-9]{3})+"
_REAL_NUMBER = r"\+?[0-9]+(?:[.,][0-9]+)?(?:e[+-]?[0-9]{1,2})?"
# Applied in order, by `re` to one id and by Arrow to a column, so they use the syntax that both support.
_SUBSTITUTIONS = (
    (f"[-{_SEPARATORS}]{{2,}}|[{_SEPARATORS}]", "-"),
    # A separator is significant only between digits.
    ("(^|[^0-9])-", r"\1"),
    ("-([^0-9]|$)", r"\1"),
    ("(^|[^0-9])0+([0-9])", r"\1\2"),
    ("^0([^-])", r"\1"),
)


def normalize_id(text: str) -> str:
    """Remove the differences in `text` that typing and spreadsheets introduce. Only blank text gives "".

    "A1", "a 1" and "A-01" are equal, and so are "7", "007" and "7.0". "1-11" and "11-1" are not.
    """
    # casefold() expands "İ" to "i" and a combining dot, whereas Turkish lower case is a bare "i".
    key = compact = "".join(unicodedata.normalize("NFKC", text).casefold().split()).replace("i\u0307", "i")
    if re.fullmatch(_GROUPED_INTEGER, key):
        key = key.replace(",", "")
    elif re.fullmatch(_REAL_NUMBER, key):
        key = f"{Decimal(key.replace(',', '.')):f}"
        key = key.rstrip("0").rstrip(".") if "." in key else key
    for pattern, replacement in _SUBSTITUTIONS:
        key = re.sub(pattern, replacement, key)
    return key or compact


def _normalize_unique_ids(ids: pd.Series) -> pd.Series:
    if len(ids) < _MIN_VECTORIZED_ID_COUNT:
        return pd.Series(
            [normalize_id(text) if pd.notna(text) else None for text in ids.tolist()], ids.index, "str"
        )
    # For an integer, or an ASCII id that starts with a letter, only case and the substitutions matter.
    is_simple = ids.str.fullmatch("[A-Za-z][ -~]*|[0-9]+")
    keys = pa.array(ids.where(is_simple).str.lower().str.replace(" ", "", regex=False), pa.large_string())
    for pattern, replacement in _SUBSTITUTIONS:
        if pc.any(pc.match_substring_regex(keys, pattern)).as_py():  # Matching is several times as fast.
            keys = pc.replace_substring_regex(keys, pattern, replacement)
    other_keys = ids[~is_simple].dropna().map(normalize_id).astype("str")
    return pd.Series(keys, ids.index, "str").fillna(other_keys)


def normalize_ids(ids: pd.Series) -> pd.Series:
    """Apply `normalize_id` to each element of `ids`, preserving nulls."""
    return map_unique(ids.astype("str"), _normalize_unique_ids)


def normalize_format_1_ids(ids: pd.Series) -> pd.Series:
    """Normalize `ids` as release 0.1.0 did, to look up the `resembling` hashes that it stored.

    Those hashes cannot be migrated, because an erased id is unknown. Use `normalize_ids` for anything else.
    """
    return ids.str.lower().str.replace(" ", "", regex=False).str.lstrip("0")
