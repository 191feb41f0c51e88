"""The drop-ins and the estimators, against the tests that NumPy, SciPy and scikit-learn ship."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lsqcore.sklearn as ours
from lsqcore import dropin

import oracle


@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, np.inf)])
@pytest.mark.parametrize("shape", [(3, 3), (3, 9), (5000, 40)])
def test_lstsq_refuses_nan_and_inf_as_numpy_does(bad, shape):
    A = np.ones(shape, type(bad))
    A[2, 1] = bad
    with pytest.raises(np.linalg.LinAlgError, match=r"A\[2, 1\]"):
        dropin.lstsq(A, np.ones(len(A)))


@pytest.mark.parametrize("shape", [(9, 3), (3, 9), (40_000, 30), (100, 900), (2000, 150)])
@pytest.mark.parametrize("kind", ["plain", "deficient", "complex", "cutoff"])
def test_lstsq(rng, shape, kind):
    A, b = rng.standard_normal(shape), rng.standard_normal((shape[0], 2))
    if kind == "deficient":
        A[-1], A[:, -1] = A[0], A[:, 0]
        A[-1, -1] = A[0, 0]
    A = A * {"complex": np.exp(1j * np.arange(shape[1])), "cutoff": 0.5 ** np.arange(shape[1])}.get(
        kind, 1
    )
    rcond = 0.3 if kind == "cutoff" else None
    for mine, theirs in zip(dropin.lstsq(A, b, rcond), np.linalg.lstsq(A, b, rcond), strict=True):
        assert (np.shape(mine), mine.dtype) == (np.shape(theirs), theirs.dtype)
        assert_allclose(mine, theirs, 1e-10, 1e-12)


@pytest.mark.parametrize("m", [30, 100_000])
@pytest.mark.parametrize(
    "options", [{}, {"full": True, "rcond": 1e-12}, {"cov": True}, {"cov": "unscaled"}]
)
def test_polyfit(rng, m, options):
    x, y, w = rng.uniform(1, 2, m), rng.standard_normal((m, 2)), rng.uniform(1, 2, m)
    results = [fit(x, y, 3, w=w, **options) for fit in (dropin.polyfit, np.polyfit)]
    for mine, theirs in zip(*results, strict=True):
        assert_allclose(mine, theirs, 1e-8)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_nothing_is_squared_out_of_range(size):
    assert dropin.nnls([[1], [1]], [size, 3 * size])[1] == pytest.approx(
        2**0.5 * size, rel=1e-15, abs=0
    )
    assert_allclose(
        *(dropin.polyfit([0, 1, 2], [1, 3, 6], 1, w=np.arange(1, 4) * s) for s in (size, 1))
    )


def test_polyfit_is_exact_on_years(rng):
    x, y = np.arange(1980, 2026), rng.standard_normal(46)
    assert_allclose(
        dropin.polyfit(x, y, 4)[::-1], oracle.regress(oracle.powers(x, 4), y).params, 1e-15
    )
    with pytest.warns(np.exceptions.RankWarning):
        assert dropin.polyfit([0, 0], [1, 3], 2).tolist() == [0, 0, 2]
    with pytest.raises(ValueError, match=r"x\[1\] is NaN"):
        dropin.polyfit([0, np.nan], [1, 3], 1)


@pytest.mark.parametrize("name", ours.__all__)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(name):
    results = check_estimator(getattr(ours, name)(), on_skip=None, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(r["status"] == "passed" for r in results) > 40


@pytest.mark.parametrize("name", ours.__all__)
@pytest.mark.parametrize("shape", [(50, 4), (12, 40), (3000, 90)])
@pytest.mark.parametrize("intercept", [True, False])
def test_estimators_agree_with_the_originals(rng, name, shape, intercept):
    X, w = rng.standard_normal(shape) + 1, rng.uniform(1, 2, shape[0])
    y = np.arange(shape[0]) % 3 if "Classifier" in name else rng.standard_normal((shape[0], 2))
    peer = getattr(linear_model, name)(fit_intercept=intercept).fit(X, y, w)
    for given in (X, scipy.sparse.csc_array(X)):
        mine = getattr(ours, name)(fit_intercept=intercept).fit(given, y, w)
        for attribute in {"coef_", "intercept_", "alpha_", "best_score_", "rank_"} & set(
            vars(peer)
        ):
            assert_allclose(getattr(mine, attribute), getattr(peer, attribute), 1e-8, 1e-12)
        assert_allclose(mine.predict(given), peer.predict(X), 1e-8, 1e-12)


@pytest.mark.parametrize(
    "model", [ours.LinearRegression(positive=True), ours.Ridge(3, fit_intercept=False)]
)
def test_partial_fit(rng, model):
    X, y = rng.standard_normal((30, 4)), rng.standard_normal(30)
    whole = model.fit(X, y).coef_
    assert_allclose(model.fit(X[:2], y[:2]).partial_fit(X[2:], y[2:]).coef_, whole, 1e-14)
    with pytest.raises(ValueError, match="from the start"):
        model.fit(np.eye(70), np.ones(70)).partial_fit(np.eye(70), np.ones(70))


@pytest.mark.parametrize("name", ours.__all__)
def test_grid_search(rng, name):
    X = rng.standard_normal((60, 3))
    y, pipeline = (
        np.rint(X[:, 0]) if "Classifier" not in name else X[:, 0] > 0,
        make_pipeline(StandardScaler(), getattr(ours, name)()),
    )
    grid = {f"{name.lower()}__fit_intercept": [False, True]}
    assert GridSearchCV(pipeline, grid, n_jobs=2).fit(X, y).best_score_ > 0.5


def test_ridge_cv_with_folds(rng):
    X, y = rng.standard_normal((40, 9)), rng.standard_normal(40)
    assert ours.RidgeCV(cv=3).fit(X, y).best_score_ == pytest.approx(
        linear_model.RidgeCV(cv=3).fit(X, y).best_score_
    )


def test_a_missing_dependency_names_its_extra():
    script = "import sys; sys.modules['sklearn'] = None; import lsqcore.sklearn"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in done.stderr


def test_a_missing_class_is_named(rng):
    with pytest.raises(ValueError, match=r"y\[0\] is NaN"):
        ours.RidgeClassifier().fit(rng.standard_normal((4, 2)), np.array([np.nan, 0, 1, 0]))
