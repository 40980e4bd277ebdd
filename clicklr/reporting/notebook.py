"""HTML summaries of results, for Jupyter's `_repr_html_`."""

from collections.abc import Iterable, Mapping
from html import escape

lazy import pandas as pd

from clicklr.reporting.formats import format_lr, format_percent
from clicklr.schemas.run_manifest import Headline

_CELL_STYLE = 'style="text-align:left"'


def describe_headline(headline: Headline) -> dict[str, str]:
    """Format `headline` as the `values` of `render_summary`."""
    return {
        "Model": headline.model,
        "Cllr": f"{headline.cllr:.3f} ({headline.cllr_low:.3f} to {headline.cllr_high:.3f})",
        "Range of LRs": " to ".join(map(format_lr, headline.bounds)),
        "Misleading same-speaker LRs": format_percent(headline.misleading_same),
        "Misleading different-speaker LRs": format_percent(headline.misleading_different),
    }


def render_summary(
    title: str, values: Mapping[str, object], notes: Iterable[str] = (), table: pd.DataFrame | None = None
) -> str:
    """Render `title`, a row for each of `values`, a list of `notes` and `table`, with all text escaped."""
    rows = "".join(
        f"<tr><th {_CELL_STYLE}>{escape(label)}</th><td {_CELL_STYLE}>{escape(str(value))}</td></tr>"
        for label, value in values.items()
    )
    parts = [f"<p><b>{escape(title)}</b></p>", f"<table>{rows}</table>"]
    if items := "".join(f"<li>{escape(note)}</li>" for note in notes):
        parts.append(f"<ul>{items}</ul>")
    if table is not None:
        parts.append(table.to_html(float_format="{:.3f}".format, max_rows=20, border=0))
    return "\n".join(parts)
