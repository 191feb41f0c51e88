"""Weights for each response. Each column of b is then a problem of its own, on the same matrix."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from .._core.types import Array, Data
from .._data import checks
from .._data.constraints import Constraints
from .._data.responses import as_weighted_columns
from .problem import Problem
from .solution import Solution


def solve_responses(
    problem: Problem, b: Data, weights: Data, constraints: Constraints | None, x0: Data
) -> Solution:
    """Solve a problem that has no weights yet, with each column of b and of the weights."""
    B, W = as_weighted_columns(problem, problem.A.shape, b, weights)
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
    separate = SeparateMatrices(parts)
    names = ["x", "rss", "rel_error", *(["_multipliers", "_active"] if constraints else [])]
    joined = {name: separate.gather(name) for name in names}
    return parts[0].replace(**joined, method="stack", _rank=None, _cond=None, _matrix=separate)


def _reweighted(problem: Problem, A: Any, weights: Array) -> Problem:
    other = copy(problem)
    other.A, other.weights, other.given = A, weights, (A, weights)
    return other


class SeparateMatrices:
    """The attributes of solutions for single responses, joined along a last axis."""

    def __init__(self, parts: list[Solution]) -> None:
        self.parts = parts

    def gather(self, name: str) -> Array:
        return np.stack([getattr(part, name) for part in self.parts], axis=-1)

    @property
    def rank(self) -> Array:
        return self.gather("rank")

    @property
    def cond(self) -> Array:
        return self.gather("cond")

    @property
    def null_space(self) -> Array:
        spaces = np.empty((*np.shape(self.parts[0].rss), len(self.parts)), object)
        for j, part in enumerate(self.parts):
            spaces[(slice(None),) * (spaces.ndim - 1) + (j,)] = part.null_space
        return spaces
