"""Dependent columns: how they follow from the kept ones, and the solution of minimum norm.

Projecting out null vectors from an SVD loses every digit when units differ widely. Here each
dropped column is regressed on the kept ones instead, which gives relations that are accurate entry
by entry, with exact zeros.
"""

from __future__ import annotations

import numpy as np

from .._core import limits, native, pairs
from .._core.threads import slices
from .._core.types import Array, Floats, Indices, Pairs
from .._rows.summary import Summary
from .factors import Factor, PreciseCholesky, lengths
from .refinement import Estimate, first_estimate, scaled_size
from .svd import orthonormal


class Dependence:
    """The relations A[:, dropped] ≈ A[:, kept]·W between scaled columns.

    Attributes
    ----------
    misfit : how far each dropped unit column is from the range of the kept ones; 0 if exactly in it
    error : an estimate of the relative error of the entries of W
    """

    name = "minimum-norm"

    def __init__(
        self,
        kept: Indices,
        dropped: Indices,
        summary: Summary,
        penalty: Pairs | None,
        factor: Factor,
        relations: Estimate,
        tolerances: Floats,
        free: int,
    ) -> None:
        """`summary` and `relations` have the dropped columns as their first responses."""
        self.kept, self.dropped, self.free = kept, dropped, free
        r, d = len(kept), len(dropped)
        self.exponents = np.empty(r + d, np.intc)
        self.exponents[np.concatenate([kept, dropped])] = summary.exponents[: r + d]
        self.norms = norms = lengths(summary.squares[r : r + d, 0], None)
        self.misfit = misfit(relations, norms)
        exact = _is_exact(relations)
        self.noise = 2.0**-80 if exact.all() else float(tolerances.max())

        self.W = relations.X.copy()
        # Terms at the level of a relation's own noise would be magnified by a change of units.
        noise = np.minimum(
            4 * np.maximum(self.misfit, native.kernels.summary_error(r) ** 0.5), tolerances
        )
        limit = np.where(exact, 4 * relations.error, noise * norms)
        small = _contributions(factor, self.W) <= limit
        self.W[small] = 0
        for j in np.flatnonzero(small.any(axis=0) & ~exact & summary.precise).tolist():
            self.W[:, j] = _prune(summary, penalty, r + j, ~small[:, j], limit[j])
        sizes = abs(self.W[..., 0]) * factor.norms[:, None]
        least = np.min(sizes, axis=0, where=sizes > 0, initial=np.inf)
        pruned = scaled_size(self.W - relations.X, factor.norms) / norms
        self.error = float(np.max(relations.error / factor.smallest / least + pruned))

    def minimum_norm(self, basic: Pairs) -> Pairs:
        """Of all X with the fit of `basic` on the kept columns, the least in the user's units."""
        return np.ascontiguousarray(self._exchange(basic)[0])

    def _exchange(self, basic: Pairs) -> tuple[Pairs, Floats, Indices, Indices]:
        W = np.ascontiguousarray(np.hstack([self.W, basic]))
        order = np.concatenate([self.kept, self.dropped])
        return native.kernels.minimum_norm(W, order, self.exponents, self.free, self.noise)

    def moves_fit(self, X: Pairs, rss: Floats) -> bool:
        """Whether X may fit otherwise than the solution on the kept columns, whose rss is given."""
        moved = (abs(X[self.dropped, :, 0]) * (self.misfit * self.norms)[:, None]).sum(axis=0)
        return bool((moved > limits.RSS_DRIFT * np.sqrt(rss)).any())

    def error_bound(self, factor: Factor, basic: Estimate, size: Floats) -> Floats:
        """A bound on ‖x − x*‖ with unit columns, for solutions of least norm and of this `size`."""
        # Where columns are only nearly dependent, the truncated problem is defined no better.
        reach = size + np.sqrt(basic.rss) / factor.smallest
        defined = float(np.hypot.reduce(self.misfit)) / factor.smallest * reach
        return 2 * (basic.error / factor.smallest + self.error * (size + basic.size) + defined)

    def triangle(self, factor: Factor) -> Floats:
        """rank × n, with the singular values of the matrix of scaled columns."""
        T = np.empty((len(self.kept), len(self.exponents)))
        T[:, self.kept] = R = factor.scaled_triangle()
        T[:, self.dropped] = native.drivers.product(R, self.W[..., 0])
        return T

    def null_space(self) -> Floats:
        """An orthonormal basis of the null space in the user's units, if nothing is `free`."""
        _, T, rows, columns = self._exchange(self.W[:, :0])
        N = np.zeros((len(self.exponents), len(columns)))
        N[rows], N[columns, np.arange(len(columns))] = -T, 1
        return orthonormal(N.T)

    def scaled_null_vectors(self) -> Pairs:
        N = pairs.zeros(len(self.exponents), len(self.dropped))
        N[self.kept], N[self.dropped] = -self.W, pairs.identity(len(self.dropped))
        return N


def misfit(relations: Estimate, norms: Floats) -> Floats:
    """How far dropped columns of these lengths, made unit, are from the range of the kept ones."""
    return np.where(_is_exact(relations), 0, np.sqrt(relations.rss) / norms)


def _is_exact(relations: Estimate) -> Array:
    return relations.final & (np.sqrt(relations.rss) <= 4 * relations.error)


def _contributions(factor: Factor, W: Pairs) -> Floats:
    """How much the residual would grow, in quadrature, without each term."""
    squares = np.zeros(len(W))
    for part in slices(len(W), limits.BATCH_COLUMNS):
        units = np.eye(part.stop, part.stop - part.start, -part.start)
        inverse = native.drivers.solve_triangular(factor.triangle[: part.stop], units)
        squares[: part.stop] += (inverse**2).sum(axis=1)
    spread = np.sqrt(squares) / factor.norms
    return abs(W[..., 0]) / spread[:, None]


def _prune(
    summary: Summary, penalty: Pairs | None, column: int, needed: Indices, limit: float
) -> Pairs:
    """Regress a column on the kept ones, without the terms that contribute less than `limit`.

    All of those go at once if the fit survives it. Otherwise they go one at a time, since two
    nearly parallel columns can each stand in for the other.
    """

    def fit(support: Indices) -> tuple[Pairs, Floats, float]:
        W, contributions = pairs.zeros(summary.n), np.full(summary.n, np.inf)
        if not support.any():
            return W, contributions, summary.squares[column, 0]
        part = summary.take(np.flatnonzero(support), np.array([column]))
        part_penalty = None if penalty is None else penalty[support]
        factor = PreciseCholesky(part, part_penalty)
        estimate = first_estimate(factor, part, part_penalty)
        W[support] = estimate.X[:, 0]
        contributions[support] = _contributions(factor, estimate.X)[:, 0]
        return W, contributions, estimate.rss[0]

    W, _, rss = fit(needed)
    support = np.ones_like(needed)
    while rss > limit**2:
        W, contributions, _ = fit(support)
        if contributions.min() > limit:
            break
        support[contributions.argmin()] = False
    return W
