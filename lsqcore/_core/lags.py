"""The rows of an autoregression, and their summary in O(T·M)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import limits, pairs
from .rows import Panel, Rows, width
from .summary import Summary
from .types import Array, Indices


def lag_matrix(z: Array, reach: int) -> Array:
    """A view whose row t − reach holds z[t], z[t − 1], ..., z[t − reach]."""
    return sliding_window_view(z, reach + 1)[:, ::-1]


def lag_rows(z: Array, lags: Indices, before: Sequence[Panel], after: Sequence[Panel]) -> Rows:
    """The rows [before, lagged values, after | z], from t = max(lags) on."""
    reach, split = int(lags.max(initial=0)), sum(map(width, before))
    first = split + sum(map(width, after))
    every = Rows([*before, *after, lag_matrix(z, reach)], first)
    columns = np.concatenate([np.arange(split), first + lags, np.arange(split, first)])
    rows = every.take(columns, np.array([first]))
    if len(z) > 3 * reach and len(lags) ** 2 > limits.LAG_CROSSOVER * reach > 0:
        rows.shortcut = partial(_summarize, z, reach, every, columns)
    return rows


def _summarize(z: Array, M: int, every: Rows, columns: Indices) -> Summary | None:
    """Entries of equal lag difference share all their products but at most M at each end.

    The ends are added, never subtracted. The result is None if the series needs scaling.
    """
    T, first = len(z), every.n
    core = Rows([z[M : T - M], sliding_window_view(z[M:], M + 1)], 1).summarize()
    cross = every.summarize() if first else Rows([z], 0).summarize()
    if core.exponents.any() or cross.exponents.any():
        return None
    # Entry (j − d, j) is the sum of z[u]·z[u + d] for u from M − j to T − 1 − j.
    padded, ends = pairs.of(np.pad(z[-M:], (0, M))), []
    for u, values in [(np.arange(M)[::-1], pairs.of(z[: 2 * M])), (np.arange(M), padded)]:
        products = pairs.multiply(values[u, None], values[u[:, None] + np.arange(M + 1)])
        ends.append(np.vstack([pairs.zeros(1, M + 1), pairs.window_sums(products, M)]))
    by_lag = pairs.add(pairs.add(ends[0], ends[1][::-1]), core.matrix()[0, 1:])

    G = pairs.zeros(first + M + 1, first + M + 1)
    G[:first] = cross.matrix() if first else 0
    i, j = np.triu_indices(M + 1)
    G[first + i, first + j] = by_lag[j, j - i]
    zero = Summary.zeros(len(G), 0)
    squares = np.ascontiguousarray(np.diagonal(G).T)
    return Summary(G, squares, zero.exponents, zero.error).take(columns, np.array([first]))
