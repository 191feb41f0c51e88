"""Leave-one-out errors under ridge where there are more inputs than rows.

With K = AAᵀ and M = (K + λI)⁻¹, the residuals are λMb, and the error of row i by a fit of the
others is (Mb)ᵢ/Mᵢᵢ (Rifkin and Lippert 2007). Nothing there cancels as λ falls. A few values of λ
get a Cholesky factor each, and many share an eigendecomposition of K. An intercept restricts M to
what is orthogonal to it. Where float64 is not enough, the factor is in double-double.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._core import limits, native, pairs
from ..._core.capacity import require_room
from ..._core.types import Array, Floats
from ..._data.arrays import has_long_integers, is_sparse
from ..._rows.rows import NotFinite, Rows
from ..._solve.options import Options
from ..._solve.solved import solve_scaled
from ..regression.sample import Sample


class Root(NamedTuple):
    """M for one ridge value, as V·diag(gains)·Vᵀ/size."""

    position: int
    V: Floats
    gains: Floats
    size: float


def wide_path(sample: Sample, intercept: bool, ridges: Floats) -> Floats:
    """The RMS of the whole fit and the leave-one-out RMS of a model on all the inputs as they are.

    The shape is (2, ridges, responses). It has NaN for each ridge value that leaves K + λI too
    ill-conditioned, and for all of them unless the sample is wide.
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
    columns = _columns_as_rows(A)
    with np.errstate(all="ignore"), suppress(NotFinite):
        shares = weights / size.weight if intercept else np.zeros(size.n)
        centred = _columns_as_rows(_centred(A, shares)) if _has_offset(A, shares) else columns
        summary = centred.summarize(words=1)
        if summary.exponents.any() or not np.isfinite(b).all():
            return errors
        errors = _float_path(summary.G[..., 0], b, weights, shares, ridges)
        if len(left := np.flatnonzero(np.isnan(errors[1, :, 0]))) <= limits.FEW_WIDE_RIDGES:
            for i in left:
                errors[:, i] = _precise_errors(columns, b, weights, intercept, ridges[i])
    if columns.known is not None and A is sample.X.matrix:
        sample.transpose = columns  # The fit at the best ridge needs the same products.
    return errors / np.sqrt(size.weight)


def _float_path(upper: Floats, b: Array, weights: Floats, shares: Floats, ridges: Floats) -> Floats:
    """The lengths of both kinds of weighted errors, given the upper triangle of K."""
    errors, roots = np.full((2, len(ridges), b.shape[1]), np.nan), np.sqrt(weights)[:, None]
    K = np.where(np.tri(len(upper), dtype=bool), upper.T, upper) * roots * roots.T
    b = _centred(b, shares) * roots
    scales = abs(b).max(axis=0) + np.finfo(float).tiny
    b, last = b / scales, None
    for i, V, gains, size in _roots(K, np.sqrt(shares), ridges):
        if V is not last:
            rotated, squares, last = native.drivers.product(b.T, V).T, V * V, V
        Mb = native.drivers.product(V, gains[:, None] * rotated)
        left_out = Mb / np.einsum("ij,j", squares, gains)[:, None]
        errors[:, i] = ridges[i] / size * _lengths(Mb), _lengths(left_out)
    return errors * scales


def _precise_errors(
    columns: Rows, b: Array, weights: Floats, intercept: bool, ridge: float
) -> Floats | float:
    """The same for one ridge value in double-double, with M = (K + λW⁻¹)⁻¹; or NaN."""
    slack = pairs.divide(pairs.of(ridge), pairs.of(weights)) if ridge else None
    if slack is not None and not np.isfinite(slack).all():
        return np.nan
    solved = solve_scaled(columns.summarize(), Options(ridge=slack))
    is_sure = solved.dependence == "full rank" and solved.contraction < limits.PRECISE_DUAL_ERROR
    if not is_sure or solved.exponents.any():
        return np.nan
    V = solved.root()
    floor = limits.LEAST_VARIANCE_SHARE * _lengths(V[..., 0].T) ** 2
    if intercept:
        sums = pairs.matmul(pairs.of(np.ones((1, len(V)))), V)
        unit = pairs.transpose(pairs.divide(sums, pairs.matmul(sums, pairs.transpose(sums))))
        V = pairs.subtract_product(V, pairs.matmul(V, unit), sums)
    diagonal = _lengths(V[..., 0].T) ** 2
    B, shift = pairs.normalized(pairs.of(b), np.zeros(len(b), np.intc))
    Mb = pairs.matmul(V, pairs.transpose(pairs.matmul(pairs.transpose(B), V)))[..., 0]
    roots = np.sqrt(weights)[:, None]
    errors = np.hypot.reduce([ridge * Mb / roots, Mb / diagonal[:, None] * roots], axis=1)
    return pairs.scale(errors, shift) if (diagonal > floor).all() else np.nan


def _lengths(columns: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _centred(A: Any, shares: Floats) -> Any:
    """A dense matrix less its mean row. That mean's own error is a constant, and does no harm."""
    if is_sparse(A):
        return A
    A = A.astype(np.longdouble) if has_long_integers(A) else A
    return (A - np.einsum("i,ij", shares, A)).astype(np.float64, copy=False)


def _has_offset(A: Any, shares: Floats) -> bool:
    """Whether the means of some columns are so far from zero that K should be formed without."""
    if is_sparse(A) or A.size < limits.LONE_ENTRIES:
        return not is_sparse(A)
    some = A[:, :: 1 + A.shape[1] // limits.SAMPLED_COLUMNS].astype(np.float64)
    means = np.einsum("i,ij", shares, some)
    return bool(len(A) * (means @ means) > limits.OFFSET_RATIO * shares @ _lengths(some.T) ** 2)


def _columns_as_rows(A: Any) -> Rows:
    return Rows([A], A.shape[1]).transposed(None)


def _roots(K: Floats, unit: Floats, ridges: Floats) -> Iterator[Root]:
    """M for each ridge value at which float64 is enough, orthogonal to a unit vector or to zero."""
    if not np.isfinite(mean := np.trace(K) / len(K)):
        return
    along = np.einsum("ij,j", K, unit)
    removed = along @ unit
    # The unit vector gets the mean eigenvalue, so that it adds nothing to the condition number.
    along -= (removed + mean) / 2 * unit
    K = K - np.outer(unit, along) - np.outer(along, unit)

    def is_enough(least: Any, largest: float) -> Any:
        return limits.LEAST_ROOM * (largest + removed) / (1 - unit.max() ** 2) < least

    def projected(V: Floats) -> Floats:
        return V - np.outer(np.einsum("ij,i", V, unit), unit).T

    if len(ridges) <= limits.FEW_WIDE_RIDGES and len(K) >= limits.LEAST_FACTORED_ROWS:
        largest, ones = _largest_eigenvalue(K), np.ones(len(K))
        for i in np.argsort(-ridges).tolist():
            size = mean + ridges[i]
            V = _inverse_root(K / size, ridges[i] / size)
            if not is_enough(np.maximum(ridges[i], size / np.einsum("ij,ij", V, V)), largest):
                return
            yield Root(i, projected(V), ones, size)
    else:
        values, Vt = native.drivers.eigh(K)
        V, least = projected(Vt.T), values[0] + ridges
        for i in np.flatnonzero(is_enough(least, values[-1])).tolist():
            yield Root(i, V, least[i] / (values + ridges[i]), least[i])


def _largest_eigenvalue(K: Floats) -> float:
    """Twice an estimate from below, by the power method."""
    x, length = K[K.diagonal().argmax()], K.diagonal().max()
    for _ in range(limits.EIGENVALUE_STEPS):
        x = np.einsum("ij,j", K, x / length)
        length = abs(x).max()
    x = x / length
    return float(2 * (x @ np.einsum("ij,j", K, x)) / (x @ x))


def _inverse_root(K: Floats, ridge: float) -> Floats:
    """The triangle V with VVᵀ = (K + ridge·I)⁻¹, or NaN if there is none. K is overwritten."""
    K.flat[:: len(K) + 1] += ridge
    if not np.isfinite(K.trace()):
        return K * np.nan
    R, failure = lapack.dpotrf(K.T, overwrite_a=True)
    V: Floats = R * np.nan if failure else lapack.dtrtri(R, overwrite_c=True)[0]
    return V
