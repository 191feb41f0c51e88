"""The estimators, against exact arithmetic and against scikit-learn's own classes."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lsqcore.sklearn as ours

import oracle

ALPHAS = np.array([1e3, 1e-2, 1, 30])


def assert_same(name, options, *data, **metadata):
    """Fit our class and the original, and compare all that both have learned."""
    mine, peer = (
        getattr(module, name)(**options).fit(*data, **metadata) for module in (ours, linear_model)
    )
    for attribute in {"coef_", "intercept_", "alpha_", "best_score_", "cv_results_"} & {
        *vars(peer)
    }:
        assert_allclose(
            getattr(mine, attribute), getattr(peer, attribute), 1e-8, 1e-12, strict=True
        )
    return mine, peer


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


@pytest.mark.parametrize("name", ours.__all__)
def test_the_parameters_are_those_of_the_originals(name):
    mine, peer = (getattr(module, name) for module in (ours, linear_model))
    assert list(inspect.signature(mine).parameters) == list(inspect.signature(peer).parameters)
    assert mine().get_params() == peer().get_params()
    for parameter in mine().get_params():
        with pytest.raises(ValueError, match=f"'{parameter}' parameter of {name}"):
            mine(**{parameter: object()}).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("alpha", [[1, 2], [1, -1, 1], [1, np.nan, 1], [], np.inf])
def test_bad_penalties(alpha):
    with pytest.raises(ValueError, match="alpha"):
        ours.Ridge(alpha).fit(np.eye(3), np.eye(3))


@pytest.mark.parametrize("shape", [(30, 4), (5, 9)])
def test_a_penalty_for_each_target_is_exact(rng, shape):
    X, Y = rng.standard_normal(shape) + 100, rng.standard_normal((shape[0], 4))
    alphas, A = np.array([2, 1e-3, 2, 1e6]), np.c_[np.ones(len(X)), X]
    exact = [
        oracle.lstsq(A, y, ridge=np.r_[0, np.full(shape[1], alpha)]).x
        for y, alpha in zip(Y.T, alphas, strict=True)
    ]
    streamed = ours.Ridge(alphas).partial_fit(X[:3], Y[:3]).partial_fit(X[3:], Y[3:])
    for model in ours.Ridge(alphas).fit(X, Y), streamed:
        assert_allclose(np.c_[model.intercept_, model.coef_], np.array(exact, float), 1e-14)


SPELLINGS = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1e7,
    "units": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "huge": lambda X: X * 1e200,
    "repeats": lambda X: np.c_[X, X[:, :2]],
    "zeros": lambda X: np.c_[X, 0 * X[:, 0]],
    "constant": lambda X: np.c_[X, np.full(len(X), 0.1)],
    "empty": np.zeros_like,
    "float32": lambda X: np.c_[X, X[:, 0] + X[:, 1]].astype(np.float32),
    "long integers": lambda X: (X * 2**55).astype(np.int64) + 1,
    "sparse": scipy.sparse.csr_array,
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(40, 5), (100, 70), (12, 30), (12, 70)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_many_penalties_are_a_fit_for_each(rng, intercept, shape, spelling):
    X, Y = SPELLINGS[spelling](rng.standard_normal(shape)), rng.standard_normal((shape[0], 10))
    alphas, Y[:, 3] = np.r_[0, np.logspace(-12, 12, 9)], 0
    weights = rng.integers(0, 4, shape[0]) if rng.random() < 0.3 else None
    together = ours.Ridge(alphas, fit_intercept=intercept).fit(X, Y, weights)
    for c, alpha in enumerate(alphas):
        alone = ours.Ridge(alpha, fit_intercept=intercept).fit(X, Y[:, c], weights)
        assert_allclose(together.coef_[c], alone.coef_, 0, 1e-15 * abs(alone.coef_).max())
        if intercept:
            assert_allclose(together.intercept_[c], alone.intercept_, 1e-14)


@pytest.mark.parametrize("shape", [(30, 4), (5, 66)])
def test_many_penalties_are_exact_without_a_fit_for_each(rng, monkeypatch, shape):
    monkeypatch.delattr("lsqcore.sklearn._fitting._by_penalty")
    X, Y = rng.integers(0, 99, shape), rng.integers(-99, 99, (shape[0], 8))
    alphas = 8.0 ** np.arange(8)
    model = ours.Ridge(alphas).fit(X, Y)
    for c in 0, 7:
        exact = oracle.lstsq(
            np.c_[np.ones(len(X)), X], Y[:, c], ridge=np.r_[0, np.full(shape[1], alphas[c])]
        )
        assert_allclose(np.r_[model.intercept_[c], model.coef_[c]], exact.x.astype(float), 3e-16)


@pytest.mark.parametrize("shape", [(30, 4), (5, 70)])
@pytest.mark.parametrize("name", ["X", "y"])
def test_many_penalties_refuse_a_missing_value(rng, shape, name):
    data = {"X": rng.random(shape), "y": rng.random((shape[0], 8))}
    data[name][2, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ours.Ridge(np.arange(1, 9)).fit(**data)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
def test_a_penalty_for_each_target_is_a_fit_for_each(rng, intercept, container, positive):
    X, Y, w = container(rng.standard_normal((90, 70))), rng.random((90, 3)), rng.random(90)
    alphas, options = np.array([5, 0, 1]), {"fit_intercept": intercept, "positive": positive}
    together = ours.Ridge(alphas, **options).fit(X, Y, w)
    for alpha, y, coef in zip(alphas, Y.T, together.coef_, strict=True):
        assert_allclose(coef, ours.Ridge(alpha, **options).fit(X, y, w).coef_, 0, 1e-14)


@pytest.mark.parametrize("name", ["RidgeClassifier", "RidgeClassifierCV"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_several_labels_a_row(rng, name, container):
    X = rng.standard_normal((40, 5))
    Y = container((X[:, :3] + rng.standard_normal((40, 3)) > 0).astype(int))
    mine, peer = assert_same(name, {}, X, Y)
    assert_array_equal(mine.classes_, peer.classes_)
    assert scipy.sparse.issparse(mine.predict(X)) == scipy.sparse.issparse(Y)
    assert (mine.predict(X) != peer.predict(X)).sum() == 0
    assert mine.score(X, Y) == peer.score(X, Y)
    assert_allclose(mine.fit(X, Y.astype(bool)).coef_, peer.coef_, 1e-8)
    with pytest.raises(ValueError, match="matrix of 0 and 1"):
        mine.fit(X, rng.integers(0, 3, (40, 2)))


@pytest.mark.parametrize("shape", [(30, 4), (9, 40)])
@pytest.mark.parametrize("scoring", [None, "r2"])
@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize("by_target", [False, True])
def test_leaving_one_out_as_the_original_does(rng, shape, scoring, store, by_target):
    X, w = rng.standard_normal(shape) + 1, rng.uniform(1, 4, shape[0])
    Y = X[:, :3] + [0.01, 1, 9] * rng.standard_normal((shape[0], 3))
    options = {"scoring": scoring, "store_cv_results": store, "alpha_per_target": by_target}
    assert_same("RidgeCV", options | {"alphas": ALPHAS}, X, Y, w)
    if not by_target:
        assert_same("RidgeCV", options | {"alphas": ALPHAS}, X, Y[:, 1])


def test_held_out_predictions_are_exact(rng):
    X, y, w = rng.standard_normal((12, 3)), rng.standard_normal(12), np.arange(12.0)
    X[5, 0] = 1e7  # The fit rests on this row, and the first has no weight.
    A, alphas = np.c_[np.ones(12), X], [1e-9, 1, 4, 1e9]
    model = ours.RidgeCV(alphas, scoring="r2", store_cv_results=True).fit(X, y, w)
    for row, i in np.ndindex(12, 4):
        rest = np.where(np.arange(12) == row, 0, w)
        exact = oracle.lstsq(A, y, weights=rest, ridge=np.r_[0, [alphas[i]] * 3]).x
        expected = A[row] @ np.array(exact, float)
        assert model.cv_results_[row, i] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_is_scored_on_its_labels(rng, classes):
    X = rng.standard_normal((14, 3))
    y = np.array(list("abc"))[(X[:, :classes] + rng.standard_normal((14, classes))).argmax(axis=1)]
    model = ours.RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(X, y)
    held_out = [cross_val_predict(ours.RidgeClassifier(a), X, y, cv=LeaveOneOut()) for a in ALPHAS]
    accuracies = (np.array(held_out) == y).mean(axis=1)
    assert (model.alpha_, model.best_score_) == (ALPHAS[accuracies.argmax()], accuracies.max())
    assert_same("RidgeClassifierCV", {"cv": 2, "class_weight": "balanced"}, X, y)


@pytest.mark.parametrize("name", ["RidgeCV", "RidgeClassifierCV"])
def test_metadata_reaches_the_splitter_and_the_scorer(rng, name):
    X, w, groups = rng.standard_normal((30, 3)), rng.uniform(1, 9, 30), np.arange(30) % 5
    y = (X + rng.standard_normal((30, 3))).argmax(axis=1)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        getattr(ours, name)(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same(name, {"cv": GroupKFold(2)}, X, y, w, groups=groups)
        scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight="stakes")
        assert_same(name, {"scoring": scorer}, X, y, stakes=w)
        with pytest.raises(UnsetMetadataPassedError):
            getattr(ours, name)(scoring="r2").fit(X, y, w)


@pytest.mark.parametrize("name", ours.__all__)
def test_weights_are_routed_through_a_pipeline(rng, name):
    X, y, w = rng.standard_normal((30, 3)), np.arange(30) % 3, rng.uniform(1, 9, 30)
    kind = getattr(ours, name)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(kind().set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=w)
    assert_array_equal(pipeline[-1].coef_, kind().fit(X, y, w).coef_)


@pytest.mark.parametrize("last", ["twin", "mean", "sum"])
@pytest.mark.parametrize("level", [0, 1e9])
def test_a_wide_fit_with_dependent_rows(rng, last, level):
    """A constant obeys the relation of a twin or a mean, but adds to the rank beside a sum."""
    X = rng.integers(-9, 9, (7, 30)).astype(float)
    X[-1] = {"twin": X[0], "mean": (X[0] + X[1]) / 2, "sum": X[0] + X[1]}[last]
    y, w = level + rng.standard_normal(7), rng.choice([0.5, 1, 3], 7)
    fit = ours.LinearRegression().fit(X, y, w)
    A, b, weights = map(oracle.rational, (X, y, w))
    means, mean = weights @ A / weights.sum(), weights @ b / weights.sum()
    K = (A - means) @ (A - means).T + np.diag(oracle.rational(1e-100 * np.ones(7)) / weights)
    slopes = (A - means).T @ oracle.solve(K, (b - mean)[:, None])[0][:, 0]
    exact = slopes.astype(float)
    assert np.linalg.norm(fit.coef_ - exact) < 1e-15 * np.linalg.norm(exact)
    assert fit.intercept_ == pytest.approx(float(mean - means @ slopes), rel=1e-14)
    assert fit.rank_ == 5 + (last == "sum")
