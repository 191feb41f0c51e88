"""The result of `lstsq`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.record import Record, cached_property, frozen
from .._core.types import Array, Floats
from .freedom import find_edf


class Multipliers(Record):
    """Lagrange multipliers, with AᵀW(Ax − b) + ridge·LᵀLx + Cᵀeq + Gᵀineq + bounds = 0.

    Attributes
    ----------
    eq : ndarray
    ineq : ndarray
        Nonnegative.
    bounds : ndarray
        Negative at a lower bound, positive at an upper one.
    """

    eq: Array
    ineq: Floats
    bounds: Floats


class Active(Record):
    """The constraints that hold with equality.

    Attributes
    ----------
    ineq : ndarray of bool
    bounds : ndarray of int
        −1 at the lower bound, +1 at the upper one, and 0 between.
    """

    ineq: Array
    bounds: Array


class Solution(Record):
    """The solution of a least-squares problem.

    With k right-hand sides, `x`, `rss` and `rel_error` have a last axis of length k. For a stack,
    every attribute but `method` has the stack's axes in front. With weights or a ridge for each
    of several right-hand sides, `rank`, `cond`, `edf` and `null_space` have that last axis too.

    Attributes
    ----------
    x : ndarray
        The minimizer; below full rank, the one of least norm, or under constraints any one. If the
        singular values have no gap at the rank, it is the solution of the truncated SVD. It is
        an ordinary array that may be written to; no other attribute changes with it.
    rss : float or ndarray
        The weighted residual sum of squares, without the penalty.
    ridge : float or ndarray
        The ridge that was given, or the one that GCV chose for each problem and right-hand side.
    edf : float or ndarray
        The effective degrees of freedom: the trace of the hat matrix, computed when first asked
        for. It is not defined under constraints, nor kept for a stack with a given ridge.
    rank : int or ndarray
        The rank of A, after weights and penalty, with its columns scaled to unit length. It
        is None for an operator, and for a singular sparse matrix that was solved by iteration.
    cond : float or ndarray
        An estimate of the condition number of the independent columns, scaled likewise.
    rel_error : float or ndarray
        An estimate from above of ‖x − x*‖/‖x*‖ in those scaled coordinates.
    null_space : ndarray
        An orthonormal basis of the null space, of shape (n, n − rank), computed when first asked
        for. For a stack, an object array of such bases.
    multipliers : Multipliers
    active : Active
        Both are empty or zero without constraints.
    method : str
        The route taken. It is a diagnostic, and may change between releases.
    """

    x: Array
    rss: Any
    _rank: Any  # None if the solution did not need it
    rel_error: Any
    method: str
    _cond: Any  # likewise
    _matrix: Any = None  # what finds those two, and the null space; None at a known full rank
    # For the bounds, the equalities and the inequalities, in that order along the axis of x.
    _multipliers: Array | None = None
    _active: Array | None = None
    _equalities: int = 0
    _stack_axes: int = 0
    _route: Any = None  # the name of the plan's row that gave the solution; for a stack, its codes
    _failure: str = ""  # why it is to be raised in a `ConvergenceError`, and not returned
    ridge: Any = 0.0
    _freedom: Any = None  # what finds the edf under a penalty

    _shown = ("x", "rss", "rank", "cond", "rel_error", "method")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "x":
                frozen(value)

    @staticmethod
    def of(fields: dict[str, Any]) -> Solution:
        """Adopt fields that are read-only already but for x, in a tenth of the usual time."""
        solution = object.__new__(Solution)
        object.__setattr__(solution, "__dict__", fields)
        return solution

    @cached_property
    def rank(self) -> Any:
        return frozen(self._matrix.rank) if self._rank is None else self._rank

    @cached_property
    def cond(self) -> Any:
        return frozen(self._matrix.cond) if self._cond is None else self._cond

    @cached_property
    def edf(self) -> Any:
        if self._active is not None:
            raise ValueError("edf is not defined under constraints; regress reports one")
        if self._freedom is not None:
            return frozen(find_edf(self._freedom))
        if np.any(self.ridge) and np.any(self.rank):
            raise ValueError(
                "edf is not kept for a stack, for weights for each response or for a plain SVD; "
                "solve one problem at a time, with method='auto'"
            )
        return None if self.rank is None else frozen(self.rank * 1.0)

    @cached_property
    def null_space(self) -> Array:
        if self._matrix is None:
            return frozen(np.zeros((self.rank, 0), self.x.dtype))
        return frozen(self._matrix.null_space)

    @cached_property
    def multipliers(self) -> Multipliers:
        bounds, eq, ineq = self._split(self._multipliers, float)
        return Multipliers(eq, ineq.real, bounds.real)

    @cached_property
    def active(self) -> Active:
        bounds, _, ineq = self._split(self._active, np.int8)
        return Active(ineq != 0, bounds.astype(int))

    def _split(self, values: Array | None, kind: type) -> list[Array]:
        axis = self._stack_axes
        n = self.x.shape[axis]
        values = np.zeros(self.x.shape, kind) if values is None else values
        return np.split(values, [n, n + self._equalities], axis)

    def replace(self, **changes: Any) -> Solution:
        fields = vars(self).copy()
        for cached in "rank", "cond", "edf", "null_space", "multipliers", "active":
            fields.pop(cached, None)
        for name, value in changes.items():
            fields[name] = value if name == "x" else frozen(value)
        return Solution.of(fields)

    def as_vector(self) -> Solution:
        """Drop the last axis, which has one right-hand side."""
        fields = vars(self).copy()
        for name in ("x", "rss", "rel_error", "_multipliers", "_active"):
            if (array := fields.get(name)) is not None:
                fields[name] = array[..., 0] if array.ndim > 1 else array.item()
        return Solution.of(fields)
