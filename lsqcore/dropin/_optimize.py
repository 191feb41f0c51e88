"""The types of `scipy.optimize`, which is slow to import and so is loaded only when needed."""

import warnings
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from .._core.record import frozen
from .._core.types import Data, Floats
from .._data.arrays import as_real


def read_bounds(bounds: Data, n: int) -> tuple[Floats, Floats]:
    """The n lower and upper bounds, from a pair or a `scipy.optimize.Bounds`."""
    is_plain = type(bounds) is tuple and {int, float}.issuperset(map(type, bounds))
    return _read_plain(bounds, n) if is_plain else _read(bounds, n)


def _read(bounds: Data, n: int) -> tuple[Floats, Floats]:
    if hasattr(bounds, "lb"):
        bounds = bounds.lb, bounds.ub
    if len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper) or a scipy.optimize.Bounds")
    ends = np.empty((2, n))
    for side, given in enumerate(bounds):
        values = as_real("bounds", given)
        if values.shape not in ((), (1,), (n,)):
            raise ValueError(f"a bound must be a number or have shape ({n},), not {values.shape}")
        ends[side] = values
    lower, upper = frozen(ends)[0], ends[1]
    if np.count_nonzero(lower < upper) < n:
        j = np.argmin(lower < upper)
        raise ValueError(
            "Each lower bound must be strictly less than each upper bound, "
            f"but those of entry {j} are {lower[j]} and {upper[j]}"
        )
    return lower, upper


_read_plain = lru_cache(maxsize=16)(_read)


def optimize_result(fields: dict[str, Any]) -> Any:
    return import_module("scipy.optimize").OptimizeResult(fields)


def warn_optimize(message: str) -> None:
    """Warn the caller of a drop-in."""
    warnings.warn(message, import_module("scipy.optimize").OptimizeWarning, stacklevel=3)
