"""Rendering of Jinja templates to self-contained HTML, with autoescaping."""

import math
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from clicklr.reporting import formats
from clicklr.reporting.colors import HYPOTHESIS_COLORS

_FILTERS = (
    formats.capitalize_first,
    formats.escape_css_string,
    formats.format_count,
    formats.format_exact,
    formats.format_fixed,
    formats.format_length,
    formats.format_list,
    formats.format_lr,
    formats.format_percent,
    formats.format_range,
    formats.format_signed,
    formats.format_significant,
    formats.format_timestamp,
)


def _is_missing(value: float | None) -> bool:
    return value is None or math.isnan(value)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("clicklr.reporting"), autoescape=True, undefined=StrictUndefined
    )
    environment.globals["hypothesis_colors"] = HYPOTHESIS_COLORS
    environment.filters.update({function.__name__: function for function in _FILTERS})
    environment.tests["missing"] = _is_missing
    return environment


def render_page(template_name: str, **context: Any) -> bytes:
    """Render the template `template_name` with `context` as UTF-8."""
    # A file name in `context` can contain surrogate escapes, which UTF-8 cannot encode.
    return _get_environment().get_template(template_name).render(context).encode(errors="replace")
