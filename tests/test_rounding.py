"""Columns of rounding noise get no huge coefficients, and columns in small units keep theirs."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import linear_model

import lsqcore as lsq
from lsqcore import dropin
from lsqcore.sklearn import LinearRegression, Ridge, RidgeClassifier, RidgeCV

import oracle


def harmonics(m):
    """The last column is sin(πt), which is zero but for rounding."""
    angles = 2 * np.pi * np.outer(np.arange(1, m + 1), np.arange(1, 7)) / 12
    return np.c_[np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("m", [12, 13, 120, 3000])
def test_a_harmonic_that_is_rounding(rng, m):
    X = harmonics(m)
    Y = X[:, :2] + 5 + rng.normal(0, [0.1, 0], (m, 2))
    A = np.c_[np.ones(m), X]
    expected = np.array([[*oracle.lstsq(A[:, :-1], y).x, 0] for y in Y.T], float).T
    x, residuals, rank, _ = dropin.lstsq(A, Y)
    assert_allclose(x, expected, atol=1e-14)
    assert (rank, residuals.size) == (np.linalg.lstsq(A, Y)[2], 0)
    assert_allclose(dropin.lstsq(A, 1j * Y[:, 0])[0], 1j * expected[:, 0], atol=1e-14)
    for model in (
        LinearRegression().fit(X, Y),
        LinearRegression().fit(scipy.sparse.csr_array(X), Y),
        LinearRegression().partial_fit(X[:5], Y[:5]).partial_fit(X[5:], Y[5:]),
        Ridge(0).fit(X, Y),
    ):
        assert_allclose(np.c_[model.intercept_, model.coef_].T, expected, atol=1e-14)
        assert model.rank_ == 11
    if m > 13:
        with pytest.warns(lsq.RankWarning, match="rounding errors.*: x11$"):
            lsq.regress(X, Y[:, 0])


@pytest.mark.parametrize("n", [2, 80])
def test_a_centred_constant(rng, n):
    X = np.c_[rng.standard_normal((999, n)), np.full(999, 0.1)]
    X, y = X - X.mean(axis=0), X[:, 0] + rng.standard_normal(999)
    y -= y.mean()
    assert X[:, -1].all()
    expected = [*lsq.lstsq(X[:, :-1], y).x, 0]
    assert_allclose(dropin.lstsq(X, y)[0], expected, 1e-14)
    assert_allclose(LinearRegression(fit_intercept=False).fit(X, y).coef_, expected, 1e-14)
    X[:, -1] = 1 + 1e-12 * rng.standard_normal(999)  # The estimator centres it.
    assert LinearRegression().fit(X, y).coef_[-1] == 0


@pytest.mark.parametrize(("start", "period", "count"), [(19_000, 7, 4), (1000, 12, 7)])
def test_harmonics_that_are_aliases_up_to_rounding(rng, start, period, count):
    def waves(t):
        angles = 2 * np.pi * np.outer(t, np.arange(1, count + 1)) / period
        return np.c_[np.sin(angles), np.cos(angles)]

    t, y = start + np.arange(365.0), rng.standard_normal(365)
    X, clean = waves(t), np.round(waves(t % period), 14)
    expected = lsq.lstsq(clean - clean.mean(axis=0), y, rank_tol=1e-9).x
    for model in (LinearRegression().fit(X, y), LinearRegression().partial_fit(X, y)):
        assert_allclose(model.coef_, expected, atol=1e-9)
        assert model.rank_ == period - 1
    assert abs(RidgeClassifier(0).fit(X, y > 0).coef_).max() < 1


def test_a_large_mean_is_not_rounding(rng):
    t, y = 1.76e12 + np.arange(50.0), rng.standard_normal(50)
    model = LinearRegression().fit(t[:, None], y)
    assert_allclose([model.intercept_, *model.coef_], oracle.regress(t, y).params, 1e-15)


def test_an_ordinary_column_beside_a_huge_one_is_not_rounding(rng):
    X, y = np.c_[1.76e18 + 8.64e13 * np.arange(50), rng.random(50)], rng.standard_normal(50)
    exact = oracle.regress(X, y).params
    assert_allclose(LinearRegression().fit(X, y).coef_, exact[1:], 1e-15)
    assert_allclose(dropin.lstsq(np.c_[np.ones(50), X], y)[0], exact, 1e-15)


def test_small_units_stay_for_the_responses_that_need_them(rng):
    small, other, noise, error = rng.standard_normal((4, 60))
    A = np.c_[other, 1e-20 * small, 1e-17 * noise]
    Y = np.c_[other + small, other] + 0.1 * error[:, None]
    expected = [[*lsq.lstsq(A[:, :2], Y[:, 0]).x, 0], [*lsq.lstsq(A[:, :1], Y[:, 1]).x, 0, 0]]
    assert_allclose(dropin.lstsq(A, Y)[0].T, expected, 1e-14)
    assert_allclose(LinearRegression(fit_intercept=False).fit(A, Y).coef_, expected, 1e-14)
    A[:, 2] = A[:, 1] + 1e-24 * noise  # Neither is needed beside the other, but one of them is.
    assert_allclose(dropin.lstsq(A, Y[:, 0])[0], lsq.lstsq(A, Y[:, 0]).x, 1e-14)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_ridge_cv_scores_weights_as_scikit_learn_does(rng, cv, scoring):
    X, y, w = rng.standard_normal((30, 5)), rng.standard_normal(30), rng.uniform(1, 9, 30)
    options = {"alphas": np.logspace(-2, 4, 7), "cv": cv, "scoring": scoring}
    ours, theirs = (kind(**options).fit(X, y, w) for kind in (RidgeCV, linear_model.RidgeCV))
    assert (ours.alpha_, ours.best_score_) == pytest.approx((theirs.alpha_, theirs.best_score_))


@pytest.mark.filterwarnings("ignore")
def test_ridge_cv_never_picks_a_score_of_nan(rng):
    def scoring(model, X, y):
        return np.nan if model.alpha < 1 else -model.alpha

    model = RidgeCV(cv=3, scoring=scoring).fit(rng.standard_normal((30, 2)), rng.random(30))
    assert (model.alpha_, model.best_score_) == (1, -1)
