"""NumPy's and SciPy's `lstsq`."""

from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._core import limits
from .._core.types import Array, Data
from .._data.arrays import as_array
from .._data.checks import require_finite
from .._data.distributed import computed
from ._cutoff import solve_with_cutoff

_DRIVERS = None, "gelsd", "gelsy", "gelss"


def lstsq(a: Data, b: Data, rcond: float | None = None) -> tuple[Array, Array, np.int32, Array]:
    """Return ``x, residuals, rank, s`` as `numpy.linalg.lstsq` does.

    By default the rank is that of `lsqcore.lstsq`, which does not depend on units. But a column
    that NumPy discards, and that is as small as rounding, stays only if it explains more than
    chance would. An explicit `rcond` cuts off the unscaled singular values, as in NumPy.

    Examples
    --------
    >>> from lsqcore.dropin import lstsq
    >>> lstsq([[1, 0], [1, 1], [1, 2]], [1, 2, 6])[:3]
    (array([0.5, 2.5]), array([1.5]), np.int32(2))
    """
    if not type(a) is type(b) is np.ndarray:
        a, b = computed(a=a, b=b)
    A, B = as_array("a", a), as_array("b", b)
    if A.ndim != 2 or B.ndim not in (1, 2):
        raise LinAlgError(f"a must have 2 dimensions and b 1 or 2, not {A.ndim} and {B.ndim}")
    m, n = A.shape
    if len(B) != m:
        raise LinAlgError(f"Incompatible dimensions: a has {m} rows, but b has {len(B)}")
    return solve_like_numpy(a, b, A, B, rcond, 2 * limits.U * max(m, n))


def solve_like_numpy(
    a: Data, b: Data, A: Array, B: Array, cutoff: float | None, default: float
) -> tuple[Array, Array, np.int32, Array]:
    """`solve_with_cutoff` with NumPy's types and errors."""
    m, n = A.shape
    try:
        x, rss, rank, s = solve_with_cutoff(a, b, A, B, cutoff, default)
    except ValueError as error:  # NaN or inf
        raise LinAlgError(*error.args) from None
    residuals = np.array(rss if rank == n < m else (), ndmin=1)
    if A.dtype.char in "fF" and B.dtype.char in "fF":
        x, residuals, s = x.astype(np.result_type(A, B)), residuals.astype("f"), s.astype("f")
    if isinstance(b, np.matrix):
        x, residuals = np.asmatrix(x), np.asmatrix(residuals)
    return x, residuals, np.int32(rank), s


def scipy_lstsq(
    a: Data,
    b: Data,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Array, Any, Any, Array | None]:
    """Return ``x, residues, rank, s`` as `scipy.linalg.lstsq` does, also for batches.

    The rank follows the rule of `lstsq`, with `cond` for `rcond`. Nothing is overwritten, and NaN
    and inf always raise, since the check is free. Every driver gives the same x; as in SciPy,
    "gelsy" returns no residues and no singular values.

    Examples
    --------
    >>> from lsqcore.dropin import scipy_lstsq
    >>> scipy_lstsq([[1, 0], [1, 1], [1, 2]], [1, 2, 6])[:3]
    (array([0.5, 2.5]), np.float64(1.5), 2)
    """
    if lapack_driver not in _DRIVERS:
        raise ValueError(f"lapack_driver must be one of {_DRIVERS}, not {lapack_driver!r}")
    if not type(a) is type(b) is np.ndarray:
        a, b = computed(a=a, b=b)
    A, B = as_array("a", a), as_array("b", b)
    if A.ndim < 2 or B.ndim < 1:
        raise ValueError(f"a needs at least 2 dimensions and b 1, not {A.ndim} and {B.ndim}")
    if A.shape[-2] != B.shape[-2:][0]:
        raise ValueError(f"Shape mismatch: a {A.shape} and b {B.shape} need the same row count")
    if A.ndim > 2 or B.ndim > 2:
        return _solve_batch(A, B, cond, lapack_driver)
    return _solve_like_scipy(a, b, A, B, cond, lapack_driver)


def _solve_like_scipy(
    a: Data, b: Data, A: Array, B: Array, cond: float | None, driver: str | None
) -> tuple[Array, Any, int, Array | None]:
    m, n = A.shape
    kind, real, eps = _lapack_type(A.dtype, B.dtype)
    if not A.size:
        residues = np.empty(0) if n else np.linalg.norm(B, axis=0) ** 2
        return np.zeros((n, *B.shape[1:]), kind), residues, 0, np.empty(0)

    x, rss, rank, s = solve_with_cutoff(a, b, A, B, cond, eps)
    x = x.astype(kind, copy=False)
    if driver == "gelsy":
        return x, np.empty(0, kind), rank, None
    residues = np.array(rss, real)[()] if rank == n < m else np.empty(0, kind)
    return x, residues, rank, s.astype(real, copy=False)


@cache
def _lapack_type(*given: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any], float]:
    """The type in which LAPACK would work, its real type, and its eps."""
    code = np.result_type(np.float32, *given).char
    kind = np.dtype({"g": "d", "G": "D"}.get(code, code))
    return kind, np.finfo(kind).dtype, float(np.finfo(kind).eps)


def _solve_batch(
    A: Array, B: Array, cond: float | None, driver: str | None
) -> tuple[Array, Array, Array, Array]:
    require_finite({"a": A, "b": B})
    batch = np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    if 0 in batch:
        raise ValueError(f"a batch must not be empty, but has shape {batch}")
    A, B = (np.broadcast_to(M, batch + M.shape[-2:]) for M in (A, B))
    arrays = ((A[index], B[index]) for index in np.ndindex(batch))
    members = [_solve_like_scipy(a, b, a, b, cond, driver) for a, b in arrays]
    x, residues, rank, s = zip(*members, strict=True)
    sizes = [residue.size for residue in residues]
    if min(sizes) < max(sizes):  # A member below full rank has none, and an array has no holes.
        absent = np.full_like(residues[np.argmax(sizes)], np.nan)
        residues = tuple(residue if residue.size else absent for residue in residues)

    def stacked(values: tuple[Any, ...]) -> Array:
        return np.array(values).reshape(batch + np.shape(values[0]))

    return stacked(x), stacked(residues), stacked(rank), stacked(s)
