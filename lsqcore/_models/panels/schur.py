"""The normal equations of a panel's dummies, solved in float64 for a table of right-hand sides.

The block of the largest factor is diagonal, and is eliminated exactly. Its Schur complement S has
rows that sum to zero, like the Laplacian of a graph on the other levels. If that graph is well
connected, a few conjugate gradients solve it without its being formed. If it is thin, it is sparse
too, and the sparse solver factors it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import limits, native, pairs
from ..._core.threads import gather
from ..._core.types import Floats
from ..._solve.options import Options
from ..._solve.sparse.system import Block, System
from .redundancy import Redundancy


class Schur:
    def __init__(self, redundancy: Redundancy, columns: int) -> None:
        self.layout, self.references = redundancy.layout, redundancy.references
        self.columns = columns  # The rest of a table is padding.
        self.group_weights, self.diagonal = np.split(
            self.layout.level_weights, [self.layout.group_count]
        )
        self.system: System | None = None

    def solve(self, gradient: Floats, least: Floats) -> Floats:
        """A solution of DᵀWD·x = gradient. An error of `least` in ‖Dx‖ is never worth removing."""
        layout, count = self.layout, self.layout.group_count
        x = native.kernels.new_table(*gradient.shape)
        np.multiply(gradient, 1 / layout.level_weights[:, None], out=x)
        if len(layout.factors) == 1:
            return x
        goal = np.maximum(limits.EFFECTS_STEP**2 * _dots(x, gradient), least**2)
        taken, x[count:] = native.kernels.new_table(*x[count:].shape), 0
        self._eliminate(gradient[:count], x[count:], None, taken)
        right = gradient[count:] - taken
        if self.system is not None or not self._iterate(right.copy(), goal, x[count:]):
            self._solve_by_factor(right, goal, x[count:])
        self._eliminate(gradient[:count], x[count:], x[:count], None)
        return x

    def _eliminate(self, given: Any, x: Floats, solved: Any, out: Any) -> None:
        """`eliminate_groups`, with sums of its own for each piece."""
        starts, others, weights = self.layout.groups

        def task(piece: slice) -> Any:
            own = out if out is None or not piece.start else native.kernels.new_table(*out.shape)
            native.kernels.eliminate_groups(
                starts[piece.start : piece.stop + 1],
                others,
                weights,
                self.group_weights[piece],
                None if given is None else given[piece],
                x,
                None if solved is None else solved[piece],
                own,
            )
            return own

        sums = gather(task, self.layout.pieces)
        if out is not None:
            for own in sums[1:]:
                out += own

    def _iterate(self, r: Floats, goal: Floats, x: Floats) -> bool:
        """Conjugate gradients on all columns at once. Returns False as soon as they are slow."""
        scales = 1 / self.diagonal[:, None]
        direction, product = native.kernels.new_table(2, *r.shape)
        direction[:] = r * scales
        squares = [_dots(direction, r)]
        while (active := squares[-1] > goal).any():
            if len(squares) > limits.EFFECTS_WINDOW:
                wanted = limits.EFFECTS_WINDOW_GAIN**2 * squares[-1 - limits.EFFECTS_WINDOW]
                if (active & (squares[-1] > wanted)).any():
                    return False
            product.fill(0)
            self._eliminate(None, direction, None, product)
            curvature = _dots(direction, product)
            if not (curvature[active] > 0).all():
                return False
            step = np.divide(squares[-1], curvature, np.zeros_like(goal), where=active)
            x += step * direction
            r -= step * product
            squares.append(_dots(scaled := r * scales, r))
            direction *= np.divide(squares[-1], squares[-2], np.zeros_like(goal), where=active)
            direction += scaled
        return True

    def _solve_by_factor(self, right: Floats, goal: Floats, x: Floats) -> None:
        if self.system is None:
            self.factor()
        assert self.system is not None
        x[:], linear = 0, pairs.zeros(self.system.n)
        for j in np.flatnonzero(_dots(right / self.diagonal[:, None], right) > goal):
            linear[-len(x) :, 0] = right[:, j]
            found = self.system.solve_linear(linear, limits.EFFECTS_STEP, None)
            x[:, j] = self.system.unscaled(found)[-len(x) :, 0]

    def factor(self, whole: bool = False) -> None:
        """Hand S to the sparse solver; or the dummies, if S is too dear or the `whole` is wanted.

        The dummies are exact, where the entries of S are rounded. A row for each reference level
        holds it at zero, which makes either system definite.
        """
        edges = None if whole else self._edges()
        n = len(self.diagonal) if edges else self.layout.levels
        references = self.references + (n - len(self.diagonal))
        ground = _block(references[:, None], [1.0], self.diagonal[self.references])
        options = Options(later_responses=2 * self.columns)
        self.system = System(n, [edges or self._dummies(), ground], options).prepare()

    def _dummies(self) -> Block:
        layout = self.layout
        rows = slice(None) if layout.present is None else layout.present
        weights = 1.0 if layout.weights is None else layout.weights[rows]
        return _block(layout.codes[rows], [1.0] * len(layout.factors), weights)

    def _edges(self) -> Block | None:
        """S as the sum of −Sᵢⱼ·(eᵢ − eⱼ)(eᵢ − eⱼ)ᵀ over i < j, or None if it has too many terms.

        Between levels of different factors such a weight may be negative, though S is semidefinite.
        """
        groups = self.layout.groups
        most = limits.SCHUR_PRODUCTS * groups.others.size
        found = native.kernels.schur_edges(*groups, self.group_weights, len(self.diagonal), most)
        return found and _block(found[0], [1.0, -1.0], found[1])


def _block(columns: Any, values: list[float], weights: Floats | float) -> Block:
    """Rows that all have the same values, each in its own increasing columns."""
    starts = np.arange(len(columns) + 1, dtype=np.intc) * len(values)
    flat = np.ascontiguousarray(columns, np.intc).ravel()
    return Block(starts, flat, np.tile(values, len(columns)), weights)


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)
