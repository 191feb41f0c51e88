"""The rank rule, the test for a gap, and the choice of columns that span the range."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core import limits, native
from .._core.types import Floats, Indices, Pairs
from .._rows.rows import Rows
from .._rows.summary import Summary
from .factors import Factor, lengths
from .options import Options, Tolerance


class Pivoted(NamedTuple):
    """A float64 triangular factor T with unit columns, which stand in the `order` of the pivots."""

    T: Floats
    order: Indices
    norms: Floats  # of the scaled columns, in their own order
    unseen: float  # a bound on the length of what T leaves out of each unit column

    @staticmethod
    def of_summary(summary: Summary, penalty: Pairs | None) -> Pivoted:
        """By Cholesky factorization, which stops where the summary's rounding begins."""
        G = np.ascontiguousarray(summary.matrix(penalty)[:, : summary.n])
        norms, floor = lengths(np.diagonal(summary.G[..., 0]), penalty), 2 * summary.error
        return Pivoted(*native.kernels.pivoted_cholesky(G, norms, floor), norms, floor**0.5)

    @staticmethod
    def of_rows(rows: Rows, scales: Summary, free: int) -> Pivoted:
        """From a dense copy, for a matrix that is not much taller than it is wide."""
        norms = lengths(scales.squares[: rows.n, 0], None)
        unit = rows.dense(scales.exponents, slice(0, rows.m))[:, : rows.n]
        unit /= norms
        return Pivoted.of_matrix(unit, norms, free)

    @staticmethod
    def of_matrix(unit: Floats, norms: Floats, free: int) -> Pivoted:
        """By Householder QR of unit columns, which stops where its own rounding begins."""
        preference = np.where(np.arange(len(norms)) < free, 2, 1)  # An intercept is chosen first.
        T, order = native.drivers.pivoted_qr(unit * preference if free else unit, limits.QR_ERROR)
        return Pivoted(T / preference[order], order, norms, limits.QR_ERROR)

    def unpivoted(self) -> Floats:
        """T with its columns in their own order."""
        return self.T[:, np.argsort(self.order)]


class Choice(NamedTuple):
    """The columns to keep. Without a gap they only stand for the rank."""

    kept: Indices
    has_gap: bool  # as far as the triangle shows
    largest: float  # σ_max of the unit columns, or an estimate


def singular_values(T: Floats, tolerance: Tolerance) -> tuple[Floats, float]:
    """Those of T with its unit columns divided by their tolerances, and σ_max of T itself."""
    if not T.size:
        return np.zeros(0), 1.0
    s = native.drivers.svd(T.T, vectors=False)[1]
    largest = float(s[0]) or 1.0
    tolerances = tolerance.of_columns(T.shape[1], largest)
    if tolerances.min() == tolerances.max():
        return s / tolerances[0], largest
    return native.drivers.svd(T / tolerances, vectors=False)[1], largest


def count_rank(T: Floats, tolerance: Tolerance) -> int:
    """The singular values above 1, once the unit columns of T are divided by their tolerances."""
    return int((singular_values(T, tolerance)[0] > 1).sum())


def has_full_rank(factor: Factor, tolerance: Tolerance) -> bool:
    """The rank rule for a factor that is accurate enough to apply it, with an SVD if in doubt."""
    if factor.is_clear(tolerance):
        return True
    n, plausible = len(factor.norms), factor.smallest > tolerance.relative * factor.largest
    return plausible and count_rank(np.triu(factor.triangle[:, :n]), tolerance) == n


def columns_of_summary(summary: Summary, penalty: Pairs | None, options: Options) -> Indices:
    """The columns to keep, from Cholesky factorization with pivoting."""
    return choose_columns(Pivoted.of_summary(summary, penalty), options).kept


def choose_columns(pivoted: Pivoted, options: Options) -> Choice:
    """Apply the rank rule to a pivoted triangle, and look for a gap below the kept values.

    Pivots alone do not reveal the rank (Kahan 1966), so they are trusted only across a clear gap.
    Otherwise the SVD counts, and its leading right vectors choose (Golub, Klema and Stewart 1976).
    """
    T, order, n = pivoted.T, pivoted.order, len(pivoted.order)
    relative, absolute = options.tolerance.relative, np.broadcast_to(options.tolerance.absolute, n)
    tolerance = Tolerance(relative, absolute[order])
    rank = int((abs(np.diagonal(T)) > max(relative, absolute.max())).sum())
    if rank:
        smallest, largest = native.kernels.extreme_singular_values(T[:rank, :rank].copy())
        left = np.sqrt((T[rank:] ** 2).sum())
        clear = native.kernels.has_full_rank(smallest, n**0.5, relative, absolute.max())
        clear = clear and native.kernels.has_gap(smallest, left)
        kept = np.sort(order[:rank])
        has_free = (kept[: options.free] == np.arange(options.free)).all()
        if clear and has_free and left < max(relative * largest, absolute.min()):
            return Choice(kept, True, largest)

    s, largest = singular_values(T, tolerance)
    rank = int((s > 1).sum())
    if rank in (0, n):
        return Choice(np.arange(rank), True, largest)
    discarded = s[rank:].max(initial=0)
    if discarded > limits.QR_ERROR * s[0] and not native.kernels.has_gap(s[rank - 1], discarded):
        return Choice(np.sort(order[:rank]), False, largest)
    Vt = native.drivers.svd(T / tolerance.of_columns(n, 1.0))[2][:rank]
    Vt[:, order < options.free] *= 2.0**40  # An intercept is chosen first.
    return Choice(np.sort(order[native.drivers.pivoted_qr(Vt)[1][:rank]]), True, largest)


def confirms_gap(factor: Factor, kept: Floats, misfit: Floats, dropped: Floats) -> bool:
    """Whether the dropped columns' `misfit` lies far below the kept columns' singular values.

    Both are measured in tolerances, of which `kept` and `dropped` have one for each column.
    """
    smallest = factor.smallest
    if kept.min() < kept.max():
        shrunk = factor.triangle[:, : len(kept)] * (kept.min() / kept)
        smallest = native.kernels.extreme_singular_values(shrunk)[0]
    return native.kernels.has_gap(smallest / kept.min(), (misfit / dropped).max())
