"""Dates and durations count days, in any container, resolution and time zone."""

import datetime
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq

import oracle

TIMES = pd.date_range("2025-03-08", periods=30, freq="7h", unit="ns")
DAYS = np.array([Fraction(int(t), 86_400 * 10**9) for t in TIMES.asi8])
CONTAINERS = {
    "index": lambda t: t,
    "series": pd.Series,
    "seconds": lambda t: t.to_numpy("M8[s]"),
    "big-endian": lambda t: t.to_numpy().astype(">M8[ms]"),
    "datetimes": lambda t: t.to_pydatetime().tolist(),
    "timestamps": list,
    "periods": lambda t: t.to_period("h"),
    "polars": lambda t: pl.Series(t.to_numpy("M8[us]")),
    "arrow": lambda t: pa.array(t.to_numpy("M8[ms]")),
    "arrow in pandas": lambda t: pd.Series(t, dtype="timestamp[us][pyarrow]"),
    "utc": lambda t: pd.Series(t.tz_localize("UTC")),
}


@pytest.fixture
def y(rng):
    return 3 + 0.5 * np.arange(30) + rng.standard_normal(30)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_container(y, kind):
    t = CONTAINERS[kind](TIMES)
    fit, exact = lsq.regress(t, y), oracle.regress(DAYS, y)
    oracle.check_fit(fit, exact)
    assert "counts days since 1970-01-01" in fit.summary()
    assert_allclose(fit.predict(TIMES[5:]), (y - exact.residuals)[5:], 1e-14)
    oracle.check_fit(lsq.formula("y ~ t", {"t": t, "y": y}), exact)
    oracle.check_fit(lsq.Gram().update(t[:9], y[:9]).update(TIMES[9:], y[9:]).regress(), exact)
    assert_allclose(lsq.rolling(t, y, 30).params[-1], exact.params, 1e-14)
    assert_allclose(lsq.grouped(t, y, [0] * 30).residuals(t, y, [0] * 30), exact.residuals, 1e-9)


def test_nanoseconds_are_kept(y):
    ticks = TIMES.asi8[0] + 1_000_000_007 * np.arange(30)
    days = np.array([Fraction(int(t), 86_400 * 10**9) for t in ticks])
    oracle.check_fit(lsq.regress(ticks.view("M8[ns]"), y), oracle.regress(days, y), 1e-11)
    assert (
        oracle.lstsq(np.column_stack([days * 0 + 1, days]), y).digits(
            lsq.regress(ticks.view("M8[ns]"), y).params
        )
        > 15
    )


def test_durations_and_whole_days(y):
    spans, exact = TIMES - TIMES[0], oracle.regress(DAYS - DAYS[0], y)
    for given in (spans, spans.to_pytimedelta().tolist(), pl.Series(spans.to_numpy())):
        oracle.check_fit(lsq.regress(given, y), exact)
    days = [datetime.date(1970, 1, 1 + i) for i in range(30)]
    for given in (days, pl.Series(days), pa.array(days), np.array(days, "M8[D]")):
        oracle.check_fit(lsq.regress(given, y), oracle.regress(np.arange(30), y))
    months = np.arange(30).astype("M8[M]")
    assert (lsq.regress(months, y).params == lsq.regress(months.astype("M8[s]"), y).params).all()


def test_time_zones(y):
    local = TIMES.tz_localize("UTC").tz_convert("America/New_York")  # The clocks change in it.
    fit = lsq.regress(local, y)
    oracle.check_fit(fit, oracle.regress(DAYS, y))
    for later in (local.tz_convert("Asia/Tokyo").as_unit("s"), list(local), pl.Series(local)):
        assert (fit.predict(later) == fit.predict(local)).all()
    with pytest.raises(TypeError, match="time zone"):
        fit.predict(TIMES)
    with pytest.raises(TypeError, match="holds numbers, but held zoned dates"):
        fit.predict(TIMES.asi8)
    with pytest.raises(TypeError, match="holds naive dates, but held numbers"):
        lsq.regress(y, y).predict(TIMES)
    with pytest.raises(TypeError, match="holds numbers"):
        lsq.Gram().update(TIMES, y).update(y[:, None], y)
    with pytest.raises(TypeError, match="holds numbers"):
        lsq.Gram().update(TIMES, y) + lsq.Gram().update(y, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda at, day: lsq.Polynomial(3),
        lambda at, day: lsq.Polynomial(2, (at[0], at[-1])),
        lambda at, day: lsq.Spline(at[[12, 24]]),
        lambda at, day: lsq.PiecewiseLinear(at[12]),
        lambda at, day: lsq.Linear() + lsq.Fourier(day, 2),
        lambda at, day: lsq.Functions(np.sin),
    ],
)
def test_bases(y, make):
    days = DAYS.astype(float)
    fit = lsq.regress(TIMES, y, basis=make(TIMES, datetime.timedelta(days=1)))
    plain = lsq.regress(days, y, basis=make(days, 1))
    assert_allclose(fit.predict(TIMES), plain.predict(days), 1e-9)
    assert fit.plot(TIMES, y).lines[1].get_xdata().dtype.kind == "M"


def test_missing_dates(y):
    for t in (TIMES.where(np.arange(30) != 4), [*TIMES[:4], None, *TIMES[5:]]):
        with pytest.raises(ValueError, match=r"X\[4\] is NaN or missing"):
            lsq.regress(t, y)
        exact = oracle.regress(np.delete(DAYS, 4), np.delete(y, 4))
        oracle.check_fit(lsq.regress(t, y, missing="drop"), exact)


def test_dates_as_levels():
    days = [datetime.date(2025, 1, 1 + i % 2) for i in range(6)]
    data = {"day": days, "y": [1, 3] * 3}
    for fit in (lsq.formula("y ~ C(day)", data), lsq.regress(data, [1, 3] * 3, basis=DAY)):
        for later in (days, np.array(days, "M8[ns]"), pl.Series(days)):
            assert fit.predict({"day": later}).tolist() == data["y"]
    periods = pd.PeriodIndex(days, freq="D")
    assert lsq.formula("y ~ C(day)", data | {"day": periods}).names[1] == "C(day)[T.2025-01-02]"


DAY = lsq.OneHot().on("day")


def test_an_index_of_any_kind_of_date_shows_gaps_and_order():
    days = [datetime.date(2025, 1, day) for day in (1, 2, 3, 9, 10)]
    for index in (days, pd.PeriodIndex(days, freq="D"), pd.to_timedelta([1, 2, 3, 9, 10], "D")):
        series = pd.Series([1.0, 2, 3, 9, 10], index)
        for call in (lsq.trend, lambda z: lsq.autoregress(z, 1)):
            with pytest.raises(ValueError, match="has a gap"):
                call(series)
        assert lsq.rolling(series, series, 2).params[-1, 1] == 1
        for call in (
            lambda z: lsq.rolling(z, z.to_numpy(), 2),
            lambda z: lsq.cross_validate(z, z, lsq.Forward(1)),
        ):
            with pytest.raises(ValueError, match="oldest row first"):
                call(series[::-1])
    series = pd.Series(np.arange(30.0), TIMES)
    with pytest.raises(ValueError, match="must start at 2025-03-08"):
        lsq.trend(series).residuals(series[9:20])
    with pytest.raises(ValueError, match="out of order"):
        lsq.trend(pd.Series([1.0, 2], days[1::-1]))


def test_knots_count_time_as_the_input_does(y):
    tokyo, knot = TIMES.tz_localize("Asia/Tokyo"), TIMES[[9]]
    for make in (lsq.PiecewiseLinear, lsq.Spline, lambda at: lsq.Polynomial(2, TIMES[[0, -1]])):
        for t in (tokyo, np.arange(30)):
            with pytest.raises(TypeError, match="was given naive dates"):
                lsq.regress(t, y, basis=make(knot))
    with pytest.raises(TypeError, match="period is a duration"):
        lsq.regress(y, y, basis=lsq.Fourier(pd.Timedelta(days=7), 1))


def test_hac_needs_sorted_dates(y):
    data, options = pd.DataFrame({"x": np.arange(30), "y": y}, TIMES), {"cov_type": lsq.HAC(3)}
    assert_allclose(*(lsq.formula("y ~ x", d, **options).stderr for d in (data, data[::-1])))
    shuffled = data.sort_values("y")
    with pytest.raises(ValueError, match="time order"):
        lsq.formula("y ~ x", shuffled, **options)
    with pytest.raises(ValueError, match="time order"):
        lsq.regress(shuffled.x, shuffled.y, **options)
