"""The rank rule, and the choice of columns that span the range."""

import numpy as np

from .._core import native
from .._core.types import Floats, Indices, Pairs
from .._rows.summary import Summary
from .factors import Factor, lengths
from .options import Options, Tolerance


def count_rank(T: Floats, tolerance: Tolerance) -> int:
    """The singular values above 1, once the unit columns of T are divided by their tolerances."""
    if not T.size:
        return 0
    s = native.drivers.svd(T, vectors=False)[1]
    limits = tolerance.of_columns(T.shape[1], s[0] or 1.0)
    if limits.min() == limits.max():
        return int((s > limits[0]).sum())
    return int((native.drivers.svd(T / limits, vectors=False)[1] > 1).sum())


def has_full_rank(factor: Factor, tolerance: Tolerance) -> bool:
    """The rank rule for a factor that is accurate enough to apply it, with an SVD if in doubt."""
    if factor.is_clear(tolerance):
        return True
    n, plausible = len(factor.norms), factor.smallest > tolerance.relative * factor.largest
    return plausible and count_rank(np.triu(factor.triangle[:, :n]), tolerance) == n


def columns_of_summary(summary: Summary, penalty: Pairs | None, options: Options) -> Indices:
    """The columns to keep, from Cholesky factorization with pivoting."""
    G = np.ascontiguousarray(summary.matrix(penalty)[:, : summary.n])
    norms = lengths(np.diagonal(summary.G[..., 0]), penalty)
    return choose_columns(*native.kernels.pivoted_cholesky(G, norms, 2 * summary.error), options)


def choose_columns(T: Floats, order: Indices, options: Options) -> Indices:
    """The columns to keep, given a pivoted triangular factor T with unit columns in `order`.

    Pivots alone do not reveal the rank (Kahan 1966), so they are trusted only across a clear gap.
    Otherwise the SVD counts, and its leading right vectors choose (Golub, Klema and Stewart 1976).
    """
    n = len(order)
    relative, absolute = options.tolerance.relative, np.broadcast_to(options.tolerance.absolute, n)
    tolerance = Tolerance(relative, absolute[order])
    rank = int((abs(np.diagonal(T)) > max(relative, absolute.max())).sum())
    if rank:
        smallest, largest = native.kernels.extreme_singular_values(T[:rank, :rank].copy())
        left = np.sqrt((T[rank:] ** 2).sum())
        clear = native.kernels.has_full_rank(smallest, n**0.5, relative, absolute.max())
        kept = np.sort(order[:rank])
        has_free = (kept[: options.free] == np.arange(options.free)).all()
        if clear and has_free and left < max(relative * largest, absolute.min()):
            return kept
    rank = count_rank(T, tolerance)
    if rank in (0, n):
        return np.arange(rank)
    Vt = native.drivers.svd(T / tolerance.of_columns(n, 1.0))[2][:rank]
    Vt[:, order < options.free] *= 2.0**40  # An intercept is chosen first.
    return np.sort(order[native.drivers.pivoted_qr(Vt)[1][:rank]])
