"""Sparse problems under Cx = d, by the method of multipliers (Van Loan 1985).

The rows of C join the others with a heavy weight. Each round then adds what they still miss to
their targets, which gains as many digits as the weight has. One factor serves every round.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import limits, native, pairs
from ..._core.types import Floats
from ..._data.constraints import InfeasibleError
from .least_norm import Estimate, length
from .system import Block, Found, Progress, System


class Equalities:
    def __init__(self, free: System, blocks: list[Block], C: Any, d: Floats) -> None:
        """`free` is the system of the `blocks` alone, which need not have been factored."""
        self.free, self.blocks, self.d, self.rows = free, blocks, d, Block.of(C)
        self.systems: dict[float, System] = {}
        sizes = free.sizes
        is_empty = sizes == -np.inf
        self.sizes = np.where(is_empty, 0 if is_empty.all() else np.median(sizes[~is_empty]), sizes)

        # With unit columns, each row is scaled to a largest entry near 1, and then to that length.
        counts, powers = np.diff(self.rows.starts), self.sizes.astype(np.intc)
        binades = np.frexp(self.rows.values)[1] - powers[self.rows.columns]
        self.shifts = np.full(len(d), -(2**20), np.intc)
        owners = np.repeat(np.arange(len(d)), counts)
        np.maximum.at(self.shifts, owners, np.where(self.rows.values != 0, binades, -(2**20)))
        self.shifts[self.shifts == -(2**20)] = 0
        unit = np.ldexp(self.rows.values, -self.shifts[owners] - powers[self.rows.columns])
        self.shifts += np.frexp(np.bincount(owners, unit * unit, len(d)))[1] // 2
        self.rows = self.rows._replace(values=np.ldexp(self.rows.values, -self.shifts[owners]))
        self.d = np.ldexp(d, -self.shifts)

    def solve(self, b: Floats, progress: Progress) -> tuple[Estimate, System]:
        for weight in limits.EQUALITY_WEIGHTS:
            if weight not in self.systems:
                blocks = [*self.blocks, self.rows._replace(weights=weight)]
                system = System(self.free.n, blocks, self.free.options._replace(later_responses=6))
                self.systems[weight] = system.prepare(progress)
            estimate = self._iterate(self.systems[weight], weight, b, progress)
            if estimate.rel_error < limits.SETTLED_ERROR:
                break
        x = estimate.x[:, 0]
        terms = abs(self.rows.matrix(len(x))) @ abs(x) + abs(self.d)
        floor = limits.U * np.max(abs(x) * np.exp2(self.sizes), initial=0)
        missed = abs(self.rows.residuals(self.d, estimate.x)[:, 0])
        if estimate.rel_error < np.inf and (missed > limits.RANK_TOL * terms + floor).any():
            raise InfeasibleError("the constraints contradict each other: no x satisfies them all")
        return estimate, self.systems[weight]

    def _iterate(self, system: System, weight: float, b: Floats, progress: Progress) -> Estimate:
        targets, others = pairs.of(self.d), [None] * (len(self.blocks) - 1)
        found: Found | None = None
        x, last = pairs.zeros(system.n), np.inf
        for _ in range(limits.EQUALITY_ROUNDS):
            found = system.solve([b, *others, targets], progress, found)
            before, x = x, system.unscaled(found)
            lengths = np.exp2(self.sizes - found.shift)
            size, step = (length(v[:, 0] * lengths) for v in (x, pairs.add(x, -before)))
            multipliers = -weight * self.rows.residuals(targets, x)[:, 0]
            rate, last = step / last if last else 0.0, step
            noise = found.error / found.smallest
            if step <= limits.NORMWISE_ERROR * size + noise or rate > 1 / 4:
                break
            targets = pairs.add(targets, self.rows.residuals(self.d, x))
        assert found is not None
        left = step if step <= 2 * noise or rate < 1 / 2 else np.inf
        rel_error = native.kernels.bound_relative_error(left + noise, size)
        cond = found.largest / found.smallest
        multipliers = np.ldexp(multipliers, -self.shifts)
        is_zero = not self.d.any() and system.finds_zero(found)
        return Estimate(x, system.rss(found), rel_error, cond, multipliers, is_zero)
