"""One real matrix with its weights: the choice of route by shape, and the factors it leaves."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._core import limits
from .._core.capacity import require_room
from .._core.types import Array, Floats
from .._data.arrays import is_sparse
from .._rows.complex import Embedded, summarize_embedded
from .._rows.correlated import CorrelatedRows
from .._rows.rows import NotFinite, Rows
from .ladder import Solved, solve_rows
from .options import Options
from .solution import Solution, report
from .stiffness import require_visible_rank
from .textbook import truncated_svd
from .wide import Dual, solve_by_columns


def make_rows(A: Any, b: Any, weights: Any, weight_matrix: Array | None) -> Rows:
    if weight_matrix is None or not weight_matrix.size:
        rows = Rows([A, b], A.shape[1], weights)
        if (
            isinstance(A, Embedded)
            and A.array.dtype.kind == "c"
            and A.shape[1] < limits.SHARED_SUMMARY_COLUMNS
        ):
            rows.shortcut = partial(summarize_embedded, A.array, b.array, weights and weights.array)
        return rows
    return CorrelatedRows([A, b], A.shape[1], weight_matrix)


def dual_crossover(m: int) -> float:
    """The columns beyond which ridge on m rows is quicker by the m × m system."""
    return min(limits.WIDE_RIDGE_RATIO * m, limits.LARGE_RIDGE_RATIO * m + limits.LARGE_RIDGE_EXTRA)


def _has_dual(m: int, ridge: Floats, weights: Array | None) -> bool:
    """Whether the m × m system pays, and its ratios of penalties and weights stay in range."""
    if not (len(ridge) > dual_crossover(m) > 0 and ridge.all()):
        return False
    powers = np.log2(ridge)
    slack = powers.min() - (0 if weights is None else np.log2(abs(weights), dtype=np.float64))
    return bool(np.ptp(powers) < limits.RESCALE_BITS and np.max(abs(slack)) < 900)


class System:
    """A real least-squares problem without its right-hand side.

    The first `solve` factors the matrix, in the same pass that reads b. Later ones reuse that.
    """

    def __init__(self, A: Any, weights: Any, weight_matrix: Array | None, options: Options) -> None:
        m, n = A.shape[:2]
        self.present: Array | None = None
        if m < n and weights is not None and not weights.all():
            self.present = np.flatnonzero(weights)
            A, weights, m = A[self.present], weights[self.present], len(self.present)
        if m < n and is_sparse(A) and not Rows([A], n).sparse:
            A = A.toarray()
        self.A, self.weights, self.options = A, weights, options
        self.weight_matrix = weight_matrix
        self.solved: Solved | None = None
        self.dual: Dual | None = None
        self.wide = m < n and (options.ridge is None or _has_dual(m, options.ridge[:, 0], weights))
        require_room(*((m, m) if self.wide else (n, n)))

    def solve(self, b: Any) -> Solution:
        """Solve for the columns of b."""
        b = b if self.present is None else b[self.present]
        if self.wide and not np.isfinite(b).all():
            raise NotFinite
        rows, options = make_rows(self.A, b, self.weights, self.weight_matrix), self.options
        if self.solved is not None and options.refine:
            return report(self.solved.again(rows), rows)
        plain_svd = options.method == "svd" and not options.refine
        by_columns = self.wide and options.ridge is None
        dual = self.wide and rows.m and self.weight_matrix is None and not plain_svd
        if dual and (solution := self._dual(b)):
            return solution
        if plain_svd and by_columns and rows.m:
            return truncated_svd(rows, options)
        try:
            self.solved = (solve_by_columns if by_columns else solve_rows)(rows, options)
        except LinAlgError:
            if plain_svd:
                return truncated_svd(rows, options)
            raise
        if self.weight_matrix is not None:
            diagonal = Rows([self.A], rows.n, np.diagonal(self.weight_matrix))
            require_visible_rank(diagonal, len(self.solved.kept), options.tolerance)
        return report(self.solved, rows)

    def triangle(self) -> Array:
        """After a solve, a small matrix with the same nonzero singular values."""
        solved = self.dual.solved if self.dual and not self.solved else self.solved
        assert solved is not None
        return solved.triangle()

    def _dual(self, b: Array) -> Solution | None:
        try:
            self.dual = dual = self.dual or Dual(self.A, self.weights, self.options, b.shape[1])
        except LinAlgError:
            if self.options.refine:
                return None
            raise
        if not dual.has_right_rank():
            return None
        solution = dual.solve(b)
        exact = dual.solved.dependence is None or not dual.solved.dependence.misfit.any()
        if self.options.refine and exact and (solution.rel_error > limits.SETTLED_ERROR).any():
            return None
        return solution


def geometry(A: Any, weights: Array | None, options: Options, attribute: str) -> Any:
    """An attribute of a `Solution` that depends on the matrix alone, for those computed late."""
    return getattr(System(A, weights, None, options).solve(np.zeros((A.shape[0], 1))), attribute)
