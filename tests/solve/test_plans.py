"""Every route of the plan, forced at widths on both sides of each crossover; and the usual choices.

Fractions are too slow for hundreds of columns, so these problems are built in integers around a
known solution. Each row occurs twice, with opposite residuals, which makes Aᵀr exactly zero.
"""

import os
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse
from numpy.linalg import norm

import lsqcore as lsq
from lsqcore._core import native

from problems import SPARSE_ROUTES

# The lanes, the bounded routes, the panels of both factors, short passes, our own QR, and the
# shared summary change at these widths.
CROSSOVERS = [12, 24, 33, 97, 224, 257, 320]
WIDTHS = sorted({1, 2, 9, *CROSSOVERS, *(n - 1 for n in CROSSOVERS)})
DRAWS = max(1, int(os.environ.get("LSQCORE_PROBLEMS", 600)) // 600)


def integers(rng, *shape, most=9):
    return rng.integers(-most, most + 1, shape).astype(float)


def tall(rng, n, k, kind):
    """A, b, the options, the exact x and the rank."""
    half = n + int(rng.choice([4, 12, 3 * n]))
    B, x = integers(rng, half, n), integers(rng, n, k, most=99)
    if kind == "ill" and n > 1:
        B[:, 1:] += B[:, :1] * 2.0 ** rng.integers(4, 12)
    if kind == "dependent" and n > 2:
        B[:, -1], x[-1] = B[:, 0] - 2 * B[:, 1], x[0] - 2 * x[1]
    A, r = np.vstack([B, B]), integers(rng, half, k) * rng.choice([0, 1, 2.0**20])
    options = {"weights": np.tile(rng.integers(1, 5, half), 2)} if rng.random() < 0.3 else {}
    return A, A @ x + np.vstack([r, -r]), options, x, n - (kind == "dependent" and n > 2)


def square(rng, n, k, kind):
    """Any x is the solution for b = Ax. Its entries are thirds, so that they have to be rounded."""
    A, x = integers(rng, n, n) + 0.5 * np.eye(n), integers(rng, n, k, most=99)
    if kind == "ill" and n > 1:
        A[:, 1:] += A[:, :1] * 2.0 ** rng.integers(4, 18)
    options = {"weights": rng.integers(1, 5, n)} if rng.random() < 0.3 else {}
    x[0] += x[0] == 0
    return 3 * A, A @ x, options, x.astype(np.longdouble) / 3, n


def wide(rng, m, k, kind):
    """x = Aᵀy has the least norm. Under ridge it is the solution if the residual is ridge·y."""
    n = int(rng.choice([m + 1, 2 * m, 2 * m + 1, 3 * m + 5])) + 3
    A, y = integers(rng, m, n), integers(rng, m, k)
    if kind == "dependent" and m > 2:
        A[-1] = A[0] + A[1]
    x, ridge = A.T @ y, 4.0 * (kind == "ridge")
    rank = n if ridge else m - (kind == "dependent" and m > 2)
    return A, A @ x + ridge * y, {"ridge": ridge}, x, rank


def bounded(rng, n, k, kind):
    """A last row, of residual −1, presses some variables strictly against zero."""
    half = n + 4 if kind == "tall" else max(3, n // rng.choice([3, 12]))
    held = rng.permutation(n) >= min(n + 1, half - 1) // 2
    B, x = integers(rng, half, n), rng.integers(1, 99, (n, k)) * ~held[:, None] * 1.0
    A, r = np.vstack([B, B, held]), integers(rng, half, k)
    return A, A @ x + np.vstack([r, -r, -np.ones(k)]), {"bounds": (0, None)}, x, None


def roomy(rng, m, k, kind):
    A, y = integers(rng, m, 2 * m + 3), integers(rng, m, k)
    return A, A @ (A.T @ y), {"bounds": (-1e9, 1e9)}, A.T @ y, m


def constrained(rng, n, k, kind):
    """Columns of zeros make it wide. A last row presses x strictly against the constraint."""
    B, x, r = integers(rng, n + 4, n), integers(rng, n, k, most=99), integers(rng, n + 4, k)
    x[0], normal, order = 0, np.eye(1, n), rng.permutation(3 * n + 20)
    A = np.vstack([B, B, normal])
    b = A @ x + np.vstack([r, -r, -np.ones(k)])
    A, normal, x = (np.pad(M, ((0, 0), (0, 2 * n + 20)))[:, order] for M in (A, normal, x.T))
    return A, b, {kind: (-normal, 0)}, x.T, None


TALL = ["plain", "ill", "dependent"]
# For each route, what builds its problems, their kinds, and the method that opens it.
ROUTES = {
    "lanes": (tall, ["plain"], "auto"),
    "known factor": (tall, TALL, "auto"),
    "dual": (wide, ["plain", "dependent", "ridge"], "auto"),
    "householder": (tall, ["plain", "ill"], "qr"),
    "lu": (square, ["plain", "ill"], "auto"),
    "single cholesky": (tall, ["plain", "plain", "ill", "dependent"], "auto"),
    "float cholesky": (tall, TALL, "auto"),
    "pivoted qr": (tall, ["dependent"], "auto"),
    "precise cholesky": (tall, TALL, "auto"),
    "unconstrained": (roomy, ["plain"], "auto"),
    "column bounds": (bounded, ["tall", "wide"], "auto"),
    "working set": (bounded, ["tall", "wide"], "auto"),
    "float active set": (bounded, ["tall"], "auto"),
    "column basis": (constrained, ["eq", "ineq"], "auto"),
    "active set": (bounded, ["tall", "wide"], "auto"),
}


MANY = ["known factor", "dual", "householder", "lu", "single cholesky", "float cholesky"]
MANY += ["precise cholesky"]


def solve(route, A, b, options):
    """x, rel_error, the rank and the route that was taken."""
    if route == "lanes":
        options = {name: np.stack([value] * 8) for name, value in options.items()}
        sol = lsq.lstsq(np.stack([A] * 8), np.stack([b] * 8), **options)
        return sol.x[5], sol.rel_error[5], sol.rank[5], native.kernels.ROUTES[sol._route[5]]
    if route == "known factor":
        sol = lsq.factor(A, **options).solve(b)
    else:
        sol = lsq.lstsq(A, b, method=ROUTES[route][2], **options)
    return sol.x, sol.rel_error, sol.rank, sol._route


def test_every_route_is_forced():
    """The sample solves nothing, and the plain SVD promises no last digit; both have own tests."""
    assert {*ROUTES, *SPARSE_ROUTES, None, "sample", "plain svd"} == set(native.kernels.ROUTES)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("draw", range(DRAWS))
def test_a_forced_route_gives_the_last_digits(monkeypatch, force, route, draw):
    build, kinds, _ = ROUTES[route]
    rng, taken = np.random.default_rng([draw, *route.encode()]), []
    for width in WIDTHS[:7] if route == "lanes" else WIDTHS:
        for kind in kinds if width < 100 else [rng.choice(kinds)]:
            variant = import_module(f"_lsqcore.{rng.choice(native.AVAILABLE)}")
            monkeypatch.setattr(native, "kernels", variant)
            force(route, chunks=route != "lanes" and rng.random() < 0.3)
            k = rng.choice([1, 1, 3, 4, 65] if width < 50 and route in MANY else [1, 2])
            A, b, options, exact, rank = build(rng, width, k, kind)
            x, rel_error, found_rank, found_route = solve(route, A, b, options)
            lengths = norm(A * np.sqrt(options.get("weights", 1.0)).reshape(-1, 1), axis=0)
            error, size = (norm(v * lengths[:, None], axis=0) for v in (x - exact, exact))
            case = width, kind, found_route
            assert (error <= 1e-14 * size).all(), case
            assert (error <= rel_error * size).all(), case
            assert rank in (None, found_rank), case
            taken.append(found_route == route)
    # A route may decline a problem, but it must not leave them all to the next.
    assert np.mean(taken) >= 0.4


def blur(n):
    t = np.linspace(0, 1, n)
    return np.exp(-((t[:, None] - t) ** 2) / 0.002)


def dummies(rng, m, n):
    return np.column_stack([np.ones(m), np.eye(n - 1)[rng.integers(n - 1, size=m)]])


def powers(rng, m, n):
    return np.vander(rng.random(m), n)


def gaussian(rng, m, n):
    return rng.standard_normal((m, n))


NONNEGATIVE = {"bounds": (0, None)}


@pytest.mark.parametrize(
    ("build", "shape", "options", "route"),
    [
        (gaussian, (20, 3), {}, "precise cholesky"),
        (gaussian, (100_000, 10), {}, "precise cholesky"),
        (powers, (1000, 12), {}, "precise cholesky"),
        (dummies, (1000, 12), {}, "precise cholesky"),
        (gaussian, (5000, 50), {}, "float cholesky"),
        (gaussian, (2000, 400), {}, "single cholesky"),
        (gaussian, (10_000, 250), {}, "single cholesky"),
        (gaussian, (300, 300), {}, "lu"),
        (gaussian, (2000, 400), {"ridge": 1}, "float cholesky"),
        (dummies, (2000, 60), {}, "float cholesky"),
        (lambda rng, m, n: blur(n), (100, 100), {}, "precise cholesky"),
        (lambda rng, m, n: blur(n), (400, 400), {}, "pivoted qr"),
        (gaussian, (10, 11), {}, "dual"),
        (gaussian, (50, 2000), {"ridge": 1}, "dual"),
        (gaussian, (15, 20), {"ridge": 1}, "precise cholesky"),
        (gaussian, (50, 5), {"method": "svd"}, "householder"),
        (dummies, (50, 5), {"method": "svd", "refine": False}, "plain svd"),
        (gaussian, (1000, 10), NONNEGATIVE, "active set"),
        (gaussian, (5000, 200), NONNEGATIVE, "float active set"),
        (lambda *size: 100 + gaussian(*size).cumsum(0), (600, 90), NONNEGATIVE, "column bounds"),
        (gaussian, (32, 20), NONNEGATIVE, "column bounds"),
        (gaussian, (30, 2000), NONNEGATIVE, "column bounds"),
        (gaussian, (30, 2000), {**NONNEGATIVE, "x0": np.ones(2000)}, "working set"),
        (gaussian, (30, 2000), {"bounds": (-9, 9)}, "unconstrained"),
        (gaussian, (10, 100), {"eq": (np.ones(100), 1)}, "column basis"),
        (gaussian, (100, 10), {"eq": (np.ones(10), 1)}, "active set"),
    ],
)
def test_the_route_of_a_typical_problem(kernels, rng, build, shape, options, route):
    A = build(rng, *shape)
    assert lsq.lstsq(A, rng.standard_normal(len(A)), **options)._route == route


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_kernel_that_only_looks_singular_is_given_to_lu(rng, order):
    A = abs(np.subtract.outer(np.arange(520.0), np.arange(520.0))) ** 3
    x = rng.integers(1, 99, 520)
    sol = lsq.lstsq(np.asarray(A, order=order), A @ x)
    assert sol._route == "lu"
    assert (sol.x == x).all()


def test_other_spellings_keep_the_route(kernels, rng):
    A, b = rng.standard_normal((2000, 300)), rng.standard_normal(2000)
    for same in A.astype(np.float32), np.asfortranarray(A), A * 2.0 ** rng.integers(-200, 200, 300):
        assert lsq.lstsq(same, b)._route == "single cholesky"
    assert lsq.factor(A).solve(b)._route == "known factor"
    assert lsq.factor(A.T).solve(b[:300])._route == "dual"
    assert lsq.lstsq(scipy.sparse.csr_array((A.T * (A.T > 2))[:100]), b[:100])._route == "dual"


@pytest.mark.parametrize(
    ("shape", "options", "route"),
    [
        ((20, 3), {}, "lanes"),
        ((192, 23), {"ridge": 1}, "lanes"),
        ((193, 3), {}, "precise cholesky"),
        ((100, 24), {}, "precise cholesky"),
        ((3, 100), {}, "dual"),
        ((32, 40), NONNEGATIVE, "column bounds"),
        ((100, 5), NONNEGATIVE, "active set"),
        ((12, 3), {"weight_matrix": np.ones((16, 1, 1)) + np.eye(12)}, "precise cholesky"),
    ],
)
def test_the_route_of_a_typical_stack(kernels, rng, shape, options, route):
    A, b = rng.standard_normal((16, *shape)), rng.standard_normal((16, shape[0]))
    codes = lsq.lstsq(A, b, **options)._route
    assert {native.kernels.ROUTES[code] for code in codes} == {route}
