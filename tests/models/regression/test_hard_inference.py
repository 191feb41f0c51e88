"""Statistics where float64 cancels, and those that the data cannot support."""

import time
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import lsqcore as lsq

import oracle

M = 48
IDS = np.arange(M) // 4


def bartlett(U, _):
    lags = abs(np.subtract.outer(np.arange(M), np.arange(M)))
    return oracle.cross(U, oracle.cross(np.maximum(1 - lags / 4, 0), U))


def clustered(U, _):
    sums = oracle.cross(IDS[:, None] == np.arange(12), U)
    return oracle.cross(sums, sums) * Fraction(12 * (M - 1), 11 * (M - U.shape[1]))


COVARIANCES = {
    "hc0": ("hc0", lambda U, h: oracle.cross(U, U)),
    "hc2": ("hc2", lambda U, h: oracle.cross(U, U / (1 - h)[:, None])),
    "hc3": ("hc3", lambda U, h: oracle.cross(U, U / (1 - h)[:, None] ** 2)),
    "hac": (lsq.HAC(3), bartlett),
    "cluster": (lsq.Cluster(IDS), clustered),
}


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize("noisy", [0, 1, 2])
def test_a_quiet_group_beside_a_noisy_one(kernels, rng, name, noisy):
    groups, (cov_type, meat) = np.arange(M) // 16, COVARIANCES[name]
    y, w = rng.standard_normal(M) * np.where(groups == noisy, 1e9, 1), rng.uniform(1, 2, M)
    dummies = np.eye(3)[groups]
    fit = lsq.regress(dummies[:, 1:], y, weights=w, cov_type=cov_type)
    oracle.check_fit(fit, oracle.regress(dummies[:, 1:], y, w, meat=meat), 1e-10)
    means = oracle.regress(dummies, y, w, intercept=False, meat=meat)
    assert_allclose(fit.contrast(np.c_[[1, 1, 1], np.eye(3)[:, 1:]]).stderr, means.stderr, 1e-10)
    low, high = fit.interval(np.eye(3)[:, 1:], kind="mean")
    assert_allclose((high - low) / means.stderr, (high - low)[0] / means.stderr[0], 1e-10)
    turned = lsq.regress(dummies[:, :2], y, weights=w, cov_type=cov_type)
    assert fit.fvalue == pytest.approx(turned.fvalue, rel=1e-10)


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize("outlier", [99_999_999, -1e10])
def test_a_row_of_leverage_near_one(rng, name, outlier):
    (x, y), (cov_type, meat) = rng.standard_normal((2, M)), COVARIANCES[name]
    x[7] = outlier
    fit, exact = lsq.regress(x, y, cov_type=cov_type), oracle.regress(x, y, meat=meat)
    oracle.check_fit(fit, exact, 1e-10)


def test_what_rests_on_one_row_has_no_error(rng):
    x, y = rng.standard_normal((2, M))
    fit = lsq.regress(np.c_[x, np.arange(M) == 0], y, cov_type="hc3")
    rest = oracle.regress(x[1:], y[1:], meat=COVARIANCES["hc3"][1])
    assert_allclose(fit.stderr, [*rest.stderr, np.nan], 1e-13)
    assert np.isnan(fit.cov).sum() == 5
    assert np.isnan(fit.fvalue)


def test_a_variance_beyond_double_double_is_nan(rng):
    noisy = np.arange(M) % 2
    fit = lsq.regress(noisy, rng.standard_normal(M) * 1e20**noisy, cov_type="hc0")
    assert np.isnan(fit.stderr).tolist() == [True, False]


def test_too_few_clusters_and_too_many_lags(rng):
    treated, after, y = np.arange(200) % 2, np.arange(200) // 100, rng.standard_normal(200)
    X = np.c_[treated, after, treated * after]
    with pytest.raises(ValueError, match="at least 3 clusters"):
        lsq.regress(X, y, cov_type=lsq.Cluster(treated))
    with pytest.raises(ValueError, match="fits each cluster by itself"):
        lsq.regress(X, y, cov_type=lsq.Cluster(2 * treated + after))
    for lags in (200, 10**4, 10**9):
        with pytest.raises(ValueError, match="more rows than lags"):
            lsq.regress(X, y, cov_type=lsq.HAC(lags))


def test_lost_rank_is_always_reported(rng):
    x = np.append(np.linspace(0, 1, 200), 9999)
    with pytest.warns(lsq.RankWarning, match=r"x\^6"):
        fit = lsq.regress(x, np.sin(3 * x) + rng.normal(0, 0.1, 201), basis=lsq.Polynomial(6))
    assert fit.rank < 7
    assert np.isnan(fit.stderr[-1])


def test_functions_that_share_a_name(rng):
    x, y = rng.uniform(-3, 3, (2, 50))
    bells = [norm(centre, 1).pdf for centre in (-2, 0, 2)]
    basis, exact = lsq.Functions(*bells), oracle.regress(np.c_[*(f(x) for f in bells)], y)
    oracle.check_fit(lsq.Gram(basis).update(x, y).regress(), exact)
    assert lsq.regress(x, y, basis=basis).names[1:] == ("pdf0(x)", "pdf1(x)", "pdf2(x)")
    chosen = lsq.select(x, y, basis=[basis + lsq.Linear(), basis])
    assert chosen.rms[1] == pytest.approx(lsq.cross_validate(x, y, basis=basis).rms, rel=1e-13)
    with pytest.raises(ValueError, match="from that row alone"):
        lsq.regress(np.sort(x), y, basis=lsq.Functions(lambda x: x - x.min()))


@pytest.mark.parametrize("cov_type", ["classical", "hc1"])
def test_columns_that_span_a_constant_are_centred(rng, cov_type):
    data = {"a": np.arange(M) % 3, "x": rng.standard_normal(M), "y": rng.normal(1e9, 1, M)}
    usual = lsq.formula("y ~ C(a) + x", data, cov_type=cov_type)
    X, basis = np.c_[np.eye(3)[data["a"]], data["x"]], lsq.OneHot(range(3)).on("a")
    basis += lsq.Linear().on("x")
    fits = [
        lsq.formula("y ~ 0 + C(a) + x", data, cov_type=cov_type),
        lsq.regress(data, data["y"], basis=basis, intercept=False, cov_type=cov_type),
        lsq.regress(
            np.c_[np.full(M, 0.1), X[:, 1:]], data["y"], intercept=False, cov_type=cov_type
        ),
    ]
    if cov_type == "classical":
        fits.append(lsq.Gram(basis).update(data, data["y"]).regress(intercept=False))
    for fit in fits:
        for name in ("r2", "r2_adj", "fvalue"):
            assert getattr(fit, name) == pytest.approx(getattr(usual, name), rel=1e-9)
        assert "uncentred" not in fit.summary()
    assert lsq.rolling(X, data["y"], M, intercept=False).r2[-1] == pytest.approx(usual.r2, 1e-10)
    assert "uncentred" in lsq.formula("y ~ 0 + x", data).summary()


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
def test_a_response_with_too_few_rows_is_nan(rng, cov_type):
    x, Y = rng.standard_normal(20), rng.standard_normal((20, 4))
    Y[:, 0] = Y[1:, 1] = Y[2:, 2] = np.nan
    fit, alone = (lsq.regress(x, y, missing="drop", cov_type=cov_type) for y in (Y, Y[:, 3]))
    assert fit.n.tolist() == [0, 0, 2, 20]
    assert np.isnan(fit.params).all(axis=0).tolist() == [True, True, False, False]
    assert_allclose(fit.pvalues, np.c_[np.full((2, 3), np.nan), alone.pvalues], 1e-12)
    assert np.isnan(fit.predict([0])).tolist() == [[True, True, False, False]]
    assert "fit of y0" in fit.summary()
    with pytest.raises(ValueError, match="too few rows"):
        lsq.regress(x, Y[:, :2], missing="drop")


@pytest.mark.parametrize("size", [1e-3, 1e-9, 1e-20])
def test_errors_under_a_ridge_that_dwarfs_the_data(kernels, rng, size):
    X, y = rng.standard_normal((20, 2)) * [size, 1], rng.standard_normal(20)
    A = np.c_[np.ones(20), X]
    G = oracle.cross(A, A)
    hat = oracle.solve(G + np.diag([0, 1, 1]), oracle.rational(A.T))[0]
    unit = np.sqrt((hat**2).sum(axis=1).astype(float))
    fit = lsq.regress(X, y, ridge=1)
    assert_allclose(fit.stderr, fit.sigma * unit, 1e-12)
    for fits in (lsq.rolling(X, y, 20, ridge=1), lsq.grouped(X, y, [0] * 20, ridge=1)):
        assert_allclose(fits.stderr[-1], fit.stderr, 1e-11)


@pytest.mark.parametrize("window", [7, 40, None])
@pytest.mark.parametrize("step", [0, 10**9])
def test_jitter_on_timestamps(kernels, rng, window, step):
    i = np.arange(120)
    t = 1_760_000_000 * 10**9 + step * i + np.rint(rng.normal(0, 10, 120)).astype(int)
    fits = lsq.rolling(i, t, window)
    for end in (40, 61, 119):
        rows = slice(end + 1 - (window or end + 1), end + 1)
        exact = oracle.regress(i[rows], t[rows])
        found = [*fits.stderr[end], fits.sigma[end], fits.r2[end]]
        assert_allclose(found, [*exact.stderr, exact.sigma, exact.r2], 1e-10)
        assert fits.residuals(i, t)[end] == pytest.approx(exact.residuals[-1], abs=1e-9)
    groups, exact = lsq.grouped(i, t, i % 3), oracle.regress(i[::3], t[::3])
    assert_allclose([*groups.stderr[0], groups.sigma[0]], [*exact.stderr, exact.sigma], 1e-10)
    assert_allclose(groups.residuals(i, t, i % 3)[::3], exact.residuals, atol=1e-9)


@pytest.mark.parametrize("ridge", [0, 1e-30])
def test_the_drift_of_a_clock(rng, ridge):
    t = 1_760_000_000 * 10**9 + 10**6 * np.arange(10)
    u = t + rng.integers(-5, 6, 10)
    fits, exact = lsq.rolling(t, u, 6, ridge=ridge), oracle.regress(t[4:], u[4:])
    assert_allclose(fits.params[-1], exact.params, 1e-5)  # κ is 1e12, and the intercept cancels.
    assert fits.residuals(t, u)[-1] == pytest.approx(exact.residuals[-1], abs=1e-9)


@pytest.mark.parametrize("kind", ["exact", "steps", "clock"])
def test_windows_in_doubt_are_not_fitted_one_by_one(monkeypatch, rng, kind):
    monkeypatch.delattr("lsqcore._models.local.batches.fit_sample")
    x = rng.integers(0, 10**6, 2000) if kind != "clock" else 1.76e12 + 10 * np.arange(2000)
    y = {"exact": 3 + 2 * x, "steps": 0.1 * (np.arange(2000) // 70), "clock": rng.random(2000)}
    sigma = lsq.rolling(x, y[kind], 30).sigma[-1]
    assert sigma == pytest.approx(lsq.regress(x[-30:], y[kind][-30:]).sigma, rel=1e-10, abs=0)


def test_white_noise_has_order_zero(rng):
    z = rng.standard_normal(500)
    for intercept in (True, False):
        fit = lsq.autoregress(z, 4, criterion="bic", intercept=intercept)
        assert (fit.order, fit.lags) == (0, ())
        assert fit.forecast(1) == pytest.approx(intercept * z.mean())


@pytest.mark.parametrize(
    "call",
    [
        lambda: lsq.threads(10**9),
        lambda: lsq.regress(np.eye(3, 5000), [1, 2, 3], basis=lsq.Polynomial(5000)),
        lambda: lsq.regress(np.eye(3, 5000), [1, 2, 3], basis=lsq.Fourier(1, 5000)),
        lambda: lsq.rolling([1, 2], [1, 2], 10**30),
        lambda: lsq.grouped([1, 2], [1, 2], [0, 0], min_periods=10**30),
        lambda: lsq.autoregress([1, 2, 3], [10**30]),
        lambda: lsq.trend([1, 2, 3]).forecast(10**12),
        lambda: lsq.OneHot(range(10**9)),
    ],
)
def test_absurd_sizes_are_refused_at_once(call):
    start = time.process_time()
    with pytest.raises((ValueError, MemoryError), match=r"too large|at most"):
        call()
    assert time.process_time() - start < 2


@pytest.mark.parametrize("n", [1, 4, 10, 18])
@pytest.mark.parametrize("lags", [1, 6, 7, 8, 37])
def test_sums_of_scores_in_any_shape(kernels, rng, n, lags):
    X, Y = rng.standard_normal((101, n)), rng.standard_normal((101, 2))
    A, ids = np.c_[np.ones(101), X], rng.permutation(101) % (lags + 3)
    gaps, count = abs(np.subtract.outer(np.arange(101), np.arange(101))), lags + 3
    correction = count / (count - 1) * 100 / (100 - n)
    inverse = np.linalg.pinv(A)
    for cov_type, kernel in [
        (lsq.HAC(lags), np.maximum(1 - gaps / (lags + 1), 0)),
        (lsq.Cluster(ids), correction * np.equal.outer(ids, ids)),
    ]:
        fit = lsq.regress(X, Y, cov_type=cov_type)
        for c, r in enumerate((Y - A @ inverse @ Y).T):
            expected = np.sqrt(np.diag(inverse * r @ kernel @ (inverse * r).T))
            assert_allclose(fit.stderr[:, c], expected, 1e-11)


def test_more_restrictions_than_one_block(kernels, rng):
    X, y = rng.standard_normal((200, 70)), rng.standard_normal(200)
    fit = lsq.regress(X, y)
    R = np.c_[np.zeros(70), rng.standard_normal((70, 70))]
    assert fit.test(R).statistic == pytest.approx(fit.fvalue, rel=1e-12)


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64])
def test_responses_with_their_own_gaps_as_one_by_one(rng, kind):
    X, Y = (9 * rng.standard_normal((20, 2))).astype(kind), rng.standard_normal((20, 30))
    Y[rng.random(Y.shape) < 0.05], Y[2:, 5] = np.nan, np.nan
    fit = lsq.regress(X, Y, missing="drop")
    assert np.isnan(fit.params[:, 5]).all()
    for c in np.delete(np.arange(30), 5):
        known = ~np.isnan(Y[:, c])
        alone = lsq.regress(X[known], Y[known, c])
        assert_allclose([fit.params[:, c], fit.stderr[:, c]], [alone.params, alone.stderr], 1e-14)
        assert fit.n[c] == known.sum()


@pytest.mark.parametrize("penalty", [None, np.eye(60)])
def test_errors_of_nearly_equal_columns_under_ridge(rng, penalty):
    """The ridge brings κ below 100, but the variances are what is left of much larger terms."""
    X = rng.standard_normal((8000, 1)) + 1e-7 * rng.standard_normal((8000, 60))
    y, w = rng.standard_normal(8000), rng.uniform(1, 2, 8000)
    fit = lsq.regress(X, y, weights=w, ridge=100.0, penalty=penalty)
    robust = lsq.regress(X, y, weights=w, ridge=100.0, cov_type="hc0")  # It has a precise summary.
    (part,) = robust._parts
    part.meats = None
    assert_allclose(fit.stderr, part.stderr()[:, 0], 1e-11)
