"""The middle of a robust covariance, and the variances and the Wald statistic that it gives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._core import limits, native, pairs
from ..._core.types import Array, Floats, Pairs


@dataclass(slots=True)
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
        trace = sum(self.matrix[..., 0].diagonal().tolist())
        return bool(abs(trace) < limits.LEAST_VARIANCE_SHARE * self.lengths.dot(self.lengths))

    def errors(self, Q: Pairs) -> Floats:
        """The roots of the diagonal of Q·matrix·Qᵀ; NaN where the residuals say nothing of it."""
        errors = native.kernels.sandwich_errors(
            np.ascontiguousarray(Q), self.matrix, self.lengths, limits.LEAST_VARIANCE_SHARE
        )
        if len(self.unit_leverage):
            errors[self._rests_on_one_row(Q)] = np.nan
        return errors

    def covariance(self, Q: Pairs) -> Floats:
        whole = pairs.matmul(Q, pairs.matmul(self.matrix, pairs.transpose(Q)))[..., 0]
        lost = np.isnan(self.errors(Q))
        return np.where(lost | lost[:, None], np.nan, whole)

    def wald(self, Q: Pairs, z: Pairs, given: int = 0) -> float:
        """(Qz)ᵀ(Q·matrix·Qᵀ)⁻¹Qz for whitened coefficients z, or NaN if that is singular.

        The statistic of the first rows, which are `given`, is left out of the sum.
        """
        if np.isnan(self.errors(Q)).any():
            return np.nan
        right = np.hstack([pairs.matmul(self.matrix, pairs.transpose(Q)), z[:, None]])
        R, smallest, largest = native.kernels.factor_pairs(pairs.matmul(Q, right))
        if not smallest**2 > limits.LEAST_VARIANCE_SHARE * largest**2:
            return np.nan
        return float(np.sum(R[given:, -1, 0] ** 2))

    def _rests_on_one_row(self, Q: Pairs) -> Array:
        rows, Q = self.unit_leverage, pairs.ldexp(Q, -np.frexp(pairs.row_lengths(Q))[1][:, None])
        loads = abs(pairs.matmul(Q, pairs.transpose(rows))[..., 0])
        sizes = pairs.row_lengths(Q), pairs.row_lengths(rows)
        return np.logical_or.reduce(loads > self.noise * np.outer(*sizes), axis=1)
