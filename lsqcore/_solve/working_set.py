"""Bounded problems with more columns than rows, without their n × n summary.

At a minimum, at most m variables need lie inside their bounds. A kernel looks for them in float64.
If its result is in doubt, each further round solves for some columns with the others held, and then
brings in those whose gradients most want them to move.
"""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import physical_memory
from .._core.types import Array, Floats, Indices
from .._data.arrays import is_sparse
from .._rows.rows import Rows, cut
from .active_set import solve_constrained, solve_pairs
from .cancellation import gather_cancellable
from .constraints import Constraints
from .factors import lengths
from .options import Options
from .solution import Solution
from .system import System, geometry


def suits(m: int, n: int) -> bool:
    """Whether rounds on some columns are quicker than a summary of all."""
    return n > limits.WORKING_SET_RATIO * m + limits.WORKING_SET_EXTRA


def solve_wide(
    A: Any, b: Array, weights: Array | None, options: Options, constraints: Constraints, x0: Any
) -> Solution:
    (m, n), k = A.shape, b.shape[1]
    roomy = (constraints.lower < 0).all() and (constraints.upper > 0).all()
    if roomy and n > 2 * m and x0 is None:  # The solution of least norm may well fit.
        free = System(A, weights, None, options).solve(b)
        if ((constraints.lower < free.x.T) & (constraints.upper > free.x.T)).all():
            return free

    found = _first_rung(A, b, weights, options, constraints) if x0 is None else None
    todo = np.arange(k) if found is None else np.flatnonzero(np.isnan(found[-1]))
    starts = found[0] if found else x0
    if len(todo) and not suits(m, n):
        return solve_constrained(Rows([A, b], n, weights), options, constraints, starts)
    found = found or [*np.zeros((2, n, k)), np.empty((n, k), np.int8), *np.empty((2, k))]
    scales = Rows([A, b], n, weights).measure() if len(todo) else None
    for c in todo:
        start = (found[0] if starts is None else starts)[:, c]
        values = _solve_one(A, b[:, c], weights, options, constraints, start, scales, n + c)
        for array, value in zip(found, values, strict=True):
            array[..., c] = value
    x, multipliers, active, rss, rel_error = found
    whole = partial(geometry, *copy.deepcopy((A, weights)), options)
    rank, cond, null = (partial(whole, name) for name in ("rank", "cond", "null_space"))
    return Solution(x, rss, rank, rel_error, "working-set", cond, null, multipliers, active)


def _first_rung(
    A: Any, b: Array, weights: Array | None, options: Options, constraints: Constraints
) -> list[Array] | None:
    """The results as `_solve_one` lists them. Where the last is NaN, x is only a guess."""
    (m, n), most = A.shape, limits.MOST_CHUNK_WORK * 4
    copies = 24 * (m + 40) * n  # the bytes that each call takes, with the padding of short columns
    if copies > physical_memory() / 4:
        return None
    A = A.toarray() if is_sparse(A) and not Rows([A], n).sparse else A
    parts = gather_cancellable(
        lambda part: native.kernels.solve_direct_bounded(
            A, b[:, part], weights, options.tolerance, np.inf, most, constraints
        ),
        cut(b.shape[1], 4 * m * (m + 8) * n, unit=1),
        copies < 16 * limits.BUILT_CHUNK_BYTES,
    )
    if not all(parts):
        return None
    names = "x", "_multipliers", "_active", "rss", "rel_error"
    return [np.concatenate([part[name] for part in parts if part], axis=-1) for name in names]


def _solve_one(
    A: Any,
    b: Array,
    weights: Array | None,
    options: Options,
    constraints: Constraints,
    start: Floats,
    scales: Any,
    column: int,
) -> tuple[Any, ...]:
    (m, n), (_, lower, upper) = A.shape, constraints[:3]
    exponents, norms = scales.exponents[np.r_[:n, column]], lengths(scales.squares[:n, 0], None)
    rest, x = np.clip(0, lower, upper), np.clip(start, lower, upper)
    size = max(scales.sizes()[column], -1000)
    chosen: Indices = np.zeros(n, bool)
    X, solution, before = pairs.of(x), None, np.inf
    while True:
        # The gradient is taken with columns of unit length and x of length near 1.
        exponents[n] = max(
            size, np.max(np.frexp(x * norms)[1] + exponents[:n], where=x != 0, initial=-2000)
        )
        scaled = pairs.ldexp(X, exponents[:n] - exponents[n])[:, None]
        descent = Rows([A, b], n, weights).gradient(exponents, scaled, 3)[:n, 0].sum(axis=1)
        noise = limits.WORKING_SET_NOISE * n**0.5
        wish = np.where(np.where(descent > 0, x < upper, x > lower), abs(descent) / norms, 0)
        wanted = np.flatnonzero((wish > noise) & ~chosen)
        if solution is not None and not len(wanted):
            break
        inside = (lower < x) & (x < upper) & (x != rest)
        if solution is None or solution.rss[0] < 0.999 * before:
            chosen = inside  # Without progress none are dropped, so that the rounds end.
        before = np.inf if solution is None else solution.rss[0]
        chosen[wanted[np.argsort(-wish[wanted])[: 2 * m + 8]]] = True
        chosen[0] |= not chosen.any()

        own, held = np.flatnonzero(chosen), pairs.of(np.where(chosen, 0, x))[:, None]
        target = pairs.transpose(Rows([A, b], n).residuals(0 * exponents, held, words=2))
        part = A[:, own].toarray() if is_sparse(A) else A[:, own]
        limited = constraints._replace(
            N=np.empty((0, len(own))), lower=lower[own], upper=upper[own]
        )
        solution, found = solve_pairs(
            Rows([part, target], len(own), weights), options, limited, x[own, None]
        )
        x[own], X = solution.x[:, 0], held[:, 0]
        X[own] = found[:, 0]

    side = np.where((x == upper) & ((descent > 0) | (x > lower)), 1, -1 * (x == lower)).astype(
        np.int8
    )
    multipliers = pairs.scale(
        np.where(descent * side > 0, descent, 0), exponents[:n] + exponents[n]
    )
    sizes = [np.hypot.reduce(scaled[rows, 0, 0] * norms[rows]) for rows in (own, slice(None))]
    error = solution.rel_error[0] if sizes[0] or not sizes[1] else limits.U
    return x, multipliers, side, solution.rss[0], error
