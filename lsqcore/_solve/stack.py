"""Stacks of problems: the compiled first rung for all members, the ladder for those it leaves."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.threads import gather
from .._core.types import Array
from .._rows.rows import cut
from .constraints import Constraints
from .options import Tolerance
from .solution import Solution
from .svd import orthonormal


def solve_stack(
    A: Array,
    b: Array,
    weights: Array | None,
    ridge: Any,
    tolerance: Tolerance | None,
    solve_member: Callable[[tuple[int, ...]], Solution],
    constraints: Constraints | None,
) -> Solution:
    """Solve for b of shape (..., m, k). Without a `tolerance`, no member takes the first rung."""
    stack, (m, n), k = A.shape[:-2], A.shape[-2:], b.shape[-1]
    count = math.prod(stack)
    x, cond, rank = np.empty((count, n, k)), np.empty(count), np.empty(count, np.intp)
    rss, rel_error = np.empty((count, k)), np.empty((count, k))

    multipliers = active = None
    work = native.kernels.direct_work(m, n, k)
    if constraints is not None:
        multipliers = np.zeros((*stack, len(constraints.lower), k))
        active = np.zeros(multipliers.shape, np.int8)
        work += k * native.kernels.active_set_work(n, len(constraints.lower))
    most = limits.DIRECT_WORK * (limits.CHUNKS if m >= n else 1)
    null_vectors = np.empty((count, n, n) if work < most else 0)  # untouched at full rank
    left = count
    if tolerance is not None and m * n * k and work < most:
        if len(stack) > 1:
            A, b = A.reshape(count, m, n), b.reshape(count, m, k)
            weights = None if weights is None else weights.reshape(count, m)
        small = m <= limits.LANE_ROWS and n + k <= limits.LANE_COLUMNS
        in_lanes = small and constraints is None and (m >= n or ridge is not None)
        outputs = x, rss, cond, rel_error, rank, null_vectors, multipliers, active
        problem = A, b, weights, ridge, tolerance, constraints
        task = partial(native.kernels.solve_stack, *problem, in_lanes, outputs)
        left = sum(gather(task, cut(count, work + limits.MEMBER_COST, unit=8 if in_lanes else 1)))
    else:
        cond.fill(np.nan)

    short = (rank < n).nonzero()[0] if left < count else np.arange(0)
    compiled = (short, rank[short], null_vectors[short]) if len(short) else ((),) * 3
    deficient = {}
    for i in np.isnan(cond).nonzero()[0] if left else ():
        index: Any = np.unravel_index(i, stack)
        member = solve_member(index)
        x[i], rss[i], rel_error[i] = member.x, member.rss, member.rel_error
        rank[i], cond[i] = member.rank, member.cond
        if multipliers is not None and active is not None and member._active is not None:
            multipliers[index], active[index] = member._multipliers, member._active
        if member.rank < n:
            deficient[i] = member
    return Solution(
        x.reshape(*stack, n, k),
        rss.reshape(*stack, k),
        rank.reshape(stack),
        rel_error.reshape(*stack, k),
        "stack",
        cond.reshape(stack),
        partial(_null_spaces, stack, n, compiled, deficient),
        multipliers,
        active,
        0 if constraints is None else constraints.equalities,
    )


def _null_spaces(
    stack: tuple[int, ...], n: int, compiled: tuple[Any, ...], deficient: dict[Any, Solution]
) -> Array:
    spaces = np.empty(stack, object)
    spaces.fill(np.zeros((n, 0)))
    for i, rank, vectors in zip(*compiled, strict=True):
        spaces.flat[i] = orthonormal(vectors[: n - rank])
    for i, member in deficient.items():
        spaces.flat[i] = member.null_space
    return spaces
