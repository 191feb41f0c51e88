"""The pseudoinverse."""

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from .._core import limits, native, pairs
from .._core.cancellation import THREADING
from .._core.capacity import require_output
from .._core.record import frozen
from .._core.threads import slices
from .._core.types import Array, Data, Floats, Pairs
from .._data.arrays import is_operator
from .._data.checks import require_finite
from .._data.complex import complex_columns, real_matrix
from .._data.frames import without_names
from .._rows.rows import NotFinite, Rows
from .inverse import refined_inverse, subtract_split_product
from .options import Options
from .problem import Problem
from .solved import Solved, solve_scaled
from .solver import solve, solve_unchecked


def pinv(A: Data, *, rank_tol: float | None = None) -> Array:
    """Return the Moore–Penrose pseudoinverse.

    To solve a least-squares problem, call `lstsq` instead: multiplying by even a correctly rounded
    pseudoinverse loses digits.

    Parameters
    ----------
    A : (..., m, n) array_like or sparse matrix
    rank_tol : float, optional
        As in `lstsq`.

    Returns
    -------
    (..., n, m) ndarray

    Examples
    --------
    >>> lsq.pinv([[1, 2], [1, 2]])
    array([[0.1, 0.1],
           [0.2, 0.2]])
    """
    problem = Problem(without_names(A), rank_tol=rank_tol)
    matrix = problem.A
    if is_operator(matrix):
        raise TypeError("pinv needs the entries of A; for an operator, call lstsq")
    *stack, m, n = matrix.shape
    require_output(*stack, n, m)
    kind = complex if matrix.dtype.kind == "c" else float
    if not m * n:
        return np.zeros((*stack, n, m), kind)
    try:
        if not stack and m >= n:
            return tall_pinv(matrix, problem.options)
        if not stack and type(matrix) is np.ndarray:
            return _wide_pinv(matrix, problem.options)
        if m <= max(n - 1, limits.PINV_BY_COLUMNS):
            return problem.solve(np.broadcast_to(np.eye(m), (*stack, m, m))).x.copy()
        result = np.empty((*stack, n, m), kind)
        for index in np.ndindex(*stack):
            result[index] = tall_pinv(matrix[index], problem.options)
    except NotFinite:
        require_finite({"A": A})
        raise
    return result


def _wide_pinv(A: Array, options: Options, step: int = 1) -> Array:
    """The solutions for every `step`-th column of an identity, unless a factor is quicker."""
    if A.dtype.kind == "c":
        return complex_columns(_wide_pinv(real_matrix(A), options, 2))
    (m, n), known = A.shape, None
    if m * n >= limits.PINV_BY_ROWS:
        first = options._replace(later_responses=m, rough_subspace=True)
        known = Solved(vars(solve(Rows([A], n), first, extra="factor"))["factor"])
        if known.lengths is None and known.dependence == "truncated":
            return _multiply_out(known, Rows([A], n), step)
        if known.lengths and 2 ** (known.lengths[1] - known.lengths[2]) < limits.LIKE_COLUMNS:
            return _multiply_out(known, Rows([A.T], m), 1)[::step].T.copy()
    B = np.eye(m)[:, ::step]
    solution = solve_unchecked(A, B, None, options, known=known)
    return (solution or solve(Rows([A, B], n), options, known=known)).x


def tall_pinv(A: Any, options: Options, step: int = 1) -> Array:
    """Every `step`-th column of the pseudoinverse. Only a small m × m identity is ever built."""
    m, n = A.shape
    is_plain = step == 1 and type(A) is np.ndarray and A.dtype.char in "dD"
    if m == n and is_plain and n * A.itemsize >= 8 * limits.NEWTON_ORDER:
        inverse = refined_inverse(A, options.tolerance)
        if inverse is not None:
            return inverse
    if A.dtype.kind == "c":
        return complex_columns(tall_pinv(real_matrix(A), options, 2))
    is_tiny = m <= limits.PINV_BY_COLUMNS and m * m * n <= limits.TINY_PINV_WORK * step
    if is_tiny and (columns := solve_unchecked(A, _identity(m, step), None, options)):
        return columns.x.copy()
    rows = Rows([A], n)
    solved = solve_scaled(
        rows,
        Options(options.tolerance, slowest=0, needs_gap=options.needs_gap, rough_subspace=True),
    )
    return _multiply_out(solved, rows, step)


@cache
def _identity(m: int, step: int) -> Floats:
    return frozen(np.eye(m)[:, ::step].copy())


def _multiply_out(solved: Solved, rows: Rows, step: int) -> Floats:
    """Every `step`-th column of M(AᵀA)⁻¹Aᵀ, where M takes kept columns to the minimum norm."""
    A: Any = rows.panels[0][::step] if step > 1 else rows.panels[0]
    exponents, is_scaled = solved.exponents, np.count_nonzero(solved.exponents)
    if solved.rank == 0:
        return np.zeros((rows.n, A.shape[0]))
    if solved.dependence == "truncated":
        P = _from_subspace(solved, rows, step)
    elif solved.contraction > limits.NORMWISE_ERROR:
        P = _from_orthonormal_columns(solved, rows, step)
    else:
        Y = solved.expand(native.kernels.inverse_normal(solved, THREADING))
        if not is_scaled and _is_product_stable(solved, A):
            return _on_all_columns(solved, Y.swapaxes(0, 1)[..., 0]).T @ A.T
        if not is_scaled and _splitting_pays(A):
            units = np.ldexp(1.0, np.frexp(solved.norms)[1])
            Y = _on_all_columns(solved, Y.swapaxes(0, 1)) * -units[:, None, None]
            return subtract_split_product(None, A / units, Y[..., 0], Y[..., 1]).T
        P = _times_kept(solved, Rows([A], rows.n), Y.swapaxes(0, 1))
    if not is_scaled:
        return P
    P = pairs.scale(P, -exponents[:, None])
    if not np.isfinite(P).all():
        raise ValueError("the pseudoinverse overflows float64; rescale A")
    return P


def _from_orthonormal_columns(solved: Solved, rows: Rows, step: int) -> Floats:
    """L(QᵀQ)⁻¹Qᵀ with Q = AL, for a factor whose inverse L is short of the last digits.

    The columns of Q are all but orthonormal, so rounding them does no harm.
    """
    L = native.kernels.inverse_factor(solved, THREADING)
    Q = _times_triangle(solved, rows, L).T
    L = pairs.add(L, pairs.of(-native.drivers.product(L[..., 0], _correction(Q))))
    M = -solved.expand(L).swapaxes(0, 1)
    if _splitting_pays(Q):
        return subtract_split_product(None, Q[::step], M[..., 0], M[..., 1]).T
    return Rows([Q[::step]], solved.rank).residuals(np.zeros(solved.rank, np.intc), M)[..., 0]


def _from_subspace(solved: Solved, rows: Rows, step: int) -> Floats:
    """The same on the subspace of a truncated SVD, for which float64 products are enough."""
    assert solved.factor is not None
    L = solved.truncation[1][..., 0].T / solved.factor[1].diagonal()
    Q = rows.residuals(solved.exponents, pairs.of(-L))[..., 0].T
    L -= native.drivers.product(L, _correction(Q))
    return native.drivers.product(Q[::step], L.T).T


def _correction(Q: Floats) -> Floats:
    """I − (QᵀQ)⁻¹, to the last digits of I."""
    G = Rows([Q], Q.shape[1]).summarize().matrix()
    E = G[..., 0] - np.eye(len(G)) + G[..., 1]
    return dposv(G[..., 0], np.where(np.tri(len(G), dtype=bool), E.T, E))[1]


def _times_kept(solved: Solved, rows: Rows, X: Pairs) -> Floats:
    """The transpose of the first scaled kept columns times X, rounded from double-double."""
    if len(X) == solved.rank and rows.m * (rows.n - len(X)) * len(X) < limits.UNSELECTED_WORK:
        return rows.residuals(solved.exponents, _on_all_columns(solved, -X))[..., 0]
    kept = solved.kept[: len(X)]
    return rows.take(kept, np.arange(0)).residuals(solved.exponents[kept], -X)[..., 0]


def _times_triangle(solved: Solved, rows: Rows, L: Pairs) -> Floats:
    """The same for an upper triangle, most of whose zeros are left out."""
    parts = slices(len(L), max(limits.SPLIT_COLUMNS // 2, -(-len(L) // 6)))
    return np.vstack([_times_kept(solved, rows, L[: part.stop, part]) for part in parts])


def _splitting_pays(A: Any) -> bool:
    return type(A) is np.ndarray and A.dtype == np.float64 and A.shape[1] >= limits.SPLIT_COLUMNS


def _on_all_columns(solved: Solved, X: Floats) -> Floats:
    """Coefficients of the kept columns, with zeros for the others."""
    if solved.rank == solved.n:
        return X
    padded = np.zeros((solved.n, *X.shape[1:]))
    padded[solved.kept] = X
    return padded


def _is_product_stable(solved: Solved, A: Any) -> bool:
    """Whether the last product of `_multiply_out` keeps the promised digits in float64."""
    growth = solved.rank**0.5 * solved.cond / solved.largest
    return growth <= limits.FLOAT_PINV_GROWTH and type(A) is np.ndarray and A.dtype == np.float64
