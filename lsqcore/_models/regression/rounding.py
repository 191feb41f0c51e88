"""Columns that may be nothing but rounding, such as sin(πt) on whole t.

The rank rule scales every column to unit length, so it takes such a column for data, and fits it a
huge coefficient. Size alone cannot tell it from a column in small units. The response can: a
column stays if the fit gains more from it than chance explains.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.types import Array, Floats, Indices
from ..._rows.rows import Rows
from ..._rows.summary import Summary
from ..._solve.options import Options, Tolerance
from ..._solve.solution import Solution
from ..._solve.solver import solve
from .estimation import Settings, estimate
from .part import Part
from .sample import Size

ROUNDING_SHARE = (2 * limits.U) ** limits.ROUNDING_POWER


def short_columns(sizes: Floats, weight: float, cutoff: float, short_type: bool = False) -> Indices:
    """The columns that are below a `cutoff` relative to the longest, and may be rounding.

    `sizes` are the base-2 logarithms of their lengths, on rows of this total `weight`. A column of
    zeros does no harm, and neither does one of ordinary size beside a huge one.
    """
    eps = np.finfo(np.float32 if short_type else np.float64).eps
    limit = sizes.max(initial=-np.inf) + np.log2(min(cutoff, float(eps) ** limits.ROUNDING_POWER))
    limit = min(limit, np.log2(limits.LARGEST_ROUNDING * weight**0.5))
    return np.flatnonzero((-np.inf < sizes) & (sizes <= limit))


def is_balanced(summary: Summary, count: int, centre: bool, cutoff: float) -> bool:
    """Whether float64 alone shows that none of the `centred_sizes` is below the cutoff."""
    sums, squares = summary.G[0, 1 : 1 + count, 0], summary.squares[1 : 1 + count, 0]
    spreads = squares - centre / summary.G[0, 0, 0] * sums * sums
    is_even = spreads[spreads.argmin()] > 2 * cutoff**2 * squares[squares.argmax()]
    return bool(is_even) and not np.count_nonzero(summary.exponents)


def may_cancel(cond: float) -> bool:
    """Whether an estimate of κ leaves room for a combination of columns as short as rounding."""
    return cond * ROUNDING_SHARE * limits.CUTOFF_MARGIN > 1


def centred_sizes(summary: Summary, centre: bool) -> Floats:
    """`Summary.sizes` for the columns after the first, which is a constant; about their means."""
    n = summary.n
    squares = pairs.of_words(summary.squares[1:] if n == 1 else np.diagonal(summary.G).T[1:])
    if centre:
        sums = pairs.of_words(summary.G[0, : 1 + len(squares)])
        spread = pairs.multiply_add(-pairs.divide(sums[1:], sums[0]), sums[1:], squares)
        squares = np.where(spread[:, :1] > summary.error * squares[:, :1], spread, 0)
    with np.errstate(divide="ignore"):
        return summary.exponents[1 : 1 + len(squares)] + np.log2(squares[:, 0]) / 2


def suspected_columns(part: Part) -> list[int]:
    """The columns of a fit that are as short as rounding beside the median one, and needless."""
    norms = part.geometry.norms
    sizes = (pairs.scale(norms, part.exponents[: len(norms)]) if part.is_scaled else norms).tolist()
    ordered = sorted(sizes)
    if not sizes or ordered[0] >= ordered[-1] * ROUNDING_SHARE:
        return []
    median = ordered[len(sizes) // 2]
    least = median * limits.LEAST_ROUNDING_SHARE
    most = min(median * ROUNDING_SHARE, limits.LARGEST_ROUNDING * part.size.weight**0.5)
    short = [j for j in range(part.design.intercept, len(sizes)) if least < sizes[j] < most]
    if not short:
        return []
    suspects = np.array(short)
    suspects = suspects[part.geometry.root[suspects].any(axis=(1, 2))]  # Zeros are not rounding.
    return suspects[_are_needless(part, suspects).all(axis=1)].tolist()


def fit_needed_columns(
    design: Design, source: Rows | Summary, size: Size, settings: Settings, suspects: Indices
) -> tuple[Floats, int]:
    """The coefficients and the rank, without the rounding that a response does not need.

    That is a suspect, whose coefficient becomes zero, or a combination of columns that cancels to
    as little, as two harmonics do that are aliases of each other.
    """
    (part,) = estimate(design, source, size, settings.bare())
    if not (len(suspects) or may_cancel(part.geometry.solved.cond)):
        return part.params, part.rank
    summary = source.summarize() if isinstance(source, Rows) else source
    n, params, ranks = design.n, part.params.copy(), np.full(source.k, part.rank)
    needless = np.vstack([np.zeros(source.k, bool), _are_needless(part, suspects)])
    patterns, labels = np.unique(needless, axis=1, return_inverse=True)
    for label, pattern in enumerate(patterns[1:].T):
        own, kept = np.flatnonzero(labels == label), np.delete(np.arange(n), suspects[pattern])
        relative, absolute = settings.options.tolerance
        tolerance = Tolerance(relative, np.broadcast_to(absolute, n)[kept])
        options = settings.options._replace(tolerance=tolerance)
        fewer = [solve(source.take(kept, n + own), options)] if len(kept) < n else []
        for solution in (*fewer, _coarsely(summary.take(kept, n + own), options)):
            # Columns that stand in for each other may be needed together, though not one by one.
            gain = pairs.scale(solution.rss, -2 * part.shift[own]) - part.rss[own]
            lost = part.rank - solution.rank
            chosen = _is_chance(part, own, gain, max(lost, 1)) & (solution.rank < ranks[own])
            params[:, own[chosen]] = 0
            params[np.ix_(kept, own[chosen])] = solution.x[:, chosen]
            ranks[own[chosen]] = solution.rank
    return params, int(ranks.max())


def _coarsely(summary: Summary, options: Options) -> Solution:
    """The solution with every direction discarded that is as short as rounding.

    Beside an intercept the columns are centred first, so that their means decide nothing.
    """
    tolerance = options.tolerance._replace(relative=ROUNDING_SHARE)
    options, n = options._replace(tolerance=tolerance), summary.n
    if not options.free:
        return solve(summary, options)
    G, squares = summary.matrix(), pairs.of_words(summary.squares)
    means = pairs.divide(G[0, 1:n], G[0, 0])
    G[1:, 1:] = pairs.multiply_add(-means[:, None], G[0, 1:], G[1:, 1:])
    G[0, 1:n], squares[:n] = 0, pairs.of(np.diagonal(G[..., 0]))
    flat = np.flatnonzero(squares[:n, 0] <= limits.RANK_TOL**2 * summary.squares[:n, 0])
    G[flat] = G[:, flat] = squares[flat] = 0
    solution = solve(replace(summary, G=G, squares=squares), options)
    x, means = solution.x, pairs.ldexp(means, summary.exponents[1:n] - summary.exponents[0])
    x[:1] = pairs.subtract_product(pairs.of(x[:1]), means[None], pairs.of(x[1:]))[..., 0]
    return solution


def _are_needless(part: Part, suspects: Indices) -> Array:
    """For each suspect and response, whether chance explains what the column adds to the others."""
    spread = pairs.row_lengths(part.geometry.root[suspects])
    gain = (part.X[suspects, :, 0] / np.where(spread, spread, 1)[:, None]) ** 2
    return _is_chance(part, np.arange(len(part.rss)), gain, 1)


def _is_chance(part: Part, responses: Indices, gain: Floats, count: int) -> Array:
    """An F test of the fall in rss that is due to `count` columns."""
    from scipy.special import fdtri

    if part.df_resid <= 0:  # Any column at all would complete the fit.
        return np.ones(gain.shape, bool)
    critical = fdtri(count, part.df_resid, 1 - limits.CHANCE_LEVEL)
    rounding = limits.RESPONSE_ROUNDING**2 * (part.rotated[:, responses, 0] ** 2).sum(axis=0)
    return gain <= critical * count * part.variance[responses] + rounding
