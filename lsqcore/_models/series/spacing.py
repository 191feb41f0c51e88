"""Checking a time series."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.types import Array, Data
from ..._data import checks
from ..._data.table import Table


def as_series(name: str, value: Data) -> Array:
    """One column of numbers at even steps in time."""
    table = Table(name, value)
    if len(table.names) != 1:
        raise ValueError(f"{name} must be one series, not {len(table.names)} columns")
    values = table.numbers(0)
    for (t,) in filter(None, [checks.find_fault(values, None)]):
        raise ValueError(f"{name} has a gap: {name}[{t}] is {checks.describe(values[t])}")
    index: Any = getattr(value, "index", None)
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    if hasattr(index, "tz_localize") and len(values) > 2 and (t := _skip(index)):
        raise ValueError(
            f"{name} has a gap or is out of order: its index goes from {index[t - 1]} to "
            f"{index[t]}; if the steps are meant to count as equal, pass {name}.to_numpy()"
        )
    return values


def _skip(index: Any) -> int:
    """The first position whose step is far from the usual one and is no weekend; or else 0."""
    steps, days = np.diff(index.asi8), index.tz_localize(None).to_numpy().astype("M8[D]")
    if index.freq and steps[0] > 0:
        return 0
    if np.is_busday(days).all() and np.median(np.diff(days.view(np.int64))) >= 1:
        steps = np.busday_count(days[:-1], days[1:])
    usual = np.median(steps)
    odd = (steps <= 0) | (abs(steps - usual) > usual / 2)
    return int(odd.argmax()) + 1 if odd.any() else 0
