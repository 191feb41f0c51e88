"""The pseudoinverse."""

from functools import cache
from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.cancellation import THREADING
from .._core.capacity import require_output
from .._core.record import frozen
from .._core.types import Array, Data, Floats, Indices
from .._data.arrays import is_operator
from .._data.checks import require_finite
from .._data.complex import complex_columns, real_matrix
from .._rows.rows import NotFinite, Rows
from .inverse import refined_inverse
from .options import Options
from .problem import Problem
from .solved import Solved, solve_scaled
from .solver import solve_unchecked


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
    problem = Problem(A, rank_tol=rank_tol)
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
        if not stack and kind is float and m * n >= limits.PINV_BY_ROWS:
            return _wide_pinv(problem)
        if m <= max(n - 1, limits.PINV_BY_COLUMNS):
            return problem.solve(np.broadcast_to(np.eye(m), (*stack, m, m))).x.copy()
        result = np.empty((*stack, n, m), kind)
        for index in np.ndindex(*stack):
            result[index] = tall_pinv(matrix[index], problem.options)
    except NotFinite:
        require_finite({"A": A})
        raise
    return result


def _wide_pinv(problem: Problem) -> Array:
    """The solutions for the columns of an identity, unless a truncated SVD gives them at once."""
    m, n = problem.A.shape
    if type(problem.A) is np.ndarray:
        problem.options = problem.options._replace(later_responses=m)
        problem.prepare()
        if problem.known and problem.known.dependence == "truncated":
            rows = Rows([problem.A], n)
            return _multiply_out(problem.known, rows, rows)
    return problem.solve(np.eye(m)).x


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
    is_small = n < m and m * n < limits.PINV_BY_ROWS
    if is_small and not is_tiny and np.ndim(options.tolerance.absolute) == 0:
        # The factor of the dual system of Aᵀ is that of A, so its full rank is that of A too.
        transposed = solve_unchecked(A.T, np.eye(n), None, options)
        if transposed and transposed._route == "dual" and transposed.rank == n:
            return transposed.x[::step].T.copy()
    if is_tiny and (columns := solve_unchecked(A, _identity(m, step), None, options)):
        return columns.x.copy()
    rows = Rows([A], n)
    solved = solve_scaled(rows, options._replace(later_responses=n))
    return _multiply_out(solved, rows, rows if step == 1 else Rows([A[::step]], n))


@cache
def _identity(m: int, step: int) -> Floats:
    return frozen(np.eye(m)[:, ::step].copy())


def _multiply_out(solved: Solved, rows: Rows, wanted: Rows) -> Floats:
    """M(AᵀA)⁻¹Aᵀ for the `wanted` rows, where M takes kept columns to the minimum norm."""
    if solved.rank == 0:
        return np.zeros((rows.n, wanted.m))
    if solved.dependence == "truncated":
        # A⁺ = L(AL)ᵀ, where the columns of AL are orthonormal and so can be rounded.
        L = solved.root()
        Qt = wanted.residuals(solved.exponents, -L)[..., 0]
        return _unscaled(native.drivers.product(L[..., 0], Qt), -solved.exponents)
    M, shift, kept = pairs.identity(solved.rank), np.zeros(rows.n, np.intc), solved.kept
    if solved.dependence == "related":
        M, shift = pairs.normalized(pairs.transpose(solved.expand(M)), shift[kept])
    Y, shift = native.kernels.solve_normal(solved, rows, M, THREADING), shift - solved.exponents
    if (abs(shift) < limits.RESCALE_BITS).all():  # This spares a pass over the result.
        Y, shift = pairs.ldexp(Y, shift), 0 * shift
    A: Any = wanted.panels[0]
    if not (shift.any() or solved.exponents.any()) and _is_product_stable(solved, A):
        inverse = np.zeros((rows.n, rows.n))
        inverse[:, kept] = Y[..., 0].T
        return inverse @ A.T
    P = wanted.take(kept, np.arange(0)).residuals(solved.exponents[kept], -Y)[..., 0]
    return _unscaled(P, shift) if shift.any() else P


def _is_product_stable(solved: Solved, A: Any) -> bool:
    """Whether the last product of `_multiply_out` keeps the promised digits in float64."""
    growth = solved.rank**0.5 * solved.cond / solved.largest
    return growth <= limits.FLOAT_PINV_GROWTH and type(A) is np.ndarray and A.dtype == np.float64


def _unscaled(P: Floats, shift: Indices) -> Floats:
    result = pairs.scale(P, shift[:, None])
    if not np.isfinite(result).all():
        raise ValueError("the pseudoinverse overflows float64; rescale A")
    return result
