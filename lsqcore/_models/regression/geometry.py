"""What the design alone says about the uncertainty of the coefficients."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._core import limits, native, pairs
from ..._core.record import cached_property
from ..._core.types import Array, Floats, Pairs
from ..._rows.summary import Summary
from ..._solve.options import Options, Tolerance
from ..._solve.solved import Solved, solve_scaled


class Geometry:
    """The inverse of the scaled normal matrix, on the directions that constraints leave free.

    Attributes
    ----------
    root : L, such that LLᵀ is that inverse; the rows times L are orthonormal without ridge
    null : the directions, of unit length, that the data does not determine
    is_deficient : whether there are any
    absorbed : the rank of the effects that were removed from the rows
    """

    absorbed = 0

    def __init__(
        self,
        solved: Solved,
        penalty: Pairs | None,
        summary: Summary | None = None,
        free: Pairs | None = None,
    ) -> None:
        """Under ridge, errors need the `summary` without the penalty, scaled as `solved` is.

        The `penalty` is what it adds to the normal matrix: a diagonal, or a whole matrix.
        """
        self.solved, self.penalty, self.summary, self.free = solved, penalty, summary, free
        self.norms, self.rank = solved.norms, solved.rank
        self.is_deficient = solved.rank < len(solved.norms)

    @staticmethod
    def restricted(
        summary: Summary, penalty: Pairs | None, tolerance: Tolerance, tight: Floats
    ) -> Geometry:
        """The geometry under the constraints tight·x = constant, for a scaled penalty."""
        n = summary.n
        summary = summary.take(np.arange(n), np.arange(0))
        is_matrix = penalty is not None and penalty.ndim == 3
        G = pairs.add(summary.matrix(), penalty) if is_matrix else summary.matrix(penalty)  # type: ignore[arg-type]
        squares = np.diagonal(G[..., 0])
        norms = np.where(squares > 0, np.sqrt(squares), 1.0)
        T = pairs.transpose(pairs.normalized(pairs.of(tight.T), -summary.exponents)[0])
        basic: dict[int, int] = {}
        for i in range(len(T)):
            sizes = abs(T[i, :, 0]) / norms
            sizes[list(basic)] = 0
            if sizes.any():
                basic[int(sizes.argmax())] = i
                native.kernels.pivot(T, i, int(sizes.argmax()))
        Z = pairs.identity(n)
        Z[list(basic)] = T[list(basic.values())]
        Z = np.delete(Z, list(basic), axis=1)

        reduced = replace(summary, G=G).transformed(Z, np.zeros(Z.shape[1]))
        limit = max(tolerance.relative, tolerance.most)
        flat = reduced.squares[:, 0] <= (limit * np.hypot.reduce(Z[..., 0].T * norms, axis=1)) ** 2
        reduced.G[flat] = reduced.G[:, flat] = reduced.squares[flat] = 0
        solved = solve_scaled(reduced, Options(Tolerance(limit, 0.0)))
        geometry = Geometry(solved, penalty, None if penalty is None else summary, Z)
        geometry.norms = norms
        return geometry

    def times_penalty(self, X: Pairs) -> Pairs:
        """The penalty's part of the normal matrix times X."""
        if self.penalty is None:
            return np.zeros_like(X)
        if self.penalty.ndim == 3:
            return pairs.matmul(self.penalty, X)
        return pairs.multiply(self.penalty[:, None], X)

    def _lift(self, X: Pairs) -> Pairs:
        return X if self.free is None else pairs.matmul(self.free, X)

    @cached_property
    def root(self) -> Pairs:
        return self._lift(self.solved.root())

    @cached_property
    def null(self) -> Pairs:
        if self.solved.dependence == "full rank":
            return pairs.zeros(len(self.norms), 0)
        N = self._lift(self.solved.scaled_null_vectors())
        sizes = native.kernels.row_lengths(N[..., 0].T * self.norms)
        return pairs.ldexp(N, -np.frexp(sizes)[1])

    @cached_property
    def shrinkage(self) -> Floats | None:
        """Under ridge, LᵀAᵀWAL, so that the covariance is L·shrinkage·Lᵀ."""
        if self.penalty is None:
            return None
        assert self.summary is not None
        G = self.summary.take(np.arange(self.summary.n), np.arange(0)).matrix()
        return pairs.matmul(pairs.transpose(self.root), pairs.matmul(G, self.root))[..., 0]

    @property
    def noise(self) -> float:
        """A bound on the relative error of the products of whitened rows."""
        return self.solved.contraction

    @property
    def freedom(self) -> float:
        """The degrees of freedom that the fit uses: the trace of the hat matrix."""
        return (self.rank if self.penalty is None else self._trace) + self.absorbed

    @cached_property
    def _trace(self) -> float:
        assert self.shrinkage is not None
        return float(np.trace(self.shrinkage))

    def null_mixture(self) -> Pairs:
        """One combination of the null vectors, to which a row is orthogonal only by rare chance.

        The weights lie between 1 and 2, and no small integers relate them.
        """
        count = self.null.shape[1]
        weights = 1 + np.random.default_rng(0).random((count, 1)) if count > 1 else np.ones((1, 1))
        return pairs.matmul(self.null, pairs.of(weights))

    @cached_property
    def null_share(self) -> float:
        """The share of a row's whitened length that may lie along a null vector."""
        return max(limits.LEAST_NULL_SHARE, limits.MISFIT_MARGIN * self.solved.misfit.max())

    @cached_property
    def mixture_share(self) -> float:
        """The same for the mixture. It is less, so that terms which partly cancel still show."""
        return max(limits.LEAST_MIXTURE_SHARE, limits.MISFIT_MARGIN * self.solved.misfit.max())

    def undetermined(self, whitened: Floats, along_null: Floats) -> Array:
        """Which rows, given their products with `root` and `null`, leave the data's row space."""
        limit = self.null_share * native.kernels.row_lengths(whitened)
        return np.logical_or.reduce(abs(along_null) > limit[:, None], axis=1)

    def determined(self, whitened: Pairs, along_null: Pairs, lengths: Floats) -> Pairs:
        """Whitened contrasts, or NaN for those that the data does not determine.

        Without a gap in the singular values, only the angle shows what rests on a null vector. So
        this takes the `lengths` of the contrasts for unit columns.
        """
        own = self.null_share * pairs.row_lengths(whitened)
        limit = np.minimum(own, limits.NULL_COSINE * lengths)[:, None]
        return blanked(whitened, np.logical_or.reduce(abs(along_null[..., 0]) > limit, axis=1))

    @cached_property
    def determined_root(self) -> Pairs:
        """`root`, with NaN for the coefficients that the data does not determine."""
        if not self.is_deficient:
            return self.root
        return self.determined(self.root, self.null, 1 / self.norms)


def blanked(whitened: Floats, lost: Array) -> Floats:
    """NaN in the rows that are lost. At rank zero, that takes a column to hold it."""
    if not whitened.shape[1]:
        whitened = np.zeros((len(whitened), 1, whitened.shape[2]))
    return np.where(lost[:, None, None], np.nan, whitened)
