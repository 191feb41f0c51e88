"""The members of a stack along one axis, and the arrays in which kernels write their results."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core import limits, native
from .._core.types import Array, Floats, Indices
from .constraints import Constraints


class Stack(NamedTuple):
    """Problems along one axis, with the options that they share."""

    A: Array
    b: Array
    weights: Array | None
    weight_matrix: Array | None
    ridge: Any
    tolerance: Any
    constraints: Constraints | None

    def take(self, members: slice | Indices) -> Stack:
        weights, W = (None if part is None else part[members] for part in self[2:4])
        return self._replace(A=self.A[members], b=self.b[members], weights=weights, weight_matrix=W)


class Results(NamedTuple):
    """What the kernels write, by member. A rank of −1 or a cond of NaN has not been found."""

    x: Floats
    rss: Floats
    rel_error: Floats
    cond: Floats
    rank: Indices
    null_vectors: Floats | None  # untouched at full rank
    multipliers: Floats | None
    active: Array | None
    solved: Array

    @staticmethod
    def empty(stack: Stack, null_vectors: bool) -> Results:
        (count, _, n), k = stack.A.shape, stack.b.shape[-1]
        limited = None if stack.constraints is None else (count, len(stack.constraints.lower), k)
        return Results(
            np.empty((count, n, k)),
            np.empty((count, k)),
            np.empty((count, k)),
            np.empty(count),
            np.empty(count, np.intp),
            np.empty((count, n, n)) if null_vectors else None,
            None if limited is None else np.zeros(limited),
            None if limited is None else np.zeros(limited, np.int8),
            np.zeros(count, bool),
        )

    def take(self, members: slice) -> Results:
        return Results._make(None if array is None else array[members] for array in self)


def summary_work(stack: Stack) -> float:
    (_, m, n), k = stack.A.shape, stack.b.shape[-1]
    work = native.kernels.direct_work(m, n, k)
    if stack.constraints is not None:
        work += k * native.kernels.active_set_work(n, len(stack.constraints.lower))
    return work


def has_summary(stack: Stack) -> bool:
    """Whether the members are small enough to be solved from their summaries in one call."""
    m, n = stack.A.shape[1:]
    return summary_work(stack) < limits.DIRECT_WORK * (limits.CHUNKS if m >= n else 1)
