"""Small pieces of HTML. Tints are translucent and styles inline, so that an output reads in both
themes, in an untrusted notebook and in an export. All text goes through `escape`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

from amnesia_check.run_secrets import hidden

RED, GREEN, BLUE, GREY = "220,60,50", "40,160,80", "50,130,230", "128,128,128"
CELL = "text-align:left;vertical-align:top;padding:3px 6px;max-width:none"
TABLE = "border-collapse:collapse;margin:0;font-size:13px;line-height:1.35;color:inherit"


@dataclass(frozen=True)
class Page:
    """An output with a plain form as well."""

    html: str
    text: str

    def _repr_html_(self) -> str:
        return as_text(self.html)

    def __repr__(self) -> str:
        return hidden(self.text)


def as_text(html: str) -> str:
    # Without these classes, MathJax would typeset whatever stands between two prices.
    return (
        '<div class="mathjax_ignore tex2jax_ignore" '
        f'style="line-height:1.4;overflow-wrap:anywhere">\n{hidden(html)}\n</div>'
    )


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


def prose(text: str) -> str:
    """Text in which `code` stands between backticks."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def banner(html: str, colour: str) -> str:
    style = f"border-left:4px solid rgb({colour});background-color:rgba({colour},0.12)"
    return f'<div style="{style};padding:6px 10px;margin:6px 0">{html}</div>'


def pre(text: str) -> str:
    style = f"white-space:pre-wrap;background-color:rgba({GREY},0.1);padding:8px;margin:4px 0"
    return f'<pre style="{style};font-size:12px;line-height:1.35">{escape(text)}</pre>'


def folded(title: str, html: str, is_open: bool = False) -> str:
    summary = f'<summary style="cursor:pointer">{escape(title)}</summary>'
    return f"<details{' open' * is_open}>{summary}{html}</details>"


def table(rows: Iterable[Mapping[str, object]]) -> Page:
    """Show dictionaries as a table, with their keys as its columns."""
    records = list(rows)
    columns = list(dict.fromkeys(column for record in records for column in record))
    lines = [list(map(str, columns))]
    lines += [[str(record.get(column, "")) for column in columns] for record in records]
    style = f"{CELL};overflow-wrap:break-word;border-bottom:1px solid rgba({GREY},0.35)"
    html = "\n".join(
        "<tr>" + "".join(f'<{tag} style="{style}">{escape(v)}</{tag}>' for v in line) + "</tr>"
        for tag, line in zip(["th", *["td"] * len(records)], lines, strict=True)
    )
    text = "\n".join(" | ".join(line) for line in lines)
    return Page(f'<table style="{TABLE};table-layout:auto">\n{html}\n</table>', text)
