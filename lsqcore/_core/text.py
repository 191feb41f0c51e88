"""Tables of results, as plain text and as HTML."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import Any, Self

from .record import Record


class Report(str):
    """Text that shows as itself at the prompt, and as a table in a notebook."""

    html: str

    @classmethod
    def of(
        cls, title: str, header: Sequence[Any], rows: Sequence[Sequence[Any]], notes: Sequence[str]
    ) -> Self:
        cells = [[cell(value) for value in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in cells
        ]
        heading = [cell(title)] if title else []
        report = cls("\n".join([*heading, *lines, *map(cell, notes)]))
        body = "".join(
            "<tr>"
            + "".join(_tag("td" if i and j else "th", v) for j, v in enumerate(row))
            + "</tr>"
            for i, row in enumerate(cells)
        )
        paragraphs = "".join(_tag("p", note) for note in notes)
        caption = "".join(_tag("caption", text) for text in heading)
        report.html = f"<table>{caption}{body}</table>{paragraphs}"
        return report

    @classmethod
    def stack(cls, parts: Sequence[Report]) -> Self:
        report = cls("\n\n".join(parts))
        report.html = "".join(part.html for part in parts)
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


class Tabulated(Record):
    """A result that shows as its `_report`."""

    def _report(self) -> Report:
        return Report.of(type(self).__name__, [""], [], [])

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report().html


def cell(value: Any) -> str:
    """A number to six digits, or text with its control characters spelled out."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.6g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _tag(name: str, text: str) -> str:
    # A notebook would typeset what lies between two dollar signs in one tag.
    return f"<{name}>{html.escape(text.rstrip()).replace('$', '<span>$</span>')}</{name}>"
