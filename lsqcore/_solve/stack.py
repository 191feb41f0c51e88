"""Stacks of problems: one compiled loop over the members, and one by one for any that it leaves."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._core import limits, native
from .._core.cancellation import THREADING
from .._core.record import cached_property, frozen
from .._core.types import Array, Data, Floats, Indices
from .._data.constraints import Constraints
from .._data.table import is_plain
from .._rows.rows import NotFinite
from .._rows.sources import make_rows
from .options import Options
from .solution import Solution
from .solved import orthonormal
from .solver import solve


class Stack(NamedTuple):
    """Real problems along one axis."""

    A: Array
    b: Array
    weights: Array | None
    weight_matrix: Array | None
    options: Options
    constraints: Constraints | None = None
    start: Floats | None = None

    def member(self, index: Any) -> Stack:
        A, b, weights, W, start = (a if a is None else a[index] for a in (*self[:4], self.start))
        return Stack(A, b, weights, W, self.options, self.constraints, start)  # type: ignore[arg-type]

    def solve_member(self, i: int) -> Solution:
        member = self.member(i)
        return solve(make_rows(*member[:4]), *member[4:])


def _copy(array: Array | None, members: Indices | list[int]) -> Any:
    """A copy of some members. What they share stays shared."""
    if array is None or array.strides[0]:
        return None if array is None else array.take(members, axis=0)
    return np.broadcast_to(array[:1].copy(), (len(members), *array.shape[1:]))


class Results(NamedTuple):
    """What the kernel writes, by member. A rank of −1 or a cond of NaN has not been found."""

    x: Floats
    rss: Floats
    rel_error: Floats
    cond: Floats
    rank: Indices
    route: Array  # 0 for a member that is left
    multipliers: Floats | None
    active: Array | None
    null_rows: Floats | None  # untouched at full rank


def solve_small_stack(
    A: Array, b: Data, options: Options, constraints: Constraints | None
) -> Solution | None:
    """`solve_unchecked` for real arrays with one leading axis."""
    if not (is_plain(A) and is_plain(b) and A.size <= limits.UNCHECKED_STACK_ENTRIES):
        return None
    if b.shape[:2] != A.shape[:2] or b.ndim > 3:
        return None
    stack = Stack(A, b if b.ndim == 3 else b[..., None], None, None, options, constraints)
    try:
        return solve_stack(A.shape[:1], stack, b.ndim == 2)
    except NotFinite:
        return None


def solve_stack(shape: tuple[int, ...], stack: Stack, as_vector: bool = False) -> Solution:
    """Solve a stack whose arrays have these leading axes. See `Solution.as_vector`."""
    if len(shape) > 1:
        count, axes = math.prod(shape), len(shape)
        arrays = {name: a for name, a in stack._asdict().items() if isinstance(a, np.ndarray)}
        flat: dict[str, Any] = {
            name: a.reshape(count, *a.shape[axes:]) for name, a in arrays.items()
        }
        stack = stack._replace(**flat)
    results, members, related, pending = _solve_members(stack)
    fields: dict[str, Any] = {"method": "stack", "_stack_axes": len(shape)}
    for name, array in zip(_FIELDS, results, strict=False):
        if array is not None:
            array = array[..., 0] if as_vector and array.ndim > 1 else array
            shaped = array.reshape(shape + array.shape[1:]) if shape[1:] else array
            fields[name] = shaped if name == "x" else frozen(shaped)
    fields["_equalities"] = stack.constraints.equalities if stack.constraints else 0
    fields["ridge"] = 0.0 if stack.options.ridge is None else stack.options.ridge
    fields["_matrix"] = StackMatrices(shape, stack, results, members, related, pending)
    if (members or len(pending)) and np.count_nonzero(np.isnan(results.cond)):
        fields["_cond"] = None
        fields["_rank"] = None if np.count_nonzero(results.rank < 0) else fields["_rank"]
    return Solution.of(fields)


# The fields of a `Solution`, in the order of `Results`.
_FIELDS = "x", "rss", "rel_error", "_cond", "_rank", "_route", "_multipliers", "_active"


def _solve_members(stack: Stack) -> tuple[Results, dict[int, Solution], list[int], Indices]:
    """The results, the solutions that were found one by one, and the kernel's other two sets."""
    arrays, left, related, pending = native.kernels.solve_stack(*stack, THREADING)
    results, members = Results(*arrays), {}
    for i in left:
        members[i] = member = stack.solve_member(i)
        results.x[i], results.rss[i], results.rel_error[i] = member.x, member.rss, member.rel_error
        results.rank[i] = -1 if member._rank is None else member._rank
        results.cond[i] = np.nan if member._cond is None else member._cond
        if results.multipliers is not None and results.active is not None:
            results.multipliers[i], results.active[i] = member._multipliers, member._active
    return results, members, related, pending


class StackMatrices:
    """The ranks, condition numbers and null spaces of a stack, found when they are asked for.

    It keeps a copy of each member that the compiled loop has solved without finding them.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        stack: Stack,
        results: Results,
        members: dict[int, Solution],
        related: list[int],
        pending: Indices,
    ) -> None:
        self.shape, self.n, self.options = shape, stack.A.shape[-1], stack.options
        self.ranks, self.conds = results.rank, results.cond
        self.members, self.related, self.pending = members, related, pending
        self.null_rows = _copy(results.null_rows, related) if related else ()
        self.arrays = [_copy(a, pending) for a in (stack.A, *stack[2:4])] if len(pending) else []

    @cached_property
    def copies(self) -> Stack:
        """The pending members, with b = 0 and no constraints."""
        A, weights, W = self.arrays
        return Stack(A, np.broadcast_to(0.0, (*A.shape[:2], 1)), weights, W, self.options)

    @cached_property
    def unconstrained(self) -> Results:
        return _solve_members(self.copies)[0]

    @property
    def rank(self) -> Array:
        ranks = self.ranks.copy()
        for i, member in self.members.items():
            ranks[i] = member.rank
        if len(self.pending):
            ranks[self.pending] = self.unconstrained.rank
        return ranks.reshape(self.shape)

    @property
    def cond(self) -> Array:
        conds = self.conds.copy()
        for i, member in self.members.items():
            conds[i] = member.cond
        for j, i in enumerate(self.pending.tolist()):
            conds[i] = self.unconstrained.cond[j]
            if np.isnan(conds[i]):
                conds[i] = self.copies.solve_member(j).cond
        return conds.reshape(self.shape)

    @property
    def null_space(self) -> Array:
        spaces = np.empty(len(self.ranks), object)
        spaces.fill(np.zeros((self.n, 0)))
        for i, rows in zip(self.related, self.null_rows, strict=True):
            spaces[i] = orthonormal(rows[: self.n - self.ranks[i]])
        for i, member in self.members.items():
            spaces[i] = member.null_space
        for j, i in enumerate(self.pending.tolist()):
            spaces[i] = self.copies.solve_member(j).null_space
        return spaces.reshape(self.shape)
