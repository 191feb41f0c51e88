"""Which problems go to the sparse routes, and what happens if those fall short."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import limits, native
from ..._core.capacity import has_room
from ..._data.arrays import is_operator, is_sparse
from ..solution import Solution
from ..stack import Stack
from .freedom import NoFactor
from .problem import SparseProblem


def sparse_problem(real: Stack, penalty: Any, gcv: bool) -> SparseProblem | None:
    """The problem for the sparse routes, or None if a dense factor is quicker or is needed."""
    A, (m, n), k = real.A, real.A.shape, real.b.shape[1]
    obstacle = _obstacle(real)
    if is_operator(A):
        obstacle = obstacle or ("eq" if real.constraints else "ridge='gcv'" if gcv else None)
        if obstacle or not m * n * k:
            raise ValueError(f"{obstacle or 'an empty problem'} is not supported with an operator")
        return SparseProblem(A, real.weights, real.options, penalty)
    if not (is_sparse(A) or (is_sparse(penalty) and type(A) is np.ndarray)):
        return None

    # Only a plain wide problem has a dense factor of order m.
    needs_columns = penalty is not None or real.constraints is not None
    order = n if needs_columns else min(m, n)
    is_wide_box = m < n and penalty is None and not (real.constraints and real.constraints.N.size)
    if obstacle and (m if is_wide_box else order) > limits.MOST_COLUMNS:
        raise ValueError(
            f"{obstacle} needs a dense factor, and is not supported beyond {limits.MOST_COLUMNS} "
            "columns; weights, ridge, penalty and eq work at any size"
        )
    if obstacle or not m * k:
        return None
    entries = sum(getattr(M, "nnz", np.size(M)) for M in (A, penalty) if M is not None)
    # In GCV a dense decomposition serves every ridge and response, and a sparse factor only one.
    is_thin = order > limits.DENSE_GCV_COLUMNS and entries * k <= limits.SPARSE_GCV_ENTRIES * order
    if gcv and order <= limits.QUICK_DENSE_COLUMNS and not is_thin:
        return None
    dearer = order if penalty is None else order * limits.PENALIZED_ORDER_RATIO
    if has_room(order) and not native.kernels.sparse_pays(dearer, k, entries):
        return None
    return SparseProblem(_as_csr(A), real.weights, real.options, _as_csr(penalty))


def _obstacle(real: Stack) -> str | None:
    """What the sparse routes cannot do."""
    options, constraints = real.options, real.constraints
    if real.weight_matrix is not None:
        return "a weight_matrix"
    if options.method != "auto" or not options.refine:
        return "a named method or refine=False"
    if constraints is None:
        return None
    n = real.A.shape[1]
    has_bounds = np.isfinite([constraints.lower[:n], constraints.upper[:n]]).any()
    if has_bounds or constraints.N.shape[0] > constraints.equalities:
        return "a problem with bounds or inequalities"
    return None


def _as_csr(matrix: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array(matrix, dtype=np.float64) if type(matrix) is np.ndarray else matrix


def solve_sparse(problem: SparseProblem, real: Stack, gcv: bool, progress: bool) -> Solution | None:
    """The solution, or None if it falls short and a dense factor can do better."""
    constraints, n = real.constraints, problem.n
    eq = None
    if constraints is not None and constraints.equalities:
        eq = _as_csr(constraints.N), constraints.upper[n:]
    is_plain = problem.given[3] is None and constraints is None
    order = min(real.A.shape) if is_plain else n
    try:
        solution = problem.solve(real.b, eq, progress, gcv)
    except NoFactor:
        if order <= limits.QUICK_DENSE_COLUMNS:
            return None
        raise
    if solution._failure:
        return None if problem.blocks and has_room(order) else solution
    is_short = not (solution.rel_error <= 10 * limits.SETTLED_ERROR).all()
    return None if is_short and problem.blocks and order <= limits.QUICK_DENSE_COLUMNS else solution
