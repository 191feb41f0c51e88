"""Series, streams, groups and windows."""

import numpy as np
import polars as pl
import polars_ols  # noqa: F401
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression

import lsqcore as lsq

from .case import ARRAYS


def draw_series(case):
    order = case.size(1, 200)
    z = case.rng.standard_normal(case.size(3 * order + 5, case.work / (order * (order + 100))))
    case.note(f"{len(z)} by {order}")
    return scipy.signal.lfilter([1], [1, -case.choose([0, 0.9, 1])], z), order


def trend(case):
    z, period = draw_series(case)
    t = np.arange(len(z))
    return (
        lambda: lsq.trend(z, period).params,
        lambda: np.linalg.lstsq(np.column_stack([t, np.eye(period)[t % period]]), z),
    )


def autoregress(case):
    z, order = draw_series(case)
    return (
        lambda: lsq.autoregress(z, order).params,
        lambda: LinearRegression().fit(sliding_window_view(z[:-1], order), z[order:]),
    )


def gram(case):
    A, b = case.data(tall=True, responses=100)
    size = case.size(min(1000, len(b) // 2), len(b) // 2)
    case.note(f"in chunks of {size}")
    chunks = [(A[i : i + size], b[i : i + size]) for i in range(0, len(b), size)]
    return (
        lambda: lsq.Gram.from_chunks(chunks).solve(),
        lambda: np.linalg.lstsq(*map(np.concatenate, zip(*chunks, strict=True))),
    )


def recursive(case):
    """A solution after each row, with forgetting, beside recursive least squares in NumPy."""
    n = case.size(1, 50)
    case.note(n)
    A = case.rng.standard_normal((n + 50, n))
    b = case.response(A)

    def ours():
        summary = lsq.Gram().update(A[:n], b[:n])
        for i in range(n, len(b)):
            x = summary.decay(0.99).update(A[i : i + 1], b[i : i + 1]).solve().x
        return x

    def peer():
        P, x = np.linalg.inv(A[:n].T @ A[:n]), np.linalg.solve(A[:n], b[:n])
        for i in range(n, len(b)):
            direction = P @ A[i]
            gain = direction / (0.99 + A[i] @ direction)
            x = x + gain * (b[i] - A[i] @ x)
            P = (P - np.outer(gain, direction)) / 0.99
        return x

    return ours, peer


def grouped(case):
    X, y = case.regression(ARRAYS, columns=(1, 30), cost=30)
    count = case.size(2, len(y) // (X.shape[1] + 3))
    case.note(f"in {count}")
    groups = case.rng.permutation(len(y)) % count

    def peer():
        A = np.column_stack([np.ones(len(y)), X])
        members = np.split(np.argsort(groups), np.bincount(groups).cumsum()[:-1])
        return [np.linalg.lstsq(A[rows], y[rows]) for rows in members]

    return lambda: lsq.grouped(X, y, groups).params, peer


def rolling(case):
    """Windows of rows, in one series or several, beside polars-ols."""
    X, y = case.regression(["polars"], columns=(1, 20), cost=100)
    count = case.size(1, len(y) // (2 * X.width + 10)) if case.flag("by", 0.5) else 1
    window = case.size(X.width + 3, len(y) // count)
    case.note(f"{count} series, window {window}")
    frame = X.with_columns(y=y, id=np.arange(len(y)) % count)
    fits = pl.col("y").least_squares.rolling_ols(
        *X.columns, window_size=window, add_intercept=True, mode="coefficients"
    )
    by, fits = (frame["id"], fits.over("id")) if count > 1 else (None, fits)
    return lambda: lsq.rolling(X, y, window, by=by).params, lambda: frame.select(fits)


def rolling_times(case):
    """Windows of time, for which no library has a call."""
    X, y = case.regression(ARRAYS, columns=(1, 10), cost=3000)
    hours = case.rng.integers(1, 48, len(y)).cumsum()
    times, days = np.datetime64("2000-01-01T00") + hours, case.size(2 * X.shape[1] + 4, 250)
    case.note(f"{days} days")

    def peer():
        A = np.column_stack([np.ones(len(y)), X])
        starts = np.searchsorted(hours, hours - 24 * days, side="right")
        return [np.linalg.lstsq(A[s : t + 1], y[s : t + 1]) for t, s in enumerate(starts)]

    return lambda: lsq.rolling(X, y, f"{days}D", times=times).params, peer


JOBS = [trend, autoregress, gram, recursive, grouped, rolling, rolling_times]
