"""Normalization of session labels, so that two spellings of one occasion are never two sessions."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clicklr.schemas.cells import map_unique, match_pattern, to_text

# English, German, Dutch, French, Spanish, Italian and Portuguese, without accents.
_MONTH_NAMES = (
    "jan january januar janner januari janv janvier ene enero gen gennaio janeiro",
    "feb february februar februari fev fevr fevrier febrero febbraio fevereiro",
    "mar march marz maerz mrz mrt maart mars marzo marco",
    "apr april avr avril abr abril aprile",
    "may mai mei mayo mag maggio maio",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august augustus aout ago agosto",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember decembre dic diciembre dicembre dezembro",
)
_MONTH_BY_NAME = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTH_BY_NAME)})(?![a-z])"
_DAY = r"(?<!\d)(?P<day>\d{1,2})(?!\d)(?:st|nd|rd|th|er)?"
_YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
_SHORT_YEAR = r"'?(?P<year>\d\d)(?!\d)"
_GAP = r"(?:[\s,./_-]|of|de)*"
_UNAMBIGUOUS_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}(?:[-/._ ]|\. |\s*[年년]\s*)(?P<month>\d{{1,2}})(?:[-/._ ]|\. |\s*[月월]\s*){_DAY}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)[t _-]\d{{4}}",
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}(?!\d)",
        rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}(?!\d)",
        rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}",
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_SHORT_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_SHORT_YEAR}",
    )
]
_NUMERIC_DATES = [
    re.compile(rf"(?<!\d){pattern}(?!\d)")
    for pattern in (
        r"(\d{1,2})(?:[-/._ ]|\. )(\d{1,2})(?:[-/._ ]|\. )((?:19|20)\d\d)",
        r"(\d{1,2})/(\d{1,2})/(\d\d)",
        r"(\d\d)[-.](\d\d)[-.](\d\d)",
    )
]
_DATES_WITHOUT_YEAR = [re.compile(rf"{_DAY}{_GAP}{_MONTH}\.?"), re.compile(rf"{_MONTH}{_GAP}{_DAY}")]
_MONTH_HOMONYMS = ("set", "out", "gen", "mag", "ago", "marco")
"""Without a year, "set 1" is a label."""

# These patterns are applied to whole columns by Arrow, whose syntax has no lookaround.
_CLOCK_TIME = r"(^|\D)\d{1,2}(?::\d\d(?::\d\d(?:\.\d+)?)?(?:\s*[ap]\.?m\b)?|h\d\d\b)"
_POSSIBLE_DATE = (
    rf"(?:^|[^a-z])(?:{'|'.join(_MONTH_BY_NAME)})(?:[^a-z]|$)"
    r"|\d[^\da-z]{1,3}\d{1,2}[^\da-z]{1,3}\d|\d{8}\D\d{4}"
)
_LABEL_SUBSTITUTIONS = (
    (r"(\d|\d.*[^a-z])(?:morning|afternoon|evening|[ap]\.?m\.?)\)?$", r"\1"),
    # A whole number saved as a float, or the serial number of a spreadsheet date with a time.
    (r"^(\d+)[.,]0$|^([3-6]\d{4})[.,]\d+$", r"\1\2"),
    (r"0*(\d+)", r" \1 "),
    (r"[\p{P}\s]+", " "),
)
_UNKNOWN_LABELS = frozenset(("na", "n a", "nan", "nat", "null", "none", "unknown", "missing", "tbc", "tbd"))


class _ParsedDate(NamedTuple):
    key: str | None = None
    date_by_order: dict[str, str] | None = None
    """For a numeric date with the year not in front: its ISO form under each valid field order."""
    error: str | None = None


def _format_date(year: str, month: str, day: str) -> str | None:
    full_year = int(year) if len(year) == 4 else int(year) + (1900 if int(year) > 68 else 2000)
    try:
        return date(full_year, _MONTH_BY_NAME.get(month) or int(month), int(day)).isoformat()
    except ValueError:
        return None


def _parse_numeric_date(text: str) -> dict[str, str]:
    for pattern in _NUMERIC_DATES:
        if match := pattern.search(text):
            first, second, third = match.groups()
            dates = {"dmy": _format_date(third, second, first), "mdy": _format_date(third, first, second)}
            if len(first) == len(third) == 2 and ("/" not in match[0] or not any(dates.values())):
                dates["ymd"] = _format_date(first, second, third)
            return {order: iso_date for order, iso_date in dates.items() if iso_date}
    return {}


def _parse_date(text: str) -> _ParsedDate:
    # The year of "04/03/2026 10 15" must not be read as the start of a date.
    date_by_order = _parse_numeric_date(text)
    numeric_match = _NUMERIC_DATES[0].search(text) if date_by_order else None
    for pattern in _UNAMBIGUOUS_DATES:
        match = pattern.search(text)
        if not match or (numeric_match and numeric_match.start() < match.start()):
            continue
        if iso_date := _format_date(match["year"], match["month"], match["day"]):
            return _ParsedDate(iso_date)
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES_WITHOUT_YEAR)), None)
    if match and match["month"] not in _MONTH_HOMONYMS:
        return _ParsedDate(error="is an ambiguous date: it has no year")
    return _ParsedDate(date_by_order=date_by_order)


def _parse_dates(texts: pd.Series) -> pd.DataFrame:
    """Return the `key`, `error` and `is_inferred` of the dates among the distinct `texts`, indexed by text.

    The field order of numeric dates is inferred if all of them together allow only one.
    """
    parsed = {
        text: _parse_date(text) for text in texts[match_pattern(texts, f".*(?:{_POSSIBLE_DATE}).*")].tolist()
    }
    numeric_dates = [item.date_by_order for item in parsed.values() if item.date_by_order]
    common_orders = {"dmy", "mdy", "ymd"}.intersection(*numeric_dates)
    rows = []
    for key, date_by_order, error in parsed.values():
        if not date_by_order:
            rows.append((key, error, False))
            continue
        dates = sorted({date_by_order[order] for order in common_orders or date_by_order})
        if len(dates) == 1:
            rows.append((dates[0], None, len(set(date_by_order.values())) > 1))
        else:
            rows.append((None, f"is an ambiguous date: it may be {' or '.join(dates)}", False))
    table = pd.DataFrame(rows, pd.Index(list(parsed), dtype="str"), ["key", "error", "is_inferred"])
    return table.astype({"key": "str", "error": "str", "is_inferred": bool})


def _substitute_pattern(text: pd.Series, pattern: str, replacement: str) -> pd.Series:
    result = pc.replace_substring_regex(pa.array(text, pa.large_string()), pattern, replacement)
    return pd.Series(result, text.index, "str")


def _fold_unicode(text: str) -> str:
    """Remove the case and the accents of `text`, and replace its dashes with hyphens."""
    without_accents = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFC", without_accents))


def _normalize_labels(text: pd.Series) -> pd.Series:
    for pattern, replacement in _LABEL_SUBSTITUTIONS:
        text = _substitute_pattern(text, pattern, replacement)
    text = text.str.strip()
    return text.mask(text.isin(("", *_UNKNOWN_LABELS)))


def _parse_sessions(sessions: pd.Series) -> pd.DataFrame:
    """Return the `text` without case and time, and the date columns of `_parse_dates`, of each session."""
    sessions = sessions.fillna("").reset_index(drop=True)
    folded = sessions.str.lower()
    if not (is_ascii := sessions.str.isascii()).all():
        folded = folded.where(is_ascii, sessions[~is_ascii].map(_fold_unicode))
    text = _substitute_pattern(folded, _CLOCK_TIME, r"\1 ").str.strip()
    dates = _parse_dates(text.drop_duplicates())
    parsed = text.to_frame("text").join(dates, on="text")
    is_time = (text == "") & (folded != "")
    return parsed.assign(error=parsed["error"].mask(is_time, "is a time without a date"))


def normalize_sessions(sessions: pd.Series) -> pd.Series:
    """Map `sessions` to keys that are equal for one calendar day, or for two spellings of one label.

    A label that contains a date becomes that date in ISO form. An ambiguous date and a label such as
    "unknown" become null, since they are no evidence that two recordings are from different occasions.
    """

    def normalize_unique(unique_sessions: pd.Series) -> pd.Series:
        parsed = _parse_sessions(unique_sessions)
        is_label = parsed["key"].isna() & parsed["error"].isna()
        return parsed["key"].fillna(_normalize_labels(parsed["text"][is_label]))

    sessions = to_text(sessions)
    return sessions if sessions.isna().all() else map_unique(sessions, normalize_unique)


def resolve_session_dates(sessions: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Check the distinct `sessions` of one file.

    Return the ISO form of each date whose meaning depends on the other `sessions`, which must be stored in
    that form, and the reason why each invalid session is invalid.
    """
    labels = pd.Series(sessions, dtype="str")
    # Only a label with a clock time or the shape of a date can be ambiguous.
    pattern = rf".*(?:{_POSSIBLE_DATE}|\d[:h]\d|[^ -~]).*"
    is_candidate = match_pattern(labels, pattern, ignore_case=True)
    if not is_candidate.any():
        return {}, {}
    parsed = _parse_sessions(labels[is_candidate]).set_axis(labels[is_candidate])
    return parsed["key"][parsed["is_inferred"].eq(True)].to_dict(), parsed["error"].dropna().to_dict()
