"""NumPy's `lstsq` and `polyfit` and SciPy's `nnls`, with their signatures and their results."""

import warnings
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg import lstsq as _numpy_lstsq

from ._basis.basis import Built, words
from ._core import limits, native
from ._core.capacity import require_room
from ._core.types import Array, Data, Floats
from ._data import checks
from ._data.arrays import as_array, as_real
from ._data.complex import complex_columns, real_columns, real_matrix
from ._data.constraints import Constraints, nonnegative
from ._data.distributed import computed
from ._data.matching import row_index
from ._rows.rows import NotFinite, Rows
from ._solve import lstsq as solvers
from ._solve.options import DEFAULT_TOLERANCE, TOLERANCES, Options, Tolerance
from ._solve.problem import Problem
from ._solve.solver import solve, solve_unchecked

__all__ = ["lstsq", "nnls", "polyfit"]

_EPS = 2 * limits.U
_FINEST = Tolerance(limits.LEAST_RANK_TOL, 0.0)
_POLYNOMIAL = Options(slowest=limits.INFERENCE_CONTRACTION)
# The singular values come from the factor, so it has to be accurate enough for them.
_OPTIONS = {
    dtype: Options(tolerance, slowest=limits.SINGULAR_VALUE_CONTRACTION)
    for dtype, tolerance in TOLERANCES.items()
}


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
    options = _OPTIONS.get(A.dtype) if rcond is None else None
    solution = options and solve_unchecked(A, B, None, options, extra="triangle")
    if not solution:
        # As in NumPy, rows are matched by position whatever their index.
        problem = Problem(a if row_index(a) is None else A, rank_tol=None if rcond is None else 0)
        problem.options = problem.options._replace(slowest=limits.SINGULAR_VALUE_CONTRACTION)
        problem.extra = "triangle"
        try:
            solution = problem.solve(b)
        except ValueError as error:  # NaN or inf
            raise LinAlgError(*error.args) from None
    if solution.rank < min(m, n) and A.size < limits.LONE_ENTRIES // 4 and A.dtype.kind != "c":
        s = native.kernels.singular_values(A)  # The small ones too are then as in NumPy.
    else:
        s = native.kernels.singular_values(vars(solution)["triangle"])
        s = s[::2] if A.dtype.kind == "c" else s
    if len(s) < min(m, n):
        s = np.append(s, np.zeros(min(m, n) - len(s)))
    x, rank = solution.x.copy(), solution.rank
    if rcond is not None and len(s):
        cutoff = (rcond if 0 <= rcond < 1 else limits.U) * s[0]
        finer = rank < len(s) and cutoff < limits.LEAST_RANK_TOL * s[0]
        if finer or (rank and s[rank - 1] <= cutoff):  # Only a truncated SVD means the same.
            return _numpy_lstsq(a, b, rcond)
    if rcond is None and rank and s.item(rank - 1) <= _EPS * max(m, n) * s.item(0):
        x, rank = _without_rounding(A, B, s[0], x, rank)
    residuals = np.array(solution.rss if rank == n < m else (), ndmin=1)
    if A.dtype.char in "fF" and B.dtype.char in "fF":
        x, residuals, s = x.astype(np.result_type(A, B)), residuals.astype("f"), s.astype("f")
    if isinstance(b, np.matrix):
        x, residuals = np.asmatrix(x), np.asmatrix(residuals)
    return x, residuals, np.int32(rank), s


def _without_rounding(A: Array, B: Array, largest: float, x: Array, rank: int) -> tuple[Array, int]:
    """x and the rank, without the columns that NumPy discards and that the fit does not need."""
    from ._models.regression.coefficients import needed_coefficients
    from ._models.regression.rounding import short_columns
    from ._models.regression.sample import Sample

    cutoff, Y = limits.CUTOFF_MARGIN * _EPS * max(A.shape), B.reshape(len(B), -1)
    is_complex = "c" in (A.dtype.kind, B.dtype.kind)
    if is_complex:
        A, Y = real_matrix(A), real_columns(Y)
    sizes = Rows([A], 0).summarize().sizes()
    suspects = short_columns(sizes, len(A), cutoff * 2 ** (np.log2(largest) - sizes.max()))
    if not Y.size or not (len(suspects) or len(A) > A.shape[1]):
        return x, rank
    _, X, rank, _ = needed_coefficients(Sample(A, Y), False, suspects)
    if is_complex:
        X, rank = complex_columns(X), -(-rank // 2)
    return X.reshape(x.shape), rank


def nnls(
    A: Data, b: Data, *, maxiter: int | None = None, atol: float | None = None
) -> tuple[Floats, float]:
    """Return ``x, rnorm`` as `scipy.optimize.nnls` does. `maxiter` is ignored: this always ends.

    Examples
    --------
    >>> from lsqcore.dropin import nnls
    >>> nnls([[1, 0], [1, 0], [0, 1]], [2, 1, -1])
    (array([1.5, 0. ]), 1.224744871391589)
    """
    if not type(A) is type(b) is np.ndarray:
        A, b = computed(A=A, b=b)
    A, b = as_array("A", A), as_array("b", b)
    if A.ndim != 2:
        raise ValueError(f"Expected a 2D array, but the shape of A is {A.shape}")
    if b.ndim != 1 and b.shape[1:] != (1,):
        raise ValueError(
            f"Expected a 1D array, (or 2D with one column), but the shape of b is {b.shape}"
        )
    if len(b) != len(A):
        raise ValueError(f"Incompatible dimensions: A has {len(A)} rows, but b has {len(b)}")
    if atol is not None:
        warnings.warn("Arguments {'atol'} have no effect", DeprecationWarning, stacklevel=2)
    b = b if b.ndim == 1 else b[:, 0]
    solution = solvers.solve_matrix(A, b, _nonnegative(A.shape[1]))
    if (
        not 1e-290 < solution.rss < 1e290
        and not 1e-100 < (size := abs(b).max(initial=0)) < 1e100
        and size
    ):
        unit = 2.0 ** int(np.log2(size))  # The square of rnorm is out of range.
        return solution.x.copy(), unit * nnls(A, b / unit)[1]
    return solution.x.copy(), solution.rss**0.5


@lru_cache(maxsize=16)
def _nonnegative(n: int) -> Constraints:
    return nonnegative(n)._replace(like_lawson_hanson=True)


def polyfit(
    x: Data,
    y: Data,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Data = None,
    cov: bool | str = False,
) -> Any:
    """Return what `numpy.polyfit` does: the coefficients, from the highest power down.

    The powers of x are not rounded to float64. As in NumPy, `w` multiplies the residuals, and
    `rcond` applies to columns of unit length; its default is that of `lsqcore.lstsq`.

    Examples
    --------
    >>> from lsqcore.dropin import polyfit
    >>> polyfit([0, 1, 2, 3], [2, 4, 8, 14], 2)
    array([1., 1., 2.])
    """
    if not (type(x) is type(y) is np.ndarray and w is None):
        x, y, w = computed(x=x, y=y, w=w)
    x, y, n = as_array("x", x), as_array("y", y), int(deg) + 1
    if n < 1:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError("expected a 1D or 2D array for y, of the same length as x")
    weights, unit = None, 1.0
    if w is not None:
        w = as_real("w", w)
        unit = 2.0 ** int(np.frexp(np.abs(w).max(initial=0))[1] - 1)  # keeps the squares in range
        weights = np.square(w / unit, dtype=np.float64)
        if weights.shape != x.shape:
            raise TypeError("expected a 1D array for w, of the same length as y")
    tolerance = DEFAULT_TOLERANCE if rcond is None else Tolerance(max(rcond, _FINEST.relative), 0.0)
    try:
        found = _fit_powers(x, y, n, weights, tolerance)
    except NotFinite:
        checks.require_finite({"w": 0 if w is None else w})
        checks.require_finite({"x": x, "y": y}, weights)
        raise ValueError("the powers of x overflow float64; rescale x") from None

    c, rank, R = found["x"][::-1].copy(), found["_rank"], found["triangle"]
    if full:
        norms = np.hypot.reduce(abs(R), axis=0, initial=0)
        s = np.linalg.svdvals(R / np.where(norms, norms, 1)) if rank else np.zeros(0)
        residuals = np.array(found["rss"] * unit * unit if rank == n < len(x) else (), ndmin=1)
        s = np.pad(s, (0, max(0, min(n, len(x)) - len(s))))
        return c, residuals, rank, s, tolerance.relative if rcond is None else rcond
    if rank < n:
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return c
    if cov != "unscaled" and len(x) <= n:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    if rank < n:
        raise LinAlgError("Singular matrix: the coefficients have no covariance")
    inverse = np.linalg.inv(R)[::-1]
    V, factor = (
        inverse @ inverse.T,
        1 / unit / unit if cov == "unscaled" else found["rss"] / (len(x) - n),
    )
    return c, (V if y.ndim == 1 else V[..., None]) * factor


def _fit_powers(
    x: Array, y: Array, n: int, weights: Array | None, tolerance: Tolerance
) -> dict[str, Any]:
    """The fields of the solution, and a factor of the normal matrix."""
    if "c" in (x.dtype.kind, y.dtype.kind):
        A = np.vander(x + 0.0, n, increasing=True)
        solution = solvers.lstsq(A, y, weights=weights, rank_tol=tolerance.relative)
        R = np.linalg.qr(A if weights is None else A * weights[:, None] ** 0.5, "r")
        return vars(solution) | {"triangle": R}
    powers = partial(native.kernels.polynomials, degree=n, mapping=None, constant_term=True)
    options = (
        _POLYNOMIAL if tolerance is DEFAULT_TOLERANCE else _POLYNOMIAL._replace(tolerance=tolerance)
    )
    if len(x) >= n and 16 * len(x) * n < limits.BUILT_CHUNK_BYTES:
        small = solve_unchecked(powers(words(x)), y, weights, options, extra="triangle")
        if small:
            return vars(small)
    require_room(n, n)
    panel: Any = Built((len(x), n, 2), lambda x: powers(words(x)), [x])
    solution = solve(Rows([panel, y], n, weights), options, extra="triangle")
    return vars(solution.as_vector() if y.ndim == 1 else solution)
