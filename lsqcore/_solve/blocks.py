"""`lstsq` on Dask collections: one pass, in which only summaries travel."""

from typing import Any

import numpy as np

from .._core import pairs
from .._core.capacity import require_room
from .._core.types import Data
from .._data import checks
from .._data.arrays import as_array, as_matrix, as_real
from .._data.distributed import reduce_blocks
from .._rows.rows import NotFinite, Rows
from .._rows.summary import Summary
from .active_set import solve_one_pass
from .constraints import as_constraints
from .options import Options, tolerance_for
from .solution import Solution


def solve_blocks(
    A: Data, b: Data, weights: Data, ridge: Data, limits: Any, rank_tol: float | None
) -> Solution:
    if np.ndim(A) != 2:
        raise ValueError(f"with Dask, A must have 2 dimensions, not {np.ndim(A)}")
    n = len(A.columns) if hasattr(A, "columns") else np.shape(A)[1]
    require_room(n, n)
    penalty = checks.as_ridge(ridge, n)
    constraints = limits and as_constraints(n, *limits)
    if constraints:
        as_real("eq", constraints.N)
    kinds = list(A.dtypes) if hasattr(A, "columns") else [getattr(A, "dtype", None)] * n
    tolerances = np.array([tolerance_for(kind, rank_tol) for kind in kinds]).reshape(n, 2)
    tolerance = tolerance_for(None, rank_tol)._replace(absolute=tolerances[:, 1])
    options = Options(tolerance, None if penalty is None else pairs.of(np.full(n, penalty)))
    summary = reduce_blocks(_summarize, {"A": A, "b": b, "weights": weights})
    solution = solve_one_pass(summary, options, constraints)
    return solution.as_vector() if np.ndim(b) == 1 else solution


def _summarize(A: Data, b: Data, weights: Data) -> Summary:
    matrix, responses = as_matrix("A", A), as_array("b", b)
    if "c" in (matrix.dtype.kind, responses.dtype.kind):
        raise ValueError("complex data is not supported with Dask")
    m, n = matrix.shape
    if len(responses) != m:
        raise ValueError(f"A has {m} rows, but b has {len(responses)}")
    try:
        return Rows([matrix, responses], n, checks.as_weights(weights, (m,))).summarize()
    except NotFinite:
        checks.require_finite({"A": A, "b": b}, weights)
        raise
