"""Bounds in the two forms that `scipy.optimize` takes."""

import numpy as np

from .._core.types import Data, Floats
from .._data.arrays import as_real


def read_bounds(bounds: Data, n: int) -> tuple[Floats, Floats]:
    """The n lower and upper bounds, from a pair or a `scipy.optimize.Bounds`."""
    if hasattr(bounds, "lb"):
        bounds = bounds.lb, bounds.ub
    if len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper) or a scipy.optimize.Bounds")
    limits = np.empty((2, n))
    for side, given in enumerate(bounds):
        values = as_real("bounds", given)
        if values.shape not in ((), (1,), (n,)):
            raise ValueError(f"a bound must be a number or have shape ({n},), not {values.shape}")
        limits[side] = values
    lower, upper = limits[0], limits[1]
    if np.count_nonzero(lower < upper) < n:
        j = np.argmin(lower < upper)
        raise ValueError(
            "Each lower bound must be strictly less than each upper bound, "
            f"but those of entry {j} are {lower[j]} and {upper[j]}"
        )
    return lower, upper
