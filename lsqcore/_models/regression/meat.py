"""The middle of a robust covariance, and the variances and the Wald statistic that it gives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import limits, native, pairs
from ..._core.types import Array, Floats, Pairs


@dataclass(frozen=True)
class Meat:
    """The covariance of one response's whitened coefficients, in double-double.

    Attributes
    ----------
    matrix : (rank, rank, 2)
    lengths : the roots of the diagonal as it would be if no scores cancelled
    unit_leverage : whitened rows that the fit passes through, so their noise is not in `matrix`
    noise : the relative error of whitened rows
    """

    matrix: Pairs
    lengths: Floats
    unit_leverage: Pairs
    noise: float

    def has_vanished(self) -> bool:
        """Whether all the scores have cancelled."""
        trace = self.matrix[..., 0].trace()
        return bool(abs(trace) < limits.LEAST_VARIANCE_SHARE * (self.lengths**2).sum())

    def variances(self, Q: Pairs) -> Floats:
        """The diagonal of Q·matrix·Qᵀ; NaN where the residuals say nothing about it."""
        Qt = pairs.transpose(Q)
        variances = pairs.column_dots(Qt, pairs.matmul(self.matrix, Qt))[:, 0]
        terms = np.einsum("ij,j->i", abs(Q[..., 0]), self.lengths)
        cancelled = variances < limits.LEAST_VARIANCE_SHARE * terms**2
        return np.where(cancelled | self._rests_on_one_row(Q), np.nan, variances)

    def covariance(self, Q: Pairs) -> Floats:
        whole = pairs.matmul(Q, pairs.matmul(self.matrix, pairs.transpose(Q)))[..., 0]
        lost = np.isnan(self.variances(Q))
        return np.where(lost | lost[:, None], np.nan, whole)

    def wald(self, Q: Pairs, z: Pairs, given: int = 0) -> float:
        """(Qz)ᵀ(Q·matrix·Qᵀ)⁻¹Qz for whitened coefficients z, or NaN if that is singular.

        The statistic of the first rows, which are `given`, is left out of the sum.
        """
        if np.isnan(self.variances(Q)).any():
            return np.nan
        right = np.hstack([pairs.matmul(self.matrix, pairs.transpose(Q)), z[:, None]])
        R, smallest, largest = native.kernels.factor_pairs(pairs.matmul(Q, right))
        if not smallest**2 > limits.LEAST_VARIANCE_SHARE * largest**2:
            return np.nan
        return float(np.sum(R[given:, -1, 0] ** 2))

    def _rests_on_one_row(self, Q: Pairs) -> Array:
        if not len(rows := self.unit_leverage):
            return np.zeros(len(Q), bool)
        loads = abs(pairs.matmul(Q, pairs.transpose(rows))[..., 0])
        sizes = [np.hypot.reduce(M[..., 0], axis=1, initial=0) for M in (Q, rows)]
        return (loads > self.noise * np.outer(*sizes)).any(axis=1)
