"""`nonlinear`: SciPy iterates, and the linear model at the solution gives the report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._basis.basis import as_points
from .._core import checks, limits, pairs
from .._core.record import frozen
from .._core.table import Table, as_column, is_frame, require_same_index
from .._core.types import Array, Data, Floats
from .._solvers.constraints import as_constraints
from .estimation import Settings
from .fit import Contrast, Fit
from .regression import cluster_codes, finish, fit_sample, warn
from .robust import Cluster, CovType, is_robust, sum_scores, with_scores
from .sample import Sample

# Central differences are good to about u^(2/3), which also limits the rank that they can show.
STEP = limits.U ** (1 / 3)
DIFFERENCE_RANK_TOL = 1e-9
ITERATION: dict[str, Any] = {"x_scale": "jac", "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


@dataclass(frozen=True)
class Model:
    """A function at its fitted parameters. Calling it gives the Jacobian for some inputs."""

    f: Callable[[Any, Floats], Data]
    jac: Callable[[Any, Floats], Data] | None
    theta: Floats
    scale: Floats
    lower: Floats
    upper: Floats

    def values(self, u: Data, theta: Floats) -> Floats:
        return checks.as_real("the result of f", self.f(_inputs(u), theta)).astype(float).ravel()

    def __call__(self, u: Data) -> Floats:
        if self.jac is not None:
            return np.array(
                checks.as_real("the result of jac", self.jac(_inputs(u), self.theta)), float
            )
        columns = []
        for j, step in enumerate(np.diag(STEP * np.maximum(self.scale, abs(self.theta)))):
            a, b = (np.clip(self.theta + s, self.lower, self.upper) for s in (-step, step))
            columns.append((self.values(u, b) - self.values(u, a)) / (b[j] - a[j] or 1))
        return np.column_stack(columns)


def _inputs(u: Data) -> Data:
    return np.asarray(u) if isinstance(u, list) else u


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

    _shown = (*Fit._shown, "converged", "active")  # type: ignore[assignment]

    @property
    def _model(self) -> Model:
        assert isinstance(self._encoder, Model)
        return self._encoder

    @cached_property
    def params(self) -> Floats:
        return frozen(self._model.theta)

    def predict(self, X: Data) -> Floats:
        """Return f(X, params)."""
        return self._model.values(X, self.params.copy())

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y − f(X, params)."""
        return Table("y", y).numbers(0) - self.predict(X)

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

    `scipy.optimize.least_squares` finds a local minimum.

    Parameters
    ----------
    f : callable
    u : any
        The inputs, which are passed to `f`; a list becomes an array.
    y : (m,) array_like
    theta0 : (n,) array_like
        Its sizes also set the steps of finite differences.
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
    from scipy.optimize import least_squares

    robust, start = is_robust(cov_type), as_points("theta0", theta0)
    require_same_index(u=u, y=y, weights=weights)
    observed = checks.as_real("y", as_column("y", y)).astype(np.float64)
    m, n = len(observed), len(start)
    w = checks.as_weights(as_column("weights", weights) if is_frame(weights) else weights, (m,))
    checks.require_finite({"y": observed}, w)
    rows = slice(None) if w is None else w != 0
    root = 1.0 if w is None else np.sqrt(w[rows], dtype=np.float64)
    lower, upper = as_constraints(n, bounds, None, None)[1:3]
    start, scale, free = np.clip(start, lower, upper), np.where(start, abs(start), 1), lower < upper
    model = Model(f, jac, start, scale, lower, upper)
    first = model.values(u, start)
    if first.shape != (m,) or (jac and model(u).shape != (m, n)):
        raise ValueError(f"f must return {m} values, one for each y, and jac shape ({m}, {n})")
    checks.require_finite({"f(u, theta0)": first}, w)
    if len(observed[rows]) < free.sum():
        raise ValueError(f"too few rows: {len(observed[rows])} for {free.sum()} parameters")
    # SciPy's tolerances are partly absolute, so it gets parameters and residuals of size near 1.
    unit = root / (np.abs(root * observed[rows]).max(initial=0) or 1)

    def at(z: Floats) -> Floats:
        theta = start.copy()
        theta[free] = z * scale[free]
        return np.clip(theta, lower, upper)

    def residuals(z: Floats) -> Floats:
        return unit * (model.values(u, at(z)) - observed)[rows]

    def jacobian(z: Floats) -> Floats:
        return (unit * (replace(model, theta=at(z))(u) * scale)[rows][:, free].T).T

    ends = (lower / scale)[free], (upper / scale)[free]
    with np.errstate(all="ignore"):
        result = least_squares(
            residuals, (start / scale)[free], jacobian, ends, **ITERATION, max_nfev=500 * n
        )
    theta, active = at(result.x), np.zeros(n, int)
    with np.errstate(invalid="ignore"):
        near = 1e-10 * scale
        active[free] = (1 * (upper - theta <= near) - (theta - lower <= near))[free]
    model = replace(model, theta=np.choose(active + 1, [lower, theta, upper]))
    if not result.success:
        warn(f"the fit did not converge: {result.message}", RuntimeWarning)

    # The residuals, regressed on the Jacobian, have coefficients of zero and the right errors.
    sample = Sample(model(u), observed - model.values(u, model.theta), w)
    sample.X.names = [f"theta{j}" for j in range(n)]
    design, held = sample.design(None, False), ~free | (active != 0)
    pinned = np.where(held, 0, [[-np.inf], [np.inf]]) if held.any() else None
    rank_tol = None if jac else DIFFERENCE_RANK_TOL
    (part,) = fit_sample(
        design, sample, Settings.of(design, np.zeros(n), bounds=pinned, rank_tol=rank_tol), True
    )
    if robust:
        ids = cluster_codes(cov_type.ids, sample) if isinstance(cov_type, Cluster) else None
        part = with_scores(part, cov_type, sum_scores(part, cov_type, sample, ids))
    values = observed[rows]
    squares = [
        root * (values - np.average(values, weights=root**2 + 0 * values)),
        root * sample.y.numbers(0)[rows],
    ]
    tss, rss = (np.array([np.sum(pairs.scale(r, -part.shift) ** 2)]) for r in squares)
    X = pairs.ldexp(pairs.of(model.theta[:, None]), part.exponents[:n, None] - part.shift)
    part = replace(part, X=X, rss=rss, tss=tss, on_inequality=bool(active.any()))
    fit = finish([part], ["y"], True, cov_type)
    return NonlinearFit(
        fit._parts, ["y"], True, fit.cov_type, False, model, bool(result.success), active
    )
