"""The sets of rows of a rolling fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.record import cached_property
from ..._core.threads import run, slices, thread_count
from ..._core.types import Array, Indices, Pairs
from ..._rows.rows import Rows, cut
from ..regression.sample import Sample
from .batches import Revisit, join_ranges, take_chunk
from .timeline import Growth, Timeline


@dataclass(frozen=True)
class Windows:
    """The last `length` rows of its group that each place has, or all if it has fewer."""

    timeline: Timeline
    length: int

    @property
    def size(self) -> int:
        return self.timeline.size

    @cached_property
    def _spans(self) -> Spans:
        order = self.timeline.order
        return Spans(*self._ends(slice(0, self.size)), order, order)

    def members(self, sample: Sample, t: int) -> Sample:
        return self._spans.members(sample, t)

    def revisit(self, chosen: Indices) -> Revisit:
        return self._spans.revisit(chosen)

    def counts(self, present: Array | None) -> Indices:
        if present is not None:
            return self._spans.counts(present)
        order, starts = self.timeline.order, self.timeline.starts
        if len(starts) == 2:
            return np.minimum(counts := np.arange(1, self.size + 1), self.length, out=counts)
        short = np.minimum(starts[1:] - starts[:-1], self.length - 1)
        earlier, _ = join_ranges(np.zeros_like(short), short)
        places, counts = earlier + starts[:-1].repeat(short), np.full(self.size, self.length)
        counts[places if order is None else order[places]] = earlier + 1
        return counts

    def covers_rows(self, least: int) -> bool:
        starts = self.timeline.starts
        return bool((starts[1:] - starts[:-1]).min(initial=self.length) >= least)

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        order, source = self.timeline.order, read(None)
        n, k = source.n, source.k
        longest_run = min(limits.WINDOW_BLOCK, limits.WINDOW_LANE_ENTRIES // ((n + 1) * (n + k)))
        if self.length >= limits.WINDOW_LANE_RUNS * longest_run:
            _fit_spans(source, new_batch, self.size, self._ends, self.length, order, order, None)
            return

        def task(part: slice) -> None:
            """Only the rows that these windows reach are put in order."""
            starts = self._starts_around(part)
            places = slice(max(part.start + 1 - self.length, starts[0]), part.stop)
            chunk = take_chunk(whole, places if order is None else order[places])
            share = min(longest_run, -((part.start - part.stop) // limits.MOST_LANES))
            native.kernels.RowWindows(new_batch(), chunk, self.length, share).fit(
                starts - places.start, part.start - places.start, _rows_at(order, part)
            )

        whole = source.chunk(slice(0, source.m))
        run(task, _tasks(self.size, n, k, limits.WINDOW_BLOCK))

    def _starts_around(self, places: slice) -> Indices:
        """Where the groups that hold some places start, and where the last of them ends."""
        first, last = self.timeline.starts.searchsorted((places.start + 1, places.stop))
        return self.timeline.starts[first - 1 : last + 1]

    def _ends(self, places: slice) -> tuple[Indices, Indices]:
        """Where the windows of some places begin and end."""
        starts, ends = self._starts_around(places), np.arange(places.start + 1, places.stop + 1)
        oldest: Any = starts[0]
        if len(starts) > 2:
            oldest = starts[:-1].repeat(np.diff(starts.clip(places.start, places.stop)))
        return np.maximum(ends - self.length, oldest), ends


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

    def covers_rows(self, least: int) -> bool:
        return False

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        def ends_of(part: slice) -> tuple[Indices, Indices]:
            return self.begins[part], self.ends[part]

        parts = slices(self.size, limits.WINDOW_CHUNK_ROWS)
        longest = max([np.maximum.reduce(self.ends[p] - self.begins[p]) for p in parts], default=0)
        arrangement = self.order, self.targets, self.growth
        _fit_spans(read(None), new_batch, self.size, ends_of, longest, *arrangement)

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
        return Revisit(rows, starts, chosen[ranks[lasts]], again._as_results(runs), again)


class DecayedSample(Sample):
    """A sample whose rows have weights in pairs, since rounding those would cost digits."""

    def __init__(self, sample: Sample, decay: Pairs) -> None:
        given = pairs.ONE if sample.weights is None else pairs.of(sample.weights)
        self._weight_pairs = pairs.multiply(decay, given)
        vars(self).update(vars(sample.replace(weights=self._weight_pairs[:, 0].copy())))

    def rows(self, design: Design) -> Rows:
        return design.rows(self.X, self.y.panels(), self._weight_pairs)


def _fit_spans(
    source: Rows,
    new_batch: Callable[[], Any],
    count: int,
    ends_of: Callable[[slice], tuple[Indices, Indices]],
    longest: int,
    order: Indices | None,
    targets: Indices | None,
    growth: Growth | None,
) -> None:
    """Fit so many windows, as `Spans` describes them. Long ones add whole blocks from a tree."""
    whole, n, k, block = source.chunk(slice(0, source.m)), source.n, source.k, limits.WINDOW_BLOCK
    parts = _tasks(count, n, k, block)

    def fit_short(part: slice) -> None:
        """Only the rows that these windows reach are put in order."""
        begins, ends = ends_of(part)
        places = slice(begins[0], ends[-1])
        chunk = take_chunk(whole, places if order is None else order[places])
        sums = native.kernels.SpanSums(chunk, n, k, block, growth and growth.take(places), None)
        sums.fit(new_batch(), begins - begins[0], ends - begins[0], _rows_at(targets, part))

    if longest < 2 * block:
        run(fit_short, parts)
        return
    ordered, blocks = whole if order is None else take_chunk(whole, order), source.m // block
    tree = pairs.zeros(2 * blocks, n + 1, n + k), np.zeros(2 * blocks, np.int64)

    def new_sums() -> Any:
        return native.kernels.SpanSums(ordered, n, k, block, growth, tree)

    run(lambda p: new_sums().sum_blocks(p.start, p.stop), cut(blocks, block * n * (n + k), unit=1))
    new_sums().join_blocks()
    run(lambda p: new_sums().fit(new_batch(), *ends_of(p), _rows_at(targets, p)), parts)


def _rows_at(order: Indices | None, places: slice) -> Indices:
    return np.arange(places.start, places.stop) if order is None else order[places]


def _tasks(count: int, n: int, k: int, block: int) -> list[slice]:
    """Chunks of windows, in an order that keeps the threads far apart.

    Two that touched a fresh huge page of the results at the same time would both clear it.
    """
    cost = limits.MEMBER_COST + 3 * n * (n + k) * (n + 30)
    parts = cut(count, cost, unit=block, most=limits.WINDOW_CHUNK_ROWS)
    if len(parts) <= limits.CHUNKS:
        return parts
    share = -(-len(parts) // thread_count())
    return [part for first in range(share) for part in parts[first::share]]
