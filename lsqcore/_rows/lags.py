"""The rows of an autoregression, and their summary in O(T·M)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core import limits, pairs
from .._core.types import Array, Indices
from .panels import Panel, ones, width
from .rows import Rows
from .summary import Summary


def lag_matrix(z: Array, reach: int) -> Array:
    """A view whose row t − reach holds z[t], z[t − 1], ..., z[t − reach]."""
    return sliding_window_view(z, reach + 1)[:, ::-1]


def lag_rows(z: Array, lags: Indices, intercept: int, others: Sequence[Panel]) -> Rows:
    """The rows [1, lagged values, others | z], from t = max(lags) on."""
    reach = int(lags.max(initial=0))
    first = intercept + sum(map(width, others))
    every = Rows([*[ones(len(z) - reach)] * intercept, *others, lag_matrix(z, reach)], first)
    columns = np.concatenate([np.arange(intercept), first + lags, np.arange(intercept, first)])
    rows = every.take(columns, np.array([first]))
    long = len(z) * len(lags) ** 2 > limits.PYTHON_COST
    if long and len(z) > 3 * reach and len(lags) ** 2 > limits.LAG_CROSSOVER * reach > 0:
        rows.shortcut = partial(_summarize, z, reach, every, columns, bool(others))
    return rows


def _summarize(z: Array, M: int, every: Rows, columns: Indices, others: bool) -> Summary | None:
    """Entries of equal lag difference share all their products but at most M at each end.

    The ends are added, never subtracted. The result is None if the series needs scaling.
    """
    T, first = len(z), every.n
    core = Rows([z[M : T - M], sliding_window_view(z[M:], M + 1), ones(T - 2 * M)], 1).summarize()
    cross = every.summarize() if others else Rows([np.append(z[:M], z[-M:])], 0).summarize()
    if core.exponents.any() or cross.exponents.any():
        return None
    # Entry (j − d, j) is the sum of z[u]·z[u + d] for u from M − j to T − 1 − j. A last column
    # sums z[u] alone.
    ends = []
    for u, values in [(np.arange(M)[::-1], z[: 2 * M]), (np.arange(M), np.pad(z[-M:], (0, M)))]:
        later = np.column_stack([values[u[:, None] + np.arange(M + 1)], np.ones(M, z.dtype)])
        products = pairs.multiply(pairs.of(values[u, None]), pairs.of(later))
        ends.append(np.vstack([pairs.zeros(1, M + 2), pairs.window_sums(products, M)]))
    by_lag = pairs.add(pairs.add(ends[0], ends[1][::-1]), core.matrix()[0, 1:])

    G = pairs.zeros(first + M + 1, first + M + 1)
    if others:
        G[:first] = cross.matrix()
    elif first:
        G[0, 0, 0], G[0, 1:] = T - M, by_lag[:, -1]
    i, j = np.triu_indices(M + 1)
    G[first + i, first + j] = by_lag[j, j - i]
    zero = Summary.zeros(len(G), 0)
    squares = np.ascontiguousarray(np.diagonal(G).T)
    return Summary(G, squares, zero.exponents, zero.error).take(columns, np.array([first]))
