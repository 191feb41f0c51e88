"""Problems with more columns than rows.

The solution of least norm is x = Aᵀy with AAᵀy = b: the normal equations of the tall matrix Aᵀ,
which the ladder factors and refines. That route scales the rows, while rank is a matter of scaled
columns, so it is taken only when bounds show that the two agree. Otherwise pivoted QR picks the
independent columns, and the rest are handled as in any rank-deficient problem.
"""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.types import Array, Floats, Indices, Pairs
from .._data.arrays import is_sparse
from .._rows.rows import Rows
from . import rank
from .dependence import Dependence
from .ladder import Solved, solve_as_weighted, solve_deficient, solve_without_columns, unsolvable
from .options import Options, Tolerance
from .refinement import Estimate, refine, scaled_size
from .solution import Solution, unscale
from .stiffness import require_visible_rank
from .svd import complement
from .truncation import Truncation


def solve_normal(
    solved: Solved, rows: Rows, linear: Pairs, accuracy: float | None
) -> tuple[Pairs, Floats]:
    """Y with (AᵀWA + ridge)Y = linear on the kept columns, and its relative energy-norm error."""
    assert solved.factor is not None
    estimate = Estimate.of(solved.factor.solve(linear), 0)
    if accuracy is None or solved.factor.contraction <= accuracy:
        return estimate.X, np.full(linear.shape[1], solved.factor.contraction)
    energy = np.sqrt(abs(pairs.column_dots(estimate.X, linear)[:, 0]))
    estimate.rss[:] = energy**2
    rows, exponents = rows.take(solved.kept, np.arange(0)), solved.exponents[solved.kept]
    refine(estimate, solved.factor, rows, exponents, solved.penalty, linear, accuracy)
    return estimate.X, estimate.error / np.where(energy > 0, energy, 1)


def multiply_out(solved: Solved, rows: Rows, Y: Pairs, words: int = 1) -> Floats:
    """The transpose of A·Y, for the kept scaled columns of A."""
    kept = rows.take(solved.kept, np.arange(0))
    return kept.residuals(solved.exponents[solved.kept], -Y, words)


class Dual:
    """The factored transpose of a wide matrix, with `penalty` = the ridge of each column or None.

    With ridge Λ and weights W, x = Λ⁻¹Aᵀy where (AΛ⁻¹Aᵀ + W⁻¹)y = b.
    """

    def __init__(self, A: Any, weights: Array | None, options: Options, responses: int) -> None:
        m, n = A.shape[:2]
        self.A, self.weights, self.options = A, weights, options
        self.sizes = Rows([A], n, weights).measure().sizes()
        self.row_weights = self.slack = None
        if options.ridge is not None:
            unit = options.ridge[options.ridge[:, 0].argmin()]
            self.slack = pairs.divide(unit, pairs.of(np.ones(m) if weights is None else weights))
            if (options.ridge != unit).any():
                self.row_weights = pairs.divide(unit, options.ridge)
            self.sizes = np.logaddexp2(2 * self.sizes, np.log2(options.ridge[:, 0])) / 2
        T = A.T.tocsr() if is_sparse(A) else A.swapaxes(0, 1)
        self.rows = Rows([T], m, self.row_weights)
        absolute = 0.0 if options.ridge is not None else float(np.min(options.tolerance.absolute))
        tolerance = Tolerance(limits.RANK_TOL if absolute else limits.LEAST_RANK_TOL, absolute / 4)
        inner = Options(tolerance, self.slack, options.method, options.refine)
        self.solved = solve_as_weighted(self.rows, inner, responses)

    def has_right_rank(self) -> bool:
        """Whether the rank of the scaled rows is also that of the scaled columns."""
        solved, (relative, absolute) = self.solved, self.options.tolerance
        if solved.factor is None or isinstance(solved.dependence, Truncation):
            return False
        limit = max(relative * len(self.sizes) ** 0.5, self.options.tolerance.most)
        if self.options.ridge is not None:
            least = np.min(np.log2(self.options.ridge[:, 0]) / 2 - self.sizes)
            return bool(solved.dependence is None and least > np.log2(limit))
        row_sizes = np.log2(solved.norms) + solved.exponents
        if self.weights is not None:
            row_sizes += np.log2(self.weights, dtype=np.float64) / 2
        shares = np.exp2(row_sizes[solved.kept] - self.sizes.max())
        if not native.kernels.has_full_rank(solved.factor.smallest * shares.min(), 1, limit, 0):
            # That bound is loose if the rows differ in length.
            T = solved.factor.triangle[:, : len(shares)] * shares
            if not native.kernels.has_full_rank(
                native.kernels.extreme_singular_values(T)[0], 1, limit, 0
            ):
                return False
        if solved.dependence is None:
            return True
        misfit = max(np.hypot.reduce(solved.dependence.misfit), limits.U**2)
        most = np.log2(misfit) + row_sizes[solved.dependence.dropped].max() - self._least_size()
        return bool(most < np.log2(max(relative, np.min(absolute))))

    def _least_size(self) -> float:
        return float(self.sizes[self.sizes > -np.inf].min())

    def accuracy(self) -> float:
        """The goal for ‖x‖, whose error the spread of the columns' lengths will magnify."""
        spread: float = 2.0 ** min(float(self.sizes.max()) - self._least_size(), 200)
        if self.row_weights is not None:
            spread /= float(self.row_weights[:, 0].min()) ** 0.5
        return float(limits.NORMWISE_ERROR / spread)

    def solve(self, b: Array) -> Solution:
        solved, (m, n), k = self.solved, self.A.shape[:2], b.shape[1]
        assert solved.factor is not None
        linear, shift = pairs.normalized(b if b.ndim == 3 else pairs.of(b), -solved.exponents)
        rss, inexact = np.zeros(k), 0.0
        if solved.dependence is not None:
            linear, rss, inexact = self._project(linear, shift)
        accuracy = self.accuracy() if self.options.refine else None
        Y, error = solve_normal(solved, self.rows, linear, accuracy)
        X = multiply_out(solved, self.rows, Y, words=2).swapaxes(0, 1)
        if self.row_weights is not None:
            X = pairs.multiply(X, self.row_weights[:, None])
        if self.slack is not None:
            r = pairs.ldexp(Y * self.slack[:, None, :1], shift - solved.exponents[:, None])[..., 0]
            with np.errstate(over="ignore"):
                rss = (r * r * (1 if self.weights is None else self.weights[:, None])).sum(axis=0)

        norms = np.exp2(self.sizes - self.sizes.max())
        x, lost = unscale(X, shift, norms)
        size = scaled_size(X, norms)
        energy = np.sqrt(abs(np.einsum("ij,ij->j", Y[..., 0], linear[..., 0])))
        error = (error + inexact + m * limits.U**2 * solved.factor.cond) * energy + lost
        rank = len(solved.kept) if self.slack is None else n
        A, weights = copy.deepcopy((self.A, self.weights))  # for the attributes that are lazy
        return Solution(
            x,
            rss,
            rank,
            native.kernels.relative_errors(error, size),
            "dual-" + solved.factor.name,
            partial(_cond, A, weights, self.options.ridge, self.sizes, rank),
            partial(_null_space, A, solved.kept) if rank < n else None,
        )

    def constants(self, b: Pairs) -> Pairs:
        """For each column of b, the constant whose removal leaves the least objective.

        That is where y sums to zero. The rows must be independent.
        """
        c, ones = pairs.zeros(b.shape[1]), pairs.of(np.ones((len(b), 1)))
        for _ in range(limits.CONSTANT_ROUNDS):
            B = np.hstack([pairs.add(b, -c), ones])
            linear, shift = pairs.normalized(B, -self.solved.exponents)
            Y = solve_normal(self.solved, self.rows, linear, self.accuracy())[0]
            sums = pairs.matmul(pairs.transpose(linear[:, -1:]), Y)[0]
            step = pairs.divide(sums[:-1], sums[-1])
            c = pairs.add(c, pairs.ldexp(step, shift[:-1] - shift[-1]))
            energy = np.einsum("ij,ij->j", Y[:, :-1, 0], linear[:, :-1, 0])
            if (step[:, 0] * sums[:-1, 0] <= 0.99 * energy).all():  # Little has cancelled.
                break
        return c

    def _project(self, b: Pairs, shift: Indices) -> tuple[Pairs, Floats, float]:
        """The part of b that the dependent rows allow, on the kept rows; its rss and its error."""
        solved, dependence = self.solved, self.solved.dependence
        assert isinstance(dependence, Dependence)
        assert solved.factor is not None
        m, r = len(b), len(solved.kept)
        B = pairs.zeros(m, r)
        B[solved.kept], B[dependence.dropped] = pairs.identity(r), pairs.transpose(dependence.W)
        top = solved.exponents.max()
        weights = np.ldexp(
            1.0 if self.weights is None else self.weights, 2 * (solved.exponents - top)
        )
        fit = solve_as_weighted(Rows([B, b], r, weights), Options())
        assert fit.factor is not None
        c = pairs.ldexp(fit.expand(fit.basic.X), fit.exponents[r:] - fit.exponents[:r, None])
        rss = pairs.scale(fit.basic.rss, 2 * (fit.exponents[r:] + shift + top))
        size = np.where(fit.basic.size > 0, fit.basic.size, 1)
        misfit = np.hypot.reduce(dependence.misfit) + dependence.error
        error = fit.error(size) / size + misfit * (1 + np.sqrt(fit.basic.rss) / size)
        return c, rss, 2 * error * solved.factor.cond * fit.factor.cond


def solve_by_columns(rows: Rows, options: Options) -> Solved:
    """Find the rank by pivoted QR of the columns, and solve as below full rank."""
    m, n = rows.m, rows.n
    require_room(m, n)
    scales = rows.measure()
    if not m:
        return solve_without_columns(scales, n, None)
    pivoted = rank.Pivoted.of_rows(rows, scales, options.free)
    choice = rank.choose_columns(pivoted, options)
    if options.method in ("cholesky", "qr") and len(choice.kept) < m:
        raise unsolvable(options.method)
    solved = solve_deficient(pivoted, choice, scales, None, options, rows)
    require_visible_rank(rows, len(solved.kept), options.tolerance)
    return solved


def _dense(A: Any) -> Floats:
    array = A.toarray() if is_sparse(A) else A[..., 0] if A.ndim == 3 else A
    return np.array(array, np.float64)


def _cond(A: Any, weights: Array | None, ridge: Pairs | None, sizes: Floats, rank: int) -> float:
    sizes = np.where(sizes > -np.inf, sizes, 0)
    unit = _dense(A) * np.exp2(-sizes / 2) * np.exp2(-sizes / 2)
    unit = unit if weights is None else unit * weights[:, None] ** 0.5
    s = native.drivers.svd(unit, False)[1]
    if ridge is None:
        return float(s[0] / s[rank - 1])
    # The weakest direction lies mostly in the m + 1 columns that are penalized least. The others
    # are eliminated, which leaves σ_min too large by at most √2.
    share = np.exp2(np.log2(ridge[:, 0]) / 2 - sizes)
    weak, others = np.split(np.argsort(share), [len(unit) + 1])
    Q, t, _ = native.drivers.svd(np.hstack([np.eye(len(unit)), unit[:, others] / share[others]]))
    reduced = native.drivers.product((Q / t).T, unit[:, weak])
    least = native.drivers.svd(np.vstack([reduced, np.diag(share[weak])]), False)[1][-1]
    return float(max(np.hypot(s[0], share.min()), 1) / max(least, share.min()))


def _null_space(A: Any, kept: Indices) -> Floats:
    require_room(A.shape[1], A.shape[1])
    return complement(_dense(A)[kept])
