"""Which levels the rows of a panel have, once singletons are gone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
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
    others: Array  # the codes of the other factors
    weights: Floats | None


class Layout:
    """The levels that are in use, numbered through all the factors, with the largest first.

    Attributes
    ----------
    factors : the groupings, in that order
    codes : (factors, m); −1 in a row that is absent or a singleton. Those of the later factors
        count from the first of their levels, and so are less `group_count`.
    is_sorted : whether all the rows are present, and in the order of their groups
    places : for each factor, the number of each of its sorted labels, or −1 if it is not in use
    bounds : where the numbers of each factor start, and where the last ones end
    weights : those of the rows, divided by ``2**weight_exponent`` so that none exceeds 1
    level_weights : their sums by level
    """

    def __init__(self, factors: Sequence[Grouping], weights: Array | None) -> None:
        present = None if weights is None or weights.all() else weights != 0
        is_long = len(factors[0].column) > limits.EFFECTS_PIECE_ROWS
        codes = gather(lambda f: f.codes(present), factors, is_long)
        sizes = used = [len(factor.numbered[0]) for factor in factors]
        if present is not None:
            counts = [
                np.bincount(c[present], minlength=n) for c, n in zip(codes, sizes, strict=True)
            ]
            used = [int(np.count_nonzero(own)) for own in counts]
        order = sorted(range(len(factors)), key=lambda f: -used[f])
        self.factors = [factors[f] for f in order]
        self.m, bounds = len(codes[0]), np.cumsum([0, *(sizes[f] for f in order)])
        if max(bounds[-1], self.m) * len(factors) > limits.MOST_ENTRIES:
            raise ValueError(f"absorb supports at most {limits.MOST_ENTRIES} rows times factors")
        self.codes = np.empty((len(factors), self.m), np.intc)

        def copy(at: int) -> tuple[Indices, int]:
            f, first = order[at], bounds[at] - bounds[1] if at else 0
            found, falls = native.kernels.copy_codes(codes[f], sizes[f], first, self.codes[at])
            return found if present is None else counts[f], falls

        copied = gather(copy, range(len(factors)), is_long)
        rows = np.concatenate([found for found, _ in copied])
        renumbered = _number_runs(self.codes[0], rows[: bounds[1]]) if copied[0][1] else slice(None)
        if present is not None:
            self.codes[:, ~present] = -1

        before = int(rows[: bounds[1]].sum())
        if (rows == 1).any():
            native.kernels.drop_singletons(self.codes, bounds[1], rows)
        self.n = int(rows[: bounds[1]].sum())
        self.singletons = before - self.n
        if not self.n:
            reason = f"all {before} are alone in a level" if before else "none counts"
            raise ValueError(f"too few rows: {reason}, so the effects leave nothing to fit")
        self.present = None if self.n == self.m else self.codes[0] >= 0
        self.is_sorted = self.present is None and renumbered is not None

        numbers = np.cumsum(rows > 0)
        places = np.where(rows > 0, numbers - 1, -1).astype(np.intc)
        self.bounds = np.append(0, numbers[bounds[1:] - 1])
        if numbers[-1] < len(rows):
            first, later = places[: bounds[1]], places[bounds[1] :] - np.intc(self.group_count)
            self.codes[0] = np.append(first, np.intc(-1))[self.codes[0]]
            self.codes[1:] = np.append(later, np.intc(-1))[self.codes[1:]]
        self.places = [places[start:stop] for start, stop in pairwise(bounds)]
        if renumbered is not None:
            self.places[0] = self.places[0][renumbered]
        self._group_rows = rows[rows > 0][: self.group_count]
        self._weigh(weights, rows[rows > 0])

    def _weigh(self, weights: Array | None, counts: Indices) -> None:
        self.weights: Floats | None = None
        self.weight_exponent, self.level_weights = 0, counts.astype(float)
        if weights is None or weights.dtype == bool:
            return
        self.weight_exponent = int(np.frexp(weights.max())[1])
        self.weights = np.ldexp(weights.astype(float, copy=False), -self.weight_exponent)
        first, *later = (np.bincount(own + 1, self.weights)[1:] for own in self.codes)
        starts = self.bounds[1:-1] - self.group_count
        later = [sums[start:] for sums, start in zip(later, starts, strict=True)]
        self.level_weights = np.concatenate([first, *later])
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
    def pieces(self) -> list[slice]:
        """The groups, cut into tasks whose number does not depend on that of the threads."""
        other_levels = self.levels - self.group_count
        least_rows = max(limits.EFFECTS_PIECE_ROWS, limits.EFFECTS_ROWS_PER_SUM * other_levels)
        count = min(max(1, self.n // least_rows), limits.EFFECTS_PIECES)
        return slices(self.group_count, -(-self.group_count // count))

    @cached_property
    def groups(self) -> Groups:
        starts = np.append(0, np.cumsum(self._group_rows))
        if self.is_sorted:
            return Groups(starts, self.codes[1:], self.weights)
        keys = self.codes[0].astype(np.intp)
        order = native.kernels.counting_sort(keys, self.group_count)[1][self.m - self.n :]
        others = self.codes[1:].take(order, axis=1)
        weights = None if self.weights is None else self.weights[order]
        return Groups(starts, others, weights)

    def is_nested(self, f: int, way: Way) -> bool:
        """Whether each level of a factor lies within one cluster."""
        if self.bounds[f + 1] - self.bounds[f] < way.clusters:
            return False
        rows = slice(None) if self.present is None else self.present
        levels, clusters = self.codes[f][rows].astype(np.intp), way.codes[rows]
        cluster_of = np.empty(self.levels, np.intc)
        cluster_of[levels] = clusters
        return np.array_equal(cluster_of[levels], clusters)


def _number_runs(codes: Array, counts: Indices) -> Indices | None:
    """Number the levels as they come if each is one run of rows, so that none need be sorted.

    Overwrites the codes and the counts, and returns the new number of each level; or else None.
    """
    changes = codes[1:] != codes[:-1]
    if np.count_nonzero(changes) + 1 != len(counts):
        return None
    starts = np.append(0, np.flatnonzero(changes) + 1)
    levels, numbers, each = codes[starts], np.empty(len(counts), np.intp), np.arange(len(counts))
    numbers[levels], counts[:] = each, counts[levels]
    codes[:] = np.repeat(each.astype(np.intc), np.diff(starts, append=len(codes)))
    return numbers
