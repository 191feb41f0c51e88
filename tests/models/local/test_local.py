"""Rolling windows and groups."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore._models.local import batches

import oracle


def check_row(fits, i, X, y, rtol=1e-10, **options):
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        fit = lsq.regress(X, y, **options)
    assert np.all(fits.rank[i] == fit.rank)
    assert np.all(fits.n[i] == fit.n)
    for name in ("params", "stderr", "sigma"):
        assert_allclose(getattr(fits, name)[i], getattr(fit, name), rtol, err_msg=name)
    r2 = fit.r2
    if not options.get(
        "intercept", True
    ):  # R² is uncentred even where an input happens to be flat.
        r2 = 1 - fit.rss / (options.get("weights", np.ones(len(y))) @ y**2)
    assert_allclose(fits.r2[i], r2, rtol, 1e-14)


@pytest.mark.parametrize("window", [15, 255, 256, 257, 511, 512, 513, 900, 5000, None])
@pytest.mark.parametrize("n", [1, 7])
def test_rolling_equals_the_refits(kernels, route, rng, window, n):
    X, Y, w = (
        rng.standard_normal((1400, n)),
        rng.standard_normal((1400, 2)),
        rng.uniform(1, 2, 1400),
    )
    options = {"ridge": 0.5 * (n == 1), "intercept": window != 255}
    fits = lsq.rolling(X, Y, window, min_periods=12, weights=w, **options)
    assert np.isnan(fits.params[:11]).all()
    for t in (11, 14, 15, 255, 256, 511, 512, 513, 767, 768, 1000, 1399):
        rows = slice(max(0, t + 1 - (window or 9999)), t + 1)
        check_row(fits, t, X[rows], Y[rows], weights=w[rows], **options)


@pytest.mark.parametrize("outlier", [1e9, 1e200, 1e-200])
@pytest.mark.parametrize("window", [20, 600])
def test_an_outlier_leaves_no_trace(rng, outlier, window):
    x, y = rng.standard_normal((2, window + 90))
    clean, x[50] = lsq.rolling(x, y, window), outlier
    fits = lsq.rolling(x, y, window)
    assert_allclose(fits.params[50 + window :], clean.params[50 + window :], 1e-15)
    for t in (49 + window, 50 + window):
        rows = slice(t + 1 - window, t + 1)
        exact = oracle.regress(x[rows], y[rows])
        assert_allclose([fits.params[t], fits.stderr[t]], [exact.params, exact.stderr], 1e-14)
    assert fits.residuals(x, y)[-1] == pytest.approx(y[-1] - fits.params[-1] @ [1, x[-1]])


def test_windows_of_timestamps_and_of_tiny_numbers(rng):
    y = rng.standard_normal(60)
    for x in (
        1_760_000_000_000_000_001 + 10**9 * np.arange(60),
        np.r_[1, rng.normal(0, 1e-200, 59)],
    ):
        assert_allclose(
            lsq.rolling(x, y, 30).params[-1], oracle.regress(x[30:], y[30:]).params, 1e-12
        )


@given(seed=st.integers(0, 2**32), window=st.integers(5, 12), intercept=st.booleans())
def test_degenerate_windows(seed, window, intercept):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.choice([0, 0.1, 3], (5, 3)), 6, axis=0) + rng.normal(size=(30, 3)) * [0, 0, 1]
    y = rng.standard_normal(30)
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        fits = lsq.rolling(X, y, window, intercept=intercept)
    for t in range(window - 1, 30, 3):
        rows = slice(t + 1 - window, t + 1)
        check_row(fits, t, X[rows], y[rows], 1e-9, intercept=intercept)


def test_missing_values(rng):
    x, Y = rng.standard_normal(40), rng.standard_normal((40, 2))
    x[10] = Y[12, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[10\] is NaN"):
        lsq.rolling(x, Y, 8)
    fits = lsq.rolling(x, Y, 8, min_periods=7, missing="drop")
    assert np.isnan(fits.sigma[13]).tolist() == [False, True]
    check_row(
        lsq.rolling(x, Y, 8, min_periods=3, missing="drop"), 13, x[6:14], Y[6:14], missing="drop"
    )
    groups = [None, *np.arange(39) % 2]
    check_row(lsq.grouped(x, Y, groups, missing="drop"), 1, x[2::2], Y[2::2], missing="drop")
    with pytest.raises(ValueError, match=r"groups\[0\] is missing"):
        lsq.grouped(Y[:, 0], Y[:, 0], groups)


@pytest.mark.parametrize("kind", ["int", "sparse int", "text"])
def test_groups_equal_the_refits(kernels, rng, kind):
    codes = np.minimum(rng.integers(0, 400, 60_000), 300)
    groups = {
        "int": codes - 5,
        "sparse int": codes * 10**12,
        "text": pd.Series(codes).map("{:03}".format),
    }[kind]
    X, y, w = (
        rng.standard_normal((60_000, 3)),
        rng.standard_normal(60_000),
        rng.integers(0, 3, 60_000),
    )
    X[codes == 7] *= 1e-200
    fits = lsq.grouped(X, y, groups, weights=w)
    assert fits.groups.tolist() == sorted(set(groups))
    for g in (0, 7, 150, 299, 300):
        check_row(fits, g, X[codes == g], y[codes == g], weights=w[codes == g])
    assert_allclose(
        fits.residuals(X, y, groups),
        y - fits.params[codes, 0] - (X * fits.params[codes, 1:]).sum(axis=1),
        atol=1e-13,
    )


def test_a_group_with_a_constant_input_is_flagged(rng):
    x, y, groups = *rng.standard_normal((2, 30)), np.repeat(["a", "b", "c"], 10)
    x[10:20] = 0.3
    with pytest.warns(lsq.RankWarning, match=r"groups \['b'\]"):
        fits = lsq.grouped(x, y, groups)
    assert fits.rank.tolist() == [2, 1, 2]
    assert fits.params[1].tolist() == [pytest.approx(y[10:20].mean()), 0]
    assert_allclose(fits.params[2], oracle.regress(x[20:], y[20:]).params, 1e-15)


def test_edges():
    assert lsq.rolling([], [], 3).params.shape == lsq.grouped([], [], []).params.shape == (0, 2)
    assert np.isnan(lsq.rolling([1, 2], [1, 2], 5).params).all()
    with pytest.warns(lsq.RankWarning):
        assert lsq.grouped([1, 2, 3], [5, 6, 8], [0, 1, 1]).params.tolist() == [[5, 0], [2, 2]]
    with pytest.raises(ValueError, match="more than the window"):
        lsq.rolling([1, 2], [1, 2], 2, min_periods=3)
    with pytest.raises(ValueError, match="unseen label 7"):
        lsq.grouped([1, 2], [1, 2], [0, 0]).residuals([1], [1], [7])


def test_large_groups_are_read_in_pieces(monkeypatch, rng):
    monkeypatch.setattr(limits, "BUILT_CHUNK_BYTES", 2000)
    groups = rng.permutation(np.repeat(np.arange(6), [5, 300, 60, 7, 8, 200]))
    x, y = rng.standard_normal((2, len(groups)))
    x[groups == 5] *= 1e200
    fits = lsq.grouped(x, y, groups)
    for g in range(6):
        check_row(fits, g, x[groups == g], y[groups == g], 1e-14)
    x[row := np.flatnonzero(groups == 1)[-1]] = np.nan
    with pytest.raises(ValueError, match=rf"X\[{row}\] is NaN"):
        lsq.grouped(x, y, groups)


@pytest.mark.parametrize("options", [{}, {"ridge": 1.0}, {"min_periods": 25}, {"intercept": False}])
@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [*((name, v) for name in ("X", "y", "weights") for v in (np.nan, np.inf)), ("weights", -1e-9)],
)
def test_groups_name_a_bad_entry(rng, monkeypatch, options, long, name, value):
    if long:  # Each group is then read in pieces.
        monkeypatch.setattr(limits, "BUILT_CHUNK_BYTES", 200)
    data = {"X": rng.standard_normal(50), "y": rng.standard_normal(50), "weights": np.ones(50)}
    data[name][37] = value
    with pytest.raises(ValueError, match=rf"{name}\[37\]"):
        lsq.grouped(**data, groups=np.arange(50) // 30, **options)


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize("n", [3, 8])
@pytest.mark.parametrize("gap", [3e-6, 1e-6, 5e-7])
def test_groups_near_the_rank_tolerance_of_float32(rng, monkeypatch, gap, n):
    """Their singular values have no gap, and few of them need to be fitted from their rows."""
    A, groups, refits = rng.standard_normal((400, n)), np.arange(400) % 20, []
    X, y = np.float32(A[:, :1] + gap * A), A[:, 0] + rng.standard_normal(400)
    alone = batches._fit_alone
    monkeypatch.setattr(batches, "_fit_alone", lambda *given: refits.append(alone(*given)))
    fits = lsq.grouped(X, y, groups)
    assert len(refits) < 3
    for g in range(20):
        fit = lsq.regress(X[groups == g], y[groups == g])
        assert fits.rank[g] == fit.rank
        assert_allclose(fits.params[g], fit.params, 0, 1e-8 * abs(fit.params).max())
        assert_allclose(fits.stderr[g], fit.stderr, 1e-7)
        r2 = 1 - fit.rss / (20 * y[groups == g].var())
        assert_allclose([fits.sigma[g], fits.r2[g]], [fit.sigma, r2], 1e-8)


@pytest.mark.parametrize("count", [2, 20])
def test_residuals_of_ill_conditioned_groups(rng, count):
    A, groups = rng.standard_normal((200, 3)), np.arange(200) % count
    X, y, w = A[:, :1] + 1e-10 * A, rng.standard_normal(200), rng.uniform(1, 2, 200)
    fits, own = lsq.grouped(X, y, groups, weights=w), groups == 1
    fit = lsq.regress(X[own], y[own], weights=w[own])
    assert_allclose(fits.params[1], fit.params, 0, 1e-15 * abs(fit.params).max())
    assert_allclose(fits.residuals(X, y, groups)[own], fit.residuals(X[own], y[own]), 0, 1e-13)
