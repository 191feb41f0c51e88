"""`difference`."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.capacity import require_output
from .._data.checks import as_count

# Up to this order, float64 holds every binomial coefficient exactly.
MOST_ORDER = 56


def difference(shape: int | Sequence[int], order: int = 1) -> Any:
    """Return the sparse matrix of the differences along each axis of a grid, for `penalty`.

    Its product with ``x.ravel()`` is ``np.diff(x, order, axis).ravel()`` for each axis in turn.

    Parameters
    ----------
    shape : int or sequence of int
        The shape of x. An axis of no more than `order` points adds no rows.
    order : int, default 1
        1 penalizes slopes, and 2 bends.

    Returns
    -------
    scipy.sparse.csr_array

    Examples
    --------
    >>> lsq.difference(4, order=2).toarray()
    array([[ 1., -2.,  1.,  0.],
           [ 0.,  1., -2.,  1.]])
    """
    from scipy.sparse import csr_array

    given: Any = [shape] if isinstance(shape, numbers.Number | str) else shape
    lengths = [as_count("shape", length, 0) for length in given]
    order = as_count("order", order, 1)
    if not lengths:
        raise ValueError("shape must have at least one axis")
    if order > MOST_ORDER:
        raise ValueError(f"order must be at most {MOST_ORDER}, not {order}")
    n, width = math.prod(lengths), order + 1
    counts = [n // length * (length - order) if length > order else 0 for length in lengths]
    m = sum(counts)
    require_output(2, max(m, n), width)
    index = np.int32 if max(n, m * width) < 2**31 else np.int64

    points, first = np.arange(n, dtype=index).reshape(lengths), 0
    columns = np.empty((m, width), index)
    for axis, count in enumerate(counts):
        for j in range(width if count else 0):
            shifted = points[(slice(None),) * axis + (slice(j, lengths[axis] - order + j),)]
            columns[first : first + count, j].reshape(shifted.shape)[...] = shifted
        first += count
    stencil = [(-1.0) ** (order - j) * math.comb(order, j) for j in range(width)]
    starts = np.arange(0, m * width + 1, width, dtype=index)
    arrays: Any = np.tile(stencil, m), columns.ravel(), starts
    matrix = csr_array(arrays, shape=(m, n))
    matrix.has_canonical_format = True
    return matrix
