"""Splitting rows into folds, and the fit and errors of each from summaries."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.threads import gather, slices
from ..._core.types import Data, Floats, Indices
from ..._data.checks import as_count
from ..._data.labels import sort_labels
from ..._data.matching import require_same_index, require_time_order
from ..._data.table import as_column
from ..._rows.rows import NotFinite, Rows, total
from ..._rows.summary import Summary
from ..regression.estimation import CARRYING_ERRORS, Settings, estimate
from ..regression.part import Part
from ..regression.regress import fit_sample
from ..regression.sample import Sample, Size


class Forward:
    """Folds for a time series: each is predicted from the rows before it.

    The rows are cut into k + 1 consecutive blocks, the longer first, and the last k are tested.

    Parameters
    ----------
    k : int
    """

    def __init__(self, k: int) -> None:
        self.k = as_count("k", k, 1)

    def __repr__(self) -> str:
        return f"Forward({self.k})"


class Scores(NamedTuple):
    """For each fold: the coefficients, the two RMS errors, and the weight of the test rows."""

    params: Floats
    train: Floats
    test: Floats
    weights: Floats

    def pooled(self, rms: Floats | None = None) -> Floats:
        shares = np.sqrt(self.weights / self.weights.sum())[:, None]
        return np.hypot.reduce((self.test if rms is None else rms) * shares, axis=0)


class Folds:
    """Blocks of a sample's rows. Each is tested on a fit of the others, or of the earlier ones."""

    def __init__(self, sample: Sample, folds: Data, rng: Any) -> None:
        self.sample, self.forward = sample, isinstance(folds, Forward)
        rows = None if sample.present is None else np.flatnonzero(sample.present)
        m = sample.m if rows is None else len(rows)
        if self.forward or isinstance(folds, numbers.Number):
            count = folds.k + 1 if self.forward else as_count("folds", folds, 2)
            if count > m:
                raise ValueError(f"there are more folds than rows: {count} blocks for {m} rows")
            if rng is not None and self.forward:
                raise ValueError("Forward folds keep the rows in order, so rng has no use")
            if self.forward:
                require_time_order(require_same_index(X=sample.X, y=sample.y), "Forward")
            if rng is not None:
                rows = np.random.default_rng(rng).permutation(m if rows is None else rows)
            starts = np.arange(count + 1) * (m // count) + np.minimum(
                np.arange(count + 1), m % count
            )
            self.labels = np.arange(count - self.forward)
        else:
            if isinstance(folds, str) or len(column := as_column("folds", folds)) != sample.m:
                raise ValueError("folds must be a count, one label a row, 'loo' or Forward(k)")
            self.labels, rows, starts = sort_labels("folds", column, sample.present)
            if len(self.labels) < 2:
                raise ValueError("folds must have at least two different labels")
        parts = list(map(slice, starts[:-1].tolist(), starts[1:].tolist()))
        self.blocks: list[Any] = parts if rows is None else [np.sort(rows[part]) for part in parts]
        self.sizes = [self._size(block) for block in self.blocks]

    def _size(self, block: slice | Indices) -> Size:
        w = self.sample.weights
        count = block.stop - block.start if isinstance(block, slice) else len(block)
        return Size(count, count if w is None else float(w[block].sum(dtype=np.float64)))

    def _others(self, values: list[Any], outside: Any = None) -> Iterator[Any]:
        """For each value, `outside` plus the other values that it is trained on, or None.

        Nothing is subtracted.
        """
        later: list[Any] = [] if self.forward else list(accumulate(values[:0:-1]))
        for value in values:
            yield _add(outside, later.pop() if later else None)
            outside = _add(outside, value)

    def _summaries(self, design: Design, k: int) -> Iterator[tuple[Summary | None, Summary]]:
        """The training and the test summary of each block.

        If there are too many to keep, a first pass sums groups of √count blocks, and a second goes
        through one group at a time.
        """
        count, summarize = len(self.blocks), partial(self._summarize, design)
        long = self.sizes[0].n * (design.n + 4) ** 2 > limits.PYTHON_COST
        groups, outsides = [range(count)], iter([None])
        if count > limits.FEW_FOLDS and 48 * count * design.n * (design.n + k) > limits.FOLD_BYTES:
            groups = [range(count)[part] for part in slices(count, math.isqrt(count))]
            outsides = self._others([total(summarize, group, long) for group in groups])
        for group, outside in zip(groups, outsides, strict=True):
            blocks = gather(summarize, group, long)
            yield from zip(self._others(blocks, outside), blocks, strict=True)

    def _summarize(self, design: Design, i: int) -> Any:
        block = self.blocks[i]
        if isinstance(block, slice):
            pieces: list[Any] = [block]
        else:
            height = 1 + limits.BUILT_CHUNK_BYTES // (8 * len(design.inputs) + 8)
            pieces = [block[part] for part in slices(len(block), height)]
        with self.sample.explaining(design):
            return total(lambda rows: self.sample[rows].rows(design).summarize(), pieces)

    def score(self, candidates: Sequence[tuple[Design, Settings]]) -> list[Scores]:
        """The scores of some models. Those whose columns are among another's share its pass."""
        designs = [design for design, _ in candidates]
        results: list[list[Any]] = [[] for _ in candidates]
        sizes, todo = list(self._others(self.sizes)), list(range(len(candidates)))
        while todo:
            host = max((designs[c] for c in todo), key=lambda design: design.n)
            keys = set(host.keys)
            guests = [c for c in todo if keys.issuperset(designs[c].keys)]
            todo = [c for c in todo if c not in guests]
            for i, summaries in enumerate(self._summaries(host, self.sample.k)):
                for c in guests if i >= self.forward else ():
                    design, settings = designs[c], candidates[c][1]
                    training, held = (_narrowed(summary, host, design) for summary in summaries)
                    result = None
                    with suppress(*(() if design.to_reported is None else CARRYING_ERRORS)):
                        parts = estimate(design, training, sizes[i], settings.bare())
                        result = _from_summaries(parts, training, held, self.sizes[i])
                    results[c].append(result or self._refit(i, design, settings))
        weights = np.array([size.weight for size in self.sizes[self.forward :]], float)
        return [Scores(*map(np.array, zip(*own, strict=True)), weights) for own in results]  # type: ignore[call-arg]

    def _refit(self, i: int, design: Design, settings: Settings) -> tuple[Floats, ...]:
        absent = np.zeros(self.sample.m, bool)
        for block in self.blocks[i : None if self.forward else i + 1]:
            absent[block] = True
        return refit(design, self.sample.without(absent), self.sample[self.blocks[i]], settings)


class Holdout(Folds):
    """One fit of a whole sample, tested on another."""

    def __init__(self, sample: Sample, test: Sample) -> None:
        self.sample, self.samples, self.forward = sample, [sample, test], True
        self.blocks, self.sizes = [slice(None)] * 2, [sample.size(), test.size()]
        if not (self.sizes[0].n and self.sizes[1].n):
            raise ValueError("too few rows: the data and the test set must both have some")

    def _summarize(self, design: Design, i: int) -> Summary:
        with self.samples[i].explaining(design):
            return self.samples[i].rows(design).summarize()

    def _refit(self, i: int, design: Design, settings: Settings) -> tuple[Floats, ...]:
        return refit(design, self.samples[0], self.samples[1], settings)


def _add(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


def _narrowed(summary: Any, host: Design, design: Design) -> Summary:
    return summary if design is host else host.convert(summary, design)  # type: ignore[return-value]


def _from_summaries(
    parts: list[Part], training: Summary, held: Summary, tested: Size
) -> tuple[Floats, ...] | None:
    """A fold's results, or None if one pass does not make them as good as a fit of its own."""
    part, n = parts[0], training.n
    if (
        len(parts) > 1
        or np.count_nonzero(held.exponents != part.exponents)
        or part.geometry.noise > limits.FOLD_ERROR
        or not part.is_settled
    ):
        return None
    test = held.rss(part.exponents, part.X)
    for rss, summary in [(test, held), (part.rss, training)]:
        lengths = np.sqrt(summary.squares[:, 0])
        reach = np.einsum("i,ij", lengths[:n], abs(part.X[..., 0])) + lengths[n:]
        if np.count_nonzero(summary.error * reach**2 > limits.FOLD_ERROR * rss):
            return None
    return part.params, _rms(part, part.rss, part.size), _rms(part, test, tested)


def _rms(part: Part, rss: Floats, size: Size) -> Floats:
    return pairs.scale(np.sqrt(rss) / size.weight**0.5, part.shift)


def refit(
    design: Design, training: Sample, testing: Sample, settings: Settings
) -> tuple[Floats, ...]:
    """The coefficients and the two RMS errors, the plain way."""
    parts = fit_sample(
        design.recentred(training.X, training.present), training, settings, wide=True
    )
    params, (train, test) = np.empty((parts[0].design.n, testing.k)), np.empty((2, testing.k))
    rows = slice(None) if testing.present is None else testing.present
    root = 1.0 if testing.weights is None else np.sqrt(testing.weights[rows], dtype=np.float64)
    for part in parts:
        own = part.responses
        r = part.residuals(testing.X, testing.y.select(own.tolist()).panels())[:, rows]
        with testing.explaining(part.design):
            if not np.isfinite(r).all():
                raise NotFinite("the test error overflows float64")
        lengths = Rows([(r * root).T], 0).summarize()
        params[:, own], train[own] = part.params, _rms(part, part.rss, part.size)
        test[own] = pairs.scale(
            _rms(part, lengths.squares[:, 0], testing.size()), lengths.exponents
        )
    return params, train, test
