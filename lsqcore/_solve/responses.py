"""Weights for each response. Each column of b is then a problem of its own, on the same matrix."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from .._core.types import Array, Data
from .._data import checks
from .._data.arrays import is_operator
from .._data.constraints import Constraints
from .._data.responses import as_weighted_columns
from .problem import Problem
from .separate import join_solutions
from .solution import Solution


def solve_responses(
    problem: Problem, b: Data, weights: Data, constraints: Constraints | None, x0: Data
) -> Solution:
    """Solve a problem that has no weights yet, with each column of b and of the weights."""
    B, W = as_weighted_columns(problem, problem.A.shape, b, weights)
    if not is_operator(problem.A):
        checks.require_finite({"A": problem.given[0]}, W.any(axis=-1))
    A, k = problem.A, B.shape[-1]
    if k == 0:
        return problem.solve(B, constraints, x0)
    start = None if x0 is None else problem.as_start(x0, k, vector=False)
    if type(A) is np.ndarray and A.ndim == 2 and "c" not in (A.dtype.kind, B.dtype.kind):
        # The members of this stack share the memory of A.
        stack = _reweighted(problem, np.broadcast_to(A, (k, *A.shape)), W.T)
        solution = stack.solve(B.T, constraints, None if start is None else start.T)
        arrays = {name: getattr(solution, name) for name in ("x", "_multipliers", "_active")}
        turned = {name: np.ascontiguousarray(a.T) for name, a in arrays.items() if a is not None}
        return solution.replace(**turned, _stack_axes=0)
    parts = [
        _reweighted(problem, A, W[..., j]).solve(
            B[..., j], constraints, None if start is None else start[..., j]
        )
        for j in range(k)
    ]
    return join_solutions(parts)


def _reweighted(problem: Problem, A: Any, weights: Array) -> Problem:
    other = copy(problem)
    other.A, other.weights, other.given = A, weights, (A, weights)
    return other
