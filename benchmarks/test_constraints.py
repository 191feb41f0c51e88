from functools import partial

import daqp
import numpy as np
import pytest
import scipy.interpolate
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


@pytest.mark.parametrize(("columns", "floor"), [("correlated", 50), ("independent", 20)])
def test_bounds(race, rng, columns, floor):
    """The peer solves a full problem for each step, and correlated columns take it more steps."""
    A = rng.standard_normal((20_000, 100))
    if columns == "correlated":
        A = A.cumsum(axis=1)
    b = A @ rng.standard_normal(100) + rng.standard_normal(20_000)
    sol, theirs = race(
        lambda: lsq.lstsq(A, b, bounds=(-1, 1)),
        lambda: scipy.optimize.lsq_linear(A, b, (-1, 1), method="bvls"),
        floor,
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


@pytest.mark.parametrize("truth", ["rising", "wavy"])
def test_monotone_spline(race, rng, truth):
    """Where the data falls, the spline is flat and hundreds of rows are tight together."""
    t, knots = rng.random(2000), np.r_[0, 0, 0, np.linspace(0, 1, 38), 1, 1, 1]
    basis = scipy.interpolate.BSpline(knots, np.eye(40), 3)
    curve = np.tanh(20 * (t - 0.5)) if truth == "rising" else np.sin(6 * t)
    A, b = basis(t), curve + 0.1 * rng.standard_normal(2000)
    G, h = -basis(np.linspace(0, 1, 5000), 1), np.zeros(5000)
    sol, theirs = race(
        lambda: lsq.lstsq(A, b, ineq=(G, h)), lambda: daqp.solve(A.T @ A, -A.T @ b, G, h), 0.5, 2
    )
    assert close(sol.x, theirs[0], 1e-4)


@pytest.mark.parametrize("n", [20, 40])
def test_nnls_stack_of_decays(race, rng, n):
    rates = rng.uniform(0.9, 1.1, (5000, 1, 1)) / np.geomspace(10, 2000, n)
    A = np.exp(-np.linspace(10, 320, 32)[:, None] * rates)
    x = rng.random((5000, n, 1)) * (rng.random((5000, n, 1)) < 0.15)
    b = (A @ x)[..., 0] + 0.01 * rng.standard_normal((5000, 32))
    sol, theirs = race(
        lambda: lsq.nnls(A, b), lambda: [norm for _, norm in map(scipy.optimize.nnls, A, b)], 2, 6
    )
    assert close(np.sqrt(sol.rss), np.array(theirs))


def test_wide_bounded_stack_against_a_loop(race, rng):
    A, b = rng.standard_normal((5000, 5, 20)), rng.standard_normal((5000, 5))
    solve = partial(lsq.lstsq, bounds=(-0.1, 0.1))
    sol, looped = race(lambda: solve(A, b), lambda: [one.x for one in map(solve, A, b)], 1, 3)
    assert close(sol.x, np.array(looped), 1e-15)


def test_weight_matrix_stack_against_a_loop(race, rng):
    A, b = rng.standard_normal((500, 30, 5)), rng.standard_normal((500, 30))
    W = rng.uniform(0.1, 0.9, (500, 1, 1)) ** abs(np.subtract.outer(np.arange(30), np.arange(30)))
    sol, looped = race(
        lambda: lsq.lstsq(A, b, weight_matrix=W),
        lambda: [lsq.lstsq(A[i], b[i], weight_matrix=W[i]).x for i in range(500)],
        1,
        3,
    )
    assert close(sol.x, np.array(looped), 1e-15)
