"""The null space of a panel's dummies, which gives their rank and the reference levels."""

from __future__ import annotations

import numpy as np

from ..._core import native, pairs
from ..._core.types import Indices, Pairs
from ..._solve.options import Options
from ..._solve.sparse.system import Block, System
from .layout import Layout


class Redundancy:
    """A null vector is free at the `references`, which are levels of the smaller factors.

    Levels that are sure to agree in every null vector are merged into classes. That settles two
    factors, and most panels with more. Any differences between rows of a group that remain are a
    small sparse matrix with a column for each class, whose rank the sparse solver finds.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.system = layout, None
        self.references: Indices = np.arange(0)  # numbered as `Groups.others` are
        if len(layout.factors) > 1:
            self._find_references()
        self.rank = layout.levels - len(self.references)

    def _find_references(self) -> None:
        layout, groups = self.layout, self.layout.groups
        count = layout.levels - layout.group_count
        leaders, rows = native.kernels.merge_equal_levels(groups.starts, groups.others, count)
        leaders, self.classes = np.unique(leaders, return_inverse=True)
        self.free = np.arange(len(leaders))
        if len(rows):
            self.free = self._free_classes(rows, len(leaders))
        self.references = leaders[self.free]

    def _free_classes(self, rows: Indices, count: int) -> Indices:
        from scipy.sparse import csr_array

        layout, others = self.layout, self.layout.groups.others
        columns = self.classes.astype(np.intc)[np.hstack([others[rows], others[rows - 1]])]
        signs = np.tile(np.repeat([1.0, -1.0], others.shape[1]), len(rows))
        starts = np.arange(len(rows) + 1) * columns.shape[1]
        A = csr_array((signs, columns.ravel(), starts), shape=(len(rows), count))
        A.sum_duplicates()
        self.differences = Block.of(A.copy())
        # Each factor's first class is free. Without them, an iteration can often show full rank.
        A.data[np.isin(A.indices, self.classes[layout.bounds[1:-1] - layout.group_count])] = 0
        A.eliminate_zeros()
        for needs_factor in False, True:
            self.system = System(count, [Block.of(A)], Options()).prepare(None, needs_factor)
            if self.system.rank is not None:
                return self.system.held
        raise ValueError(
            "the absorbed factors depend on each other in a way that is too large to resolve; "
            "leave out a factor that the others determine"
        )

    def null_vector(self, values: Pairs) -> Pairs:
        """The one, on all the levels, that has these values at the references."""
        if not len(values):
            return pairs.zeros(self.layout.levels)
        by_class = pairs.zeros(self.classes.max() + 1)
        by_class[self.free] = values
        if self.system is not None:
            found = self.system.solve([self.differences.residuals(None, by_class)], None)
            by_class = pairs.add(by_class, self.system.unscaled(found))
        others, groups = by_class[self.classes], self.layout.groups
        largest = pairs.ZERO
        for levels in groups.others[groups.starts[:-1]].T:
            largest = pairs.add(largest, -others.take(levels, axis=0))
        return np.vstack([largest, others])
