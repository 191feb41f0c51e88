"""The rank rule, minimum norm, wide matrices and the pseudoinverse."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import lsqcore as lsq

import oracle
from problems import kahan, spectrum


def low_rank(rng, m, n, rank, size=4):
    return rng.integers(-size, size + 1, (m, rank)) @ rng.integers(-size, size + 1, (rank, n)) * 1.0


def check_null_space(A, sol):
    N = sol.null_space
    assert N.shape == (A.shape[1], A.shape[1] - sol.rank)
    np.testing.assert_allclose(N.conj().T @ N, np.eye(N.shape[1]), atol=1e-14)
    assert abs(A @ N).max(initial=0) <= 1e-13 * abs(A).max(initial=0)


@pytest.mark.parametrize("span", [0, 20, 40, 450])
@pytest.mark.parametrize("shape", [(40, 8, 5), (9, 9, 8), (6, 15, 6), (6, 15, 3), (300, 5, 1)])
def test_minimum_norm_in_any_units(kernels, route, rng, shape, span):
    A = low_rank(rng, *shape) * 2.0 ** rng.integers(-span, span + 1, shape[1])
    b = rng.standard_normal(len(A))
    exact = oracle.lstsq(A, b)
    for method in ("auto", "svd"):
        sol = lsq.lstsq(A, b, method=method)
        oracle.check(sol, exact)
        check_null_space(A, sol)


@given(
    seed=st.integers(0, 2**32),
    m=st.integers(1, 12),
    n=st.integers(1, 12),
    rank=st.integers(0, 6),
    span=st.sampled_from([0, 10, 200]),
    weighted=st.booleans(),
)
def test_random_degenerate_problems(seed, m, n, rank, span, weighted):
    rng = np.random.default_rng(seed)
    A = low_rank(rng, m, n, rank, size=1) * 2.0 ** rng.integers(-span, span + 1, n)
    b, weights = rng.standard_normal(m), rng.integers(0, 4, m) / 3 if weighted else None
    sol = lsq.lstsq(A, b, weights=weights)
    oracle.check(sol, oracle.lstsq(A, b, weights))
    assert sol.null_space.shape == (n, n - sol.rank)


def test_ill_conditioned_kept_columns(kernels, rng):
    base = rng.integers(10**10, 10**11, (50, 1)) + rng.integers(-3, 4, (50, 3))
    A, b = np.column_stack([base, base[:, 0] + base[:, 1]]) * 1.0, rng.standard_normal(50)
    sol, exact = lsq.lstsq(A, b), oracle.lstsq(A, b)
    assert sol.rank == 3
    assert exact.error(sol.x) <= min(1e-14, sol.rel_error)


def test_exact_relation_with_a_tiny_term(rng):
    """End = start + duration, where the duration is far below the tolerance of the start."""
    start, duration = rng.integers(2**50, 2**51, 30), rng.integers(0, 9, 30)
    A, b = np.column_stack([start, duration, start + duration]), rng.standard_normal(30)
    sol = lsq.lstsq(A, b)
    assert sol.rank == 2
    np.testing.assert_allclose(sol.x, oracle.lstsq(A, b).x.astype(float), rtol=1e-13)


def test_rounded_relation_does_not_leak_into_other_units(rng):
    a, tiny, b = rng.standard_normal((3, 60))
    sol = lsq.lstsq(np.column_stack([1e9 * a, 1e-9 * tiny, 1e9 * a * 3]), b)
    both = oracle.lstsq(np.column_stack([1e9 * a, 1e-9 * tiny]), b).x.astype(float)
    np.testing.assert_allclose(sol.x, [both[0] / 10, both[1], both[0] * 3 / 10], rtol=1e-13)


@pytest.mark.parametrize("shape", [(200, 30, 12), (30, 200, 12), (500, 140, 100)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_rounded_low_rank_products(rng, shape, dtype, tolerance):
    m, n, rank = shape
    L, R, b = rng.standard_normal((m, rank)), rng.standard_normal((rank, n)), rng.standard_normal(m)
    A = (L @ R).astype(dtype)
    sol, x = lsq.lstsq(A, b), np.linalg.pinv(R) @ (np.linalg.pinv(L) @ b)
    assert sol.rank == rank
    assert np.linalg.norm(sol.x - x) <= tolerance * np.linalg.norm(x)
    assert sol.rss == pytest.approx(np.sum((b - A @ sol.x) ** 2), rel=1e-12)


@pytest.mark.parametrize("method", ["auto", "svd"])
def test_pivots_do_not_fool_the_rank(method):
    A = kahan(110, 1.28)
    s = np.linalg.svd(A, compute_uv=False)
    assert s[-1] < 1e-14 * s[0] < 1e-3 < A.diagonal().min()
    sol = lsq.lstsq(A, np.ones(110), method=method)
    assert sol.rank == 109
    x = np.linalg.pinv(A, 1e-12) @ np.ones(110)
    assert np.linalg.norm(sol.x - x) / np.linalg.norm(x) <= sol.rel_error < 1e-9


@pytest.mark.parametrize("m", [3, 30, 30_000])
@pytest.mark.parametrize(
    ("gap", "rank_tol", "rank"),
    [(2e-13, None, 3), (5e-14, None, 2), (5e-14, 0, 3), (2e-6, 1e-6, 3), (5e-7, 1e-6, 2)],
)
def test_tolerance_ignores_units_and_the_row_count(kernels, rng, m, gap, rank_tol, rank):
    Q = np.linalg.qr(rng.standard_normal((m, 3)))[0]
    A = Q @ [[1, 1, 0], [gap, -gap, 0], [0, 0, 1]] * [1e-20, 1e5, 1e30]
    assert lsq.lstsq(A, Q[:, 0], rank_tol=rank_tol).rank == rank


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_short_floats_have_their_own_tolerance(rng, dtype):
    a, c = rng.standard_normal((2, 200))
    A = np.column_stack([a, c, a / 3 + c / 7]).astype(dtype)
    assert lsq.lstsq(A, a).rank == 2
    assert lsq.lstsq(A, a, rank_tol=1e-13).rank == lsq.lstsq(A.astype(float), a).rank == 3


@pytest.mark.parametrize("cond", [1, 1e6, 1e11])
@pytest.mark.parametrize("span", [0, 4, 16, 140])
def test_wide(kernels, rng, cond, span):
    A = spectrum(rng, 6, 25, cond) * np.logspace(-span / 2, span / 2, 25)
    b = rng.standard_normal(6)
    exact = oracle.lstsq(A, b)
    for method in ("auto", "cholesky", "qr", "svd"):
        oracle.check(lsq.lstsq(A, b, method=method), exact)
    oracle.check(lsq.lstsq(scipy.sparse.csr_array(A), b), exact)


@pytest.mark.parametrize("rank", [3, 5])
@pytest.mark.parametrize("ridge", [1e-12, 0.3, np.geomspace(1e-4, 1e3, 16), np.arange(16.0)])
@pytest.mark.parametrize("option", [None, "weights", "weight_matrix"])
def test_wide_with_ridge(kernels, rng, rank, ridge, option):
    A, b = low_rank(rng, 5, 16, rank), rng.standard_normal(5)
    values = {"weights": np.array([0.1, 3, 0, 1, 7]), "weight_matrix": np.eye(5) + 0.1}
    options = {"ridge": ridge} | ({option: values[option]} if option else {})
    oracle.check(lsq.lstsq(A, b, **options), oracle.lstsq(A, b, **options))


def test_wide_with_a_weight_matrix(rng):
    A, b, W = low_rank(rng, 5, 9, 3), rng.standard_normal(5), np.eye(5) + 0.1
    oracle.check(lsq.lstsq(A, b, weight_matrix=W), oracle.lstsq(A, b, weight_matrix=W))


def test_large_wide_problem(rng):
    A = rng.integers(-5, 6, (150, 20_000)) * 1.0
    x = A.T @ rng.integers(-9, 10, 150)
    for matrix in (A, np.vstack([A, A[0] + A[1]])):
        sol = lsq.lstsq(matrix, matrix @ x)
        assert sol.rank == 150
        assert np.linalg.norm(sol.x - x) <= sol.rel_error * np.linalg.norm(x) * 1.1 < 1e-10


@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
def test_named_methods_on_deficient_matrices(rng, shape):
    A, b = low_rank(rng, *shape, 4), rng.standard_normal(shape[0])
    for method in ("cholesky", "qr"):
        for refine in (True, False):
            with pytest.raises(np.linalg.LinAlgError, match=method):
                lsq.lstsq(A, b, method=method, refine=refine)
    sol, exact = lsq.lstsq(A, b, method="svd", refine=False), oracle.lstsq(A, b)
    assert sol.rank == 4
    assert exact.error(sol.x) <= sol.rel_error < 1e-10
    check_null_space(A, sol)


def test_plain_cholesky_refuses_every_singular_matrix(rng):
    for _ in range(200):
        A = rng.standard_normal((20, 3)) @ rng.standard_normal((3, 4))
        with pytest.raises(np.linalg.LinAlgError):
            lsq.lstsq(A, A[:, 0], method="cholesky", refine=False)


@pytest.mark.parametrize("shape", [(9, 4, 4), (90, 5, 5), (90, 7, 3), (4, 90, 4), (5, 9, 2)])
@pytest.mark.parametrize("span", [0, 30, 400])
def test_pinv_is_exact(kernels, rng, shape, span):
    A = low_rank(rng, *shape) * 2.0 ** rng.integers(-span, span + 1, shape[1])
    exact = oracle.solve(oracle.cross(A, A), oracle.rational(A.T))[0].astype(float)
    units = abs(A).max(axis=0)[:, None]
    assert abs((lsq.pinv(A) - exact) * units).max() <= 1e-15 * abs(exact * units).max()


def test_pinv_of_an_ill_conditioned_matrix(kernels, rng):
    A = spectrum(rng, 80, 5, 1e12)
    exact = oracle.solve(oracle.cross(A, A), oracle.rational(A.T))[0].astype(float)
    assert abs(lsq.pinv(A) - exact).max() <= 1e-15 * abs(exact).max()


@pytest.mark.parametrize(
    "shape", [(7, 7, 7), (700, 90, 90), (300, 40, 17), (70, 300, 70), (3, 2, 0)]
)
@pytest.mark.parametrize("kind", ["real", "complex", "sparse", "stack"])
def test_penrose_conditions(rng, shape, kind):
    A = low_rank(rng, *shape)
    if kind == "complex":
        A = A * np.exp(1j * rng.uniform(0, 6, shape[1]))
    if kind == "stack":
        A = np.stack([A, 2 * A[::-1]])
    P = lsq.pinv(scipy.sparse.csr_array(A) if kind == "sparse" else A)
    AP, PA = A @ P, P @ A
    for left, right in [(AP @ A, A), (PA @ P, P), (AP, AP.mT.conj()), (PA, PA.mT.conj())]:
        assert abs(left - right).max() <= 1e-12 * abs(right).max()


@pytest.mark.parametrize("scale", [1e100, 1e160, 1e300])
def test_duplicates_whose_scales_differ_beyond_float64(kernels, rng, scale):
    a, c = rng.integers(-9, 10, (2, 20))
    A, b = np.column_stack([a * scale, a * scale, c / scale, c / scale]), 2.0 * (a + c)
    for sol in (lsq.lstsq(A, b), lsq.lstsq(A[:3], b[:3])):
        np.testing.assert_allclose(sol.x * [scale, scale, 1 / scale, 1 / scale], 1, rtol=1e-14)
    oracle.check(lsq.lstsq(A, b), oracle.lstsq(A, b))


@pytest.mark.parametrize("shape", [(12, 7, 4), (4, 9, 4)])
def test_minimum_norm_across_the_whole_range(kernels, rng, shape):
    """Groups of like columns lie far apart, and some relations join the groups."""
    for _ in range(8):
        A = low_rank(rng, *shape, size=1)[:, rng.integers(0, shape[1] - 2, shape[1])]
        A = A * 2.0 ** (rng.choice([-950, -400, 0, 500, 950], shape[1]) + rng.integers(0, 3))
        b = rng.standard_normal(len(A))
        oracle.check(lsq.lstsq(A, b), oracle.lstsq(A, b))


def test_relations_among_nearly_parallel_columns(kernels):
    """A blur onto a longer grid has a gap at κ = 5e9, and most terms of its relations are noise."""
    t, s = np.linspace(0, 1, 200), np.linspace(-0.1, 1.1, 230)
    K = np.exp(-(((t[:, None] - s) / 0.01) ** 2) / 2)
    sol = lsq.lstsq(K, t)
    assert (sol.rank, sol.method) == (196, "minimum-norm")
    assert np.abs(K @ sol.x - t).max() < 1e-13
    assert np.abs(K @ sol.null_space).max() < 1e-13
    assert np.abs(sol.x @ sol.null_space).max() < 1e-11  # Terms below the tolerance are zeros.
