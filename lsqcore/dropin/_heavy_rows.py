"""Rows that are multiplied by a huge number in order to make them hold, such as a sum of one.

They make the columns look dependent to the solver, whose tolerance is above the originals' cutoffs.
A smaller number holds those rows as well, and hides nothing.
"""

import numpy as np

from .._core import limits
from .._core.types import Array
from .._data.constraints import Constraints
from .._solve.lstsq import solve_matrix
from .._solve.solution import Solution


def solve_within(A: Array, b: Array, box: Constraints) -> Solution:
    """The solution within bounds, which is sought again if heavy rows may have hidden a part."""
    solution = solve_matrix(A, b, box, outlives_data=False)
    if solution.rel_error == np.inf and (lighter := relieved(A, b, limits.U)):
        again = solve_matrix(*lighter, box)
        if again.rank > solution.rank:
            return again.replace(rss=np.square(A @ again.x - b).sum())
    return solution


def relieved(A: Array, B: Array, cutoff: float) -> tuple[Array, Array] | None:
    """A and B with their heavy rows scaled down, or None if there are none.

    Rows that are below `cutoff` times the heaviest may be rounding, which must not be magnified.
    """
    if A.dtype.char not in "dD" or not A.size:
        return None
    row_sizes = np.einsum("ij->i", abs(A))
    largest = row_sizes.max()
    if row_sizes.min() >= largest / limits.HEAVY_ROW:
        return None
    sizes = np.sort(row_sizes[row_sizes > cutoff / A.shape[1] * largest])
    gaps = sizes[1:] / sizes[:-1]
    if not gaps.max(initial=0) > limits.HEAVY_ROW:
        return None
    k = np.argmax(gaps)
    factor = 2 ** np.round(np.log2(limits.HOLDING_ROW / gaps[k]))
    factors = np.where(row_sizes > sizes[k], factor, 1)
    return A * factors[:, None], (B.T * factors).T
