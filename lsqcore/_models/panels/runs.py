"""Scores of clusters that are runs of rows, as in a panel that is sorted by its clusters.

Whitening is linear, so it can wait until the scores of a cluster are summed. That sum is formed as
the effects are removed, and no table of all the clusters is kept.
"""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

import numpy as np

from ..._core import limits, pairs
from ..._core.threads import gather
from ..._core.types import Floats, Indices, Pairs
from ..._rows.rows import Rows
from ..regression.clusters import Way
from ..regression.robust import ClusterProducts, Scores, score_products
from .within import Within


def find_runs(ways: list[Way]) -> Indices | None:
    """Where each cluster starts, and then their end, if there is one way of short runs of rows."""
    if len(ways) != 1:
        return None
    (way,) = ways
    changes = way.codes[1:] != way.codes[:-1]
    if np.count_nonzero(changes) + 1 != way.size:
        return None
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(way.codes)]])
    return starts if (starts[1:] - starts[:-1]).max() <= limits.MOST_CHUNK_ROWS else None


def sum_scores_of_runs(within: Within, way: Way, starts: Indices, root: Pairs, X: Pairs) -> Scores:
    """For rows a of all the columns, the whitened rows are aᵀ·root and the residuals −aᵀX."""
    (count, rank), k = root.shape[:2], X.shape[1]
    root[within.blank] = X[within.blank] = 0
    whitening, exponents = root[..., 0].T.copy(), np.zeros(count, np.intc)

    def task(clusters: tuple[int, int]) -> tuple[Pairs, Floats]:
        own = starts[clusters[0] : clusters[1] + 1]
        sweep, ends = within.sweep(slice(int(own[0]), int(own[-1]))), own[1:] - own[0]
        products, squares = np.empty((k, rank, rank, 2)), np.empty((k, rank))
        for c in range(k):
            sums, squares[c] = sweep.sum_scores(ends, X[:, c].copy(), whitening)
            U = Rows([sums.swapaxes(1, 2)[:, :count]], count).residuals(exponents, -root, 2)
            products[c] = score_products(U[None])[0]
        return products, squares

    cuts = {0, *starts.searchsorted([part.stop for part in within.parts()]).tolist()}
    products, squares = zip(*gather(task, list(pairwise(sorted(cuts)))), strict=True)
    # The kernel's weights are the given ones over a power of two.
    shift = np.array(within.layout.weight_exponent)
    meat = pairs.scale(reduce(pairs.add, products), 2 * shift)
    lengths = pairs.scale(np.sqrt(reduce(np.add, squares)), shift)
    return Scores([ClusterProducts(way.names, way.clusters, meat)], lengths, pairs.zeros(0, rank))
