"""Leave-one-out errors where 1 − leverage cancels, against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore.sklearn import Ridge, RidgeCV

import oracle

RIDGES = [1e-10, 1e-6, 1e-3, 1.0, 1e4]


def draw(rng, kind):
    X = rng.standard_normal((9, 12))
    if kind == "singletons":
        return np.column_stack([np.eye(4)[[0, 1, 2, 2, 2, 3, 3, 3, 3]], 100 * X[:, 0]])
    if kind == "twin rows":
        X[1] = X[0]
    kinds = {"offset": X + 1e3, "units": X * np.logspace(-3, 3, 12), "sparse": X * (X > 0)}
    return kinds.get(kind, X)


def exact_errors(X, y, w, ridge, intercept):
    """The residuals of the whole fit, and the errors of each row by a fit of the others."""
    A, y = oracle.rational(np.column_stack([np.ones(len(X))] * intercept + [X])), oracle.rational(y)
    weighted = A.T * oracle.rational(w)
    penalty = np.diag(oracle.rational([0.0] * intercept + [ridge] * X.shape[1]))
    hat = A @ oracle.solve(weighted @ A + penalty, weighted)[0]
    r = y - hat @ y
    return r.astype(float), (r / (1 - np.diag(hat))).astype(float)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["singletons", "wide", "offset", "units", "twin rows", "sparse"])
def test_a_path_has_ten_digits(rng, kind, intercept):
    X, y, w = draw(rng, kind), rng.standard_normal(9), rng.choice([0, 0.5, 1, 1, 30], 9)
    w[:3] = 1
    given = csr_array(X) if kind == "sparse" else X
    options = {"weights": w, "intercept": intercept, "folds": "loo"}
    exact = np.array([exact_errors(X, y, w, ridge, intercept) for ridge in RIDGES])
    for ridge, (_, errors) in zip(RIDGES, exact, strict=True):
        scores = lsq.cross_validate(given, y, ridge=ridge, **options)
        assert_allclose(scores.test_rms, abs(errors[w > 0]), 1e-9)
    chosen = lsq.select(given, y, ridge=RIDGES, **options)
    assert_allclose([chosen.train_rms, chosen.rms], np.sqrt(exact**2 @ w / w.sum()).T, 1e-10)


@pytest.mark.parametrize("ridge", [1e-6, 1e-3, 0.1])
def test_training_errors_of_a_wide_fit_do_not_cancel(rng, ridge):
    X, y = rng.standard_normal((9, 12)), rng.standard_normal(9)
    expected = []
    for w in 1 - np.eye(9):
        expected.append(np.sqrt(exact_errors(X, y, w, ridge, True)[0] ** 2 @ w / 8))
    assert_allclose(lsq.cross_validate(X, y, "loo", ridge=ridge).train_rms, expected, 1e-10)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["singletons", "wide", "offset", "units", "twin rows", "sparse"])
def test_a_few_wide_ridges_get_a_factor_each(rng, monkeypatch, kind, intercept):
    monkeypatch.setattr(limits, "LEAST_FACTORED_ROWS", 0)
    X, y, w = draw(rng, kind), 1e6 + rng.standard_normal(9), rng.choice([0.5, 1, 30], 9)
    ridges = [1e-12, 1e-3, 1e200]
    exact = np.array([exact_errors(X, y, w, ridge, intercept) for ridge in ridges])
    given = csr_array(X) if kind == "sparse" else X
    chosen = lsq.select(given, y, ridge=ridges, weights=w, intercept=intercept, folds="loo")
    assert_allclose([chosen.train_rms, chosen.rms], np.sqrt(exact**2 @ w / w.sum()).T, 1e-10)


@pytest.mark.parametrize("ticks", [1, 1e3, 1e6, 1e9])
@pytest.mark.parametrize("stores", [False, True])
def test_a_timestamp_does_not_hide_the_other_wide_columns(rng, ticks, stores):
    X, y = rng.integers(-9, 10, (8, 60)) * 1.0, rng.standard_normal(8)
    X[:, 0] = (1.76e9 + 86400 * np.arange(8)) * ticks
    search = RidgeCV([1, 100, 1e4], fit_intercept=False, store_cv_results=stores).fit(X, y)
    identity, scores = oracle.rational(np.eye(8)), []
    for ridge in 1, 100, 10_000:
        M, _ = oracle.solve(oracle.cross(X.T, X.T) + ridge * identity, identity)
        scores.append(float(np.mean((M @ oracle.rational(y) / M.diagonal()) ** 2)))
    assert_allclose(-search.best_score_, min(scores), 1e-9)


@pytest.mark.parametrize("size", [1, 100, 1e3, 1e4])
def test_the_last_wide_fit_shares_the_products_of_the_path(kernels, rng, size):
    X = rng.standard_normal((100, 30)) @ rng.standard_normal((30, 700)) * size
    X, y = X + rng.standard_normal(X.shape), rng.standard_normal(100)
    search = RidgeCV(store_cv_results=False).fit(X, y)
    by_rows = RidgeCV(store_cv_results=True).fit(X, y)
    assert_allclose(search.best_score_, by_rows.best_score_, 1e-9)
    alone = Ridge(search.alpha_).fit(X, y).coef_
    assert_allclose(search.coef_, alone, 0, 1e-15 * np.linalg.norm(alone))


def test_a_few_ridges_without_a_rotation(rng):
    X, y = rng.standard_normal((100, 50)), rng.standard_normal(100)
    many = lsq.select(X, y, ridge=np.logspace(-1, 1, 9), folds="loo")
    few = lsq.select(X, y, ridge=[10, 0.1, 1], folds="loo")
    assert_allclose(few.rms, many.rms[[8, 0, 4]], 1e-12)
    assert_allclose(few.train_rms, many.train_rms[[8, 0, 4]], 1e-12)


def test_a_wide_path_names_a_bad_entry(rng):
    X, y = rng.standard_normal((9, 12)), rng.standard_normal(9)
    X[4, 2] = np.inf
    with pytest.raises(ValueError, match=r"X\[4, 2\]"):
        lsq.select(X, y, ridge=RIDGES, folds="loo")


@pytest.mark.parametrize(("lone", "prediction"), [("z", 2), ("a", 5)])
def test_the_only_row_of_a_level_is_predicted_by_least_norm(lone, prediction):
    levels, y = [lone, "b", "b", "b", "c", "c"], [20, 1, 2, 3, 7, 9]
    found = lsq.cross_validate({"level": levels}, y, "loo", basis=lsq.OneHot())
    assert found.test_rms[0] == pytest.approx(20 - prediction)
