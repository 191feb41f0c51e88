"""Panels: adjacent columns of data, however they are stored."""

from typing import Any, Protocol

import numpy as np

from .._core import limits, pairs
from .._core.threads import slices
from .._core.types import Array, Floats, Indices


class Panel(Protocol):
    """Adjacent columns: an array, a CSR array, or anything else that builds rows when sliced.

    The shape is (m,) for one column, (m, n), or (m, n, 2) for float64 pairs.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


class Presence:
    """A panel of weights that are 1 where the given ones are positive, and 0 elsewhere."""

    def __init__(self, weights: Panel) -> None:
        self.weights, self.shape = weights, weights.shape[:1]

    def __getitem__(self, rows: slice) -> Array:
        return leading_words(self.weights[rows]) > 0


def leading_words(weights: Array) -> Array:
    return weights.reshape(len(weights), -1)[:, 0]


def width(panel: Panel) -> int:
    shape = panel.shape
    return shape[1] if len(shape) > 1 else 1


def rows_of(panel: Any, part: slice) -> Any:
    """`panel[part]`, but a view for a CSR array, whose own slicing copies entry by entry."""
    if type(panel) is np.ndarray or getattr(panel, "format", None) != "csr":
        return panel[part]
    if part.stop - part.start == panel.shape[0]:
        return panel
    starts = panel.indptr[part.start : part.stop + 1]
    own = slice(starts[0], starts[-1])
    arrays = panel.data[own], panel.indices[own], starts - starts[0]
    return type(panel)(arrays, shape=(len(starts) - 1, panel.shape[1]))


def ones(m: int) -> Floats:
    """A column of ones that takes no memory."""
    return np.ndarray(m, float, pairs.ONE, 0, (0,))


def narrow(panel: Panel, wanted: Indices) -> tuple[Panel, Indices]:
    """A panel with the wanted columns and few others, and their positions in it."""
    if not isinstance(panel, np.ndarray) or panel.ndim == 1:
        return panel, wanted
    if len(wanted) == panel.shape[1]:
        return panel, wanted
    first, last = wanted.min(), wanted.max() + 1
    if len(panel) < panel.shape[1] and last - first > 2 * len(wanted):
        return panel[:, wanted], np.arange(len(wanted))
    return panel[:, first:last], wanted - first


def aligned_copy(A: Array) -> Floats:
    """A float64 copy with each column on a cache line, which the gradient kernel need not pack."""
    m, n = A.shape
    step = 8 * (-(-m // 8) | 1)  # An odd number of lines spreads the columns over the cache's sets.
    buffer = np.empty(n * step + 8)
    first = -buffer.ctypes.data % 64 // 8
    result = buffer[first : first + n * step].reshape(n, step).T[:m]
    for part in slices(m, max(limits.BLOCK_ROWS, limits.BATCH_ENTRIES // n)):  # within the cache
        result[part] = A[part]
    return result
