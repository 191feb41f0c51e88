"""Dependent columns: how they follow from the kept ones, and the solution of minimum norm.

Projecting out null vectors from an SVD loses every digit when units differ widely. Here each
dropped column is regressed on the kept ones instead, which gives relations that are accurate entry
by entry, with exact zeros.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._core import native, pairs
from .._core.summary import Summary
from .._core.types import Floats, Indices, Pairs
from .factors import PreciseCholesky
from .refinement import Estimate, first_estimate, scaled_size


class Dependence:
    """The relations A[:, dropped] ≈ A[:, kept]·W between scaled columns.

    Attributes
    ----------
    misfit : how far each dropped unit column is from the range of the kept ones; 0 if exactly in it
    error : an estimate of the relative error of the entries of W
    """

    def __init__(
        self,
        kept: Indices,
        dropped: Indices,
        summary: Summary,
        penalty: Pairs | None,
        factor: PreciseCholesky,
        relations: Estimate,
        tolerances: Floats,
        free: int,
    ) -> None:
        """`summary` and `relations` have the dropped columns as their first responses."""
        self.kept, self.dropped, self.free = kept, dropped, free
        r, d = len(kept), len(dropped)
        self.exponents = np.empty(r + d, np.intc)
        self.exponents[np.concatenate([kept, dropped])] = summary.exponents[: r + d]
        squares = summary.squares[r : r + d, 0]
        norms = np.where(squares > 0, np.sqrt(squares), 1)
        exact = relations.final & (np.sqrt(relations.rss) <= 4 * relations.error)
        self.misfit = np.where(exact, 0, np.sqrt(relations.rss) / norms)
        self.noise = 2.0**-80 if exact.all() else float(tolerances.max())

        self.W = relations.X.copy()
        # Terms at the level of a relation's own noise would be magnified by a change of units.
        noise = np.minimum(4 * np.maximum(self.misfit, summary.error**0.5), tolerances)
        limit = np.where(exact, 4 * relations.error, noise * norms)
        small = _contributions(factor, self.W) <= limit
        self.W[small & exact] = 0
        for j in np.flatnonzero(small.any(axis=0) & ~exact).tolist():
            self.W[:, j] = _prune(summary, penalty, r + j, ~small[:, j], limit[j])
        sizes = abs(self.W[..., 0]) * factor.norms[:, None]
        least = np.min(sizes, axis=0, where=sizes > 0, initial=np.inf)
        pruned = scaled_size(self.W - relations.X, factor.norms) / norms
        self.error = float(np.max(relations.error / factor.smallest / least + pruned))

    def minimum_norm(self, basic: Pairs) -> Pairs:
        """Of all X with the same fit as `basic` on the kept columns, the least in the user's units.

        With x = (y, z) split into independent and dependent entries, y + Tz = c is fixed, and the
        least norm has (I + TTᵀ)y = c and z = Tᵀy.
        """
        T, rows, columns, swaps = self._tableau
        X = pairs.zeros(len(self.exponents), basic.shape[1])
        if len(rows):
            c = basic[np.searchsorted(self.kept, self._involved)]
            for p, column, inverse in swaps:
                top = pairs.multiply(c[p], inverse)
                c = pairs.multiply_add(-column[:, None], top, c)
                c[p] = top
            c, shift = normalized(c, -self.exponents[rows])
            y = self._norm_factor.solve(c)
            X[rows] = pairs.ldexp(y, self.exponents[rows, None] + shift)
            z = pairs.transpose(pairs.matmul(pairs.transpose(y), T))
            X[columns] = pairs.ldexp(z, self.exponents[columns, None] + shift)
        # The kept entries follow from the dropped ones, so the fit is right whatever underflowed.
        X[self.kept] = pairs.subtract_product(basic, self.W, X[self.dropped])
        return X

    @cached_property
    def _involved(self) -> Indices:
        return self.kept[self.W[..., 0].any(axis=1) & (self.kept >= self.free)]

    @cached_property
    def _tableau(self) -> tuple[Pairs, Indices, Indices, list[tuple[int, Pairs, Pairs]]]:
        """T in the user's units after exchanges that leave no entry above 2, and the exchanges."""
        rows, columns = self._involved.copy(), self.dropped.copy()
        T = self.W[np.searchsorted(self.kept, rows)]
        swaps = []
        while T.size:
            shift = self.exponents[columns] - self.exponents[rows, None]
            with np.errstate(divide="ignore"):
                sizes = np.log2(abs(T[..., 0])) + shift
            p, q = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
            if sizes[p, q] <= 1:
                T = pairs.ldexp(T, shift)
                break
            column = T[:, q].copy()
            native.kernels.pivot(T, p, q, self.noise)
            swaps.append((p, column, T[p, q].copy()))
            rows[p], columns[q] = columns[q], rows[p]
        return T, rows, columns, swaps

    @cached_property
    def _norm_factor(self) -> PreciseCholesky:
        T = self._tableau[0]
        G = pairs.matmul(T, pairs.transpose(T))
        empty = Summary.zeros(len(T), 0)
        summary = Summary(G, empty.squares, empty.exponents, empty.error)
        return PreciseCholesky(summary, pairs.of(np.ones(len(T))))

    def null_vectors(self) -> Floats:
        """A well-conditioned basis of the null space, in the user's units."""
        T, rows, columns, _ = self._tableau
        N = np.zeros((len(self.exponents), len(columns)))
        N[rows], N[columns, np.arange(len(columns))] = -T[..., 0], 1
        for i in self.kept[self.kept < self.free]:
            row = np.ldexp(self.W[i, :, 0], self.exponents[self.dropped] - self.exponents[i])
            N[i] = -native.drivers.product(row[None], N[self.dropped])[0]
        return N


def normalized(X: Pairs, exponents: Indices) -> tuple[Pairs, Indices]:
    """Y, of size near 1, and a shift by column, with Y·2**shift = X·2**exponents[:, None]."""
    powers = np.frexp(X[..., 0])[1] + exponents[:, None]
    shift = np.max(powers, axis=0, where=X[..., 0] != 0, initial=-(2**20))
    return pairs.ldexp(X, exponents[:, None] - shift), shift


def _contributions(factor: PreciseCholesky, W: Pairs) -> Floats:
    """How much the residual would grow, in quadrature, without each term."""
    inverse = native.drivers.solve_triangular(factor.triangle, np.eye(len(W)))
    spread = np.hypot.reduce(inverse, axis=1) / factor.norms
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
