"""Matrices with the structure of real problems. Each function takes (rng, m, n)."""

import numpy as np
import scipy.signal
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist


def gaussian(rng, m, n):
    return rng.standard_normal((m, n))


def ill(rng, m, n):
    A = gaussian(rng, m, n)
    return A[:, :1] + 10 ** -rng.uniform(3, 9) * A


def deficient(rng, m, n):
    A = gaussian(rng, m, n)
    A[:, -1] = A[:, 0] + A[:, n // 3] * (n > 2)
    return A


def units(rng, m, n):
    """Measurements with a large mean, each in its own unit."""
    return (gaussian(rng, m, n) + rng.uniform(0, 30, n)) * 10 ** rng.uniform(-3, 3, n)


def blur(rng, m, n):
    """A Gaussian blur, whose width is from half a sample to eight."""
    width = 2 ** rng.uniform(-1, 3) / min(m, n)
    return np.exp(-0.5 * (np.subtract.outer(np.arange(m) / m, np.arange(n) / n) / width) ** 2)


def rbf(rng, m, n):
    dimension = rng.integers(2, 6)
    distances = cdist(rng.random((m, dimension)), rng.random((n, dimension)), "sqeuclidean")
    return np.exp(-(10 ** rng.uniform(0, 1.5)) * distances)


def tanh(rng, m, n):
    """Random features of a few inputs."""
    dimension = rng.integers(2, 9)
    return np.tanh(gaussian(rng, m, dimension) @ gaussian(rng, dimension, n) + rng.normal(size=n))


def decays(rng, m, n):
    return np.exp(-np.linspace(10, 320, m)[:, None] / np.geomspace(10, 2000, n))


def vandermonde(rng, m, n):
    """Powers up to the twelfth, of as many inputs as that takes."""
    x = rng.random((m, -(-n // 12)))
    return (x[:, :, None] ** np.arange(1, 13)).reshape(m, -1)[:, :n].copy()


def lags(rng, m, n):
    series = scipy.signal.lfilter([1], [1, -rng.uniform(0.5, 1)], rng.standard_normal(m + n - 1))
    return sliding_window_view(series, n).copy()


def dummies(rng, m, n):
    """Every level of two factors, some of them rare, so the columns are dependent."""
    A, first = np.zeros((m, n)), (2 * n + 2) // 3
    A[np.arange(m), (first * rng.random(m) ** 2).astype(int)] = 1
    if first < n:
        A[np.arange(m), rng.integers(first, n, size=m)] = 1
    return A


def ordered(rng, m, n):
    """Rows sorted by the first column, whose size varies widely."""
    A = gaussian(rng, m, n)
    A[:, 0] = np.sort(np.exp(3 * A[:, 0]))
    return A


def drifting(rng, m, n):
    return 100 + gaussian(rng, m, n).cumsum(axis=0)


def images(rng, m, n):
    """Rows of smooth pixels from 0 to 255, which are mostly dark towards the edges."""
    smooth = scipy.signal.lfilter([0.6], [1, -0.8], gaussian(rng, m, n))
    edges = 3 * np.linspace(-1, 1, n + 2)[1:-1] ** 4
    return (128 * (smooth + 0.5 - edges)).clip(0, 255).round()


STRUCTURED = [ill, deficient, units, blur, rbf, tanh, decays, vandermonde, lags, dummies]
STRUCTURED += [ordered, drifting, images]

# Those that a statistician would hand to a regression and expect standard errors from.
REGRESSORS = [ill, units, lags, ordered, drifting]


def scattered(rng, m, n, entries=5):
    """A sparse matrix with a few entries at random places in each row."""
    places = np.repeat(np.arange(m), entries), rng.integers(n, size=entries * m)
    return sp.csr_array((rng.standard_normal(entries * m), places), shape=(m, n))


def network(rng, m, n):
    """Differences between nearby points, which leave the datum free."""
    start = np.arange(m) % n
    end = (start + rng.integers(1, 2 + int(n**0.5), size=m)) % n
    points = sp.eye_array(n, format="csr")
    return points[end] - points[start]


def tomography(rng, m, n):
    """Straight rays through a square image of about n pixels."""
    side = int(n**0.5)
    angle, offset = rng.uniform(0, np.pi, (m, 1)), rng.uniform(-0.5, 0.5, (m, 1))
    along = np.linspace(-0.71, 0.71, 2 * side)
    x = np.floor(side * (0.5 + along * np.cos(angle) - offset * np.sin(angle))).astype(int)
    y = np.floor(side * (0.5 + along * np.sin(angle) + offset * np.cos(angle))).astype(int)
    inside = (x >= 0) & (x < side) & (y >= 0) & (y < side)
    places = np.nonzero(inside)[0], (side * x + y)[inside]
    return sp.csr_array((np.ones(inside.sum()), places), shape=(m, side**2))
