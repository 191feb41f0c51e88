"""`nonlinear`: the kernels iterate, and the linear model at the solution gives the report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..._basis.basis import as_points
from ..._core.record import cached_property, frozen
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.constraints import as_constraints
from ..._data.distributed import in_memory
from ..._data.labels import is_missing
from ..._data.matching import by_name
from ..._data.table import Table, as_labels, as_real_column, is_plain
from ..regression.fit import Fit
from ..regression.losses import Loss
from ..regression.regress import warn
from ..regression.robust import CovType, cluster_ids, is_robust
from ..regression.sample import Sample
from ..regression.statistics import Contrast
from .heavy import minimize_relieved
from .inputs import as_named, missing_inputs, split_names
from .model import Function, Model, Problems
from .report import Estimate, PartsFromTriangle, parts_from_rows
from .robust import minimize_loss


class NonlinearFit(Fit):
    """A fitted nonlinear model: a `Fit` whose errors are those of the model linearized at `params`.

    Attributes
    ----------
    converged : bool
        Whether a minimum was reached. A plateau, where a parameter has lost its effect, is none.
    active : ndarray of int
        −1 for a parameter on its lower bound, +1 on its upper one, and otherwise 0.
    """

    converged: bool = True
    active: Array = None  # type: ignore[assignment]
    _model: Model = None  # type: ignore[assignment]
    _theta: Floats = None  # type: ignore[assignment]
    _box: tuple[Floats, Floats] = None  # type: ignore[assignment]
    _stderr: Floats | None = None  # if the iteration has found the standard errors

    _shown = (*Fit._shown, "converged", "active")  # type: ignore[assignment]

    def _read(self, X: Data) -> Table:
        _, J = self._model.linearize(self._model.inputs(X), self._theta, self._box)
        return self._design.read(J)

    def _checked(self, table: Table, values: Array) -> Any:
        """Where f is not finite the results are NaN, which is no error."""
        return values

    def _require_plain_inputs(self) -> None:
        raise ValueError("a nonlinear fit is no polynomial or spline; its function is predict")

    def _curve_input(self, X: Data) -> tuple[Table, int] | None:
        table = Table("X", X)
        return (table, 0) if len(table.names) == 1 else None

    @cached_property
    def params(self) -> Floats:
        return frozen(self._theta)

    @cached_property
    def stderr(self) -> Floats:
        return super().stderr if self._stderr is None else self._stderr

    def predict(self, X: Data) -> Floats:
        """Return f(X, params), which is flat unless f, fitted as a vector, now gives a grid."""
        return self._model.predict(X, self._theta.copy())

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y − f(X, params)."""
        X, y = in_memory(X=X, y=y)
        observed, fitted = as_real_column("y", y), self.predict(X).ravel()
        if observed.shape != fitted.shape:
            raise ValueError(f"y must have {len(fitted)} values, not {len(observed)}")
        return observed - fitted

    def _test(self, value: Any, stderr: Any) -> Contrast:
        test = super()._test(value, stderr.reshape(value.shape) if np.ndim(value) > 1 else stderr)
        objection = "tests and intervals do not hold, since the iteration did not converge"
        return test if self.converged else replace(test, _objection=objection)

    def _notes(self) -> list[str]:
        stopped = [name for name, side in zip(self.names, self.active, strict=True) if side]
        return [f"Stopped on a bound: {', '.join(stopped)}."] if stopped else []


def nonlinear(
    f: Function,
    u: Data,
    y: Data,
    theta0: Data,
    *,
    jac: Function | None = None,
    weights: Data = None,
    bounds: Data = None,
    cov_type: CovType = "classical",
    missing: Literal["raise", "drop"] = "raise",
    loss: str | None = None,
    scale: float | None = None,
) -> NonlinearFit:
    """Fit y ≈ f(u, theta), from the start `theta0`.

    A Levenberg–Marquardt iteration finds a local minimum.

    Parameters
    ----------
    f : callable
    u : any
        The inputs, which are passed to `f`; a list becomes an array, and integers become floats
        unless `f` needs them as indices.
    y : (m,) array_like
    theta0 : (n,) array_like or mapping
        Numbers. A mapping, or a pandas Series with text labels, names the parameters, and `f` may
        then index theta by name too.
    jac : callable, optional
        ``jac(u, theta)`` gives the (m, n) derivatives of f. By default, differences. One that
        disagrees with f at the solution raises ValueError.
    weights, bounds, cov_type, missing, loss, scale
        As in `regress`. The bounds are on theta, and a mapping bounds only those that it names.

    Returns
    -------
    NonlinearFit

    Warns
    -----
    RuntimeWarning
        If the iteration does not converge.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> fit = lsq.nonlinear(lambda t, p: p[0] * np.exp(-p[1] * t), t, 3 / 2**t, [1, 1])
    >>> fit.params.round(6), fit.converged
    (array([3.      , 0.693147]), True)
    """
    robust, chosen = is_robust(cov_type), Loss.of(loss, scale, cov_type)
    names, start = split_names(theta0)
    if not len(start := as_points("theta0", start)):
        raise ValueError("theta0 must have at least one parameter")
    u, y, weights, ids = in_memory(u=u, y=y, weights=weights, ids=cluster_ids(cov_type))
    observed, w = _read_observations(u, y, weights, ids, missing)
    m, n = len(observed), len(start)
    box = lower, upper = _read_bounds(bounds, names, n)
    if bounds is not None:
        start = np.clip(start, lower, upper)
    model = Model(f, jac, names, True)
    inputs, first = model.first_call(u, start, m)
    checks.require_finite({"f(u, theta0)": first}, w)
    count = m if w is None else np.count_nonzero(w)
    free = n if bounds is None else np.count_nonzero(lower < upper)
    if count < max(1, int(free)):
        raise ValueError(f"too few rows: {count} for {free} parameters")

    rows = observed[None], None if w is None else w[None]
    problem, R = Problems(*rows, start[None], lower[None], upper[None]), np.empty((n, n))
    reliefs = used = None
    if chosen is None:
        minima, reliefs = minimize_relieved(model, inputs, problem, triangles=R, first=first)
    else:
        minima, found, (pseudo,) = minimize_loss(model, inputs, problem, chosen, triangles=R)
        found.require_scale()
        observed, used = chosen.usable(pseudo, observed, minima.converged[0]), found.scale.item()
    if jac is not None:
        model.require_right_jacobian(inputs, problem, minima)
    theta, size, converged = minima.params[0], minima.sizes.item(), minima.converged.item()
    active = np.zeros(n, int)
    if bounds is not None and converged:
        active += ((theta == upper) & (theta > lower)).astype(int)
        active -= (theta == lower) & (theta < upper)

    estimate = Estimate(theta, names, model.rank_tol, observed, w, chosen, used)
    parts: Any
    is_classical = converged and not robust and cov_type != "known" and count > n
    if is_classical and minima.least_error() > 0:
        parts = PartsFromTriangle(estimate, R, size)
        stderr = minima.errors[0] * (size / (count - n) ** 0.5)
    else:
        values, J = model.linearize(inputs, theta, box, reliefs)
        if reliefs is not None:
            w = reliefs[0] if w is None else reliefs[0] * w
        if not converged:  # It may have ended at the edge of f's domain, where there is no slope.
            J = np.where(np.isfinite(J if w is None else J[w != 0]).all(axis=0), J, 0)
        checks.require_finite({"the Jacobian": J}, w)
        sample = Sample(J, observed - values, w, clusters=ids)
        held = (lower == upper) | (active != 0)
        parts, stderr = parts_from_rows(estimate, sample, held, bool(active.any()), cov_type), None
    if not converged:
        warn("the fit did not converge; try another start, or give jac", RuntimeWarning)
    shared = parts, ["y"], True, str(cov_type), missing == "drop"
    return NonlinearFit(*shared, converged, active, model, theta, box, stderr)


def _read_observations(
    u: Data, y: Data, weights: Data, ids: Data, missing: str
) -> tuple[Floats, Floats | None]:
    """The observations and their weights, which are zero in the rows that are dropped."""
    checks.require_choice("missing", missing, ("raise", "drop"))
    column = y if is_plain(y) and y.ndim == 1 else as_real_column("y", y)
    observed = np.ascontiguousarray(column, float)
    m = len(observed)
    w = checks.as_weights(weights, (m,))
    if missing == "drop":
        absent = np.isnan(observed) | missing_inputs(u, m) | (False if w is None else np.isnan(w))
        if ids is not None:
            absent |= is_missing(as_labels("ids", ids, m)[:])
        w = np.where(absent, 0.0, 1.0 if w is None else w) if absent.any() else w
    checks.require_finite({"y": observed}, w)
    return observed, None if w is None else np.require(w, float, ["C", "A"])


def _read_bounds(bounds: Data, names: tuple[str, ...] | None, n: int) -> tuple[Floats, Floats]:
    if names and isinstance(bounds, tuple | list):
        ends = map(as_named, bounds)
        whole = [dict.fromkeys(names) | {**e} if isinstance(e, Mapping) else e for e in ends]
        bounds = [by_name("bounds", end, names) for end in whole]
    return as_constraints(n, (None, None) if bounds is None else bounds, None, None)[1:3]
