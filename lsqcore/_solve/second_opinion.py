"""Checking a solution under inequalities row by row, and a second attempt if it is in doubt.

The kernels test optimality in norm, with unit columns. If the data leaves some coefficients all but
undetermined, as for bumps in a gap, that test can pass a violated row, and the dual method can stop
at a point that depends on the order of the rows. Such a result must not reach the user.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core import limits
from .._core.types import Array, Floats, Indices, Pairs
from .constraints import Constraints
from .solution import Solution


class NotConverged(RuntimeError):
    """The active-set methods have found no point that can be shown to be the minimizer."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "the active-set method did not converge; if the data leaves some coefficients all but "
            "undetermined, as in a gap, add a small ridge or remove those columns"
        )


class Attempt(NamedTuple):
    """A solution with its scaled pairs, their shifts, and log₂ of the column norms of [A b]."""

    solution: Solution
    X: Pairs
    shift: Indices
    sizes: Floats


def confirmed(attempt: Callable[[Constraints], Attempt], constraints: Constraints) -> Attempt:
    """A feasible solution with a small error bound, or whose rss both orders of the rows reach."""
    if len(constraints.N) == constraints.equalities:
        return attempt(constraints)
    try:
        first = attempt(constraints)
    except NotConverged:
        only = _attempt_reversed(attempt, constraints)
        if not _judge(only, constraints)[1].all():
            raise
        return only
    feasible, keep = _judge(first, constraints)
    if keep.all():
        return first

    second = _attempt_reversed(attempt, constraints)
    second_feasible, replace = _judge(second, constraints)
    rss, other = first.solution.rss, second.solution.rss
    scale = np.minimum(rss, other) + limits.U * np.exp2(2 * first.sizes[len(first.X) :])
    agree = abs(rss - other) <= limits.AGREED_RSS * scale
    keep |= agree & feasible & ~replace
    replace |= agree & second_feasible
    if not (keep | replace).all():
        raise NotConverged
    return _choose(keep, first, second)


def _judge(attempt: Attempt, constraints: Constraints) -> tuple[Array, Array]:
    """For each response, whether it is feasible, and whether its error bound is small as well."""
    feasible = _is_feasible(attempt, constraints)
    return feasible, feasible & (attempt.solution.rel_error <= limits.CERTAIN_ERROR)


def _is_feasible(attempt: Attempt, constraints: Constraints) -> Array:
    """For each response, whether every row holds relative to its own terms.

    A coefficient that should be zero may be noise. It is excused only if it is negligible both in
    the user's units and with unit columns.
    """
    x, n = attempt.solution.x, len(attempt.X)
    with np.errstate(all="ignore"):
        excess = np.einsum("ij,jk->ik", constraints.N, x) - constraints.upper[n:, None]
        rows = np.flatnonzero((excess > 0).any(axis=1))
        norms = np.exp2(attempt.sizes)
        fit = np.maximum((norms[:n, None] * abs(x)).max(axis=0, initial=0), norms[n:])
        largest = np.maximum(abs(x).max(axis=0, initial=0), norms[n:] / norms[:n].max(initial=0))
        noise = limits.NOISE_SHARE * np.fmin(largest, fit / norms[:n, None])
        terms = np.einsum("ij,jk->ik", abs(constraints.N[rows]), abs(x) + noise)
        return ~(excess[rows] > limits.MOST_VIOLATION * terms).any(axis=0)


def _attempt_reversed(
    attempt: Callable[[Constraints], Attempt], constraints: Constraints
) -> Attempt:
    n = constraints.N.shape[1]
    order = np.arange(len(constraints.lower))  # It is its own inverse.
    order[n + constraints.equalities :] = order[n + constraints.equalities :][::-1].copy()
    lower, upper, N = constraints.lower[order], constraints.upper[order], constraints.N
    result = attempt(constraints._replace(N=N[order[n:] - n], lower=lower, upper=upper))
    fields = {name: getattr(result.solution, name)[order] for name in ("_multipliers", "_active")}
    return result._replace(solution=result.solution.replace(**fields))


def _choose(keep: Array, first: Attempt, second: Attempt) -> Attempt:
    """The first attempt for the responses to `keep`, and the second for the others."""
    fields = {
        name: np.where(keep, getattr(first.solution, name), getattr(second.solution, name))
        for name in ("x", "rss", "rel_error", "_multipliers", "_active")
    }
    X, shift = np.where(keep[:, None], first.X, second.X), np.where(keep, first.shift, second.shift)
    return Attempt(first.solution.replace(**fields), X, shift, first.sizes)
