"""`nonlinear_stack`: one curve for each of many rows of observations."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np

from ..._core.record import Record
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.constraints import InfeasibleError, bound_pair
from ..._data.distributed import in_memory
from ..regression.losses import Loss
from .broadcast import Broadcast, DoesNotBroadcast
from .heavy import minimize_relieved
from .inputs import as_named, missing_inputs, split_names
from .model import Function, Minima, Model, Problems
from .robust import minimize_loss

# One call of f gives about this many values, so that its temporaries stay in the cache.
CALL_VALUES = 1 << 15
# On threads the calls are this many times longer, so that less time goes to handing over the GIL.
PARALLEL_CALLS = 4
# A task has the problems of this many calls on one thread, so that slow ones seldom run alone.
TASK_CALLS = 8
# Fewer problems than this are quicker one by one than in calls that have to be checked.
LEAST_BROADCAST = 4


class NonlinearFits(Record):
    """The fits of a stack of curves. Every array starts with the axes of the stack.

    A problem that has not converged has NaN in every number but `n`.

    Attributes
    ----------
    names : tuple of str
    params, stderr : (..., p) ndarray
        A parameter on a bound has an error of 0. Errors are NaN where the parameters are dependent.
    sigma, rss, n, converged : ndarray
    scale : ndarray or None
        That of the loss, if there is one.
    """

    names: tuple[str, ...]
    params: Floats
    stderr: Floats
    sigma: Floats
    rss: Floats
    n: Array
    converged: Array
    scale: Floats | None

    _shown = ("names", "params", "converged")

    def __getitem__(self, name: str) -> Floats:
        """Return the map of one parameter."""
        if name not in self.names:
            raise KeyError(f"{name!r} is not one of the parameters {list(self.names)}")
        return self.params[..., self.names.index(name)]


def nonlinear_stack(
    f: Function,
    u: Data,
    Y: Data,
    theta0: Data,
    *,
    jac: Function | None = None,
    weights: Data = None,
    bounds: Data = None,
    missing: Literal["raise", "drop"] = "raise",
    loss: str | None = None,
    scale: float | None = None,
    progress: bool = False,
    parallel: bool = False,
) -> NonlinearFits:
    """Fit y ≈ f(u, theta) to each y along the last axis of Y, as `nonlinear` would.

    f is called with each ``theta[j]`` of shape (count, 1), so that ordinary NumPy code serves many
    problems at once. A sample of those values is compared with single calls. If they differ, or if
    f does not broadcast, the problems are fitted one by one.

    Parameters
    ----------
    f, u, jac, loss, scale
        As in `nonlinear`. `jac` is called for one problem at a time.
    Y : (..., m) array_like
    theta0 : (p,) or (..., p) array_like, or mapping
        The values of a mapping are numbers, or arrays with an entry for each problem.
    weights : (m,) or (..., m) array_like, optional
    bounds : (lo, hi) or scipy.optimize.Bounds, optional
        Each is None, a number, or like `theta0`.
    missing : {"raise", "drop"}, default "raise"
        "drop" leaves out the points that lack a value, a weight or an input.
    progress : bool, default False
    parallel : bool, default False
        Whether f may be called from several threads at once.

    Returns
    -------
    NonlinearFits
        A problem that fails, or has too few points, has ``converged=False``.

    Examples
    --------
    >>> t = np.arange(5.0)
    >>> Y = [3 / 2**t, 5 / 4**t]
    >>> lsq.nonlinear_stack(lambda t, p: p[0] * p[1] ** -t, t, Y, [1, 1.5]).params.round(9)
    array([[3., 2.],
           [5., 4.]])
    """
    checks.require_choice("missing", missing, ("raise", "drop"))
    chosen = Loss.of(loss, scale)
    u, Y, weights = in_memory(u=u, Y=Y, weights=weights)
    observed = as_real("Y", Y)
    if not observed.ndim or not observed.shape[-1]:
        raise ValueError(f"Y must have shape (..., m) with m at least 1, not {observed.shape}")
    shape, m = observed.shape[:-1], observed.shape[-1]
    names, _ = split_names(theta0)
    starts = np.atleast_1d(_by_parameter("theta0", theta0, names, np.nan))
    if not (n := starts.shape[-1]):
        raise ValueError("theta0 must have at least one parameter")
    w = None if weights is None else _spread("weights", as_real("weights", weights), observed.shape)
    given = (
        observed,
        w,
        _spread("theta0", starts, (*shape, n)),
        *_read_bounds(bounds, names, shape, n),
    )
    absent = missing_inputs(u, m) if missing == "drop" else None
    count = math.prod(shape)
    out: dict[str, Array] = {name: np.full((count, n), np.nan) for name in ("params", "stderr")}
    out |= {name: np.full(count, np.nan) for name in ("sigma", "rss", "scale")}
    out |= {"n": np.zeros(count, int), "converged": np.zeros(count, bool)}
    model, inputs = Model(f, jac, names), u
    per_call = max(1, CALL_VALUES // m)
    slots = per_call * (PARALLEL_CALLS if parallel else 1)
    if count:
        first = _read_problems(given, slice(0, 1), absent)
        with np.errstate(all="ignore"):
            inputs, _ = model.first_call(u, np.clip(first.starts, first.lower, first.upper)[0], m)

    def task(part: slice) -> int:
        problems = _read_problems(given, part, absent)
        own = {name: array[part] for name, array in out.items()}
        _fit_part(model, inputs, problems, chosen, slots, own)
        return part.stop - part.start

    if progress:
        from tqdm.auto import tqdm
    with tqdm(total=count, unit="fit") if progress else nullcontext() as bar:
        report = bar.update if bar is not None else lambda done: None
        run(task, slices(count, per_call * TASK_CALLS), report, parallel)
    results: dict[str, Any] = {k: a.reshape(shape + a.shape[1:]) for k, a in out.items()}
    results["scale"] = results["scale"] if chosen else None
    return NonlinearFits(names or tuple(f"theta{j}" for j in range(n)), **results)


def _fit_part(
    model: Model, u: Data, problems: Problems, loss: Loss | None, slots: int, out: dict[str, Array]
) -> None:
    m = problems.Y.shape[1]
    out["n"][:] = m if problems.weights is None else np.count_nonzero(problems.weights, axis=1)
    enough = out["n"] >= np.maximum((problems.lower < problems.upper).sum(axis=1), 1)
    members = np.flatnonzero(enough & np.isfinite(problems.starts).all(axis=1))
    if not len(members):
        return
    if len(members) < len(enough):
        problems = problems.take(members)

    def attempt(many: Broadcast | None) -> tuple[Minima, Floats]:
        if loss is None:
            minima, _ = minimize_relieved(model, u, problems, many, slots=slots)
            return minima, np.full(len(members), np.nan)
        minima, found, _ = minimize_loss(model, u, problems, loss, many, slots=slots)
        return minima, found.scale

    try:
        minima, scale = attempt(Broadcast(model, u, m) if len(members) >= LEAST_BROADCAST else None)
    except DoesNotBroadcast:
        minima = None
    if minima is None:
        minima, scale = attempt(None)
    if model.jac is not None:
        model.require_right_jacobian(u, problems, minima)
    inside = (problems.lower < minima.params) & (minima.params < problems.upper)
    freedom = out["n"][members] - inside.sum(axis=1)
    with np.errstate(all="ignore"):
        sigma = minima.sizes / np.sqrt(np.where(freedom > 0, freedom, np.nan))
        found = {"params": minima.params, "stderr": minima.errors * sigma[:, None], "sigma": sigma}
        found |= {"rss": minima.sizes**2, "scale": scale, "converged": minima.converged}
    good = np.flatnonzero(minima.converged)
    for name, values in found.items():
        out[name][members[good]] = values.take(good, axis=0)


def _read_problems(given: tuple[Any, ...], part: slice, absent: Array | None) -> Problems:
    """Take some problems out of arrays of any layout. `absent` is None unless gaps are dropped."""
    shape = given[0].shape[:-1]
    places = np.unravel_index(np.arange(part.start, part.stop), shape) if shape else (None,)
    index = part if len(shape) == 1 else places  # A slice needs no copy.
    Y, w, *rest = (None if a is None else np.ascontiguousarray(a[index], float) for a in given)
    assert Y is not None
    if absent is not None:
        gaps = absent | np.isnan(Y) | (False if w is None else np.isnan(w))
        w = np.where(gaps, 0.0, 1.0 if w is None else w) if gaps.any() else w
    if w is not None and not ((w >= 0) & (w < np.inf)).all():
        _refuse("weights", w, ~((w >= 0) & (w < np.inf)), places, "finite and not negative")
    bad = ~np.isfinite(Y) if w is None else ~np.isfinite(Y) & (w != 0)
    if bad.any():
        _refuse("Y", Y, bad, places, 'finite; missing="drop" leaves out NaN')
    return Problems(Y, w, *rest)  # type: ignore[arg-type]


def _refuse(name: str, values: Floats, bad: Array, index: tuple[Any, ...], rule: str) -> None:
    k, i = np.argwhere(bad)[0]
    place = ", ".join(str(j) for j in [*(axis[k] for axis in index if axis is not None), i])
    raise ValueError(f"{name}[{place}] is {values[k, i]}; {name} must be {rule}")


def _by_parameter(name: str, value: Data, names: tuple[str, ...] | None, default: float) -> Array:
    """An array whose last axis has the parameters. A mapping may leave some to the default."""
    if isinstance(value := as_named(value), Mapping):
        if unknown := set(value) - set(names or ()):
            raise ValueError(f"{name} names {unknown.pop()!r}, which is not named in theta0")
        entries = [value.get(key) for key in names or ()]
        columns = [as_real(name, default if entry is None else entry) for entry in entries]
        return np.stack(np.broadcast_arrays(*columns), axis=-1) if columns else np.empty(0)
    if isinstance(value, list | tuple):
        value = [default if entry is None else entry for entry in value]
    return as_real(name, default if value is None else value)


def _spread(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} must have shape {shape[-1:]} or {shape}, not {array.shape}"
        ) from None


def _read_bounds(
    bounds: Data, names: tuple[str, ...] | None, shape: tuple[int, ...], n: int
) -> tuple[Array, Array]:
    if bounds is None:
        ends = np.broadcast_to(np.array([[-np.inf], [np.inf]]), (*shape, 2, n))
        return ends[..., 0, :], ends[..., 1, :]
    bounds = bound_pair(bounds)
    lo = _by_parameter("bounds: lo", bounds[0], names, -np.inf)
    hi = _by_parameter("bounds: hi", bounds[1], names, np.inf)
    spread = _spread("bounds: lo", lo, (*shape, n)), _spread("bounds: hi", hi, (*shape, n))
    if np.isnan(lo).any() or np.isnan(hi).any():
        raise ValueError("bounds must not be NaN")
    if ((lo > hi) | (lo == np.inf) | (hi == -np.inf)).any():
        raise InfeasibleError("bounds leave no room for a parameter")
    return spread
