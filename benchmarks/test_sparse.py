"""Large sparse problems, beside the quickest way that SciPy has for each."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr, splu, spsolve

import lsqcore as lsq

from harness import close


def grid(rng, shape, order, share):
    """Data at a share of the points, above the differences."""
    L = lsq.difference(shape, order)
    known = sp.eye_array(L.shape[1], format="csr")[rng.random(L.shape[1]) < share]
    b = np.append(rng.standard_normal(known.shape[0]), np.zeros(L.shape[0]))
    return sp.vstack([known, L], "csr"), b


def by_lsmr(A, b):
    return lsmr(A, b, atol=1e-14, btol=1e-14, conlim=0, maxiter=10_000)[0]


@pytest.mark.parametrize(
    ("side", "order", "share", "goal"), [(500, 1, 0.05, 4), (300, 2, 0.002, 4.5)]
)
def test_plane_grid(race, rng, side, order, share, goal):
    A, b = grid(rng, (side, side), order, share)

    def by_splu():
        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        return splu((A.T @ A).tocsc(), "MMD_AT_PLUS_A", **symmetric).solve(A.T @ b)

    sol, x = race(lambda: lsq.lstsq(A, b), by_splu, 2, goal)
    assert close(sol.x, x, 1e-8)


def test_solid_grid(race, rng):
    A, b = grid(rng, (40, 40, 40), 1, 0.05)
    sol, x = race(lambda: lsq.lstsq(A, b), lambda: by_lsmr(A, b), 1, 2)
    assert close(sol.x, x)


def test_random_pattern(race, rng):
    m, n = 1_000_000, 100_000
    columns, starts = rng.integers(n, size=10 * m, dtype="i4"), 10 * np.arange(m + 1, dtype="i4")
    A, b = sp.csr_array((rng.standard_normal(10 * m), columns, starts)), rng.standard_normal(m)
    A.sum_duplicates()
    sol, x = race(lambda: lsq.lstsq(A, b), lambda: by_lsmr(A, b), 1.5, 3)
    assert close(sol.x, x)


def test_smoother(race, rng):
    n = 1_000_000
    A, L, y = sp.eye_array(n, format="csr"), lsq.difference(n, 2), rng.standard_normal(n)
    sol, x = race(
        lambda: lsq.lstsq(A, y, ridge=1e4, penalty=L),
        lambda: spsolve(A + 1e4 * (L.T @ L), y),
        5,
        14,
    )
    assert close(sol.x, x)
