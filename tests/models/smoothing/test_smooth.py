import pickle
import signal
import subprocess
import sys
import time
import tracemalloc
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_smoothing_spline
from scipy.stats import t as student

import lsqcore as lsq

import oracle


def reinsch(x, y, w, ridge):
    """The values and second derivatives at distinct sorted x, by Reinsch's band equations.

    The arguments are object arrays of fractions or decimals.
    """
    h, n = np.diff(x), len(x) - 2
    Q = np.array(
        [1 / h[:-1], -1 / h[:-1] - 1 / h[1:], 1 / h[1:]]
    ).T  # Column j has rows j to j + 2.
    M, gamma = np.zeros((n + 2, 3), object), np.zeros(n + 2, object)
    M[:n, 0], M[: max(n - 1, 0), 1], gamma[:n] = (
        (h[:-1] + h[1:]) / 3,
        h[1:-1] / 6,
        np.diff(np.diff(y) / h),
    )
    for j in range(n):
        for d in range(min(3, n - j)):
            M[j, d] += ridge * (Q[j, d:] * Q[j + d, : 3 - d] / w[j + d : j + 3]).sum()
    for j in range(n):
        for d in (1, 2):
            M[j + d, : 3 - d] -= M[j, d] / M[j, 0] * M[j, d:]
            gamma[j + d] -= M[j, d] / M[j, 0] * gamma[j]
    for j in reversed(range(n)):
        gamma[j] = (gamma[j] - M[j, 1:] @ gamma[j + 1 : j + 3]) / M[j, 0]
    gamma = np.r_[[0], gamma[:-1]]
    return y - ridge * np.diff(np.r_[[0], np.diff(gamma) / h, [0]]) / w, gamma


def exact(x, y, w, ridge, at):
    """The spline at some positions, in fractions."""
    x, y, w, at = map(oracle.rational, (x, y, w, at))
    knots = np.array(sorted(set(x)))
    totals = np.array([w[x == k].sum() for k in knots])
    means = np.array([(w * y)[x == k].sum() for k in knots]) / totals
    g, gamma = reinsch(knots, means, totals, Fraction(ridge))

    def value(point):
        i = min(max(np.searchsorted(knots, point) - 1, 0), len(knots) - 2)
        h, a, b = knots[i + 1] - knots[i], point - knots[i], knots[i + 1] - point
        inside = a >= 0 and b >= 0
        bend = sum(c * (inside * d**3 - h * h * d) for c, d in [(gamma[i], b), (gamma[i + 1], a)])
        return (b * g[i] + a * g[i + 1] + bend / 6) / h

    return np.array(list(map(value, at)))


def assert_close(ours, theirs, tolerance=2e-15):
    theirs = np.asarray(theirs, float)
    assert abs(ours - theirs).max() <= tolerance * abs(theirs).max()


def noisy(rng, n):
    x = rng.uniform(0, 3, n)
    return x, np.sin(3 * x) + 0.2 * rng.standard_normal(n), rng.uniform(0.5, 2, n)


POSITIONS = {
    "two": [1.0, 0.0],
    "three": [0.0, 2.0, 0.5],
    "uneven": [0.7, 0.1, 0.0, 3.0, 0.75, 2.0, 1.1, 2.9],
    "repeated": [1.0, 0.0, 0.0, 1.0, 2.5, 3.0, 3.0, 3.0, 0.4],
    "an ulp apart": [0.0, 0.3, 0.1 + 0.2, 1.0, 1 + 2**-52, 1 + 2**-51, 2.0, 3.0, 3 - 2**-51],
    "close at the start": [0.0, 1e-25, 3e-25, 1e-12, 1.0, 2.0, 3.0],
    "far from zero": 2**60 + np.array([0, 1, 3, 4, 9, 11]),
}


@pytest.mark.parametrize("ridge", [0, 1e-200, 1e-50, 1e-9, 0.1, 1e9, 1e300])
@pytest.mark.parametrize("name", POSITIONS)
def test_exact(kernels, rng, name, ridge):
    x = np.array(POSITIONS[name])
    y, w = rng.standard_normal(len(x)), 10 ** rng.uniform(-3, 3, len(x))
    spline = lsq.smooth(x, y, ridge=ridge, weights=w)
    fitted = exact(x, y, w, ridge, x)
    assert_close(spline.predict(x), fitted)
    at = x.min() + (np.arange(-2, 14) if x.dtype.kind == "i" else np.linspace(-1, 4, 24))
    assert_close(spline.predict(at), exact(x, y, w, ridge, at))

    edf = sum(exact(x, unit, w, ridge, x[i : i + 1])[0] for i, unit in enumerate(np.eye(len(x))))
    rss = oracle.rational(w) @ (oracle.rational(y) - fitted) ** 2
    assert_allclose([spline.edf, spline.df_resid], [float(edf), float(len(x) - edf)], 1e-14)
    assert_allclose(spline.rss, float(rss), 1e-14, 1e-50 * (name == "two"))


@pytest.mark.parametrize("ridge", [1e-40, 1, 1e40])
@pytest.mark.parametrize("heavy", [0, 1, 2, 5])
def test_stiff_weights(rng, ridge, heavy):
    x, y, w = noisy(rng, 8)
    w[:heavy], w[-2:] = 1e60, 1e-60
    assert_close(lsq.smooth(x, y, ridge=ridge, weights=w).predict(x), exact(x, y, w, ridge, x))


@pytest.mark.parametrize("n", [9, 127, 128, 129, 511, 512, 513, 577, 40_000])
@pytest.mark.parametrize("ridge", [0, 1e-8, 1e3])
def test_many_points(rng, ridge, n):
    """The sizes lie around the edges of the kernel's blocks."""
    x, y, w = noisy(rng, n)
    x.sort()
    with localcontext(prec=100):
        columns = (np.array(list(map(Decimal, column))) for column in (x, y, w))
        expected = reinsch(*columns, Decimal(ridge))[0]
    assert_close(lsq.smooth(x, y, ridge=ridge, weights=w).predict(x), expected, 3e-16)


@pytest.mark.parametrize("ridge", [0, 1e-3, 1])
def test_scipy(rng, ridge):
    x, y, w = noisy(rng, 50)
    x = np.linspace(0, 3, 50) + x / 100
    at = np.linspace(x[0], x[-1], 300)
    theirs = make_smoothing_spline(x, y, w, ridge)(at)
    assert_close(lsq.smooth(x, y, ridge=ridge, weights=w).predict(at), theirs, 1e-11)


@pytest.mark.parametrize("n", [6, 30, 300])
@pytest.mark.parametrize("decimals", [1, 15])
def test_gcv_against_brute_force(rng, n, decimals):
    x, y, w = noisy(rng, n)
    x, y = x.round(decimals), y + 1e9 * x

    def score(ridge):
        spline = lsq.smooth(x, y, ridge=ridge, weights=w)
        return spline.rss / spline.df_resid**2

    chosen = lsq.smooth(x, y, weights=w)
    assert score(chosen.ridge) <= min(map(score, np.logspace(-20, 12, 800))) * (1 + 1e-6)
    assert_array_equal(
        chosen.predict(x), lsq.smooth(x, y, ridge=chosen.ridge, weights=w).predict(x)
    )


@pytest.mark.parametrize("y", [[1, 5], [1, 5, 2], [3] * 9, [0] * 9, range(9)])
def test_gcv_takes_the_line_if_nothing_is_better(y):
    assert lsq.smooth(np.arange(len(y)), y).edf == pytest.approx(2, abs=1e-6)


@pytest.mark.parametrize("powers", [(900, 0, 0), (-900, 900, 0), (0, -900, 901), (30, 0, -900)])
def test_units_decide_nothing(rng, powers):
    x, y, w = noisy(rng, 60)
    a, b, c = 2.0 ** np.array(powers)
    plain, scaled = lsq.smooth(x, y, weights=w), lsq.smooth(a * x, b * y, weights=c * w)
    assert scaled.edf == plain.edf
    assert_array_equal(scaled.predict(a * x), b * plain.predict(x))
    limits = np.array(plain.interval(x, weights=w))
    assert_close(np.array(scaled.interval(a * x, weights=c * w)), b * limits)


def test_rows_without_weight_are_absent(rng):
    x, y, w = noisy(rng, 30)
    more = lsq.smooth(np.r_[x, np.nan, 9], np.r_[y, 1, np.inf], weights=np.r_[w, 0, 0])
    assert repr(more) == repr(lsq.smooth(x, y, weights=w))


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pd.Series,
        pl.Series,
        np.int16,
        np.float32,
        np.longdouble,
        lambda v: v[:, None],
        lambda v: np.repeat(v, 2)[::2],
        lambda v: pd.DataFrame({"v": v}),
        lambda v: v.astype(">f8"),
    ],
)
def test_containers(rng, wrap):
    x, y, w = rng.integers(1, 40, (3, 30))
    expected = lsq.smooth(1.0 * x, 1.0 * y, weights=1.0 * w).interval(x)
    spline = pickle.loads(pickle.dumps(lsq.smooth(wrap(x), wrap(y), weights=wrap(w))))
    assert_array_equal(spline.interval(wrap(x)), expected)


def test_dates(rng):
    ticks = 1_800_000_000_000_000_000 + rng.permutation(12) ** 2 * 1000
    dates, y, ridge = pd.Series(ticks.astype("M8[ns]"), name="$when$"), rng.normal(size=12), 1e-30
    days = oracle.rational(ticks) / (86_400 * 10**9)
    spline = lsq.smooth(dates, y, ridge=ridge)
    assert_close(spline.predict(dates), exact(days, y, np.ones(12), ridge, days))
    assert_array_equal(spline.predict(dates.astype("M8[us]")), spline.predict(dates))
    assert spline.plot(dates, y).get_xlabel() == r"\$when\$"
    with pytest.raises(TypeError, match="holds numbers"):
        spline.predict([1.0])


def test_intervals(rng):
    """A weightless point's variance v shows in its leverage v/(1 + v) once it has weight 1."""
    x, y, w = noisy(rng, 9)
    spline, at = lsq.smooth(x, y, ridge=0.01, weights=w), np.array([-1, x[3], 1.5, 4])
    unit = np.eye(10)[-1]
    leverages = [exact(np.r_[x, a], unit, np.r_[w, 1], 0.01, [a])[0] for a in at]
    variances = np.array([float(h / (1 - h)) for h in leverages])
    factor = student.ppf(0.95, spline.df_resid) * spline.sigma
    for kind, noise in ("mean", 0), ("prediction", 1 / 4):
        low, high = spline.interval(at, level=0.9, kind=kind, weights=4)
        assert_allclose((high - low) / 2, factor * np.sqrt(variances + noise), 1e-13)
        assert_allclose((high + low) / 2, spline.predict(at), 1e-13)
    assert spline.predict([]).shape == spline.interval([])[0].shape == (0,)


@pytest.mark.parametrize("name", list(POSITIONS)[:-1])
def test_to_function(rng, name):
    x, at = np.array(POSITIONS[name]), np.linspace(-4, 7, 200)
    spline = lsq.smooth(x, rng.standard_normal(len(x)), ridge=0.01)
    assert_close(spline.to_function()(at), spline.predict(at), 1e-14)
    assert_close(spline.to_function()(x), spline.predict(x), 1e-14)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": [1, 1, 1]}, ValueError, "two distinct"),
        ({"x": [], "y": []}, ValueError, "two distinct"),
        ({"weights": [0, 0, 1]}, ValueError, "two distinct"),
        ({"x": [1, np.nan, 2]}, ValueError, r"x\[1\] is NaN"),
        ({"y": [1, 2, np.inf]}, ValueError, r"y\[2\] is inf"),
        ({"y": [1, 2]}, ValueError, "3 rows"),
        ({"y": np.eye(3)}, ValueError, "y must be one column"),
        ({"y": [1j, 2, 3]}, TypeError, "complex"),
        ({"x": list("abc")}, TypeError, "text"),
        ({"weights": [1, -1, 1]}, ValueError, "negative"),
        ({"ridge": -1}, ValueError, "negative"),
        ({"ridge": np.nan}, ValueError, "NaN"),
        ({"ridge": "aic"}, ValueError, "'gcv'"),
        ({"ridge": [1, 2]}, ValueError, "'gcv'"),
        ({"x": [0, 1e-200, 1], "ridge": 0}, ValueError, "too small"),
    ],
)
def test_bad_input(changes, error, message):
    with pytest.raises(error, match=message):
        lsq.smooth(**{"x": [0, 1, 2], "y": [1, 0, 2]} | changes)


def test_interpolation_has_no_intervals():
    spline = lsq.smooth([0, 1, 2], [1, 0, 2], ridge=0)
    with pytest.raises(ValueError, match="interpolates"):
        spline.interval([1])
    assert np.isnan(spline.sigma)
    assert not spline.plot([0, 1, 2], [1, 0, 2]).collections


def test_memory(rng):
    x, y, w = noisy(rng, 200_000)
    lsq.smooth(x[:9], y[:9])
    tracemalloc.start()
    lsq.smooth(x, y, weights=w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * len(x)


SCRIPT = """
import signal
import numpy as np
from lsqcore import smooth

signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.arange(3e6)
y = np.sin(x)
try:
    print(flush=True)
    smooth(x, y)
except KeyboardInterrupt:
    print("stopped", flush=True)
"""


def test_interruption():
    command, root = [sys.executable, "-c", SCRIPT], Path(__file__).parents[3]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
        assert process.stdout.readline() == "stopped\n"
        assert time.perf_counter() - start < 1
