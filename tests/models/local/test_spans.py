"""Rolling fits by group, over spans of time and with a half-life; several keys; frames."""

import datetime
import pickle
import warnings
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore._models.local import batches

import oracle

START = np.datetime64("2020-01-01")


def window_of(t, ids, days, window, halflife):
    """The rows of window t and their ages in half-lives, from the definition."""
    own = np.flatnonzero(ids == ids[t])
    if isinstance(window, str):
        rows = own[(days[own] <= days[t]) & (days[own] > days[t] - int(window[:-1]))]
    elif window is None and not isinstance(halflife, int):
        rows = own[days[own] <= days[t]]
    else:
        rows = own[own <= t][-(window or len(own)) :]
    if isinstance(halflife, str):
        return rows, [Fraction(int(age), int(halflife[:-1])) for age in days[t] - days[rows]]
    return rows, [Fraction(age, halflife) if halflife else 0 for age in range(len(rows))][::-1]


def exact_weights(ages):
    def power(age):
        return mpmath.mpf(2) ** (200 - mpmath.mpf(age.numerator) / age.denominator)

    with mpmath.workprec(200):
        return np.array([Fraction(int(power(age)), 2**200) for age in ages], object)


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.setattr(batches, "_fit_alone", None)


@pytest.mark.parametrize("halflife", [None, 7, "11D"])
@pytest.mark.parametrize("window", [9, 60, "25D", "150D", None])
@pytest.mark.parametrize(("groups", "block", "inputs"), [(1, 4, 2), (3, 8, 8), (3, 256, 1)])
def test_every_kind_equals_the_refits(
    kernels, rng, monkeypatch, window, halflife, groups, block, inputs
):
    monkeypatch.setattr(limits, "WINDOW_BLOCK", block)
    monkeypatch.setattr(limits, "WINDOW_CHUNK_ROWS", 40)
    m = 300
    X, Y, w = rng.standard_normal((m, inputs)), rng.standard_normal((m, 2)), rng.uniform(1, 2, m)
    ids, days = rng.integers(0, groups, m), np.cumsum(rng.choice([0, 0, 1, 1, 5], m))
    w[rng.random(m) < 0.1] = 0
    options = {"times": START + days, "by": ids, "halflife": halflife, "ridge": 0.5}
    fits = lsq.rolling(X, Y, window, weights=w, min_periods=3, **options)
    A, penalty = np.column_stack([np.ones(m), X]), np.diag([0] + [0.5] * inputs)
    expected, counts = np.full(fits.params.shape, np.nan), np.zeros(m)
    for t in range(m):
        rows, ages = window_of(t, ids, days, window, halflife)
        counts[t], weighted = np.count_nonzero(w[rows]), A[rows].T * w[rows]
        weighted *= 0.5 ** np.array(ages, float)
        if counts[t] >= 3:
            expected[t] = np.linalg.solve(weighted @ A[rows] + penalty, weighted @ Y[rows])
    assert_array_equal(fits.n[:, 0], counts)
    assert_allclose(fits.params, expected, 0, 1e-12)


@pytest.mark.parametrize(
    ("window", "halflife"), [(40, None), ("90D", None), (None, 9), (None, "13D"), ("70D", "13D")]
)
def test_last_digits_with_close_columns(kernels, no_refits, rng, monkeypatch, window, halflife):
    monkeypatch.setattr(limits, "WINDOW_BLOCK", 8)
    x, other, y = rng.standard_normal((3, 160))
    X, ids = np.column_stack([x, x + 1e-7 * other]), np.arange(160) % 2
    days = 10_000 + np.cumsum(rng.integers(0, 3, 160))
    fits = lsq.rolling(X, y, window, times=START + days, by=ids, halflife=halflife, min_periods=9)
    for t in (100, 159):
        rows, ages = window_of(t, ids, days, window, halflife)
        exact = oracle.regress(X[rows], y[rows], exact_weights(ages))
        assert_allclose(fits.params[t], exact.params, 1e-14)
        assert_allclose(fits.r2[t], exact.r2, 1e-10)
        if not halflife:
            assert_allclose([*fits.stderr[t], fits.sigma[t]], [*exact.stderr, exact.sigma], 1e-8)


@pytest.mark.parametrize("halflife", [None, 10])
@pytest.mark.parametrize("outlier", [1e9, 1e200, 1e-200])
def test_an_outlier_leaves_no_trace(rng, monkeypatch, outlier, halflife):
    monkeypatch.setattr(limits, "WINDOW_BLOCK", 4)
    (x, y), ids, days = rng.standard_normal((2, 100)), np.arange(100) % 2, np.arange(100) // 2
    options = {"times": START + days, "by": ids, "halflife": halflife}
    clean, x[30] = lsq.rolling(x, y, "12D", **options), outlier
    fits = lsq.rolling(x, y, "12D", **options)
    assert_allclose(fits.params[54:], clean.params[54:], 1e-15)
    assert_allclose(fits.params[1::2], clean.params[1::2], 1e-15)
    rows, ages = window_of(52, ids, days, "12D", halflife)
    exact = oracle.regress(x[rows], y[rows], exact_weights(ages))
    assert_allclose(fits.params[52], exact.params, 1e-14)


@pytest.mark.parametrize("halflife", [None, 10])
def test_a_second_pass_measures_faint_noise(no_refits, rng, halflife):
    ids, days = rng.integers(0, 2, 200), np.arange(200)
    y = 1_700_000_000 * 10**9 + (ids + 1) * days * 1000 + rng.integers(-10, 10, 200)
    options = {"times": START + days, "by": ids, "halflife": halflife, "min_periods": 5}
    fits = lsq.rolling(days, y, "50D", **options)
    for t in (60, 127, 128, 199):
        rows, ages = window_of(t, ids, days, "50D", halflife)
        exact = oracle.regress(days[rows], y[rows], exact_weights(ages))
        assert_allclose([*fits.params[t], fits.r2[t]], [*exact.params, exact.r2], 1e-14)
        assert halflife or fits.sigma[t] == pytest.approx(exact.sigma, 1e-10)


def test_many_half_lives(no_refits, rng):
    x, y = rng.standard_normal((2, 5000))
    fits = lsq.rolling(x, y, None, halflife=1.5)
    exact = oracle.regress(x[-200:], y[-200:], exact_weights(np.arange(200)[::-1] / Fraction(3, 2)))
    assert_allclose(fits.params[-1], exact.params, 1e-14)
    assert fits.n[-1] == 5000
    fits = pickle.loads(pickle.dumps(fits))
    assert "r2" in repr(fits)
    assert list(fits.to_frame()) == ["intercept", "x", "r2", "n", "rank"]
    with pytest.raises(ValueError, match="do not measure noise"):
        _ = fits.stderr


def test_spellings_agree(rng):
    (x, y), hours = rng.standard_normal((2, 80)), np.cumsum(rng.integers(0, 9, 80))
    times = START + hours.astype("m8[h]")
    index = pd.DatetimeIndex(times.astype("M8[ns]"), tz="UTC").tz_convert("Asia/Tokyo")
    expected = lsq.rolling(x, y, "1.5D", times=times, halflife="20h").params
    for fits in (
        lsq.rolling(x, y, 36, times=hours, halflife=20),
        lsq.rolling(x, y, 9.0, times=hours / 4 - 50, halflife=5.0),
        lsq.rolling(pd.Series(x, index), y, "1D12h", halflife=pd.Timedelta("20h")),
        lsq.rolling(x, y, datetime.timedelta(1.5), times=index, halflife=np.timedelta64(20, "h")),
        lsq.rolling(x, y, "36h", times=pl.Series(times.astype("M8[us]")), halflife="1200min"),
    ):
        assert_allclose(fits.params, expected, 1e-15)


def test_groups_equal_separate_calls_on_any_threads(rng):
    (x, y), ids = rng.standard_normal((2, 40_000)), rng.integers(0, 3, 40_000)
    fits = lsq.rolling(x, y, 700, by=ids)
    with lsq.threads(1):
        assert_array_equal(lsq.rolling(x, y, 700, by=ids).params, fits.params)
    alone = lsq.rolling(x[ids == 1], y[ids == 1], 700)
    for name in ("params", "stderr", "sigma", "n", "rank"):
        assert_allclose(getattr(fits, name)[ids == 1], getattr(alone, name), 1e-14)


def test_rows_without_a_label_or_a_time_are_dropped(rng):
    x, y = rng.standard_normal((2, 12))
    ids, times, kept = np.array(list("ab" * 6), object), START + np.arange(12), np.ones(12, bool)
    ids[4], times[7], kept[[4, 7]] = None, "NaT", False
    fits = lsq.rolling(x, y, 3, by=ids, times=times, missing="drop")
    assert_allclose(fits.params[kept], lsq.rolling(x[kept], y[kept], 3, by=ids[kept]).params)
    assert np.isnan(fits.params[~kept]).all()
    assert fits.to_frame("polars")["group"][4] is None
    fits = lsq.rolling(x, y, "4D", times=times, missing="drop")
    assert fits.n.tolist() == [1, 2, 3, 4, 4, 4, 4, 0, 3, 3, 3, 4]


@pytest.mark.parametrize(
    ("window", "options", "error", "message"),
    [
        (2, {"times": [1, 3, 2, 4]}, ValueError, "from 3 at row 1 back to 2 at row 2"),
        (2, {"times": [3, 1, 2, 4], "by": [0, 1, 0, 1]}, ValueError, "each group.*row 0.*row 2"),
        (2, {"by": ["a", None, "a", "b"]}, ValueError, r"by\[1\] is missing"),
        (2, {"by": {"a": [1] * 4, "b": [1, 1, np.nan, 1]}}, ValueError, r"by\['b'\]\[2\] is miss"),
        (2, {"by": [1, 2]}, ValueError, "4 labels"),
        (2, {"times": [1, np.nan, 2, 3]}, ValueError, r"times\[1\] is missing"),
        (2, {"times": [1, 2, 3, np.inf]}, ValueError, "must be finite"),
        (2, {"times": [1, 2]}, ValueError, "4 rows"),
        (2, {"times": list("abcd")}, TypeError, "holds text"),
        ("3D", {}, TypeError, "needs dates"),
        ("3M", {"times": START + np.arange(4)}, ValueError, "months"),
        ("0D", {"times": START + np.arange(4)}, ValueError, "positive"),
        (None, {"halflife": -1}, ValueError, "positive"),
        (None, {"halflife": np.nan}, ValueError, "finite"),
        (None, {"halflife": 1e-20}, ValueError, "too short"),
        (None, {"halflife": 2, "ridge": "gcv"}, ValueError, "not supported"),
    ],
)
def test_bad_input(window, options, error, message):
    with pytest.raises(error, match=message):
        lsq.rolling([1, 2, 4, 8], [1, 3, 2, 5], window, **options)


@pytest.fixture
def panel(rng):
    dates = pd.date_range("2024-03-25", periods=12, tz="Europe/Paris", name="date").repeat(2)
    columns = dict(zip("nyz", rng.standard_normal((3, 24)), strict=True))
    return pd.DataFrame(columns | {"asset": ["b", "a"] * 12, "era": np.arange(24) // 12}, dates)


def test_an_index_has_to_be_in_order_only_within_groups(panel):
    stacked = panel.sort_values("asset", kind="stable")
    fits = lsq.rolling(stacked.n, stacked.y, "5D", by=stacked.asset)
    expected = lsq.rolling(panel.n, panel.y, "5D", by=panel.asset).to_frame().sort_index()
    pd.testing.assert_frame_equal(fits.to_frame(), expected)
    with pytest.raises(ValueError, match="the index goes from"):
        lsq.rolling(stacked.n, stacked.y, 5, by=stacked.era)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_frames_keep_dates_and_labels(panel, backend):
    def flat(fits):
        frame = pickle.loads(pickle.dumps(fits)).to_frame(backend)
        return frame.reset_index() if backend == "pandas" else frame.to_pandas()

    for times in (None, panel.index):
        fits = lsq.rolling(panel[["n"]], panel.y, 4, by=panel.asset, times=times)
        frame = flat(fits)
        assert list(frame)[:5] == ["asset", "date", "intercept", "n", "intercept_stderr"]
        assert frame.asset.tolist() == panel.asset.tolist()
        assert frame.date.tolist() == panel.index.tolist()
        assert_array_equal([frame.n, frame.n_], [fits.params[:, 1], fits.n])
    fits = lsq.grouped(panel.n, panel[["y", "z"]], panel[["asset", "era"]])
    frame = flat(fits).set_index(["asset", "era", "response"])
    assert frame.loc[("b", 0, "z"), "n_stderr"] == fits.stderr[2, 1, 1]
    assert flat(lsq.rolling(panel.n, panel.y, 4)).date.tolist() == panel.index.tolist()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, dict])
def test_grouped_by_several_keys(rng, container):
    (x, y), (a, b, c) = rng.standard_normal((2, 300)), rng.integers(0, 3, (3, 300))
    keys = {"a": np.array(list("pqr"))[a], "b": 10 * b, "c": c == 0}
    fits, joint = lsq.grouped(x, y, container(keys)), 6 * a + 2 * b + (c == 0)
    expected = lsq.grouped(x, y, joint)
    assert fits.groups[3] == ("p", 10, True)
    assert_array_equal(fits.params, expected.params)
    reordered = container(dict(reversed(keys.items())))
    assert_array_equal(fits.residuals(x, y, reordered), expected.residuals(x, y, joint))
    with pytest.raises(ValueError, match=r"unseen label \('.', 5,"):
        fits.residuals(x, y, container(keys | {"b": np.full(300, 5)}))
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        assert len(lsq.grouped(x, y, np.column_stack([x, y, x, y])).groups) == 300


@pytest.mark.parametrize("gap", [1e-8, 1e-9, 1e-10, 1e-11])
@pytest.mark.parametrize("is_offset", [False, True])
def test_ill_conditioned_sets_keep_their_digits(rng, gap, is_offset):
    (x, other, y), ids = rng.standard_normal((3, 60)), np.arange(60) % 2
    X = np.column_stack([x, 1 / gap + other if is_offset else x + gap * other])
    options = {"by": ids, "min_periods": 20}
    for params, rows, halflife in [
        (lsq.rolling(X, y, 20).params[50], slice(31, 51), None),
        (lsq.rolling(X, y, 20, **options).params[50], slice(12, 51, 2), None),
        (lsq.rolling(X, y, 20, halflife=7, **options).params[50], slice(12, 51, 2), 7),
        (lsq.grouped(X[:40], y[:40], ids[:40]).params[0], slice(0, 40, 2), None),
    ]:
        weights = halflife and exact_weights(np.arange(20)[::-1] / Fraction(halflife))
        exact = oracle.regress(X[rows], y[rows], weights).params
        norms = np.append(20**0.5, np.linalg.norm(X[rows], axis=0))
        assert np.linalg.norm((params - exact) * norms) < 1e-14 * np.linalg.norm(exact * norms)


@pytest.mark.parametrize("minutes", range(10, 20))
def test_a_night_that_fades_the_day_before_lowers_the_rank(rng, minutes):
    day = np.datetime64("2024-01-01T09:30") + np.arange(60)
    times, X = np.append(day, day + np.timedelta64(1, "D")), rng.standard_normal((120, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lsq.RankWarning)
        fits = lsq.rolling(X, X.sum(axis=1) + 1, None, times=times, halflife=f"{minutes}min")
    assert np.allclose(fits.params[fits.rank == 4], 1, rtol=0, atol=1e-2)
    assert np.allclose(fits.params[64:], 1, rtol=0, atol=1e-13)


@pytest.mark.parametrize("window", [9, 60, None, "40D", "few groups", "groups"])
@pytest.mark.parametrize("gap", [1e-8, 1e-11])
def test_ill_conditioned_sets_are_whitened(kernels, no_refits, rng, window, gap):
    m, ids, days = 240, np.arange(240) % 2, np.arange(240) // 2
    X, w = rng.standard_normal((m, 1)) + gap * rng.standard_normal((m, 3)), rng.uniform(1, 2, m)
    Y = np.column_stack([X.sum(axis=1), X[:, 0]]) + [1e-3, 1] * rng.standard_normal((m, 2))
    if window in ("few groups", "groups"):
        ids = np.arange(m) % (20 if window == "groups" else 2)
        fits, sets = lsq.grouped(X, Y, ids, weights=w), {g: ids == g for g in (0, 1)}
    else:
        fits = lsq.rolling(X, Y, window, times=START + days, by=ids, weights=w, min_periods=9)
        sets = {t: window_of(t, ids, days, window, None)[0] for t in (16, 101, 239)}
    for i, rows in sets.items():
        for c in range(2):
            exact = oracle.regress(X[rows], Y[rows, c], w[rows])
            assert np.linalg.norm(fits.params[i, :, c] - exact.params) < 1e-14 * np.hypot.reduce(
                exact.params
            )
            assert_allclose([fits.sigma[i, c], fits.r2[i, c]], [exact.sigma, exact.r2], 1e-10)
            assert_allclose(fits.stderr[i, :, c], exact.stderr, 1e-15 / gap)


@pytest.mark.parametrize("outlier", [0, 1e6, 1e18])
@pytest.mark.parametrize("residual", [1, 2**12])
def test_whitening_keeps_the_digits_beside_large_residuals(rng, residual, outlier):
    """Each row comes twice, with opposite residuals, so that the solution is known."""
    X = rng.integers(2**30, size=(40, 1)) + rng.integers(-2, 3, (40, 3)).astype(float)
    X[13, 1] += outlier
    z, x = residual * 2.0**20 * rng.integers(1, 9, 40), [5, 1, -2, 3]
    y = np.repeat(x[0] + X @ x[1:], 2) + np.c_[z, -z].ravel()
    fits = lsq.rolling(np.repeat(X, 2, axis=0), y, 20)
    assert_allclose(fits.params[[19, 25, 47, 49, 79], 1:], [x[1:]] * 5, 1e-14)


@pytest.mark.parametrize("window", [1, 7, 300])
def test_series_of_many_lengths(kernels, rng, monkeypatch, window):
    monkeypatch.setattr(limits, "WINDOW_CHUNK_ROWS", 256)
    ids = np.repeat(np.arange(40), np.exp(rng.uniform(0, 6.5, 40)).astype(int))
    (x, y), rows = rng.standard_normal((2, len(ids))), np.arange(len(ids))
    options = {"by": ids, "min_periods": min(window, 3), "ridge": 1.0}
    fits, spans = (
        lsq.rolling(x, y, window, **options),
        lsq.rolling(x, y, window, times=rows, **options),
    )
    assert_array_equal(fits.n, spans.n)
    assert_allclose(fits.params, spans.params, 1e-14)
    assert_allclose(fits.stderr, spans.stderr, 1e-10)


@pytest.mark.parametrize("row", [0, 50, 101])
@pytest.mark.parametrize("window", [5, None])
def test_windows_name_a_bad_entry(rng, window, row):
    (x, y), ids = rng.standard_normal((2, 102)), np.arange(102) // 100
    x[row] = np.nan
    for by in (None, ids):
        with pytest.raises(ValueError, match=rf"X\[{row}"):
            lsq.rolling(x, y, window, by=by, min_periods=5)


def test_a_named_index_of_numbers_that_goes_back(rng):
    data = pd.DataFrame(rng.standard_normal((12, 2)), columns=["x", "y"])
    data = data.assign(firm=np.repeat([7, 3], 6), year=np.tile(np.arange(2000, 2006), 2))
    panel = data.set_index(["firm", "year"])
    lsq.rolling(panel[["x"]], panel.y, 3, by="firm")
    lsq.rolling(data.x[::-1], data.y[::-1], 3)
    with pytest.warns(UserWarning, match="the index 'year' goes from 2005"):
        lsq.rolling(panel[["x"]][::-1], panel.y[::-1], 3, by="firm")
    stacked = data.set_index("year")
    with pytest.warns(UserWarning, match="by="):
        lsq.rolling(stacked.x, stacked.y, 3)
