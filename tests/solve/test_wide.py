"""Problems with more columns than rows, against exact arithmetic."""

import os
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore.sklearn import LinearRegression, Ridge

import oracle
from problems import spectrum

COUNT = int(os.environ.get("LSQCORE_PROBLEMS", 600)) // 10  # The exact solutions are slower here.


def draw(rng, most):
    m = rng.integers(1, 8)
    n = m + rng.integers(1, most)
    A = rng.choice(
        [
            spectrum(rng, m, n, 10 ** rng.uniform(0, 9)),
            rng.standard_normal((m, n)),
            rng.standard_normal((m, 1)) + 1e-8 * rng.standard_normal((m, n)),
            rng.integers(-2, 3, (m, n)),
            rng.random((m, n)),
        ]
    )
    A = A * 2.0 ** rng.integers(0, rng.choice([1, 1, 8, 40]), n)
    weights = [None, None, rng.uniform(0.01, 9, m), rng.integers(0, 3, m)][rng.integers(4)]
    return A, rng.standard_normal(m) * 10 ** rng.uniform(-1, 2), weights


def test_least_norm(kernels, route):
    judged = 0
    for seed in range(COUNT):
        rng = np.random.default_rng(seed)
        (A, b, weights), ridge = draw(rng, 7), rng.choice([0, 0, 1e-12, 0.3]).item()
        exact = oracle.lstsq(A, b, weights=weights, ridge=ridge)
        if not exact.x.any():  # It has no relative error to bound.
            assert not lsq.lstsq(A, b, weights=weights, ridge=ridge).x.any()
        elif exact.cond < 1e12:
            oracle.check(lsq.lstsq(A, b, weights=weights, ridge=ridge), exact)
            judged += 1
    assert judged > COUNT / 2


def check_minimal(sol, A, b, weights, lo, hi):
    """Solve exactly with the other variables held, and test the signs of the exact gradient."""
    x, w = sol.x, np.ones(len(b), int) if weights is None else weights
    assert ((lo <= x) & (x <= hi)).all()
    assert (x == np.choose(sol.active.bounds + 1, [lo, x, hi])).all()
    free = (sol.active.bounds == 0) & (x != np.clip(0, lo, hi))
    exact, M, W = oracle.rational(x), oracle.rational(A), oracle.rational(w)
    if free.any():
        slope = M[:, free].T @ (W * (oracle.rational(b) - M @ exact))
        G = M[:, free].T @ (W[:, None] * M[:, free])
        exact[free] += oracle.solve(G, slope[:, None])[0][:, 0]
    norms, r = np.sqrt(w @ A**2), oracle.rational(b) - M @ exact
    size = np.linalg.norm(x * norms)
    assert np.linalg.norm((exact - oracle.rational(x)).astype(float) * norms) <= 1e-14 * size
    slope, rss = (M.T @ (W * r)).astype(float), float(W @ (r * r))
    reach = size + np.sqrt(w @ b**2)
    assert (np.where(slope > 0, x < hi, x > lo) * abs(slope) <= 1e-26 * norms * reach).all()
    assert abs(sol.rss - rss) <= 1e-10 * rss + (1e-26 * reach) ** 2
    assert (abs(sol.multipliers.bounds - slope) <= 1e-14 * norms * (rss**0.5 + 1e-12 * reach)).all()


@pytest.mark.parametrize("most", [12, 200])
def test_bounds(kernels, route, most):
    for seed in range(COUNT if most < 100 else COUNT // 4):
        rng = np.random.default_rng(seed)
        A, b, weights = draw(rng, most)
        n = A.shape[1]
        lo, hi = [
            (np.zeros(n), np.full(n, np.inf)),
            (np.full(n, -0.25), np.full(n, 0.125)),
            (rng.choice([-np.inf, -1, 0, 0.5], n), rng.choice([0.5, 2, np.inf], n)),
        ][rng.integers(3)]
        check_minimal(lsq.lstsq(A, b, weights=weights, bounds=(lo, hi)), A, b, weights, lo, hi)


@pytest.mark.parametrize("shape", [(40, 70), (61, 685), (300, 500)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_float64_finds_the_free_variables(kernels, rng, shape, dtype):
    """On data in general position, the slow rounds are never needed."""
    A, B = (100 * rng.standard_normal(shape)).astype(dtype), rng.standard_normal((shape[0], 3))
    sol = pickle.loads(pickle.dumps(lsq.nnls(A, B)))
    slope, reach = A.T @ (A @ sol.x - B), abs(A.T) @ (abs(A) @ sol.x + abs(B))
    assert (sol.x >= 0).all()
    assert (abs(slope + sol.multipliers.bounds) <= 1e-14 * reach).all()
    assert (sol.multipliers.bounds * sol.x == 0).all()
    assert (sol.multipliers.bounds <= 0).all()
    assert (sol.rank, sol.null_space.shape) == (shape[0], (shape[1], shape[1] - shape[0]))
    assert sol.rel_error.max() < 2e-16
    assert sol._route == lsq.nnls(A, B[:, 0])._route == "column bounds"


def test_integers_beyond_float64_under_bounds():
    A, b = np.array([[2**60 + 1, 2**60, -1]]), np.array([2**60 + 3])
    sol = lsq.lstsq(A, b, bounds=([1, 0, -5], [1, 0, 5]))
    assert sol.x.tolist() == [1, 0, -2]


def test_rows_of_unlike_length_keep_the_quick_route(rng, route):
    A = np.geomspace(1e-6, 1, 6)[:, None] + 1e-8 * rng.standard_normal((6, 12))
    b = rng.standard_normal(6)
    sol = lsq.lstsq(A, b)
    oracle.check(sol, oracle.lstsq(A, b))
    assert sol.method.startswith("dual")


@pytest.mark.parametrize("shape", [(70, 90), (90, 70)])
@pytest.mark.parametrize("unit", [1, 1j])
def test_pinv_is_the_solution_for_each_unit_vector(rng, shape, unit):
    A = spectrum(rng, *shape, 1e7) * np.geomspace(1, 100, shape[1])
    A = A + unit * 1e-8 * rng.standard_normal(shape)
    solved = lsq.lstsq(A, np.eye(shape[0])).x
    assert abs(lsq.pinv(A) - solved).max() <= 3e-16 * abs(solved).max()


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize("basis", [None, lsq.RandomReLU(90, 0)])
def test_classify(rng, monkeypatch, ridge, basis):
    X, labels = rng.standard_normal((9, 85)) + 3, np.arange(9) % 3
    weights = np.append(0, rng.uniform(1, 2, 8))
    X[0, 0] = np.nan if basis is None else 0
    dual = lsq.classify(X, labels, basis=basis, ridge=ridge, weights=weights)
    monkeypatch.setattr(limits, "WIDE_EXTRA", 10**6)
    primal = lsq.classify(X, labels, basis=basis, ridge=ridge, weights=weights)
    assert np.linalg.norm(dual.params - primal.params) <= 1e-14 * np.linalg.norm(primal.params)
    assert (pickle.loads(pickle.dumps(dual)).predict(X[1:]) == labels[1:]).all()


def test_classify_names_a_bad_entry(rng):
    X = rng.standard_normal((5, 200))
    X[3, 7] = np.inf
    for fit in (lambda X, y: lsq.classify(X, y, ridge=1.0), Ridge().fit, LinearRegression().fit):
        with pytest.raises(ValueError, match=r"X\[3, 7\]"):
            fit(X, np.arange(5) % 2)


CHANGES = {
    "plain": lambda X: X,
    "timestamp": lambda X: X + 1.7e9 * np.eye(1, X.shape[1]),
    "large": lambda X: X * 1e6,
    "huge": lambda X: X * 1e15,
    "centred": lambda X: np.vstack([X[1:], -X[1:].sum(axis=0)]),
    "nearly centred": lambda X: X - X.mean(axis=0) + 1e-7 * X[::-1],
    "repeated": lambda X: np.vstack([X[1:], X[-1]]),
    "sparse": lambda X: X * (abs(X) > 1.5),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("ridge", [0.0, 1e-10, 1.0, 1e20])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_free_intercept(route, rng, change, ridge, weighted):
    """Against the exact dual equations, in which the multipliers sum to zero."""
    X, y = CHANGES[change](rng.integers(-200, 200, (6, 90)) / 64), np.r_[1, 1, -1, 1, -1, -1]
    w = rng.integers(1, 9, 6) if weighted else np.ones(6, int)
    M, K = oracle.rational(X), np.zeros((7, 7), object)
    K[:6, :6] = M @ M.T + np.diag(oracle.rational(np.full(6, ridge)) / w)
    K[6, :6] = K[:6, 6] = Fraction(1)
    dual = oracle.solve(K, oracle.rational(np.append(y, 0))[:, None])[0][:, 0]
    exact, norms = np.append(dual[6], M.T @ dual[:6]), np.sqrt(np.append(w.sum(), w @ X**2 + ridge))
    given = scipy.sparse.csr_array(X) if change == "sparse" else X
    model = Ridge(ridge).fit(given, y, w)
    found = (
        np.append(model.intercept_, model.coef_),
        lsq.classify(given, y, ridge=ridge, weights=w).params,
    )
    for params in found:
        error = (oracle.rational(params) - exact).astype(float) * norms
        assert np.linalg.norm(error) <= 1e-14 * np.linalg.norm(exact.astype(float) * norms)


@pytest.mark.parametrize("limit", [{"bounds": (None, None)}, {"eq": (np.zeros((0, 8)), [])}])
def test_complex_with_empty_constraints(rng, limit):
    A, b = rng.standard_normal((3, 8)) + 1j * rng.standard_normal((3, 8)), rng.standard_normal(3)
    sol = lsq.lstsq(A, b, **limit)
    assert abs(A @ sol.x - b).max() < 1e-14
    assert sol.rank == 3


@pytest.mark.parametrize("shape", [(150, 280), (20, 300)])
@pytest.mark.parametrize("long", [1, 5, 160])
def test_cond_under_ridge_is_that_of_scaled_columns(rng, shape, long):
    A = rng.standard_normal(shape)
    A[:, :long] *= 1e6
    whole = np.vstack([A, np.eye(shape[1])])
    cond = np.linalg.cond(whole / np.linalg.norm(whole, axis=0))
    assert 0.5 < lsq.lstsq(A, A[:, -1], ridge=1.0).cond / cond < 2


@pytest.mark.parametrize("kind", ["plain", "dependent", "weights", "tiny entries"])
def test_general_constraints_on_a_basis_of_the_columns(rng, force, kind):
    """The minimizer is not unique, but the fit is, and so are the multipliers here."""
    A, b = rng.integers(-9, 10, (8, 60)) * 1.0, rng.standard_normal((8, 2))
    C, weights = rng.integers(-9, 10, (3, 60)) * 1.0, None
    if kind != "plain":
        A[-1], C[0], C[1] = A[0] + A[1], A[2] - A[3], A[4]
    if kind == "weights":
        weights = rng.permutation(8) * 1.0
    if kind == "tiny entries":
        C[0] = np.eye(60)[0] * 1e20 + A[2]
        C[1] = np.eye(60)[0] * 1e20 + A[3]
    options = {"eq": (C[:2], [0, 0]), "ineq": (C[2:], [-5]), "weights": weights}
    sol = lsq.lstsq(A, b, **options)
    assert sol._route == "column basis" or kind == "tiny entries"
    force("active set")
    whole = lsq.lstsq(A, b, **options)
    assert sol.rank == whole.rank
    np.testing.assert_allclose(sol.rss, whole.rss, rtol=1e-13, atol=1e-25)
    assert (abs(C[:2] @ sol.x) <= 1e-14 * abs(C[:2]) @ abs(sol.x)).all()
    assert (C[2] @ sol.x <= -5 + 1e-13).all()
    if kind == "dependent":
        np.testing.assert_allclose(sol.multipliers.eq, whole.multipliers.eq, rtol=1e-13)


def test_a_row_that_is_a_rounded_sum_of_others_keeps_the_small_system(rng):
    A = rng.standard_normal((4, 20_000))
    A[3] = A[0] + A[1]
    x = A[:3].T @ [1.0, -2, 3]
    sol = lsq.lstsq(A, A @ x)
    assert (sol.rank, sol._route) == (3, "dual")
    assert np.linalg.norm(sol.x - x) <= 1e-14 * np.linalg.norm(x)


def test_the_pseudoinverse_with_no_gap():
    A = np.exp(-np.linspace(10, 320, 60)[:, None] / np.geomspace(10, 2000, 150))
    P, columns = lsq.pinv(A), lsq.lstsq(A, np.eye(60))
    assert columns.method == "truncated-svd"
    assert np.linalg.norm(P - columns.x) <= 1e-13 * np.linalg.norm(P)


def test_rows_that_barely_have_full_rank_keep_the_small_system(kernels, rng):
    """No bound shows the rank of the columns here, so it is counted."""
    A = np.exp(-np.linspace(10, 320, 15)[:, None] / np.geomspace(10, 2000, 120))
    b = rng.standard_normal(15)
    sol = lsq.lstsq(A, b)
    oracle.check(sol, oracle.lstsq(A, b))
    assert (sol.rank, sol._route) == (15, "dual")
