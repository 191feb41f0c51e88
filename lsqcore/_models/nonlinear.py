"""`nonlinear`: SciPy iterates, and the linear model at the solution gives the report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from .._basis.basis import as_points
from .._core import checks, limits, pairs
from .._core.record import frozen
from .._core.table import as_column, is_frame, require_same_index
from .._core.types import Array, Data, Floats
from .._solvers.constraints import as_constraints
from .._solvers.lstsq import lstsq
from .estimation import Settings
from .fit import Contrast, Fit
from .regression import cluster_codes, finish, fit_sample, warn
from .robust import Cluster, CovType, is_robust, sum_scores, with_scores
from .sample import Sample

# Central differences are good to about u^(2/3), which also limits the rank that they can show.
STEP = limits.U ** (1 / 3)
DIFFERENCE_RANK_TOL = 1e-9
ITERATION: dict[str, Any] = {"x_scale": "jac", "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
# A fit has converged when a Gauss–Newton step would change at most this share of the residual.
SETTLED = 1e-5
RESTARTS = 4


@dataclass(frozen=True)
class Model:
    """A function at some parameters. Calling it gives the Jacobian for some inputs."""

    f: Callable[[Any, Floats], Data]
    jac: Callable[[Any, Floats], Data] | None
    theta: Floats
    lower: Floats
    upper: Floats

    def moved(self, step: Floats) -> Model:
        theta = np.minimum(np.maximum(self.theta + step, self.lower), self.upper)
        return Model(self.f, self.jac, theta, self.lower, self.upper)

    def values(self, u: Data) -> Floats:
        values = self.f(_inputs(u), self.theta.copy())
        return checks.as_real("the result of f", values).astype(float).ravel()

    def __call__(self, u: Data) -> Floats:
        if self.jac is not None:
            J = self.jac(_inputs(u), self.theta.copy())
            return checks.as_real("the result of jac", J).astype(float)
        with np.errstate(all="ignore"):
            middle = self.values(u)
            return np.array([self._slope(u, j, middle) for j in range(len(self.theta))]).T

    def _slope(self, u: Data, j: int, middle: Floats) -> Floats:
        """A central difference, over a step long enough to show and short enough not to bend.

        The size of a parameter says little about that: it may be zero, or a date.
        """
        unit, known = np.eye(len(self.theta))[j], np.isfinite(middle)
        rows = slice(None) if known.all() else known
        size = abs(middle[rows]).max(initial=0)
        h, shrunk = STEP * (abs(self.theta[j]) or 1), False
        for _ in range(24):
            a, b = self.moved(-h * unit), self.moved(h * unit)
            low, high, span = a.values(u), b.values(u), b.theta[j] - a.theta[j]
            if not span:
                break
            change = high - low
            line = low + change * ((self.theta[j] - a.theta[j]) / span)
            rise, bend = (abs(v[rows]).max(initial=0) for v in (change, line - middle))
            noise = 8 * limits.U * size
            if not bend <= STEP * rise + noise and h > 64 * limits.U * abs(self.theta[j]):
                h, shrunk = h / 8, True
            elif rise < STEP / 64 * size and not shrunk and span >= h:
                h *= 64
            else:
                break
        return (high - low) / (span or 1)


def _minimize(
    model: Model, u: Data, residual: Callable[[Model], Floats], weigh: Any
) -> tuple[Model, Array, bool]:
    """The model at a minimum, the sides of its active bounds, and whether it is one.

    SciPy's tolerances are partly absolute, so each run sees steps and residuals of size near 1. Its
    verdict is checked by a Gauss–Newton step, and it starts again if that would still gain.
    """
    free = model.lower < model.upper
    latest: dict[bytes, Floats] = {}

    def slopes(at: Model) -> Floats:
        if (key := at.theta.tobytes()) not in latest:
            latest.clear()
            latest[key] = weigh(at(u))
        return latest[key]

    # An amplitude that starts far too small would let the first step throw all the others out.
    r, J = residual(model), slopes(model)
    with np.errstate(all="ignore"):
        steps = np.nan_to_num((J.T * r).sum(axis=1) / (J * J).sum(axis=0))
        wild = np.diag(steps)[(abs(steps) > 10 * abs(model.theta)) & (model.theta != 0)]
        trials = [model, *map(model.moved, wild)]
        model = trials[np.nanargmin([_norm(residual(trial)) for trial in trials])]
    for attempt in range(RESTARTS + 1):
        r, J = residual(model), slopes(model)
        checks.require_finite({"the Jacobian": J})
        room = model.lower - model.theta, model.upper - model.theta
        step = lstsq(J, r, bounds=room, rank_tol=None if model.jac else DIFFERENCE_RANK_TOL)
        size, gain = _norm(r), _norm((J * step.x).sum(axis=1))
        rounding = (
            64 * limits.U * _norm(abs(weigh(model.values(u))) + abs(J * model.theta).sum(axis=1))
        )
        if gain <= SETTLED * size + rounding and (attempt or not size or not free.any()):
            active = step.active.bounds * free
            theta = np.choose(active + 1, [model.lower, model.moved(step.x).theta, model.upper])
            return replace(model, theta=theta), active, True
        if attempt < RESTARTS:
            lengths = np.array(list(map(_norm, J.T)))
            scale = np.where(lengths, size / np.where(lengths, lengths, 1), abs(model.theta) + 1)
            model = _run(model, residual, slopes, scale, size)
    return model, np.zeros(len(free), int), False


def _run(start: Model, residual: Any, slopes: Any, scale: Floats, size: float) -> Model:
    """Iterate on the steps of the parameters that are not pinned, in units of `scale`."""
    from scipy.optimize import least_squares

    free = start.lower < start.upper
    units = scale[free]

    def at(z: Floats) -> Model:
        step = np.zeros(len(free))
        step[free] = z * units
        return start.moved(step)

    ends: Any = [(end - start.theta)[free] / units for end in (start.lower, start.upper)]

    def scaled(z: Floats) -> Floats:
        return residual(at(z)) / -size

    def jacobian(z: Floats) -> Floats:
        return slopes(at(z))[:, free] * (units / size)

    with np.errstate(all="ignore"):
        result = least_squares(
            scaled, 0 * units, jacobian, ends, max_nfev=100 * len(units), **ITERATION
        )
    return at(result.x)


def _norm(v: Floats) -> float:
    """Unlike NumPy's, this does not overflow."""
    return float(scipy.linalg.norm(v, check_finite=False))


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
        return self._model.values(X)

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y − f(X, params)."""
        require_same_index(X=X, y=y)
        observed, fitted = checks.as_real("y", as_column("y", y)), self.predict(X)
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

    `scipy.optimize.least_squares` finds a local minimum.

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
    require_same_index(u=u, y=y, weights=weights)
    observed = checks.as_real("y", as_column("y", y)).astype(np.float64)
    m, n = len(observed), len(start)
    w = checks.as_weights(as_column("weights", weights) if is_frame(weights) else weights, (m,))
    checks.require_finite({"y": observed}, w)
    rows = slice(None) if w is None else w != 0
    root = 1.0 if w is None else np.sqrt(w[rows], dtype=np.float64)
    lower, upper = as_constraints(n, bounds, None, None)[1:3]
    model, free = Model(f, jac, np.clip(start, lower, upper), lower, upper), lower < upper
    first = model.values(u)
    if first.shape != (m,) or (jac and model(u).shape != (m, n)):
        raise ValueError(f"f must return {m} values, one for each y, and jac shape ({m}, {n})")
    checks.require_finite({"f(u, theta0)": first}, w)
    if len(observed[rows]) < max(1, free.sum()):
        raise ValueError(f"too few rows: {len(observed[rows])} for {free.sum()} parameters")

    def weigh(values: Floats) -> Floats:
        return (values[rows].T * root).T

    model, active, converged = _minimize(model, u, lambda at: weigh(observed - at.values(u)), weigh)
    if not converged:
        warn("the fit did not converge; try another start, or give jac", RuntimeWarning)

    # The residuals, regressed on the Jacobian, have coefficients of zero and the right errors.
    sample = Sample(model(u), observed - model.values(u), w)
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
    return NonlinearFit(fit._parts, ["y"], True, fit.cov_type, False, model, converged, active)
