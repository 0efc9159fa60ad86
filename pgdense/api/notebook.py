"""Show a run in a notebook."""

from collections.abc import Sequence
from decimal import Decimal
from html import escape

from pgdense.spec.layers import Columns

SHOWN_CLUSTERS = 10
_LONGEST_CELL = 80


def as_html(title: str, summary: Sequence[str], largest: Columns, clusters: int) -> str:
    # The class keeps MathJax from typesetting what lies between two dollar signs.
    parts = ['<div class="tex2jax_ignore mathjax_ignore">', f"<strong>{escape(title)}</strong>"]
    parts.append(f"<p>{'<br>'.join(map(escape, summary))}</p>")
    rows = list(zip(*(column.tolist() for column in largest.values()), strict=True))
    if rows:
        header = "".join(f"<th>{escape(name)}</th>" for name in largest)
        parts.append(f"<table><thead><tr>{header}</tr></thead><tbody>")
        parts += ["<tr>" + "".join(f"<td>{_cell(v)}</td>" for v in row) + "</tr>" for row in rows]
        parts.append("</tbody></table>")
        if clusters > len(rows):
            parts.append(f"<p>These are the {len(rows)} largest of {clusters:,} clusters.</p>")
    return "\n".join([*parts, "</div>"])


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    if isinstance(value, float | Decimal):
        number = float(value)
        text = f"{number:,.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:,.6g}"
    return escape(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}...")
