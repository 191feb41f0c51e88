import daqp
import numpy as np
import pytest
import scipy.optimize

import lsqcore as lsq

from harness import close


def problem(rng, m, n, *k):
    A = rng.standard_normal((m, n))
    return A, A @ rng.standard_normal((n, *k)) + rng.standard_normal((m, *k))


@pytest.mark.parametrize(
    ("m", "n", "floor", "goal"), [(50, 10, 1, 2), (2000, 200, 4, 12), (4000, 1000, 11, 25)]
)
@pytest.mark.parametrize("entries", ["signed", "positive"])
def test_nnls(race, rng, m, n, floor, goal, entries):
    A, b = problem(rng, m, n)
    if entries == "positive":
        A = abs(A)
        b = A @ np.maximum(rng.standard_normal(n), 0) + rng.standard_normal(m)
    sol, theirs = race(lambda: lsq.nnls(A, b), lambda: scipy.optimize.nnls(A, b), floor, goal)
    assert close(sol.x, theirs[0])


def test_nnls_many(race, rng):
    A, b = problem(rng, 200, 12, 20_000)
    columns = np.ascontiguousarray(b.T)
    sol, theirs = race(
        lambda: lsq.nnls(A, b), lambda: [scipy.optimize.nnls(A, c)[0] for c in columns], 8, 30
    )
    assert close(sol.x, np.transpose(theirs))


def test_nnls_stack(race, rng):
    A, b = rng.standard_normal((20_000, 30, 4)), rng.standard_normal((20_000, 30))
    sol, theirs = race(
        lambda: lsq.nnls(A, b), lambda: [x for x, _ in map(scipy.optimize.nnls, A, b)], 2, 6
    )
    assert close(sol.x, np.array(theirs))


@pytest.mark.parametrize("columns", ["correlated", "independent"])
def test_bounds(race, request, rng, columns):
    """The peer solves a full problem for each step, and correlated columns take it more steps."""
    A = rng.standard_normal((20_000, 100))
    if columns == "correlated":
        A = A.cumsum(axis=1)
    else:
        request.applymarker(
            pytest.mark.xfail(reason="below the floor, as the peer needs few steps")
        )
    b = A @ rng.standard_normal(100) + rng.standard_normal(20_000)
    sol, theirs = race(
        lambda: lsq.lstsq(A, b, bounds=(-1, 1)),
        lambda: scipy.optimize.lsq_linear(A, b, (-1, 1), method="bvls"),
        50,
        150,
    )
    assert close(sol.x, theirs.x)


@pytest.mark.parametrize("truth", ["noise", "trend"])
def test_inequalities(race, rng, truth):
    A, b = problem(rng, 5000, 100)
    if truth == "trend":
        b = A @ np.linspace(0, 1, 100) + rng.standard_normal(5000)
    G, h = -np.diff(np.eye(100), axis=0), np.zeros(99)
    sol, theirs = race(
        lambda: lsq.lstsq(A, b, ineq=(G, h)), lambda: daqp.solve(A.T @ A, -A.T @ b, G, h), 0.7, 2
    )
    assert close(sol.x, theirs[0], 1e-5)


def test_warm_start_against_cold(race, rng):
    A = np.exp(-(np.subtract.outer(np.linspace(0, 300, 900), np.arange(300)) ** 2) / 8)
    b = A @ np.maximum(rng.standard_normal(300), 0) + 1e-3 * rng.standard_normal(900)
    x0 = lsq.nnls(A, b + 1e-5 * rng.standard_normal(900)).x
    warm, cold = race(lambda: lsq.nnls(A, b, x0=x0), lambda: lsq.nnls(A, b), 1.2, 2)
    assert close(warm.x, cold.x, 1e-15)
