"""A function in the style of `curve_fit`, as the nonlinear iteration is to see it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from .._core import limits
from .._core.types import Array, Data, Floats
from .._data.arrays import as_real
from .._data.checks import require_finite
from ._curve_data import whitening
from ._curve_options import CurveOptions
from ._optimize import optimize_result


class OutOfCalls(Exception):
    """f has been called as often as the user allows."""


class Curve:
    """f and its observations, both divided by their errors.

    The methods that take `_` have the form that `Model` calls, whose inputs are not needed.
    """

    def __init__(
        self,
        f: Callable[..., Data],
        jac: Callable[..., Data] | None,
        x: Data,
        y: Floats,
        sigma: Floats | None,
        start: Floats,
        options: CurveOptions,
    ) -> None:
        self.f, self.jac, self.x, self.options = f, jac, x, options
        # This takes an array apart several times as quickly as iterating over it.
        self.entries: Any = itemgetter(*range(len(start))) if len(start) > 1 else tuple
        first = _as_numbers(f(x, *self.entries(start)))
        self.shape = first.shape if first.shape == y.shape else _common_shape(first, y)
        self.roundoff = options.roundoff
        if first.dtype.char in "ef":
            self.roundoff = max(self.roundoff, float(np.finfo(first.dtype).epsneg))
        y, first = self._as_vector(y), self._as_vector(first)
        require_finite({"f(xdata, *p0)": first})
        self.whiten = whitening(sigma, len(y))
        if self.whiten:
            y, first = self.whiten(y), self.whiten(first)
        self.y = np.ascontiguousarray(y)

        # Neither function is called twice in a row at the same point.
        self.calls, self.point, self.last = 1, start.tobytes(), first
        self.jac_calls, self.jac_point, self.last_jac = 0, b"", first
        self.most_calls = options.most_calls
        self.is_watched = options.most_calls < np.inf or options.callback is not None
        self.best, self.least = start, np.inf

    def _as_vector(self, values: Array) -> Floats:
        if values.shape != self.shape:
            values = np.broadcast_to(values, self.shape)
        return values.astype(float, copy=False).ravel()

    def fitted(self, _: None, theta: Floats) -> Floats:
        if (point := theta.tobytes()) != self.point:
            if self.calls >= self.most_calls:
                raise OutOfCalls
            self.calls += 1
            values = self.f(self.x, *self.entries(theta))
            if type(values) is not np.ndarray or values.shape != self.y.shape:
                values = self._as_vector(_as_numbers(values))
            self.point, self.last = point, self.whiten(values) if self.whiten else values
        return self.last

    def jacobian(self, _: None, theta: Floats) -> Floats:
        assert self.jac is not None
        if (point := theta.tobytes()) != self.jac_point:
            self.jac_calls += 1
            given = self.jac(self.x, *self.entries(theta))
            J = as_real("the result of jac", given)
            J, shape = J.T if self.options.by_columns else J, (len(self.y), len(theta))
            if J.shape != shape and not (J.shape == shape[:1] and len(theta) == 1):
                raise ValueError(f"jac must give a {shape[0]} × {shape[1]} matrix, not {J.shape}")
            J = J.reshape(shape)
            self.jac_point, self.last_jac = point, self.whiten(J) if self.whiten else J
        return self.last_jac

    def objective(self, _: None, theta: Floats) -> Floats:
        """Values whose squared distance from y is the cost. The best point so far is noted."""
        values, loss = self.fitted(None, theta), self.options.loss
        if loss:
            values = self.y + loss.roots(values - self.y)
        if self.is_watched and (size := dnrm2(values - self.y)) < self.least:
            is_step = size < self.least * (1 - limits.REPORTED_GAIN) < np.inf
            self.best, self.least = theta.copy(), size
            if is_step and self.options.callback:
                self._report(self.options.callback)
        return values

    def objective_jacobian(self, _: None, theta: Floats) -> Floats:
        J, loss = self.jacobian(None, theta), self.options.loss
        return J * loss.slopes(self.fitted(None, theta) - self.y)[:, None] if loss else J

    def end_search(self, roundoff: float) -> None:
        """The calls that follow serve the report, so no limit stops them."""
        self.most_calls, self.is_watched, self.roundoff = np.inf, False, roundoff

    def _report(self, callback: Callable[..., Any]) -> None:
        fields = {"x": self.best.copy(), "fun": self.last - self.y, "cost": self.least**2 / 2}
        try:
            if list(inspect.signature(callback).parameters) == ["intermediate_result"]:
                callback(intermediate_result=optimize_result(fields | {"nfev": self.calls}))
            else:
                callback(fields["x"])
        except StopIteration:
            raise RuntimeError("Optimal parameters not found: the callback stopped it.") from None


def _as_numbers(result: Data) -> Array:
    # A Series goes through NumPy, since the general reader of frames is slow for an inner loop.
    return as_real("the result of f", np.asanyarray(result))


def _common_shape(values: Array, y: Floats) -> tuple[int, ...]:
    """One of the two may be broadcast to the other, but a column against a row is a mistake."""
    try:
        shape = np.broadcast_shapes(values.shape, y.shape)
    except ValueError:
        shape = None
    if shape is None or np.prod(shape) != max(values.size, y.size):
        raise ValueError(f"f returns shape {values.shape}, but ydata has shape {y.shape}")
    return shape
