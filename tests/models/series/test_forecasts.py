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
    pd.DatetimeIndex(pd.date_range("2020-01-01", periods=24, freq="SMS"), freq=None),
    pd.DatetimeIndex(pd.date_range("2020-01-01", periods=24, freq="WOM-3FRI"), freq=None),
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


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float64])
def test_a_named_index_of_numbers_shows_gaps_and_order(rng, model, dtype):
    y = pd.Series(rng.standard_normal(20), pd.Index(np.arange(1990, 2010), dtype, name="year"))
    for wrong in y.drop(1995), y.iloc[::-1]:
        with pytest.raises(ValueError, match="has a gap or is out of order"):
            model(wrong)
        assert_array_equal(model(wrong.rename_axis(None)).params, model(wrong.to_numpy()).params)


@pytest.mark.parametrize("index", INDEXES)
def test_a_trend_places_a_series_by_its_index(rng, index):
    y = pd.Series(rng.standard_normal(24), index)
    fit = lsq.trend(y.iloc[:20], 3)
    expected = fit.residuals(y.to_numpy())
    for rows in slice(7), slice(13, 20), slice(19, 22), slice(20, 24):
        assert_array_equal(fit.residuals(y.iloc[rows]), expected[rows])
    with pytest.raises(ValueError, match="must start at"):
        fit.residuals(y.iloc[4:9])


def test_the_plot_of_the_end_of_a_trend(rng):
    y = pd.Series(rng.standard_normal(24), INDEXES[0])
    fit = lsq.trend(y, 3)
    drawn = fit.plot(y.tail(5), forecast=2).lines[1].get_ydata()
    assert_array_equal(drawn, fit.predict(np.arange(20, 25)))


def test_a_trend_predicts_at_steps_and_not_dates():
    for dates in INDEXES[0], INDEXES[3], INDEXES[7], INDEXES[0][0]:
        with pytest.raises(TypeError, match="t counts steps"):
            lsq.trend([1, 3, 4]).predict(dates)
