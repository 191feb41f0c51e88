import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import pytest
from scipy.interpolate import make_lsq_spline
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.model_selection import cross_val_score

import lsqcore as lsq

from harness import close, digits


def problem(rng, m, n):
    X = rng.standard_normal((m, n))
    return X, X @ rng.standard_normal(n) + rng.standard_normal(m)


def with_errors(fit):
    assert fit.stderr.all()
    return fit


def test_regress(race, rng):
    X, y = problem(rng, 1_000_000, 20)
    fit, peer = race(
        lambda: with_errors(lsq.regress(X, y)), lambda: LinearRegression().fit(X, y), 15, 40
    )
    assert close(fit.coef, peer.coef_)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_frame_against_array(race, rng, kind):
    X, y = problem(rng, 1_000_000, 20)
    frame = kind({f"x{j}": X[:, j].copy() for j in range(20)})
    fit, peer = race(lambda: lsq.regress(frame, y), lambda: lsq.regress(X, y), 0.67, 1)
    assert close(fit.params, peer.params, 1e-15)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_frame_of_text_against_codes(race, rng, kind):
    codes, y, basis = rng.integers(100, 400, 1_000_000), rng.random(1_000_000), lsq.OneHot()
    frame = kind({"g": codes.astype(str)})
    fit, peer = race(
        lambda: lsq.regress(frame, y, basis=basis),
        lambda: lsq.regress(codes, y, basis=basis),
        0.2,
        1,
    )
    assert close(fit.params, peer.params, 1e-15)


def test_predict(race, rng):
    X, y = problem(rng, 1_000_000, 20)
    fit, peer = lsq.regress(X, y), LinearRegression().fit(X, y)
    assert close(*race(lambda: fit.predict(X), lambda: peer.predict(X), 1, 2))


@pytest.mark.parametrize("job", ["fit", "predict"])
def test_polynomial(race, rng, job):
    x, y = rng.random((2, 2_000_000))
    jobs = (
        lambda: lsq.regress(x, y, basis=lsq.Polynomial(10)),
        lambda: np.polynomial.Polynomial.fit(x, y, 10),
    )
    fit, peer = race(*jobs, 8, 30) if job == "fit" else (make() for make in jobs)
    assert close(fit.predict(x), peer(x))
    if job == "predict":
        race(lambda: fit.predict(x), lambda: peer(x), 1, 2)


@pytest.mark.parametrize("job", ["fit", "predict"])
def test_spline(race, rng, job):
    x, y = rng.random((2, 2_000_000))
    knots, order = np.linspace(0, 1, 52)[1:-1], np.argsort(x)
    t, sorted_x, sorted_y = np.r_[[x.min()] * 4, knots, [x.max()] * 4], x[order], y[order]
    jobs = (
        lambda: lsq.regress(x, y, basis=lsq.Spline(knots)),
        lambda: make_lsq_spline(sorted_x, sorted_y, t, method="norm-eq"),
    )
    fit, peer = race(*jobs, 2, 5) if job == "fit" else (make() for make in jobs)
    assert close(fit.predict(x), peer(x))
    if job == "predict":
        race(lambda: fit.predict(x), lambda: peer(x), 1, 2)


def test_autoregress(race, rng):
    z = np.convolve(rng.standard_normal(1_000_000), [1, 0.5, 0.2], "same")

    def peer():
        A = np.ones((len(z) - 32, 33))
        A[:, 1:] = np.lib.stride_tricks.sliding_window_view(z[:-1], 32)[:, ::-1]
        return np.linalg.solve(A.T @ A, A.T @ z[32:])

    assert close(*race(lambda: lsq.autoregress(z, 32).params, peer, 5, 15))


def test_cross_validate(race, rng):
    X, y = problem(rng, 200_000, 20)
    ours, theirs = race(
        lambda: lsq.cross_validate(X, y, 10, ridge=1.0),
        lambda: cross_val_score(Ridge(), X, y, cv=10, scoring="neg_root_mean_squared_error"),
        25,
        70,
    )
    assert close(ours.test_rms, -theirs)


def test_select(race, rng):
    (X, y), ridges = problem(rng, 200_000, 20), np.logspace(-3, 5, 50)
    ours, theirs = race(
        lambda: lsq.select(X, y, ridge=ridges, folds="loo"),
        lambda: RidgeCV(ridges).fit(X, y),
        5,
        20,
    )
    assert close(ours.rms.min() ** 2, -theirs.best_score_)


def test_gram(race, rng):
    X, y = problem(rng, 1_000_000, 20)
    chunks = list(zip(np.split(X, 100), np.split(y, 100), strict=True))

    def peer():
        products = [(A.T @ A, A.T @ b) for A, b in chunks]
        return np.linalg.solve(*map(sum, zip(*products, strict=True)))

    assert close(*race(lambda: lsq.Gram.from_chunks(chunks).solve().x, peer, 1, 2))


def as_frame(X, y, **more):
    return pl.DataFrame({f"x{j}": X[:, j] for j in range(X.shape[1])} | {"y": y} | more)


@pytest.mark.parametrize("window", [250, 25_000])
def test_rolling(race, rng, window):
    import polars_ols  # noqa: F401

    X, y = problem(rng, 1_000_000, 5)
    frame = as_frame(X, y)
    expression = pl.col("y").least_squares.rolling_ols(
        *frame.columns[:5], window_size=window, add_intercept=True, mode="coefficients"
    )
    fits, theirs = race(lambda: lsq.rolling(X, y, window), lambda: frame.select(expression), 8, 25)
    assert close(np.roll(fits.params[-1], -1), list(theirs[-1, 0].values()), 1e-6)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("labels", ["integers", "text"])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rolling_by(race, rng, library, labels, interleaved):
    import polars_ols  # noqa: F401

    (X, y), rows = problem(rng, 1_000_000, 5), np.arange(1_000_000)
    assets = rows % 2000 if interleaved else rows // 500
    frame = as_frame(X, y, asset=assets if labels == "integers" else assets.astype(str))
    inputs, data = frame.columns[:5], frame if library == "polars" else frame.to_pandas()
    expression = pl.col("y").least_squares.rolling_ols(
        *inputs, window_size=60, add_intercept=True, mode="coefficients"
    )
    fits, theirs = race(
        lambda: lsq.rolling(data[inputs], data["y"], 60, by=data["asset"]),
        lambda: frame.select(expression.over("asset")),
        8,
        25,
    )
    assert close(np.roll(fits.params[-1], -1), list(theirs[-1, 0].values()), 1e-6)


def test_grouped(race, rng):
    (X, y), groups = problem(rng, 1_000_000, 5), rng.integers(0, 10_000, 1_000_000)
    frame = as_frame(X, y, g=groups)
    expression = polars_ds.lin_reg(*frame.columns[:5], target="y", add_bias=True)
    fits, theirs = race(
        lambda: lsq.grouped(X, y, groups), lambda: frame.group_by("g").agg(expression), 5, 15
    )
    assert close(np.roll(fits.params[0], -1), np.ravel(theirs.sort("g")[0, 1].to_list()))


def test_classify(race):
    (X, labels), _ = digits()
    X = X / 255
    ours, theirs = race(
        lambda: lsq.classify(X, labels, ridge=1.0), lambda: RidgeClassifier().fit(X, labels), 1.5, 3
    )
    assert close(ours.params[1:], theirs.coef_.T, 1e-7)
