"""Fourteen digits and an honest error estimate, against exact arithmetic."""

from functools import cache

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import lsqcore as lsq

import oracle
from problems import CLASSICS, integers, response, spectrum

METHODS = ["auto", "cholesky", "qr", "svd"]


def check_methods(A, b, **options):
    exact = oracle.lstsq(A, b, **options)
    for method in METHODS:
        oracle.check(lsq.lstsq(A, b, method=method, **options), exact)
    return exact


@pytest.mark.parametrize("noise", [0, 1e-9, 1, 1e4])
@pytest.mark.parametrize("cond", [1, 1e3, 1e6, 1e8, 1e10, 1e12])
def test_prescribed_spectra(kernels, route, rng, cond, noise):
    A = spectrum(rng, 300, 7, cond)
    check_methods(A, response(rng, A, noise))


@pytest.mark.parametrize("name", CLASSICS)
def test_classic_matrices(kernels, rng, name):
    A = CLASSICS[name]
    check_methods(A, response(rng, A))
    check_methods(A, np.ones(len(A)))


@pytest.mark.parametrize(("size", "residual"), [(10**4, 10**15), (10**8, 10**15), (10**11, 10**15)])
@pytest.mark.parametrize("weighted", [False, True])
def test_exact_integers_with_large_residuals(kernels, route, rng, size, residual, weighted):
    """Rounded random data hides the stall of a two-word gradient; these problems do not."""
    half = rng.integers(size // 2, size, (150, 1)) + rng.integers(-2, 3, (150, 4))
    z = rng.integers(-residual, residual, 150)
    A, x = np.vstack([half, half]) * 1.0, np.array([3.0, -1, 2, 5])
    b = A @ x + np.concatenate([z, -z])
    weights = np.tile(rng.uniform(0.1, 10, 150), 2) if weighted else None
    exact = check_methods(A, b, weights=weights)
    assert exact.digits(x) == 99


@pytest.mark.parametrize("cond", [1e2, 1e8, 1e11])
@pytest.mark.parametrize("option", ["weights", "graded", "ridge", "ridges", "matrix", "all"])
def test_weights_and_ridge(kernels, route, rng, cond, option):
    A = spectrum(rng, 40, 5, cond)
    lags = abs(np.subtract.outer(np.arange(40), np.arange(40)))
    options = {
        "weights": {"weights": rng.uniform(0, 3, 40)},
        "graded": {"weights": 10 ** rng.uniform(-2, 2, 40) * 1e-250},
        "ridge": {"ridge": 1 / cond**2},
        "ridges": {"ridge": rng.uniform(0, 1, 5) * [0, 1, 1, 0, 1] / cond**2},
        "matrix": {"weight_matrix": np.linalg.inv(0.8**lags)},
        "all": {"weights": rng.integers(0, 4, 40), "ridge": 1e-3 / cond},
    }[option]
    check_methods(A, response(rng, A), **options)


def test_weight_matrix_with_an_exact_large_residual(kernels, rng):
    half = rng.integers(10**10, 10**11, (10, 1)) + rng.integers(-2, 3, (10, 3))
    z = rng.integers(-(10**13), 10**13, 10)
    A, W = np.vstack([half, half]) * 1.0, np.kron(np.eye(2), np.eye(10) + 0.3)
    check_methods(A, A @ [1, 2, 3] + np.concatenate([z, -z]), weight_matrix=W)


@pytest.mark.parametrize("span", [6, 100, 145, 290])
def test_graded_columns(kernels, route, rng, span):
    A = spectrum(rng, 600, 5, 1e9)
    check_methods(A * np.logspace(-span, span, 5), response(rng, A))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("span", [5, 250])
def test_graded_rows(kernels, route, rng, span, order):
    scales = np.logspace(-span, span, 900)[::order]
    A = rng.standard_normal((900, 4)) * scales[:, None]
    check_methods(A, rng.standard_normal(900) * scales)


@pytest.mark.parametrize(("a", "b"), [(300, 300), (-300, -300), (300, 10), (-300, -10), (0, 300)])
@pytest.mark.parametrize("weight", [None, 1e300, 1e-300])
def test_extreme_entries(kernels, rng, a, b, weight):
    A = spectrum(rng, 30, 4, 1e7)
    weights = None if weight is None else weight * rng.uniform(0.5, 1, 30)
    check_methods(A * 10.0**a, response(rng, A, 1e-9) * 10.0**b, weights=weights)


@pytest.mark.parametrize(("scale", "ridge"), [(1e150, 1e300), (1e-150, 1e-300), (1e-100, 1.0)])
def test_extreme_ridge(kernels, rng, scale, ridge):
    A = rng.standard_normal((20, 3)) * [scale, 1, scale]
    check_methods(A, rng.standard_normal(20), ridge=np.array([ridge, 0, ridge]))


def test_constant_columns_do_not_drift(kernels):
    """Equal terms round the same way every time, which is the worst case for a long sum."""
    rows = np.array([[0.1, 0.7, 0.3], [0.1, 0.7 + 1e-7, 0.9]])
    data = np.repeat(rows, 300_000, axis=0)
    exact = oracle.lstsq(rows[:, :2], rows[:, 2])
    for refine in (True, False):
        sol = lsq.lstsq(data[:, :2], data[:, 2], refine=refine)
        assert exact.error(sol.x) <= min(sol.rel_error, 1e-14)


@pytest.mark.parametrize("m", [2, 7, 8, 9, 31, 32, 33, 63, 65, 127, 129, 255, 256, 257, 513, 4100])
def test_row_counts_around_the_blocks(kernels, route, rng, m):
    for n in range(1, min(m // 2, 18) + 1):
        A, b, x, rss = integers(rng, m, n)
        for layout in (A, np.asfortranarray(A), A.astype(np.float32)):
            sol = lsq.lstsq(layout, b)
            assert (sol.x == x).all()
            assert sol.rss == pytest.approx(rss, rel=1e-15, abs=1e-40)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [23, 31, 32, 33, 64, 65, 97, 130, 250, 319, 320, 331])
def test_column_counts_around_the_crossovers(kernels, rng, n, method):
    A, b, x, rss = integers(rng, 2 * n + 301, n, k=1 + n % 3, size=5)
    A[:, 1] += 1000 * A[:, 0]
    x[0] -= 1000 * x[1]
    sol = lsq.lstsq(A, b, method=method)
    assert (sol.x == x).all()
    assert sol.rss == pytest.approx(rss, rel=1e-13)


@pytest.mark.parametrize("n", [100, 330])
@pytest.mark.parametrize("bits", [12, 16, 20, 24, 34])
def test_many_columns_across_the_float64_limit(rng, n, bits):
    A, b, x, _ = integers(rng, 3000, n, size=5)
    A[:, 1] += 2.0**bits * A[:, 0]
    x[0] -= 2.0**bits * x[1]
    sol = lsq.lstsq(A, b)
    norms = np.linalg.norm(A, axis=0)
    assert np.linalg.norm((sol.x - x) * norms) <= sol.rel_error * np.linalg.norm(x * norms)
    assert sol.rel_error < 1e-15


def test_shared_summary_rescales_in_mid_pass(rng):
    A, b, x, _ = integers(rng, 1400, 325, residual=0, size=5)
    scales = np.repeat([2.0**-600, 2.0**600], 700)
    assert (lsq.lstsq(A * scales[:, None], b * scales).x == x).all()


@pytest.mark.parametrize("k", [1, 2, 7, 8, 9, 65, 256, 257, 600])
@pytest.mark.parametrize("residual", [0, 100])
def test_many_right_hand_sides(kernels, route, rng, k, residual):
    A, b, x, rss = integers(rng, 70, 6, k, residual)
    for method in ("auto", "qr"):
        sol = lsq.lstsq(A, b, method=method)
        assert (sol.x == x).all()
        assert sol.rss == pytest.approx(rss, rel=1e-14, abs=1e-40)
        assert sol.rel_error.shape == (k,)


def test_small_coefficients_get_their_own_last_digit(rng):
    A = spectrum(rng, 100, 4, 1e6)
    b = A @ [1, 1e-8, -1e-4, 1e-7]
    assert (lsq.lstsq(A, b).x == oracle.lstsq(A, b).x.astype(float)).all()


@pytest.mark.parametrize("cond", [1, 1e4, 1e8, 1e10, 1e12])
@pytest.mark.parametrize("noise", [0, 1])
def test_one_pass(kernels, route, rng, cond, noise):
    A = spectrum(rng, 700, 6, cond)
    b = response(rng, A, noise)
    exact, sol = oracle.lstsq(A, b), lsq.lstsq(A, b, refine=False)
    assert exact.digits(sol.x) >= min(14, 29 - 2 * np.log10(exact.cond))
    assert exact.error(sol.x) <= sol.rel_error


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("cond", [1, 1e3, 1e6])
@pytest.mark.parametrize("shape", [(5000, 6), (6, 30)])
def test_plain_methods_have_their_textbook_accuracy(kernels, rng, method, cond, shape):
    A = spectrum(rng, *shape, cond)
    b = response(rng, A, 1e-7)
    exact, sol = oracle.lstsq(A, b), lsq.lstsq(A, b, method=method, refine=False)
    assert exact.error(sol.x) <= min(sol.rel_error, 1e-14 * cond ** (1 + (method == "cholesky")))
    assert cond < 1e6 or exact.error(sol.x) > 1e-14
    assert sol.rss == pytest.approx(np.sum((b - A @ sol.x) ** 2), rel=1e-6, abs=1e-18)


@pytest.mark.parametrize("cond", [1, 10, 1e5, 1e12])
@pytest.mark.parametrize("shape", [(50, 2), (50, 12), (8, 20)])
def test_condition_estimate(kernels, rng, cond, shape):
    A = spectrum(rng, *shape, cond) * np.geomspace(1, 1e3, shape[1])
    true = oracle.lstsq(A, A[:, 0]).cond
    assert true / 2 <= lsq.lstsq(A, A[:, 0]).cond <= true * 1.01


@cache
def sparse_problem(cond, scale):
    """With its exact solution, which takes seconds at the larger scale."""
    rng = np.random.default_rng(2027)
    A = np.zeros((600, 40))
    A[np.arange(600), rng.integers(0, 40, 600)] = rng.integers(1, 2**20, 600)
    A[:, 1] = A[:, 0] + A[:, 1] / cond
    b, weights = rng.standard_normal(600), rng.integers(0, 3, 600) / 3
    return A, b, weights, oracle.lstsq(A * scale, b, weights)


@pytest.mark.parametrize("cond", [1e2, 1e11])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_sparse(kernels, route, cond, scale):
    A, b, weights, exact = sparse_problem(cond, scale)
    for method in METHODS:
        sparse = scipy.sparse.csc_matrix(A * scale)
        oracle.check(lsq.lstsq(sparse, b, weights=weights, method=method), exact)


@pytest.mark.parametrize(
    ("name", "norm"),
    [
        ("well1033", 0.7521578692),
        ("illc1033", 0.7521578687),
        ("well1850", 1.2781393464),
        ("illc1850", 1.2781393459),
    ],
)
def test_harwell_boeing(data, name, norm):
    A = scipy.io.mmread(data / "harwell_boeing" / f"{name}.mtx", spmatrix=False)
    b = scipy.io.mmread(data / "harwell_boeing" / f"{name}_rhs1.mtx")
    sparse, dense = lsq.lstsq(A, b), lsq.lstsq(A.toarray(), b)
    for sol in (sparse, dense):
        assert sol.rank == A.shape[1]
        assert np.sqrt(sol.rss) == pytest.approx([norm], abs=6e-11)
    np.testing.assert_allclose(sparse.x, dense.x, rtol=3e-16)


@given(
    seed=st.integers(0, 2**32),
    m=st.integers(1, 70),
    n=st.integers(1, 8),
    digits=st.floats(0, 11),
    noise=st.sampled_from([0, 1e-12, 1e-3, 1, 1e3]),
    span=st.sampled_from([0, 3, 100]),
    weighted=st.booleans(),
    ridge=st.sampled_from([0.0, 0.0, 1e-10, 1.0]),
    method=st.sampled_from(METHODS),
)
def test_random_problems(seed, m, n, digits, noise, span, weighted, ridge, method):
    rng = np.random.default_rng(seed)
    A = spectrum(rng, m, n, 10**digits)
    b, units = response(rng, A, noise), 10 ** rng.uniform(-span, span, n)
    options = {"weights": rng.uniform(0.5, 2, m) if weighted else None, "ridge": ridge * units**2}
    sol = lsq.lstsq(A * units, b, method=method, **options)
    oracle.check(sol, oracle.lstsq(A * units, b, **options))
