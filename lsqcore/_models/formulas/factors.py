"""One factor of a formula, evaluated by formulaic on the whole frame."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._core.types import Array
from ..._data.dates import Dates
from ..._data.frames import is_instance
from ..._data.labels import Text, is_missing
from ..._data.table import Table
from .expressions import Expression, without_overflow
from .inputs import Input, Scope, align, fingerprint, is_row_variable
from .transforms import Category, transforms

# Values on a few rows count as those on the whole frame if they agree to this share of the largest.
PROBE_TOLERANCE = 1e-9
PROBE_ROWS = 256


class Reach(Enum):
    """The rows that the value of a factor in one row depends on."""

    ROW = "that row"
    NEIGHBOURS = "some near it, as for a lag; where they are absent the value is missing"
    FRAME = "all of them, as for x - x.mean(), so that it means something else on other data"


class Factor:
    """A name or a Python expression in a formula, with all that it learned from the fitted data."""

    def __init__(self, factor: Any, table: Table, scope: Mapping[str, Any]) -> None:
        self.code: str = factor.expr
        self.is_name = factor.eval_method.value == "lookup"
        expression = Expression.of_name(self.code) if self.is_name else Expression.of(self.code)
        self.inputs = [Input.of(table, n) for n in table.names if n in expression.values]
        others = expression.values - {column.name for column in self.inputs}
        functions = {n for n in expression.functions if callable(scope.get(n))}
        self.scope = Scope.of(others | functions, scope) if others or functions else Scope()
        if self.is_name and not self.inputs:
            if not self.scope:
                raise ValueError(f"data has no column {self.code!r}; it has {table.names}")
            value = self.scope[self.code]
            self.scope[self.code] = np.asarray(value) if isinstance(value, list | tuple) else value
        self.outside = [n for n, value in self.scope.items() if is_row_variable(value, table.m)]
        self.is_plain = expression.plain and not functions
        self.is_lag = expression.shifts or "lag" in expression.functions - functions
        variables = {*(column.name for column in self.inputs), *self.outside}
        # What its value in a row is a function of. A lag counts as a variable of its own.
        self.sources = {self.code} if expression.looks_elsewhere or not variables else variables
        self.is_category = self.code.startswith(("C(", "hashed("))  # Labels keep their type.
        self.safe_code = "" if self.is_name else without_overflow(self.code, self.is_category)
        self.state: dict[str, Any] = {}  # of formulaic's transforms
        self.reach, self.fitted = Reach.ROW, b""

    def learn(self, table: Table) -> Any:
        """The values for the data that is being fitted."""
        if (values := self._look_up(table)) is not None:
            return values
        frame, scope = self._arguments(table)
        values = self._evaluate(frame, scope, self.state)
        if not self.is_plain:
            self.reach = self._probe(frame, scope, values)
        if self.reach is Reach.FRAME:
            self.fitted = fingerprint(frame)
        return values

    def __call__(self, table: Table) -> Any:
        """The values for later data."""
        if (values := self._look_up(table)) is not None:
            return values
        frame, scope = self._arguments(table)
        if self.reach is Reach.FRAME and fingerprint(frame) != self.fitted:
            raise ValueError(
                f"the term {self.code} depends on the whole frame, so on other data it would mean "
                "something else; use a transform that remembers, such as center(x) or scale(x), "
                "write the number itself, or make the term a column"
            )
        return self._evaluate(frame, scope, copy.deepcopy(self.state))

    def _look_up(self, table: Table) -> Any:
        """The values of a name, or of C() around a column of plain labels; otherwise None."""
        if not self.is_name:
            is_bare = self.is_plain and self.inputs and self.code == f"C({self.inputs[0].name})"
            return self.inputs[0].as_category(table) if is_bare else None
        if self.code in table.names:
            return table.column(table.names.index(self.code))
        if self.inputs:
            raise ValueError(f"{table.name} has no column {self.code!r}; it has {table.names}")
        frame, scope = self._arguments(table)
        return align(self.code, scope[self.code], frame.index)

    def _arguments(self, table: Table) -> tuple[Any, dict[str, Any]]:
        """The factor's columns as a pandas frame with the data's index, and its other variables."""
        pandas, scope, index = require("pandas", "formula"), dict(self.scope), table.row_index
        names = [column.name for column in self.inputs]
        own = table.aligned(names, True, range(len(names)))
        columns = {column.name: column.read(own, self.is_category) for column in self.inputs}
        for name in self.outside:
            if name in table.names:
                columns[name] = Input.of(table, name).read(table, self.is_category)
                del scope[name]
            elif len(scope[name]) != table.m:
                raise ValueError(f"data has no column {name!r}; it has {table.names}")
            elif is_instance(scope[name], "pandas", "Series", "DataFrame"):
                index = scope[name].index if index is None else index
                if index.isin(scope[name].index).all():  # Otherwise it may be a table to look in.
                    scope[name] = align(name, scope[name], index)
        index = pandas.RangeIndex(table.m) if index is None else index
        return pandas.DataFrame(columns, index, copy=False), scope

    def _evaluate(self, frame: Any, scope: dict[str, Any], state: dict[str, Any]) -> Any:
        """formulaic runs the expression, and its transforms keep what they learn in `state`."""
        formulaic = require("formulaic.utils.stateful_transforms", "formula")
        layers = require("formulaic.utils.layered_mapping", "formula").LayeredMapping
        variables = layers(layers(dict(frame.items()), name="data"), scope, transforms())
        try:
            with np.errstate(all="ignore"):
                values = formulaic.stateful_eval(self.safe_code, variables, None, state, None)
        except Exception as error:
            raise ValueError(
                f"cannot evaluate {self.code}: {type(error).__name__}: {error}"
            ) from error
        if isinstance(values, Category):
            return values._replace(labels=align(self.code, values.labels, frame.index))
        return align(self.code, values, frame.index)

    def _probe(self, frame: Any, scope: dict[str, Any], values: Any) -> Reach:
        """Evaluate on some runs of rows alone, and see whether their values change."""
        m, whole, centres = len(frame), _comparable(values), _telling_rows(frame)
        short = [slice(0, 2), slice(m - 1, m), slice(m // 2, m // 2 + PROBE_ROWS)] if m else []
        short += [slice(max(row - 1, 0), row + 2) for row in centres]
        reach = self._compare(frame, scope, whole, short)
        if reach is not Reach.NEIGHBOURS:
            return reach
        # A long window may have hidden the rest of the term, so long runs are tried too.
        long = [slice(row + 1, m) if 2 * row < m else slice(0, row) for row in {0, *centres}]
        hidden = self._compare(frame, scope, whole, long) is Reach.FRAME
        return Reach.FRAME if hidden else reach

    def _compare(
        self, frame: Any, scope: dict[str, Any], whole: list[Array], runs: list[slice]
    ) -> Reach:
        reach = Reach.ROW
        for rows in runs:
            few = {name: getattr(scope[name], "iloc", scope[name])[rows] for name in self.outside}
            try:
                alone = self._evaluate(frame.iloc[rows], scope | few, copy.deepcopy(self.state))
                found = _comparable(alone)
            except ValueError:
                return Reach.FRAME
            if len(found) != len(whole):
                return Reach.FRAME
            for column, own in zip(whole, found, strict=True):
                if len(own) != len(column[rows]) or not _agree(column, rows, own):
                    return Reach.FRAME
                if (is_missing(own) & ~is_missing(column[rows])).any():
                    reach = Reach.NEIGHBOURS
        return reach


def _telling_rows(frame: Any) -> list[int]:
    """Those with the extremes and the first gap of each column."""
    centres = set()
    for _, column in frame.items():
        gaps = column.isna().to_numpy()
        centres.update(np.flatnonzero(gaps)[:1].tolist())
        if column.dtype.kind in "fiumM" and not gaps.all():
            centres.update((int(column.argmin()), int(column.argmax())))
    return sorted(centres)


def _comparable(values: Any) -> list[Array]:
    """The values of a factor as plain columns."""
    values = values.labels if isinstance(values, Category) else values
    table = values_table(values)
    return [table.column(j)[:] for j in range(len(table.names))]


def values_table(values: Any) -> Table:
    """The values of a factor, of one column or of several, without formulaic's wrapper."""
    values = getattr(values, "__wrapped__", values)
    if isinstance(values, Mapping):
        values = {key: v for key, v in values.items() if not str(key).startswith("__")}
    elif isinstance(values, Text | Dates):
        values = {"x": values}
    return Table("the term", values)


def _agree(column: Array, rows: slice, alone: Array) -> bool:
    known = ~is_missing(alone)
    expected, found = column[rows][known], alone[known]
    if column.dtype.kind != "f" or alone.dtype.kind != "f":
        return bool(not is_missing(expected).any() and (expected == found).all())
    size = np.max(abs(expected), where=np.isfinite(expected), initial=0)
    return bool(np.isclose(found, expected, 0, PROBE_TOLERANCE * size).all())
