"""One short account of a result, rendered as text or as HTML."""

import textwrap
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape

import numpy as np

from pca_accessor.arrays import Array

MOST_ROWS = 12
MOST_COLUMNS = 8
_LONGEST_LABEL = 44

# Only inherited and translucent colours, so that any theme shows through.
_STYLE = """<style>
.pca-result{font-size:13px;line-height:1.45;color:inherit;max-width:62em}
.pca-result .title{font-weight:600;font-size:15px;margin:0 0 .4em}
.pca-result .facts{display:grid;grid-template-columns:max-content 1fr;gap:.1em 1em}
.pca-result .key,.pca-result .caption{opacity:.72}
.pca-result .note{border-left:3px solid #e69f00;padding:.15em .7em;margin:.6em 0 0}
.pca-result .tables{display:flex;flex-wrap:wrap;gap:0 2.5em;align-items:flex-start}
.pca-result .tables>div{max-width:100%;overflow-x:auto}
.pca-result .caption{margin:.9em 0 .15em}
.pca-result table{border-collapse:collapse;border:0;margin:0;color:inherit;
table-layout:auto;width:auto;font-size:inherit;font-variant-numeric:tabular-nums}
.pca-result table tbody tr,.pca-result table tbody tr:nth-child(n){background:none}
.pca-result table th,.pca-result table td{padding:.15em .7em;border:0;
text-align:right;white-space:nowrap}
.pca-result table thead th{font-weight:600;border-bottom:1px solid #8888}
.pca-result table tbody th{font-weight:400;text-align:left;padding-left:0}
</style>"""


@dataclass
class Excerpt:
    """A small table. Each column has a format: "number", "share", "loading" or "count"."""

    caption: str
    rows: Sequence[Hashable]
    columns: Sequence[Hashable]
    values: Array
    formats: Sequence[str]

    def lines(self) -> Iterator[tuple[str, list[tuple[str, float, str]]]]:
        """Yield each row's label, and its cells' texts, values and formats."""
        for label, row in zip(self.rows, self.values.tolist(), strict=True):
            cells = zip(row, self.formats, strict=False)
            yield shorten(label), [(_format(x, kind), x, kind) for x, kind in cells]


@dataclass
class Report:
    """What a result says about itself."""

    title: str
    facts: dict[str, str]
    excerpts: list[Excerpt]
    notes: list[str] = field(default_factory=list)

    def text(self) -> str:
        """Render for a terminal."""
        width = max(map(len, self.facts)) + 3
        parts = [self.title]
        for key, fact in self.facts.items():
            lead = f"{key}:".ljust(width - 1)
            parts.append(
                textwrap.fill(fact, 88, initial_indent=lead, subsequent_indent=" " * len(lead))
            )
        parts += [textwrap.fill(f"Note: {note}", 88) for note in self.notes]
        for excerpt in self.excerpts:
            table = [["", *map(shorten, excerpt.columns)]]
            table += [[label, *(cell[0] for cell in cells)] for label, cells in excerpt.lines()]
            first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
            parts += ["", excerpt.caption]
            parts += [
                "  ".join([label.ljust(first), *map(str.rjust, cells, others, strict=False)])
                for label, *cells in table
            ]
        return "\n".join(parts)

    def html(self) -> str:
        """Render for a notebook. Every label is escaped, and hidden from MathJax."""
        facts = "".join(
            f"<span class='key'>{escape(key)}</span><span>{escape(fact)}</span>"
            for key, fact in self.facts.items()
        )
        notes = "".join(f"<div class='note'>{escape(note)}</div>" for note in self.notes)
        return (
            f"{_STYLE}<div class='pca-result tex2jax_ignore mathjax_ignore'>"
            f"<div class='title'>{escape(self.title)}</div><div class='facts'>{facts}</div>"
            f"{notes}<div class='tables'>{''.join(map(_html_table, self.excerpts))}</div></div>"
        )


def shorten(label: Hashable) -> str:
    """Return a label as one short line of text."""
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = " ".join(text.removesuffix(" 00:00:00").split())
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format(value: float, kind: str) -> str:
    if np.isnan(value):
        return "NaN"
    if kind == "number":
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:#.4g}".rstrip(".")
    return format(value, {"share": "z.1%", "loading": "z.3f", "count": ",.0f"}[kind])


def _html_table(excerpt: Excerpt) -> str:
    head = "".join(f"<th>{escape(shorten(label))}</th>" for label in excerpt.columns)
    largest = np.fmax.reduce(np.abs(excerpt.values), axis=None, initial=1e-300)
    body = "".join(
        f"<tr><th>{escape(label)}</th>"
        + "".join(f"<td{_shading(x, kind, largest)}>{text}</td>" for text, x, kind in cells)
        + "</tr>"
        for label, cells in excerpt.lines()
    )
    return (
        f"<div><div class='caption'>{escape(excerpt.caption)}</div><table><thead><tr><th></th>"
        f"{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def _shading(value: float, kind: str, largest: float) -> str:
    if kind == "loading" and not np.isnan(value):
        colour = "213,94,0" if value > 0 else "0,114,178"
        return f" style='background:rgba({colour},{0.4 * abs(value) / largest:.2f})'"
    if kind == "share" and value > 0:
        edge = f"{min(value, 1):.0%}"
        return f" style='background:linear-gradient(90deg,#8884 {edge},#0000 {edge})'"
    return ""
