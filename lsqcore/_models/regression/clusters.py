"""Clusters of rows in memory, in one way or several (Cameron, Gelbach and Miller 2011).

The meat for several ways is the sum of those for each way, less those for the intersections of two,
plus those of three, and so on.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core.types import Array, Indices
from ..._data.groupings import Grouping, number_labels


class Way(NamedTuple):
    """One partition of the rows. Its `names` are those of the groupings that it intersects."""

    names: tuple[str, ...]
    codes: Indices  # Those of absent rows mean nothing.
    size: int  # a bound on the codes
    clusters: int  # the number that hold a row that is present


def cluster_ways(groupings: Sequence[Grouping], present: Array | None) -> list[Way]:
    """Each grouping, and each intersection of two or more."""
    ways: dict[tuple[int, ...], Way] = {}
    for count in range(1, len(groupings) + 1):
        for chosen in combinations(range(len(groupings)), count):
            last = groupings[chosen[-1]]
            levels, codes = last.numbered[0], last.codes(present)
            if count > 1:
                cells = ways[chosen[:-1]].codes.astype(np.int64) * len(levels) + codes
                levels, codes = number_labels("ids", cells)
            used = len(levels) if present is None else np.count_nonzero(np.bincount(codes[present]))
            names = tuple(groupings[j].name for j in chosen)
            ways[chosen] = Way(names, codes.astype(np.intc), len(levels), int(used))
    return list(ways.values())


def describe_clusters(counts: dict[str, int]) -> str:
    """Say which clusters there are, and which gave the degrees of freedom."""
    fewest = min(counts, key=counts.__getitem__)
    listed = ", ".join(f"{name} ({count:,} clusters)" for name, count in counts.items())
    source = f", from {fewest}" if len(counts) > 1 else ""
    return f"Clustered by {listed}; tests have {counts[fewest] - 1:,} degrees of freedom{source}."
