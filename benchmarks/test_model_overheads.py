"""Models on inputs where a fixed cost, or a hard corner, could outweigh the arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.interpolate import make_lsq_spline
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import cross_val_score

import lsqcore as lsq

from harness import close

FLOOR, GOAL = 0.5, 1


def problem(rng, m, n, *k):
    X = rng.standard_normal((m, n))
    return X, X @ rng.standard_normal((n, *k)) + rng.standard_normal((m, *k))


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.mark.parametrize("is_new", [False, True], ids=["again", "new"])
@pytest.mark.parametrize(("m", "n", "levels"), [(100, 3, 4), (500, 25, 40), (50_000, 5, 40)])
def test_formula(race, rng, m, n, levels, is_new):
    """A formula that was fitted lately is not read again. Trailing spaces make it a new one."""
    X, y = problem(rng, m, n)
    frame = pd.DataFrame(X).add_prefix("x").assign(g=np.arange(m) % levels)
    spec, data = f"y ~ {' + '.join(frame.columns[:-1])} + C(g)", frame.assign(y=y)
    counts = iter(range(10**9))

    def ours():
        spaces = f"{next(counts) * is_new:b}".translate({ord("0"): " ", ord("1"): "\t"})
        return lsq.formula(spec + spaces, data)

    def peer():
        return LinearRegression().fit(pd.get_dummies(frame, columns=["g"], drop_first=True), y)

    fit, theirs = race(ours, peer, FLOOR, GOAL)
    assert close(fit.coef, theirs.coef_)


@pytest.mark.parametrize(
    ("kind", "m", "n", "k"),
    [
        ("one point", 100, 5, 1),
        ("sparse", 20_000, 300, 1),
        ("sparse", 20_000, 300, 30),
        ("dense", 20_000, 50, 80),
        ("dense", 3000, 400, 40),
        ("singular", 20_000, 50, 1),
    ],
)
@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
def test_predict(race, rng, kind, m, n, k):
    X, Y = problem(rng, m, n, k)
    if kind == "sparse":
        X = sparse.csr_array(X * (rng.random((m, n)) < 0.01))
    if kind == "singular":
        X[:, -1] = X[:, 0]
    fit, peer = lsq.regress(X, Y), LinearRegression(tol=1e-12).fit(X, Y)
    X = X[:1] if kind == "one point" else X
    assert close(*race(lambda: fit.predict(X), lambda: peer.predict(X), FLOOR, GOAL))


def test_small_polynomial(race, rng):
    x, y = rng.random((2, 500))
    ours, theirs = race(
        lambda: lsq.regress(x, y, basis=lsq.Polynomial(3)).params,
        lambda: np.polynomial.Polynomial.fit(x, y, 3),
        FLOOR,
        GOAL,
    )
    assert close(ours, theirs.convert().coef)


def test_small_spline(race, rng):
    (x, y), knots = rng.random((2, 500)), np.linspace(0, 1, 6)[1:-1]

    def peer():
        order = np.argsort(x)
        return make_lsq_spline(x[order], y[order], np.r_[[0] * 4, knots, [1] * 4])

    fit, theirs = race(lambda: lsq.regress(x, y, basis=lsq.Spline(knots)), peer, FLOOR, GOAL)
    assert close(fit.predict(x), theirs(x))


def test_gram_row_by_row(race, rng):
    """A solution after each row. The peer's recursion is quicker, and drifts."""
    A, b = problem(rng, 205, 5)

    def ours():
        gram = lsq.Gram().update(A[:5], b[:5])
        for row, value in zip(A[5:], b[5:], strict=True):
            x = gram.decay(0.99).update(row, value).solve().x
        return x

    def peer():
        P, x = np.linalg.inv(A[:5].T @ A[:5]), np.linalg.solve(A[:5], b[:5])
        for row, value in zip(A[5:], b[5:], strict=True):
            direction = P @ row
            gain = direction / (0.99 + row @ direction)
            x, P = x + gain * (value - row @ x), (P - np.outer(gain, direction)) / 0.99
        return x

    assert close(*race(ours, peer, FLOOR, GOAL))


def test_responses_with_their_own_gaps(race, rng):
    X, Y = problem(rng, 250, 5, 2000)
    Y[rng.random(Y.shape) < 0.02] = np.nan

    def peer():
        A, known = with_ones(X), ~np.isnan(Y.T)
        fits = [np.linalg.lstsq(A[rows], y[rows])[0] for y, rows in zip(Y.T, known, strict=True)]
        return np.transpose(fits)

    assert close(*race(lambda: lsq.regress(X, Y, missing="drop").params, peer, FLOOR, GOAL))


@pytest.mark.parametrize("kind", ["wide", "singletons", "singular"])
@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
def test_select_with_tiny_ridges(race, rng, kind):
    X, y = problem(rng, *((100, 300) if kind == "wide" else (2000, 100)))
    if kind == "singletons":
        X[:, 5:] = np.eye(95)[np.r_[:50, rng.integers(50, 95, 1950)]]
    if kind == "singular":
        X[:, -1] = X[:, 0] + X[:, 1]
    ridges = np.logspace(-8, 2, 11)
    ours, theirs = race(
        lambda: lsq.select(X, y, ridge=ridges, folds="loo"),
        lambda: RidgeCV(ridges).fit(X, y),
        FLOOR,
        GOAL,
    )
    assert close(ours.rms.min() ** 2, -theirs.best_score_, 1e-3)


def test_small_weighted_regress(race, rng):
    (X, y), w = problem(rng, 100, 5), rng.random(100)
    fit, peer = race(
        lambda: lsq.regress(X, y, weights=w), lambda: LinearRegression().fit(X, y, w), 2, 10
    )
    assert close(fit.coef, peer.coef_)


def test_small_rolling(race, rng):
    X, y = problem(rng, 30, 2)

    def peer():
        A = with_ones(X)
        return [np.linalg.lstsq(A[t - 15 : t], y[t - 15 : t])[0] for t in range(15, 31)]

    assert close(*race(lambda: lsq.rolling(X, y, 15).params[14:], peer, FLOOR, GOAL))


def test_small_grouped(race, rng):
    (X, y), groups = problem(rng, 100, 2), np.arange(100) % 5

    def peer():
        A = with_ones(X)
        return [np.linalg.lstsq(A[groups == g], y[groups == g])[0] for g in np.unique(groups)]

    assert close(*race(lambda: lsq.grouped(X, y, groups).params, peer, FLOOR, GOAL))


def test_small_trend(race, rng):
    z, t = rng.random(120), np.arange(120)
    fit, peer = race(
        lambda: lsq.trend(z, 12),
        lambda: LinearRegression().fit(np.column_stack([t, np.eye(12)[t % 12, 1:]]), z),
        1,
        2,
    )
    assert close(fit.slope, peer.coef_[0])


def test_small_autoregress(race, rng):
    z = rng.random(100)
    ours, peer = race(
        lambda: lsq.autoregress(z, 4).params,
        lambda: LinearRegression().fit(sliding_window_view(z[:-1], 4), z[4:]),
        2,
        5,
    )
    assert close(ours[:0:-1], peer.coef_)


def test_small_cross_validate(race, rng):
    X, y = problem(rng, 100, 5)
    ours, theirs = race(
        lambda: lsq.cross_validate(X, y),
        lambda: cross_val_score(LinearRegression(), X, y, scoring="neg_root_mean_squared_error"),
        5,
        15,
    )
    assert close(ours.test_rms, -theirs)
