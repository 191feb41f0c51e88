"""Penalty matrices and GCV in the solver, against exact arithmetic and brute force."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

import oracle
from problems import response, spectrum


def exact(A, b, L, ridge, weights=None):
    """The exact solution, with the rss of the data alone."""
    weights = np.ones(len(A)) if weights is None else weights
    whole = np.vstack([A, L]), np.append(b, np.zeros(len(L)))
    found = oracle.lstsq(*whole, np.append(weights, np.full(len(L), ridge)))
    found.rss -= oracle.rational(ridge) * ((oracle.rational(L) @ found.x) ** 2).sum()
    return found


def brute_force(A, b, L, ridge):
    """The score of GCV and the trace of the hat matrix, from a QR factorization."""
    Q = np.linalg.qr(np.vstack([A, np.sqrt(ridge) * L]), "complete")[0][: len(A), A.shape[1] :]
    freedom = np.linalg.norm(Q) ** 2
    return np.linalg.norm(Q @ (Q.conj().T @ b)) ** 2 / freedom**2, len(A) - freedom


def blur(m, n, width):
    return np.exp(-(((np.linspace(0, 1, m)[:, None] - np.linspace(0, 1, n)) / width) ** 2))


@pytest.fixture
def small(rng):
    return rng.normal(size=(20, 6)), rng.normal(size=20), lsq.difference(6, 2).toarray()


@pytest.mark.parametrize("shape", [7, (7,), (4, 5), (3, 1, 4), (2, 6), 0])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_difference(rng, shape, order):
    x, D = rng.integers(-9, 9, shape), lsq.difference(shape, order)
    expected = np.concatenate([np.diff(x, order, axis).ravel() for axis in range(x.ndim)])
    assert_array_equal(D @ x.ravel(), expected)
    assert type(D) is scipy.sparse.csr_array
    assert D.indices.dtype == D.indptr.dtype == np.int32
    D.check_format()


@pytest.mark.parametrize("m", [5, 30])
@pytest.mark.parametrize("ridge", [3e-19, 1e-7, 0.3, 7e14])
@pytest.mark.parametrize("noise", [1e-12, 1.0])
def test_last_digits(rng, route, m, ridge, noise):
    A, w = spectrum(rng, m, 8, 1e11), rng.uniform(0.5, 2, m)
    b, L = response(rng, A, noise), rng.normal(size=(6, 8))
    for weights in None, w:
        sol = lsq.lstsq(A, b, weights=weights, ridge=ridge, penalty=L)
        oracle.check(sol, exact(A, b, L, ridge, weights))
        assert sol.ridge == ridge


@pytest.mark.parametrize("method", ["qr", "svd", "cholesky"])
def test_named_methods(small, route, method):
    A, b, L = small
    oracle.check(lsq.lstsq(A, b, ridge=0.3, penalty=L, method=method), exact(A, b, L, 0.3))


@pytest.mark.parametrize("forced", ["float cholesky", "pivoted qr"])
def test_other_routes(small, force, forced):
    A, b, L = small
    force(forced, chunks=True)
    oracle.check(lsq.lstsq(A, b, ridge=0.3, penalty=L), exact(A, b, L, 0.3))


def test_extreme_units_and_long_integers(small, route):
    A, b, L = small
    for a, c in (1e200, 1e100), (1e-200, 1e-100):
        sol = lsq.lstsq(A * a, b * c, ridge=0.3, penalty=L * a)
        oracle.check(sol, exact(A * a, b * c, L * a, 0.3))
    long = 2**60 + (A * 2**22).astype(np.int64)
    found = exact(long, b, L.astype(np.int64), 0.3)
    oracle.check(lsq.lstsq(long, b, ridge=0.3, penalty=L), found)


def test_a_shared_null_space_gives_the_least_norm(rng, route):
    A = rng.integers(-9, 9, (12, 4)) @ lsq.difference(5).toarray()
    b, L = rng.normal(size=12), lsq.difference(5, 2).toarray()
    sol = lsq.lstsq(A, b, ridge=2.0, penalty=L)
    oracle.check(sol, exact(A, b, L, 2.0))
    assert_allclose(abs(sol.null_space[:, 0]), 5**-0.5)
    assert sol.edf == pytest.approx(brute_force(A[:, 1:], b, L[:, 1:], 2.0)[1])
    chosen = [lsq.lstsq(A[:, j:], b + A[:, 1], ridge="gcv", penalty=L[:, j:]) for j in (0, 1)]
    assert chosen[0].ridge == pytest.approx(chosen[1].ridge, rel=1e-3)


def test_too_few_rows_even_with_the_penalty(small):
    A, b, L = small[0][:2], small[1][:2], small[2][:3]
    sol = lsq.lstsq(A, b, ridge=2.0, penalty=L)
    oracle.check(sol, exact(A, b, L, 2.0))
    assert sol.edf == pytest.approx(2)


@pytest.mark.parametrize("ridge", [0.7, "gcv"])
def test_one_answer(small, route, ridge):
    A, b, L = small
    b = b + A @ np.sin(np.arange(6))
    sol, names = lsq.lstsq(A, b, ridge=ridge, penalty=L), list("abcdef")
    frame, labelled = pd.DataFrame(A, columns=names), pd.DataFrame(L, columns=names)[names[::-1]]
    options = {"ridge": ridge, "penalty": scipy.sparse.coo_matrix(L)}
    others = [
        lsq.lstsq(A.tolist(), b.tolist(), ridge=ridge, penalty=L.tolist()),
        lsq.lstsq(scipy.sparse.csr_array(A), b, **options),
        lsq.lstsq(frame, b, ridge=ridge, penalty=labelled),
        lsq.lstsq(da.from_array(A, (7, 6)), da.from_array(b, 7), **options),
        lsq.Gram().update(A[:9], b[:9]).update(A[9:], b[9:]).solve(**options),
        lsq.lstsq(A, b, weight_matrix=np.eye(20), **options),
        lsq.lstsq(np.vstack([A, A * np.nan]), np.r_[b, b], weights=np.arange(40) < 20, **options),
        lsq.lstsq(A + 0j, b, **options),
        lsq.lstsq(A, b + 0j, **options),
        lsq.factor(A, ridge=sol.ridge, penalty=L).solve(b),
        pickle.loads(pickle.dumps(sol)),
    ]
    for other in others:
        for name in "x", "rss", "ridge", "edf", "rank":
            assert_allclose(
                getattr(other, name), getattr(sol, name), 1e-10 if ridge == "gcv" else 1e-13
            )


@pytest.mark.parametrize("ridge", [0.7, "gcv"])
def test_stacks_and_responses(rng, ridge):
    A, B, W = rng.normal(size=(2, 9, 12, 4)), rng.normal(size=(2, 9, 12, 3)), rng.random((12, 3))
    B[0, 0] = A[0, 0].sum(axis=1, keepdims=True) + 1e-6 * B[0, 0]
    options = {"ridge": ridge, "penalty": lsq.difference(4)}
    stack, weighted = lsq.lstsq(A, B, **options), lsq.lstsq(A[0, 0], B[0, 0], weights=W, **options)
    for i, j, c in np.ndindex(2, 2, 3):
        sol = lsq.lstsq(A[i, j], B[i, j, :, c], **options)
        assert_allclose(stack.x[i, j, :, c], sol.x, 1e-10 if ridge == "gcv" else 1e-13)
        assert stack.rss[i, j, c] == pytest.approx(sol.rss, rel=1e-7, abs=0)
        assert np.broadcast_to(stack.ridge, stack.rss.shape)[i, j, c] == pytest.approx(sol.ridge)
        sol = lsq.lstsq(A[0, 0], B[0, 0, :, c], weights=W[:, c], **options)
        assert_allclose(weighted.x[:, c], sol.x, 1e-13)
    assert (stack.rank == 4).all()
    assert stack.null_space.flat[0].shape == (4, 0)
    full = lsq.lstsq(A, B, weight_matrix=np.broadcast_to(np.eye(12), (2, 9, 12, 12)), **options)
    assert_allclose(full.x, stack.x, 1e-7)


def test_constraints(small, route):
    A, b, L = small
    stacked = np.vstack([A, L]), np.append(b, np.zeros(4))
    weights, eq = np.repeat([1, 0.3], [20, 4]), (np.ones((1, 6)), [1.0])
    sol = lsq.nnls(A, b, ridge=0.3, penalty=L, eq=eq)
    expected = lsq.nnls(*stacked, weights=weights, eq=eq)
    assert_allclose(sol.x, expected.x, 1e-14)
    assert_allclose(sol.multipliers.bounds, expected.multipliers.bounds, 1e-12)
    assert sol.rss == pytest.approx(((A @ sol.x - b) ** 2).sum(), rel=1e-13)
    line = np.arange(1.0, 7)
    close = lsq.nnls(A, A @ line + 1e-9 * b, ridge=0.3, penalty=L)
    assert close.rss == pytest.approx(float(exact(A, A @ line + 1e-9 * b, L, 0.3).rss), 1e-10, 0)


def test_large_problems_and_later_right_hand_sides(rng):
    A, B, L = rng.normal(size=(1500, 300)), rng.normal(size=(1500, 2)), lsq.difference(300, 2)
    stacked = np.vstack([A, L.toarray()]), np.vstack([B, np.zeros((298, 2))])
    expected = lsq.lstsq(*stacked, weights=np.repeat([1, 300.0], [1500, 298])).x
    factored = lsq.factor(A, ridge=300, penalty=L)
    for sol in lsq.lstsq(A, B, ridge=300, penalty=L), factored.solve(B):
        assert_allclose(sol.x, expected, 1e-13, 1e-17)
        assert_allclose(sol.rss, ((A @ sol.x - B) ** 2).sum(axis=0), 1e-13)
        assert sol.edf == pytest.approx(brute_force(A, B, L.toarray(), 300)[1], rel=1e-10)


@pytest.mark.parametrize("shape", [(30, 6), (300, 60), (8, 40)])
def test_edf_of_a_plain_ridge(rng, shape):
    A, b, w = rng.normal(size=shape), rng.normal(size=shape[0]), rng.random(shape[0])
    w[0], ridges = 0, rng.uniform(1, 9, shape[1])
    for ridge in 3.0, ridges:
        expected = brute_force(A * np.sqrt(w)[:, None], b, np.eye(shape[1]) * np.sqrt(ridge), 1)[1]
        options = {"weights": w, "ridge": ridge}
        for sol in lsq.lstsq(A, b, **options), lsq.factor(A, **options).solve(b):
            assert sol.edf == pytest.approx(expected, rel=1e-12)
            assert_array_equal(sol.ridge, ridge)
    assert (lsq.lstsq(A, b).edf, lsq.lstsq(A, b).ridge) == (min(shape), 0)


@pytest.mark.parametrize("shape", [(60, 12), (50, 50), (30, 70), (80, 50)])
@pytest.mark.parametrize("kind", ["random", "blur", "units", "complex"])
@pytest.mark.parametrize("order", [0, 2])
@pytest.mark.parametrize("noise", [1e-6, 0.3])
def test_gcv_agrees_with_brute_force(rng, shape, kind, order, noise):
    m, n = shape
    A = blur(m, n, 0.1) if kind == "blur" else rng.normal(size=shape)
    A = A + 1j * rng.normal(size=shape) if kind == "complex" else A
    b = A @ np.sin(np.linspace(0, 5, n)) + noise * rng.normal(size=m)
    A = A * np.geomspace(1e-3, 1e3, n) if kind == "units" else A
    L = lsq.difference(n, order).toarray() if order else np.eye(n)
    sol = lsq.lstsq(A, b, ridge="gcv", penalty=L if order else None)
    score, edf = brute_force(A, b, L, sol.ridge)
    best = min(brute_force(A, b, L, ridge)[0] for ridge in np.geomspace(1e-15, 1e12, 109))
    assert score <= best * (1 + 1e-5)
    assert sol.edf == pytest.approx(edf, rel=1e-6)
    given = lsq.lstsq(A, b, ridge=sol.ridge, penalty=L if order else None)
    assert np.linalg.norm(sol.x - given.x) <= 1e-14 * np.linalg.norm(sol.x)


@pytest.mark.parametrize(("n", "m"), [(30, 29), (60, 59), (60, 35), (120, 119)])
@pytest.mark.parametrize("free", [0, 1])
def test_gcv_with_columns_of_zeros(kernels, rng, n, m, free):
    """A signal is seen at m of its n points. A further regressor may be free of the penalty."""
    seen = np.sort(rng.permutation(n)[:m])
    A = np.c_[np.eye(n)[seen], rng.normal(size=(m, free))]
    L = np.c_[lsq.difference(n, 2).toarray(), np.zeros((n - 2, free))]
    b = np.sin(6 * seen / n) + 0.3 * rng.normal(size=m)
    sol = lsq.lstsq(A, b, ridge="gcv", penalty=L)
    best = min(brute_force(A, b, L, ridge)[0] for ridge in np.geomspace(1e-2, 1e8, 41))
    assert sol.rss / (m - sol.edf) ** 2 <= best * (1 + 1e-5)


@pytest.mark.parametrize("kind", ["related", "truncated"])
def test_edf_below_full_rank(rng, kind):
    free = np.ones((40, 2)) if kind == "related" else blur(40, 25, 0.3)
    A, ridge = np.hstack([free, rng.normal(size=(40, 3))]), np.repeat([0, 1e30], [free.shape[1], 3])
    sol = lsq.lstsq(A, rng.normal(size=40), ridge=ridge)
    assert sol.rank < A.shape[1]
    assert sol.edf == pytest.approx(sol.rank - 3)


def test_gcv_without_anything_to_choose(small):
    A, b, L = small
    assert not lsq.lstsq(A, 0 * b, ridge="gcv").x.any()
    assert not lsq.lstsq(0 * A, b, ridge="gcv", penalty=L).x.any()
    for nothing in 0 * L, L[:0]:
        assert_allclose(lsq.lstsq(A, b, ridge="gcv", penalty=nothing).x, lsq.lstsq(A, b).x, 1e-14)
    assert lsq.lstsq(A[:, :0], b, ridge="gcv").x.shape == (0,)
    assert not lsq.lstsq(0 * A.T, b[:6], ridge="gcv").x.any()
    assert_allclose(lsq.lstsq(A, A.sum(axis=1), ridge="gcv", penalty=L).x, 1, 1e-14)


def test_the_penalty_is_not_kept(small):
    A, b, L = small
    sol, expected = lsq.lstsq(A, b, ridge=2, penalty=L), brute_force(A, b, L, 2)[1]
    L[:] = A[:] = 0
    assert sol.edf == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"penalty": np.eye(6)}, ValueError, "needs a ridge"),
        ({"ridge": "loo"}, ValueError, "number or 'gcv'"),
        ({"ridge": 1, "penalty": np.eye(5)}, ValueError, r"shape \(p, 6\)"),
        ({"ridge": 1, "penalty": np.ones(6)}, ValueError, r"shape \(p, 6\)"),
        ({"ridge": 1, "penalty": np.eye(6) * np.nan}, ValueError, r"penalty\[0, 0\].* is NaN"),
        ({"ridge": 1, "penalty": lsq.difference(6) * np.inf}, ValueError, "penalty must be finite"),
        ({"ridge": 1, "penalty": np.eye(6) * 1j}, TypeError, "must be real"),
        ({"ridge": 1, "penalty": "curvature"}, ValueError, "must be a matrix"),
        ({"ridge": np.ones(6), "penalty": np.eye(6)}, ValueError, "one number"),
        ({"ridge": "gcv", "bounds": (0, 1)}, ValueError, "not supported with constraints"),
        ({"ridge": 1e40, "penalty": lsq.difference(6)}, ValueError, "have the weight ridge"),
    ],
)
def test_bad_input(small, options, error, message):
    with pytest.raises(error, match=message):
        lsq.lstsq(*small[:2], **options)


def test_other_refusals(small):
    A, b, L = small
    with pytest.raises(ValueError, match="depends on b"):
        lsq.factor(A, ridge="gcv")
    with pytest.raises(ValueError, match="not kept for a stack"):
        _ = lsq.lstsq(A[None], b[None], ridge=1.0).edf
    for shape, order in (-1, 1), (5, 0), ((), 1), (99, 60):
        with pytest.raises(ValueError, match="must"):
            lsq.difference(shape, order)
    A[3, 1] = np.nan
    for ridge in 1.0, "gcv":
        with pytest.raises(ValueError, match=r"A\[3, 1\]"):
            lsq.lstsq(A, b, ridge=ridge, penalty=L)
        with pytest.raises(ValueError, match=r"A\[1, 3\]"):
            lsq.lstsq(A.T, b[:6], ridge=ridge)


@pytest.mark.parametrize("spread", [1, 1e2, 1e6, 1e14])
@pytest.mark.parametrize("kind", ["random", "blur", "deficient"])
def test_gcv_of_a_plain_ridge_agrees_with_that_of_the_identity(rng, kind, spread):
    A = blur(70, 30, 0.1) if kind == "blur" else rng.normal(size=(70, 30))
    if kind == "deficient":
        A[:, 3], A[:, 7] = A[:, 0], 0
    B = A @ np.ones((30, 2)) + [0.01, 1] * rng.normal(size=(70, 2))
    A = A * rng.permutation(np.geomspace(1, spread, 30))
    plain, general = (lsq.lstsq(A, B, ridge="gcv", penalty=L) for L in (None, np.eye(30)))
    scores = [sol.rss / (70 - sol.edf) ** 2 for sol in (plain, general)]
    assert_allclose(*scores, 1e-7)


@pytest.mark.parametrize("n", [110, 120, 400])
def test_gcv_on_wide_rows_with_much_in_common(kernels, rng, n):
    A = rng.normal(size=(100, 30)) @ rng.normal(size=(30, n)) * 1e4 + rng.normal(size=(100, n))
    b = A @ rng.normal(size=n) / 20 + rng.normal(size=100)
    plain, general = (lsq.lstsq(A, b, ridge="gcv", penalty=L) for L in (None, np.eye(n)))
    assert_allclose(plain.ridge, general.ridge, 1e-8)


def exact_score(A, b, ridge):
    """With M = (AAᵀ + ridge·I)⁻¹, the score of GCV is ‖Mb‖²/trace(M)²."""
    identity = oracle.rational(np.eye(len(A)))
    M, _ = oracle.solve(oracle.cross(A.T, A.T) + oracle.rational(ridge) * identity, identity)
    return float(((M @ oracle.rational(b)) ** 2).sum() / M.trace() ** 2)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("ticks", [1, 1e3, 1e6, 1e9])
@pytest.mark.parametrize("n", [10, 14, 40])
def test_gcv_on_wide_rows_with_a_timestamp(rng, n, ticks, form):
    """The last two columns are zero."""
    A = rng.integers(-9, 10, (10, n)) * (np.arange(n) < n - 2.0) * 1.0
    b = A[:, 1:4].sum(axis=1) + rng.normal(size=10)
    A[:, 0] = (1.76e9 + 3600 * np.arange(10)) * ticks
    least = min(exact_score(A, b, 10.0**power) for power in range(-2, 6))
    assert exact_score(A, b, lsq.lstsq(form(A), b, ridge="gcv").ridge) <= least * (1 + 1e-6)


def test_gcv_with_weights_on_many_complex_rows(rng):
    A, b = (rng.normal(size=(*shape, 2)).view(complex)[..., 0] for shape in [(5000, 5), (5000,)])
    b, w = b + A.sum(axis=1), rng.choice([0, 1, 4], 5000)
    roots = np.sqrt(w[w > 0])
    expected = lsq.lstsq(A[w > 0] * roots[:, None], b[w > 0] * roots, ridge="gcv")
    assert_allclose(lsq.lstsq(A, b, weights=w, ridge="gcv").ridge, expected.ridge, 1e-8)


@pytest.mark.parametrize("kind", [np.float32, np.int8, np.int64, np.longdouble])
def test_the_rss_of_a_nearly_exact_fit_in_any_type(rng, kind):
    A, L = rng.integers(-9, 9, (5, 10)).astype(kind), lsq.difference(10, 2).toarray().astype(kind)
    b = rng.integers(-99, 99, 5).astype(kind)
    found = exact(*(M.astype(float) for M in (A, b, L)), 1e-9)
    oracle.check(lsq.lstsq(A, b, ridge=1e-9, penalty=L), found)


def test_a_large_band_given_whole(rng):
    A, b, L = rng.normal(size=(30, 520)), rng.normal(size=30), lsq.difference(520, 2)
    whole = np.vstack([A, L.toarray()]), np.append(b, np.zeros(518))
    expected = lsq.lstsq(*whole, weights=np.repeat([1, 300.0], [30, 518])).x
    sol = lsq.lstsq(A, b, ridge=300, penalty=L.toarray())
    assert np.linalg.norm(sol.x - expected) < 1e-15 * np.linalg.norm(expected)
    assert sol.edf == pytest.approx(brute_force(A, b, L.toarray(), 300)[1], rel=1e-9)
