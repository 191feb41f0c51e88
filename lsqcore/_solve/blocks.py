"""`lstsq` on Dask collections: one pass, in which only summaries travel."""

from typing import Any, NamedTuple

import numpy as np

from .._core.capacity import require_room
from .._core.types import Data, Floats
from .._data import checks
from .._data.arrays import as_array, as_matrix, as_real
from .._data.constraints import as_constraints
from .._data.distributed import column_keys, reduce_blocks
from .._data.matching import options_by_name, require_same_index
from .._data.penalties import read_penalty
from .._data.table import Table
from .._rows.rows import NotFinite, Rows
from .._rows.summary import Summary
from .options import Options, tolerance_for
from .penalized import solve_source
from .solution import Solution


def solve_blocks(
    A: Data, b: Data, weights: Data, limits: tuple[Data, ...], penalty: Data, rank_tol: float | None
) -> Solution:
    """`limits` are the ridge, the bounds, the equalities and the inequalities."""
    keys = column_keys(A)
    if keys is None and np.ndim(A) != 2:
        raise ValueError(f"with Dask, A must have 2 dimensions, not {np.ndim(A)}")
    n = np.shape(A)[1] if keys is None else len(keys)
    require_room(n, n)
    names = None if keys is None else list(map(str, keys))
    ridge, *given = limits if names is None else options_by_name(names, *limits)
    (ridge, L, gcv), constraints = read_penalty(ridge, penalty, n, names), None
    if any(limit is not None for limit in given):
        constraints = as_constraints(n, *given)
        as_real("eq", constraints.N)
    tolerance = tolerance_for(None, rank_tol)
    summary, m, precision, vector = reduce_blocks(_summarize, {"A": A, "b": b, "weights": weights})
    if rank_tol is None:
        tolerance = tolerance._replace(absolute=precision)
    solution = solve_source(summary, m, L, gcv, Options(tolerance, ridge), constraints)
    return solution.as_vector() if vector else solution


class Block(NamedTuple):
    """What one pass keeps of some rows."""

    summary: Summary
    m: int  # the rows of nonzero weight
    precision: Floats  # of the columns of A
    vector: bool  # whether b is one

    def __add__(self, other: Any) -> Any:
        precision = np.maximum(self.precision, other.precision)
        return Block(self.summary + other.summary, self.m + other.m, precision, self.vector)


def _summarize(A: Data, b: Data, weights: Data) -> Block:
    require_same_index(A=A, b=b, weights=weights)
    inputs, responses = Table("A", A), Table("b", b)
    given = {"A": inputs.as_matrix() if inputs.named else A, "b": b}
    given["b"] = responses.as_matrix() if responses.named else b
    A, b = as_matrix("A", given["A"]), as_array("b", given["b"])
    if "c" in (A.dtype.kind, b.dtype.kind):
        raise ValueError("complex data is not supported with Dask")
    m, n = A.shape
    if len(b) != m:
        raise ValueError(f"A has {m} rows, but b has {len(b)}")
    checked = checks.as_weights(weights, (m,))
    try:
        summary = Rows([A, b], n, checked).summarize()
    except NotFinite:
        checks.require_finite(given, weights)
        raise
    present = m if checked is None else int(np.count_nonzero(checked))
    return Block(summary, present, inputs.precision(), responses.vector)
