"""Which levels the rows of a panel have, once singletons are gone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core import limits, native
from ..._core.record import cached_property
from ..._core.threads import gather, slices
from ..._core.types import Array, Floats, Indices
from ..._data.groupings import Grouping
from ..regression.clusters import Way


class Groups(NamedTuple):
    """The rows that are present, sorted by the largest factor, whose levels are the groups."""

    starts: Indices
    others: Array  # each row's levels in the other factors, numbered through them from zero
    weights: Floats | None


class Layout:
    """The levels that are in use, numbered through all the factors, with the largest first.

    Attributes
    ----------
    factors : the groupings, in that order
    codes : (m, factors); −1 in a row that is absent or a singleton
    places : for each factor, the number of each of its sorted labels, or −1 if it is not in use
    bounds : where the numbers of each factor start, and where the last ones end
    weights : those of the rows, divided by ``2**weight_exponent`` so that none exceeds 1
    level_weights : their sums by level
    """

    def __init__(self, factors: Sequence[Grouping], weights: Array | None) -> None:
        present = None if weights is None or weights.all() else weights != 0
        is_long = len(factors[0].column) > limits.EFFECTS_PIECE_ROWS
        counted = gather(lambda f: _count(f, present), factors, is_long)
        codes, counts = map(list, zip(*counted, strict=True))
        order = np.argsort([-np.count_nonzero(own) for own in counts], kind="stable")
        self.factors = [factors[f] for f in order]
        largest = order[0]
        renumbered, codes[largest], counts[largest] = _by_runs(codes[largest], counts[largest])
        self.m, bounds = len(codes[0]), np.cumsum([0, *(len(counts[f]) for f in order)])
        if max(bounds[-1], self.m) * len(factors) > limits.MOST_ENTRIES:
            raise ValueError(f"absorb supports at most {limits.MOST_ENTRIES} rows times factors")
        self.codes = np.empty((self.m, len(factors)), np.intc)
        for column, f in enumerate(order):
            np.add(codes[f], bounds[column], out=self.codes[:, column], casting="unsafe")
        if present is not None:
            self.codes[~present] = -1

        rows = np.concatenate([counts[f] for f in order])
        before = int(rows[: bounds[1]].sum())
        if (rows == 1).any():
            native.kernels.drop_singletons(self.codes, rows)
        self.n = int(rows[: bounds[1]].sum())
        self.singletons = before - self.n
        if not self.n:
            reason = f"all {before} are alone in a level" if before else "none counts"
            raise ValueError(f"too few rows: {reason}, so the effects leave nothing to fit")
        self.present = None if self.n == self.m else self.codes[:, 0] >= 0

        numbers = np.cumsum(rows > 0)
        places = np.where(rows > 0, numbers - 1, -1).astype(np.intc)
        if numbers[-1] < len(rows):
            self.codes = np.append(places, np.intc(-1))[self.codes]
        self.places = np.split(places, bounds[1:-1])
        self.places[0] = self.places[0][renumbered]
        self.bounds = np.append(0, numbers[bounds[1:] - 1])
        self._group_rows = rows[rows > 0][: self.group_count]
        self._weigh(weights, rows[rows > 0])

    def _weigh(self, weights: Array | None, counts: Indices) -> None:
        self.weights: Floats | None = None
        self.weight_exponent, self.level_weights = 0, counts.astype(float)
        if weights is None or weights.dtype == bool:
            return
        self.weight_exponent = int(np.frexp(weights.max())[1])
        self.weights = np.ldexp(weights.astype(float, copy=False), -self.weight_exponent)
        sums = (np.bincount(own + 1, self.weights, 1 + self.levels) for own in self.codes.T)
        self.level_weights = np.sum(list(sums), axis=0)[1:]
        if not self.level_weights.min() > limits.LEAST_LEVEL_WEIGHT:
            raise ValueError(
                "with absorb, the weight of each level must be at least "
                f"{limits.LEAST_LEVEL_WEIGHT} times that of the heaviest row"
            )

    @property
    def levels(self) -> int:
        return int(self.bounds[-1])

    @property
    def group_count(self) -> int:
        return int(self.bounds[1])

    @cached_property
    def is_sorted(self) -> bool:
        """Whether all the rows are present, and in the order of their groups."""
        keys = self.codes[:, 0]
        return self.present is None and bool((keys[1:] >= keys[:-1]).all())

    @cached_property
    def pieces(self) -> list[slice]:
        """The groups, cut into tasks whose number does not depend on that of the threads."""
        other_levels = self.levels - self.group_count
        least_rows = max(limits.EFFECTS_PIECE_ROWS, limits.EFFECTS_ROWS_PER_SUM * other_levels)
        count = min(max(1, self.n // least_rows), limits.EFFECTS_PIECES)
        return slices(self.group_count, -(-self.group_count // count))

    @cached_property
    def groups(self) -> Groups:
        keys, count = self.codes[:, 0], self.group_count
        if self.is_sorted:
            others = np.empty((self.m, len(self.factors) - 1), np.intc)
            for f, own in enumerate(others.T, 1):  # NumPy is slow along a short last axis.
                np.subtract(self.codes[:, f], count, out=own)
            return Groups(np.append(0, np.cumsum(self._group_rows)), others, self.weights)
        order, starts = native.kernels.counting_sort(keys.astype(np.intp), count, -1)
        order = order[starts[1] :]
        others = self.codes.take(order, axis=0)[:, 1:] - np.intc(count)
        weights = None if self.weights is None else self.weights[order]
        return Groups(starts[1:] - starts[1], others, weights)

    def is_nested(self, f: int, way: Way) -> bool:
        """Whether each level of a factor lies within one cluster."""
        if self.bounds[f + 1] - self.bounds[f] < way.clusters:
            return False
        rows = slice(None) if self.present is None else self.present
        levels, clusters = self.codes[:, f][rows].astype(np.intp), way.codes[rows]
        cluster_of = np.empty(self.levels, np.intc)
        cluster_of[levels] = clusters
        return np.array_equal(cluster_of[levels], clusters)


def _by_runs(codes: Indices, counts: Indices) -> tuple[Indices | slice, Indices, Indices]:
    """Number the levels as they come if each is one run of rows, so that none need be sorted.

    Returns the new number of each level, with the new codes and counts.
    """
    if not np.count_nonzero(codes[1:] < codes[:-1]):
        return slice(None), codes, counts
    changes = codes[1:] != codes[:-1]
    if np.count_nonzero(changes) + 1 != len(counts):
        return slice(None), codes, counts
    starts = np.append(0, np.flatnonzero(changes) + 1)
    levels, numbers, each = codes[starts], np.empty(len(counts), np.intp), np.arange(len(counts))
    numbers[levels] = each
    return numbers, np.repeat(each, np.diff(starts, append=len(codes))), counts[levels]


def _count(factor: Grouping, present: Array | None) -> tuple[Indices, Indices]:
    """The codes of a factor, and the number of rows that are present in each level."""
    codes, levels = factor.codes(present), len(factor.numbered[0])
    return codes, np.bincount(codes if present is None else codes[present], minlength=levels)
