"""Factors of AᵀWA + ridge, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from .._core import limits, native, pairs
from .._core.threads import gather, run, slices
from .._core.types import Floats, Pairs
from .._rows.rows import NotFinite, Rows, cut
from .._rows.summary import Summary
from .options import Tolerance


class Factor(ABC):
    """An approximate inverse of the scaled normal matrix.

    Attributes
    ----------
    norms : the lengths of the scaled columns, or 1 for a column of zeros
    triangle : float64 R with unit columns; ignore what is below its diagonal or beyond column n
    smallest, largest : estimates of its extreme singular values, NaN after a breakdown
    contraction : a bound on the factor by which `solve` shrinks an error, in the energy norm
    """

    name: str
    norms: Floats
    triangle: Floats
    smallest: float
    largest: float
    contraction: float

    @abstractmethod
    def solve(self, g: Pairs) -> Pairs: ...

    def inverse_root(self) -> Pairs:
        """R⁻¹, for the scaled columns."""
        inverse = native.drivers.solve_triangular(self.triangle, np.eye(len(self.norms)))
        return pairs.of(inverse / self.norms[:, None])

    def rotate(self, X: Pairs) -> Pairs:
        """RX: the fitted values in the orthonormal basis that the columns give, one by one."""
        return pairs.matmul(pairs.of(self.scaled_triangle()), X)

    def scaled_triangle(self) -> Floats:
        """R in float64, for the scaled columns."""
        return np.triu(self.triangle[:, : len(self.norms)]) * self.norms

    @property
    def cond(self) -> float:
        return self.largest / self.smallest if self.smallest > 0 else np.inf

    def is_clear(self, tolerance: Tolerance) -> bool:
        """Whether the estimates alone show that the rank is full."""
        return native.kernels.has_full_rank(
            self.smallest, self.largest, tolerance.relative, tolerance.most
        )

    def _estimate(self) -> None:
        self.smallest, self.largest = native.kernels.extreme_singular_values(self.triangle)


def lengths(squares: Floats, penalty: Pairs | None) -> Floats:
    total = squares if penalty is None else squares + penalty[:, 0]
    return np.where(total > 0, np.sqrt(total), 1.0)


class PreciseCholesky(Factor):
    """Cholesky in double-double. `R` also carries R⁻ᵀAᵀWb, if the summary has responses."""

    name = "cholesky"

    def __init__(self, summary: Summary, penalty: Pairs | None = None) -> None:
        found = native.kernels.factor_summary(summary.G, penalty)
        self.R, self.norms, self.triangle, self.smallest, self.largest = found
        self.contraction = summary.error * self.cond * self.cond

    def solve(self, g: Pairs) -> Pairs:
        return self.substitute(g, True, False)

    def inverse_root(self) -> Pairs:
        return self.substitute(pairs.identity(len(self.norms)), False)

    def rotate(self, X: Pairs) -> Pairs:
        diagonal = np.diag_indices(len(X))
        R = self.R[:, : len(X)] * np.tri(len(X)).T[..., None]
        R[diagonal] = pairs.divide(pairs.of(1.0), R[diagonal])
        return pairs.matmul(R, X)

    def substitute(self, g: Pairs, *transposes: bool) -> Pairs:
        """Apply R⁻ᵀ for each true argument and R⁻¹ for each false one, in turn."""
        result = np.empty(g.shape)

        def task(part: slice) -> None:
            batch = np.array(g[:, part], order="C")
            for transpose in transposes:
                native.kernels.solve_triangular(self.R, batch, transpose)
            result[:, part] = batch

        run(task, self.batches(g.shape[1]))
        return result

    def batches(self, k: int) -> list[slice]:
        """Right-hand sides in groups that are worth a thread."""
        least = int(limits.LEAST_CHUNK_WORK / (limits.FACTOR_COST * len(self.R) ** 2))
        return slices(k, max(least, limits.SOLVE_BATCH_COLUMNS))


class Triangular(Factor):
    """A float64 triangle with unit columns."""

    def solve(self, g: Pairs) -> Pairs:
        y = native.drivers.solve_triangular(self.triangle, g[..., 0] / self.norms[:, None], True)
        return pairs.of(native.drivers.solve_triangular(self.triangle, y) / self.norms[:, None])


class Restricted(Triangular):
    """A float64 factor of AZ, where the columns of Z have unit length once those of A have.

    The columns of AZ are not scaled again, so `smallest` estimates σ_min of A on the span of Z.
    `largest` is σ_max of A.
    """

    name = "svd"

    def __init__(self, triangle: Floats, largest: float) -> None:
        self.norms, self.triangle, self.largest = np.ones(len(triangle)), triangle, largest
        self.smallest = native.kernels.extreme_singular_values(triangle)[0]
        self.contraction = limits.QR_ERROR * self.cond


class PreciseRestricted(PreciseCholesky):
    """The same in double-double, from G = ZᵀAᵀWAZ, whose `error` is relative to AᵀWA."""

    def __init__(self, G: Pairs, largest: float, error: float) -> None:
        self.R, norms, triangle, _, _ = native.kernels.factor_summary(G, None)
        self.norms, self.triangle, self.largest = np.ones(len(G)), triangle * norms, largest
        self.smallest = native.kernels.extreme_singular_values(self.triangle)[0]
        self.contraction = error * self.cond * self.cond


class FloatCholesky(Triangular):
    """Cholesky in float64, of the `kept` columns: those that do not seem to depend on others."""

    name = "cholesky64"

    def __init__(self, summary: Summary, penalty: Pairs | None, lapack: bool = False) -> None:
        diagonal = np.diagonal(summary.G[..., 0]) + (0 if penalty is None else penalty[:, 0])
        self.norms = lengths(diagonal, None)
        T = native.kernels.unit_gram(summary.G, diagonal, self.norms)
        self.smallest = self.largest = np.nan
        self.triangle, self.kept = T[: summary.n], np.arange(summary.n)
        if not lapack:
            _threaded_cholesky(T)
            self.kept = np.flatnonzero(np.diagonal(self.triangle))
            if len(self.kept) < summary.n:
                for new, old in enumerate(self.kept):  # in place, as T may be very large
                    T[new, new : len(self.kept)] = T[old, self.kept[new:]]
                self.triangle, self.norms = T[: len(self.kept)], self.norms[self.kept]
        if len(self.kept) and (not lapack or native.drivers.cholesky(T)):
            self._estimate()
        self.contraction = limits.FLOAT_SUMMARY_ERROR * self.cond * self.cond


def _threaded_cholesky(T: Floats) -> None:
    """Right-looking, with look-ahead: whoever updates the next panel goes on to factor it."""
    panels = slices(len(T), limits.FLOAT_PANEL_ROWS)

    def update(packed: object, first: slice, panel: slice) -> object:
        if packed is not None:
            native.kernels.update_rows(T, packed, panel.start, panel.stop)
        if panel is not first:
            return None
        return native.kernels.factor_panel(T, panel.start, panel.stop, limits.FLOAT_PIVOT)

    packed = update(None, panels[0], panels[0])
    for done in range(1, len(panels)):
        parallel = (len(panels) - done) ** 2 * limits.FLOAT_PANEL_ROWS**3 > limits.DIRECT_WORK * 4
        packed = gather(partial(update, packed, panels[done]), panels[done:], parallel)[0]


class Householder(Triangular):
    """QR of the rows, block by block. `rotated` is the top of Qᵀb, and `rss` the rest squared.

    If the rows are `narrow` it can find the `scales` itself, but raises NotFinite if they need any.
    """

    name = "qr"

    @staticmethod
    def narrow(rows: Rows) -> bool:
        return rows.n <= limits.NARROW_QR_COLUMNS and not rows.noise

    def __init__(self, rows: Rows, scales: Summary | None, penalty: Pairs | None = None) -> None:
        n, columns = rows.n, rows.n + rows.k
        self.scales = scales or Summary.zeros(0, columns)
        R, self.rss = np.zeros((n, columns), order="F"), np.zeros(rows.k)

        def append(block: Floats, rss: Floats | float = 0) -> None:
            panel = min(n, limits.NARROW_QR_PANEL if self.narrow(rows) else limits.BROAD_QR_PANEL)
            native.drivers.append_rows(R, block, panel)
            self.rss += rss + np.einsum("ij,ij->j", block[:, n:], block[:, n:])

        def reduce(part: slice) -> tuple[Floats, Floats]:
            top, rss, chunk = np.zeros((n, columns)), np.zeros(rows.k), rows.chunk(part)
            if not native.kernels.append_chunk(chunk, self.scales.exponents, top, rss, not scales):
                raise NotFinite
            return np.asfortranarray(top), rss

        if self.narrow(rows):
            parts = cut(rows.m, n * columns, unit=limits.BLOCK_ROWS * (1 + n // 32))
            run(reduce, max(parts, rows.cut(0), key=len), lambda found: append(*found))
        else:
            first = min(rows.m, limits.FIRST_QR_RATIO * n) if rows.k < n <= rows.m else 0
            if first:  # With no triangle to update yet, LAPACK has a quicker routine.
                block = rows.dense(self.scales.exponents, slice(0, first))
                native.drivers.triangularize(block, limits.FIRST_QR_PANEL)
                R[:], self.rss = np.triu(block[:n]), (np.triu(block[n:columns, n:]) ** 2).sum(0)
                del block
            for start in range(first, rows.m, limits.BROAD_QR_ROWS):
                part = slice(start, min(start + limits.BROAD_QR_ROWS, rows.m))
                append(rows.dense(self.scales.exponents, part))
        if penalty is not None:
            append(np.eye(n, columns, order="F") * np.sqrt(penalty[:, :1]))
        if not scales:
            self.scales.squares[:, 0] = (R * R).sum(axis=0) + np.append(np.zeros(n), self.rss)
        self.norms = lengths(self.scales.squares[:n, 0], penalty)
        self.triangle, self.rotated = np.ascontiguousarray(R[:, :n] / self.norms), R[:, n:]
        self._estimate()
        self.contraction = limits.QR_ERROR * self.cond

    def first_solution(self) -> Floats:
        return native.drivers.solve_triangular(self.triangle, self.rotated) / self.norms[:, None]


class Singular(Householder):
    """The SVD of the Householder triangle."""

    name = "svd"

    def _estimate(self) -> None:
        self.U, self.s, self.Vt = native.drivers.svd(self.triangle)
        self.smallest, self.largest = float(self.s[-1]), float(self.s[0])

    def solve(self, g: Pairs) -> Pairs:
        y = native.drivers.product(self.Vt, g[..., 0] / self.norms[:, None])
        return pairs.of(self._expand(y / self.s[:, None]))

    def first_solution(self) -> Floats:
        return self._expand(native.drivers.product(self.U.T, self.rotated))

    def _expand(self, y: Floats) -> Floats:
        return native.drivers.product(self.Vt.T, y / self.s[:, None]) / self.norms[:, None]
