"""The truncated singular value decomposition, in float64."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg

from .._core import limits, native
from .._core.types import Array, Floats


class TruncatedSVD(NamedTuple):
    """The thin SVD M = UΣVᵀ, of which the first `rank` terms are kept and the rest discarded.

    The kept terms are the nearest matrix of that rank (Eckart and Young 1936). The SVD of a p × n
    matrix takes O(p²n) operations if p ≤ n.
    """

    U: Floats
    s: Floats
    Vt: Floats
    rank: int

    @staticmethod
    def of(M: Floats, rank: int) -> TruncatedSVD:
        V, s, Ut = native.drivers.svd(M.T)  # LAPACK is quicker on tall matrices than on wide ones.
        U, Vt = Ut.T, V.T
        return TruncatedSVD(U, s, Vt, min(rank, int((s > limits.U**2 * s[0]).sum())))

    @property
    def kept_vectors(self) -> Floats:
        """The right singular vectors that are kept, as rows."""
        return self.Vt[: self.rank]

    @property
    def first_discarded(self) -> float:
        """The greatest singular value that is discarded, or 0 if none is."""
        return float(self.s[self.rank :].max(initial=0))

    def solve(self, b: Floats) -> Floats:
        """x = VΣ⁻¹Uᵀb over the kept terms (Hansen 1987)."""
        y = native.drivers.product(self.U[:, : self.rank].T, b) / self.s[: self.rank, None]
        return native.drivers.product(self.kept_vectors.T, y)

    def losses(self) -> Floats:
        """The length of what each column of M loses with the discarded terms."""
        discarded = self.s[self.rank :, None] * self.Vt[self.rank :]
        lengths: Floats = np.sqrt(np.einsum("ij,ij->j", discarded, discarded))
        return lengths

    def angles(self, error: float, unseen: float) -> Floats:
        """How far each kept right vector may have turned towards the discarded ones.

        If M has an `error` in the 2-norm, the sine for vector i is at most error/(sᵢ − s), where s
        is the first discarded value (Wedin 1972). Rows of norm `unseen` that M lacks change only
        MᵀM, and add unseen²/(sᵢ² − s²) (Davis and Kahan 1970).
        """
        kept, first = self.s[: self.rank], self.first_discarded
        change = error + unseen * unseen / (kept + first)
        sines: Floats = change / np.maximum(kept - first, change)
        return sines


def orthonormal(rows: Floats) -> Floats:
    """Orthonormal columns with the span of some independent rows."""
    return native.drivers.svd(rows.T)[0]


def complement(rows: Floats) -> Floats:
    """Orthonormal columns that span all that is orthogonal to some independent rows."""
    Q: Array = scipy.linalg.qr(rows.T)[0] if len(rows) else np.eye(rows.shape[1])
    return Q[:, len(rows) :]
