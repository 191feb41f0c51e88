"""Leave-one-out errors under ridge where there are more inputs than rows.

With K = AAᵀ and M = (K + λI)⁻¹, the residuals are λMb, and the error of row i by a fit of the
others is (Mb)ᵢ/Mᵢᵢ (Rifkin and Lippert 2007). Nothing there cancels as λ falls, and one
eigendecomposition of K serves every λ. An intercept restricts M to what is orthogonal to it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import limits, native
from ..._core.capacity import require_room
from ..._core.types import Floats
from ..._data.arrays import has_long_integers, is_sparse
from ..._rows.rows import NotFinite, Rows
from ..regression.sample import Sample


def wide_path(sample: Sample, intercept: bool, ridges: Floats) -> Floats:
    """The RMS of the whole fit and the leave-one-out RMS of a model on all the inputs as they are.

    The shape is (2, ridges, responses). It has NaN for each ridge value that leaves K + λI too
    ill-conditioned for float64, and for all of them unless the sample is wide.
    """
    errors, size = np.full((2, len(ridges), sample.k), np.nan), sample.size()
    inputs = range(len(sample.X.names))
    if not 2 <= size.n <= len(inputs) + intercept or sample.X.clocks(inputs):
        return errors
    if sample.X.matrix is None and any(map(sample.X.is_text, inputs)):
        return errors
    require_room(size.n, size.n)
    sample = sample if sample.present is None else sample[np.flatnonzero(sample.present)]
    weights = np.ones(size.n) if sample.weights is None else sample.weights.astype(np.float64)
    A, b = sample.X.as_matrix(), sample.y.as_matrix()
    if "c" in (A.dtype.kind, b.dtype.kind):
        return errors
    b = b.toarray() if is_sparse(b) else b
    with np.errstate(all="ignore"):
        shares = weights / size.weight if intercept else np.zeros(size.n)
        b, K = _centred(b, shares), _row_products(_centred(A, shares))
        if K is None or not np.isfinite(b).all():
            return errors
        roots = np.sqrt(weights)[:, None]
        values, V, noise = _decompose(K * roots * roots.T, np.sqrt(shares))
        scales = abs(b).max(axis=0) + np.finfo(float).tiny
        rotated, squares = native.drivers.product(V.T, b / scales * roots), V**2
        for i in np.flatnonzero(limits.LEAST_ROOM * noise < values[0] + ridges):
            gains = (values[0] + ridges[i]) / (values + ridges[i])
            Mb = native.drivers.product(V, gains[:, None] * rotated)
            residuals = ridges[i] / (values[0] + ridges[i]) * np.hypot.reduce(Mb)
            left_out = np.hypot.reduce(Mb / np.einsum("ij,j", squares, gains)[:, None])
            errors[:, i] = np.array([residuals, left_out]) / np.sqrt(size.weight) * scales
    return errors


def _centred(A: Any, shares: Floats) -> Any:
    """A dense matrix less its mean row. That mean's own error is a constant, and does no harm."""
    if is_sparse(A):
        return A
    A = A.astype(np.longdouble) if has_long_integers(A) else A
    return (A - np.einsum("i,ij", shares, A)).astype(np.float64, copy=False)


def _row_products(A: Any) -> Floats | None:
    """AAᵀ in float64, or None unless the entries are finite and need no scaling."""
    try:
        summary = Rows([A.T.tocsr() if is_sparse(A) else A.T], A.shape[0]).summarize(words=1)
    except NotFinite:
        return None
    upper = np.triu(summary.G[..., 0])
    return None if summary.exponents.any() else upper + np.triu(upper, 1).T


def _decompose(K: Floats, unit: Floats) -> tuple[Floats, Floats, float]:
    """The ascending eigenvalues and the eigenvectors of K, orthogonal to a unit vector or to zero.

    The third result is the size that their rounding errors are relative to.
    """
    if not np.isfinite(size := np.trace(K)):
        return np.zeros(len(K)), K, np.inf
    along = np.einsum("ij,j", K, unit)
    removed = along @ unit
    # The unit vector gets the mean eigenvalue, so that it adds nothing to the condition number.
    along -= (removed + size / len(K)) / 2 * unit
    values, Vt = native.drivers.eigh(K - np.outer(unit, along) - np.outer(along, unit))
    V = Vt.T - np.outer(unit, np.einsum("ij,j", Vt, unit))
    return values, V, (values[-1] + removed) / (1 - unit.max() ** 2)
