"""Shapes, complex and sparse data, stacks, factorizations and the result object."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import lsqcore as lsq

import oracle
from problems import integers, response, spectrum

METHODS = ["auto", "cholesky", "qr", "svd"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
@pytest.mark.parametrize("k", [(), (0,), (2,)])
def test_empty(shape, k, method, refine):
    m, n = shape
    sol = lsq.lstsq(np.ones(shape), np.full((m, *k), 2.0), method=method, refine=refine)
    assert (sol.x.shape, sol.rank, sol.null_space.shape) == ((n, *k), 0, (n, n))
    assert not sol.x.any()
    assert np.array_equal(sol.rss, np.full(k, 4.0 * m))
    assert lsq.pinv(np.ones(shape)).shape == (n, m)


@pytest.mark.parametrize("shape", [(5, 2), (2, 5), (3, 3)])
def test_zeros(route, rng, shape):
    A, b = rng.standard_normal(shape), np.ones(shape[0])
    sol = lsq.lstsq(0 * A, b)
    assert (sol.rank, sol.rss, sol.x.any(), sol.rel_error) == (0, shape[0], False, 0)
    sol = lsq.lstsq(A, 0 * b)
    assert (sol.rank, sol.rss, sol.x.any(), sol.rel_error) == (min(shape), 0, False, 0)
    assert lsq.lstsq(A, b, weights=0 * b).rank == 0
    assert lsq.lstsq(A, np.ones((shape[0], 0))).x.shape == (shape[1], 0)
    assert lsq.lstsq(A[:0], b[:0], ridge=1.0).rank == shape[1]


def test_response_orthogonal_to_the_range(route):
    sol = lsq.lstsq([[0.1, 1], [0.1, 1], [0.3, 0], [0.3, 0]], [1, -1, 0.7, -0.7])
    assert abs(sol.x).max() < 1e-30
    assert sol.rss == pytest.approx(2.98, rel=1e-15)


def test_solution_out_of_range():
    with pytest.raises(ValueError, match="overflows"):
        lsq.lstsq([[1e-300]], [1e300])
    sol = lsq.lstsq([[1e300]], [1e-300])
    assert sol.x == 0
    assert sol.rel_error >= 1


def real_form(M):
    return np.block([[M.real, -M.imag], [M.imag, M.real]])


@pytest.mark.parametrize("shape", [(30, 4), (4, 9)])
@pytest.mark.parametrize("kind", ["both", "A", "b", "deficient", "sparse", "options", "hermitian"])
def test_complex(kernels, route, rng, shape, kind):
    m, n = shape
    A = spectrum(rng, m, n, 1e9) * (1 if kind == "b" else np.exp(1j * rng.uniform(0, 6, n)))
    b = rng.standard_normal(m) + (0 if kind == "A" else 1j * rng.standard_normal(m))
    options, real = {}, {}
    if kind == "deficient":
        A = rng.integers(-3, 4, (m, 3)) @ (rng.integers(-3, 4, (3, n)) + 1j * np.eye(3, n))
    if kind == "options":
        options = {"weights": rng.uniform(1, 2, m), "ridge": rng.uniform(0, 1e-9, n)}
        real = {name: np.tile(value, 2) for name, value in options.items()}
    if kind == "hermitian":
        W = np.eye(m) + 0.3j * (np.eye(m, k=1) - np.eye(m, k=-1))
        options, real = {"weight_matrix": W}, {"weight_matrix": real_form(W)}
    sol = lsq.lstsq(scipy.sparse.coo_array(A) if kind == "sparse" else A, b, **options)
    exact = oracle.lstsq(real_form(A), np.concatenate([b.real, b.imag]), **real)
    assert sol.x.dtype == np.complex128
    assert 2 * sol.rank == exact.rank
    assert exact.error(np.concatenate([sol.x.real, sol.x.imag])) <= sol.rel_error < 1e-14
    assert sol.rss == pytest.approx(float(exact.rss), rel=1e-12, abs=1e-40)
    assert sol.null_space.shape == (n, n - sol.rank)
    assert abs(A @ sol.null_space).max(initial=0) < 1e-13


@pytest.mark.parametrize("method", METHODS)
def test_large_complex_matrices_are_embedded_in_chunks(rng, method):
    A, b, x, rss = integers(rng, 40_001, 5, k=2)
    turn = np.array([1, 1j, 1 + 1j, -1j, 2])
    sol = lsq.lstsq(A * turn, b, weights=np.full(len(A), 3), method=method)
    assert sol.x == pytest.approx(x / turn[:, None], rel=1e-16, abs=1e-25)
    assert sol.rss == pytest.approx(3 * rss, rel=1e-14)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_formats(kind):
    A = scipy.sparse.coo_array(([1, 1, 3, 4], ([0, 0, 1, 2], [0, 0, 1, 1])), (3, 3)).asformat(kind)
    sol = lsq.lstsq(A, [1, 3, 4])
    assert (sol.x.tolist(), sol.rank) == ([0.5, 1, 0], 2)


@pytest.mark.parametrize("transpose", [False, True])
def test_large_sparse(rng, transpose):
    m, n = 200_000, 400
    values = rng.integers(1, 9, m) * 1.0
    A = scipy.sparse.csr_array((values, (np.arange(m), np.arange(m) % n)))
    x = rng.integers(1, 99, n) * 1.0
    A, x = (A.T, A @ x) if transpose else (A, x)
    assert (lsq.lstsq(A, A @ x).x == x).all()


@pytest.mark.parametrize("shape", [(5, 3), (3, 3), (32, 6), (33, 1), (70, 9), (200, 3), (2, 4)])
@pytest.mark.parametrize("option", ["plain", "weights", "ridge", "exact", "strided", "int"])
def test_stacks(kernels, rng, shape, option):
    m, n = shape
    A = np.array([spectrum(rng, m, n, 10.0 ** (i % 6 * 2)) for i in range(19)])
    b = np.array([response(rng, a, option != "exact") for a in A])
    if option == "strided":
        A, b = np.asfortranarray(A)[::-1], np.asfortranarray(b)[::-1]
    if option == "int":
        A = (A * 2.0**60).astype(np.int64) | 1
    weights = rng.uniform(0.1, 1, b.shape) if option == "weights" else None
    ridge = 1e-7 if option == "ridge" else 0.0
    sol = lsq.lstsq(A, b, weights=weights, ridge=ridge)
    for i in (0, 1, 3, 5, 7, 12, 18):
        member = sol.replace(
            x=sol.x[i], rss=sol.rss[i], rank=sol.rank[i], rel_error=sol.rel_error[i]
        )
        w = None if weights is None else weights[i]
        oracle.check(member, oracle.lstsq(A[i], b[i], w, ridge=ridge))


@pytest.mark.parametrize("method", ["auto", "svd"])
def test_odd_members_disturb_no_other(kernels, rng, method):
    A, b = rng.standard_normal((4, 5, 12, 3)), rng.standard_normal((4, 5, 12, 2))
    A[0, 1], A[1, 1, :, 2], A[2, 0], b[0, 3] = 0, A[1, 1, :, 0], A[2, 0] * 1e-200, 0
    sol = lsq.lstsq(A, b, method=method)
    assert (sol.x.shape, sol.rss.shape, sol.cond.shape) == ((4, 5, 3, 2), (4, 5, 2), (4, 5))
    for i in np.ndindex(4, 5):
        single = lsq.lstsq(A[i], b[i])
        np.testing.assert_allclose(sol.x[i], single.x, rtol=3e-16)
        assert sol.rank[i] == single.rank
        assert sol.null_space[i].shape == single.null_space.shape


def test_stacks_of_other_kinds(rng):
    A, b = rng.standard_normal((3, 6, 2)) + 1j, rng.standard_normal((3, 6))
    W = np.eye(6) + rng.uniform(0, 1, (3, 1, 1))
    sol = lsq.lstsq(A, b, weight_matrix=W)
    assert (sol.x[2] == lsq.lstsq(A[2], b[2], weight_matrix=W[2]).x).all()
    assert sol.null_space[1].shape == (2, 0)
    assert lsq.lstsq(A[:0], b[:0]).x.shape == (0, 2)


@pytest.mark.parametrize("method", ["auto", "svd"])
@pytest.mark.parametrize("shape", [(40, 5, 5), (40, 5, 3), (5, 12, 5), (5, 12, 2)])
@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"weights": True}])
def test_factor(route, rng, shape, method, options):
    m, n, rank = shape
    A = rng.integers(-9, 10, (m, rank)) @ rng.integers(-9, 10, (rank, n)) * 2.0 ** np.arange(n)
    options = {"weights": rng.uniform(1, 2, m)} if "weights" in options else options
    given = A.copy()
    factored = lsq.factor(given, method=method, **options)
    given[:] = np.nan
    for scale in (1, 1e-200):
        b = rng.standard_normal(m) * scale
        oracle.check(factored.solve(b), oracle.lstsq(A, b, **options))
    assert (pickle.loads(pickle.dumps(factored)).solve(b).x == factored.solve(b).x).all()
    assert factored.null_space.shape == (n, n - factored.rank)
    with pytest.raises(ValueError, match=r"b\[0\] is NaN"):
        factored.solve(b * np.nan)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, lambda A: A * 1j])
@pytest.mark.parametrize("shape", [(100, 9), (400, 60), (25, 100), (1500, 500)])
def test_a_factor_with_no_responses(rng, shape, form):
    A = form(rng.normal(size=shape) * (rng.random(shape) < 5 / shape[1]))
    sol = lsq.factor(A).solve(np.zeros((shape[0], 0)))
    assert (sol.x.shape, sol.rss.shape) == ((shape[1], 0), (0,))


def test_factor_with_many_columns(rng):
    A, b, x, rss = integers(rng, 3000, 200, k=3)
    sol = lsq.factor(A).solve(b)
    assert (sol.x == x).all()
    assert sol.rss == pytest.approx(rss, rel=1e-13)


@pytest.mark.parametrize("A", [np.eye(3), np.ones((3, 2)), np.eye(3, 5), np.eye(3) * 1j])
def test_solution_is_immutable_and_picklable(route, A):
    sol = lsq.lstsq(A, np.ones((3, 2)))
    again = pickle.loads(pickle.dumps(sol))
    assert repr(again) == repr(sol)
    assert "rank=" in repr(sol)
    for result in (sol, again):
        with pytest.raises(AttributeError):
            result.rank = 0
        assert result.x.flags.writeable
        for name in ("rss", "rel_error", "null_space"):
            assert not getattr(result, name).flags.writeable


@pytest.mark.parametrize("shape", [(10**6, 0), (0, 10**6), (2, 10**5, 0)])
def test_pinv_of_a_long_empty_matrix(shape):
    assert lsq.pinv(np.empty(shape)).shape == (*shape[:-2], shape[-1], shape[-2])


def test_a_number_is_no_vector_of_weights():
    with pytest.raises(ValueError, match="one entry a row"):
        lsq.lstsq(np.array([[1j]]), np.ones(1), weights=np.array(2.0))
