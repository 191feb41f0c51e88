"""Test matrices."""

import numpy as np
from scipy.linalg import hilbert


def spectrum(rng, m, n, cond):
    """Singular values spaced geometrically from 1 to 1/cond, with random singular vectors."""
    r = min(m, n)
    U, V = (np.linalg.qr(rng.standard_normal((size, r)))[0] for size in (m, n))
    return (U * np.geomspace(1, 1 / cond, r)) @ V.T


def response(rng, A, noise=1.0):
    """A·x plus a residual, nearly orthogonal to A, of norm `noise` times that of x."""
    x, r = rng.standard_normal(A.shape[1]), rng.standard_normal(len(A))
    if len(A) <= A.shape[1]:
        return A @ x
    Q = np.linalg.qr(A)[0]
    r -= Q @ (Q.T @ r)
    return A @ x + r * (noise * np.linalg.norm(A * x) / np.linalg.norm(r))


def integers(rng, m, n, k=None, residual=100, size=50):
    """A, b, the exact solution and its rss: rows come in pairs whose residuals are +z and −z."""
    shape = () if k is None else (k,)
    half = rng.integers(-size, size + 1, ((m + 1) // 2, n))
    half[:n] += 3 * size * np.eye(n, dtype=int)[: len(half)]
    x = rng.integers(1, 100, (n, *shape)) * rng.choice([-1, 1], (n, *shape))
    z = rng.integers(-residual, residual + 1, (len(half), *shape))
    z[m // 2 :] = 0
    A, r = np.vstack([half, half])[:m], np.concatenate([z, -z])[:m]
    order = rng.permutation(m)
    return A[order] * 1.0, (A @ x + r)[order] * 1.0, x * 1.0, (r * 1.0 * r).sum(axis=0)


def kahan(n, angle=1.2):
    return np.sin(angle) ** np.arange(n)[:, None] * (
        np.eye(n) - np.cos(angle) * np.triu(np.ones((n, n)), 1)
    )


def lauchli(n, epsilon):
    return np.vstack([np.ones(n), epsilon * np.eye(n)])


CLASSICS = {
    "hilbert-8": hilbert(8),
    "hilbert-9": hilbert(9),
    "hilbert-20x10": hilbert(20)[:, :10],
    "vandermonde-[0,1]": np.vander(np.linspace(0, 1, 50), 16),
    "vandermonde-[1,2]": np.vander(np.linspace(1, 2, 30), 10),
    "lauchli-1e-8": lauchli(6, 1e-8),
    "lauchli-1e-11": lauchli(6, 1e-11),
    "kahan": kahan(24, 0.7),
}


SPARSE_ROUTES = ["float band", "precise band", "float fronts", "precise fronts"]
SPARSE_ROUTES += ["quick iteration", "iteration"]
