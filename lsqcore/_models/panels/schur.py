"""The normal equations of a panel's dummies, solved in float64 for a table of right-hand sides.

The block of the largest factor is diagonal, and is eliminated exactly. Its Schur complement S has
rows that sum to zero, like the Laplacian of a graph on the other levels. If that graph is well
connected, a few conjugate gradients solve it without its being formed. If it is thin, it is sparse
too, and the sparse solver factors it: at once if few groups span several levels of a large factor,
and otherwise when the iteration turns out to be slow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import limits, native, pairs
from ..._core.threads import run, spare_threads
from ..._core.types import Floats
from ..._solve.options import Options
from ..._solve.sparse.system import Block, System
from .redundancy import Redundancy


class Schur:
    def __init__(self, redundancy: Redundancy, columns: int) -> None:
        self.layout, self.references = redundancy.layout, redundancy.references
        self.columns = columns  # The rest of a table is padding.
        weights, count = self.layout.level_weights, self.layout.group_count
        self.group_weights, self.diagonal = weights[:count], weights[count:]
        self.system: System | None = None
        is_large = self.layout.n > limits.EFFECTS_PIECE_ROWS
        is_large &= len(self.diagonal) > limits.NARROW_LEVELS
        if is_large and (edges := self._edges(limits.THIN_SCHUR_PRODUCTS)):
            self.factor(edges)

    def correct(self, effects: Floats, sums: Floats, gradient: Floats, least: Floats) -> Floats:
        """Add to the effects a solution of DᵀWD·x = DᵀWr; return ‖Dx‖² for each column.

        DᵀWr is `sums` in pairs for the groups, and `gradient` for the other levels. An error of
        `least` in ‖Dx‖ is never worth removing.
        """
        count = self.layout.group_count
        if not len(gradient):
            return self._eliminate(sums, None, effects[:count], None)
        x, taken = native.kernels.new_table(2, *gradient.shape)
        squares = self._eliminate(sums, None, None, taken)
        squares += _dots(gradient / self.diagonal[:, None], gradient)
        goal, right = np.maximum(limits.EFFECTS_STEP**2 * squares, least**2), gradient - taken
        if self.system is not None or not self._iterate(right.copy(), goal, x):
            self._solve_by_factor(right, goal, x)
        native.kernels.correct_effects(effects[count:], x)
        return self._eliminate(sums, x, effects[:count], None) + _dots(gradient, x)

    def _eliminate(self, given: Any, x: Any, effects: Any, out: Any) -> Floats:
        layout = self.layout
        starts, others, weights = None, layout.codes[1:], None  # One factor needs no sorting.
        if len(others):
            starts, others, weights = layout.groups
        size, threads = layout.pieces[0].stop, spare_threads()
        return native.kernels.eliminate_groups(
            starts, others, weights, self.group_weights, size, given, x, effects, out, threads
        )

    def _iterate(self, r: Floats, goal: Floats, x: Floats) -> bool:
        """Conjugate gradients on all columns at once. Returns False as soon as they are slow."""
        scales = 1 / self.diagonal
        direction, product = native.kernels.new_table(2, *r.shape)
        np.multiply(r, scales[:, None], out=direction)
        squares = [_dots(direction, r)]
        while (active := squares[-1] > goal).any():
            if len(squares) > limits.EFFECTS_WINDOW:
                wanted = limits.EFFECTS_WINDOW_GAIN**2 * squares[-1 - limits.EFFECTS_WINDOW]
                if (active & (squares[-1] > wanted)).any():
                    return False
            self._eliminate(None, direction, None, product)
            squares.append(
                native.kernels.step_conjugately(
                    x, r, direction, product, scales, squares[-1] * active
                )
            )
            if np.isnan(squares[-1]).any():
                return False
        return True

    def _solve_by_factor(self, right: Floats, goal: Floats, x: Floats) -> None:
        if self.system is None:
            self.factor(self._edges(limits.SCHUR_PRODUCTS))
        system, x[:] = self.system, 0
        assert system is not None

        def solve_column(j: int) -> None:
            linear = pairs.zeros(system.n)
            linear[-len(x) :, 0] = right[:, j]
            found = system.solve_linear(linear, limits.EFFECTS_STEP, None)
            x[:, j] = system.unscaled(found)[-len(x) :, 0]

        (active,) = (_dots(right / self.diagonal[:, None], right) > goal).nonzero()
        run(solve_column, active.tolist(), parallel=system.n > limits.THREADED_LEVELS)

    def factor(self, edges: Block | None) -> None:
        """Hand the edges of S to the sparse solver, or if there are none, the dummies.

        The dummies are exact, where the entries of S are rounded. A row for each reference level
        holds it at zero, which makes either system definite.
        """
        n = len(self.diagonal) if edges else self.layout.levels
        references = self.references + (n - len(self.diagonal))
        ground = _block(references[:, None], [1.0], self.diagonal[self.references])
        options = Options(later_responses=2 * self.columns)
        self.system = System(n, [edges or self._dummies(), ground], options).prepare()

    def _dummies(self) -> Block:
        layout = self.layout
        rows = slice(None) if layout.present is None else layout.present
        weights = 1.0 if layout.weights is None else layout.weights[rows]
        levels = layout.codes[:, rows].T.copy()
        levels[:, 1:] += layout.group_count
        return _block(levels, [1.0] * len(layout.factors), weights)

    def _edges(self, products: float) -> Block | None:
        """S as the sum of −Sᵢⱼ·(eᵢ − eⱼ)(eᵢ − eⱼ)ᵀ over i < j, or None if it has too many terms.

        Between levels of different factors such a weight may be negative, though S is semidefinite.
        The last factors, if they have few levels, meet almost all others. Their columns of S come
        from a product with the identity. The rest may take so many `products` for each label.
        """
        (starts, others, weights), count = self.layout.groups, len(self.diagonal)
        bounds = self.layout.bounds[1:] - self.layout.group_count
        wide = np.count_nonzero(count - bounds > limits.NARROW_LEVELS)
        first, others = bounds[wide], others[:wide]
        found = native.kernels.schur_edges(
            starts, others, weights, self.group_weights, first, products * others.size
        )
        if found is None:
            return None
        ends, values = found
        if first < count:
            identity, columns = native.kernels.new_table(2, count, count - first)
            np.fill_diagonal(identity[first:], 1)
            self._eliminate(None, identity, None, columns)
            i, j = np.triu(columns, 1 - first).nonzero()
            ends = np.vstack([ends, np.column_stack([i, first + j])])
            values = np.append(values, -columns[i, j])
        return _block(ends, [1.0, -1.0], values)


def _block(columns: Any, values: list[float], weights: Floats | float) -> Block:
    """Rows that all have the same values, each in its own increasing columns."""
    starts = np.arange(len(columns) + 1, dtype=np.intc) * len(values)
    flat = np.ascontiguousarray(columns, np.intc).ravel()
    return Block(starts, flat, np.tile(values, len(columns)), weights)


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)
