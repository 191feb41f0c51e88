"""The user's function, as the compiled iteration calls it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core import limits, native
from ..._core.types import Array, Data, Floats
from ..._data.arrays import as_real
from .inputs import Named, as_inputs
from .probes import measure_roundoff, wrong_column

Function = Callable[[Any, Any], Data]

# A given Jacobian is checked in this many of the problems that are fitted together.
CHECKED_PROBLEMS = 8


class Problems(NamedTuple):
    """Contiguous float64 arrays with a row for each problem."""

    Y: Floats
    weights: Floats | None
    starts: Floats
    lower: Floats
    upper: Floats

    def take(self, rows: Any) -> Problems:
        return Problems(*(None if a is None else a[rows] for a in self))  # type: ignore[arg-type]


class Minima(NamedTuple):
    """Where the iteration ended, with a row for each problem."""

    params: Floats
    errors: Floats  # the standard errors for σ = 1
    sizes: Floats  # the lengths of the weighted residuals
    converged: Array
    noisy: Array  # whether it converged although noise in f spoilt the last differences

    def least_error(self) -> float:
        """It is NaN if any columns are dependent, and zero if a parameter is on a bound."""
        return native.kernels.extremes(self.errors.ravel())[0]

    def all_converged(self) -> bool:
        return np.count_nonzero(self.converged) == len(self.converged)

    def take(self, rows: Array) -> Minima:
        return Minima(*(field[rows] for field in self))

    def put(self, rows: Array, other: Minima) -> None:
        for own, new in zip(self, other, strict=True):
            own[rows] = new


@dataclass(slots=True)
class Model:
    """A function and what its first call has shown about it."""

    f: Function
    jac: Function | None
    names: tuple[str, ...] | None
    learns: bool = False  # whether it serves one problem, whose noise it may then keep
    roundoff: float = limits.U  # of the type that f returns, or as measured
    widens: bool = True  # whether f takes integer inputs as floats
    gives_vector: bool = True  # whether f returned a vector for the inputs of the fit

    @property
    def rank_tol(self) -> float:
        return native.kernels.curve_rank_tol(self.roundoff, self.jac is not None)

    def first_call(self, u: Data, theta: Floats, m: int) -> tuple[Data, Floats]:
        """Learn how f is to be called; return the inputs for it and its values."""
        inputs = as_inputs(u, True)
        try:
            result = self.call(self.f, inputs, theta.copy())
        except (TypeError, IndexError):
            _require_two_arguments(self.f)
            if inputs is u:
                raise
            self.widens, inputs = False, as_inputs(u, False)  # The integers may be indices.
            result = self.call(self.f, inputs, theta.copy())
        values = as_real("the result of f", result)
        self.gives_vector, values = values.ndim == 1, values.ravel()
        if values.dtype.char in "ef":
            self.roundoff = float(np.finfo(values.dtype).epsneg)
        _require_count(values, m)
        return inputs, values.astype(float, copy=False)

    def inputs(self, u: Data) -> Data:
        return as_inputs(u, self.widens)

    def call(self, function: Function, u: Data, theta: Floats) -> Data:
        if self.names is None:
            return function(u, theta)
        named = theta.view(Named)
        named.names = self.names
        return function(u, named)

    def values(self, u: Data, m: int | None, theta: Floats) -> Floats:
        """f as a contiguous float64 vector, of m values unless that is None."""
        return _as_vector(m, self.call(self.f, u, theta))

    def predict(self, u: Data, theta: Floats) -> Floats:
        values = as_real("the result of f", self.call(self.f, self.inputs(u), theta)).astype(float)
        is_grid = self.gives_vector and values.ndim > 1 and values.shape[1:] != (1,)
        return values if is_grid else values.ravel()

    def columns(self, u: Data, m: int, theta: Floats) -> Floats:
        """The transpose of the user's Jacobian."""
        assert self.jac is not None
        J = as_real("the result of jac", self.call(self.jac, u, theta))
        if J.shape != (m, len(theta)):
            raise ValueError(f"jac must return shape ({m}, {len(theta)}), not {J.shape}")
        return np.ascontiguousarray(J.T, float)

    def minimize(
        self,
        u: Data,
        problems: Problems,
        many: Any = None,
        roundoffs: Floats | None = None,
        **options: Any,
    ) -> Minima:
        """Run the iteration. `many` evaluates several points at once, if f can do that.

        Where it fails or meets noise, f may be coarser than its type shows. That is measured and
        allowed for, and written to the problem's entry of `roundoffs`.
        """
        minima = self._iterate(u, problems, many, self.roundoff, options)
        is_clean = minima.all_converged() and not np.count_nonzero(minima.noisy)
        if is_clean or "jacobians" in options:
            return minima
        iterates = options.get("iterates", True)
        failed = ~minima.converged if iterates else np.isnan(minima.errors).any(axis=1)
        members = np.flatnonzero((failed | minima.noisy) & np.isfinite(minima.sizes))
        if not len(members):
            return minima
        own, evaluate = problems.take(members), partial(self.rows, u, problems.Y.shape[1], many)
        with np.errstate(all="ignore"):
            levels = measure_roundoff(
                evaluate, minima.params[members], own.lower, own.upper, own.weights
            )
        for level in np.unique(levels[levels > 4 * self.roundoff]).tolist():
            group = members[levels == level]
            own = problems.take(group)
            own = own._replace(
                starts=np.where(minima.noisy[group, None], minima.params[group], own.starts)
            )
            R = np.empty_like(options["triangles"]) if "triangles" in options else None
            again = self._iterate(u, own, many, level, options | {"first": None, "triangles": R})
            # Dependent columns could be an effect of the coarser differences, so they do not count.
            mended = (again.converged | (not iterates)) & np.isfinite(again.errors).all(axis=1)
            minima.put(group[mended], again.take(mended))
            if roundoffs is not None:
                roundoffs[group[mended]] = level
            if R is not None and mended.all():  # Only a single problem has a triangle.
                options["triangles"][:] = R
            if self.learns and mended.all():
                self.roundoff = level
        return minima

    def require_right_jacobian(self, u: Data, problems: Problems, minima: Minima) -> None:
        """Compare `jac` with differences of f where a sample of the problems have ended."""
        m, ended = problems.Y.shape[1], np.flatnonzero(np.isfinite(minima.sizes))
        for k in ended[:: len(ended) // CHECKED_PROBLEMS + 1]:
            theta, box = minima.params[k], (problems.lower[k], problems.upper[k])
            rows = np.ones(m, bool) if problems.weights is None else problems.weights[k] != 0
            with np.errstate(all="ignore"):
                columns = self.columns(u, m, theta.copy()).copy()
                j = wrong_column(partial(self.values, u, m), columns, rows, theta, box)
            if j is not None:
                name = f"theta[{self.names[j] if self.names else j!r}]"
                raise ValueError(
                    f"jac is not the derivative of f: its column for {name} disagrees with "
                    f"differences of f at theta = {theta.tolist()}; correct jac, or leave it out"
                )

    def rows(self, u: Data, m: int, many: Any, points: Floats) -> Floats:
        """The values of f at each of the points."""
        if many is not None and len(points) > 1:
            return np.array(many(points))
        return np.array([self.values(u, m, theta) for theta in points])

    def _iterate(
        self, u: Data, problems: Problems, many: Any, roundoff: float, options: dict[str, Any]
    ) -> Minima:
        m = problems.Y.shape[1]
        one = partial(self.f, u) if self.names is None else partial(self.call, self.f, u)
        calls = one, partial(_as_vector, m), many, self.jac and partial(self.columns, u, m)
        arguments: Any = *calls, *problems, roundoff
        with np.errstate(all="ignore"):
            found = native.kernels.fit_curves(*arguments, **options)
        return Minima(*found)

    def linearize(
        self, u: Data, theta: Floats, box: tuple[Floats, Floats], reliefs: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The values and the Jacobian, which is NaN in the rows where they are not finite.

        `reliefs` is a row of weights that keep huge values from hiding the slopes of the others.
        """
        with np.errstate(all="ignore"):
            values = self.values(u, None, theta.copy())
        known = np.isfinite(values)
        J = np.zeros((len(theta), len(values)))
        weights = None if known.all() else known[None].astype(float)
        if reliefs is not None:
            weights = reliefs * known
        problem = Problems(values[None], weights, theta[None], box[0][None], box[1][None])
        if known.any():
            self.minimize(u, problem, iterates=False, jacobians=J)
        J[:, ~known] = np.nan
        return values, (J if reliefs is None else J / np.sqrt(reliefs)).T


def _as_vector(m: int | None, result: Data) -> Floats:
    """A new array, since f may use its own again."""
    values = as_real("the result of f", result).astype(float).ravel()
    if m is not None:
        _require_count(values, m)
    return values


def _require_count(values: Array, m: int) -> None:
    if values.size != m:
        raise ValueError(f"f must return {m} values, one for each y, not {values.size}")


def _require_two_arguments(f: Function) -> None:
    """Explain a function in the style of SciPy's `curve_fit`."""
    try:
        arguments = inspect.signature(f).parameters.values()
    except ValueError:
        return
    first, *rest = [
        "*" * (a.kind is a.VAR_POSITIONAL) + a.name
        for a in arguments
        if a.kind is not a.VAR_KEYWORD and a.default is a.empty
    ] or ["u"]
    if len(rest) > 1 or any(name.startswith("*") for name in rest):
        raise TypeError(
            f"f is called as f({first}, theta), with all the parameters in one array, but it takes "
            f"({', '.join([first, *rest])}); pass lambda {first}, theta: f({first}, *theta)"
        ) from None
