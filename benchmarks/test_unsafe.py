"""The exact answer beside the doubtful one of the normal equations."""

import numpy as np
import pytest

import lsqcore as lsq
from lsqcore._core import native

from harness import close

SIZES = [
    (1000, 10, 1.3, 2),
    (900, 14, 1.3, 2),
    (1_000_000, 20, 3, 4),
    (500_000, 36, 2, 3),
    (200_000, 100, 1.8, 2.5),
    (50_000, 500, 1.2, 2),
    (10_000, 2000, 1.2, 2),
    (1500, 1500, 1, 2),
]


@pytest.mark.parametrize("kind", ["independent", "correlated", "F", "float32"])
@pytest.mark.parametrize(("m", "n", "floor", "goal"), SIZES, ids=[f"{m}x{n}" for m, n, *_ in SIZES])
def test_normal_equations(race, rng, m, n, floor, goal, kind):
    """Correlated columns are an autoregression with the coefficient 0.8."""
    A = rng.standard_normal((m, n), np.float32 if kind == "float32" else np.float64)
    if kind in ("correlated", "F"):
        A = np.asfortranarray(A)
    if kind == "correlated":
        for j in range(1, n):
            A[:, j] = 0.8 * A[:, j - 1] + 0.6 * A[:, j]
        A = np.ascontiguousarray(A)
    b = A @ rng.standard_normal(n) + rng.standard_normal(m)

    def peer():
        wide = A.astype(np.float64, copy=False)
        return np.linalg.solve(wide.T @ wide, wide.T @ b)

    sol, x = race(lambda: lsq.lstsq(A, b), peer, floor, goal)
    assert close(sol.x, x, 1e-13 * sol.cond**2)
    assert sol.rel_error < 1e-15


def ill_conditioned(rng, m, n, kind):
    """A matrix of full rank that no float64 Gram matrix can serve as it stands."""
    A = rng.standard_normal((m, n))
    if kind == "twins":
        A[:, -1] = A[:, 0] + 1e-9 * A[:, -1]
        return A
    if kind == "kernel":  # The overlap of these bumps gives a condition number near 1e9.
        distances = np.linspace(0, n - 1, m)[:, None] - np.arange(n)
        return np.exp(-((distances / 3) ** 2))
    U, V = np.linalg.qr(A).Q, np.linalg.qr(rng.standard_normal((n, n))).Q
    return U * np.geomspace(1, 1 / float(kind), n) @ V


SHAPES = [(2000, 24), (150, 100), (1000, 50), (480, 200), (20_000, 60), (3000, 300), (1000, 700)]


@pytest.mark.parametrize("kind", ["1e8", "1e11", "kernel", "twins"])
@pytest.mark.parametrize(("m", "n"), SHAPES, ids=[f"{m}x{n}" for m, n in SHAPES])
def test_failed_attempt(race, rng, m, n, kind):
    """The peer is lsqcore itself, told to go straight to the precise factor. It may gain 15%."""
    A, b = ill_conditioned(rng, m, n, kind), rng.standard_normal(m)

    def straight():
        native.kernels.force("precise cholesky", False)
        try:
            return lsq.lstsq(A, b)
        finally:
            native.kernels.force(None, False)

    sol, other = race(lambda: lsq.lstsq(A, b), straight, 0.87, 1)
    assert close(sol.x, other.x, 1e-13)
