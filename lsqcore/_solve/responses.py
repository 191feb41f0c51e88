"""Weights for each response. Each column of b is then a problem of its own, on the same matrix."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from .._core.record import frozen
from .._core.types import Array, Data
from .._data import checks
from .._data.arrays import as_array, as_real, is_mapping
from .._data.distributed import computed
from .._data.frames import is_instance
from .._data.matching import require_same_index
from .._data.table import table_if_named
from .constraints import Constraints
from .problem import Problem
from .solution import Solution


class SeparateSolutions(Solution):
    """A `Solution` whose responses have their own weights, and so their own rank and condition.

    `rank`, `cond` and `null_space` have a last axis for the responses.
    """

    @property
    def _stack_axes(self) -> int:
        return self.x.ndim - 2


def is_by_response(A: Data, weights: Data) -> bool:
    """Whether the weights have an axis for several responses behind that of the rows."""
    if is_mapping(weights):
        return len(weights) > 1
    shape = () if weights is None else np.shape(weights)
    # A mapping of columns has no shape, but is a matrix.
    return len(shape) > 1 and shape[-1] != 1 and len(shape) == max(2, len(np.shape(A)))


def solve_responses(
    problem: Problem, b: Data, weights: Data, constraints: Constraints | None, x0: Data
) -> Solution:
    """Solve a problem that has no weights yet, with each column of b and of the weights."""
    B, W = _as_columns(problem, b, weights)
    A, k = problem.A, B.shape[-1]
    if k == 0:
        return problem.solve(B, constraints, x0)
    start = None if x0 is None else problem.as_start(x0, k, vector=False)
    is_tall = type(A) is np.ndarray and A.ndim == 2 and len(A) >= A.shape[1]
    if is_tall and problem.direct and start is None and "c" not in (A.dtype.kind, B.dtype.kind):
        # The members of this stack share the memory of A.
        stack = _reweighted(problem, np.broadcast_to(A, (k, *A.shape)), W.T)
        return _responses_last(stack.solve(B.T, constraints))
    return join_responses(
        [
            _reweighted(problem, A, W[..., j]).solve(
                B[..., j], constraints, None if start is None else start[..., j]
            )
            for j in range(k)
        ]
    )


def _as_columns(problem: Problem, b: Data, weights: Data) -> tuple[Array, Array]:
    """The responses and their weights, checked. Columns are paired by name if the names agree."""
    b, weights = computed(b=b, weights=weights)
    if all(is_instance(value, "xarray", "DataArray") for value in (b, weights)):
        weights = weights.transpose(*b.dims) if set(weights.dims) == set(b.dims) else weights
    require_same_index(A=problem, b=b, weights=weights)
    names: list[Any] = []
    given = []
    for name, value in ("b", b), ("weights", weights):
        table = table_if_named(name, value)
        names.append(table.names if table and table.named else [])
        given.append(table.as_matrix() if table else value)
    b, weights = given
    if names[0] != names[1] and set(names[0]) & set(names[1]):
        if sorted(names[0]) != sorted(names[1]):
            raise ValueError(
                f"b has the columns {names[0]}, and weights has some of them, {names[1]}; "
                "give both the same names, or pass arrays to pair them by position"
            )
        weights = weights[:, [names[1].index(name) for name in names[0]]]
    B, W = as_array("b", b), as_real("weights", weights)
    if not (W.shape == B.shape and B.shape[:-1] == problem.A.shape[:-1]):
        raise ValueError(
            f"A has shape {problem.A.shape} and b has shape {B.shape}, so weights must have one "
            f"entry for each row of A or for each entry of b, not shape {W.shape}"
        )
    checks.require_finite({"b": b}, weights)
    checks.require_finite({"A": problem.given[0]}, W.any(axis=-1))
    return B, W


def _reweighted(problem: Problem, A: Any, weights: Array) -> Problem:
    other = copy(problem)
    other.A, other.weights, other.given = A, weights, (A, weights)
    return other


def _responses_last(stack: Solution) -> Solution:
    """Turn the axis of a stack of vectors into that of the responses."""
    fields = dict(vars(stack))
    for name in ("x", "_multipliers", "_active"):
        if fields.get(name) is not None:
            fields[name] = frozen(np.ascontiguousarray(fields[name].T))
    return SeparateSolutions(**fields)


def join_responses(parts: list[Solution]) -> Solution:
    """The solutions for single responses as one, with a last axis for the responses."""

    def joined(name: str) -> Any:
        return None if getattr(parts[0], name) is None else _gather(parts, name)

    return SeparateSolutions(
        joined("x"),
        joined("rss"),
        partial(_gather, parts, "rank"),
        joined("rel_error"),
        "stack",
        partial(_gather, parts, "cond"),
        partial(_null_spaces, parts),
        joined("_multipliers"),
        joined("_active"),
        parts[0]._equalities,
    )


def _gather(parts: list[Solution], name: str) -> Array:
    return frozen(np.stack([getattr(part, name) for part in parts], axis=-1))


def _null_spaces(parts: list[Solution]) -> Array:
    spaces = np.empty((*np.shape(parts[0].rss), len(parts)), object)
    for j, part in enumerate(parts):
        spaces[(slice(None),) * (spaces.ndim - 1) + (j,)] = part.null_space
    return spaces
