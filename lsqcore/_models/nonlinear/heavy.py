"""Rows that get a huge weight, or a huge factor in f, in order to force the curve through them.

Beside such a row, the rounding of f and of its differences hides what the other rows determine. A
weight that is merely large holds the row as well, and hides nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import limits
from ..._core.types import Array, Data, Floats
from .model import Minima, Model, Problems

# Weights are capped at this multiple of their median, if one is beyond the second.
HOLDING_WEIGHT, HEAVY_WEIGHT = 1e13, 1e15
# Capped rows hold if they make up at most this share of the sum of squares. A higher weight would
# then move the fit by about that share of the residuals.
HOLDING_SHARE = 1e-9
# Capped rows leave a narrow, curved valley, in which the iteration can stall. It is then started
# from the minimum under caps that are lower by this factor.
APPROACH_FACTOR = 1e-6


def minimize_relieved(
    model: Model, u: Data, problems: Problems, many: Any = None, **options: Any
) -> tuple[Minima, Floats | None]:
    """The minima, and the factors on the weights that gave them, unless all of those are 1."""
    factors = None if problems.weights is None else _reliefs(problems.weights)
    if factors is not None:
        minima, holds = _minimize_capped(model, u, problems, factors, many, options)
        loose = np.flatnonzero(~holds)
        if len(loose):
            factors[loose] = 1
            again = model.minimize(u, problems.take(loose), many, **options | {"first": None})
            minima.put(loose, again)
        return minima, factors

    minima = model.minimize(u, problems, many, **options)
    if minima.all_converged() and minima.least_error() >= 0:
        return minima, None
    is_regular = minima.converged & (minima.errors >= 0).all(axis=1)
    members = np.flatnonzero(~is_regular & np.isfinite(minima.sizes))
    found = _reliefs_in_f(model, u, problems.take(members), minima.params[members], many)
    if found is None:
        return minima, None
    is_heavy = (found < 1).any(axis=1)
    members, found = members[is_heavy], found[is_heavy]
    own, options = problems.take(members), options | {"first": None}
    again, holds = _minimize_capped(model, u, own, found, many, options)
    minima.put(members[holds], again.take(holds))
    factors = np.ones_like(problems.Y)
    factors[members[holds]] = found[holds]
    return minima, factors


def _reliefs(weights: Floats) -> Floats | None:
    """The factors that cap the heavy weights of each problem, or None if none is heavy."""
    most = weights.max()
    if most / HEAVY_WEIGHT <= (weights.min() or weights.min(where=weights > 0, initial=most)):
        return None
    middle = (weights.shape[1] - 1 + np.count_nonzero(weights == 0, axis=1, keepdims=True)) // 2
    medians = np.take_along_axis(np.sort(weights), middle, axis=1)
    is_heavy = weights.max(axis=1, keepdims=True) / HEAVY_WEIGHT > medians
    if not is_heavy.any():
        return None
    with np.errstate(all="ignore"):
        return np.where(is_heavy, np.minimum(medians / weights * HOLDING_WEIGHT, 1), 1)


def _reliefs_in_f(
    model: Model, u: Data, problems: Problems, points: Floats, many: Any
) -> Floats | None:
    """The same from the rows of the Jacobians. More heavy rows than parameters cannot all hold."""
    (count, m), n = problems.Y.shape, points.shape[1]
    if not count:
        return None
    J = np.zeros((count, n, m))
    there = problems._replace(starts=points)
    model.minimize(u, there, many, slots=count, iterates=False, jacobians=J)
    with np.errstate(all="ignore"):
        sizes = (abs(J) * np.where(points, abs(points), 1)[..., None]).sum(axis=1)
        factors = _reliefs(np.nan_to_num((sizes / sizes.max(axis=1, keepdims=True)) ** 2))
    if factors is None:
        return None
    factors[np.count_nonzero(factors < 1, axis=1) > n] = 1
    return factors if factors.min() < 1 else None


def _minimize_capped(
    model: Model, u: Data, problems: Problems, factors: Floats, many: Any, options: dict[str, Any]
) -> tuple[Minima, Array]:
    """The minima with the weights times the factors, and whether they are those of the problems."""
    Y, is_capped = problems.Y, factors < 1
    weights = factors if problems.weights is None else problems.weights * factors
    capped = problems._replace(weights=weights)
    minima = model.minimize(u, capped, many, **options)
    stuck = np.flatnonzero(~minima.converged & np.isfinite(minima.sizes) & is_capped.any(axis=1))
    if len(stuck):
        own, options = capped.take(stuck), options | {"first": None}
        lighter = weights[stuck] * np.where(is_capped[stuck], APPROACH_FACTOR, 1)
        near = model.minimize(u, own._replace(weights=lighter), many, **options)
        minima.put(stuck, model.minimize(u, own._replace(starts=near.params), many, **options))
    with np.errstate(all="ignore"):
        values = model.rows(u, Y.shape[1], many, minima.params.copy())
        excess = np.maximum(abs(Y - values) - limits.RESPONSE_ROUNDING * abs(Y), 0)
        shares = (np.sqrt(weights) * excess / minima.sizes[:, None]) ** 2
    holds = shares.sum(axis=1, where=is_capped & (excess != 0)) <= HOLDING_SHARE
    return minima, (minima.converged & holds) | ~is_capped.any(axis=1)
