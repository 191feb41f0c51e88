"""`Gram`: least squares on a stream."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ..._basis.basis import Basis
from ..._core import native, pairs
from ..._core.cancellation import THREADING
from ..._core.record import frozen
from ..._core.types import Array, Data, Floats
from ..._data.distributed import is_dask
from ..._data.penalties import read_penalty
from ..._data.table import Table, as_row, is_plain, is_vector
from ..._rows.summary import Summary
from ..._solve.penalized import solve_source
from ..._solve.solution import Solution
from ..._solve.solver import solve
from ..regression.blocks import summarize_blocks
from ..regression.estimation import Settings
from ..regression.fit import Fit
from ..regression.regress import finish, warn_of_rounding
from ..regression.robust import CovType, is_robust
from ..regression.sample import Sample, Size
from ..regression.totals import Totals
from . import storage
from .columns import Columns

# It is held while the columns of any Gram are set. Their sums need no lock.
_lock = threading.Lock()


def _unlock() -> None:
    """A forked child has none of the threads that held locks."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock)


def _is_one_row(A: Data, b: Data, columns: Columns | None) -> bool:
    if not is_vector(A):
        return False
    return (columns is not None and len(columns.like.design.inputs) > 1) or np.isscalar(b)


class Gram:
    """A summary of rows that are seen once, in memory that does not grow with them.

    Updates may come from several threads, and one that fails leaves the summary as it was.

    Parameters
    ----------
    basis : Basis, optional
        It must not depend on the data: give ``domain=`` or ``levels=``.

    Attributes
    ----------
    n : int
        The number of rows of nonzero weight so far.
    names : tuple of str
    xtx, xty : ndarray
        AᵀWA and AᵀWb, rounded to float64.

    Examples
    --------
    >>> g = lsq.Gram().update([0, 1], [1, 3]).update([2, 3], [4, 8])
    >>> g.n, g.regress().params
    (4, array([0.7, 2.2]))
    """

    _columns: Columns | None = None  # They are set by the first update, after the stream.
    _stream: native.kernels.Stream

    def __init__(self, basis: Basis | None = None) -> None:
        if not (basis is None or isinstance(basis, Basis)):
            raise TypeError(f"basis must be a basis such as lsq.Polynomial(3), not {basis!r}")
        self._basis = basis

    def __reduce__(self) -> tuple[Any, ...]:
        return Gram._of, (self._basis, self._totals())

    @classmethod
    def _of(cls, basis: Basis | None, totals: Totals | None) -> Self:
        gram = cls(basis)
        if totals is not None:
            gram._add_totals(totals, None)
        return gram

    def update(self, A: Data, b: Data, weights: Data = None) -> Self:
        """Add any number of rows, and return this summary. Named columns are matched by name.

        A vector A is a single row if b is a number, or if earlier rows had several inputs.
        """
        if weights is None and self._add_arrays(A, b):
            return self
        columns = self._columns
        if _is_one_row(A, b, columns):
            return self.update(as_row(A), as_row(b), None if weights is None else as_row(weights))
        like = columns and columns.like
        if is_dask(A, b, weights):
            totals = summarize_blocks({"X": A, "y": b, "weights": weights}, self._basis, like)
        else:
            sample = Sample(A, b, weights, names="Ab")
            if not sample.m and sample.X.vector:  # An empty list says nothing about the columns.
                return self
            if weights is None and self._add_tables(sample.X, sample.y):
                return self
            totals = Totals.of(self._basis, sample, like)
        if totals is None or self._add_totals(totals, columns):
            return self
        return self.update(A, b, weights)  # Another thread has set the columns.

    def _add_arrays(self, A: Data, b: Data) -> bool:
        """Add rows that need no conversion and no explaining, or else return False."""
        if type(A) is not np.ndarray:
            return False
        if (columns := self._columns) is not None:
            return A.dtype in columns.dtypes and self._stream.add_arrays(A, b, THREADING)
        return self._basis is None and self._start_with(Columns.of_arrays(A, b), A, b)

    def _add_tables(self, X: Table, y: Table) -> bool:
        """The same for tables that are one array each, and whose names need no matching."""
        if self._basis is not None or not (is_plain(X.matrix) and is_plain(y.matrix)):
            return False
        if (columns := self._columns) is None:
            return self._start_with(Columns.of_tables(X, y), X.matrix, y.matrix)
        is_aligned = X.names == columns.like.design.inputs and y.names == columns.like.responses
        return is_aligned and self._add_arrays(X.matrix, y.matrix)

    def _start_with(self, columns: Columns | None, A: Array, b: Data) -> bool:
        if columns is None:
            return False
        stream = columns.new_stream()
        return stream.add_arrays(A, b, THREADING) and self._start(columns, stream)

    def _add_totals(self, totals: Totals, columns: Columns | None) -> bool:
        """Add totals that were matched to some columns; return False if those no longer hold."""
        size = totals.size.n, totals.size.weight, totals.size.log_weight, totals.size.decayed
        if columns is None:
            columns = Columns.of(totals)
            stream = columns.new_stream()
            stream.add(totals.summary, *size)
            return self._start(columns, stream)
        if columns.are_finer_than(totals.precision):
            with _lock:
                self._columns = self._require().coarsened(totals.precision)
        self._stream.add(totals.summary, *size)
        return True

    def _start(self, columns: Columns, stream: native.kernels.Stream) -> bool:
        """Take the first rows, unless another thread was sooner."""
        with _lock:
            if is_first := self._columns is None:
                self._stream, self._columns = stream, columns
        return is_first

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[tuple[Data, ...]],
        progress: bool = False,
        *,
        basis: Basis | None = None,
    ) -> Self:
        """Summarize pairs (A, b) or triples (A, b, weights), with a progress bar if asked."""
        if progress:
            from tqdm.auto import tqdm

            chunks = tqdm(chunks, unit="chunk")
        gram = cls(basis)
        for chunk in chunks:
            gram.update(*chunk)
        return gram

    def __add__(self, other: Gram) -> Gram:
        if not isinstance(other, Gram):
            return NotImplemented
        if self._basis != other._basis:
            raise ValueError(f"the bases differ: {self._basis!r} and {other._basis!r}")
        mine, theirs = self._columns, other._columns
        if mine is None or theirs is None:
            return Gram._of(self._basis, self._totals() or other._totals())
        columns, total = mine.shared_with(theirs, self.n, other.n), Gram(self._basis)
        stream = columns.new_stream()
        stream.merge(self._stream)
        stream.merge(other._stream)
        total._start(columns, stream)
        return total

    def __radd__(self, zero: int) -> Gram:
        return (
            Gram._of(self._basis, self._totals())
            if isinstance(zero, int) and not zero
            else NotImplemented
        )

    def decay(self, factor: float) -> Self:
        """Multiply the weights of all rows so far by a factor from 0 to 1; return this summary.

        The rows still count in `n`. Such weights forget rows rather than measure their noise, so
        `regress` then gives coefficients and predictions, but refuses errors and tests.
        """
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must lie between 0 and 1, not {factor}")
        if self._columns is not None:
            self._stream.decay(factor)
        return self

    def _require(self) -> Columns:
        if self._columns is None:
            raise ValueError("this Gram is empty; call update first")
        return self._columns

    def _totals(self) -> Totals | None:
        return None if self._columns is None else self._snapshot()

    def _snapshot(self) -> Totals:
        """A copy of the sums, which later updates do not change."""
        self._require()
        summary, size = self._stream.export()
        return self._require().like.holding(Summary(*summary), Size(*size))

    @property
    def n(self) -> int:
        return 0 if self._columns is None else self._stream.rows

    @property
    def names(self) -> tuple[str, ...]:
        return () if self._columns is None else tuple(self._columns.like.design.names[1:])

    def _products(self) -> tuple[Floats, Floats]:
        totals = self._snapshot()
        summary = totals.summary_for(totals.design_for(False))
        n, exponents = summary.n, summary.exponents
        G = pairs.scale(summary.matrix().sum(axis=-1), exponents[:n, None] + exponents)
        return frozen(G[:, :n]), frozen(G[:, n] if totals.vector else G[:, n:])

    @property
    def xtx(self) -> Floats:
        return self._products()[0]

    @property
    def xty(self) -> Floats:
        return self._products()[1]

    def solve(
        self,
        *,
        ridge: Data = 0.0,
        penalty: Data = None,
        bounds: Data = None,
        eq: Data = None,
        ineq: Data = None,
        rank_tol: float | None = None,
    ) -> Solution:
        """Return what `lstsq` would for the rows so far. There is no intercept."""
        like, options, _ = self._require()
        constraints = None
        if not (self._basis is bounds is eq is ineq is rank_tol is None):
            limits = 0.0, bounds, eq, ineq, rank_tol
            options, constraints = Settings.of(like.design_for(False), like.precision, *limits)[:2]
        L, gcv = None, False
        if penalty is not None or type(ridge) is not float or ridge:
            design = like.design_for(False)
            ridge, L, gcv = read_penalty(ridge, penalty, design.n, design.names)
            options = options._replace(ridge=ridge)
        if self._basis is None and L is None and not gcv:
            return solve(self._stream, options, constraints)
        totals = self._snapshot()
        summary = totals.summary_for(like.design_for(False))
        solution = solve_source(summary, totals.size.n, L, gcv, options, constraints)
        return solution.as_vector() if totals.vector else solution

    def regress(
        self,
        intercept: bool = True,
        *,
        ridge: Data = 0.0,
        penalty: Data = None,
        bounds: Data = None,
        eq: Data = None,
        ineq: Data = None,
        cov_type: CovType = "classical",
        rank_tol: float | None = None,
    ) -> Fit:
        """Return what `regress` would for the rows so far."""
        if is_robust(cov_type):
            raise ValueError(f"cov_type={cov_type!r} needs the rows, which a Gram does not keep")
        totals = self._snapshot()
        limits = {"ridge": ridge, "bounds": bounds, "eq": eq, "ineq": ineq, "rank_tol": rank_tol}
        parts = totals.estimate(intercept, limits | {"penalty": penalty})
        warn_of_rounding(parts)
        return finish(parts, totals.responses, totals.vector, cov_type)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` reads. It replaces an older file whole or not at all."""
        storage.save(path, self._basis, self._totals())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file written by `save`. No code in it is run.

        Raises
        ------
        ValueError
            If the file is foreign, truncated, corrupt or of a newer format.
        """
        return cls._of(*storage.load(path))

    def __repr__(self) -> str:
        basis = "" if self._basis is None else f", basis={self._basis!r}"
        return f"Gram(n={self.n}, columns={len(self.names)}{basis})"
