"""From rows or a summary to estimates."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.capacity import require_room
from ..._core.types import Data, Floats, Indices
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.constraints import Constraints, as_constraints
from ..._data.matching import options_by_name
from ..._rows.rows import NotFinite, Rows
from ..._rows.summary import Summary
from ..._solve.options import Options, Tolerance, tolerance_for
from ..._solve.solved import solve_scaled
from ..._solve.solver import solve
from .geometry import Geometry
from .part import Part
from .sample import Size

Group = TypeVar("Group")


class Settings(NamedTuple):
    """The options of a fit, for all the columns of a design."""

    options: Options
    constraints: Constraints | None
    reported: bool = True  # whether the fit will be shown, and so needs the total sum of squares

    @staticmethod
    def of(
        design: Design,
        precision: Floats,
        ridge: Data = 0.0,
        bounds: Data = None,
        eq: Data = None,
        ineq: Data = None,
        rank_tol: float | None = None,
    ) -> Settings:
        """Ridge and constraints are given for the coefficients after the intercept."""
        require_room(design.n, design.n)
        free, count = design.intercept, design.n - design.intercept
        tolerance = tolerance_for(None, rank_tol)
        if rank_tol is None and np.count_nonzero(precision):
            tolerance = Tolerance(tolerance.relative, design.precision(precision))
        ridge, bounds, eq, ineq = options_by_name(design.names[free:], ridge, bounds, eq, ineq)
        penalty, given = None, checks.as_ridge(ridge, count)
        if given is not None and count:
            penalty = pairs.zeros(design.n)
            penalty[free:, 0] = given
        constraints = None
        if bounds is not None or eq is not None or ineq is not None:
            constraints = as_constraints(count, bounds, eq, ineq).after(free)
            as_real("eq", constraints.N)
        options = Options(tolerance, penalty, free=free, slowest=limits.INFERENCE_CONTRACTION)
        return Settings(options, constraints)

    def bare(self) -> Settings:
        """For a fit of which only the coefficients and rss will be used."""
        return Settings(
            self.options._replace(slowest=limits.SLOWEST_CONTRACTION), self.constraints, False
        )

    def precise(self) -> Settings:
        """For robust errors, which need the factor in double-double."""
        return self._replace(options=self.options._replace(slowest=0))

    @property
    def ordinary(self) -> bool:
        return self.options.ridge is None and self.constraints is None

    def seeks_constant(self, design: Design) -> bool:
        """Whether R² depends on the columns spanning a constant, for want of an intercept."""
        return self.reported and self.ordinary and design.n > 0 and not design.intercept

    def has_enough_rows(self, design: Design, size: Size) -> bool:
        return size.n >= max(design.n if self.ordinary else 1, 1)


def fittable(
    groups: list[tuple[Indices, Group]],
    size: Callable[[Group], Size],
    design: Design,
    settings: Settings,
) -> list[tuple[Indices, Group]]:
    """The groups of responses that have enough rows; if none has, the first, to be refused."""
    if len(groups) == 1:
        return groups
    return [g for g in groups if settings.has_enough_rows(design, size(g[1]))] or groups[:1]


def best_attempt(
    attempt: Callable[[Design], list[Part]],
    design: Design,
    size: Size,
    settings: Settings,
    wide: bool = False,
) -> list[Part]:
    """Fit a design in its well-conditioned form, or in the reported one where that matters.

    It does for ridge and constraints, and for minimum norm, unless plain powers lose rank.
    """
    if not (size.n if wide else settings.has_enough_rows(design, size)):
        raise ValueError(
            f"too few rows: {size.n} for {design.n} parameters; use a smaller model or ridge"
        )
    plain = design.plain()
    parts = attempt(design if settings.ordinary else plain)
    if settings.ordinary and plain is not design and parts[0].rank < design.n:
        with suppress(NotFinite):
            return max(attempt(plain), parts, key=lambda parts: parts[0].rank)
    return parts


def estimate(design: Design, source: Rows | Summary, size: Size, settings: Settings) -> list[Part]:
    """Fit every response of a source whose columns are those of the design."""
    options, constraints, reported = settings
    n, k = design.n, source.k
    floor = limits.REFINED_SQUARES if isinstance(source, Rows) else source.error
    new_part = partial(Part, design, np.arange(k), centred=design.intercept > 0)
    if constraints is None:
        solved = solve_scaled(source, options)
        X, rss, exponents = solved.X, solved.rss, solved.exponents
        apart = reported and options.ridge is not None
        tss = _total_squares(design, source, exponents, floor) if apart else None
        penalty = None if options.ridge is None else pairs.ldexp(options.ridge, -2 * exponents[:n])
        unpenalized = None
        if apart:
            unpenalized = source.summarize(words=1) if isinstance(source, Rows) else source
            unpenalized = unpenalized.rescaled(exponents)
        geometry = Geometry(solved, penalty, unpenalized)
        return [new_part(exponents, X, rss, tss, size, geometry, geometry.rank, floor)]

    summary = source.summarize() if isinstance(source, Rows) else source
    solution = solve(source, options, constraints, extra="pairs")
    exponents = summary.with_penalty(options.ridge)[0].exponents
    X = pairs.ldexp(vars(solution)["pairs"], exponents[:n, None] - exponents[n:])
    rss = pairs.scale(solution.rss, -2 * exponents[n:])
    if exponents[n:].any():  # In the user's units it may be out of range.
        rss = source.rss(exponents, X)
    tss = _total_squares(design, source, exponents, floor)
    whole = new_part(exponents, X, rss, tss, size, None, solution.rank, floor)  # type: ignore[arg-type]
    rows, parts = np.vstack([np.eye(n), constraints.N]), []
    patterns, labels = np.unique(np.asarray(solution._active) != 0, axis=1, return_inverse=True)
    for label, tight in enumerate(patterns.T):
        own = np.flatnonzero(labels == label)
        part = replace(
            whole,
            responses=own,
            exponents=np.append(exponents[:n], exponents[n + own]),
            X=X[:, own].copy(),
            rss=rss[own],
            tss=tss[own],
            geometry=Geometry.restricted(summary, options, rows[tight]),
            on_inequality=bool((tight & (constraints.lower < constraints.upper)).any()),
        )
        parts.append(part)
    return parts


def _total_squares(
    design: Design, source: Rows | Summary, exponents: Indices, floor: float
) -> Floats:
    """The rss of the model that has only the intercept, if any; zero where it is rounding."""
    n, summary = design.n, source.known if isinstance(source, Rows) else source
    if summary and summary.precise and summary.squares[: design.intercept, 0].all():
        summary = summary.rescaled(exponents)
        tss = squares = pairs.of_words(summary.squares[n:])
        if design.intercept:
            row = pairs.of_words(summary.G[0])
            tss = pairs.multiply_add(-pairs.divide(row[n:], row[0]), row[n:], squares)
        if not np.count_nonzero(tss[:, 0] * limits.U <= summary.error * squares[:, 0]):
            return tss[:, 0]
    solved = solve_scaled(
        source.take(np.arange(design.intercept), np.arange(n, n + source.k)), Options()
    )
    fitted = ((solved.X[..., 0] * solved.norms[:, None]) ** 2).sum(axis=0)
    tss = np.where(solved.rss > floor * fitted, solved.rss, 0)
    return pairs.scale(tss, 2 * (solved.exponents[design.intercept :] - exponents[n:]))
