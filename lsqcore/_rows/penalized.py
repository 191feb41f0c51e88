"""A penalty ridge·‖Lx‖², as further rows [L 0] of weight `ridge` below those of the data.

The solver takes weights as they are, so √ridge·L is never formed and never rounded.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._core import native
from .._core.types import Floats, Indices, Pairs
from .panels import rows_of
from .rows import Rows
from .sources import make_rows
from .summary import Summary


class Penalty(NamedTuple):
    """The sum of ridgeᵢ·‖Lᵢx‖² over blocks of rows Lᵢ."""

    matrix: Any  # an array, pairs or a CSR array
    ridge: Any  # a number for all the blocks, or one for each
    sizes: tuple[int, ...] = ()  # the heights of the blocks, if there are several

    def rows(self, k: int = 0) -> Rows:
        """The rows, with k responses that are zero."""
        p, n = self.matrix.shape[:2]
        ridge = np.repeat(self.ridge, self.sizes) if np.ndim(self.ridge) else self.ridge
        weights, zeros = np.full(p, ridge), np.broadcast_to(0.0, (p, k))
        if self.matrix.ndim == 3:
            return Rows([self.matrix, zeros], n, weights)
        return make_rows(self.matrix, zeros, weights, None)

    def blocks(self) -> list[Summary]:
        """The summary of each block, for a ridge of 1."""
        ends = np.cumsum(self.sizes or self.matrix.shape[:1]).tolist()
        parts = map(slice, [0, *ends], ends)
        return [Penalty(rows_of(self.matrix, part), 1.0).rows().summarize() for part in parts]

    def normal_matrix(self, exponents: Indices) -> Pairs:
        """What it adds to AᵀWA, when column j is divided by ``2**exponents[j]``."""
        summary = self.rows().summarize().rescaled(exponents)
        return summary.take(np.arange(summary.n), np.arange(0)).matrix()

    def below(self, data: Rows | Summary) -> Rows | Summary:
        """The data and the penalty together, as a problem without one."""
        rows = self.rows(data.k)
        return StackedRows(data, rows) if isinstance(data, Rows) else _sum(data, rows.summarize())


class StackedRows(Rows):
    """Some rows above others with the same columns. Each pass joins those of the two parts."""

    def __init__(self, upper: Rows, lower: Rows) -> None:
        self.upper, self.lower = upper, lower
        self.panels, self.weights, self.place, self.source = [], None, None, None
        self.m, self.n, self.k = upper.m + lower.m, upper.n, upper.k
        self.noise, self.sparse, self.entries = upper.noise, upper.sparse, upper.entries

    @property
    def is_weighted(self) -> bool:
        return True

    @property
    def has_summary(self) -> bool:
        return self.upper.has_summary

    @property
    def is_plain(self) -> bool:
        return False

    @property
    def is_viewed(self) -> bool:
        return False

    def take(self, columns: Indices, responses: Indices) -> Self:
        return type(self)(self.upper.take(columns, responses), self.lower.take(columns, responses))

    def thinned(self, step: int) -> Rows | None:
        return None

    def equally_weighted(self) -> Rows:
        alone = np.arange(self.n), np.arange(0)
        parts = self.upper, self.lower
        return StackedRows(
            *(p.equally_weighted() if p.is_weighted else p.take(*alone) for p in parts)
        )

    def weight_range(self) -> tuple[float, float]:
        ranges = [
            p.weight_range() if p.is_weighted else (1.0, 1.0) for p in (self.upper, self.lower)
        ]
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    def _summarize(self, words: int) -> Summary:
        upper = self.upper.summarize(words)
        return _sum(upper, self.lower.summarize(2 if upper.precise else 1))

    def gradient(self, exponents: Indices, X: Pairs | None, words: int) -> Floats:
        sums = self.upper.gradient(exponents, X, words)
        native.kernels.accumulate(sums, self.lower.gradient(exponents, X, words))
        return sums

    def residuals(self, exponents: Indices, X: Pairs, words: int = 1) -> Floats:
        return np.hstack([p.residuals(exponents, X, words) for p in (self.upper, self.lower)])

    def dense(self, exponents: Indices, part: slice, out: Floats | None = None) -> Floats:
        if out is None:
            out = np.empty((part.stop - part.start, self.n + self.k), order="F")
        m = self.upper.m
        border = min(max(m, part.start), part.stop)
        if part.start < border:
            self.upper.dense(exponents, slice(part.start, border), out[: border - part.start])
        if border < part.stop:
            self.lower.dense(
                exponents, slice(border - m, part.stop - m), out[border - part.start :]
            )
        return out

    def reflect(self, exponents: Indices | None) -> tuple[Floats, Floats] | None:
        upper, lower = self.upper.reflect(exponents), self.lower.reflect(exponents)
        if upper is None or lower is None:
            return None
        R, rss = upper[0], upper[1] + lower[1]
        native.kernels.append_triangle(R, lower[0], rss)
        return R, rss


def _sum(data: Summary, penalty: Summary) -> Summary:
    """The sum in the precision of the data's summary, however many words the other one has."""
    if data.G.shape[2] == 1:
        penalty = replace(penalty, G=penalty.G[..., :1])
    return data + penalty
