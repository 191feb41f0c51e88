import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import lsqcore as lsq

import oracle


@pytest.mark.parametrize("ends", [(0, 1), (1980, 2025), (-1e-9, 3e-9)])
@pytest.mark.parametrize("intercept", [True, False])
def test_degree_twenty(kernels, rng, ends, intercept):
    x, y = np.linspace(*ends, 46).astype(np.float32), rng.standard_normal(46)
    fit = lsq.regress(x, y, basis=lsq.Polynomial(20), intercept=intercept)
    A = np.column_stack([oracle.rational(x) ** k for k in range(1 - intercept, 21)])
    exact = oracle.lstsq(A, y).x
    assert_allclose(fit.params, exact.astype(float), 1e-14)
    assert_allclose(fit.predict(x), (A @ exact).astype(float), 1e-14)


@pytest.mark.parametrize(
    ("x", "degree"),
    [
        (np.arange(1980, 2026), 3),
        (np.arange(0, 60_000, 1500, dtype=np.int32), 2),
        (1_760_000_000_000_000_001 + 86_400_000_000_007 * np.arange(40), 2),
        (np.geomspace(1, 1e6, 40), 5),
    ],
)
def test_polynomial_inference(rng, x, degree):
    y = rng.standard_normal(len(x))
    oracle.check_fit(
        lsq.regress(x, y, basis=lsq.Polynomial(degree)), oracle.regress(oracle.powers(x, degree), y)
    )


def test_ridge_and_constraints_are_on_the_powers(rng):
    x, y = rng.uniform(1, 3, (2, 30))
    A = np.column_stack([oracle.rational(x) ** 0, oracle.powers(x, 3)])
    fit = lsq.regress(x, y, basis=lsq.Polynomial(3), ridge=0.01)
    assert oracle.lstsq(A, y, ridge=[0, 0.01, 0.01, 0.01]).digits(fit.params) > 15
    fit = lsq.regress(x, y, basis=lsq.Polynomial(3), bounds=(0, None))
    assert oracle.constrained(A, y, ([-np.inf, 0, 0, 0], np.inf)).digits(fit.params) > 15


@pytest.mark.parametrize(("x", "params"), [([0] * 4, [3, 0, 0]), ([1, 1, 2, 2], [0.3, 0.3, 0.9])])
def test_too_few_distinct_points(x, params):
    with pytest.warns(lsq.RankWarning, match=r"x\^2"):
        fit = lsq.regress(x, [1, 2, 3, 6], basis=lsq.Polynomial(2))
    assert fit.rank == len(set(x))
    assert_allclose(fit.params, params, 1e-15)


def explicit(basis, x, intercept):
    match basis:
        case lsq.PiecewiseLinear():
            return np.column_stack([x, np.maximum(x[:, None] - basis.knots, 0)])
        case lsq.Fourier():
            angles = 2 * np.pi * x[:, None] * np.arange(1, basis.harmonics + 1) / basis.period
            return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(x), -1)
        case lsq.Spline():
            ends = np.ones(basis.degree + 1)
            knots = np.concatenate([0 * ends, basis.knots, ends])
            return BSpline.design_matrix(x, knots, basis.degree, extrapolate=True).toarray()[
                :, intercept:
            ]
    return np.column_stack([np.sin(x), np.exp(x), x**2])


@pytest.mark.parametrize(
    "basis",
    [
        lsq.PiecewiseLinear([0.3, 0.6]),
        lsq.Fourier(0.7, 3),
        lsq.Spline([], 1),
        lsq.Spline([0.5], 0),
        lsq.Spline([0.2, 0.5, 0.5]),
        lsq.Spline(np.linspace(0, 1, 32)[1:-1]),
        lsq.Spline([0.4], 9),
        lsq.Functions(np.sin, lambda x: np.column_stack([np.exp(x), x**2])),
    ],
    ids=lambda basis: repr(basis)[:40],
)
@pytest.mark.parametrize("m", [300, 70_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_bases_equal_their_matrices(kernels, rng, basis, m, intercept):
    x = rng.permutation(np.linspace(0, 1, m))
    y, w, new = (
        np.sin(9 * x) + rng.standard_normal(m),
        rng.integers(1, 4, m),
        np.linspace(-0.1, 1.1, 13),
    )
    fit = lsq.regress(x, y, basis=basis, intercept=intercept, weights=w)
    plain = lsq.regress(explicit(basis, x, intercept), y, intercept=intercept, weights=w)
    assert_allclose([fit.params, fit.stderr], [plain.params, plain.stderr], 1e-8, 1e-11)
    assert_allclose(fit.interval(new), plain.interval(explicit(basis, new, intercept)), 1e-8)


@pytest.mark.parametrize("m", [400, 100_000])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_several_sparse_terms(rng, m, scale):
    X = {"g": rng.choice(list("abc"), m), "x": rng.uniform(0, 1, m), "h": rng.integers(0, 20, m)}
    X["x"][:2], X["u"] = (0, 1), rng.standard_normal(m) * scale
    spline, Y = lsq.Spline([0.5]), rng.standard_normal((m, 2))
    fit = lsq.regress(
        X,
        Y,
        basis=lsq.OneHot().on("g") + lsq.Linear().on("u") + spline.on("x") + lsq.OneHot().on("h"),
    )
    A = np.column_stack(
        [X["g"] == "b", X["g"] == "c", X["u"], explicit(spline, X["x"], 1), np.eye(20)[X["h"], 1:]]
    )
    plain = lsq.regress(A, Y)
    assert fit.names[:5] == ("intercept", "g[b]", "g[c]", "u", "B1(x)")
    assert_allclose([fit.params, fit.stderr], [plain.params, plain.stderr], 1e-9)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(X), plain.predict(A), atol=1e-13)


def test_many_levels(rng):
    g, y = np.arange(30_000) % 1500, rng.standard_normal(30_000)
    fit = lsq.regress(g, y, basis=lsq.OneHot(), intercept=False)
    assert_allclose(fit.params, y.reshape(-1, 1500).mean(axis=0), atol=1e-15)


def test_sparse_inputs(rng):
    X, y = (
        scipy.sparse.coo_array(np.maximum(rng.random((500, 30)) - 0.95, 0)),
        rng.standard_normal(500),
    )
    for basis in (
        None,
        lsq.Linear().on([1, 2]) + lsq.Polynomial(2).on(5) + lsq.Fourier(3, 1).on(7),
    ):
        fit, dense = lsq.regress(X, y, basis=basis), lsq.regress(X.toarray(), y, basis=basis)
        assert_allclose([fit.params, fit.stderr], [dense.params, dense.stderr], 1e-14)
        assert_allclose(fit.predict(X), dense.predict(X.toarray()), 1e-14)


@pytest.mark.parametrize(("x", "period"), [(10**15 + np.arange(48), 4), (0.1 * np.arange(48), 0.4)])
def test_the_nyquist_sine_is_zero(x, period):
    with pytest.warns(lsq.RankWarning, match=r"dependent: sin2\(x\)$"):
        fit = lsq.regress(x, np.tile([4, 1, 0, -1], 12), basis=lsq.Fourier(period, 2))
    assert fit.params.tolist() == pytest.approx([1, 2, 1, 1, 0], abs=1e-15)


def test_hinges_are_exact(rng):
    x, y = rng.uniform(0, 1, (2, 30))
    hinge = oracle.rational(x) - oracle.rational(-1e-9 / 3)
    x[0], hinge[0] = -1e-9, 0
    exact = oracle.regress(np.column_stack([oracle.rational(x), hinge]), y)
    oracle.check_fit(lsq.regress(x, y, basis=lsq.PiecewiseLinear(-1e-9 / 3)), exact, 1e-11)


def test_random_features(kernels, rng):
    X = rng.uniform(-1, 1, (3000, 2))
    y, basis = np.hypot(*X.T), lsq.RandomReLU(30, rng)
    model = lsq.regress(X, y, basis=basis, ridge=1e-9)
    assert model.rms < 0.1 * y.std()
    moved = lsq.regress(X * [1e6, 1e-3] + 7, y, basis=basis, ridge=1e-9)
    assert_allclose(moved.predict(X * [1e6, 1e-3] + 7), model.predict(X), 1e-6)
    assert (model.predict(X[5:8]) == model.predict(X)[5:8]).all()


@pytest.mark.parametrize(
    "basis",
    [lsq.Polynomial(12), lsq.Spline(np.linspace(0.1, 0.9, 30)), lsq.Fourier(1, 6)],
    ids=type,
)
def test_a_basis_is_never_built_whole(rng, basis):
    x, y = rng.uniform(0, 1, (2, 1_000_000))
    tracemalloc.start()
    with lsq.threads(2):
        assert lsq.regress(x, y, basis=basis).stderr.all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32e6


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: lsq.Polynomial(-1), ValueError, "degree"),
        (lambda: lsq.Polynomial(2.5), TypeError, "degree"),
        (lambda: lsq.Polynomial(2, (1, 1)), ValueError, "domain"),
        (lambda: lsq.Polynomial(10**7), ValueError, "too large"),
        (lambda: lsq.Spline(5), TypeError, "knots must be a list"),
        (lambda: lsq.Spline([0, 1]), ValueError, "strictly inside the range of x"),
        (lambda: lsq.PiecewiseLinear([np.nan]), ValueError, r"knots\[0\] is NaN"),
        (lambda: lsq.Fourier(0, 1), ValueError, "period"),
        (lambda: lsq.OneHot([1, 1]), ValueError, "distinct"),
        (lambda: lsq.OneHot([0, 1]), ValueError, "unseen level 2.0 in row 2"),
        (lambda: lsq.Functions(np.log), ValueError, r"log\(x\) is -inf in row 0"),
        (lambda: lsq.Functions(lambda x: x - x.mean()), ValueError, "from that row alone"),
        (lambda: lsq.Functions(np.sum), ValueError, "returned shape"),
        (lambda: lsq.Linear().on("z"), ValueError, "no column 'z'"),
        (lambda: lsq.Linear, TypeError, "basis must be"),
    ],
)
def test_errors(make, error, message):
    with pytest.raises(error, match=message):
        lsq.regress(np.arange(9.0), np.ones(9), basis=make())


@pytest.mark.parametrize(
    "basis",
    [
        lsq.Polynomial(2),
        lsq.Polynomial(2, (0, 9)),
        lsq.Spline([4], 0, (0, 9)),
        lsq.PiecewiseLinear(4),
        lsq.Fourier(9, 1),
        lsq.RandomReLU(2, 1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_bad_inputs_are_named(basis, bad):
    x = np.arange(9.0)
    fit, x[3] = lsq.regress(x, x**2, basis=basis, ridge=1.0), bad
    for call in (lambda: lsq.regress(x, np.ones(9), basis=basis), lambda: fit.predict(x)):
        with pytest.raises(ValueError, match=r"X\[3\] is (NaN|-inf)"):
            call()
