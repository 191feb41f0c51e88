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
from .._models.nonlinear.model import Function, Model
from ._curve_data import whitening
from ._curve_options import CurveOptions
from ._optimize import optimize_result


class OutOfCalls(Exception):
    """f has been called as often as the user allows."""


class Curve:
    """f and its observations. `fitted` and `y` are both divided by their errors.

    A plain curve needs no more than weights, which the iteration applies more quickly itself.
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
        self.whiten, self.weights = whitening(sigma, len(y))
        self.observed, self.vector_shape = np.ascontiguousarray(y), y.shape
        self.y = self.whiten(self.observed)
        self.is_plain = options.loss is None and (sigma is None or self.weights is not None)

        # Neither function is called twice in a row at the same point.
        self.calls, self.point, self.last = 1, start.tobytes(), first.copy()
        self.jac_calls, self.jac_point, self.last_jac = 0, b"", first

        # The best point is needed only at the limit or by a callback, so the calls leave a trail.
        self.is_watched = options.most_calls < np.inf or options.callback is not None
        self.trail, self.best, self.least = [(self.point, self.last)], start, np.inf
        self.between_reviews = 1 if options.callback else 1 + limits.REVIEWED_VALUES // len(y)
        self.next_review = min(options.most_calls, self.between_reviews)

    def _as_vector(self, values: Array) -> Floats:
        if values.shape != self.shape:
            values = np.broadcast_to(values, self.shape)
        return values.astype(float, copy=False).ravel()

    def model(self, values: Function, derivatives: Function) -> Model:
        return Model(values, derivatives if self.jac else None, None, True, self.roundoff)

    def values(self, _: None, theta: Floats) -> Floats:
        """Those of f, before they are divided by their errors."""
        if (point := theta.tobytes()) == self.point:
            return self.last
        if self.is_watched and self.calls >= self.next_review:
            self._review()
            if self.calls >= self.options.most_calls:
                raise OutOfCalls
        self.calls += 1
        values = self.f(self.x, *self.entries(theta))
        if type(values) is not np.ndarray or values.shape != self.vector_shape:
            values = self._as_vector(_as_numbers(values))
        if self.is_watched:
            self.trail.append((point, values.copy()))
        self.point, self.last = point, values
        return values

    def derivatives(self, _: None, theta: Floats) -> Floats:
        """Those of the `values`."""
        assert self.jac is not None
        if (point := theta.tobytes()) != self.jac_point:
            self.jac_calls += 1
            given = self.jac(self.x, *self.entries(theta))
            J = as_real("the result of jac", given)
            J, shape = J.T if self.options.by_columns else J, (len(self.y), len(theta))
            if J.shape != shape and not (J.shape == shape[:1] and len(theta) == 1):
                raise ValueError(f"jac must give a {shape[0]} × {shape[1]} matrix, not {J.shape}")
            self.jac_point, self.last_jac = point, J.reshape(shape)
        return self.last_jac

    def fitted(self, _: None, theta: Floats) -> Floats:
        return self.whiten(self.values(None, theta))

    def jacobian(self, _: None, theta: Floats) -> Floats:
        return self.whiten(self.derivatives(None, theta))

    def objective(self, _: None, theta: Floats) -> Floats:
        """Values whose squared distance from y is the cost."""
        fitted, loss = self.fitted(None, theta), self.options.loss
        return self.y + loss.roots(fitted - self.y) if loss else fitted

    def objective_jacobian(self, _: None, theta: Floats) -> Floats:
        J, loss = self.jacobian(None, theta), self.options.loss
        return J * loss.slopes(self.fitted(None, theta) - self.y)[:, None] if loss else J

    def size_of(self, residuals: Floats) -> float:
        """The root of the cost."""
        return float(dnrm2(self.options.loss.roots(residuals) if self.options.loss else residuals))

    def end_search(self, roundoff: float) -> None:
        """The calls that follow serve the report, so no limit stops them."""
        if self.is_watched and self.options.callback:
            self._review()
        self.is_watched, self.roundoff = False, roundoff

    def _review(self) -> None:
        """Note the best point of the trail."""
        for point, values in self.trail:
            residuals = self.whiten(values) - self.y
            if (size := self.size_of(residuals)) < self.least:
                is_step = size < self.least * (1 - limits.REPORTED_GAIN) < np.inf
                self.best, self.least = np.frombuffer(point).copy(), size
                if is_step and self.options.callback:
                    self._report(self.options.callback, residuals)
        self.trail.clear()
        self.next_review = min(self.options.most_calls, self.calls + self.between_reviews)

    def _report(self, callback: Callable[..., Any], residuals: Floats) -> None:
        fields = {"x": self.best.copy(), "fun": residuals, "cost": self.least**2 / 2}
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
