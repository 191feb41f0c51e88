"""Inference against statsmodels on easy data, exact arithmetic on hard data, and simulation."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._core import limits

import oracle
from problems import spectrum

IDS = np.arange(60) % 7
COVARIANCES = {
    "classical": ("classical", {}),
    "known": ("known", {"cov_type": "fixed scale", "use_t": False}),
    **{f"hc{i}": (f"hc{i}", {"cov_type": f"HC{i}", "use_t": True}) for i in range(4)},
    "hac": (lsq.HAC(3), {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}, "use_t": True}),
    "cluster": (
        lsq.Cluster(IDS),
        {"cov_type": "cluster", "cov_kwds": {"groups": IDS}, "use_t": True},
    ),
}


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_against_statsmodels(rng, monkeypatch, name, weighted, intercept):
    monkeypatch.setattr(limits, "BUILT_CHUNK_BYTES", 1)
    monkeypatch.setattr(limits, "BLOCK_ROWS", 7)
    X, w = rng.standard_normal((60, 3)), rng.uniform(0.5, 2, 60) if weighted else None
    y, (cov_type, theirs) = X @ [1, 0, 0.2] + rng.standard_normal(60), COVARIANCES[name]
    A = sm.add_constant(X) if intercept else X
    peer = sm.WLS(y, A, 1.0 if w is None else w).fit(**theirs)
    fit = lsq.regress(X, y, weights=w, intercept=intercept, cov_type=cov_type)
    pairs = {"stderr": "bse", "rss": "ssr", "r2": "rsquared", "r2_adj": "rsquared_adj", "n": "nobs"}
    for ours in [*pairs, "params", "tvalues", "pvalues", "aic", "bic", "df_resid", "fvalue"]:
        assert_allclose(
            getattr(fit, ours), getattr(peer, pairs.get(ours, ours)), 1e-9, err_msg=ours
        )
    assert_allclose(fit.cov, peer.cov_params(), 1e-9)
    assert_allclose(fit.conf_int(level=0.9), peer.conf_int(0.1), 1e-9)
    c = np.arange(A.shape[1]) - 1.0
    assert_allclose(fit.contrast(c).pvalue, peer.t_test(c).pvalue, 1e-9)
    assert_allclose(fit.residuals(X, y), peer.resid, atol=1e-13)
    if name == "classical":
        new = peer.get_prediction(A[:5], weights=np.full(5, 3.0))
        assert_allclose(fit.interval(X[:5], weights=3), new.conf_int(obs=True).T, 1e-9)
        assert_allclose(fit.interval(X[:5], kind="mean"), new.conf_int().T, 1e-9)


def test_weight_matrix_against_statsmodels(rng):
    X, y, sigma = (
        rng.standard_normal((30, 2)),
        rng.standard_normal(30),
        0.6 ** abs(np.subtract.outer(*[np.arange(30)] * 2)),
    )
    fit, peer = (
        lsq.regress(X, y, weight_matrix=np.linalg.inv(sigma)),
        sm.GLS(y, sm.add_constant(X), sigma).fit(),
    )
    assert_allclose(
        [*fit.params, *fit.stderr, fit.r2, fit.aic],
        [*peer.params, *peer.bse, peer.rsquared, peer.aic],
        1e-9,
    )


def bartlett(U, _):
    lags = abs(np.subtract.outer(np.arange(60), np.arange(60)))
    return oracle.cross(U, oracle.cross(np.maximum(1 - lags / 4, 0), U))


def clustered(U, _):
    sums = oracle.cross(IDS[:, None] == np.arange(7), U)
    return oracle.cross(sums, sums) * 7 * 59 / (6 * 57)


MEATS = {
    "classical": None,
    "hc0": lambda U, h: oracle.cross(U, U),
    "hc2": lambda U, h: oracle.cross(U, U / oracle.rational(1 - h.astype(float))[:, None]),
    "hc3": lambda U, h: oracle.cross(U, U / oracle.rational((1 - h.astype(float)) ** 2)[:, None]),
    "hac": bartlett,
    "cluster": clustered,
}


@pytest.mark.parametrize("name", MEATS)
@pytest.mark.parametrize("step", [2, 0.002])
def test_timestamps_against_exact_arithmetic(kernels, rng, name, step):
    X = np.column_stack([1.76e9 + step * np.arange(60), rng.standard_normal(60) * 1e-16])
    y, w = 20 + 0.01 * np.arange(60) + rng.normal(0, 0.1, 60), rng.uniform(1, 2, 60)
    y += 1e16 * X[:, 1]
    fit, exact = (
        lsq.regress(X, y, weights=w, cov_type=COVARIANCES[name][0]),
        oracle.regress(X, y, w, meat=MEATS[name]),
    )
    rtol = 1e-13 if step == 2 else 1e-8
    oracle.check_fit(fit, exact, rtol)
    assert_allclose(fit.leverage(X, weights=w), exact.leverage, rtol)
    assert_allclose(fit.residuals(X, y), exact.residuals, 1e-12)


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 4),
    digits=st.floats(0, 11),
    level=st.sampled_from([0, 1e9]),
    scales=st.tuples(*[st.sampled_from([1, 1e-150, 1e150])] * 3),
    intercept=st.booleans(),
)
def test_random_regressions(seed, n, digits, level, scales, intercept):
    rng = np.random.default_rng(seed)
    X, w = spectrum(rng, 25, n, 10**digits) * scales[0], rng.uniform(1, 2, 25) * scales[2]
    y = (level + rng.standard_normal(25)) * scales[1] ** 0.9
    fit, exact = (
        lsq.regress(X, y, weights=w, intercept=intercept),
        oracle.regress(X, y, w, intercept),
    )
    rtol = 10.0 ** -min(10, 15 - digits)
    oracle.check_fit(fit, exact, rtol)
    assert_allclose(fit.fvalue, exact.fvalue, rtol)


@pytest.mark.parametrize("shift", [0, 1e4])
def test_many_columns(rng, shift):
    X, y = rng.standard_normal((2000, 150)), rng.standard_normal(2000)
    peer, fit = sm.OLS(y, sm.add_constant(X)).fit(), lsq.regress(X + shift, y)
    assert_allclose(fit.stderr[1:], peer.bse[1:], 1e-10)
    assert_allclose(fit.fvalue, peer.fvalue, 1e-10)


def test_estimates_are_unbiased_best_and_covered(rng):
    X, beta, runs = rng.standard_normal((20, 2)), np.array([1.0, 2, -1]), 20_000
    A = sm.add_constant(X)
    Y = (A @ beta)[:, None] + 0.5 * rng.standard_normal((20, runs))
    fit = lsq.regress(X, Y)
    spread = 0.5 * np.sqrt(np.diag(np.linalg.inv(A.T @ A)))
    assert (abs(fit.params.mean(axis=1) - beta) < 4 * spread / runs**0.5).all()
    assert abs(np.mean(fit.sigma**2) - 0.25) < 4 * 0.25 * (2 / 17 / runs) ** 0.5
    assert_allclose(fit.params.std(axis=1), spread, 0.02)

    mean = beta @ [1, 1, 2]
    cases = [
        (fit.conf_int().swapaxes(0, 1), beta[:, None]),
        (fit.interval([[1, 2]], kind="mean"), mean),
        (fit.interval([[1, 2]]), mean + 0.5 * rng.standard_normal(runs)),
    ]
    for (low, high), truth in cases:
        assert_allclose(((low < truth) & (truth < high)).mean(axis=-1), 0.95, atol=0.006)

    rival = lsq.regress(X, Y, weights=rng.uniform(0.1, 1, 20)).params  # linear and unbiased too
    assert (abs(rival.mean(axis=1) - beta) < 6 * spread / runs**0.5).all()
    assert np.linalg.eigvalsh(np.cov(rival) - np.cov(fit.params)).min() > -1e-4 * spread.min() ** 2


def test_ridge(rng):
    X, y = rng.standard_normal((30, 3)) + 5, rng.standard_normal(30)
    fit, A, penalty = lsq.regress(X, y, ridge=[4, 0, 9]), sm.add_constant(X), [0, 4, 0, 9]
    assert oracle.lstsq(A, y, ridge=penalty).digits(fit.params) > 15
    hat = np.linalg.solve(A.T @ A + np.diag(penalty), A.T)
    assert fit.df_resid == pytest.approx(30 - np.trace(A @ hat))
    assert_allclose(fit.cov, fit.sigma**2 * hat @ hat.T, 1e-10)
    assert fit.r2 == pytest.approx(1 - fit.rss / (30 * y.var()))
    for ask in (lambda: fit.pvalues, fit.conf_int, lambda: fit.fvalue, lambda: fit.interval(X)):
        with pytest.raises(ValueError, match="ridge"):
            ask()
    assert "do not hold under ridge" in fit.summary()


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
def test_equalities_are_a_smaller_model(rng, cov_type):
    X, y = rng.standard_normal((30, 3)), rng.standard_normal(30)
    fit = lsq.regress(
        X, y, eq=([1, -1, 0], 0), bounds=([None, None, 2], [9, 9, 2]), cov_type=cov_type
    )
    small = lsq.regress(X[:, 0] + X[:, 1], y - 2 * X[:, 2], cov_type=cov_type)
    assert_allclose(fit.params, [*small.params[[0, 1, 1]], 2], 1e-13)
    assert_allclose(fit.stderr, [*small.stderr[[0, 1, 1]], 0], 1e-12)
    assert_allclose(fit.pvalues[:2], small.pvalues, 1e-11)
    assert fit.df_resid == 28


def test_active_inequalities_differ_by_response(rng):
    x = rng.standard_normal(30)
    Y = np.outer(x, [1, -1, 2]) + rng.normal(0, 0.1, (30, 3))
    fit = lsq.regress(x, Y, bounds=(0, None))
    assert (fit.coef[0, 1], fit.stderr[1, 1], fit.df_resid.tolist()) == (0, 0, [28, 29, 28])
    assert_allclose(fit.stderr[:, 2], lsq.regress(x, Y[:, 2]).stderr, 1e-13)
    with pytest.raises(ValueError, match="active bound"):
        _ = fit.pvalues
    assert lsq.regress(x, Y[:, 0], bounds=(0, None)).pvalues[1] < 1e-9


def test_dependent_columns(rng):
    celsius, other, y = rng.normal(15, 8, (3, 50))
    X = {"celsius": celsius, "other": other, "kelvin": celsius + 273.15}
    with pytest.warns(lsq.RankWarning, match="dependent: intercept, celsius, kelvin$") as caught:
        fit = lsq.regress(X, y)
    assert caught[0].filename == __file__
    small = lsq.regress(np.column_stack([celsius, other]), y)
    assert fit.rank == 3
    assert_allclose(fit.coef, small.coef[[0, 1, 0]] / [2, 1, 2], 1e-12)
    assert_allclose(fit.stderr, [np.nan, np.nan, small.stderr[2], np.nan], 1e-12)
    assert_allclose([fit.sigma, fit.fvalue, fit.aic], [small.sigma, small.fvalue, small.aic], 1e-12)
    assert_allclose(fit.contrast({"celsius": 1, "kelvin": 1}).stderr, small.stderr[1], 1e-12)
    assert_allclose(fit.interval(X), small.interval(np.column_stack([celsius, other])), 1e-12)
    assert np.isnan(fit.interval([[0, 0, 0]])).all()


def test_a_constraint_can_identify_dependent_columns(rng):
    X = np.eye(3)[np.arange(30) % 3]
    fit = lsq.regress(X, rng.standard_normal(30), eq=(np.ones(3), 0))
    assert fit.stderr[0] == pytest.approx(fit.sigma / 30**0.5)


@pytest.mark.parametrize("cov_type", ["classical", "hc1", "hac", "cluster"])
def test_rows_of_weight_zero_are_absent(rng, cov_type):
    x, y, w = rng.uniform(0, 1, (3, 60))
    keep = np.arange(60) % 6 == 0
    x[~keep], y[1], w[~keep] = rng.choice([np.nan, 1e300], 50), np.inf, 0
    options = {"basis": lsq.Polynomial(2), "cov_type": COVARIANCES[cov_type][0]}
    fit = lsq.regress(x, y, weights=w, **options)
    options |= {"cov_type": lsq.Cluster(IDS[keep])} if cov_type == "cluster" else {}
    small = lsq.regress(x[keep], y[keep], weights=w[keep], **options)
    for name in ("params", "cov", "pvalues", "n", "rms", "r2_adj", "bic"):
        assert_allclose(getattr(fit, name), getattr(small, name), 1e-12)


def test_missing_rows_are_dropped_for_each_response(rng):
    X, Y = rng.standard_normal((2, 40, 3))
    X[0, 1] = Y[1, 0] = Y[2:5, 1] = Y[1, 2] = np.nan
    fit = lsq.regress(X, Y, missing="drop", cov_type="hc3")
    assert fit.n.tolist() == [38, 36, 38]
    for c in range(3):
        keep = ~np.isnan(X.sum(axis=1) + Y[:, c])
        alone = lsq.regress(X[keep], Y[keep, c], cov_type="hc3")
        assert_allclose(fit.cov[..., c], alone.cov, 1e-12)
    assert np.isnan(fit.residuals(X, Y)).sum() == 8
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == fit.summary()


def test_degenerate_fits():
    line = lsq.regress([0, 1], [1, 3])
    assert (line.params.tolist(), line.df_resid) == ([1, 2], 0)
    with pytest.raises(ValueError, match="too few rows"):
        _ = line.stderr
    assert "too few rows" in line.summary()
    assert np.isnan(lsq.regress([0, 1, 5], [0.1, 0.1, 0.1]).r2)
    assert np.isnan(lsq.regress([0, 1, 5], [1, 1, 1]).pvalues).all()
    mean = lsq.regress(np.empty((4, 0)), [1, 2, 3, 6])
    assert (mean.intercept, mean.r2, mean.rss) == (3, 0, 14)
    with pytest.warns(lsq.RankWarning):
        nothing = lsq.regress([0, 0, 0], [1, 2, 2], intercept=False)
    assert (nothing.rank, nothing.rss, np.isnan(nothing.stderr[0])) == (0, 9, True)


@pytest.mark.parametrize("shape", [(30,), (30, 1)])
@pytest.mark.parametrize("gap_in_inputs", [False, True])
def test_arrays_drop_rows_as_lists_do(rng, shape, gap_in_inputs):
    X, y = rng.standard_normal((30, 2)), rng.standard_normal(shape)
    y[3] = X[4 if gap_in_inputs else 3, 0] = np.nan
    fit, plain = (lsq.regress(X, given, missing="drop") for given in (y, y.tolist()))
    assert fit.n == 29 - gap_in_inputs
    assert str(fit.summary()) == str(plain.summary())
    np.testing.assert_array_equal(fit.predict(X), plain.predict(X))
