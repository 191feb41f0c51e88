"""A penalty as rows below the data: small problems, and the way back to the data's own fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import limits, native
from .._core.record import frozen
from .._core.types import Array, Data, Floats
from .._data.constraints import Constraints
from .._rows.penalized import Penalty
from .freedom import PenalizedFactor
from .options import Options
from .solution import Solution
from .solved import Solved
from .solver import Extra, solve_unchecked


def solve_appended(
    A: Data,
    b: Data,
    weights: Data,
    L: Data,
    options: Options,
    constraints: Constraints | None = None,
    start: Floats | None = None,
    known: Solved | None = None,
    extra: Extra | None = None,
) -> Solution | None:
    """`solve_unchecked` for a copy with the rows of L appended, or None if that does not serve.

    Under constraints b must have two axes. A wide copy does not serve, as it would be solved by its
    transpose, whose factor has no edf.
    """
    ridge: Any = options.ridge
    arrays = native.kernels.append_penalty(A, b, weights, L, ridge, limits.APPENDED_ENTRIES)
    if arrays is None:
        return None
    wanted: Extra | None = None if constraints else "factor"
    solution = solve_unchecked(
        *arrays, without_ridge(options), constraints, start, known, wanted, data_rows=len(A)
    )
    if solution is None:
        return None
    penalty, rss = Penalty(L, ridge), vars(solution).pop("data_rss", None)
    if rss is None:
        rss, is_doubtful = subtract_penalty(solution, penalty)
        if is_doubtful.any():
            return None
        frozen(rss)
    return as_penalized(solution, rss, penalty, extra)


def without_ridge(options: Options) -> Options:
    """The options for rows that include the penalty. The edf will come from their factor."""
    slowest = min(options.slowest, limits.SINGULAR_VALUE_CONTRACTION)
    return options._replace(ridge=None, slowest=slowest)


def subtract_penalty(solution: Solution, penalty: Penalty) -> tuple[Floats, Array]:
    """The objective less the penalty in float64, and where its rounding error is too large."""
    L, x = penalty.matrix.astype(np.float64, copy=False), solution.x
    with np.errstate(all="ignore"):
        root = penalty.ridge**0.5
        Lx, reach = root * (L @ x), root * (abs(L) @ abs(x))
        rss = solution.rss - (Lx * Lx).sum(axis=-2)
        error = limits.U * (solution.rss + (abs(Lx) * reach).sum(axis=-2))
        return np.maximum(rss, 0), ~(error <= limits.PENALIZED_RSS_ERROR * rss)


def as_penalized(solution: Solution, rss: Any, penalty: Penalty, extra: Extra | None) -> Solution:
    """Turn a new solution of the appended rows into that of the penalized problem."""
    fields = vars(solution)
    fields["rss"], fields["ridge"] = rss, penalty.ridge
    fields.pop("pairs", None)
    if factored := (fields.get if extra == "factor" else fields.pop)("factor", None):
        fields["_freedom"] = PenalizedFactor(factored, penalty)
    return solution
