"""The columns of a panel with the effects removed, in double-double."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..._core import limits, native, pairs
from ..._core.threads import gather, run, slices
from ..._core.types import Floats, Indices, Pairs
from ..._rows.rows import NotFinite, Rows, cut
from ..._rows.summary import Summary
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
        self.blank: Indices = np.arange(0)
        self.table = native.kernels.new_table(layout.levels, 2, count, is_cleared=False)
        width = self.table.shape[2]
        is_long = rows.m > max(limits.MOST_CHUNK_ROWS, limits.ROWS_PER_SUM * layout.levels)
        tables = 2 if is_long and not layout.is_sorted else 1
        self._sums = native.kernels.new_table(
            tables, layout.group_count, 2, count, is_cleared=False
        )
        self._early_summary: Summary | None = None
        lengths = self._measure()
        self.schur = Schur(redundancy, count)
        self._lengths = np.ones(width)
        self._lengths[:count] = np.where(lengths > 0, lengths, 1)
        # For each column, the last correction and the error that it left, relative to its length.
        self.change, self.error = np.zeros(width), np.ones(width)
        self._correct(0)
        np.maximum(self.error, limits.EFFECTS_STEP, out=self.error)

    def _measure(self) -> Floats:
        """Set the scales, the sizes and a gradient in float64; return the columns' lengths.

        One pass finds them all, unless a column has to be scaled or may hold a bad entry.
        """
        layout, count = self.layout, self.shape[1]
        self.shifts, self.scales = np.zeros(count, np.intc), np.ones(count)
        half_weight = np.log2(layout.level_weights[: layout.group_count].sum()) / 2
        with np.errstate(all="ignore"):
            sizes = np.log2(self._start()[:count]) / 2
        if not (abs(sizes - half_weight) <= limits.RESCALE_BITS // 2).all():
            sizes = self.rows.measure().sizes() - layout.weight_exponent / 2
            typical = np.nan_to_num(sizes - half_weight, neginf=0)
            is_extreme = abs(typical) > limits.RESCALE_BITS // 2
            self.shifts = np.where(is_extreme, typical.clip(-1020, 1020), 0).astype(np.intc)
            sizes, self.scales = sizes - self.shifts, np.ldexp(1.0, -self.shifts)
            if is_extreme.any():
                self._start()
        self.sizes = sizes + layout.weight_exponent / 2
        return np.exp2(sizes)

    @property
    def effects(self) -> Pairs:
        """A view with a row for each level and a column for each column."""
        return self.table.swapaxes(1, 2)[:, : self.shape[1]]

    def refine(self, goal: float, summarizes: bool = False) -> None:
        """Correct the effects in float64, against residuals in double-double, to a goal.

        If it `summarizes`, the first pass also sums the products, in case it is the last.
        """
        for attempt in range(2 * limits.EFFECTS_ROUNDS):
            if (self.error <= goal).all():
                return
            if attempt == limits.EFFECTS_ROUNDS:
                self.schur.factor(None)
            if summarizes and not attempt and self.shape[1] <= limits.SWEPT_COLUMNS:
                self._early_summary = self._add_up(self._find_gradient(self._summarize_part))
            else:
                self._early_summary = None
                self._find_gradient(lambda sweep, _: sweep.run())
            self._correct(goal / limits.EFFECTS_MARGIN)
        raise LinAlgError(
            "the absorbed effects did not converge; the weights may differ too widely"
        )

    def _correct(self, least: float) -> None:
        """Add the correction for the last gradient. A relative error of `least` may remain."""
        lengths = self._lengths
        squares = self.schur.correct(self.table, self._sums[0], self._gradient, least * lengths)
        change = np.sqrt(abs(squares)) / lengths
        gain = np.divide(change, self.change, np.ones_like(change), where=self.change > change)
        self.error = np.maximum(change * np.maximum(gain, limits.EFFECTS_STEP), least)
        self.change = change

    def _start(self) -> Floats:
        """Clear the effects and find their gradient in float64; return the columns' squares."""

        def measure(sweep: Any, _: slice) -> Floats:
            sweep.measure(squares := np.zeros(self.table.shape[2]))
            return squares

        run(lambda part: self.table[part].fill(0), cut(len(self.table), 8 * self.table[0].size))
        return reduce(np.add, self._find_gradient(measure))

    def _find_gradient(self, make_pass: Callable[[Any, slice], Any]) -> list[Any]:
        """Keep DᵀWr, and return what the pass gives for each chunk of rows.

        A task has its own groups if the rows are sorted, and else a table of its own.
        """
        layout, sums = self.layout, self._sums
        size = min(1 + limits.BUILT_CHUNK_BYTES // self.shape[1], limits.MOST_CHUNK_ROWS)
        if layout.is_sorted:
            starts = layout.groups.starts
            jobs = [(slice(*starts[[g.start, g.stop]].tolist()), g, sums[0]) for g in layout.pieces]
        else:
            shares = slices(layout.m, -(-layout.m // len(sums)))
            jobs = [(rows, slice(None), own) for rows, own in zip(shares, sums, strict=True)]

        def task(job: tuple[slice, slice, Floats]) -> tuple[Pairs, list[Any]]:
            rows, groups, own = job
            others, found = native.kernels.new_table(layout.levels - len(own), *own.shape[1:]), []
            own[groups] = 0
            for start in range(rows.start, rows.stop, size):
                part = slice(start, min(start + size, rows.stop))
                sweep = self.sweep(part)
                sweep.keep_gradient(own, others)
                found.append(make_pass(sweep, part))
            return others, found

        others, found = zip(*gather(task, jobs), strict=True)
        self._gradient = native.kernels.round_tables(others)
        if len(sums) > 1:  # Where two high words cancel, their sum is exact.
            run(lambda g: np.add(sums[0, g], sums[1, g], out=sums[0, g]), layout.pieces)
        return [each for own in found for each in own]

    def as_rows(self) -> Rows:
        """The columns as they now stand, to be fitted.

        The products from before the last correction are off by the products of what it changed.
        If that is below their rounding in float64, they serve as a summary with that error.
        """
        rows = Rows([self], self.rows.n, self.rows.weights)
        if not len(self.blank) and self.shape[1] <= limits.SWEPT_COLUMNS:
            rows.shortcut = self._summarize
        early, self._early_summary = self._early_summary, None
        if early is not None and early.squares[:, 0].all():
            changes = self.change[: self.shape[1]] * np.exp2(self.sizes - early.sizes())
            if (error := float(changes @ changes)) < limits.EARLY_SUMMARY_ERROR:
                rows.known = replace(early, error=early.error + error)
        return rows

    def _summarize(self) -> Summary:
        """The summary, from rows that never leave the cache."""
        return self._add_up(
            gather(lambda part: self._summarize_part(self.sweep(part), part), self.parts())
        )

    def _summarize_part(self, sweep: Any, part: slice) -> Summary:
        summary, weights = Summary.zeros(self.rows.n, self.rows.k), self.rows.weights
        own = None if weights is None or self.layout.weights is None else weights[part]
        if not sweep.summarize(own, summary.G, summary.squares, summary.exponents):
            raise NotFinite
        return summary

    @staticmethod
    def _add_up(summaries: list[Summary]) -> Summary:
        first, *others = summaries
        return reduce(Summary.absorb, others, first.extended()) if others else first

    def parts(self) -> list[slice]:
        """The chunks for a pass that sums products of what the effects leave."""
        count = self.shape[1]
        return self.rows.cut(count * (limits.SWEEP_COST + count))

    def __getitem__(self, rows: slice) -> Pairs:
        out = np.empty((2, self.shape[1], rows.stop - rows.start))
        if out.size:
            self.sweep(rows).write(out)
        out[:, self.blank] = 0
        return out.T

    def sweep(self, rows: slice) -> Any:
        """The kernel for passes over some rows. It takes no notice of `blank`."""
        layout, chunk = self.layout, self.rows.chunk(rows)
        columns = [column for panel in chunk.panels for column in _columns(panel)]
        if chunk.place is not None:
            columns = [columns[j] for j in np.argsort(chunk.place)[-self.shape[1] :]]
        weights = None if layout.weights is None else layout.weights[rows]
        return native.kernels.Sweep(
            columns, self.scales, layout.codes[:, rows], weights, self.table, layout.group_count
        )


def _columns(panel: Any) -> Floats:
    """The columns of some rows, each with a last axis of one word or two."""
    if panel.ndim < 3:
        panel = panel.reshape(len(panel), -1)
        is_plain = panel.dtype == np.float64 and panel.flags.aligned
        panel = panel[..., None] if is_plain else pairs.of(panel)
    return panel.swapaxes(0, 1)
