"""The ranks, condition numbers and null spaces that the solutions of a stack did not need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.record import frozen
from .._core.types import Array
from .._rows.rows import cut
from .members import Results, Stack, has_summary, summary_work
from .options import Options
from .solution import Solution
from .svd import orthonormal
from .system import System


def no_spaces(shape: tuple[int, ...], n: int) -> Array:
    spaces = np.empty(shape, object)
    spaces.fill(np.zeros((n, 0)))
    return spaces


class Geometry:
    """The ranks, condition numbers and null spaces of a stack, found when they are asked for.

    It keeps a copy of each member that a kernel has solved without finding them.
    """

    def __init__(
        self, shape: tuple[int, ...], stack: Stack, results: Results, members: dict[Any, Solution]
    ) -> None:
        self.shape, self.members, self.n = shape, members, stack.A.shape[-1]
        self.known = {"rank": results.rank, "cond": results.cond}
        unknown, deficient = np.isnan(results.cond), results.rank < self.n
        if results.null_vectors is None:
            unknown |= deficient
        self.pending = np.flatnonzero(results.solved & unknown)
        self.copies = stack._replace(b=stack.b[..., :0], constraints=None).take(self.pending)
        self.deficient = np.flatnonzero(results.solved & deficient & ~unknown)
        vectors = results.null_vectors
        self.null_vectors = () if vectors is None else vectors[self.deficient]

    @property
    def rank(self) -> Array:
        return self._measure("rank")

    @property
    def cond(self) -> Array:
        return self._measure("cond")

    @property
    def null_space(self) -> Array:
        spaces = no_spaces(self.shape, self.n)
        for i, vectors in zip(self.deficient, self.null_vectors, strict=True):
            spaces.flat[i] = orthonormal(vectors[: self.n - self.known["rank"][i]])

        def record(i: int, member: Solution) -> None:
            spaces.flat[i] = member.null_space

        self._visit(record)
        return spaces

    def _measure(self, name: str) -> Array:
        values = self.known[name].copy()

        def record(i: int, member: Solution) -> None:
            values[i] = getattr(member, name)

        self._visit(record)
        return frozen(values.reshape(self.shape))

    def _visit(self, record: Callable[[int, Solution], None]) -> None:
        """Pass on a solution for each member that was solved by itself, or that is pending.

        This stays on the caller's thread. In Python 3.11 that holds the lock of a cached property,
        which all solutions share, so another thread would wait for it for ever.
        """
        for i, member in self.members.items():
            record(i, member)
        most = 1 + limits.BUILT_CHUNK_BYTES // (8 * self.n**2 + 1)
        for part in cut(len(self.pending), summary_work(self.copies), 1, most):
            self._factor(record, part)

    def _factor(self, record: Callable[[int, Solution], None], part: slice) -> None:
        """Solve some pending members for b = 0, without their constraints."""
        stack, n = self.copies.take(part), self.n
        stack = stack._replace(b=np.zeros((*stack.A.shape[:2], 1)))
        results = Results.empty(stack, has_summary(stack))
        if results.null_vectors is not None:
            native.kernels.solve_stack(stack, results, False, True)
        penalty = None if stack.ridge is None else pairs.of(np.broadcast_to(stack.ridge, n))
        for j, i in enumerate(self.pending[part]):
            if results.null_vectors is not None and results.solved[j]:
                rank = results.rank[j]
                fields = {"x": results.x[j], "_rank": rank, "_cond": results.cond[j]}
                fields["_null_space"] = results.null_vectors[j, : n - rank] if rank < n else None
                record(i, Solution.of(fields))
            else:
                weights = None if stack.weights is None else stack.weights[j]
                system = System(stack.A[j], weights, None, Options(stack.tolerance, penalty))
                record(i, system.solve(stack.b[j]))


class Deferred:
    """An attribute of a `Geometry`, as the function that a `Solution` calls for it."""

    def __init__(self, geometry: Geometry, name: str) -> None:
        self.geometry, self.name = geometry, name
        self.ndim = len(geometry.shape)  # A `Solution` counts the stack's axes by its cond.

    def __call__(self) -> Any:
        return getattr(self.geometry, self.name)
