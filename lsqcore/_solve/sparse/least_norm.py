"""The solution of least norm in the user's units, for a wide or singular sparse matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..._core import limits, native, pairs
from ..._core.capacity import require_output
from ..._core.types import Floats, Pairs
from ..._rows.rows import Rows
from ..options import DEFAULT_TOLERANCE, Options, Tolerance
from ..solved import solve_scaled
from .system import Block, Progress, System


class Estimate(NamedTuple):
    """A solution in the user's units."""

    x: Pairs
    rss: float
    rel_error: float
    cond: float
    multipliers: Floats | None = None
    is_zero: bool = False  # to rounding, so that no relative error can be small


class NullVectors(NamedTuple):
    columns: Pairs  # in the user's units, with a largest entry near 1
    error: float  # the greatest relative one, or misfit, with the unit columns of their system


def length(vector: Floats) -> np.float64:
    """The 2-norm, free of overflow and underflow."""
    return np.float64(scipy.linalg.norm(vector, check_finite=False))


def transposed(n: int, blocks: Sequence[Block], options: Options) -> System:
    """The system of Aᵀ. The weights play no part in the row space."""
    from scipy.sparse import vstack

    T = vstack([block.matrix(n) for block in blocks], "csr").T.tocsr()
    tolerance = Tolerance(options.tolerance.relative, options.tolerance.most)
    return System(T.shape[1], [Block.of(T)], options._replace(tolerance=tolerance))


def solve_dual(
    primal: System, dual: System, b: Floats, relations: NullVectors | None, progress: Progress
) -> Estimate:
    """x = Aᵀy with AAᵀy = b, for independent rows. The rows of a penalty have b = 0.

    Unweighted rows may have a few `relations`. What no x can fit is then taken from b first.
    """
    sizes = primal.sizes
    accuracy = limits.NORMWISE_ERROR / spread(sizes)
    given = target = b if b.ndim == 2 else pairs.of(b)
    rss, log_lost = 0.0, -np.inf
    if relations is not None and given.any():
        target, log_lost = without_null_part(given, relations.columns)
        log_turn = np.log2(relations.error * spread(dual.sizes)) + np.log2(length(given[:, 0]))
        log_lost = np.logaddexp2(log_lost, log_turn + 1)
        misfit = length(pairs.add(given, -target)[:, 0])
        with np.errstate(over="ignore"):
            rss = float(misfit**2) if misfit > np.exp2(log_lost) else 0.0
    found = dual.solve_linear(np.pad(target, ((0, dual.n - len(b)), (0, 0))), accuracy, progress)
    x, empty = dual.fitted(found), np.flatnonzero(np.diff(primal.blocks[0].starts) == 0)
    error = found.error + limits.U**2 * dual.blocks[0].m ** 0.5 * found.size
    with np.errstate(over="ignore"):
        weights = np.ldexp(primal.blocks[0].weights, 2 * primal.row_exponents[0])
        rss += float(np.sum(given[empty, 0] ** 2 * np.broadcast_to(weights, len(b))[empty]))
    log_error = np.log2(error or 1e-300) + found.shift
    if relations is not None:
        log_least = np.log2(found.smallest) + _shortest(dual.sizes)
        log_error = np.logaddexp2(log_error, log_lost - log_least)
    return Estimate(x, rss, _relative(log_error, x, sizes), np.nan)


def transposed_with_ridge(n: int, A: Block, ridge: float, options: Options) -> System:
    """The system whose normal matrix is AAᵀ + ridge·I."""
    from scipy.sparse import eye_array

    blocks = [Block.of(A.matrix(n).T.tocsr()), Block.of(eye_array(A.m, format="csr"), ridge)]
    return System(A.m, blocks, options._replace(tolerance=DEFAULT_TOLERANCE))


def solve_ridge_dual(
    primal: System, dual: System, b: Floats, ridge: float, progress: Progress
) -> Estimate:
    """x = Aᵀy with (AAᵀ + ridge·I)y = b. The residual is ridge·y, and both share the energy error.

    The relative error is infinite if that leaves rss short of its digits.
    """
    accuracy = limits.NORMWISE_ERROR / spread(primal.sizes)
    found = dual.solve_linear(b if b.ndim == 2 else pairs.of(b), accuracy, progress)
    x, residual = dual.fitted(found), length(dual.unscaled(found)[:, 0]) * ridge
    error = found.error + limits.U**2 * primal.n**0.5 * found.size
    log_error = np.log2(error or 1e-300) + found.shift
    with np.errstate(over="ignore"):
        rss = float(residual**2)
        is_rough = np.exp2(log_error) * ridge**0.5 > limits.PENALIZED_RSS_ERROR * residual / 2
    return Estimate(x, rss, np.inf if is_rough else _relative(log_error, x, primal.sizes), np.nan)


def null_vectors(system: System, progress: Progress) -> NullVectors:
    """One for each dependent column."""
    require_output(4, system.n, len(system.dependent))
    N, error = np.empty((system.n, len(system.dependent), 2)), limits.U**2
    for c, j in enumerate(system.dependent.tolist()):
        found = system.null_vector(j, progress)
        # An entry at the level of the error is a zero, which a change of units would magnify. So is
        # one of the second order in the misfit, such as a tiny ridge leaves.
        noise = found.error / found.smallest + found.objective / found.smallest**2 / found.size
        is_noise = abs(found.X[:, 0]) * system.solver.squares**0.5 <= noise
        N[:, c] = np.where(is_noise[:, None], 0, found.X)
        error = max(error, (found.error + found.objective**0.5) / found.smallest / found.size)
    return NullVectors(pairs.normalized(N, np.broadcast_to(-system.exponents, system.n))[0], error)


def without_null_part(x: Pairs, N: Pairs) -> tuple[Pairs, float]:
    """The residual of a fit of x to the null vectors, and the base-2 logarithm of its error."""
    rows = Rows([N, x[:, None]], N.shape[1])
    fit = solve_scaled(rows, Options(Tolerance(limits.LEAST_RANK_TOL, 0.0), slowest=0))
    shift = fit.exponents[-1]
    residual = pairs.ldexp(rows.residuals(fit.exponents, fit.X, 2)[0], shift)
    if fit.rank < N.shape[1]:
        return residual, np.inf
    size = np.hypot.reduce(fit.X[:, 0, 0] * fit.norms) + fit.rss[0] ** 0.5
    return residual, np.log2(fit.contraction / fit.cond * size + 1e-300) + shift


def in_row_space(x: Pairs, dual: System, progress: Progress) -> tuple[Pairs, float]:
    """The fitted values of a fit of x to Aᵀ, and the base-2 logarithm of their error."""
    found = dual.solve([x], progress)
    return dual.fitted(found), np.log2(found.error + 1e-300) + found.shift


def spans(dual: System, other: System, n: int) -> bool:
    """Whether one row space holds another, judging by a random vector of that."""
    x, log_error = in_row_space(pairs.of(np.random.default_rng(0).standard_normal(n)), other, None)
    fitted, log_further = in_row_space(x, dual, None)
    missed = length(pairs.add(x, -fitted)[:, 0])
    return bool(missed <= np.exp2(log_error) + np.exp2(log_further) + limits.RANK_TOL * n**0.5)


def relative_error(log_unit_error: float, log_user_error: float, x: Pairs, sizes: Floats) -> float:
    """That of a projected solution, from its errors before and in the projection.

    A projection lengthens nothing in the user's units, so the first error is taken there and back.
    """
    return _relative(np.logaddexp2(log_unit_error - _shortest(sizes), log_user_error), x, sizes)


def _shortest(sizes: Floats) -> float:
    return sizes.min(where=sizes > -np.inf, initial=np.inf)


def _relative(log_error: float, x: Pairs, sizes: Floats) -> float:
    """The relative error with unit columns, given the logarithm of one in the user's units."""
    longest = sizes.max()
    size = length(x[:, 0] * np.exp2(sizes - longest)) if longest > -np.inf else 0.0
    if not size:
        return 0.0 if log_error < -900 else np.inf
    with np.errstate(over="ignore"):
        return native.kernels.bound_relative_error(np.exp2(log_error - np.log2(size)), 1.0)


def spread(sizes: Floats) -> float:
    """The ratio of the longest column to the shortest that is not empty."""
    present = sizes[sizes > -np.inf]
    return 2.0 ** min(float(np.ptp(present)), 200) if len(present) else 1.0
