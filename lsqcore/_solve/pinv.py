"""The pseudoinverse."""

from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_output
from .._core.types import Array, Data, Floats, Indices
from .._data.checks import require_finite
from .._rows.complex import complex_columns, real_matrix
from .._rows.rows import NotFinite, Rows
from .ladder import Solved, solve_rows
from .options import Options
from .problem import Problem
from .truncation import Truncation
from .wide import Dual, multiply_out, solve_normal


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
    *stack, m, n = matrix.shape
    require_output(*stack, n, m)
    kind = complex if matrix.dtype.kind == "c" else float
    if not m * n:
        return np.zeros((*stack, n, m), kind)
    small = m * m * n < limits.PINV_BY_COLUMNS**3
    try:
        if not stack and (found := _pinv(matrix, problem.options, small)) is not None:
            return found
        if not stack or m <= max(n - 1, limits.PINV_BY_COLUMNS):
            return problem.solve(np.broadcast_to(np.eye(m), (*stack, m, m))).x.copy()
        result = np.empty((*stack, n, m), kind)
        for index in np.ndindex(*stack):
            result[index] = _pinv(matrix[index], problem.options, False)
    except NotFinite:
        require_finite({"A": A})
        raise
    return result


def _pinv(A: Any, options: Options, small: bool, step: int = 1) -> Array | None:
    """Every `step`-th column of the pseudoinverse, or None if they are better solved for."""
    m, n = A.shape
    if A.dtype.kind == "c":
        real = _pinv(real_matrix(A), options, small, 2)
        return None if real is None else complex_columns(real)
    one_type = np.ndim(options.tolerance.absolute) == 0
    if one_type and m > n and isinstance(A, np.ndarray) and n < limits.PINV_BY_COLUMNS:
        found = native.kernels.solve_direct_wide(
            A.T, np.eye(n), None, None, options.tolerance, limits.DIRECT_WORK, 1
        )
        if found:
            return found["x"][::step].T.copy()
    if small:
        return None
    if m >= n:
        rows = Rows([A], n)
        wanted = rows if step == 1 else Rows([A[::step]], n)
        return _multiply_out(solve_rows(rows, options, n), rows, limits.NORMWISE_ERROR, wanted)
    dual = Dual(A, None, options, m)
    if dual.solved.dependence is not None or not dual.has_right_rank():
        return None
    return _multiply_out(dual.solved, dual.rows, dual.accuracy(), dual.rows).T[:, ::step]


def _multiply_out(solved: Solved, rows: Rows, accuracy: float, wanted: Rows) -> Floats:
    """M(AᵀA)⁻¹Aᵀ for the `wanted` rows, where M takes kept columns to the minimum norm."""
    if solved.factor is None:
        return np.zeros((rows.n, wanted.m))
    if isinstance(solved.dependence, Truncation):
        # A⁺ = L(AL)ᵀ, where the columns of AL are orthonormal and so can be rounded.
        L = solved.expand(solved.factor.inverse_root())
        Qt = wanted.residuals(solved.exponents, -L)[..., 0]
        return _unscaled(native.drivers.product(L[..., 0], Qt), -solved.exponents)
    M, shift = pairs.identity(len(solved.kept)), np.zeros(rows.n, np.intc)
    if solved.dependence is not None:
        M, shift = pairs.normalized(pairs.transpose(solved.expand(M)), shift[solved.kept])
    Y, _ = solve_normal(solved, rows, M, accuracy)
    shift = shift - solved.exponents
    if (abs(shift) < limits.RESCALE_BITS).all():  # This spares a pass over the result.
        return multiply_out(solved, wanted, pairs.ldexp(Y, shift))[..., 0]
    return _unscaled(multiply_out(solved, wanted, Y)[..., 0], shift)


def _unscaled(P: Floats, shift: Indices) -> Floats:
    result = pairs.scale(P, shift[:, None])
    if not np.isfinite(result).all():
        raise ValueError("the pseudoinverse overflows float64; rescale A")
    return result
