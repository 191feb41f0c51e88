"""Stand-ins for some of formulaic's transforms. They also take missing rows and times."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._basis.basis import as_positions, clocks_of
from ..._core.extras import require
from ..._data.arrays import has_long_integers
from ..._data.table import Table

MEANS = ("center", "scale", "standardize")
CURVES = ("poly", "bs", "cc", "cr", "cs")


class Category(NamedTuple):
    """The arguments of `C`. The levels are settled later, when it is known which rows stay."""

    labels: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


@cache
def transforms() -> dict[str, Any]:
    """The names that every formula knows."""
    module = require("formulaic.transforms", "formula")
    learners = {name: _learner(module, name) for name in MEANS + CURVES}
    own = {"C": Category, "_widened": widened, "_as_real": as_real}
    return {**module.TRANSFORMS, **own, **learners}


def widened(value: Any) -> Any:
    """Arrays of integers as int64, in which sums do not wrap around; anything else as it is."""
    if not _holds_integers(value) or value.dtype == np.int64:
        return value
    if hasattr(value, "isna") and value.isna().any():
        return value.astype(np.float64)
    return value if has_long_integers(np.asarray(value)) else value.astype(np.int64)


def as_real(value: Any) -> Any:
    """Arrays of integers as floats, whose products cannot overflow; anything else as it is."""
    if not _holds_integers(value := widened(value)):
        return value
    return value.astype(np.longdouble if has_long_integers(np.asarray(value)) else np.float64)


def _holds_integers(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) in ("i", "u") and value.ndim > 0


def _as_days(value: Any) -> Any:
    """Dates and durations as days, whatever their resolution; anything else as it is."""
    return as_positions("a time", value) if clocks_of(value) else value


def _learner(module: Any, name: str) -> Any:
    """A transform that takes times, and in which one NaN does not spoil a mean."""
    original = module.TRANSFORMS[name]

    def transform(data: Any, *arguments: Any, _state: Any, **options: Any) -> Any:
        table = Table(name, data)
        data = table.numbers(0) if table.vector and table.clocks([0]) else data
        options = {key: _as_days(value) for key, value in options.items()}
        if name in MEANS and not _state:
            values = np.asarray(data)
            finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
            original(values[finite], *arguments, _state=_state, **options)
        return original(data, *arguments, _state=_state, **options)

    return module.stateful_transform(transform)
