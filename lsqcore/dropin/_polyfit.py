"""NumPy's `polyfit`."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._basis.basis import Built, words
from .._core import limits, native
from .._core.capacity import require_room
from .._core.types import Array, Data
from .._data import checks
from .._data.arrays import as_array, as_real
from .._data.distributed import computed
from .._rows.rows import NotFinite, Rows
from .._solve import lstsq as solvers
from .._solve.options import DEFAULT_TOLERANCE, Options, Tolerance
from .._solve.solver import solve, solve_unchecked

_POLYNOMIAL = Options(slowest=limits.INFERENCE_CONTRACTION)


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
    tolerance = (
        DEFAULT_TOLERANCE if rcond is None else Tolerance(max(rcond, limits.LEAST_RANK_TOL), 0.0)
    )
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
