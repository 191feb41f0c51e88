"""Constrained problems: the active-set kernel on a summary, refined against the rows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.types import Floats, Indices, Pairs
from .._rows.rows import Rows, cut
from .._rows.summary import Summary
from . import rank
from .cancellation import gather_cancellable
from .constraints import Constraints, InfeasibleError
from .factors import Factor, FloatCholesky, PreciseCholesky
from .ladder import floats_pay, solve_summary, unsolvable
from .options import Options
from .second_opinion import Attempt, NotConverged, confirmed
from .solution import Solution, report
from .stiffness import require_visible_rank

INFEASIBLE, UNFINISHED = 1, 2
# The kernels' `ResponseState`.
STATE = np.dtype(
    [*((name, "f8") for name in ("rss", "size", "error", "last_step")), ("wants_pass", "i4")],
    align=True,
)


def solve_constrained(
    source: Rows | Summary, options: Options, constraints: Constraints, x0: Floats | None = None
) -> Solution:
    """Solve for every response, from one summary. `x0` is n × k."""
    return confirmed(partial(_solve, source, options, x0), constraints).solution


def solve_pairs(
    source: Rows | Summary, options: Options, constraints: Constraints, x0: Floats | None = None
) -> tuple[Solution, Pairs]:
    """The same, and x in pairs too."""
    solution, X, shift, _ = confirmed(partial(_solve, source, options, x0), constraints)
    precise, x = pairs.ldexp(X, -shift), solution.x
    return solution, np.where((precise[..., 0] == x)[..., None], precise, pairs.of(x))


def _solve(
    source: Rows | Summary,
    options: Options,
    x0: Floats | None,
    constraints: Constraints,
    lift: Any = 0,
) -> Attempt:
    """Solve with the constraints in their given order. `lift` raises the exponents of b."""
    n, k, variables = source.n, source.k, len(constraints.lower)
    require_room(n, variables)
    rows = source if isinstance(source, Rows) and options.refine and n else None
    summary, penalty, factor = _factor(source, options, rows)
    summary = _cover(summary, constraints)
    if np.count_nonzero(lift):
        summary = summary.rescaled(summary.exponents + np.pad(lift, (n, 0)).astype(np.intc))
    found = n
    if factor is not None and not factor.is_clear(options.tolerance):
        found = len(rank.columns_of_summary(summary, penalty, options))
        if isinstance(source, Rows):
            require_visible_rank(source, found, options.tolerance)
    if found < n and options.method == "cholesky":
        raise unsolvable("cholesky")
    smallest, largest = 0.0, float(n) ** 0.5
    if factor is not None and found == n:
        smallest, largest = factor.smallest, factor.largest
    tolerance = float(np.max(options.tolerance.of_columns(n, largest), initial=0))
    spectrum = smallest, largest, min(tolerance, smallest / 4 or np.inf)

    shift = summary.exponents[:n, None] - summary.exponents[n:]
    X = pairs.zeros(n, k) if x0 is None else pairs.ldexp(pairs.of(x0), shift)
    if x0 is not None:
        X[~(abs(X[..., 0]) < 2.0**limits.RESCALE_BITS)] = 0  # Such a start is of no help.
    states, x, multipliers = np.zeros(k, STATE), np.empty((n, k)), np.empty((variables, k))
    active = np.empty((variables, k), np.int8)
    outcome = X, np.zeros((k, variables), np.int8), states, x, multipliers, active
    squares = pairs.of_words(summary.squares)
    kernel = partial(
        native.kernels.solve_constrained,
        summary,
        squares,
        penalty,
        spectrum,
        constraints,
        outcome,
        [],
    )

    def are_finite() -> Any:
        return np.isfinite(states["rss"] + states["size"] + states["error"])

    def solve(responses: Indices, sums: Floats | None, words: int, warm: bool) -> None:
        work = native.kernels.active_set_work(n, variables)
        parts = cut(len(responses), work, unit=8 if len(responses) > 8 * limits.CHUNKS else 1)
        statuses = gather_cancellable(
            lambda part: kernel(responses[part], sums, words, warm), parts
        )
        if INFEASIBLE in statuses:
            raise InfeasibleError("the constraints contradict each other: no x satisfies them all")
        if UNFINISHED in statuses or (sums is not None and not are_finite().all()):
            raise NotConverged

    solve(np.arange(k), None, 0, x0 is not None)
    if np.count_nonzero(overflowed := ~are_finite()):
        # Constraints can force more together than any one of them does.
        if np.max(lift) > 5 * limits.LIFT_BITS:
            raise ValueError("the solution overflows float64; rescale A or b")
        return _solve(source, options, x0, constraints, lift + limits.LIFT_BITS * overflowed)
    sums, words = np.empty((n + 1, k, 3)), 3 if summary.precise else 2
    while rows is not None and len(todo := np.flatnonzero(states["wants_pass"])):
        columns = np.concatenate([np.arange(n), n + todo])
        sums[:, todo] = rows.take(columns[:n], columns[n:]).gradient(
            summary.exponents[columns], X[:, todo].copy(), words
        )
        solve(todo, sums, words, True)
        words = 3
    if not np.isfinite(x).all():
        raise ValueError("the solution overflows float64; rescale A or b")

    geometry = partial(_unconstrained, summary, options)
    solution = Solution(
        x,
        pairs.scale(states["rss"].copy(), 2 * summary.exponents[n:]),
        found,
        native.kernels.relative_errors(states["error"], states["size"]),
        "active-set",
        largest / smallest if smallest else partial(geometry, "cond"),
        None if found == n else partial(geometry, "null_space"),
        multipliers,
        active,
        constraints.equalities,
    )
    return Attempt(solution, X, shift, summary.sizes())


def solve_one_pass(summary: Summary, options: Options, constraints: Constraints | None) -> Solution:
    if constraints is None:
        return report(solve_summary(summary, options), summary)
    return solve_constrained(summary, options, constraints)


def _factor(
    source: Rows | Summary, options: Options, rows: Rows | None
) -> tuple[Summary, Pairs | None, Factor | None]:
    """The summary, in float64 if refinement can make up for that, and a factor to measure it."""
    if rows is not None and rows.m >= rows.n and floats_pay(rows, 2 * rows.k):
        summary, penalty = rows.summarize(words=1).with_penalty(options.ridge)
        factor = FloatCholesky(summary, penalty)
        if len(factor.kept) == rows.n and factor.contraction < limits.ACTIVE_SET_CONTRACTION:
            return summary, penalty, factor
    summary = source if isinstance(source, Summary) else source.summarize()
    summary, penalty = summary.with_penalty(options.ridge)
    alone = summary if summary.k <= 1 else summary.take(np.arange(summary.n), np.arange(0))
    return summary, penalty, PreciseCholesky(alone, penalty) if summary.n else None


def _cover(summary: Summary, constraints: Constraints) -> Summary:
    """Scale each b by the size that the constraints force on Ax, if that is far from its own."""
    forced = np.minimum(np.maximum(0, constraints.lower), constraints.upper)
    if not np.count_nonzero(forced):
        return summary
    n, sizes = summary.n, summary.sizes()
    columns = np.where(sizes[:n] > -np.inf, sizes[:n], 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = np.max(np.log2(abs(constraints.N)) - columns, axis=1, initial=-np.inf)
        reach = np.log2(abs(forced)) + np.concatenate([columns, -rows])
    most = np.max(reach, where=np.isfinite(reach), initial=-np.inf)
    moved = (most > sizes[n:]) & (abs(most - summary.exponents[n:]) > limits.RESCALE_BITS)
    exponents = summary.exponents.copy()
    exponents[n:][moved] = most if moved.any() else 0
    return summary.rescaled(exponents)


def _unconstrained(summary: Summary, options: Options, attribute: str) -> Any:
    alone = summary.take(np.arange(summary.n), np.arange(0))
    return getattr(solve_one_pass(alone, options, None), attribute)
