"""Dates and durations, which a model reads as days.

Dates count from 1970-01-01 UTC. An origin that does not depend on the data lets summaries merge,
and gives one answer however the rows are ordered or split. The days are double-double numbers, so
a nanosecond is not lost beside fifty years.
"""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from .._core import pairs
from .._core.types import Array, Indices, Pairs
from .labels import is_absent

# What a column of times holds, in the words of the messages. A file stores these words too.
Clock: TypeAlias = Literal["durations", "naive dates", "UTC dates", "zoned dates"]
CLOCKS = ("durations", "naive dates", "UTC dates", "zoned dates")


@dataclass(frozen=True)
class Dates:
    """A column of datetime64 or timedelta64 values. If there is a time `zone`, they are in UTC."""

    values: Array
    zone: Any = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Indices) -> Array:
        return self.values[rows]

    @property
    def clock(self) -> Clock:
        if self.values.dtype.kind == "m":
            return "durations"
        if self.zone is None:
            return "naive dates"
        return "UTC dates" if str(self.zone) in ("UTC", "Etc/UTC", "+00:00") else "zoned dates"


@dataclass(frozen=True)
class Days:
    """A panel of one column, which turns times into pairs of days as its rows are read."""

    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.values), 1, 2

    def __getitem__(self, rows: slice) -> Pairs:
        values = self.values[rows]
        tick = np.ones((), values.dtype.str.replace("M8", "m8"))
        ticks_a_day = np.timedelta64(1, "D") / tick
        days = pairs.divide(pairs.of(values.view(np.int64)), pairs.of(ticks_a_day))
        days[np.isnat(values)] = np.nan
        return days[:, None]


def as_dates(name: str, column: Any) -> Dates | None:
    """A column as times in a unit that divides a day, or None if it does not hold times."""
    if isinstance(column, Dates):
        return column
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "mMO":
        return None
    if column.dtype.kind == "O":
        return _from_objects(name, column)
    unit = np.datetime_data(column.dtype)[0]
    if unit in ("Y", "M") and column.dtype.kind == "m":
        raise TypeError(f"{name} counts months or years, which have no fixed number of days")
    unit = "D" if unit in ("Y", "M", "W", "generic") else unit
    return Dates(column.astype(f"{column.dtype.kind}8[{unit}]", copy=False))


def _from_objects(name: str, column: Array) -> Dates | None:
    first = next((value for value in column if not is_absent(value)), None)
    if _as_time(first) is None:
        return None
    present = [value for value in column if not is_absent(value)]
    times = list(map(_as_time, present))
    kinds = {
        (type(time), getattr(value, "tzinfo", None) is None)
        for time, value in zip(times, present, strict=True)
    }
    if len(kinds) > 1:
        raise TypeError(f"{name} mixes kinds of time, or times with other values")
    known = np.array(times)
    values = np.full(len(column), "NaT", known.dtype)
    values[[not is_absent(value) for value in column]] = known
    dates = as_dates(name, values)
    return dates and Dates(dates.values, getattr(first, "tzinfo", None))


def _as_time(value: Any) -> np.datetime64 | np.timedelta64 | None:
    """One date, duration or pandas period as NumPy's type. A period stands for its start."""
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value
    if not isinstance(value, datetime.date | datetime.timedelta):
        return None
    if hasattr(value, "to_numpy"):  # The types of pandas have nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value)
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def describe_days(name: str, clock: Clock) -> str:
    if clock == "durations":
        return f"{name} counts days."
    return f"{name} counts days since 1970-01-01{'' if clock == 'naive dates' else ' UTC'}."


def are_compatible(first: Clock | None, second: Clock | None) -> bool:
    """Whether two columns count time alike. None stands for numbers.

    Dates without a zone agree with those in UTC. Beside any other zone they could mean its wall
    clock or UTC.
    """
    return first == second or {first, second} in (
        {"naive dates", "UTC dates"},
        {"UTC dates", "zoned dates"},
    )


def require_same_clock(name: str, given: Clock | None, before: Clock | None) -> None:
    """Refuse a column that does not count time as an earlier one did."""
    if are_compatible(given, before):
        return
    only_zones = {given, before} == {"naive dates", "zoned dates"}
    remedy = "; give both a time zone, or neither" if only_zones else ""
    raise TypeError(f"{name} holds {given or 'numbers'}, but held {before or 'numbers'}{remedy}")
