"""The design matrix of a model: an intercept and the terms of a basis, as a row source."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._core import limits, pairs
from .._core.record import cached_property
from .._core.threads import slices
from .._core.types import Array, Data, Floats, Indices, Pairs
from .._data.arrays import is_sparse
from .._data.dates import Clock, describe_days, require_same_clock
from .._data.table import Table, as_row, as_table, is_frame_row
from .._rows.banded import Banded
from .._rows.correlated import CorrelatedRows
from .._rows.panels import Panel, ones
from .._rows.products import multiply_arrays, multiply_csr, multiply_rows
from .._rows.rows import Rows
from .._rows.summary import Summary
from .basis import Basis, Built, Context, Term
from .dense import Columns, Linear
from .polynomial import Polynomial, Powers
from .products import bind
from .sparse import BandTerm


class Design:
    """The columns of a model, and how to build them from any table like the one it was bound to."""

    def __init__(self, basis: Basis | None, context: Context) -> None:
        if not (basis is None or isinstance(basis, Basis)):
            raise TypeError(f"basis must be a basis such as lsq.Polynomial(3), not {basis!r}")
        table = context.table
        self.intercept = int(bool(context.intercept))
        self.inputs, self.named = table.names, table.named
        self.names = ["intercept"] * self.intercept
        self.terms = bind(Linear() if basis is None else basis, context)
        self._measured: list[int] = []
        needed: set[int] = set()
        for term in self.terms:
            self.names += term.names
            self._measured += term.measured
            needed.update(term.inputs)
        self.n, self.needed = len(self.names), sorted(needed)
        self.clocks = table.clocks(self._measured)  # of the inputs that hold times

    def read(self, X: Data, name: str = "X") -> Table:
        """New inputs, matched to those that the design was bound to."""
        if self.named and is_frame_row(X) and self._is_named_by(X):
            X = as_row(X)
        table = as_table(name, X).aligned(self.inputs, self.named, self.needed)
        clocks = table.clocks(self._measured)
        if table.m and clocks != self.clocks:
            self.require_clocks(clocks, table.label)
        return table

    def _is_named_by(self, series: Any) -> bool:
        """Whether it is the index of a series that names the inputs, and not its own name."""
        return series.name not in self.inputs and not set(self.inputs).isdisjoint(series.index)

    def require_clocks(self, clocks: dict[int, Clock], label: Callable[[int], str]) -> None:
        for j in sorted({*clocks, *self.clocks}):
            require_same_clock(label(j), clocks.get(j), self.clocks.get(j))

    def notes(self) -> list[str]:
        """What a reader of the coefficients has to know about the units of the inputs."""
        return [describe_days(self.inputs[j], clock) for j, clock in self.clocks.items()]

    def rows(
        self,
        table: Table,
        responses: Sequence[Panel] = (),
        weights: Any = None,
        W: Array | None = None,
        shortcut: Callable[[], Summary | None] | None = None,
    ) -> Rows:
        """The rows for an aligned table, with a weight matrix W if there is one.

        The caller may know a `shortcut` to their summary.
        """
        # A few rows of bands are quicker as a dense array, which the kernels read in place.
        is_small = table.m * self.n * (self.n / 2 + 100) < limits.SMALL_WORK and not shortcut
        dense: list[Panel] = [ones(table.m)] if self.intercept else []
        if W is None and shortcut is None and self.is_linear and self.inputs:
            return Rows([*dense, *table.panels(), *map(_densified, responses)], self.n, weights)
        bands: list[Any] = []
        is_ordered = True  # whether the dense columns all come before the bands
        for term in self.terms:
            if not isinstance(term, BandTerm):
                dense += term.panels(table)
                is_ordered = is_ordered and not bands
            elif term.names and is_small:
                dense.append(term.dense(table))
            elif term.names:
                bands.append((term, term.column(table)))
            else:  # With no column to carry NaN, a lone level has to be checked here.
                term.explain(table, weights)
        if len(self.terms) > 1 and is_sparse(table.matrix):  # Rows take one sparse panel.
            dense = list(map(_densified, dense))
        responses = list(map(_densified, responses))
        middle = [Banded(table.m, bands)] if bands else []
        panels = [*dense, *middle, *responses] or [np.empty((table.m, 0))]
        rows = Rows(panels, self.n, weights) if W is None else CorrelatedRows(panels, self.n, W)
        if not is_ordered:
            is_band = [False] * self.intercept
            is_band += [isinstance(term, BandTerm) for term in self.terms for _ in term.names]
            position = np.argsort(np.argsort(is_band, kind="stable"))
            rows = rows.take(position, np.arange(self.n, self.n + rows.k))
        if bands and W is None:
            rows.sparse = limits.BANDED_GAIN * rows.entries < self.n
        if shortcut:
            rows.shortcut = shortcut
        elif bands and W is None:
            rows.shortcut = partial(middle[0].summarize, copy.copy(rows), dense, list(responses))
        elif W is None and self._has_moments(rows):
            rows.shortcut = partial(self.terms[0].summarize, table, list(responses), weights)  # type: ignore[attr-defined]
        return rows

    def multiply(self, table: Table, exponents: Indices, X: Pairs, norms: Floats) -> Floats:
        """A table's scaled design matrix times X. `norms` are about the lengths of its columns."""
        A, k, is_scaled = table.matrix, X.shape[1], bool(np.count_nonzero(exponents))
        if is_scaled and abs(exponents).max() < limits.RESCALE_BITS:  # X can take these itself.
            X, norms = pairs.ldexp(X, -exponents[:, None]), np.ldexp(norms, exponents)
            exponents, is_scaled = np.zeros_like(exponents), False
        if self.is_linear and self.inputs and table.m and not is_scaled:
            is_few = k < limits.TILED_PRODUCTS or table.m * self.n * k < limits.LONE_ENTRIES
            if is_few and (arrays := table.arrays()):
                return multiply_arrays(arrays, X)
            if is_sparse(A):
                constants = X[0] if self.intercept else np.zeros_like(X[0])
                return multiply_csr(table.panels()[0], X[self.intercept :], constants)
        return multiply_rows(self.rows(table), exponents, X, norms)[..., 0].T

    def _has_moments(self, rows: Rows) -> bool:
        """Whether the design is one polynomial, whose own summary is worth its fixed cost."""
        if rows.m * self.n * (self.n + 16) <= limits.MOMENT_WORK or rows.k >= self.n:
            return False
        arrays = all(isinstance(panel, np.ndarray) for panel in rows.panels[2:])
        return arrays and len(self.terms) == 1 and bool(self._mapped and self.intercept)

    def explain(self, table: Table, weights: Array | None) -> None:
        """Raise an error that names the cause if the design's values are not finite."""
        for term in self.terms:
            term.explain(table, weights)
        for part in slices(table.m, limits.BLOCK_ROWS * 16):
            values = self.rows(table[part]).dense(
                np.zeros(self.n, np.intc), slice(0, part.stop - part.start)
            )
            bad = ~np.isfinite(values) & (weights is None or weights[part, None] != 0)
            for row, j in np.argwhere(bad)[:1]:
                raise ValueError(
                    f"the column {self.names[j]} is {values[row, j]} in row {part.start + row}"
                )

    def precision(self, of_inputs: Floats) -> Floats:
        """Each column's rank tolerance. Only an input's own column has the input's rounding."""
        own = [
            of_inputs[t.inputs] if isinstance(t, Columns) else np.zeros(len(t.names))
            for t in self.terms
        ]
        return np.concatenate([np.zeros(self.intercept), *own])

    @cached_property
    def keys(self) -> list[Any]:
        return ["intercept"] * self.intercept + [key for term in self.terms for key in term.keys]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: j for j, key in enumerate(self.keys)}

    @cached_property
    def _mapped(self) -> list[tuple[Powers, slice]]:
        """The polynomials that are not plain powers, each with its columns."""
        found, first = [], self.intercept
        for term in self.terms:
            if isinstance(term, Powers) and term.mapping is not None and term.degree:
                found.append((term, slice(first, first + term.degree)))
            first += len(term.names)
        return found

    def curvature(self) -> list[list[Floats]]:
        """For each smooth term, the matrices L of its penalties, on all the design's columns."""
        found, first = [], self.intercept
        for term in self.terms:
            margins = (0, 0), (first, self.n - first - len(term.names))
            found.append([np.pad(L, margins) for L in term.curvature()])
            first += len(term.names)
        return [own for own in found if own]

    def plain(self) -> Design:
        """The design in the terms that are reported, which penalties and constraints refer to."""
        return self._with_powers(Powers.plain)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the columns after the intercept are just the inputs."""
        inputs = [t.inputs if isinstance(t, Columns) else None for t in self.terms]
        return inputs == [list(range(len(self.inputs)))]

    @cached_property
    def is_plain(self) -> bool:
        return not self._mapped

    def recentred(self, table: Table, present: Array | None) -> Design:
        """The same model, with its polynomials mapped to the range of other rows."""
        context = Context(table, bool(self.intercept), False, present)
        return self._with_powers(lambda t: Polynomial(t.degree).term(context, t.inputs[0]))

    def _with_powers(self, change: Callable[[Powers], Term]) -> Design:
        if not self._mapped:
            return self
        other = object.__new__(Design)
        vars(other).update(vars(self))
        for cached in "to_reported", "keys", "_positions", "_mapped", "is_plain":
            vars(other).pop(cached, None)
        other.terms = [change(t) if isinstance(t, Powers) else t for t in self.terms]
        return other

    @cached_property
    def to_reported(self) -> Pairs | None:
        """The matrix from these columns' coefficients to the reported ones, unless it is I."""
        if not self._mapped:
            return None
        M = pairs.identity(self.n)
        for term, columns in self._mapped:
            term.write_powers(M, columns.start)
        return M

    def convert(self, summary: Summary, target: Design) -> Summary | None:
        """The summary for another design from this one's, or None if its columns are not here."""
        positions = self._positions
        if -1 not in (found := [positions.get(key, -1) for key in target.keys]):
            return summary.take(found, range(self.n, self.n + summary.k))
        plain = self.plain()
        if plain is self or not self.intercept:
            return None
        B, exponents = pairs.identity(self.n), summary.exponents[: self.n].copy()
        for term, own in self._mapped:
            columns = np.arange(own.start, own.stop)
            rows = np.append(0, columns)
            block = term.from_powers()
            top = np.frexp(abs(block[..., 0]).max(axis=0))[1]
            exponents[columns] = top + summary.exponents[0]
            B[np.ix_(rows, columns)] = pairs.ldexp(
                block, summary.exponents[rows, None] - exponents[columns]
            )
        return plain.convert(summary.transformed(B, exponents), target)


@lru_cache(maxsize=32)
def linear_design(inputs: tuple[str, ...], named: bool, intercept: bool) -> Design:
    """That of columns of numbers. Making it anew would take as long as a small fit."""
    return Design(None, Context(Table.empty(list(inputs), named), intercept, intercept))


def _densified(panel: Panel) -> Panel:
    if type(panel) is np.ndarray or not is_sparse(panel):
        return panel
    return Built(panel.shape, _toarray, [panel])


def _toarray(matrix: Any) -> Array:
    return matrix.toarray()
