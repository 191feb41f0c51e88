"""Penalty matrices, curvature and GCV in the models, and polynomials under ridge or constraints."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import minimize

import lsqcore as lsq

import oracle


@pytest.fixture
def model(rng):
    X = rng.normal(size=(40, 5))
    return X, 3 + X @ np.sin(np.arange(5)) + rng.normal(size=40), lsq.difference(5)


def score(fit):
    return fit.rss / fit.df_resid**2


def test_statistics(model, route, rng):
    (X, y, L), w = model, rng.uniform(0.5, 2, 40)
    A, P = np.c_[np.ones(40), X], np.c_[np.zeros(4), L.toarray()]
    G = A.T * w @ A
    H = np.linalg.inv(G + 7 * P.T @ P)
    options = {"weights": w, "ridge": 7, "penalty": L}
    for fit in lsq.regress(X, y, **options), lsq.regress(X, y, bounds=(-9, 9), **options):
        assert_allclose(fit.params, H @ (A.T * w) @ y, 1e-13)
        assert_allclose(fit.rss, w @ fit.residuals(X, y) ** 2, 1e-13)
        assert_allclose([fit.edf, fit.leverage(X, weights=w).sum()], np.trace(H @ G), 1e-13)
        assert_allclose(fit.cov, fit.sigma**2 * H @ G @ H, 1e-11)
        assert fit.ridge == 7
    with pytest.raises(ValueError, match="under ridge"):
        fit.conf_int()
    assert str(fit.summary())


@pytest.mark.parametrize("ridge", [2.0, "gcv"])
@pytest.mark.parametrize("penalized", [False, True])
def test_one_answer(model, ridge, penalized):
    X, y, L = model
    options = {"ridge": ridge, "penalty": L if penalized else None}
    fit, data = lsq.regress(X, y, **options), dict(zip("abcde", X.T, strict=True)) | {"y": y}
    padded = np.c_[np.zeros(4 if penalized else 5), L.toarray() if penalized else np.eye(5)]
    sol = lsq.lstsq(np.c_[np.ones(40), X], y, ridge=ridge, penalty=padded)
    tolerance = 1e-10 if ridge == "gcv" else 1e-13
    assert_allclose([*sol.x, sol.ridge, sol.edf], [*fit.params, fit.ridge, fit.edf], tolerance)
    for other in [
        lsq.Gram().update(X, y).regress(**options),
        lsq.regress(da.from_array(X, (9, 5)), da.from_array(y, 9), **options),
        lsq.formula("y ~ a + b + c + d + e", data, **options),
        pickle.loads(pickle.dumps(fit)),
    ]:
        for name in "params", "stderr", "r2", "ridge", "edf":
            assert_allclose(getattr(other, name), getattr(fit, name), tolerance)
    Y = np.c_[y[::-1], y]
    both = lsq.regress(X, Y, **options)
    assert_allclose(both.params[:, 1], fit.params, tolerance)
    assert_allclose(np.ravel(both.ridge)[-1], fit.ridge, tolerance)
    X2, Y2 = np.vstack([X[::-1], X]), np.vstack([Y, Y])
    for fits in (
        lsq.rolling(X2, Y2, 40, **options),
        lsq.grouped(X2, Y2, np.arange(80) // 40, **options),
    ):
        assert_allclose(fits.params[-1], both.params, tolerance)
        assert_allclose(fits.stderr[-1], both.stderr, max(tolerance, 1e-10))
    signs = np.where(y > 3, 1, -1)
    assert_allclose(
        lsq.classify(X, signs, **options).decision_function(X).ravel(),
        lsq.regress(X, signs, **options).predict(X),
        1e-7,
    )


@pytest.mark.parametrize("ridge", [1e-9, 3.0, 1e13])
@pytest.mark.parametrize("scale", [1, 1e-200])
def test_windows(model, kernels, ridge, scale):
    X, y, L = model
    X, y = X * scale, np.c_[y, X.sum(axis=1) + 1e-13 * y]
    X[:20, 2] = 0
    options = {"ridge": ridge, "penalty": L * scale}
    fits = lsq.rolling(X, y, 12, **options)
    for t in range(11, 40):
        fit = lsq.regress(X[t - 11 : t + 1], y[t - 11 : t + 1], **options)
        assert_allclose(fits.params[t], fit.params, 1e-13, 1e-16)
        for name in "stderr", "sigma", "r2":
            assert_allclose(getattr(fits, name)[t], getattr(fit, name), 1e-9)


def test_identity_is_the_plain_ridge(model):
    X, y, _ = model
    fits = [lsq.regress(X, y, ridge=3, penalty=L, cov_type="hc3") for L in (None, np.eye(5))]
    assert_allclose(fits[0].stderr, fits[1].stderr, 1e-13)


def test_validation(model):
    X, y, L = model
    for ridge in 2.0, "gcv":
        found = lsq.cross_validate(X, y, 4, ridge=ridge, penalty=L)
        fit = lsq.regress(X[10:], y[10:], ridge=ridge, penalty=L)
        assert_allclose(found.params[0], fit.params, 1e-7)
        assert_allclose(found.train_rms[0], fit.rms, 1e-7)
    quick, plain = (lsq.cross_validate(X, y, f, ridge=2, penalty=L) for f in ("loo", 40))
    for name in "params", "train_rms", "test_rms":
        assert_allclose(getattr(quick, name), getattr(plain, name), 1e-11)
    ridges = [0, 0.1, 3, 100, 1e7]
    quick, plain = (lsq.select(X, y, ridge=ridges, penalty=L, folds=f) for f in ("loo", 40))
    assert_allclose(quick.rms, plain.rms, 1e-10)
    assert quick.fit.ridge == quick.best
    bases = [lsq.Spline(df=5), lsq.Spline(df=8)]
    assert lsq.select(X[:, 1], y, basis=bases, ridge="gcv", penalty="curvature").fit.ridge > 0


def test_curvature_gives_the_smoothing_spline(rng):
    x = np.sort(rng.uniform(0, 6, 30))
    y, basis = np.sin(x) + 0.2 * rng.normal(size=30), lsq.Spline(x[1:-1], domain=x[[0, -1]])
    expected, options = make_smoothing_spline(x, y, lam=0.3)(x), {"penalty": "curvature"}
    for fit in [
        lsq.regress(x, y, basis=basis, ridge=0.3, **options),
        lsq.Gram(basis).update(x, y).regress(ridge=0.3, **options),
    ]:
        assert_allclose(fit.predict(x), expected, atol=1e-9)
    scores = [score(lsq.regress(x, y, basis=basis, ridge=r, **options)) for r in np.logspace(-4, 4)]
    assert score(lsq.regress(x, y, basis=basis, ridge="gcv", **options)) <= min(scores)


def test_a_ridge_for_each_term(rng):
    X = rng.uniform(0, 1, (300, 3))
    y = np.sin(12 * X[:, 0]) + 2 * X[:, 1] ** 2 + X[:, 2] + 0.2 * rng.normal(size=300)
    basis = lsq.Spline(df=14).on(0, 1) + lsq.Polynomial(2).on(2)

    def fit_at(ridge):
        return lsq.regress(X, y, basis=basis, ridge=ridge, penalty="curvature")

    fit = fit_at("gcv")
    assert fit.ridge[0] * 30 < fit.ridge[1]
    assert_allclose(fit_at(list(fit.ridge)).params, fit.params, 1e-13)
    assert_allclose(fit_at([0.1, 0.1]).params, fit_at(0.1).params, 1e-13)
    search = minimize(lambda logs: score(fit_at(np.exp(logs))), [-6, -3], method="Nelder-Mead")
    assert score(fit) <= search.fun * (1 + 1e-8)

    knots = np.linspace(0, 1, 9)[1:-1].tolist()
    data = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y}
    spec = f"y ~ bs(a, knots={knots}) + c + bs(b, knots={knots},degree=2)"
    basis = lsq.Spline(knots).on(0) + lsq.Linear().on(2) + lsq.Spline(knots, 2).on(1)
    for ridge in [1e-4, 0.1], "gcv":
        fit = lsq.formula(spec, data, ridge=ridge, penalty="curvature")
        assert_allclose(
            pickle.loads(pickle.dumps(fit)).predict(data), fit_at(ridge).predict(X), 1e-6
        )
    for term in "cr(a, df=5)", "bs(a, df=5):c":
        with pytest.raises(ValueError, match="not supported for the term"):
            lsq.formula(f"y ~ bs(b, df=5) + {term}", data, ridge=1, penalty="curvature")


def test_refusals(model):
    X, y, L = model
    spline = {"basis": lsq.Spline(df=4), "penalty": "curvature"}
    for options, message in [
        ({"penalty": L}, "needs a ridge"),
        (spline, "needs a ridge"),
        (spline | {"ridge": [1, 2]}, "each of the 5 curvature penalties"),
        ({"ridge": 1, "penalty": "curvature"}, "needs a smooth term"),
        ({"ridge": 1, "penalty": "slope"}, "must be one of 'curvature'"),
        ({"ridge": 1, "penalty": np.eye(6)}, r"shape \(p, 5\)"),
        ({"ridge": "gcv", "bounds": (0, 1)}, "not supported with constraints"),
    ]:
        with pytest.raises(ValueError, match=message):
            lsq.regress(X, y, **options)
    with pytest.raises(ValueError, match="not supported with ridge='gcv'"):
        lsq.cross_validate(X, y, "loo", ridge="gcv")
    with pytest.raises(ValueError, match="needs a ridge"):
        lsq.select(X, y, basis=[None], penalty=L)


def exact_ridge(x, y, degree, ridge):
    A = np.column_stack([oracle.rational(np.ones(len(x))), oracle.powers(x, degree)])
    return A, oracle.lstsq(A, y, ridge=[0] + [ridge] * degree)


@pytest.mark.parametrize("ridge", [1e-6, 1e4])
@pytest.mark.parametrize(
    ("degree", "origin", "step"),
    [(3, 1.76e9, 2), (3, 1950, 0.5), (5, 1950, 0.5), (5, 0, 1e-6), (5, 1, 1e-5)],
)
def test_polynomials_under_ridge(degree, ridge, origin, step):
    k = np.arange(120)
    x, y = origin + step * k, 20 + (k / 40) ** 3
    A, exact = exact_ridge(x, y, degree, ridge)
    basis = lsq.Polynomial(degree, x[[0, -1]])
    for fit in (
        lsq.regress(x, y, basis=basis, ridge=ridge),
        lsq.Gram(basis).update(x, y).regress(ridge=ridge),
    ):
        assert_allclose(fit.predict(x), (A @ exact.x).astype(float), 1e-12)
        assert exact.digits(fit.params) >= 13


def test_a_ridge_that_no_basis_can_hold_is_reported():
    k = np.arange(120)
    with pytest.warns(lsq.RankWarning):
        lsq.regress(1.76e9 + 2 * k, (k / 40) ** 3, basis=lsq.Polynomial(5), ridge=1e4)


def test_leaving_one_out_of_a_polynomial_in_timestamps():
    k = np.arange(120)
    x, y, errors = 1.76e9 + 2 * k, 20 + (k / 40) ** 3, []
    for i in k:
        coefficients = exact_ridge(np.delete(x, i), np.delete(y, i), 3, 1e-6)[1].x
        errors.append(float(np.polyval(coefficients[::-1], int(x[i]))) - y[i])
    expected, options = np.sqrt(np.mean(np.square(errors))), {"basis": lsq.Polynomial(3)}
    assert expected == pytest.approx(0.53, abs=0.005)
    for folds in "loo", 120:
        assert lsq.cross_validate(x, y, folds, ridge=1e-6, **options).rms == pytest.approx(
            expected, 1e-9
        )
    assert lsq.select(x, y, ridge=[1e-7, 1e-6], folds="loo", **options).rms[1] == pytest.approx(
        expected, 1e-9
    )


@pytest.mark.parametrize("first", [1950, 2000, 2015])
def test_slack_bounds_change_nothing(rng, first):
    x = np.linspace(first, 2024, 75)
    y, basis = np.sin(np.linspace(0, 6, 75)) + 0.1 * rng.normal(size=75), lsq.Polynomial(5)
    free, bounded = (lsq.cross_validate(x, y, basis=basis, bounds=b) for b in (None, (-1e20, 1e20)))
    assert_allclose(bounded.test_rms, free.test_rms, 1e-11)
    free, bounded = (lsq.regress(x, y, basis=basis, bounds=b) for b in (None, (-1e20, 1e20)))
    assert_allclose(bounded.params, free.params, 1e-13)
    assert_allclose(bounded.stderr, free.stderr, 1e-11)


@pytest.mark.parametrize("first", [0, 1950, 2020])
@pytest.mark.parametrize("limits", [(0, np.inf), ([-np.inf] * 4 + [0], [np.inf] * 4 + [0])])
def test_active_bounds_on_the_powers(rng, first, limits):
    x = np.linspace(first, 2024, 30)
    y = np.exp(np.linspace(0, 2, 30)) + 0.1 * rng.normal(size=30)
    fit = lsq.regress(x, y, basis=lsq.Polynomial(5), bounds=limits)
    A = np.column_stack([oracle.rational(np.ones(30)), oracle.powers(x, 5)])
    lower, upper = (np.broadcast_to(end, 5) for end in limits)
    exact = oracle.constrained(A, y, (np.r_[-np.inf, lower], np.r_[np.inf, upper]))
    assert ((lower <= fit.coef) & (fit.coef <= upper)).all()
    assert_allclose(fit.predict(x), (A @ exact.x).astype(float), 1e-12)
