"""The minimum of a nonlinear sum of squares. SciPy iterates, and a Gauss–Newton step judges."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from ..._core import limits
from ..._core.record import cached_property
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._solve.lstsq import lstsq
from ..._solve.solution import Solution

# With values rounded to u, central differences over steps of u^(1/3) are good to about u^(2/3).
# They can show singular values down to this many times that.
DIFFERENCE_MARGIN = 43
# A difference that bends less than this is kept if a shorter step makes it no straighter.
NOISY_BEND = 0.1
TOLERANCES: dict[str, Any] = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
ROUGH_TOLERANCES: dict[str, Any] = {"ftol": 1e-13, "xtol": 1e-13, "gtol": 1e-8}
# A fit has converged when a Gauss–Newton step would change at most this share of the residual.
SETTLED = 1e-5
# What forward differences find is the start for central ones within the first share, and needs no
# more of them within the second.
FOUND, ROUGHLY_SETTLED = 1e-2, 3e-8
ITERATIONS = 100  # in one run, for each parameter
RESTARTS = 4


@dataclass(frozen=True)
class Model:
    """A function at some parameters. Calling it gives the Jacobian for some inputs."""

    f: Callable[[Any, Floats], Data]
    jac: Callable[[Any, Floats], Data] | None
    theta: Floats
    lower: Floats
    upper: Floats
    roundoff: float = limits.U  # of the type that f returns

    @property
    def rank_tol(self) -> float | None:
        return None if self.jac else DIFFERENCE_MARGIN * self.roundoff ** (2 / 3)

    def at(self, theta: Floats) -> Model:
        theta = np.minimum(np.maximum(theta, self.lower), self.upper)
        return Model(self.f, self.jac, theta, self.lower, self.upper, self.roundoff)

    def evaluate(self, u: Data, theta: Floats | None = None) -> Array:
        values = self.f(_inputs(u), (self.theta if theta is None else theta).copy())
        return as_real("the result of f", values)

    def values(self, u: Data, theta: Floats | None = None) -> Floats:
        return self.evaluate(u, theta).astype(float).ravel()

    def __call__(self, u: Data, values: Floats | None = None) -> Floats:
        if self.jac is not None:
            J = self.jac(_inputs(u), self.theta.copy())
            return as_real("the result of jac", J).astype(float)
        with np.errstate(all="ignore"):
            middle = self.values(u) if values is None else values
            known = np.isfinite(middle)
            rows = slice(None) if known.all() else known
            J, size = np.empty((len(self.theta), len(middle))), _largest(middle[rows])
            for j, column in enumerate(J):
                np.divide(*self._difference(u, j, middle, rows, size), out=column)
        return J.T

    def _difference(
        self, u: Data, j: int, middle: Floats, rows: Any, size: float
    ) -> tuple[Floats, float]:
        """A central difference and its span: long enough to show, and short enough not to bend.

        The size of a parameter says little about that: it may be zero, or a date.
        """
        a, b, centre = self.theta.copy(), self.theta.copy(), float(self.theta[j])
        step, noise = self.roundoff ** (1 / 3), 8 * self.roundoff * size
        h, shrunk, rough = step * (abs(centre) or 1), False, None
        for _ in range(24):
            a[j], b[j] = max(centre - h, self.lower[j]), min(centre + h, self.upper[j])
            low, change, span = self.values(u, a), self.values(u, b), b[j] - a[j]
            change -= low
            if not span:
                break
            low -= middle
            low += change * ((centre - a[j]) / span)
            rise, bend = _largest(change[rows]), _largest(low[rows])
            if rough and not bend < rough[0] * rise:  # Noise has taken over.
                return rough[1:]
            if not bend <= step * rise + noise and h > 64 * limits.U * abs(centre):
                h, shrunk = h / 8, True
                rough = (bend / rise, change, span) if bend < NOISY_BEND * rise else None
            elif rise < step / 64 * size and not shrunk and span >= h:
                h *= 64
            else:
                break
        return change, span or 1


class Point:
    """The weighted residuals r and Jacobian J of a model, computed when they are needed."""

    def __init__(self, model: Model, u: Data, y: Floats, weigh: Callable[[Floats], Floats]) -> None:
        self.model, self.u, self.y, self.weigh = model, u, y, weigh
        self.values = model.values(u)
        self.r = weigh(y - self.values)
        self.size = float(dnrm2(self.r))

    def at(self, theta: Floats) -> Point:
        if theta.tobytes() == self.model.theta.tobytes():
            return self
        return Point(self.model.at(theta), self.u, self.y, self.weigh)

    @cached_property
    def J(self) -> Floats:
        return self.weigh(self.model(self.u, self.values))

    @cached_property
    def lengths(self) -> Floats:
        return np.array(list(map(dnrm2, self.J.T)))

    @cached_property
    def step(self) -> Solution:
        """That of Gauss and Newton."""
        model = self.model
        checks.require_finite({"the Jacobian": self.J})
        room = model.lower - model.theta, model.upper - model.theta
        bounds = room if np.isfinite(room).any() else None
        return lstsq(self.J, self.r, bounds=bounds, rank_tol=model.rank_tol)

    def is_settled(self, share: float) -> bool:
        gain = dnrm2(np.einsum("ij,j", self.J, self.step.x))
        share = max(share, self.model.rank_tol or 0)
        if gain <= share * self.size:
            return True
        reach = abs(self.weigh(self.values)) + abs(self.J * self.model.theta).sum(axis=1)
        return bool(gain <= share * self.size + 64 * self.model.roundoff * dnrm2(reach))

    def final(self) -> tuple[Model, Array, bool]:
        model = self.model
        active = self.step.active.bounds * (model.lower < model.upper)
        moved = model.at(model.theta + self.step.x).theta
        theta = np.choose(active + 1, [model.lower, moved, model.upper])
        return replace(model, theta=theta), active, True


def minimize(
    model: Model, u: Data, y: Floats, weigh: Callable[[Floats], Floats]
) -> tuple[Model, Array, bool]:
    """The model at a minimum, the sides of its active bounds, and whether it is one."""
    n, free = len(model.theta), model.lower < model.upper
    with np.errstate(all="ignore"):
        point = _tamed(Point(model, u, y, weigh))
        if point.size and not np.isfinite([model.lower, model.upper]).any():
            rough = _run_roughly(point)
            usable = np.isfinite(rough.lengths).all() and rough.size <= point.size
            if usable and rough.step.rank == n and rough.is_settled(FOUND):
                point = rough
                if rough.is_settled(ROUGHLY_SETTLED):
                    return rough.final()
        for attempt in range(RESTARTS + 1):
            if point.is_settled(SETTLED) and (attempt or not point.size or not free.any()):
                return point.final()
            if attempt < RESTARTS:
                point = _run(point)
    return point.model, np.zeros(n, int), False


def _tamed(start: Point) -> Point:
    """An amplitude that starts far too small would let the first step throw all the others out."""
    theta = start.model.theta
    steps = np.einsum("ij,i", start.J, start.r) / start.lengths / start.lengths
    wild = (abs(steps) > 10 * abs(theta)) & (theta != 0)
    trials = [start.at(theta + step) for step in np.diag(steps)[wild]]
    return min([start, *trials], key=lambda point: point.size)


def _run_roughly(start: Point) -> Point:
    """Iterate in MINPACK, which has little overhead but no bounds and only forward differences."""
    from scipy.optimize import leastsq

    model, u, y, weigh = start.model, start.u, start.y, start.weigh
    n = len(model.theta)

    def residuals(theta: Floats) -> Floats:
        return weigh(model.values(u, theta) - y)

    def jacobian(theta: Floats) -> Floats:
        return weigh(model.at(theta)(u))

    theta, *_ = leastsq(
        residuals,
        model.theta,
        Dfun=jacobian if model.jac else None,
        full_output=True,  # It would warn otherwise.
        epsfcn=2 * model.roundoff,
        factor=1,  # The first step is no longer than theta.
        maxfev=ITERATIONS * n * (1 if model.jac else n + 1),
        **ROUGH_TOLERANCES,
    )
    return start.at(theta) if np.isfinite(theta).all() else start


def _run(start: Point) -> Point:
    """Iterate on the parameters that are not pinned.

    SciPy's tolerances are partly absolute, so it is shown steps and residuals of size near 1.
    """
    from scipy.optimize import least_squares

    model, latest, size = start.model, start, start.size
    free = model.lower < model.upper
    units = np.where(start.lengths, size / start.lengths, abs(model.theta) + 1)[free]

    def at(z: Floats) -> Point:
        nonlocal latest
        theta = model.theta.copy()
        theta[free] += z * units
        latest = latest.at(theta)
        return latest

    def residuals(z: Floats) -> Floats:
        return at(z).r / -size

    def jacobian(z: Floats) -> Floats:
        return at(z).J[:, free] * (units / size)

    ends: Any = [(end - model.theta)[free] / units for end in (model.lower, model.upper)]
    most = ITERATIONS * len(units)
    result = least_squares(
        residuals, 0 * units, jacobian, ends, x_scale="jac", max_nfev=most, **TOLERANCES
    )
    return at(result.x)


def _largest(v: Floats) -> float:
    return float(np.maximum.reduce(np.abs(v), initial=0))


def _inputs(u: Data) -> Data:
    return np.asarray(u) if isinstance(u, list) else u
