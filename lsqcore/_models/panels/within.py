"""The columns of a panel with the effects removed, in double-double."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..._core import limits, native, pairs
from ..._core.threads import gather, run, slices
from ..._core.types import Floats, Indices, Pairs
from ..._rows.rows import Rows
from .redundancy import Redundancy
from .schur import Schur


class Within:
    """A panel of pairs, built as it is read: each column over ``2**shifts``, less its effects.

    Attributes
    ----------
    sizes : the base-2 logarithms of the weighted lengths of the columns with their effects
    blank : the columns that are read as zero
    """

    def __init__(self, rows: Rows, redundancy: Redundancy) -> None:
        self.rows, self.layout = rows, redundancy.layout
        layout, count = self.layout, rows.n + rows.k
        self.shape = rows.m, count, 2
        sizes = rows.measure().sizes()
        total = layout.level_weights[: layout.group_count].sum()
        typical = np.nan_to_num(sizes - (np.log2(total) + layout.weight_exponent) / 2, neginf=0)
        is_extreme = abs(typical) > limits.RESCALE_BITS // 2
        self.shifts = np.where(is_extreme, typical.clip(-1020, 1020), 0).astype(np.intc)
        self.sizes, self.scales = sizes - self.shifts, np.ldexp(1.0, -self.shifts)
        self.blank: Indices = np.arange(0)
        self.table = native.kernels.new_table(layout.levels, 2, count)
        self.schur = Schur(redundancy, count)
        # For each column, the last correction and the error that it left, relative to its length.
        self.change, self.error = np.zeros(self.table.shape[2]), np.ones(self.table.shape[2])

    @property
    def effects(self) -> Pairs:
        """A view with a row for each level and a column for each column."""
        return self.table.swapaxes(1, 2)[:, : self.shape[1]]

    def refine(self, goal: float) -> None:
        """Correct the effects in float64, against residuals in double-double, to a goal."""
        lengths = np.ones(self.table.shape[2])
        lengths[: self.shape[1]] = np.exp2(self.sizes - self.layout.weight_exponent / 2)
        lengths[lengths == 0] = 1
        is_long = self.rows.m > max(limits.MOST_CHUNK_ROWS, limits.ROWS_PER_SUM * len(self.table))
        tables = 2 if is_long and not self.layout.is_sorted else 1
        sums = native.kernels.new_table(tables, self.layout.group_count, *self.table.shape[1:])
        gradient = native.kernels.new_table(self.layout.levels, self.table.shape[2])
        for attempt in range(2 * limits.EFFECTS_ROUNDS):
            if (self.error <= goal).all():
                return
            if attempt == limits.EFFECTS_ROUNDS:
                self.schur.factor(whole=True)
            self._find_gradient(sums, gradient)
            correction = self.schur.solve(gradient, goal / 100 * lengths)
            native.kernels.correct_effects(self.table, correction)
            change = np.sqrt(abs(np.einsum("ij,ij->j", gradient, correction))) / lengths
            gain = np.divide(change, self.change, np.ones_like(change), where=self.change > change)
            self.error = np.maximum(change * np.maximum(gain, limits.EFFECTS_STEP), goal / 100)
            self.change = change
        raise LinAlgError(
            "the absorbed effects did not converge; the weights may differ too widely"
        )

    def _find_gradient(self, sums: Floats, out: Floats) -> None:
        """DᵀWr. A task has its own groups if the rows are sorted, and else a table of its own."""
        layout, size = self.layout, max(1, limits.BUILT_CHUNK_BYTES // self.shape[1])
        if layout.is_sorted:
            starts = layout.groups.starts
            jobs = [(slice(*starts[[g.start, g.stop]].tolist()), g, sums[0]) for g in layout.pieces]
        else:
            shares = slices(layout.m, -(-layout.m // len(sums)))
            jobs = [(rows, slice(None), own) for rows, own in zip(shares, sums, strict=True)]

        def sum_rows(job: tuple[slice, slice, Floats]) -> Pairs:
            rows, groups, own = job
            others = native.kernels.new_table(layout.levels - len(own), *own.shape[1:])
            own[groups] = 0
            for start in range(rows.start, rows.stop, size):
                self._sweep(slice(start, min(start + size, rows.stop)), own, others, None)
            return others.swapaxes(1, 2)

        def round_sums(groups: slice) -> None:
            total = reduce(np.add, sums[:, groups])  # Where two high words cancel, this is exact.
            np.add(total[:, 0], total[:, 1], out=out[groups])

        out[layout.group_count :] = reduce(pairs.add, gather(sum_rows, jobs)).sum(axis=-1)
        run(round_sums, layout.pieces)

    def __getitem__(self, rows: slice) -> Pairs:
        out = np.empty((2, self.shape[1], rows.stop - rows.start))
        if out.size:
            self._sweep(rows, None, None, out)
        out[:, self.blank] = 0
        return out.T

    def _sweep(
        self, rows: slice, sums: Floats | None, others: Floats | None, out: Floats | None
    ) -> None:
        layout, chunk = self.layout, self.rows.chunk(rows)
        columns = [column for panel in chunk.panels for column in _columns(panel)]
        if chunk.place is not None:
            columns = [columns[j] for j in np.argsort(chunk.place)[-self.shape[1] :]]
        weights = None if layout.weights is None else layout.weights[rows]
        native.kernels.sweep_effects(
            columns, self.scales, layout.codes[rows], weights, self.table, sums, others, out
        )


def _columns(panel: Any) -> Floats:
    """The columns of some rows, each with a last axis of one word or two."""
    if panel.ndim < 3:
        panel = panel.reshape(len(panel), -1)
        is_plain = panel.dtype == np.float64 and panel.flags.aligned
        panel = panel[..., None] if is_plain else pairs.of(panel)
    return panel.swapaxes(0, 1)
