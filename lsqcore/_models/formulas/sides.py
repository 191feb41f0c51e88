"""One side of a formula: from the values of its factors to the columns of a model matrix.

All factors are evaluated on the whole frame, so a lag never skips a row. Only then is it known
which rows are incomplete, and the levels of a category are taken from the others.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..._core import limits
from ..._core.threads import gather
from ..._core.types import Array, Indices
from ..._data.dates import Clock, require_same_clock
from ..._data.groupings import number_labels
from ..._data.labels import Codes, Text, encode, in_order, is_missing, label_at, sorted_levels
from ..._data.table import Table
from .coding import (
    Columns,
    FactorCoding,
    Product,
    category_columns,
    full_rank_products,
    is_literal,
    multiply,
    scale_of,
)
from .factors import Factor, values_table
from .transforms import Category


class Values(NamedTuple):
    """What a factor gave, the same as a table, and the rows in which it is missing."""

    raw: Any
    table: Table
    missing: Array
    is_column: bool  # whether it is one plain column, which formulaic need not name or code
    text: tuple[Array, Indices] | None  # its distinct labels and the rows' codes, if it is text

    @staticmethod
    def of(code: str, raw: Any, m: int) -> Values:
        table = values_table(raw.labels if isinstance(raw, Category) else raw)
        table.name, table.vector = code, len(table.names) == 1
        if table.m != m:
            raise ValueError(f"the term {code} has {table.m} values, but data has {m} rows")
        wrapped = isinstance(raw, Category | Mapping) or hasattr(raw, "__wrapped__")
        is_column = not wrapped and len(getattr(raw, "shape", (0,))) == 1
        text = _number_text(code, table.column(0)) if table.vector else None
        missing = table.missing(range(len(table.names))) if text is None else text[1] < 0
        return Values(raw, table, missing, is_column, text)

    def levels(self, present: Array) -> Array:
        """The sorted labels of the rows that are present."""
        if self.text is None:
            return sorted_levels(self.table.name, self.table.column(0), present)
        labels, codes = self.text
        return np.sort(labels[np.bincount(codes[present] + 1, minlength=len(labels) + 1)[1:] > 0])

    def positions(self, levels: Array) -> Indices:
        """The position of each row's label among some levels, or −1."""
        if self.text is None:
            return Codes(self.table.column(0), levels)[:]
        labels, codes = self.text
        return np.append(encode(labels, levels), -1)[codes]


def _number_text(name: str, column: Any) -> tuple[Array, Indices] | None:
    """Numbering strings once is much quicker than reading them as objects at every step."""
    if isinstance(column, Text) and len(column):
        with suppress(TypeError):  # Labels of mixed types matter only in the rows that stay.
            labels, codes = number_labels(name, column)
            if all(type(label) is str for label in labels):
                return labels, codes
    return None


class Side:
    """The terms on one side of the tilde."""

    def __init__(self, terms: Any, table: Table, scope: Mapping[str, Any]) -> None:
        self.written = terms
        self.terms = [
            term for term in terms if len(term.factors) > 1 or term.factors[0].expr != "1"
        ]
        self.intercept = len(self.terms) < len(terms)
        written = {f.expr: f for term in terms for f in term.factors if not is_literal(f)}
        self.factors = [Factor(factor, table, scope) for factor in written.values()]
        self.inputs = list(dict.fromkeys(i.name for f in self.factors for i in f.inputs))
        self.levels: dict[str, Array] = {}  # of the factors that are categories
        self.clocks: dict[str, Clock] = {}  # of those that are times
        self.products: list[list[Product]] = []  # for each term as it is `written`
        self.codings: dict[tuple[str, bool], FactorCoding] = {}
        self.names: list[list[str]] = []  # of the columns of each of those

    def sources(self, term: Any) -> set[str]:
        """The variables that one of the terms is a function of."""
        codes = {factor.expr for factor in term.factors}
        return {name for f in self.factors if f.code in codes for name in f.sources}

    def evaluate(self, table: Table, learn: bool = False) -> dict[str, Values]:
        raw = {f.code: f.learn(table) if learn else f(table) for f in self.factors}
        is_long = table.m > limits.MOST_CHUNK_ROWS
        values = gather(lambda code: Values.of(code, raw[code], table.m), list(raw), is_long)
        return dict(zip(raw, values, strict=True))

    def learn_levels(self, values: dict[str, Values], present: Array) -> None:
        """Settle which factors are categories, whatever types they have in later data."""
        for code, own in values.items():
            raw, table = own.raw, own.table
            if isinstance(raw, Category) and raw.levels is not None:
                self.levels[code] = np.fromiter(raw.levels, object)
            elif isinstance(raw, Category) or (own.is_column and table.is_text(0)):
                column = table.column(0)
                declared = column.categories(ordered=False) if isinstance(column, Text) else None
                self.levels[code] = in_order(own.levels(present), declared)
            elif clocks := table.clocks([0]):
                self.clocks[code] = clocks[0]
        spanning = {code for code, own in values.items() if self._spans_constant(code, own.raw)}
        codes = tuple(tuple(f.expr for f in t.factors if not is_literal(f)) for t in self.written)
        self.products = full_rank_products(codes, frozenset(spanning))

    def _spans_constant(self, code: str, raw: Any) -> bool:
        described = getattr(raw, "__formulaic_metadata__", raw)
        return bool(getattr(described, "spans_intercept", code in self.levels))

    def encode(self, values: dict[str, Values], present: Array) -> dict[str, Any]:
        """The named columns, without the intercept. Rows that are not present are NaN or unused."""
        positions = {code: self._positions(code, values[code], present) for code in self.levels}
        coded: dict[tuple[str, bool], Columns] = {}
        columns: dict[str, Any] = {}
        names = []
        for term, products in zip(self.written, self.products, strict=True):
            own: dict[str, Any] = {}
            for product in filter(None, products):
                for code, is_reduced in product.items() - coded.keys():
                    coded[code, is_reduced] = self._columns(
                        code, values[code], positions.get(code), is_reduced
                    )
                own |= multiply([coded[factor] for factor in product.items()], scale_of(term))
            if len(term.factors) == 1 and (code := term.factors[0].expr) in self.clocks:
                own[code] = values[code].table.dates(0) or own[code]  # Days would be rounded.
            columns |= own
            names.append(list(own))
        self.names = self.names or names
        return columns

    def _columns(
        self, code: str, own: Values, positions: Indices | None, is_reduced: bool
    ) -> Columns:
        """The columns of one factor."""
        if positions is not None:
            category = own.raw if isinstance(own.raw, Category) else Category(own.raw)
            columns = category_columns(code, category, self.levels[code], positions, is_reduced)
            if (unknown := positions < 0).any():
                return {name: np.where(unknown, np.nan, c) for name, c in columns.items()}
            return columns
        if not own.is_column:
            coding = self.codings.setdefault((code, is_reduced), FactorCoding(code, is_reduced))
            return coding.columns(own.raw, own.table.m)
        if own.table.m:
            dates = own.table.dates(0)
            require_same_clock(code, dates.clock if dates else None, self.clocks.get(code))
        return {code: own.table.numbers(0)}

    def _positions(self, code: str, own: Values, present: Array) -> Indices:
        """The position of each row's label among the levels of the fit, or −1."""
        column, levels = own.table.column(0), self.levels[code]
        positions = own.positions(levels)
        for row in np.flatnonzero((positions < 0) & present & ~own.missing)[:1]:
            raise ValueError(
                f"{code} has the unseen level {label_at(column[:], row)!r} in row {row}; "
                f"the known levels are {levels[:20].tolist()}"
            )
        return positions

    def require_complete(self, table: Table, values: dict[str, Values], present: Array) -> None:
        """Name the first gap in a row that is present, by its column if that is where it starts."""
        for factor in (f for f in self.factors if np.count_nonzero(values[f.code].missing)):
            for row in np.flatnonzero(values[factor.code].missing & present)[:1]:
                culprit = f"the term {factor.code}"
                for name in reversed([column.name for column in factor.inputs]):
                    if is_missing(table.column(table.names.index(name))[row : row + 1])[0]:
                        culprit = f"data[{name!r}]"
                raise ValueError(f"{culprit} is missing in row {row}; see missing='drop'")
