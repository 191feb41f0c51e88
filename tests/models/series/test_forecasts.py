"""Forecasts as arrays and as frames, and the intervals and summary of a trend."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lsqcore as lsq

import oracle

MODELS = [lambda y: lsq.trend(y, 3), lambda y: lsq.autoregress(y, 2)]
INDEXES = [
    pd.date_range("2020-01-31", periods=24, freq="ME", name="month"),
    pd.DatetimeIndex(pd.bdate_range("2024-01-01", periods=24).to_numpy()),
    pd.DatetimeIndex([f"{2020 + t // 12}-{t % 12 + 1}-15" for t in range(24)]),
    pd.date_range("2024-03-10", periods=24, tz="Europe/Paris"),
    pd.DatetimeIndex(pd.date_range("2024-03-10", periods=24, tz="Europe/Paris"), freq=None),
    pd.DatetimeIndex(pd.date_range("2020-01-01", periods=24, freq="BME"), freq=None),
    pd.DatetimeIndex(pd.date_range("2020-01-01", periods=24, freq="QS"), freq=None),
    pd.period_range("2020Q1", periods=24, freq="Q"),
    pd.timedelta_range("1h", periods=24, freq="90min"),
    pd.Index(np.arange(1900, 2020, 5), name="year"),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("index", INDEXES)
def test_a_frame_continues_the_index(rng, model, index):
    fit = model(pd.Series(rng.standard_normal(20), index[:20]))
    forecast = pickle.loads(pickle.dumps(fit.forecast(4)))
    frame = forecast.to_frame(level=0.9)
    assert frame.index.tolist() == index[20:].tolist()
    assert_array_equal(frame.T, [forecast, *fit.forecast_interval(4, level=0.9)])
    starts = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    assert forecast.to_frame("polars")[:, 0].to_list() == starts[20:].tolist()
    assert fit.forecast(0).to_frame().empty


@pytest.mark.parametrize("model", MODELS)
def test_a_forecast_is_still_an_array(rng, model):
    forecast = model(rng.standard_normal(20)).forecast(3)
    assert forecast.to_frame("polars")["t"].to_list() == [21, 22, 23]
    assert repr(forecast) == repr(np.array(forecast))
    assert type(forecast + 1) is type(forecast[1:]) is np.ndarray
    assert type(forecast.mean()) is type(forecast.max()) is type(forecast[0]) is np.float64
    assert_allclose(lsq.lstsq(np.eye(3), forecast).x, forecast)
    forecast *= 2
    assert_array_equal(pickle.loads(pickle.dumps(forecast.copy())), forecast)


def test_the_interval_of_a_trend(rng):
    y, t = rng.standard_normal(15), np.arange(1, 18)
    A = oracle.rational(np.column_stack([t * 0 + 1, t, t % 3 == 0, t % 3 == 2]))
    exact = oracle.lstsq(A[:15], y)
    leverage = (A[15:] * oracle.solve(exact.G, A[15:].T)[0].T).sum(axis=1)
    half = stats.t.ppf(0.95, 11) * np.sqrt(((1 + leverage) * exact.rss / 11).astype(float))
    middle = (A[15:] @ exact.x).astype(float)
    limits = lsq.trend(y, 3).forecast_interval(2, level=0.9)
    assert_allclose(limits, [middle - half, middle + half], 1e-13)


def test_the_summary_of_a_trend(rng):
    text = lsq.trend(rng.standard_normal(15), 3).summary()
    assert all(word in text for word in ("slope", "season[3]", "97.5%", "df_resid 11"))
    assert "stderr" not in lsq.trend([1, 3]).summary()
    assert "season[1]" in lsq.trend([1, 3, 4], 1).summary()
