"""Ridge with many penalties, one for each target, from one eigendecomposition.

That decomposition solves (G + αI)x = c for any α in float64, and two corrections against G in
double-double give the last digits. A target whose error bound does not show them is left as NaN.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from .._core import limits, native, pairs
from .._core.types import Floats, Pairs
from .._data.arrays import is_sparse
from .._models.regression.sample import Sample
from .._models.regression.totals import Totals
from .._rows.rows import NotFinite, Rows
from .._rows.summary import Summary


def shrink(sample: Sample, intercept: bool, alphas: Floats, totals: Totals | None) -> Floats:
    """The intercepts above the slopes, with NaN for each target that needs a fit of its own."""
    X, precision = sample.X.matrix, float(sample.X.precision().max(initial=0))
    params = np.full((1 + X.shape[1], sample.k), np.nan)
    # The fits of single targets name an entry that is not finite.
    with np.errstate(all="ignore"), suppress(NotFinite, np.linalg.LinAlgError):
        if totals is not None:
            if not totals.summary.exponents.any():
                params = _by_columns(totals.summary, intercept, alphas, precision)
        elif sample.weights is None and not is_sparse(X):
            products = Rows([X.T], sample.m).summarize()
            if not products.exponents.any():
                params = _by_rows(sample, products, intercept, alphas, precision)
    return params


def _by_columns(summary: Summary, intercept: bool, alphas: Floats, precision: float) -> Floats:
    """From the n × n equations, in a summary that starts with a constant."""
    squares, n = summary.squares[:, 0], summary.n
    used, trace = np.flatnonzero(squares[:n]), squares[1:n].sum()
    G = summary.take(used, np.arange(n, n + summary.k)).matrix()
    count, means = len(used) - 1, pairs.divide(G[0, 1:], G[0, 0]) * intercept
    G = pairs.multiply_add(-means[:count, None], G[0, 1:], G[1:, 1:])
    x, misfit, least = _solve_shifted(G[:, :count], G[:, count:], alphas)
    misfit += summary.error * (trace * _lengths(x) + np.sqrt(trace * squares[n:]))
    sure = least > trace * (limits.CUTOFF_MARGIN * precision) ** 2
    params = np.zeros((n, summary.k))
    params[used] = _rounded(x, np.where(sure, misfit / least, np.inf), means)
    return params


def _by_rows(
    sample: Sample, products: Summary, intercept: bool, alphas: Floats, precision: float
) -> Floats:
    """From the m × m equations (XXᵀ + αI)z = y, with x = Xᵀz."""
    X, Y, m = sample.X.matrix, pairs.of(sample.y.matrix), sample.m
    K, trace = products.take(np.arange(m), np.arange(0)).matrix(), products.squares[:, 0].sum()
    shares = pairs.divide(pairs.of(np.full((1, m), float(intercept))), pairs.of(float(m)))

    def centred(M: Pairs) -> Pairs:
        return pairs.add(M, -pairs.matmul(shares, M))

    z, misfit, least = _solve_shifted(centred(pairs.transpose(centred(K))), centred(Y), alphas)
    misfit += products.error * (trace * _lengths(z) + _lengths(Y))
    sure = least > trace * (limits.CUTOFF_MARGIN * precision) ** 2
    used = np.flatnonzero(X.any(axis=0))
    X = pairs.of(X[:, used])
    x = pairs.transpose(pairs.matmul(pairs.transpose(centred(z)), X))
    means = np.vstack([pairs.matmul(shares, X)[0], pairs.matmul(shares, Y)[0]])
    params = np.zeros((1 + sample.X.matrix.shape[1], sample.k))
    params[np.r_[0, 1 + used]] = _rounded(x, np.where(sure, misfit / np.sqrt(least), np.inf), means)
    return params


def _solve_shifted(G: Pairs, C: Pairs, alphas: Floats) -> tuple[Pairs, Floats, Floats]:
    """The solutions, and bounds on their residuals and on the least eigenvalues of G + αI."""
    product = native.drivers.product
    values, Vt = native.drivers.eigh(G[..., 0]) if len(G) else (np.zeros(0), G[..., 0])
    gains, rounding = 1 / (values[:, None] + alphas), limits.EIGENVALUE_ERROR * len(G) ** 0.5

    def solved(R: Pairs) -> Pairs:
        return pairs.of(product(Vt.T, gains * product(Vt, R[..., 0])))

    X, shifts = solved(C), pairs.of(alphas)
    for _ in range(2):
        step = solved(pairs.subtract_product(pairs.multiply_add(-shifts, X, C), G, X))
        X = pairs.add(X, step)
    largest = values.max(initial=0)
    least = values.min(initial=largest) - rounding * largest + alphas
    return X, rounding * (largest + alphas) * _lengths(step), least


def _rounded(x: Pairs, errors: Floats, means: Pairs) -> Floats:
    """The intercepts above slopes that have these errors, given the means of inputs and targets."""
    inputs, targets = means[None, : len(x)], means[None, len(x) :]
    params = np.vstack([pairs.subtract_product(targets, inputs, x)[..., 0], x[..., 0]])
    slopes = abs(params[1:]).min(axis=0, initial=np.inf)
    is_sure = (errors < limits.U / 4 * slopes) & (slopes > 2.0**-limits.RESCALE_BITS)
    is_sure &= errors * _lengths(inputs[0]) <= limits.U / 4 * abs(params[0])
    return np.where(is_sure, params, np.nan)


def _lengths(X: Pairs) -> Floats:
    return np.hypot.reduce(X[..., 0], axis=0, initial=0)
