"""The observations of `curve_fit`: missing values, and the errors or covariance `sigma`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from .._core.types import Data, Floats
from .._data.arrays import as_values
from .._data.checks import require_finite

# This divides rows by their errors. It takes a vector, or a matrix with a row for each observation.
Whiten = Callable[[Floats], Floats]

_SQUARED_BITS = 500  # Numbers with exponents up to this can be squared.


def read_observations(
    xdata: Data, ydata: Data, sigma: Data, check_finite: bool | None, nan_policy: str | None
) -> tuple[Data, Floats, Floats | None]:
    """As in SciPy, lists, tuples and arrays become float64, and any other `xdata` is left alone."""
    is_array = isinstance(xdata, list | tuple | np.ndarray)
    x, y = _as_floats("xdata", xdata) if is_array else xdata, _as_floats("ydata", ydata)
    errors = None if sigma is None else _as_floats("sigma", sigma)
    if not y.size:
        raise ValueError("ydata must not be empty")
    if check_finite or (check_finite is None and nan_policy is None):
        require_finite({"xdata": x} if is_array else {})
    elif nan_policy is not None:
        x, y, errors = _apply_nan_policy(nan_policy, x, y, errors)
    require_finite({"ydata": y})
    return x, y, errors


def _as_floats(name: str, value: Data) -> Floats:
    return as_values(name, value).astype(float, copy=False)


def _apply_nan_policy(
    policy: str, x: Data, y: Floats, sigma: Floats | None
) -> tuple[Data, Floats, Floats | None]:
    if policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if policy not in ("raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    values = np.asarray(x)
    gaps = np.isnan(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
    if not (gaps.any() or np.isnan(y).any()):
        return x, y, sigma
    if policy == "raise":
        raise ValueError("The input contains nan values; to drop them, pass nan_policy='omit'")
    if y.ndim != 1 or values.shape[-1:] != y.shape:
        raise ValueError(
            "nan_policy='omit' needs a 1-D ydata, with the length of the last axis of xdata, "
            f"but the shapes are {y.shape} and {values.shape}"
        )
    kept = ~(gaps.reshape(-1, len(y)).any(axis=0) | np.isnan(y))
    if not kept.any():
        raise ValueError("no observation is left once those with NaN are omitted")
    if sigma is not None and sigma.shape in (y.shape, 2 * y.shape):
        sigma = sigma[np.ix_(*[kept] * sigma.ndim)]
    return values[..., kept], y[kept], sigma


def whitening(sigma: Floats | None, m: int) -> tuple[Whiten, Floats | None]:
    """From standard errors, or from a covariance matrix. An infinite error silences its row.

    The second result has the weights that do the same, if there are such.
    """
    if sigma is None:
        return _unchanged, None
    if sigma.size == 1 or sigma.shape == (m,):
        factors = 1 / sigma.ravel()
        if np.count_nonzero(np.isfinite(factors)) < sigma.size:
            i = np.argmin(np.isfinite(factors))
            raise ValueError(f"sigma[{i}] is {sigma.flat[i]}; errors must not be zero or NaN")
        in_range = not np.count_nonzero(abs(np.frexp(factors)[1]) > _SQUARED_BITS)
        weights = (factors * factors).repeat(m // len(factors)) if in_range else None
        return partial(_scale_rows, factors), weights
    if sigma.shape != (m, m):
        raise ValueError(
            f"sigma must be a number or have shape ({m},) or ({m}, {m}), not {sigma.shape}"
        )
    require_finite({"sigma": sigma})
    try:
        L = scipy.linalg.cholesky(sigma, lower=True, check_finite=False)
    except np.linalg.LinAlgError:
        raise ValueError("sigma must be positive definite") from None
    return partial(_solve_lower, np.asfortranarray(L)), None


def _unchanged(rows: Floats) -> Floats:
    return rows


def _scale_rows(factors: Floats, rows: Floats) -> Floats:
    return rows * (factors if rows.ndim == 1 else factors[:, None])


def _solve_lower(L: Floats, rows: Floats) -> Any:
    return scipy.linalg.lapack.dtrtrs(L, rows, lower=True)[0]
