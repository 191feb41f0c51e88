"""`smooth` and its result."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from ... import _plots
from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.record import Record
from ..._core.types import Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.distributed import in_memory
from ..._data.table import Table
from ..regression.display import curve_grid, input_label
from ..regression.sample import Sample
from ..regression.statistics import Contrast
from .hermite import Hermite
from .points import Points, Units, order_of, read_words, scale


class SmoothingSpline(Record):
    """The result of `smooth`: a natural cubic spline with a knot at each distinct x.

    Attributes
    ----------
    ridge : float
        The value used, in the units of w·x³. Dates count days.
    edf : float
        The trace of the hat matrix: 2 for a straight line, and the number of knots for
        interpolation.
    n, df_resid
        The number of points with positive weight, and n − edf.
    rss, sigma : float
        Σw(y − g)², and √(rss/df_resid).
    """

    ridge: float
    edf: float
    n: int
    df_resid: float
    rss: float
    sigma: float
    _design: Design
    _response: str
    _units: Units
    # These are in the scaled units.
    _spline: Hermite
    _weights: Floats  # the total at each knot
    _ridge: float

    _shown = ("n", "ridge", "edf", "sigma")

    def _positions(self, table: Table) -> Floats:
        return scale(read_words(table), -self._units.x)

    def _read(self, x: Data) -> Table:
        return self._design.read(in_memory(x=x)[0], "x")

    def predict(self, x: Data) -> Floats:
        """Return the spline's values. Beyond the data it continues as a straight line."""
        return scale(self._spline(self._positions(self._read(x))), self._units.y)

    def interval(
        self,
        x: Data,
        *,
        level: float = 0.95,
        kind: Literal["prediction", "mean"] = "prediction",
        weights: Data = None,
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits for new observations, or for their means.

        These are Bayesian intervals, which allow for the bias of smoothing: their coverage holds on
        average over x. `weights` are the precisions of the new observations, 1 by default. A call
        takes about as long as a fit with the ridge given.
        """
        checks.require_choice("kind", kind, ("prediction", "mean"))
        if self._ridge < limits.LEAST_SMOOTHING or not self.df_resid:
            raise ValueError("the spline interpolates, so it has no intervals")
        table = self._read(x)
        spread = self._unit_errors(self._positions(table))
        if kind == "prediction":
            given = as_real("weights", 1.0 if weights is None else weights)
            given = given if given.ndim else np.full(table.m, given)
            w = np.asarray(checks.as_weights(given, (table.m,)), float)
            checks.require_finite({}, w)
            with np.errstate(divide="ignore"):
                spread = np.hypot(spread, w**-0.5)
        estimate = Contrast(self.predict(table), self.sigma * spread, self.df_resid, None)
        return estimate.conf_int(level=level)

    def _unit_errors(self, x: Floats) -> Floats:
        """The standard errors for σ = 1, from a fit in which x joins the knots without weight."""
        knots = self._spline.knots
        both = np.vstack([knots, x] if knots.shape[1] == x.shape[1] else _as_pairs(knots, x))
        order, weights = order_of(both), np.pad(self._weights, (0, len(x)))
        points = Points(both[order], np.zeros((len(both), 1)), weights[order])
        variances = np.empty(len(both))
        variances[order] = points.solve(self._ridge)[1].variances
        if not np.isfinite(variances).all():
            raise ValueError("x lies so far from the data that the intervals overflow float64")
        return np.sqrt(variances[len(knots) :]) * 2.0 ** (-self._units.weights / 2)

    def to_function(self) -> Any:
        """Return the spline as a `scipy.interpolate.BSpline`, for derivatives and integrals.

        It has one more knot beyond each end, so that it too continues as a straight line. Dates
        count days since 1970-01-01.
        """
        from scipy.interpolate import BSpline

        knots, coefficients = self._spline.to_bsplines()
        return BSpline(scale(knots, self._units.x), scale(coefficients, self._units.y), 3)

    def plot(self, x: Data, y: Data, *, ax: Any = None) -> Any:
        """Draw the data, the spline and the interval of its mean. Returns the axes."""
        sample = _as_sample(self._read(x), y, None)
        values = sample.y.numbers(0)
        shown = np.isfinite(values) & np.isfinite(sample.X.numbers(0))
        positions, grid, table = curve_grid(sample.X, 0, shown)
        try:
            band = self.interval(table, kind="mean")
        except ValueError:  # The spline interpolates.
            band = None
        ax = _plots.axes(ax, input_label(sample.X, 0), self._response)
        return _plots.curve(ax, positions, values[shown], grid, self.predict(table), band)


def smooth(
    x: Data, y: Data, *, ridge: float | Literal["gcv"] = "gcv", weights: Data = None
) -> SmoothingSpline:
    """Fit the cubic smoothing spline g, which minimizes Σw(y − g(x))² + ridge·∫g″².

    Time and memory are in proportion to the number of points, after sorting.

    Parameters
    ----------
    x : (m,) array_like
        Numbers, dates or durations, in any order and with any repeats. Times count days.
    y : (m,) array_like
    ridge : float or "gcv", default "gcv"
        0 interpolates, and a large value gives the least-squares line. "gcv" takes the value with
        the least generalized cross-validation score, n·rss/(n − edf)².
    weights : (m,) array_like, optional
        A point of weight zero is absent, and may hold NaN.

    Returns
    -------
    SmoothingSpline

    Examples
    --------
    >>> spline = lsq.smooth([0, 1, 2], [0, 4, 0], ridge=1 / 3)
    >>> spline.predict([0, 1, 2, 3]), round(spline.edf, 2)
    (array([ 1. ,  2. ,  1. , -0.5]), 2.25)
    """
    given = _as_ridge(ridge)
    sample = _as_sample(x, y, weights)
    points, units = Points.of(sample)
    scaled = points.choose_ridge() if given is None else float(scale(given, -units.ridge))
    used = max(scaled, limits.LEAST_SMOOTHING)
    if scaled < used and used > limits.U**2 * points.interpolating_ridge():
        raise ValueError(
            f"ridge={given} is too small for points so close, or weights so unequal; raise it"
        )
    (rss, df_resid, edf), curve = points.solve(used)
    if not np.isfinite(curve.slopes).all():
        raise ValueError("the weights are so unequal that float64 cannot hold their products")
    firsts = np.flatnonzero(np.r_[True, points.gaps() > 0])
    sigma = math.sqrt(rss / df_resid) if df_resid else math.nan
    if scaled < used and len(firsts) == len(points.x):
        # So near to interpolation, the residuals and their freedom are proportional to the ridge.
        share = scaled / used
        rss, df_resid, sigma = rss * share**2, df_resid * share, sigma * share**0.5 or math.nan
    return SmoothingSpline(
        float(scale(scaled, units.ridge)) if given is None else given,
        edf,
        len(points.x),
        df_resid,
        float(scale(rss, 2 * units.y + units.weights)),
        float(scale(sigma * 2.0 ** (units.weights / 2), units.y)),
        sample.design(None, False),
        sample.y.names[0],
        units,
        Hermite(points.x[firsts], curve.values[firsts], curve.slopes[firsts]),
        np.add.reduceat(points.weights, firsts),
        scaled,
    )


def _as_ridge(ridge: Data) -> float | None:
    """A number, or None for "gcv"."""
    if isinstance(ridge, str):
        if ridge != "gcv":
            raise ValueError(f"ridge must be a number or 'gcv', not {ridge!r}")
        return None
    if np.ndim(ridge):
        raise ValueError(f"ridge must be a number or 'gcv', not of shape {np.shape(ridge)}")
    return float(checks.as_ridge(ridge, 1) or 0)


def _as_sample(x: Data, y: Data, weights: Data) -> Sample:
    sample = Sample(x, y, weights, names="xy")
    for table in sample.X, sample.y:
        if len(table.names) != 1:
            raise ValueError(f"{table.name} must be one column, not {len(table.names)}")
    return sample


def _as_pairs(*arrays: Floats) -> list[Floats]:
    return list(map(pairs.of_words, arrays))
