"""Checking a time series."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.capacity import require_output
from ..._core.types import Array, Data
from ..._data import checks
from ..._data.checks import as_count
from ..._data.matching import index_dates, row_index, time_index
from ..._data.table import Table, is_plain


def as_series(name: str, value: Data) -> Array:
    """One column of numbers at even steps in time."""
    if is_plain(value) and value.ndim == 1 and not checks.find_fault(value, None):
        return value
    table = Table(name, value)
    if len(table.names) != 1:
        raise ValueError(f"{name} must be one series, not {len(table.names)} columns")
    table.require_no_times()
    values = table.numbers(0)
    for (t,) in filter(None, [checks.find_fault(values, None)]):
        raise ValueError(f"{name} has a gap: {name}[{t}] is {checks.describe(values[t])}")
    index = time_labels(table)
    if index is not None and len(values) > 1 and (t := _skip(index)):
        raise ValueError(
            f"{name} has a gap or is out of order: its index goes from {index[t - 1]} to "
            f"{index[t]}; if the steps are meant to count as equal, pass {name}.to_numpy()"
        )
    return values


def time_labels(series: Data) -> Any:
    """The pandas index of a series, if it holds dates or is a named index of numbers.

    Numbers without a name are usually what a filter or a sort has left of the row numbers.
    """
    index = None if type(series) is np.ndarray else time_index(row_index(series))
    if index is None or index.nlevels > 1:
        return None
    is_count = index.dtype.kind in "iuf" and index.name is not None
    return index if is_count or index_dates(index) is not None else None


def as_horizon(h: int) -> int:
    """The number of steps of a forecast, which takes a few arrays of that length."""
    require_output(as_count("h", h, 0), 8)
    return int(h)


def _skip(index: Any) -> int:
    """The first position whose step is far from the usual one and is no weekend; or else 0."""
    if (dates := index_dates(index)) is None:
        numbers = index.to_numpy(np.float64 if index.dtype.kind == "f" else np.int64)
        return _first_odd(np.diff(numbers))
    steps: Array = np.diff(dates.values.view(np.int64))
    if getattr(index, "freq", None) and index.dtype.kind in "mM" and steps[0] > 0:
        return 0
    if dates.clock != "durations":
        local = index.tz_localize(None).to_numpy() if getattr(index, "tz", None) else dates.values
        days = local.astype("M8[D]")
        if np.is_busday(days).all() and np.median(np.diff(days.view(np.int64))) >= 1:
            steps = np.busday_count(days[:-1], days[1:])
    return _first_odd(steps)


def _first_odd(steps: Array) -> int:
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    odd = (steps <= 0) | (abs(steps - usual) > usual / 2)
    return int(odd.argmax()) + 1 if odd.any() else 0
