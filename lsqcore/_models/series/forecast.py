"""Forecasts: arrays that know the times they are for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ... import _plots
from ..._core.types import Array, Data, Floats
from ..._data.matching import index_columns, index_dates, is_default_index, row_index, time_index
from ..._data.output import Backend, make_frame

# So many of the last labels of a series show its step, even if that is a business day or month.
REMEMBERED_LABELS = 400
DAYS_IN_MONTH = 365.25 / 12


class TimeAxis(NamedTuple):
    """Where the values of a series are drawn."""

    name: str
    positions: Array
    zone: Any = None

    @staticmethod
    def of(index: Any) -> TimeAxis | None:
        """That of a pandas index, if it holds times or numbers."""
        index = time_index(index)
        if is_default_index(index) or index.nlevels > 1:
            return None
        name = "" if index.name is None else str(index.name)
        if (dates := index_dates(index)) is not None:
            return TimeAxis(name or "time", dates.values, getattr(index, "tz", None))
        is_numeric = index.dtype.kind in "iuf"
        return TimeAxis(name or "t", index.to_numpy(np.float64)) if is_numeric else None

    @staticmethod
    def counted(count: int, after: int = 0) -> TimeAxis:
        return TimeAxis("t", after + 1 + np.arange(count))


@dataclass(frozen=True)
class Ending:
    """Where a series ends: its length, and the last labels of its pandas index if it has one."""

    length: int
    labels: Any = None

    @staticmethod
    def of(series: Data, length: int) -> Ending:
        index = row_index(series)
        if index is None or is_default_index(index):
            return Ending(length)
        return Ending(length, index[-REMEMBERED_LABELS:].copy(deep=True))

    def following(self, h: int) -> Any:
        """The next h labels as a pandas index, or None if the labels show no step."""
        labels = self.labels
        if labels is None or labels.nlevels > 1:
            return None
        import pandas as pd

        if isinstance(labels, pd.PeriodIndex):
            step = labels.asi8[-1] - labels.asi8[-2] if len(labels) > 1 else labels.freq.n
            ordinals = labels.asi8[-1] + step * np.arange(1, h + 1)
            return pd.PeriodIndex.from_ordinals(ordinals, freq=labels.freq, name=labels.name)
        if (dates := index_dates(labels)) is not None:
            is_duration = dates.clock == "durations"
            labels = (pd.TimedeltaIndex if is_duration else pd.DatetimeIndex)(labels)
            if (step := _date_step(labels)) is None:
                return None
            if type(step) is pd.DateOffset:  # Adding months one by one would lose a 30th.
                later = [labels[-1] + step * count for count in range(1, h + 1)]
                return pd.DatetimeIndex(later, dtype=labels.dtype, name=labels.name)
            continued = pd.timedelta_range if is_duration else pd.date_range
            return continued(labels[-1], periods=h + 1, freq=step, name=labels.name)[1:]
        if labels.dtype.kind not in "iuf" or len(labels) < 2:
            return None
        values = labels.to_numpy(np.float64 if labels.dtype.kind == "f" else np.int64)
        steps = np.diff(values)
        if not (steps[-1] and np.allclose(steps, steps[-1], 1e-9, 0)):
            return None
        return pd.Index(values[-1] + steps[-1] * np.arange(1, h + 1), name=labels.name)


def _date_step(dates: Any) -> Any:
    """The frequency of an index; else a step of the calendar that fits it, or its usual step."""
    import pandas as pd

    if dates.freq or len(dates) < 2:
        return dates.freq
    usual = (dates[1:] - dates[:-1]).median()
    if dates.dtype.kind == "m" or usual < pd.Timedelta(hours=23):
        return usual
    clock, days, offsets = dates.tz_localize(None), round(usual / pd.Timedelta(days=1)), pd.offsets
    halves = offsets.SemiMonthBegin(), offsets.SemiMonthEnd()
    steps = [pd.DateOffset(days=days), offsets.BDay(), *halves]
    if months := round(days / DAYS_IN_MONTH):
        kinds = offsets.MonthEnd, offsets.BMonthEnd, offsets.BMonthBegin
        monthly = [kind(months) for kind in kinds if kind().is_on_offset(clock[0])]
        steps = [*monthly[:1], pd.DateOffset(months=months), *monthly[1:], *steps]
    for step in steps:
        if (clock[:-1] + step == clock[1:]).all():
            return step
    if months and clock[0].day <= 28:  # Such a step, as to each third Friday, is not vectorized.
        step = offsets.WeekOfMonth(months, week=(clock[0].day - 1) // 7, weekday=clock[0].weekday())
        if all(before + step == after for before, after in pairwise(clock)):
            return step
    return usual


class Forecast(np.ndarray):
    """An array of forecasts with `to_frame` and `plot`. Arithmetic and slices give plain arrays."""

    _ending: Ending | None = None
    _interval: Callable[..., tuple[Floats, Floats]]
    _original: Floats  # the values that the interval belongs to

    @staticmethod
    def of(
        values: Floats, ending: Ending, interval: Callable[..., Any], original: Floats | None = None
    ) -> Forecast:
        forecast = values.view(Forecast)
        forecast._original = values.copy() if original is None else original
        forecast._ending, forecast._interval = ending, interval
        return forecast

    def to_frame(self, backend: Backend = "pandas", *, level: float | None = None) -> Any:
        """Return the column `forecast`, and with a `level` the limits `low` and `high`.

        The rows continue the dates, periods or evenly spaced numbers of the series' pandas index.
        Without those they are labelled `t`, which is 1 at the first observation. A forecast that
        was changed in place has no limits.
        """
        ending, columns = self._end(), {"forecast": np.asarray(self)}
        if level is not None:
            columns["low"], columns["high"] = self._limits(level)
        index = ending.following(len(self))
        if index is None:
            steps = TimeAxis.counted(len(self), ending.length).positions
            return make_frame(columns, backend, {"t": steps})
        if backend == "pandas":
            return make_frame(columns, backend).set_axis(index)
        return make_frame(columns, backend, index_columns(index))

    def plot(self, *, level: float | None = 0.95, ax: Any = None) -> Any:
        """Draw the forecast at the times of `to_frame`, and return the axes.

        The band is the interval of that `level`, and None leaves it out.
        """
        ending = self._end()
        axis = TimeAxis.of(ending.following(len(self)))
        return self._draw(ax, axis or TimeAxis.counted(len(self), ending.length), level)

    def _draw(self, ax: Any, axis: TimeAxis, level: float | None) -> Any:
        band = None if level is None else (level, *self._limits(level))
        if ax is None or not ax.has_data():
            ax = _plots.axes(ax, axis.name, "forecast")
        return _plots.forecast(ax, axis.positions, np.asarray(self), band, axis.zone)

    def _end(self) -> Ending:
        if self._ending is None:
            raise ValueError("only the array that forecast returns has times; this is a copy")
        return self._ending

    def _limits(self, level: float) -> tuple[Floats, Floats]:
        if not np.array_equal(np.asarray(self), self._original, equal_nan=True):
            raise ValueError(
                "the forecast was changed in place, so its interval no longer applies; call "
                "to_frame(level=...) on a new forecast, and change the frame instead"
            )
        return self._interval(level=level)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self:
            return self
        return np.asarray(array)[()] if return_scalar or not array.ndim else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._ending is None:
            return np.array, (np.asarray(self),)
        return Forecast.of, (np.array(self), self._ending, self._interval, self._original)


def draw_series(
    ax: Any,
    name: str,
    series: Data,
    values: Array,
    fitted: Floats,
    forecast: Forecast | None,
    level: float | None,
) -> Any:
    """Draw a series, the fitted values for its end, and perhaps a forecast.

    They are drawn against their labels if both have labels of one kind, and otherwise against t.
    """
    axis, future = TimeAxis.of(row_index(series)), None
    if forecast is not None:
        ending = forecast._end()
        future = TimeAxis.of(ending.following(len(forecast)))
        if not (axis and future and axis.positions.dtype.kind == future.positions.dtype.kind):
            if len(values) < ending.length:
                raise ValueError(
                    "without an index to place it by, a forecast needs the whole series of "
                    f"{ending.length} values, not {len(values)}"
                )
            axis, future = None, TimeAxis.counted(len(forecast), ending.length)
    axis = axis or TimeAxis.counted(len(values))
    ax = _plots.series(_plots.axes(ax, axis.name, name), axis.positions, values, fitted, axis.zone)
    return ax if forecast is None or future is None else forecast._draw(ax, future, level)
