"""Sparse columns whose rows have a short run of entries: splines, categories and seasons."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core import limits, native
from .._core.threads import slices
from .._core.types import Array, Floats, Indices
from .._data.arrays import pick
from .panels import Panel, width
from .rows import Chunk, NotFinite, Rows, cut, total
from .summary import Summary


class Band(Protocol):
    """Columns in which a row has `length` entries, at places that one of `count` keys decides."""

    width: int
    length: int
    count: int
    partitions: frozenset[Any]  # the knots or levels, with their inputs, that decide the key

    def locate(self, values: Any) -> tuple[Indices, Floats]:
        """The keys for some rows of the input column, and what `evaluate` needs of them."""

    def evaluate(self, keys: Indices, x: Floats) -> Floats: ...

    def columns(self, keys: Indices) -> Indices:
        """The column of each entry, or −1 if it is left out, with shape (length, keys)."""


class Entries(NamedTuple):
    """Rows of equally many entries, with the attributes of a CSR array."""

    shape: tuple[int, int]
    indices: Indices
    data: Floats
    length: int

    @property
    def indptr(self) -> Indices:
        return np.arange(self.shape[0] + 1) * self.length

    def toarray(self) -> Array:
        m, n = self.shape
        places = (np.arange(m) * n).repeat(self.length) + self.indices
        return np.bincount(places, self.data, m * n).reshape(m, n)


class Banded:
    """A sparse panel of bands side by side, each with its input column."""

    def __init__(self, m: int, bands: Sequence[tuple[Band, Any]]) -> None:
        self.bands = bands
        self.shape = m, sum(band.width for band, _ in bands)
        self.length = sum(band.length for band, _ in bands)
        self.nnz = m * self.length

    def _deciding(self) -> dict[int, int]:
        """The bands whose keys decide those of all, as a product's do for its factors.

        Each position in `bands` comes with its count of keys.
        """
        counts, covered = {}, set[Any]()
        for i, (band, _) in sorted(enumerate(self.bands), key=lambda b: -len(b[1][0].partitions)):
            if not band.partitions <= covered:
                counts[i] = band.count
                covered |= band.partitions
        return counts

    def _columns(self, keys: list[Indices]) -> Indices:
        """The column of each entry, or −1."""
        columns, first = [], 0
        for (band, _), key in zip(self.bands, keys, strict=True):
            own = band.columns(key)
            columns.append(np.where(own < 0, -1, own + first) if first else own)
            first += band.width
        return np.concatenate(columns).T

    def __getitem__(self, rows: slice) -> Entries:
        located = [(band, *band.locate(column[rows])) for band, column in self.bands]
        columns = self._columns([keys for _, keys, _ in located])
        values = np.concatenate([band.evaluate(keys, x) for band, keys, x in located], axis=1)
        values *= columns >= 0
        shape = len(values), self.shape[1]
        return Entries(shape, np.maximum(columns, 0).ravel(), values.ravel(), self.length)

    def summarize(self, rows: Rows, left: list[Panel], right: list[Panel]) -> Summary | None:
        """The summary of `rows`, which are [left, this panel, right], by runs of one pattern.

        Sorted by their keys, rows are dense in a few columns, and the vector kernel applies. The
        result is None if the runs would be short, or if the data needs scaling or checking.
        """
        before, k = sum(map(width, left)), rows.k
        counts = self._deciding()
        n, patterns = before + self.length, math.prod(counts.values())
        products = n * (n / 2 + k)
        most = limits.BUILT_CHUNK_BYTES // (6 * (n + k + 4))
        fixed = limits.SEGMENT_COST * patterns / max(1, min(rows.m, most))
        general = products * limits.SPARSE_COST if rows.sparse else rows.n * (rows.n / 2 + 100)
        if products * (1 + fixed) > general:
            return None
        place = np.arange(rows.n + k) if rows.place is None else rows.place

        def add(part: slice, G: Floats, squares: Floats) -> None:
            located = [band.locate(column[part]) for band, column in self.bands]
            first, *others = counts
            joint = located[first][0]
            for i in others:
                joint = joint * counts[i] + located[i][0]
            used, order, starts = native.kernels.counting_sort(joint, patterns)
            digits = [keys[order[starts[:-1]]] for keys, _ in located]
            values = [
                band.evaluate(np.repeat(key, np.diff(starts)), pick(x, order))
                for (band, _), key, (_, x) in zip(self.bands, digits, located, strict=True)
            ]
            ends = [[pick(panel[part], order) for panel in side] for side in (left, right)]
            weights = None if rows.weights is None else pick(rows.weights[part], order)
            chunk = Chunk(len(order), ends[0] + values + ends[1], None, weights, None)

            own = self._columns(digits)
            places = np.empty((len(used), n + k), np.intp)
            places[:, :before], places[:, n:] = place[:before], place[rows.n :]
            places[:, before:n] = np.where(own < 0, -1, place[before + own])
            for some in slices(len(used), 1 + limits.BUILT_CHUNK_BYTES // (64 * n * (n + k))):
                items = np.empty((some.stop - some.start, n + 1, n + k, 2))
                native.kernels.summarize_segments(chunk, n, starts[some.start :], items)
                if np.isnan(items[:, 0, 0, 0]).any():
                    raise NotFinite
                native.kernels.scatter(items, places[some], G, squares)

        def task(parts: list[slice]) -> Summary:
            summary = replace(Summary.zeros(rows.n, k, 3), squares=np.zeros((rows.n + k, 3)))
            for part in parts:
                add(part, summary.G, summary.squares)
            return summary

        parts = cut(rows.m, products + limits.SORT_COST, most=most)
        shared = rows.n >= limits.SHARED_SUMMARY_COLUMNS
        try:
            return total(task, [parts] if shared else [[part] for part in parts])
        except NotFinite:
            return None
