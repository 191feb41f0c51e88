"""Regression, beside scikit-learn for coefficients and statsmodels or pyfixest for inference."""

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model
from sklearn.model_selection import cross_val_score
from statsmodels.sandbox.regression.gmm import IV2SLS

import lsqcore as lsq

from .case import ARRAYS, TABLES

SOME = (*ARRAYS, "pandas")  # statsmodels takes no polars frames.


def regress(case):
    X, y = case.data([*TABLES, "sparse"], responses=100, tall=True)
    w, ridge = case.weights(len(y)), float(case.flag("ridge"))
    peer = linear_model.Ridge() if ridge else linear_model.LinearRegression()
    return lambda: lsq.regress(X, y, weights=w, ridge=ridge).params, lambda: peer.fit(X, y, w)


def missing(case):
    """Each response lacks its own rows."""
    X, Y = case.regression(["C"], responses=3000, cost=10)
    Y = Y.reshape(len(Y), -1)
    Y[case.rng.random(Y.shape) < 0.05] = np.nan

    def peer():
        A = np.column_stack([np.ones(len(X)), X])
        return [np.linalg.lstsq(A[ok], y[ok]) for y, ok in zip(Y.T, ~np.isnan(Y.T), strict=True)]

    return lambda: lsq.regress(X, Y, missing="drop").params, peer


def predict(case):
    X, y = case.data([*TABLES, "sparse"], responses=100, tall=True)
    fit, peer = lsq.regress(X, y), linear_model.LinearRegression().fit(X, y)
    points = X[:1] if case.flag("one point") else X
    return lambda: fit.predict(points), lambda: peer.predict(points)


def errors(case):
    X, y = case.regression(SOME, cost=3)
    ids = case.rng.permutation(len(y)) % case.size(5, len(y) // 2)
    ours, *theirs = {
        "classical": ("classical", "nonrobust", None),
        "hc1": ("hc1", "HC1", None),
        "hc3": ("hc3", "HC3", None),
        "hac": (lsq.HAC(2), "HAC", {"maxlags": 2}),
        "cluster": (lsq.Cluster(ids), "cluster", {"groups": ids}),
    }[case.choose(["classical", "hc1", "hc3", "hac", "cluster"])]
    return (
        lambda: lsq.regress(X, y, cov_type=ours).pvalues,
        lambda: sm.OLS(y, sm.add_constant(X)).fit("pinv", *theirs).pvalues,
    )


def diagnostics(case):
    """A fit, and one of the things that are asked of it."""
    X, y = case.regression(SOME, cost=3)
    R = np.eye(X.shape[1] + 1)[1:3]
    if lsq.regress(X, y).rank <= X.shape[1]:  # Rounding can leave only the mean to be tested.
        R = np.append(1, np.mean(np.asarray(X, float), axis=0))[None]
    ours, theirs = {
        "summary": (lambda fit: str(fit.summary()), lambda fit: str(fit.summary())),
        "test": (lambda fit: fit.test(R).pvalue, lambda fit: fit.f_test(R).pvalue),
        "interval": (lambda fit: fit.interval(X), lambda fit: fit.get_prediction().conf_int()),
        "influence": (
            lambda fit: fit.influence(X, y).cooks_distance,
            lambda fit: fit.get_influence().cooks_distance,
        ),
    }[case.choose(["summary", "test", "interval", "influence"])]
    return lambda: ours(lsq.regress(X, y)), lambda: theirs(sm.OLS(y, sm.add_constant(X)).fit())


def losses(case):
    X, y = case.regression(SOME, cost=30)
    y = y + y.std() * case.rng.standard_t(2, len(y))
    loss = case.choose(["huber", "tukey"])
    norm = sm.robust.norms.HuberT() if loss == "huber" else sm.robust.norms.TukeyBiweight()
    return (
        lambda: lsq.regress(X, y, loss=loss).params,
        lambda: sm.RLM(y, sm.add_constant(X), norm).fit().params,
    )


def instruments(case):
    X, y = case.regression(["pandas"], cost=5)
    Z = pd.DataFrame({z: X.x0 + X.x0.std() * case.rng.standard_normal(len(y)) for z in "uv"})
    return (
        lambda: lsq.regress(X, y, endog="x0", instruments=Z).stderr,
        lambda: IV2SLS(y, sm.add_constant(X), sm.add_constant(Z.join(X.iloc[:, 1:]))).fit().bse,
    )


def formula(case):
    X, y = case.regression(["pandas"], columns=(1, 30), cost=20)
    levels = np.arange(len(y)) % case.size(2, min(50, len(y) // 8))
    data = X.assign(y=y, g=levels.astype(str) if case.flag("text", 0.5) else levels)
    extra = case.choose(["", "+ C(g)", "+ C(g) * x0", "+ I(x0**2)"])
    spec, anova = f"y ~ {' + '.join(X.columns)} {extra}", case.flag("anova")
    ours = pl.from_pandas(data) if case.flag("polars") else data
    if anova:
        return (
            lambda: lsq.formula(spec, ours).anova(),
            lambda: sm.stats.anova_lm(smf.ols(spec, data).fit(), typ=2),
        )
    return lambda: lsq.formula(spec, ours).stderr, lambda: smf.ols(spec, data).fit().bse


def absorb(case):
    m, n = case.size(200, case.work / 10**4), case.size(1, 10)
    counts = [case.size(5, m // 10) for _ in range(case.rng.integers(1, 4))]
    case.note(f"{m}x{n} by {counts}")
    ids = pd.DataFrame({f"g{j}": case.rng.integers(c, size=m) for j, c in enumerate(counts)})
    X = pd.DataFrame(case.rng.standard_normal((m, n))).add_prefix("x")
    data = X.join(ids).assign(y=case.response(X.to_numpy()) + ids.g0 / counts[0])
    spec = f"y ~ {' + '.join(X.columns)} | {' + '.join(ids.columns)}"

    def peer():
        return pyfixest.feols(spec, data, vcov={"CRV1": "g0"}).se()

    if case.flag("formula", 0.5):
        return lambda: lsq.formula(spec, data, cov_type=lsq.Cluster("g0")).stderr, peer
    return lambda: lsq.regress(X, data.y, absorb=ids, cov_type=lsq.Cluster(ids.g0)).stderr, peer


def cross_validate(case):
    X, y = case.data(tall=True, cost=10)
    ridge = float(case.flag("ridge"))
    peer = linear_model.Ridge() if ridge else linear_model.LinearRegression()
    return lambda: lsq.cross_validate(X, y, ridge=ridge), lambda: cross_val_score(peer, X, y)


def select(case):
    X, y = case.data(tall=True, cost=10)
    ridges = np.logspace(case.choose([-8, -2]), 2, case.size(2, 50))
    peer = linear_model.RidgeCV(ridges)
    return lambda: lsq.select(X, y, ridge=ridges, folds="loo"), lambda: peer.fit(X, y)


def classify(case):
    X, y = case.data()
    labels = y.argsort().argsort() * min(case.size(2, 10), len(y) // 2) // len(y)
    peer = linear_model.RidgeClassifier()
    return lambda: lsq.classify(X, labels, ridge=1.0).params, lambda: peer.fit(X, labels)


JOBS = [regress, missing, predict, errors, diagnostics, losses, instruments, formula, absorb]
JOBS += [cross_validate, select, classify]
