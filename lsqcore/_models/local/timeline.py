"""The order of the rows of a rolling fit: their groups, their times, and lengths along them."""

from __future__ import annotations

import datetime
import math
import numbers
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from ..._core import native, pairs
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Indices, Pairs
from ..._data.arrays import pick
from ..._data.dates import Dates, as_dates
from ..._data.table import Table

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
NANOSECONDS |= {"h": 3600 * 10**9, "D": 86400 * 10**9, "W": 7 * 86400 * 10**9}
SPELLINGS = {"d": "D", "w": "W", "H": "h", "m": "min"}
DURATION_TERM = r"(\d+(?:\.\d+)?)\s*(ns|us|ms|s|min|m|h|H|D|d|W|w)\s*"
# The powers of two of the weights are counted in float64, which is exact this far.
MOST_HALF_LIVES = 2**52
# A window or a half-life below this can be multiplied by a thousand without overflow.
LONGEST = 2**1000
# One task makes the weights of this many rows.
GROWTH_CHUNK_ROWS = 1 << 15


class Length(NamedTuple):
    """A window or a half-life: in rows, or else in the ticks of the times."""

    amount: Fraction
    in_rows: bool


class Growth(NamedTuple):
    """Up to a constant in each group, row i has the weight (factors[i]·2^powers[i])²."""

    factors: Pairs
    powers: Array

    def take(self, rows: slice | Indices) -> Growth:
        return Growth(self.factors[rows], self.powers[rows])

    def weights(self, rows: slice) -> Pairs:
        """The weights of a window, whose last is 1."""
        factors, powers = self.take(rows)
        roots = pairs.divide(factors, factors[-1])
        return pairs.ldexp(pairs.multiply(roots, roots), 2 * (powers - powers[-1]))


def is_duration(value: object) -> bool:
    return isinstance(value, str | datetime.timedelta | np.timedelta64)


def nanoseconds(name: str, value: Any) -> Fraction:
    """A duration, exactly."""
    if isinstance(value, str):
        return _read_duration(name, value)
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] == "generic":
        raise ValueError(f"{name} must have a unit, unlike {value!r}")
    duration = as_dates(name, np.array([value]))
    assert duration is not None
    return int(duration.values.view(np.int64)[0]) * _tick(name, duration.values)


@lru_cache(maxsize=32)
def _read_duration(name: str, text: str) -> Fraction:
    if not re.fullmatch(f"(?:{DURATION_TERM})+", text):
        raise ValueError(
            f"{name} must be a duration such as '90D' or '1h30min', in the units "
            f"{', '.join(NANOSECONDS)}, not {text!r}; months and years have no fixed length"
        )
    terms = re.findall(DURATION_TERM, text)
    return Fraction(sum(Fraction(a) * NANOSECONDS[SPELLINGS.get(u, u)] for a, u in terms))


def _tick(name: str, values: Array) -> Fraction:
    """The nanoseconds in one step of some dates or durations."""
    unit = np.datetime_data(values.dtype)[0]
    if (unit := SPELLINGS.get(unit, unit)) not in NANOSECONDS:
        raise ValueError(f"{name} counts {unit}; a unit below a nanosecond is not supported")
    return Fraction(NANOSECONDS[unit])


def read_times(value: Data, m: int) -> tuple[str, Dates | Array]:
    """The name of a column of times, and a copy of it as dates, int64 or float64."""
    table = Table("times", value)
    if (table.m, len(table.names)) != (m, 1):
        raise ValueError(
            f"times must be one column of {m} rows, not {len(table.names)} of {table.m}"
        )
    name = "time" if table.names[0] in ("x", "x0") else table.names[0]
    if (dates := table.dates(0)) is not None:
        return name, Dates(dates.values.copy(), dates.zone)
    if table.is_text(0):
        raise TypeError("times holds text; convert it to dates or numbers first")
    values = table.numbers(0)
    is_whole = values.dtype.kind in "biu" and values.max(initial=0) < 2**63
    for row in np.isinf(values).nonzero()[0][:1]:
        raise ValueError(f"times[{row}] is {values[row]}; it must be finite")
    return name, values.astype(np.int64 if is_whole else np.float64)


def read_length(name: str, value: Any, times: Dates | Array | None) -> Length:
    """A duration counts time. A number does so if the times are numbers, and else counts rows."""
    if is_duration(value):
        amount = nanoseconds(name, value)
        if not isinstance(times, Dates):
            raise TypeError(
                f"{name} is the duration {value!r}, which needs dates: "
                "pass them as times=, or as the index of X"
            )
        length = Length(amount / _tick("times", times.values), False)
    elif isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number or a duration, not {value!r}")
    elif not -LONGEST < cast(float, value) < LONGEST:
        raise ValueError(f"{name} must be finite, not {value}")
    else:
        amount = Fraction(int(value) if isinstance(value, numbers.Integral) else float(value))
        length = Length(amount, not isinstance(times, np.ndarray))
    if length.amount <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return length


@dataclass(frozen=True)
class Timeline:
    """Rows sorted by group. Group g has places starts[g] to starts[g + 1], oldest first."""

    order: Indices | None  # the row at each place, unless that is the place itself
    starts: Indices
    ticks: Array | None  # the time at each place

    @staticmethod
    def of(
        name: str, times: Dates | Array | None, order: Indices | None, starts: Indices, used: int
    ) -> Timeline:
        """Check that time never goes back in a group. Places from `used` on have no time."""
        if times is None:
            return Timeline(order, starts, None)
        values = times[:]
        ticks = values.view(np.int64) if isinstance(times, Dates) else values
        ticks = ticks.copy() if order is None else pick(ticks, order)
        ticks[used:] = 0
        goes_back = ticks[1:] < ticks[:-1]
        goes_back[starts[1:-1] - 1] = False
        for place in goes_back.nonzero()[0][:1]:
            a, b = (place, place + 1) if order is None else order[place : place + 2]
            within = " within each group" if len(starts) > 2 else ""
            remedy = "" if within else ", or name the groups of a panel with by="
            raise ValueError(
                f"rolling needs the rows in time order{within}, oldest row first, but {name} goes "
                f"from {values[a]} at row {a} back to {values[b]} at row {b}; sort the rows{remedy}"
            )
        return Timeline(order, starts, ticks)

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def spans(self, length: Length | None) -> tuple[Indices, Indices]:
        """The places where the window of each place begins and ends. With None, it expands."""
        if length is None or length.in_rows:
            begins = np.repeat(self.starts[:-1], np.diff(self.starts))
            ends = np.arange(1, self.size + 1)
            if length is not None and length.amount < self.size:
                np.maximum(begins, ends - math.ceil(length.amount), out=begins)
            return begins, ends
        assert self.ticks is not None
        is_whole = self.ticks.dtype.kind == "i"
        span = min(math.ceil(length.amount), 2**64 - 1) if is_whole else float(length.amount)
        begins, ends = np.empty((2, self.size), np.intp)
        native.kernels.find_spans(self.ticks, self.starts, span, begins, ends)
        return begins, ends

    def growth(self, halflife: Length) -> Growth:
        """Weights that double with each half-life."""
        ticks = np.arange(self.size) if halflife.in_rows or self.ticks is None else self.ticks
        farthest = max(-float(ticks.min(initial=0)), float(ticks.max(initial=0)))
        if farthest >= MOST_HALF_LIVES * halflife.amount or halflife.amount < 1 / LONGEST:
            raise ValueError("halflife is too short to tell apart at the size of the times")
        high = float(2 * halflife.amount)
        doubling = np.array([high, float(2 * halflife.amount - Fraction(high))])
        growth = Growth(np.empty((self.size, 2)), np.empty(self.size, np.int64))
        run(
            lambda p: native.kernels.split_growth(pairs.of(ticks[p]), doubling, *growth.take(p)),
            slices(self.size, GROWTH_CHUNK_ROWS),
        )
        return growth
