"""One side of a formula: from the values of its factors to the columns of a model matrix.

All factors are evaluated on the whole frame, so a lag never skips a row. Only then is it known
which rows are incomplete, and the levels of a category are taken from the others.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._core.extras import require
from ..._core.types import Array
from ..._data.dates import Clock, require_same_clock
from ..._data.labels import Codes, Text, in_order, is_missing, label_at, sorted_levels
from ..._data.table import Table
from .factors import Factor, values_table
from .transforms import Category


class Values(NamedTuple):
    """What a factor gave, the same as a table, and the rows in which it is missing."""

    raw: Any
    table: Table
    missing: Array

    @staticmethod
    def of(code: str, raw: Any, m: int) -> Values:
        table = values_table(raw.labels if isinstance(raw, Category) else raw)
        table.name, table.vector = code, len(table.names) == 1
        if table.m != m:
            raise ValueError(f"the term {code} has {table.m} values, but data has {m} rows")
        return Values(raw, table, table.missing(range(len(table.names))))

    @property
    def is_column(self) -> bool:
        """Whether it is one plain column, which needs nothing of formulaic to name or encode it."""
        wrapped = isinstance(self.raw, Category | Mapping) or hasattr(self.raw, "__wrapped__")
        return not wrapped and len(getattr(self.raw, "shape", (0,))) == 1


class Side:
    """The terms on one side of the tilde."""

    def __init__(self, terms: Any, table: Table, scope: Mapping[str, Any]) -> None:
        self.terms = [term for term in terms if str(term) != "1"]
        self.intercept = len(self.terms) < len(terms)
        written = {f.expr: f for term in terms for f in term.factors if not _is_literal(f)}
        self.factors = [Factor(factor, table, scope) for factor in written.values()]
        self.inputs = list(dict.fromkeys(i.name for f in self.factors for i in f.inputs))
        self.levels: dict[str, Array] = {}  # of the factors that are categories
        self.clocks: dict[str, Clock] = {}  # of those that are times
        self.spec = _by_lookup(terms)  # After the first use, formulaic's record of the encoding.

    def sources(self, term: Any) -> set[str]:
        """The variables that one of the terms is a function of."""
        codes = {factor.expr for factor in term.factors}
        return {name for f in self.factors if f.code in codes for name in f.sources}

    def evaluate(self, table: Table, learn: bool = False) -> dict[str, Values]:
        return {
            f.code: Values.of(f.code, f.learn(table) if learn else f(table), table.m)
            for f in self.factors
        }

    def learn_levels(self, values: dict[str, Values], present: Array) -> None:
        """Settle which factors are categories, whatever types they have in later data."""
        for code, (raw, table, _) in values.items():
            if isinstance(raw, Category) and raw.levels is not None:
                self.levels[code] = np.fromiter(raw.levels, object)
            elif isinstance(raw, Category) or (values[code].is_column and table.is_text(0)):
                column = table.column(0)
                levels = sorted_levels(code, column, present)
                declared = column.categories(ordered=False) if isinstance(column, Text) else None
                self.levels[code] = in_order(levels, declared)
            elif clocks := table.clocks([0]):
                self.clocks[code] = clocks[0]

    def encode(self, values: dict[str, Values], present: Array) -> dict[str, Any]:
        """The named columns, without the intercept. Rows that are not present are NaN or unused."""
        exact = {}  # Main effects reach the fit as they are, so that nothing is rounded.
        for code, own in values.items():
            if own.is_column and code not in self.levels:
                dates = own.table.dates(0)
                if own.table.m:
                    require_same_clock(code, dates.clock if dates else None, self.clocks.get(code))
                exact[code] = own.table.numbers(0) if dates is None else dates
        main = {term.factors[0].expr for term in self.terms if len(term.factors) == 1} & set(exact)
        if len(main) == len(self.terms):
            return exact

        pandas, unknown = require("pandas", "formula"), np.zeros(len(present), bool)
        context: dict[str, Any] = {}
        for code, own in values.items():
            if code in self.levels:
                context[code], known = self._category(code, own, present)
                unknown |= ~known
            elif code in exact:
                numbers = own.table.numbers(0)
                context[code] = numbers if numbers.dtype.kind == "f" else numbers.astype(float)
            else:
                context[code] = _without_index(own.raw)
        with np.errstate(all="ignore"):
            matrix = self.spec.get_model_matrix(
                pandas.DataFrame(index=range(len(present))), context
            )
        self.spec, columns = matrix.model_spec, {}
        for name, column in matrix.items():
            if name in main:
                columns[name] = exact[name]
            elif name != "Intercept" or not self.intercept:
                column = column.to_numpy()
                columns[name] = np.where(unknown, np.nan, column) if unknown.any() else column
        return columns

    def _category(self, code: str, own: Values, present: Array) -> tuple[Any, Array]:
        """The factor with the levels of the fit, and the rows in which it has one of them."""
        pandas, levels = require("pandas", "formula"), self.levels[code]
        column = own.table.column(0)
        codes = Codes(column, levels)[:]
        for row in np.flatnonzero((codes < 0) & present & ~own.missing)[:1]:
            raise ValueError(
                f"{code} has the unseen level {label_at(column[:], row)!r} in row {row}; "
                f"the known levels are {levels[:20].tolist()}"
            )
        labels = pandas.Series(pandas.Categorical.from_codes(np.maximum(codes, 0), list(levels)))
        if isinstance(own.raw, Category):
            C = require("formulaic.transforms", "formula").C
            labels = C(labels, own.raw.contrasts, spans_intercept=own.raw.spans_intercept)
        return labels, codes >= 0

    def require_complete(self, table: Table, values: dict[str, Values], present: Array) -> None:
        """Name the first gap in a row that is present, by its column if that is where it starts."""
        for factor in self.factors:
            for row in np.flatnonzero(values[factor.code].missing & present)[:1]:
                culprit = f"the term {factor.code}"
                for name in reversed([column.name for column in factor.inputs]):
                    if is_missing(table.column(table.names.index(name))[row : row + 1])[0]:
                        culprit = f"data[{name!r}]"
                raise ValueError(f"{culprit} is missing in row {row}; see missing='drop'")


def _is_literal(factor: Any) -> bool:
    return bool(factor.eval_method.value == "literal")


def _without_index(raw: Any) -> Any:
    """Values of several columns, which formulaic would otherwise align with a new index."""
    return raw.reset_index(drop=True) if hasattr(raw, "reset_index") else raw


def _by_lookup(terms: Any) -> Any:
    """A model of the same terms, in which every factor is a name for values that are known."""
    formulaic, types = require("formulaic", "formula"), require("formulaic.parser.types", "formula")

    def renamed(factor: Any) -> Any:
        return factor if _is_literal(factor) else types.Factor(factor.expr, eval_method="lookup")

    same = formulaic.SimpleFormula([types.Term(map(renamed, term.factors)) for term in terms])
    return formulaic.ModelSpec(same, na_action="ignore")
