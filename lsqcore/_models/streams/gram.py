"""`Gram`: least squares on a stream."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ..._basis.basis import Basis
from ..._core import pairs
from ..._core.record import frozen
from ..._core.types import Data, Floats
from ..._data.distributed import is_dask
from ..._data.penalties import read_penalty
from ..._data.table import as_row, is_vector
from ..._solve.penalized import solve_source
from ..._solve.solution import Solution
from ..regression.blocks import summarize_blocks
from ..regression.estimation import Settings
from ..regression.fit import Fit
from ..regression.regress import finish, warn_of_rounding
from ..regression.robust import CovType, is_robust
from ..regression.sample import Sample
from ..regression.totals import Totals
from . import storage

_alive: weakref.WeakSet[Gram] = weakref.WeakSet()


def _unlock_all() -> None:
    """A forked child has none of the threads that held locks. No update is ever half made."""
    for gram in _alive:
        gram._lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_all)


def _is_one_row(A: Data, b: Data, like: Totals | None) -> bool:
    if not is_vector(A):
        return False
    return (like is not None and len(like.design.inputs) > 1) or np.isscalar(b)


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

    def __init__(self, basis: Basis | None = None) -> None:
        if not isinstance(basis, Basis | None):
            raise TypeError(f"basis must be a basis such as lsq.Polynomial(3), not {basis!r}")
        self._basis = basis
        self._totals: Totals | None = None
        self._lock = threading.Lock()
        _alive.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Gram._of, (self._basis, self._totals)

    @classmethod
    def _of(cls, basis: Basis | None, totals: Totals | None) -> Self:
        gram = cls(basis)
        gram._totals = totals
        return gram

    def update(self, A: Data, b: Data, weights: Data = None) -> Self:
        """Add any number of rows, and return this summary. Named columns are matched by name.

        A vector A is a single row if b is a number, or if earlier rows had several inputs.
        """
        like = self._totals
        if _is_one_row(A, b, like):
            A, b, weights = as_row(A), as_row(b), None if weights is None else as_row(weights)
        if like is not None and weights is None:
            with self._lock:
                if totals := self._require().extended(A, b):
                    self._totals = totals
                    return self
        new = self._summarize(A, b, weights, like)
        if new is None:
            return self
        with self._lock:
            if like is None and self._totals is not None:  # Another thread has set the columns.
                new = self._summarize(A, b, weights, self._totals) or new
            self._totals = new if self._totals is None else self._totals + new
        return self

    def _summarize(self, A: Data, b: Data, weights: Data, like: Totals | None) -> Totals | None:
        if is_dask(A, b, weights):
            return summarize_blocks({"X": A, "y": b, "weights": weights}, self._basis, like)
        sample = Sample(A, b, weights, names="Ab")
        if not sample.m and sample.X.vector:  # An empty list says nothing about the columns.
            return None
        return Totals.of(self._basis, sample, like)

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[tuple[Data, ...]],
        progress: bool = False,
        *,
        basis: Basis | None = None,
    ) -> Self:
        """Summarize pairs (A, b) or triples (A, b, weights), with a progress bar if asked."""
        from tqdm.auto import tqdm

        gram = cls(basis)
        for chunk in tqdm(chunks, unit="chunk") if progress else chunks:
            gram.update(*chunk)
        return gram

    def __add__(self, other: Gram) -> Gram:
        if not isinstance(other, Gram):
            return NotImplemented
        if self._basis != other._basis:
            raise ValueError(f"the bases differ: {self._basis!r} and {other._basis!r}")
        mine, theirs = self._totals, other._totals
        return Gram._of(self._basis, mine + theirs if mine and theirs else mine or theirs)

    def __radd__(self, zero: int) -> Gram:
        return (
            Gram._of(self._basis, self._totals)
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
        with self._lock:
            self._totals = self._totals and self._totals.decayed(float(factor))
        return self

    def _require(self) -> Totals:
        if self._totals is None:
            raise ValueError("this Gram is empty; call update first")
        return self._totals

    @property
    def n(self) -> int:
        return self._totals.size.n if self._totals else 0

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._totals.design.names[1:]) if self._totals else ()

    def _products(self) -> tuple[Floats, Floats]:
        totals = self._require()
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
        totals = self._require()
        design = totals.design_for(False)
        settings = Settings.of(design, totals.precision, 0.0, bounds, eq, ineq, rank_tol)
        ridge, L, gcv = read_penalty(ridge, penalty, design.n, design.names)
        options = settings.options if ridge is None else settings.options._replace(ridge=ridge)
        summary = totals.summary_for(design)
        solution = solve_source(summary, totals.size.n, L, gcv, options, settings.constraints)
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
        totals = self._require()
        limits = {"ridge": ridge, "bounds": bounds, "eq": eq, "ineq": ineq, "rank_tol": rank_tol}
        parts = totals.estimate(intercept, limits | {"penalty": penalty})
        warn_of_rounding(parts)
        return finish(parts, totals.responses, totals.vector, cov_type)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` reads. It replaces an older file whole or not at all."""
        storage.save(path, self._basis, self._totals)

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
