"""B-splines as polynomials with rational coefficients, and their exact integrals."""

from fractions import Fraction

import numpy as np
from numpy.polynomial import polynomial


def pieces(knots, degree):
    """For each interval of positive length: that length, and every B-spline from its start."""
    knots = [Fraction(knot) for knot in knots]
    for at in np.flatnonzero(np.diff(knots)):
        t = [knot - knots[at] for knot in knots]
        splines = [np.array([Fraction(int(i == at))]) for i in range(len(t) - 1)]
        for d in range(1, degree + 1):
            rising = [
                np.convolve(B, np.array([-t[i], 1]) / (t[i + d] - t[i] or Fraction(1)))
                for i, B in enumerate(splines)
            ]
            splines = [
                rising[i] + np.append(splines[i + 1], 0) - rising[i + 1]
                for i in range(len(splines) - 1)
            ]
        yield t[at + 1], np.array(splines)


def inner_products(knots, degree, derivative):
    total = 0
    for length, splines in pieces(knots, degree):
        P = polynomial.polyder(splines, derivative, axis=1)
        powers = range(1, P.shape[1] + 1)
        moments = [[length ** (a + b - 1) / (a + b - 1) for a in powers] for b in powers]
        total = total + P @ np.array(moments) @ P.T
    return total.astype(float)


def assert_root(L, exact):
    scale = np.sqrt(np.diagonal(exact))
    assert (abs(L.T @ L - exact) <= 1e-14 * np.outer(scale, scale)).all()
