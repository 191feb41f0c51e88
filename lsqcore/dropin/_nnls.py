"""SciPy's `nnls`."""

import warnings
from functools import lru_cache

import numpy as np

from .._core.types import Data, Floats
from .._data.arrays import as_array
from .._data.constraints import Constraints, nonnegative
from .._data.distributed import computed
from ._heavy_rows import solve_within


def nnls(
    A: Data, b: Data, *, maxiter: int | None = None, atol: float | None = None
) -> tuple[Floats, float]:
    """Return ``x, rnorm`` as `scipy.optimize.nnls` does. `maxiter` is ignored: this always ends.

    Examples
    --------
    >>> from lsqcore.dropin import nnls
    >>> nnls([[1, 0], [1, 0], [0, 1]], [2, 1, -1])
    (array([1.5, 0. ]), 1.224744871391589)
    """
    if not type(A) is type(b) is np.ndarray:
        A, b = computed(A=A, b=b)
    A, b = as_array("A", A), as_array("b", b)
    if A.ndim != 2:
        raise ValueError(f"Expected a 2D array, but the shape of A is {A.shape}")
    if b.ndim != 1 and b.shape[1:] != (1,):
        raise ValueError(
            f"Expected a 1D array, (or 2D with one column), but the shape of b is {b.shape}"
        )
    if len(b) != len(A):
        raise ValueError(f"Incompatible dimensions: A has {len(A)} rows, but b has {len(b)}")
    if atol is not None:
        warnings.warn("Arguments {'atol'} have no effect", DeprecationWarning, stacklevel=2)
    b = b if b.ndim == 1 else b[:, 0]
    solution = solve_within(A, b, _nonnegative(A.shape[1]))
    if (
        not 1e-290 < solution.rss < 1e290
        and not 1e-100 < (size := abs(b).max(initial=0)) < 1e100
        and size
    ):
        unit = 2.0 ** int(np.log2(size))  # The square of rnorm is out of range.
        return solution.x, unit * nnls(A, b / unit)[1]
    return solution.x, solution.rss**0.5


@lru_cache(maxsize=16)
def _nonnegative(n: int) -> Constraints:
    return nonnegative(n)._replace(like_lawson_hanson=True)
