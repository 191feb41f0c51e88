"""The ladder for tall problems: the cheapest factor that can reach the last digit."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.threads import spare_threads
from .._core.types import Floats, Indices, Pairs
from .._rows.rows import NotFinite, Rows
from .._rows.summary import Summary
from . import forecast, rank
from .dependence import Dependence, misfit
from .factors import Factor, FloatCholesky, Householder, PreciseCholesky, Singular, lengths
from .options import Options
from .refinement import Estimate, first_estimate, from_rotated, refine
from .stiffness import require_visible_rank
from .truncation import Truncation


@dataclass(frozen=True, eq=False)
class Solved:
    """A factored matrix and the solutions for its k responses, all in scaled terms.

    Below full rank the problem is reduced to as many unknowns as the rank. With a `Dependence` they
    belong to the kept columns. With a `Truncation` they belong to combinations of all the columns,
    which take the place of the kept ones in `factor` and `basic`.
    """

    exponents: Indices  # of the columns of [A b]
    norms: Floats  # of the scaled columns of A
    kept: Indices
    factor: Factor | None  # of the kept columns, if there are any
    penalty: Pairs | None  # of the kept columns, or of all under a truncation
    dependence: Dependence | Truncation | None
    basic: Estimate  # the solutions that use the kept columns alone

    @property
    def n(self) -> int:
        return len(self.norms)

    def expand(self, basic: Pairs) -> Pairs:
        """Solutions of minimum norm, from solutions on the kept columns."""
        if self.factor is None:
            return pairs.zeros(self.n, basic.shape[1])
        return basic if self.dependence is None else self.dependence.minimum_norm(basic)

    def minimum_norm(self, source: Rows | Summary) -> tuple[Pairs, Floats]:
        """The solutions and their rss, which is measured again if near-dependence could move it."""
        X, rss = self.expand(self.basic.X), self.basic.rss
        if self.dependence is not None and X.size and self.dependence.moves_fit(X, rss):
            rss = source.rss(self.exponents, X)
        return X, rss

    def triangle(self) -> Floats:
        """In float64 and the user's units, rank × n, with the singular values of the matrix."""
        factor, dependence = self.factor, self.dependence
        if factor is None:
            return np.zeros((0, self.n))
        T = factor.scaled_triangle() if dependence is None else dependence.triangle(factor)
        return pairs.scale(T, self.exponents[: self.n])

    def error(self, size: Floats) -> Floats:
        """A bound on ‖x − x*‖ with unit columns, for expanded solutions of norm `size`."""
        if self.factor is None:
            return np.zeros_like(size)
        if self.dependence is None:
            return self.basic.error / self.factor.smallest
        return self.dependence.error_bound(self.factor, self.basic, size)

    def again(self, rows: Rows) -> Solved:
        """Solve for the responses of `rows`, whose A is the one that was factored."""
        responses, factor = np.arange(self.n, self.n + rows.k), self.factor
        if isinstance(self.dependence, Truncation) and factor is not None:
            scales = rows.take(np.arange(0), responses).summarize().exponents
            exponents = np.concatenate([self.exponents[: self.n], scales])
            basic = self.dependence.solve(factor, rows, exponents, self.penalty)
            return replace(self, exponents=exponents, basic=basic)
        own, r, k = self.exponents[self.kept], len(self.kept), rows.k
        if isinstance(factor, PreciseCholesky) and 0 < k <= r and not (rows.sparse or rows.noise):
            # With b first, the pass that measures it also gives AᵀWb.
            summary = rows.take(responses, self.kept).summarize()
            scales = summary.exponents[:k]
            G = summary.rescaled(np.concatenate([scales, own])).matrix()
            Z = factor.substitute(G[:, k:].swapaxes(0, 1), True)
            error = native.kernels.summary_error(r)
            basic = from_rotated(factor, Z, np.diagonal(G).T.copy(), self.penalty, error)
        else:
            summary = rows.take(np.arange(0), responses).summarize()
            scales, basic = summary.exponents, Estimate.of(pairs.zeros(r, k), summary.squares[:, 0])
        if factor is not None and not basic.final:
            kept = rows.take(self.kept, responses)
            basic = refine(basic, factor, kept, np.concatenate([own, scales]), self.penalty)
        return replace(
            self, exponents=np.concatenate([self.exponents[: self.n], scales]), basic=basic
        )


def solve_rows(rows: Rows, options: Options, responses: int | None = None) -> Solved:
    """Solve a problem whose rows can be read again.

    `responses` is the number that the factor will be used for, if that is not `rows.k`.
    """
    solved = solve_as_weighted(rows, options, responses)
    if solved.dependence is not None:
        distance = float(np.hypot.reduce(solved.dependence.misfit))
        require_visible_rank(rows, len(solved.kept), options.tolerance, distance)
    return solved


def solve_as_weighted(rows: Rows, options: Options, responses: int | None = None) -> Solved:
    """The same, accepting a rank that the weights have lowered, for weights that are our own."""
    require_room(rows.n, rows.n + rows.k)
    if options.method in ("qr", "svd") and rows.n:
        qr, penalty = _orthogonalize(rows, options)
        if rank.has_full_rank(qr, options.tolerance):
            return (_full_rank if options.refine else _plain)(qr, qr.scales, penalty, rows)
        if options.method == "qr" or not options.refine:
            raise unsolvable(options.method)
        return solve_summary(rows.summarize(), options, rows)

    named = options.method == "cholesky"
    if rows.n and (named or (options.refine and options.slowest and floats_pay(rows, responses))):
        # For a broad matrix, QR is quicker than a precise summary, and enough for a truncated SVD.
        broad = rows.n > limits.NARROW_QR_COLUMNS and not rows.noise
        qr_pays = broad and not (named or _needs_precise_factor(options))
        if qr_pays and options.ridge is None and forecast.sample_falls_steadily(rows):
            return _solve_by_reflections(rows, options)
        summary, penalty = rows.summarize(words=1).with_penalty(options.ridge)
        factor = FloatCholesky(summary, penalty, lapack=named)
        if not options.refine:
            plain = factor.cond < limits.PLAIN_CHOLESKY_COND
            if not (plain and rank.has_full_rank(factor, options.tolerance)):
                raise unsolvable("cholesky", "too ill-conditioned for float64 normal equations")
            return _plain(factor, summary, penalty, rows)
        if solved := _refine_floats(factor, summary, penalty, options, rows):
            return solved
        if qr_pays and forecast.falls_steadily(factor, limits.KEPT_SHARE * rows.n, rows.k):
            del factor, summary
            return _solve_by_reflections(rows, options)
        del factor, summary
    return solve_summary(rows.summarize(), options, rows if options.refine else None)


def _orthogonalize(rows: Rows, options: Options) -> tuple[Householder, Pairs | None]:
    kind = Householder if options.method == "qr" else Singular
    if options.ridge is None and kind.narrow(rows):
        with suppress(NotFinite):  # Most data needs no scaling, and so no pass to measure it.
            return kind(rows, None), None
    scales, penalty = rows.measure().with_penalty(options.ridge)
    return kind(rows, scales, penalty), penalty


def _refine_floats(
    factor: FloatCholesky, summary: Summary, penalty: Pairs | None, options: Options, rows: Rows
) -> Solved | None:
    """The solution from a float64 factor, if refinement bears it out."""
    kept, tolerance = factor.kept, options.tolerance
    if not factor.contraction < options.slowest:
        return None
    solved: Solved | None
    if len(kept) == rows.n:
        if not rank.has_full_rank(factor, tolerance):
            return None
        solved = _full_rank(factor, summary, penalty, rows)
    else:
        few = rows.n - len(kept) <= limits.FLOAT_DROPPED_SHARE * rows.n
        if not (few and penalty is None and factor.is_clear(tolerance)):
            return None
        solved = _solve_on_columns(kept, summary, None, options, rows, factor)
        if solved is None:
            return None
        assert solved.dependence is not None
        if np.hypot.reduce(solved.dependence.misfit) > tolerance.of_columns(rows.n, 1.0).min():
            return None
    settled = solved.basic.error <= limits.U * factor.smallest * solved.basic.size
    return solved if settled.all() else None


def _solve_by_reflections(rows: Rows, options: Options) -> Solved:
    """Find the rank by Householder QR in float64, which is all that a truncated SVD needs."""
    scales, penalty = rows.measure().with_penalty(options.ridge)
    if penalty is None and rows.m <= limits.DIRECT_PIVOTING_RATIO * rows.n:
        pivoted = rank.Pivoted.of_rows(rows, scales, options.free)
    else:
        qr = Householder(rows, scales, penalty)
        if qr.is_clear(options.tolerance) and qr.contraction < options.slowest:
            return _full_rank(qr, scales, penalty, rows)
        pivoted = rank.Pivoted.of_matrix(qr.triangle, qr.norms, options.free)
    choice = rank.choose_columns(pivoted, options)
    if len(choice.kept) == rows.n:
        return solve_summary(rows.summarize(), options, rows)
    return solve_deficient(pivoted, choice, scales, penalty, options, rows)


def solve_summary(summary: Summary, options: Options, rows: Rows | None = None) -> Solved:
    """Solve from a double-double summary, and refine against the rows if they are at hand."""
    summary, penalty = summary.with_penalty(options.ridge)
    if not summary.n:
        return solve_without_columns(summary, summary.n, penalty)
    factor = PreciseCholesky(summary, penalty)
    if factor.is_clear(options.tolerance):
        return _full_rank(factor, summary, penalty, rows)
    pivoted = rank.Pivoted.of_summary(summary, penalty)
    choice = rank.choose_columns(pivoted, options)
    if len(choice.kept) == summary.n:
        return _full_rank(factor, summary, penalty, rows)
    if options.method == "cholesky":
        raise unsolvable("cholesky")
    del factor
    return solve_deficient(pivoted, choice, summary, penalty, options, rows)


def solve_without_columns(summary: Summary, n: int, penalty: Pairs | None) -> Solved:
    """Solve a problem of rank 0 that has n columns. Only the summary's squares are used."""
    nothing = Estimate.of(pairs.zeros(0, len(summary.squares) - n), summary.squares[n:, 0])
    norms = lengths(summary.squares[:n, 0], penalty)
    return Solved(summary.exponents, norms, np.arange(0), None, None, None, nothing)


def solve_deficient(
    pivoted: rank.Pivoted,
    choice: rank.Choice,
    summary: Summary,
    penalty: Pairs | None,
    options: Options,
    rows: Rows | None,
) -> Solved:
    """Solve below full rank: by relations between columns across a gap, or else by truncation.

    If there are `rows`, the summary need only have their squares and exponents.
    """
    n, kept, exponents = len(pivoted.order), choice.kept, summary.exponents
    if not len(kept):
        return solve_without_columns(summary, n, penalty)
    if choice.has_gap and (solved := _solve_on_columns(kept, summary, penalty, options, rows)):
        return solved
    truncation = Truncation(pivoted, len(kept), choice.largest, exponents[:n], options)
    k = len(exponents) - n
    if 0 < limits.SEMINORMAL_PASSES * k < len(kept) and not _needs_precise_factor(options):
        factor = truncation.float_factor()
    else:
        factor = truncation.precise_factor(summary if summary.n or not rows else rows, penalty)
    basic = truncation.solve(factor, rows or summary, exponents, penalty)
    return Solved(exponents, pivoted.norms, kept, factor, penalty, truncation, basic)


def _needs_precise_factor(options: Options) -> bool:
    """Whether the factor will give standard errors, or serve later responses."""
    return options.slowest <= limits.INFERENCE_CONTRACTION


def _solve_on_columns(
    kept: Indices,
    summary: Summary,
    penalty: Pairs | None,
    options: Options,
    rows: Rows | None,
    factor: Factor | None = None,
) -> Solved | None:
    """Solve a problem whose other columns depend on the `kept` ones.

    The relations show a misfit that is too small for a triangle. If it closes the gap, return None.
    """
    n = summary.n if rows is None else rows.n
    norms, exponents = lengths(summary.squares[:n, 0], penalty), summary.exponents
    others = np.delete(np.arange(len(exponents)), kept)
    dropped = others[: n - len(kept)]
    rows = None if rows is None else rows.take(kept, others)
    if summary.n or rows is None:
        summary = summary.take(kept, others)
    else:
        summary = rows.summarize().rescaled(exponents[np.concatenate([kept, others])])
    penalty = None if penalty is None else penalty[kept]
    factor = factor or PreciseCholesky(summary, penalty)
    estimate = _full_rank(factor, summary, penalty, rows).basic
    tolerances = options.tolerance.of_columns(n, factor.largest)
    relations, basic = (
        estimate.columns(slice(len(dropped))),
        estimate.columns(slice(len(dropped), None)),
    )
    distances = misfit(relations, norms[dropped])
    if not rank.confirms_gap(factor, tolerances[kept], distances, tolerances[dropped]):
        return None
    dependence = Dependence(
        kept, dropped, summary, penalty, factor, relations, tolerances[dropped], options.free
    )
    return Solved(exponents, norms, kept, factor, penalty, dependence, basic)


def _full_rank(
    factor: Factor, summary: Summary, penalty: Pairs | None, rows: Rows | None
) -> Solved:
    estimate = first_estimate(factor, summary, penalty)
    if rows is not None:
        estimate = refine(estimate, factor, rows, summary.exponents, penalty)
    kept = np.arange(len(factor.norms))
    return Solved(summary.exponents, factor.norms, kept, factor, penalty, None, estimate)


def _plain(factor: Factor, summary: Summary, penalty: Pairs | None, rows: Rows) -> Solved:
    """The unrefined solution, with the rss that it attains."""
    solved = _full_rank(factor, summary, penalty, None)
    if rows.k and (penalty is not None or not isinstance(factor, Householder)):
        solved.basic.rss[:] = rows.rss(summary.exponents, solved.basic.X)
    return solved


def floats_pay(rows: Rows, responses: int | None) -> bool:
    """Whether a float64 factor and a pass of refinement are quicker than a precise factor."""
    n, k = rows.n, rows.k if responses is None else responses
    precise = rows.sparse or rows.shortcut or (rows.known and rows.known.precise)
    entries = limits.SPARSE_COST * rows.entries if rows.sparse else n
    partners = 0 if precise else n / 2 + rows.k
    return _float_gain(rows.m, n, k, partners, entries, rows.weights is not None) > 0


def _float_gain(m: int, n: int, k: int, partners: float, entries: float, weighted: bool) -> float:
    """In terms, where each entry of A has `partners` in the summary and a row has `entries`."""
    saving = limits.WEIGHTED_FLOAT_SAVING if weighted else limits.FLOAT_SAVING
    saved = saving * m * n * partners + limits.FACTOR_COST * n * n * (n / 6 + k)
    return saved - m * entries * limits.GRADIENT_COST * (k + 1) - limits.PYTHON_COST


def direct_limits(
    m: int, n: int, k: int, weighted: bool = False, factored: bool = False
) -> tuple[float, int]:
    """The most work that the compiled first rung should take on for a shape, and its threads."""
    if m * n <= limits.LONE_ENTRIES:
        return limits.DIRECT_WORK, 1
    m, n = max(m, n), min(m, n)
    quicker = factored or _float_gain(m, n, k, n / 2 + k, n, weighted) < 0
    short = m <= limits.SHORT_PASS_ROWS and k <= limits.SOLVE_BATCH_COLUMNS
    short = short and (
        k < limits.LEAST_BATCH if factored else m > 8 * n and n < limits.SHORT_PASS_COLUMNS
    )
    ratio = limits.SHORT_PASS_RATIO if short else 1
    return limits.DIRECT_WORK * (ratio if quicker else 0.5), spare_threads()


def unsolvable(method: str, reason: str = "rank deficient") -> LinAlgError:
    return LinAlgError(
        f"A is {reason}, so method={method!r} cannot solve it; use method='auto' or 'svd'"
    )
