"""`nonlinear`: SciPy iterates, and the linear model at the solution gives the report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._basis.basis import as_points
from ..._core import pairs
from ..._core.record import cached_property, frozen
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.constraints import as_constraints
from ..._data.distributed import in_memory
from ..._data.table import Table, as_real_column
from ..regression.estimation import Settings
from ..regression.fit import Fit
from ..regression.regress import finish, fit_sample, warn
from ..regression.robust import CovType, cluster_ids, is_robust, sum_scores, with_scores
from ..regression.sample import Sample
from ..regression.statistics import Contrast
from .descent import Model, minimize


class NonlinearFit(Fit):
    """A fitted nonlinear model: a `Fit` whose errors are those of the model linearized at `params`.

    Attributes
    ----------
    converged : bool
    active : ndarray of int
        −1 for a parameter on its lower bound, +1 on its upper one, and otherwise 0.
    """

    converged: bool = True
    active: Array = None  # type: ignore[assignment]
    _model: Model = None  # type: ignore[assignment]

    _shown = (*Fit._shown, "converged", "active")  # type: ignore[assignment]

    def _read(self, X: Data) -> Table:
        return self._design.read(self._model(X))

    def _curve_input(self, X: Data) -> tuple[Table, int] | None:
        table = Table("X", X)
        return (table, 0) if len(table.names) == 1 else None

    @cached_property
    def params(self) -> Floats:
        return frozen(self._model.theta)

    def predict(self, X: Data) -> Floats:
        """Return f(X, params)."""
        return self._model.values(X)

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y − f(X, params)."""
        X, y = in_memory(X=X, y=y)
        observed, fitted = as_real_column("y", y), self.predict(X)
        if observed.shape != fitted.shape:
            raise ValueError(f"y must have {len(fitted)} values, not {len(observed)}")
        return observed - fitted

    def _test(self, value: Any, stderr: Any) -> Contrast:
        test = super()._test(value, stderr)
        objection = "tests and intervals do not hold, since the iteration did not converge"
        return test if self.converged else replace(test, _objection=objection)

    def _notes(self) -> list[str]:
        stopped = [name for name, side in zip(self.names, self.active, strict=True) if side]
        return [f"Stopped on a bound: {', '.join(stopped)}."] if stopped else []


def nonlinear(
    f: Callable[[Any, Floats], Data],
    u: Data,
    y: Data,
    theta0: Data,
    *,
    jac: Callable[[Any, Floats], Data] | None = None,
    weights: Data = None,
    bounds: Data = None,
    cov_type: CovType = "classical",
) -> NonlinearFit:
    """Fit y ≈ f(u, theta), from the start `theta0`.

    SciPy's trust-region methods find a local minimum.

    Parameters
    ----------
    f : callable
    u : any
        The inputs, which are passed to `f`; a list becomes an array.
    y : (m,) array_like
    theta0 : (n,) array_like
    jac : callable, optional
        ``jac(u, theta)`` gives the (m, n) derivatives of f. By default, central differences.
    weights, bounds, cov_type
        As in `regress`; the bounds are on theta.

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
    robust, start = is_robust(cov_type), as_points("theta0", theta0)
    if not len(start):
        raise ValueError("theta0 must have at least one parameter")
    u, y, weights, ids = in_memory(u=u, y=y, weights=weights, ids=cluster_ids(cov_type))
    observed = as_real_column("y", y).astype(np.float64)
    m, n = len(observed), len(start)
    w = checks.as_weights(weights, (m,))
    checks.require_finite({"y": observed}, w)
    rows = slice(None) if w is None else w != 0
    root = 1.0 if w is None else np.sqrt(w[rows], dtype=np.float64)
    lower, upper = as_constraints(n, bounds, None, None)[1:3]
    model, free = Model(f, jac, np.clip(start, lower, upper), lower, upper), lower < upper
    first = model.evaluate(u).ravel()
    if first.dtype.char in "ef":
        model = replace(model, roundoff=float(np.finfo(first.dtype).epsneg))
    if first.shape != (m,) or (jac and model(u).shape != (m, n)):
        raise ValueError(f"f must return {m} values, one for each y, and jac shape ({m}, {n})")
    checks.require_finite({"f(u, theta0)": first}, w)
    if len(observed[rows]) < max(1, free.sum()):
        raise ValueError(f"too few rows: {len(observed[rows])} for {free.sum()} parameters")

    def weigh(values: Floats) -> Floats:
        return values if w is None else (values[rows].T * root).T

    model, active, converged = minimize(model, u, observed, weigh)
    if not converged:
        warn("the fit did not converge; try another start, or give jac", RuntimeWarning)

    # The residuals, regressed on the Jacobian, have coefficients of zero and the right errors.
    values = model.values(u)
    sample = Sample(model(u, values), observed - values, w, clusters=ids)
    sample.X.names = [f"theta{j}" for j in range(n)]
    design, held = sample.design(None, False), ~free | (active != 0)
    pinned = np.where(held, 0, [[-np.inf], [np.inf]]) if held.any() else None
    settings = Settings.of(design, np.zeros(n), bounds=pinned, rank_tol=model.rank_tol)
    settings = (settings.precise() if robust else settings)._replace(reported=False)
    (part,) = fit_sample(design, sample, settings, True)
    if robust:
        scores = sum_scores(part, cov_type, sample, sample.cluster_codes())
        part = with_scores(part, cov_type, scores)
    mean = np.average(observed[rows], weights=None if w is None else root**2)
    squares = weigh(observed - mean), weigh(sample.y.numbers(0))
    tss, rss = (np.array([np.sum(pairs.scale(r, -part.shift) ** 2)]) for r in squares)
    X = pairs.ldexp(pairs.of(model.theta[:, None]), part.exponents[:n, None] - part.shift)
    part = replace(part, X=X, rss=rss, tss=tss, centred=True, on_inequality=bool(active.any()))
    fit = finish([part], ["y"], True, cov_type)
    return NonlinearFit(fit._parts, ["y"], True, fit.cov_type, False, converged, active, model)
