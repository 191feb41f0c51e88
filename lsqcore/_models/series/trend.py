"""`trend`."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..._basis.basis import Basis, Built, Context, Term
from ..._basis.dense import Linear
from ..._basis.design import Design
from ..._basis.sparse import Indicators, OneHot
from ..._core import limits, native, pairs
from ..._core.record import Record, cached_property, frozen
from ..._core.text import Report, cell
from ..._core.types import Array, Data, Floats, Indices, Pairs
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.checks import as_count
from ..._data.dates import as_dates
from ..._data.matching import index_dates, time_index
from ..._data.table import Table
from ..._rows.panels import ones
from ..._rows.rows import Rows
from ..._rows.summary import Summary
from ..regression.estimation import Settings, estimate
from ..regression.fit import Fit
from ..regression.regress import finish
from ..regression.sample import Size
from .forecast import Ending, Forecast, draw_series
from .spacing import as_horizon, as_series, time_labels

# So many entries of the design matrix are kept for each period.
KEPT_ENTRIES = 2**14


class Trend(Record):
    """A straight line with seasonal offsets, on the times t = 1, 2, ...

    Attributes
    ----------
    intercept, slope : float
    seasonal : ndarray
        The offsets at t = 1 to `period`, which sum to zero. Without a period it is empty.
    params, stderr : ndarray
        The intercept, the slope and the offsets, and their standard errors for independent noise.
    rms : float
    period : int or None
    """

    period: int | None
    _fit: Fit
    _start: Any = None  # the first time, if the series had an index of times
    _ending: Ending | None = None

    _shown = ("intercept", "slope", "seasonal", "rms")

    @cached_property
    def params(self) -> Floats:
        combined = self._fit._parts[0].combine(_combinations(self.period))
        return frozen(combined[:, 0] / (self.period or 1))

    @cached_property
    def stderr(self) -> Floats:
        errors = self._fit.contrast(_combinations(self.period)[..., 0]).stderr
        return frozen(errors / (self.period or 1))

    @property
    def intercept(self) -> float:
        return float(self.params[0])

    @property
    def slope(self) -> float:
        return float(self.params[1])

    @property
    def seasonal(self) -> Floats:
        return self.params[2:]

    @property
    def rms(self) -> float:
        return self._fit.rms

    def predict(self, t: Data) -> Floats:
        """Return the fitted values at the times t, which must be whole if there is a period.

        t is 1 at the first observation, whatever the index of the series was.
        """
        if as_dates("t", np.ravel(t)) is not None:
            raise TypeError(
                "t counts steps, from 1 at the first observation, and takes no dates; "
                "forecast(h).to_frame() has the later values under their dates"
            )
        times = as_real("t", t)
        checks.require_finite({"t": times})
        if self.period and (times % 1).any():
            raise ValueError("t must hold whole numbers, since there is a period")
        return self._fit.predict(_calendar(times.ravel(), self.period)).reshape(times.shape)[()]

    def residuals(self, y: Data) -> Floats:
        """Return the de-trended, seasonally adjusted series.

        It starts at t = 1, unless its index shows that it is the end or the continuation of the
        fitted series.
        """
        t, values = self._read(y)
        return self._fit.residuals(_calendar(t, self.period), values)

    def _read(self, y: Data) -> tuple[Array, Array]:
        """The times t of a series, and its values."""
        values = as_series("y", y)
        return self._steps_before(time_labels(y)) + np.arange(1, len(values) + 1), values

    def _steps_before(self, labels: Any) -> int:
        """How many steps after the fitted series one with these labels starts."""
        first, ending = _first_time(labels), self._ending
        if first is None or self._start is None or ending is None:
            return 0
        is_number = [np.asarray(time).dtype.kind in "iuf" for time in (first, self._start)]
        if is_number[0] != is_number[1] or first == self._start:
            return 0
        last = _times(time_index(ending.labels))[-1]
        for position in np.flatnonzero(_times(labels) == last):
            return ending.length - 1 - int(position)
        if first == _first_time(ending.following(1)):
            return ending.length
        raise ValueError(
            f"y must start at {self._start} as the fitted series did, include its end, or follow "
            f"it directly; but it runs from {labels[0]} to {labels[-1]}"
        )

    def forecast(self, h: int) -> Forecast:
        """Return the fitted values for the h times after the series."""
        ending = self._ending or Ending(self._fit.n)
        values = self.predict(self._following(h))
        return Forecast.of(values, ending, partial(self.forecast_interval, h))

    def forecast_interval(self, h: int, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of the next h observations, for independent noise.

        They allow for the errors of the parameters.
        """
        return self._fit.interval(_calendar(self._following(h), self.period), level=level)

    def _following(self, h: int) -> Array:
        return self._fit.n + 1 + np.arange(as_horizon(h))

    def summary(self) -> Report:
        """Return the parameters with their tests, and the statistics of the fit."""
        fit, seasons = self._fit, range(1, (self.period or 0) + 1)
        columns: dict[str, Any] = {"estimate": self.params}
        statistics = ["n", "df_resid", "rms", "r2"]
        if fit.df_resid > 0:
            test = fit._test(self.params, self.stderr)
            low, high = test.conf_int()
            columns |= {"stderr": self.stderr, "t": test.tvalue, "p": test.pvalue}
            columns |= {"2.5%": low, "97.5%": high}
            statistics += ["sigma", "r2_adj"]
        names = ["intercept", "slope", *(f"season[{t}]" for t in seasons)]
        notes = ["   ".join(f"{name} {cell(getattr(fit, name))}" for name in statistics)]
        notes.append("t is 1 at the first observation. The errors are for independent noise.")
        title = "Linear trend" + (f" with a period of {self.period}" if self.period else "")
        rows = list(zip(names, *columns.values(), strict=True))
        return Report.of(title, ["", *columns], rows, notes)

    def plot(
        self, y: Data, *, forecast: int = 0, level: float | None = 0.95, ax: Any = None
    ) -> Any:
        """Draw the series and the fit against the index of y, and return the axes.

        A `forecast` of so many steps is added, with its interval of that `level` unless it is None.
        y is placed in time as by `residuals`.
        """
        t, values = self._read(y)
        fitted = self.predict(t)
        future = self.forecast(forecast) if as_count("forecast", forecast, 0) else None
        return draw_series(ax, Table("y", y).names[0], y, values, fitted, future, level)


def _combinations(period: int | None) -> Pairs:
    """P times the reported parameters, in terms of the fit's, whose first offset is zero."""
    return (_combine if (period or 1) > limits.CACHED_INPUTS else _kept_combinations)(period)


def _combine(period: int | None) -> Pairs:
    P = period or 1
    C = np.zeros((2 + (period or 0), P + 1))
    C[0, 0] = C[1, 1] = P
    C[0, 2:], C[2:, 2:] = 1, -1
    C[3:].reshape(-1)[2 :: P + 2] = P - 1  # The offset of season s is in column s.
    return frozen(pairs.of(C))


_kept_combinations = lru_cache(maxsize=8)(_combine)


def _times(labels: Any) -> Array:
    dates = index_dates(labels)
    return labels.to_numpy() if dates is None else dates.values


def _first_time(labels: Any) -> Any:
    return _times(labels[:1])[0] if labels is not None and len(labels) else None


def _calendar(t: Array, period: int | None) -> dict[str, Array]:
    return {"t": t} | ({"season": (t.astype(np.intp) - 1) % period} if period else {})


class _Calendar(Table):
    """The `_calendar` of the times 1 to m, whose rows are made only as they are read."""

    def __init__(self, m: int, period: int | None) -> None:
        super().__init__("X", np.empty((0, 2 if period else 1)))
        self.m, self.period, self.names = m, period, ["t", "season"][: len(self.names)]

    def column(self, j: int) -> Built:
        return Built((self.m,), self._seasons if j else self._times, [range(self.m)])

    def panels(self, columns: list[int] | None = None) -> list[Any]:
        return [self.column(0)]

    def _times(self, rows: range) -> Floats:
        return np.arange(rows.start + 1.0, rows.stop + 1.0)

    def _seasons(self, rows: range) -> Array:
        period, first = self.period or 1, rows.start % (self.period or 1)
        cycles = np.arange(period)[None].repeat(len(rows) // period + 2, axis=0)
        return cycles.ravel()[first : first + len(rows)]


class _Seasons(OneHot):
    """The indicators of a calendar's seasons."""

    def term(self, context: Context, j: int) -> Term:
        assert self.levels is not None
        return _SeasonIndicators(j, "season", self.levels, context.drop_first)


class _SeasonIndicators(Indicators):
    """A season is its own code, and is never missing or unknown."""

    def column(self, table: Table) -> Any:
        return table.column(self.inputs[0])

    def locate(self, codes: Indices) -> tuple[Indices, Floats]:
        return codes, ones(len(codes)).copy()


@lru_cache(maxsize=32)
def _model(period: int | None) -> tuple[Design, Settings, Floats]:
    """The design, its settings and its first rows.

    They depend only on the period, and take longer to make than a short series takes to fit.
    """
    basis: Basis = Linear().on("t")
    if period and period > 1:
        basis += _Seasons(range(period)).on("season")
    calendar = _Calendar(KEPT_ENTRIES // (1 + (period or 1)), period)
    design = Design(basis, Context(calendar, True, True))
    first = design.rows(calendar).dense(np.zeros(design.n, np.intc), slice(0, calendar.m))
    return design, Settings.of(design, calendar.precision()), frozen(first)


def _summarize(y: Floats, period: int) -> Summary | None:
    """The products of the calendar's columns have closed forms, so only y has to be read."""
    fields = native.kernels.summarize_seasons(y, period)
    return fields and Summary(*fields)


def trend(y: Data, period: int | None = None) -> Trend:
    """Fit a straight line to a series, with an offset for each season if there is a `period`.

    Parameters
    ----------
    y : (N,) array_like
        Observations at t = 1 to N, with no gaps.
    period : int, optional

    Returns
    -------
    Trend

    Examples
    --------
    >>> fit = lsq.trend([4, 3, 6, 5, 8, 7], period=2)
    >>> fit.intercept, fit.slope, fit.seasonal, fit.forecast(2)
    (2.0, 1.0, array([ 1., -1.]), array([10.,  9.]))
    """
    start, series = _first_time(time_labels(y)), y
    y, period = as_series("y", y), None if period is None else as_count("period", period, 1)
    if len(y) <= (period or 1):
        raise ValueError(f"y is too short: it has {len(y)} values, and needs {(period or 1) + 1}")
    (design, settings, first), m = _model(period), len(y)
    if m <= len(first):
        rows = Rows([first[:m], y], design.n)
    else:
        is_plain = y.dtype.char == "d" and y.flags.c_contiguous
        shortcut = partial(_summarize, y, period or 1) if is_plain else None
        rows = design.rows(_Calendar(m, period), [y], shortcut=shortcut)
    parts = estimate(design, rows, Size(m, m), settings)
    return Trend(period, finish(parts, ["y"], True, "classical"), start, Ending.of(series, m))
