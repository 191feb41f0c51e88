"""Singular matrices with no gap in their singular values: the truncated SVD.

Blur and kernel matrices have singular values that fall steadily through the tolerance. No choice
of columns spans their range well, so the solution is sought among the leading right singular
vectors instead (Hansen 1987). Those come from a float64 SVD of a triangle. The problem is then
restricted to their span and refined there, so that the fit is an orthogonal projection of b
whatever the errors of the vectors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.types import Floats, Indices, Pairs
from .._rows.rows import Rows
from .._rows.summary import Summary
from .factors import Factor, PreciseRestricted, Restricted
from .options import Options
from .rank import Pivoted
from .refinement import Estimate, scaled_size
from .svd import TruncatedSVD, complement, orthonormal


class Truncation:
    """The subspace x = Zc of the truncated SVD, for scaled columns.

    The SVD is that of the matrix in the user's units, which gives LAPACK's solution of least norm.
    If the columns differ much in length, that would discard what short ones contribute to the fit.
    The SVD is then that of the unit columns. A `free` intercept is kept whole, and the SVD is of
    the other columns once they are centred.

    Attributes
    ----------
    basis : Zᵀ, whose rows have unit length once the columns of A have; an intercept comes first
    rows : rank × n, with the same products between columns as the truncated matrix of unit columns
    svd : that of the unit columns but for an intercept, each multiplied by its `scale`
    angles : bounds on the errors of its kept right vectors
    misfit : how far each unit column is from the range of the truncated matrix
    is_least_norm : whether the SVD is in the user's units
    """

    name = "truncated-svd"

    def __init__(
        self, pivoted: Pivoted, rank: int, largest: float, exponents: Indices, options: Options
    ) -> None:
        """`largest` is σ_max of the unit columns, and `exponents` are those of A alone."""
        T, n, free = pivoted.unpivoted(), len(exponents), options.free
        self.norms, self.exponents = pivoted.norms, exponents
        self.largest, self.free = largest, free
        intercept = orthonormal(T[:, :free].T) if free else T[:, :0]
        means = native.drivers.product(intercept.T, T)
        centred = T[:, free:] - native.drivers.product(intercept, means[:, free:])

        tolerances = options.tolerance.of_columns(n, largest)[free:]
        lengths = _relative_lengths(self.norms[free:], exponents[free:], T[:, free:].any(axis=0))
        svd = _in_user_units(centred, rank - free, lengths, tolerances)
        self.is_least_norm = svd is not None
        self.scale = lengths if self.is_least_norm else tolerances.min() / tolerances
        self.svd = svd = svd or TruncatedSVD.of(centred * self.scale, rank - free)

        rounding = limits.SUBSPACE_ERROR * svd.s[0]
        self.angles = svd.angles(rounding, pivoted.unseen * float(np.hypot.reduce(self.scale)))
        self.misfit = np.append(np.zeros(free), (svd.losses() + rounding) / self.scale)

        self.rows, Zt = np.zeros((rank, n)), np.eye(rank, n)
        self.rows[:free] = means
        self.rows[free:, free:] = svd.s[: svd.rank, None] * svd.kept_vectors / self.scale
        Zt[free:, free:] = svd.kept_vectors * self.scale
        Zt /= np.sqrt(np.einsum("ij,ij->i", Zt, Zt))[:, None]
        self.basis = pairs.of(Zt / self.norms)

    def float_factor(self) -> Factor:
        """The factor of AZ that the SVD gives. A solve with it takes about six passes.

        It is diagonal but for an intercept's row, as the centred columns of AZ are orthogonal.
        """
        Zt = self.basis[..., 0] * self.norms
        R = np.diag(np.einsum("ij,ij->i", self.rows, Zt))
        R[: self.free] = native.drivers.product(self.rows[: self.free], Zt.T)
        return Restricted(R, self.largest)

    def precise_factor(self, source: Rows | Summary, penalty: Pairs | None) -> Factor:
        """The factor of Zᵀ(AᵀWA + penalty)Z, for the price of a pass with r responses."""
        alone = source.take(np.arange(source.n), np.arange(0))
        product = -_gradient(alone, self.exponents, pairs.transpose(self.basis), penalty)[0]
        G = pairs.matmul(self.basis, product)
        return PreciseRestricted(G, self.largest, _product_error(source))

    def solve(
        self, factor: Factor, source: Rows | Summary, exponents: Indices, penalty: Pairs | None
    ) -> Estimate:
        """The coefficients c for the responses of `source`, with their rss and errors.

        These are the corrected seminormal equations (Björck 1987), iterated from zero until the
        corrections no longer halve, or move the fit by less than the rounding of x would.
        """
        c, X = pairs.zeros(len(factor.norms), source.k), pairs.zeros(source.n, source.k)
        if not source.k:
            return Estimate.of(c, 0)
        Z = pairs.transpose(self.basis)
        last, done = np.full(source.k, np.inf), np.zeros(source.k, bool)
        while True:
            gradient, rss = _gradient(source, exponents, X, penalty)
            projected = _transposed_product(Z, gradient)
            correction = factor.solve(projected)
            step = np.sqrt(abs(pairs.column_dots(projected, correction)[:, 0]))
            size = scaled_size(X, self.norms)
            done |= (step <= limits.NORMWISE_ERROR * factor.largest * size) | ~(step < last / 2)
            if done.all():
                break
            c[:, ~done], last = pairs.add(c, correction)[:, ~done], step
            X = self.minimum_norm(c)

        # The rounding of the data moves x by about κu, and that of its products by κ² times theirs.
        estimate, reach = Estimate.of(c, rss), size + np.sqrt(rss) / factor.largest
        rounding = (limits.SUBSPACE_ERROR + _product_error(source) * factor.cond) * factor.cond
        error = rounding * reach + self._subspace_error(X, gradient)
        estimate.size[:], estimate.error[:] = size, 2 * step + error * factor.smallest
        return estimate

    def _subspace_error(self, X: Pairs, gradient: Pairs) -> Floats:
        """A first-order bound on what the errors of the singular vectors do to x.

        A kept vector that turns by θ takes that share of its coefficient with it. It also picks up
        that share of the gradient Aᵀr, which lies along the discarded vectors and is divided by σ².
        """
        svd, free, product = self.svd, self.free, native.drivers.product
        x = (X[..., 0] * self.norms[:, None])[free:] / self.scale[:, None]
        g = gradient[..., 0] / self.norms[:, None]
        # What is left of the last correction lies along the intercept and the kept vectors.
        g -= product(self.rows[:free].T, self.rows[:free, :1] * g[:free])
        g = g[free:] * self.scale[:, None]
        g -= product(svd.kept_vectors.T, product(svd.kept_vectors, g))
        coefficients = product(svd.kept_vectors, x)
        carried = np.hypot.reduce(self.angles[:, None] * coefficients, axis=0, initial=0)
        gain = np.hypot.reduce(self.angles / svd.s[: svd.rank] ** 2, initial=0)
        error: Floats = carried + gain * np.hypot.reduce(g, axis=0)
        # An intercept takes up the mean of any change in the others.
        return error * (1 + np.hypot.reduce(self.rows[:free, free:].ravel(), initial=0))

    def minimum_norm(self, basic: Pairs) -> Pairs:
        """X = Zc."""
        return _transposed_product(self.basis, basic)

    def moves_fit(self, X: Pairs, rss: Floats) -> bool:
        """Whether X may fit otherwise than its coefficients do, which here it never does."""
        return False

    def error_bound(self, factor: Factor, basic: Estimate, size: Floats) -> Floats:
        """A bound on the distance from the solution of least norm, with unit columns."""
        return basic.error / factor.smallest if self.is_least_norm else np.full_like(size, np.inf)

    def triangle(self, factor: Factor) -> Floats:
        """rank × n, with the singular values of the truncated matrix of scaled columns."""
        return self.rows * self.norms

    def null_space(self) -> Floats:
        """An orthonormal basis of the null space in the user's units."""
        require_room(len(self.norms), len(self.norms))
        rows = pairs.of((self.rows * self.norms).T)
        return complement(pairs.normalized(rows, self.exponents)[0][..., 0].T)

    def scaled_null_vectors(self) -> Pairs:
        return pairs.of(complement(self.rows) / self.norms[:, None])


def _relative_lengths(norms: Floats, exponents: Indices, nonzero: Any) -> Floats:
    """The lengths of the columns in the user's units, over the greatest; 1 for one of zeros."""
    top = np.max(exponents + np.frexp(norms)[1], where=nonzero, initial=-(2**20))
    lengths = np.where(nonzero, pairs.scale(norms, exponents - top), 0)
    return np.where(nonzero, lengths / (lengths.max() or 1), 1)


def _in_user_units(
    T: Floats, rank: int, lengths: Floats, tolerances: Floats
) -> TruncatedSVD | None:
    """The SVD of T·diag(lengths), unless it blurs a kept term or takes too much from a column."""
    allowed = limits.TRUNCATION_LOSS * tolerances * lengths
    if allowed.min() < limits.SUBSPACE_ERROR:  # The rounding alone would be more.
        return None
    svd = TruncatedSVD.of(T * lengths, rank)
    rounding = limits.SUBSPACE_ERROR * svd.s[0]
    distinct = (svd.s[:rank] > limits.TRUNCATION_LOSS * rounding).all()
    return svd if distinct and (svd.losses() + rounding <= allowed).all() else None


def _transposed_product(M: Pairs, X: Pairs) -> Pairs:
    """MᵀX, formed as (XᵀM)ᵀ so that the vector kernel has long rows even for one response."""
    return pairs.transpose(pairs.matmul(pairs.transpose(X), M))


def _product_error(source: Rows | Summary) -> float:
    """The relative error of a source's products with AᵀWA."""
    if isinstance(source, Summary):
        return source.error
    return native.kernels.summary_error(source.n) + source.noise


def _gradient(
    source: Rows | Summary, exponents: Indices, X: Pairs, penalty: Pairs | None
) -> tuple[Pairs, Floats]:
    """AᵀWr − penalty·X for r = b − AX, and the rss. A source with no responses has b = 0."""
    n, k = source.n, source.k
    if isinstance(source, Rows):
        sums = source.gradient(exponents, X, 2)
        g, rss = pairs.of_words(sums[:n]), sums[n, :, 0]
    else:
        G = source.take(np.arange(n), np.arange(n, n + k)).matrix()
        g = pairs.subtract_product(G[:, n:] if k else np.zeros_like(X), G[:, :n], X)
        rss = source.rss(exponents, X) if k else np.zeros(0)
    return g if penalty is None else pairs.multiply_add(-penalty[:, None], X, g), rss
