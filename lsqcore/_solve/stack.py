"""Stacks of problems: the compiled solvers for all members, and one by one for those they leave."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._core import limits, native, pairs
from .._core.record import frozen
from .._core.types import Array
from .._rows.rows import cut
from .cancellation import gather_cancellable
from .constraints import Constraints
from .members import Results, Stack, has_summary, summary_work
from .options import Tolerance
from .solution import Solution
from .stack_geometry import Deferred, Geometry, no_spaces

Solver: TypeAlias = Callable[[Stack, Results], None]


def solve_stack(
    A: Array,
    b: Array,
    weights: Array | None,
    ridge: Any,
    tolerance: Tolerance | None,
    solve_member: Callable[[tuple[int, ...]], Solution],
    constraints: Constraints | None,
    weight_matrix: Array | None = None,
) -> Solution:
    """Solve for b of shape (..., m, k). Without a `tolerance`, every member is solved by itself."""
    shape, (m, n), k = A.shape[:-2], A.shape[-2:], b.shape[-1]
    count = math.prod(shape)
    if len(shape) > 1:
        A, b = A.reshape(count, m, n), b.reshape(count, m, k)
        weights = None if weights is None else weights.reshape(count, m)
        weight_matrix = None if weight_matrix is None else weight_matrix.reshape(count, m, m)
    stack = Stack(A, b, weights, weight_matrix, ridge, tolerance, constraints)
    summarized = has_summary(stack)
    # The null vectors of a wide member would take more room than a copy of it.
    results = Results.empty(stack, summarized and (m >= n or weight_matrix is not None))
    if tolerance is not None and count * m * n * k:
        _solve_compiled(stack, results, summarized)
    members = {}
    if np.count_nonzero(results.solved) < count:
        members = _solve_rest(shape, results, solve_member)

    fields: dict[str, Any] = {
        "x": frozen(results.x.reshape(*shape, n, k)),
        "rss": frozen(results.rss.reshape(*shape, k)),
        "rel_error": frozen(results.rel_error.reshape(*shape, k)),
        "method": "stack",
        "_rank": frozen(results.rank.reshape(shape)),
        "_cond": frozen(results.cond.reshape(shape)),
        "_null_space": partial(no_spaces, shape, n),
    }
    if constraints is not None:
        fields["_equalities"] = constraints.equalities
        for name, array in ("_multipliers", results.multipliers), ("_active", results.active):
            fields[name] = frozen(np.asarray(array).reshape(*shape, len(constraints.lower), k))
    unknown = np.count_nonzero(np.isnan(results.cond))
    if unknown or np.count_nonzero(results.rank < n):
        geometry = Geometry(shape, stack, results, members)
        fields["_null_space"] = Deferred(geometry, "null_space")
        if unknown:
            fields["_cond"] = Deferred(geometry, "cond")
        if np.count_nonzero(results.rank < 0):
            fields["_rank"] = Deferred(geometry, "rank")
    return Solution.of(fields)


def _solve_rest(
    shape: tuple[int, ...], results: Results, solve_member: Callable[[tuple[int, ...]], Solution]
) -> dict[int, Solution]:
    """Solve the members that are left; return those that have more to tell about their matrix."""
    members = {}
    for i in np.flatnonzero(~results.solved).tolist():
        index: Any = np.unravel_index(i, shape)
        member = solve_member(index)
        results.x[i], results.rss[i], results.rel_error[i] = member.x, member.rss, member.rel_error
        if results.multipliers is not None and results.active is not None:
            results.multipliers[i] = 0 if member._multipliers is None else member._multipliers
            results.active[i] = 0 if member._active is None else member._active
        results.rank[i] = -1 if callable(member._rank) else member._rank
        late = callable(member._rank) or callable(member._cond)
        results.cond[i] = np.nan if late else member._cond
        if late or results.rank[i] < len(member.x):
            members[i] = member
    return members


def _solve_compiled(stack: Stack, results: Results, summarized: bool) -> None:
    """Give each member to the kernels that suit its shape, until one of them solves it."""
    solvers, work, unit, most = _choose_solvers(stack, summarized)

    def solve(part: Stack, out: Results) -> None:
        for solver in solvers:
            if np.count_nonzero(out.solved) < len(out.solved):
                solver(part, out)

    parts = cut(len(stack.A), work + limits.MEMBER_COST, unit, most)
    if len(parts) == 1:
        solve(stack, results)
    elif solvers:
        gather_cancellable(lambda part: solve(stack.take(part), results.take(part)), parts)


def _choose_solvers(stack: Stack, summarized: bool) -> tuple[list[Solver], float, int, int]:
    """The solvers in order, the work for a member, and the unit and the limit of a chunk."""
    (_, m, n), k, constraints = stack.A.shape, stack.b.shape[-1], stack.constraints
    kernels, work = native.kernels, summary_work(stack)
    if stack.weight_matrix is not None:
        work += limits.FACTOR_COST * m * m * (m / 6 + n + k)
        most = 1 + limits.BUILT_CHUNK_BYTES // (16 * m * (m + n + k))
        return [_solve_whitened] if summarized and m <= limits.WHITENED_ROWS else [], work, 1, most

    def from_summary(in_lanes: bool = False, needs_rank: bool = True) -> list[Solver]:
        solver = partial(kernels.solve_stack, in_lanes=in_lanes, needs_rank=needs_rank)
        return [solver] if summarized else []

    if constraints is None:
        small = m <= limits.LANE_ROWS and n + k <= limits.LANE_COLUMNS
        if small and (m >= n or stack.ridge is not None):
            return from_summary(in_lanes=True), work, 8, 0
        dual_work = kernels.direct_work(n, m, 2 * k)
        if m < n and type(stack.ridge) is not np.ndarray and dual_work < limits.DIRECT_WORK:
            return [_solve_wide, *from_summary()], dual_work, 1, 0
        return from_summary(), work, 1, 0

    # A doubtful rank is left for later: under constraints the solution does not depend on it.
    from_columns: list[Solver] = []
    column_work = 8 * m * (min(m, n) + 8) * n * k
    if stack.ridge is None and not len(constraints.N):
        fits = 24 * m * (n + k) < 16 * limits.BUILT_CHUNK_BYTES  # It copies the whole member.
        if fits and column_work < limits.DIRECT_WORK * limits.CHUNKS:
            from_columns = [kernels.solve_bounded_stack]
    short = n >= limits.LEAST_COLUMNS_FIRST and m <= limits.ROWS_PER_COLUMN * n and k == 1
    if m < n or (short and from_columns):
        work = column_work if from_columns else work
        return [*from_columns, *from_summary(needs_rank=False)], work, 1, 0
    return [*from_summary(), *from_columns, *from_summary(needs_rank=False)], work, 1, 0


def _solve_wide(stack: Stack, results: Results) -> None:
    weights = None if stack.weights is None else np.ascontiguousarray(pairs.of(stack.weights))
    b = np.ascontiguousarray(pairs.of(stack.b))
    native.kernels.solve_wide_stack(stack, results, b, weights)


def _solve_whitened(stack: Stack, results: Results) -> None:
    """Solve with the Cholesky factors of the weight matrices, where their rounding is harmless.

    A relative error η in W moves x by at most η·κ·(1 + κρ), where ρ = ‖r‖/‖x‖.
    """
    assert stack.weight_matrix is not None
    n = stack.A.shape[-1]
    M = np.ascontiguousarray(np.concatenate([pairs.of(stack.A), pairs.of(stack.b)], axis=2))
    errors = native.kernels.whiten_stack(np.ascontiguousarray(pairs.of(stack.weight_matrix)), M)
    native.kernels.solve_stack(stack._replace(A=M[:, :, :n], b=M[:, :, n:]), results, False, True)
    with np.errstate(all="ignore"):
        squares = np.einsum("smn,smn->sn", M[:, :, :n, 0], M[:, :, :n, 0])
        rho = np.sqrt(results.rss / np.einsum("sn,snk->sk", squares, results.x**2))
        cond = results.cond[:, None]
        moved = errors[:, None] * cond * (1 + cond * rho)
        results.rel_error[:] += moved
    results.solved[:] &= (moved < limits.NORMWISE_ERROR).all(axis=1)
    if stack.constraints is not None:  # They may use the directions that cond leaves out.
        results.solved[:] &= results.rank == n
