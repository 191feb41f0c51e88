"""Forecasts: arrays that know the times they are for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.types import Data, Floats
from ..._data.matching import index_columns, index_dates, is_default_index, row_index
from ..._data.output import Backend, make_frame

# So many of the last labels of a series show its step, even if that is a business day or month.
REMEMBERED_LABELS = 400
DAYS_IN_MONTH = 365.25 / 12


@dataclass(frozen=True)
class Ending:
    """Where a series ends: its length, and the last labels of its pandas index if it has one."""

    length: int
    labels: Any = None

    @staticmethod
    def of(series: Data, length: int) -> Ending:
        index = row_index(series)
        if is_default_index(index):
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
    steps = [pd.DateOffset(days=days), offsets.BDay()]
    if months := round(days / DAYS_IN_MONTH):
        kinds = offsets.MonthEnd, offsets.BMonthEnd, offsets.BMonthBegin
        monthly = [kind(months) for kind in kinds if kind().is_on_offset(clock[0])]
        steps = [*monthly[:1], pd.DateOffset(months=months), *monthly[1:], *steps]
    return next((step for step in steps if (clock[:-1] + step == clock[1:]).all()), usual)


class Forecast(np.ndarray):
    """An array of forecasts that has `to_frame`. Arithmetic and indexing give plain arrays."""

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
        if self._ending is None:
            raise ValueError("only the array that forecast returns has times; this is a copy")
        columns = {"forecast": np.asarray(self)}
        if level is not None:
            if not np.array_equal(columns["forecast"], self._original, equal_nan=True):
                raise ValueError(
                    "the forecast was changed in place, so its interval no longer applies; call "
                    "to_frame(level=...) on a new forecast, and change the frame instead"
                )
            columns["low"], columns["high"] = self._interval(level=level)
        index = self._ending.following(len(self))
        if index is None:
            steps = self._ending.length + 1 + np.arange(len(self))
            return make_frame(columns, backend, {"t": steps})
        if backend == "pandas":
            return make_frame(columns, backend).set_axis(index)
        return make_frame(columns, backend, index_columns(index))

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
