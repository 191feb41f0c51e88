"""What a solver needs to know besides the data."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from .._core import limits
from .._core.types import Floats
from .._data.arrays import NUMERIC

METHODS = ("auto", "cholesky", "qr", "svd")


class Tolerance(NamedTuple):
    """A unit column's tolerance is the greater of `relative`·σ_max and `absolute`."""

    relative: float
    absolute: Any  # a number, or one for each column

    @property
    def most(self) -> float:
        """The greatest absolute tolerance."""
        return (
            self.absolute if type(self.absolute) is float else float(self.absolute.max(initial=0))
        )

    def of_columns(self, n: int, largest: float) -> Floats:
        return np.maximum(np.full(n, self.relative * largest), self.absolute)


DEFAULT_TOLERANCE = Tolerance(limits.RANK_TOL, 0.0)
TOLERANCES = dict.fromkeys(NUMERIC, DEFAULT_TOLERANCE) | {
    np.dtype(kind): Tolerance(limits.RANK_TOL, limits.SHORT_FLOAT_ULPS * float(np.finfo(kind).eps))
    for kind in (np.float16, np.float32, np.complex64)
}


def tolerance_for(dtype: Any, rank_tol: float | None) -> Tolerance:
    if rank_tol is None:
        return TOLERANCES.get(dtype, DEFAULT_TOLERANCE)
    if not isinstance(rank_tol, numbers.Real):
        raise TypeError(f"rank_tol must be a number or None, not {type(rank_tol).__name__}")
    if not 0 <= rank_tol < 1:
        raise ValueError(f"rank_tol must be at least 0 and less than 1, not {rank_tol}")
    return Tolerance(max(float(rank_tol), limits.LEAST_RANK_TOL), 0.0)


class Options(NamedTuple):
    """The kernels read these by position."""

    tolerance: Tolerance = DEFAULT_TOLERANCE
    ridge: Any = None  # a positive number, or for each column a number or a pair
    method: str = "auto"
    refine: bool = True
    free: int = 0  # Minimum norm leaves out this many leading columns: 1 for an intercept.
    slowest: float = limits.SLOWEST_CONTRACTION  # that a float64 factor may have
    later_responses: int = 0  # those that the factor will serve besides the data's own
    trusts_weights: bool = False  # whether a rank that the weights have lowered is accepted
    needs_gap: bool = False  # whether to raise LinAlgError rather than truncate an SVD
    rough_subspace: bool = False  # whether a truncated SVD's own factor is enough


DEFAULT_OPTIONS = {dtype: Options(tolerance) for dtype, tolerance in TOLERANCES.items()}
