"""The rows of an autoregression, and their summary in O(T·M)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._core import limits, native, pairs
from .._core.types import Array, Indices
from .panels import Panel, ones, width
from .rows import Rows
from .summary import Summary


def _windows(z: Array, length: int) -> Array:
    """A view whose row t holds z[t], ..., z[t + length − 1]."""
    shape, strides = (len(z) - length + 1, length), z.strides * 2
    if z.flags.c_contiguous:  # This takes a sixth of the time.
        return np.ndarray(shape, z.dtype, z, strides=strides)
    return as_strided(z, shape, strides)


def lag_rows(z: Array, lags: Indices, intercept: int, others: Sequence[Panel]) -> Rows:
    """The rows [1, lagged values, others | z], from t = max(lags) on."""
    listed = lags.tolist()
    reach, count, extra = max(listed, default=0), len(listed), sum(map(width, others))
    constant, lagged = [ones(len(z) - reach)] * intercept, _windows(z, reach + 1)[:, ::-1]
    if listed == list(range(1, reach + 1)):
        rows = Rows([*constant, lagged[:, 1:], *others, z[reach:]], intercept + count + extra)
    else:
        every = Rows([*constant, *others, lagged], intercept + extra)
        rows = every.take(_columns(lags, intercept, every.n), np.array([every.n]))
    saving = count * (count / 2 + limits.PACK_COST) - limits.LAG_COST * (reach + 4)
    if len(z) > 2 * reach and rows.m * saving > limits.LAG_FIXED_COST:
        rows.shortcut = partial(_summarize, z, lags, intercept, others)
    return rows


def _columns(lags: Indices, intercept: int, first: int) -> Indices:
    """Those of the model among a constant and other inputs, and then the lags from `first` on."""
    return np.concatenate([np.arange(intercept), first + lags, np.arange(intercept, first)])


def _summarize(z: Array, lags: Indices, intercept: int, others: Sequence[Panel]) -> Summary | None:
    """Entries of equal lag difference share all their products but at most M at each end.

    The result is None if the data needs scaling.
    """
    T, M = len(z), int(lags.max())
    middle, unscaled = z[M : T - M], np.zeros(M + 2, np.intc)
    level = Rows([ones(len(middle)), middle], 1).summarize()
    if level.exponents[1]:
        return None
    core = pairs.of_words(Rows([_windows(z[M:], M + 1), middle], M + 1).gradient(unscaled, None, 2))
    core[-1] = pairs.of_words(level.G[0, 1])
    fields = native.kernels.summarize_lags(core, pairs.of(z[: 2 * M]), pairs.of(z[-M:]), T - M)
    if fields is None:
        return None
    own = Summary(*fields)
    if not others:
        return own.take(np.concatenate([np.arange(intercept), 1 + lags]), np.array([1]))
    first = intercept + sum(map(width, others))
    panels = [*[ones(T - M)] * intercept, *others, _windows(z, M + 1)[:, ::-1]]
    cross = Rows(panels, first).summarize()
    if cross.exponents.any():
        return None
    G = np.vstack([cross.matrix(), np.hstack([pairs.zeros(M + 1, first), own.G[1:, 1:]])])
    squares, error = np.diagonal(G).T.copy(), native.kernels.summary_error(len(G))
    whole = Summary(G, squares, cross.exponents, error)
    return whole.take(_columns(lags, intercept, first), np.array([first]))
