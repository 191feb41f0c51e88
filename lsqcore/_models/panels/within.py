"""The columns of a panel with the effects removed, in double-double."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..._core import limits, native, pairs
from ..._core.threads import slices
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
        self.table = np.zeros((layout.levels, 2, native.kernels.padded_width(count)))
        self._refine(Schur(redundancy, count))

    @property
    def effects(self) -> Pairs:
        """A view with a row for each level and a column for each column."""
        return self.table.swapaxes(1, 2)[:, : self.shape[1]]

    def _refine(self, schur: Schur) -> None:
        """Correct the effects in float64, against residuals in double-double, until they settle."""
        lengths = np.ones(self.table.shape[2])
        lengths[: self.shape[1]] = np.exp2(self.sizes - self.layout.weight_exponent / 2)
        lengths[lengths == 0] = 1
        before = np.zeros_like(lengths)
        for attempt in range(2 * limits.EFFECTS_ROUNDS):
            if attempt == limits.EFFECTS_ROUNDS:
                schur.factor(whole=True)
            gradient = self._gradient()
            correction = schur.solve(gradient, limits.EFFECTS_ERROR / 100 * lengths)
            native.kernels.correct_effects(self.table, correction)
            change = np.sqrt(abs(np.einsum("ij,ij->j", gradient, correction))) / lengths
            gain = np.divide(change, before, np.ones_like(change), where=before > change)
            if (change * np.maximum(gain, limits.EFFECTS_STEP) <= limits.EFFECTS_ERROR).all():
                return
            before = change
        raise LinAlgError(
            "the absorbed effects did not converge; the weights may differ too widely"
        )

    def _gradient(self) -> Floats:
        sums = np.zeros(self.table.shape)
        for part in slices(self.rows.m, max(1, limits.BUILT_CHUNK_BYTES // self.shape[1])):
            self._sweep(part, sums, None)
        return sums[:, 0] + sums[:, 1]

    def __getitem__(self, rows: slice) -> Pairs:
        out = np.empty((2, self.shape[1], rows.stop - rows.start))
        if out.size:
            self._sweep(rows, None, out)
        out[:, self.blank] = 0
        return out.T

    def _sweep(self, rows: slice, sums: Floats | None, out: Floats | None) -> None:
        layout, chunk = self.layout, self.rows.chunk(rows)
        columns = [column for panel in chunk.panels for column in _columns(panel)]
        if chunk.place is not None:
            columns = [columns[j] for j in np.argsort(chunk.place)[-self.shape[1] :]]
        weights = None if layout.weights is None else layout.weights[rows]
        native.kernels.sweep_effects(
            columns, self.scales, layout.codes[rows], weights, self.table, sums, out
        )


def _columns(panel: Any) -> Floats:
    """The columns of some rows, each with a last axis of one word or two."""
    if panel.ndim < 3:
        panel = panel.reshape(len(panel), -1)
        is_plain = panel.dtype == np.float64 and panel.flags.aligned
        panel = panel[..., None] if is_plain else pairs.of(panel)
    return panel.swapaxes(0, 1)
