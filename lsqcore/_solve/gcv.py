"""The ridge that minimizes rss/(m − edf)², by generalized cross-validation.

One generalized SVD of the triangles of A and L makes the data and the penalty diagonal together,
with entries c² and s². The ridge t then keeps the share c²/(c² + t·s²) of each direction, so that a
candidate costs no further factorization (Golub, Heath and Wahba 1979). Several penalties are
chosen in turn, each with the others held fixed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from .._core import limits, native, pairs
from .._core.search import TOLERANCE, minimize_on_log_scale
from .._core.types import Floats, Indices, Pairs
from .._rows.summary import Summary
from .options import Options
from .solved import solve_scaled


def choose_ridges(data: Summary, m: int, penalties: Sequence[Summary] | None) -> Floats:
    """For each response, the ridge of each penalty. `data` has m rows, and None is the identity."""
    if m < 1:
        raise ValueError("ridge='gcv' needs at least one row")
    if penalties is None:
        penalties = [identity_summary(np.ones(data.n))]
    triangles = [Triangle(summary) for summary in (data, *penalties)]
    balanced = [_balance(data, penalty) for penalty in penalties]
    first = Spectrum(triangles, m, balanced, 0)
    return np.array([_descend(triangles, m, balanced, first, c) for c in range(data.k)])


def identity_summary(diagonal: Floats) -> Summary:
    """The summary of the rows of the identity matrix where `diagonal` is 1."""
    summary = Summary.zeros(len(diagonal), 0)
    summary.G[..., 0], summary.squares[:, 0] = np.diag(diagonal), diagonal
    return summary


def _descend(
    triangles: list[Triangle], m: int, balanced: list[float], first: Spectrum, response: int
) -> list[float]:
    """Choose each ridge in turn, until a whole round gains next to nothing."""
    ridges = list(balanced)
    ridges[0], score = first.best(response)
    before = math.inf
    for turn in range(1, len(ridges) * limits.MOST_GCV_ROUNDS if ridges[1:] else 0):
        j = turn % len(ridges)
        if j == 0:
            if not score < (1 - limits.LEAST_GCV_GAIN) * before:
                break
            before = score
        ridges[j] = balanced[j]
        ridges[j], score = Spectrum(triangles, m, ridges, j).best(response)
    return ridges


def _balance(data: Summary, penalty: Summary) -> float:
    """The ridge at which a typical column has as much of its length in each part."""
    of_data, of_penalty = data.sizes()[: data.n], penalty.sizes()
    shared = np.isfinite(of_data) & np.isfinite(of_penalty)
    bits = 2 * float(np.mean(of_data[shared] - of_penalty[shared])) if shared.any() else 0.0
    if abs(bits) > limits.MOST_RIDGE_BITS:
        raise ValueError("the ridge would be out of the range of float64; rescale the columns")
    return 2.0**bits


class Triangle:
    """[R z] with RᵀR = AᵀWA and Rᵀz = AᵀWb, and the `rest` of the squares of b.

    The diagonal is raised by its own rounding error, so that R exists at any rank.
    """

    def __init__(self, summary: Summary) -> None:
        n = summary.n
        self.summary, squares = summary.take(np.arange(n), np.arange(0)), summary.squares[:n, 0]
        self.lengths, is_zero = np.sqrt(squares), squares == 0
        self.noise = 4 * n * summary.error
        G = summary.matrix(pairs.of(self.noise * squares + is_zero))
        factor = native.kernels.factor_pairs(G)[0] if n else G
        diagonal = np.diag_indices(n)  # The kernel leaves reciprocals there.
        factor[diagonal] = pairs.divide(pairs.ONE, factor[diagonal])
        factor[is_zero] = factor[np.tril_indices(n, -1)] = 0
        self.R, z = factor[:, :n], factor[:, n:]
        rest = pairs.add(pairs.of_words(summary.squares[n:]), -pairs.column_dots(z, z))
        self.z, self.rest = z[..., 0], np.maximum(rest[:, 0], 0)

    def whiten(self, root: Pairs, exponents: Indices, ridge: float) -> tuple[Floats, Floats]:
        """√ridge·R·root, and the same with the lengths of the columns in place of R."""
        fraction, power = math.frexp(math.sqrt(ridge))
        shift = self.summary.exponents - exponents + power
        root = pairs.ldexp(root, np.where(self.lengths > 0, shift, 0)[:, None])
        product = pairs.matmul(self.R, root)[..., 0]
        return fraction * product, fraction * self.lengths[:, None] * root[..., 0]


class Spectrum:
    """The score as a function of one ridge, which is the multiple t of its value in `ridges`."""

    def __init__(self, triangles: list[Triangle], m: int, ridges: list[float], varied: int) -> None:
        data, self.m, self.unit = triangles[0], m, ridges[varied]
        terms = list(zip(triangles, [1.0, *ridges], strict=True))
        solved = solve_scaled(reduce(add, [t.summary.times(w) for t, w in terms]), Options())
        root = solved.root() if solved.rank else pairs.zeros(solved.n, 0)
        parts = [triangle.whiten(root, solved.exponents, weight) for triangle, weight in terms]
        S, penalty_lengths = parts.pop(1 + varied)
        C, data_lengths = map(np.vstack, zip(*parts, strict=True))
        U, c, s, V = _cosine_sine(C, S)

        # A part says nothing about a direction in which its columns cancel down to their noise.
        floor = max(limits.RANK_TOL**2, limits.GCV_NOISE_MARGIN * data.noise)
        c_floor, s_floor = (
            floor * ((D @ V) ** 2).sum(axis=0) for D in (data_lengths, penalty_lengths)
        )
        is_fitted, is_penalized = c**2 > c_floor, s**2 > s_floor
        self.U = np.ascontiguousarray(U[: len(data.R), is_fitted])
        self.c2, self.s2 = c[is_fitted] ** 2, np.where(is_penalized, s**2, 0)[is_fitted]
        self.leverages, self.along = (self.U**2).sum(axis=0), self.U.T @ data.z
        self.least_freedom = max(m - self.leverages.sum(), 0)
        self.across, self.rest = data.z - self.U @ self.along, data.rest

        # A direction that only one part determines must not drown in the noise of the other.
        lowest = np.max((c_floor / np.where(is_penalized, s**2, np.inf))[~is_fitted], initial=0)
        steepest = np.max((s_floor / np.where(is_fitted, c**2, np.inf))[~is_penalized], initial=0)
        self.lowest = limits.GCV_NOISE_MARGIN * lowest
        self.highest = 1 / (limits.GCV_NOISE_MARGIN * steepest) if steepest else math.inf

    def span(self, response: int) -> tuple[float, float]:
        """The range of t: around every c²/s², and further down the less noise the response has."""
        ratios = self.c2[self.s2 > 0] / self.s2[self.s2 > 0]
        if not len(ratios):
            return 1.0, 1.0
        low, high = ratios.min() / limits.GCV_REACH, ratios.max() * limits.GCV_REACH
        spare, signal = self.m - len(self.c2), np.sum(self.along[:, response] ** 2)
        if spare > 0 and signal > 0:
            noise = (self.rest[response] + np.sum(self.across[:, response] ** 2)) / spare
            low *= np.clip(noise / signal, limits.U, 1)
        high = min(high, self.highest)
        return min(max(low, self.lowest), high), high

    def _misfit(self, t: float, response: int) -> tuple[Floats, Floats, float, float]:
        """The share removed from each direction, the residuals, rss and m − edf."""
        removed = t * self.s2 / (self.c2 + t * self.s2)
        residuals = self.across[:, response] + self.U @ (removed * self.along[:, response])
        rss = self.rest[response] + residuals @ residuals
        return removed, residuals, rss, self.least_freedom + removed @ self.leverages

    def score(self, t: float, response: int) -> float:
        _, _, rss, freedom = self._misfit(t, response)
        return rss / freedom**2 if freedom else math.inf

    def slope(self, t: float, response: int) -> float:
        """A positive multiple of the derivative of the score."""
        removed, residuals, rss, freedom = self._misfit(t, response)
        rates = removed * self.c2 / (self.c2 + t * self.s2)
        moves = self.U @ (rates * self.along[:, response])
        return float(freedom * (residuals @ moves) - rss * (rates @ self.leverages))

    def best(self, response: int) -> tuple[float, float]:
        """The best ridge and its score.

        The score is flat at its minimum, so where the search stops depends on rounding. The zero
        of the slope is sharp, which gives every spelling of a problem the same ridge.
        """
        t = minimize_on_log_scale(lambda t: self.score(t, response), *self.span(response))
        for width in 4 * TOLERANCE, 100 * TOLERANCE**2:
            left, right = (self.slope(t * (1 + side * width), response) for side in (-1, 1))
            if left < 0 < right:
                t *= 1 + width * (left + right) / (left - right)
        return float(t * self.unit), self.score(t, response)


def _cosine_sine(C: Floats, S: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """U, c, s and V such that CV = U·diag(c) and SV has orthogonal columns of lengths s.

    CᵀC + SᵀS = I. Cosines near 1 do not tell small sines apart, so those get an SVD of their own.
    """
    U, c, Vt = np.linalg.svd(C, full_matrices=False)
    V, large = Vt.T, np.count_nonzero(c**2 > 0.5)
    s = np.sqrt(np.maximum(1 - c**2, 0))
    if large:
        _, s[:large], turn = np.linalg.svd(S @ V[:, :large], full_matrices=False)
        V[:, :large] = V[:, :large] @ turn.T
        U[:, :large] = C @ V[:, :large]
        c[:large] = np.linalg.norm(U[:, :large], axis=0)
        U[:, :large] /= c[:large]
    return U, c, s, V
