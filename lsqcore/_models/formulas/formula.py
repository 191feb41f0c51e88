"""`formula`: formulaic builds the columns, and `regress` fits them."""

from __future__ import annotations

import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._core.types import Array, Data
from ..._data import checks
from ..._data.labels import Text
from ..._data.table import Table, as_column, require_same_index
from ..regression.fit import Fit
from ..regression.regress import regress
from ..regression.robust import Cluster


def formula(spec: str, data: Data, **options: Any) -> Fit:
    """Fit a model given by a formula such as ``"price ~ area + C(location)"``.

    The language is formulaic's, and the model matrix is built whole. Integers are computed with as
    floats, so powers do not overflow. No row is dropped unless ``missing="drop"``, and a level that
    was not seen in the fit raises an error.

    Parameters
    ----------
    spec : str
    data : data frame or mapping of columns
    **options
        Those of `regress`, but for `basis` and `intercept`. `weights`, and the ids of a `Cluster`,
        may be the name of a column.

    Returns
    -------
    Fit
        Its methods take data frames with the formula's columns.

    Examples
    --------
    >>> fit = lsq.formula("y ~ x + C(g)", {"y": [1, 3, 6, 8], "x": [0, 1, 2, 3], "g": list("aabb")})
    >>> fit.names, fit.params
    (('intercept', 'x', 'C(g)[T.b]'), array([1., 2., 1.]))
    """
    formulaic = require("formulaic", "formula")
    if unwanted := {"basis", "intercept"} & set(options):
        raise TypeError(f"formula takes no {unwanted.pop()}=; say it in the formula")
    table = _table(data)
    parsed = formulaic.Formula(spec, _context={"__formulaic_variables_available__": table.names})
    if not hasattr(parsed, "lhs"):
        raise ValueError(f"the formula needs a response on the left of '~', but is {spec!r}")
    if isinstance(parsed.lhs, tuple) or isinstance(parsed.rhs, tuple):
        raise ValueError(f"formulas of several parts, joined by '|', are not supported: {spec!r}")
    caller = sys._getframe(1)
    scope = {**caller.f_globals, **caller.f_locals}
    left, right = (Encoder(side, table, scope) for side in (parsed.lhs, parsed.rhs))

    weights, cov_type = options.pop("weights", None), options.pop("cov_type", "classical")
    ids = getattr(cov_type, "ids", None)
    require_same_index(data=data, weights=weights, ids=ids)
    weights, ids = (_column(name, v, table) for name, v in [("weights", weights), ("ids", ids)])
    checks.require_choice("missing", missing := options.get("missing", "raise"), ("raise", "drop"))
    right.lenient = left.lenient = missing == "drop"
    weights = checks.as_weights(weights, (table.m,))
    present = np.ones(table.m, bool) if weights is None else weights != 0
    if right.lenient:  # Rows go before formulaic learns levels and means from them.
        present &= ~right.missing(table)
        present &= ~np.all([table.missing([j]) for j in left.positions(table)], axis=0)

    X, y = right.learn(table, present), left.learn(table, present)
    responses = Table("y", y)
    responses.vector = len(y) == 1
    if weights is None and not present.all():
        weights = present
    cov_type = cov_type if ids is None else Cluster(ids)
    options |= {"intercept": right.intercept, "weights": weights, "cov_type": cov_type}
    return replace(regress(X or np.empty((table.m, 0)), responses, **options), _encoder=right)


def _table(data: Data) -> Table:
    table = Table("data", data)
    if not table.named:
        raise TypeError("data must be a data frame, or a mapping from names to columns")
    return table


def _column(name: str, value: Data, table: Table) -> Any:
    if not isinstance(value, str):
        return None if value is None else as_column(name, value)[:]
    return table.aligned([value], True, [0]).column(0)[:]


def _variables(factor: Any, columns: list[str]) -> set[str]:
    """The names that a factor of the formula refers to."""
    if factor.eval_method.value != "python":
        return {factor.expr} if factor.eval_method.value == "lookup" else set()
    aliases: dict[str, str] = {}
    code = require("formulaic.utils.code", "formula").sanitize_variable_names(
        factor.expr, {}, aliases
    )
    found = require("formulaic.utils.variables", "formula").get_expression_variables(
        code, {}, aliases
    )
    quoted = {name for name in columns if f"Q({name!r})" in factor.expr}
    return quoted | {part for name in found for part in (str(name), name.partition(".")[0])}


def _order(column: Any) -> list[Any] | None:
    """The declared order of the categories of a pandas Categorical or a Polars Enum."""
    dtype = getattr(column.series.to_native(), "dtype", None) if isinstance(column, Text) else None
    declared = type(dtype).__name__ in ("CategoricalDtype", "Enum")
    return list(dtype.categories) if declared else None  # type: ignore[union-attr]


class Encoder:
    """One side of a formula, as a function from data to named columns."""

    def __init__(self, side: Any, table: Table, scope: dict[str, Any]) -> None:
        self.spec, self.lenient = side, False
        self.intercept = any(str(term) == "1" for term in side)
        # The columns that enter arithmetic, that C() wraps, and that stand for themselves.
        self.computed, wrapped, self.bare = set[str](), set[str](), set[str]()
        for term in side:
            for factor in term.factors:
                names = _variables(factor, table.names)
                lookup = factor.eval_method.value == "lookup"
                (
                    self.bare
                    if lookup
                    else wrapped
                    if factor.expr.startswith("C(")
                    else self.computed
                ).update(names)
                self.computed |= names if lookup and len(term.factors) > 1 else set()
        used = self.computed | wrapped | self.bare
        self.inputs = [name for name in table.names if name in used]
        self.context = {name: scope[name] for name in used - set(self.inputs) if name in scope}
        self.context = {name: value for name, value in self.context.items() if value is not np}
        # What is a category is settled now, whatever type it has in later data.
        columns = dict(zip(self.inputs, self.positions(table), strict=True))
        self.orders = {n: _order(table.column(j)) for n, j in columns.items() if table.is_text(j)}
        self.wrapped, self.levelled = wrapped, bool(wrapped or self.orders)

    def positions(self, table: Table) -> list[int]:
        return [table.names.index(name) for name in self.inputs]

    def missing(self, table: Table) -> Array:
        return table.missing(self.positions(table))

    def learn(self, table: Table, present: Array) -> dict[str, Array]:
        errors = require("formulaic.errors", "formula")
        try:
            return self._encode(table, present)
        except errors.FactorEvaluationError as error:
            raise ValueError(f"{error} The columns of data are {table.names}.") from None

    def __call__(self, data: Data) -> Any:
        table = _table(data).aligned(self.inputs, True, range(len(self.inputs)))
        return self._encode(table, np.ones(table.m, bool)) or np.empty((table.m, 0))

    def _column(self, table: Table, name: str, present: Array) -> Any:
        """The present rows of an input, in a form that formulaic reads safely."""
        pandas, j = require("pandas", "formula"), table.names.index(name)
        values = table.column(j)[:]
        if name in self.orders:
            values, order = pandas.Series(values[present], dtype=object), self.orders[name]
            if order is None:
                return values
            if not hasattr(self.spec, "encoder_state"):
                self.orders[name] = order = list(filter(set(values).__contains__, order))
            for level in set(values) - set(order):
                raise ValueError(f"data[{name!r}] has the unseen level {level!r}")
            return pandas.Categorical(values, order, ordered=True)
        if name in self.bare or values.dtype.kind not in "mM":
            values = table.numbers(j)
        values = values[present]
        if values.dtype.kind not in "iuf" or name not in self.computed:
            return values
        labels = name in self.wrapped and values.dtype.kind != "f" and (abs(values) >= 2**53).any()
        return values if labels else values.astype(np.float64)

    def _encode(self, table: Table, present: Array) -> dict[str, Array]:
        pandas, formulaic = require("pandas", "formula"), require("formulaic", "formula")
        for name, j in zip(self.inputs, self.positions(table), strict=True):
            lost = table.missing([j]) & present
            for row in np.flatnonzero(lost & (not self.lenient))[:1]:
                raise ValueError(f"data[{name!r}] is missing in row {row}; see missing='drop'")
            present = present & ~lost if hasattr(self.spec, "encoder_state") else present
        columns = {name: self._column(table, name, present) for name in self.inputs}
        frame = pandas.DataFrame(columns, index=range(int(present.sum())))
        unseen = require("formulaic.errors", "formula").DataMismatchWarning
        try:  # formulaic would only warn of an unseen level, and encode it as the baseline.
            with (
                np.errstate(all="ignore"),
                warnings.catch_warnings(action="error", category=unseen),
            ):
                matrix = formulaic.model_matrix(
                    self.spec, frame, context=self.context, na_action="ignore"
                )
        except unseen as warning:
            raise ValueError(
                f"data has the unseen level {str(warning).partition('{')[2].partition('}')[0]}"
            ) from None
        self.spec, result = matrix.model_spec, {}
        for name in matrix.columns:
            if name != "Intercept" or not self.intercept:
                values = np.asarray(matrix[name])
                if not present.all():
                    values, known = (
                        np.full(table.m, np.nan, np.result_type(values, np.float32)),
                        values,
                    )
                    values[present] = known
                result[name] = values
        return result
