"""`lstsq`, `nnls` and `factor`."""

from __future__ import annotations

import copy
from typing import Any, Literal, TypeAlias

import numpy as np

from .._core import limits, native
from .._core.types import Array, Data
from .._data.arrays import as_matrix, is_operator, is_sparse
from .._data.constraints import Constraints, as_box, as_constraints, is_box, nonnegative
from .._data.distributed import is_dask, require_repeatable
from .._data.frames import without_names
from .._data.matching import options_by_name
from .._data.responses import is_by_response
from .._rows.panels import aligned_copy
from .appended import solve_appended
from .complex import solve_small_complex
from .options import DEFAULT_OPTIONS, Options
from .problem import Problem
from .responses import solve_responses
from .solution import Solution
from .solver import solve_unchecked
from .stack import solve_small_stack

Method: TypeAlias = Literal["auto", "cholesky", "qr", "svd"]
# The types that have no labels to match with those of a frame.
_UNLABELLED = {np.ndarray, float, int, type(None)}


def lstsq(
    A: Data,
    b: Data,
    *,
    weights: Data = None,
    weight_matrix: Data = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    bounds: Data = None,
    eq: Data = None,
    ineq: Data = None,
    x0: Data = None,
    method: Method = "auto",
    refine: bool = True,
    rank_tol: float | None = None,
    progress: bool = False,
) -> Solution:
    """Minimize Σ wᵢ·|Ax − b|ᵢ² + ridge·‖Lx‖², to the last digit.

    Parameters
    ----------
    A : (..., m, n) array_like, sparse matrix, LinearOperator, data frame or Dask collection
        Real or complex, of any shape and rank. Leading axes make a stack of problems. If its
        columns have names, `ridge`, `penalty`, the constraints and `x0` may be labelled with them.
    b : (..., m) or (..., m, k) array_like
        One right-hand side, or k of them. Nothing is broadcast.
    weights : (..., m) or (..., m, k) array_like, optional
        Precisions (1/variance), for all right-hand sides or for each. A row of weight zero is
        absent, whatever it holds.
    weight_matrix : (..., m, m) array_like, optional
        A symmetric positive definite W, for the objective rᵀWr.
    ridge : float, (n,) array_like or "gcv", default 0
        The weight of the penalty, or without `penalty` one for each entry of x. "gcv" chooses it
        for each right-hand side by generalized cross-validation, and allows no constraints.
    penalty : (p, n) array_like or sparse matrix, optional
        The real matrix L, such as `difference` makes; by default the identity. It needs `ridge`.
    bounds : (lo, hi) or scipy.optimize.Bounds, optional
        Limits on x: numbers or (n,) arrays, with None or ±inf for no limit. They hold exactly.
    eq : (C, d), optional
        Constraints Cx = d.
    ineq : (G, h), optional
        Constraints Gx ≤ h. All constraints apply to each right-hand side and member of a stack.
    x0 : array_like, optional
        A guess at x, which need not be feasible. It only speeds up constrained problems.
    method : {"auto", "cholesky", "qr", "svd"}, default "auto"
        The factorization. "cholesky" and "qr" need full rank, and constraints need "auto" or
        "cholesky".
    refine : bool, default True
        If false, a named method runs in its plain float64 form, and "auto" reads the rows once.
    rank_tol : float, optional
        With columns scaled to unit length, singular values below ``rank_tol`` times the largest
        count as zero. By default that is 1e-13, and for float32 or float16 data so do those below
        4 eps of the type. Values below 1e-14 act as 1e-14.
    progress : bool, default False
        Whether a long iteration on a sparse matrix or an operator shows a progress bar.

    Returns
    -------
    Solution

    Raises
    ------
    ValueError
        If shapes disagree, an entry is NaN, infinite or masked, or the problem is too large.
        Also if the weights are so unequal that they lower the rank.
    ConvergenceError
        If a large sparse problem or an operator is too ill-conditioned to be solved.
    InfeasibleError
        If no x satisfies the constraints.
    RuntimeError
        If no solution under `ineq` can be confirmed. A small ridge helps.
    TypeError
        If an argument does not hold numbers.
    numpy.linalg.LinAlgError
        If a named method cannot solve the problem.

    Examples
    --------
    >>> sol = lsq.lstsq([[1, 0], [1, 1], [1, 2]], [1, 2, 6])
    >>> sol.x, sol.rss, sol.rank
    (array([0.5, 2.5]), 1.5, 2)
    """
    constrained = bounds is not None or eq is not None or ineq is not None
    plain = rank_tol is None and refine and method == "auto" and eq is None and ineq is None
    if plain and type(A) is not np.ndarray and is_box(bounds):
        others = b, weights, weight_matrix, ridge, penalty, x0
        if _UNLABELLED.issuperset(map(type, others)):
            A = _dense_if_small(A, b) if is_sparse(A) and penalty is None else without_names(A)
    options = _plain_options(A, ridge) if plain else None
    if options and penalty is not None:
        is_free = not constrained and x0 is weight_matrix is None
        if is_free and options.ridge and (sol := solve_appended(A, b, weights, penalty, options)):
            return sol
    elif options and A.ndim == 3:
        if weights is weight_matrix is x0 is None and is_box(bounds):
            box = as_box(A.shape[2], bounds) if constrained else None
            if sol := solve_small_stack(A, b, options, box):
                return sol
    elif options and weight_matrix is not None:
        is_free = not constrained and x0 is None
        if is_free and (
            sol := solve_unchecked(A, b, weights, options, weight_matrix=weight_matrix)
        ):
            return sol
    elif options:
        box = as_box(A.shape[1], bounds) if constrained else None
        if (box or not constrained) and (sol := solve_unchecked(A, b, weights, options, box, x0)):
            return sol
        is_complex = A.dtype.kind == "c" and not constrained and x0 is None
        if is_complex and (sol := solve_small_complex(A, b, weights, options)):
            return sol
    by_response = weight_matrix is None and is_by_response(A, weights)
    if is_dask(A, b, weights):
        if weight_matrix is not None or method != "auto":
            raise ValueError("weight_matrix and named methods are not supported with Dask")
        if by_response:
            raise ValueError("weights for each response are not supported with Dask")
        from .blocks import solve_blocks

        return solve_blocks(A, b, weights, (ridge, bounds, eq, ineq), penalty, rank_tol)
    shared = None if by_response else weights
    problem = Problem(A, shared, weight_matrix, ridge, method, refine, rank_tol, penalty)
    if constrained and problem.names:
        _, bounds, eq, ineq = options_by_name(problem.names, 0.0, bounds, eq, ineq)
    n, problem.progress = problem.A.shape[-1], bool(progress)
    constraints = as_constraints(n, bounds, eq, ineq, is_transient=True) if constrained else None
    if by_response:
        return solve_responses(problem, b, weights, constraints, x0)
    return problem.solve(b, constraints, x0)


def _dense_if_small(A: Any, b: Data) -> Any:
    """A sparse matrix as an array, if it would be made one after all the checks anyway."""
    if A.ndim != 2 or not 0 < A.shape[0] * A.shape[1] < limits.DENSIFIED_ENTRIES:
        return A
    if native.kernels.sparse_pays(min(A.shape), np.size(b) / A.shape[0], A.nnz):
        return A
    return as_matrix("A", A).toarray()


def _plain_options(A: Data, ridge: Data) -> Options | None:
    """The options for an array and a ridge that need no further checks, or else None."""
    options = DEFAULT_OPTIONS.get(A.dtype) if type(A) is np.ndarray and A.ndim in (2, 3) else None
    if options is None or not (isinstance(ridge, float) or type(ridge) is int):
        return None
    if ridge == 0:
        return options
    return Options(options.tolerance, float(ridge)) if 0 < ridge < 2.0**1023 else None


def nnls(A: Data, b: Data, **options: Any) -> Solution:
    """Solve a least-squares problem with x ≥ 0.

    This is `lstsq` with ``bounds=(0, inf)``, and takes all its other options.

    Examples
    --------
    >>> lsq.nnls([[1, 0], [1, 1], [1, 2]], [3, 2, 1]).x
    array([2., 0.])
    """
    if options or not _is_matrix(A):
        return lstsq(A, b, bounds=(0, None), **options)
    return solve_matrix(A, b, nonnegative(A.shape[1]))


def solve_matrix(
    A: Array, b: Data, constraints: Constraints, outlives_data: bool = True
) -> Solution:
    """`lstsq` with its defaults, for constraints that are checked already."""
    options = DEFAULT_OPTIONS.get(A.dtype)
    if options and (
        solution := solve_unchecked(A, b, None, options, constraints, outlives_data=outlives_data)
    ):
        return solution
    if is_dask(b):
        return lstsq(A, b, bounds=(constraints.lower, constraints.upper))
    return Problem(A).solve(b, constraints)


def _is_matrix(A: Data) -> bool:
    return type(A) is np.ndarray and A.ndim == 2


class Factorization:
    """A factored matrix, made by `factor`. It holds its own copy of the matrix and the weights.

    Attributes
    ----------
    shape : tuple of int
    rank, cond, null_space
        As in `Solution`.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._first = problem.prepare()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._problem.A.shape)

    @property
    def rank(self) -> Any:
        return self._first.rank

    @property
    def cond(self) -> Any:
        return self._first.cond

    @property
    def null_space(self) -> Array:
        return self._first.null_space

    def solve(self, b: Data) -> Solution:
        """Return what `lstsq` would for the right-hand side b."""
        if is_dask(b):
            require_repeatable("b", b)
        return self._problem.solve(b)

    def __repr__(self) -> str:
        return f"Factorization(shape={self.shape}, rank={self.rank})"


def factor(
    A: Data,
    *,
    weights: Data = None,
    weight_matrix: Data = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    method: Method = "auto",
    refine: bool = True,
    rank_tol: float | None = None,
) -> Factorization:
    """Factor A once, to solve for right-hand sides that arrive later.

    The parameters are those of `lstsq`, without constraints and "gcv". Each solve reads A again,
    but takes O(mn) time instead of O(mn²); tiny problems and stacks are simply solved afresh.
    Right-hand sides known together are quicker as the columns of one b.

    Returns
    -------
    Factorization

    Examples
    --------
    >>> line = lsq.factor([[1, 0], [1, 1], [1, 2]])
    >>> line.solve([1, 2, 6]).x
    array([0.5, 2.5])
    """
    problem = Problem(A, weights, weight_matrix, ridge, method, refine, rank_tol, penalty)
    if problem.gcv:
        raise ValueError("ridge='gcv' depends on b, so factor does not support it; use lstsq")
    if is_operator(problem.A):
        raise TypeError("an operator has nothing to factor; call lstsq for each right-hand side")
    problem.options = problem.options._replace(slowest=0)  # A precise factor saves a pass a solve.
    A, copies = problem.A, dict[int, Any]()
    if _is_matrix(A) and len(A) >= A.shape[1] > 0:
        exact = A.dtype == np.int64 and -(2**53) < A.min() <= A.max() < 2**53
        copies = {id(A): aligned_copy(A)} if exact or A.dtype == np.float64 else {}
    if problem.options.ridge is None and type(problem.options.tolerance.absolute) is float:
        copies[id(problem.options)] = problem.options  # It has no arrays, and is slow to copy.
    return Factorization(copy.deepcopy(problem, copies))
