"""The solution of a complex problem, from that of its real embedding."""

from typing import Any

import numpy as np

from .._core import limits
from .._core.types import Array, Data
from .._data.complex import complex_columns, real_columns, real_matrix, twice
from .options import Options
from .solution import Solution
from .solver import solve_unchecked


def solve_small_complex(A: Array, b: Data, weights: Data, options: Options) -> Solution | None:
    """`solve_unchecked` for a complex matrix that is small enough to be embedded whole."""
    if 4 * A.size * min(A.shape) > limits.SMALL_WORK:
        return None
    if type(b) is not np.ndarray or b.dtype.kind not in "fc" or b.ndim not in (1, 2):
        return None
    weights = twice(weights) if type(weights) is np.ndarray and weights.ndim == 1 else weights
    if weights is not None and type(weights) is not np.ndarray:
        return None
    real = solve_unchecked(real_matrix(A), real_columns(b), weights, options)
    return real and as_complex(real)


def join_parts(real: Solution) -> Solution:
    """The solution for a real matrix and complex b, from those for the two parts of b."""
    x = np.ascontiguousarray(real.x).view(np.complex128)
    rss = real.rss[..., 0::2] + real.rss[..., 1::2]
    rel_error = np.maximum(real.rel_error[..., 0::2], real.rel_error[..., 1::2])
    return real.replace(x=x, rss=rss, rel_error=rel_error)


def as_complex(real: Solution) -> Solution:
    rank = None if real.rank is None else real.rank // 2
    changes: dict[str, Any] = {"x": complex_columns(real.x), "_rank": rank}
    if real._multipliers is not None and real._active is not None:
        changes["_multipliers"] = complex_columns(real._multipliers)
        changes |= {"_active": real._active[..., ::2, :], "_equalities": real._equalities // 2}
    if real._matrix is not None:
        changes["_matrix"] = ComplexMatrix(real)
    if real._freedom is not None:
        changes["_freedom"] = ComplexMatrix(real)
    return real.replace(**changes)


class ComplexMatrix:
    """The embedding has the same singular values, and each null vector twice."""

    def __init__(self, real: Solution) -> None:
        self.real = real

    rank = None  # Only an iteration leaves it unknown.

    @property
    def cond(self) -> Any:
        return self.real.cond

    @property
    def edf(self) -> Any:
        return self.real.edf / 2

    @property
    def null_space(self) -> Array:
        spaces = self.real.null_space
        return np.vectorize(_halve, [object])(spaces) if spaces.dtype == object else _halve(spaces)


def _halve(N: Array) -> Array:
    return np.linalg.svd(complex_columns(N), full_matrices=False)[0][:, : (N.shape[1] + 1) // 2]
