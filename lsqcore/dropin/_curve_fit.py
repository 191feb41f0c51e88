"""SciPy's `curve_fit`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dnrm2

from .._core import limits
from .._core.types import Data, Floats
from .._data import checks
from .._data.arrays import as_real
from .._models.nonlinear.heavy import minimize_relieved
from .._models.nonlinear.model import Model, Problems
from .._solve.lstsq import lstsq
from .._solve.pinv import pinv
from ._curve_data import read_observations
from ._curve_losses import RobustLoss
from ._curve_model import Curve, OutOfCalls
from ._curve_options import read_options
from ._optimize import read_bounds, warn_optimize

Box = tuple[Floats, Floats]


class Minimum(NamedTuple):
    theta: Floats
    size: float  # the root of the cost, as a sum of squares
    R: Floats | None  # the triangle of the Jacobian, if the iteration left one of full rank
    converged: bool  # by the iteration's own test, and not just by SciPy's
    reliefs: Floats | None = None  # a row of the factors that have capped heavy weights


def curve_fit(
    f: Callable[..., Data],
    xdata: Data,
    ydata: Data,
    p0: Data = None,
    sigma: Data = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Data = (-np.inf, np.inf),
    method: str | None = None,
    jac: Callable[..., Data] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> Any:
    """Fit ``ydata ≈ f(xdata, *params)``; return ``popt, pcov`` as `scipy.optimize.curve_fit` does.

    Every `method` runs the iteration of `lsqcore.nonlinear` to the limit of precision, and keeps
    only its own options, results and checks. There is no limit on the calls of f unless you give
    one. If that is reached, the best point is returned provided that it meets `ftol` or `xtol`.

    Raises
    ------
    RuntimeError
        If no minimum is found.
    ValueError
        If the data, or f at `p0`, is not finite, or the options do not go together.

    Warns
    -----
    scipy.optimize.OptimizeWarning
        If the covariance cannot be estimated. It is then infinite.

    Examples
    --------
    >>> from lsqcore.dropin import curve_fit
    >>> popt, pcov = curve_fit(lambda t, a, k: a * np.exp(-k * t), [0, 1, 2], [4, 2, 1])
    >>> popt.round(6)
    array([4.      , 0.693147])
    """
    start, box = _read_start(f, p0, bounds)
    method, n = _read_method(method, jac, box), len(start)
    x, y, errors = read_observations(xdata, ydata, sigma, check_finite, nan_policy)
    derivatives = jac if callable(jac) else None
    options = read_options(kwargs, method, 1 if derivatives else n + 1)
    with np.errstate(all="ignore"):
        curve = Curve(f, derivatives, x, y, errors, start, options)
        m = len(curve.y)
        if method == "lm" and n > m:
            raise TypeError(f"The number of func parameters={n} is more than the {m} data points")
        minimum = _minimize(curve, start, box)
        if options.loss:
            minimum = _past_far_outliers(curve, options.loss, minimum, box)
        factor = _jacobian(curve, minimum, box) if minimum.R is None else minimum.R
        root = _inverse(factor, minimum.R is not None, needs_full_rank=method == "lm")
        if root is not None and not absolute_sigma:
            root = root * (minimum.size / (m - n) ** 0.5) if m > n else None
        pcov = np.full((n, n), np.inf) if root is None else root @ root.T
    if root is None:
        warn_optimize("Covariance of the parameters could not be estimated")
    message = "A minimum was reached." if minimum.converged else "The cost has stopped falling."
    if options.verbose:
        print(f"{message} Calls of f {curve.calls}, cost {minimum.size**2 / 2:.4e}")
    if not full_output:
        return minimum.theta, pcov
    residuals = curve.fitted(None, minimum.theta) - curve.y
    info: dict[str, Any] = {"fvec": residuals, "nfev": curve.calls}
    if method == "lm":
        info |= _minpack_fields(factor, residuals) | ({"njev": curve.jac_calls} if jac else {})
    return minimum.theta, pcov, info, message, 1


def _read_start(f: Callable[..., Data], p0: Data, bounds: Data) -> tuple[Floats, Box]:
    if p0 is None:
        kinds = [parameter.kind for parameter in inspect.signature(f).parameters.values()]
        n = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1
        if n < 1:
            raise ValueError("the signature of f does not show its parameters; give p0")
        lower, upper = read_bounds(bounds, n)
        return np.array(list(map(_inside, lower.tolist(), upper.tolist()))), (lower, upper)
    start = as_real("p0", p0).astype(float).ravel()
    if not len(start):
        raise ValueError("p0 must have at least one parameter")
    checks.require_finite({"p0": start})
    lower, upper = read_bounds(bounds, len(start))
    if np.count_nonzero(outside := (start < lower) | (start > upper)):
        j = np.argmax(outside)
        raise ValueError(f"Initial guess is outside of provided bounds: p0[{j}] is {start[j]}")
    return start, (lower, upper)


def _inside(lower: float, upper: float) -> float:
    """SciPy's start, on which it may depend which minimum a program finds."""
    if lower == -np.inf:
        return 1.0 if upper == np.inf else upper - 1
    return lower + 1 if upper == np.inf else lower / 2 + upper / 2


def _read_method(method: str | None, jac: object, box: Box) -> str:
    checks.require_choice("method", method, (None, "lm", "trf", "dogbox"))
    is_bounded = np.count_nonzero(np.isfinite(box))
    if method == "lm" and is_bounded:
        raise ValueError("method='lm' takes no bounds; leave it out, or use 'trf' or 'dogbox'")
    if not callable(jac):
        checks.require_choice("jac", jac, (None, "2-point", "3-point", "cs"))
    return method or ("trf" if is_bounded else "lm")


def _minimize(curve: Curve, start: Floats, box: Box) -> Minimum:
    options, n = curve.options, len(start)
    if curve.is_plain:
        weights = None if curve.weights is None else curve.weights[None]
        model, rows = curve.model(curve.values, curve.derivatives), (curve.observed[None], weights)
    else:
        model, rows = curve.model(curve.objective, curve.objective_jacobian), (curve.y[None], None)
    problem, R = Problems(*rows, start[None], box[0][None], box[1][None]), np.empty((n, n))
    try:
        minima, reliefs = minimize_relieved(model, None, problem, triangles=R)
    except OutOfCalls:
        theta = curve.best
        reason = f"Number of calls to function has reached maxfev = {options.most_calls}."
    else:
        theta, reason = minima.params[0], "the iteration did not converge; try another p0."
        if minima.converged.item():
            curve.end_search(model.roundoff)
            is_factored = options.loss is None and minima.least_error() > 0
            return Minimum(theta, minima.sizes.item(), R if is_factored else None, True, reliefs)
        if curve.jac:  # It may be wrong, and then no step goes down.
            curve.jac = None
            return _minimize(curve, start, box)

    curve.end_search(model.roundoff)
    model = curve.model(curve.objective, curve.objective_jacobian)
    size = _size_if_stalled(model, curve.y, theta, box, options.tolerance)
    if size is None:
        raise RuntimeError(f"Optimal parameters not found: {reason}")
    return Minimum(theta, size, None, False)


def _past_far_outliers(curve: Curve, loss: RobustLoss, minimum: Minimum, box: Box) -> Minimum:
    """Go on by reweighting if the rounding of one term of the cost hides the others."""
    theta = minimum.theta
    r = curve.fitted(None, theta) - curve.y
    far = abs(r).max() / limits.FAR_OUTLIER
    if far <= loss.scale or far <= np.median(abs(r)):
        return minimum
    model = curve.model(curve.fitted, curve.jacobian)
    for _ in range(limits.FAR_OUTLIER_ROUNDS):
        weights = np.maximum(loss.slope(np.square(r / loss.scale)), 0)
        problem = Problems(curve.y[None], weights[None], theta[None], box[0][None], box[1][None])
        minima = model.minimize(None, problem, resumes=True)
        if not minima.converged.item():
            break
        theta, before = minima.params[0], r
        r = curve.fitted(None, theta) - curve.y
        if np.median(abs(r - before)) <= limits.FAR_OUTLIER_CHANGE * loss.scale:
            break
    return minimum._replace(theta=theta, size=curve.size_of(r))


def _size_if_stalled(
    model: Model, y: Floats, theta: Floats, box: Box, tolerance: float
) -> float | None:
    """‖r‖, if theta is what SciPy counts as a success, such as a kink or the floor of a valley.

    That is so unless some damped step both moves theta and lowers the cost beyond the tolerance.
    """
    values, J = model.linearize(None, theta, box)
    if not np.isfinite(J).all():
        return None
    lengths, size = np.hypot.reduce(J, axis=0, initial=0), dnrm2(y - values)
    units = np.where(lengths, lengths, 1)
    lower, upper = ((end - theta) * units for end in box)
    for damping in np.geomspace(tolerance, 1 / tolerance, limits.STALL_TRIALS):
        step = lstsq(J / units, y - values, ridge=damping, bounds=(lower, upper)).x
        if dnrm2(step) <= tolerance * dnrm2(lengths * theta):
            break
        trial = model.values(None, len(y), np.clip(theta + step / units, *box))
        if dnrm2(y - trial) < size * (1 - tolerance / 2):
            return None
    return float(size)


def _jacobian(curve: Curve, minimum: Minimum, box: Box) -> Floats:
    """The matrix whose normal matrix is the inverse of the covariance."""
    model = curve.model(curve.fitted, curve.jacobian)
    values, J = model.linearize(None, minimum.theta, box, minimum.reliefs)
    if minimum.reliefs is not None:
        J = J * np.sqrt(minimum.reliefs.T)
    if loss := curve.options.loss:
        J = J * np.sqrt(loss.curvature_weights(values - curve.y))[:, None]
    return J


def _inverse(J: Floats, is_triangle: bool, needs_full_rank: bool) -> Floats | None:
    """J⁺, or None if there is no covariance. The rank does not depend on the parameters' units."""
    if is_triangle:
        return scipy.linalg.lapack.dtrtri(J)[0]
    if not np.isfinite(J).all():
        return None
    if needs_full_rank and lstsq(J, np.zeros(len(J))).rank < J.shape[1]:
        return None
    return pinv(J)


def _minpack_fields(factor: Floats, residuals: Floats) -> dict[str, Any]:
    """The pivoted QR factor of the Jacobian, from that or its triangle, in MINPACK's layout."""
    (rows, n), m = factor.shape, len(residuals)
    packed, order, tau, _, _ = scipy.linalg.lapack.dgeqp3(factor)
    fjac, qtf = np.zeros((n, m)), np.zeros(n)
    fjac[:, :rows] = packed.T
    # A triangle is left only by a minimum, where the residuals are orthogonal to the Jacobian.
    if rows == m:
        qtf = scipy.linalg.lapack.dormqr("L", "T", packed, tau, residuals[:, None], 1)[0][:n, 0]
    return {"fjac": fjac, "ipvt": order - 1, "qtf": qtf}
