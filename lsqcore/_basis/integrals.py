"""Integrals of squared splines, each as a matrix L with ‖L·coef‖² equal to the integral.

`knots` has degree + 1 copies of each end, and the integrals run from one end to the other.
"""

import numpy as np

from .._core import native
from .._core.types import Floats


def mass_root(knots: Floats, degree: int) -> Floats:
    """The matrix for ∫g², which is the Cholesky factor of the B-splines' inner products.

    Gauss's rule with degree + 1 nodes is exact on each piece. The B-splines are well conditioned
    whatever the knots are, so float64 is enough.
    """
    from scipy.linalg import cholesky

    count = len(knots) - degree - 1
    nodes, weights = np.polynomial.legendre.leggauss(degree + 1)
    products, first_piece = np.zeros((count, count)), np.zeros(degree + 1, np.intp)
    for i in np.flatnonzero(np.diff(knots[degree : count + 1])):
        # Positions count from the start of the piece, so that a distant origin costs no digits.
        near = knots[i : i + 2 * degree + 2] - knots[i + degree]
        half = near[degree + 1] / 2
        values = native.kernels.bsplines(half * (1 + nodes), first_piece, near, degree)
        own = slice(i, i + degree + 1)
        products[own, own] += values.T * (half * weights) @ values
    # A knot that is repeated often enough leaves a B-spline that is zero everywhere.
    nonzero = np.diagonal(products) > 0
    root = np.zeros((np.count_nonzero(nonzero), count))
    root[:, nonzero] = cholesky(products[np.ix_(nonzero, nonzero)])
    return root


def curvature_root(knots: Floats, degree: int) -> Floats:
    """The matrix for ∫g″², taken piece by piece. The degree is at least 2.

    g″ is a spline of two degrees less, whose coefficients are divided differences of those of g.
    """
    root = mass_root(knots[2:-2], degree - 2)
    with np.errstate(over="ignore", invalid="ignore"):
        root = _times_derivative(root, knots[1:-1], degree - 1)
        root = _times_derivative(root, knots, degree)
    if not (np.isfinite(root).all() and root.any(axis=1).all()):
        raise ValueError("the curvature of a Spline is beyond the range of float64; rescale x")
    return root


def _times_derivative(L: Floats, knots: Floats, degree: int) -> Floats:
    """LD, where D takes the coefficients of a spline to those of its derivative."""
    spans = knots[degree + 1 : -1] - knots[1 : -degree - 1]
    scaled = L * np.divide(degree, spans, out=np.zeros(len(spans)), where=spans > 0)
    return np.pad(scaled, ((0, 0), (1, 0))) - np.pad(scaled, ((0, 0), (0, 1)))
