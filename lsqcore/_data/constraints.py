"""Constraints as users give them, checked and brought to one form."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core.types import Array, Data, Floats
from .arrays import as_array, as_matrix, as_real, is_sparse
from .checks import require_finite
from .complex import real_columns, real_matrix
from .frames import is_instance


class InfeasibleError(ValueError):
    """No x satisfies all the constraints."""


class Constraints(NamedTuple):
    """lower ≤ (x, Nx) ≤ upper. The first rows of N are equalities; the rest have no lower end."""

    N: Any  # an array; or a CSR array, if there are only equalities and they came so
    lower: Array
    upper: Array
    equalities: int
    # Whether to free variables by their unscaled gradients, which picks SciPy's among equal minima.
    like_lawson_hanson: bool = False

    @property
    def is_complex(self) -> bool:
        return self.N.dtype.kind == "c"

    def embedded(self) -> Constraints:
        """The constraints on the real and imaginary parts of a complex x."""
        n = self.N.shape[1]
        if self.N.shape[0] > self.equalities or np.isfinite([self.lower[:n], self.upper[:n]]).any():
            raise ValueError("bounds and inequalities are not supported for complex problems")
        eq = real_matrix(self.N), real_columns(self.upper[n:, None])
        return as_constraints(2 * n, None, eq, None, is_transient=True)

    def dense(self) -> Constraints:
        return self._replace(N=self.N.toarray()) if is_sparse(self.N) else self

    def after(self, count: int) -> Constraints:
        """The same constraints, with `count` unconstrained variables in front."""
        N = np.pad(self.N, ((0, 0), (count, 0)))
        lower = np.pad(self.lower, (count, 0), constant_values=-np.inf)
        upper = np.pad(self.upper, (count, 0), constant_values=np.inf)
        return Constraints(N, lower, upper, self.equalities)


_PLAIN = {int, float, type(None)}


def is_box(bounds: Data) -> bool:
    """Whether the bounds are none, or a pair of plain numbers."""
    is_pair = type(bounds) is tuple and len(bounds) == 2
    return bounds is None or (is_pair and _PLAIN.issuperset(map(type, bounds)))


def as_box(n: int, bounds: Data) -> Constraints | None:
    """The constraints for such bounds, which are kept for the next call; or None for others."""
    return _box(n, bounds or (None, None)) if is_box(bounds) else None


@lru_cache(maxsize=16)
def _box(n: int, bounds: tuple[Any, Any]) -> Constraints:
    return _read_bounds(n, bounds)


def nonnegative(n: int) -> Constraints:
    return _box(n, (0, None))


def as_constraints(
    n: int, bounds: Data, eq: Data, ineq: Data, is_transient: bool = False
) -> Constraints:
    """Constraints that are `is_transient`, or not kept, may be sparse or share the user's G."""
    box = as_box(n, bounds) or _read_bounds(n, bounds)
    if eq is None and ineq is None:
        return box
    (C, d), (G, h) = _system("eq", "Cd", eq, n), _system("ineq", "Gh", ineq, n)
    kind = complex if "c" in (C.dtype.kind, d.dtype.kind) else float
    if is_transient and is_sparse(C) and not len(h):
        N = C.astype(kind)
    elif is_transient and not len(d):
        N = np.require(G, kind, ["C", "A"])
    else:
        dense = [M.toarray() if is_sparse(M) else M for M in (C, G)]
        N = np.concatenate(dense, out=np.empty((len(d) + len(h), n), kind), casting="unsafe")
    return Constraints(
        N,
        np.concatenate([box.lower, d, np.full(len(h), -np.inf)], dtype=kind, casting="unsafe"),
        np.concatenate([box.upper, d, h], dtype=kind, casting="unsafe"),
        len(d),
    )


def _read_bounds(n: int, bounds: Data) -> Constraints:
    lo, hi = bound_pair(bounds)
    lo, hi = _bound("lo", lo, n, -np.inf), _bound("hi", hi, n, np.inf)
    for j in np.flatnonzero((lo > hi) | (lo == np.inf) | (hi == -np.inf))[:1]:
        raise InfeasibleError(f"bounds leave no room for x[{j}]: lo is {lo[j]} and hi is {hi[j]}")
    return Constraints(np.empty((0, n)), lo, hi, 0)


def bound_pair(bounds: Data) -> tuple[Data, Data]:
    """The lower and the upper end, not yet checked, of None, a pair or SciPy's `Bounds`."""
    if is_instance(bounds, "scipy.optimize", "Bounds"):
        # SciPy keeps a limit for all the variables as an array of one entry.
        lo, hi = (end[0] if np.shape(end) == (1,) else end for end in (bounds.lb, bounds.ub))
        return lo, hi
    form = "(lo, hi) or a scipy.optimize.Bounds"
    return (None, None) if bounds is None else _two("bounds", form, bounds)


def _two(name: str, form: str, value: Data) -> tuple[Data, Data]:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise ValueError(f"{name} must be a pair {form}")
    return value[0], value[1]


def _bound(name: str, value: Data, n: int, default: float) -> Floats:
    if isinstance(value, list | tuple):
        value = [default if entry is None else entry for entry in value]
    array = as_real(f"bounds: {name}", default if value is None else value).astype(np.float64)
    if array.shape not in ((), (n,), (n, 1)):
        raise ValueError(f"bounds: {name} must be a number or have shape ({n},), not {array.shape}")
    if np.isnan(array).any():
        require_finite({f"bounds: {name}": np.where(np.isnan(array), np.nan, 0)})
    return np.full(n, array.reshape(-1))


def _system(name: str, letters: str, value: Data, n: int) -> tuple[Any, Array]:
    if value is None:
        return np.empty((0, n)), np.empty(0)
    left, right = f"{name}: {letters[0]}", f"{name}: {letters[1]}"
    given = _two(name, "({}, {})".format(*letters), value)
    convert = as_array if name == "eq" else as_real
    M: Any = given[0]
    M = as_matrix(left, M) if name == "eq" and is_sparse(M) else convert(left, M)
    M, v = M if is_sparse(M) else np.atleast_2d(M), convert(right, given[1])
    if M.ndim != 2 or M.shape[1] != n:
        raise ValueError(f"{left} must have shape (p, {n}), not {M.shape}")
    count = M.shape[0]
    if v.shape not in ((), (count,), (count, 1)):
        raise ValueError(f"{right} must be a number or have shape ({count},), not {v.shape}")
    v = np.full(count, v.reshape(-1))
    finite = v if name == "eq" else np.where(v == np.inf, 0, v)  # No limit is a valid limit.
    if not (np.isfinite(M.data if is_sparse(M) else M).all() and np.isfinite(finite).all()):
        require_finite({left: M, right: finite})
    return M, v
