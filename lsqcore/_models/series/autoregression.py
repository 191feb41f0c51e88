"""`autoregress`."""

from __future__ import annotations

import numbers
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from ..._basis.basis import Context
from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.record import Record
from ..._core.text import Report
from ..._core.types import Array, Data, Floats, Indices
from ..._data import checks
from ..._data.checks import as_count
from ..._data.distributed import in_memory
from ..._data.output import Backend
from ..._data.table import Table
from ..._rows.lags import lag_rows
from ..._rows.rows import Rows
from ..._solve.solved import solve_scaled
from ..regression.estimation import Settings, estimate
from ..regression.fit import Fit
from ..regression.regress import finish
from ..regression.sample import Size
from .forecast import Ending, Forecast, draw_series
from .spacing import as_horizon, as_series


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
    _ending: Ending | None = None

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

    def to_frame(self, backend: Backend = "pandas", *, level: float = 0.95) -> Any:
        """Return the coefficients with their errors, as `Fit.to_frame` does."""
        return self._fit.to_frame(backend, level=level)

    def _inputs(self, exog: Data, count: int) -> Table | None:
        if exog is None and self._exog is not None:
            raise ValueError(
                f"the model was fitted with exog, so pass exog for these {count} times"
            )
        if exog is not None and self._exog is None:
            raise ValueError("the model was fitted without exog, so it takes none")
        return _exogenous(self._exog.read(exog, "exog"), count) if self._exog else None

    def predict(self, z: Data, exog: Data = None) -> Floats:
        """Return the one-step predictions of z, for all but its first max(lags) values."""
        z, exog = in_memory(z=z, exog=exog)
        z, part = as_series("z", z), self._fit._parts[0]
        _require_length(z, max(self.lags, default=0), 1)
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

    def forecast(self, h: int, exog: Data = None) -> Forecast:
        """Return the next h values of the fitted series, given h rows of future `exog`."""
        drive = np.full(as_horizon(h), self._fit.intercept)
        if inputs := self._inputs(exog, h):
            for j, coefficient in enumerate(self.params[len(self.names) - len(inputs.names) :]):
                drive += coefficient * inputs.numbers(j)
        values = self._run(self._last, drive)
        ending = self._ending or Ending(self.n + len(self._last))
        return Forecast.of(values, ending, partial(self._interval, values.copy()))

    def forecast_interval(
        self, h: int, exog: Data = None, *, level: float = 0.95
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of `forecast`. They take the parameters as known."""
        return self._interval(np.asarray(self.forecast(h, exog)), level)

    def _interval(self, forecast: Floats, level: float) -> tuple[Floats, Floats]:
        response = self._run(0 * self._last, np.eye(1, len(forecast))[0])
        return self._fit._test(forecast, self.sigma * np.hypot.accumulate(response)).conf_int(
            level=level
        )

    def plot(
        self,
        z: Data,
        exog: Data = None,
        *,
        forecast: int = 0,
        level: float | None = 0.95,
        ax: Any = None,
    ) -> Any:
        """Draw the series and its one-step predictions against the index of z; return the axes.

        A `forecast` of so many steps is added, with its interval of that `level` unless it is None.
        It continues the series that was fitted, of which z may be the end if it has an index.
        """
        if as_count("forecast", forecast, 0) and self._exog is not None:
            raise ValueError(
                "a forecast needs the future exog; add it by fit.forecast(h, exog).plot(ax=ax)"
            )
        values, fitted = as_series("z", z), self.predict(z, exog)
        future = self.forecast(forecast) if forecast else None
        table = Table("z", z)
        name = table.names[0] if table.named else getattr(z, "name", None) or "z"
        return draw_series(ax, name, z, values, fitted, future, level)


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
        Compare the first 0, 1, ... lags on the same rows, then fit the best on all that it can use.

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
    z, exog = in_memory(z=z, exog=exog)
    series, z, counted = z, as_series("z", z), isinstance(order, numbers.Number)
    if counted:
        order = as_count("order", order, 0)
        _require_length(z, order, 1)
    lags = (
        np.arange(1, order + 1)
        if counted
        else np.array([as_count("a lag", j, 1) for j in order], int)
    )
    if len(set(lags.tolist())) < len(lags):
        raise ValueError(f"order repeats a lag: {lags.tolist()}")
    inputs = None if exog is None else _exogenous(Table("exog", exog), len(z))
    free, extra = int(bool(intercept)), inputs.names if inputs else []
    equations = max(1, free + len(lags) + len(extra) + bool(criterion))
    _require_length(z, max(lags.tolist(), default=0), equations)

    def prepare(lags: Indices) -> tuple[Design, Rows, Settings]:
        model = _model if inputs or len(lags) > limits.CACHED_INPUTS else _kept_model
        design, settings = model(tuple(lags.tolist()), bool(intercept), z.dtype, inputs)
        return design, _rows(z, lags, free, inputs), settings

    if criterion and len(lags):
        lags = lags[: _best_count(*prepare(lags), len(lags), criterion)]
    design, rows, settings = prepare(lags)
    if inputs:
        design.clocks = {len(lags) + j: c for j, c in inputs.clocks(range(len(extra))).items()}
    fit = finish(estimate(design, rows, Size(rows.m, rows.m), settings), ["z"], True, "classical")
    chosen, last = tuple(lags.tolist()), z[rows.m :].astype(np.float64)
    layout = Design(None, Context(inputs, False, False)) if inputs else None
    ending = Ending.of(series, len(z))
    return Autoregression(len(lags) if counted else chosen, chosen, fit, last, layout, ending)


def _model(
    lags: tuple[int, ...], intercept: bool, dtype: Any, inputs: Table | None
) -> tuple[Design, Settings]:
    table = Table.empty([f"lag{j}" for j in lags] + (inputs.names if inputs else []), False)
    design = Design(None, Context(table, intercept, intercept))
    precision = Table("z", np.empty((0, len(lags)), dtype)).precision()
    return design, Settings.of(design, np.append(precision, inputs.precision() if inputs else []))


# They take longer to make than a short series takes to fit.
_kept_model = lru_cache(maxsize=32)(_model)


def _require_length(z: Array, reach: int, equations: int) -> None:
    if len(z) < (needed := reach + equations):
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
    return lag_rows(z, lags, intercept, exog[lags.max(initial=0) :].panels() if exog else [])


def _best_count(design: Design, rows: Rows, settings: Settings, most: int, criterion: str) -> int:
    """The number of lags that the criterion prefers, from one summary."""
    n, free, m = design.n, design.intercept, rows.m
    order = np.r_[:free, free + most : n, free : free + most]
    summary, options = rows.summarize(), settings.options
    limit = options.tolerance.of_columns(n, 1.0).max()
    options = options._replace(tolerance=options.tolerance._replace(absolute=limit))

    def solve(count: int) -> Any:
        return solve_scaled(summary.take(order[: n - most + count], np.array([n])), options)

    full = solve(most)
    if full.dependence == "full rank":  # Each lag adds one component to the fit.
        gains = full.rotated()[n - most :, 0, 0] ** 2
        rss = full.rss + np.append(np.cumsum(gains[::-1])[::-1], 0)
    else:
        rss = np.array([solve(count).rss[0] for count in range(most + 1)])
    rss = np.maximum(rss, 100 * summary.error * summary.squares[n, 0] or 1)
    penalty = 2 if criterion == "aic" else np.log(m)
    return int(np.argmin(m * np.log(rss) + penalty * np.arange(most + 1)))
