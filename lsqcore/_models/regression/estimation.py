"""From rows or a summary to estimates."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.capacity import require_room
from ..._core.types import Data, Floats, Indices, Pairs
from ..._data.arrays import as_real
from ..._data.constraints import Constraints, as_constraints
from ..._data.matching import options_by_name
from ..._rows.penalized import Penalty
from ..._rows.rows import NotFinite, Rows
from ..._rows.summary import Summary
from ..._solve.gcv import choose_ridges, identity_summary
from ..._solve.options import Options, Tolerance, tolerance_for
from ..._solve.penalized import require_unconstrained, single_response
from ..._solve.solved import Solved, solve_scaled
from ..._solve.solver import solve
from .geometry import Geometry
from .part import Part
from .penalties import carry_constraints, carry_penalty, read_model_penalty
from .sample import Size

Group = TypeVar("Group")

# What the solver may raise for a penalty or for constraints that are ill-conditioned in one basis.
CARRYING_ERRORS = ValueError, RuntimeError


class Settings(NamedTuple):
    """The options of a fit, for all the columns of a design."""

    options: Options
    constraints: Constraints | None
    reported: bool = True  # whether the fit will be shown, and so needs the total sum of squares
    penalty: Penalty | None = None  # on the reported coefficients, in place of the options' ridge
    gcv: bool = False  # whether the ridge is still to be chosen
    ridge: Any = 0.0  # as the fit will report it

    @staticmethod
    def of(
        design: Design,
        precision: Floats,
        ridge: Data = 0.0,
        bounds: Data = None,
        eq: Data = None,
        ineq: Data = None,
        rank_tol: float | None = None,
        penalty: Data = None,
    ) -> Settings:
        """Penalties and constraints are given for the coefficients after the intercept."""
        require_room(design.n, design.n)
        free, count = design.intercept, design.n - design.intercept
        tolerance = tolerance_for(None, rank_tol)
        if rank_tol is None and np.count_nonzero(precision):
            tolerance = Tolerance(tolerance.relative, design.precision(precision))
        ridge, penalty, gcv = read_model_penalty(design, ridge, penalty)
        constraints = None
        if bounds is not None or eq is not None or ineq is not None:
            _, bounds, eq, ineq = options_by_name(design.names[free:], 0.0, bounds, eq, ineq)
            constraints = as_constraints(count, bounds, eq, ineq).after(free)
            as_real("eq", constraints.N)
        if gcv:
            require_unconstrained(constraints)
        diagonal = None if penalty else _diagonal(design, ridge)
        options = Options(tolerance, diagonal, free=free, slowest=limits.INFERENCE_CONTRACTION)
        return Settings(options, constraints, True, penalty, gcv, 0.0 if ridge is None else ridge)

    def at(self, design: Design, ridge: Any) -> Settings:
        """The same penalty with another ridge, which may be zero."""
        other = self._replace(gcv=False, ridge=ridge, penalty=None)
        if self.penalty is not None and np.any(ridge):
            return other._replace(penalty=self.penalty._replace(ridge=ridge))
        diagonal = _diagonal(design, ridge) if np.any(ridge) else None
        return other._replace(options=self.options._replace(ridge=diagonal))

    def carried(self, design: Design) -> Settings:
        """These settings for the design's own coefficients, if it reports others."""
        if self.ordinary or (M := design.to_reported) is None:
            return self
        free, diagonal = design.intercept, self.options.ridge
        penalty: Penalty | None
        if self.penalty is not None:
            penalty = carry_penalty(self.penalty, M)
        elif diagonal is not None:
            penalty = Penalty(M[free:], diagonal[free:, 0], (1,) * (design.n - free))
        else:
            penalty = Penalty(M[free:], None) if self.gcv else None
        constraints = self.constraints and carry_constraints(self.constraints, M)
        options = self.options._replace(ridge=None)
        return self._replace(options=options, constraints=constraints, penalty=penalty)

    def bare(self) -> Settings:
        """For a fit of which only the coefficients and rss will be used."""
        options = self.options._replace(slowest=limits.SLOWEST_CONTRACTION)
        return Settings(options, self.constraints, False, *self[3:])

    def precise(self) -> Settings:
        """For robust errors, which need the factor in double-double."""
        return Settings(self.options._replace(slowest=0), *self[1:])

    @property
    def ordinary(self) -> bool:
        return self.options.ridge is None and not (self.constraints or self.penalty or self.gcv)

    def seeks_constant(self, design: Design) -> bool:
        """Whether R² depends on the columns spanning a constant, for want of an intercept."""
        return self.reported and self.ordinary and design.n > 0 and not design.intercept

    def has_enough_rows(self, design: Design, size: Size) -> bool:
        return size.n > 0 and (size.n >= design.n or not self.ordinary)


def _diagonal(design: Design, ridge: Any) -> Pairs | None:
    """A ridge on the coefficients after the intercept, as the solver takes it."""
    if ridge is None or design.n == design.intercept:
        return None
    diagonal = pairs.zeros(design.n)
    diagonal[design.intercept :, 0] = ridge
    return diagonal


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

    It does for minimum norm, for a penalty that dwarfs the data, and for active constraints, which
    are exact only there; but not if plain powers lose rank and so fit worse.
    """
    if not (size.n if wide else settings.has_enough_rows(design, size)):
        raise ValueError(
            f"too few rows: {size.n} for {design.n} parameters; use a smaller model or ridge"
        )
    if design.is_plain:
        return attempt(design)
    if settings.ordinary:
        parts = attempt(design)
        if not parts[0].is_settled:
            with suppress(NotFinite):
                return max(attempt(design.plain()), parts, key=lambda parts: parts[0].rank)
        return parts
    try:
        parts = attempt(design)
    except CARRYING_ERRORS:  # If the fault is the problem's own, this raises it again.
        return attempt(design.plain())
    if not all(part.is_settled for part in parts):
        with suppress(*CARRYING_ERRORS):
            powers = attempt(design.plain())
            is_full = all(part.rank == design.n for part in powers)
            if is_full or _objective(powers) <= (1 + limits.FOLD_ERROR) * _objective(parts):
                return powers
    return parts


def _objective(parts: list[Part]) -> float:
    return sum(float(part.objective().sum()) for part in parts)


def estimate(design: Design, source: Rows | Summary, size: Size, settings: Settings) -> list[Part]:
    """Fit every response of a source whose columns are those of the design."""
    if settings.gcv:
        return _estimate_by_gcv(design, source, size, settings)
    carried = settings if design.is_plain else settings.carried(design)
    options, constraints, reported, penalty, _, ridge = carried
    n, responses, centred = design.n, np.arange(source.k), design.intercept > 0
    floor = limits.REFINED_SQUARES if isinstance(source, Rows) else source.error
    penalized = source if penalty is None else penalty.below(source)
    if constraints is None:
        solved = solve_scaled(penalized, options)
        X, exponents, rank = solved.X, solved.exponents, solved.rank
        rss = solved.rss if penalty is None else source.rss(exponents, X)
        scaled = tss = unpenalized = None
        if penalty is not None or options.ridge is not None:
            scaled = _scaled_penalty(options, penalty, exponents[:n])
        if reported and scaled is not None:
            tss = total_squares(design.intercept, source, exponents, floor)
            unpenalized = source.summarize(words=1) if isinstance(source, Rows) else source
            unpenalized = unpenalized.rescaled(exponents)
            is_rough = options.slowest and not unpenalized.precise
            if is_rough and _variances_may_cancel(solved, scaled, unpenalized):
                return estimate(design, source, size, settings.precise())
        geometry = Geometry(solved, scaled, unpenalized)
        part = Part(design, responses, exponents, X, rss, tss, size, geometry, rank, floor)
        part.centred, part.ridge = centred, ridge
        return [part]

    exponents = _summary(penalized).with_penalty(options.ridge)[0].exponents
    summary = _summary(source).rescaled(exponents)
    scaled = _scaled_penalty(options, penalty, exponents[:n])
    solution = solve(penalized, options, constraints, extra="pairs")
    X = pairs.ldexp(vars(solution)["pairs"], exponents[:n, None] - exponents[n:])
    rss = pairs.scale(solution.rss, -2 * exponents[n:])
    # That sum includes the rows of a penalty, and in the user's units it may be out of range.
    if penalty is not None or exponents[n:].any():
        rss = source.rss(exponents, X)
    tss = total_squares(design.intercept, source, exponents, floor)
    unset: Any = None  # Each pattern of tight constraints has its own geometry.
    whole = Part(design, responses, exponents, X, rss, tss, size, unset, solution.rank, floor)
    whole.centred, whole.ridge = centred, ridge
    if (given := settings.constraints) and given is not constraints:
        whole.box = given.lower[:n], given.upper[:n]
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
            geometry=Geometry.restricted(summary, scaled, options.tolerance, rows[tight]),
            on_inequality=bool((tight & (constraints.lower < constraints.upper)).any()),
        )
        parts.append(part)
    return parts


def _variances_may_cancel(solved: Solved, penalty: Pairs, unpenalized: Summary) -> bool:
    """Whether the errors of a penalized fit need more than a float64 summary.

    They are those of H⁻¹GH⁻¹, for H = G + penalty. Rounding G costs them up to uκ⁴ with the κ of
    the fit, and at most uκ² with that of the data alone.
    """
    most = limits.INFERENCE_CONTRACTION / unpenalized.error
    if solved.cond**4 <= most:
        return False
    least = (solved.largest / solved.cond) ** 2
    if penalty.ndim == 2 and (2 * penalty[:, 0] <= least * solved.norms**2).all():
        return False  # So small a penalty leaves κ as it is.
    G = unpenalized.take(np.arange(solved.n), np.arange(0)).matrix()
    _, smallest, largest = native.kernels.factor_pairs(G)
    return not 0 < largest**2 <= most * smallest**2


def _estimate_by_gcv(
    design: Design, source: Rows | Summary, size: Size, settings: Settings
) -> list[Part]:
    """Fit each response at the ridge that GCV chooses for it."""
    penalty, parts = settings.carried(design).penalty, []
    slopes = np.arange(design.n) >= design.intercept
    blocks = [identity_summary(slopes.astype(float))] if penalty is None else penalty.blocks()
    for c, ridges in enumerate(choose_ridges(_summary(source), size.n, blocks)):
        own = settings.at(design, ridges if len(ridges) > 1 else ridges.item())
        (part,) = estimate(design, single_response(source, c), size, own)
        parts.append(replace(part, responses=np.array([c])))
    return parts


def _summary(source: Rows | Summary) -> Summary:
    return source.summarize() if isinstance(source, Rows) else source


def _scaled_penalty(options: Options, penalty: Penalty | None, exponents: Indices) -> Pairs | None:
    """What a penalty adds to the scaled normal matrix: a whole matrix, a diagonal or nothing."""
    if penalty is not None:
        return penalty.normal_matrix(exponents)
    return None if options.ridge is None else pairs.ldexp(options.ridge, -2 * exponents)


def total_squares(
    intercept: int, source: Rows | Summary, exponents: Indices, floor: float
) -> Floats:
    """The rss of the model that has only the intercept, if any; zero where it is rounding."""
    n, summary = source.n, source.known if isinstance(source, Rows) else source
    if summary and summary.precise and summary.squares[:intercept, 0].all():
        summary = summary.rescaled(exponents)
        tss = squares = pairs.of_words(summary.squares[n:])
        if intercept:
            row = pairs.of_words(summary.G[0])
            tss = pairs.multiply_add(-pairs.divide(row[n:], row[0]), row[n:], squares)
        if not np.count_nonzero(tss[:, 0] * limits.U <= summary.error * squares[:, 0]):
            return tss[:, 0]
    solved = solve_scaled(source.take(np.arange(intercept), np.arange(n, n + source.k)), Options())
    fitted = ((solved.X[..., 0] * solved.norms[:, None]) ** 2).sum(axis=0)
    tss = np.where(solved.rss > floor * fitted, solved.rss, 0)
    return pairs.scale(tss, 2 * (solved.exponents[intercept:] - exponents[n:]))
