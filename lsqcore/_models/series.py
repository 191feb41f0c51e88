"""Time series: `trend` and `autoregress`."""

from __future__ import annotations

import numbers
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .. import _plots
from .._basis.basis import Context, as_count
from .._basis.dense import Linear
from .._basis.design import Design
from .._basis.sparse import OneHot
from .._core import checks, pairs
from .._core.lags import lag_rows
from .._core.record import Record, frozen
from .._core.rows import Rows
from .._core.table import Table, require_same_index
from .._core.text import Report
from .._core.types import Array, Data, Floats, Indices
from .._solvers.ladder import solve_summary
from .estimation import Settings, estimate
from .fit import Fit
from .regression import finish, regress
from .sample import Size
from .totals import empty_table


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

    _shown = ("intercept", "slope", "seasonal", "rms")

    @property
    def _combinations(self) -> Floats:
        """P times the reported parameters, in terms of the fit's, whose first offset is zero."""
        P = self.period or 1
        offsets = np.eye(P + 1)[1:] * (np.arange(P) > 0)[:, None]
        mean, unit = offsets.sum(axis=0), P * np.eye(2, P + 1)
        return np.vstack([unit[0] + mean, unit[1], *(P * offsets - mean)[: self.period or 0]])

    @cached_property
    def params(self) -> Floats:
        combined = self._fit._parts[0].combine(pairs.of(self._combinations))
        return frozen(combined[:, 0] / (self.period or 1))

    @cached_property
    def stderr(self) -> Floats:
        return frozen(self._fit.contrast(self._combinations).stderr / (self.period or 1))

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
        """Return the fitted values at the times t, which must be whole if there is a period."""
        times = checks.as_real("t", t)
        checks.require_finite({"t": times})
        if self.period and (times % 1).any():
            raise ValueError("t must hold whole numbers, since there is a period")
        return self._fit.predict(_calendar(times.ravel(), self.period)).reshape(times.shape)[()]

    def residuals(self, y: Data) -> Floats:
        """Return the de-trended, seasonally adjusted series."""
        y = as_series("y", y)
        return self._fit.residuals(_calendar(np.arange(1, len(y) + 1), self.period), y)

    def forecast(self, h: int) -> Floats:
        """Return the fitted values for the h times after the series."""
        return self.predict(self._fit.n + 1 + np.arange(as_count("h", h, 0)))

    def plot(self, y: Data, *, ax: Any = None) -> Any:
        """Draw the series and the fit, and return the axes."""
        values = as_series("y", y)
        t = np.arange(1, len(values) + 1)
        return _plots.series(
            _plots.axes(ax, "t", Table("y", y).names[0]), t, values, self.predict(t)
        )


def _calendar(t: Array, period: int | None) -> dict[str, Array]:
    return {"t": t} | ({"season": (t.astype(np.int64) - 1) % period} if period else {})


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
    y, period = as_series("y", y), None if period is None else as_count("period", period, 1)
    if len(y) <= (period or 1):
        raise ValueError(f"y is too short: it has {len(y)} values, and needs {(period or 1) + 1}")
    basis = Linear().on("t") + OneHot(range(period)).on("season") if period else None
    return Trend(period, regress(_calendar(np.arange(1, len(y) + 1), period), y, basis=basis))


class Autoregression(Record):
    """An autoregressive model.

    Attributes
    ----------
    names : tuple of str
    params, stderr : ndarray
        For the intercept, then each lag, then each exogenous input.
    lags : tuple of int
    order : int or tuple of int
        The count, or the list of lags, that was given or chosen.
    rms, sigma : float
        Of the one-step errors, as in `Fit`.
    n : int
        The number of equations.
    """

    order: int | tuple[int, ...]
    lags: tuple[int, ...]
    _fit: Fit
    _last: Floats  # the end of the series
    _exog: Design | None

    _shown = ("order", "names", "params", "rms")

    @property
    def names(self) -> tuple[str, ...]:
        return self._fit.names

    @property
    def params(self) -> Floats:
        return self._fit.params

    @property
    def stderr(self) -> Floats:
        return self._fit.stderr

    @property
    def rms(self) -> float:
        return self._fit.rms

    @property
    def sigma(self) -> float:
        return self._fit.sigma

    @property
    def n(self) -> int:
        return self._fit.n

    def summary(self) -> Report:
        """Return the coefficients and statistics, as `Fit.summary` does."""
        return self._fit.summary()

    def _inputs(self, exog: Data, count: int) -> Table | None:
        if (exog is None) != (self._exog is None):
            raise ValueError(f"the model was fitted {'with' if exog is None else 'without'} exog")
        return _exogenous(self._exog.read(exog, "exog"), count) if self._exog else None

    def predict(self, z: Data, exog: Data = None) -> Floats:
        """Return the one-step predictions of z, for all but its first max(lags) values."""
        require_same_index(z=z, exog=exog)
        z, part = as_series("z", z), self._fit._parts[0]
        _require_length(z, np.array(self.lags, int), 1)
        rows = _rows(z, np.array(self.lags, int), part.design.intercept, self._inputs(exog, len(z)))
        n = rows.n
        values = rows.take(np.arange(n), np.arange(0)).residuals(part.exponents[:n], -part.X)
        return pairs.scale(values[0, :, 0], part.shift)

    def _run(self, history: Floats, drive: Floats) -> Floats:
        """Continue a series by the model's recursion, adding `drive` at each step."""
        from scipy.signal import lfilter, lfiltic

        first = self._fit._design.intercept
        denominator = np.append(1, np.zeros(len(history)))
        denominator[list(self.lags)] = -self.params[first : first + len(self.lags)]
        if not (len(drive) and len(history)):
            return drive
        return lfilter([1], denominator, drive, zi=lfiltic([1], denominator, history[::-1]))[0]

    def forecast(self, h: int, exog: Data = None) -> Floats:
        """Return the next h values of the fitted series, given h rows of future `exog`."""
        drive = np.full(as_count("h", h, 0), self._fit.intercept)
        if inputs := self._inputs(exog, h):
            for j, coefficient in enumerate(self.params[len(self.names) - len(inputs.names) :]):
                drive += coefficient * inputs.numbers(j)
        return self._run(self._last, drive)

    def forecast_interval(
        self, h: int, exog: Data = None, *, level: float = 0.95
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of `forecast`. They take the parameters as known."""
        forecast = self.forecast(h, exog)
        response = self._run(0 * self._last, np.eye(1, h)[0])
        return self._fit._test(forecast, self.sigma * np.hypot.accumulate(response)).conf_int(
            level=level
        )

    def plot(self, z: Data, exog: Data = None, *, ax: Any = None) -> Any:
        """Draw the series and its one-step predictions, and return the axes."""
        values, ax = as_series("z", z), _plots.axes(ax, "t", getattr(z, "name", None) or "z")
        return _plots.series(ax, np.arange(1, len(values) + 1), values, self.predict(z, exog))


def autoregress(
    z: Data,
    order: Data,
    *,
    intercept: bool = True,
    exog: Data = None,
    criterion: Literal["aic", "bic"] | None = None,
) -> Autoregression:
    """Fit z[t] ≈ intercept + Σ φⱼ·z[t − j] + exog[t]·γ by least squares, without a lag matrix.

    Parameters
    ----------
    z : (T,) array_like
        A series with no gaps.
    order : int or list of int
        The lags 1 to `order`, or a list of them.
    intercept : bool, default True
    exog : (T,) or (T, inputs) array_like or data frame, optional
    criterion : {"aic", "bic"}, optional
        Compare the first 1, 2, ... lags on the same rows, then fit the best on all that it can use.

    Returns
    -------
    Autoregression

    Examples
    --------
    >>> fit = lsq.autoregress([1, 1, 2, 3, 5, 8], 2, intercept=False)
    >>> fit.params, fit.forecast(2)
    (array([1., 1.]), array([13., 21.]))
    """
    checks.require_choice("criterion", criterion, (None, "aic", "bic"))
    require_same_index(z=z, exog=exog)
    z, counted = as_series("z", z), isinstance(order, numbers.Number)
    if counted:
        order = as_count("order", order, 0)
        _require_length(z, np.array([order]), 1)
    lags = (
        np.arange(1, order + 1)
        if counted
        else np.array([as_count("a lag", j, 1) for j in order], int)
    )
    if len(set(lags.tolist())) < len(lags):
        raise ValueError(f"order repeats a lag: {lags.tolist()}")
    inputs = None if exog is None else _exogenous(Table("exog", exog), len(z))
    free, extra = int(bool(intercept)), inputs.names if inputs else []
    _require_length(z, lags, max(1, free + len(lags) + len(extra) + bool(criterion)))

    def prepare(lags: Indices) -> tuple[Design, Rows, Settings]:
        table = empty_table([f"lag{j}" for j in lags] + extra, False)
        design = Design(None, Context(table, intercept, intercept))
        precision = np.append(
            np.repeat(Table("z", z).precision(), len(lags)), inputs.precision() if inputs else []
        )
        return design, _rows(z, lags, free, inputs), Settings.of(design, precision)

    if criterion and len(lags):
        lags = lags[: _best_count(*prepare(lags), len(lags), criterion)]
    design, rows, settings = prepare(lags)
    fit = finish(estimate(design, rows, Size(rows.m, rows.m), settings), ["z"], True, "classical")
    chosen, last = tuple(lags.tolist()), z[rows.m :].astype(np.float64)
    layout = Design(None, Context(inputs, False, False)) if inputs else None
    return Autoregression(len(lags) if counted else chosen, chosen, fit, last, layout)


def _require_length(z: Array, lags: Indices, equations: int) -> None:
    if len(z) < (needed := lags.max(initial=0) + equations):
        raise ValueError(
            f"z is too short for its order: it has {len(z)} values, and needs {needed}"
        )


def _exogenous(table: Table, count: int) -> Table:
    if table.m != count:
        raise ValueError(f"exog must have {count} rows, not {table.m}")
    table.require_finite(range(len(table.names)), None)
    return table


def _rows(z: Array, lags: Indices, intercept: int, exog: Table | None) -> Rows:
    """The equations, with columns in the order of the parameters."""
    reach = lags.max(initial=0)
    return lag_rows(z, lags, intercept, exog[reach:].panels() if exog else [])


def _best_count(design: Design, rows: Rows, settings: Settings, most: int, criterion: str) -> int:
    """The number of lags that the criterion prefers, from one summary."""
    n, free, m = design.n, design.intercept, rows.m
    order = np.r_[:free, free + most : n, free : free + most]
    summary, options = rows.summarize(), settings.options
    limit = options.tolerance.of_columns(n, 1.0).max()
    options = options._replace(tolerance=options.tolerance._replace(absolute=limit))

    def solve(count: int) -> Any:
        return solve_summary(summary.take(order[: n - most + count], np.array([n])), options)

    full = solve(most)
    if full.dependence is None and full.factor:  # Each lag adds one component to the fit.
        gains = full.factor.rotate(full.basic.X)[n - most + 1 :, 0] ** 2
        rss = full.basic.rss + np.append(np.cumsum(gains[::-1])[::-1], 0)
    else:
        rss = np.array([solve(count).basic.rss[0] for count in range(1, most + 1)])
    rss = np.maximum(rss, 100 * summary.error * summary.squares[n, 0] or 1)
    penalty = 2 if criterion == "aic" else np.log(m)
    return int(np.argmin(m * np.log(rss) + penalty * np.arange(most))) + 1
