"""Formatting of numbers and text for reports, plots and messages."""

import math
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

UNDEFINED = "–"
LOG10_LR_TOLERANCE = 1e-9
"""Stored log10 LRs have nine decimals; this tolerance prevents an LR of 30 from being treated as 29."""
_SUPERSCRIPT_TABLE = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _substitute_math_symbols(text: str) -> str:
    return text.replace("inf", "∞").replace("-", "−")


def format_fixed(value: float | None, decimals: int = 3) -> str:
    """Format `value` with `decimals` decimal places; None and NaN give `UNDEFINED`."""
    if value is None or math.isnan(value):
        return UNDEFINED
    return _substitute_math_symbols(f"{value:z,.{decimals}f}")


def format_signed(value: float) -> str:
    """Format `value` with its sign and two decimal places."""
    return _substitute_math_symbols(f"{value:+z.2f}")


def format_exact(value: float) -> str:
    """Format `value`, such as a setting, without rounding."""
    return _substitute_math_symbols(f"{value:,.15g}")


def format_power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(_SUPERSCRIPT_TABLE)


def format_significant(value: float | None, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, in scientific notation if very large or small."""
    if value is None or not math.isfinite(value) or (value == int(value) and abs(value) < 1e6):
        return format_fixed(value, 0)
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -5 < int(exponent) < 6:
        return format_fixed(value, max(digits - 1 - int(exponent), 0))
    return f"{_substitute_math_symbols(mantissa)} × {format_power_of_ten(int(exponent))}"


def format_percent(proportion: float | None) -> str:
    """Format `proportion` as a percentage; only exactly 0 and 1 give 0% and 100%."""
    if proportion is None or math.isnan(proportion):
        return UNDEFINED
    if proportion in (0, 1):
        return f"{proportion:.0%}"
    if proportion < 0.001:
        return "<0.1%"
    return ">99.9%" if proportion > 0.999 else f"{proportion:.1%}"


def format_lr(log10_lr: float) -> str:
    """Format `log10_lr` as an LR with two digits, rounded towards 1; an LR below 1 is written as 1/x."""
    if math.isinf(log10_lr):
        return "∞" if log10_lr > 0 else "0"
    exponent, fraction = divmod(abs(log10_lr) + LOG10_LR_TOLERANCE, 1)
    mantissa = Decimal(math.floor(10 ** (1 + fraction))) / 10
    is_scientific = exponent >= 7
    if is_scientific:
        magnitude = f"{mantissa} × {format_power_of_ten(int(exponent))}"
    else:
        magnitude = f"{mantissa.scaleb(int(exponent)).normalize():,f}"
    if log10_lr > 0 or magnitude == "1":
        return magnitude
    return f"1/({magnitude})" if is_scientific else f"1/{magnitude}"


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_length(length: float, unit: str) -> str:
    """Format `length` in `unit`, "word" or "minute"; a part minute is given in seconds."""
    if unit != "minute":
        return format_count(int(length), unit)
    minutes, seconds = divmod(math.floor(length * 60 + 0.01), 60)
    if not seconds:
        return format_count(minutes, unit)
    return f"{format_count(minutes, unit)} {seconds} s" if minutes else f"{seconds} s"


def format_list(items: Iterable[object], conjunction: str = "and") -> str:
    """Join `items` with commas and a final `conjunction`; no items give "none"."""
    *leading, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_range(limits: tuple[int, int]) -> str:
    """Format `limits` as "low to high", or as one number if they are equal."""
    low, high = limits
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def format_timestamp(iso_timestamp: str) -> str:
    timestamp = datetime.fromisoformat(iso_timestamp)
    return f"{timestamp.day} {timestamp:%B %Y, %H:%M %Z}".strip()


def capitalize_first(text: str) -> str:
    """Uppercase the first character of `text`; unlike `str.capitalize`, leave the rest unchanged."""
    return text[:1].upper() + text[1:]


def escape_css_string(text: str) -> str:
    """Escape `text` for a quoted CSS string, in which HTML entities are not decoded."""
    return "".join(character if character.isalnum() else f"\\{ord(character):06x}" for character in text)
