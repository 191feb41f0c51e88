"""Row sources, and the passes that read them chunk by chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.threads import gather, run, slices, spare_threads, thread_count
from .._core.types import Array, Floats, Indices, Pairs
from .panels import Panel, Presence, leading_words, narrow, rows_of, width
from .summary import Summary


class NotFinite(ValueError):
    """A kernel met NaN, inf or a negative weight. The entry point knows the argument's name."""


class Chunk(NamedTuple):
    """What a kernel reads. Its columns are those of the dense panels, then the sparse ones."""

    rows: int
    panels: list[Array]
    sparse: tuple[Indices, Indices, Floats] | None  # CSR: row starts, columns, values
    weights: Array | None
    place: Indices | None  # where each column goes in [A b]; negative to skip it


def cut(count: int, cost: float, unit: int = limits.BLOCK_ROWS, most: int = 0) -> list[slice]:
    """Cut `count` items, of `cost` terms each, into chunks of whole units."""
    work = min(max(count * cost / limits.CHUNKS, limits.LEAST_CHUNK_WORK), limits.MOST_CHUNK_WORK)
    size = min(work / max(cost, 1), most or limits.MOST_CHUNK_ROWS)
    return slices(count, unit * -int(-size // unit))


class Rows:
    """The m rows of [A b], with optional weights, as panels that stand side by side.

    The first n columns are A and the other k are b. At most one panel is sparse.
    """

    noise = 0.0  # the relative error of residuals, beyond that of the kernel
    shortcut: Callable[[], Summary | None] | None = None  # a quicker way to the summary
    known: Summary | None = None
    transpose: Rows | None = None  # that of A, if it has been summed already

    def __init__(self, panels: Sequence[Panel], n: int, weights: Panel | None = None) -> None:
        self.panels = list(panels)
        self.weights = weights
        self.m, self.n = panels[0].shape[0], n
        # Where each column of the panels goes in [A b], and the reverse. None is the identity.
        self.place: Indices | None = None
        self.source: Indices | None = None
        columns, zeros = 0, 0.0
        for panel in panels:
            shape = panel.shape
            columns += shape[1] if len(shape) > 1 else 1
            if type(panel) is not np.ndarray and hasattr(panel, "nnz"):
                zeros += shape[1] - panel.nnz / max(self.m, 1)
        self.k = columns - n
        self.entries = entries = columns - zeros  # those that are nonzero in an average row
        # Whether skipping the zeros is quicker than vector arithmetic on them.
        self.sparse = limits.SPARSE_COST * entries * entries < columns * columns

    require_room = staticmethod(require_room)

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def has_summary(self) -> bool:
        """Whether a precise summary is at hand, or takes less than a pass over every entry."""
        return self.shortcut is not None or (self.known is not None and self.known.precise)

    @property
    def is_plain(self) -> bool:
        """Whether the kernels should make every pass themselves, if the panels are arrays."""
        if self.noise or self.sparse or self.shortcut or self.transpose:
            return False
        # A few rows are summed again sooner than Python hands over their summary.
        return self.known is None or self.m * self.n < limits.LONE_ENTRIES

    @property
    def is_viewed(self) -> bool:
        """Whether A is one stored matrix and b another, neither built as it is read."""
        A, *b = self.panels
        if self.noise or self.place is not None or len(b) > 1 or width(A) != self.n:
            return False
        return all(len(p.shape) > 1 and hasattr(p, "T") for p in self.panels)

    def take(self, columns: Indices, responses: Indices) -> Self:
        """Some columns as A and others as b. Tall panels are not copied."""
        chosen = np.concatenate([columns, responses])
        taken = object.__new__(type(self))
        vars(taken).update(vars(self), n=len(columns), k=len(responses), shortcut=None, known=None)
        taken.transpose = None
        if len(chosen) == self.n + self.k and _is_identity(chosen):
            return taken
        source = chosen if self.source is None else self.source[chosen]
        taken.source, taken.panels = np.empty_like(chosen), []
        start = total = 0
        for panel in self.panels:
            inside = (source >= start) & (source < start + width(panel))
            wanted, start = source[inside] - start, start + width(panel)
            if len(wanted):
                panel, wanted = narrow(panel, wanted)
                taken.panels.append(panel)
                taken.source[inside], total = total + wanted, total + width(panel)
        taken.sparse = self.sparse and any(hasattr(panel, "nnz") for panel in taken.panels)
        taken.place = np.full(total, -1, np.intp)
        taken.place[taken.source] = np.arange(len(chosen))
        if total == len(chosen) and _is_identity(taken.source):
            taken.place = taken.source = None
        return taken

    def placed(self, columns: Indices, responses: Indices) -> Rows:
        """As `take` for rows that are only read, which is quicker as the panels stay whole."""
        chosen, other = np.concatenate([columns, responses]), Rows(self.panels, 0, self.weights)
        other.source = chosen if self.source is None else self.source[chosen]
        other.place = np.full(other.k, -1, np.intp)
        other.place[other.source] = np.arange(len(chosen))
        other.n, other.k, other.sparse = len(columns), len(responses), self.sparse
        return other

    def with_responses(self, b: Pairs) -> Rows:
        """The matrix of viewed rows, with other responses."""
        return Rows([self.panels[0], b], self.n, self.weights)

    def transposed(self, weights: Pairs | None) -> Rows:
        """The transpose of the matrix of viewed rows, with weights of its own."""
        if self.transpose and weights is None:
            return self.transpose
        A: Any = self.panels[0]
        return Rows([A.swapaxes(0, 1) if type(A) is np.ndarray else A.T.tocsr()], self.m, weights)

    def thinned(self, step: int) -> Rows | None:
        """Every so many rows, or None unless they are all in arrays."""
        arrays = self.panels if self.weights is None else [*self.panels, self.weights]
        if self.noise or self.place is not None or any(type(a) is not np.ndarray for a in arrays):
            return None
        weights = None if self.weights is None else self.weights[::step]
        return Rows([panel[::step] for panel in self.panels], self.n, weights)

    def equally_weighted(self) -> Rows:
        """A alone, with a weight of 1 for each row that is present."""
        assert self.weights is not None
        equal = self.take(np.arange(self.n), np.arange(0))
        equal.weights = Presence(self.weights)
        return equal

    def weight_range(self) -> tuple[float, float]:
        """The least positive weight and the greatest."""
        assert self.weights is not None
        lightest, heaviest = np.inf, 0.0
        for part in self.cut(0):
            weights = leading_words(self.weights[part]).astype(np.float64, copy=False)
            lightest = min(lightest, float(weights.min(where=weights > 0, initial=np.inf)))
            heaviest = max(heaviest, float(weights.max()))
        return lightest, heaviest

    def response_pairs(self) -> Pairs:
        """The responses of viewed rows."""
        return Rows(self.panels[1:], 0).as_pairs(slice(0, self.m))

    def weight_pairs(self) -> Pairs:
        assert self.weights is not None
        weights = self.weights[0 : self.m]
        return weights if weights.ndim == 2 else pairs.of(weights)

    def responses(self, part: slice) -> Rows:
        if not self.k:
            return self
        *inputs, last = self.panels
        plain = type(self) is Rows and self.place is None and not self.sparse
        if plain and isinstance(last, np.ndarray) and last.shape[1:] == (self.k,):
            return Rows([*inputs, last[:, part]], self.n, self.weights)
        return self.take(np.arange(self.n), self.n + np.arange(part.start, part.stop))

    def chunk(self, part: slice, sparse: bool = False) -> Chunk:
        weights = None if self.weights is None else self.weights[part]
        panels, place, csr = [rows_of(panel, part) for panel in self.panels], self.place, None
        for index, panel in enumerate(panels):
            if isinstance(panel, np.ndarray):
                continue
            if not sparse:
                panels[index] = panel.toarray()
                continue
            first = sum(map(width, panels[:index]))
            order = np.arange(sum(map(width, panels))) if place is None else place
            own = slice(first, first + width(panel))
            place = np.concatenate([order[:first], order[own.stop :], order[own]])
            starts, columns = panel.indptr.astype(np.intp), panel.indices.astype(np.intp)
            csr = starts, columns, panel.data.astype(np.float64, copy=False)
            del panels[index]
            break
        return Chunk(part.stop - part.start, panels, csr, weights, place)

    def cut(self, cost: float, sparse: bool = False) -> list[slice]:
        """The chunks for a pass that costs `cost` terms a row, besides packing."""
        built = sum(
            width(panel) * max(1, len(panel.shape) - 1)
            for panel in self.panels
            if not isinstance(panel, np.ndarray)
        )
        columns = self.entries if sparse else self.n + self.k
        if not built and self.m * (cost + limits.PACK_COST * columns) < limits.SMALL_WORK:
            return slices(self.m, limits.MOST_CHUNK_ROWS)
        most = limits.BUILT_CHUNK_BYTES // int(1 + 8 * (columns if sparse else built))
        most = max(1, min(most, limits.MOST_CHUNK_ROWS))
        return cut(self.m, cost + limits.PACK_COST * columns, most=most)

    def _team(self, cost: float) -> int:
        """The threads for a pass that one kernel call should make, or else 0."""
        columns = self.n + self.k
        work = self.m * (cost + limits.PACK_COST * columns)
        if work > limits.SHORT_PASS_WORK or self.m > limits.SHORT_PASS_ROWS:
            return 0
        if self.m * columns < limits.LONE_ENTRIES:
            return int(self.m > 0)
        return spare_threads() if all(type(p) is np.ndarray for p in self.panels) else 0

    def summarize(self, words: int = 2) -> Summary:
        """The summary, from one pass the first time.

        With `words` = 1, float64 is enough. With 0, so are products in float32, which are not kept.
        """
        if words == 0:
            return self.known or self._summarize(words)
        if self.known is None or not (words == 1 or self.known.precise):
            self.known = None  # This frees it before the next is made.
            self.known = self._summarize(words)
        return self.known

    def _summarize(self, words: int) -> Summary:
        if not self.n + self.k:
            return Summary.zeros(0, 0)
        if self.shortcut and (summary := self.shortcut()):
            return summary
        if self.sparse and (summary := self._summarize_sparse()):
            return summary
        cost, few = self.n * (self.n / 2 + self.k), self.n <= limits.FEW_COLUMNS
        depth = 8 if few else min(max(self.m, 32), limits.BLOCK_ROWS)
        batch = max(limits.BATCH_COLUMNS * limits.BLOCK_ROWS // depth, 2 * self.n)
        if self.k > batch:
            batches = slices(self.k, batch)
            return _side_by_side(gather(lambda part: self.responses(part).summarize(), batches))
        if self.n < limits.SHORT_PASS_COLUMNS and (threads := self._team(cost)):
            summary, chunk = Summary.zeros(self.n, self.k, words), self.chunk(slice(0, self.m))
            arrays = summary.G, summary.squares, summary.exponents
            if native.kernels.summarize_unscaled(chunk, *arrays, words, threads):
                return summary
        parts = self.cut(cost)
        if self.n >= limits.SHARED_SUMMARY_COLUMNS:
            return self._summarize_shared(parts, words)

        def task(part: slice) -> Summary:
            summary = Summary.zeros(self.n, self.k, words)
            _add_stripe(self.chunk(part), words, [summary], 0)
            return summary

        return total(task, parts, short=self.m <= limits.MOST_CHUNK_ROWS) or Summary.zeros(
            self.n, self.k, words
        )

    def _summarize_shared(self, parts: list[slice], words: int) -> Summary:
        """Every thread reads each chunk, and sums its own stripes of one matrix."""

        def task(group: slice) -> Summary:
            first = Summary.zeros(self.n, self.k, words)
            views = [
                replace(first, squares=first.squares.copy(), exponents=first.exponents.copy())
                for _ in range(thread_count())
            ]
            for part in parts[group]:
                add = partial(_add_stripe, self.chunk(part), words, views)
                run(add, range(len(views)))
            return views[0]

        groups = (
            slices(len(parts), max(1, limits.MOST_CHUNK_ROWS // parts[0].stop)) if parts else []
        )
        return total(task, groups, parallel=False) or Summary.zeros(self.n, self.k, words)

    def _summarize_sparse(self) -> Summary | None:
        """The summary, or None if the columns need the dense kernel's scaling and checks."""

        def task(parts: list[slice]) -> Summary:
            summary = Summary.zeros(self.n, self.k, 3)
            for part in parts:
                chunk = self.chunk(part, sparse=True)
                arrays = summary.G, summary.squares
                add = partial(native.kernels.summarize_sparse, chunk, *arrays, stripes)
                if not all(gather(add, range(stripes))):
                    raise NotFinite
            return summary

        parts = self.cut(limits.SPARSE_COST * self.entries**2 / 2, sparse=True)
        shared = self.n >= limits.SHARED_SUMMARY_COLUMNS
        stripes = thread_count() if shared and len(parts) > 1 else 1
        try:
            return total(task, [parts] if shared else [[part] for part in parts])
        except NotFinite:
            return None

    def measure(self) -> Summary:
        """One pass for the squares and exponents alone."""
        return self.take(np.arange(0), np.arange(self.n + self.k)).summarize()

    def gradient(self, exponents: Indices, X: Pairs | None, words: int) -> Floats:
        """AᵀWr above rᵀWr, in three words, for r = b − AX. If k is 0, b is zero; so is no X."""
        n, k = (self.n, self.k) if X is None else X.shape[:2]
        # Each batch reads the rows again, which is dear if they have to be built.
        viewed = all(isinstance(panel, np.ndarray) for panel in self.panels)
        least = limits.LEAST_BATCH if viewed else limits.LEAST_BUILT_BATCH
        batches = slices(
            k, max(least, min(limits.BATCH_COLUMNS, limits.BATCH_ENTRIES // max(n, 1)))
        )
        if len(batches) > 1:
            sums = gather(
                lambda part: self.responses(part).gradient(
                    np.concatenate([exponents[:n], exponents[n:][part]]),
                    None if X is None else X[:, part].copy(),
                    words,
                ),
                batches,
            )
            return np.concatenate(sums, axis=1)
        sparse = self.sparse and not np.count_nonzero(exponents)

        def task(part: slice, threads: int = 0) -> Floats:
            sums, chunk = np.empty((n + 1, k, 3)), self.chunk(part, sparse)
            if sparse:
                solutions = pairs.zeros(n, k) if X is None else X
                native.kernels.gradient_sparse(chunk, len(exponents), solutions, sums)
            else:
                native.kernels.gradient(chunk, exponents, X, words, sums, threads)
            return sums

        cost = limits.GRADIENT_COST * k * (limits.SPARSE_COST * self.entries if sparse else n)
        if not sparse and (threads := self._team(cost)):
            return task(slice(0, self.m), threads)
        result = np.zeros((n + 1, k, 3))
        run(task, self.cut(cost, sparse), lambda sums: native.kernels.accumulate(result, sums))
        return result

    def rss(self, exponents: Indices, X: Pairs) -> Floats:
        return self.gradient(exponents, X, 2)[-1, :, 0]

    def residuals(self, exponents: Indices, X: Pairs, words: int = 1) -> Floats:
        """The transpose of b − AX, with a last axis of `words`. Weights play no part."""
        result, X = np.empty((X.shape[1], self.m, words)), np.ascontiguousarray(X)
        sparse = self.sparse and not np.count_nonzero(exponents)

        def task(part: slice, threads: int = 0) -> None:
            chunk = self.chunk(part, sparse)
            if chunk.weights is not None:
                chunk = chunk._replace(weights=None)
            if sparse:
                native.kernels.residuals_sparse(chunk, len(exponents), X, result[:, part])
            else:
                native.kernels.residuals(chunk, exponents, X, result[:, part], threads)

        entries = limits.SPARSE_COST * self.entries if sparse else self.n
        cost = limits.GRADIENT_COST / 2 * entries * X.shape[1]
        if X.size and not sparse and (threads := self._team(cost)):
            task(slice(0, self.m), threads)
        else:
            run(task, self.cut(cost, sparse))
        return result

    def as_pairs(self, part: slice) -> Pairs:
        """Some rows of the panels, side by side, without weights or rounding."""
        m, panels = part.stop - part.start, self.chunk(part).panels
        return np.hstack([p if p.ndim == 3 else pairs.of(p.reshape(m, width(p))) for p in panels])

    def dense(self, exponents: Indices, part: slice, out: Floats | None = None) -> Floats:
        """Some rows of √W·[A b], scaled and rounded to float64, in Fortran order."""
        if out is None:
            out = np.empty((part.stop - part.start, self.n + self.k), order="F")

        def copy(rows: slice) -> None:
            chunk = self.chunk(slice(part.start + rows.start, part.start + rows.stop))
            native.kernels.copy_rows(chunk, exponents, out[rows])

        if out.size:
            run(copy, cut(len(out), limits.PACK_COST * out.shape[1]))
        return out

    def reflect(self, exponents: Indices | None) -> tuple[Floats, Floats] | None:
        """Householder QR: the transpose of [R Qᵀb], and the squares that are left of b.

        Without `exponents`, the result is None if the data needs any or is not finite.
        """
        n, columns = self.n, self.n + self.k
        scales = np.zeros(columns, np.intc) if exponents is None else exponents
        R, rss = np.zeros((columns, n)), np.zeros(self.k)

        def reduce(part: slice) -> tuple[Floats, Floats]:
            own, left = np.empty_like(R), np.empty_like(rss)
            chunk = self.chunk(part)
            if not native.kernels.reflect_chunk(chunk, scales, exponents is None, own, left):
                raise NotFinite
            return own, left

        def append(found: tuple[Floats, Floats]) -> None:
            np.add(rss, found[1], out=rss)
            native.kernels.append_triangle(R, found[0], rss)

        parts = cut(self.m, n * columns, unit=limits.BLOCK_ROWS * (1 + n // 32))
        try:
            run(reduce, max(parts, self.cut(0), key=len), append)
        except NotFinite:
            return None
        return R, rss


def _is_identity(order: Indices) -> bool:
    return not np.count_nonzero(order != np.arange(len(order)))


def _add_stripe(chunk: Chunk, words: int, views: list[Summary], stripe: int) -> None:
    summary, stripes = views[stripe], len(views)
    arrays = summary.G, summary.squares, summary.exponents
    if not native.kernels.summarize(chunk, *arrays, words, stripe, stripes):
        raise NotFinite("the data holds NaN or inf, or a weight is negative")


def total(
    task: Callable[[Any], Summary], items: Sequence[Any], parallel: bool = True, short: bool = False
) -> Summary | None:
    """The sum of the summaries of the items, in their order.

    A `short` sum needs no third word, and is built in the first summary.
    """
    result: Summary | None = None

    def collect(summary: Summary) -> None:
        nonlocal result
        if result is None:
            result = summary.extended() if len(items) > 1 and not short else summary
        else:
            result = result.absorb(summary)

    run(task, items, collect, parallel)
    return result


def _side_by_side(parts: list[Summary]) -> Summary:
    """Join summaries of the same A with different responses.

    Each chose its own exponents for A, as it read the rows in blocks of its own depth.
    """
    first, n = parts[0], parts[0].n
    G = [first.matrix()[:, :n]]
    squares, exponents = [pairs.of_words(first.squares[:n])], [first.exponents[:n]]
    for part in parts:
        part = part.rescaled(np.concatenate([first.exponents[:n], part.exponents[n:]]))
        G.append(part.matrix()[:, n:])
        squares.append(pairs.of_words(part.squares[n:]))
        exponents.append(part.exponents[n:])
    return Summary(np.hstack(G), np.vstack(squares), np.hstack(exponents), first.error)
