"""Fits that are monotone, convex or nonnegative on a grid, judged by the optimality conditions.

For a long run: LSQCORE_PROBLEMS=30000 python -m pytest tests/solve/test_shape_constraints.py
"""

import os
from importlib import import_module

import numpy as np
import pytest
from numpy.polynomial import chebyshev, polynomial
from scipy.interpolate import BSpline

import lsqcore as lsq
from lsqcore._core import native

import oracle
from problems import response, spectrum

# One problem here takes as long as ten of the other fuzzers'.
FIRST = int(os.environ.get("LSQCORE_FIRST", 0))
COUNT = int(os.environ.get("LSQCORE_PROBLEMS", 1500)) // 10
BATCHES = 5
# In these draws the data all but leaves out some coefficients, which the constraints still need.
HARD_SEEDS = [86, 571, 870, 1104, 1200, 1231, 1643, 1683, 1730, 1846, 2002, 2216, 2272, 2369]
HARD_SEEDS += [2444, 2847, 2899, 2919, 2945, 105439]


def splines(n, degree=3):
    """A basis on [0, 1], as a function of the points and the order of the derivative."""
    knots = np.r_[[0] * degree, np.linspace(0, 1, n - degree + 1), [1] * degree]
    return BSpline(knots, np.eye(n), degree)


def bumps(n, width):
    def basis(t, order=0):
        z = np.subtract.outer(t, np.linspace(0, 1, n)) / width
        return np.exp(-(z**2) / 2) * [1, -z / width, (z**2 - 1) / width**2][order]

    return basis


def powers(n):
    return lambda t, order=0: polynomial.polyval(t, polynomial.polyder(np.eye(n), order)).T


def chebyshevs(n):
    return lambda t, order=0: chebyshev.chebval(2 * t - 1, chebyshev.chebder(np.eye(n), order)).T


def check_optimal(sol, A, b, ineq, eq=None, bounds=(-np.inf, np.inf)):
    """The Karush–Kuhn–Tucker conditions, each to the rounding of its own terms.

    Digits are promised in norm, so no term counts for less than a thousandth of the largest.
    """
    x, mu, (G, h) = sol.x, sol.multipliers, ineq
    C, d = eq or (G[:0], h[:0])
    sizes = abs(x) + 1e-3 * max(abs(x).max(), abs(b).max() / abs(A).max())
    assert ((bounds[0] <= x) & (x <= bounds[1])).all()
    assert (x == np.choose(sol.active.bounds + 1, [bounds[0], x, bounds[1]])).all()
    assert (mu.bounds * sol.active.bounds == abs(mu.bounds)).all()
    assert (mu.ineq * sol.active.ineq == abs(mu.ineq)).all()
    assert (abs(C @ x - d) <= 1e-14 * (abs(C) @ sizes)).all()
    slack = G @ x - h
    assert (np.where(sol.active.ineq, abs(slack), slack) <= 1e-14 * (abs(G) @ sizes)).all()
    gradient = A.T @ (A @ x - b) + C.T @ mu.eq + G.T @ mu.ineq + mu.bounds
    terms = abs(A.T) @ (abs(A) @ sizes + abs(b)) + abs(C.T) @ abs(mu.eq) + abs(G.T) @ mu.ineq
    if sol.rank < len(x):  # A dependent column may miss the others' span by 1e-13·σ_max.
        terms += np.linalg.norm(A, axis=0) * np.sqrt(len(x) * sol.rss)
    assert (abs(gradient) <= 1e-13 * (terms + 1e-3 * terms.max())).all()


def draw(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n = rng.integers(5, 45)
    basis = pick(
        splines(n),
        splines(n, pick(2, 4)),
        bumps(n, rng.uniform(0.5, 3) / n),
        pick(powers(4 + n // 4), chebyshevs(3 + n // 2)),
    )
    m = pick(rng.integers(3, 2 * n), rng.integers(2 * n, 600), rng.integers(2 * n, 600))
    t = pick(np.linspace(0, 1, m), rng.random(m), rng.random(m), rng.uniform(0.2, 0.7, m))
    truth = pick(np.sin(6 * t), t**2, -t, abs(t - 0.4), np.tanh(20 * (t - 0.5)), 0 * t + 1)
    A, b = basis(t), truth + pick(0, 1e-6, 0.01, 0.1, 0.1, 1) * rng.standard_normal(m)

    orders = pick([0], [1], [1], [2], [2], [0, 1], [1, 2], [0, 1, 2])
    grid = np.linspace(0, 1, int(10 ** rng.uniform(1, np.log10(5000 / len(orders)))))
    if rng.random() < 0.25:
        G = np.vstack([pick(1, -1) * np.diff(basis(grid), order, axis=0) for order in orders])
    else:
        G = np.vstack([pick(1, -1) * basis(grid, order) for order in orders])
    if rng.random() < 0.15:  # A repeated column makes A singular whatever the points.
        A, G = np.column_stack([A, A[:, 1]]), np.column_stack([G, G[:, 1]])
    constraints = {"ineq": (G, np.full(len(G), pick(0, 0, 0, 0.01)))}
    if rng.random() < 0.15:
        constraints["eq"] = A[:1], np.zeros(1)
    if rng.random() < 0.15:
        constraints["bounds"] = pick((0, np.inf), (-1, 1))
    return A, b, constraints


def check(seed, monkeypatch, force):
    rng = np.random.default_rng(seed)
    A, b, constraints = draw(rng)
    monkeypatch.setattr(
        native, "kernels", import_module(f"_lsqcore.{rng.choice(native.AVAILABLE)}")
    )
    force(chunks=rng.random() < 0.5)
    check_optimal(lsq.lstsq(A, b, **constraints), A, b, **constraints)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_fits_are_optimal(batch, monkeypatch, force):
    failures = {}
    for seed in range(FIRST + batch, FIRST + COUNT, BATCHES):
        try:
            check(seed, monkeypatch, force)
        except Exception as error:
            failures[seed] = repr(error)[:100]
    assert not failures


@pytest.mark.parametrize("seed", HARD_SEEDS)
def test_coefficients_that_the_data_leaves_out(kernels, route, seed):
    """The conditions are weak where x is huge, so a penalized fit must not be better either."""
    A, b, constraints = draw(np.random.default_rng(seed))
    sol = lsq.lstsq(A, b, **constraints)
    check_optimal(sol, A, b, **constraints)
    assert sol.rss <= lsq.lstsq(A, b, ridge=1e-10, **constraints).rss * (1 + 1e-7)


@pytest.mark.parametrize("seed", [33, 852])
def test_last_digits_where_the_tableau_cancels(kernels, route, seed):
    """Rows from an even grid cancel to their rounding in elimination, which must cost no digit."""
    A, b, constraints = draw(np.random.default_rng(seed))
    G, h = constraints["ineq"]
    tight = lsq.lstsq(A, b, ineq=(G, h)).active.ineq
    exact = oracle.constrained(A, b, eq=(G[tight], h[tight]))
    for rows in (G, G[::-1]):
        oracle.check(lsq.lstsq(A, b, ineq=(rows, h)), exact)


@pytest.mark.parametrize("width", [0.03, 0.05, 0.1])
def test_convex_bumps(route, rng, width):
    basis = bumps(20, width)
    ineq = -basis(np.linspace(0, 1, 200), 2), np.zeros(200)
    for _ in range(10):
        t = rng.random(300)
        A, b = basis(t), np.sin(6 * t) + 0.1 * rng.standard_normal(300)
        check_optimal(lsq.lstsq(A, b, ineq=ineq), A, b, ineq)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("m", "n", "points"), [(12, 60, 200), (372, 20, 1000), (60, 30, 200)])
def test_bumps_beyond_the_data(route, rng, m, n, points, order):
    basis, t = bumps(n, 1 / n), np.linspace(0, 0.5, m)
    G = np.diff(basis(np.linspace(0, 1, points)), order, axis=0)
    A = basis(t)
    for _ in range(5):
        b = 60 + 5 * np.sin(90 * t) + rng.standard_normal(m)
        penalized = lsq.lstsq(A, b, ineq=(G, 0), ridge=1e-8)
        for rows in (G, G[::-1]):
            sol = lsq.lstsq(A, b, ineq=(rows, 0))
            check_optimal(sol, A, b, (rows, np.zeros(len(G))))
            assert (G @ sol.x <= 1e-9 * abs(G) @ (abs(sol.x) + 1e-4 * abs(sol.x).max())).all()
            assert sol.rss <= penalized.rss * (1 + 1e-7)


def test_a_monotone_spline_on_a_fine_grid(kernels, rng):
    basis, t = splines(40), rng.random(2000)
    A, B = basis(t), np.column_stack([np.sin(6 * t), t, -t]) + 0.1 * rng.standard_normal((2000, 3))
    ineq = -basis(np.linspace(0, 1, 5000), 1), np.zeros(5000)
    together = lsq.lstsq(A, B, ineq=ineq)
    for b, x in zip(B.T, together.x.T, strict=True):
        sol = lsq.lstsq(A, b, ineq=ineq)
        check_optimal(sol, A, b, ineq)
        assert sol.rel_error < 1e-15
        np.testing.assert_allclose(x, sol.x, rtol=1e-15)
        np.testing.assert_allclose(lsq.lstsq(A, b, ineq=ineq, x0=x).x, x, rtol=1e-15)


@pytest.mark.parametrize("cond", [1, 1e6, 1e11])
@pytest.mark.parametrize("units", [1, 1e100])
def test_last_digits_under_more_rows_than_variables(kernels, route, rng, cond, units):
    scales = np.array([1 / units, 1, units])
    for noise in (0, 1e-9, 1):
        A, G = spectrum(rng, 10, 3, cond), rng.standard_normal((7, 3))
        h = G @ rng.standard_normal(3) + rng.random(7)
        A, b, ineq = A * scales, response(rng, A, noise), (G * scales, h)
        oracle.check(lsq.lstsq(A, b, ineq=ineq), oracle.constrained(A, b, ineq=ineq))


@pytest.mark.parametrize("kind", ["periodic", "both ways", "pinched"])
def test_rows_that_imply_a_constant(rng, kind):
    """Taken literally, the rounded rows would allow only x = 0, or nothing."""
    for n in range(5, 30, 3):
        basis, t = splines(n), rng.random(200)
        A, b = basis(t), 2 + np.sin(6 * t) + 0.1 * rng.standard_normal(200)
        G, (first, last) = -basis(np.linspace(0, 1, 700), 1), basis([0, 1])
        constraints = {
            "periodic": {"ineq": (G, 0), "eq": (first - last, 0)},
            "both ways": {"ineq": (np.vstack([G, -G / 3]), 0)},
            "pinched": {"ineq": (np.vstack([G, -first, last]), np.r_[np.zeros(700), -1.1, 1.1])},
        }[kind]
        constant = 1.1 if kind == "pinched" else b.mean()
        np.testing.assert_allclose(lsq.lstsq(A, b, **constraints).x, constant, rtol=1e-12)


def test_a_shape_that_no_curve_has(route, rng):
    basis, t = splines(12), rng.random(100)
    G = np.vstack([-basis(np.linspace(0, 1, 700), 1), -basis(0), basis(1)])
    with pytest.raises(lsq.InfeasibleError):
        lsq.lstsq(basis(t), t, ineq=(G, np.r_[np.zeros(700), -1, 1 - 1e-9]))


def test_units_that_only_the_constraints_show():
    G = np.array([[-2, -2], [-1, 1], [-4, 0], [4, -4], [-2, 2]]) * [1e14, 1e-42]
    h = np.array([-5, 1, 2, 5, 2])
    x = lsq.lstsq(np.zeros((3, 2)), np.ones(3), ineq=(G, h)).x
    assert (G @ x - h <= 1e-15 * abs(G) @ abs(x)).all()


def test_a_cone_that_is_only_its_apex(route, rng):
    sol = lsq.lstsq(spectrum(rng, 30, 6, 1e3), np.ones(30), ineq=(rng.standard_normal((200, 6)), 0))
    assert not sol.x.any()
    assert sol.active.ineq.all()


def test_rounded_dependence_is_not_exploited(route, rng):
    celsius = rng.normal(15, 8, 200)
    A, b = np.column_stack([celsius * 0 + 1, celsius, celsius + 273.15]), rng.normal(celsius)
    sol = lsq.lstsq(A, b, ineq=(A, 25))
    assert abs(sol.x).max() < 1e3
    assert sol.rss == pytest.approx(lsq.lstsq(A[:, :2], b, ineq=(A[:, :2], 25)).rss, rel=1e-12)
