"""Singular matrices with no gap in their singular values, against the SVD in 40 digits."""

import pickle
from functools import cache
from itertools import product

import mpmath
import numpy as np
import pytest
import scipy.sparse
from scipy.linalg import hilbert

import lsqcore as lsq
from lsqcore import dropin
from lsqcore.sklearn import LinearRegression

import oracle

norm = np.linalg.norm


def blur(m, n, width=0.03):
    """A Gaussian blur from n points of [0, 1] to m, and a smooth bump."""
    s, t = np.linspace(0, 1, m), np.linspace(0, 1, n)
    return np.exp(-(((s[:, None] - t) / width) ** 2) / 2), np.exp(-(((t - 0.5) / 0.1) ** 2))


def radial(m, n):
    points = np.random.default_rng(0).random((m, 1))
    return np.exp(-((points[:, None] - points[:n]) ** 2).sum(axis=2) * 4)


MATRICES = {
    "blur": blur(20, 20, 0.3)[0],
    "wide blur": blur(18, 22, 0.4)[0],
    "hilbert": hilbert(14),
    "radial": radial(22, 20),
    "vandermonde": np.vander(np.linspace(0, 1, 24), 22),
    "decays": np.exp(-np.outer(np.linspace(0, 3, 24), np.geomspace(0.1, 5, 18))),
    "float32": blur(20, 16, 0.25)[0].astype(np.float32),
}


@cache
def exact_pinv(name):
    """The rank by the documented rule, and the pseudoinverse of the SVD truncated there."""
    A = MATRICES[name]
    with mpmath.workdps(40):
        M = mpmath.matrix(A.tolist())
        unit = M * mpmath.diag([1 / mpmath.norm(M.column(j)) for j in range(M.cols)])
        s = mpmath.svd_r(unit, compute_uv=False)
        rank = sum(value > max(1e-13 * s[0], 4 * float(np.finfo(A.dtype).eps)) for value in s)
        U, s, Vt = mpmath.svd_r(M)
        return rank, Vt[:rank, :].T * mpmath.diag([1 / s[i] for i in range(rank)]) * U[:, :rank].T


def exact_solution(name, b):
    with mpmath.workdps(40):
        return np.array(list(exact_pinv(name)[1] * mpmath.matrix(b.tolist())), float)


def one_pass(A, b):
    gram = lsq.Gram()
    for rows in np.array_split(np.arange(len(A)), 3):
        gram.update(A[rows], b[rows])
    return gram.solve()


ROUTES = {
    "lstsq": lsq.lstsq,
    "svd": lambda A, b: lsq.lstsq(A, b, method="svd"),
    "one pass": one_pass,
    "factor": lambda A, b: lsq.factor(A).solve(b),
    "sparse": lambda A, b: lsq.lstsq(scipy.sparse.csr_array(A), b),
    "weights": lambda A, b: lsq.lstsq(A * 4, b * 4, weights=np.full(len(A), 3.0)),
    "weight_matrix": lambda A, b: lsq.lstsq(A, b, weight_matrix=np.eye(len(A))),
}


@pytest.mark.parametrize("name", MATRICES)
def test_the_solution_is_that_of_the_truncated_svd(kernels, rng, name):
    A = MATRICES[name]
    (m, n), rank, lengths = A.shape, exact_pinv(name)[0], norm(A, axis=0)
    B = np.column_stack([A @ np.ones(n), A @ rng.standard_normal(n), rng.standard_normal(m)])
    X = np.column_stack([exact_solution(name, b) for b in B.T])
    # LAPACK's error is about κu.
    s = np.linalg.svdvals(A.astype(float))
    usual = max(2.0**-53 * s[0] / s[rank - 1], 1e-15)
    # One response is solved with the SVD's own factor, and several with a precise one.
    for (route, solve), part in product(ROUTES.items(), [slice(1), slice(2, 3), [0, 1, 2] * 3]):
        sol, x = solve(A, B[:, part]), X[:, part]
        errors = norm((sol.x - x) * lengths[:, None], axis=0) / norm(x * lengths[:, None], axis=0)
        assert (sol.rank, sol.method) == (rank, "truncated-svd"), route
        assert (errors <= sol.rel_error).all(), route
        assert (errors <= 4 * usual).all(), route
        assert (sol.rel_error <= 200 * usual).all(), route


@pytest.mark.parametrize("shape", [(100, 100), (160, 110), (100, 130)])
def test_deblurring(shape):
    K, bump = blur(*shape)
    b, ones = K @ bump, np.ones(len(K))
    found = {route: solve(K, b).x for route, solve in ROUTES.items()} | {
        "stack": lsq.lstsq(np.stack([K, K]), np.stack([b, b])).x[1],
        "complex": lsq.lstsq(K * (1 + 1j), b * (1j - 1)).x / 1j,
        "unequal weights": lsq.lstsq(K, b, weights=1 + np.arange(len(K)) % 2).x,
        "dropin": dropin.lstsq(K, b)[0],
        "estimator": LinearRegression(fit_intercept=False).fit(K, b).coef_,
        "huge": lsq.lstsq(K * 2.0**900, b * 2.0**100).x * 2.0**800,
    }
    for route, x in found.items():
        assert norm(x - bump) <= 2e-4 * norm(bump), route
    model = LinearRegression().fit(K, b + 5 * ones)
    assert abs(model.predict(K) - b - 5).max() < 1e-11


@pytest.mark.parametrize("name", ["blur", "wide blur", "vandermonde"])
def test_pinv_and_null_space(name):
    A, (rank, exact) = MATRICES[name], exact_pinv(name)
    exact = np.array(exact.tolist(), float)
    assert norm(lsq.pinv(A) - exact) <= 1e-3 * norm(exact)
    sol = pickle.loads(pickle.dumps(lsq.lstsq(A, np.cos(np.arange(len(A))))))
    N = sol.null_space
    np.testing.assert_allclose(N.T @ N, np.eye(A.shape[1] - rank), atol=1e-14)
    assert norm(A @ N, 2) <= 2e-13 * norm(A, 2)
    assert norm(sol.x @ N) <= 1e-14 * norm(sol.x)


@pytest.mark.parametrize("m", [280, 480, 700])
def test_a_broad_matrix_needs_no_precise_summary(rng, m):
    """The tallest is told from a sample, and the others from their float64 factors."""
    (K, bump), w = blur(m, 280, 0.05), rng.integers(0, 3, m)
    K[w == 0] = np.nan
    b = K @ bump
    precise = lsq.factor(K, weights=w).solve(b)
    found = []
    for count in (1, 3):
        with lsq.threads(count):
            found.append(lsq.lstsq(K, b, weights=w))
    assert found[0].x.tobytes() == found[1].x.tobytes()
    assert (found[0].rank, found[0]._route) == (precise.rank, "pivoted qr")
    assert norm(found[0].x - precise.x) <= 1e-5 * norm(bump)
    assert norm(found[0].x - bump) <= 2e-4 * norm(bump)


@pytest.mark.parametrize("m", [270, 600])
@pytest.mark.parametrize("duplicate", [False, True])
def test_a_false_forecast_keeps_the_last_digits(rng, force, m, duplicate):
    """The singular values fall steadily, but stop above the tolerance."""
    A = np.round(blur(m, 260, 0.05)[0] * 2.0**30) + rng.integers(-2, 3, (m, 260))
    x = rng.integers(1, 9, 260) * 1.0
    if duplicate:
        A[:, 1], x[1] = A[:, 0], x[0]
    force("pivoted qr")
    sol = lsq.lstsq(A, A @ x)
    assert sol.rank == 260 - duplicate
    assert norm(sol.x - x) <= 1e-14 * norm(x)


@pytest.mark.parametrize("m", [257, 259, 1000, 4000])
def test_broad_qr_joins_its_first_block_to_the_others(rng, m):
    A, B = rng.standard_normal((m, 257)), rng.standard_normal((m, 3))
    sol, refined = lsq.lstsq(A, B, method="qr", refine=False), lsq.lstsq(A, B[:, 2])
    assert norm(sol.x[:, 2] - refined.x) <= 2 * sol.rel_error[2] * norm(refined.x)
    assert sol.rel_error[2] < 1e-9
    assert sol.rss[2] == pytest.approx(refined.rss, rel=1e-13, abs=1e-25)


def test_pinv_of_a_large_matrix():
    K = blur(150, 100)[0]
    solved = lsq.lstsq(K, np.eye(150)).x
    assert norm(lsq.pinv(K) - solved) <= 1e-4 * norm(solved)


@pytest.mark.parametrize("span", [20, 400])
def test_units_do_not_change_the_fit(rng, span):
    K, bump = blur(100, 100)
    units = 2.0 ** rng.integers(-span, span + 1, 100)
    sol = lsq.lstsq(K * units, K @ bump)
    assert sol.rank == lsq.lstsq(K, K @ bump).rank
    assert norm(sol.x * units - bump) <= 2e-4 * norm(bump)
    assert sol.rel_error == np.inf  # Its norm is not the least in those units.


def test_a_short_independent_column_is_kept(rng):
    (K, bump), z = blur(200, 100), rng.standard_normal(200)
    sol = lsq.lstsq(np.column_stack([K, 1e-20 * z, 0 * z]), K @ bump + z)
    assert sol.x[-2:] == pytest.approx([1e20, 0], rel=1e-12)


def test_rss_is_that_of_x_and_ridge_too_small_to_matter_is_harmless(rng):
    A = MATRICES["vandermonde"]
    b = rng.standard_normal(len(A))
    for ridge in (0.0, 1e-34):
        sol = lsq.lstsq(A, b, ridge=ridge)
        r = oracle.rational(b) - oracle.rational(A) @ oracle.rational(sol.x)
        x = exact_solution("vandermonde", b)
        assert sol.rss == pytest.approx(float(r @ r), rel=1e-6)
        assert norm(sol.x - x) <= 1e-3 * norm(x)


def test_regression(rng):
    (K, bump), z = blur(200, 60, 0.08), rng.standard_normal(200)
    X, y = np.column_stack([K, z]), K @ bump + 2 * z + 0.1 * rng.standard_normal(200)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.regress(X, y)
    leverage, residuals = fit.leverage(X), y - fit.predict(X)
    assert leverage.sum() == pytest.approx(fit.rank, rel=1e-6)
    assert residuals @ residuals == pytest.approx(fit.rss, rel=1e-6)
    assert fit.r2 == pytest.approx(1 - fit.rss / (200 * y.var()), rel=1e-9)
    assert abs(residuals.sum()) < 1e-8
    assert np.isnan(fit.stderr[1:-1]).all()
    assert abs(fit.params[-1] - 2) < 3 * fit.stderr[-1] < 0.03


def test_each_column_is_truncated_at_the_tolerance_of_its_type(rng):
    K, bump = blur(200, 30, 0.15)
    start = 1e9 + rng.standard_normal(200)
    X = {f"k{j}": column for j, column in enumerate(K.T.astype(np.float32))} | {"start": start}
    y = K @ bump + 2 * (start - 1e9)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.regress(X, y)
    assert fit.params[-1] == pytest.approx(2, rel=1e-6)
    assert abs(fit.predict(X) - y).max() < 1e-5


def test_an_exact_relation_beside_small_singular_values_is_a_gap(rng):
    base = rng.integers(10**12, 2 * 10**12, (50, 1)) + rng.integers(-3, 4, (50, 3))
    A = np.column_stack([base, base[:, 0] + base[:, 1]]) * [1, 2.0**40, 1, 2.0**-40]
    b = rng.standard_normal(50)
    assert oracle.lstsq(A, b).digits(lsq.lstsq(A, b).x) >= 14
