"""The null space of a panel's dummies, which gives their rank and the reference levels."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ..._core import limits, native, pairs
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
        self.layout = layout
        self.system: System | None = None
        self.references: Indices = np.arange(0)  # numbered as `Groups.others` are
        if len(layout.factors) > 1:
            self._find_references()
        self.rank = layout.levels - len(self.references)

    def _find_references(self) -> None:
        layout, groups = self.layout, self.layout.groups
        counts = np.diff(layout.bounds[1:]).tolist()
        leaders, rows = native.kernels.merge_equal_levels(groups.starts, groups.others, counts)
        leaders, self.classes = np.unique(leaders, return_inverse=True)
        if len(rows) and self._sample_has_full_rank(rows):
            leaders, rows = layout.bounds[1:-1] - layout.group_count, rows[:0]
            self.classes = np.repeat(np.arange(len(leaders)), np.diff(layout.bounds[1:]))
        self.free = np.arange(len(leaders))
        if len(rows):
            self.free = self._free_classes(rows, len(leaders))
        self.references = leaders[self.free]

    def _differences(self, rows: Indices) -> Any:
        """Those of some rows from the rows before them, with a column for each class."""
        from scipy.sparse import csr_array

        others = self.layout.groups.others.T
        columns = self.classes.astype(np.intc)[np.hstack([others[rows], others[rows - 1]])]
        signs = np.tile(np.repeat([1.0, -1.0], others.shape[1]), len(rows))
        starts = np.arange(len(rows) + 1) * columns.shape[1]
        A = csr_array((signs, columns.ravel(), starts), shape=(len(rows), self.classes.max() + 1))
        A.sum_duplicates()
        return A

    def _sample_has_full_rank(self, rows: Indices) -> bool:
        """Whether enough of the differences leave each factor only a constant.

        A row for the sum of each factor takes those away, and leaves no small singular value.
        """
        layout, count = self.layout, int(self.classes.max()) + 1
        if len(rows) < count:
            return False
        step = max(len(rows) // (limits.SAMPLED_DIFFERENCES * count), 1)
        A = self._differences(rows[::step])
        if not abs(A).sum(axis=0).all():
            return False
        starts = np.append(self.classes[layout.bounds[1:-1] - layout.group_count], count)
        weights = A.nnz / np.diff(starts) ** 2.0 / (len(starts) - 1)
        columns = np.arange(count, dtype=np.intc)
        sums = Block(starts.astype(np.intc), columns, np.ones(count), weights)
        return System(count, [Block.of(A), sums], Options()).prepare().rank == count

    def _free_classes(self, rows: Indices, count: int) -> Indices:
        layout, A = self.layout, self._differences(rows)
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
        firsts, negated = groups.starts[:-1], -others
        if len(by_class) == len(groups.others):  # Each factor is one class, so all groups agree.
            firsts = firsts[:1]
        terms = (negated.take(codes.take(firsts), axis=0) for codes in groups.others)
        whole = np.empty((self.layout.levels, 2))
        whole[: -len(others), 0], whole[: -len(others), 1] = reduce(pairs.add, terms).T
        whole[-len(others) :] = others
        return whole
