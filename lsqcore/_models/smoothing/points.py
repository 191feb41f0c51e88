"""The data of a smoothing spline as its kernel takes it, and the choice of the ridge."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._basis.basis import words
from ..._core import limits, native, pairs
from ..._core.search import minimize_on_log_scale
from ..._core.types import Array, Floats, Indices
from ..._data import checks
from ..._data.table import Table
from ..regression.sample import Sample


class Units(NamedTuple):
    """The powers of two by which the data is divided."""

    x: int
    y: int
    weights: int

    @property
    def ridge(self) -> int:
        return 3 * self.x + self.weights


class Misfit(NamedTuple):
    rss: float
    df_resid: float
    edf: float


class Curve(NamedTuple):
    """The spline at each point. The variances are those for noise of variance 1/weight."""

    values: Floats
    slopes: Floats
    variances: Floats
    residuals: Floats


@dataclass(frozen=True)
class Points:
    """Scaled points in the order of x. Both x and y have a last axis of one or two words."""

    x: Floats
    y: Floats
    weights: Floats

    @staticmethod
    def of(sample: Sample) -> tuple[Points, Units]:
        """The rows of a sample that have weight."""
        checks.require_finite({}, sample.weights)
        x, y = (read_words(table, sample.weights) for table in (sample.X, sample.y))
        weights = np.ones(sample.m) if sample.weights is None else sample.weights.astype(float)
        if (present := sample.present) is not None:
            x, y, weights = x[present], y[present], weights[present]
        order = order_of(x)
        x, y, weights = x[order], y[order], weights[order]
        if not len(x) or (x[0] == x[-1]).all():
            raise ValueError("x must have at least two distinct values with positive weights")
        units = Units(_range_exponent(x), _exponent(abs(y[:, 0]).max()), _exponent(weights.max()))
        scaled = (scale(a, -unit) for a, unit in zip((x, y, weights), units, strict=True))
        return Points(*scaled), units

    def gaps(self) -> Floats:
        return difference(self.x[1:], self.x[:-1])

    def solve(self, ridge: float) -> tuple[Misfit, Curve]:
        out = np.empty((len(Curve._fields), len(self.x)))
        sums = native.kernels.smooth_points(self.x, self.y, self.weights, [ridge], out)
        return Misfit(*sums[0].tolist()), Curve(*out)

    def interpolating_ridge(self) -> float:
        """The ridge at which the spline begins to tell the closest two points apart."""
        gaps = self.gaps()
        return float(self.weights.min() * gaps.min(where=gaps > 0, initial=np.inf) ** 3)

    def choose_ridge(self) -> float:
        """The ridge with the least GCV score, between interpolation and a straight line."""
        # Taking away the straight line changes no score, and lets float64 serve the search.
        line, curve = self.solve(math.inf)
        rest = replace(self, y=curve.residuals[:, None].copy())
        del curve
        known: dict[float, float] = {}

        def scores(ridges: list[float]) -> list[float]:
            sums = native.kernels.smooth_points(rest.x, rest.y, rest.weights, ridges).tolist()
            found = [rss / df / df if df else math.nan for rss, df, _ in sums]
            known.update(zip(ridges, found, strict=True))
            return found

        high = limits.SMOOTHING_MARGIN * float(self.weights.sum())
        if line.rss <= limits.REFINED_SQUARES * self.weights.sum():
            return high
        low = max(self.interpolating_ridge() / limits.SMOOTHING_MARGIN, limits.LEAST_SMOOTHING)
        best = minimize_on_log_scale(lambda ridge: scores([ridge])[0], low, high, scores)
        return best if known[best] < (1 - limits.SMOOTHING_TIE) * known[high] else high


def read_words(table: Table, weights: Array | None = None) -> Floats:
    """The one column of a table without rounding, with a second word only if that is needed."""
    values = words(table.panel(0)[:])
    if not np.isfinite(values[:, 0]).all():
        table.require_finite([0], weights)
    return values if values[:, 1:].any() else values[:, :1]


def sort_keys(x: Floats, width: int) -> Array:
    """Keys that sort as numbers of up to `width` words do. Complex numbers sort by both parts."""
    return x[:, 0] if width == 1 else pairs.of_words(x).view(complex)[:, 0]


def order_of(x: Floats) -> Indices | slice:
    keys = sort_keys(x, x.shape[1])
    return slice(None) if (keys[:-1] <= keys[1:]).all() else np.argsort(keys)


def difference(a: Floats, b: Floats) -> Floats:
    """a − b in float64, for numbers of one or two words."""
    high = a[:, 0] - b[:, 0]
    if a.shape[1] == b.shape[1] == 1:
        return high
    return high + (a[:, 1:].sum(axis=1) - b[:, 1:].sum(axis=1))


def scale(values: Floats | float, exponent: int) -> Floats:
    """values·2**exponent, as a new contiguous array."""
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(values, exponent, order="C")


def _exponent(size: float) -> int:
    return math.frexp(size)[1]


def _range_exponent(x: Floats) -> int:
    size = _exponent(abs(x[[0, -1], 0]).max())  # The range itself could overflow.
    return size + _exponent(difference(scale(x[-1:], -size), scale(x[:1], -size))[0])
