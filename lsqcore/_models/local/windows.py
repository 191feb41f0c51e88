"""The sets of rows of a rolling fit: windows of one length, or spans of any lengths."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.record import cached_property
from ..._core.threads import run
from ..._core.types import Array, Indices, Pairs
from ..._data.arrays import pick
from ..._rows.rows import Chunk, Rows, cut
from ..regression.sample import Sample
from .batches import Revisit, join_ranges
from .timeline import Growth


@dataclass(frozen=True)
class Windows:
    """The runs of `length` rows that end at each of `size` rows; shorter at the start."""

    size: int
    length: int

    def members(self, sample: Sample, t: int) -> Sample:
        return sample[max(0, t - self.length + 1) : t + 1]

    def counts(self, present: Array | None) -> Indices:
        m, length = self.size, self.length
        total = np.arange(1, m + 1) if present is None else np.cumsum(present)
        total[length:] = length if present is None else total[length:] - total[: max(m - length, 0)]
        return total

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        m, length, block = self.size, self.length, min(self.length, limits.WINDOW_BLOCK)
        source, middles = read(None), None
        chunk, n, k = source.chunk(slice(0, m)), source.n, source.k
        if length >= 2 * block:
            starts = np.append(np.arange(0, m, block), m)
            items = np.zeros((len(starts), n + 1, n + k, 2))
            run(
                lambda p: native.kernels.summarize_segments(
                    chunk, n, starts[p.start :], items[1:][p]
                ),
                cut(len(starts) - 1, block * n * (n + k), unit=1),
            )
            middles = pairs.window_sums(items, length // block - 1)
        run(
            lambda p: native.kernels.fit_windows(
                new_batch(), chunk, p.start, p.stop, length, block, middles
            ),
            _tasks(m, n, k, block),
        )

    def revisit(self, chosen: Indices) -> Revisit:
        """A run holds the windows that end within half a length, or all the short ones."""
        keys = np.where(chosen < self.length, 0, chosen // max(self.length // 2, 1))
        _, firsts, runs = np.unique(keys, return_index=True, return_inverse=True)
        lasts = chosen[np.append(firsts[1:], len(chosen)) - 1]
        begins = np.maximum(chosen[firsts] - self.length + 1, 0)
        rows, starts = join_ranges(begins, lasts + 1)
        positions = chosen - begins[runs] + starts[runs]
        return Revisit(rows, starts, lasts, runs, Windows(len(rows), self.length), positions)


@dataclass(frozen=True)
class Spans:
    """Window w has the rows at places begins[w] to ends[w], and neither end ever moves back."""

    begins: Indices
    ends: Indices
    order: Indices | None = None  # the row at each place, unless that is the place itself
    targets: Indices | None = None  # the same for the row of the result that each window gives
    growth: Growth | None = None  # by place
    counted: Indices | None = None  # earlier `begins`, for rows that count but weigh nothing

    @property
    def size(self) -> int:
        return len(self.begins)

    @cached_property
    def _windows(self) -> Indices:
        """The window of each row of the result."""
        return self._as_results(np.arange(self.size))

    def _as_results(self, values: Indices) -> Indices:
        if self.targets is None:
            return values
        result = np.empty_like(values)
        result[self.targets] = values
        return result

    def _targets_of(self, part: slice) -> Indices:
        return np.arange(part.start, part.stop) if self.targets is None else self.targets[part]

    def members(self, sample: Sample, t: int) -> Sample:
        places = slice(self.begins[self._windows[t]], self.ends[self._windows[t]])
        sample = sample[places if self.order is None else self.order[places]]
        return sample if self.growth is None else DecayedSample(sample, self.growth.weights(places))

    def counts(self, present: Array | None) -> Indices:
        oldest = self.begins if self.counted is None else self.counted
        if present is None:
            return self._as_results(self.ends - oldest)
        before = np.append(0, np.cumsum(present if self.order is None else present[self.order]))
        total = before[self.ends]
        return self._as_results(np.where(total > before[self.begins], total - before[oldest], 0))

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        if not self.size:
            return
        source, block = read(None), limits.WINDOW_BLOCK
        whole, n, k = source.chunk(slice(0, source.m)), source.n, source.k
        parts = _tasks(self.size, n, k, block)

        def fit_short(part: slice) -> None:
            """Only the rows that these windows reach are put in order."""
            begins, ends = self.begins[part], self.ends[part]
            places = slice(begins[0], ends[-1])
            chunk = _take(whole, places if self.order is None else self.order[places])
            growth = self.growth and self.growth.take(places)
            sums = native.kernels.SpanSums(chunk, n, k, block, growth, None)
            sums.fit(new_batch(), begins - begins[0], ends - begins[0], self._targets_of(part))

        if all((self.ends[p] - self.begins[p]).max() < 2 * block for p in parts):
            run(fit_short, parts)
            return
        ordered, blocks = (
            whole if self.order is None else _take(whole, self.order),
            source.m // block,
        )
        tree = pairs.zeros(2 * blocks, n + 1, n + k), np.zeros(2 * blocks, np.int64)

        def new_sums() -> Any:
            return native.kernels.SpanSums(ordered, n, k, block, self.growth, tree)

        run(
            lambda p: new_sums().sum_blocks(p.start, p.stop),
            cut(blocks, block * n * (n + k), unit=1),
        )
        new_sums().join_blocks()
        run(
            lambda p: new_sums().fit(
                new_batch(), self.begins[p], self.ends[p], self._targets_of(p)
            ),
            parts,
        )

    def revisit(self, chosen: Indices) -> Revisit:
        """A run holds the windows that share their roundest place, in binary.

        They overlap, so they are of one group, and a run is at most twice its longest window.
        """
        ranks = np.argsort(self._windows[chosen])
        windows = self._windows[chosen[ranks]]
        begins, ends = self.begins[windows], self.ends[windows]
        level = np.frexp(begins ^ ends)[1] - 1
        _, firsts, runs = np.unique(ends >> level << level, return_index=True, return_inverse=True)
        lasts = np.append(firsts[1:], len(chosen)) - 1
        places, starts = join_ranges(begins[firsts], ends[lasts])
        shifts, growth = (starts[:-1] - begins[firsts])[runs], self.growth
        again = Spans(begins + shifts, ends + shifts, None, ranks, growth and growth.take(places))
        rows = places if self.order is None else self.order[places]
        references, positions = chosen[ranks[lasts]], np.arange(len(chosen))
        return Revisit(rows, starts, references, again._as_results(runs), again, positions)


class DecayedSample(Sample):
    """A sample whose rows have weights in pairs, since rounding those would cost digits."""

    def __init__(self, sample: Sample, decay: Pairs) -> None:
        given = pairs.ONE if sample.weights is None else pairs.of(sample.weights)
        self._weight_pairs = pairs.multiply(decay, given)
        vars(self).update(vars(sample.replace(weights=self._weight_pairs[:, 0].copy())))

    def rows(self, design: Design) -> Rows:
        return design.rows(self.X, self.y.panels(), self._weight_pairs)


def _tasks(count: int, n: int, k: int, block: int) -> list[slice]:
    cost = limits.MEMBER_COST + 3 * n * (n + k) * (n + 30)
    return cut(count, cost, unit=block, most=limits.WINDOW_CHUNK_ROWS)


def _take(chunk: Chunk, rows: slice | Indices) -> Chunk:
    """Some rows of a dense chunk."""

    def take(array: Array) -> Array:
        if isinstance(rows, slice):
            return array[rows]
        return pick(array, rows) if array.strides[0] else array[: len(rows)]

    panels = list(map(take, chunk.panels))
    weights = None if chunk.weights is None else take(chunk.weights)
    return chunk._replace(rows=len(panels[0]), panels=panels, weights=weights)
