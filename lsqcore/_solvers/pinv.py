"""The pseudoinverse."""

import numpy as np

from .._core import limits, native, pairs
from .._core.checks import require_finite, require_output
from .._core.complex import complex_columns, real_matrix
from .._core.rows import NotFinite, Rows
from .._core.types import Array, Data, Floats
from .ladder import solve_rows
from .options import Options
from .problem import Problem
from .wide import multiply_out, solve_normal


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
    if not stack and m > n > 0 and isinstance(matrix, np.ndarray) and n < limits.PINV_BY_COLUMNS:
        found = native.kernels.solve_direct_wide(
            matrix.T, np.eye(n), None, None, problem.options.tolerance, limits.DIRECT_WORK
        )
        if found:
            return found["x"].T.copy()
    if m <= max(n - 1, limits.PINV_BY_COLUMNS):
        return problem.solve(np.broadcast_to(np.eye(m), (*stack, m, m))).x.copy()
    try:
        if not stack:
            return _tall(matrix, problem.options)
        result = np.empty((*stack, n, m), complex if matrix.dtype.kind == "c" else float)
        for index in np.ndindex(*stack):
            result[index] = _tall(matrix[index], problem.options)
    except NotFinite:
        require_finite({"A": A})
        raise
    return result


def _tall(A: Array, options: Options) -> Array:
    """M(AᵀA)⁻¹Aᵀ on the kept columns, where M takes a solution to the one of minimum norm."""
    m, n = A.shape
    if A.dtype.kind == "c":
        return complex_columns(_tall(real_matrix(A), options)[:, 0::2])
    rows = Rows([A], n)
    solved = solve_rows(rows, options, responses=n)
    if solved.factor is None:
        return np.zeros((n, m))
    M = solved.expand(pairs.identity(len(solved.kept)))
    linear, shift = pairs.normalized(pairs.transpose(M), np.zeros(len(solved.kept), np.intc))
    Y, _ = solve_normal(solved, rows, linear, limits.NORMWISE_ERROR)
    shift = shift - solved.exponents
    if (abs(shift) < limits.RESCALE_BITS).all():  # This spares a pass over the result.
        return multiply_out(solved, rows, pairs.ldexp(Y, shift))[..., 0]
    result: Floats = pairs.ldexp(multiply_out(solved, rows, Y), shift[:, None])[..., 0]
    if not np.isfinite(result).all():
        raise ValueError("the pseudoinverse overflows float64; rescale A")
    return result
