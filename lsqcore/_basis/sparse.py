"""Bases whose rows have few nonzero entries."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.capacity import require_room
from .._core.record import cached_property
from .._core.threads import slices
from .._core.types import Array, Data, Floats, Indices
from .._data.labels import Codes, encode, find_levels, is_missing, label_at
from .._data.table import Table
from .basis import Basis, Context, Term, as_domain, as_positions, as_width, clocks_of
from .integrals import curvature_root


class BandTerm(Term):
    """Columns that sum to one, so that the first is left out beside an intercept."""

    def __init__(self, j: int, names: list[str], key: Any, length: int, drop_first: bool) -> None:
        self.inputs, self.length, self.skip = [j], length, int(drop_first and bool(names))
        self.names, self._key = names[self.skip :], key
        self.width, self.count = len(self.names), len(names) - length + 1
        self.partitions = frozenset([(key, j)])

    @cached_property
    def keys(self) -> list[Any]:
        return [(self._key, self.inputs[0], self.skip + i) for i in range(self.width)]

    def column(self, table: Table) -> Any:
        return table.numbers(self.inputs[0])

    def locate(self, values: Any) -> tuple[Indices, Floats]:
        raise NotImplementedError

    def evaluate(self, keys: Indices, x: Floats) -> Floats:
        raise NotImplementedError

    def dense(self, table: Table) -> Floats:
        """All the rows, with their zeros."""
        keys, x = self.locate(self.column(table)[: table.m])
        return native.kernels.spread_entries(self.evaluate(keys, x), self.columns(keys), self.width)

    def columns(self, keys: Indices) -> Indices:
        return np.arange(-self.skip, self.length - self.skip)[:, None] + keys


class Spline(Basis):
    """B-splines. Beside an intercept the first is left out, as together they sum to one.

    Beyond the domain, the end pieces continue as polynomials.

    Parameters
    ----------
    knots : array_like, optional
        The interior knots, strictly inside the domain. Each repeat removes one derivative there.
    degree : int, default 3
    domain : (low, high), optional
        The boundary knots. By default they are the ends of the data. A `Gram` needs them.
    df : int, optional
        Instead of `knots`: the number of columns beside an intercept. There are then df − degree
        knots, at evenly spaced quantiles of the distinct values of the input. A `Gram` needs
        `knots`.

    Examples
    --------
    >>> x = np.arange(10)
    >>> lsq.regress(x, np.sin(x), basis=lsq.Spline(df=4)).names
    ('intercept', 'B1(x)', 'B2(x)', 'B3(x)', 'B4(x)')
    """

    parameters = ("knots", "degree", "domain", "df")
    df: int | None = None

    def __init__(
        self, knots: Data = None, degree: int = 3, domain: Data = None, *, df: int | None = None
    ) -> None:
        if (knots is None) == (df is None):
            raise TypeError("Spline takes knots or df" + ("" if df is None else ", not both"))
        if df is None and np.ndim(knots) == 0:
            raise TypeError(
                "knots must be a list of positions, such as np.linspace(a, b, 12)[1:-1]; "
                "for a number of columns, give df="
            )
        self.knots = None if knots is None else as_positions("knots", knots)
        if self.knots is not None:
            self.knots.sort()
        self.degree, self.domain = as_width("degree", degree), as_domain(domain)
        self.df = None if df is None else as_width("df", df)
        if self.df is not None and self.df < self.degree:
            raise ValueError(f"df must be at least the degree, {self.degree}, not {df}")
        self.clocks = clocks_of(knots, domain)

    def term(self, context: Context, j: int) -> Term:
        if self.knots is None:
            context.require_data(self, "give knots=[...] and domain=(low, high)")
        name, (low, high) = context.table.names[j], self.domain or context.span(self, j)
        knots = self._quantiles(context, j, low, high) if self.knots is None else self.knots
        least, most = native.kernels.extremes(knots)
        if not (low < high and low < least and most < high):
            raise ValueError(
                f"the knots of a Spline must lie strictly inside the range of {name}, which is "
                f"{low:g} to {high:g}; leave out the ends, or give a wider domain="
            )
        ends = self.degree + 1
        knots = np.array([low] * ends + knots.tolist() + [high] * ends)
        return BSplines(j, name, knots, self.degree, context.drop_first)

    def _quantiles(self, context: Context, j: int, low: float, high: float) -> Floats:
        """The interior knots for `df`, from the values that are present and in the domain."""
        assert self.df is not None
        x = context.table.numbers(j)
        distinct = np.unique(x if context.present is None else x[context.present]).astype(float)
        distinct = distinct[(low <= distinct) & (distinct <= high)]
        if len(distinct) < 2:
            context.table.require_finite([j], context.present)
            raise ValueError(
                f"{self!r} needs at least two distinct values of {context.table.names[j]}"
                + (" in its domain" if self.domain else "")
            )
        pieces = self.df - self.degree + 1
        below, remainder = np.divmod(np.arange(1, pieces) * (len(distinct) - 1), pieces)
        return distinct[below] + (distinct[below + 1] - distinct[below]) * (remainder / pieces)


@lru_cache(maxsize=32)
def _spline_names(name: str, count: int) -> list[str]:
    return [f"B{i}({name})" for i in range(count)]


class BSplines(BandTerm):
    def __init__(self, j: int, name: str, knots: Floats, degree: int, drop_first: bool) -> None:
        names = _spline_names(name, len(knots) - degree - 1)
        super().__init__(j, names, (knots.tobytes(), degree), degree + 1, drop_first)
        self.knots = knots

    def locate(self, values: Array) -> tuple[Indices, Floats]:
        x = values.astype(np.float64, copy=False)
        return native.kernels.intervals(x, self.knots[self.length : -self.length]), x

    def evaluate(self, keys: Indices, x: Floats) -> Floats:
        return native.kernels.bsplines(x, keys, self.knots, self.length - 1)

    def curvature(self) -> list[Floats]:
        degree = self.length - 1
        return [curvature_root(self.knots, degree)[:, self.skip :]] if degree >= 2 else []


class OneHot(Basis):
    """An indicator for each level of a category. Beside an intercept the first is left out.

    A level that is not known raises an error.

    Parameters
    ----------
    levels : sequence, optional
        The levels, in order. By default they are those in the data: sorted, or if they are ordered
        categories, in their own order. A `Gram` needs them.
    """

    parameters = ("levels",)

    def __init__(self, levels: Data = None) -> None:
        self.levels = None
        if levels is not None:
            if isinstance(levels, range):
                require_room(len(levels), len(levels))
            listed = list(levels.tolist() if _has_plain_items(levels) else levels)
            if isinstance(levels, str) or not listed or len(set(listed)) < len(listed):
                raise ValueError(f"levels must be a list of distinct labels, not {levels!r}")
            uniform = len(set(map(type, listed))) == 1 and not isinstance(listed[0], tuple)
            self.levels = np.array(listed) if uniform else np.fromiter(listed, object)

    def term(self, context: Context, j: int) -> Term:
        table, levels = context.table, self.levels
        if levels is None:
            context.require_data(self, "give levels=[...]")
            levels = find_levels(table.label(j), table.column(j), context.present)
        return Indicators(j, table.names[j], levels, context.drop_first)


def _has_plain_items(levels: Data) -> bool:
    """Whether `tolist` keeps the meaning of the labels. It can turn times into integers."""
    return isinstance(levels, np.ndarray) and levels.dtype.kind not in "mM"


class Indicators(BandTerm):
    def __init__(self, j: int, name: str, levels: Array, drop_first: bool) -> None:
        names = [f"{name}[{level}]" for level in levels]
        super().__init__(j, names, tuple(names), 1, drop_first)
        self.levels = levels

    @property
    def measured(self) -> list[int]:
        return []

    def column(self, table: Table) -> Any:
        return Codes(table.column(self.inputs[0]), self.levels)

    def locate(self, codes: Indices) -> tuple[Indices, Floats]:
        return np.maximum(codes, 0), np.where(codes < 0, np.nan, 1.0)

    def evaluate(self, keys: Indices, x: Floats) -> Floats:
        return x[:, None]

    def explain(self, table: Table, weights: Array | None) -> None:
        column, label = table.column(self.inputs[0]), table.label(self.inputs[0])
        for part in slices(table.m, limits.MOST_CHUNK_ROWS):
            values = column[part]
            unknown = (encode(values, self.levels) < 0) & (weights is None or weights[part] != 0)
            for row in np.flatnonzero(unknown)[:1]:
                if is_missing(values)[row]:
                    raise ValueError(f"{label} is missing in row {part.start + row}")
                raise ValueError(
                    f"{label} has the unseen level {label_at(values, row)!r} in row "
                    f"{part.start + row}; the known levels are {self.levels[:20].tolist()}"
                )
