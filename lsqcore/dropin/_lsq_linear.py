"""SciPy's `lsq_linear`."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from .._core import limits
from .._core.capacity import has_room
from .._core.types import Data, Floats
from .._data import checks
from .._data.arrays import as_array, as_matrix, as_operator, is_operator, is_sparse
from .._data.constraints import Constraints
from .._data.distributed import computed
from .._solve.problem import Problem
from ._faces import FaceSearch, best_solution
from ._heavy_rows import solve_within
from ._lstsq import solve_like_numpy
from ._optimize import optimize_result, read_bounds

_MESSAGES = {
    -1: "The matrix is too ill-conditioned for the iteration to reach the minimum.",
    0: "The iteration limit was reached before the minimum.",
    1: "The optimality conditions hold.",
    3: "The solution without bounds lies within them.",
}


def lsq_linear(
    A: Data,
    b: Data,
    bounds: Data = (-np.inf, np.inf),
    method: str = "trf",
    tol: float = 1e-10,
    lsq_solver: str | None = None,
    lsmr_tol: float | str | None = None,
    max_iter: int | None = None,
    verbose: int = 0,
    *,
    lsmr_maxiter: int | None = None,
) -> Any:
    """Return the `OptimizeResult` of `scipy.optimize.lsq_linear`: ½‖Ax − b‖² within bounds.

    A may be dense, sparse or an operator. The result is the minimum itself, with its bounds held
    exactly, so the tolerances change nothing. `method` and `lsq_solver` only choose the form of
    `optimality` and `unbounded_sol`. `max_iter` limits the rounds of a sparse problem.

    Examples
    --------
    >>> from lsqcore.dropin import lsq_linear
    >>> result = lsq_linear([[1, 0], [1, 1], [1, 2]], [1, 2, 6], bounds=(0, 2))
    >>> result.x, result.active_mask, result.cost
    (array([1., 2.]), array([0, 1]), np.float64(1.0))
    """
    A, b = _read_data(A, b)
    is_dense = type(A) is np.ndarray
    _check_options(is_dense, method, lsq_solver, lsmr_tol, max_iter, verbose, lsmr_maxiter)
    lower, upper = read_bounds(bounds, A.shape[1])
    unbounded, is_exact = _solve_unbounded(A, b, is_dense and lsq_solver != "lsmr")
    x, rounds, status = unbounded[0], 0, 3
    if x.dtype.kind == "c" and np.isfinite([lower, upper]).any():
        raise ValueError("bounds are not supported for complex problems")
    if np.count_nonzero((x.real < lower) | (x.real > upper)):
        x, rounds, status = _solve_bounded(A, b, lower, upper, x, max_iter)
    elif not is_exact:
        status = -1

    residuals = A @ x - b
    gradient = residuals.conj() @ A
    if not rounds:
        active = np.zeros(len(x))
    else:
        active = np.subtract(x == upper, x == lower, dtype=float if method == "bvls" else int)
        gradient[active * gradient < 0] = 0  # The bound takes it up.
        if method == "trf":
            room = np.where(gradient > 0, x - lower, upper - x)
            gradient *= np.where(room == np.inf, 1, room)
    fields = {
        "x": x,
        "fun": residuals,
        "cost": np.vdot(residuals, residuals).real / 2,
        "optimality": abs(gradient).max(initial=0),
        "active_mask": active,
        "unbounded_sol": unbounded,
        "nit": rounds,
        "status": status,
        "message": _MESSAGES[status],
        "success": status > 0,
    }
    result = optimize_result(fields)
    if verbose:
        print(result.message)
        print(f"Iterations {rounds}, cost {result.cost:.4e}, optimality {result.optimality:.2e}")
    return result


def _read_data(A: Data, b: Data) -> tuple[Any, Floats]:
    if not type(A) is type(b) is np.ndarray:
        A, b = computed(A=A, b=b)
    A = as_operator(A) if is_operator(A) else as_matrix("A", A)
    b = as_array("b", b)
    if A.ndim < 2 or b.ndim < 1:
        A, b = np.atleast_2d(A) if A.ndim < 2 else A, np.atleast_1d(b)
    if A.ndim != 2 or b.shape != A.shape[:1]:
        raise ValueError(f"A and b must have shapes (m, n) and (m,), not {A.shape} and {b.shape}")
    return A, b


def _check_options(
    is_dense: bool,
    method: str,
    lsq_solver: str | None,
    lsmr_tol: float | str | None,
    max_iter: int | None,
    verbose: int,
    lsmr_maxiter: int | None,
) -> None:
    checks.require_choice("method", method, ("trf", "bvls"))
    checks.require_choice("lsq_solver", lsq_solver, (None, "exact", "lsmr"))
    if verbose not in (0, 1, 2):
        raise ValueError(f"verbose must be 0, 1 or 2, not {verbose!r}")
    if method == "bvls" and lsq_solver == "lsmr":
        raise ValueError("method='bvls' does not go with lsq_solver='lsmr'")
    if not is_dense and (method == "bvls" or lsq_solver == "exact"):
        raise ValueError("method='bvls' and lsq_solver='exact' need a dense A")
    for name, count in ("max_iter", max_iter), ("lsmr_maxiter", lsmr_maxiter):
        if count is not None and count <= 0:
            raise ValueError(f"`{name}` must be None or positive integer.")
    if not (lsmr_tol in (None, "auto") or (isinstance(lsmr_tol, float) and lsmr_tol > 0)):
        raise ValueError("`lsmr_tol` must be None, 'auto', or positive float.")


def _solve_unbounded(A: Any, b: Floats, like_lstsq: bool) -> tuple[tuple[Any, ...], bool]:
    """The tuple of `numpy.linalg.lstsq` or of `lsmr`, and whether its x is the solution."""
    if like_lstsq:
        return solve_like_numpy(A, b, A, b, None, limits.U), True
    solution = best_solution(A, b)
    x, is_exact = solution.x, not solution._failure
    residuals = A @ x - b
    norm = partial(scipy.linalg.norm, check_finite=False)
    size = np.nan if is_operator(A) else norm(A.data if is_sparse(A) else A.ravel())
    norms = norm(residuals), norm(residuals.conj() @ A), size, solution.cond, norm(x)
    stop = 2 if is_exact else 7  # These are the codes of lsmr for a solution and for its limit.
    return (x, stop, 0, *map(float, norms)), is_exact


def _solve_bounded(
    A: Any, b: Floats, lower: Floats, upper: Floats, start: Floats, max_iter: int | None
) -> tuple[Floats, int, int]:
    """Return x, the number of rounds and the status."""
    n = len(start)
    box = Constraints(np.empty((0, n)), lower, upper, 0)
    if type(A) is np.ndarray:
        return solve_within(A, b, box).x, 1, 1
    if is_sparse(A) and n <= limits.DENSE_BOUNDS_COLUMNS:
        return Problem(A).solve(b, box).x, 1, 1

    # The solver takes bounds only with a dense factor, which is the last resort of a large problem.
    search, most_rounds = FaceSearch(A, b, lower, upper, start), max_iter or limits.FACE_ROUNDS
    may_be_dense = is_sparse(A) and n <= limits.QUICK_DENSE_COLUMNS and has_room(n)
    if search.run(min(most_rounds, limits.FEW_FACE_ROUNDS) if may_be_dense else most_rounds):
        return search.solution, search.rounds, 1
    if search.rounds < most_rounds:
        return Problem(A).solve(b, box, search.solution).x, search.rounds + 1, 1
    return search.solution, search.rounds, 0
