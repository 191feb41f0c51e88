"""Tables of results, as plain text and as HTML."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from .record import Record


class Table(NamedTuple):
    """What a report is made of. The heading has one line or none."""

    heading: list[str]
    cells: list[list[str]]
    notes: list[str]

    def html(self) -> str:
        body = "".join(
            "<tr>"
            + "".join(_tag("td" if i and j else "th", v) for j, v in enumerate(row))
            + "</tr>"
            for i, row in enumerate(self.cells)
        )
        paragraphs = "".join(_tag("p", note) for note in self.notes)
        caption = "".join(_tag("caption", text) for text in self.heading)
        return f"<table>{caption}{body}</table>{paragraphs}"


class Report(str):
    """Text that shows as itself at the prompt, and as a table in a notebook."""

    _tables: list[Table]

    @classmethod
    def of(
        cls, title: str, header: Sequence[Any], rows: Sequence[Sequence[Any]], notes: Sequence[str]
    ) -> Self:
        cells = [list(map(cell, row)) for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in cells
        ]
        heading = [cell(title)] if title else []
        report = cls("\n".join([*heading, *lines, *map(cell, notes)]))
        report._tables = [Table(heading, cells, list(notes))]
        return report

    @classmethod
    def stack(cls, parts: Sequence[Report]) -> Self:
        report = cls("\n\n".join(parts))
        report._tables = [table for part in parts for table in part._tables]
        return report

    @property
    def html(self) -> str:
        return "".join(table.html() for table in self._tables)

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
    text = str(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def _tag(name: str, text: str) -> str:
    # A notebook would typeset what lies between two dollar signs in one tag.
    return f"<{name}>{html.escape(text.rstrip()).replace('$', '<span>$</span>')}</{name}>"
